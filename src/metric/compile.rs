//! Runs the stages that turn a `MetricRequest` into a `MetricList`.

use std::collections::HashMap;
use std::sync::Arc;

use super::catalog::Catalog;
use super::formula::InputId;
use super::hierarchy::Hierarchy;
use super::inputs::InputEvent;
use super::list::{CompiledMetrics, InputLocation, MetricList, Topdown};
use super::pack::{self, Packing};
use super::passes::{self, MetricPass};
use super::request::MetricRequest;
use super::resolved::Metric;
use super::room::Room;
use super::scope::MetricScope;
use super::select::Selection;
use super::{definition, hidden_slots, select, sharing, topdown, trial};
use crate::backend::plan::target::Target;
use crate::base::diagnostic::words::{all, quote};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result};
use crate::base::sorting;
use crate::compile::builder::Builder;
use crate::compile::class::Class;
use crate::compile::events::{Event, EventList};
use crate::compile::id::EventId;
use crate::machine::Machine;
use crate::machine::tables::metric_row::MetricRow;

impl Machine {
    /// Resolves metrics for this machine, and packs their events into few groups that fit the counters. Only the kind
    /// and the CPUs of `target` matter. A metric that cannot be measured stays in the list, with a
    /// [`problem`](Metric::problem).
    ///
    /// # Errors
    /// If a name is unknown, a definition is wrong, or nothing at all can be measured.
    pub fn compile_metrics(&self, request: &MetricRequest, target: &Target) -> Result<MetricList> {
        match request.is_probed && self.is_live() {
            true => trial::settle(request, target, |request, notes| compile(self, request, target, notes)),
            false => compile(self, request, target, Vec::new()),
        }
    }

    /// The metrics that this machine can measure system-wide, sorted by name.
    ///
    /// # Errors
    /// If sysfs does not say which CPUs are online.
    pub fn metrics(&self) -> Result<Vec<Metric>> {
        self.metrics_where(|_| true)
    }

    pub(crate) fn metrics_where(&self, is_wanted: impl Fn(&MetricRow) -> bool) -> Result<Vec<Metric>> {
        let scope = MetricScope::new(self, &Target::system())?;
        let catalog = Catalog::new(&scope, Vec::new());
        let entries: Vec<usize> =
            catalog.metrics().filter(|(_, row)| is_wanted(row)).map(|(index, _)| index).collect();
        let (mut metrics, _) = select::resolve(&scope, &catalog, &entries, false)?;
        metrics.retain(|metric| metric.problem().is_none() && !metric.0.is_placeholder);
        metrics.sort_by_cached_key(|metric| metric.name().to_ascii_lowercase());
        Ok(metrics)
    }
}

fn compile(
    machine: &Machine,
    request: &MetricRequest,
    target: &Target,
    earlier_notes: Vec<Diagnostic>,
) -> Result<MetricList> {
    let scope = MetricScope {
        denied: request.denied.clone(),
        level: request.level,
        ..MetricScope::new(machine, target)?
    };
    let definitions = request.definitions.iter().map(|text| definition::parse(text));
    let definitions = definitions.collect::<Result<Vec<_>>>()?;
    let mut notes = Notes(request.events.as_ref().map_or(Vec::new(), |events| events.notes().to_vec()));
    notes.0.extend(earlier_notes);
    definition::report_repeats(&definitions, &mut notes);
    let catalog = Catalog::new(&scope, definitions);
    let selection = choose(&scope, &catalog, request, &mut notes)?;
    let (metrics, inputs) = select::resolve(&scope, &catalog, &selection.entries, request.merges_core_types)?;
    if request.events.as_ref().is_none_or(|events| events.events().len() == 0)
        && metrics.iter().all(|metric| metric.problem().is_some())
    {
        return Err(nothing_to_measure(&metrics));
    }
    select::report_problems(&metrics, &selection.named, &mut notes);
    hidden_slots::report(&scope, &inputs, &metrics, &mut notes);

    let (pool, stand_ins) = pool(machine, &inputs, request)?;
    let room = Room::new(&pool, request.largest_group);
    let packing = pack::pack(&metrics, &inputs, &stand_ins, &room, request.packing);
    report_guesses(&packing, &inputs, |input| room.is_known(stand_ins[input.0]), &mut notes);

    let mut built = build(machine, &inputs, &packing, request)?;
    let mut passes = match request.multiplexes {
        true => vec![MetricPass::whole(&built.events)],
        false => passes::divide(&built.events, request.largest_group, built.user_mentions)?,
    };
    let mut locations = Vec::new();
    for (metric, binding) in metrics.iter().zip(&packing.bindings) {
        let mentions = binding.iter().map(|(&input, &group)| (input, built.mentions[&(group, input)]));
        locations.push(locate(metric, &mentions.collect(), &passes));
    }
    report_mixed_runs(&metrics, &locations, &mut notes);
    if request.shares_own_events && request.packing.merges && built.user_mentions > 0 {
        share_users_events(&mut passes, &mut locations, built.user_mentions, request.largest_group);
    }
    if metrics.iter().any(Metric::reads_topology) {
        passes.iter_mut().for_each(|pass| Arc::make_mut(&mut pass.events.ir).needs_online_cpus = true);
    }
    if let [only] = &passes[..] {
        built.events = only.events.clone();
    }

    let vendors_rows = |metric: &Metric| {
        let core = scope.cores.iter().position(|pmu| Some(pmu.name.as_str()) == metric.core_type());
        catalog.entries.iter().filter(|entry| entry.core == core).map(|entry| &entry.row).collect()
    };
    let partitions = topdown::partitions(&metrics, vendors_rows);
    let topdown = request
        .topdown
        .map(|_| Topdown { hierarchy: Hierarchy::new(&scope, &catalog), listed: selection.listed });
    let Built { events, user_mentions, .. } = built;
    let positions_of = |own: Vec<Event<'_>>| own.iter().map(|event| event.index()).collect();
    let positions = passes::by_mention(&events).into_iter().map(positions_of).collect();
    Ok(MetricList(Arc::new(CompiledMetrics {
        scope,
        events,
        user_mentions,
        positions,
        passes,
        metrics,
        locations,
        partitions,
        named: selection.named,
        topdown,
        notes: notes.0,
    })))
}

/// The catalog's entries that `request` asks for.
fn choose(
    scope: &MetricScope,
    catalog: &Catalog,
    request: &MetricRequest,
    notes: &mut Notes,
) -> Result<Selection> {
    let mut selection = Selection::default();
    if let Some(depth) = request.topdown {
        selection.entries = select::topdown(scope, catalog, depth, notes)?;
    }
    for names in &request.names {
        selection.add_names(scope, catalog, names)?;
    }
    // The catalog holds the user's definitions in reverse, because a later one wins.
    let defined = (0..catalog.entries.len()).rev().filter(|&index| catalog.entries[index].is_user_defined());
    selection.named.extend(defined.clone());
    if selection.entries.is_empty() {
        selection.entries.extend(defined);
    }
    Ok(selection)
}

fn nothing_to_measure(metrics: &[Metric]) -> Error {
    match metrics.first().and_then(Metric::problem) {
        Some(problem) if metrics.len() == 1 => {
            problem.clone().with_help(format!("so {} cannot be measured", quote(metrics[0].name())))
        }
        Some(problem) => problem.clone().with_help("none of the metrics can be measured"),
        None => Error::error(Kind::Syntax, "no metric was asked for"),
    }
}

/// Builds one event list for the fit model, and gives the id of each input's first event in it. The user's events are
/// included because pinned ones take counters from every group.
fn pool(
    machine: &Machine,
    inputs: &[InputEvent],
    request: &MetricRequest,
) -> Result<(EventList, Vec<EventId>)> {
    let mut builder = Builder::new(machine);
    for input in inputs {
        builder.add([input.first()], None);
    }
    if let Some(events) = &request.events {
        passes::copy(&mut builder, &passes::by_mention(events));
    }
    let (pool, mentions) = builder.finish()?;
    let events = passes::by_mention(&pool);
    let stand_ins = mentions[..inputs.len()].iter().map(|mention| events[mention.index()][0].id()).collect();
    drop(events);
    Ok((pool, stand_ins))
}

fn report_guesses(
    packing: &Packing,
    inputs: &[InputEvent],
    is_known: impl Fn(InputId) -> bool,
    notes: &mut Notes,
) {
    let mut pmus = Vec::new();
    for group in packing.groups.iter().filter(|group| group.members.len() > 1) {
        let unknown = group.members.iter().find(|&&input| !is_known(input));
        pmus.extend(unknown.map(|input| quote(inputs[input.0].first().resolved().pmu.family())));
    }
    sorting::sort(&mut pmus);
    pmus.dedup();
    if !pmus.is_empty() {
        let message =
            format!("evc does not know the counters of {} here, so it guesses at small groups", all(pmus));
        notes.add(|| {
            Diagnostic::warning(Kind::Counters, message)
                .with_help("a group that the kernel refuses breaks up")
        });
    }
}

struct Built {
    events: EventList,
    /// How many mentions at the start of `events` are the user's own.
    user_mentions: usize,
    /// The mention of each input, by group number and input.
    mentions: HashMap<(usize, InputId), usize>,
}

fn build(
    machine: &Machine,
    inputs: &[InputEvent],
    packing: &Packing,
    request: &MetricRequest,
) -> Result<Built> {
    let mut builder = Builder::new(machine);
    let mut users = request.events.as_ref().map(passes::by_mention).unwrap_or_default();
    // The events of another metric list may have mentions that sharing has emptied.
    users.retain(|events| !events.is_empty());
    passes::copy(&mut builder, &users);

    let mut added = HashMap::new();
    for (number, group) in packing.groups.iter().enumerate() {
        let mut members = group.members.clone();
        sorting::sort_by_key(&mut members, |input| inputs[input.0].class() != Class::Slots);
        let id = if members.len() > 1 { Some(builder.start_group()) } else { None };
        for input in members {
            added.insert((number, input), builder.add(inputs[input.0].events(), id));
        }
        // The group is weak, so its events still count if the kernel has fewer counters than the model.
        if let Some(id) = id {
            builder.make_weak(id);
        }
    }
    if users.is_empty() && added.is_empty() {
        // An event list cannot be empty, but metrics that are all constants need no event.
        builder.add(machine.compile_untyped("duration_time")?.events(), None);
    }
    let (mut events, numbers) = builder.finish()?;
    let mentions: HashMap<_, _> = added.into_iter().map(|(key, call)| (key, numbers[call].index())).collect();
    let user_mentions = numbers.get(users.len()).map_or(events.ir.mentions.len(), |first| first.index());
    for event in &mut Arc::make_mut(&mut events.ir).events {
        event.is_for_own_cpus = event.mention.index() >= user_mentions;
    }
    let events = request.level.into_iter().fold(events, |events, level| level(events));
    Ok(Built { events, user_mentions, mentions })
}

/// Chooses the pass that `metric` reads each input from. `mentions` are those of the list of all events.
fn locate(
    metric: &Metric,
    mentions: &HashMap<InputId, usize>,
    passes: &[MetricPass],
) -> HashMap<InputId, InputLocation> {
    // An input that is in several passes is read from the pass that has most of the metric's events.
    let has = |pass: usize, input: &InputId| passes[pass].mentions.contains_key(&mentions[input]);
    let home = (0..passes.len())
        .rev()
        .max_by_key(|&pass| metric.inputs().iter().filter(|input| has(pass, input)).count());
    let location = |(input, &whole): (&InputId, &usize)| {
        let pass = home.into_iter().chain(0..passes.len()).find(|&pass| has(pass, input))?;
        Some((*input, InputLocation { whole, pass, mention: passes[pass].mentions[&whole], core: None }))
    };
    mentions.iter().filter_map(location).collect()
}

/// Within each pass, lets the metrics read the user's events in place of equal ones of their own.
fn share_users_events(
    passes: &mut [MetricPass],
    locations: &mut [HashMap<InputId, InputLocation>],
    user_mentions: usize,
    largest_group: usize,
) {
    for (number, pass) in passes.iter_mut().enumerate() {
        let users = pass.mentions.iter().filter(|&(&whole, _)| whole < user_mentions);
        let whole_mentions: HashMap<usize, usize> = users.map(|(&whole, &own)| (own, whole)).collect();
        let shared = sharing::share(&pass.events, whole_mentions.len(), largest_group);
        for location in
            locations.iter_mut().flat_map(HashMap::values_mut).filter(|location| location.pass == number)
        {
            if let Some(found) = shared.substitutes.get(&location.mention) {
                let whole = whole_mentions[&found.mention];
                *location = InputLocation { whole, pass: number, mention: found.mention, core: found.core };
            }
        }
        pass.events = shared.events;
    }
}

fn report_mixed_runs(metrics: &[Metric], locations: &[HashMap<InputId, InputLocation>], notes: &mut Notes) {
    let is_mixed = |(metric, locations): &(&Metric, &HashMap<InputId, InputLocation>)| {
        metric.inputs().windows(2).any(|pair| locations[&pair[0]].pass != locations[&pair[1]].pass)
    };
    let names: Vec<String> =
        metrics.iter().zip(locations).filter(is_mixed).map(|(metric, _)| quote(metric.name())).collect();
    if !names.is_empty() {
        let warning =
            Diagnostic::warning(Kind::Counters, format!("counts of several runs go into {}", all(names)));
        notes.add(|| warning.with_help("the value is accurate only if the runs behave alike"));
    }
}
