//! A table of doubts: the evidence for each, the state that it gives, and the words that explain it.

use std::sync::Arc;
use std::time::Duration;

use super::counts::Counts;
use super::layout::Layout;
use super::moment::{CallState, Moment, ProbeState, Stage};
use super::reading::State::{self, Estimated, Exact, NeverScheduled, Partial, Unsupported};
use super::trust::{Doubt, ProbeDoubt};
use crate::backend::open::probes::placing::Findings;
use crate::backend::plan::Plan;
use crate::backend::plan::target::Target;
use crate::machine::Machine;
use crate::machine::symbols::lookup::Namesake;

const SECOND: u64 = 1_000_000_000;

/// Events that have counted a billion each in a whole second, until a case changes that.
struct Scene {
    plan: Plan,
    end: Moment,
}

fn scene(machine: &str, events: &str, target: Target) -> Scene {
    let plan = Plan::counting(&Machine::model(machine).unwrap().compile(events).unwrap(), &target).unwrap();
    let whole = CallState { value: SECOND, enabled: SECOND, running: SECOND, ..CallState::default() };
    let mut end = Moment { calls: vec![whole; plan.calls.len()], stage: Stage::Started, ..Moment::default() };
    (end.times.elapsed, end.times.enabled) = (Duration::from_secs(1), SECOND);
    Scene { plan, end }
}

fn task(events: &str) -> Scene {
    scene("amdzen4", events, Target::command(1))
}

fn on_cpu_0(events: &str, target: Target) -> Scene {
    scene("amdzen4", events, target.on_cpus("0".parse().unwrap()))
}

impl Scene {
    fn with(mut self, change: impl FnOnce(&mut Scene)) -> Scene {
        change(&mut self);
        self
    }

    /// Changes the first event's call.
    fn with_call(self, change: impl FnOnce(&mut CallState)) -> Scene {
        self.with(|scene| change(&mut scene.end.calls[0]))
    }

    fn judge(self) -> (Option<Doubt>, State, String) {
        judge(&self.counts())
    }

    fn counts(self) -> Counts {
        Counts { layout: Arc::new(Layout::new(self.plan, Vec::new()).unwrap()), start: None, end: self.end }
    }
}

/// The first event's doubt and state, and all notes.
fn judge(counts: &Counts) -> (Option<Doubt>, State, String) {
    let doubt = counts.evidence().assess(&counts.layout.sums[0].timelines[0]).doubt;
    let notes = counts.notes().iter().map(|note| note.message().to_owned()).collect();
    (doubt, counts.totals().next().unwrap().reading().state(), notes)
}

fn probe(findings: Findings, change: impl FnOnce(&mut ProbeState)) -> Scene {
    task("kprobe/symbol=ksys_read/").with(|scene| {
        scene.end.probes.push(ProbeState::new(scene.plan.calls[0].event, Arc::new(findings)));
        change(&mut scene.end.probes[0]);
    })
}

#[test]
fn each_doubt_of_a_probe_has_its_state_and_its_words_also_in_a_sum() {
    use ProbeDoubt::*;
    let nothing = Findings::default;
    let found = |findings| probe(findings, |_| {});
    let namesakes = vec![Namesake { offset: 16, symbol: "f".into() }];
    let table = [
        (probe(nothing(), |probe| probe.is_rewritten = true), FileRewritten, NeverScheduled, "written to"),
        (found(Findings { may_run_again: true, ..nothing() }), RunsAgain, Estimated, "too often"),
        (probe(nothing(), |probe| probe.is_replaced = true), FileReplaced, Partial, "replaced"),
        (found(Findings { process_with_other_file: Some(7), ..nothing() }), OtherFile, Partial, "different"),
        (found(Findings { is_disarmed: true, ..nothing() }), Disarmed, Partial, "disarmed"),
        (probe(nothing(), |probe| probe.misses = 1), Missed, Partial, "missed"),
        (probe(nothing(), |probe| probe.unreturned = 1), Unreturned, Partial, "not seen to return"),
        (found(Findings { namesakes, ..nothing() }), Namesakes, Partial, "namesake"),
        (found(Findings { is_inlined: Some(true), ..nothing() }), Inlined, Partial, "inlined"),
    ];
    for (scene, doubt, state, words) in table {
        let (doubted, clean) = (scene.counts(), found(nothing()).counts());
        for counts in [&doubted + &clean, &clean + &doubted, doubted] {
            let (found, found_state, notes) = judge(&counts);
            assert_eq!((found, found_state), (Some(Doubt::Probe(doubt)), state));
            assert!(notes.contains(words), "{doubt:?}: {notes}");
        }
    }
}

#[test]
fn each_doubt_has_its_evidence_its_state_and_its_words() {
    let ended = |scene: &mut Scene| (scene.end.stage, scene.end.times.enabled) = (Stage::TasksEnded, 0);
    let long_command = |scene: &mut Scene| scene.end.times.command = Some(Duration::from_secs(3));
    let arm = || scene("neoverse-n1", "r6", Target::command(1));
    let big_core = || scene("alderlake", "cpu_core/cycles/", Target::command(1));
    let table = [
        (
            task("cycles").with(|scene| scene.end.stage = Stage::NeverEnabled),
            Doubt::NeverEnabled,
            NeverScheduled,
            "",
        ),
        (
            task("cycles").with(|scene| scene.end.stage = Stage::WaitingForExec),
            Doubt::NoExec,
            NeverScheduled,
            "exec",
        ),
        (task("faults").with(ended), Doubt::TasksHadEnded, NeverScheduled, "had ended"),
        (
            task("cycles").with_call(|call| call.running = 0),
            Doubt::NeverScheduled,
            NeverScheduled,
            "never scheduled",
        ),
        (
            task("cs:u").with_call(|call| call.value = 0),
            Doubt::CannotFireInUserSpace,
            NeverScheduled,
            "only in the kernel",
        ),
        (
            task("cycles").with_call(|call| call.value = 0),
            Doubt::DeadCounter,
            Unsupported,
            "no working counter",
        ),
        (
            task("instructions").with_call(|call| call.value = 2700),
            Doubt::DeadCounter,
            Unsupported,
            "no working counter",
        ),
        (
            task("instructions:u,cycles:u").with_call(|call| call.value = 2700),
            Doubt::DeadCounter,
            Unsupported,
            "no working",
        ),
        (
            on_cpu_0("instructions,cycles", Target::system()).with_call(|call| call.value = 2700),
            Doubt::DeadCounter,
            Unsupported,
            "no working",
        ),
        (arm().with_call(|call| call.value = 0), Doubt::NotImplemented, Unsupported, "does not claim"),
        (arm(), Doubt::Unclaimed, Partial, "does not claim"),
        (
            on_cpu_0("cycles", Target::system()).with_call(|call| call.cpu_gaps = 1),
            Doubt::CpuWasOffline,
            Partial,
            "CPUs 0",
        ),
        (
            big_core().with_call(|call| call.time_on_new_core_types = 1),
            Doubt::NewCoreType,
            Partial,
            "came online",
        ),
        (
            on_cpu_0("cycles", Target::cgroup("a")).with_call(|call| call.cgroup_gaps = 1),
            Doubt::CgroupWasRemoved,
            Partial,
            "`a`",
        ),
        (
            task("faults").with(|scene| scene.plan.may_miss_threads = true),
            Doubt::ThreadsMayBeMissing,
            Partial,
            "threads",
        ),
        (
            task("faults").with(|scene| scene.plan.uninherited.push(scene.plan.calls[0].event)),
            Doubt::NotInherited,
            Partial,
            "",
        ),
        (task("cycles:D").with_call(|call| call.is_evicted = true), Doubt::Evicted, Partial, "pinned"),
        (task("faults").with(long_command), Doubt::LeftCommand, Partial, "only part"),
        (
            task("faults").with(|scene| scene.end.times.has_changed_owner = true),
            Doubt::LeftCommand,
            Partial,
            "only part",
        ),
        (big_core().with_call(|call| call.running /= 2), Doubt::Elsewhere, Partial, ""),
        (task("cycles").with_call(|call| call.running /= 2), Doubt::Multiplexed, Estimated, ""),
    ];
    for (row, (scene, doubt, state, words)) in table.into_iter().enumerate() {
        let (found, found_state, notes) = scene.judge();
        assert_eq!((found, found_state), (Some(doubt), state), "row {row}");
        assert!(notes.contains(words) && notes.is_empty() == words.is_empty(), "row {row}: {notes}");
    }
}

#[test]
fn a_low_count_that_can_be_true_is_not_doubted() {
    let few = |call: &mut CallState| call.value = 2700;
    let table = [
        task("cycles"),
        task("faults:u").with_call(|call| call.value = 0),
        // The task may have been in the kernel, and the CPU idle.
        task("instructions:u").with_call(few),
        task("instructions:u,cycles").with_call(few),
        on_cpu_0("instructions", Target::system()).with_call(few),
        task("instructions")
            .with_call(|call| (call.value, call.enabled, call.running) = (50, 1_000_000, 1_000_000)),
    ];
    for (row, scene) in table.into_iter().enumerate() {
        assert_eq!(scene.judge(), (None, Exact, String::new()), "row {row}");
    }
}
