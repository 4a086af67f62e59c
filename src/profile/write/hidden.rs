//! Notices programs that the kernel hides from the events of a task.
//!
//! When a task execs a set-user-id or unreadable program, the kernel detaches the task's events and reports an exit.
//! Any other exec goes on to map its program. So the sign is an exec and then an exit, with no mmap between them.

use std::collections::{BTreeSet, HashMap};

use super::{kind, misc};
use crate::backend::sample::record::Record;

/// The times of a process's last exec and mmap. Rings are read one by one, so records arrive out of order.
#[derive(Default)]
struct ProcessTimes {
    exec: Option<(u64, String)>,
    mapping: u64,
}

#[derive(Default)]
pub(super) struct HiddenPrograms {
    processes: HashMap<u32, ProcessTimes>,
    exited_in_this_round: Vec<u32>,
    exited_in_last_round: Vec<u32>,
    /// The time of the last `LOST` record. The lost records may have included mmaps.
    loss: u64,
    /// Serves as the time of records that have none.
    records_seen: u64,
    pub names: BTreeSet<String>,
}

impl HiddenPrograms {
    pub(super) fn observe(&mut self, record: &Record<'_>) -> Option<()> {
        if ![kind::COMM, kind::MMAP2, kind::EXIT, kind::LOST].contains(&record.type_()) {
            return None;
        }
        self.records_seen += 1;
        let time = record.time().unwrap_or(self.records_seen);
        let bytes = record.bytes();
        let number_at = |offset: usize| Some(u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?));
        let (flags, id) = (u16::from_ne_bytes(*bytes[4..].first_chunk()?), number_at(8)?);
        match record.type_() {
            kind::COMM if flags & misc::IS_EXEC != 0 => {
                let name = String::from_utf8_lossy(bytes.get(16..)?.split(|&byte| byte == 0).next()?);
                let exec = &mut self.processes.entry(id).or_default().exec;
                *exec = exec.take().max(Some((time, name.into_owned())));
            }
            kind::MMAP2 => {
                let mapping = &mut self.processes.entry(id).or_default().mapping;
                *mapping = time.max(*mapping);
            }
            kind::EXIT if number_at(16)? == id => self.exited_in_this_round.push(id),
            kind::LOST => self.loss = time.max(self.loss),
            _ => {}
        }
        Some(())
    }

    /// Call after reading all rings. A process is judged one round after its exit, when all its records have arrived.
    pub(super) fn end_round(&mut self) {
        let exited = std::mem::take(&mut self.exited_in_this_round);
        for id in std::mem::replace(&mut self.exited_in_last_round, exited) {
            if let Some(ProcessTimes { exec: Some((time, name)), mapping }) = self.processes.remove(&id)
                && time > mapping.max(self.loss)
            {
                self.names.insert(name);
            }
        }
    }
}
