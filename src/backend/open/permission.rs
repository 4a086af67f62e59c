//! Says which privilege a denied event needs, and how to get it. Each piece of advice must be enough on its own.

use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::backend::tasks;
use crate::base::attr::Field;
use crate::base::attr::abi::sample;
use crate::compile::class::Class;
use crate::compile::ir::{Form, Resolved};
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::pmu::{Probes, Role};

enum Need {
    /// `kernel.perf_event_paranoid` at this level or below.
    Level(i64),
    /// Ownership of the task. No sysctl replaces it.
    Ownership,
    /// A capability. No sysctl replaces it.
    Capability(&'static str),
}

/// What the user may not do, and how to be allowed.
pub(super) fn denial(plan: &Plan, call: &Call) -> (&'static str, String) {
    let (action, need) = need(plan, call);
    (action, help(plan, &need))
}

pub(crate) fn help_for_kernel(plan: &Plan) -> String {
    help(plan, &Need::Level(1))
}

/// The action of `call` that needs the most privilege, and that privilege.
fn need(plan: &Plan, call: &Call) -> (&'static str, Need) {
    let (event, attr) = (&plan.events[call.event], &call.attr);
    let is_foreign = || plan.events.machine.is_live() && call.thread.is_some_and(tasks::is_foreign);
    let is_function_tracer = matches!(&plan.events.view(call.event).mention().form, Form::Tracepoint(name) if &**name == "ftrace:function");
    let has_raw_data = event.class == Class::Tracepoint && attr.value(Field::SAMPLE_TYPE) & sample::RAW != 0;
    match event.pmu.probes() {
        Some(Probes::Uprobes) => ("set probes", Need::Capability("CAP_SYS_ADMIN")),
        Some(Probes::Kprobes) => ("set probes", Need::Capability("CAP_PERFMON")),
        _ if is_foreign() => ("measure another user's task", Need::Ownership),
        _ if is_function_tracer => ("trace kernel functions", Need::Level(-1)),
        _ if has_raw_data => ("sample tracepoints", Need::Level(-1)),
        _ if call.thread.is_none() => ("measure whole CPUs", Need::Level(0)),
        _ if counts_for_both_threads(event) => ("measure both threads of a core (`any`)", Need::Level(0)),
        _ if !attr.has(Field::EXCLUDE_KERNEL) && !can_do_without_kernel(plan, event) => {
            ("measure the kernel", Need::Level(1))
        }
        _ => ("measure it", Need::Level(2)),
    }
}

fn counts_for_both_threads(event: &Resolved) -> bool {
    matches!(event.pmu.field("any"), Ok(Some(bits)) if bits.extract(&event.attr.config_words()) != 0)
}

/// Whether falling back to user space would give a count.
fn can_do_without_kernel(plan: &Plan, event: &Resolved) -> bool {
    let tells_levels_apart = match event.class {
        Class::Scheduling | Class::Tracepoint | Class::Probe => false,
        Class::Software => event.pmu.name == "software",
        Class::Hardware => event.pmu.role == Role::Core,
        _ => true,
    };
    tells_levels_apart
        && !plan.is_strict
        && !event.has(Modifier::Kernel)
        && !event.attr.has(Field::EXCLUDE_USER)
}

fn help(plan: &Plan, need: &Need) -> String {
    let now = plan.events.machine.platform().setting("perf_event_paranoid");
    // Levels above 2 are Debian's and Ubuntu's own, and their check knows nothing of CAP_PERFMON.
    let capability = if now.is_some_and(|now| now > 2) { "CAP_SYS_ADMIN" } else { "CAP_PERFMON" };
    match (need, now) {
        (Need::Ownership, _) => {
            format!("no sysctl allows that; run as root, or give the program {capability}")
        }
        (Need::Capability("CAP_PERFMON"), _) => format!("run as root, or give the program {capability}"),
        (Need::Capability(stronger), _) => format!("run as root, or give the program {stronger}"),
        (&Need::Level(level), Some(now)) if now > level => format!(
            "kernel.perf_event_paranoid is {now}; run `sudo sysctl kernel.perf_event_paranoid={level}`, or give the program {capability}"
        ),
        (Need::Level(_), _) => {
            "perf_event_paranoid allows it, so the cause is elsewhere: the PMU needs CAP_PERFMON, or \
                                a container's seccomp profile or a security module forbids it"
                .into()
        }
    }
}
