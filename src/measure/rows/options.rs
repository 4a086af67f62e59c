//! The choices that divide counts into rows.

use crate::measure::persona::Persona;

/// How counts are divided into rows.
#[derive(Clone, Copy, Debug, Default)]
pub struct RowOptions {
    /// Which places get rows of their own.
    pub aggregation: Aggregation,
    /// Which PMUs of one event get rows of their own.
    pub pmu_rows: PmuRows,
    /// Whether the rows of an event's core types follow a row with their total.
    pub totals_core_types: bool,
    /// Whether multiplexed counts stay as they were counted, as lower bounds.
    pub unscaled: bool,
    /// Whether, among rows for CPUs, each thread of a core has the core's sum of a `percore` event.
    pub repeats_core_sums: bool,
    /// Whose default events, rates and order of rows are used.
    pub persona: Persona,
}

/// What gets a row of its own for each event.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aggregation {
    /// The whole target.
    #[default]
    Whole,
    /// Each thread of the target.
    Thread,
    /// Each CPU.
    Cpu,
    /// Each core.
    Core,
    /// The CPUs that share a cache of this level, or of the highest.
    Cache(Option<u8>),
    /// Each cluster of cores.
    Cluster,
    /// Each die.
    Die,
    /// Each socket.
    Socket,
    /// Each NUMA node.
    Node,
}

/// Which PMUs of one event get rows of their own. Unlike PMUs always do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PmuRows {
    /// Each core type of a hybrid machine. In evc's own table they stand below their total.
    #[default]
    CoreTypes,
    /// None.
    Merged,
    /// Every PMU, even each unit of an uncore one.
    All,
}
