//! Runs a recording: synthesizes records for what already runs, writes each round of records, and then the losses.

use std::fmt;
use std::os::fd::BorrowedFd;
use std::path::Path;
use std::time::Duration;

use super::build_id::BuildIds;
use super::bytes::Bytes;
use super::destination::Destination;
use super::existing::{self, Existing};
use super::file::{DataFile, Description};
use super::hidden::HiddenPrograms;
use super::summary::Recording;
use super::traces::TraceFiles;
use super::{events, features, kind};
use crate::backend::plan::Plan;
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
    destination: Destination,
    file: DataFile,
    traces: TraceFiles,
    build_ids: BuildIds,
    hidden: HiddenPrograms,
    round: Round,
    samples_written: u64,
    notes: Vec<Diagnostic>,
    is_stopped: bool,
}

/// The records that one pass over the rings has found.
#[derive(Default)]
struct Round {
    bytes: Vec<u8>,
    /// For each record, where it ends and how many samples there are up to there.
    ends: Vec<(usize, u64)>,
    /// The latest timestamp of any record, in this round or an earlier one.
    latest_time: u64,
}

impl Round {
    /// Appends a copy of `record`, and returns the copy.
    fn push(&mut self, record: &[u8], is_sample: bool) -> &mut [u8] {
        let (start, samples) = self.ends.last().copied().unwrap_or_default();
        self.bytes.extend_from_slice(record);
        self.ends.push((self.bytes.len(), samples + u64::from(is_sample)));
        &mut self.bytes[start..]
    }

    fn clear(&mut self) {
        self.bytes.clear();
        self.ends.clear();
    }
}

impl Recorder {
    /// What to sample if the user names nothing: `cycles:P`, or `cpu-clock` where there is no core PMU.
    ///
    /// # Errors
    /// If the machine's PMUs cannot be read.
    pub fn default_events(machine: &Machine) -> Result<EventList> {
        machine.compile(if machine.core_pmus().next().is_some() { "cycles:P" } else { "cpu-clock" })
    }

    /// Enables the events, and starts a file with all that is known before the first sample. Symbols need a plan with
    /// [`Sampling::side_band`](crate::Sampling::side_band). `command_line` is for the file's header.
    ///
    /// A file at `path` stays as it is until the first [`flush`](Self::flush), and is then kept as `PATH.old`. A link
    /// is followed, and a device is written to; neither is ever replaced.
    ///
    /// # Errors
    /// If the file cannot be made, or `path` is a pipe.
    pub fn start(mut sampler: Sampler, path: impl AsRef<Path>, command_line: &[String]) -> Result<Recorder> {
        let mut notes = opening_notes(&sampler);
        let events = events::of(&mut sampler)?;
        let features = features::all(sampler.plan(), &events, command_line, &mut notes)?;
        let (destination, file) = Destination::open(path.as_ref())?;

        // Enable before reading /proc, so that no mmap is missed between the two.
        sampler.counters().enable()?;
        let (mut records, mut build_ids) = (Bytes::new(), BuildIds::default());
        events::write_id_index(&mut records, sampler.index());
        events::write_names(&mut records, &events);
        if let Some(side_band) = events.last() {
            let mut existing =
                Existing { side_band, build_ids: &mut build_ids, records: &mut records, time: 0 };
            let samples_kernel = events.iter().any(|event| !event.opened.has(Field::EXCLUDE_KERNEL));
            if samples_kernel && !existing.add_kernel() {
                let message = "the kernel's addresses are hidden from this user (kernel.kptr_restrict), so its \
                               symbols will be missing";
                notes.add(|| Diagnostic::warning(Kind::Permission, message));
            }
            existing.add_processes(sampler.plan().target.tasks());
        }
        let file = DataFile::create(file, Description { events, features }, &records.0)
            .map_err(destination.failure("write to"))?;

        Ok(Recorder {
            sampler,
            traces: TraceFiles::beside(&destination),
            destination,
            file,
            build_ids,
            hidden: HiddenPrograms::default(),
            round: Round::default(),
            samples_written: 0,
            notes: notes.0,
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

    /// Pauses or resumes sampling. A [delayed](crate::Target::delayed) target starts paused.
    ///
    /// # Errors
    /// If the kernel refuses.
    pub fn set_paused(&mut self, is_paused: bool) -> Result<()> {
        self.sampler.counters().set_paused(is_paused)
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
        let written = self.write_round();
        self.hidden.end_round();
        written?;
        self.write_losses()?;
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
            path: self.destination.name.clone(),
            samples: self.samples_written,
            bytes: self.file.data_bytes(),
            tally: self.sampler.tally()?,
            trace_files: self.traces.count(),
            gaps: self.gaps(),
        })
    }

    fn plan(&self) -> &Plan {
        self.sampler.plan()
    }

    fn write_round(&mut self) -> Result<()> {
        self.destination.put_in_place()?;
        let new_ids = self.read_rings()?;
        if !new_ids.is_empty() {
            self.add_reopened_events(&new_ids);
        }
        self.write_what_fits()?;
        let mut outcome = Ok(());
        self.sampler.drain_traces(|tracer, bytes| {
            if outcome.is_ok() {
                outcome = self.traces.write(tracer, bytes);
            }
        })?;
        outcome
    }

    /// Reads all rings into `round`, and returns the ids of any events that were reopened.
    fn read_rings(&mut self) -> Result<Vec<IdEntry>> {
        let follows_tasks = !self.plan().target.is_system();
        self.round.clear();
        let mut keep = |record: Record<'_>| {
            self.round.latest_time = self.round.latest_time.max(record.time().unwrap_or(0));
            let copy = self.round.push(record.bytes(), record.type_() == kind::SAMPLE);
            if record.type_() == kind::MMAP2 {
                self.build_ids.complete(copy);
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

    /// Appends the round. If that fails, as on a full disk, tries ever shorter prefixes of it and returns the error.
    fn write_what_fits(&mut self) -> Result<()> {
        let (mut records, mut outcome) = (self.round.ends.len(), Ok(()));
        while let Some(&(end, samples)) = self.round.ends[..records].last() {
            match self.file.append(&self.round.bytes[..end]) {
                Ok(()) => {
                    self.samples_written += samples;
                    break;
                }
                Err(error) => (outcome, records) = (Err(error), records / 2),
            }
        }
        outcome.map_err(self.destination.failure("write to"))
    }

    /// Records the ids of events on a CPU that has come online, and the processes that started there unseen.
    fn add_reopened_events(&mut self, new_ids: &[IdEntry]) {
        let old = self.file.description();
        let (mut events, mut features) = (old.events.clone(), old.features.clone());
        events::add_ids(&mut events, new_ids);
        features::renew(&mut features, &events);

        let mut records = Bytes::new();
        events::write_id_index(&mut records, new_ids);
        if let Some(side_band) = events.last() {
            // These records must sort after each process's fork, which would replace them with the parent's mappings.
            let time = self.round.latest_time.saturating_add(1);
            Existing { side_band, build_ids: &mut self.build_ids, records: &mut records, time }
                .add_processes(&[]);
        }
        self.file.describe(Description { events, features });
        self.round.push(&records.0, false);
    }

    /// Writes each event's total of lost samples, for `perf report`.
    fn write_losses(&mut self) -> Result<()> {
        let mut records = Bytes::new();
        for (entry, count) in self.sampler.losses()? {
            let events = &self.file.description().events;
            if let Some(event) = events.iter().find(|event| event.id.index() == entry.event()) {
                existing::write_loss(&mut records, event, &entry, count);
            }
        }
        if records.0.is_empty() {
            return Ok(());
        }
        self.file.append(&records.0).map_err(self.destination.failure("write to"))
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

fn opening_notes(sampler: &Sampler) -> Notes {
    let plan = sampler.plan();
    // Members with other CPUs than their leader stay in its group when sampling.
    let matters = |note: &&Diagnostic| note.severity() > Severity::Note && note.kind() != Kind::OtherCpus;
    let mut notes = Notes(plan.events.notes().iter().filter(matters).chain(plan.notes()).cloned().collect());
    notes.0.extend(sampler.note_on_size());
    if plan.events.events().any(|event| event.is_trace()) {
        let message = "the file will lack the metadata that perf needs to decode a hardware trace";
        notes.add(|| Diagnostic::warning(Kind::Unsupported, message));
    }
    notes
}

impl fmt::Debug for Recorder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Recorder").field("path", &self.destination.name).finish_non_exhaustive()
    }
}
