//! Ring buffers for open events, and the records in them.

pub(crate) mod record;
mod ring;

use std::collections::HashMap;
use std::fmt;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::time::Duration;

use record::kind;
pub use record::{Record, Sample};
use ring::Ring;

use crate::backend::count::Counters;
use crate::backend::plan::Plan;
use crate::backend::sys;
use crate::base::attr::Field;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::compile::class::Class;

/// What one of the kernel's sample ids stands for. It is taken from the call that opened it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct IdEntry {
    id: u64,
    event: usize,
    ring: usize,
    cpu: u32,
    thread: Option<u32>,
}

impl IdEntry {
    /// The kernel's id.
    pub fn id(&self) -> u64 {
        self.id
    }

    /// The position of its event in [`Plan::events`].
    pub fn event(&self) -> usize {
        self.event
    }

    /// The number of its ring buffer.
    pub fn ring(&self) -> usize {
        self.ring
    }

    /// Its CPU.
    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// The thread that it was opened for, or `None` for all on its CPU. That thread's children share the id.
    pub fn thread(&self) -> Option<u32> {
        self.thread
    }
}

/// What a [`Sampler`] has seen, and what it has missed.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Tally {
    /// For each event, the samples that were handed on.
    pub samples: Vec<u64>,
    /// Records that the kernel dropped, mostly because a ring buffer was full.
    pub lost: u64,
    /// Times that the kernel paused an event for interrupting too often.
    pub throttled: u64,
    /// Samples that came after an event's `nr` term had been reached.
    pub past_limit: u64,
    /// Records that were handed on with an id that is not in the index.
    pub unattributed: u64,
    /// Bytes that were no whole record.
    pub unreadable_bytes: u64,
    /// Times that an `overwrite` event's ring had gone round since it was last read.
    pub overwritten: u64,
    /// Gaps in a hardware trace.
    pub trace_gaps: u64,
}

struct Buffer {
    ring: Ring,
    cpu: u32,
    /// The calls that write to it. The first mapped it.
    calls: Vec<usize>,
    /// How many of them have hung up, as one does when its task has ended.
    ended: usize,
}

/// The ring buffers of a sampling plan's [`Counters`]: one for each CPU, and more only for `overwrite` events and
/// for a second tracer.
pub struct Sampler {
    counters: Counters,
    buffers: Vec<Buffer>,
    /// One for each call.
    index: Vec<IdEntry>,
    calls_by_id: HashMap<u64, usize>,
    tally: Tally,
    scratch: Vec<u8>,
}

/// The calls that share each ring, the one that maps it first. A tracer must map its own, to get its AUX area.
fn share_rings(plan: &Plan) -> Vec<Vec<usize>> {
    let is_tracer = |call: usize| plan.events[plan.calls[call].event].class == Class::Tracer;
    let mut order: Vec<usize> = (0..plan.calls.len()).collect();
    order.sort_unstable_by_key(|&call| (plan.calls[call].cpu, !is_tracer(call), call));
    let mut rings: Vec<Vec<usize>> = Vec::new();
    for call in order {
        let own = &plan.calls[call];
        let on_cpu = rings.iter().rev().take_while(|ring| plan.calls[ring[0]].cpu == own.cpu).count();
        let first = rings.len() - on_cpu;
        let suits = |ring: &&mut Vec<usize>| {
            let owner = &plan.calls[ring[0]];
            owner.attr.has(Field::WRITE_BACKWARD) == own.attr.has(Field::WRITE_BACKWARD)
                && (!is_tracer(call) || owner.event == own.event)
        };
        match rings[first..].iter_mut().find(suits) {
            Some(ring) => ring.push(call),
            None => rings.push(vec![call]),
        }
    }
    rings
}

impl Sampler {
    /// Rings of 512 KiB, which is what the kernel lets any user lock for each CPU.
    ///
    /// # Errors
    /// As for [`with_size`](Self::with_size).
    pub fn new(counters: Counters) -> Result<Sampler> {
        Self::with_size(counters, 512 << 10)
    }

    /// Rings of at least `bytes`, and AUX areas of the same size: a power of two, and whole pages.
    ///
    /// # Errors
    /// If the plan is not for sampling, or the memory cannot be locked.
    pub fn with_size(counters: Counters, bytes: usize) -> Result<Sampler> {
        let plan = counters.plan();
        if !plan.is_sampling {
            return Err(Error::error(
                Kind::Target,
                "these counters were planned for counting, and take no samples",
            ));
        }
        let Some(size) =
            bytes.max(sys::page_size()).checked_next_power_of_two().filter(|&size| size <= 1 << 30)
        else {
            return Err(Error::error(Kind::Limit, "a ring buffer may have 1 GiB at most"));
        };
        let sampled_trace =
            plan.calls.iter().map(|call| call.attr.value(Field::AUX_SAMPLE_SIZE) as usize).max().unwrap_or(0);
        let unmappable = |call: usize, error: io::Error| match error.raw_os_error() {
            Some(libc::EPERM | libc::ENOMEM) => Error::error(
                Kind::Resources,
                format!("cannot lock {} KiB for each ring buffer: {error}", size >> 10),
            )
            .with_help("use smaller buffers (`-m`), or raise kernel.perf_event_mlock_kb or `ulimit -l`")
            .caused_by(&error),
            _ => counters.failure("map a ring buffer for", call, &error),
        };

        let mut index: Vec<IdEntry> = Vec::new();
        for (number, call) in plan.calls.iter().enumerate() {
            let id = sys::id(counters.descriptor(number))
                .map_err(|error| counters.failure("get the id of", number, &error))?;
            index.push(IdEntry {
                id,
                event: call.event.index(),
                ring: 0,
                cpu: call.cpu.unwrap_or(0),
                thread: call.thread,
            });
        }
        let mut buffers = Vec::new();
        for calls in share_rings(plan) {
            let (owner, descriptor) = (&plan.calls[calls[0]], counters.descriptor(calls[0]));
            let mut ring = Ring::new(descriptor, size, owner.attr.has(Field::WRITE_BACKWARD))
                .map_err(|error| unmappable(calls[0], error))?;
            if plan.events[owner.event].class == Class::Tracer {
                let size = size.max(sampled_trace.next_power_of_two());
                ring.map_trace(descriptor, size, sampled_trace > 0)
                    .map_err(|error| unmappable(calls[0], error))?;
            }
            for &call in &calls[1..] {
                sys::set_output(counters.descriptor(call), descriptor)
                    .map_err(|error| counters.failure("share a ring buffer with", call, &error))?;
            }
            calls.iter().for_each(|&call| index[call].ring = buffers.len());
            buffers.push(Buffer { ring, cpu: index[calls[0]].cpu, calls, ended: 0 });
        }
        let calls_by_id = index.iter().enumerate().map(|(call, entry)| (entry.id, call)).collect();
        let tally = Tally { samples: vec![0; plan.events.ir.events.len()], ..Tally::default() };
        Ok(Sampler { counters, buffers, index, calls_by_id, tally, scratch: Vec::new() })
    }

    /// The plan as it was opened.
    pub fn plan(&self) -> &Plan {
        self.counters.plan()
    }

    /// The events, to enable, disable or read.
    pub fn counters(&mut self) -> &mut Counters {
        &mut self.counters
    }

    /// The id index: one entry for each call of [`plan`](Self::plan), in the same order.
    pub fn index(&self) -> &[IdEntry] {
        &self.index
    }

    /// What `id` stands for.
    pub fn find(&self, id: u64) -> Option<&IdEntry> {
        self.calls_by_id.get(&id).map(|&call| &self.index[call])
    }

    fn watched(&self) -> impl Iterator<Item = (usize, BorrowedFd<'_>)> {
        let forward = self.buffers.iter().enumerate().filter(|(_, buffer)| !buffer.ring.is_overwritten);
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
        let watch = |(number, descriptor): (usize, BorrowedFd<'_>)| {
            (number, libc::pollfd { fd: descriptor.as_raw_fd(), events: libc::POLLIN, revents: 0 })
        };
        let (numbers, mut watches): (Vec<usize>, Vec<libc::pollfd>) = self.watched().map(watch).unzip();
        sys::poll(&mut watches, timeout).map_err(|error| Error::system("wait for samples", &error))?;
        for (number, watch) in numbers.into_iter().zip(watches) {
            self.buffers[number].ended += usize::from(watch.revents & (libc::POLLHUP | libc::POLLERR) != 0);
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

    /// The same for the rings of `overwrite` events, which keep only their latest records until this is called.
    ///
    /// # Errors
    /// If a ring cannot be paused.
    pub fn drain_overwritten(&mut self, take: impl FnMut(Record<'_>)) -> Result<()> {
        self.drain_rings(true, take)
    }

    /// Hands the new bytes of each hardware trace to `take`, with the entry of its tracer, which has its CPU.
    ///
    /// # Errors
    /// If a tracer cannot be started again.
    pub fn drain_traces(&mut self, mut take: impl FnMut(&IdEntry, &[u8])) -> Result<()> {
        for buffer in &mut self.buffers {
            self.scratch.clear();
            buffer.ring.take_trace(&mut self.scratch);
            if self.scratch.is_empty() {
                continue;
            }
            let tracer = &self.index[buffer.calls[0]];
            take(tracer, &self.scratch);
            // The kernel disables a tracer whose area is full.
            for &call in buffer
                .calls
                .iter()
                .filter(|&&call| self.index[call].event == tracer.event && self.counters.is_enabled())
            {
                sys::set_enabled(self.counters.descriptor(call), true)
                    .map_err(|error| self.counters.failure("enable", call, &error))?;
            }
        }
        Ok(())
    }

    /// What has been seen and missed so far.
    ///
    /// # Errors
    /// If the events cannot be read.
    pub fn tally(&mut self) -> Result<Tally> {
        // The kernel reports a loss in the ring only when there is room again, which at the end may be never.
        Ok(Tally { lost: self.tally.lost.max(self.counters.lost_samples()?), ..self.tally.clone() })
    }

    fn drain_rings(&mut self, overwritten: bool, mut take: impl FnMut(Record<'_>)) -> Result<()> {
        let mut bytes = std::mem::take(&mut self.scratch);
        for number in 0..self.buffers.len() {
            if self.buffers[number].ring.is_overwritten != overwritten {
                continue;
            }
            let (owner, cpu) = (self.buffers[number].calls[0], self.buffers[number].cpu);
            let pause = |counters: &Counters, paused| match overwritten {
                true => sys::pause_output(counters.descriptor(owner), paused)
                    .map_err(|error| counters.failure("pause", owner, &error)),
                false => Ok(()),
            };
            bytes.clear();
            pause(&self.counters, true)?;
            let has_gone_round = self.buffers[number].ring.take(&mut bytes);
            pause(&self.counters, false)?;

            let mut rest = &bytes[..];
            let mut records: Vec<&[u8]> = std::iter::from_fn(|| {
                let record;
                (record, rest) = record::split_first(rest)?;
                Some(record)
            })
            .collect();
            // The newest record of a ring that has gone round has cut the oldest short.
            self.tally.overwritten += u64::from(has_gone_round);
            self.tally.unreadable_bytes += if has_gone_round && overwritten { 0 } else { rest.len() as u64 };
            if overwritten {
                records.reverse();
            }
            for record in records {
                self.hand_on(record, cpu, &mut take)?;
            }
        }
        self.scratch = bytes;
        Ok(())
    }

    fn hand_on(&mut self, bytes: &[u8], cpu: u32, take: &mut impl FnMut(Record<'_>)) -> Result<()> {
        const TRUNCATED_OR_PARTIAL: u64 = 0b101;
        let (plan, tally) = (self.counters.plan(), &mut self.tally);
        let call = record::id_of(bytes).and_then(|id| self.calls_by_id.get(&id).copied());
        let word = |index| record::word(bytes, index).unwrap_or(0);
        tally.unattributed += u64::from(call.is_none());
        match (record::kind_of(bytes), call.map(|call| plan.calls[call].event)) {
            (kind::LOST, _) => tally.lost = tally.lost.saturating_add(word(1)),
            (kind::LOST_SAMPLES, _) => tally.lost = tally.lost.saturating_add(word(0)),
            (kind::THROTTLE, _) => tally.throttled += 1,
            (kind::AUX, _) => tally.trace_gaps += u64::from(word(2) & TRUNCATED_OR_PARTIAL != 0),
            (kind::SAMPLE, Some(event)) => {
                let limit = plan.events[event].setting(|settings| settings.max_samples);
                if limit.is_some_and(|limit| tally.samples[event.index()] >= limit) {
                    tally.past_limit += 1;
                    // To disable a leader would stop its members too.
                    let leads =
                        |call: usize| plan.calls.get(call + 1).is_some_and(|next| next.leader == Some(call));
                    let Some(call) = call.filter(|&call| !leads(call)) else { return Ok(()) };
                    return sys::set_enabled(self.counters.descriptor(call), false)
                        .map_err(|error| self.counters.failure("disable", call, &error));
                }
                tally.samples[event.index()] += 1;
            }
            _ => {}
        }
        take(Record { bytes, source: call.map(|call| (&self.index[call], &*plan.calls[call].attr)), cpu });
        Ok(())
    }
}

impl fmt::Debug for Sampler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sampler")
            .field("index", &self.index)
            .field("tally", &self.tally)
            .finish_non_exhaustive()
    }
}
