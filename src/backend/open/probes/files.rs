//! Chooses the file that a uprobe goes into, and notices when that file changes.
//!
//! The kernel ties a uprobe to an inode. A running process may have another inode at the same path: it may be in a
//! container, or its program may have been replaced since it started.

use std::ffi::OsStr;
use std::fs::{self, Metadata};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::backend::cgroup;
use crate::backend::plan::Plan;
use crate::backend::plan::target::Scope;
use crate::base::diagnostic::Result;
use crate::machine::symbols::open_program;
use crate::machine::symbols::program::{Program, ProgramName};

/// The file to probe.
pub(super) struct Choice {
    pub program: Program,
    /// A process of the target that has a different file by that name.
    pub process_with_other_file: Option<u32>,
}

pub(super) fn choose(name: &ProgramName, plan: &Plan, cgroup: Option<&Path>) -> Result<Choice> {
    let processes = match (&plan.target.scope, cgroup) {
        _ if !plan.events.machine.is_live() => Vec::new(),
        (_, Some(cgroup)) => processes_in(cgroup),
        (Scope::Threads { ids, processes }, _) if processes.is_empty() => ids.clone(),
        (Scope::Threads { processes, .. }, _) => processes.clone(),
        _ => Vec::new(),
    };
    let mapped = processes.iter().flat_map(|&id| mapped_by(id, name).into_iter().map(move |file| (id, file)));
    let mut mapped = mapped.peekable();
    // What is not mapped yet will be found by its path, as will the programs that start in a cgroup later.
    let will_open = if mapped.peek().is_none() || cgroup.is_some() { &processes[..] } else { &[] };
    let mut files =
        mapped.chain(will_open.iter().filter_map(|&id| Some((id, name.open_below(&root_of(id))?))));

    let Some((_, program)) = files.next() else {
        return Ok(Choice { program: name.open()?, process_with_other_file: None });
    };
    let other = files.find(|(_, other)| Inode::of(other) != Inode::of(&program));
    Ok(Choice { program, process_with_other_file: other.map(|(id, _)| id) })
}

fn root_of(process: u32) -> PathBuf {
    format!("/proc/{process}/root").into()
}

/// The processes of a cgroup and of the cgroups below it.
fn processes_in(cgroup: &Path) -> Vec<u32> {
    let (mut folders, mut processes) = (Vec::from_iter(cgroup::Finder::default().folder(cgroup)), Vec::new());
    while let Some(folder) = folders.pop() {
        let list = fs::read_to_string(folder.join("cgroup.procs")).unwrap_or_default();
        processes.extend(list.lines().filter_map(|id| id.parse::<u32>().ok()));
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        folders.extend(
            entries
                .filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()))
                .map(|entry| entry.path()),
        );
    }
    processes
}

/// The files called `name` whose code `process` has mapped, even those that have been deleted since.
fn mapped_by(process: u32, name: &ProgramName) -> Vec<Program> {
    let real_path = fs::canonicalize(&name.absolute).ok();
    let is_meant = |path: &Path| {
        path == name.absolute
            || Some(path) == real_path.as_deref()
            || name.bare().zip(path.file_name()).is_some_and(|(bare, own)| is_called(own, bare))
    };
    let open = |line: &[u8]| {
        let fields = Vec::from_iter(line.splitn(6, |&byte| byte == b' '));
        let [range, [_, _, b'x', _], _, _, _, path] = fields[..] else { return None };
        let path =
            Path::new(OsStr::from_bytes(path.strip_suffix(b" (deleted)").unwrap_or(path).trim_ascii_start()));
        let (start, end) = str::from_utf8(range).ok().filter(|_| is_meant(path))?.split_once('-')?;
        // `maps` pads the addresses with zeros, and `map_files` does not.
        let [start, end] = [start, end].map(|address| address.trim_start_matches('0'));
        let file = open_program(Path::new(&format!("/proc/{process}/map_files/{start}-{end}"))).ok()?;
        Some(Program { file, path: path.to_owned(), root: root_of(process) })
    };
    let maps = fs::read(format!("/proc/{process}/maps")).unwrap_or_default();
    maps.split(|&byte| byte == b'\n').filter_map(open).collect()
}

/// Whether `file_name` is `name`, or is `name` with a longer version, as `libz.so.1.3` is for `libz.so.1`.
fn is_called(file_name: &OsStr, name: &OsStr) -> bool {
    matches!(file_name.as_bytes().strip_prefix(name.as_bytes()), Some([] | [b'.', b'0'..=b'9', ..]))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Inode {
    device: u64,
    number: u64,
}

impl Inode {
    fn new(metadata: &Metadata) -> Inode {
        Inode { device: metadata.dev(), number: metadata.ino() }
    }

    pub(super) fn of(program: &Program) -> Option<Inode> {
        program.file.metadata().ok().as_ref().map(Inode::new)
    }

    fn at(path: &Path) -> Option<Inode> {
        fs::metadata(path).ok().as_ref().map(Inode::new)
    }
}

/// A file with a probe in it. It is held open, so that no new file can get its inode's number.
pub(crate) struct ProbedFile {
    pub(super) program: Program,
    at_first: Option<Metadata>,
    /// Whether its path led to it at first, for this process.
    was_at_path: bool,
}

impl ProbedFile {
    /// Call this before reading the file, so that no change falls between the two.
    pub(super) fn new(program: Program) -> ProbedFile {
        let was_at_path = Inode::at(&program.path) == Inode::of(&program);
        ProbedFile { at_first: program.file.metadata().ok(), was_at_path, program }
    }

    fn then_and_now(&self) -> Option<(&Metadata, Metadata)> {
        self.at_first.as_ref().zip(self.program.file.metadata().ok())
    }

    /// Whether its path now leads to another file, or to none.
    pub(crate) fn is_replaced(&self) -> bool {
        self.then_and_now().is_some_and(|(then, now)| match self.was_at_path {
            true => Inode::at(&self.program.path) != Some(Inode::new(then)),
            false => then.nlink() > 0 && now.nlink() == 0,
        })
    }

    /// Whether it has been written to.
    pub(crate) fn is_rewritten(&self) -> bool {
        let version = |metadata: &Metadata| (metadata.len(), metadata.mtime(), metadata.mtime_nsec());
        self.then_and_now().is_some_and(|(then, now)| version(then) != version(&now))
    }
}
