//! The events of a file: their attrs, names and sample ids.

use std::collections::HashMap;

use super::bytes::{Bytes, LONGEST_BODY};
use super::kind;
use crate::backend::plan::Plan;
use crate::backend::sample::Sampler;
use crate::backend::sample::index::{ANY_CPU, IdEntry};
use crate::base::attr::{Attr, Field, abi};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::generic::Generic;
use crate::base::text::printable;
use crate::compile::class::Class;
use crate::compile::events::Event;
use crate::compile::id::EventId;
use crate::compile::ir::Resolved;
use crate::metric::sampled::SampledMetrics;
use crate::profile::format::update;

#[derive(Clone)]
pub(super) struct FileEvent {
    pub id: EventId,
    /// The name of the event as it was opened. After a fallback, that differs from what the user wrote.
    pub name: String,
    pub opened: Attr,
    /// `opened`, in the size that all attrs of the file have.
    pub attr: Vec<u8>,
    /// `attr` for a header without feature sections. See `without_format`.
    pub bare_attr: Vec<u8>,
    pub sample_ids: Vec<u64>,
}

impl FileEvent {
    pub(super) fn id_bytes(&self) -> Bytes {
        Bytes(self.sample_ids.iter().flat_map(|id| id.to_ne_bytes()).collect())
    }
}

/// The events that were opened, in the order of their groups.
pub(super) fn of(sampler: &mut Sampler) -> Result<Vec<FileEvent>> {
    let names = names_after_fallbacks(sampler)?;
    let plan = sampler.plan();
    let mut order: Vec<EventId> = Vec::new();
    let mut attrs: HashMap<EventId, &Attr> = HashMap::new();
    for call in plan.calls() {
        if !attrs.contains_key(&call.event) {
            order.push(call.event);
        }
        // A member may open without its leader on some CPUs. The file shows the attr that it has in the group.
        if call.leader.is_some() || !attrs.contains_key(&call.event) {
            attrs.insert(call.event, &call.attr);
        }
    }
    // Older readers take only the sizes that they know.
    let holds_all = |&size: &usize| attrs.values().all(|attr| resized(attr, size).is_some());
    let size = [128, 136].into_iter().find(holds_all);
    let encode =
        |attr: &Attr| size.and_then(|size| resized(attr, size)).unwrap_or_else(|| attr.as_bytes().to_vec());

    let describe = |id: EventId| {
        let opened = as_probe(attrs[&id], &plan.events[id]);
        FileEvent {
            id,
            name: printable(&name(plan.events.view(id), &opened, names.get(&id))).into_owned(),
            attr: encode(&opened),
            bare_attr: encode(&without_format(&opened)),
            opened,
            sample_ids: Vec::new(),
        }
    };
    let mut events: Vec<FileEvent> = order.into_iter().map(describe).collect();
    add_ids(&mut events, sampler.index());
    Ok(events)
}

/// The names that counts would have, with the `:u` of a fallback.
fn names_after_fallbacks(sampler: &mut Sampler) -> Result<HashMap<EventId, String>> {
    let (counts, mut names) = (sampler.counters().read()?, HashMap::new());
    for part in counts.totals().flat_map(|total| total.parts()) {
        names.entry(part.event().id()).or_insert_with(|| part.name());
    }
    Ok(names)
}

/// The event's name in the file. A clock that replaced `cycles` has the clock's name.
fn name(event: Event<'_>, opened: &Attr, as_counted: Option<&String>) -> String {
    let generic = Generic::from_encoding(opened.type_(), opened.config());
    match generic.filter(|generic| generic.is_clock() && event.class() != Class::Clock) {
        Some(clock) if opened.has(Field::EXCLUDE_KERNEL) => clock.name() + ":u",
        Some(clock) if opened.has(Field::EXCLUDE_USER) => clock.name() + ":k",
        Some(clock) => clock.name(),
        None => as_counted.cloned().unwrap_or_else(|| event.name()),
    }
}

/// Restores the attr of a probe that was opened as a tracepoint, since the tracepoint is gone when the file is read.
fn as_probe(opened: &Attr, event: &Resolved) -> Attr {
    let mut attr = opened.clone();
    if event.site().is_some() {
        for field in [Field::TYPE, Field::CONFIG, Field::CONFIG1, Field::CONFIG2] {
            attr.set(field, event.attr.value(field));
        }
    }
    attr
}

fn resized(attr: &Attr, size: usize) -> Option<Vec<u8>> {
    let mut bytes = vec![0; size];
    attr.copy_to(&mut bytes).ok().map(|()| bytes)
}

/// Disguises a tracepoint as `bpf-output`, whose samples have the same layout. perf refuses a file with a tracepoint
/// but no format for it.
fn without_format(attr: &Attr) -> Attr {
    const BPF_OUTPUT: u64 = 10;
    let mut attr = attr.clone();
    if attr.type_() == abi::kind::TRACEPOINT {
        attr.set(Field::TYPE, abi::kind::SOFTWARE);
        attr.set(Field::CONFIG, BPF_OUTPUT);
    }
    attr
}

pub(super) fn add_ids(events: &mut [FileEvent], index: &[IdEntry]) {
    let places: HashMap<usize, usize> =
        events.iter().enumerate().map(|(place, event)| (event.id.index(), place)).collect();
    for entry in index {
        if let Some(&place) = places.get(&entry.event()) {
            events[place].sample_ids.push(entry.id());
        }
    }
}

/// Adds the `ID_INDEX` records, which give each id's ring, CPU and thread.
pub(super) fn write_id_index(records: &mut Bytes, index: &[IdEntry]) {
    // A record's size has 16 bits.
    for entries in index.chunks(2000) {
        let mut body = Bytes::new();
        body.u64(entries.len() as u64);
        for entry in entries {
            let thread = entry.thread().map_or(u64::MAX, u64::from);
            let cpu = if entry.cpu() == ANY_CPU { u64::MAX } else { entry.cpu().into() };
            body.u64(entry.id()).u64(entry.ring() as u64).u64(cpu).u64(thread);
        }
        records.record(kind::ID_INDEX, 0, &body);
    }
}

/// Adds records that repeat the events' attrs and ids, for a reader of a file that has lost its end.
pub(super) fn write_attrs(records: &mut Bytes, events: &[FileEvent]) {
    for event in events {
        // A record's size has 16 bits.
        for ids in event.id_bytes().0.chunks(8 * 8000) {
            let body =
                Bytes::new().u64(update::ATTR).u64(event.sample_ids[0]).raw(&event.attr).raw(ids).done();
            records.record(kind::EVENT_UPDATE, 0, &body);
        }
    }
}

/// Adds records that repeat the events' names, for a reader that has no feature sections.
pub(super) fn write_names(records: &mut Bytes, events: &[FileEvent]) {
    const LONGEST: usize = 4000;
    for event in events {
        let name = &event.name[..event.name.floor_char_boundary(LONGEST)];
        let body = Bytes::new().u64(update::NAME).u64(event.sample_ids[0]).padded(name, 8).done();
        records.record(kind::EVENT_UPDATE, 0, &body);
    }
}

/// Adds a record for each metric, under the event whose samples hold its counts.
pub(super) fn write_metrics(
    records: &mut Bytes,
    events: &[FileEvent],
    plan: &Plan,
    metrics: &SampledMetrics,
) -> Result<()> {
    for event in events.iter().filter(|event| !plan.events.view(event.id).is_side_band()) {
        for metric in metrics.sampled_by(event.id) {
            let text =
                serde_json::to_string(metric).ok().filter(|text| text.len() as u64 + 24 <= LONGEST_BODY);
            let text = text.ok_or_else(|| {
                Error::error(
                    Kind::Limit,
                    format!("the formula of {} is too long to record", quote(&metric.name)),
                )
            })?;
            let body = Bytes::new().u64(update::METRIC).u64(event.sample_ids[0]).padded(text, 8).done();
            records.record(kind::EVENT_UPDATE, 0, &body);
        }
    }
    Ok(())
}
