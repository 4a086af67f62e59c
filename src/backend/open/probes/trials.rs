//! Asks the kernel about two cases in which it opens a probe without complaint and never runs it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;

use crate::backend::open::request::{OpenFunction, OpenRequest};
use crate::base::attr::{Attr, Field};
use crate::machine::symbols::program::Program;
use crate::sys::{self, mapping::Mapping};

/// The kernel's own `ENOTSUPP`, for which libc has no name.
const NOT_SUPPORTED: i32 = 524;

fn open_on_this_thread(attr: &Attr, function: &mut OpenFunction<'_>) -> io::Result<File> {
    function(&OpenRequest::alone(attr, Some(sys::thread_id()), None)).map(File::from)
}

/// The kernel's error, if it will not put the uprobe `attr` on its instruction in `program`.
///
/// The kernel looks at the instruction only when a probed task has it mapped. If the task maps it after the open, as a
/// command does, nobody hears of a refusal. So this maps the instruction, and probes this thread.
pub(super) fn refusal_of_instruction(
    program: &Program,
    attr: &Attr,
    function: &mut OpenFunction<'_>,
) -> Option<io::Error> {
    // The kernel would decode a 32-bit program's instruction as one of this process.
    if !program.is_native() {
        return None;
    }
    let (offset, page) = (attr.value(Field::CONFIG2), sys::page_size());
    let _mapped = Mapping::of_file(program.file.as_fd(), offset - offset % page as u64, page).ok()?;
    let refusals = [NOT_SUPPORTED, libc::ENOEXEC, libc::EOPNOTSUPP, libc::EINVAL];
    open_on_this_thread(attr, function)
        .err()
        .filter(|error| refusals.contains(&error.raw_os_error().unwrap_or(0)))
}

fn is_switched_off(path: &str) -> Option<bool> {
    Some(fs::read(path).ok()?.starts_with(b"0"))
}

/// Whether debugfs says that all kprobes are disarmed. `None` if it is not mounted or not readable.
pub(crate) fn debugfs_says_disarmed() -> Option<bool> {
    is_switched_off("/sys/kernel/debug/kprobes/enabled")
}

/// Whether kprobes are known not to run. `pmu` is the type of the `kprobe` PMU.
pub(super) fn are_kprobes_disarmed(pmu: u32, function: &mut OpenFunction<'_>) -> bool {
    // On some architectures a kprobe at a function's entry relies on ftrace.
    let lacks_ftrace = is_switched_off("/proc/sys/kernel/ftrace_enabled") == Some(true);
    if let (Some(is_disarmed), false) = (debugfs_says_disarmed(), lacks_ftrace) {
        return is_disarmed;
    }
    // A probe on the function that reads an event must count the read of its own count.
    let mut attr = Attr::new(pmu, [0; 5]);
    attr.set(Field::CONFIG1, c"perf_read".as_ptr().expose_provenance() as u64);
    let mut count = [0; 8];
    let read = open_on_this_thread(&attr, function).and_then(|mut probe| probe.read_exact(&mut count));
    read.is_ok() && count == [0; 8]
}
