//! A whole measurement, as data.

pub(crate) mod persona;
