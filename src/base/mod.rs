//! Plain values that every layer uses. Nothing here knows a machine.

pub(crate) mod arch;
pub(crate) mod attr;
pub(crate) mod cpus;
pub(crate) mod diagnostic;
pub(crate) mod generic;
pub(crate) mod limits;
pub(crate) mod programs;
pub(crate) mod sorting;
pub(crate) mod text;
#[cfg(feature = "compare")]
pub(crate) mod whole_file;
