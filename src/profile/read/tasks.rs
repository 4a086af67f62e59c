//! Each thread's name and mapped code, as they were at the time of the record that is being read.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use super::Map;
use super::happening::Task;
use super::programs::{Location, ProgramId};
use super::tally::LastSample;

/// A thread is still sampled for a moment after its exit, so it is forgotten only after this many later exits.
const EXITS_KEPT: usize = 1024;

#[derive(Clone, Copy)]
pub(super) struct Mapping {
    pub start: u64,
    pub end: u64,
    /// The offset of `start` in the program.
    pub offset: u64,
    pub program: ProgramId,
}

/// Mappings in the order of their addresses. None overlaps another.
#[derive(Clone, Default)]
pub(super) struct AddressSpace(Vec<Mapping>);

impl AddressSpace {
    /// As in the kernel, a new mapping replaces what it overlaps, and leaves the rest of an old one.
    pub(super) fn map(&mut self, new: Mapping) {
        if new.start >= new.end {
            return;
        }
        let first = self.0.partition_point(|old| old.end <= new.start);
        let covered = first..self.0.partition_point(|old| old.start < new.end);
        let (lowest, highest) = (self.0[covered.clone()].first(), self.0[covered.clone()].last());
        let below = lowest.filter(|old| old.start < new.start).map(|&old| Mapping { end: new.start, ..old });
        let above = highest.filter(|old| old.end > new.end).map(|&old| Mapping {
            start: new.end,
            offset: old.offset.wrapping_add(new.end - old.start),
            ..old
        });
        self.0.splice(covered, [below, Some(new), above].into_iter().flatten());
    }

    pub(super) fn locate(&self, address: u64) -> Option<Location> {
        let mapping = self.0.get(self.0.partition_point(|mapping| mapping.end <= address))?;
        let offset = address.checked_sub(mapping.start)?.wrapping_add(mapping.offset);
        Some(Location { program: mapping.program, offset })
    }
}

pub(super) struct Thread {
    process: i32,
    pub name: Option<Rc<str>>,
    /// The threads of a process share this.
    pub space: Rc<RefCell<AddressSpace>>,
    /// By id, the last sample of each group that counts for this thread alone.
    pub last_samples: Map<u64, LastSample>,
    has_exited: bool,
}

impl Thread {
    fn new(process: i32, name: Option<Rc<str>>, space: Rc<RefCell<AddressSpace>>) -> Thread {
        Thread { process, name, space, last_samples: Map::default(), has_exited: false }
    }
}

#[derive(Default)]
pub(super) struct Tasks {
    threads: Map<i32, Thread>,
    exits: VecDeque<i32>,
}

impl Tasks {
    /// A thread that no record has announced gets the name and the code of its process.
    pub(super) fn thread(&mut self, task: Task) -> &mut Thread {
        let is_of_process = |thread: &&Thread| thread.process == task.process;
        if self.threads.get(&task.thread).filter(is_of_process).is_none() {
            let main =
                (task.thread != task.process).then(|| self.thread(Task { thread: task.process, ..task }));
            let (name, space) =
                main.map(|main| (main.name.clone(), Rc::clone(&main.space))).unwrap_or_default();
            let idle = (task.process == 0).then(|| "swapper".into());
            self.threads.insert(task.thread, Thread::new(task.process, name.or(idle), space));
        }
        self.threads.entry(task.thread).or_insert_with(|| Thread::new(task.process, None, Rc::default()))
    }

    /// An exec leaves nothing of the old program. Its counters go on.
    pub(super) fn rename(&mut self, task: Task, name: &str, is_exec: bool) {
        let thread = self.thread(task);
        thread.name = Some(name.into());
        if is_exec {
            (thread.space, thread.has_exited) = (Rc::default(), false);
        }
    }

    /// A process that `was_running` before the recording has its mappings in records of its own.
    pub(super) fn fork(&mut self, task: Task, parent: Task, was_running: bool) {
        let parent = self.thread(parent);
        let space = match parent.process == task.process {
            true => Rc::clone(&parent.space),
            false if was_running => Rc::default(),
            false => Rc::new(RefCell::clone(&parent.space)),
        };
        let child = Thread::new(task.process, parent.name.clone(), space);
        self.threads.insert(task.thread, child);
    }

    pub(super) fn exit(&mut self, task: Task) {
        self.thread(task).has_exited = true;
        self.exits.push_back(task.thread);
        if self.exits.len() > EXITS_KEPT
            && let Some(oldest) = self.exits.pop_front()
            && self.threads.get(&oldest).is_some_and(|thread| thread.has_exited)
        {
            self.threads.remove(&oldest);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mapping_cuts_a_hole_in_an_older_one() {
        let mut space = AddressSpace::default();
        space.map(Mapping { start: 100, end: 400, offset: 1000, program: ProgramId(1) });
        space.map(Mapping { start: 200, end: 300, offset: 0, program: ProgramId(2) });
        let found =
            [99, 199, 200, 300, 400].map(|at| space.locate(at).map(|own| (own.program.0, own.offset)));
        assert_eq!(found, [None, Some((1, 1099)), Some((2, 0)), Some((1, 1200)), None]);
    }
}
