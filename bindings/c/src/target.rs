//! What is to be measured.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use evc::Target;

use crate::boundary::{free, make, Argument, Result};
use crate::error::evc_error;

/// What to measure.
pub struct evc_target(Aim);

enum Aim {
    /// The thread, or the process, that uses the target. It need not be the one that made it.
    CallingThread,
    CallingProcess,
    Fixed(Target),
}

impl evc_target {
    /// What the target means to the caller.
    pub(crate) fn now(&self) -> Result<Target> {
        Ok(match &self.0 {
            Aim::CallingThread => Target::this_thread(),
            Aim::CallingProcess => Target::processes([std::process::id()])?,
            Aim::Fixed(target) => target.clone(),
        })
    }

    pub(crate) fn is_calling_thread(&self) -> bool {
        matches!(self.0, Aim::CallingThread)
    }
}

fn task_id(id: i32) -> Result<u32> {
    id.try_into().map_err(|_| evc_error::argument(format!("`id` is {id}, which no task has")))
}

/// One thread, without its children. 0 is whichever thread opens events on this target.
#[no_mangle]
pub extern "C" fn evc_target_thread(
    id: i32,
    result: Option<&mut MaybeUninit<*mut evc_target>>,
) -> Option<Box<evc_error>> {
    make(result, || match task_id(id)? {
        0 => Ok(evc_target(Aim::CallingThread)),
        id => Ok(evc_target(Aim::Fixed(Target::threads([id]).with_children(false)))),
    })
}

/// All threads of a process, and the children that they start after the open. 0 is whichever process opens
/// events on this target.
#[no_mangle]
pub extern "C" fn evc_target_process(
    id: i32,
    result: Option<&mut MaybeUninit<*mut evc_target>>,
) -> Option<Box<evc_error>> {
    make(result, || match task_id(id)? {
        0 => Ok(evc_target(Aim::CallingProcess)),
        id => Ok(evc_target(Aim::Fixed(Target::processes([id])?))),
    })
}

/// What runs on `cpus`, such as "0-3,8", in `cgroup`. Either may be null, for all.
#[no_mangle]
pub unsafe extern "C" fn evc_target_system(
    cpus: *const c_char,
    cgroup: *const c_char,
    result: Option<&mut MaybeUninit<*mut evc_target>>,
) -> Option<Box<evc_error>> {
    // SAFETY: the caller gives strings or null.
    let (cpus, cgroup) = unsafe { (Argument::new(cpus, "cpus"), Argument::new(cgroup, "cgroup")) };
    make(result, || {
        let target = cgroup.optional_path().map_or_else(Target::system, Target::cgroup);
        Ok(evc_target(Aim::Fixed(match cpus.optional_text()? {
            Some(cpus) => target.on_cpus(cpus.parse()?),
            None => target,
        })))
    })
}

#[no_mangle]
pub extern "C" fn evc_target_free(target: Option<Box<evc_target>>) {
    free(target);
}
