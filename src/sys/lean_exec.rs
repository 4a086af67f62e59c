//! An exec from a child that has first given up its copy of the parent's memory.
//!
//! The kernel carries a process's peak resident size over an exec, so `/bin/true` reads as large as the program that
//! forked it. The exec also takes the longer, the more memory it has to unmap. So the child drops the memory
//! that it does not need, resets its peak, and then calls `execve` with arguments that were copied aside.

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use rustix::fs::{Mode, OFlags};
use rustix::mm::{Advice, madvise};

use super::page_size;

/// How much of the child's stack stays, on each side of the current frame. Its thread-local data lies just above.
const STACK_KEPT: usize = 64 << 10;
/// The most code that one page fault is to map. It is a whole number of pages on every architecture.
const STRIPE: usize = 64 << 10;

/// All that the child needs, in three allocations that it keeps.
pub(crate) struct LeanExec {
    /// The path, the arguments and the environment, each ending in NUL.
    _strings: Vec<u8>,
    /// The address of the path; those of the arguments and 0; those of the environment and 0.
    addresses: Vec<usize>,
    /// Where the environment starts in `addresses`.
    environment: usize,
    /// The memory to drop.
    spare: Vec<Range<usize>>,
    code: [Range<usize>; 4],
    page_size: usize,
}

/// The mappings of this process that a child can drop. Without `/proc` there are none.
struct Droppable {
    /// Anonymous memory, and the mappings of files that the child does not use, such as an interpreter's modules.
    unused: Vec<Range<usize>>,
    /// The code and the constants of evc and of the C library, which the child reads from their files again as it needs them.
    code: [Range<usize>; 4],
}

/// One line of `/proc/self/maps`.
struct MapsLine<'a> {
    range: Range<usize>,
    access: &'a str,
    is_start_of_file: bool,
    inode: &'a str,
}

impl MapsLine<'_> {
    fn parse(line: &str) -> Option<MapsLine<'_>> {
        let [range, access, offset, _, inode, ..] = Vec::from_iter(line.split_whitespace())[..] else {
            return None;
        };
        let number = |text| usize::from_str_radix(text, 16).ok();
        let (start, end) = range.split_once('-')?;
        Some(MapsLine {
            range: number(start)?..number(end)?,
            access,
            is_start_of_file: number(offset)? == 0,
            inode,
        })
    }
}

impl Droppable {
    fn now() -> Droppable {
        let maps = std::fs::read("/proc/self/maps").unwrap_or_default();
        let maps = String::from_utf8_lossy(&maps);
        let (anonymous, of_files): (Vec<_>, Vec<_>) =
            maps.lines().filter_map(MapsLine::parse).partition(|line| line.inode == "0");
        let in_use = |line: &&MapsLine<'_>| addresses_in_use().iter().any(|at| line.range.contains(at));
        let used_files = Vec::from_iter(of_files.iter().filter(in_use).map(|line| line.inode));
        let of_other_files = of_files.iter().filter(|line| !used_files.contains(&line.inode));
        let unused = anonymous.iter().filter(|line| line.access == "rw-p").chain(of_other_files);
        let unused = unused.map(|line| line.range.clone()).collect();
        let mut code: [Range<usize>; 4] = Default::default();
        let functions = [reset_signal_handlers as *const (), libc::execve as *const ()];
        for (function, ranges) in functions.into_iter().zip(code.chunks_mut(2)) {
            let Some(text) = of_files.iter().find(|line| line.range.contains(&function.addr())) else {
                continue;
            };
            // Later read-only parts of a file hold relocated addresses, which the file does not have.
            let constants = of_files
                .iter()
                .find(|line| line.inode == text.inode && line.is_start_of_file && line.access == "r--p");
            ranges[0] = text.range.clone();
            ranges[1] = constants.map(|line| line.range.clone()).unwrap_or_default();
        }
        Droppable { unused, code }
    }
}

/// An address in each file whose data the child may need: evc, the C library and whatever stands in for its functions, and
/// the program and the loader, through which calls of those may go.
fn addresses_in_use() -> [usize; 9] {
    // SAFETY: the call takes no pointer.
    let [program, loader] =
        [libc::AT_PHDR, libc::AT_BASE].map(|key| unsafe { libc::getauxval(key) } as usize);
    [
        program,
        loader,
        (reset_signal_handlers as *const ()).addr(),
        (libc::execve as *const ()).addr(),
        (libc::getrusage as *const ()).addr(),
        (libc::getpid as *const ()).addr(),
        (libc::close as *const ()).addr(),
        (libc::write as *const ()).addr(),
        (libc::_exit as *const ()).addr(),
    ]
}

/// # Safety
/// The caller must not depend on what `advice` does to the memory.
unsafe fn advise(range: Range<usize>, advice: Advice) {
    // SAFETY: the caller vouches for it. A range that has been unmapped since gives only an error.
    let _ = unsafe { madvise(std::ptr::without_provenance_mut(range.start), range.len(), advice) };
}

/// Cuts a mapping into stripes. One page fault can map megabytes of a file, but never more than one mapping.
fn cut_into_stripes(code: &Range<usize>) {
    for start in code.clone().step_by(2 * STRIPE) {
        // SAFETY: this only leaves the stripe out of core dumps, which makes it a mapping of its own.
        unsafe { advise(start..code.end.min(start + STRIPE), Advice::LinuxDontDump) };
    }
}

/// The parts of `range` below and above the pages that `kept` touches. Either may be empty.
fn around(range: &Range<usize>, kept: &Range<usize>, page_size: usize) -> [Range<usize>; 2] {
    let (start, end) = (kept.start - kept.start % page_size, kept.end.next_multiple_of(page_size));
    [range.start..start.min(range.end), end.max(range.start)..range.end]
}

fn memory_of<T>(items: &Vec<T>) -> Range<usize> {
    items.as_ptr().addr()..items.as_ptr().addr() + items.capacity() * size_of::<T>()
}

impl LeanExec {
    /// Prepares to run the file `path` with the arguments of `command`, in this process's environment as `command`
    /// changes it.
    pub(crate) fn new(path: &Path, command: &Command) -> io::Result<LeanExec> {
        let mut variables: BTreeMap<OsString, OsString> = std::env::vars_os().collect();
        for (name, value) in command.get_envs() {
            match value {
                Some(value) => variables.insert(name.into(), value.into()),
                None => variables.remove(name),
            };
        }
        let words = [path.as_os_str(), command.get_program()].into_iter().chain(command.get_args());
        let mut texts = Vec::from_iter(words.map(|word| word.as_bytes().to_vec()));
        let environment = texts.len() + 1;
        texts
            .extend(variables.iter().map(|(name, value)| [name.as_bytes(), b"=", value.as_bytes()].concat()));

        let (mut strings, mut offsets) = (Vec::<u8>::new(), Vec::new());
        for text in texts {
            offsets.push(strings.len());
            strings.extend(CString::new(text)?.as_bytes_with_nul());
        }
        let mut addresses =
            Vec::from_iter(offsets.iter().map(|offset| strings.as_ptr().expose_provenance() + offset));
        addresses.insert(environment - 1, 0);
        addresses.push(0);

        let Droppable { unused, code } = Droppable::now();
        // Each kept allocation splits at most one range, so `spare` never has to move.
        let (mut ranges, page_size) = (unused, page_size());
        let mut spare = Vec::with_capacity(ranges.len() + 3);
        for kept in [memory_of(&strings), memory_of(&addresses), memory_of(&spare)] {
            ranges = ranges
                .iter()
                .flat_map(|range| around(range, &kept, page_size))
                .filter(|part| !part.is_empty())
                .collect();
        }
        spare.extend(ranges);
        Ok(LeanExec { _strings: strings, addresses, environment, spare, code, page_size })
    }

    /// Drops the spare memory, calls `hold`, and then makes the exec. It returns only the error of that.
    ///
    /// # Safety
    /// The caller must be a forked child that will exit if this returns. `hold` may touch only the stack.
    pub(super) unsafe fn shed_and_exec(&self, hold: impl FnOnce()) -> io::Error {
        // `self` is among the memory to drop, so all that is needed of it is copied to the stack first.
        let (addresses, environment, spare, page_size) =
            (&self.addresses[..], self.environment, &self.spare[..], self.page_size);
        let code = self.code.clone();
        let frame = (&raw const page_size).addr();
        let stack = frame.saturating_sub(STACK_KEPT)..frame + STACK_KEPT;
        reset_signal_handlers();
        for range in
            spare.iter().flat_map(|range| around(range, &stack, page_size)).filter(|part| !part.is_empty())
        {
            // SAFETY: from here on the child reads only its stack, the three kept allocations, and the files that it uses.
            unsafe { advise(range, Advice::LinuxDontNeed) };
        }
        code.iter().for_each(cut_into_stripes);
        for range in code {
            // SAFETY: the pages of code are read from their file again.
            unsafe { advise(range, Advice::LinuxDontNeed) };
        }
        // If this fails, the child reports a large peak, and the parent marks a command's that is no larger.
        if let Ok(file) =
            rustix::fs::open(c"/proc/self/clear_refs", OFlags::WRONLY | OFlags::CLOEXEC, Mode::empty())
        {
            let _ = rustix::io::write(file, b"5");
        }
        hold();
        let path = std::ptr::with_exposed_provenance(addresses[0]);
        // SAFETY: `new` laid out two lists that end in null, of strings that end in NUL, and all of that was kept.
        unsafe {
            libc::execve(path, addresses[1..].as_ptr().cast(), addresses[environment..].as_ptr().cast())
        };
        io::Error::last_os_error()
    }
}

/// Does early what an exec does, since the parent's handlers cannot run without the parent's memory.
fn reset_signal_handlers() {
    for signal in (1..=libc::SIGRTMAX()).filter(|&signal| !super::is_ignored(signal)) {
        // SAFETY: the default action needs no handler.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}
