//! The arguments of `evc record` for metrics.

use clap::Args;
use evc::MetricRequest;

#[derive(Args)]
#[command(next_help_heading = "Metrics")]
pub struct RecordMetrics {
    /// Read these metrics or groups at each sample, so that `evc report` has each function's own
    #[arg(short = 'M', long, value_name = "NAMES")]
    metrics: Vec<String>,
    /// Define a metric, such as 'ipc=instructions / cycles'; without -M it is recorded
    #[arg(long, value_name = "NAME=FORMULA")]
    define: Vec<String>,
    /// Record each function's shares of retiring, bad speculation, frontend and backend
    #[arg(long)]
    topdown: bool,
    /// The same, down to this level
    #[arg(long, value_name = "LEVEL")]
    td_level: Option<u32>,
}

impl RecordMetrics {
    /// `None` if no metric is asked for.
    pub fn request(&self) -> Option<MetricRequest> {
        let level = self.td_level.or(self.topdown.then_some(1));
        if self.metrics.is_empty() && self.define.is_empty() && level.is_none() {
            return None;
        }
        let request = level.into_iter().fold(MetricRequest::new(), MetricRequest::topdown);
        let request = self.metrics.iter().fold(request, |request, names| request.metrics(names));
        Some(self.define.iter().fold(request, |request, definition| request.define(definition)))
    }
}
