//! The arguments that choose metrics, which `stat`, `parse`, `plan` and `check` share.

use clap::{ArgGroup, Args};
use evc::for_command::Persona;
use evc::{EventList, Input, Machine, MetricList, MetricRequest, Target};

#[derive(Args)]
#[command(next_help_heading = "Metrics")]
pub struct MetricChoice {
    /// Metrics, groups of them or globs, with commas between; see `evc list metrics`
    #[arg(short = 'M', long, value_name = "NAMES")]
    metrics: Vec<String>,
    /// Define a metric, such as 'ipc=instructions / cycles'; without -M it is measured
    #[arg(long, value_name = "NAME=FORMULA")]
    define: Vec<String>,
    /// Divide the core's time into retiring, bad speculation, frontend and backend
    #[arg(long)]
    topdown: bool,
    /// The same, down to this level
    #[arg(long, value_name = "LEVEL")]
    td_level: Option<u32>,
    /// Do not keep each metric's events in a group
    #[arg(long)]
    metric_no_group: bool,
    /// Do not let metrics share events
    #[arg(long)]
    metric_no_merge: bool,
    /// Count no events for thresholds
    #[arg(long)]
    metric_no_threshold: bool,
}

/// Events, and the metrics that some of them are for.
pub struct Compiled {
    pub events: EventList,
    pub metrics: Option<MetricList>,
}

/// For `mut_group`: lets metrics do where events are required.
pub fn or_metrics(events: ArgGroup) -> ArgGroup {
    events.args(["metrics", "define", "topdown", "td_level"])
}

impl MetricChoice {
    pub fn is_topdown(&self, persona: &Persona) -> bool {
        self.topdown || self.td_level.is_some() && persona.level_implies_topdown
    }

    pub fn is_empty(&self, persona: &Persona) -> bool {
        self.metrics.is_empty() && self.define.is_empty() && !self.is_topdown(persona)
    }

    /// Whether an option for packing metrics is given.
    pub fn has_packing_options(&self) -> bool {
        self.metric_no_group || self.metric_no_merge || self.metric_no_threshold
    }

    pub fn request(&self, persona: &Persona) -> MetricRequest {
        let mut request = MetricRequest::new()
            .grouped(!self.metric_no_group)
            .shared(!self.metric_no_merge)
            .thresholds(!self.metric_no_threshold);
        request = self.metrics.iter().fold(request, |request, names| request.metrics(names));
        request = self.define.iter().fold(request, |request, definition| request.define(definition));
        if self.is_topdown(persona) { request.topdown(self.td_level.unwrap_or(1)) } else { request }
    }

    pub fn compile(
        &self,
        events: &[Input],
        machine: &Machine,
        target: &Target,
        persona: &Persona,
    ) -> Result<Compiled, evc::Error> {
        if self.is_empty(persona) {
            return Ok(Compiled { events: machine.compile_inputs(events.to_vec())?, metrics: None });
        }
        let request = if events.is_empty() {
            self.request(persona)
        } else {
            self.request(persona).events(&machine.compile_inputs(events.to_vec())?)
        };
        let metrics = machine.compile_metrics(&request, target)?;
        Ok(Compiled { events: metrics.events().clone(), metrics: Some(metrics) })
    }
}
