//! Strings for C.

use std::ffi::{c_char, CString};

/// Converts `text`. A NUL would cut it short, and so is written as `\0`.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text).or_else(|_| CString::new(text.replace('\0', "\\0"))).unwrap_or_default()
}

/// The notes as the command prints them.
pub(crate) fn rendered<'a>(notes: impl IntoIterator<Item = &'a evc::Diagnostic>) -> CString {
    c_string(&notes.into_iter().map(|note| format!("{note}\n")).collect::<String>())
}

/// The strings that a handle's structs point to.
#[derive(Default)]
pub(crate) struct Strings(Vec<CString>);

impl Strings {
    pub(crate) fn keep(&mut self, text: &str) -> *const c_char {
        self.0.push(c_string(text));
        self.0[self.0.len() - 1].as_ptr()
    }
}
