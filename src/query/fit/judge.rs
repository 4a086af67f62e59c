//! Decides whether some events of a list can count as one group, if no other group uses their PMU.

use std::collections::HashMap;

use super::answer::Verdict;
use super::breakpoints;
use super::finding::{Cause, Finding};
use super::model::{self, CounterModel, Demand};
use crate::compile::class::Class;
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::machine::pmu::{Pmu, Role};

/// A judge reads the rules of the list's PMUs once, and then answers for any subset of the list's events.
pub(crate) struct Judge<'a> {
    pub(super) list: &'a EventList,
    models: HashMap<&'a str, Option<CounterModel>>,
}

/// What a group needs from its hardware PMU.
pub(super) struct GroupDemand<'a> {
    pub pmu: &'a Pmu,
    pub demands: Vec<Demand>,
}

pub(super) struct Judgement<'a> {
    pub finding: Finding,
    /// Present if the group fits and needs a hardware PMU.
    pub load: Option<GroupDemand<'a>>,
    /// Whether `perf_event_open` itself refuses the group as too large. That check ignores the NMI watchdog.
    pub is_refused_for_size: bool,
}

impl<'a> Judge<'a> {
    pub(crate) fn new(list: &'a EventList) -> Self {
        let mut models = HashMap::new();
        for event in &list.ir.events {
            if event.pmu.role != Role::Software {
                models
                    .entry(event.pmu.name.as_str())
                    .or_insert_with(|| CounterModel::new(&list.machine, &event.pmu));
            }
        }
        Judge { list, models }
    }

    /// Whether `members` can count as a group with the first as leader, beside the NMI watchdog if that is on.
    pub(crate) fn verdict(&self, members: &[EventId]) -> Verdict {
        match self.load(members) {
            Ok(load) => self.obstacle(&[&load], true).map_or(Verdict::Fits, |finding| finding.verdict),
            Err(finding) => finding.verdict,
        }
    }

    /// A rank that is lower for events that are harder to place.
    pub(crate) fn freedom(&self, event: EventId) -> u32 {
        let demand =
            self.model(&self.list[event].pmu).and_then(|model| model.demand(&self.list[event], event).ok());
        demand.map_or(0, |demand| demand.freedom())
    }

    pub(super) fn model(&self, pmu: &Pmu) -> Option<&CounterModel> {
        self.models.get(pmu.name.as_str())?.as_ref()
    }

    /// Like [`verdict`](Self::verdict), but with the reason.
    pub(super) fn alone(&self, members: &[EventId]) -> Judgement<'a> {
        let settled = |finding, is_refused_for_size| Judgement { finding, load: None, is_refused_for_size };
        let load = match self.load(members) {
            Ok(load) => load,
            Err(finding) => return settled(finding, false),
        };
        if let Some(finding) =
            self.obstacle(&[&load], false).filter(|finding| finding.verdict == Verdict::DoesNotFit)
        {
            return settled(finding, true);
        }
        if let Some(finding) = self.obstacle(&[&load], true) {
            return settled(finding, false);
        }
        let demands: Vec<&Demand> = load.demands.iter().collect();
        let usage = self.model(load.pmu).map_or(Cause::NeedsNoCounter, |model| model.usage(&demands));
        let finding = Finding::new(Verdict::Fits, usage, &members[..1]);
        Judgement { finding, load: Some(load), is_refused_for_size: false }
    }

    /// Why `loads`, which are all on one PMU, cannot or may not count at once.
    pub(super) fn obstacle(&self, loads: &[&GroupDemand<'_>], with_watchdog: bool) -> Option<Finding> {
        let model = self.model(loads.first()?.pmu)?;
        let watchdog = if with_watchdog { model.watchdog.as_slice() } else { &[] };
        model
            .obstacle(&watchdog.iter().chain(loads.iter().flat_map(|load| &load.demands)).collect::<Vec<_>>())
    }

    /// What `members` need from their PMU. `Err` holds a verdict that was reached without assigning counters.
    fn load(&self, members: &[EventId]) -> Result<GroupDemand<'a>, Finding> {
        let list = self.list;
        if let Some(finding) = members.iter().find_map(|&member| breakpoints::fault(list, member)) {
            return Err(finding);
        }
        let hardware = self.hardware_members(members);
        let Some(&first) = hardware.first() else {
            let watches = members.iter().any(|&member| list[member].class == Class::Breakpoint);
            let cause = if watches { Cause::HasBreakpointSlots } else { Cause::NeedsNoCounter };
            return Err(Finding::new(Verdict::Fits, cause, &members[..1]));
        };
        self.check_shape(members[0], &hardware)?;
        let pmu = &*list[first].pmu;
        let Some(model) = self.model(pmu) else {
            let listed = model::listed_shortage(hardware.iter().map(|&member| (member, &list[member])));
            return Err(listed.unwrap_or_else(|| Finding::new(Verdict::Unknown, Cause::NoFacts, &hardware)));
        };
        let mut demands = Vec::with_capacity(hardware.len());
        for &member in &hardware {
            let demand = model.demand(&list[member], member);
            demands.push(demand.map_err(|cause| Finding::new(Verdict::DoesNotFit, cause, &[member]))?);
        }
        self.check_ibs(&hardware)?;
        Ok(GroupDemand { pmu, demands })
    }

    /// The members that compete for counters. A tracer that leads events of another PMU is not among them.
    fn hardware_members(&self, members: &[EventId]) -> Vec<EventId> {
        let is_tracer = |member: &EventId| self.list[*member].class == Class::Tracer;
        let mut hardware: Vec<EventId> =
            members.iter().copied().filter(|&member| self.list[member].pmu.role != Role::Software).collect();
        if is_tracer(&members[0]) && !hardware.iter().all(is_tracer) {
            hardware.remove(0);
        }
        hardware
    }

    /// Checks the rules that apply to every driver.
    fn check_shape(&self, leader: EventId, hardware: &[EventId]) -> Result<(), Finding> {
        let list = self.list;
        if let Some(&other) =
            hardware.iter().find(|&&member| list[member].pmu.name != list[hardware[0]].pmu.name)
        {
            return Err(Finding::new(Verdict::DoesNotFit, Cause::SpansPmus, &[hardware[0], other]));
        }
        match hardware.iter().find(|&&member| list[member].class.is_topdown_metric()) {
            Some(&metric) if list[leader].class != Class::Slots => {
                Err(Finding::new(Verdict::DoesNotFit, Cause::MetricWithoutSlots, &[metric]))
            }
            _ => Ok(()),
        }
    }

    fn check_ibs(&self, hardware: &[EventId]) -> Result<(), Finding> {
        let Some(&precise) = hardware.iter().find(|&&member| model::is_sampled_by_ibs(&self.list[member]))
        else {
            return Ok(());
        };
        Err(if hardware.len() == 1 && self.list.machine.pmus().any(|pmu| pmu.name == "ibs_op") {
            Finding::new(Verdict::Fits, Cause::SampledByIbs, hardware)
        } else {
            Finding::new(Verdict::DoesNotFit, Cause::NeedsIbsAlone(precise), hardware)
        })
    }
}
