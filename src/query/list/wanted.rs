//! Decides which events and PMUs match a pattern of `evc list`.

use super::listing::Source;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::limits;
use crate::machine::names::{family, is_glob};

pub(super) struct Wanted {
    /// In lower case.
    pattern: String,
}

impl Wanted {
    pub(super) fn new(pattern: &str) -> Result<Self> {
        if pattern.len() > limits::NAME_BYTES {
            let message = format!("the pattern is longer than the limit of {} bytes", limits::NAME_BYTES);
            return Err(Error::error(Kind::Limit, message));
        }
        // Braces are literal in an expression's globs, so they are here too.
        Ok(Wanted { pattern: pattern.trim().to_ascii_lowercase().replace('{', "\\{") })
    }

    pub(super) fn is_everything(&self) -> bool {
        self.pattern.is_empty()
    }

    pub(super) fn has_name(&self, name: &str) -> bool {
        let name = name.to_ascii_lowercase();
        if is_glob(&self.pattern) {
            fast_glob::glob_match(&self.pattern, &name)
        } else {
            name.contains(&self.pattern)
        }
    }

    pub(super) fn has_pmu(&self, pmu: &str) -> bool {
        let is_pattern = |name: &str| name.eq_ignore_ascii_case(self.pattern.trim_end_matches('/'));
        is_pattern(pmu) || is_pattern(pmu.trim_start_matches("uncore_")) || family(&self.pattern) == pmu
    }

    pub(super) fn has_event(&self, source: Source, pmu: &str, name: &str, topic: &str) -> bool {
        let short = match source {
            Source::Hardware => "hw",
            Source::Software => "sw",
            _ => "",
        };
        // These words select categories only. Otherwise `sw` would match `sched_switch`.
        let is_category = ["hw", "sw", "sysfs", "vendor"].contains(&&*self.pattern);
        !is_category && self.has_name(name)
            || [source.as_str(), short, topic].contains(&&*self.pattern)
            || self.has_pmu(pmu)
    }
}
