//! The records that hold an Intel PT trace, and those that tell perf's decoder how to read it.

use std::collections::HashMap;

use super::bytes::{Bytes, LONGEST_BODY};
use super::kind;
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::backend::plan::sampling::aux_area::{Reading, is_intel_pt};
use crate::backend::sample::Sampler;
use crate::backend::sample::index::{ANY_CPU, IdEntry};
use crate::base::attr::Field;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result};
use crate::sys;

/// The first call of an Intel PT event in `plan`.
pub(super) fn tracer(plan: &Plan) -> Option<&Call> {
    plan.calls.iter().find(|call| is_intel_pt(&plan.events[call.event]))
}

/// Adds the `TIME_CONV` and `AUXTRACE_INFO` records, if `sampler` has an Intel PT event.
pub(super) fn write_metadata(records: &mut Bytes, sampler: &Sampler, notes: &mut Notes) -> Result<()> {
    const INTEL_PT: u32 = 1;
    let plan = sampler.plan();
    let Some(tracer) = tracer(plan) else { return Ok(()) };
    let pmu = &plan.events[tracer.event].pmu;
    let mask = |term| Ok::<_, Error>(pmu.field(term)?.and_then(|bits| bits.place(bits.max())).unwrap_or(0));
    let (conversion, is_per_cpu) = (sampler.time_conversion(), tracer.cpu.is_some());
    if is_per_cpu && (conversion.is_none() || tracer.attr.config() & mask("tsc")? == 0) {
        let message = "this trace has no times that match the kernel's, so perf cannot tell which thread ran";
        let help = "add `--per-thread`; times need the `tsc` term, a stable clock, and no `-k`";
        notes.add(|| {
            plan.events.point(Diagnostic::warning(Kind::Partial, message).with_help(help), tracer.event)
        });
    }

    let time = conversion.unwrap_or_default();
    let scale = Bytes::new().u64(time.shift.into()).u64(time.multiplier.into()).u64(time.zero).done();
    if conversion.is_some() {
        // The rest is for clocks of fewer than 64 bits, but for a flag that says that `zero` is valid.
        records.record(kind::TIME_CONV, 0, scale.clone().u64(0).u64(0).aligned(&[1]));
    }

    let [numerator, denominator] = sys::tsc::crystal_ratio();
    let base_ratio = pmu.file("max_nonturbo_ratio").and_then(|ratio| ratio.parse().ok());
    let is_snapshot = matches!(plan.aux_area.reading, Reading::Snapshots(_));
    let filter = plan.address_filter()?.unwrap_or_default();
    let mut info = Bytes::new();
    info.u32(INTEL_PT).u32(0).u64(pmu.kind.into()).raw(&scale.0).u64(conversion.is_some().into());
    info.u64(mask("tsc")?).u64(mask("noretcomp")?);
    info.u64(kind_of_switches(plan, is_per_cpu)).u64(is_snapshot.into()).u64(is_per_cpu.into());
    info.u64(mask("mtc")?).u64(mask("mtc_period")?).u64(numerator.into()).u64(denominator.into());
    info.u64(mask("cyc")?).u64(base_ratio.unwrap_or(0)).u64(filter.len() as u64);
    if !filter.is_empty() {
        info.padded(&filter, 8);
    }
    if info.u64(pmu.capability("event_trace").unwrap_or(0)).len() > LONGEST_BODY {
        return Err(Error::error(Kind::Limit, "the address filter is too long for the file"));
    }
    records.record(kind::AUXTRACE_INFO, 0, &info);
    Ok(())
}

/// The decoder's number for the records that tell it which thread runs on a CPU.
fn kind_of_switches(plan: &Plan, is_per_cpu: bool) -> u64 {
    const NONE: u64 = 0;
    const OF_TASKS: u64 = 2;
    const OF_CPUS: u64 = 3;
    match plan.calls.iter().find(|call| is_per_cpu && call.attr.has(Field::CONTEXT_SWITCH)) {
        None => NONE,
        Some(call) if call.thread.is_some() => OF_TASKS,
        Some(_) => OF_CPUS,
    }
}

/// Writes `AUXTRACE` records. A reader joins those of one queue into one trace.
#[derive(Default)]
pub(super) struct TraceQueues {
    /// How many bytes of trace each queue has had.
    lengths: HashMap<u32, u64>,
}

impl TraceQueues {
    /// Adds a record, and after it `trace`, which the record does not count in its size.
    pub(super) fn write(&mut self, records: &mut Bytes, tracer: &IdEntry, trace: &[u8]) {
        // Rings are numbered anew when a CPU comes back, so a CPU's queue goes by the CPU.
        let queue = if tracer.cpu() == ANY_CPU { tracer.ring() as u32 } else { tracer.cpu() };
        let length = self.lengths.entry(queue).or_default();
        let mut body = Bytes::new();
        // A packet has only the low 56 bits of the time. The decoder takes the others from the time of this record.
        body.u64(trace.len().next_multiple_of(8) as u64).u64(*length).u64(sys::tsc::now());
        body.u32(queue).u32(tracer.thread().unwrap_or(u32::MAX)).u32(tracer.cpu()).u32(0);
        records.record(kind::AUXTRACE, 0, &body).aligned(trace);
        *length += trace.len() as u64;
    }
}
