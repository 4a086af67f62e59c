//! Ring buffers for open events, and the records in them.

mod buffers;
mod following;
pub(crate) mod index;
pub(crate) mod record;
pub(crate) mod ring;
pub(crate) mod tally;
mod traces;

use std::fmt;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use buffers::Buffers;
use index::{IdEntry, Index};
use record::{Record, kind};
use rustix::event::{PollFd, PollFlags};
use tally::Tally;

use crate::backend::count::counters::Counters;
use crate::backend::plan::Plan;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::sys;

/// The ring buffers of a sampling plan's [`Counters`]: one for each CPU or thread, and more only for `overwrite` events and
/// for a second tracer.
pub struct Sampler {
    /// An mmap keeps its event open, so the buffers are dropped before the counters.
    buffers: Buffers,
    counters: Counters,
    /// Whether the rings are smaller than the default, though no size was asked for.
    is_shrunk: bool,
    /// Whether only the side-band event is to run.
    is_paused: bool,
    index: Index,
    tally: Tally,
    /// The lost-sample totals of events that were closed in order to be reopened.
    closed_losses: Vec<(IdEntry, u64)>,
    scratch: Vec<u8>,
}

impl Sampler {
    /// Rings of 512 KiB, or smaller ones if this user may not lock that much memory.
    ///
    /// # Errors
    /// As for [`with_size`](Self::with_size).
    pub fn new(counters: Counters) -> Result<Sampler> {
        let buffers = Buffers::as_large_as_allowed(&counters)?;
        let is_shrunk =
            buffers.size < buffers::DEFAULT_SIZE || counters.plan().aux_area.size > Some(buffers.aux_size);
        Ok(Sampler { is_shrunk, ..Sampler::with_buffers(counters, buffers)? })
    }

    /// Rings of at least `bytes`: a power of two, and whole pages. AUX areas are at least as large, unless
    /// [`Sampling::trace_area`](crate::Sampling::trace_area) or AUX samples give their size.
    ///
    /// # Errors
    /// If the plan is not for sampling, or the memory cannot be locked.
    pub fn with_size(counters: Counters, bytes: usize) -> Result<Sampler> {
        let buffers = Buffers::with_size(&counters, bytes)?;
        Sampler::with_buffers(counters, buffers)
    }

    fn with_buffers(counters: Counters, buffers: Buffers) -> Result<Sampler> {
        let index = Index::new(&counters, buffers.calls())?;
        let tally = Tally { samples: vec![0; counters.plan().events.ir.events.len()], ..Tally::default() };
        Ok(Sampler {
            is_paused: counters.plan().target.is_delayed,
            counters,
            buffers,
            is_shrunk: false,
            index,
            tally,
            closed_losses: Vec::new(),
            scratch: Vec::new(),
        })
    }

    /// The plan as it was opened.
    pub fn plan(&self) -> &Plan {
        self.counters.plan()
    }

    /// The events, to enable, disable or read.
    pub fn counters(&mut self) -> &mut Counters {
        &mut self.counters
    }

    /// Pauses or resumes all events but the side-band event.
    pub(crate) fn set_paused(&mut self, is_paused: bool) -> Result<()> {
        self.is_paused = is_paused;
        self.counters.set_paused(is_paused)
    }

    /// The id index: one entry for each call of [`plan`](Self::plan), in the same order.
    pub fn index(&self) -> &[IdEntry] {
        &self.index.entries
    }

    /// The index entry of the sample id `id`.
    pub fn find(&self, id: u64) -> Option<&IdEntry> {
        self.index.call_of(id).map(|call| &self.index.entries[call])
    }

    pub(crate) fn note_on_size(&self) -> Option<Diagnostic> {
        if !self.is_shrunk {
            return None;
        }
        let kibibytes = self.buffers.size >> 10;
        let area = self
            .plan()
            .aux_area
            .size
            .map(|_| format!(" and each AUX area {} KiB", self.buffers.aux_size >> 10));
        let area = area.unwrap_or_default();
        let message =
            format!("each ring buffer has only {kibibytes} KiB{area}, because this user may lock no more");
        let help = "if records are lost, raise kernel.perf_event_mlock_kb or `ulimit -l`";
        Some(Diagnostic::note(Kind::Resources, message).with_help(help))
    }

    /// For each ring that wakes its reader, the ring's number and a descriptor that has not hung up.
    fn watched(&self) -> impl Iterator<Item = (usize, BorrowedFd<'_>)> {
        let forward = self.buffers.all.iter().enumerate().filter(|(_, buffer)| !buffer.ring.is_overwritten);
        forward.filter_map(|(number, buffer)| {
            Some((number, self.counters.descriptor(*buffer.calls.get(buffer.ended)?)))
        })
    }

    /// A descriptor for each ring, which is readable when the ring is half full: for a tool's own event loop.
    pub fn poll_descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.watched().map(|(_, descriptor)| descriptor)
    }

    /// Waits until a ring is half full, a task ends, a signal comes or `timeout` passes.
    ///
    /// # Errors
    /// If `poll` fails.
    pub fn wait(&mut self, timeout: Duration) -> Result<()> {
        let (mut numbers, mut watches) = (Vec::new(), Vec::new());
        for (number, descriptor) in self.watched() {
            numbers.push(number);
            watches.push(PollFd::from_borrowed_fd(descriptor, PollFlags::IN));
        }
        sys::poll(&mut watches, timeout).map_err(|error| Error::system("wait for samples", &error))?;
        let ready: Vec<PollFlags> = watches.iter().map(PollFd::revents).collect();
        for (number, flags) in numbers.into_iter().zip(ready) {
            self.buffers.all[number].ended += usize::from(flags.intersects(PollFlags::HUP | PollFlags::ERR));
        }
        Ok(())
    }

    /// Hands each new record to `take`: ring by ring, and in order within each.
    ///
    /// # Errors
    /// If an event that has reached its `nr` cannot be stopped.
    pub fn drain(&mut self, take: impl FnMut(Record<'_>)) -> Result<()> {
        self.drain_rings(false, take)
    }

    /// Like [`drain`](Self::drain) for the rings of `overwrite` events, which keep only their latest records.
    ///
    /// # Errors
    /// If a ring cannot be paused.
    pub fn drain_overwritten(&mut self, take: impl FnMut(Record<'_>)) -> Result<()> {
        self.drain_rings(true, take)
    }

    /// The totals of samples and losses so far.
    ///
    /// # Errors
    /// If the events cannot be read.
    pub fn tally(&mut self) -> Result<Tally> {
        // The kernel reports a loss in the ring only when there is room again, which at the end may be never.
        let total = self.losses()?.iter().fold(0, |sum: u64, &(_, lost)| sum.saturating_add(lost));
        Ok(Tally { lost: self.tally.lost.max(total), ..self.tally.clone() })
    }

    /// The ids that have lost records, and how many. Kernels before 6.0 keep no such totals.
    pub(crate) fn losses(&mut self) -> Result<Vec<(IdEntry, u64)>> {
        Ok([self.open_losses()?, self.closed_losses.clone()].concat())
    }

    fn open_losses(&mut self) -> Result<Vec<(IdEntry, u64)>> {
        let lost = self.counters.lost_samples()?;
        Ok(self.index.entries.iter().copied().zip(lost).filter(|&(_, lost)| lost > 0).collect())
    }

    fn drain_rings(&mut self, overwritten: bool, mut take: impl FnMut(Record<'_>)) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.scratch);
        for number in 0..self.buffers.all.len() {
            if self.buffers.all[number].ring.is_overwritten != overwritten {
                continue;
            }
            bytes.clear();
            for record in self.read_ring(number, &mut bytes)? {
                self.deliver(record, self.buffers.all[number].cpu, &mut take)?;
            }
        }
        self.scratch = bytes;
        Ok(())
    }

    /// Copies what is new in a ring to `bytes`, and gives its records, oldest first.
    fn read_ring<'b>(&mut self, number: usize, bytes: &'b mut Vec<u8>) -> Result<Vec<&'b [u8]>> {
        let buffer = &mut self.buffers.all[number];
        let (owner, is_overwritten) = (buffer.calls[0], buffer.ring.is_overwritten);
        let pause = |is_paused| match is_overwritten {
            true => sys::pause_output(self.counters.descriptor(owner), is_paused)
                .map_err(|error| self.counters.failure("pause", owner, &error)),
            false => Ok(()),
        };
        pause(true)?;
        let has_wrapped = buffer.ring.take(bytes);
        pause(false)?;

        let (mut records, mut rest) = (Vec::new(), &bytes[..]);
        while let Some((record, later)) = record::split_first(rest) {
            records.push(record);
            rest = later;
        }
        self.tally.overwritten += u64::from(has_wrapped);
        // When an `overwrite` ring wraps, the newest record truncates the oldest. That is expected.
        if !(has_wrapped && is_overwritten) {
            self.tally.unreadable_bytes += rest.len() as u64;
        }
        if is_overwritten {
            records.reverse();
        }
        Ok(records)
    }

    fn deliver(&mut self, bytes: &[u8], cpu: u32, take: &mut impl FnMut(Record<'_>)) -> Result<()> {
        let call = record::id_of(bytes).and_then(|id| self.index.call_of(id));
        self.tally.unattributed += u64::from(call.is_none());
        self.tally.count_losses(bytes);
        let plan = self.counters.plan();
        if let Some(call) = call
            && record::kind_of(bytes) == kind::SAMPLE
        {
            let event = plan.calls[call].event;
            let samples = &mut self.tally.samples[event.index()];
            let limit = plan.events[event].setting(|settings| settings.max_samples);
            if limit.is_some_and(|limit| *samples >= limit) {
                self.tally.past_limit += 1;
                return self.stop_at_limit(call);
            }
            *samples += 1;
        }
        let source = call.map(|call| (&self.index.entries[call], &*plan.calls[call].attr));
        take(Record { bytes, source, cpu });
        Ok(())
    }

    fn stop_at_limit(&self, call: usize) -> Result<()> {
        // Disabling a leader would stop its members too.
        if self.plan().calls.get(call + 1).is_some_and(|next| next.leader == Some(call)) {
            return Ok(());
        }
        sys::set_enabled(self.counters.descriptor(call), false)
            .map_err(|error| self.counters.failure("disable", call, &error))
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler")
            .field("index", &self.index())
            .field("tally", &self.tally)
            .finish_non_exhaustive()
    }
}
