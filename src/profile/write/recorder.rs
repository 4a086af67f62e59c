//! Runs a recording: synthesizes records for what already runs, writes each round of records, and then the losses.

use std::fmt;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use super::build_id::BuildIds;
use super::bytes::Bytes;
use super::cache::ProgramCache;
use super::destination::Destination;
use super::existing::{self, Existing};
use super::file::Description;
use super::hidden::HiddenPrograms;
use super::intel_pt::{self, TraceQueues};
use super::options::RecordOptions;
use super::output::Output;
use super::round::Round;
use super::summary::Recording;
use super::traces::TraceFiles;
use super::{events, features, kind};
use crate::backend::plan::Plan;
use crate::backend::plan::batch::Call;
use crate::backend::plan::sampling::aux_area::is_intel_pt;
use crate::backend::plan::target::Scope;
use crate::backend::sample::Sampler;
use crate::backend::sample::index::IdEntry;
use crate::backend::sample::record::Record;
use crate::base::attr::Field;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Kind, Notes, Result, Severity};
use crate::compile::events::EventList;
use crate::machine::Machine;

/// Writes what a [`Sampler`] takes to a `perf.data`, which is readable at any moment.
///
/// ```no_run
/// use evc::{Machine, Plan, Recorder, Sampler, Sampling, Target};
///
/// let events = Recorder::default_events(&Machine::live()?)?;
/// let options = Sampling::new().side_band(true).build_ids(true);
/// let sampler = Sampler::new(Plan::sampling(&events, &Target::system(), &options)?.open()?)?;
/// let mut recorder = Recorder::start(sampler, "perf.data", &[])?;
/// for _ in 0..10 {
///     std::thread::sleep(std::time::Duration::from_millis(100));
///     recorder.flush()?;
/// }
/// recorder.stop()?;
/// println!("{}", recorder.summary()?);
/// # Ok::<(), evc::Error>(())
/// ```
pub struct Recorder {
    sampler: Sampler,
    output: Output,
    trace_queues: TraceQueues,
    trace_files: TraceFiles,
    build_ids: BuildIds,
    cache: Option<ProgramCache>,
    hidden: HiddenPrograms,
    round: Round,
    /// The latest time of any record.
    latest_time: u64,
    /// The times of the first and the last sample.
    sample_times: Option<[u64; 2]>,
    notes: Vec<Diagnostic>,
    cache_warning: Option<Diagnostic>,
    has_snapshot: bool,
    is_stopped: bool,
}

impl Recorder {
    /// What to sample if the user names nothing: `cycles:P`, or `cpu-clock` where there is no core PMU.
    ///
    /// # Errors
    /// If the machine's PMUs cannot be read.
    pub fn default_events(machine: &Machine) -> Result<EventList> {
        machine.compile_untyped(if machine.core_pmus().next().is_some() { "cycles:P" } else { "cpu-clock" })
    }

    /// Enables the events, and starts a file with all that is known before the first sample. Symbols need a plan with
    /// [`Sampling::side_band`](crate::Sampling::side_band). `command_line` is for the file's header.
    ///
    /// A file at `path` stays as it is until the first [`flush`](Self::flush), and is then kept as `PATH.old`. A link
    /// is followed, and a device is written to; neither is ever replaced.
    ///
    /// # Errors
    /// If the file cannot be made, or `path` is a pipe.
    pub fn start(sampler: Sampler, path: impl AsRef<Path>, command_line: &[String]) -> Result<Recorder> {
        Recorder::start_with(sampler, path, command_line, &RecordOptions::new())
    }

    /// As [`start`](Self::start), with options such as compression.
    ///
    /// # Errors
    /// As for [`start`](Self::start).
    pub fn start_with(
        mut sampler: Sampler,
        path: impl AsRef<Path>,
        command_line: &[String],
        options: &RecordOptions,
    ) -> Result<Recorder> {
        let mut notes = opening_notes(&sampler);
        let options = &options.suited_to(sampler.plan(), &mut notes);
        let events = events::of(&mut sampler)?;
        let features = features::all(sampler.plan(), &events, command_line, &mut notes)?;
        let mut records = Bytes::new();
        events::write_id_index(&mut records, sampler.index());
        let is_piped = options.extras.is_piped;
        if !is_piped {
            events::write_attrs(&mut records, &events);
        }
        events::write_names(&mut records, &events);
        if let Some(metrics) = &options.extras.metrics {
            events::write_metrics(&mut records, &events, sampler.plan(), metrics)?;
        }
        intel_pt::write_metadata(&mut records, &sampler, &mut notes)?;
        let opened =
            if is_piped { Destination::standard_output() } else { Destination::open(path.as_ref()) }?;

        // Enable before reading /proc, so that no mmap is missed between the two.
        sampler.counters().enable()?;
        let mut build_ids =
            if options.extras.skips_build_ids { BuildIds::off() } else { BuildIds::default() };
        let mut cache = program_cache(sampler.plan(), options);
        if let Some(side_band) = events.last() {
            let (build_ids, cache, records) = (&mut build_ids, cache.as_mut(), &mut records);
            let mut existing = Existing { side_band, build_ids, cache, records, time: 0 };
            let samples_kernel = events.iter().any(|event| !event.opened.has(Field::EXCLUDE_KERNEL));
            if samples_kernel && !existing.add_kernel() {
                let message = "the kernel's addresses are hidden from this user (kernel.kptr_restrict), so its \
                               symbols will be missing";
                notes.add(|| Diagnostic::warning(Kind::Permission, message));
            }
            match sampler.plan().target.scope {
                Scope::Command(process) => existing.add_held_command(process),
                _ => existing.add_processes(sampler.plan().target.tasks()),
            }
        }
        let output = Output::create(opened, Description { events, features }, records, options)?;

        Ok(Recorder {
            sampler,
            trace_queues: TraceQueues::default(),
            trace_files: TraceFiles::beside(&output.destination, is_piped),
            output,
            build_ids,
            cache,
            hidden: HiddenPrograms::default(),
            round: Round::default(),
            latest_time: 0,
            sample_times: None,
            notes: notes.0,
            cache_warning: None,
            has_snapshot: false,
            is_stopped: false,
        })
    }

    /// What the user should know at the start: warnings about the events, each fallback, and what the file will lack.
    pub fn notes(&self) -> &[Diagnostic] {
        &self.notes
    }

    /// Descriptors to poll: [`flush`](Self::flush) when one is readable. Any flush can change them.
    pub fn poll_descriptors(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.sampler.poll_descriptors()
    }

    /// Moves the new records to the file, and samples any CPU or cgroup that has come back. Call it a few times a second.
    ///
    /// # Errors
    /// If the file cannot be written. It then has all earlier records, and as many of these as there was room for.
    pub fn flush(&mut self) -> Result<()> {
        self.sampler.wait(Duration::ZERO)?;
        self.write_round()
    }

    /// Under [`Sampling::trace_snapshots`](crate::Sampling::trace_snapshots), writes the latest part of each trace,
    /// and otherwise only flushes. [`stop`](Self::stop) takes a snapshot if there has been none.
    ///
    /// # Errors
    /// As for [`flush`](Self::flush), or if a tracer cannot be stopped for the snapshot.
    pub fn snapshot(&mut self) -> Result<()> {
        self.has_snapshot = true;
        // The trace is taken first, before it moves on. The records that explain it are written first.
        let mut snapshots = Round::default();
        self.sampler.snapshot_traces(|tracer, trace| {
            snapshots.push_trace(|records| self.trace_queues.write(records, tracer, trace));
        })?;
        self.write_round()?;
        self.output.write_round(&snapshots)
    }

    /// Whether the recording has reached its size limit.
    #[doc(hidden)]
    pub fn is_full(&self) -> bool {
        self.output.written.is_full
    }

    /// Pauses or resumes sampling. A [delayed](crate::Target::delayed) target starts paused.
    ///
    /// # Errors
    /// If the kernel refuses.
    pub fn set_paused(&mut self, is_paused: bool) -> Result<()> {
        self.sampler.set_paused(is_paused)
    }

    /// Disables the events, and writes their last records and their losses.
    ///
    /// # Errors
    /// As for [`flush`](Self::flush), or if the plan is [strict](Plan::strict) and a part of the target was not sampled.
    pub fn stop(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.is_stopped, true) {
            return Ok(());
        }
        self.sampler.counters().disable()?;
        let written = if self.has_snapshot { self.write_round() } else { self.snapshot() };
        let written = written.and_then(|()| self.write_losses());
        self.hidden.end_round();
        self.cache_warning = self.cache.as_ref().and_then(ProgramCache::fill);
        written?;
        if self.plan().is_strict
            && let Some(gap) = self.gaps().into_iter().next()
        {
            return Err(gap.with_severity(Severity::Error).with_help("strict mode refuses that"));
        }
        Ok(())
    }

    /// What the file holds and lacks. It is complete after [`stop`](Self::stop), even one that failed.
    ///
    /// # Errors
    /// If the events cannot be read.
    pub fn summary(&mut self) -> Result<Recording> {
        Ok(Recording {
            path: self.output.destination.name.clone(),
            written: self.output.written,
            tally: self.sampler.tally()?,
            trace_files: self.trace_files.count(),
            notes: self.gaps().into_iter().chain(self.cache_warning.clone()).collect(),
        })
    }

    fn plan(&self) -> &Plan {
        self.sampler.plan()
    }

    fn write_round(&mut self) -> Result<()> {
        self.output.destination.put_in_place()?;
        let new_ids = self.read_rings()?;
        if !new_ids.is_empty() {
            self.add_reopened_events(&new_ids)?;
        }
        let traced = self.read_traces();
        if let Some(times) = self.sample_times {
            features::set_sample_times(&mut self.output.description().features, times);
        }
        self.output.write_round(&self.round).and(traced)
    }

    /// Reads all rings into `round`, and returns the ids of any events that were reopened.
    fn read_rings(&mut self) -> Result<Vec<IdEntry>> {
        let follows_tasks = !self.plan().target.is_system();
        self.round.clear();
        let mut keep = |record: Record<'_>| {
            let (is_sample, time) = (record.type_() == kind::SAMPLE, record.time());
            self.latest_time = self.latest_time.max(time.unwrap_or(0));
            let copy = self.round.push(record.bytes(), is_sample);
            if is_sample {
                if let Some(time) = time {
                    let [first, last] = self.sample_times.unwrap_or([time; 2]);
                    self.sample_times = Some([first.min(time), last.max(time)]);
                }
                self.cache.iter_mut().for_each(|cache| cache.observe_sample(|| record.sample()));
                return;
            }
            if record.type_() == kind::MMAP2 {
                self.build_ids.complete(copy);
                self.cache.iter_mut().for_each(|cache| cache.observe_mapping(copy));
            }
            if follows_tasks {
                self.hidden.observe(&record);
            }
        };
        self.sampler.drain(&mut keep)?;
        let new_ids = if self.is_stopped {
            self.sampler.drain_overwritten(&mut keep)?;
            Vec::new()
        } else {
            self.sampler.follow(&mut keep)?
        };
        self.hidden.end_round();
        Ok(new_ids)
    }

    /// Adds the new Intel PT trace to `round`, and writes any other trace to its own file.
    fn read_traces(&mut self) -> Result<()> {
        let (events, mut outcome) = (Arc::clone(&self.plan().events), Ok(()));
        self.sampler.drain_traces(|tracer, trace| {
            if is_intel_pt(events.event(tracer.event()).resolved()) {
                self.round.push_trace(|records| self.trace_queues.write(records, tracer, trace));
            } else if outcome.is_ok() {
                outcome = self.trace_files.write(tracer, trace);
            }
        })?;
        outcome
    }

    /// Records the ids of events on a CPU that has come online, and the processes that started there unseen.
    fn add_reopened_events(&mut self, new_ids: &[IdEntry]) -> Result<()> {
        self.output.add_ids(new_ids)?;
        let mut records = Bytes::new();
        events::write_id_index(&mut records, new_ids);
        if let Some(side_band) = self.output.description().events.last() {
            // These records must sort after each process's fork, which would replace them with the parent's mappings.
            let time = self.latest_time.saturating_add(1);
            let (build_ids, cache) = (&mut self.build_ids, self.cache.as_mut());
            Existing { side_band, build_ids, cache, records: &mut records, time }.add_processes(&[]);
        }
        self.round.push(&records.0, false);
        Ok(())
    }

    /// Writes each event's total of lost samples, for `perf report`.
    fn write_losses(&mut self) -> Result<()> {
        let mut records = Bytes::new();
        for (entry, count) in self.sampler.losses()? {
            let events = &self.output.description().events;
            if let Some(event) = events.iter().find(|event| event.id.index() == entry.event()) {
                existing::write_loss(&mut records, event, &entry, count);
            }
        }
        if records.0.is_empty() { Ok(()) } else { self.output.write_last(&records) }
    }

    fn gaps(&self) -> Vec<Diagnostic> {
        let mut gaps = self.sampler.gaps();
        for name in &self.hidden.names {
            let message = format!("{} and the programs that it started were not sampled", quote(name));
            let help = "the kernel takes events off a task that runs a set-user-id or unreadable program; sample the \
                        whole system (`-a`) to observe it";
            gaps.push(Diagnostic::warning(Kind::Partial, message).with_help(help));
        }
        gaps
    }
}

/// Only the programs with samples are worth keeping of a system or a running process, which map many. Samples do not
/// show which programs a trace, a copied stack or a branch passes through.
fn program_cache(plan: &Plan, options: &RecordOptions) -> Option<ProgramCache> {
    let leaves_code_unnamed =
        |call: &Call| call.attr.has(Field::SAMPLE_STACK_USER) || call.attr.has(Field::BRANCH_SAMPLE_TYPE);
    let keeps_all = options.extras.caches_all
        || matches!(plan.target.scope, Scope::Command(_))
        || intel_pt::tracer(plan).is_some()
        || !plan.target.is_system() && plan.calls.iter().any(leaves_code_unnamed);
    Some(ProgramCache::new(options.extras.build_id_cache.clone()?, keeps_all))
}

fn opening_notes(sampler: &Sampler) -> Notes {
    let plan = sampler.plan();
    // Members with other CPUs than their leader stay in its group when sampling.
    let matters = |note: &&Diagnostic| note.severity() > Severity::Note && note.kind() != Kind::OtherCpus;
    let mut notes = Notes(plan.events.notes().iter().filter(matters).chain(plan.notes()).cloned().collect());
    notes.0.extend(sampler.note_on_size());
    if plan.events.events().any(|event| event.is_trace() && !is_intel_pt(event.resolved())) {
        let message = "the file will lack the metadata that perf needs to decode this hardware trace";
        notes.add(|| Diagnostic::warning(Kind::Unsupported, message));
    }
    notes
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("path", &self.output.destination.name).finish_non_exhaustive()
    }
}
