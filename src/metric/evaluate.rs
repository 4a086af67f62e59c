//! Evaluates metrics from counts, for each row of a report.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;
use std::sync::Arc;

use super::formula::{Aspect, InputId, Node, NodeId};
use super::hidden_slots::slot_event;
use super::input_counts::{InputCount, InputCounts, Levels, weaker};
use super::list::{InputLocation, MetricList};
use super::operator::{Operator, Undefined};
use super::resolved::{CompiledFormula, Metric};
use super::scope::Extent;
use super::value::MetricValue;
use crate::backend::count::counts::{Counts, Total};
use crate::backend::count::reading::State;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::{counted, quote};
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::sorting;
use crate::compile::events::EventList;

/// Tolerances in percentage points: for a share outside 0 to 100%, and for the sum of top-down shares.
const ROUNDING: f64 = 0.05;
const SUM_TOLERANCE: f64 = 5.0;

/// A metric's value in one row.
pub(crate) struct Cell {
    /// The metric's position in the list.
    pub index: usize,
    pub value: MetricValue,
    /// The nanoseconds that the value covers, summed over CPUs. On a hybrid machine, only its core type counts.
    pub time: u64,
}

impl MetricList {
    /// A value for each of [`metrics`](Self::metrics), from the counts of [`events`](Self::events).
    ///
    /// # Errors
    /// If the counts are of other events, or of several cgroups, or the list has several [`passes`](Self::passes).
    pub fn evaluate(&self, counts: &Counts) -> Result<Vec<MetricValue>> {
        self.evaluate_passes(std::slice::from_ref(counts))
    }

    /// Like [`evaluate`](Self::evaluate), from the counts of each of [`passes`](Self::passes).
    ///
    /// # Errors
    /// If the counts are not those of the passes, in their order.
    pub fn evaluate_passes(&self, counts: &[Counts]) -> Result<Vec<MetricValue>> {
        if self.copies_in(counts) > 1 {
            return Err(Error::error(
                Kind::Target,
                "these counts are of several cgroups, which have no one value",
            )
            .with_help("open the metrics' events for each cgroup apart"));
        }
        let cells = self.evaluate_rows(counts, 0, (), |_, _| ())?.remove(&()).unwrap_or_default();
        Ok(cells.into_iter().map(|cell| cell.value).collect())
    }

    /// Evaluates every metric in each row. `row_of` maps a CPU and a thread to their row. A metric appears in the rows
    /// that have all its events, or else in the row `nowhere`. A target with several cgroups repeats the events for
    /// each cgroup, and `copy` selects one.
    pub(crate) fn evaluate_rows<K: Ord + Clone>(
        &self,
        counts: &[Counts],
        copy: usize,
        nowhere: K,
        row_of: impl Fn(Option<u32>, Option<u32>) -> K,
    ) -> Result<BTreeMap<K, Vec<Cell>>> {
        let totals = self.totals(counts, copy)?;
        let mut by_input: HashMap<InputLocation, InputCounts<K>> = HashMap::new();
        for location in self.0.locations.iter().flat_map(HashMap::values) {
            if !by_input.contains_key(location)
                && let Some(&own) = totals[location.pass].get(&location.mention)
            {
                by_input.insert(*location, InputCounts::new(own, location.core, &row_of));
            }
        }
        let scope = &self.0.scope;
        let cpus = cpus_by_row(&scope.cpus, &row_of);
        let online = counts.first().and_then(Counts::online_cpus).map(|online| {
            let wanted = scope
                .wanted_cpus
                .as_ref()
                .map_or_else(|| online.clone(), |wanted| wanted.intersection(online));
            let mut by_row = cpus_by_row(&wanted, &row_of);
            by_row.entry(nowhere.clone()).or_insert(wanted);
            by_row
        });
        let topology_state =
            if counts.iter().any(Counts::has_hotplug) { State::Estimated } else { State::Exact };

        let dead = self.dead_slot_events(&by_input);
        let mut rows: BTreeMap<K, Vec<Cell>> = BTreeMap::new();
        for (index, metric) in self.metrics().iter().enumerate() {
            let locations = &self.0.locations[index];
            let own: Vec<&InputCounts<K>> =
                metric.inputs().iter().filter_map(|input| by_input.get(&locations[input])).collect();
            let mut keys = sorting::distinct(own.iter().flat_map(|counts| counts.rows()));
            keys.retain(|key| own.iter().all(|counts| counts.get(key).is_some()));
            if keys.is_empty() {
                keys.push(&nowhere);
            }
            for key in keys {
                let count = |input: InputId| by_input.get(locations.get(&input)?)?.get(key);
                let cpus = cpus.get(key).unwrap_or(&self.0.scope.cpus);
                let online =
                    online.as_ref().map_or(cpus, |online| online.get(key).unwrap_or(&online[&nowhere]));
                let evaluation = Evaluation {
                    list: self,
                    metric,
                    count: &count,
                    dead: &dead,
                    cpus,
                    online,
                    topology_state,
                };
                let value = evaluation.value();
                let times = own.iter().filter_map(|counts| counts.get(key)).map(|count| count.enabled);
                let time = times.min().unwrap_or(0);
                rows.entry(key.clone()).or_default().push(Cell { index, value, time });
            }
        }
        rows.values_mut().for_each(|cells| self.check_sums(cells));
        Ok(rows)
    }

    /// The slot events that read 0 in every row, while other events of the top-down metrics on their core type rose.
    fn dead_slot_events<K: Ord + Clone>(
        &self,
        by_input: &HashMap<InputLocation, InputCounts<K>>,
    ) -> Vec<InputId> {
        let (mut slot_inputs, mut risen) = (Vec::new(), Vec::new());
        let metrics = self.metrics().iter().zip(&self.0.locations);
        // Deeper levels read clocks, which rise while a task sleeps.
        for (metric, locations) in metrics.filter(|(metric, _)| matches!(metric.level(), Some(1 | 2))) {
            for &input in metric.inputs() {
                let (core, event) = (metric.core_type(), slot_event(&metric.0.formulas.input_names[input.0]));
                if by_input.get(&locations[&input]).is_some_and(InputCounts::has_risen) {
                    risen.push((core, event));
                } else if event.is_some() {
                    slot_inputs.push((input, core, event));
                }
            }
        }
        slot_inputs.retain(|&(_, core, event)| {
            risen.iter().any(|&(other, _)| other == core) && !risen.contains(&(core, event))
        });
        slot_inputs.into_iter().map(|(input, ..)| input).collect()
    }

    /// The totals of each pass, keyed by mention.
    fn totals<'c>(&self, counts: &'c [Counts], copy: usize) -> Result<Vec<HashMap<usize, Total<'c>>>> {
        let is_of = |(counts, events): (&Counts, &EventList)| {
            counts.totals().next().is_none_or(|total| total.event().list().text.is(&events.text))
        };
        if counts.len() != self.passes().len() || !counts.iter().zip(self.passes()).all(is_of) {
            let runs = counted(self.passes().len(), "run");
            return Err(Error::error(Kind::Target, "these are not the counts of the metrics' events")
                .with_help(format!("the metrics need {runs}: count the events of each of `passes`")));
        }
        let by_mention = |(counts, events): (&'c Counts, &EventList)| {
            let own = |total: Total<'c>| {
                let (mention, length) = (total.event().written_index(), events.ir.mentions.len());
                (mention / length == copy).then_some((mention % length, total))
            };
            counts.totals().filter_map(own).collect()
        };
        Ok(counts.iter().zip(self.passes()).map(by_mention).collect())
    }

    /// How many copies of the events the plan of `counts` has: one for each cgroup.
    pub(crate) fn copies_in(&self, counts: &[Counts]) -> usize {
        let length = self.0.passes[0].events.ir.mentions.len().max(1);
        counts.first().map_or(1, |counts| counts.plan().events.ir.mentions.len() / length).max(1)
    }

    /// The cgroup that the metrics' events of `copy` counted for.
    pub(crate) fn cgroup_of(&self, counts: &[Counts], copy: usize) -> Option<Arc<Path>> {
        counts.first()?.plan().target.cgroup_of_copy(copy)
    }

    /// Marks top-down shares that do not add up. `cells` are sorted by metric.
    fn check_sums(&self, cells: &mut [Cell]) {
        for partition in &self.0.partitions {
            let position = |index: usize| cells.binary_search_by_key(&index, |cell| cell.index).ok();
            let value = |index: usize| cells[position(index)?].value.value();
            let sum: Option<f64> = partition.parts.iter().map(|&part| value(part)).sum();
            let Some((sum, whole)) = sum.zip(partition.whole.map_or(Some(100.0), value)) else { continue };
            if (sum - whole).abs() > SUM_TOLERANCE {
                let reason = format!("it and its sibling metrics add up to {sum:.1}% and not {whole:.1}%");
                for part in partition.parts.iter().filter_map(|&part| position(part)).collect::<Vec<_>>() {
                    cells[part].value.implausibility.get_or_insert_with(|| reason.clone());
                }
            }
        }
    }
}

/// Divides `cpus` among the rows.
fn cpus_by_row<K: Ord>(
    cpus: &CpuSet,
    row_of: &impl Fn(Option<u32>, Option<u32>) -> K,
) -> BTreeMap<K, CpuSet> {
    let mut by_row: BTreeMap<K, Vec<u32>> = BTreeMap::new();
    cpus.iter().for_each(|cpu| by_row.entry(row_of(Some(cpu), None)).or_default().push(cpu));
    by_row.into_iter().map(|(key, cpus)| (key, cpus.into_iter().collect())).collect()
}

/// Why a node of a formula has no value.
#[derive(Clone, Copy)]
enum NoValue {
    NoCount(InputId, State),
    /// A slot event that read 0 throughout.
    Dead(InputId),
    /// The node is the divisor.
    ZeroDivisor(NodeId, State),
    Overflow(State),
    NoTopology,
}

/// A node's value, with the weakest state of the counts that went into it.
type NodeResult = std::result::Result<(f64, State), NoValue>;

/// The evaluation of one metric in one row.
struct Evaluation<'a> {
    list: &'a MetricList,
    metric: &'a Metric,
    count: &'a dyn Fn(InputId) -> Option<InputCount>,
    /// The slot events that read 0 throughout.
    dead: &'a [InputId],
    /// The row's CPUs when the metrics were compiled.
    cpus: &'a CpuSet,
    /// Those that were online when the counts were read.
    online: &'a CpuSet,
    /// An estimate if CPUs came or went while the events counted.
    topology_state: State,
}

impl Evaluation<'_> {
    fn value(&self) -> MetricValue {
        let (value, mut state) = match self.number() {
            Ok((value, state)) => (Ok(value), state),
            Err((cause, state)) => (Err(cause), state),
        };
        let (mut implausibility, mut exceeds_threshold) = (None, None);
        if let Ok(value) = value {
            implausibility = self.caveat();
            if implausibility.is_none()
                && let Some(threshold) = &self.metric.0.threshold
            {
                exceeds_threshold = self.run(threshold).ok().map(|(truth, _)| truth != 0.0);
            }
            if self.metric.is_share() && !(-ROUNDING..=100.0 + ROUNDING).contains(&value) {
                implausibility.get_or_insert("it is outside 0 to 100%");
            }
        }
        let implausibility = implausibility.map(str::to_owned);
        let has_fallen_back = self.has_input_at(Levels::FellBack);
        // `cycles:u / cycles` is about the difference between the levels, which the fallback has lost.
        if has_fallen_back && value.is_ok() && self.has_input_at(Levels::AsWritten) {
            state = weaker(state, State::Partial);
        }
        MetricValue {
            metric: self.metric.clone(),
            exceeds_threshold,
            implausibility,
            value,
            state,
            has_fallen_back,
            lacks_an_event: self.inputs().any(|count| count.state == State::Unsupported),
            is_for_unused_core_type: self.unused_core_type().is_some(),
        }
    }

    fn inputs(&self) -> impl Iterator<Item = InputCount> {
        self.metric.inputs().iter().filter_map(|&input| (self.count)(input))
    }

    fn has_input_at(&self, levels: Levels) -> bool {
        self.inputs().any(|count| count.levels == levels)
    }

    /// The metric's core type, if the task never ran on it.
    fn unused_core_type(&self) -> Option<&str> {
        let core = self.metric.core_type()?;
        let was_absent = self.inputs().any(|count| count.has_count() && count.enabled == 0);
        (self.list.0.scope.follows_tasks && was_absent).then_some(core)
    }

    /// Whether no task of the row was on a CPU, as in an idle cgroup. The events' time then stands still.
    fn has_nothing_run(&self) -> bool {
        let mut opened = self.inputs().filter(|count| count.is_opened).peekable();
        opened.peek().is_some() && opened.all(|count| count.has_count() && count.enabled == 0)
    }

    /// Why the vendor's formula is misleading on this machine or target, if it is.
    fn caveat(&self) -> Option<&'static str> {
        let scope = &self.list.0.scope;
        let is_one_whole_cpu = self.cpus.len() == 1 && !scope.follows_tasks && !scope.has_cgroup;
        if self.metric.0.is_placeholder {
            Some("nothing was counted; this is the vendor's constant for a machine without the events")
        } else if !is_one_whole_cpu && self.metric.groups().any(|group| group == "ForOneCpu") {
            Some("the vendor's formula holds only for one whole CPU, as under `-a -A`")
        } else {
            None
        }
    }

    fn number(&self) -> std::result::Result<(f64, State), (String, State)> {
        let resolved = &self.metric.0;
        let unsupported = |problem: &Error| (problem.message().to_owned(), State::Unsupported);
        let program = resolved.program.as_ref().map_err(unsupported)?;
        if resolved
            .needs_whole
            .is_some_and(|extent| !extent.is_filled_by(&self.list.0.scope.machine, self.cpus))
        {
            let cause = "it compares a whole package's count with that of only some of its CPUs";
            return Err((cause.into(), State::Unsupported));
        }
        if let Some(core) = self.unused_core_type() {
            return Err((format!("the task did not run on `{core}`"), State::NeverScheduled));
        }
        let (value, state) = self.run(program).map_err(|cause| self.explain(cause))?;
        let scaled = Operator::Multiply.apply(value, resolved.scale);
        Ok((scaled.map_err(|_| self.explain(NoValue::Overflow(state)))?, state))
    }

    fn explain(&self, cause: NoValue) -> (String, State) {
        let formulas = &self.metric.0.formulas;
        match cause {
            NoValue::NoCount(input, state) => {
                let lack = if state == State::Unsupported { "is not supported" } else { "was not counted" };
                (format!("{} {lack}", quote(&formulas.input_names[input.0])), state)
            }
            NoValue::Dead(input) => {
                let name = quote(&formulas.input_names[input.0]);
                (
                    format!("{name} read 0 throughout, as slot events do where a hypervisor hides them"),
                    State::Unsupported,
                )
            }
            NoValue::ZeroDivisor(_, state) if self.has_nothing_run() => ("nothing ran".into(), state),
            NoValue::ZeroDivisor(node, state) => {
                let divisor = match formulas.node(node) {
                    Node::Input(input, Aspect::Count) => formulas.input_names[input.0].clone(),
                    _ => formulas.text(node),
                };
                (format!("the divisor {} is zero", quote(&divisor)), state)
            }
            NoValue::Overflow(state) => ("the result is too large for a number".into(), state),
            NoValue::NoTopology => ("sysfs does not say where the CPUs are".into(), State::Unsupported),
        }
    }

    fn run(&self, program: &CompiledFormula) -> NodeResult {
        let mut results: Vec<NodeResult> = Vec::with_capacity(program.steps.len());
        for &step in &program.steps {
            // Steps are sorted, and operands come first.
            let of = |operand: NodeId| results[program.steps.partition_point(|&earlier| earlier < operand)];
            results.push(match self.metric.0.formulas.node(step) {
                Node::Number(number) => Ok((number, State::Exact)),
                Node::Typical(number) => Ok((number, State::Estimated)),
                Node::Input(input, aspect) => self.input(input, aspect),
                Node::Extent(extent) => {
                    let (cpus, state) = match extent {
                        Extent::Cpus => (self.cpus, State::Exact),
                        _ => (self.online, self.topology_state),
                    };
                    let count = extent.count(&self.list.0.scope.machine, cpus);
                    count.map(|count| (count as f64, state)).ok_or(NoValue::NoTopology)
                }
                Node::Binary(operator, left, right) => binary(operator, of(left), of(right), right),
                Node::Choice { then, condition, otherwise } => of(condition).and_then(|(truth, first)| {
                    let (value, second) = of(if truth != 0.0 { then } else { otherwise })?;
                    Ok((value, weaker(first, second)))
                }),
            });
        }
        results[results.len() - 1]
    }

    fn input(&self, input: InputId, aspect: Aspect) -> NodeResult {
        let read = (self.count)(input).ok_or(NoValue::NoCount(input, State::NeverScheduled))?;
        if !read.has_count() {
            return Err(NoValue::NoCount(input, read.state));
        }
        if self.dead.contains(&input) {
            return Err(NoValue::Dead(input));
        }
        let value = match aspect {
            Aspect::Count => read.count,
            Aspect::Rate if read.enabled == 0 => return Err(NoValue::NoCount(input, State::NeverScheduled)),
            Aspect::Rate => read.count * 1e9 / read.enabled as f64,
            Aspect::Units => read.units as f64,
            Aspect::Counters => read.counters as f64,
        };
        Ok((value, read.state))
    }
}

fn binary(operator: Operator, left: NodeResult, right: NodeResult, right_node: NodeId) -> NodeResult {
    let decide = |operand: NodeResult| {
        operand.ok().and_then(|(value, state)| Some((operator.decided_by(value)?, state)))
    };
    if let Some(decided) = decide(left).or(decide(right)) {
        return Ok(decided);
    }
    let ((left, first), (right, second)) = (left?, right?);
    let state = weaker(first, second);
    match operator.apply(left, right) {
        Ok(value) => Ok((value, state)),
        Err(Undefined::ZeroDivisor) => Err(NoValue::ZeroDivisor(right_node, state)),
        Err(Undefined::Overflow) => Err(NoValue::Overflow(state)),
    }
}
