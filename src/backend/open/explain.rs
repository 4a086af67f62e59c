//! Turns the errno of a refused open into its cause and the fix.

use std::io;

use super::permission;
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::backend::plan::target::kind_of_absence;
use crate::base::attr::Field;
use crate::base::attr::abi::{access, kind};
use crate::base::diagnostic::words::{counted, quote};
use crate::base::diagnostic::{Error, Kind};
use crate::compile::class::Class;
use crate::compile::lower::explain::{NO_CORE, WHY_NO_CORE};
use crate::machine::pmu::Role;

/// Whether `errno` means that this machine does not support the event, as opposed to a failure of the run.
pub(super) fn is_unsupported(errno: i32) -> bool {
    [libc::ENOENT, libc::EOPNOTSUPP, libc::EINVAL, libc::ENODEV, libc::ENXIO, libc::E2BIG].contains(&errno)
}

/// Whether `error`, from retrying `call` with a fallback, is the real obstacle that the first error hid.
pub(super) fn is_lacking(plan: &Plan, call: &Call, error: &io::Error) -> bool {
    let event = &plan.events[call.event];
    // Other PMUs may be refusing only the fallback's `exclude_kernel`.
    let takes_levels = event.pmu.role == Role::Core || event.class == Class::Breakpoint;
    match error.raw_os_error() {
        None | Some(libc::EACCES | libc::EPERM) => false,
        Some(errno) => errno == libc::ENOENT || takes_levels || !is_unsupported(errno),
    }
}

fn lacks_core_pmu(plan: &Plan, call: &Call) -> bool {
    let is_for_core = plan.events[call.event].class == Class::Generic || call.attr.type_() == kind::RAW;
    is_for_core && plan.events.machine.cores().len() == 0
}

fn invalid(plan: &Plan, call: &Call) -> (String, &'static str) {
    let (event, attr) = (&plan.events[call.event], &call.attr);
    let pmu = event.pmu.family();
    match event.pmu.role {
        Role::Uncore if call.thread.is_some() || call.cgroup.is_some() => (
            format!("`{pmu}` counts for a whole package, not for a task or a cgroup"),
            "count the whole system (`-a`)",
        ),
        Role::Uncore if plan.is_sampling => {
            (format!("`{pmu}` cannot sample"), "count it, or read it in a group with `:S`")
        }
        _ if event.class == Class::Breakpoint && attr.value(Field::BP_TYPE) == access::READ => {
            ("this CPU may have no breakpoints for reads alone".into(), "use `:rw`")
        }
        _ if event.class == Class::Breakpoint => (
            "the CPU cannot watch this range in this way".into(),
            "the length must be 1, 2, 4 or 8, the address a multiple of it, and `x` must stand alone",
        ),
        _ if event.class == Class::Probe => (
            "the kernel cannot put a probe there".into(),
            "an offset must be the start of an instruction, and some of the kernel's own code takes no probes",
        ),
        _ if attr.has(Field::PRECISE_IP) => {
            (format!("`{pmu}` cannot sample it this precisely"), "use fewer `p`, or `:P`")
        }
        _ if attr.has(Field::BRANCH_SAMPLE_TYPE) => {
            (format!("`{pmu}` cannot record these branches"), "drop `branch_type`, or use `fp` call graphs")
        }
        _ if attr.has(Field::FREQ) => (
            format!("`{pmu}` cannot sample this event, or not at this frequency"),
            "try a `period`, or `cpu-clock`; see kernel.perf_event_max_sample_rate",
        ),
        _ if plan.is_sampling => {
            (format!("`{pmu}` cannot sample this event with these settings"), "try `cpu-clock`")
        }
        _ => (
            format!("`{pmu}` does not accept this encoding"),
            "compare its terms with `evc list`; `dmesg` may say more",
        ),
    }
}

pub(super) fn refusal(plan: &Plan, call: &Call, error: &io::Error) -> Error {
    let event = plan.events.view(call.event);
    let (kind, cause, help): (Kind, String, String) = match error.raw_os_error().unwrap_or(0) {
        libc::EACCES | libc::EPERM => {
            let (action, help) = permission::denial(plan, call);
            (Kind::Permission, format!("this user may not {action}"), help)
        }
        libc::ENOENT | libc::ENODEV | libc::ENXIO if lacks_core_pmu(plan, call) => {
            (Kind::Unsupported, NO_CORE.into(), WHY_NO_CORE.into())
        }
        libc::ENOENT | libc::ENODEV | libc::ENXIO => (
            Kind::Unsupported,
            format!("`{}` does not have this event here", event.pmu()),
            "the CPU may lack it, or a hypervisor may hide it; `evc list` shows others".into(),
        ),
        libc::EINVAL | libc::EOPNOTSUPP => {
            let (cause, help) = invalid(plan, call);
            (Kind::Unsupported, cause, help.into())
        }
        libc::E2BIG => {
            // The struct's sizes in past kernels, newest first.
            let newest = [136, 128, 112, 104, 80].into_iter().find_map(|size| call.attr.field_past(size));
            let cause = newest.map_or("its group is too large to read".into(), |field| format!("this kernel is too old for `{}`", field.name));
            (Kind::Unsupported, cause, "drop the term that needs it, or use a newer kernel".into())
        }
        libc::EMFILE | libc::ENFILE => (
            Kind::Resources,
            format!("there are too many open files: the plan needs {}, and evc some more for each thread and CPU", counted(plan.calls.len(), "descriptor")),
            "raise the limit (`ulimit -n`), or measure fewer events, CPUs or threads".into(),
        ),
        libc::ENOSPC => (Kind::Resources, "all hardware breakpoint slots are taken".into(), "watch fewer addresses, and detach any debugger".into()),
        libc::EBUSY => (Kind::Resources, format!("another user has `{}` to itself", event.pmu()), "stop the other profiler or tracer".into()),
        libc::ENOMEM => (Kind::Resources, "the kernel is out of memory".into(), "measure fewer events".into()),
        libc::ESRCH => (call.thread.map_or(Kind::Target, kind_of_absence), "the task does not exist, or has ended".into(), "check its id".into()),
        libc::EBADF if call.cgroup.is_some() => (
            Kind::Target,
            "the directory is not a cgroup that perf events can use".into(),
            "name a cgroup in the cgroup2 hierarchy, or under the `perf_event` controller if that is mounted on its own".into(),
        ),
        libc::EOVERFLOW => (Kind::Unsupported, "the call graph is deeper than the kernel allows".into(), "lower `max-stack`, or raise kernel.perf_event_max_stack".into()),
        libc::ENODATA => (Kind::Unsupported, "load-latency sampling needs a helper event on this CPU".into(), "lead its group with `mem-loads-aux`".into()),
        libc::ENOSYS => (Kind::System, "`perf_event_open` is not available here".into(), "the kernel may lack CONFIG_PERF_EVENTS, or a sandbox may hide the call".into()),
        _ => (Kind::System, "the call failed".into(), "`dmesg` may say more".into()),
    };
    let mut subject = quote(&event.name());
    let thread_matters = plan.target.tasks().len() > 1 || matches!(kind, Kind::Target | Kind::Ended);
    if thread_matters && let Some(thread) = call.thread {
        subject += &format!(" for thread {thread}");
    }
    if let Some(cpu) = call.cpu {
        subject += &format!(" on CPU {cpu}");
    }
    let message = format!("cannot open {subject}: {cause} ({error})");
    // Drivers refuse a generic event that they lack with ENOENT or with EINVAL, as their tables happen to mark it.
    let is_lacking =
        kind == Kind::Unsupported && event.class() == Class::Generic && !lacks_core_pmu(plan, call);
    let shared_cause = match (is_lacking, plan.events.machine.is_hybrid()) {
        (true, true) => "not every core type has this event here".into(),
        (true, false) => format!("`{}` does not have this event here", event.pmu()),
        (false, _) => cause,
    };
    let refusal = Error::error(kind, message).sharing(&shared_cause).with_help(help).caused_by(error);
    plan.events.point(refusal, call.event)
}

/// The error for a member that opens alone, but not in its group.
pub(super) fn group_refusal(plan: &Plan, call: &Call, error: &io::Error) -> Error {
    let name = quote(&plan.events.view(call.event).name());
    let message = format!("{name} opens alone, but the kernel refuses it in its group ({error})");
    let mut refusal = plan.events.point(Error::error(Kind::Counters, message).caused_by(error), call.event);
    if let Some(reason) = plan.events.check().reason_against(call.event) {
        refusal = refusal.with_help(reason.message());
    }
    refusal.with_help("`evc check --split` makes groups that fit; `:W` lets a group break up")
}
