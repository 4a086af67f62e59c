//! What to make of a recording.

use std::path::PathBuf;

/// One of the things that tell a profile's rows apart. They are in order from the coarsest to the finest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum GroupBy {
    /// The thread's name.
    Command,
    /// The program or library, or the kernel or a module.
    Library,
    /// The function, which implies its library.
    Function,
    /// The source line, which implies its function.
    Line,
}

/// How [`Profile::read`](super::profile::Profile::read) reads.
#[derive(Clone, Debug, Default)]
pub struct ReadOptions {
    /// What a row stands for. Without any, it is a function.
    pub group_by: Vec<GroupBy>,
    /// The one event to read, by its name in the file or in the report.
    pub event: Option<String>,
    /// Whether to gather the call stacks of the first event that has samples.
    pub gathers_stacks: bool,
    /// The folder of perf's build-id cache.
    pub build_id_cache: Option<PathBuf>,
}

impl ReadOptions {
    pub(crate) fn finest(&self) -> GroupBy {
        self.group_by.iter().copied().max().unwrap_or(GroupBy::Function)
    }

    pub(crate) fn has_commands(&self) -> bool {
        self.group_by.contains(&GroupBy::Command)
    }
}
