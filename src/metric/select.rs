//! Selects the metrics that a user names, and resolves each for every core type that has it.

use std::collections::HashSet;
use std::sync::Arc;

use super::catalog::Catalog;
use super::formula::NodeId;
use super::inputs::InputEvent;
use super::resolve::{self, Resolver, Variant};
use super::resolved::{CompiledFormula, Metric, ResolvedMetric, topdown_level};
use super::scope::MetricScope;
use super::topdown;
use crate::base::diagnostic::words::{all, nearest, quote};
use crate::base::diagnostic::written::{Span, Written};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result, Severity};
use crate::base::{limits, sorting};
use crate::compile::lower::explain::{NO_CORE, WHY_NO_CORE};
use crate::machine::names::is_glob;
use crate::machine::pmu::Role;
use crate::machine::tables::metric_row::MetricRow;
use crate::machine::tables::row::split_scale;
use crate::machine::tables::{cpuid, packed_metrics};

/// The catalog's entries that a request asks for.
#[derive(Default)]
pub(super) struct Selection {
    /// In the order asked for.
    pub entries: Vec<usize>,
    /// Those that a list of names gave, and not only the top-down hierarchy.
    pub listed: HashSet<usize>,
    /// Those that were asked for by their own names, and not through a group or a glob.
    pub named: HashSet<usize>,
}

impl Selection {
    /// Adds a comma-separated list of metrics, metric groups and globs.
    pub(super) fn add_names(&mut self, scope: &MetricScope, catalog: &Catalog, list: &str) -> Result<()> {
        let (before, mut start) = (self.entries.len(), 0);
        let is_padding = |c: char| c.is_whitespace() || "'\"\u{feff}".contains(c);
        for piece in list.split_inclusive([',', '\n']) {
            let name = piece.trim_end_matches(',').trim_matches(is_padding);
            let from = start + piece.len() - piece.trim_start_matches(is_padding).len();
            start += piece.len();
            if name.is_empty() {
                continue;
            }
            let found = if is_glob(name) { by_glob(catalog, name) } else { by_name(catalog, name) };
            if found.is_empty() {
                let error = unknown_name(scope, catalog, name).at(Span::new(from, from + name.len()));
                return Err(error.in_expression(&Written::from(list)));
            }
            self.named.extend(catalog.named(name));
            self.listed.extend(&found);
            self.entries.extend(found);
        }
        if self.entries.len() == before {
            return Err(Error::error(Kind::Syntax, "the list of metrics is empty"));
        }
        Ok(())
    }
}

pub(super) fn entries_where(catalog: &Catalog, is_wanted: impl Fn(&MetricRow) -> bool) -> Vec<usize> {
    catalog.metrics().filter(|(_, row)| is_wanted(row)).map(|(index, _)| index).collect()
}

fn by_name(catalog: &Catalog, name: &str) -> Vec<usize> {
    let is_name = |other: &str| other.eq_ignore_ascii_case(name);
    entries_where(catalog, |row| is_name("all") || is_name(&row.name) || row.groups().any(is_name))
}

/// Groups are tried only if no metric matches. Otherwise `*miss*` would bring in all of Intel's group `IcMiss`.
fn by_glob(catalog: &Catalog, glob: &str) -> Vec<usize> {
    if glob.len() > limits::NAME_BYTES {
        return Vec::new();
    }
    // Braces are literal, as in the globs of events: a comma ends the name.
    let glob = glob.to_ascii_lowercase().replace('{', "\\{");
    let matches = |name: &str| fast_glob::glob_match(&glob, name.to_ascii_lowercase());
    let metrics = entries_where(catalog, |row| matches(&row.name));
    if metrics.is_empty() { entries_where(catalog, |row| row.groups().any(matches)) } else { metrics }
}

pub(super) fn unknown_name(scope: &MetricScope, catalog: &Catalog, name: &str) -> Error {
    let known = catalog.metrics().flat_map(|(_, row)| row.groups().chain([row.name.as_str()]));
    let mut suggestions = Vec::from_iter(spelled_out(name).map(str::to_owned));
    suggestions.extend(renamed(catalog, name));
    if suggestions.is_empty() {
        suggestions = nearest(name, sorting::distinct(known));
    }
    let mut error =
        Error::error(Kind::UnknownMetric, format!("this machine has no metric or group {}", quote(name)))
            .suggesting(suggestions);
    if let Some(table) = tables_with(name).next() {
        error = error.with_help(format!("other CPUs have it, such as {}", cpuid::describe(table)));
    } else if name.len() < 256 && scope.machine.compile(name).is_ok() {
        error = error.with_help("it is an event: count it with `-e`");
    }
    if scope.cores.is_empty() {
        error = error.with_help(format!("most metrics need hardware counters, and {NO_CORE}"));
    }
    error.with_help("`evc list metrics` and `evc list metricgroups` show what it has")
}

/// The embedded tables that have a metric or a group called `name`.
pub(super) fn tables_with(name: &str) -> impl Iterator<Item = &'static str> {
    let is_name = move |other: &str| other.eq_ignore_ascii_case(name);
    let has_name = move |table: &&str| {
        packed_metrics::table(table).iter().any(|row| is_name(&row.name) || row.groups().any(is_name))
    };
    packed_metrics::tables().map(|(table, _)| table).filter(has_name)
}

/// The metric of every CPU that people know by the abbreviation `name`.
fn spelled_out(name: &str) -> Option<&'static str> {
    ["ipc", "cpi"].contains(&&*name.to_ascii_lowercase()).then_some("insn_per_cycle")
}

/// Intel's present names for an older one: `tma_retiring` for `Retiring`, and `tma_info_thread_ipc` for `IPC`.
fn renamed(catalog: &Catalog, name: &str) -> Vec<String> {
    let name = name.to_ascii_lowercase();
    let with_prefix = format!("tma_{name}");
    if !catalog.named(&with_prefix).is_empty() {
        return vec![with_prefix];
    }
    let ending = format!("_{}", name.strip_prefix("tma_info_").unwrap_or(&name));
    let names = catalog.metrics().map(|(_, row)| &row.name);
    let mut found =
        sorting::distinct(names.filter(|known| known.starts_with("tma_") && known.ends_with(&ending)));
    sorting::sort_by_key(&mut found, |known| known.len());
    found.into_iter().take(3).cloned().collect()
}

/// The entries of the top-down hierarchy, down to `depth`.
pub(super) fn topdown(
    scope: &MetricScope,
    catalog: &Catalog,
    depth: u32,
    notes: &mut Notes,
) -> Result<Vec<usize>> {
    let mut levels: Vec<(u32, usize)> =
        catalog.metrics().filter_map(|(index, row)| Some((topdown_level(row)?, index))).collect();
    sorting::sort(&mut levels);
    let Some(&(deepest, _)) = levels.last() else {
        let stalls: Vec<usize> =
            topdown::STALLS.iter().flat_map(|name| catalog.named(name)).copied().collect();
        if stalls.is_empty() && scope.cores.is_empty() {
            let message = format!("top-down analysis needs hardware counters, and {NO_CORE}");
            return Err(Error::error(Kind::Unsupported, message).with_help(WHY_NO_CORE));
        }
        if stalls.is_empty() {
            return Err(Error::error(Kind::Unsupported, "this CPU has no top-down metrics")
                .with_help("Intel's cores have them, AMD's from Zen 4 on, and Arm's Neoverse")
                .with_help("`evc list metricgroups` shows what it has"));
        }
        let message =
            "this CPU does not count slots, so its top-down analysis has only the shares of stalled cycles";
        notes.add(|| Diagnostic::warning(Kind::Fallback, message));
        return Ok(stalls);
    };
    if depth > deepest {
        let message = format!("this CPU's top-down hierarchy ends at level {deepest}");
        notes.add(|| Diagnostic::warning(Kind::Partial, message));
    }
    Ok(levels.into_iter().filter(|&(level, _)| level <= depth).map(|(_, index)| index).collect())
}

/// A resolved metric that waits for the graph of formulas to be complete.
struct PendingMetric {
    entry: usize,
    variant: Variant,
    root: Result<NodeId>,
    threshold: Option<NodeId>,
}

/// Resolves `entries`. With `merges_core_types`, a formula for any core sums its events over all core types.
pub(super) fn resolve(
    scope: &MetricScope,
    catalog: &Catalog,
    entries: &[usize],
    merges_core_types: bool,
) -> Result<(Vec<Metric>, Vec<InputEvent>)> {
    let mut resolver = Resolver::new(scope, catalog);
    let (mut pending, mut seen) = (Vec::new(), HashSet::new());
    for &index in entries.iter().filter(|&&index| seen.insert(index)) {
        let entry = &catalog.entries[index];
        let parameters =
            if has_parameter(catalog, index) { scope.parameter_values(&entry.row.parameter) } else { 1 };
        for parameter in 0..parameters {
            for variant in variants(scope, catalog, &mut resolver, index, parameter, merges_core_types) {
                match resolver.metric(index, variant).root {
                    Err(error) if entry.is_user_defined() && resolve::is_fatal(&error) => return Err(error),
                    root => {
                        let threshold = if root.is_ok() { resolver.threshold(index, variant) } else { None };
                        pending.push(PendingMetric { entry: index, variant, root, threshold });
                    }
                }
            }
        }
    }
    // Drop the metrics of core types outside the target, unless no metric would be left.
    let is_covered =
        |metric: &PendingMetric| metric.variant.core.is_none_or(|core| scope.covers(&scope.cores[core].cpus));
    if pending.iter().any(is_covered) {
        pending.retain(is_covered);
    }

    let (mut formulas, inputs) = (resolver.formulas, resolver.inputs.all);
    formulas.input_names = inputs.iter().map(|input| input.text.clone()).collect();
    let formulas = Arc::new(formulas);
    let finish = |metric: PendingMetric| {
        let mut row = catalog.entries[metric.entry].row.clone();
        if has_parameter(catalog, metric.entry) {
            row.name = format!("{}_{}", row.name, metric.variant.parameter);
        }
        let (scale, unit) = split_scale(&row.scale).unwrap_or(("1", &row.scale));
        let mut program = metric.root.map(|root| CompiledFormula::new(&formulas, root));
        let read = program.iter().flat_map(|program| &program.inputs).map(|input| inputs[input.0].first());
        let opened: Vec<_> = read.filter(|event| event.attr().is_some()).collect();
        let uncore = opened.iter().find(|event| event.is_uncore());
        let is_wider = |cpus| {
            opened.iter().any(|event| event.resolved().pmu.role != Role::Uncore && event.cpus() != cpus)
        };
        if scope.counts_uncore_beside_tasks
            && let Some(event) = uncore
            && !opened.iter().all(|event| event.is_uncore())
        {
            let message = format!(
                "{} counts for a whole package, and cannot be combined with the events of a task",
                quote(&event.written_name())
            );
            program = Err(Error::error(Kind::Target, message).with_help("count the whole system (`-a`)"));
        }
        let mixed = opened.iter().filter(|event| event.is_uncore() && is_wider(event.cpus()));
        let needs_whole = mixed.map(|event| scope.extent_of(&event.resolved().pmu)).max();
        Metric(Arc::new(ResolvedMetric {
            entry: metric.entry,
            core: metric.variant.core.map(|core| scope.cores[core].name.clone()),
            scale: scale.parse().ok().filter(|scale: &f64| scale.is_finite()).unwrap_or(1.0),
            unit: unit.to_owned(),
            formulas: Arc::clone(&formulas),
            threshold: metric.threshold.map(|root| CompiledFormula::new(&formulas, root)),
            is_uncore: uncore.is_some(),
            needs_whole,
            is_placeholder: program.as_ref().is_ok_and(|program| program.inputs.is_empty())
                && !catalog.entries[metric.entry].is_user_defined(),
            program,
            row,
        }))
    };
    let metrics = pending.into_iter().map(finish).collect();
    Ok((metrics, inputs))
}

fn has_parameter(catalog: &Catalog, index: usize) -> bool {
    let entry = &catalog.entries[index];
    !entry.is_user_defined() && entry.row.formula.contains('?')
}

fn variants(
    scope: &MetricScope,
    catalog: &Catalog,
    resolver: &mut Resolver<'_>,
    index: usize,
    parameter: u32,
    merges_core_types: bool,
) -> Vec<Variant> {
    let entry = &catalog.entries[index];
    let own = Variant { core: entry.core, parameter };
    if own.core.is_some() || !scope.machine.is_hybrid() {
        return vec![own];
    }
    let merged = resolver.metric(index, own);
    if merged.root.is_ok() && (merges_core_types || !merged.depends_on_core) {
        return vec![own];
    }
    let each = (0..scope.cores.len()).map(|core| Variant { core: Some(core), parameter });
    // A core type's own metric of this name wins, and a core type that lacks the events is left out.
    let mut each: Vec<Variant> =
        each.filter(|variant| catalog.find(&entry.row.name, variant.core) == Some(index)).collect();
    let is_hidden = each.is_empty() && !scope.cores.is_empty();
    each.retain(|&variant| resolver.metric(index, variant).root.is_ok());
    if each.is_empty() && !is_hidden { vec![own] } else { each }
}

/// Whether the machine lacks what a metric needs, so that no other target or privilege would give it a value.
fn is_out_of_reach(problem: &Diagnostic) -> bool {
    matches!(problem.kind(), Kind::UnknownEvent | Kind::UnknownPmu | Kind::Term | Kind::Unsupported)
}

/// A warning for each cause that keeps some of `metrics` from being measured. It is only a note for metrics that this
/// machine can never have, unless they are among the entries `named` or no other metric is left.
pub(super) fn report_problems(metrics: &[Metric], named: &HashSet<usize>, notes: &mut Notes) {
    let is_any_left = metrics.iter().any(|metric| metric.problem().is_none() && !metric.0.is_placeholder);
    let severity_of = |metric: &Metric| {
        let is_expected =
            is_any_left && !named.contains(&metric.0.entry) && metric.problem().is_none_or(is_out_of_reach);
        if is_expected { Severity::Note } else { Severity::Warning }
    };
    let mut causes: Vec<(&Diagnostic, Severity, Vec<String>)> = Vec::new();
    for metric in metrics {
        let Some(problem) = metric.problem() else { continue };
        let (severity, name) = (severity_of(metric), quote(metric.name()));
        match causes
            .iter_mut()
            .find(|(known, own, _)| known.message() == problem.message() && *own == severity)
        {
            Some((.., names)) => names.push(name),
            None => causes.push((problem, severity, vec![name])),
        }
    }
    for (problem, severity, mut names) in causes {
        names.dedup();
        let note = problem.clone().with_severity(severity);
        notes.add(|| note.with_help(format!("so there is no value for {}", all(names))));
    }
    let placeholders = || metrics.iter().filter(|metric| metric.0.is_placeholder);
    if let Some(severity) = placeholders().map(severity_of).max() {
        let names = all(placeholders().map(|metric| quote(metric.name())));
        let message = format!("nothing is counted for {names}: here the vendor's formula is a constant");
        notes.add(|| Diagnostic::warning(Kind::Partial, message).with_severity(severity));
    }
}
