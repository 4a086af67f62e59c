//! Turns an event list and a target into a list of `perf_event_open` calls, without making any.

mod amend;
pub(crate) mod batch;
mod placing;
pub(crate) mod sampling;
pub(crate) mod target;

use std::fmt;
use std::sync::Arc;

use batch::{Batch, Call};
use placing::Placing;
use sampling::aux_area::AuxArea;
use sampling::options::Sampling;
use target::Target;

use crate::base::attr::Field;
use crate::base::attr::abi::read;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result};
use crate::base::limits;
use crate::compile::events::EventList;
use crate::compile::id::EventId;

/// The `perf_event_open` calls that measure a target. Making a plan opens nothing.
#[derive(Clone)]
pub struct Plan {
    pub(crate) events: Arc<EventList>,
    pub(crate) target: Target,
    pub(crate) batches: Vec<Batch>,
    /// Clones share the calls, since a server has thousands.
    pub(crate) calls: Arc<Vec<Call>>,
    pub(crate) notes: Vec<Diagnostic>,
    pub(crate) is_sampling: bool,
    pub(crate) aux_area: AuxArea,
    pub(crate) is_strict: bool,
    /// Whether its processes started threads faster than events could be opened on them.
    pub(crate) may_miss_threads: bool,
    /// The events that should have been inherited by new threads and children, but cannot be.
    pub(crate) uninherited: Vec<EventId>,
}

impl Plan {
    /// A plan to count `events`.
    ///
    /// Events go only to online CPUs that their PMU covers. An expansion with no CPU in the target is dropped.
    ///
    /// # Errors
    /// If a written event has no CPU in the target.
    pub fn counting(events: &EventList, target: &Target) -> Result<Plan> {
        let mut notes = Notes::default();
        let events = &*placing::events_for(events, target)?;
        let placing = Placing::new(events, target, &mut notes)?;
        let mut batches = Batches::default();
        for whole_group in placing.present(events.whole_groups()) {
            for batch in placing.for_counting(&whole_group, &mut notes)? {
                batches.push(batch, target)?;
            }
        }
        for member in batches.all.iter_mut().flat_map(|batch| &mut batch.members) {
            member.attr.set(Field::PERIOD, 0u64);
            member.attr.set(Field::FREQ, false);
            member.attr.set(Field::READ_FORMAT, read::TIMES);
        }
        Ok(Plan::new(events.clone(), target, batches, notes, false))
    }

    /// A plan to sample `events`, with every sampling term applied.
    ///
    /// Each event opens on each of its CPUs, also for a task, so that one ring buffer serves each CPU. A member joins
    /// its leader on the same CPU number, and stands alone where there is none. [`Sampling::per_thread`] opens each
    /// event once for each thread instead.
    ///
    /// # Errors
    /// If a written event has no CPU in the target, or terms and options contradict each other.
    pub fn sampling(events: &EventList, target: &Target, options: &Sampling) -> Result<Plan> {
        if let Some(tool_event) = events.events().find(|event| event.attr().is_none()) {
            let error = Error::error(
                Kind::Unsupported,
                "this is a tool event, which evc computes itself and cannot sample",
            );
            return Err(events.point(error.with_help("count it instead"), tool_event.id()));
        }
        let mut notes = Notes::default();
        let events = &*placing::events_for(events, target)?;
        let placing = Placing::new(events, target, &mut notes)?;
        let whole_groups = sampling::tracer::whole_groups(events, options, &mut notes)?;
        let mut planned = Vec::new();
        for whole_group in placing.present(whole_groups) {
            let mut batch = match options.per_thread {
                true => placing.for_each_thread(&whole_group)?,
                false => placing.batch(&whole_group, true)?,
            };
            sampling::fill(&mut batch, events, options, &mut notes)?;
            planned.push(batch);
        }
        let aux_area = sampling::aux_area::arrange(&mut planned, events, options)?;
        let (mut events, mut batches) = (events.clone(), Batches::default());
        for mut batch in planned {
            sampling::load_latency::add_helper(&mut batch, &mut events, &mut notes);
            batches.push(batch, target)?;
        }
        if let Some(side_band) = sampling::side_band::add(&mut events, options, &batches.all)? {
            batches.push(side_band, target)?;
        }
        Ok(Plan { aux_area, ..Plan::new(events, target, batches, notes, true) })
    }

    fn new(events: EventList, target: &Target, batches: Batches, notes: Notes, is_sampling: bool) -> Plan {
        let mut calls = Vec::with_capacity(batches.call_count);
        for batch in &batches.all {
            calls.extend(batch.calls(&events, target, calls.len()));
        }
        let notes = notes.in_expression(&events.text);
        Plan {
            events: Arc::new(events),
            target: target.clone(),
            batches: batches.all,
            calls: Arc::new(calls),
            notes,
            is_sampling,
            aux_area: AuxArea::default(),
            is_strict: false,
            may_miss_threads: false,
            uninherited: Vec::new(),
        }
    }

    /// Makes the plan strict: a fallback while opening, or a count that is not exact, becomes an error.
    #[must_use]
    pub fn strict(self) -> Plan {
        Plan { is_strict: true, ..self }
    }

    /// The list that [`Call::event`] indexes: the given events, and then those that sampling adds. A side-band event
    /// comes last.
    pub fn events(&self) -> &EventList {
        &self.events
    }

    /// What is measured.
    pub fn target(&self) -> &Target {
        &self.target
    }

    /// The calls, in order. Each gives one descriptor.
    pub fn calls(&self) -> &[Call] {
        &self.calls
    }

    /// How many mentions the given list had, before it was repeated for each cgroup.
    pub(crate) fn mentions_in_each_cgroup(&self) -> usize {
        self.events.ir.mentions.len() / self.target.repeated_cgroups().len().max(1)
    }

    /// The positions of the call at `leader` and of its members.
    pub(crate) fn group_at(&self, leader: usize) -> std::ops::Range<usize> {
        let members = self.calls[leader + 1..].iter().take_while(|call| call.leader == Some(leader));
        leader..leader + 1 + members.count()
    }

    /// Notes on what the target changed and, after opening, on each fallback. The notes of [`events`](Self::events) are
    /// not repeated.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }
}

impl fmt::Debug for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Plan")
            .field("target", &self.target)
            .field("calls", &self.calls)
            .finish_non_exhaustive()
    }
}

/// Collects a plan's batches, and fails as soon as they need too many calls.
#[derive(Default)]
struct Batches {
    all: Vec<Batch>,
    call_count: usize,
}

impl Batches {
    fn push(&mut self, batch: Batch, target: &Target) -> Result<()> {
        self.call_count = self.call_count.saturating_add(batch.call_count(target));
        if self.call_count > limits::OPENS {
            let message = format!("the plan has more opens than the limit of {}", limits::OPENS);
            return Err(Error::error(Kind::Limit, message).with_help("use fewer events, CPUs or threads"));
        }
        self.all.push(batch);
        Ok(())
    }
}
