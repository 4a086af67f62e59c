//! Sets the fields of an attr that record a call graph.

use super::options::Sampling;
use super::registers;
use crate::base::attr::abi::{branch, sample};
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::compile::class::Class;
use crate::compile::ir::{CallGraph, Resolved};
use crate::compile::lower::terms::MAX_STACK_DUMP;
use crate::machine::Machine;

const DEFAULT_STACK_DUMP: u32 = 8192;

/// Sets the call graph fields of `attr`. Returns a warning if they differ from what was asked for.
pub(super) fn fill(
    attr: &mut Attr,
    event: &Resolved,
    options: &Sampling,
    machine: &Machine,
) -> Result<Option<Diagnostic>> {
    let is_function_trace = is_function_trace(event);
    attr.set(Field::EXCLUDE_CALLCHAIN_USER, is_function_trace);
    let Some(method) = method(event, options) else { return Ok(None) };

    attr.add_bits(Field::SAMPLE_TYPE, sample::CALLCHAIN);
    // Kernel frames need the privilege to measure the kernel, even if no sample is taken there.
    attr.set(Field::EXCLUDE_CALLCHAIN_KERNEL, attr.has(Field::EXCLUDE_KERNEL));
    let max_stack = event.setting(|settings| settings.max_stack).or(options.max_stack);
    attr.set(Field::SAMPLE_MAX_STACK, max_stack.unwrap_or(0));
    match method {
        CallGraph::FramePointer => {}
        CallGraph::Dwarf if is_function_trace => {
            let message =
                "the kernel copies no user stack for `ftrace:function`, so it has only the kernel's frames";
            return Ok(Some(Diagnostic::warning(Kind::Fallback, message)));
        }
        CallGraph::Dwarf => {
            let size = event.setting(|settings| settings.stack_size).or(options.stack_size);
            copy_user_stack(attr, size.unwrap_or(DEFAULT_STACK_DUMP), machine)?;
        }
        CallGraph::Lbr => record_calls_as_branches(attr)?,
    }
    Ok(None)
}

/// `ftrace:function` also fires in the page fault handler, so the kernel refuses it without `exclude_callchain_user`,
/// even with no call graph. Its id is the same in every kernel.
fn is_function_trace(event: &Resolved) -> bool {
    const FUNCTION_TRACE_ID: u64 = 1;
    event.class == Class::Tracepoint && event.attr.config() == FUNCTION_TRACE_ID
}

fn method(event: &Resolved, options: &Sampling) -> Option<CallGraph> {
    if let Some(written) = event.setting(|settings| settings.call_graph) {
        return written;
    }
    let has_depth = event.setting(|settings| settings.max_stack).is_some_and(|frames| frames > 0);
    let option = if event.class == Class::Tracer { None } else { options.call_graph };
    option.or(has_depth.then_some(CallGraph::FramePointer))
}

fn copy_user_stack(attr: &mut Attr, size: u32, machine: &Machine) -> Result<()> {
    if size == 0 || size > MAX_STACK_DUMP {
        let message = format!("the stack size must be from 1 to {MAX_STACK_DUMP} bytes");
        return Err(Error::error(Kind::Term, message));
    }
    attr.add_bits(Field::SAMPLE_TYPE, sample::REGS_USER | sample::STACK_USER);
    let general = registers::general(machine).map_err(|error| error.with_help("use `fp`"))?;
    attr.set(Field::SAMPLE_REGS_USER, general);
    attr.set(Field::SAMPLE_STACK_USER, size.next_multiple_of(8));
    attr.set(Field::EXCLUDE_CALLCHAIN_USER, true);
    attr.set(Field::MMAP_DATA, true);
    Ok(())
}

fn record_calls_as_branches(attr: &mut Attr) -> Result<()> {
    if attr.has(Field::BRANCH_SAMPLE_TYPE) || attr.has(Field::EXCLUDE_USER) {
        let message = "`lbr` call graphs are of user space, and take the place of other branch records";
        return Err(Error::error(Kind::Term, message).with_help("use `fp` or `dwarf` for this event"));
    }
    let calls = branch::USER | branch::CALL_STACK | branch::NO_FLAGS | branch::NO_CYCLES | branch::HW_INDEX;
    attr.add_bits(Field::SAMPLE_TYPE, sample::BRANCH_STACK);
    attr.set(Field::BRANCH_SAMPLE_TYPE, calls);
    Ok(())
}
