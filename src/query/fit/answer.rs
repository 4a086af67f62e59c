//! The public results of a check: a verdict for each group, with its reason.

use std::fmt;
use std::ops::Range;

use crate::base::diagnostic::Diagnostic;
use crate::compile::id::EventId;

/// Whether a group can count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Verdict {
    /// All members of the group can have counters at once.
    Fits,
    /// evc cannot tell.
    Unknown,
    /// The kernel will refuse the group, or open it and never schedule it.
    DoesNotFit,
}

impl Verdict {
    /// The name in JSON output: `fits`, `unknown` or `does-not-fit`.
    pub fn as_str(self) -> &'static str {
        ["fits", "unknown", "does-not-fit"][self as usize]
    }
}

/// The answer for one of [`EventList::groups`](crate::EventList::groups).
#[derive(Clone, Debug)]
pub struct GroupFit {
    pub(crate) events: Range<usize>,
    pub(crate) verdict: Verdict,
    pub(crate) reason: Diagnostic,
    pub(crate) share: Option<f64>,
    pub(crate) breaks_up: bool,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(["fits", "unknown", "does not fit"][*self as usize])
    }
}

impl GroupFit {
    pub(crate) fn leader(&self) -> EventId {
        EventId::at(self.events.start)
    }

    /// The positions of the group's events in the list.
    pub fn events(&self) -> Range<usize> {
        self.events.clone()
    }

    /// Whether the events can count as a group.
    pub fn verdict(&self) -> Verdict {
        self.verdict
    }

    /// The reason for the verdict. Its spans point at the members that compete.
    pub fn reason(&self) -> &Diagnostic {
        &self.reason
    }

    /// For a group that fits, roughly the share of the time that it will run under multiplexing, from 0 to 1.
    pub fn share(&self) -> Option<f64> {
        self.share
    }

    /// Whether the group's events may get counts. That is false only if it does not fit and will not break up as a weak
    /// group.
    pub fn can_run(&self) -> bool {
        self.verdict != Verdict::DoesNotFit || self.breaks_up
    }
}

/// The answer of [`EventList::check`](crate::EventList::check) or [`EventList::probe`](crate::EventList::probe).
#[derive(Clone, Debug)]
pub struct Fit {
    pub(crate) groups: Vec<GroupFit>,
    pub(crate) notes: Vec<Diagnostic>,
}

impl Fit {
    /// One answer for each of [`EventList::groups`](crate::EventList::groups).
    pub fn groups(&self) -> &[GroupFit] {
        &self.groups
    }

    /// The worst of the groups' verdicts.
    pub fn verdict(&self) -> Verdict {
        self.groups.iter().map(GroupFit::verdict).max().unwrap_or(Verdict::Fits)
    }

    /// Notes that concern several groups, such as a warning about multiplexing.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }

    /// Merges in the result of a `trial` open of the same groups. The trial's verdict wins unless it is unknown.
    pub(crate) fn overruled_by(&self, trial: &Fit) -> Fit {
        let pairs = self.groups.iter().zip(&trial.groups);
        let groups =
            pairs.map(|(model, trial)| if trial.verdict == Verdict::Unknown { model } else { trial });
        Fit { groups: groups.cloned().collect(), notes: [&self.notes[..], &trial.notes].concat() }
    }

    /// Why the group of `event` cannot count, if that is known.
    pub(crate) fn reason_against(&self, event: EventId) -> Option<&Diagnostic> {
        let group =
            self.groups.get(self.groups.partition_point(|group| group.events.end <= event.index()))?;
        (group.verdict == Verdict::DoesNotFit).then_some(&group.reason)
    }
}
