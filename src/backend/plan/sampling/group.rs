//! Sampling settings that involve a whole group: `:S` and `ratio-to-prev`.

use super::options::Sampling;
use crate::backend::plan::batch::{Batch, Member, set_rate};
use crate::base::attr::Field;
use crate::base::attr::abi::{read, sample};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result};
use crate::compile::class::Class;
use crate::compile::events::EventList;
use crate::compile::ir::{Rate, Resolved};
use crate::compile::syntax::modifiers::Modifier;

/// Leader sampling (`:S`): one member takes the samples, and each sample holds the counts of all members.
pub(super) fn sample_by_one(batch: &mut Batch, list: &EventList) {
    let sampler = sampling_member(batch, list);
    let reads_all = list[batch.members[sampler].event].has(Modifier::SampleRead);
    let is_group = batch.members.len() > 1;
    for (position, member) in batch.members.iter_mut().enumerate() {
        let event = &list[member.event];
        if event.has(Modifier::SampleRead) {
            member.attr.add_bits(Field::SAMPLE_TYPE, sample::READ);
            member.attr.add_bits(Field::READ_FORMAT, if is_group { read::GROUP } else { 0 });
        }
        if reads_all && position != sampler && event.class != Class::Tracer {
            let can_stand_alone = position > 0 && !event.class.is_topdown();
            leave_sampling_to_another(member, event, can_stand_alone);
        }
    }
}

/// The member that samples: the leader or, if that is a tracer, `slots` or `mem-loads-aux`, the first member that can.
fn sampling_member(batch: &Batch, list: &EventList) -> usize {
    let class = |position: usize| list[batch.members[position].event].class;
    if !matches!(class(0), Class::Tracer | Class::Slots | Class::LoadLatencyHelper) {
        return 0;
    }
    (1..batch.members.len()).find(|&position| !class(position).is_topdown()).unwrap_or(0)
}

/// Stops `member` from sampling, unless its own terms give it a period or frequency.
fn leave_sampling_to_another(member: &mut Member, event: &Resolved, can_stand_alone: bool) {
    let value = member.attr.value(Field::PERIOD);
    let own_rate = if member.attr.has(Field::FREQ) { Rate::Frequency(value) } else { Rate::Period(value) };
    member.rate_alone = can_stand_alone.then_some(own_rate);
    set_rate(&mut member.attr, event.setting(|settings| settings.rate).unwrap_or(Rate::Period(0)));
    member.attr.set(Field::WRITE_BACKWARD, false);
    // The kernel takes precision only with a period.
    if !can_stand_alone && !member.attr.has(Field::PERIOD) {
        member.attr.set(Field::PRECISE_IP, 0u8);
    }
}

/// Warns of members that neither take samples nor are read in another's.
pub(super) fn warn_of_idle_members(batch: &Batch, list: &EventList, notes: &mut Notes) {
    let samples = |member: &&Member| member.attr.has(Field::PERIOD);
    let reads = |member: &Member| member.attr.value(Field::SAMPLE_TYPE) & sample::READ != 0;
    if batch.members.iter().filter(samples).any(reads) {
        return;
    }
    for member in batch.members.iter().filter(|member| !samples(member)) {
        let warning =
            Diagnostic::warning(Kind::Term, "with a period or frequency of 0, this takes no samples");
        notes.merge(list.point(warning, member.event));
    }
}

/// `ratio-to-prev`: the event overflows only if it outruns the one before it, which reloads both counters.
pub(super) fn apply_ratios(batch: &mut Batch, list: &EventList, options: &Sampling) -> Result<()> {
    for position in 0..batch.members.len() {
        let id = batch.members[position].event;
        if let Some(ratio) = list[id].setting(|settings| settings.ratio_to_previous) {
            apply_ratio(&mut batch.members[..=position], ratio, list, options)
                .map_err(|error| list.point(error, id))?;
        }
    }
    Ok(())
}

/// Applies `ratio-to-prev` to the last of `members`.
fn apply_ratio(members: &mut [Member], ratio: f64, list: &EventList, options: &Sampling) -> Result<()> {
    let refusal = |message: &str, help: &str| Error::error(Kind::Term, message).with_help(help);
    let position = members.len() as u32 - 1;
    let (previous, own) = match members {
        [.., previous, own] if list[previous.event].pmu.name == list[own.event].pmu.name => (previous, own),
        _ => {
            let message = "`ratio-to-prev` needs an event of the same PMU before it in its group";
            return Err(refusal(message, "write `{instructions,cycles/period=100000,ratio-to-prev=0.5/}`"));
        }
    };
    let pmu = &list[own.event].pmu;
    let Some(mask) = pmu.field("acr_mask")? else {
        let message = format!("`ratio-to-prev` needs auto counter reload, which `{}` lacks", pmu.name);
        return Err(refusal(&message, "drop the term"));
    };
    let periods = periods_in_ratio(&list[previous.event], &list[own.event], ratio, options)
        .ok_or_else(|| refusal("`ratio-to-prev` needs a period", "add a `period` term"))?;

    // Each mask has a bit for each member whose overflow reloads that counter.
    let too_large = || refusal("this group is too large for `ratio-to-prev`", "put the two events first");
    let own_bit = 1u64.checked_shl(position).ok_or_else(too_large)?;
    for (member, period, reloaders) in
        [(previous, periods[0], own_bit), (own, periods[1], own_bit | own_bit >> 1)]
    {
        set_rate(&mut member.attr, Rate::Period((period as u64).max(1)));
        member.attr.add_bits(Field::CONFIGS[mask.word], mask.place(reloaders).ok_or_else(too_large)?);
    }
    Ok(())
}

/// The periods of `previous` and `own`. A period written on `previous` takes precedence.
fn periods_in_ratio(previous: &Resolved, own: &Resolved, ratio: f64, options: &Sampling) -> Option<[f64; 2]> {
    let period = |rate: Option<Rate>| match rate {
        Some(Rate::Period(period)) => Some(period as f64),
        _ => None,
    };
    let written = |event: &Resolved| period(event.setting(|settings| settings.rate));
    match (written(previous), written(own), period(options.rate)) {
        (Some(period), ..) | (None, None, Some(period)) => Some([period, period * ratio]),
        (None, Some(period), _) => Some([period / ratio, period]),
        (None, None, None) => None,
    }
}
