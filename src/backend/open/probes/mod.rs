//! Prepares a plan's kprobes and uprobes for opening.
//!
//! A uprobe's place is found here, in the very file that the kernel is given. The offset from compiling is not used: the
//! file may have been rebuilt since, and a probe in the middle of an instruction corrupts the program.
//!
//! The kernel's `uprobe` and `kprobe` PMUs make a probe that lasts as long as its descriptor, from a string that the
//! attr points to. But such an event must never be inherited: the kernel would follow the pointer again in each task
//! that forks, and the fork would fail. So a probe that is to count new threads and children is defined in tracefs
//! instead, and opened as a tracepoint. Without tracefs it is not inherited, and its count is marked.

mod files;
pub(crate) mod placing;
mod tracefs;
pub(crate) mod trials;

use std::borrow::Cow;
use std::io;
use std::sync::Arc;

use files::ProbedFile;
use placing::{Findings, Place, Places};
use tracefs::{Definition, Sweep};

use super::request::OpenFunction;
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Batch;
use crate::base::attr::abi::kind;
use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Diagnostic, Kind, Result, Severity};
use crate::compile::id::EventId;
use crate::machine::Machine;
use crate::machine::pmu::Probes;

/// Starts the definition of a kernel return probe with room for as many calls in progress as tracefs allows. The default
/// is twice the number of CPUs, which a function that sleeps soon uses up.
const ROOMY_RETURN_PROBE: &str = "r4096";

/// One event's probe. It must outlive the event's descriptors.
pub(crate) struct Probe {
    pub event: EventId,
    place: Arc<Place>,
    /// `None` if the probe is opened through its PMU.
    definition: Option<Definition>,
    /// The probe on the function's entry that goes with a return probe in tracefs.
    entry_definition: Option<Definition>,
}

/// A plan whose probes can be opened.
pub(super) struct Prepared<'a> {
    pub plan: Cow<'a, Plan>,
    pub probes: Vec<Probe>,
    /// The events whose probes the kernel refuses. The plan is without them.
    pub unsupported: Vec<EventId>,
    pub guard: SweepGuard,
}

/// Keeps other processes from taking the new definitions for leftovers. Hold it until their events are open.
pub(crate) struct SweepGuard {
    _sweep: Option<Sweep>,
}

pub(super) fn prepare<'a>(plan: &'a Plan, function: &mut OpenFunction<'_>) -> Result<Prepared<'a>> {
    let (mut probes, mut unsupported) = (Vec::new(), Vec::new());
    if plan.events.ir.events.iter().all(|event| event.site().is_none()) {
        return Ok(Prepared {
            plan: Cow::Borrowed(plan),
            probes,
            unsupported,
            guard: SweepGuard { _sweep: None },
        });
    }
    let guard = SweepGuard { _sweep: Some(Sweep::new(&plan.events.machine)) };
    let (mut amended, mut places) = (plan.clone(), Places::default());
    for mut batch in std::mem::take(&mut amended.batches) {
        let mut own = Vec::new();
        for event in batch.members.iter().map(|member| member.event) {
            let place = places.find(plan, event, batch.cgroup.as_deref(), function);
            let Some(place) = place.map_err(|error| plan.events.point(error, event))? else { continue };
            match place.refusal.clone().map(|refusal| plan.events.point(refusal, event)) {
                Some(refusal) if plan.is_strict || plan.is_sampling => return Err(refusal),
                Some(refusal) => {
                    amended.notes.push(refusal.with_severity(Severity::Warning));
                    unsupported.push(event);
                }
                None => {
                    amended.notes.extend(place.danger.clone().map(|danger| plan.events.point(danger, event)));
                    own.push(Probe { event, place, definition: None, entry_definition: None });
                }
            }
        }
        batch.members.retain(|member| !unsupported.contains(&member.event));
        if !batch.members.is_empty() {
            define_and_encode(&mut own, &mut batch, &mut amended);
            amended.batches.push(batch);
            probes.extend(own);
        }
    }
    Ok(Prepared { plan: Cow::Owned(amended.retargeted(plan.target.clone())), probes, unsupported, guard })
}

/// Defines those of a batch's `probes` in tracefs that need it, and makes the batch's attrs refer to the probes.
fn define_and_encode(probes: &mut [Probe], batch: &mut Batch, plan: &mut Plan) {
    for probe in probes {
        let is_inherited = batch.members[0].attr.has(Field::INHERIT);
        // Only tracefs takes the room for a kernel return probe, and tells of its misses.
        let is_wanted = is_inherited || probe.place.is_return && probe.place.kind == Probes::Kprobes;
        if is_wanted
            && let Err(cause) = probe.define(&plan.events.machine, !plan.is_sampling)
            && is_inherited
        {
            plan.notes.push(plan.events.point(not_inherited(&cause), probe.event));
            plan.uninherited.extend(batch.members.iter().map(|member| member.event));
            batch.members.iter_mut().for_each(|member| member.attr.set(Field::INHERIT, false));
        }
        for member in batch.members.iter_mut().filter(|member| member.event == probe.event) {
            probe.place.encode(&mut member.attr, probe.place.is_return);
            probe.definition.iter().for_each(|definition| as_tracepoint(&mut member.attr, definition));
        }
    }
}

impl Probe {
    fn define(&mut self, machine: &Machine, is_counting: bool) -> io::Result<()> {
        let place = &self.place;
        let define = |letter| Definition::new(machine, place.kind, letter, &place.in_tracefs());
        let definition = match (place.is_return, place.kind) {
            (false, _) => define("p")?,
            (true, Probes::Kprobes) => define(ROOMY_RETURN_PROBE)?,
            (true, Probes::Uprobes) => {
                self.entry_definition = is_counting.then(|| define("p")).transpose()?;
                define("r")?
            }
        };
        self.definition = Some(definition);
        Ok(())
    }

    pub(crate) fn findings(&self) -> &Arc<Findings> {
        &self.place.findings
    }

    /// `None` for a kprobe.
    pub(crate) fn file(&self) -> Option<&ProbedFile> {
        self.place.file.as_ref()
    }

    /// How many hits the kernel says it has missed. It says so only of a kprobe in tracefs.
    pub(crate) fn misses(&self, machine: &Machine) -> Option<u64> {
        self.definition.as_ref().filter(|_| self.place.kind == Probes::Kprobes)?.misses(machine)
    }

    /// For a return probe whose misses the kernel does not count: its `attr`, changed to count the function's entries.
    pub(crate) fn entry_attr(&self, attr: &Attr) -> Option<Attr> {
        let mut attr = attr.clone();
        match (&self.definition, &self.entry_definition) {
            (_, Some(entry)) => as_tracepoint(&mut attr, entry),
            (None, None) if self.place.is_return => self.place.encode(&mut attr, false),
            _ => return None,
        }
        Some(attr)
    }
}

fn as_tracepoint(attr: &mut Attr, definition: &Definition) {
    attr.set(Field::TYPE, kind::TRACEPOINT);
    attr.set(Field::CONFIG, definition.id);
    attr.set(Field::CONFIG1, 0u64);
    attr.set(Field::CONFIG2, 0u64);
}

fn not_inherited(cause: &io::Error) -> Diagnostic {
    let message =
        format!("new threads and children are left out, since tracefs does not take this probe: {cause}");
    Diagnostic::warning(Kind::Fallback, message).with_help(
        "run as root with tracefs mounted; or count a cgroup or the whole system; or ask for `no-inherit`",
    )
}
