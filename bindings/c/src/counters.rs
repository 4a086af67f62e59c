//! Open events.

use std::mem::MaybeUninit;

use evc::{Measurement, Meter};

use crate::boundary::{free, given, guard, make};
use crate::counts::evc_counts;
use crate::error::evc_error;
use crate::events::evc_events;
use crate::target::evc_target;

/// Open events.
pub struct evc_counters {
    meter: Meter,
}

/// Opens the events, disabled, and falls back where the kernel refuses. `evc_counts_notes` reports each fallback.
#[no_mangle]
pub extern "C" fn evc_open(
    events: Option<&evc_events>,
    target: Option<&evc_target>,
    result: Option<&mut MaybeUninit<*mut evc_counters>>,
) -> Option<Box<evc_error>> {
    make(result, || {
        let events = given(events, "events")?;
        let measurement = Measurement::new(events.list.machine());
        let measurement = match &events.metrics {
            Some(metrics) => measurement.compiled_metrics(metrics),
            None => measurement.events(&events.list),
        };
        Ok(evc_counters { meter: measurement.open(&given(target, "target")?.0)? })
    })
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
    make(result, || Ok(evc_counts::new(&given(counters, "counters")?.meter.read()?)))
}

#[no_mangle]
pub extern "C" fn evc_counters_free(counters: Option<Box<evc_counters>>) {
    free(counters);
}
