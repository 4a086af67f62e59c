//! Sets tracepoint and address filters on open events.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;

use crate::backend::plan::batch::Call;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::compile::class::Class;
use crate::compile::events::EventList;
use crate::sys;

/// `files` are the descriptors of `calls`. A task's children use its filters.
pub(super) fn apply(events: &EventList, calls: &[Call], files: &[File]) -> Result<()> {
    for (call, file) in calls.iter().zip(files) {
        let event = events.view(call.event);
        let Some(filter) = event.filter() else { continue };
        let text = CString::new(filter).map_err(io::Error::from);
        if let Err(cause) = text.and_then(|text| sys::set_filter(file.as_fd(), &text)) {
            let message = format!(
                "the kernel refuses the filter {} for {}: {cause}",
                quote(filter),
                quote(&event.name())
            );
            let help = match event.class() {
                Class::Tracer => "write addresses as numbers: `filter 0x1000/0x100@/bin/true`",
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
