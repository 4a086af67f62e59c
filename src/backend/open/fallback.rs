//! Weaker attrs to try when the kernel refuses one. A fallback is kept, and reported, only if it opens.

use crate::backend::plan::Plan;
use crate::backend::plan::batch::Member;
use crate::base::attr::abi::{branch, kind, read, sample};
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Diagnostic, Kind};
use crate::base::generic::Generic;
use crate::compile::ir::Resolved;
use crate::compile::lower::names::{define, own_spelling};
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::pmu::Role;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Step {
    /// Drops what only newer kernels know, and what changes no count and no sample.
    OlderKernel,
    Precision(u8),
    UserOnly,
    /// A generic event in its PMU's own encoding, for a kernel without extended types.
    OwnEncoding(u64),
    /// A generic event without its PMU's type, where its CPUs leave no doubt.
    NoExtendedType,
    NoGuestFilter,
    NoIdleFilter,
    NoFilters,
    /// `:S` without children.
    NoInherit,
}

impl Step {
    fn apply(self, attr: &mut Attr, event: &Resolved) {
        match self {
            Step::OlderKernel => {
                attr.clear_bits(Field::READ_FORMAT, read::LOST);
                attr.clear_bits(Field::BRANCH_SAMPLE_TYPE, branch::HW_INDEX);
            }
            Step::Precision(level) => attr.set(Field::PRECISE_IP, level),
            Step::UserOnly => {
                attr.set(Field::EXCLUDE_KERNEL, true);
                attr.set(Field::EXCLUDE_HV, true);
                attr.set(
                    Field::EXCLUDE_CALLCHAIN_KERNEL,
                    attr.value(Field::SAMPLE_TYPE) & sample::CALLCHAIN != 0,
                );
            }
            Step::OwnEncoding(config) => {
                attr.set(Field::TYPE, event.pmu.kind);
                attr.set(Field::CONFIG, config);
            }
            Step::NoExtendedType => attr.set(Field::CONFIG, attr.config() & 0xffff_ffff),
            Step::NoGuestFilter => [Field::EXCLUDE_HOST, Field::EXCLUDE_GUEST]
                .into_iter()
                .for_each(|field| attr.set(field, false)),
            Step::NoIdleFilter => attr.set(Field::EXCLUDE_IDLE, false),
            Step::NoFilters => Field::EXCLUDES.into_iter().for_each(|field| attr.set(field, false)),
            Step::NoInherit => attr.set(Field::INHERIT, false),
        }
    }

    pub(super) fn report(self, plan: &Plan, event: &Resolved) -> Diagnostic {
        let (warning, note) = (
            |text: &str| Diagnostic::warning(Kind::Fallback, text),
            |text: &str| Diagnostic::note(Kind::Fallback, text),
        );
        let pmu = event.pmu.family();
        match self {
            Step::OlderKernel => note(
                "this kernel is too old to keep a total of lost samples; they are counted from its records",
            ),
            Step::Precision(level) if plan.is_sampling => {
                note(&format!("the most precision that the kernel gives here is level {level}"))
            }
            Step::Precision(_) => {
                note("precision is dropped: the kernel takes it only for sampling, and it changes no count")
            }
            Step::UserOnly => {
                warning("only user space is measured, because this user may not measure the kernel")
                    .with_help(super::explain::permission_help(plan, 1))
            }
            Step::OwnEncoding(_) => {
                note("this kernel cannot name a PMU in a generic event, so the PMU's own encoding is used")
            }
            Step::NoExtendedType => {
                note("this kernel cannot name a PMU in a generic event, so the event's CPUs choose it")
            }
            Step::NoGuestFilter => {
                warning(&format!("`{pmu}` cannot tell guest from host, so both are measured"))
            }
            Step::NoIdleFilter => {
                warning(&format!("`{pmu}` cannot leave out idle time, so that is measured too"))
            }
            Step::NoFilters => {
                warning(&format!("`{pmu}` cannot tell privilege levels apart, so all are measured"))
            }
            Step::NoInherit => {
                warning("children are not sampled, because this kernel cannot read a group in their samples")
            }
        }
    }
}

/// The ways to weaken `member` after `errno`, fewest steps first, with the attr of each.
pub(super) fn candidates(plan: &Plan, member: &Member, errno: i32) -> Vec<(Vec<Step>, Attr)> {
    let (event, attr) = (&plan.events[member.event], &member.attr);
    let is_denied = [libc::EACCES, libc::EPERM].contains(&errno);
    // Each list holds steps that exclude each other. A step that the user's own words rule out is in none.
    let mut choices: Vec<Vec<Step>> = Vec::new();
    if attr.value(Field::READ_FORMAT) & read::LOST != 0 {
        choices.push(vec![Step::OlderKernel]);
    }
    match attr.value(Field::PRECISE_IP) as u8 {
        1.. if !plan.is_sampling => choices.push(vec![Step::Precision(0)]),
        level if event.has(Modifier::MostPrecise) => {
            choices.push((event.modifiers.precise..level).rev().map(Step::Precision).collect())
        }
        _ => {}
    }
    if !attr.has(Field::EXCLUDE_KERNEL) && !attr.has(Field::EXCLUDE_USER) && !event.has(Modifier::Kernel) {
        choices.extend((is_denied || !choices.is_empty()).then(|| vec![Step::UserOnly]));
    }
    if [kind::HARDWARE, kind::CACHE].contains(&attr.type_()) && attr.config() >> 32 != 0 {
        let own = Generic::from_encoding(attr.type_(), attr.config())
            .and_then(|generic| own_spelling(&event.pmu, generic).ok());
        let own = own
            .and_then(|named| define(&event.pmu, &named).ok())
            .map(|definition| Step::OwnEncoding(definition.bits.values[0]));
        choices.push(own.into_iter().chain(member.cpus.is_some().then_some(Step::NoExtendedType)).collect());
    }
    if !is_denied && Field::EXCLUDES.iter().any(|&field| attr.has(field)) {
        choices.extend([vec![Step::NoGuestFilter], vec![Step::NoIdleFilter]]);
        // A core PMU can tell privilege levels apart. If it refuses, that is no reason to measure more.
        choices.extend((event.pmu.role != Role::Core).then(|| vec![Step::NoFilters]));
    }
    if attr.has(Field::INHERIT) && attr.value(Field::SAMPLE_TYPE) & sample::READ != 0 {
        choices.push(vec![Step::NoInherit]);
    }

    let mut all = vec![(Vec::new(), attr.clone())];
    for steps in choices {
        for (earlier, step) in
            (0..all.len()).flat_map(|earlier| steps.iter().map(move |&step| (earlier, step)))
        {
            let (mut taken, mut weaker) = all[earlier].clone();
            taken.push(step);
            step.apply(&mut weaker, event);
            if all.iter().all(|(_, known)| *known != weaker) {
                all.push((taken, weaker));
            }
        }
    }
    all.remove(0);
    // To lose precision or the kernel's samples is worse than to lose several lesser things.
    let loss = |step: &Step| match step {
        Step::Precision(level) => 10 * (3 - u32::from(*level)),
        Step::UserOnly | Step::NoFilters | Step::NoInherit => 100,
        _ => 1,
    };
    all.sort_by_key(|(steps, _)| steps.iter().map(loss).sum::<u32>());
    all
}
