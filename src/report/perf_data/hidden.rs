//! Notices programs that the kernel hides from the events of a task.
//!
//! At the exec of a set-user-id or unreadable program, the kernel takes a task's events off it, and reports that as the
//! task's exit. Any other exec goes on to map its program. So the sign is an exec, and then an exit with no mapping
//! between them.

use std::collections::{BTreeSet, HashMap};

use super::{kind, misc};
use crate::backend::sample::record::Record;

/// When things last happened in a process. Rings are read one by one, so records come in no order of time.
#[derive(Default)]
struct Process {
    exec: Option<(u64, String)>,
    mapping: u64,
}

#[derive(Default)]
pub(super) struct HiddenPrograms {
    processes: HashMap<u32, Process>,
    exited_in_this_round: Vec<u32>,
    exited_in_last_round: Vec<u32>,
    /// When records were last lost, among which there may have been mappings.
    loss: u64,
    /// Stands in for the time of records that have none.
    records_seen: u64,
    pub names: BTreeSet<String>,
}

impl HiddenPrograms {
    pub(super) fn see(&mut self, record: &Record<'_>) -> Option<()> {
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

    /// To be called when all rings have been read. One round after a process's exit, all its records are in.
    pub(super) fn end_round(&mut self) {
        let exited = std::mem::take(&mut self.exited_in_this_round);
        for id in std::mem::replace(&mut self.exited_in_last_round, exited) {
            if let Some(Process { exec: Some((time, name)), mapping }) = self.processes.remove(&id)
                && time > mapping.max(self.loss)
            {
                self.names.insert(name);
            }
        }
    }
}
