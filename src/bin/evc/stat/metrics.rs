//! The arguments of `evc stat` for metrics.

use clap::Args;
use evc::for_command::{Persona, SmiFreeze};
use evc::{EventList, Machine, Metric, MetricList, MetricRequest, Target};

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
    smi_cost: bool,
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

    /// Counts that were asked for by name are hidden only on request.
    pub fn hides_counts(&self, has_events: bool, persona: &Persona) -> bool {
        let is_implied = (self.choice.is_topdown(persona) || self.smi_cost) && !has_events;
        self.metric_only || is_implied && !self.no_metric_only
    }

    pub fn freeze_on_smi(&self, machine: &Machine) -> Outcome<Option<SmiFreeze>> {
        Ok(self.smi_cost.then(|| SmiFreeze::new(machine)).transpose()?)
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

    /// Beside its default events, perf shows level 1 of top-down where the vendor has put that among the defaults.
    fn perfs_default_metrics(
        &self,
        events: &EventList,
        is_system: bool,
        persona: &Persona,
    ) -> Option<MetricList> {
        let has_core = || events.machine().core_pmus().next().is_some();
        if !persona.has_perf_defaults
            || !self.events.is_empty()
            || self.null
            || !has_core()
            || self.check_metric_usage().is_err()
        {
            return None;
        }
        let list = self
            .for_target(
                self.at_level(MetricRequest::new().events(events).metrics("TopdownL1")),
                events,
                is_system,
                persona,
            )
            .ok()?;
        let is_default =
            |metric: &Metric| metric.problem().is_none() && metric.groups().any(|group| group == "Default");
        list.metrics().iter().all(is_default).then_some(list)
    }

    /// The metrics and the passes, with `events` among theirs. `None` if there are neither.
    pub(super) fn compile_metrics(
        &self,
        events: &EventList,
        is_system: bool,
        persona: &Persona,
    ) -> Outcome<Option<MetricList>> {
        let own = &self.metrics;
        if own.is_empty(persona) && !own.metric_only && !own.no_multiplex {
            return Ok(self.perfs_default_metrics(events, is_system, persona));
        }
        self.check_metric_usage()?;
        let mut request = own.choice.request(persona).events(events).multiplexed(!own.no_multiplex);
        request = request.core_types_merged(self.output.hybrid_merge);
        let has_default_metrics = own.metric_only && own.is_empty(persona) && self.events.is_empty();
        if has_default_metrics {
            request = request.events(&EventList::empty(events.machine())).metrics("Default");
        }
        for (is_chosen, group) in [(own.transaction, "transaction"), (own.smi_cost, "smi")] {
            request = if is_chosen { request.metrics(group) } else { request };
        }
        let list = self.for_target(self.at_level(request), events, is_system, persona)?;
        match list.metrics().iter().find_map(Metric::problem) {
            Some(problem) if self.strict => Err(problem.clone().into()),
            _ => Ok(Some(list)),
        }
    }

    fn at_level(&self, request: MetricRequest) -> MetricRequest {
        match (self.all_user, self.all_kernel) {
            (true, _) => request.in_user_space(),
            (_, true) => request.in_kernel(),
            _ => request,
        }
    }

    fn for_target(
        &self,
        request: MetricRequest,
        events: &EventList,
        is_system: bool,
        persona: &Persona,
    ) -> Outcome<MetricList> {
        // Only the kind of target matters here, so no task need exist yet.
        let system = match &self.for_each_cgroup {
            Some(names) => self.target.narrowed(Target::each_cgroup_in(names)?, persona),
            None if self.target.is_attached() => self.target.narrowed(Target::command(0), persona),
            None if is_system && self.output.aggregation(true) == evc::Aggregation::Thread => {
                Target::command(0)
            }
            None => self.target.target(None, persona)?,
        };
        let is_uncore =
            || events.machine().compile_metrics(&request, &system).is_ok_and(|list| list.is_uncore());
        let target =
            if is_system || self.target.is_attached() || is_uncore() { system } else { Target::command(0) };
        Ok(events.machine().compile_metrics(&request.probed(true), &target)?)
    }
}
