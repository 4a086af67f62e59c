//! Counts one pass of a run: from its open, through its intervals, to its end.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use super::descriptor_limit::DescriptorLimit;
use super::life::{Life, RunFailure};
use super::measurement::Measurement;
use super::rows::tabulator::Tabulator;
use super::run::Run;
use crate::backend::cgroup::patterns;
use crate::backend::control::ControlRequest;
use crate::backend::count::counters::Counters;
use crate::backend::count::counts::Counts;
use crate::backend::count::fleet::Fleet;
use crate::backend::count::local_reads::LocalReader;
use crate::backend::count::reading::State;
use crate::backend::plan::target::Target;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::compile::events::EventList;
use crate::metric::list::MetricList;

/// The open events of one pass.
pub(super) struct OpenPass<'a> {
    measurement: &'a Measurement,
    events: OpenEvents,
    /// The notes of opening.
    notes: Vec<Diagnostic>,
    /// Restored on drop, after the descriptors have been closed.
    _limit: DescriptorLimit,
}

enum OpenEvents {
    Fixed(Box<Counters>),
    /// Under intervals, the cgroups of `--for-each-cgroup` are followed as they come and go.
    Fleet(Box<Fleet>),
}

/// What a pass counted from its start to its end.
pub(super) struct PassCounts {
    /// One, or for a fleet one for each cgroup.
    pub counts: Vec<Counts>,
    pub is_by_cgroup: bool,
    pub elapsed: Duration,
    pub notes: Vec<Diagnostic>,
}

impl OpenEvents {
    fn obey(&mut self, request: &ControlRequest) -> Result<bool> {
        match request {
            ControlRequest::Enable => self.set_enabled(true)?,
            ControlRequest::Disable => self.set_enabled(false)?,
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn set_enabled(&mut self, on: bool) -> Result<()> {
        match self {
            OpenEvents::Fixed(counters) if on => counters.enable(),
            OpenEvents::Fixed(counters) => counters.disable(),
            OpenEvents::Fleet(fleet) => fleet.set_enabled(on),
        }
    }

    /// How often to follow CPUs and cgroups, and a descriptor that calls for that sooner.
    fn watch(&self) -> (Option<Duration>, Option<BorrowedFd<'_>>) {
        match self {
            OpenEvents::Fixed(counters) => (counters.follow_period(), None),
            OpenEvents::Fleet(fleet) => (fleet.follow_period(), Some(fleet.descriptor())),
        }
    }

    fn follow(&mut self) -> Result<()> {
        match self {
            OpenEvents::Fixed(counters) => counters.follow(),
            OpenEvents::Fleet(fleet) => fleet.follow()?,
        }
        Ok(())
    }

    /// Counts until `due` or the end of the run, and returns whether that has ended. The events are then disabled.
    fn count_until(&mut self, due: Duration, life: &mut Life<'_>) -> Result<bool> {
        loop {
            life.serve(&mut |request| self.obey(request))?;
            if life.is_over() {
                self.set_enabled(false)?;
                return Ok(true);
            }
            let (left, (period, descriptor)) = (due.saturating_sub(life.elapsed()), self.watch());
            if left.is_zero() {
                return Ok(false);
            }
            life.wait(descriptor, period.map_or(left, |period| period.min(left)));
            // The read at the end of an interval follows them anyway.
            if period.is_some() && life.elapsed() < due {
                self.follow()?;
            }
        }
    }
}

impl<'a> OpenPass<'a> {
    /// Opens `events` on what `template` stands for now.
    pub(super) fn open(
        measurement: &'a Measurement,
        events: &EventList,
        metrics: Option<&MetricList>,
        template: &Target,
        life: &mut Life<'_>,
    ) -> Result<Self> {
        let (options, persona) = (&measurement.options, &measurement.options.rows.persona);
        let softened = |notes: &[Diagnostic]| match metrics {
            Some(list) => notes.iter().map(|note| list.soften(note)).collect(),
            None => notes.to_vec(),
        };
        if let (Some(list), Some(_), true) =
            (&template.cgroup_patterns, options.interval, persona.follows_cgroups)
        {
            let limit = DescriptorLimit::raise_fully();
            let mut fleet =
                Fleet::open(events, template, list, options.is_strict, !options.wants_only_intervals)?;
            let notes = softened(&fleet.take_notes());
            life.observer.notes(&notes);
            if fleet.is_empty() {
                life.observer.remark("Waiting for a cgroup that matches");
            }
            return Ok(OpenPass {
                measurement,
                events: OpenEvents::Fleet(Box::new(fleet)),
                notes,
                _limit: limit,
            });
        }

        let target = life.target(template)?;
        if let (Some(cpus), true) = (&target.cpus, persona.needs_an_open_event) {
            let online = measurement.machine.online_cpus()?;
            if cpus.intersection(online).is_empty() {
                life.observer.remark(&format!(
                    "warning: none of the CPUs {cpus} is online: this machine has {online}"
                ));
                return Err(nothing_to_count());
            }
        }
        let plan = measurement.plan(events, &target)?;
        let limit = DescriptorLimit::raise_for(&plan);
        let counters = life.observer.open(&plan)?;
        let mut notes = softened(counters.notes());
        if let (Some(list), true) = (&template.cgroup_patterns, persona.adds_warnings) {
            notes.extend(patterns::expand(list).map(|expansion| expansion.notes).unwrap_or_default());
        }
        life.observer.notes(&notes);
        if persona.needs_an_open_event && counters.plan().calls().is_empty() && !plan.calls().is_empty() {
            return Err(nothing_to_count());
        }
        Ok(OpenPass { measurement, events: OpenEvents::Fixed(Box::new(counters)), notes, _limit: limit })
    }

    pub(super) fn start(&mut self, life: &mut Life<'_>) -> std::result::Result<(), RunFailure> {
        life.start(&mut |request| self.events.obey(request))
    }

    /// Counts until the run or its intervals are over.
    pub(super) fn watch(&mut self, life: &mut Life<'_>, tabulator: &mut Tabulator) -> Result<PassCounts> {
        tabulator.begin(match &self.events {
            OpenEvents::Fixed(counters) => counters.plan(),
            OpenEvents::Fleet(fleet) => fleet.anchor_plan(),
        })?;
        let mut reads = Reads { reader: None, latest: None, enabled: Duration::ZERO };
        match self.measurement.options.interval {
            Some(period) => self.count_intervals(period, &mut reads, life, tabulator)?,
            None => {
                self.events.count_until(Duration::MAX, life)?;
                reads.take(&mut self.events)?;
            }
        }
        let (mut notes, elapsed) = (std::mem::take(&mut self.notes), time_into_run(life, reads.enabled));
        let counts = match &mut self.events {
            OpenEvents::Fixed(_) => Vec::from_iter(reads.latest),
            OpenEvents::Fleet(fleet) => {
                notes.extend(fleet.idle_patterns());
                fleet.totals()
            }
        };
        for own in counts.iter().map(Counts::notes) {
            // The cgroups of a fleet would each repeat a note.
            let is_new = |note: &Diagnostic| notes.iter().all(|known| known.message() != note.message());
            let new_notes = Vec::from_iter(own.into_iter().filter(is_new));
            notes.extend(new_notes);
        }
        Ok(PassCounts { counts, is_by_cgroup: matches!(self.events, OpenEvents::Fleet(_)), elapsed, notes })
    }

    fn count_intervals(
        &mut self,
        period: Duration,
        reads: &mut Reads,
        life: &mut Life<'_>,
        tabulator: &mut Tabulator,
    ) -> Result<()> {
        let options = &self.measurement.options;
        if let (OpenEvents::Fixed(counters), false) = (&self.events, options.keeps_affinity) {
            reads.reader = Some(LocalReader::new(counters.plan()));
        }
        let (mut due, mut intervals) = (period, 0);
        loop {
            let (is_over, before) = (self.events.count_until(due, life)?, reads.enabled);
            let mut counts = reads.take(&mut self.events)?;
            // This run ends when its target does, so each interval after the first began with the target alive.
            if intervals > 0 && !life.can_outlast_target() {
                counts.iter_mut().for_each(Counts::vouch_for_living_target);
            }
            let mut notes = partial_notes(&counts);
            let mut interval = match &mut self.events {
                OpenEvents::Fixed(_) => Run::new(tabulator, counts, notes)?,
                OpenEvents::Fleet(fleet) => {
                    notes.extend(fleet.take_notes());
                    Run::of_cgroups(tabulator, counts, notes)?
                }
            };
            (interval.times.elapsed, interval.end) =
                (reads.enabled - before, time_into_run(life, reads.enabled));
            // An interval in which the events were disabled throughout has no counts, as was asked for.
            if options.is_strict && !interval.elapsed().is_zero() {
                interval.rows.require_exact()?;
            }
            intervals += 1;
            if life.observer.interval(&interval).is_break()
                || is_over
                || Some(intervals) == options.interval_count
            {
                return Ok(());
            }
            while due <= life.elapsed() {
                due += period;
            }
        }
    }
}

/// The reads of one pass so far.
struct Reads {
    reader: Option<LocalReader>,
    /// For fixed counters, all that they had counted at the last read.
    latest: Option<Counts>,
    /// For how long the events had been enabled then.
    enabled: Duration,
}

impl Reads {
    /// The counts since the last call: one, or for a fleet one for each cgroup.
    fn take(&mut self, events: &mut OpenEvents) -> Result<Vec<Counts>> {
        let counts = match (events, &mut self.reader) {
            (OpenEvents::Fleet(fleet), _) => {
                self.enabled = fleet.elapsed()?;
                return fleet.interval();
            }
            (OpenEvents::Fixed(counters), Some(reader)) => reader.read(counters)?,
            (OpenEvents::Fixed(counters), None) => counters.read()?,
        };
        self.enabled = counts.elapsed();
        let own = self.latest.as_ref().map_or_else(|| counts.clone(), |earlier| counts.since(earlier));
        self.latest = Some(counts);
        Ok(vec![own])
    }
}

/// Why counts of an interval are partial. That it was too short for multiplexing to reach an event is left to the end of
/// the run, which explains it if it matters.
fn partial_notes(counts: &[Counts]) -> Vec<Diagnostic> {
    let partial =
        counts.iter().filter(|counts| counts.totals().any(|total| total.reading().state() == State::Partial));
    let mut notes: Vec<Diagnostic> =
        partial.flat_map(Counts::notes).filter(|note| note.kind() == Kind::Partial).collect();
    notes.dedup_by(|one, other| one.message() == other.message() && one.span() == other.span());
    notes
}

/// The time since the start of the run. The time `enabled` has it more exactly, unless the events can be paused.
fn time_into_run(life: &Life<'_>, enabled: Duration) -> Duration {
    if life.can_pause() { life.elapsed() } else { enabled }
}

/// In perf's words, which scripts search for.
fn nothing_to_count() -> Error {
    Error::error(Kind::Unsupported, "No supported events found.")
}
