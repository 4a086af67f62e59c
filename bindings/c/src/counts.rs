//! Counts, and the values of metrics.

use std::ffi::{c_char, CString};
use std::mem::MaybeUninit;
use std::ptr;

use evc::{Reading, Row, Run, State};

use crate::boundary::{free, given, lend};
use crate::error::evc_error;
use crate::text::{rendered, Strings};

/// The counts and metric values of one read.
pub struct evc_counts {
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

/// The total of one written event over all its CPUs and threads.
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
}

impl From<State> for evc_state {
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

fn count(row: Row<'_>, reading: &Reading, strings: &mut Strings) -> evc_count {
    evc_count {
        name: strings.keep(row.name()),
        state: row.state().into(),
        value: row.value().unwrap_or(f64::NAN),
        unit: strings.keep(row.unit()),
        count: reading.count().unwrap_or(0),
        time_enabled: reading.time_enabled(),
        time_running: reading.time_running(),
    }
}

fn metric(row: Row<'_>, strings: &mut Strings) -> evc_metric {
    evc_metric {
        name: strings.keep(row.name()),
        core_type: strings.keep(row.core_type().unwrap_or_default()),
        state: row.state().into(),
        value: row.value().unwrap_or(f64::NAN),
        unit: strings.keep(row.unit()),
        problem: row.problem().map_or(ptr::null(), |text| strings.keep(text)),
    }
}

impl evc_counts {
    pub(crate) fn new(run: &Run) -> Self {
        let (mut strings, mut totals, mut metrics) = (Strings::default(), Vec::new(), Vec::new());
        for row in run.rows() {
            match row.readings().first() {
                Some(reading) => totals.push(count(row, reading, &mut strings)),
                None => metrics.push(metric(row, &mut strings)),
            }
        }
        evc_counts { totals, metrics, notes: rendered(run.notes()), _strings: strings }
    }
}

/// The number of counts: one for each written event, in the order written.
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
