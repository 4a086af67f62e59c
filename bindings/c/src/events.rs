//! Compiled events and metrics, and whether they fit.

use std::ffi::{c_char, c_void, CString};
use std::mem::MaybeUninit;
use std::ptr;
use std::sync::OnceLock;

use evc::for_c::Attrs;
use evc::{Diagnostic, Event, EventList, Measurement, MetricList, Verdict};

use crate::boundary::{free, given, guard, item, lend};
use crate::error::evc_error;
use crate::text::{rendered, Strings};

/// Compiled events in the order in which they open, with their metrics if they came from `evc_compile_metrics`.
pub struct evc_events {
    pub(crate) list: EventList,
    metrics: Option<MetricList>,
    attrs: Attrs,
    c_events: Vec<evc_event>,
    notes: CString,
    /// The fit of each event's group, computed on first use.
    fits: OnceLock<(Vec<evc_fit>, Strings)>,
    _strings: Strings,
    _cpus: Vec<Vec<u32>>,
}

/// One event on one PMU.
#[repr(C)]
pub struct evc_event {
    pub name: *const c_char,
    pub pmu: *const c_char,
    /// The index of its group's leader: its own, if it leads or stands alone.
    pub leader: usize,
    /// The CPUs that the event opens on when the whole system is counted.
    pub cpus: *const u32,
    pub cpus_len: usize,
    /// Its count times `scale` is in `unit`, which may be empty.
    pub scale: f64,
    pub unit: *const c_char,
    /// False for a tool event such as `duration_time`, for which nothing is opened.
    pub has_attr: bool,
    /// The written event that it comes from, numbered from 0. Events with the same index are parts of one count.
    pub written_index: usize,
    /// That event's `name` term, or else its text.
    pub written_name: *const c_char,
    /// On a hybrid machine, the core PMU that it counts on, and nowhere else. Otherwise empty.
    pub core_type: *const c_char,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub enum evc_verdict {
    Unknown,
    Fits,
    DoesNotFit,
}

/// Whether all members of a group can have counters at once.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct evc_fit {
    pub verdict: evc_verdict,
    pub reason: *const c_char,
    /// The estimated share of time that the group runs under multiplexing, from 0 to 1. NaN unless it fits.
    pub share: f64,
}

impl evc_events {
    /// `warnings` are those that neither the list nor its attrs have.
    pub(crate) fn new(
        list: EventList,
        metrics: Option<MetricList>,
        attrs: Attrs,
        warnings: &[Diagnostic],
    ) -> Self {
        let core_pmus: Vec<&str> = list.machine().core_pmus().collect();
        let is_core_type = |pmu: &str| core_pmus.len() > 1 && core_pmus.contains(&pmu);
        let cpus: Vec<Vec<u32>> = list.events().map(|event| event.cpus().iter().collect()).collect();
        let mut strings = Strings::default();
        let convert = |event: Event<'_>| evc_event {
            name: strings.keep(&event.name()),
            pmu: strings.keep(event.pmu()),
            leader: attrs.leader(event.index()),
            cpus: cpus[event.index()].as_ptr(),
            cpus_len: cpus[event.index()].len(),
            scale: event.scale(),
            unit: strings.keep(event.unit()),
            has_attr: event.attr().is_some(),
            written_index: event.written_index(),
            written_name: strings.keep(&event.written_name()),
            core_type: strings.keep(if is_core_type(event.pmu()) { event.pmu() } else { "" }),
        };
        let c_events = list.events().map(convert).collect();
        let own_notes = metrics.as_ref().map_or(list.notes(), MetricList::notes);
        // evc groups the events of metrics itself, so their modifiers are nothing that the user wrote.
        let attr_notes = if metrics.is_some() { &[] } else { attrs.notes() };
        let notes = rendered(warnings.iter().chain(own_notes).chain(attr_notes));
        let fits = OnceLock::new();
        evc_events { list, metrics, attrs, c_events, notes, fits, _strings: strings, _cpus: cpus }
    }

    pub(crate) fn measurement(&self) -> Measurement {
        let measurement = Measurement::new(self.list.machine());
        match &self.metrics {
            Some(metrics) => measurement.compiled_metrics(metrics),
            None => measurement.events(&self.list),
        }
    }

    fn check(&self) -> (Vec<evc_fit>, Strings) {
        let (mut fits, mut strings) = (Vec::new(), Strings::default());
        for group in self.list.check().groups() {
            let verdict = match group.verdict() {
                Verdict::Fits => evc_verdict::Fits,
                Verdict::DoesNotFit => evc_verdict::DoesNotFit,
                _ => evc_verdict::Unknown,
            };
            let reason = strings.keep(&group.reason().to_string());
            fits.resize(
                group.events().end,
                evc_fit { verdict, reason, share: group.share().unwrap_or(f64::NAN) },
            );
        }
        (fits, strings)
    }
}

#[no_mangle]
pub extern "C" fn evc_events_len(events: Option<&evc_events>) -> usize {
    events.map_or(0, |events| events.c_events.len())
}

#[no_mangle]
pub extern "C" fn evc_events_get(
    events: Option<&evc_events>,
    index: usize,
    result: Option<&mut MaybeUninit<*const evc_event>>,
) -> Option<Box<evc_error>> {
    lend(result, index, || Ok(&given(events, "events")?.c_events))
}

/// Fills a `struct perf_event_attr` of `size` bytes, older or newer than evc's, with what the expression says of an
/// event. `evc_events_notes` names each term that is left out. A probe's attr points into `events`. It fails, and
/// writes nothing, if a field that is set has no room.
#[no_mangle]
pub unsafe extern "C" fn evc_events_attr(
    events: Option<&evc_events>,
    index: usize,
    size: usize,
    attr: *mut c_void,
) -> Option<Box<evc_error>> {
    /// The kernel takes no attr that is larger than a page.
    const LARGEST: usize = 4096;
    guard(|| {
        let (events, attr) = (given(events, "events")?, given(ptr::NonNull::new(attr), "attr")?);
        item(&events.c_events, index)?;
        let event = events.list.event(index);
        let no_attr = || evc_error::argument(format!("`{}` is a tool event, and has no attr", event.name()));
        if size > LARGEST {
            return Err(evc_error::argument(format!(
                "`size` is {size}, and no attr has more than {LARGEST} bytes"
            )));
        }
        let mut bytes = vec![0; size];
        events.attrs.attr(index).ok_or_else(no_attr)?.copy_to(&mut bytes)?;
        // SAFETY: the caller gives room for `size` bytes.
        unsafe { ptr::copy_nonoverlapping(bytes.as_ptr(), attr.as_ptr().cast(), size) };
        Ok(())
    })
}

/// Says, without opening anything, whether the group of an event can count.
#[no_mangle]
pub extern "C" fn evc_events_check(
    events: Option<&evc_events>,
    index: usize,
    result: Option<&mut MaybeUninit<*const evc_fit>>,
) -> Option<Box<evc_error>> {
    lend(result, index, || {
        let events = given(events, "events")?;
        Ok(&events.fits.get_or_init(|| events.check()).0)
    })
}

/// Warnings, and notes on what was moved, added, split or left out of an attr. It may be empty.
#[no_mangle]
pub extern "C" fn evc_events_notes(events: Option<&evc_events>) -> *const c_char {
    events.map_or(ptr::null(), |events| events.notes.as_ptr())
}

#[no_mangle]
pub extern "C" fn evc_events_free(events: Option<Box<evc_events>>) {
    free(events);
}
