//! Adds `mem-loads-aux`. Some Intel cores give a load's data source only if that event counts in the group, ahead of
//! `mem-loads`, and the kernel refuses `mem-loads` without it.

use std::sync::Arc;

use crate::backend::plan::batch::{Batch, Member, set_rate};
use crate::base::attr::abi::sample;
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Diagnostic, Kind, Notes, Span};
use crate::compile::class::Class;
use crate::compile::events::EventList;
use crate::compile::id::{EventId, MentionId};
use crate::compile::ir::{Added, Form, Mention, Rate, Resolved, Settings};

/// The event codes and umasks.
const MEM_LOADS: u64 = 0x01cd;
const MEM_LOADS_AUX: u64 = 0x8203;

/// Puts a helper into `batch`, and at the end of `list`, if a member needs one and has none before it.
pub(in crate::backend::plan) fn add_helper(batch: &mut Batch, list: &mut EventList, notes: &mut Notes) {
    let is_helper = |member: &Member| list[member.event].class == Class::LoadLatencyHelper;
    let mut unhelped = batch.members.iter().take_while(|member| !is_helper(member));
    let Some(position) = unhelped.position(|member| needs_helper(member, &list[member.event])) else {
        return;
    };
    let loads = &batch.members[position];
    let message =
        "this gets a `mem-loads-aux` before it, because its samples have a data source only behind one";
    notes.merge(list.point(Diagnostic::note(Kind::Regrouped, message), loads.event));

    // The helper keeps the `sample_type`, since perf's tools expect a field in all events or in none.
    let mut helper = Member { event: add_event(list, loads.event), rate_alone: None, ..loads.clone() };
    encode_helper(&mut helper.attr);
    set_rate(&mut helper.attr, Rate::Period(0));
    helper.attr.clear_bits(Field::SAMPLE_TYPE, sample::AUX);
    for field in [Field::AUX_SAMPLE_SIZE, Field::AUX_OUTPUT, Field::AUX_ACTION] {
        helper.attr.set(field, 0u8);
    }
    batch.members.insert(position, helper);
}

fn needs_helper(member: &Member, event: &Resolved) -> bool {
    event.class == Class::Hardware
        && member.attr.config() & 0xffff == MEM_LOADS
        && member.attr.value(Field::SAMPLE_TYPE) & sample::DATA_SRC != 0
        && event.pmu.has_alias("mem-loads-aux")
}

fn encode_helper(attr: &mut Attr) {
    attr.set(Field::CONFIG, MEM_LOADS_AUX);
    attr.set(Field::CONFIG1, 0u8);
    attr.set(Field::PRECISE_IP, 0u8);
}

/// Appends a helper with the PMU, the CPUs and the privilege levels of the event `loads`.
fn add_event(list: &mut EventList, loads: EventId) -> EventId {
    let (id, ir) = (EventId::at(list.ir.events.len()), Arc::make_mut(&mut list.ir));
    let mut helper = Resolved { class: Class::LoadLatencyHelper, measure: None, ..ir[loads].clone() };
    helper.settings =
        helper.settings.map(|own| Settings { cpus: own.cpus.clone(), ..Settings::default() }.into());
    encode_helper(&mut helper.attr);
    helper.stand_alone(id, MentionId::at(ir.mentions.len()));
    let (span, form) = (ir.span_of(loads), Form::Added(Added::LoadLatencyHelper));
    ir.events.push(helper);
    ir.mentions.push(Mention {
        span,
        form,
        slashes: None,
        modifiers: Span::default(),
        group: None,
        parts: 1,
    });
    id
}
