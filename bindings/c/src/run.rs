//! Runs a command, and counts it.

use std::ffi::{c_char, c_int, CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;

use evc::{Subject, Target};

use crate::boundary::{given, make, Flags};
use crate::counters::{prepare, EVC_OPEN_BY_CORE_TYPE, EVC_OPEN_BY_CPU, EVC_OPEN_STRICT};
use crate::counts::evc_counts;
use crate::error::evc_error;
use crate::events::evc_events;
use crate::target::evc_target;

/// # Safety
/// `argv` is null, or an array of strings that ends in null. All of them live for `'a`.
unsafe fn arguments<'a>(argv: *const *const c_char) -> Vec<&'a OsStr> {
    if argv.is_null() {
        return Vec::new();
    }
    // SAFETY: as the caller promises; nothing is read past the first null.
    let pointers = (0..).map(|index| unsafe { *argv.add(index) }).take_while(|pointer| !pointer.is_null());
    // SAFETY: as the caller promises.
    pointers.map(|pointer| OsStr::from_bytes(unsafe { CStr::from_ptr(pointer) }.to_bytes())).collect()
}

/// Runs a command as `execvp` would, waits for its end, and counts it and its children from its exec. `argv` ends in
/// null. If `target` is not null, that is counted in the command's place. `flags` is as for `evc_open_with`, without
/// `EVC_OPEN_RDPMC`. A command that fails is no error: `status`, unless it is null, gets what `waitpid` gave,
/// or -1 if SIGCHLD is ignored or another thread has reaped the command.
#[no_mangle]
pub unsafe extern "C" fn evc_run(
    events: Option<&evc_events>,
    target: Option<&evc_target>,
    argv: *const *const c_char,
    flags: u32,
    status: Option<&mut MaybeUninit<c_int>>,
    result: Option<&mut MaybeUninit<*mut evc_counts>>,
) -> Option<Box<evc_error>> {
    // SAFETY: the caller gives such an array, or null.
    let argv = unsafe { arguments(argv) };
    make(result, || {
        let flags = Flags::new(flags, EVC_OPEN_STRICT | EVC_OPEN_BY_CPU | EVC_OPEN_BY_CORE_TYPE)?;
        let (program, arguments) = given(argv.split_first(), "argv[0]")?;
        let target = target.map_or(Ok(Target::command(Target::UNSTARTED)), evc_target::now)?;
        let (measurement, target) = prepare(given(events, "events")?, target, flags)?;
        let command = || {
            let mut command = Command::new(program);
            command.args(arguments);
            Ok(command)
        };
        let run = measurement.run(Subject::target(target).while_running_in_any_process(command), &mut ())?;
        if let Some(status) = status {
            status.write(run.status().map_or(-1, ExitStatusExt::into_raw));
        }
        Ok(evc_counts::new(run))
    })
}
