//! The version of the interface.

/// The version of this header. It rises by one with each release that adds a function, a flag or a field.
pub const EVC_VERSION: u32 = 1;

/// The `EVC_VERSION` of the library that is loaded. If it is less than the header's, structs lack their newest fields.
#[no_mangle]
pub extern "C" fn evc_version() -> u32 {
    EVC_VERSION
}
