//! Turns a measurement's choices into the events, metrics and target to count.

use super::defaults;
use super::measurement::{Level, Measurement, Metrics};
use super::rows::options::Aggregation;
use super::rows::tabulator::Tabulator;
use crate::backend::plan::Plan;
use crate::backend::plan::target::{Scope, Target};
use crate::base::diagnostic::{Diagnostic, Result};
use crate::compile::events::EventList;
use crate::metric::list::MetricList;
use crate::metric::request::MetricRequest;
use crate::metric::resolved::Metric;

/// A [`Measurement`] for one target.
#[derive(Clone, Debug)]
pub struct CompiledMeasurement {
    /// All events, the metrics' among them.
    pub events: EventList,
    /// The metrics and the passes, if there are any.
    pub metrics: Option<MetricList>,
    /// What to count. This is the system in place of a command if none of the events can follow a task.
    pub target: Target,
    /// Whether the events are the default ones.
    pub has_default_events: bool,
    /// Whether the whole system is counted, even if thread by thread.
    pub is_system: bool,
}

impl CompiledMeasurement {
    /// The warnings and notes of compiling.
    pub fn notes(&self) -> &[Diagnostic] {
        self.metrics.as_ref().map_or(self.events.notes(), MetricList::notes)
    }

    /// The events of each pass.
    pub(super) fn passes(&self) -> Vec<EventList> {
        match &self.metrics {
            Some(metrics) => metrics.passes().cloned().collect(),
            None => vec![self.events.clone()],
        }
    }
}

impl Measurement {
    /// Compiles the events and metrics for `target`, of which only the kind and the CPUs matter.
    ///
    /// # Errors
    /// If a metric is unknown, nothing can be measured, or a strict measurement has a metric that cannot be.
    #[doc(hidden)]
    pub fn compile(&self, target: &Target) -> Result<CompiledMeasurement> {
        // `--pre` may build a probe's file, and a running process or a cgroup may have files of its own.
        let may_have_other_files = self.options.pre.is_some()
            || matches!(target.scope, Scope::Threads { .. })
            || target.has_cgroups();
        if may_have_other_files && self.machine.is_live() && !self.machine.defers_uprobes() {
            return Measurement { machine: self.machine.deferring_uprobes(), ..self.clone() }.compile(target);
        }
        let has_default_events =
            !self.names_events() && !self.names_metrics() && !self.options.has_no_defaults;
        let events = self.own_events(has_default_events, target.is_system())?;
        let request = self.request(&events);

        let mut target = target.clone();
        if matches!(target.scope, Scope::Command(_)) && self.is_all_uncore(&events, request.as_ref(), &target)
        {
            target = target.widened_to_system();
        }
        let is_system = target.is_system();
        if is_system && self.options.rows.aggregation == Aggregation::Thread && !target.has_cgroups() {
            target = target.thread_by_thread();
        }
        target.counts_uncore_for_system = self.options.rows.persona.counts_uncore_beside_tasks;

        let metrics = match (&self.metrics, request) {
            (Some(Metrics::Compiled(list)), _) => Some(list.clone()),
            (_, Some(request)) => Some(self.compile_metrics(request, &target)?),
            _ if has_default_events => self.perf_default_metrics(&events, &target),
            _ => None,
        };
        let events = metrics.as_ref().map_or(events, |list| list.events().clone());
        Ok(CompiledMeasurement { events, metrics, target, has_default_events, is_system })
    }

    pub(super) fn names_events(&self) -> bool {
        let is_in_request =
            matches!(&self.metrics, Some(Metrics::Requested(request)) if request.has_events());
        self.events.is_some() || !self.inputs.is_empty() || is_in_request
    }

    /// A request may ask only for passes, and name no metric.
    pub(super) fn names_metrics(&self) -> bool {
        match &self.metrics {
            Some(Metrics::Requested(request)) => !request.is_empty(),
            Some(Metrics::Compiled(_)) => true,
            None => false,
        }
    }

    /// The events that are counted for their own sake, and not for a metric.
    fn own_events(&self, has_default_events: bool, is_system: bool) -> Result<EventList> {
        let (machine, persona) = (&self.machine, &self.options.rows.persona);
        let mut inputs = if has_default_events {
            defaults::events(machine, is_system, persona)
        } else {
            self.inputs.clone()
        };
        if has_default_events || persona.details_any_events {
            inputs.extend(defaults::details(machine, self.options.detail));
        }
        let events = match &self.events {
            Some(events) => events.clone(),
            None if inputs.is_empty() => EventList::empty(machine),
            None => machine.compile_inputs(inputs)?,
        };
        Ok(match self.options.level {
            Some(Level::User) => events.in_user_space(),
            Some(Level::Kernel) => events.in_kernel(),
            None => events,
        })
    }

    /// The request for metrics, with `events` among its own.
    fn request(&self, events: &EventList) -> Option<MetricRequest> {
        let Some(Metrics::Requested(request)) = &self.metrics else { return None };
        let keeps_own_events = request.has_events() && events.events().len() == 0;
        Some(self.completed(if keeps_own_events { request.clone() } else { request.clone().events(events) }))
    }

    fn completed(&self, request: MetricRequest) -> MetricRequest {
        let request = request.sharing_own_events(self.options.rows.persona.shares_events_with_metrics);
        match self.options.level {
            Some(Level::User) => request.in_user_space(),
            Some(Level::Kernel) => request.in_kernel(),
            None => request,
        }
    }

    fn is_all_uncore(&self, events: &EventList, request: Option<&MetricRequest>, target: &Target) -> bool {
        match (&self.metrics, request) {
            (Some(Metrics::Compiled(list)), _) => list.is_uncore(),
            (_, Some(request)) => {
                let system = target.widened_to_system();
                self.machine
                    .compile_metrics(&request.clone().probed(false), &system)
                    .is_ok_and(|list| list.is_uncore())
            }
            _ => events.needs_whole_system(),
        }
    }

    fn compile_metrics(&self, request: MetricRequest, target: &Target) -> Result<MetricList> {
        let list = self.machine.compile_metrics(&request.probed(!self.options.skips_trial_opens), target)?;
        match list.metrics().iter().find_map(Metric::problem) {
            Some(problem) if self.options.is_strict => Err(problem.clone()),
            _ => Ok(list),
        }
    }

    /// Beside its default events, perf shows level 1 of top-down where the vendor has put that among the defaults.
    fn perf_default_metrics(&self, events: &EventList, target: &Target) -> Option<MetricList> {
        let has_core_pmu = || self.machine.core_pmus().next().is_some();
        if !self.options.rows.persona.has_perf_defaults
            || target.has_cgroup_for_each_event()
            || !has_core_pmu()
        {
            return None;
        }
        let request = self.completed(MetricRequest::new().events(events).metrics("TopdownL1"));
        let list = self.compile_metrics(request, target).ok()?;
        let is_default =
            |metric: &Metric| metric.problem().is_none() && metric.groups().any(|group| group == "Default");
        list.metrics().iter().all(is_default).then_some(list)
    }

    pub(super) fn plan(&self, events: &EventList, target: &Target) -> Result<Plan> {
        let plan = Plan::counting(events, target)?;
        Ok(if self.options.is_strict { plan.strict() } else { plan })
    }

    /// `asked` is the target as the caller gave it.
    pub(super) fn tabulator(&self, compiled: &CompiledMeasurement, asked: &Target) -> Tabulator {
        let mut tabulator = Tabulator::new(self.options.rows);
        tabulator.metrics = compiled.metrics.clone();
        tabulator.has_default_events = compiled.has_default_events;
        tabulator.was_asked_for_tasks = !asked.is_system();
        tabulator
    }
}
