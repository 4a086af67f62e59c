//! What a program's author chooses for an expression that its user wrote: leniency, and a default privilege level.

use std::sync::Arc;

use crate::base::attr::Field;
use crate::base::diagnostic::{Diagnostic, Result, Severity};
use crate::compile::events::EventList;
use crate::compile::input::Input;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::Machine;
use crate::machine::pmu::Role;
use crate::measure::measurement::Level;

/// Compiles the events that `machine` has, with a warning for each of the others. It is an error if none is left.
pub fn compile_leniently(machine: &Machine, input: Input) -> Result<(EventList, Vec<Diagnostic>)> {
    let (Some(list), errors) = machine.compile_leniently([input.clone()]) else {
        return Ok((machine.compile_inputs([input])?, Vec::new()));
    };
    let as_warning = |error: Diagnostic| error.with_severity(Severity::Warning).with_help("it is left out");
    Ok((list, errors.into_iter().map(as_warning).collect()))
}

/// `list`, as if each event that names no privilege level had `:u` or `:k`. Only the CPU's and the kernel's events tell
/// the levels apart, and the kernel refuses others that exclude one.
pub fn with_default_level(mut list: EventList, level: Level) -> EventList {
    let (modifier, other_level) = match level {
        Level::User => (Modifier::User, Field::EXCLUDE_KERNEL),
        Level::Kernel => (Modifier::Kernel, Field::EXCLUDE_USER),
    };
    for event in &mut Arc::make_mut(&mut list.ir).events {
        let names_level =
            [Modifier::User, Modifier::Kernel, Modifier::Hypervisor].iter().any(|&own| event.has(own));
        let has_levels = match event.pmu.role {
            Role::Core | Role::Trace => true,
            Role::Software => event.class.is_opened() && event.pmu.name != "msr",
            Role::Uncore | Role::Other => false,
        };
        if has_levels && !names_level {
            event.modifiers.set(modifier, true);
            event.attr.set(other_level, true);
            event.attr.set(Field::EXCLUDE_HV, true);
        }
    }
    list
}
