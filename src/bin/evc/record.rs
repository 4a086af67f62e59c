//! `evc record`

mod bytes;
mod existing;
mod features;
mod file;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, ValueHint};
use evc::{Kind, Plan, Sampler, Tally};
use existing::Existing;
use file::DataFile;

use crate::input::{Tables, Text};
use crate::output::{self, Failure, Outcome, file_failure};
use crate::run::{DescriptorLimit, Run, Signals};
use crate::target::{SamplingChoice, TargetChoice};

/// The longest that a record waits in its ring.
const FLUSH: Duration = Duration::from_millis(250);

const SAMPLE_TIME: u64 = 1 << 2;

#[derive(Args)]
pub struct Record {
    /// Events in perf's syntax; may be repeated [default: cycles:P, or cpu-clock where there is no core PMU]
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
    /// Read the events from a file: one or more a line, # for comments
    #[arg(short, long, value_hint = ValueHint::FilePath, conflicts_with = "events")]
    file: Option<PathBuf>,
    #[command(flatten)]
    tables: Tables,
    /// The file to write; one that exists is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// The size of each ring buffer: pages, or bytes with B, K, M or G
    #[arg(short, long, value_name = "SIZE", default_value = "512K", value_parser = ring_size)]
    mmap_pages: usize,
    /// Refuse to fall back
    #[arg(long)]
    strict: bool,
    /// The command to sample, or to sample for as long as it runs
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    target: TargetChoice,
    #[command(flatten)]
    sampling: SamplingChoice,
}

fn page_size() -> usize {
    nix::unistd::sysconf(nix::unistd::SysconfVar::PAGE_SIZE).ok().flatten().map_or(4096, |size| size as usize)
}

fn ring_size(text: &str) -> Result<usize, &'static str> {
    let units = [('B', 1), ('K', 1 << 10), ('M', 1 << 20), ('G', 1 << 30)];
    let with_unit = units
        .into_iter()
        .find_map(|(letter, unit)| Some((text.strip_suffix([letter, letter.to_ascii_lowercase()])?, unit)));
    let (number, unit) = with_unit.unwrap_or((text, page_size()));
    number
        .parse::<usize>()
        .ok()
        .filter(|&count| count > 0)
        .and_then(|count| count.checked_mul(unit))
        .ok_or("write a number of pages, or a size such as 4M")
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

fn keep_old(path: &Path) -> io::Result<()> {
    if path.is_file() { fs::rename(path, with_suffix(path, ".old")) } else { Ok(()) }
}

/// Where records go.
struct Sink<'a> {
    path: &'a Path,
    file: DataFile,
    existing: Existing,
    /// The hardware trace of each tracer on each CPU, as it came.
    traces: BTreeMap<(usize, u32), File>,
    pending: Vec<u8>,
    /// Samples that are in the file.
    samples: u64,
}

impl Sink<'_> {
    /// Lets a reader say how much is missing.
    fn note_losses(&mut self, lost: u64) -> Outcome<()> {
        if lost == 0 {
            return Ok(());
        }
        self.existing.lost_samples(lost);
        self.file.append(&self.existing.records).map_err(file_failure("write to", self.path))
    }

    fn flush(&mut self, sampler: &mut Sampler, is_last: bool) -> Outcome<()> {
        // Where each record ends, and how many samples there are up to there.
        let (mut ends, mut samples) = (Vec::new(), 0);
        self.pending.clear();
        let mut keep = |record: evc::Record<'_>| {
            samples += u64::from(record.sample().is_some());
            self.pending.extend_from_slice(record.bytes());
            ends.push((self.pending.len(), samples));
        };
        sampler.drain(&mut keep)?;
        if is_last {
            sampler.drain_overwritten(&mut keep)?;
        }
        // If the disk has no room for all of them, it may have for half.
        let (mut count, mut failure) = (ends.len(), None);
        while let Some(&(end, samples)) = ends[..count].last() {
            match self.file.append(&self.pending[..end]) {
                Ok(()) => (self.samples, count) = (self.samples + samples, 0),
                Err(error) => (failure, count) = (Some(error), count / 2),
            }
        }
        failure.map_or(Ok(()), Err).map_err(file_failure("write to", self.path))?;

        let mut outcome = Ok(());
        sampler.drain_traces(|entry, bytes| {
            let path = with_suffix(self.path, &format!(".trace{}.cpu{}", entry.event(), entry.cpu()));
            let file = match self.traces.entry((entry.event(), entry.cpu())) {
                Entry::Occupied(known) => Ok(known.into_mut()),
                Entry::Vacant(new) => keep_old(&path)
                    .and_then(|()| {
                        File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)
                    })
                    .map(|file| new.insert(file)),
            };
            if let Err(error) = file.and_then(|file| file.write_all(bytes)) {
                outcome = Err(file_failure("write to", &path)(error));
            }
        })?;
        outcome
    }
}

impl Record {
    pub fn run(&self) -> Outcome {
        if self.command.is_empty() && !self.target.is_attached() && !self.target.is_system() {
            return Err(Failure::Usage("name a command to sample, or a target: -a, -C, -p or -t".into()));
        }
        if self.output == Path::new("-") {
            return Err(Failure::Usage("evc record writes a file, and cannot write to a pipe".into()));
        }
        let machine = self.tables.machine(None)?;
        let list =
            match &self.file {
                None if self.events.is_empty() => machine
                    .compile(if machine.core_pmus().next().is_some() { "cycles:P" } else { "cpu-clock" })?,
                file => Text::new(self.events.iter().collect(), file.as_deref())?.compile(&machine)?,
            };
        let signals = Signals::catch()?;
        let mut run = Run::prepare(&signals, &self.command, self.target.ids(), None)?;
        let plan = Plan::sampling(&list, &self.target.target(run.command_id())?, &self.sampling.options())?;
        let plan = if self.strict { plan.strict() } else { plan };
        let _limit = DescriptorLimit::raise_for(&plan);
        let mut sampler = Sampler::with_size(plan.open()?, self.mmap_pages)?;
        output::report_warnings(list.notes().iter().filter(|note| note.kind() != Kind::OtherCpus));
        output::report(sampler.plan().notes());
        if list.events().any(|event| event.is_trace()) {
            output::say(
                "warning: the file will lack the metadata that perf needs to decode a hardware trace",
            );
        }

        let mut sink = self.create(&mut sampler)?;
        // What is there stays until the command is known to run.
        let started =
            run.start().and_then(|()| self.replace_old().map_err(file_failure("replace", &self.output)));
        if started.is_err() && self.draft() != self.output {
            let _ = fs::remove_file(self.draft());
        }
        started?;
        let recorded = (|| {
            while !run.is_over() {
                run.wait(sampler.poll_descriptors(), FLUSH);
                sampler.wait(Duration::ZERO)?;
                sink.flush(&mut sampler, false)?;
            }
            sampler.counters().disable()?;
            sink.flush(&mut sampler, true)?;
            sink.note_losses(sampler.tally()?.lost)
        })();
        let status = run.finish()?;
        self.summarise(&sink, &sampler.tally()?);
        recorded.map(|()| ExitCode::from(status))
    }

    /// Where the file is begun. A device is written to as it is.
    fn draft(&self) -> PathBuf {
        let is_device = self.output.exists() && !self.output.is_file();
        if is_device {
            self.output.clone()
        } else {
            with_suffix(&self.output, &format!(".{}.new", std::process::id()))
        }
    }

    fn replace_old(&self) -> io::Result<()> {
        if self.draft() == self.output {
            Ok(())
        } else {
            keep_old(&self.output).and_then(|()| fs::rename(self.draft(), &self.output))
        }
    }

    /// Enables the events, and starts the file with all that is known before the first sample.
    fn create(&self, sampler: &mut Sampler) -> Outcome<Sink<'_>> {
        let events = file::describe(sampler);
        let features = features::all(sampler, &events)?;
        let mut file = DataFile::create(&self.draft(), &events, features)
            .map_err(file_failure("create", &self.output))?;

        // Enabled first, so that no mapping falls between the look at /proc and the kernel's own reports.
        sampler.counters().enable()?;
        let any_call =
            |field, value| sampler.plan().calls().iter().any(|call| call.attr().get(field) == Some(value));
        let side_band = sampler.index().last().map_or(0, evc::IdEntry::id);
        let sample_type = sampler.plan().calls().last().and_then(|call| call.attr().get("sample_type"));
        let with_time = sample_type.is_some_and(|fields| fields & SAMPLE_TIME != 0);
        let mut existing = Existing {
            id: side_band,
            with_time,
            with_data: any_call("mmap_data", 1),
            records: file::id_index(sampler),
        };
        if any_call("exclude_kernel", 0) && !existing.kernel() {
            output::say(
                "warning: the kernel's addresses are hidden from this user (kernel.kptr_restrict), so its symbols will be missing",
            );
        }
        match sampler.plan().target().tasks() {
            [] => existing.all_processes(),
            threads => existing.processes_of(threads),
        }
        file.append(&std::mem::take(&mut existing.records)).map_err(|error| {
            if self.draft() != self.output {
                let _ = fs::remove_file(self.draft());
            }
            file_failure("write to", &self.output)(error)
        })?;
        Ok(Sink {
            path: &self.output,
            file,
            existing,
            traces: BTreeMap::new(),
            pending: Vec::new(),
            samples: 0,
        })
    }

    fn summarise(&self, sink: &Sink<'_>, tally: &Tally) {
        let unwritten = tally.samples.iter().sum::<u64>().saturating_sub(sink.samples);
        let megabytes = sink.file.data_bytes() as f64 / 1e6;
        output::say(format!(
            "evc record: {} samples ({megabytes:.3} MB) in {}, {} lost",
            sink.samples,
            self.output.display(),
            tally.lost + unwritten
        ));
        let troubles = [
            (tally.lost, "records were dropped by the kernel; use a larger -m or a lower rate"),
            (unwritten, "samples could not be written"),
            (
                tally.throttled,
                "times the kernel paused an event for interrupting too often; use a lower rate",
            ),
            (tally.past_limit, "samples past an `nr` term were left out"),
            (tally.overwritten, "rings of `overwrite` events went round, and gave only their latest samples"),
            (tally.unattributed, "records had an unknown id"),
            (tally.unreadable_bytes, "bytes of the ring buffers were no whole record"),
            (tally.trace_gaps, "gaps are in the hardware trace; use a larger -m"),
            (sink.traces.len() as u64, "files beside it hold the raw hardware trace"),
        ];
        for (count, words) in troubles.into_iter().filter(|&(count, _)| count > 0) {
            output::say(format!("  {count} {words}"));
        }
    }
}
