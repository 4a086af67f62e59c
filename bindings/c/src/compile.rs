//! Compiles events and metrics.

use std::ffi::c_char;
use std::mem::MaybeUninit;

use evc::for_c::{compile_leniently, with_default_level, Attrs, Level};
use evc::{Input, Measurement, MetricRequest};

use crate::boundary::{given, make, Argument, Flags, Result};
use crate::error::evc_error;
use crate::events::evc_events;
use crate::machine::evc_machine;
use crate::target::evc_target;

/// The expression is in libpfm4's syntax.
pub const EVC_COMPILE_PFM: u32 = 1 << 0;
/// Events that the machine lacks are left out, each with a warning. It is still an error if none is left.
pub const EVC_COMPILE_LENIENT: u32 = 1 << 1;
/// An event that names no privilege level counts in user space, as with `:u`.
pub const EVC_COMPILE_USER: u32 = 1 << 2;
/// An event that names no privilege level counts in the kernel, as with `:k`. With both flags or neither, it counts in all.
pub const EVC_COMPILE_KERNEL: u32 = 1 << 3;
/// `evc_events_attr` gives attrs that sample, with terms such as `call-graph` applied.
pub const EVC_COMPILE_SAMPLING: u32 = 1 << 4;

fn compile(machine: &evc_machine, expression: &str, flags: u32) -> Result<evc_events> {
    let known =
        EVC_COMPILE_PFM | EVC_COMPILE_LENIENT | EVC_COMPILE_USER | EVC_COMPILE_KERNEL | EVC_COMPILE_SAMPLING;
    let flags = Flags::new(flags, known)?;
    let input = || if flags.has(EVC_COMPILE_PFM) { Input::pfm(expression) } else { Input::from(expression) };
    let (list, warnings) = match flags.has(EVC_COMPILE_LENIENT) {
        true => compile_leniently(&machine.0, input())?,
        false if flags.has(EVC_COMPILE_PFM) => (machine.0.compile_inputs([input()])?, Vec::new()),
        false => (machine.0.compile(expression)?, Vec::new()),
    };
    let list = match (flags.has(EVC_COMPILE_USER), flags.has(EVC_COMPILE_KERNEL)) {
        (true, false) => with_default_level(list, Level::User),
        (false, true) => with_default_level(list, Level::Kernel),
        _ => list,
    };
    let attrs = if flags.has(EVC_COMPILE_SAMPLING) {
        Attrs::for_sampling(&list)
    } else {
        Attrs::for_counting(&list)
    }?;
    Ok(evc_events::new(list, None, attrs, &warnings))
}

/// Compiles an expression such as "{cycles,instructions}:u,faults". `flags` is 0, or `EVC_COMPILE_` flags joined by `|`.
#[no_mangle]
pub unsafe extern "C" fn evc_compile_with(
    machine: Option<&evc_machine>,
    expression: *const c_char,
    flags: u32,
    result: Option<&mut MaybeUninit<*mut evc_events>>,
) -> Option<Box<evc_error>> {
    // SAFETY: the caller gives a string or null.
    let expression = unsafe { Argument::new(expression, "expression") };
    make(result, || compile(given(machine, "machine")?, expression.text()?, flags))
}

/// `evc_compile_with` and no flags.
#[no_mangle]
pub unsafe extern "C" fn evc_compile(
    machine: Option<&evc_machine>,
    expression: *const c_char,
    result: Option<&mut MaybeUninit<*mut evc_events>>,
) -> Option<Box<evc_error>> {
    // SAFETY: the caller gives a string or null.
    unsafe { evc_compile_with(machine, expression, 0, result) }
}

/// `evc_compile_with` and `EVC_COMPILE_PFM`, for an expression such as "INST_RETIRED:ANY_P:u".
#[no_mangle]
pub unsafe extern "C" fn evc_compile_pfm(
    machine: Option<&evc_machine>,
    expression: *const c_char,
    result: Option<&mut MaybeUninit<*mut evc_events>>,
) -> Option<Box<evc_error>> {
    // SAFETY: the caller gives a string or null.
    unsafe { evc_compile_with(machine, expression, EVC_COMPILE_PFM, result) }
}

/// Compiles the events that metrics need on `target`. `names` is a list such as "TopdownL1,cpi", and `definitions` has
/// a "NAME=FORMULA" on each line. Either may be null. For a command, give the target of any process.
#[no_mangle]
pub unsafe extern "C" fn evc_compile_metrics(
    machine: Option<&evc_machine>,
    names: *const c_char,
    definitions: *const c_char,
    target: Option<&evc_target>,
    result: Option<&mut MaybeUninit<*mut evc_events>>,
) -> Option<Box<evc_error>> {
    // SAFETY: the caller gives strings or null.
    let (names, definitions) =
        unsafe { (Argument::new(names, "names"), Argument::new(definitions, "definitions")) };
    make(result, || {
        let request = names.optional_text()?.into_iter().fold(MetricRequest::new(), MetricRequest::metrics);
        let lines = definitions.optional_text()?.unwrap_or_default().lines();
        let request = lines.filter(|line| !line.trim().is_empty()).fold(request, MetricRequest::define);
        let measurement = Measurement::new(&given(machine, "machine")?.0).metrics(request);
        let compiled = measurement.without_default_events().compile(&given(target, "target")?.now()?)?;
        let attrs = Attrs::for_counting(&compiled.events)?;
        Ok(evc_events::new(compiled.events, compiled.metrics, attrs, &[]))
    })
}
