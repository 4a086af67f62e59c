//! Makes the rows of one run or interval from its counts.

use std::collections::HashMap;
use std::sync::Arc;

use super::count_row::CountRow;
use super::key::{self, Key, Label, What};
use super::options::{Aggregation, RowOptions};
use super::place::{Place, Places};
use super::split::{self, LabelledTotal, Splitter};
use super::value_row::ValueRow;
use super::{Rows, rates};
use crate::backend::count::counts::{Counts, Total};
use crate::backend::plan::Plan;
use crate::base::diagnostic::{Diagnostic, Result};
use crate::base::sorting;
use crate::compile::events::EventList;
use crate::metric::list::MetricList;

/// Clones are cheap, and each run keeps one.
#[derive(Clone)]
pub(crate) struct Tabulator {
    options: RowOptions,
    /// The metrics whose passes the counts are of.
    pub metrics: Option<MetricList>,
    pub has_default_events: bool,
    /// Whether the user asked about tasks, so that a row of the whole system must say so.
    pub was_asked_for_tasks: bool,
    places: Arc<Places>,
    /// The list that `labels` are of.
    labelled: Option<Arc<EventList>>,
    labels: Arc<[Label]>,
}

impl Tabulator {
    pub(crate) fn new(options: RowOptions) -> Self {
        Tabulator {
            options,
            metrics: None,
            has_default_events: false,
            was_asked_for_tasks: false,
            places: Arc::new(Places::new(options.aggregation)),
            labelled: None,
            labels: Arc::default(),
        }
    }

    /// Notes where the CPUs are and what the threads are called, while they exist. Call it at the start of each run.
    pub(crate) fn begin(&mut self, plan: &Plan) -> Result<()> {
        let places = Arc::make_mut(&mut self.places);
        places.learn_threads(plan.target.tasks());
        let machine = &plan.events.machine;
        machine.online_cpus()?.iter().try_for_each(|cpu| places.learn_cpu(machine, cpu))
    }

    /// The notes of compiling `plan`'s events and of opening them.
    pub(crate) fn notes_of_opening(&self, plan: &Plan) -> Vec<Diagnostic> {
        [self.metrics.as_ref().map_or(plan.events.notes(), MetricList::notes), plan.notes()].concat()
    }

    /// The rows of one run, which has counts for each pass.
    pub(crate) fn rows(&mut self, passes: &[Counts]) -> Result<Rows> {
        passes.iter().for_each(|counts| self.catch_up(counts.plan()));
        let mut rows = Rows {
            values: self.value_rows(passes)?,
            metrics: self.metrics.clone(),
            has_cgroups: passes.iter().any(|counts| counts.plan().target.has_cgroups()),
            has_default_events: self.has_default_events,
            thread_names: Arc::clone(&self.places.thread_names),
            do_core_labels_repeat: self.places.do_core_labels_repeat(),
            runs: 1,
            ..Rows::default()
        };
        for (pass, counts) in passes.iter().enumerate() {
            self.add_pass(pass, counts, &mut rows);
        }
        if passes.len() > 1 {
            let cgroups = passes[0].plan().target.repeated_cgroups();
            let position = |row: &CountRow| cgroups.iter().position(|cgroup| *cgroup == row.key.cgroup);
            sorting::sort_by_key(&mut rows.counts, |row| (position(row), row.mention));
        }
        Ok(rows)
    }

    /// The rows of one run or interval that has counts for each cgroup. There may be none.
    pub(crate) fn rows_of_cgroups(&mut self, cgroups: &[Counts]) -> Result<Rows> {
        let mut all = Rows { has_cgroups: true, ..self.rows(&[])? };
        for counts in cgroups {
            let rows = self.rows(std::slice::from_ref(counts))?;
            all.counts.extend(rows.counts);
            all.values.extend(rows.values);
            all.core_type_sums.extend(rows.core_type_sums);
        }
        Ok(all)
    }

    /// Learns the places of CPUs that have come online, and the labels of a list that is new.
    fn catch_up(&mut self, plan: &Plan) {
        if self.options.aggregation != Aggregation::Whole {
            for cpu in plan.calls.iter().filter_map(|call| call.cpu) {
                // A CPU that came and has gone again has no place.
                let _ = Arc::make_mut(&mut self.places).learn_cpu(&plan.events.machine, cpu);
            }
        }
        let (list, mentions) = match &self.metrics {
            Some(metrics) => (metrics.events(), metrics.events().ir.mentions.len()),
            None => (&*plan.events, plan.mentions_in_each_cgroup()),
        };
        if !self.labelled.as_ref().is_some_and(|known| known.text.is(&list.text))
            || self.labels.len() != mentions
        {
            (self.labelled, self.labels) = (Some(Arc::new(list.clone())), key::labels(list, mentions).into());
        }
    }

    /// Adds the rows of one pass. Its rates come from that pass alone.
    fn add_pass(&self, pass: usize, counts: &Counts, rows: &mut Rows) {
        let (plan, options) = (counts.plan(), &self.options);
        let splitter =
            Splitter { options, places: &self.places, plan, was_asked_for_tasks: self.was_asked_for_tasks };
        let whole_mentions = self.metrics.as_ref().map(|metrics| metrics.whole_mentions(pass));
        let label = |total| self.label(total, plan, whole_mentions.as_ref());

        let mut own = Vec::with_capacity(counts.totals().len());
        counts.totals().map(label).for_each(|total| splitter.add_rows(&total, &mut own));
        if options.persona.has_perf_layout && plan.events.machine.is_hybrid() {
            // perf gives all of a group on one core type, and then on the next. Scripts find rows by their position.
            sorting::sort_by_key(&mut own, |row| row.event);
        }
        // The column beside a metric's event is for the metric.
        let is_users =
            |row: &CountRow| self.metrics.as_ref().is_none_or(|metrics| metrics.is_users(row.mention));
        match (options.persona.has_perf_defaults, self.has_default_events) {
            (false, _) => rates::add(&mut own, counts.elapsed(), is_users),
            (true, true) => {
                own.retain(is_users);
                own = rates::perf_default_rows(own, counts.elapsed());
            }
            (true, false) => {}
        }
        if let Some(metrics) = &self.metrics {
            own.retain(|row| metrics.first_pass_of(row.mention) == Some(pass));
        }
        rows.counts.extend(own);
        counts
            .core_type_sums()
            .map(label)
            .for_each(|sum| splitter.add_core_type_sums(&sum, &mut rows.core_type_sums));
    }

    fn label<'a>(
        &'a self,
        total: Total<'a>,
        plan: &Plan,
        whole_mentions: Option<&HashMap<usize, usize>>,
    ) -> LabelledTotal<'a> {
        let in_pass = total.event().written_index() % plan.mentions_in_each_cgroup();
        let mention = whole_mentions.map_or(in_pass, |mentions| mentions[&in_pass]);
        LabelledTotal { total, label: &self.labels[mention], mention, cgroup: total.cgroup() }
    }

    fn value_rows(&self, passes: &[Counts]) -> Result<Vec<ValueRow>> {
        let (Some(list), Some(plan)) = (&self.metrics, passes.first().map(Counts::plan)) else {
            return Ok(Vec::new());
        };
        let mut seen: HashMap<(&str, Option<&str>), usize> = HashMap::new();
        let occurrences = Vec::from_iter(list.metrics().iter().map(|metric| {
            *seen.entry((metric.name(), metric.core_type())).and_modify(|count| *count += 1).or_default()
        }));
        let mut rows = Vec::new();
        for copy in 0..list.copies_in(passes) {
            let cgroup = list.cgroup_of(passes, copy);
            let place_of = |cpu, thread| self.places.of(cpu, thread);
            for (place, cells) in list.evaluate_rows(passes, copy, Place::Everywhere, place_of)? {
                for cell in cells {
                    let metric = cell.value.metric();
                    let name = match self.options.persona.has_perf_layout {
                        true => metric.name().to_owned(),
                        false => cell.value.name(),
                    };
                    let core_type = metric.core_type().map(str::to_owned);
                    let what =
                        What::Metric { name: name.clone(), core_type, occurrence: occurrences[cell.index] };
                    rows.push(ValueRow {
                        key: Key { what, place: split::place_in_key(place, plan), cgroup: cgroup.clone() },
                        place,
                        name,
                        index: cell.index,
                        sources: list.mentions_of(cell.index).collect(),
                        time: cell.time,
                        is_system_wide: self.was_asked_for_tasks && metric.is_uncore(),
                        values: vec![cell.value],
                        runs: 1,
                    });
                }
            }
        }
        Ok(rows)
    }
}
