//! Maps the kernel's sample ids to events, rings, CPUs and threads.

use std::collections::HashMap;

use crate::backend::count::counters::Counters;
use crate::base::diagnostic::Result;
use crate::sys;

/// In place of the CPU of an event that follows its thread. It is the kernel's -1.
pub(crate) const ANY_CPU: u32 = u32::MAX;

/// The event, ring, CPU and thread of one sample id, taken from the call that opened it.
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

    /// The position of its event in [`Plan::events`](crate::Plan::events).
    pub fn event(&self) -> usize {
        self.event
    }

    /// The number of its ring buffer.
    pub fn ring(&self) -> usize {
        self.ring
    }

    /// Its CPU, or `u32::MAX` if it [follows its thread](crate::Sampling::per_thread) to any.
    pub fn cpu(&self) -> u32 {
        self.cpu
    }

    /// The thread that it was opened for, or `None` for all on its CPU. That thread's children share the id.
    pub fn thread(&self) -> Option<u32> {
        self.thread
    }
}

pub(super) struct Index {
    /// One for each call.
    pub entries: Vec<IdEntry>,
    calls_by_id: HashMap<u64, usize>,
}

impl Index {
    /// `rings` has the calls that write to each ring.
    pub(super) fn new<'a>(counters: &Counters, rings: impl Iterator<Item = &'a [usize]>) -> Result<Index> {
        let mut entries = Vec::new();
        for (number, call) in counters.plan().calls.iter().enumerate() {
            let id = sys::id(counters.descriptor(number))
                .map_err(|error| counters.failure("get the id of", number, &error))?;
            let cpu = call.cpu.unwrap_or(ANY_CPU);
            entries.push(IdEntry { id, event: call.event(), ring: 0, cpu, thread: call.thread });
        }
        for (ring, calls) in rings.enumerate() {
            for &call in calls {
                entries[call].ring = ring;
            }
        }
        let calls_by_id = entries.iter().enumerate().map(|(call, entry)| (entry.id, call)).collect();
        Ok(Index { entries, calls_by_id })
    }

    pub(super) fn call_of(&self, id: u64) -> Option<usize> {
        self.calls_by_id.get(&id).copied()
    }
}
