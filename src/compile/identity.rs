//! What makes two events the same event, whatever they are called.

use super::events::Event;
use super::ir::{Location, Settings};
use crate::base::attr::{Attr, Field};
use crate::base::cpus::CpuSet;

/// All that decides what an event on one PMU counts, whether or not it is in the attr.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct EventIdentity {
    pmu: String,
    encoding: Encoding,
    cpus: CpuSet,
    probed: Option<Location>,
    filter: Option<String>,
    inherit: Option<bool>,
    is_per_core: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Encoding {
    Attr(Attr),
    Tool(&'static str),
}

impl Event<'_> {
    pub(crate) fn identity(self) -> EventIdentity {
        let (event, no_settings) = (self.resolved(), Settings::default());
        let settings = event.settings.as_deref().unwrap_or(&no_settings);
        let probed = settings.site.as_ref().map(|site| site.location.clone());
        let mut attr = event.attr.clone();
        if let Some(Location::Program { .. }) = probed {
            // A function is the same one wherever a new build puts it.
            attr.set(Field::CONFIG2, 0u64);
        }
        EventIdentity {
            pmu: event.pmu.name.clone(),
            encoding: match self.class().tool() {
                Some(tool) => Encoding::Tool(tool.name()),
                None => Encoding::Attr(attr),
            },
            cpus: event.cpus().clone(),
            probed,
            filter: settings.filter.clone(),
            inherit: settings.inherit,
            is_per_core: settings.per_core,
        }
    }

    /// The modifiers that narrow what it counts and that only its group has, as `u` in `{cycles}:u`.
    pub(crate) fn group_filters(self) -> String {
        if self.mention().group.is_none() {
            return String::new();
        }
        let own = self.mention().modifiers.of(&self.list().text);
        self.modifiers()
            .chars()
            .filter(|&letter| "ukhGHI".contains(letter) && !own.contains(letter))
            .collect()
    }

    /// `name` with its [`group_filters`](Self::group_filters) as modifiers of its own.
    pub(crate) fn with_group_filters(self, name: String) -> String {
        let filters = self.group_filters();
        let needs_colon =
            !filters.is_empty() && !name.ends_with('/') && self.mention().modifiers.range().is_empty();
        [name.as_str(), if needs_colon { ":" } else { "" }, &filters].concat()
    }
}
