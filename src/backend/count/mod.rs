//! Open events, and their readings.

mod counts;
mod doubts;
mod figures;
mod layout;
mod reading;

use std::fmt;
use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use counts::Raw;
pub use counts::{Counts, Part, Total};
use layout::Layout;
pub use reading::{Reading, State};

use crate::backend::open::{self, request::OpenRequest};
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::backend::plan::target::Scope;
use crate::backend::sys;
use crate::base::attr::Field;
use crate::base::attr::abi::read;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::base::generic::Tool;

/// The open events of a [`Plan`]. They start disabled. Their descriptors close on exec, and when this is dropped.
pub struct Counters {
    /// One for each call.
    files: Vec<File>,
    /// Everything since the events were opened. Its `elapsed` and `cpu_times` are up to the last `disable`.
    latest: Counts,
    /// What `latest` was at the last reset.
    baseline: Option<Counts>,
    /// While they are enabled: since when.
    since: Option<Instant>,
    /// If an event asks for them: the CPU times of the target's tasks when they were last added to `latest`.
    cpu_times: Option<Vec<Option<[Duration; 2]>>>,
    was_disabled: bool,
    buffer: Vec<u8>,
}

impl Plan {
    /// Opens the events, falling back where the kernel refuses. [`Counters::notes`] reports each fallback.
    ///
    /// When counting, an event that the kernel does not have is no error: it reads as [`State::Unsupported`].
    ///
    /// # Errors
    /// The cause and the fix, for the event and the CPU concerned. Nothing is left open.
    pub fn open(&self) -> Result<Counters> {
        if !self.events.machine.is_live() {
            return Err(Error::error(
                Kind::Target,
                "these events were compiled for another machine, and would count something else here",
            )
            .with_help("compile them for the live machine"));
        }
        self.open_with(|request| request.open())
    }

    /// As [`open`](Self::open), with `function` in place of the system call: for a privileged helper, or a test.
    /// It is also asked for trial opens, which are closed at once.
    ///
    /// # Errors
    /// As for [`open`](Self::open). The errors of `function` should carry the kernel's errno.
    pub fn open_with(
        &self,
        mut function: impl FnMut(&OpenRequest<'_>) -> io::Result<OwnedFd>,
    ) -> Result<Counters> {
        let opened = open::open(self, &mut function)?;
        let largest = opened.plan.batches.iter().map(|batch| batch.members.len()).max().unwrap_or(0);
        let wants_times = self
            .events
            .ir
            .events
            .iter()
            .any(|event| matches!(event.class.figure(), Some(Tool::UserTime | Tool::SystemTime)));
        let latest = Counts {
            raws: vec![Raw::default(); opened.files.len()],
            layout: Arc::new(Layout::new(opened.plan, &opened.unsupported)?),
            elapsed: Duration::ZERO,
            cpu_times: None,
            lacks_cpu_times: false,
            was_enabled: false,
            slack: Duration::from_millis(50),
            command_time: None,
        };
        let buffer = vec![0; 8 * (3 + 3 * largest)];
        Ok(Counters {
            files: opened.files,
            latest,
            baseline: None,
            was_disabled: false,
            since: None,
            cpu_times: wants_times.then(Vec::new),
            buffer,
        })
    }
}

impl Counters {
    /// The plan as it was opened: after fallbacks, and without what is unsupported or had gone.
    pub fn plan(&self) -> &Plan {
        &self.latest.layout.plan
    }

    /// The plan's notes, and one for each fallback and each unsupported event.
    pub fn notes(&self) -> &[Diagnostic] {
        self.plan().notes()
    }

    /// The descriptor of each call of [`plan`](Self::plan), which says its event, CPU and thread.
    pub fn descriptors(&self) -> impl ExactSizeIterator<Item = (&Call, BorrowedFd<'_>)> {
        self.plan().calls.iter().zip(self.files.iter().map(File::as_fd))
    }

    pub(crate) fn descriptor(&self, call: usize) -> BorrowedFd<'_> {
        self.files[call].as_fd()
    }

    pub(crate) fn failure(&self, action: &str, call: usize, error: &io::Error) -> Error {
        let (events, call) = (&self.plan().events, &self.plan().calls[call]);
        let cpu = call.cpu.map(|cpu| format!(" on CPU {cpu}")).unwrap_or_default();
        events.point(
            Error::system(format_args!("{action} {}{cpu}", quote(&events.view(call.event).name())), error),
            call.event,
        )
    }

    pub(crate) fn is_enabled(&self) -> bool {
        self.since.is_some()
    }

    fn switch(&mut self, on: bool) -> Result<()> {
        let start = Instant::now();
        for (index, _) in self.plan().calls.iter().enumerate().filter(|(_, call)| call.leader.is_none()) {
            let action = if on { "enable" } else { "disable" };
            sys::set_enabled(self.descriptor(index), on)
                .map_err(|error| self.failure(action, index, &error))?;
        }
        self.latest.slack += start.elapsed();
        Ok(())
    }

    /// Starts counting, or goes on after [`disable`](Self::disable).
    ///
    /// For a [command](crate::Target::command), call this just before starting it: the first call only starts the
    /// clock, and the exec enables the events.
    ///
    /// # Errors
    /// If the kernel refuses.
    pub fn enable(&mut self) -> Result<()> {
        if self.since.is_some() {
            return Ok(());
        }
        let waits_for_exec = self.plan().target.is_command() && !self.latest.was_enabled;
        if self.cpu_times.is_some() {
            self.cpu_times = Some(figures::cpu_times(self.plan()));
        }
        (self.latest.was_enabled, self.since) = (true, Some(Instant::now()));
        if waits_for_exec { Ok(()) } else { self.switch(true) }
    }

    /// Stops counting. The counts stay.
    ///
    /// # Errors
    /// If the kernel refuses.
    pub fn disable(&mut self) -> Result<()> {
        let outcome = self.switch(false);
        if let (Scope::Command(id), false) = (&self.plan().target.scope, self.was_disabled) {
            self.latest.command_time =
                sys::ended_child(*id).ok().flatten().map(|[user, system]| user + system);
        }
        self.was_disabled = true;
        self.advance_clocks();
        self.since = None;
        outcome
    }

    /// Makes later counts start from here, and their times too, which the kernel's own reset would leave.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn reset(&mut self) -> Result<()> {
        self.refresh()?;
        self.baseline = Some(self.latest.clone());
        Ok(())
    }

    /// The counts since opening, or since the last [`reset`](Self::reset). Counting goes on.
    ///
    /// # Errors
    /// If a descriptor cannot be read, or the plan is [strict](Plan::strict) and a count was multiplexed.
    pub fn read(&mut self) -> Result<Counts> {
        let mut counts = self.latest.clone();
        self.read_into(&mut counts).map(|()| counts)
    }

    /// As [`read`](Self::read), into counts that came from it. That takes one system call for each group on each
    /// CPU and thread, and allocates nothing unless `user_time` or `system_time` is counted.
    ///
    /// # Errors
    /// As for [`read`](Self::read).
    pub fn read_into(&mut self, counts: &mut Counts) -> Result<()> {
        self.refresh()?;
        let mut raws = std::mem::take(&mut counts.raws);
        raws.clone_from(&self.latest.raws);
        *counts = Counts { layout: Arc::clone(&self.latest.layout), raws, ..self.latest };
        if let Some(baseline) = &self.baseline {
            counts.subtract(baseline);
        }
        match self.plan().is_strict.then(|| counts.first_inexact()) {
            Some(Some(error)) => Err(error),
            _ => Ok(()),
        }
    }

    /// For each call, the samples that the kernel has had no room for, as far as it keeps a total.
    pub(crate) fn lost_samples(&mut self) -> Result<Vec<u64>> {
        self.refresh()?;
        Ok(self.latest.raws.iter().map(|raw| raw.lost).collect())
    }

    fn advance_clocks(&mut self) {
        let Some(since) = &mut self.since else { return };
        let now = Instant::now();
        self.latest.elapsed += now - std::mem::replace(since, now);
        let Some(before) = &mut self.cpu_times else { return };
        for (before, now) in before.iter_mut().zip(figures::cpu_times(&self.latest.layout.plan)) {
            if let (Some(before), Some(now)) = (before, now) {
                let sums = self.latest.cpu_times.get_or_insert_default();
                *sums = [0, 1].map(|kind| sums[kind] + now[kind].saturating_sub(before[kind]));
                *before = now;
            } else {
                self.latest.lacks_cpu_times = true;
            }
        }
    }

    fn refresh(&mut self) -> Result<()> {
        self.advance_clocks();
        let mut call = 0;
        while call < self.files.len() {
            // A group read fills in the members. When a CPU goes offline the kernel takes its groups apart, and
            // then each member is read in its turn.
            call += self.read_call(call).map_err(|error| self.failure("read", call, &error))?;
        }
        // An exec enables the events of a command, whether or not `enable` was called.
        self.latest.was_enabled |= self.latest.raws.iter().any(|raw| raw.enabled > 0);
        Ok(())
    }

    /// Reads one descriptor, and says for how many calls that gave values.
    fn read_call(&mut self, call: usize) -> io::Result<usize> {
        let calls = &self.latest.layout.plan.calls;
        let members = calls[call + 1..].iter().take_while(|member| member.leader == Some(call)).count();
        let raws = &mut self.latest.raws[call..=call + members];
        let length = read_patiently(&self.files[call], &mut self.buffer)?;
        if length == 0 {
            raws.iter_mut().for_each(|raw| raw.is_evicted = true);
            return Ok(raws.len());
        }
        let format = calls[call].attr.value(Field::READ_FORMAT);
        let mut words = self.buffer[..length].as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
        let mut next = |is_there: bool| match is_there {
            true => words
                .next()
                .ok_or_else(|| io::Error::new(io::ErrorKind::UnexpectedEof, "the answer is too short")),
            false => Ok(0),
        };
        let is_group = format & read::GROUP != 0;
        let (first, enabled, running) = (next(true)?, next(true)?, next(true)?);
        // If a group has lost members, only the first value is sure to be whose it was.
        let filled = if is_group && first == raws.len() as u64 { raws.len() } else { 1 };
        for raw in &mut raws[..filled] {
            let value = if is_group { next(true)? } else { first };
            next(format & read::ID != 0)?;
            *raw = Raw { value, enabled, running, lost: next(format & read::LOST != 0)?, ..*raw };
        }
        Ok(filled)
    }
}

/// A group cannot be read for the moment in which a child is taking on its copy, or giving it up.
fn read_patiently(mut file: &File, buffer: &mut [u8]) -> io::Result<usize> {
    for _ in 0..1000 {
        match file.read(buffer) {
            Err(error) if [Some(libc::ECHILD), Some(libc::EINTR)].contains(&error.raw_os_error()) => {
                std::thread::sleep(Duration::from_micros(100));
            }
            outcome => return outcome,
        }
    }
    file.read(buffer)
}

impl fmt::Debug for Counters {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Counters").field("plan", self.plan()).finish_non_exhaustive()
    }
}
