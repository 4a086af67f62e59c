//! Says why a count is missing or not exact.

use super::counts::Counts;
use super::layout::Timeline;
use super::moment::ProbeState;
use super::reading::State;
use super::trust::{Doubt, ProbeDoubt};
use crate::backend::open::permission;
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::base::attr::Field;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::{all, counted, quote};
use crate::base::diagnostic::{Diagnostic, Kind, Notes, Severity};
use crate::compile::id::EventId;
use crate::query::fit::answer::Fit;

impl Counts {
    /// Why counts are missing or too low: groups that never got counters, CPUs and cgroups that went away, and events
    /// that cannot have counted.
    pub fn notes(&self) -> Vec<Diagnostic> {
        let (plan, mut notes) = (self.plan(), Notes::default());
        let mut interrupted = self.evidence().unwatched_cpus().to_vec();
        let mut fit = None;
        for (timeline, doubt) in self.doubts() {
            for call in timeline.calls.iter().map(|&call| &plan.calls[call]) {
                match doubt {
                    Doubt::CpuWasOffline => interrupted.extend(call.cpu),
                    Doubt::NeverScheduled => {
                        let note = never_scheduled(
                            fit.get_or_insert_with(|| plan.events.check()),
                            plan,
                            call,
                            timeline,
                        );
                        notes.merge(plan.events.point(note, call.event));
                    }
                    Doubt::Probe(doubt) => {
                        let probe = self.evidence().probe_state(call.event);
                        probe.iter().for_each(|probe| notes.merge(explain_probe(doubt, plan, probe)));
                    }
                    _ => explain(doubt, plan, call).into_iter().for_each(|note| notes.merge(note)),
                }
            }
        }
        if !interrupted.is_empty() {
            notes.add(|| offline(interrupted.into_iter().collect()));
        }
        self.silent_probes().for_each(|note| notes.merge(note));
        notes.0
    }

    /// A warning for each probe that has never been hit, and of whose function no debug information tells.
    fn silent_probes(&self) -> impl Iterator<Item = Diagnostic> {
        let plan = self.plan();
        let is_silent = move |probe: &&ProbeState| {
            let mut own =
                self.totals().filter(|total| total.event().id() == probe.event).map(|total| total.reading());
            own.any(|reading| reading.state() == State::Exact && reading.raw() == 0)
        };
        // An interval in which nothing happened is no reason for doubt.
        let unknown = self
            .end
            .probes
            .iter()
            .filter(|probe| self.start.is_none() && probe.findings.is_inlined.is_none());
        unknown.filter(is_silent).map(|probe| {
            let message = format!("{} was never reached, but its calls may have been inlined", probe.findings.subject);
            let help = "a probe does not see inlined calls, and only a program's debug information (`-g`) shows them";
            plan.events.point(Diagnostic::warning(Kind::Term, message).with_help(help), probe.event)
        })
    }

    fn doubts(&self) -> impl Iterator<Item = (&Timeline, Doubt)> {
        let evidence = self.evidence();
        let timelines = evidence.layout.sums.iter().flat_map(|sum| &sum.timelines);
        timelines.filter_map(move |timeline| Some((timeline, evidence.assess(timeline).doubt?)))
    }

    /// The error of a strict plan, if some count is not exact.
    pub(super) fn strict_refusal(&self) -> Option<Diagnostic> {
        const REFUSAL: &str = "strict mode refuses a count that is not exact";
        let (plan, evidence) = (self.plan(), self.evidence());
        let first = self.doubts().find(|&(_, doubt)| doubt != Doubt::NeverEnabled);
        let Some((timeline, Doubt::NeverScheduled | Doubt::Multiplexed | Doubt::Elsewhere)) = first else {
            let cause = (first.is_some() || !evidence.unwatched_cpus().is_empty()).then(|| self.notes())?;
            return Some(cause.into_iter().next()?.with_severity(Severity::Error).with_help(REFUSAL));
        };
        let event = plan.calls[timeline.calls[0]].event;
        let message = format!(
            "{} counted for only {:.1}% of the time, which strict mode refuses",
            quote(&plan.events.view(event).name()),
            (100.0 * evidence.assess(timeline).coverage()).min(99.9)
        );
        let help = "without it, evc says why; `evc check` shows what fits at once";
        Some(plan.events.point(Diagnostic::error(Kind::Counters, message).with_help(help), event))
    }
}

/// `None` for a doubt that the state says all about, or that is worded elsewhere.
fn explain(doubt: Doubt, plan: &Plan, call: &Call) -> Option<Diagnostic> {
    let about_event = |kind, message: &str, help: &str| {
        Some(plan.events.point(Diagnostic::warning(kind, message).with_help(help), call.event))
    };
    let about_target =
        |kind, message: &str, help: &str| Some(Diagnostic::warning(kind, message).with_help(help));
    match doubt {
        Doubt::NoExec => about_target(
            Kind::Target,
            "the command has not made the exec that starts its events",
            "open the events before it starts; a process that is running already is a `Target::processes`",
        ),
        Doubt::TasksHadEnded => about_target(
            Kind::Ended,
            "the target had ended before this count began",
            "there is nothing more to count",
        ),
        Doubt::CannotFireInUserSpace if plan.events[call.event].attr.has(Field::EXCLUDE_KERNEL) => {
            about_event(
                Kind::Modifier,
                "this happens only in the kernel, so it has no count in user space",
                "count it without `:u`",
            )
        }
        Doubt::NewCoreType => about_event(
            Kind::Partial,
            "the task ran on a CPU that came online during the run, and whose core type is not counted",
            "bring the CPUs online before the run",
        ),
        Doubt::CannotFireInUserSpace => about_event(
            Kind::Permission,
            "this happens only in the kernel, which this user may not measure, so it has no count",
            &permission::help_for_kernel(plan),
        ),
        Doubt::DeadCounter => about_event(
            Kind::Unsupported,
            "this ran and read 0 or next to it, which no working counter does",
            "a hypervisor may offer counters that are not connected; `evc check --probe` tests them",
        ),
        Doubt::NotImplemented | Doubt::Unclaimed => about_event(
            Kind::Unsupported,
            "the core does not claim to have this common event, so its count cannot be trusted",
            "the kernel opens it all the same; `evc list sysfs` shows those that the core does claim",
        ),
        // The cgroups of a fleet are expected to come and go, which their rows show.
        Doubt::CgroupWasRemoved if plan.target.fleet_mount.is_some() => None,
        Doubt::CgroupWasRemoved => about_target(
            Kind::Partial,
            &format!("the cgroup {} was removed", quote(&call.cgroup()?.to_string_lossy())),
            "one that is made again under its name is counted from when that is noticed",
        ),
        Doubt::ThreadsMayBeMissing => about_target(
            Kind::Partial,
            "the process starts threads so fast that some may have been missed while the events were opened",
            "count it from its start, or in a cgroup",
        ),
        Doubt::Evicted => about_event(
            Kind::Partial,
            "this pinned group found no room for part of the time",
            "`evc check` shows what fits at once",
        ),
        Doubt::LeftCommand => about_event(
            Kind::Partial,
            "this counted for only part of its task's CPU time",
            "the kernel takes events off a task that runs a set-user-id or unreadable program",
        ),
        Doubt::NeverEnabled
        | Doubt::NotInherited
        | Doubt::NeverScheduled
        | Doubt::CpuWasOffline
        | Doubt::Elsewhere
        | Doubt::Multiplexed
        | Doubt::Probe(_) => None,
    }
}

/// What is known against `probes` before they have run.
pub(super) fn before_sampling(plan: &Plan, probes: &[ProbeState]) -> Vec<Diagnostic> {
    probes.iter().filter_map(|probe| Some(explain_probe(ProbeDoubt::of(probe)?, plan, probe))).collect()
}

/// The messages hold no count, so that intervals and repeats do not each bring a new one.
fn explain_probe(doubt: ProbeDoubt, plan: &Plan, probe: &ProbeState) -> Diagnostic {
    const BUILD_FIRST: &str = "build it before the run, as with `--pre`";
    let (findings, subject, file) = (&probe.findings, &probe.findings.subject, &probe.findings.file);
    let (message, help): (String, String) = match doubt {
        ProbeDoubt::FileRewritten => (
            format!("{file} was written to while a probe was in it, so there is no count"),
            format!(
                "the probe stayed at the old offset, where it can corrupt the new program; {BUILD_FIRST}"
            ),
        ),
        ProbeDoubt::RunsAgain => (
            format!("{subject} may be counted too often: a Go function starts again when its stack grows"),
            "give the `offset` of the first instruction after its stack check, from `go tool objdump`".into(),
        ),
        ProbeDoubt::FileReplaced => (
            format!("{file} was replaced or removed during the run, and calls in a new file are not counted"),
            format!("a probe stays in the file that was there at first; {BUILD_FIRST}"),
        ),
        ProbeDoubt::OtherFile => (
            format!("the target's processes have different files for {file}, and only one is probed"),
            format!("count process {} by itself", findings.process_with_other_file.unwrap_or_default()),
        ),
        ProbeDoubt::Disarmed => (
            "kprobes are disarmed, and count nothing while they are".into(),
            "write 1 to /sys/kernel/debug/kprobes/enabled, and to /proc/sys/kernel/ftrace_enabled".into(),
        ),
        ProbeDoubt::Missed => (
            format!("the probe on {subject} has missed calls"),
            format!(
                "the kernel missed {} in all tasks; it follows 4096 calls to their return at once, and runs no probe within another",
                probe.misses
            ),
        ),
        ProbeDoubt::Unreturned => (
            format!("some calls of {subject} were not seen to return"),
            format!(
                "that is so for {}: the kernel drops returns that are nested more than 64 deep, and a call may also end in `exit` or `longjmp`; without `retprobe`, each call is counted",
                counted(probe.unreturned as usize, "call")
            ),
        ),
        ProbeDoubt::Namesakes => {
            let others = findings.namesakes.iter();
            let others =
                all(others.map(|other| format!("`offset={:#x}` for {}", other.offset, quote(&other.symbol))));
            (
                format!("{subject} has a static namesake or a compiler's copy, whose calls are not counted"),
                format!("add a probe with {others}; this one is `offset={:#x}`", findings.offset),
            )
        }
        ProbeDoubt::Inlined => (
            format!("some calls of {subject} were inlined, and a probe does not see those"),
            "build it so that the function is never inlined, as with `noinline` or `#[inline(never)]`".into(),
        ),
    };
    plan.events.point(Diagnostic::warning(Kind::Partial, message).with_help(help), probe.event)
}

fn offline(cpus: CpuSet) -> Diagnostic {
    Diagnostic::warning(Kind::Partial, format!("CPUs {cpus} counted for only part of the time"))
        .with_help("they went offline, or came online, during the run")
}

/// Whether the kernel lacked a member of `event`'s group, so that the group which was opened is not the one compiled.
fn has_lost_a_member(plan: &Plan, event: EventId) -> bool {
    let mut members = plan.events.groups().find(|group| group.contains(&event.index())).unwrap_or_default();
    let has_call = |member: usize| plan.calls.iter().any(|call| call.event.index() == member);
    members.any(|member| plan.events.event(member).attr().is_some() && !has_call(member))
}

fn never_scheduled(fit: &Fit, plan: &Plan, call: &Call, timeline: &Timeline) -> Diagnostic {
    const NEVER: &str = "this was never scheduled";
    const NO_MULTIPLEX: &str = "if the run ended before multiplexing reached it, use `--no-multiplex`";
    if let Some(reason) = fit.reason_against(call.event)
        && !has_lost_a_member(plan, call.event)
    {
        return reason.clone().with_severity(Severity::Warning);
    }
    let (message, help) = match timeline.is_whole {
        true => (
            NEVER.to_owned(),
            format!(
                "{NO_MULTIPLEX}; `evc check --probe` shows whether a hypervisor or another user holds counters"
            ),
        ),
        false => (
            format!("{NEVER}: the task did not run on its CPUs, or it got no counter there"),
            NO_MULTIPLEX.to_owned(),
        ),
    };
    Diagnostic::warning(Kind::Counters, message).sharing(NEVER).with_help(help)
}
