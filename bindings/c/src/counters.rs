//! Open events.

use std::mem::MaybeUninit;
use std::ptr::NonNull;

use evc::for_c::{ArrayMeter, RawReading};
use evc::{Aggregation, Measurement, PmuRows, Target};

use crate::boundary::{free, given, guard, make, Flags, Result};
use crate::counts::{evc_counts, evc_state};
use crate::error::evc_error;
use crate::events::evc_events;
use crate::own_thread::OwnThread;
use crate::target::evc_target;

/// A fallback is an error, and so is a read with a count or a metric that is not exact.
pub const EVC_OPEN_STRICT: u32 = 1 << 16;
/// Each event and metric has a count for each CPU.
pub const EVC_OPEN_BY_CPU: u32 = 1 << 17;
/// On a hybrid machine, each event has a count for each core type.
pub const EVC_OPEN_BY_CORE_TYPE: u32 = 1 << 18;
/// `evc_counters_read_into` makes no system call where the kernel allows that. The target is `evc_target_thread(0)`.
pub const EVC_OPEN_RDPMC: u32 = 1 << 19;

/// Open events.
pub struct evc_counters {
    meter: ArrayMeter,
    /// Under `EVC_OPEN_RDPMC`, the thread that may read the pages.
    own_thread: Option<OwnThread>,
    /// Whether totals are divided by CPU or by core type.
    is_divided: bool,
}

impl evc_counters {
    #[inline]
    fn is_on_own_thread(&self) -> bool {
        self.own_thread.is_some_and(OwnThread::is_calling)
    }
}

/// The unscaled part of an `evc_count`, which has the meaning of each field. This struct will never grow.
#[repr(C)]
pub struct evc_reading {
    pub raw: u64,
    pub time_enabled: u64,
    pub time_running: u64,
    pub state: evc_state,
}

/// The measurement of `events` that `flags` ask for, and the target that it needs.
pub(crate) fn prepare(
    events: &evc_events,
    mut target: Target,
    flags: Flags,
) -> Result<(Measurement, Target)> {
    let mut measurement = events.measurement();
    if flags.has(EVC_OPEN_STRICT) {
        measurement = measurement.strict();
    }
    if flags.has(EVC_OPEN_BY_CPU | EVC_OPEN_BY_CORE_TYPE) {
        measurement = measurement.pmu_rows(PmuRows::CoreTypes);
    }
    if flags.has(EVC_OPEN_BY_CPU) {
        measurement = measurement.aggregation(Aggregation::Cpu);
        // An event that follows a task to any CPU cannot say where it counted.
        if !target.tasks().is_empty() {
            target = target.on_cpus(events.list.machine().online_cpus()?.clone());
        }
    }
    Ok((measurement, target))
}

fn open(events: &evc_events, target: &evc_target, flags: u32) -> Result<evc_counters> {
    let flags =
        Flags::new(flags, EVC_OPEN_STRICT | EVC_OPEN_BY_CPU | EVC_OPEN_BY_CORE_TYPE | EVC_OPEN_RDPMC)?;
    let is_divided = flags.has(EVC_OPEN_BY_CPU | EVC_OPEN_BY_CORE_TYPE);
    let (measurement, place) = prepare(events, target.now()?, flags)?;
    if !flags.has(EVC_OPEN_RDPMC) {
        return Ok(evc_counters {
            meter: ArrayMeter::open(&measurement, &place)?,
            own_thread: None,
            is_divided,
        });
    }
    if !target.is_calling_thread() || is_divided {
        let message =
            "EVC_OPEN_RDPMC needs `evc_target_thread(0)`, and counts that are not by CPU or core type";
        return Err(evc_error::argument(message.into()));
    }
    let meter = ArrayMeter::open_with_pages(&measurement)?;
    Ok(evc_counters { meter, own_thread: Some(OwnThread::calling()), is_divided })
}

/// Opens the events, disabled, and falls back where the kernel refuses. `evc_counts_notes` reports each fallback.
/// `flags` is 0, or `EVC_OPEN_` flags joined by `|`.
#[no_mangle]
pub extern "C" fn evc_open_with(
    events: Option<&evc_events>,
    target: Option<&evc_target>,
    flags: u32,
    result: Option<&mut MaybeUninit<*mut evc_counters>>,
) -> Option<Box<evc_error>> {
    make(result, || open(given(events, "events")?, given(target, "target")?, flags))
}

/// `evc_open_with` and no flags.
#[no_mangle]
pub extern "C" fn evc_open(
    events: Option<&evc_events>,
    target: Option<&evc_target>,
    result: Option<&mut MaybeUninit<*mut evc_counters>>,
) -> Option<Box<evc_error>> {
    evc_open_with(events, target, 0, result)
}

#[no_mangle]
pub extern "C" fn evc_counters_enable(counters: Option<&mut evc_counters>) -> Option<Box<evc_error>> {
    guard(|| Ok(given(counters, "counters")?.meter.enable()?))
}

#[no_mangle]
pub extern "C" fn evc_counters_disable(counters: Option<&mut evc_counters>) -> Option<Box<evc_error>> {
    guard(|| Ok(given(counters, "counters")?.meter.disable()?))
}

/// Restarts the counts from zero.
#[no_mangle]
pub extern "C" fn evc_counters_reset(counters: Option<&mut evc_counters>) -> Option<Box<evc_error>> {
    guard(|| Ok(given(counters, "counters")?.meter.reset()?))
}

/// The counts since the open or the last reset, and the values of the metrics. Counting goes on.
#[no_mangle]
pub extern "C" fn evc_counters_read(
    counters: Option<&mut evc_counters>,
    result: Option<&mut MaybeUninit<*mut evc_counts>>,
) -> Option<Box<evc_error>> {
    make(result, || Ok(evc_counts::new(given(counters, "counters")?.meter.read()?)))
}

/// Writes a reading for each count that `evc_counters_read` would give, in the same order, and allocates nothing. `len`
/// is the room in `readings`. It is not for counts by CPU or core type.
#[no_mangle]
pub unsafe extern "C" fn evc_counters_read_into(
    counters: Option<&mut evc_counters>,
    len: usize,
    readings: *mut evc_reading,
) -> Option<Box<evc_error>> {
    // SAFETY: the caller gives room for `len` readings, which need not be initialised. No more than that is taken.
    let places = NonNull::new(readings).map(|first| unsafe {
        let totals = counters.as_ref().map_or(0, |counters| counters.meter.totals());
        NonNull::slice_from_raw_parts(first.cast::<Place>(), len.min(totals)).as_mut()
    });
    let (Some(counters), Some(places)) = (counters, places) else { return refusal_of_null(readings) };
    if counters.is_on_own_thread() && counters.meter.read_plain_pages(places, convert) {
        return None;
    }
    read_with_evidence(counters, places)
}

type Place = MaybeUninit<evc_reading>;

#[inline]
fn convert(RawReading { raw, time_enabled, time_running, state }: RawReading) -> Place {
    MaybeUninit::new(evc_reading { raw, time_enabled, time_running, state: state.into() })
}

/// Kept apart, so that a read by `rdpmc` pays nothing for errors and panics.
#[inline(never)]
fn read_with_evidence(counters: &mut evc_counters, places: &mut [Place]) -> Option<Box<evc_error>> {
    guard(|| {
        let (len, totals) = (places.len(), counters.meter.totals());
        if counters.is_divided {
            Err(evc_error::argument("counts by CPU or core type are read with `evc_counters_read`".into()))
        } else if len < totals {
            Err(evc_error::argument(format!("`len` is {len}, and there are {totals} counts")))
        } else if counters.is_on_own_thread() {
            Ok(counters.meter.read_into(places, convert)?)
        } else {
            Ok(counters.meter.read_without_pages(places, convert)?)
        }
    })
}

#[cold]
#[inline(never)]
fn refusal_of_null(readings: *mut evc_reading) -> Option<Box<evc_error>> {
    guard(|| given(None, if readings.is_null() { "readings" } else { "counters" }))
}

/// Whether the last `evc_counters_read_into` needed no system call.
#[no_mangle]
pub extern "C" fn evc_counters_was_fast(counters: Option<&evc_counters>) -> bool {
    counters.is_some_and(|counters| counters.meter.was_fast())
}

#[no_mangle]
pub extern "C" fn evc_counters_free(counters: Option<Box<evc_counters>>) {
    free(counters);
}
