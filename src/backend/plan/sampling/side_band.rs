//! The `dummy` event that reports forks, exits, names and mappings.

use std::sync::Arc;

use super::aux_area::is_intel_pt;
use super::event::identify;
use super::options::Sampling;
use crate::backend::plan::batch::{Batch, Member, set_rate};
use crate::base::attr::abi::{self, kind, sample};
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Result, Span};
use crate::compile::class::Class;
use crate::compile::events::EventList;
use crate::compile::id::{EventId, MentionId};
use crate::compile::ir::{Added, Form, Mention, Rate, Resolved};
use crate::machine::BuiltIn;

/// Adds the side-band event to `list` if the options ask for it, and returns its batch. `others` are the batches whose
/// samples it describes.
///
/// The event opens on all CPUs, because a task can map its code on one CPU and be sampled on another.
pub(in crate::backend::plan) fn add(
    list: &mut EventList,
    options: &Sampling,
    others: &[Batch],
) -> Result<Option<Batch>> {
    if !options.side_band {
        return Ok(None);
    }
    let id = add_event(list)?;
    let mut attr = list[id].attr.clone();
    identify(&mut attr, options);
    set_rate(&mut attr, Rate::Period(1));
    for field in [Field::MMAP, Field::MMAP2, Field::COMM, Field::COMM_EXEC, Field::TASK] {
        attr.set(field, true);
    }
    attr.set(Field::BUILD_ID, options.build_ids);

    let served = || others.iter().flat_map(|batch| &batch.members).map(|member| &member.attr);
    attr.set(Field::INHERIT, served().any(|other| other.has(Field::INHERIT)));
    let maps_data = options.data_addresses || options.extras.data_mappings;
    attr.set(Field::MMAP_DATA, maps_data || served().any(|other| other.has(Field::MMAP_DATA)));
    // A CPU's trace does not say which thread runs, so the decoder needs the context switches.
    let is_traced =
        others.iter().flat_map(|batch| &batch.members).any(|member| is_intel_pt(&list[member.event]));
    attr.set(Field::CONTEXT_SWITCH, options.extras.switch_events || is_traced && !options.per_thread);
    // A reader sorts the records that have a time, which would delay these behind samples that have none.
    if served().any(|other| other.value(Field::SAMPLE_TYPE) & sample::TIME == 0) {
        attr.clear_bits(Field::SAMPLE_TYPE, sample::TIME);
    }
    let cpus = if options.per_thread { None } else { Some(list[id].cpus().clone()) };
    let member = Member { event: id, attr, rate_alone: None, cpus };
    Ok(Some(Batch { members: vec![member], cgroup: None }))
}

/// Appends a `dummy` event, which counts nothing and needs no privilege.
fn add_event(list: &mut EventList) -> Result<EventId> {
    let mut attr = Attr::new(kind::SOFTWARE, [abi::DUMMY, 0, 0, 0, 0]);
    attr.set(Field::EXCLUDE_KERNEL, true);
    attr.set(Field::EXCLUDE_HV, true);
    let id = EventId::at(list.ir.events.len());
    let event = Resolved {
        is_for_own_cpus: false,
        attr,
        pmu: Arc::clone(list.machine.built_in(BuiltIn::Software)?),
        own_cpus: None,
        settings: None,
        measure: None,
        class: Class::Software,
        modifiers: Default::default(),
        default_period: 0,
        counters: Default::default(),
        mention: MentionId::at(list.ir.mentions.len()),
        leader: id,
        whole_group_leader: id,
        rank: 0,
    };
    let end = Span::new(list.text.len(), list.text.len());
    let form = Form::Added(Added::SideBand);
    let ir = Arc::make_mut(&mut list.ir);
    ir.events.push(event);
    ir.mentions.push(Mention { span: end, form, slashes: None, modifiers: end, group: None, parts: 1 });
    Ok(id)
}
