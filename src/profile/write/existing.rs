//! Synthesizes the records that the kernel does not send: for its own code, for running processes, and for losses.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use super::build_id::BuildIds;
use super::bytes::Bytes;
use super::cache::ProgramCache;
use super::events::FileEvent;
use super::{kind, misc};
use crate::backend::sample::index::IdEntry;
use crate::backend::tasks;
use crate::base::attr::abi::sample;
use crate::base::attr::{Attr, Field};
use crate::base::sorting;
use crate::machine::symbols::kernel::Module;
use crate::profile::build_id::BuildId;

#[derive(Clone, Copy)]
struct Task {
    process: u32,
    thread: u32,
}

impl Task {
    const NONE: Task = Task { process: 0, thread: 0 };
    const KERNEL: Task = Task { process: u32::MAX, thread: 0 };
}

/// Appends the `sample_id` trailer that the kernel gives each record of an event with `attr`.
fn add_sample_id(body: &mut Bytes, attr: &Attr, id: u64, task: Task, cpu: u32, time: u64) {
    let has = |bit| attr.value(Field::SAMPLE_TYPE) & bit != 0;
    body.u32(task.process).u32(task.thread);
    for (bit, value) in [(sample::TIME, time), (sample::ID, id), (sample::STREAM_ID, id)] {
        if has(bit) {
            body.u64(value);
        }
    }
    body.u32(cpu).u32(0).u64(id);
}

/// Adds a `LOST_SAMPLES` record of `count` samples for `event`.
pub(super) fn write_loss(records: &mut Bytes, event: &FileEvent, entry: &IdEntry, count: u64) {
    let mut body = Bytes::new();
    add_sample_id(body.u64(count), &event.opened, entry.id(), Task::NONE, entry.cpu(), 0);
    records.record(kind::LOST_SAMPLES, 0, &body);
}

/// A range of addresses, and the file in it.
struct MapsEntry<'a> {
    start: u64,
    length: u64,
    offset: u64,
    /// The device and the inode, or a build id.
    file_id: Bytes,
    /// As `/proc/ID/maps` has it, such as `r-xp`.
    access: &'a str,
    path: &'a [u8],
}

impl<'a> MapsEntry<'a> {
    /// One line of `maps`: `start-end access offset major:minor inode   path`. A path need not be UTF-8.
    fn parse(line: &'a [u8]) -> Option<Self> {
        let mut cells = line.splitn(6, |&byte| byte == b' ');
        let mut next = || str::from_utf8(cells.next()?).ok();
        let (start, end) = next()?.split_once('-')?;
        let (access, offset) = (next()?, hex(next()?)?);
        let (major, minor) = next()?.split_once(':')?;
        let inode = next()?.parse().ok()?;
        let path = cells.next().unwrap_or_default().trim_ascii_start();
        Some(MapsEntry {
            start: hex(start)?,
            length: hex(end)?.checked_sub(hex(start)?)?,
            offset,
            file_id: Bytes::new().u32(hex(major)? as u32).u32(hex(minor)? as u32).u64(inode).u64(0).done(),
            access,
            path: if path.is_empty() { b"//anon" } else { &path[..path.len().min(4095)] },
        })
    }

    fn body(&self, task: Task) -> Bytes {
        let bit = |letter, bit: i32| if self.access.contains(letter) { bit as u32 } else { 0 };
        let protection = bit('r', libc::PROT_READ) | bit('w', libc::PROT_WRITE) | bit('x', libc::PROT_EXEC);
        let sharing = bit('s', libc::MAP_SHARED) | bit('p', libc::MAP_PRIVATE);
        let mut body = Bytes::new();
        body.u32(task.process).u32(task.thread).u64(self.start).u64(self.length).u64(self.offset);
        body.raw(&self.file_id.0).u32(protection).u32(sharing).padded(self.path, 8).done()
    }
}

/// Synthesizes the records that the side-band event would have produced.
pub(super) struct Existing<'a> {
    pub side_band: &'a FileEvent,
    pub build_ids: &'a mut BuildIds,
    pub cache: Option<&'a mut ProgramCache>,
    pub records: &'a mut Bytes,
    /// The records' timestamp. 0 sorts before all other records.
    pub time: u64,
}

impl Existing<'_> {
    fn push(&mut self, kind: u32, misc: u16, task: Task, body: &mut Bytes) {
        add_sample_id(body, &self.side_band.opened, self.side_band.sample_ids[0], task, 0, self.time);
        self.records.record(kind, misc, body);
    }

    /// Adds the kernel and its modules, and says whether this user may see their addresses.
    pub(super) fn add_kernel(&mut self) -> bool {
        let Some((start, symbol)) = start_of_kernel() else { return false };
        let modules = fs::read_to_string("/proc/modules").unwrap_or_default();
        let modules: Vec<Module> = modules.lines().filter_map(Module::parse).collect();
        // Finding the true end of the kernel's code would mean reading all of kallsyms, so use the next module.
        let end = modules.iter().map(|module| module.start).filter(|&other| other > start).min();
        let length = end.unwrap_or(u64::MAX) - start;
        let name = format!("[kernel.kallsyms]{symbol}");
        self.add_kernel_code(start, length, start, &name, "/sys/kernel/notes");
        for Module { name, start, length } in modules {
            let notes = format!("/sys/module/{name}/notes/.note.gnu.build-id");
            self.add_kernel_code(start, length, 0, &format!("[{name}]"), &notes);
        }
        true
    }

    fn add_kernel_code(&mut self, start: u64, length: u64, offset: u64, name: &str, notes: &str) {
        let id = BuildId::in_notes(notes);
        let file_id = Bytes(id.map_or([0; 24], |id| id.0).to_vec());
        let mapping = MapsEntry { start, length, offset, file_id, access: "", path: name.as_bytes() };
        let flags = misc::IN_KERNEL | if id.is_some() { misc::HAS_BUILD_ID } else { 0 };
        self.push(kind::MMAP2, flags, Task::KERNEL, &mut mapping.body(Task::KERNEL));
    }

    /// Adds a process that waits for its exec. Readers know it by the name that perf gives it: samply, for one, titles a
    /// profile after the first other name.
    pub(super) fn add_held_command(&mut self, process: u32) {
        let task = Task { process, thread: process };
        self.push(kind::COMM, 0, task, Bytes::new().u32(process).u32(process).padded("perf-exec", 8));
        // Its program is the recorder's, which is not worth keeping.
        self.cache = None;
        self.add_mappings(process, &[process]);
    }

    /// Adds the processes that `threads` belong to, or all processes if `threads` is empty.
    pub(super) fn add_processes(&mut self, threads: &[u32]) {
        let processes = match threads {
            [] => tasks::all_processes(),
            _ => threads.iter().filter_map(|&thread| process_of(thread)).collect(),
        };
        for process in sorting::distinct(processes) {
            self.add_process(process);
        }
    }

    /// Ignores unreadable files: their task has ended, or this user could not sample it anyway.
    fn add_process(&mut self, process: u32) {
        let threads = tasks::threads_of(process).unwrap_or_default();
        for &thread in &threads {
            self.add_thread(Task { process, thread });
        }
        self.add_mappings(process, &threads);
    }

    fn add_mappings(&mut self, process: u32, threads: &[u32]) {
        // The main thread's `maps` is empty once that thread has exited, so try the others too.
        let read = |thread: &u32| fs::read(format!("/proc/{process}/task/{thread}/maps")).ok();
        let maps = threads.iter().filter_map(read).find(|maps| !maps.is_empty()).unwrap_or_default();
        for mapping in maps.split(|&byte| byte == b'\n').filter_map(MapsEntry::parse) {
            self.add_mapping(Task { process, thread: process }, &mapping);
        }
    }

    fn add_thread(&mut self, task: Task) {
        let Task { process, thread } = task;
        let Some(name) = tasks::name_of(thread) else { return };
        if thread != process {
            let (parent, time) = (process, self.time);
            let mut body = Bytes::new();
            body.u32(process).u32(parent).u32(thread).u32(parent).u64(time);
            self.push(kind::FORK, misc::IN_USER, task, &mut body);
        }
        self.push(kind::COMM, 0, task, Bytes::new().u32(process).u32(thread).padded(name, 8));
    }

    fn add_mapping(&mut self, task: Task, mapping: &MapsEntry<'_>) {
        let is_code = mapping.access.contains('x');
        if is_code || self.side_band.opened.has(Field::MMAP_DATA) {
            let start = self.records.0.len();
            let flags = misc::IN_USER | if is_code { 0 } else { misc::IS_DATA };
            self.push(kind::MMAP2, flags, task, &mut mapping.body(task));
            self.build_ids.complete(&mut self.records.0[start..]);
            if let Some(cache) = &mut self.cache {
                cache.observe_mapping(&self.records.0[start..]);
            }
        }
    }
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).ok()
}

fn process_of(thread: u32) -> Option<u32> {
    let status = fs::read(format!("/proc/{thread}/status")).ok()?;
    String::from_utf8_lossy(&status).lines().find_map(|line| line.strip_prefix("Tgid:")?.trim().parse().ok())
}

/// The address of the kernel's first symbol, and its name. `None` if this user sees only zeros.
fn start_of_kernel() -> Option<(u64, &'static str)> {
    let symbols = BufReader::new(File::open("/proc/kallsyms").ok()?);
    for line in symbols.lines().map_while(Result::ok) {
        if let Some(name) = ["_text", "_stext"].into_iter().find(|name| line.rsplit(' ').next() == Some(name))
        {
            let address = hex(line.split(' ').next()?)?;
            return (address != 0).then_some((address, name));
        }
    }
    None
}
