//! A recording, added up.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::options::GroupBy;
use super::programs::{Code, Programs};
use super::sums::GroupSums;
use super::tables::TablePlan;
use super::tally::{RowKey, RowSums, Tally};
use super::{Map, lacks};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Kind};
use crate::metric::portable::PortableMetric;

/// Where the samples of a recording fell.
#[derive(Debug)]
pub struct Profile {
    /// The name of the file.
    pub(crate) name: String,
    pub(crate) finest: GroupBy,
    /// In the order of the file's events. None is empty.
    pub(crate) tables: Vec<Table>,
    /// If they were asked for, the stacks of the first table's event, each with the sum of its samples' periods.
    pub(crate) stacks: BTreeMap<Vec<String>, u64>,
    pub(crate) lost: u64,
    notes: Vec<Diagnostic>,
}

/// The rows of one event. With metrics, a hybrid machine has a table for each core type.
#[derive(Debug)]
pub(crate) struct Table {
    pub event: String,
    pub core_type: Option<String>,
    pub samples: u64,
    /// Its share of the event on all core types.
    pub share: f64,
    pub metrics: Vec<PortableMetric>,
    /// The largest share comes first.
    pub rows: Vec<ProfileRow>,
}

/// A part that the profile is not grouped by is `None`, and so is the line of code that has no debug information.
#[derive(Debug)]
pub(crate) struct ProfileRow {
    pub command: Option<String>,
    pub library: Option<String>,
    pub function: Option<String>,
    pub line: Option<String>,
    pub samples: u64,
    /// The sum of its samples' periods.
    pub weight: u64,
    /// Its share of the event on all core types, from 0 to 1.
    pub share: f64,
    /// For each of the table's metrics.
    pub metrics: Vec<RowMetric>,
}

#[derive(Debug)]
pub(crate) struct RowMetric {
    pub value: Option<f64>,
    pub doubt: Option<Doubt>,
}

/// Why a row's metric may be off. Only the first that holds is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Doubt {
    FewSamples,
    /// The row's code seldom ran from one sample to the next, so its counts hold those of other code.
    Mixed,
    /// It is a share outside 0 to 100%.
    Implausible,
    /// It is a total, which was scaled up from some of the row's samples.
    Scaled,
}

impl Profile {
    /// Warnings about the file, and about code without names.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }

    pub(super) fn new(name: &str, tally: Tally<'_>, lost: u64, mut notes: Vec<Diagnostic>) -> Profile {
        let Tally { options, programs, tables: seating, rows, .. } = &tally;
        let finest = options.finest();
        let mut totals = vec![0.0; seating.families.len()];
        for (plan, rows) in seating.plans.iter().zip(rows) {
            totals[plan.family] += rows.values().map(|sums| sums.weight as f64).sum::<f64>();
        }
        let share = |table: usize, weight: u64| weight as f64 / totals[seating.plans[table].family].max(1.0);
        let mut filled: Vec<usize> = (0..rows.len()).filter(|&table| !rows[table].is_empty()).collect();
        let samples = |table: usize| rows[table].values().map(|sums| sums.samples).sum::<u64>();
        filled.sort_by_cached_key(|&table| (seating.plans[table].family, Reverse(samples(table))));
        let event_of = |table: usize| seating.families[seating.plans[table].family].name();

        let first_event = filled.first().map(|&table| event_of(table));
        let stacks = tally.stacks.iter().filter(|(stack, _)| Some(event_of(stack.table)) == first_event);
        let in_stacks = stacks.clone().flat_map(|(stack, &weight)| {
            stack.frames.iter().map(move |&code| (code, share(stack.table, weight)))
        });
        let in_rows = filled.iter().flat_map(|&table| {
            rows[table].iter().filter_map(move |(key, sums)| Some((key.code?, share(table, sums.weight))))
        });
        let shown: Vec<(Code, f64)> =
            if options.gathers_stacks { in_stacks.collect() } else { in_rows.collect() };
        notes.extend(lacks::warnings(programs, shown.iter().copied()));
        let names = names(programs, shown.iter().map(|&(code, _)| code));

        let mut folded: BTreeMap<Vec<String>, u64> = BTreeMap::new();
        for (stack, &weight) in stacks {
            let frames = stack.frames.iter().rev().map(|&code| frame_name(programs, code, &names[&code]));
            let sum =
                folded.entry([stack.command.to_string()].into_iter().chain(frames).collect()).or_default();
            *sum = sum.saturating_add(weight);
        }
        if let Some(first) = first_event
            .filter(|&first| options.gathers_stacks && filled.iter().any(|&table| event_of(table) != first))
        {
            let note = Diagnostic::note(Kind::Partial, format!("the stacks are those of {}", quote(first)));
            notes.push(note.with_help("`-e` chooses another event of the recording"));
        }

        let name_of = |code: Code| names.get(&code).cloned().unwrap_or_else(|| programs.name(code));
        let table = |&index: &usize| {
            let plan = &seating.plans[index];
            let (metrics, all_samples) = (metrics_in_order(plan), samples(index));
            let row = |(key, sums): (&RowKey, &RowSums)| ProfileRow {
                command: key.command.as_deref().map(str::to_owned),
                library: key.code.map(|code| programs.library(code.program())),
                function: key.code.filter(|_| finest >= GroupBy::Function).map(name_of),
                line: key.line.as_deref().map(str::to_owned),
                samples: sums.samples,
                weight: sums.weight,
                share: share(index, sums.weight),
                metrics: metrics
                    .iter()
                    .map(|&(group, metric)| {
                        sums.groups.get(group).unwrap_or(&GroupSums::default()).evaluate(
                            metric,
                            sums.weight as f64,
                            sums.samples as f64 / all_samples as f64,
                        )
                    })
                    .collect(),
            };
            let mut rows: Vec<ProfileRow> = rows[index].iter().map(row).collect();
            rows.sort_by(|a, b| a.order().cmp(&b.order()));
            Table {
                event: event_of(index).to_owned(),
                core_type: plan.core_type.clone(),
                samples: all_samples,
                share: share(index, rows.iter().fold(0, |sum, row| sum.saturating_add(row.weight))),
                metrics: metrics.into_iter().map(|(_, metric)| metric.clone()).collect(),
                rows,
            }
        };
        let tables: Vec<Table> = filled.iter().map(table).collect();
        if tables.is_empty() {
            let warning = Diagnostic::warning(Kind::Partial, format!("{} has no samples", quote(name)));
            notes.push(warning.with_help(
                "a short run or a rare event needs a higher rate (`-F`) or a shorter period (`-c`)",
            ));
        } else if finest == GroupBy::Line
            && tables.iter().flat_map(|table| &table.rows).all(|row| row.line.is_none())
        {
            let warning = Diagnostic::warning(Kind::Partial, "no sampled code has source lines");
            notes.push(warning.with_help("build it with `-g`, or install its debug symbols"));
        }
        Profile { name: name.to_owned(), finest, tables, stacks: folded, lost, notes }
    }
}

impl ProfileRow {
    /// Rows of one weight are in the order of their names, so that a report is the same each time.
    fn order(&self) -> impl Ord {
        (Reverse(self.weight), &self.function, &self.line, &self.library, &self.command)
    }
}

/// The table's metrics, as they were asked for, each with the position of its group.
fn metrics_in_order(plan: &TablePlan) -> Vec<(usize, &PortableMetric)> {
    let groups = plan.groups.iter().enumerate();
    let mut metrics: Vec<_> =
        groups.flat_map(|(group, own)| own.iter().map(move |metric| (group, metric))).collect();
    metrics.sort_by_key(|(_, metric)| metric.rank);
    metrics
}

/// The name of each of `codes`. Overloads of one name get their parameters.
fn names(programs: &Programs, codes: impl Iterator<Item = Code>) -> Map<Code, String> {
    let mut names: Map<Code, String> = Map::default();
    codes.for_each(|code| _ = names.entry(code).or_insert_with(|| programs.name(code)));
    let mut namesakes: Map<_, Vec<Code>> = Map::default();
    names
        .iter()
        .for_each(|(&code, name)| namesakes.entry((code.program(), name.as_str())).or_default().push(code));
    let overloads: Vec<Code> = namesakes.into_values().filter(|codes| codes.len() > 1).flatten().collect();
    names.extend(overloads.into_iter().map(|code| (code, programs.full_name(code))));
    names
}

/// A stack has no column for the library, so an address has the library's name before it.
fn frame_name(programs: &Programs, code: Code, name: &str) -> String {
    match code {
        Code::Address(program, _) => format!("{}+{name}", file_name(&programs.library(program))),
        _ => name.to_owned(),
    }
}

/// The last part of the path of a library or of a source file.
pub(crate) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
