//! Adds the counts of two stretches of time, or of two sets of counters for the same events.

use std::collections::HashMap;
use std::ops::{Add, AddAssign};
use std::sync::Arc;

use super::counts::Counts;
use super::layout::Layout;
use super::moment::{CallState, Moment, ProbeState, Stage, Times};
use super::reading::State;
use super::trust::ProbeDoubt;
use crate::backend::plan::batch::Call;
use crate::compile::events::Event;

impl CallState {
    fn plus(self, other: CallState) -> CallState {
        CallState {
            value: self.value.saturating_add(other.value),
            enabled: self.enabled.saturating_add(other.enabled),
            running: self.running.saturating_add(other.running),
            forgotten: self.forgotten.saturating_add(other.forgotten),
            waiting_on_own_cpus: self
                .waiting_on_own_cpus
                .zip(other.waiting_on_own_cpus)
                .map(|(one, other)| one + other),
            earlier_doubt: self.earlier_doubt.or(other.earlier_doubt),
            ..CallState::default()
        }
    }
}

impl ProbeState {
    fn plus(self, other: ProbeState) -> ProbeState {
        ProbeState {
            findings: if ProbeDoubt::of(&self).is_some() { self.findings } else { other.findings },
            is_replaced: self.is_replaced || other.is_replaced,
            is_rewritten: self.is_rewritten || other.is_rewritten,
            was_disarmed: self.was_disarmed || other.was_disarmed,
            misses: self.misses.saturating_add(other.misses),
            unreturned: self.unreturned.saturating_add(other.unreturned),
            ..other
        }
    }
}

impl Times {
    fn plus(self, other: Times) -> Times {
        let cpu = [self.cpu, other.cpu]
            .into_iter()
            .flatten()
            .reduce(|one, other| [0, 1].map(|kind| one[kind] + other[kind]));
        Times {
            elapsed: self.elapsed + other.elapsed,
            cpu,
            lacks_cpu: self.lacks_cpu || other.lacks_cpu,
            has_children: self.has_children || other.has_children,
            starts_with_children: self.starts_with_children + other.starts_with_children,
            ..Times::default()
        }
    }
}

impl Counts {
    /// Each call's state in this stretch alone. A doubt that the sum could hide goes with it.
    fn settled_calls(&self) -> Vec<CallState> {
        let evidence = self.evidence();
        let mut calls = Vec::from_iter((0..self.plan().calls.len()).map(|call| evidence.call_state(call)));
        for timeline in self.layout.sums.iter().flat_map(|sum| &sum.timelines) {
            let doubt = evidence.assess(timeline).doubt.filter(|doubt| doubt.outlasts_addition());
            timeline.calls.iter().for_each(|&call| calls[call].earlier_doubt = doubt);
        }
        calls
    }

    /// The sum of these counts and `other`: of another stretch of the same counters, or of the same events on other
    /// threads, CPUs or cgroups. Multiplexed counts are scaled as if they were one, [`elapsed`](Self::elapsed) is the sum
    /// of both, and a snapshot event has the level of `other`. `None` unless both were opened with the same attrs.
    pub fn checked_add(&self, other: &Counts) -> Option<Counts> {
        let (plan, theirs) = (self.plan(), other.plan());
        let is_same_event = |(one, other): (Event<'_>, Event<'_>)| one.identity() == other.identity();
        if plan.events.events().len() != theirs.events.events().len()
            || !plan.events.events().zip(theirs.events.events()).all(is_same_event)
            || self.layout.unsupported != other.layout.unsupported
        {
            return None;
        }
        let filters = |call: &Call| crate::base::attr::Field::EXCLUDES.map(|field| call.attr.has(field));
        let opened_with: HashMap<_, _> = plan.calls.iter().map(|call| (call.event, filters(call))).collect();
        let key = |call: &Call| (call.event, call.thread, call.cpu, call.cgroup.clone());
        let positions: HashMap<_, usize> = plan.calls.iter().map(key).zip(0..).collect();

        let (mut states, mut new_calls) = (self.settled_calls(), Vec::new());
        for (call, state) in theirs.calls.iter().zip(other.settled_calls()) {
            if opened_with.get(&call.event).is_some_and(|own| *own != filters(call)) {
                return None;
            }
            match positions.get(&key(call)) {
                Some(&own) if plan.events.view(call.event).is_snapshot() => {
                    states[own] = CallState { value: state.value, ..states[own].plus(state) };
                }
                Some(&own) => states[own] = states[own].plus(state),
                None => {
                    new_calls.push(Call { leader: None, ..call.clone() });
                    states.push(state);
                }
            }
        }
        let layout =
            if new_calls.is_empty() { Arc::clone(&self.layout) } else { self.layout_with(new_calls)? };
        Some(Counts { layout, start: None, end: self.moment_of_sum(other, states) })
    }

    fn layout_with(&self, new_calls: Vec<Call>) -> Option<Arc<Layout>> {
        let mut plan = self.plan().clone();
        Arc::make_mut(&mut plan.calls).extend(new_calls);
        // These are no longer the counts of one set of counters, which `since` tells by this address.
        plan.events = Arc::new((*plan.events).clone());
        Layout::new(plan, self.layout.unsupported.clone()).ok().map(Arc::new)
    }

    fn moment_of_sum(&self, other: &Counts, calls: Vec<CallState>) -> Moment {
        let (own, theirs) = (self.evidence(), other.evidence());
        let mut times_by_cpu = own.times_by_cpu().collect::<std::collections::BTreeMap<_, _>>();
        for (cpu, times) in theirs.times_by_cpu() {
            let sum = times_by_cpu.entry(cpu).or_default();
            *sum = [0, 1].map(|kind| sum[kind] + times[kind]);
        }
        let has_counted =
            |counts: &Counts| counts.totals().any(|total| total.reading().state() != State::NeverScheduled);
        let both_stretches = |probe: &ProbeState| {
            [own, theirs].into_iter().filter_map(|one| one.probe_state(probe.event)).reduce(ProbeState::plus)
        };
        Moment {
            calls,
            probes: other.end.probes.iter().filter_map(both_stretches).collect(),
            unwatched_cpus: [own.unwatched_cpus(), theirs.unwatched_cpus()].concat(),
            times_by_cpu,
            hotplugs: u32::from(self.has_hotplug() || other.has_hotplug()),
            times: own.times().plus(theirs.times()),
            stage: if has_counted(self) || has_counted(other) { Stage::Started } else { other.end.stage },
            ..other.end.clone()
        }
    }
}

/// As [`Counts::checked_add`].
///
/// # Panics
/// If the counts are of different events.
impl Add<&Counts> for &Counts {
    type Output = Counts;

    fn add(self, other: &Counts) -> Counts {
        self.checked_add(other).expect("the counts are of different events")
    }
}

/// As for `+`.
impl AddAssign<&Counts> for Counts {
    fn add_assign(&mut self, other: &Counts) {
        *self = &*self + other;
    }
}
