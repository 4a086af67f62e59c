//! The shapes of evc's values in JSON, which `docs/json.md` describes. A key is promised for ever.
//!
//! Fields are in the order of the alphabet, which is the order in which they are printed.

/// Serializes a public type through a struct that has its shape.
macro_rules! serialize_as {
    ($type:ty, $shape:expr) => {
        impl serde::Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serde::Serialize::serialize(&$shape(self), serializer)
            }
        }
    };
}

pub(crate) mod events;
pub(crate) mod results;
pub(crate) mod stored;
