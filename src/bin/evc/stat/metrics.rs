//! The arguments of `evc stat` for metrics.

use clap::Args;
use evc::MetricRequest;
use evc::for_command::Persona;

use super::Stat;
use crate::metrics::MetricChoice;
use crate::output::{Failure, Outcome};

#[derive(Args)]
#[command(next_help_heading = "Metrics")]
pub struct StatMetrics {
    #[command(flatten)]
    choice: MetricChoice,
    /// Measure transactional memory
    #[arg(short = 'T', long)]
    transaction: bool,
    /// Measure the cycles lost to system management interrupts
    #[arg(long)]
    pub smi_cost: bool,
    /// Print metrics and no counts
    #[arg(long, overrides_with = "no_metric_only")]
    metric_only: bool,
    /// Print the counts too, with --topdown or --smi-cost
    #[arg(long)]
    no_metric_only: bool,
    /// Run the command once for each set of groups that fit together, so that every count is exact
    #[arg(long)]
    no_multiplex: bool,
}

impl StatMetrics {
    /// Whether no metric is asked for.
    pub fn is_empty(&self, persona: &Persona) -> bool {
        self.choice.is_empty(persona) && !self.transaction && !self.smi_cost
    }

    pub fn is_topdown(&self, persona: &Persona) -> bool {
        self.choice.is_topdown(persona)
    }

    /// Counts that were asked for by name are hidden only on request.
    pub fn hides_counts(&self, has_events: bool, persona: &Persona) -> bool {
        let is_implied = (self.choice.is_topdown(persona) || self.smi_cost) && !has_events;
        self.metric_only || is_implied && !self.no_metric_only
    }

    /// For each option that can be without effect: whether it is, and what to say then.
    pub fn idle_options(&self, has_events: bool, persona: &Persona) -> [(bool, &'static str); 2] {
        let has_metrics = !self.is_empty(persona) || self.metric_only && !has_events;
        [
            (self.metric_only && !has_metrics, "--metric-only does nothing beside events without metrics"),
            (
                self.choice.has_packing_options() && !has_metrics,
                "--metric-no-group, -merge and -threshold do nothing without metrics",
            ),
        ]
    }
}

impl Stat {
    fn check_metric_usage(&self) -> Outcome<()> {
        let has_passes = self.metrics.no_multiplex;
        let has_several_cgroups =
            self.target.has_cgroup_for_each_event() || self.events.inputs_before_lone_cgroup().is_some();
        let conflicts = [
            (has_passes && self.command.is_empty(), "--no-multiplex needs a command to run several times"),
            (has_passes && self.output.interval_print > 0, "--no-multiplex and -I cannot be used together"),
            (
                has_several_cgroups,
                "with metrics or --no-multiplex, -G takes one cgroup for all; see --for-each-cgroup",
            ),
        ];
        conflicts
            .into_iter()
            .find(|(is_so, _)| *is_so)
            .map_or(Ok(()), |(_, problem)| Err(Failure::Usage(problem.into())))
    }

    /// The request for metrics and for passes. `None` if the options ask for neither.
    pub(super) fn metric_request(&self, persona: &Persona) -> Outcome<Option<MetricRequest>> {
        let own = &self.metrics;
        if own.is_empty(persona) && !own.metric_only && !own.no_multiplex {
            return Ok(None);
        }
        self.check_metric_usage()?;
        let mut request = own
            .choice
            .request(persona)
            .multiplexed(!own.no_multiplex)
            .core_types_merged(self.output.hybrid_merge);
        let has_default_metrics = own.metric_only && own.is_empty(persona) && self.events.is_empty();
        for (is_chosen, group) in
            [(has_default_metrics, "Default"), (own.transaction, "transaction"), (own.smi_cost, "smi")]
        {
            if is_chosen {
                request = request.metrics(group);
            }
        }
        Ok(Some(request))
    }
}
