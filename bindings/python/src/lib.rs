//! The native half of `perf_evc`. It converts values and decides nothing; the Python half gives them their classes.
//!
//! Whatever reads files or waits for the kernel runs without the GIL. `perf_evc/_native.pyi` has the types.

#[cfg(panic = "abort")]
compile_error!("a panic would end the interpreter: build with pip, or with `--profile bindings`");

mod command;
mod compare;
mod counting;
mod error;
mod events;
mod machine;
mod meter;
mod results;
mod watchdog;

use pyo3::prelude::*;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::compare::Comparison;
    #[pymodule_export]
    use crate::counting::{Measurement, Target};
    #[pymodule_export]
    use crate::events::{Attr, EventList};
    #[pymodule_export]
    use crate::machine::Machine;
    #[pymodule_export]
    use crate::meter::Meter;
    #[pymodule_export]
    use crate::results::Run;

    #[pyfunction]
    fn printable(text: &str) -> String {
        evc::printable(text).into_owned()
    }

    #[pyfunction]
    fn version() -> &'static str {
        env!("CARGO_PKG_VERSION")
    }
}
