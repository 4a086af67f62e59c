//! The result of a benchmark: each command's samples, and their changes.

use super::change::{Change, Pair};
use super::samples::CommandSamples;
use super::saved::Origin;
use super::warnings;
use crate::base::diagnostic::Diagnostic;

/// What a [`Benchmark`](crate::Benchmark) measured. It prints as the table of `evc compare`.
#[derive(Clone, Debug)]
pub struct Comparison {
    pub(crate) origin: Origin,
    pub(crate) commands: Vec<CommandSamples>,
    /// The saved commands that these are compared with, if any.
    pub(crate) baseline: Vec<CommandSamples>,
    changes: Vec<Change>,
    /// The notes of the runs, whatever they are compared with.
    own_notes: Vec<Diagnostic>,
    notes: Vec<Diagnostic>,
}

impl Comparison {
    /// Compares each of `commands`, which ran in the same rounds, with the first.
    pub(super) fn new(origin: Origin, commands: Vec<CommandSamples>, notes: Vec<Diagnostic>) -> Comparison {
        let others = commands.iter().enumerate().skip(1);
        let changes =
            changes(others.flat_map(|(position, command)| pairs(position, command, &commands[0], true)));
        Comparison { origin, commands, baseline: Vec::new(), changes, own_notes: notes.clone(), notes }
    }

    /// Compares each command with the one of the same name in `baseline`, or else with the first there.
    #[must_use]
    pub fn against(self, baseline: &Comparison) -> Comparison {
        let mut all = Vec::new();
        for (position, command) in self.commands.iter().enumerate() {
            let earlier_namesakes =
                self.commands[..position].iter().filter(|other| other.name == command.name);
            if let Some(old) = baseline.counterpart(command, earlier_namesakes.count()) {
                all.extend(pairs(position, command, old, false));
            }
        }
        let notes =
            [self.own_notes.clone(), warnings::of_baseline(&self.origin, &baseline.origin, &all)].concat();
        let is_used = |old: &&CommandSamples| all.iter().any(|pair| pair.against == old.name);
        let used = baseline.commands.iter().filter(is_used).cloned().collect();
        Comparison { changes: changes(all), baseline: used, notes, ..self }
    }

    /// Commands of one name are matched in their order.
    fn counterpart(&self, command: &CommandSamples, occurrence: usize) -> Option<&CommandSamples> {
        let namesakes = || self.commands.iter().filter(|old| old.name == command.name);
        namesakes().nth(occurrence).or(namesakes().next()).or(self.commands.first())
    }

    /// The samples of each command, in the order given.
    pub fn commands(&self) -> &[CommandSamples] {
        &self.commands
    }

    /// How many whole rounds there were.
    pub fn rounds(&self) -> usize {
        self.commands.first().map_or(0, |command| command.statuses.len())
    }

    /// The change of each measure, for each command but the first; against a baseline, for every command.
    pub fn changes(&self) -> &[Change] {
        &self.changes
    }

    /// Fallbacks, why values are missing, and what may have disturbed the runs.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }
}

fn pairs<'a>(
    position: usize,
    command: &'a CommandSamples,
    against: &'a CommandSamples,
    took_turns: bool,
) -> impl Iterator<Item = Pair<'a>> {
    command.measures.iter().map(move |new| Pair {
        position,
        command: &command.name,
        against: &against.name,
        old: against.get(&new.name),
        new,
        took_turns,
    })
}

fn changes<'a>(pairs: impl IntoIterator<Item = Pair<'a>>) -> Vec<Change> {
    let pairs = Vec::from_iter(pairs);
    let chances_of_alarm = pairs.iter().filter(|pair| pair.can_change()).count();
    pairs.iter().map(|pair| pair.change(chances_of_alarm)).collect()
}
