//! Open events: enabling, disabling and reading them, and gathering the evidence by which `trust` judges their counts.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use super::cgroup_clocks::CgroupClocks;
use super::counts::Counts;
use super::hotplug::Hotplug;
use super::layout::Layout;
use super::moment::{CallState, KernelCount, Moment, ReadResult, Stage};
use super::notes;
use super::owners::Owners;
use super::probe_watch::ProbeWatch;
use super::task_clocks::TaskClocks;
use super::tool_events::CpuTimes;
use crate::backend::open::request::{OpenFunction, OpenRequest};
use crate::backend::open::{self, Opened};
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::backend::plan::target::Scope;
use crate::backend::tasks;
use crate::base::attr::Field;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result, Severity};
use crate::sys;

/// How long a fork may take to copy its parent's events.
const TIME_TO_INHERIT: Duration = Duration::from_millis(1);

/// The open events of a [`Plan`]. They start disabled. Their descriptors close on exec, and when this is dropped.
pub struct Counters {
    pub(super) layout: Arc<Layout>,
    /// A descriptor for each call of the plan.
    pub(super) files: Vec<File>,
    /// This field follows `files`, since a probe that is in use cannot be removed from tracefs.
    probes: ProbeWatch,
    /// For each call that was reopened, what its earlier descriptors had counted.
    pub(super) carried: HashMap<usize, KernelCount>,
    clocks: TaskClocks,
    pub(super) cgroup_clocks: CgroupClocks,
    owners: Owners,
    pub(super) hotplug: Hotplug,
    /// Whether events may be reopened. They may not if the caller supplied its own open function.
    pub(super) can_reopen: bool,
    pub(super) latest: Moment,
    /// What `latest` was at the last reset.
    baseline: Option<Arc<Moment>>,
    /// While the events are enabled: when `latest` was last brought up to date.
    since: Option<Instant>,
    was_disabled: bool,
    /// Whether the events were last disabled while a task of the target was alive.
    tasks_outlived_events: bool,
    /// Whether sampling is paused, so that only the side-band event runs.
    is_paused: bool,
    /// `Some` if the list has `user_time` or `system_time`.
    cpu_times: Option<CpuTimes>,
    buffer: Vec<u8>,
}

/// A function that reads every descriptor, in any order.
pub(super) type ReadAll<'a> = dyn FnMut(&mut Counters) -> Result<()> + 'a;

impl Plan {
    /// Opens the events, falling back where the kernel refuses. [`Counters::notes`] reports each fallback.
    ///
    /// When counting, an event that the kernel does not have is no error: it reads as
    /// [`State::Unsupported`](crate::State::Unsupported).
    ///
    /// # Errors
    /// The cause and the fix, for the event and the CPU concerned. Nothing is left open.
    pub fn open(&self) -> Result<Counters> {
        if !self.events.machine.is_live() {
            let message =
                "these events were compiled for another machine, and would count something else here";
            return Err(Error::error(Kind::Target, message).with_help("compile them for the live machine"));
        }
        let counters = self.open_through(&mut |request| request.open())?;
        Ok(Counters { can_reopen: !self.is_sampling && self.target.is_system(), ..counters })
    }

    /// As [`open`](Self::open), with `function` in place of the system call: for a privileged helper, or a test.
    /// It is also asked for trial opens, which are closed at once, and for the `dummy` events by which evc knows that
    /// a count is whole. A CPU or cgroup that comes back is not counted again.
    ///
    /// # Errors
    /// As for [`open`](Self::open). The errors of `function` should carry the kernel's errno.
    pub fn open_with(
        &self,
        mut function: impl FnMut(&OpenRequest<'_>) -> io::Result<OwnedFd>,
    ) -> Result<Counters> {
        self.open_through(&mut function)
    }

    fn open_through(&self, function: &mut OpenFunction<'_>) -> Result<Counters> {
        let opened = open::open(self, function)?;
        // On an error these are dropped from the last to the first, so `files` must come after `probes`.
        let mut probes = ProbeWatch::new(opened.probes);
        let Opened { mut plan, files, unsupported, guard, .. } = opened;
        let entries = probes.open_entries(&plan, function);
        or_go_without(entries, "the calls that a return probe misses", &mut plan)?;
        drop(guard);
        let probe_states = probes.first_states();
        if plan.is_sampling {
            // Samples have no state to mark, so what is known against a probe is said now.
            for note in notes::before_sampling(&plan, &probe_states) {
                if plan.is_strict {
                    return Err(note.with_severity(Severity::Error));
                }
                plan.notes.push(note);
            }
        }
        let clocks = TaskClocks::open(&plan, function);
        let clocks = or_go_without(clocks, "the time of tasks that end", &mut plan)?.unwrap_or_default();
        let cgroup_clocks = CgroupClocks::open(&plan, function);
        let cgroup_clocks =
            or_go_without(cgroup_clocks, "the time of cgroups", &mut plan)?.unwrap_or_default();
        let hotplug = Hotplug::watch(&plan, function);
        let hotplug = or_go_without(hotplug, "CPUs and cgroups that go away", &mut plan)?
            .unwrap_or_else(|| Hotplug::none(&plan.events.machine));
        // The address of this copy identifies these counters, so that `Counts::since` can refuse counts from another set.
        plan.events = Arc::new((*plan.events).clone());
        let largest = plan.batches.iter().map(|batch| batch.members.len()).max().unwrap_or(0);
        Ok(Counters {
            latest: Moment {
                calls: vec![CallState::default(); files.len()],
                probes: probe_states,
                ..Moment::default()
            },
            clocks,
            cgroup_clocks,
            owners: Owners::watch(&plan),
            cpu_times: CpuTimes::for_plan(&plan),
            layout: Arc::new(Layout::new(plan, unsupported)?),
            files,
            probes,
            carried: HashMap::new(),
            hotplug,
            can_reopen: false,
            baseline: None,
            since: None,
            was_disabled: false,
            tasks_outlived_events: false,
            is_paused: self.is_sampling && self.target.is_delayed,
            buffer: vec![0; ReadResult::size(largest)],
        })
    }
}

/// Unwraps the `dummy` events that watch `what`. If they could not be opened, the plan gets a warning, or is refused if
/// it is strict.
fn or_go_without<T>(opened: io::Result<T>, what: &str, plan: &mut Plan) -> Result<Option<T>> {
    let error = match opened {
        Ok(opened) => return Ok(Some(opened)),
        Err(error) => error,
    };
    let message = format!("cannot watch {what}, so a count may be too low without being marked: {error}");
    let mut note = Diagnostic::warning(Kind::Fallback, message).caused_by(&error);
    if error.raw_os_error() == Some(libc::EMFILE) {
        note = note.with_help("raise the limit on descriptors (`ulimit -n`)");
    }
    if plan.is_strict {
        return Err(open::strict_refusal(note));
    }
    plan.notes.push(note);
    Ok(None)
}

impl Counters {
    /// The plan as it was opened: after fallbacks, and without what is unsupported or had gone.
    pub fn plan(&self) -> &Plan {
        &self.layout.plan
    }

    /// The plan's notes, and one for each fallback and each unsupported event.
    pub fn notes(&self) -> &[Diagnostic] {
        self.plan().notes()
    }

    /// The descriptor of each call of [`plan`](Self::plan), which says its event, CPU and thread.
    pub fn descriptors(&self) -> impl ExactSizeIterator<Item = (&Call, BorrowedFd<'_>)> {
        self.plan().calls.iter().zip(self.files.iter().map(File::as_fd))
    }

    /// Hands the descriptors over, as for a BPF program to attach to. The events stay enabled or disabled.
    pub fn into_descriptors(mut self) -> Vec<(Call, OwnedFd)> {
        self.layout.plan.calls.iter().cloned().zip(self.files.drain(..).map(OwnedFd::from)).collect()
    }

    pub(crate) fn descriptor(&self, call: usize) -> BorrowedFd<'_> {
        self.files[call].as_fd()
    }

    pub(crate) fn failure(&self, action: &str, call: usize, error: &io::Error) -> Error {
        let (events, call) = (&self.plan().events, &self.plan().calls[call]);
        let name = quote(&events.view(call.event).name());
        let cpu = call.cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
        events.point(Error::system(format_args!("{action} {name}{cpu}"), error), call.event)
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.since.is_some()
    }

    /// Starts counting, or goes on after [`disable`](Self::disable).
    ///
    /// For a [command](crate::Target::command), call this just before starting it: the first call only starts the
    /// clock, and the exec enables the events. Otherwise this takes a millisecond if the target is other tasks and
    /// their children, so as to reach a child that is just being started.
    ///
    /// # Errors
    /// If the kernel refuses.
    pub fn enable(&mut self) -> Result<()> {
        if self.is_enabled() {
            return Ok(());
        }
        self.follow();
        if let Some(cpu_times) = &mut self.cpu_times {
            cpu_times.restart(&self.layout.plan, &mut self.latest.times);
        }
        if self.latest.stage == Stage::NeverEnabled {
            self.check_online_cpus();
            self.latest.hotplugs = 0;
        }
        (self.since, self.tasks_outlived_events) = (Some(Instant::now()), false);
        if self.latest.stage == Stage::NeverEnabled && self.plan().target.starts_at_exec() {
            self.latest.stage = Stage::WaitingForExec;
            // The exec enables only the events that follow the command.
            return self.switch_events(true, |call| call.thread.is_none());
        }
        self.latest.stage = Stage::Started;
        self.switch(true)?;
        self.switch_newborn_tasks(true)
    }

    /// Stops counting. The counts stay. As [`enable`](Self::enable), this can take a millisecond.
    ///
    /// # Errors
    /// If the kernel refuses.
    pub fn disable(&mut self) -> Result<()> {
        self.follow();
        let outcome = self.switch(false);
        let time_of_ended_command = self.time_of_ended_command();
        if self.plan().target.starts_at_exec() && !self.was_disabled {
            self.latest.times.command = time_of_ended_command;
        }
        self.advance_time();
        if self.is_enabled() {
            self.tasks_outlived_events = time_of_ended_command.is_none() && !self.have_tasks_ended();
        }
        (self.since, self.was_disabled) = (None, true);

        if time_of_ended_command.is_some() {
            return outcome;
        }
        outcome.and_then(|()| self.switch_newborn_tasks(false))
    }

    /// The CPU time of the target, if it is a command that has ended and has not been waited for.
    fn time_of_ended_command(&self) -> Option<Duration> {
        let Scope::Command(id) = self.plan().target.scope else { return None };
        sys::ended_child(id).ok().flatten().map(|usage| usage.times.into_iter().sum())
    }

    /// Holds the samples back while the side-band event goes on, so that later samples find their mappings.
    pub(crate) fn set_paused(&mut self, is_paused: bool) -> Result<()> {
        self.is_paused = is_paused;
        self.switch(self.is_enabled())?;
        self.switch_newborn_tasks(self.is_enabled())
    }

    fn switch(&self, on: bool) -> Result<()> {
        match on {
            true => self.switch_events(true, |_| true).and_then(|()| self.switch_watchers(true)),
            false => self.switch_watchers(false).and_then(|()| self.switch_events(false, |_| true)),
        }
    }

    /// Repeats an enable or disable. A task that was forking during the first ioctl has copied its parent's events in
    /// their old state, and a context switch may later swap those copies into the parent. The ioctl reaches the copies
    /// only once the fork is complete.
    fn switch_newborn_tasks(&self, on: bool) -> Result<()> {
        let target = &self.plan().target;
        if !target.can_start_tasks_at_any_time() {
            return Ok(());
        }
        // A caller that measures itself would count the wait.
        if !target.includes_caller() {
            thread::sleep(TIME_TO_INHERIT);
        }
        self.switch(on)
    }

    fn switch_events(&self, on: bool, is_meant: impl Fn(&Call) -> bool) -> Result<()> {
        let plan = self.plan();
        for (index, call) in
            plan.calls.iter().enumerate().filter(|(_, call)| call.leader.is_none() && is_meant(call))
        {
            let on = on && (!self.is_paused || plan.events.view(call.event).is_side_band());
            let action = if on { "enable" } else { "disable" };
            sys::set_enabled(self.descriptor(index), on)
                .map_err(|error| self.failure(action, index, &error))?;
        }
        Ok(())
    }

    /// Switches the events that evc has opened to check the others.
    fn switch_watchers(&self, on: bool) -> Result<()> {
        self.probes
            .switch_entries(on)
            .map_err(|error| Error::system("switch the entries of a return probe", &error))?;
        self.clocks.switch(on).map_err(|error| Error::system("switch the clock of a task", &error))
    }

    /// Makes later counts start from here, and their times too, which the kernel's own reset would leave.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn reset(&mut self) -> Result<()> {
        self.refresh(&mut Self::read_in_order)?;
        self.baseline = Some(Arc::new(self.latest.clone()));
        Ok(())
    }

    /// The counts since opening, or since the last [`reset`](Self::reset). Counting goes on.
    ///
    /// If a CPU has come online or a cgroup has been made again, counting starts there now, and the counts that missed
    /// something are [partial](crate::State::Partial).
    ///
    /// # Errors
    /// If a descriptor cannot be read, or the plan is [strict](Plan::strict) and a count is not exact.
    pub fn read(&mut self) -> Result<Counts> {
        self.read_by(&mut Self::read_in_order)
    }

    pub(super) fn read_by(&mut self, reader: &mut ReadAll<'_>) -> Result<Counts> {
        let mut counts = Counts { layout: Arc::clone(&self.layout), start: None, end: Moment::default() };
        self.refresh(reader)?;
        self.copy_into(&mut counts).map(|()| counts)
    }

    /// As [`read`](Self::read), into counts that came from it. For the calling thread that takes one system call for
    /// each group, and allocates nothing unless a probe, `user_time` or `system_time` is counted.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn read_into(&mut self, counts: &mut Counts) -> Result<()> {
        self.refresh(&mut Self::read_in_order)?;
        self.copy_into(counts)
    }

    fn copy_into(&self, counts: &mut Counts) -> Result<()> {
        counts.layout.clone_from(&self.layout);
        counts.start.clone_from(&self.baseline);
        counts.end.copy_from(&self.latest);
        if self.plan().is_strict
            && let Some(error) = counts.strict_refusal()
        {
            return Err(error);
        }
        Ok(())
    }

    /// For each call, the samples that the kernel has had no room for, as far as it keeps a total.
    pub(crate) fn lost_samples(&mut self) -> Result<Vec<u64>> {
        self.refresh(&mut Self::read_in_order)?;
        Ok(self.latest.calls.iter().map(|raw| raw.lost_samples).collect())
    }

    pub(super) fn advance_time(&mut self) {
        let Some(since) = &mut self.since else { return };
        let now = Instant::now();
        self.latest.times.elapsed += now - std::mem::replace(since, now);
        if let Some(cpu_times) = &mut self.cpu_times {
            cpu_times.advance(&self.layout.plan, &mut self.latest);
        }
    }

    fn refresh(&mut self, reader: &mut ReadAll<'_>) -> Result<()> {
        let earlier_stage = self.latest.stage;
        self.gather_evidence(reader)?;
        // The events are read before the tasks are looked up. A task that ran and ended in between has counts that only
        // a second read shows.
        if self.latest.stage == Stage::TasksEnded && earlier_stage != Stage::TasksEnded {
            self.gather_evidence(reader)?;
        }
        Ok(())
    }

    fn gather_evidence(&mut self, reader: &mut ReadAll<'_>) -> Result<()> {
        self.follow();
        self.advance_time();
        self.clocks.read().map_err(|error| Error::system("read the clock of a task", &error))?;
        self.probes
            .read_entries()
            .map_err(|error| Error::system("read the entries of a return probe", &error))?;
        reader(self)?;
        self.probes.observe(&self.layout.plan, &mut self.latest, self.since.is_some());
        self.clocks.correct(&mut self.latest.calls);
        self.latest.times.has_changed_owner |= self.owners.have_changed();
        self.check_online_cpus();
        self.advance_stage();
        Ok(())
    }

    fn check_online_cpus(&mut self) {
        let machine = &self.layout.plan.events.machine;
        if self.layout.needs_online_cpus
            && let Some(now) = machine.platform().online_now()
            && self.latest.online_cpus.as_deref() != Some(&now)
        {
            self.latest.hotplugs += u32::from(self.latest.online_cpus.is_some());
            self.latest.online_cpus = Some(Arc::new(now));
        }
    }

    fn have_tasks_ended(&self) -> bool {
        let plan = self.plan();
        let (threads, is_live) = (plan.target.tasks(), plan.events.machine.is_live());
        is_live
            && !threads.is_empty()
            && !plan.target.includes_caller()
            && !threads.iter().any(|&id| tasks::is_running(id))
    }

    fn advance_stage(&mut self) {
        let plan = &self.layout.plan;
        let states = plan.calls.iter().zip(&self.latest.calls);
        let on_target = states.filter(|(call, _)| call.thread.is_some() || plan.target.is_system());
        let enabled = on_target.fold(0, |sum: u64, (_, state)| sum.wrapping_add(state.true_enabled()));
        // An exec enables the events of a command, whether or not `enable` was called.
        if std::mem::replace(&mut self.latest.times.enabled, enabled) != enabled {
            self.latest.stage = Stage::Started;
        } else if self.latest.stage == Stage::Started
            && !self.latest.calls.is_empty()
            // A task that was idle while the events were enabled, and ended later, has a true count of 0.
            && !self.tasks_outlived_events
            && self.have_tasks_ended()
        {
            self.latest.stage = Stage::TasksEnded;
        }
    }

    fn read_in_order(&mut self) -> Result<()> {
        self.read_calls(0..self.files.len())
    }

    pub(super) fn read_calls(&mut self, calls: Range<usize>) -> Result<()> {
        let mut call = calls.start;
        while call < calls.end {
            // A group read fills in the members. When a CPU goes offline the kernel takes its groups apart, and
            // then each member is read in its turn.
            call += self.read_call(call).map_err(|error| self.failure("read", call, &error))?;
        }
        Ok(())
    }

    /// Reads one descriptor, and returns the number of calls that it had values for.
    fn read_call(&mut self, call: usize) -> io::Result<usize> {
        let plan = &self.layout.plan;
        let states = &mut self.latest.calls[plan.group_at(call)];
        let format = plan.calls[call].attr.value(Field::READ_FORMAT);
        let Some(answer) = ReadResult::read(&self.files[call], format, &mut self.buffer)? else {
            states.iter_mut().for_each(|raw| raw.is_evicted = true);
            return Ok(states.len());
        };
        // If the kernel has broken the group up, only the first value is sure to be the leader's.
        let filled = if answer.members()? == states.len() as u64 { states.len() } else { 1 };
        for (member, raw) in states[..filled].iter_mut().enumerate() {
            let value = answer.value(member)?;
            let before = self.carried.get(&(call + member)).copied().unwrap_or_default();
            raw.value = value.count.saturating_add(before.count);
            raw.enabled = value.enabled.saturating_add(before.enabled);
            raw.running = value.running.saturating_add(before.running);
            raw.lost_samples = value.lost_samples;
        }
        Ok(filled)
    }
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counters").field("plan", self.plan()).finish_non_exhaustive()
    }
}
