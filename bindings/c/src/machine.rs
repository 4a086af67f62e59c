//! Machines.

use std::ffi::c_char;
use std::fs::File;
use std::mem::MaybeUninit;

use evc::{Kind, Machine};

use crate::boundary::{free, given, make, Argument};
use crate::error::evc_error;

/// A machine to compile for.
pub struct evc_machine(pub(crate) Machine);

/// The machine that the program runs on. Only its events can be opened.
#[no_mangle]
pub extern "C" fn evc_machine_live(
    result: Option<&mut MaybeUninit<*mut evc_machine>>,
) -> Option<Box<evc_error>> {
    make(result, || Ok(evc_machine(Machine::live()?)))
}

/// A built-in model, such as "alderlake".
#[no_mangle]
pub unsafe extern "C" fn evc_machine_model(
    name: *const c_char,
    result: Option<&mut MaybeUninit<*mut evc_machine>>,
) -> Option<Box<evc_error>> {
    // SAFETY: the caller gives a string or null.
    let name = unsafe { Argument::new(name, "name") };
    make(result, || Ok(evc_machine(Machine::model(name.text()?)?)))
}

/// The machine in a file that `evc snapshot` wrote.
#[no_mangle]
pub unsafe extern "C" fn evc_machine_snapshot(
    path: *const c_char,
    result: Option<&mut MaybeUninit<*mut evc_machine>>,
) -> Option<Box<evc_error>> {
    // SAFETY: the caller gives a string or null.
    let path = unsafe { Argument::new(path, "path") };
    make(result, || {
        let path = given(path.optional_path(), "path")?;
        let file = File::open(path).map_err(|error| {
            let message = format!("cannot open {}: {error}", path.display());
            evc_error::new(Kind::File.as_str(), &message, error.raw_os_error())
        })?;
        Ok(evc_machine(Machine::from_snapshot(file)?))
    })
}

#[no_mangle]
pub extern "C" fn evc_machine_free(machine: Option<Box<evc_machine>>) {
    free(machine);
}
