//! What only the C interface needs. This is no part of the API, and may change.

pub use crate::backend::count::this_thread::raw_reads::RawReading;
pub use crate::measure::measurement::Level;
pub use crate::measure::meter::array_meter::ArrayMeter;
pub use crate::measure::meter::attrs::Attrs;
pub use crate::measure::meter::choices::{compile_leniently, with_default_level};
pub use crate::measure::meter::origin::{Origin, rows_with_origins};
