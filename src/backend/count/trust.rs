//! The one place that decides whether a count is exact. A new reason for doubt is new evidence in `moment`, and a
//! new line here.

use std::time::Duration;

use super::layout::{Layout, Timeline, Zero};
use super::moment::{CallState, Moment, ProbeState, Stage, Times};
use super::reading::{Reading, State};
use crate::backend::plan::batch::Call;
use crate::base::attr::Field;
use crate::compile::events::Event;
use crate::compile::id::EventId;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::pmu::Role;

/// Why a count is not exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Doubt {
    NeverEnabled,
    NoExec,
    TasksHadEnded,
    /// It got no counter.
    NeverScheduled,
    CannotFireInUserSpace,
    /// It ran, and read 0 or far less than a working counter can.
    DeadCounter,
    /// The core does not claim the event, and it read 0.
    NotImplemented,
    /// The core does not claim the event, and it counted something.
    Unclaimed,
    CpuWasOffline,
    /// Its task ran on a core type that had no CPU online when the events were compiled.
    NewCoreType,
    CgroupWasRemoved,
    ThreadsMayBeMissing,
    NotInherited,
    /// A pinned group lost its counters.
    Evicted,
    /// The kernel took the events off the command.
    LeftCommand,
    /// Its task was on CPUs that it does not cover, or it was multiplexed.
    Elsewhere,
    Multiplexed,
    Probe(ProbeDoubt),
}

/// Why a probe's count is not that of its function's calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ProbeDoubt {
    /// The probe stays at its offset, and may now be in any other function.
    FileRewritten,
    /// The probed instruction may run several times for one call.
    RunsAgain,
    FileReplaced,
    /// A process of the target has a different file by that name.
    OtherFile,
    Disarmed,
    /// The kernel says that it missed hits.
    Missed,
    /// More calls began than returned.
    Unreturned,
    Namesakes,
    Inlined,
}

impl ProbeDoubt {
    /// The gravest doubt. One that allows too high a count comes before all that make it a lower bound.
    pub(super) fn of(probe: &ProbeState) -> Option<ProbeDoubt> {
        let findings = &probe.findings;
        let doubts = [
            (probe.is_rewritten, ProbeDoubt::FileRewritten),
            (findings.may_run_again, ProbeDoubt::RunsAgain),
            (probe.is_replaced, ProbeDoubt::FileReplaced),
            (findings.process_with_other_file.is_some(), ProbeDoubt::OtherFile),
            (probe.was_disarmed, ProbeDoubt::Disarmed),
            (probe.misses > 0, ProbeDoubt::Missed),
            (probe.unreturned > 0, ProbeDoubt::Unreturned),
            (!findings.namesakes.is_empty(), ProbeDoubt::Namesakes),
            (findings.is_inlined == Some(true), ProbeDoubt::Inlined),
        ];
        doubts.into_iter().find_map(|(holds, doubt)| holds.then_some(doubt))
    }
}

impl Doubt {
    /// Whether a sum of counts has this doubt if one of them has. The others follow from the summed times.
    pub(super) fn outlasts_addition(self) -> bool {
        use Doubt::*;
        !matches!(self, NeverEnabled | NoExec | TasksHadEnded | NeverScheduled | Elsewhere | Multiplexed)
    }

    pub(super) fn state(self) -> State {
        use Doubt::*;
        match self {
            NeverEnabled | NoExec | TasksHadEnded | NeverScheduled | CannotFireInUserSpace => {
                State::NeverScheduled
            }
            DeadCounter | NotImplemented => State::Unsupported,
            Unclaimed | CpuWasOffline | NewCoreType | CgroupWasRemoved | ThreadsMayBeMissing => {
                State::Partial
            }
            NotInherited | Evicted | LeftCommand | Elsewhere => State::Partial,
            Multiplexed | Probe(ProbeDoubt::RunsAgain) => State::Estimated,
            Probe(ProbeDoubt::FileRewritten) => State::NeverScheduled,
            Probe(_) => State::Partial,
        }
    }
}

/// What happened between two moments.
#[derive(Clone, Copy)]
pub(super) struct Evidence<'a> {
    pub layout: &'a Layout,
    /// `None` stands for when the events were opened.
    pub start: Option<&'a Moment>,
    pub end: &'a Moment,
}

/// What the evidence says of one timeline.
#[derive(Clone, Copy)]
pub(super) struct Assessment {
    pub doubt: Option<Doubt>,
    calls: u64,
    enabled: u64,
    running: u64,
    /// `None` unless the task's time on each core type is measured.
    on_core_types: Option<CoreTypeTimes>,
}

/// A task's time on the core types that a timeline covers.
#[derive(Clone, Copy, Default)]
struct CoreTypeTimes {
    total: u64,
    /// The part of `total` on the core types where the event was scheduled at all.
    where_scheduled: u64,
}

/// What any of a timeline's calls shows.
#[derive(Default)]
struct Signs {
    count: u64,
    was_on_new_core_type: bool,
    has_cpu_gap: bool,
    has_cgroup_gap: bool,
    was_moved: bool,
    is_evicted: bool,
    /// The kernel has forgotten some of the call's time enabled, and the call ran for all the rest.
    has_stood_still: bool,
    longest_enabled: u64,
    earlier_doubt: Option<Doubt>,
}

impl Signs {
    fn add(&mut self, raw: &CallState) {
        self.count = self.count.saturating_add(raw.value);
        self.was_on_new_core_type |= raw.time_on_new_core_types > 0;
        self.has_cpu_gap |= raw.cpu_gaps > 0;
        self.has_cgroup_gap |= raw.cgroup_gaps > 0;
        self.was_moved |= raw.was_moved;
        self.earlier_doubt = self.earlier_doubt.or(raw.earlier_doubt);
        self.is_evicted |= raw.is_evicted;
        self.has_stood_still |= raw.forgotten > 0 && raw.running == raw.enabled;
        self.longest_enabled = self.longest_enabled.max(raw.true_enabled());
    }
}

impl<'a> Evidence<'a> {
    pub(super) fn call_state(self, call: usize) -> CallState {
        let now = self.end.calls[call];
        let Some(earlier) = self.start.and_then(|start| start.calls.get(call)) else { return now };
        let plan = &self.layout.plan;
        match plan.events.view(plan.calls[call].event).is_snapshot() {
            true => CallState { value: now.value, ..now.since(earlier) },
            false => now.since(earlier),
        }
    }

    /// `None` if `event` is no probe.
    pub(super) fn probe_state(self, event: EventId) -> Option<ProbeState> {
        let position = self.end.probes.iter().position(|probe| probe.event == event)?;
        let (now, earlier) =
            (&self.end.probes[position], self.start.and_then(|start| start.probes.get(position)));
        Some(earlier.map_or_else(|| now.clone(), |earlier| now.since(earlier)))
    }

    pub(super) fn times(self) -> Times {
        let (now, Some(Moment { times: earlier, .. })) = (self.end.times, self.start) else {
            return self.end.times;
        };
        let before = earlier.cpu.unwrap_or_default();
        Times {
            elapsed: now.elapsed.saturating_sub(earlier.elapsed),
            cpu: now.cpu.map(|now| [0, 1].map(|kind| now[kind].saturating_sub(before[kind]))),
            command: None,
            has_children: now.has_children || earlier.has_children,
            starts_with_children: now.starts_with_children.saturating_sub(earlier.starts_with_children),
            ..now
        }
    }

    /// The user and system time of each CPU.
    pub(super) fn times_by_cpu(self) -> impl Iterator<Item = (u32, [Duration; 2])> {
        self.end.times_by_cpu.iter().map(move |(&cpu, now)| {
            let before =
                self.start.and_then(|start| start.times_by_cpu.get(&cpu)).copied().unwrap_or_default();
            (cpu, [0, 1].map(|kind| now[kind].saturating_sub(before[kind])))
        })
    }

    /// CPUs that ran with no event open on them. One may come several times.
    pub(super) fn unwatched_cpus(self) -> &'a [u32] {
        let known_before = self.start.map_or(0, |start| start.unwatched_cpus.len());
        self.end.unwatched_cpus.get(known_before..).unwrap_or_default()
    }

    pub(super) fn assess(self, timeline: &Timeline) -> Assessment {
        let mut signs = Signs::default();
        let mut assessment = Assessment {
            doubt: None,
            calls: timeline.calls.len() as u64,
            enabled: u64::MAX,
            running: 0,
            on_core_types: Some(CoreTypeTimes::default()),
        };
        for state in timeline.calls.iter().map(|&call| self.call_state(call)) {
            signs.add(&state);
            assessment.add(&state);
        }
        let is_gap_multiplexing = self.limit_to_own_cpus(timeline, &mut assessment);
        assessment.doubt = self
            .why_no_count(timeline, &signs, &assessment)
            .or_else(|| self.why_probe_is_off(timeline, &assessment))
            .or(signs.earlier_doubt)
            .or_else(|| self.why_too_low(timeline, &signs, &assessment));
        if assessment.doubt.is_none() && assessment.running < assessment.enabled {
            assessment.doubt = Some(if is_gap_multiplexing { Doubt::Multiplexed } else { Doubt::Elsewhere });
        }
        assessment
    }

    /// Takes the task's time on other CPUs out of the time enabled, where that is known. Returns whether any gap that
    /// is left between time enabled and time running is multiplexing.
    fn limit_to_own_cpus(self, timeline: &Timeline, assessment: &mut Assessment) -> bool {
        let event = &self.layout.plan.events[self.first_call(timeline).event];
        match assessment.on_core_types {
            Some(times) if timeline.is_whole || timeline.is_for_own_cpus => assessment.enabled = times.total,
            // A software event needs no counter, so it ran whenever the task was on its CPUs.
            _ if timeline.is_for_own_cpus && event.pmu.role == Role::Software && !timeline.is_whole => {
                assessment.enabled = assessment.running;
            }
            _ => return timeline.is_whole,
        }
        true
    }

    fn first_call(self, timeline: &Timeline) -> &'a Call {
        &self.layout.plan.calls[timeline.calls[0]]
    }

    fn is_pinned(self, timeline: &Timeline) -> bool {
        self.layout.plan.events[self.first_call(timeline).event].has(Modifier::Pinned)
    }

    fn is_evicted(self, timeline: &Timeline, signs: &Signs, enabled: u64) -> bool {
        // Once its task has ended, an evicted event reads like one whose time stood still.
        let has_stood_still = enabled == 0 || signs.has_stood_still;
        signs.is_evicted
            || self.is_pinned(timeline) && self.first_call(timeline).thread.is_some() && has_stood_still
    }

    fn why_no_count(self, timeline: &Timeline, signs: &Signs, times: &Assessment) -> Option<Doubt> {
        let is_zero = signs.count == 0;
        let follows_task = self.first_call(timeline).thread.is_some();
        let is_evicted = || self.is_evicted(timeline, signs, times.enabled);
        Some(match (self.end.stage, timeline.zero) {
            (Stage::NeverEnabled, _) => Doubt::NeverEnabled,
            (Stage::WaitingForExec, _) if follows_task && !self.end.times.has_changed_owner => Doubt::NoExec,
            (Stage::TasksEnded, _)
                if follows_task && self.has_time_stood_still() && !self.end.times.has_changed_owner =>
            {
                Doubt::TasksHadEnded
            }
            _ if times.running == 0 && (times.enabled > 0 || is_evicted()) => Doubt::NeverScheduled,
            (_, Zero::Forced) if is_zero => Doubt::CannotFireInUserSpace,
            (_, Zero::Unclaimed) if is_zero => Doubt::NotImplemented,
            _ if self.is_dead(timeline, signs.count, times.running) => Doubt::DeadCounter,
            _ => return None,
        })
    }

    /// Whether `count`, in `running` nanoseconds, is less than any working counter of cycles or instructions shows.
    fn is_dead(self, timeline: &Timeline, count: u64, running: u64) -> bool {
        /// A counter that ran for less may truly have seen nothing.
        const SHORTEST_PROOF_OF_ZERO: u64 = 10_000;
        /// No running task executes fewer than one instruction in this many nanoseconds or cycles.
        const SLOWEST_INSTRUCTION: f64 = 100_000.0;
        /// A stretch of fewer nanoseconds or cycles proves nothing about a count above 0.
        const SHORTEST_PROOF: f64 = 10_000_000.0;
        let is_too_low_for =
            |length: f64| length >= SHORTEST_PROOF && count as f64 * SLOWEST_INSTRUCTION < length;

        if timeline.zero == Zero::Impossible {
            // A whole CPU may be idle for nearly all of its time, and a task is not.
            let is_task_time = self.first_call(timeline).thread.is_some();
            if count == 0 && running >= SHORTEST_PROOF_OF_ZERO
                || is_task_time && is_too_low_for(running as f64)
            {
                return true;
            }
        }
        let cycles = || timeline.cycles.iter().map(|&call| self.call_state(call));
        let (cycle_count, cycle_time) = (
            cycles().map(|state| state.value as f64).sum::<f64>(),
            cycles().map(|state| state.running as f64).sum::<f64>(),
        );
        // Under multiplexing, the cycles may have come while the instructions were not counted.
        running as f64 >= 0.9 * cycle_time && is_too_low_for(cycle_count)
    }

    fn why_probe_is_off(self, timeline: &Timeline, times: &Assessment) -> Option<Doubt> {
        let mut probe = self.probe_state(self.first_call(timeline).event)?;
        // The entries are counted all the time, and returns in a group that is multiplexed are not.
        if times.running < times.enabled {
            probe.unreturned = 0;
        }
        ProbeDoubt::of(&probe).map(Doubt::Probe)
    }

    fn has_time_stood_still(self) -> bool {
        self.start.map_or(0, |start| start.times.enabled) == self.end.times.enabled
    }

    fn why_too_low(self, timeline: &Timeline, signs: &Signs, times: &Assessment) -> Option<Doubt> {
        let lags_behind_clock = || {
            let (elapsed, enabled) = (self.times().elapsed, Duration::from_nanos(times.enabled));
            enabled + Duration::from_millis(1) < elapsed.mul_f64(0.98)
        };
        let (plan, follows_task) = (&self.layout.plan, self.first_call(timeline).thread.is_some());
        if signs.has_cpu_gap || signs.was_moved && lags_behind_clock() {
            Some(Doubt::CpuWasOffline)
        } else if signs.has_cgroup_gap {
            Some(Doubt::CgroupWasRemoved)
        } else if signs.was_on_new_core_type && !timeline.is_for_own_cpus {
            Some(Doubt::NewCoreType)
        } else if follows_task && plan.may_miss_threads {
            Some(Doubt::ThreadsMayBeMissing)
        } else if plan.uninherited.contains(&self.first_call(timeline).event) {
            Some(Doubt::NotInherited)
        } else if self.is_evicted(timeline, signs, times.enabled) {
            Some(Doubt::Evicted)
        } else if follows_task && self.end.times.has_changed_owner
            || self.has_left_command(timeline, signs, times.enabled)
        {
            Some(Doubt::LeftCommand)
        } else if timeline.zero == Zero::Unclaimed {
            Some(Doubt::Unclaimed)
        } else {
            None
        }
    }

    /// A command's CPU time also has its start and its exit in it, which can be long if it had much memory.
    fn has_left_command(self, timeline: &Timeline, signs: &Signs, enabled: u64) -> bool {
        const START_AND_EXIT: Duration = Duration::from_millis(25);
        let Some(command) = self.times().command else { return false };
        let longest = signs.longest_enabled.max(enabled);
        self.first_call(timeline).attr.has(Field::INHERIT)
            && Duration::from_nanos(longest) + START_AND_EXIT < command / 2
    }
}

fn time_on_own_cpus(raw: &CallState) -> Option<u64> {
    Some(raw.running + raw.waiting_on_own_cpus?)
}

/// `amount` times `by` over `over`.
fn stretch(amount: u64, by: u64, over: u64) -> u64 {
    (u128::from(amount) * u128::from(by) / u128::from(over.max(1))).try_into().unwrap_or(u64::MAX)
}

/// `to_whole` scales an amount from the time that the event ran to the time that it should have. Only an estimate's
/// count is scaled, and never a level.
fn scaled(state: State, raw: &CallState, event: Event<'_>, to_whole: impl Fn(u64) -> u64) -> Reading {
    let reading = Reading::new(state, raw.value, [to_whole(raw.running), raw.running], event.scale());
    match state == State::Estimated && !event.is_snapshot() {
        true => reading.with_count(to_whole(raw.value), event.scale()),
        false => reading,
    }
}

impl Assessment {
    fn add(&mut self, state: &CallState) {
        // The calls were enabled one after another, so all of them were enabled for the shortest of their times.
        self.enabled = self.enabled.min(state.true_enabled());
        self.running = self.running.saturating_add(state.running);
        match (&mut self.on_core_types, time_on_own_cpus(state)) {
            (Some(times), Some(own)) => {
                times.total += own;
                times.where_scheduled += if state.running > 0 { own } else { 0 };
            }
            _ => self.on_core_types = None,
        }
    }

    pub(super) fn coverage(&self) -> f64 {
        self.running as f64 / self.enabled.max(1) as f64
    }

    /// The reading of one of the timeline's calls.
    pub(super) fn reading(&self, raw: &CallState, event: Event<'_>) -> Reading {
        let state = self.doubt.map_or(State::Exact, Doubt::state);
        match (self.doubt, self.on_core_types.zip(time_on_own_cpus(raw))) {
            (None, _) => scaled(state, raw, event, |amount| amount),
            _ if self.running == 0 => {
                Reading::new(state, raw.value, [self.enabled / self.calls, 0], event.scale())
            }
            // Core types count at different rates, so each is scaled for its own time. The time on a type where the
            // event was never scheduled is spread over the others.
            (Some(Doubt::Multiplexed), Some((CoreTypeTimes { total, where_scheduled }, own))) => {
                let state = if own == raw.running && total == where_scheduled { State::Exact } else { state };
                scaled(state, raw, event, |amount| {
                    stretch(stretch(amount, own, raw.running), total, where_scheduled)
                })
            }
            _ => scaled(state, raw, event, |amount| stretch(amount, self.enabled, self.running).max(amount)),
        }
    }
}
