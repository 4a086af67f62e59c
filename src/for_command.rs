//! What only the `evc` command needs. This is no part of the API, and may change.

pub use crate::backend::control::ControlRequest;
pub use crate::backend::plan::sampling::options::SamplingExtras;
pub use crate::backend::smi::SmiFreeze;
pub use crate::base::diagnostic::causes::Told;
pub use crate::base::programs::on_path;
pub use crate::base::whole_file::{check_replaceable, replace as replace_file};
pub use crate::measure::compile::CompiledMeasurement;
pub use crate::measure::descriptor_limit::DescriptorLimit;
pub use crate::measure::hook::Hook;
pub use crate::measure::job::{Job, Series};
pub use crate::measure::life::{Life, RunFailure};
pub use crate::measure::measurement::Level;
pub use crate::measure::persona::Persona;
pub use crate::measure::switch::{Start, Switch};
pub use crate::metric::sampled::SampledMetrics;
pub use crate::profile::read::options::{GroupBy, ReadOptions};
pub use crate::profile::read::profile::Profile;
pub use crate::profile::write::options::RecordExtras;
pub use crate::report::pages::check::Checked;
pub use crate::report::pages::descriptions::Descriptions;
pub use crate::report::pages::page::{Form, ListOptions, Page};
pub use crate::report::profile::ProfileForm;
pub use crate::report::stat::conclusion::Invocation;
pub use crate::report::stat::printer::StatPrinter;
pub use crate::sys::{inherited_file, is_ignored, local_time_now};
