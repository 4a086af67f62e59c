//! Puts the events of metrics into groups that are read at each sample, so that each function gets values of its own.
//!
//! A metric's events must all be in one group with the event that samples. Metrics that do not fit together get several
//! groups, each with a sampler of its own, which the kernel multiplexes. A hybrid machine has groups for each core type.

use std::sync::Arc;

use super::formula::{Aspect, InputId, Node};
use super::list::MetricList;
use super::portable::{PortableMetric, Step};
use super::request::MetricRequest;
use super::resolved::Metric;
use super::room::Room;
use crate::backend::open::own_encoding;
use crate::backend::plan::target::Target;
use crate::base::attr::Field;
use crate::base::diagnostic::words::{counted, quote};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result, Severity};
use crate::base::generic::Generic;
use crate::compile::builder::Builder;
use crate::compile::class::Class;
use crate::compile::events::{Event, EventList};
use crate::compile::id::EventId;
use crate::compile::input::Input;
use crate::compile::ir::Resolved;
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::Machine;
use crate::machine::pmu::{Pmu, Role};

/// The events to sample for some metrics, and the formulas over them.
#[derive(Clone, Debug)]
pub struct SampledMetrics {
    events: EventList,
    /// Each metric, with the event whose samples hold its counts.
    metrics: Vec<(EventId, PortableMetric)>,
    notes: Vec<Diagnostic>,
}

/// A group that is being filled. Its events are those of the metrics' list.
struct Group<'a> {
    /// The core PMU, on a hybrid machine.
    core: Option<&'a Pmu>,
    /// The sampler comes first.
    members: Vec<Event<'a>>,
    /// The positions of its metrics in the list.
    metrics: Vec<usize>,
}

impl SampledMetrics {
    /// Compiles `request` so that it is sampled by the one event of `inputs`, or else by `cycles`, or by `cpu-clock`
    /// where there is no core PMU.
    ///
    /// # Errors
    /// If a metric that is named or defined cannot share a group with the sampler, or none can.
    pub fn compile(
        machine: &Machine,
        inputs: Vec<Input>,
        request: &MetricRequest,
        target: &Target,
    ) -> Result<Self> {
        // Precision is of no use for a whole function, and would take a counter that a metric may need.
        let default = if machine.core_pmus().next().is_some() { "cycles" } else { "cpu-clock" };
        let sampler = &if inputs.is_empty() {
            machine.compile_untyped(default)
        } else {
            machine.compile_inputs(inputs)
        }?;
        if let Some(second) = sampler.events().find(|event| event.written_index() > 0) {
            let error =
                Error::error(Kind::Syntax, "with metrics, `-e` names the one event that takes the samples");
            return Err(
                sampler.point(error.with_help("count others with `--define NAME=EVENT`"), second.id())
            );
        }
        // A function belongs to a thread, so formulas take the form that they have for tasks, even under `-a`.
        let mut tasks = Target::command(Target::UNSTARTED);
        (tasks.cpus, tasks.counts_uncore_for_system) = (target.cpus.clone(), true);
        let whole = request.clone().events(sampler).sharing_own_events(false).thresholds(false);
        let list = machine.compile_metrics(&whole, &tasks)?;

        let mut packer = Packer::new(&list);
        let refusals: Vec<(&Metric, Error)> = (list.metrics().iter().enumerate())
            .filter_map(|(index, metric)| Some((metric, packer.place(index).err()?)))
            .collect();
        let is_placed = |name: &str| {
            let mut placed = packer.groups.iter().flat_map(|group| &group.metrics);
            placed.any(|&index| list.metrics()[index].name() == name)
        };
        let has_any = packer.groups.iter().any(|group| !group.metrics.is_empty());
        let mut notes = Notes(list.notes().to_vec());
        // What was said of the groups and the target for counting does not hold here.
        let is_of_counting = |note: &Diagnostic| [Kind::Counters, Kind::Target].contains(&note.kind());
        notes.0.retain(|note| note.severity() > Severity::Note && !is_of_counting(note));
        for (metric, refusal) in refusals {
            if !has_any || is_asked_by_name(request, metric) && !is_placed(metric.name()) {
                return Err(refusal);
            } else if metric.problem().is_none_or(|problem| problem.kind() == Kind::Target) {
                notes.add(|| refusal.with_severity(Severity::Warning).with_help("it is left out"));
            }
        }
        let (events, metrics) = build(&list, &packer.groups)?;
        Ok(SampledMetrics { events, metrics, notes: notes.0 })
    }

    /// The groups to sample.
    pub fn events(&self) -> &EventList {
        &self.events
    }

    /// Warnings, such as why a metric is left out.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }

    /// The metrics whose counts are in the samples of `event`. A plan may repeat the events for each cgroup.
    pub(crate) fn sampled_by(&self, event: EventId) -> impl Iterator<Item = &PortableMetric> {
        let own = event.index() % self.events.events().len();
        self.metrics.iter().filter(move |(sampler, _)| sampler.index() == own).map(|(_, metric)| metric)
    }
}

/// Whether `metric` was named or defined, and did not only come with a group of metrics.
fn is_asked_by_name(request: &MetricRequest, metric: &Metric) -> bool {
    let named = request.names.iter().flat_map(|names| names.split(','));
    let defined = request.definitions.iter().filter_map(|definition| definition.split(['=', '[']).next());
    named.chain(defined).any(|name| name.trim().eq_ignore_ascii_case(metric.name()))
}

fn is_of_package(metric: &Metric) -> bool {
    metric.is_uncore() && metric.problem().is_none_or(|problem| problem.kind() == Kind::Target)
}

struct Packer<'a> {
    list: &'a MetricList,
    room: Room<'a>,
    /// For each core type, a group of only the sampler.
    empty_groups: Vec<Group<'a>>,
    groups: Vec<Group<'a>>,
}

impl<'a> Packer<'a> {
    fn new(list: &'a MetricList) -> Self {
        let scope = &list.0.scope;
        let cores: Vec<Option<&Pmu>> = match scope.machine.is_hybrid() {
            true => {
                scope.cores.iter().filter(|pmu| scope.covers(&pmu.cpus)).map(|pmu| Some(&**pmu)).collect()
            }
            false => vec![None],
        };
        let empty_groups = || -> Vec<Group<'a>> {
            let group = |&core: &Option<&'a Pmu>| {
                let mut events = list.events().events();
                let sampler =
                    events.find(|event| list.is_users(event.written_index()) && runs_on(*event, core))?;
                Some(Group { core, members: vec![sampler], metrics: Vec::new() })
            };
            cores.iter().filter_map(group).collect()
        };
        // A core type without metrics is sampled too, or the shares would leave out its time.
        Packer {
            list,
            room: Room::new(list.events(), usize::MAX),
            empty_groups: empty_groups(),
            groups: empty_groups(),
        }
    }

    /// Puts the metric at `index` into a group on each core type that it is for.
    fn place(&mut self, index: usize) -> Result<()> {
        let metric = &self.list.metrics()[index];
        if is_of_package(metric) {
            let reason = "it counts for a whole package, so it cannot share a group with the sampler";
            return Err(refusal(metric, Kind::Unsupported, reason));
        } else if let Some(problem) = metric.problem() {
            return Err(problem.clone().with_help(format!("so {} cannot be measured", quote(metric.name()))));
        }
        let events = self.events_of(index);
        check_is_per_function(metric, &events)?;
        let mut is_placed = false;
        for empty in &self.empty_groups {
            let core = empty.core.map(|pmu| pmu.name.as_str());
            let is_for_core = core.zip(metric.core_type()).is_none_or(|(core, own)| core == own);
            if !is_for_core || !events.iter().all(|&event| runs_on(event, empty.core)) {
                continue;
            }
            if !has_room(&self.room, &empty.with(&events)) {
                let (count, sampler) = (counted(events.len(), "event"), quote(&empty.members[0].name()));
                let reason = format!("the counters cannot hold its {count} and {sampler} at once");
                return Err(refusal(metric, Kind::Counters, &reason));
            }
            let fits = |group: &Group<'a>| {
                group.core.map(|pmu| pmu.name.as_str()) == core && has_room(&self.room, &group.with(&events))
            };
            let position = self.groups.iter().position(fits).unwrap_or(self.groups.len());
            if position == self.groups.len() {
                self.groups.push(Group {
                    core: empty.core,
                    members: empty.members.clone(),
                    metrics: Vec::new(),
                });
            }
            let group = &mut self.groups[position];
            group.members = group.with(&events);
            group.metrics.push(index);
            is_placed = true;
        }
        if is_placed {
            Ok(())
        } else {
            Err(refusal(metric, Kind::Unsupported, "no sampled core type has all its events"))
        }
    }

    /// The events that a metric reads, and the `slots` that must lead any topdown metric among them.
    fn events_of(&self, index: usize) -> Vec<Event<'a>> {
        let all = self.list.events();
        let own = self.list.events_of(index).into_iter().map(|position| all.event(position));
        let with_leader = |event: Event<'a>| {
            [event.class().is_topdown_metric().then(|| all.event(event.leader())), Some(event)]
        };
        own.flat_map(with_leader).flatten().collect()
    }
}

impl<'a> Group<'a> {
    fn position_of(&self, event: Event<'_>) -> Option<usize> {
        self.members.iter().position(|&member| counts_the_same(member, event))
    }

    /// Its members, and those of `events` that it lacks.
    fn with(&self, events: &[Event<'a>]) -> Vec<Event<'a>> {
        let mut members = self.members.clone();
        for &event in events {
            if !members.iter().any(|&member| counts_the_same(member, event)) {
                members.push(event);
            }
        }
        members
    }
}

/// AMD's formulas read `ls_not_halted_cyc`, which is `cycles` in the PMU's own encoding. To count it twice would take
/// one of five counters.
fn counts_the_same(member: Event<'_>, event: Event<'_>) -> bool {
    let in_own_encoding = || {
        let Resolved { attr, pmu, .. } = member.resolved();
        let mut attr = attr.clone();
        attr.set(
            Field::CONFIG,
            own_encoding::config(pmu, Generic::from_encoding(attr.type_(), attr.config())?)?,
        );
        attr.set(Field::TYPE, pmu.kind);
        Some(attr)
    };
    member.identity() == event.identity()
        || member.class() == Class::Generic && in_own_encoding().is_some_and(|own| event.attr() == Some(&own))
}

fn runs_on(event: Event<'_>, core: Option<&Pmu>) -> bool {
    core.is_none_or(|core| !event.cpus().intersection(&core.cpus).is_empty())
}

fn takes_counter(event: Event<'_>) -> bool {
    event.resolved().pmu.role == Role::Core
}

fn has_room(room: &Room<'_>, members: &[Event<'_>]) -> bool {
    let on_counters = members.iter().filter(|&&member| takes_counter(member));
    room.holds(on_counters.map(|member| member.id()).collect())
}

fn refusal(metric: &Metric, kind: Kind, reason: &str) -> Error {
    let message = format!("{} cannot be read in samples: {reason}", quote(&metric.label()));
    Error::error(kind, message).with_help("`evc stat` measures it for a whole run")
}

/// Fails if the formula of `metric` reads anything but counts that a thread's group can have.
fn check_is_per_function(metric: &Metric, events: &[Event<'_>]) -> Result<()> {
    let refuse = |reason: &str| Err(refusal(metric, Kind::Unsupported, reason));
    for event in events {
        let name = quote(&event.name());
        if !event.class().is_opened() {
            return refuse(&format!(
                "{name} is of the whole run, and has no counter to share a group with the sampler"
            ));
        } else if ![Role::Core, Role::Software].contains(&event.resolved().pmu.role) {
            return refuse(&format!(
                "{name} does not count for a thread, so it cannot share a group with the sampler"
            ));
        }
    }
    if events.is_empty() {
        return refuse("it is a constant here");
    }
    match steps(metric, |_| Some(0)) {
        Some(_) => Ok(()),
        None => refuse("its formula counts CPUs or measures the TSC's rate, which a function does not have"),
    }
}

/// The formula of `metric`, with each input at the position in its group that `member_of` gives.
fn steps(metric: &Metric, member_of: impl Fn(InputId) -> Option<usize>) -> Option<Vec<Step>> {
    let nodes = &metric.0.program.as_ref().ok()?.steps;
    let at = |operand| nodes.partition_point(|&earlier| earlier < operand);
    let step = |&node| match metric.0.formulas.node(node) {
        Node::Number(number) | Node::Typical(number) => Some(Step::Number(number)),
        Node::Input(input, Aspect::Count) => member_of(input).map(Step::Count),
        Node::Input(..) | Node::Extent(_) => None,
        Node::Binary(operator, left, right) => Some(Step::Binary(operator, at(left), at(right))),
        Node::Choice { then, condition, otherwise } => {
            Some(Step::Choice { then: at(then), condition: at(condition), otherwise: at(otherwise) })
        }
    };
    nodes.iter().map(step).collect()
}

/// Makes the list of `groups`, and their metrics' formulas.
fn build(list: &MetricList, groups: &[Group<'_>]) -> Result<(EventList, Vec<(EventId, PortableMetric)>)> {
    let mut builder = Builder::new(list.events().machine());
    let mut added: Vec<Vec<usize>> = Vec::new();
    for group in groups {
        let id = (group.members.len() > 1).then(|| builder.start_group());
        added.push(group.members.iter().map(|&member| builder.add([member], id)).collect());
        // Without a hardware event to host them, software events of two PMUs would be parted.
        if let Some(id) = id.filter(|_| group.members.iter().all(|&member| !takes_counter(member))) {
            builder.set_on_members(id, Modifier::NoRegroup);
        }
    }
    let (mut events, mentions) = builder.finish()?;
    let whole_groups: Vec<Vec<EventId>> = events.whole_groups().collect();

    let mut metrics = Vec::new();
    for (group, added) in groups.iter().zip(added) {
        let id_of = |call: usize| events.events().find(|event| event.resolved().mention == mentions[call]);
        let ids: Vec<EventId> = added.into_iter().filter_map(id_of).map(Event::id).collect();
        // Regrouping has put `slots` and the topdown metrics in the order that the kernel needs.
        let opened = whole_groups.iter().find(|opened| ids.iter().all(|id| opened.contains(id)));
        let takes_samples =
            |opened: &&Vec<EventId>| opened.iter().find(|&&id| !events[id].class.is_topdown()) == ids.first();
        let Some(opened) = opened.filter(takes_samples) else {
            let message =
                format!("{} cannot lead a group with the metrics' events", quote(&group.members[0].name()));
            return Err(
                Error::error(Kind::Unsupported, message).with_help("leave out `-e`, to sample on cycles")
            );
        };
        for &index in &group.metrics {
            let member_of = |input: InputId| {
                let read = list.0.positions[list.0.locations[index][&input].whole].first()?;
                let id = ids[group.position_of(list.events().event(*read))?];
                opened.iter().position(|&member| member == id)
            };
            let metric = &list.metrics()[index];
            let lost = || refusal(metric, Kind::Unsupported, "its events do not stay in one group");
            let portable = PortableMetric {
                name: metric.name().to_owned(),
                unit: metric.unit().to_owned(),
                is_share: metric.is_share(),
                core_type: group.core.map(|pmu| pmu.name.clone()),
                rank: index,
                group_size: opened.len(),
                scale: metric.scale(),
                steps: steps(metric, member_of).ok_or_else(lost)?,
            };
            metrics.push((ids[0], portable));
        }
        read_at_each_sample(&mut events, opened, group);
    }
    Ok((events, metrics))
}

/// Gives the members of `group` the modifier `:S`, takes away `:W`, and keeps them all on the CPUs of its core type.
fn read_at_each_sample(events: &mut EventList, members: &[EventId], group: &Group<'_>) {
    for id in members {
        let event = &mut Arc::make_mut(&mut events.ir).events[id.index()];
        event.modifiers.set(Modifier::SampleRead, !group.metrics.is_empty());
        event.modifiers.set(Modifier::Weak, false);
        // Where it had no leader, a software event would take samples of its own.
        if let Some(core) = group.core.filter(|_| event.pmu.role != Role::Core) {
            event.own_cpus = Some(event.cpus().intersection(&core.cpus));
        }
    }
}
