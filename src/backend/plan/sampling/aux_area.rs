//! Decides how large a tracer's AUX area is, and how it is read.
//!
//! The size belongs to the plan because the attr depends on it. With the kernel's default `aux_watermark` of half the
//! area, Intel PT stops at each turn of the area, however fast the reader is.

use super::options::Sampling;
use crate::backend::plan::batch::Batch;
use crate::base::attr::Field;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::compile::class::Class;
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::compile::ir::Resolved;
use crate::machine::Machine;
use crate::sys;

const LARGE: usize = 4 << 20;
/// What fits beside a ring buffer of 256 KiB into the default of `kernel.perf_event_mlock_kb`.
const SMALL: usize = 128 << 10;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct AuxArea {
    /// A power of two. With `None`, the area is as large as its ring buffer.
    pub size: Option<usize>,
    /// Whether the user chose the size, so that it may not change.
    pub is_fixed: bool,
    pub reading: Reading,
}

/// How a trace leaves its area.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Reading {
    /// The reader takes all of it, and the tracer stops if the area is full.
    #[default]
    Whole,
    /// The tracer overwrites the area, and the reader takes the last so many bytes on request.
    Snapshots(usize),
    /// The tracer overwrites the area, and the kernel copies its end into samples.
    InSamples,
}

pub(crate) fn is_intel_pt(event: &Resolved) -> bool {
    event.class == Class::Tracer && event.pmu.name == "intel_pt"
}

/// Sizes the area, and sets the fields of Intel PT that depend on it.
pub(in crate::backend::plan) fn arrange(
    batches: &mut [Batch],
    list: &EventList,
    options: &Sampling,
) -> Result<AuxArea> {
    let members = || batches.iter().flat_map(|batch| &batch.members);
    let has_intel_pt = members().any(|member| is_intel_pt(&list[member.event]));
    let sample_size = members().map(|member| member.attr.value(Field::AUX_SAMPLE_SIZE)).max().unwrap_or(0);
    let reading = reading(options, sample_size > 0, has_intel_pt)?;
    let (least, default) = match reading {
        Reading::Whole => (2 * sys::page_size(), None),
        Reading::Snapshots(_) => (sys::page_size(), options.extras.snapshot_size),
        Reading::InSamples => (sys::page_size().max(sample_size as usize), Some(0)),
    };
    let default = default.or_else(|| has_intel_pt.then(|| default_size(&list.machine)));
    let size = options.trace_area.or(default).map(|size| rounded(size.max(least))).transpose()?;

    for tracer in batches.iter_mut().flat_map(|batch| &mut batch.members) {
        let event = &list[tracer.event];
        match (reading, size) {
            _ if !is_intel_pt(event) => {}
            (Reading::Whole, Some(size)) => tracer.attr.set(Field::AUX_WATERMARK, size as u64 / 4),
            // Decoding starts at a PSB packet, so each sample needs one. The shortest period is 2 KiB.
            (Reading::InSamples, _) if !has_written_psb_period(list, tracer.event) => {
                if let Some(bits) = event.pmu.field("psb_period")? {
                    tracer.attr.clear_bits(Field::CONFIGS[bits.word], bits.place(bits.max()).unwrap_or(0));
                }
            }
            _ => {}
        }
    }
    Ok(AuxArea { size, is_fixed: options.trace_area.is_some() || reading == Reading::InSamples, reading })
}

fn reading(options: &Sampling, has_aux_samples: bool, has_intel_pt: bool) -> Result<Reading> {
    let refusal = |message, help| Err(Error::error(Kind::Unsupported, message).with_help(help));
    match (options.trace_snapshots, has_aux_samples) {
        (true, _) if !has_intel_pt => refusal("snapshots need an Intel PT trace", "add `-e intel_pt//u`"),
        (true, true) => {
            refusal("a trace goes either to snapshots or into samples", "drop `-S` or `--aux-sample`")
        }
        (true, false) => Ok(Reading::Snapshots(options.extras.snapshot_size.unwrap_or(usize::MAX))),
        (false, true) => Ok(Reading::InSamples),
        (false, false) => Ok(Reading::Whole),
    }
}

fn default_size(machine: &Machine) -> usize {
    let is_unlimited = !machine.is_live()
        || sys::can_lock_freely()
        || machine.platform().setting("perf_event_paranoid") == Some(-1);
    if is_unlimited { LARGE } else { SMALL }
}

fn rounded(size: usize) -> Result<usize> {
    let size = size.checked_next_power_of_two().filter(|&size| size <= 1 << 30);
    size.ok_or_else(|| Error::error(Kind::Limit, "an AUX area may have 1 GiB at most"))
}

fn has_written_psb_period(list: &EventList, tracer: EventId) -> bool {
    let terms = list.ir.mention_of(&list[tracer]).slashes.map_or("", |span| span.of(&list.text));
    terms.split(['/', ',', '=']).any(|word| ["psb_period", "config"].contains(&word.trim()))
}
