//! What all exported functions share: checking arguments, returning results and catching panics.

use std::ffi::{c_char, CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::panic::{catch_unwind, AssertUnwindSafe};
use std::path::Path;
use std::ptr;

use crate::error::evc_error;

pub(crate) type Result<T> = std::result::Result<T, evc_error>;

/// Runs `body`, and turns its failure or its panic into an error for C.
#[inline]
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> Option<Box<evc_error>> {
    let outcome =
        catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| Err(evc_error::of_panic(&*panic)));
    outcome.err().map(Box::new)
}

/// Stores a new handle in `result`, or null after an error.
pub(crate) fn make<T>(
    result: Option<&mut MaybeUninit<*mut T>>,
    body: impl FnOnce() -> Result<T>,
) -> Option<Box<evc_error>> {
    guard(|| {
        let result = given(result, "result")?.write(ptr::null_mut());
        *result = Box::into_raw(Box::new(body()?));
        Ok(())
    })
}

/// Stores a pointer to one of a handle's `items` in `result`, or null after an error.
pub(crate) fn lend<'a, T: 'a>(
    result: Option<&mut MaybeUninit<*const T>>,
    index: usize,
    items: impl FnOnce() -> Result<&'a [T]>,
) -> Option<Box<evc_error>> {
    guard(|| {
        let result = given(result, "result")?.write(ptr::null());
        *result = item(items()?, index)?;
        Ok(())
    })
}

pub(crate) fn free<T>(handle: Option<Box<T>>) {
    guard(|| {
        drop(handle);
        Ok(())
    });
}

pub(crate) fn given<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| evc_error::argument(format!("`{name}` is null")))
}

/// The `flags` argument of a function.
#[derive(Clone, Copy)]
pub(crate) struct Flags(u32);

impl Flags {
    /// Refuses flags of another function, or of a later release.
    pub(crate) fn new(flags: u32, known: u32) -> Result<Flags> {
        match flags & !known {
            0 => Ok(Flags(flags)),
            others => Err(evc_error::argument(format!(
                "`flags` has {others:#x}, which this function does not take"
            ))),
        }
    }

    pub(crate) fn has(self, flag: u32) -> bool {
        self.0 & flag != 0
    }
}

pub(crate) fn item<T>(items: &[T], index: usize) -> Result<&T> {
    let past_end = || evc_error::argument(format!("`index` is {index}, and the length is {}", items.len()));
    items.get(index).ok_or_else(past_end)
}

/// A string argument, which may be null.
pub(crate) struct Argument<'a> {
    name: &'static str,
    value: Option<&'a CStr>,
}

impl<'a> Argument<'a> {
    /// # Safety
    /// `pointer` is null, or a NUL-terminated string that lives for `'a`.
    pub(crate) unsafe fn new(pointer: *const c_char, name: &'static str) -> Self {
        // SAFETY: as the caller promises.
        let value = if pointer.is_null() { None } else { Some(unsafe { CStr::from_ptr(pointer) }) };
        Argument { name, value }
    }

    pub(crate) fn optional_text(&self) -> Result<Option<&'a str>> {
        let not_text = |_| evc_error::argument(format!("`{}` is not UTF-8", self.name));
        self.value.map(|value| value.to_str().map_err(not_text)).transpose()
    }

    pub(crate) fn text(&self) -> Result<&'a str> {
        given(self.optional_text()?, self.name)
    }

    pub(crate) fn optional_path(&self) -> Option<&'a Path> {
        self.value.map(|value| Path::new(OsStr::from_bytes(value.to_bytes())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::{evc_error_kind, evc_error_text};

    #[test]
    fn a_panic_becomes_an_error_and_leaves_no_handle() {
        let mut result = MaybeUninit::new(ptr::dangling_mut::<u8>());
        let error = make(Some(&mut result), || panic!("a fault in {}", "evc"));
        // SAFETY: the strings are those of `error`, and `result` has had a value from the start.
        let (kind, text, result) = unsafe {
            let [kind, text] =
                [evc_error_kind, evc_error_text].map(|get| CStr::from_ptr(get(error.as_deref())));
            (kind.to_str().unwrap(), text.to_str().unwrap(), result.assume_init())
        };
        assert_eq!(kind, "internal");
        assert!(text.contains("a fault in evc"), "{text}");
        assert!(result.is_null());
    }
}
