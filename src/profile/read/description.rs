//! What a recording says of its events and its programs. A file has most of it in sections, and a pipe in records.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use byteorder::NativeEndian;
use linux_perf_event_reader::{
    AttrFlags, Endianness, PerfEventAttr, RawData, RecordParseInfo, RecordType, SamplingPolicy, get_record_id,
};

use super::container::RawRecord;
use super::{Fields, Map};
use crate::base::attr::abi;
use crate::base::generic::Generic;
use crate::metric::portable::PortableMetric;
use crate::profile::build_id::BuildId;
use crate::profile::format::{feature, kind, misc, update};

pub(super) struct RecordedEvent {
    pub name: String,
    pub layout: RecordParseInfo,
    /// The attr's `read_format`. `layout` lacks the newer bits.
    pub read_format: u64,
    /// The period of a sample that does not state one.
    pub period: u64,
    pub is_inherited: bool,
    pub excludes_kernel: bool,
    /// Whether it happens only in the kernel's scheduler, and yet excludes the kernel.
    pub cannot_fire: bool,
    /// Whether the callers in user space are in a copy of the stack or in branches, and not in the call graph.
    pub lacks_user_frames: bool,
    /// The metrics whose counts are in its samples.
    pub metrics: Vec<PortableMetric>,
}

#[derive(Default)]
pub(super) struct Description {
    pub events: Vec<RecordedEvent>,
    /// The position in `events` of each sample id.
    ids: Map<u64, usize>,
    /// perf's table of build ids. `None` for a path that has had several.
    build_ids: Map<PathBuf, Option<BuildId>>,
    /// The ids of counters that are of a whole CPU, and so not of each thread, whatever the attr says.
    cpu_wide_ids: foldhash::HashSet<u64>,
    pub os_release: Option<String>,
    pub has_trace: bool,
    /// Whether a metric is in a form that this version does not know.
    pub has_unknown_metric: bool,
}

impl Description {
    /// Adds an event, or more ids to the event that has the first of `ids`.
    pub(super) fn add_event(&mut self, attr: &[u8], ids: impl Iterator<Item = u64> + Clone) -> Option<()> {
        let known = ids.clone().next().and_then(|id| self.event_of(id));
        if known.is_none() {
            self.events.push(RecordedEvent::new(attr)?);
        }
        self.ids.extend(ids.map(|id| (id, known.unwrap_or(self.events.len() - 1))));
        Some(())
    }

    pub(super) fn event_of(&self, id: u64) -> Option<usize> {
        self.ids.get(&id).copied()
    }

    /// The event that wrote one of the kernel's records, and the record's id.
    pub(super) fn source_of(&self, record: RawRecord<'_>) -> Option<(usize, u64)> {
        // All events of a file have their id in the same place.
        let place = &self.events.first()?.layout.id_parse_info;
        let id = get_record_id::<NativeEndian>(RecordType(record.kind), RawData::Single(record.body), place)
            .unwrap_or(0);
        // What perf writes for a process that already runs has the id 0, and the layout of the first event.
        let is_of_first = self.events.len() == 1 || record.kind != kind::SAMPLE;
        Some((self.event_of(id).or(is_of_first.then_some(0))?, id))
    }

    /// Whether the counts in the samples of `id` are each thread's own, and not one total.
    pub(super) fn counts_each_thread(&self, event: usize, id: u64) -> bool {
        self.events[event].is_inherited && !self.cpu_wide_ids.contains(&id)
    }

    pub(super) fn build_id_of(&self, path: &Path) -> Option<BuildId> {
        *self.build_ids.get(path)?
    }

    /// Passes over a section that is damaged, or of no use here.
    pub(super) fn add_feature(&mut self, number: u64, mut section: Fields<'_>) -> Option<()> {
        match u8::try_from(number).ok()? {
            feature::BUILD_IDS => loop {
                self.add_build_id(RawRecord::split_off(&mut section.0).ok()??);
            },
            feature::OS_RELEASE => self.os_release = section.string(),
            feature::EVENT_NAMES => {
                let (count, attr_bytes) = (section.u32()?, section.u32()?);
                for position in 0..count as usize {
                    let (_attr, ids) = (section.bytes(attr_bytes as usize)?, section.u32()?);
                    let name = section.string()?;
                    let first_id = Fields(section.bytes((ids as usize).checked_mul(8)?)?).u64();
                    let event = first_id.map_or(Some(position), |id| self.event_of(id))?;
                    self.events.get_mut(event)?.name = name;
                }
            }
            _ => {}
        }
        Some(())
    }

    /// Takes in one of the records that the recorder, and not the kernel, writes.
    pub(super) fn add_record(&mut self, record: RawRecord<'_>) -> Option<()> {
        let mut body = Fields(record.body);
        match record.kind {
            kind::HEADER_ATTR => self.add_event(attr_in(&mut body)?, body.words())?,
            kind::HEADER_FEATURE => self.add_feature(body.u64()?, body)?,
            kind::HEADER_BUILD_ID => self.add_build_id(record)?,
            kind::EVENT_UPDATE => self.update(body.u64()?, body.u64()?, body)?,
            kind::AUXTRACE_INFO => self.has_trace = true,
            kind::ID_INDEX => {
                for _ in 0..body.u64()? {
                    let (id, _ring_and_cpu, thread) = (body.u64()?, body.bytes(16)?, body.u64()?);
                    self.cpu_wide_ids.extend((thread == u64::MAX).then_some(id));
                }
            }
            _ => {}
        }
        Some(())
    }

    fn update(&mut self, what: u64, id: u64, mut body: Fields<'_>) -> Option<()> {
        if what == update::ATTR {
            return self.add_event(attr_in(&mut body)?, [id].into_iter().chain(body.words()));
        }
        let position = self.event_of(id)?;
        let event = &mut self.events[position];
        match what {
            update::NAME => event.name = String::from_utf8_lossy(body.text()).into_owned(),
            update::METRIC => match serde_json::from_slice(body.text()) {
                Ok(metric) => event.metrics.push(metric),
                Err(_) => self.has_unknown_metric = true,
            },
            _ => {}
        }
        Some(())
    }

    fn add_build_id(&mut self, record: RawRecord<'_>) -> Option<()> {
        let mut body = Fields(record.body);
        let (_process, field) = (body.u32()?, body.bytes(24)?);
        let length = if record.misc & misc::HAS_ID_LENGTH != 0 { field[20].into() } else { 20 };
        let id = BuildId::new(field.get(..length)?)?;
        let known = self.build_ids.entry(OsStr::from_bytes(body.text()).into()).or_insert(Some(id));
        known.take_if(|other| *other != id);
        Some(())
    }
}

/// Takes an attr, which states its own size.
fn attr_in<'a>(body: &mut Fields<'a>) -> Option<&'a [u8]> {
    let size = Fields(body.0.get(4..)?).u32()?;
    body.bytes(size as usize)
}

impl RecordedEvent {
    fn new(bytes: &[u8]) -> Option<RecordedEvent> {
        let (attr, _) = PerfEventAttr::parse::<_, NativeEndian>(bytes).ok()?;
        let mut fields = Fields(bytes);
        let (kind, _size, config) = (fields.u32()?, fields.u32()?, fields.u64()?);
        let (_period_and_sample_type, read_format) = (fields.bytes(16)?, fields.u64()?);
        let generic = Generic::from_encoding(kind, config);
        Some(RecordedEvent {
            name: generic
                .map_or_else(|| format!("event {config:#x} of type {kind}"), |generic| generic.name()),
            layout: RecordParseInfo::new(&attr, Endianness::NATIVE),
            read_format,
            period: match attr.sampling_policy {
                SamplingPolicy::Period(period) => period.get(),
                _ => 1,
            },
            is_inherited: attr.flags.contains(AttrFlags::INHERIT),
            excludes_kernel: attr.flags.contains(AttrFlags::EXCLUDE_KERNEL),
            cannot_fire: attr.flags.contains(AttrFlags::EXCLUDE_KERNEL)
                && kind == abi::kind::SOFTWARE
                && abi::SCHEDULER_EVENTS.contains(&config),
            lacks_user_frames: attr.flags.contains(AttrFlags::EXCLUDE_CALLCHAIN_USER),
            metrics: Vec::new(),
        })
    }
}
