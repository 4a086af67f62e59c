//! Sets tracepoint and address filters on open events.

mod address;

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::compile::class::Class;
use crate::compile::events::EventList;
use crate::compile::id::EventId;
use crate::sys;

impl Plan {
    /// The filter of the first tracer that has one, as the kernel gets it.
    #[doc(hidden)]
    pub fn address_filter(&self) -> Result<Option<String>> {
        let mut tracers = self.events.events().filter(|event| event.is_trace());
        tracers
            .find(|tracer| tracer.filter().is_some())
            .map_or(Ok(None), |tracer| for_kernel(&self.events, tracer.id()))
    }
}

/// The filter of event `id` as the kernel takes it, with addresses in place of a tracer's symbols.
fn for_kernel(events: &EventList, id: EventId) -> Result<Option<String>> {
    match events.view(id).filter() {
        Some(filter) if events[id].class == Class::Tracer => {
            address::resolve(filter).map(Some).map_err(|error| events.point(error, id))
        }
        filter => Ok(filter.map(str::to_owned)),
    }
}

/// `files` are the descriptors of `calls`. A task's children use its filters.
pub(super) fn apply(events: &EventList, calls: &[Call], files: &[File]) -> Result<()> {
    let mut filters: HashMap<EventId, String> = HashMap::new();
    for (call, file) in calls.iter().zip(files) {
        let event = events.view(call.event);
        let filter = match filters.entry(call.event) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => match for_kernel(events, call.event)? {
                Some(filter) => new.insert(filter),
                None => continue,
            },
        };
        let text = CString::new(filter.as_str()).map_err(io::Error::from);
        if let Err(cause) = text.and_then(|text| sys::set_filter(file.as_fd(), &text)) {
            let message = format!(
                "the kernel refuses the filter {} for {}: {cause}",
                quote(filter),
                quote(&event.name())
            );
            let help = match event.class() {
                Class::Tracer if call.thread.is_none() && filter.contains('@') => {
                    "a filter with a file works only for a command, `-p` or `-t`"
                }
                Class::Tracer => {
                    "the tracer's `nr_addr_filters` in sysfs says how many filters it takes; Intel PT has only `filter` and `tracestop`"
                }
                _ => {
                    "compare fields with numbers or strings, as in `fd == 1`; the tracepoint's `format` file lists them"
                }
            };
            let error = Error::error(Kind::Unsupported, message).caused_by(&cause).with_help(help);
            return Err(events.point(error, call.event));
        }
    }
    Ok(())
}
