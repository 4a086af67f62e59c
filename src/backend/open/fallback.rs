//! Weaker attrs to try when the kernel refuses one. A fallback is kept, and reported, only if it opens.

use super::own_encoding;
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Member;
use crate::base::attr::abi::{branch, kind, read, sample};
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Diagnostic, Kind};
use crate::base::generic::Generic;
use crate::base::sorting;
use crate::compile::ir::Resolved;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::pmu::Role;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fallback {
    /// Drops `PERF_FORMAT_LOST` and the branch index, which older kernels lack. No count or sample changes.
    OlderKernel,
    /// Also drops what kernels before 5.12 lack: build ids in mmap records, and `PERF_SAMPLE_WEIGHT_STRUCT`.
    MuchOlderKernel,
    Precision(u8),
    UserOnly,
    /// A generic event in its PMU's own encoding, for a kernel without extended types.
    OwnEncoding(u64),
    /// A generic event without its PMU's type, when its CPUs already select the PMU.
    NoExtendedType,
    NoGuestFilter,
    /// Sets `exclude_guest`, which Apple's PMU needs, as does a host that passes its PMU through to guests.
    HostOnly,
    NoIdleFilter,
    NoFilters,
    /// Clears `inherit`, for kernels that refuse it with `:S`.
    NoInherit,
    /// This clock in place of `cycles`.
    Clock(Generic),
}

impl Fallback {
    pub(super) fn apply(self, attr: &mut Attr, event: &Resolved) {
        match self {
            Fallback::OlderKernel => {
                attr.clear_bits(Field::READ_FORMAT, read::LOST);
                attr.clear_bits(Field::BRANCH_SAMPLE_TYPE, branch::HW_INDEX);
            }
            Fallback::MuchOlderKernel => {
                Fallback::OlderKernel.apply(attr, event);
                attr.set(Field::BUILD_ID, false);
                if attr.value(Field::SAMPLE_TYPE) & sample::WEIGHT_STRUCT != 0 {
                    attr.clear_bits(Field::SAMPLE_TYPE, sample::WEIGHT_STRUCT);
                    attr.add_bits(Field::SAMPLE_TYPE, sample::WEIGHT);
                }
            }
            Fallback::Precision(level) => attr.set(Field::PRECISE_IP, level),
            Fallback::UserOnly => {
                attr.set(Field::EXCLUDE_KERNEL, true);
                attr.set(Field::EXCLUDE_HV, true);
                let has_call_chain = attr.value(Field::SAMPLE_TYPE) & sample::CALLCHAIN != 0;
                attr.set(Field::EXCLUDE_CALLCHAIN_KERNEL, has_call_chain);
            }
            Fallback::OwnEncoding(config) => {
                attr.set(Field::TYPE, event.pmu.kind);
                attr.set(Field::CONFIG, config);
            }
            Fallback::NoExtendedType => attr.set(Field::CONFIG, attr.config() & 0xffff_ffff),
            Fallback::NoGuestFilter => [Field::EXCLUDE_HOST, Field::EXCLUDE_GUEST]
                .into_iter()
                .for_each(|field| attr.set(field, false)),
            Fallback::HostOnly => attr.set(Field::EXCLUDE_GUEST, true),
            Fallback::NoIdleFilter => attr.set(Field::EXCLUDE_IDLE, false),
            Fallback::NoFilters => Field::EXCLUDES.into_iter().for_each(|field| attr.set(field, false)),
            Fallback::NoInherit => attr.set(Field::INHERIT, false),
            Fallback::Clock(clock) => {
                attr.set(Field::TYPE, clock.kind);
                attr.set(Field::CONFIG, clock.config);
                attr.set(Field::PRECISE_IP, 0u8);
            }
        }
    }

    /// The cost by which candidates are ordered. Losing precision or kernel samples outweighs several small losses.
    fn loss(self) -> u32 {
        match self {
            Fallback::Precision(level) => 10 * (3 - u32::from(level)),
            Fallback::UserOnly | Fallback::NoFilters | Fallback::NoInherit | Fallback::Clock(_) => 100,
            Fallback::HostOnly => 50,
            Fallback::MuchOlderKernel => 2,
            _ => 1,
        }
    }

    pub(super) fn report(self, plan: &Plan, event: &Resolved) -> Diagnostic {
        let warning = |text: &str| Diagnostic::warning(Kind::Fallback, text);
        let note = |text: &str| Diagnostic::note(Kind::Fallback, text);
        let pmu = event.pmu.family();
        match self {
            Fallback::OlderKernel | Fallback::MuchOlderKernel => note(
                "this kernel is too old to keep a total of lost samples; they are counted from its records",
            ),
            Fallback::Precision(level) if plan.is_sampling => {
                note(&format!("the most precision that the kernel gives here is level {level}"))
            }
            Fallback::Precision(_) => {
                note("precision is dropped: the kernel takes it only for sampling, and it changes no count")
            }
            Fallback::UserOnly => {
                warning("only user space is measured, because this user may not measure the kernel")
                    .with_help(super::permission::help_for_kernel(plan))
            }
            Fallback::OwnEncoding(_) => {
                note("this kernel cannot name a PMU in a generic event, so the PMU's own encoding is used")
            }
            Fallback::NoExtendedType => {
                note("this kernel cannot name a PMU in a generic event, so the event's CPUs choose it")
            }
            Fallback::NoGuestFilter => {
                warning(&format!("`{pmu}` cannot tell guest from host, so both are measured"))
            }
            Fallback::HostOnly => warning(&format!(
                "`{pmu}` cannot measure virtual machines here, so only the host is measured"
            )),
            Fallback::Clock(clock) => warning(&format!(
                "this machine cannot sample cycles, so `{}` is sampled instead",
                clock.name()
            ))
            .with_help("most virtual machines hide the hardware counters; a period now counts nanoseconds"),
            Fallback::NoIdleFilter => {
                warning(&format!("`{pmu}` cannot leave out idle time, so that is measured too"))
            }
            Fallback::NoFilters => {
                warning(&format!("`{pmu}` cannot tell privilege levels apart, so all are measured"))
            }
            Fallback::NoInherit => {
                warning("new threads and children are not sampled, because this kernel cannot read a group in their samples")
                    .with_help("Linux 6.12 can; here, sample whole CPUs (`-a`), or attach with `-p` once the threads run")
            }
        }
    }
}

/// A weaker attr, and the fallbacks that were applied to get it.
#[derive(Clone)]
pub(super) struct Candidate {
    pub steps: Vec<Fallback>,
    pub attr: Attr,
}

pub(super) fn is_denial(errno: i32) -> bool {
    [libc::EACCES, libc::EPERM].contains(&errno)
}

/// The ways to weaken `member` after `errno`, with the least loss first.
pub(super) fn candidates(plan: &Plan, member: &Member, errno: i32) -> Vec<Candidate> {
    let event = &plan.events[member.event];
    let mut all = vec![Candidate { steps: Vec::new(), attr: member.attr.clone() }];
    for choice in choices(plan, member, errno) {
        for earlier in all.clone() {
            for &step in &choice {
                let mut weaker = earlier.clone();
                weaker.steps.push(step);
                step.apply(&mut weaker.attr, event);
                if all.iter().all(|known| known.attr != weaker.attr) {
                    all.push(weaker);
                }
            }
        }
    }
    all.remove(0);
    sorting::sort_by_key(&mut all, |candidate| candidate.steps.iter().map(|step| step.loss()).sum::<u32>());
    all
}

/// Lists of alternatives, of which a candidate takes at most one each. The event's modifiers may rule some out.
fn choices(plan: &Plan, member: &Member, errno: i32) -> Vec<Vec<Fallback>> {
    let (event, attr) = (&plan.events[member.event], &member.attr);
    let is_core = event.pmu.role == Role::Core;
    let mut choices = Vec::new();
    let mut offer = |is_possible: bool, steps: Vec<Fallback>| choices.extend(is_possible.then_some(steps));

    let has_lost_total = attr.value(Field::READ_FORMAT) & read::LOST != 0;
    offer(has_lost_total, vec![Fallback::OlderKernel, Fallback::MuchOlderKernel]);
    let precisions = lower_precisions(plan, member);
    // The kernel validates an attr before it checks privileges, so another error may hide a denial.
    let may_be_denied = is_denial(errno) || has_lost_total || !precisions.is_empty();
    offer(true, precisions.into_iter().map(Fallback::Precision).collect());
    let has_levels =
        attr.has(Field::EXCLUDE_KERNEL) || attr.has(Field::EXCLUDE_USER) || event.has(Modifier::Kernel);
    offer(may_be_denied && !has_levels, vec![Fallback::UserOnly]);
    offer(true, without_extended_type(member, event));
    let has_guest_filter = attr.has(Field::EXCLUDE_HOST) || attr.has(Field::EXCLUDE_GUEST);
    offer(is_core && !has_guest_filter && !event.has(Modifier::Guest), vec![Fallback::HostOnly]);
    if !is_denial(errno) {
        offer(has_guest_filter, vec![Fallback::NoGuestFilter]);
        offer(attr.has(Field::EXCLUDE_IDLE), vec![Fallback::NoIdleFilter]);
        // A core PMU can tell privilege levels apart. If it refuses, that is no reason to measure more.
        offer(!is_core && Field::EXCLUDES.iter().any(|&field| attr.has(field)), vec![Fallback::NoFilters]);
    }
    let reads_in_samples = attr.value(Field::SAMPLE_TYPE) & sample::READ != 0;
    offer(attr.has(Field::INHERIT) && reads_in_samples, vec![Fallback::NoInherit]);
    choices
}

/// The levels of precision that `member` may fall to, highest first.
pub(super) fn lower_precisions(plan: &Plan, member: &Member) -> Vec<u8> {
    let event = &plan.events[member.event];
    match member.attr.value(Field::PRECISE_IP) as u8 {
        1.. if !plan.is_sampling => vec![0],
        level if event.has(Modifier::MostPrecise) => (event.modifiers.precise..level).rev().collect(),
        _ => Vec::new(),
    }
}

fn without_extended_type(member: &Member, event: &Resolved) -> Vec<Fallback> {
    let attr = &member.attr;
    if ![kind::HARDWARE, kind::CACHE].contains(&attr.type_()) || attr.config() >> 32 == 0 {
        return Vec::new();
    }
    let generic = Generic::from_encoding(attr.type_(), attr.config());
    let own = generic.and_then(|generic| own_encoding::config(&event.pmu, generic));
    let mut steps = Vec::from_iter(own.map(Fallback::OwnEncoding));
    if member.cpus.is_some() {
        steps.push(Fallback::NoExtendedType);
    }
    steps
}

/// The clock to sample instead, if `attr` samples `cycles` and `errno` says that the machine cannot.
pub(super) fn clock(plan: &Plan, attr: &Attr, errno: i32) -> Option<Fallback> {
    let is_cycles = Generic::from_encoding(attr.type_(), attr.config()) == Some(Generic::CYCLES);
    // EOPNOTSUPP is the answer both of a PMU without an interrupt, and of one without precision.
    let is_hopeless = [libc::ENOENT, libc::ENODEV, libc::ENXIO].contains(&errno)
        || errno == libc::EOPNOTSUPP && !attr.has(Field::PRECISE_IP);
    let is_allowed = plan.is_sampling && plan.events.machine.assumes_core_pmu();
    let clock = if plan.target.is_system() { Generic::CPU_CLOCK } else { Generic::TASK_CLOCK };
    let can_replace = is_allowed && is_cycles && is_hopeless && !attr.has(Field::BRANCH_SAMPLE_TYPE);
    if can_replace { Some(Fallback::Clock(clock)) } else { None }
}
