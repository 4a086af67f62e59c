//! `evc record`

mod file;
mod metrics;
mod refused;

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::process::ExitCode;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use clap::{ArgAction, Args, ValueHint};
use evc::for_command::{ControlRequest, DescriptorLimit, Form, Life, Page, Persona, SampledMetrics};
use evc::{EventList, MetricRequest, Plan, Recorder, Sampler, Sampling};
use file::FileChoice;
pub use file::build_id_cache;
use metrics::RecordMetrics;
use refused::RefusedOptions;
use rustix::stdio::dup2_stdout;

use crate::events::EventChoice;
use crate::input::Tables;
use crate::output::{self, Failure, Outcome, Voice};
use crate::sampling::{SamplingChoice, byte_size};
use crate::signals::Signals;
use crate::switch::SwitchChoice;
use crate::target::{TargetChoice, command_of};

/// The longest that a record waits in its ring.
const FLUSH: Duration = Duration::from_millis(250);

#[derive(Args)]
pub struct Record {
    #[command(flatten)]
    events: EventChoice,
    #[command(flatten)]
    tables: Tables,
    /// The size of each ring buffer, and of each trace's AUX area: pages, or bytes with B, K, M or G [default: 512K,4M,
    /// or what may be locked]
    #[arg(short, long, value_name = "SIZE[,AUX]", value_parser = buffer_sizes)]
    mmap_pages: Option<BufferSizes>,
    /// Sample only user space, whatever the events' modifiers say
    #[arg(long, conflicts_with = "all_kernel")]
    all_user: bool,
    /// Sample only the kernel
    #[arg(long)]
    all_kernel: bool,
    /// End the recording, and the command, after this long
    #[arg(long, value_name = "MILLISECONDS", value_parser = clap::value_parser!(u64).range(1..))]
    timeout: Option<u64>,
    /// Check the options and the events, and record nothing
    #[arg(long)]
    dry_run: bool,
    /// Print each event's attr, as it was opened
    #[arg(short, long, action = ArgAction::Count)]
    verbose: u8,
    /// Refuse to fall back, and fail if a program or a CPU was not sampled
    #[arg(long)]
    strict: bool,
    /// Print nothing but errors
    #[arg(short, long)]
    quiet: bool,
    /// The command to sample, or to sample for as long as it runs
    #[arg(trailing_var_arg = true, value_hint = ValueHint::CommandWithArguments)]
    command: Vec<OsString>,
    #[command(flatten)]
    target: TargetChoice,
    #[command(flatten)]
    switch: SwitchChoice,
    #[command(flatten)]
    sampling: SamplingChoice,
    #[command(flatten)]
    metrics: RecordMetrics,
    #[command(flatten)]
    file: FileChoice,
    #[command(flatten)]
    refused: RefusedOptions,
}

#[derive(Clone, Copy, Default)]
struct BufferSizes {
    ring: Option<usize>,
    aux_area: Option<usize>,
}

fn buffer_sizes(text: &str) -> Result<BufferSizes, &'static str> {
    let size = |text| {
        let bytes = byte_size(text, rustix::param::page_size()).filter(|&bytes| bytes > 0);
        bytes.map(Some).ok_or("write a number of pages, or a size such as 4M")
    };
    Ok(match text.split_once(',') {
        None => BufferSizes { ring: size(text)?, aux_area: None },
        Some(("", area)) => BufferSizes { ring: None, aux_area: size(area)? },
        Some((ring, area)) => BufferSizes { ring: size(ring)?, aux_area: size(area)? },
    })
}

impl Record {
    pub fn run(&self, persona: &Persona) -> Outcome {
        self.refused.check()?;
        if self.quiet {
            output::set_voice(Voice::Quiet);
        }
        if self.dry_run {
            Plan::sampling(
                &self.compile(persona)?.0,
                &self.target.target(true, persona)?,
                &self.sampling_options(),
            )?;
            return Ok(ExitCode::SUCCESS);
        }
        if self.command.is_empty() && !self.target.is_attached() && !self.target.is_system() {
            return Err(Failure::Usage("name a command to sample, or a target: -a, -C, -p or -t".into()));
        }
        let (list, metrics) = self.compile(persona)?;
        let template =
            self.target.with_events(&self.events, &list).target(!self.command.is_empty(), persona)?;
        let (mut switch, mut signals) = (self.switch.open(&list)?, Signals::catch()?);
        let wants_snapshot = signals.catch_snapshot_requests()?;
        let command = self.command.split_first().map(|(program, arguments)| command_of(program, arguments));
        let timeout = self.timeout.map(Duration::from_millis);
        let mut life =
            self.away_from_output(|| Life::prepare(command, timeout, &mut switch, &mut signals))??;
        let target = life.target(&template)?;
        let plan = Plan::sampling(&list, &target, &self.sampling_options())?;
        let plan = if self.strict { plan.strict() } else { plan };
        let _limit = DescriptorLimit::raise_for(&plan);
        let mut recorder = self.start(&plan, metrics)?;

        // Without a delay, the events are enabled already.
        life.start(&mut |request| {
            if self.switch.is_delayed() { self.obey(&mut recorder, request) } else { Ok(true) }
        })?;
        let recorded = self.follow(&mut life, &mut recorder, &wants_snapshot);
        let recorded = recorded.and(recorder.stop().map_err(Failure::from));
        let status = life.finish(persona)?.code;
        if !self.quiet {
            let recording = recorder.summary()?;
            output::report(recording.notes());
            format!("evc record: {recording}").lines().for_each(output::say);
        }
        recorded?;
        Ok(ExitCode::from(status))
    }

    fn sampling_options(&self) -> Sampling {
        let options = self.sampling.options().build_ids(!self.file.no_buildid);
        match self.mmap_pages.unwrap_or_default().aux_area {
            Some(bytes) => options.trace_area(bytes),
            None => options,
        }
    }

    /// The events to sample, and the metrics that they are for.
    fn compile(&self, persona: &Persona) -> Outcome<(EventList, Option<SampledMetrics>)> {
        let mut machine = self.tables.machine(None)?;
        if self.target.is_attached() || self.target.has_cgroups() {
            // Running processes may have other files than evc sees by the same names.
            machine = machine.deferring_uprobes();
        }
        let inputs = self.events.read()?;
        if let Some(request) = self.metrics.request() {
            let request = self.at_level(request, MetricRequest::in_user_space, MetricRequest::in_kernel);
            let metrics =
                SampledMetrics::compile(&machine, inputs, &request, &self.target.target(true, persona)?)?;
            output::report(metrics.notes());
            return Ok((metrics.events().clone(), Some(metrics)));
        }
        let machine = if self.strict { machine } else { machine.assuming_core_pmu() };
        let list = if inputs.is_empty() {
            Recorder::default_events(&machine)?
        } else {
            machine.compile_inputs(inputs)?
        };
        Ok((self.at_level(list, EventList::in_user_space, EventList::in_kernel), None))
    }

    /// Applies `--all-user` or `--all-kernel`.
    fn at_level<T>(&self, events: T, in_user_space: fn(T) -> T, in_kernel: fn(T) -> T) -> T {
        match (self.all_user, self.all_kernel) {
            (true, _) => in_user_space(events),
            (_, true) => in_kernel(events),
            _ => events,
        }
    }

    /// If the recording goes to standard output, a command that `fork` makes writes to standard
    /// error instead, and not into the recording.
    fn away_from_output<T>(&self, fork: impl FnOnce() -> T) -> io::Result<T> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let (own, output) = (stdout.metadata()?, fs::metadata(&self.file.output));
        let is_same_file = own.is_file()
            && output.is_ok_and(|output| (output.dev(), output.ino()) == (own.dev(), own.ino()));
        if !is_same_file && !self.file.is_piped() {
            return Ok(fork());
        }
        dup2_stdout(io::stderr())?;
        let forked = fork();
        dup2_stdout(stdout)?;
        Ok(forked)
    }

    fn start(&self, plan: &Plan, metrics: Option<SampledMetrics>) -> Outcome<Recorder> {
        let sampler = match self.mmap_pages.unwrap_or_default().ring {
            Some(bytes) => Sampler::with_size(plan.open()?, bytes)?,
            None => Sampler::new(plan.open()?)?,
        };
        if self.verbose > 0 && !self.quiet {
            // There is nowhere to report a failure to write to standard error.
            let _ = Page::plan(sampler.plan()).write(&mut io::stderr().lock(), Form::Verbose);
            sampler
                .plan()
                .address_filter()?
                .iter()
                .for_each(|filter| output::say(format!("address filter: {filter}")));
        }
        let words: Vec<String> =
            std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        let mut options = self.file.options();
        options.extras.metrics = metrics;
        let recorder = Recorder::start_with(sampler, &self.file.output, &words, &options)?;
        output::report(recorder.notes());
        Ok(recorder)
    }

    /// Carries out a control request, and returns whether it is one that `record` knows.
    fn obey(&self, recorder: &mut Recorder, request: &ControlRequest) -> Result<bool, evc::Error> {
        match request {
            ControlRequest::Enable => recorder.set_paused(false)?,
            ControlRequest::Disable => recorder.set_paused(true)?,
            ControlRequest::Stop => {}
            ControlRequest::Other(line) if line == "snapshot" && self.sampling.snapshot.is_some() => {
                recorder.snapshot()?
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    /// Writes records until the run is over.
    fn follow(
        &self,
        life: &mut Life<'_>,
        recorder: &mut Recorder,
        wants_snapshot: &AtomicBool,
    ) -> Outcome<()> {
        recorder.flush()?;
        loop {
            // This takes the signal's wakeup, so the request is looked at afterwards.
            let is_over = life.is_over();
            let is_last_snapshot = is_over && self.sampling.snapshot.is_some_and(|snapshot| snapshot.at_end);
            if wants_snapshot.swap(false, Ordering::SeqCst) || is_last_snapshot {
                recorder.snapshot()?;
            }
            if is_over {
                return Ok(());
            } else if recorder.is_full() {
                output::remark("the recording ends, because it has reached --max-size");
                life.stop();
                return Ok(());
            }
            life.wait(recorder.poll_descriptors(), FLUSH);
            life.serve(&mut |request| self.obey(recorder, request))?;
            if !wants_snapshot.load(Ordering::SeqCst) {
                recorder.flush()?;
            }
        }
    }
}
