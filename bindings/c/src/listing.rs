//! Lists a machine's named events and metrics.

use std::ffi::{c_char, CString};
use std::mem::MaybeUninit;
use std::ptr;

use evc::{Listed, Metric};

use crate::boundary::{free, given, lend, make, Argument};
use crate::error::evc_error;
use crate::machine::evc_machine;
use crate::text::{rendered, Strings};

/// Named events, or metrics.
pub struct evc_listing {
    entries: Vec<evc_entry>,
    notes: CString,
    _strings: Strings,
}

/// An entry of a listing. No string is null, but some may be empty.
#[repr(C)]
pub struct evc_entry {
    pub name: *const c_char,
    /// The expression that selects the entry.
    pub expression: *const c_char,
    /// An event's PMU, or a metric's core type on a hybrid machine.
    pub pmu: *const c_char,
    /// Where the name comes from, such as "hardware", "vendor" or "tracepoint"; or "metric".
    pub source: *const c_char,
    /// An event's terms, or a metric's formula.
    pub encoding: *const c_char,
    pub unit: *const c_char,
    pub description: *const c_char,
}

/// The events that match `pattern`: a glob, a part of a name, a PMU or a source. Null or "" matches all.
#[no_mangle]
pub unsafe extern "C" fn evc_list(
    machine: Option<&evc_machine>,
    pattern: *const c_char,
    result: Option<&mut MaybeUninit<*mut evc_listing>>,
) -> Option<Box<evc_error>> {
    // SAFETY: the caller gives a string or null.
    let pattern = unsafe { Argument::new(pattern, "pattern") };
    make(result, || {
        let listing = given(machine, "machine")?.0.list(pattern.optional_text()?.unwrap_or_default())?;
        let mut strings = Strings::default();
        let entry = |event: &Listed<'_>| evc_entry {
            name: strings.keep(event.name()),
            expression: strings.keep(&event.expression()),
            pmu: strings.keep(event.pmu()),
            source: strings.keep(event.source().as_str()),
            encoding: strings.keep(event.encoding()),
            unit: strings.keep(event.unit()),
            description: strings.keep(event.description()),
        };
        let entries = listing.events().iter().map(entry).collect();
        Ok(evc_listing { entries, notes: rendered(listing.notes()), _strings: strings })
    })
}

/// The metrics that the machine can measure.
#[no_mangle]
pub extern "C" fn evc_list_metrics(
    machine: Option<&evc_machine>,
    result: Option<&mut MaybeUninit<*mut evc_listing>>,
) -> Option<Box<evc_error>> {
    make(result, || {
        let mut strings = Strings::default();
        let entry = |metric: &Metric| evc_entry {
            name: strings.keep(metric.name()),
            expression: strings.keep(metric.name()),
            pmu: strings.keep(metric.core_type().unwrap_or_default()),
            source: strings.keep("metric"),
            encoding: strings.keep(&metric.formula().unwrap_or_default()),
            unit: strings.keep(metric.unit()),
            description: strings.keep(metric.description()),
        };
        let entries = given(machine, "machine")?.0.metrics()?.iter().map(entry).collect();
        Ok(evc_listing { entries, notes: CString::default(), _strings: strings })
    })
}

#[no_mangle]
pub extern "C" fn evc_listing_len(listing: Option<&evc_listing>) -> usize {
    listing.map_or(0, |listing| listing.entries.len())
}

#[no_mangle]
pub extern "C" fn evc_listing_get(
    listing: Option<&evc_listing>,
    index: usize,
    result: Option<&mut MaybeUninit<*const evc_entry>>,
) -> Option<Box<evc_error>> {
    lend(result, index, || Ok(&given(listing, "listing")?.entries))
}

/// Notes on what could not be read, and so is missing from the listing. It may be empty.
#[no_mangle]
pub extern "C" fn evc_listing_notes(listing: Option<&evc_listing>) -> *const c_char {
    listing.map_or(ptr::null(), |listing| listing.notes.as_ptr())
}

#[no_mangle]
pub extern "C" fn evc_listing_free(listing: Option<Box<evc_listing>>) {
    free(listing);
}
