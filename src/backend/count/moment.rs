//! All that is known of open events at one moment, counted from when they were opened.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;
use std::time::Duration;

use super::trust::Doubt;
use crate::backend::open::probes::placing::Findings;
use crate::base::attr::abi::read;
use crate::base::cpus::CpuSet;
use crate::compile::id::EventId;

/// One descriptor's count and times, and what has gone wrong with it. Every number only grows, so that an interval is a difference.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct CallState {
    pub value: u64,
    /// The kernel's `time_enabled`.
    pub enabled: u64,
    pub running: u64,
    pub lost_samples: u64,
    /// Time for which it was enabled, and which the kernel forgot when a task ended.
    pub forgotten: u64,
    /// For how long the task ran on this event's core type while the event had no counter, if that is measured.
    pub waiting_on_own_cpus: Option<u64>,
    /// The task's time on CPUs that came online with a core type for which no event was opened.
    pub time_on_new_core_types: u64,
    /// How often the event was found to have missed something because its CPU had been offline.
    pub cpu_gaps: u32,
    /// How often it was found to have missed something because its cgroup had been removed.
    pub cgroup_gaps: u32,
    /// The kernel gave up on a pinned group that found no room.
    pub is_evicted: bool,
    /// Its CPU has been offline. The kernel moves an uncore event to another CPU of the package, if there is one.
    pub was_moved: bool,
    /// In a sum of counts, what was wrong with one of them.
    pub earlier_doubt: Option<Doubt>,
}

impl CallState {
    pub(super) fn true_enabled(&self) -> u64 {
        self.enabled.saturating_add(self.forgotten)
    }

    pub(super) fn since(self, earlier: &CallState) -> CallState {
        let waited_before = earlier.waiting_on_own_cpus.unwrap_or(0);
        CallState {
            value: self.value.saturating_sub(earlier.value),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
            forgotten: self.forgotten.saturating_sub(earlier.forgotten),
            waiting_on_own_cpus: self.waiting_on_own_cpus.map(|time| time.saturating_sub(waited_before)),
            time_on_new_core_types: self
                .time_on_new_core_types
                .saturating_sub(earlier.time_on_new_core_types),
            cpu_gaps: self.cpu_gaps.saturating_sub(earlier.cpu_gaps),
            cgroup_gaps: self.cgroup_gaps.saturating_sub(earlier.cgroup_gaps),
            ..self
        }
    }
}

/// What is known of one event's kprobe or uprobe.
#[derive(Clone, Debug)]
pub(super) struct ProbeState {
    pub event: EventId,
    pub findings: Arc<Findings>,
    /// The probed file's path has led to another file, or to none.
    pub is_replaced: bool,
    /// The probed file has been written to.
    pub is_rewritten: bool,
    pub was_disarmed: bool,
    /// The hits that the kernel says it has missed.
    pub misses: u64,
    /// The calls that were seen to begin and not to return, if the target's threads cannot account for them.
    pub unreturned: u64,
}

impl ProbeState {
    pub(super) fn new(event: EventId, findings: Arc<Findings>) -> ProbeState {
        let was_disarmed = findings.is_disarmed;
        ProbeState {
            event,
            findings,
            is_replaced: false,
            is_rewritten: false,
            was_disarmed,
            misses: 0,
            unreturned: 0,
        }
    }

    pub(super) fn since(&self, earlier: &ProbeState) -> ProbeState {
        ProbeState {
            misses: self.misses.saturating_sub(earlier.misses),
            unreturned: self.unreturned.saturating_sub(earlier.unreturned),
            ..self.clone()
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Times {
    /// For how long the events were enabled, by the clock.
    pub elapsed: Duration,
    /// The sum of the times enabled of the calls on the target, which stands still when its tasks do.
    pub enabled: u64,
    /// The target's user and system time, if an event asks for them.
    pub cpu: Option<[Duration; 2]>,
    /// Whether some task's user and system time could not be read.
    pub lacks_cpu: bool,
    /// Whether the target has children. All of a child's time is booked only when it is waited for.
    pub has_children: bool,
    /// How often the events were enabled after a pause that began or ended while the target had children.
    pub starts_with_children: u32,
    /// The CPU time of a command and its children, if it was counted from its exec to its end.
    pub command: Option<Duration>,
    /// Whether a process of the target has run a set-user-id program, since when its events have stood still.
    pub has_changed_owner: bool,
}

/// How far the events and their target have come.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Stage {
    #[default]
    NeverEnabled,
    /// They are to be enabled by an exec, which has not come.
    WaitingForExec,
    Started,
    /// All of the target's tasks have ended.
    TasksEnded,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Moment {
    /// One for each call. A later moment may have more, for CPUs that came online.
    pub calls: Vec<CallState>,
    /// One for each event that is a probe.
    pub probes: Vec<ProbeState>,
    /// A CPU is appended each time that it is found to have run with no event open on it.
    pub unwatched_cpus: Vec<u32>,
    /// The user and system time of each CPU, if the target is the system and an event asks for them.
    pub times_by_cpu: BTreeMap<u32, [Duration; 2]>,
    /// The CPUs that are online, if a metric or a tool event depends on them.
    pub online_cpus: Option<Arc<CpuSet>>,
    /// How often `online_cpus` was found to have changed.
    pub hotplugs: u32,
    pub times: Times,
    pub stage: Stage,
}

impl Moment {
    /// As `clone_from`, which the derived `Clone` would do by allocating.
    pub(super) fn copy_from(&mut self, other: &Moment) {
        self.calls.clone_from(&other.calls);
        self.probes.clone_from(&other.probes);
        self.unwatched_cpus.clone_from(&other.unwatched_cpus);
        self.times_by_cpu.clone_from(&other.times_by_cpu);
        self.online_cpus.clone_from(&other.online_cpus);
        (self.hotplugs, self.times, self.stage) = (other.hotplugs, other.times, other.stage);
    }
}

/// One event's numbers in the result of a `read`.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct KernelCount {
    pub count: u64,
    pub enabled: u64,
    pub running: u64,
    pub lost_samples: u64,
}

/// The result of a `read` of an event, laid out as its `read_format` says.
pub(super) struct ReadResult<'a> {
    words: &'a [[u8; 8]],
    format: u64,
}

impl<'a> ReadResult<'a> {
    /// The largest size in bytes for a group of `members`.
    pub(super) const fn size(members: usize) -> usize {
        8 * (3 + 3 * members)
    }

    /// `None` for a pinned group that the kernel has given up on.
    pub(super) fn read(file: &File, format: u64, buffer: &'a mut [u8]) -> io::Result<Option<Self>> {
        let length = read_with_retries(file, buffer)?;
        Ok((length > 0).then(|| ReadResult { words: buffer[..length].as_chunks().0, format }))
    }

    fn word(&self, index: usize) -> io::Result<u64> {
        let short = || io::Error::new(io::ErrorKind::UnexpectedEof, "the answer is too short");
        self.words.get(index).map(|&word| u64::from_ne_bytes(word)).ok_or_else(short)
    }

    fn has(&self, bit: u64) -> usize {
        usize::from(self.format & bit != 0)
    }

    /// How many events it has values for.
    pub(super) fn members(&self) -> io::Result<u64> {
        if self.format & read::GROUP == 0 { Ok(1) } else { self.word(0) }
    }

    pub(super) fn value(&self, member: usize) -> io::Result<KernelCount> {
        let (ids, losses) = (self.has(read::ID), self.has(read::LOST));
        // The times come second and third, behind the number of members or else behind the only count.
        let (count_at, rest_at) = match self.format & read::GROUP {
            0 => (0, 3),
            _ => (3 + member * (1 + ids + losses), 4 + member * (1 + ids + losses)),
        };
        Ok(KernelCount {
            count: self.word(count_at)?,
            enabled: self.word(1)?,
            running: self.word(2)?,
            lost_samples: if losses == 0 { 0 } else { self.word(rest_at + ids)? },
        })
    }
}

/// Retries, since a group read fails with ECHILD while a child is copying the group or closing its copy.
fn read_with_retries(mut file: &File, buffer: &mut [u8]) -> io::Result<usize> {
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
