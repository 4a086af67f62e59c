//! The sizes past which input is refused. `docs/syntax.md` states them for users.

use super::diagnostic::{Error, Kind};

pub(crate) const EXPRESSION_BYTES: usize = 8 << 20;
pub(crate) const NAME_BYTES: usize = 4 << 10;
/// The number of events, after expansion to PMUs and tracepoints.
pub(crate) const EVENTS: usize = 1_000_000;
pub(crate) const TERMS_PER_EVENT: usize = 256;
/// Pattern bytes times names tried, summed over one expression's globs.
pub(crate) const GLOB_WORK: usize = 200_000_000;
/// How often a PMU may refuse an event's terms in one expression. Each refusal is charged to `GLOB_WORK`.
pub(crate) const REFUSALS: usize = 20_000;
/// CPU numbers are below this. The kernel's largest `NR_CPUS` is half this limit.
pub(crate) const CPUS: u32 = 16_384;
/// Calls of `perf_event_open` in one plan. Linux's default ceiling on descriptors is half this limit.
pub(crate) const OPENS: usize = 2 << 20;

pub(crate) fn too_many_events() -> Error {
    Error::error(Kind::Limit, format!("the expression expands to more events than the limit of {EVENTS}"))
}
