//! Counts to values, for each row of a report.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use super::formula::{Aspect, InputId, Node, NodeId};
use super::list::{MetricList, Slot};
use super::operator::{Operator, Undefined};
use super::resolved::{Metric, Program};
use super::samples::{Sample, Samples, weaker};
use super::scope::Extent;
use super::value::MetricValue;
use crate::backend::count::counts::{Counts, Total};
use crate::backend::count::reading::State;
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::{counted, quote};
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::sorting;
use crate::compile::events::EventList;

/// By how many points a share may pass 0 or 100% through rounding, and top-down shares may miss their sum.
const ROUNDING: f64 = 0.05;
const SUM_TOLERANCE: f64 = 5.0;

/// A metric's value in one row.
pub(crate) struct Cell {
    /// The metric's position in the list.
    pub index: usize,
    pub value: MetricValue,
    /// The nanoseconds that it is about, summed over CPUs. On a hybrid machine, those on its core type.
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

    /// The same, from the counts of each of [`passes`](Self::passes).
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

    /// The values in each row. `row_of` gives the row of a CPU and a thread. A metric is in the rows that have all its
    /// events, and if there is none, in `nowhere`. A target of several cgroups has a `copy` of the events for each.
    pub(crate) fn evaluate_rows<K: Ord + Clone>(
        &self,
        counts: &[Counts],
        copy: usize,
        nowhere: K,
        row_of: impl Fn(Option<u32>, Option<u32>) -> K,
    ) -> Result<BTreeMap<K, Vec<Cell>>> {
        let totals = self.totals(counts, copy)?;
        let mut samples: HashMap<Slot, Samples<K>> = HashMap::new();
        for slot in self.0.slots.iter().flat_map(HashMap::values) {
            if let Some(&own) = totals[slot.pass].get(&slot.mention).filter(|_| !samples.contains_key(slot)) {
                samples.insert(*slot, Samples::new(own, &row_of));
            }
        }
        let mut cpus: BTreeMap<K, Vec<u32>> = BTreeMap::new();
        self.0.scope.cpus.iter().for_each(|cpu| cpus.entry(row_of(Some(cpu), None)).or_default().push(cpu));
        let cpus: BTreeMap<K, CpuSet> =
            cpus.into_iter().map(|(key, cpus)| (key, cpus.into_iter().collect())).collect();

        let mut rows: BTreeMap<K, Vec<Cell>> = BTreeMap::new();
        for (index, metric) in self.metrics().iter().enumerate() {
            let slots = &self.0.slots[index];
            let own: Vec<&Samples<K>> =
                metric.inputs().iter().filter_map(|input| samples.get(&slots[input])).collect();
            let mut keys = sorting::distinct(own.iter().flat_map(|samples| samples.rows()));
            keys.retain(|key| own.iter().all(|samples| samples.get(key).is_some()));
            if keys.is_empty() {
                keys.push(&nowhere);
            }
            for key in keys {
                let sample = |input: InputId| samples.get(slots.get(&input)?)?.get(key);
                let row = Row {
                    list: self,
                    metric,
                    sample: &sample,
                    cpus: cpus.get(key).unwrap_or(&self.0.scope.cpus),
                };
                let time =
                    own.iter().filter_map(|samples| samples.get(key)).map(|sample| sample.enabled).min();
                rows.entry(key.clone()).or_default().push(Cell {
                    index,
                    value: row.value(),
                    time: time.unwrap_or(0),
                });
            }
        }
        rows.values_mut().for_each(|cells| self.check_sums(cells));
        Ok(rows)
    }

    /// For each pass, its totals by their mentions.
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

    /// How often the plan of `counts` has the events: once for each cgroup.
    pub(crate) fn copies_in(&self, counts: &[Counts]) -> usize {
        let length = self.0.passes[0].events.ir.mentions.len().max(1);
        counts.first().map_or(1, |counts| counts.plan().events.ir.mentions.len() / length).max(1)
    }

    /// The cgroup that the metrics' events of `copy` counted for.
    pub(crate) fn cgroup_of<'c>(&self, counts: &'c [Counts], copy: usize) -> Option<&'c Path> {
        let totals = self.totals(counts, copy).ok()?;
        let mut own = self
            .0
            .slots
            .iter()
            .flat_map(HashMap::values)
            .filter_map(|slot| totals[slot.pass].get(&slot.mention));
        own.find_map(|total| total.parts().next()?.cgroup())
    }

    /// `cells` are in the order of their metrics.
    fn check_sums(&self, cells: &mut [Cell]) {
        for partition in &self.0.partitions {
            let position = |index: usize| cells.binary_search_by_key(&index, |cell| cell.index).ok();
            let value = |index: usize| cells[position(index)?].value.value();
            let sum: Option<f64> = partition.parts.iter().map(|&part| value(part)).sum();
            let Some((sum, whole)) = sum.zip(partition.whole.map_or(Some(100.0), value)) else { continue };
            if (sum - whole).abs() > SUM_TOLERANCE {
                let reason =
                    format!("with the shares beside it, it adds up to {sum:.1}% and not {whole:.1}%");
                for part in partition.parts.iter().filter_map(|&part| position(part)).collect::<Vec<_>>() {
                    cells[part].value.implausibility.get_or_insert_with(|| reason.clone());
                }
            }
        }
    }
}

/// Why a step has no value.
#[derive(Clone, Copy)]
enum Gap {
    NoCount(InputId, State),
    /// With the node that is zero.
    ZeroDivisor(NodeId, State),
    Overflow(State),
    NoTopology,
}

type Step = std::result::Result<(f64, State), Gap>;

/// One metric in one row.
struct Row<'a> {
    list: &'a MetricList,
    metric: &'a Metric,
    sample: &'a dyn Fn(InputId) -> Option<Sample>,
    cpus: &'a CpuSet,
}

impl Row<'_> {
    fn value(&self) -> MetricValue {
        let (value, state) = match self.number() {
            Ok((value, state)) => (Ok(value), state),
            Err((cause, state)) => (Err(cause), state),
        };
        let caveat = self.caveat().filter(|_| value.is_ok());
        let threshold = self.metric.0.threshold.as_ref().filter(|_| value.is_ok() && caveat.is_none());
        let is_no_share =
            |value: &f64| self.metric.is_share() && !(-ROUNDING..=100.0 + ROUNDING).contains(value);
        let range = value.as_ref().is_ok_and(is_no_share).then_some("it is outside 0 to 100%");
        MetricValue {
            metric: self.metric.clone(),
            exceeds_threshold: threshold
                .and_then(|program| self.run(program).ok())
                .map(|(truth, _)| truth != 0.0),
            implausibility: caveat.or(range).map(str::to_owned),
            value,
            state,
        }
    }

    /// Why the vendor's formula does not measure here what its name says.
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
        let facts = &self.metric.0;
        let program =
            facts.program.as_ref().map_err(|problem| (problem.message().to_owned(), State::Unsupported))?;
        if facts.mixes_extents && !Extent::Dies.is_filled_by(&self.list.0.scope.machine, self.cpus) {
            let cause = "it sets a whole package's count against that of only some of its CPUs";
            return Err((cause.into(), State::Unsupported));
        }
        let was_absent = |input: &InputId| {
            (self.sample)(*input).is_some_and(|sample| sample.has_count() && sample.enabled == 0)
        };
        if let Some(core) = facts
            .core
            .as_ref()
            .filter(|_| self.list.0.scope.follows_tasks && program.inputs.iter().any(was_absent))
        {
            return Err((format!("the task did not run on `{core}`"), State::NeverScheduled));
        }
        let (value, state) = self.run(program).map_err(|gap| self.explain(gap))?;
        let scaled = Operator::Multiply.apply(value, facts.scale);
        Ok((scaled.map_err(|_| self.explain(Gap::Overflow(state)))?, state))
    }

    fn explain(&self, gap: Gap) -> (String, State) {
        let formulas = &self.metric.0.formulas;
        match gap {
            Gap::NoCount(input, state) => {
                let lack = if state == State::Unsupported { "is not supported" } else { "was not counted" };
                (format!("{} {lack}", quote(&formulas.input_names[input.0])), state)
            }
            Gap::ZeroDivisor(node, state) => {
                let divisor = match formulas.node(node) {
                    Node::Input(input, Aspect::Count) => formulas.input_names[input.0].clone(),
                    _ => formulas.text(node),
                };
                (format!("the divisor {} is zero", quote(&divisor)), state)
            }
            Gap::Overflow(state) => ("the result is too large for a number".into(), state),
            Gap::NoTopology => ("sysfs does not say where the CPUs are".into(), State::Unsupported),
        }
    }

    fn run(&self, program: &Program) -> Step {
        let mut results: Vec<Step> = Vec::with_capacity(program.steps.len());
        for &step in &program.steps {
            // Steps are sorted, and operands come first.
            let of = |operand: NodeId| results[program.steps.partition_point(|&earlier| earlier < operand)];
            results.push(match self.metric.0.formulas.node(step) {
                Node::Number(number) => Ok((number, State::Exact)),
                Node::Typical(number) => Ok((number, State::Estimated)),
                Node::Input(input, aspect) => self.input(input, aspect),
                Node::Extent(extent) => {
                    let count = extent.count(&self.list.0.scope.machine, self.cpus);
                    count.map(|count| (count as f64, State::Exact)).ok_or(Gap::NoTopology)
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

    fn input(&self, input: InputId, aspect: Aspect) -> Step {
        let sample = (self.sample)(input).ok_or(Gap::NoCount(input, State::NeverScheduled))?;
        if !sample.has_count() {
            return Err(Gap::NoCount(input, sample.state));
        }
        let value = match aspect {
            Aspect::Count => sample.count,
            Aspect::Rate if sample.enabled == 0 => return Err(Gap::NoCount(input, State::NeverScheduled)),
            Aspect::Rate => sample.count * 1e9 / sample.enabled as f64,
            Aspect::Units => sample.units as f64,
            Aspect::Counters => sample.counters as f64,
        };
        Ok((value, sample.state))
    }
}

fn binary(operator: Operator, left: Step, right: Step, right_node: NodeId) -> Step {
    let decide =
        |operand: Step| operand.ok().and_then(|(value, state)| Some((operator.decided_by(value)?, state)));
    if let Some(decided) = decide(left).or(decide(right)) {
        return Ok(decided);
    }
    let ((left, first), (right, second)) = (left?, right?);
    let state = weaker(first, second);
    match operator.apply(left, right) {
        Ok(value) => Ok((value, state)),
        Err(Undefined::ZeroDivisor) => Err(Gap::ZeroDivisor(right_node, state)),
        Err(Undefined::Overflow) => Err(Gap::Overflow(state)),
    }
}
