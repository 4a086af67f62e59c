//! A compiler for Linux perf's event syntax, and a backend that opens the events.
//!
//! | Step | From | To |
//! |---|---|---|
//! | [`Machine::compile`] | text | an [`EventList`]: attrs, groups and CPUs |
//! | [`Machine::compile_metrics`] | a [`MetricRequest`] | a [`MetricList`]: packed events, and values from their counts |
//! | [`Plan::counting`], [`Plan::sampling`] | a list and a [`Target`] | every call of `perf_event_open`, as data |
//! | [`Plan::open`] | a plan | [`Counters`], which a [`Sampler`] can map |
//! | [`Measurement::run`], [`Measurement::open`] | events, metrics and a [`Subject`] | all of these at once, as the [`Row`]s of a [`Run`] |
//!
//! A tool can stop after any of them. Every failure is an [`Error`] that names its cause, points into the
//! expression and says what to do.
//!
//! # What a string means
//!
//! ```
//! // `Machine::live()` is the machine that this runs on.
//! let machine = evc::Machine::model("alderlake")?;
//! let list = machine.compile("{cycles,instructions}:u")?;
//!
//! // A hybrid CPU needs a group for each core type.
//! let leaders: Vec<evc::Event<'_>> = list.groups().map(|group| list.event(group.start)).collect();
//! assert_eq!(leaders[0].name(), "cpu_atom/cycles/");
//! assert_eq!(leaders[0].cpus().to_string(), "16-23");
//! assert_eq!(leaders[1].attr().map(evc::Attr::config), Some(0x4_0000_0000));
//! assert_eq!(list.check().verdict(), evc::Verdict::Fits);
//!
//! let error = machine.compile("cylces").unwrap_err();
//! assert_eq!(error.suggestions().next(), Some("cycles"));
//! # Ok::<(), evc::Error>(())
//! ```
//!
//! # Counting
//!
//! ```
//! use evc::{EventList, Plan, Target};
//!
//! fn measure(work: impl FnOnce()) -> Result<(), evc::Error> {
//!     let events: EventList = "{task-clock,faults}:u".parse()?;
//!     let mut counters = Plan::counting(&events, &Target::this_thread())?.open()?;
//!     counters.enable()?;
//!     work();
//!     for total in counters.read()?.totals() {
//!         // An event that never ran has no value, so it cannot pass for zero.
//!         match total.reading().value() {
//!             Some(value) => println!("{}: {value} {}", total.name(), total.event().unit()),
//!             None => println!("{}: {}", total.name(), total.reading().state().as_str()),
//!         }
//!     }
//!     Ok(())
//! }
//!
//! // Where the system forbids counting, the error says how to allow it.
//! if let Err(error) = measure(|| drop(vec![1u8; 1 << 20])) {
//!     eprintln!("{error}");
//! }
//! ```
//!
//! The `docs` folder of the source has the syntax, and the `examples` folder has whole programs. The default
//! feature `cli` is for the `evc` command only, and so is whatever this documentation hides: that may change. The
//! feature `compare` adds `Benchmark`, which compares commands; `compression` lets a [`Recorder`] use zstd; and `symbols`
//! gives probes the names of C++ and Rust.

// The lints run with `cli` too, where nothing may be unused.
#![cfg_attr(not(feature = "cli"), allow(dead_code))]

mod backend;
mod base;
mod compile;
#[doc(hidden)]
pub mod for_c;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod for_command;
mod machine;
mod measure;
mod metric;
mod profile;
mod query;
mod report;
mod sys;

pub use backend::count::counters::Counters;
pub use backend::count::counts::{Counts, Part, Total};
pub use backend::count::reading::{Reading, State};
pub use backend::count::this_thread::counters::ThreadCounters;
pub use backend::open::request::OpenRequest;
pub use backend::plan::Plan;
pub use backend::plan::batch::Call;
pub use backend::plan::sampling::options::{BranchFilter, Sampling};
pub use backend::plan::target::Target;
#[cfg(fuzzing)]
pub use backend::sample::record::fuzz_records;
pub use backend::sample::record::{Record, Sample};
pub use backend::sample::tally::Tally;
pub use backend::sample::{Sampler, index::IdEntry};
pub use backend::workload::Workload;
pub use base::attr::Attr;
pub use base::cpus::CpuSet;
pub use base::diagnostic::{Diagnostic, Error, Kind, Severity};
pub use base::text::printable;
pub use compile::events::{Event, EventList};
pub use compile::input::Input;
pub use compile::ir::CallGraph;
pub use machine::Machine;
pub use machine::platform::Location;
pub use measure::measurement::Measurement;
pub use measure::meter::Meter;
pub use measure::observer::{Observer, Stop};
pub use measure::rows::key::Key;
pub use measure::rows::options::{Aggregation, PmuRows};
pub use measure::rows::row::Row;
pub use measure::run::{Run, Summary};
pub use measure::subject::Subject;
pub use metric::list::MetricList;
pub use metric::request::MetricRequest;
pub use metric::resolved::Metric;
pub use metric::value::MetricValue;
pub use query::decode::Decoded;
pub use query::fit::answer::{Fit, GroupFit, Verdict};
pub use query::list::listing::{Listed, ListedPmu, Listing, Source};

pub use profile::write::options::RecordOptions;
pub use profile::write::recorder::Recorder;
pub use profile::write::summary::Recording;
pub use report::schema::stored::{StoredRow, StoredRun};
pub use report::stat::options::{StatFormat, StatOptions};
pub use report::stat::report::StatReport;
#[cfg(feature = "compare")]
pub use {
    measure::compare::benchmark::Benchmark,
    measure::compare::candidate::Candidate,
    measure::compare::change::{Change, Direction},
    measure::compare::comparison::Comparison,
    measure::compare::gate::{Gate, GateOutcome},
    measure::compare::samples::{CommandSamples, Samples},
    measure::hook::CommandOutput,
};
