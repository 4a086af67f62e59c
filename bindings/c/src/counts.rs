//! Counts, and the values of metrics.

use std::ffi::{c_char, CString};
use std::mem::MaybeUninit;
use std::ptr;

use evc::for_c::{rows_with_origins, Origin};
use evc::{Reading, Row, Run, State};

use crate::boundary::{free, given, lend, make};
use crate::error::evc_error;
use crate::text::{rendered, Strings};

/// The counts and metric values of one read.
pub struct evc_counts {
    run: Run,
    totals: Vec<evc_count>,
    metrics: Vec<evc_metric>,
    notes: CString,
    _strings: Strings,
}

/// How far a value can be trusted.
#[repr(C)]
pub enum evc_state {
    /// The event counted all the time.
    Exact,
    /// The event was multiplexed, and its count is scaled up to the whole time.
    Estimated,
    /// The count is a lower bound, or the metric is computed from such a count.
    Partial,
    /// The event never got a counter. There is no value.
    NeverScheduled,
    /// The kernel or the machine does not have the event. There is no value.
    Unsupported,
}

/// The total of one written event over all its CPUs and threads, or its part on one CPU or core type.
#[repr(C)]
pub struct evc_count {
    pub name: *const c_char,
    pub state: evc_state,
    /// In `unit`. NaN if there is no count.
    pub value: f64,
    pub unit: *const c_char,
    /// The number of events: `value` without the event's scale. 0 if there is no count.
    pub count: u64,
    /// The nanoseconds for which the event was enabled, and for which it was on a counter.
    pub time_enabled: u64,
    pub time_running: u64,
    /// What the kernel counted: `count` before it was scaled up for multiplexing.
    pub raw: u64,
    /// As in `evc_event`. Unlike `name`, these are the same after a fallback, and on every CPU and core type.
    pub written_index: usize,
    pub written_name: *const c_char,
    /// On a hybrid machine, the core PMU that the count is for, unless it sums all core types. Otherwise empty.
    pub core_type: *const c_char,
    /// Under `EVC_OPEN_BY_CPU`, its CPU. Otherwise -1, as it is for the sum over a core that `percore` asks for.
    pub cpu: i32,
    /// Whether it is of the whole system although the target is tasks, because it counts for a package or a device.
    pub is_system_wide: bool,
}

#[repr(C)]
pub struct evc_metric {
    pub name: *const c_char,
    /// On a hybrid machine, the core PMU that the metric is for. Otherwise empty.
    pub core_type: *const c_char,
    pub state: evc_state,
    /// In `unit`. NaN if an input is missing or a divisor is zero.
    pub value: f64,
    pub unit: *const c_char,
    /// Why there is no value, or why it cannot be true. Otherwise null.
    pub problem: *const c_char,
    /// As in `evc_count`.
    pub cpu: i32,
    pub is_system_wide: bool,
}

impl From<State> for evc_state {
    #[inline]
    fn from(state: State) -> Self {
        match state {
            State::Exact => evc_state::Exact,
            State::Estimated => evc_state::Estimated,
            State::Partial => evc_state::Partial,
            State::NeverScheduled => evc_state::NeverScheduled,
            _ => evc_state::Unsupported,
        }
    }
}

fn cpu(origin: &Origin) -> i32 {
    origin.cpu.map_or(-1, u32::cast_signed)
}

fn count(row: Row<'_>, origin: &Origin, reading: &Reading, strings: &mut Strings) -> evc_count {
    evc_count {
        name: strings.keep(row.name()),
        state: row.state().into(),
        value: row.value().unwrap_or(f64::NAN),
        unit: strings.keep(row.unit()),
        count: reading.count().unwrap_or(0),
        time_enabled: reading.time_enabled(),
        time_running: reading.time_running(),
        raw: reading.raw(),
        written_index: origin.written_index,
        written_name: strings.keep(&origin.written_name),
        core_type: strings.keep(row.core_type().unwrap_or_default()),
        cpu: cpu(origin),
        is_system_wide: row.is_system_wide(),
    }
}

fn metric(row: Row<'_>, origin: &Origin, strings: &mut Strings) -> evc_metric {
    evc_metric {
        name: strings.keep(row.name()),
        core_type: strings.keep(row.core_type().unwrap_or_default()),
        state: row.state().into(),
        value: row.value().unwrap_or(f64::NAN),
        unit: strings.keep(row.unit()),
        problem: row.problem().map_or(ptr::null(), |text| strings.keep(text)),
        cpu: cpu(origin),
        is_system_wide: row.is_system_wide(),
    }
}

impl evc_counts {
    pub(crate) fn new(run: Run) -> Self {
        let (mut strings, mut totals, mut metrics) = (Strings::default(), Vec::new(), Vec::new());
        for (row, origin) in rows_with_origins(&run) {
            match row.readings().first() {
                Some(reading) => totals.push(count(row, &origin, reading, &mut strings)),
                None => metrics.push(metric(row, &origin, &mut strings)),
            }
        }
        evc_counts { totals, metrics, notes: rendered(run.notes()), run, _strings: strings }
    }
}

/// The counts and metrics between two reads of the same counters, scaled and evaluated for that stretch alone. Never
/// subtract two values of `count` or `value`: under multiplexing each is scaled by another factor.
#[no_mangle]
pub extern "C" fn evc_counts_since(
    later: Option<&evc_counts>,
    earlier: Option<&evc_counts>,
    result: Option<&mut MaybeUninit<*mut evc_counts>>,
) -> Option<Box<evc_error>> {
    make(result, || Ok(evc_counts::new(given(later, "later")?.run.since(&given(earlier, "earlier")?.run)?)))
}

/// The number of counts. They are in the order written, and each written event has one unless it is divided by CPU or
/// core type, or is on unlike PMUs.
#[no_mangle]
pub extern "C" fn evc_counts_len(counts: Option<&evc_counts>) -> usize {
    counts.map_or(0, |counts| counts.totals.len())
}

#[no_mangle]
pub extern "C" fn evc_counts_get(
    counts: Option<&evc_counts>,
    index: usize,
    result: Option<&mut MaybeUninit<*const evc_count>>,
) -> Option<Box<evc_error>> {
    lend(result, index, || Ok(&given(counts, "counts")?.totals))
}

#[no_mangle]
pub extern "C" fn evc_counts_metrics_len(counts: Option<&evc_counts>) -> usize {
    counts.map_or(0, |counts| counts.metrics.len())
}

#[no_mangle]
pub extern "C" fn evc_counts_metric(
    counts: Option<&evc_counts>,
    index: usize,
    result: Option<&mut MaybeUninit<*const evc_metric>>,
) -> Option<Box<evc_error>> {
    lend(result, index, || Ok(&given(counts, "counts")?.metrics))
}

/// The fallbacks that were taken, and why counts are missing or too low. It may be empty.
#[no_mangle]
pub extern "C" fn evc_counts_notes(counts: Option<&evc_counts>) -> *const c_char {
    counts.map_or(ptr::null(), |counts| counts.notes.as_ptr())
}

#[no_mangle]
pub extern "C" fn evc_counts_free(counts: Option<Box<evc_counts>>) {
    free(counts);
}
