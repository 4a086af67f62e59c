//! Sets the sampling fields of one event, from its terms and the options.

use super::options::Sampling;
use super::{call_graph, registers};
use crate::backend::plan::batch::{Member, set_rate};
use crate::base::arch::Arch;
use crate::base::attr::abi::{read, sample};
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result};
use crate::compile::class::Class;
use crate::compile::events::EventList;
use crate::compile::ir::{Rate, Resolved};
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::Machine;
use crate::machine::pmu::Role;

const DEFAULT_FREQUENCY: u64 = 4000;

pub(super) fn fill(
    member: &mut Member,
    list: &EventList,
    options: &Sampling,
    notes: &mut Notes,
) -> Result<()> {
    let (event, attr) = (&list[member.event], &mut member.attr);
    identify(attr, options);
    let (rate, rate_warning) = within_limit(rate(event, options)?, &list.machine);
    set_rate(attr, rate);
    attr.add_bits(Field::SAMPLE_TYPE, extra_fields(event, options, &list.machine));
    if event.has(Modifier::MostPrecise) {
        attr.set(Field::PRECISE_IP, 3u8);
    }
    if event.setting(|settings| settings.time) == Some(false) {
        attr.clear_bits(Field::SAMPLE_TYPE, sample::TIME);
    }
    attr.set(Field::WRITE_BACKWARD, event.setting(|settings| settings.overwrite) == Some(true));
    record_branches(attr, event, options);
    let graph_warning = call_graph::fill(attr, event, options, &list.machine)?;
    if event.class != Class::Tracer {
        registers::fill(attr, options, &list.machine)?;
    }
    for warning in rate_warning.into_iter().chain(graph_warning) {
        notes.merge(list.point(warning, member.event));
    }
    Ok(())
}

/// Sets the fields that every record needs, so that a reader can find its event and sort it by time.
pub(super) fn identify(attr: &mut Attr, options: &Sampling) {
    let common = sample::IDENTIFIER | sample::IP | sample::TID | sample::TIME | sample::CPU;
    attr.add_bits(Field::SAMPLE_TYPE, common);
    attr.add_bits(Field::READ_FORMAT, read::TIMES | read::ID | read::LOST);
    attr.set(Field::SAMPLE_ID_ALL, true);
    if let Some(clock) = options.clock {
        attr.set(Field::USE_CLOCKID, true);
        attr.set(Field::CLOCKID, clock.cast_unsigned());
    }
}

fn rate(event: &Resolved, options: &Sampling) -> Result<Rate> {
    let option = match options.rate {
        // A tracer has no frequency.
        Some(Rate::Frequency(_)) if event.class == Class::Tracer => None,
        Some(Rate::Period(0) | Rate::Frequency(0)) => {
            let error = Error::error(Kind::Term, "a period or frequency of 0 takes no samples");
            return Err(error.with_help("give one above 0"));
        }
        option => option,
    };
    let default = || match event.class {
        Class::Tracer => Rate::Period(event.pmu.capability("min_interval").unwrap_or(1)),
        Class::Tracepoint | Class::Breakpoint | Class::Probe => Rate::Period(1),
        _ if event.default_period != 0 => Rate::Period(event.default_period.into()),
        _ => Rate::Frequency(DEFAULT_FREQUENCY),
    };
    Ok(event.setting(|settings| settings.rate).or(option).unwrap_or_else(default))
}

/// `rate`, or the kernel's highest frequency with a warning.
fn within_limit(rate: Rate, machine: &Machine) -> (Rate, Option<Diagnostic>) {
    let Rate::Frequency(wanted) = rate else { return (rate, None) };
    match machine.platform().setting("perf_event_max_sample_rate").map(u64::try_from) {
        Some(Ok(most)) if most < wanted => {
            let message = format!("sampling at {most} Hz, not {wanted}, because the kernel allows no more");
            let warning = Diagnostic::warning(Kind::Fallback, message);
            (Rate::Frequency(most), Some(warning.with_help("raise kernel.perf_event_max_sample_rate")))
        }
        _ => (rate, None),
    }
}

fn extra_fields(event: &Resolved, options: &Sampling, machine: &Machine) -> u64 {
    let mut fields = options.fields;
    if event.class == Class::Tracepoint {
        fields |= sample::RAW;
    }
    // With the period in its samples, any other event would ignore a fixed one. Readers then take it from the attr.
    if options.extras.periods && (event.class == Class::Clock || event.pmu.role != Role::Software) {
        fields |= sample::PERIOD;
    }
    if options.data_addresses {
        fields |= sample::ADDR | sample::DATA_SRC;
    }
    if options.weights && fields & (sample::WEIGHT | sample::WEIGHT_STRUCT) == 0 {
        // These architectures report several latencies for each sample.
        let has_several = matches!(machine.architecture(), Arch::X86_64 | Arch::X86_32 | Arch::PowerPc);
        fields |= if has_several { sample::WEIGHT_STRUCT } else { sample::WEIGHT };
    }
    fields
}

fn record_branches(attr: &mut Attr, event: &Resolved, options: &Sampling) {
    let option = if event.class == Class::Tracer { None } else { options.branches.map(|filter| filter.0) };
    if let Some(branches @ 1..) = event.setting(|settings| settings.branches).or(option) {
        attr.add_bits(Field::SAMPLE_TYPE, sample::BRANCH_STACK);
        attr.set(Field::BRANCH_SAMPLE_TYPE, branches);
    }
}
