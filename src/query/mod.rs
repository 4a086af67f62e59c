//! Questions about a machine or a compiled list, which are answered without opening anything.

pub(crate) mod decode;
pub(crate) mod emit;
pub(crate) mod fit;
pub(crate) mod list;
