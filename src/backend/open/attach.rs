//! Opens events on every thread of a process exactly once, while the process keeps starting threads.
//!
//! A new thread inherits all, some or none of its parent's events, and the kernel does not say which, or who the parent
//! was. But closing a thread's events also removes them from its children, and only a thread that runs can be a parent.
//! So each round closes and reopens the few threads that have run, until no thread starts during a round.

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::time::{Duration, Instant};

use super::request::{OpenFunction, OpenRequest};
use super::{Opened, explain};
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Batch;
use crate::backend::plan::target::{Scope, Target};
use crate::backend::tasks;
use crate::base::attr::abi::read;
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Error, Result};
use crate::base::sorting;

/// How long to keep trying. After that, the counts are marked as partial.
const TIME_LIMIT: Duration = Duration::from_secs(1);
/// How long to wait for a `clone` in progress to give the new thread its id.
const CLONE_TIME: Duration = Duration::from_micros(50);

struct ThreadEvents {
    /// For each batch, the descriptors of its calls.
    files: Vec<Vec<File>>,
    /// A dummy event, enabled before the others. Its enabled time is nonzero if the thread has run since.
    marker: File,
}

impl ThreadEvents {
    fn has_run(&self) -> bool {
        let mut words = [0; 24];
        (&self.marker).read(&mut words).is_err() || words[8..16] != [0; 8]
    }
}

struct Attaching<'a, 'f> {
    plan: &'a Plan,
    processes: &'a [u32],
    function: &'a mut OpenFunction<'f>,
    threads: HashMap<u32, ThreadEvents>,
    /// How often each thread was found to have run. One that keeps running is opened afresh in every round.
    runs: HashMap<u32, u32>,
}

/// Opens the events of `opened` again, if its processes have threads that the plan did not know.
pub(super) fn catch_new_threads(opened: &mut Opened, function: &mut OpenFunction<'_>) -> Result<()> {
    let plan = &opened.plan;
    let Scope::Threads { ids, processes } = &plan.target.scope else { return Ok(()) };
    let is_inherited = plan.calls.iter().any(|call| call.attr.has(Field::INHERIT));
    let has_new_threads = || threads_of(processes).iter().any(|thread| ids.binary_search(thread).is_err());
    if !is_inherited || !plan.events.machine.is_live() || !has_new_threads() {
        return Ok(());
    }
    opened.files.clear();
    let mut attaching =
        Attaching { plan, processes, function, threads: HashMap::new(), runs: HashMap::new() };
    let deadline = Instant::now() + TIME_LIMIT;
    let is_complete = loop {
        let is_last = Instant::now() > deadline;
        let is_complete = attaching.round(is_last)?;
        if is_complete || is_last {
            break is_complete;
        }
    };
    let mut threads = Vec::from_iter(std::mem::take(&mut attaching.threads));
    sorting::sort_by_key(&mut threads, |&(id, _)| id);
    if threads.is_empty() {
        return Err(explain::refusal(plan, &plan.calls[0], &std::io::Error::from_raw_os_error(libc::ESRCH)));
    }
    for (number, batch) in plan.batches.iter().enumerate() {
        if batch.is_system_wide(&plan.events, &plan.target) {
            opened.files.extend(attaching.open_batch(batch, &plan.target)?);
        }
        opened
            .files
            .extend(threads.iter_mut().flat_map(|(_, thread)| std::mem::take(&mut thread.files[number])));
    }
    let scope =
        Scope::Threads { ids: threads.iter().map(|&(id, _)| id).collect(), processes: processes.clone() };
    let plan = plan.retargeted(plan.target.with_scope(scope));
    opened.plan = Plan { may_miss_threads: !is_complete, ..plan };
    Ok(())
}

/// The ids of the threads of `processes`, sorted.
fn threads_of(processes: &[u32]) -> Vec<u32> {
    sorting::distinct(processes.iter().flat_map(|&process| tasks::threads_of(process).unwrap_or_default()))
}

impl Attaching<'_, '_> {
    /// Opens events on the threads that have none, and returns whether every thread now has them exactly once. If not,
    /// it closes the threads that may have passed their events on or, in the last round, may have them twice.
    fn round(&mut self, is_last: bool) -> Result<bool> {
        let settled = sorting::distinct(self.threads.keys().copied());
        let listed = threads_of(self.processes);
        let mut missing: Vec<u32> =
            listed.iter().copied().filter(|id| !self.threads.contains_key(id)).collect();
        // Likely parents are opened last, which leaves them the least time to start a thread.
        sorting::sort_by_key(&mut missing, |thread| self.runs.get(thread).copied());
        for &thread in &missing {
            self.attach(thread)?;
        }
        std::thread::sleep(CLONE_TIME);
        let newest = tasks::newest_id();

        // Thread ids wrap around, so only an id slightly above `newest` is a later one.
        let is_later = |id: u32| newest.is_some_and(|newest| (1..10_000).contains(&id.wrapping_sub(newest)));
        let is_new = |thread: &u32| listed.binary_search(thread).is_err();
        let had_new_thread =
            threads_of(self.processes).into_iter().filter(is_new).any(|thread| !is_later(thread));
        let have_run =
            sorting::distinct(self.threads.iter().filter(|(_, own)| own.has_run()).map(|(&id, _)| id));
        let has_run = |thread: &u32| have_run.binary_search(thread).is_ok();
        let may_have_inherited = !missing.is_empty() && settled.iter().any(has_run);
        if !had_new_thread && !may_have_inherited {
            return Ok(true);
        }
        if is_last {
            self.threads.retain(|id, _| !may_have_inherited || settled.binary_search(id).is_ok());
            return Ok(false);
        }
        for &thread in &have_run {
            *self.runs.entry(thread).or_default() += 1;
        }
        self.threads.retain(|id, _| !has_run(id) && self.runs.get(id).is_none_or(|&runs| runs < 2));
        Ok(false)
    }

    fn attach(&mut self, thread: u32) -> Result<()> {
        // If the thread starts another while a group is half open, the kernel refuses the rest of the group.
        let mut tries_left = 64;
        let is_race = |error: &Error| matches!(error.raw_os_error(), Some(libc::EINVAL | libc::ENODEV));
        let attached = loop {
            match self.open(thread) {
                Err(error) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(()),
                Err(error) if tries_left > 0 && is_race(&error) => tries_left -= 1,
                outcome => break outcome?,
            }
        };
        self.threads.insert(thread, attached);
        Ok(())
    }

    fn open(&mut self, thread: u32) -> Result<ThreadEvents> {
        let plan = self.plan;
        let mut attr = Attr::dummy();
        attr.set(Field::READ_FORMAT, read::TIMES);
        let marker = (self.function)(&OpenRequest::alone(&attr, Some(thread), None));
        let marker =
            marker.map_err(|error| Error::system(format_args!("watch thread {thread}"), &error))?.into();
        let target = plan.target.with_scope(Scope::Threads { ids: vec![thread], processes: Vec::new() });
        let mut files = Vec::new();
        for batch in &plan.batches {
            let is_system_wide = batch.is_system_wide(&plan.events, &target);
            files.push(if is_system_wide { Vec::new() } else { self.open_batch(batch, &target)? });
        }
        Ok(ThreadEvents { files, marker })
    }

    fn open_batch(&mut self, batch: &Batch, target: &Target) -> Result<Vec<File>> {
        let mut files: Vec<File> = Vec::new();
        for call in batch.calls(&self.plan.events, target, 0) {
            let request = OpenRequest::new(&call.attr, &call, None, call.leader.map(|leader| &files[leader]));
            let file =
                (self.function)(&request).map_err(|error| explain::refusal(self.plan, &call, &error))?;
            files.push(file.into());
        }
        Ok(files)
    }
}
