//! The error object that a function returns when it fails.

use std::any::Any;
use std::ffi::{c_char, c_int, CString};
use std::mem::MaybeUninit;
use std::ops::Range;
use std::ptr;

use crate::text::c_string;

/// Why a function failed.
pub struct evc_error {
    kind: CString,
    text: CString,
    span: Option<Range<usize>>,
    errno: c_int,
}

impl evc_error {
    pub(crate) fn new(kind: &str, message: &str, errno: Option<c_int>) -> Self {
        let text = c_string(&format!("error: {}", evc::printable(message)));
        evc_error { kind: c_string(kind), text, span: None, errno: errno.unwrap_or(0) }
    }

    pub(crate) fn argument(message: String) -> Self {
        Self::new("argument", &message, None)
    }

    pub(crate) fn of_panic(panic: &dyn Any) -> Self {
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
        Self::new("internal", &format!("this is a bug in evc: {}", message.unwrap_or("it panicked")), None)
    }
}

impl From<evc::Error> for evc_error {
    fn from(error: evc::Error) -> Self {
        evc_error {
            kind: c_string(error.kind().as_str()),
            text: c_string(&error.to_string()),
            span: error.span(),
            errno: error.raw_os_error().unwrap_or(0),
        }
    }
}

/// The error's kind, such as "syntax", "unknown-event" or "permission". Match on this, and never on the text.
#[no_mangle]
pub extern "C" fn evc_error_kind(error: Option<&evc_error>) -> *const c_char {
    error.map_or(ptr::null(), |error| error.kind.as_ptr())
}

/// The message, with its place in the expression and any advice, on one or more lines.
#[no_mangle]
pub extern "C" fn evc_error_text(error: Option<&evc_error>) -> *const c_char {
    error.map_or(ptr::null(), |error| error.text.as_ptr())
}

/// Gives the error's byte range in the expression, from `start` up to `end`. Returns false if it has none.
#[no_mangle]
pub extern "C" fn evc_error_span(
    error: Option<&evc_error>,
    start: Option<&mut MaybeUninit<usize>>,
    end: Option<&mut MaybeUninit<usize>>,
) -> bool {
    let (Some(span), Some(start), Some(end)) = (error.and_then(|error| error.span.as_ref()), start, end)
    else {
        return false;
    };
    start.write(span.start);
    end.write(span.end);
    true
}

/// The errno that caused the error, or 0.
#[no_mangle]
pub extern "C" fn evc_error_errno(error: Option<&evc_error>) -> c_int {
    error.map_or(0, |error| error.errno)
}

#[no_mangle]
pub extern "C" fn evc_error_free(error: Option<Box<evc_error>>) {
    drop(error);
}
