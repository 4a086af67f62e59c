//! `evc record`

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, FromArgMatches, ValueHint};
use evc::for_command::{ControlRequest, DescriptorLimit, Life, Persona};
use evc::{EventList, Plan, Recorder, Sampler};
use rustix::stdio::dup2_stdout;

use crate::events::EventChoice;
use crate::input::Tables;
use crate::output::{self, Failure, Outcome, Voice};
use crate::sampling::SamplingChoice;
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
    /// The file to write; one that exists is kept as FILE.old
    #[arg(short, long, value_name = "FILE", default_value = "perf.data", value_hint = ValueHint::FilePath)]
    output: PathBuf,
    /// The size of each ring buffer: pages, or bytes with B, K, M or G [default: 512K, or what may be locked]
    #[arg(short, long, value_name = "SIZE", value_parser = ring_size)]
    mmap_pages: Option<usize>,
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
}

fn ring_size(text: &str) -> Result<usize, &'static str> {
    let (digits, suffix) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let unit = match &*suffix.to_ascii_uppercase() {
        "" => Some(rustix::param::page_size()),
        "B" => Some(1),
        "K" => Some(1 << 10),
        "M" => Some(1 << 20),
        "G" => Some(1 << 30),
        _ => None,
    };
    let bytes = digits.parse::<usize>().ok().zip(unit).and_then(|(count, unit)| count.checked_mul(unit));
    bytes.filter(|&bytes| bytes > 0).ok_or("write a number of pages, or a size such as 4M")
}

impl Record {
    pub fn run(&self, persona: &Persona) -> Outcome {
        self.with_aux_size().as_ref().unwrap_or(self).record(persona)
    }

    fn record(&self, persona: &Persona) -> Outcome {
        if self.command.is_empty() && !self.target.is_attached() && !self.target.is_system() {
            return Err(Failure::Usage("name a command to sample, or a target: -a, -C, -p or -t".into()));
        }
        if self.output == Path::new("-") {
            return Err(Failure::Usage("evc record writes a file, and cannot write to a pipe".into()));
        }
        if self.quiet {
            output::set_voice(Voice::Quiet);
        }
        let list = self.compile()?;
        let template =
            self.target.with_events(&self.events, &list).target(!self.command.is_empty(), persona)?;
        let (mut switch, mut signals) = (self.switch.open(&list)?, Signals::catch()?);
        let command = self.command.split_first().map(|(program, arguments)| command_of(program, arguments));
        let mut life =
            self.away_from_output(|| Life::prepare(command, None, &mut switch, &mut signals))??;
        let target = life.target(&template)?;
        let plan = Plan::sampling(&list, &target, &self.sampling.options())?;
        let plan = if self.strict { plan.strict() } else { plan };
        let _limit = DescriptorLimit::raise_for(&plan);
        let mut recorder = self.start(&plan)?;

        // Without a delay, the events are enabled already.
        life.start(&mut |request| {
            if self.switch.is_delayed() { obey(&mut recorder, request) } else { Ok(true) }
        })?;
        let recorded = follow(&mut life, &mut recorder);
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

    /// `--aux-sample` may stand without a size, so in `--aux-sample 8192` the size is at first taken for the command.
    fn with_aux_size(&self) -> Option<Record> {
        self.command.first()?.to_str()?.parse::<u32>().ok()?;
        let mut words: Vec<OsString> = std::env::args_os().skip(1).collect();
        let option =
            words.len().checked_sub(self.command.len() + 1).filter(|&at| words[at] == "--aux-sample")?;
        let size = words.remove(option + 1);
        words[option].extend(["=".into(), size]);
        let matches = Record::augment_args(clap::Command::new("record")).get_matches_from(words);
        Record::from_arg_matches(&matches).ok()
    }

    fn compile(&self) -> Outcome<EventList> {
        let machine = self.tables.machine(None)?;
        let machine = if self.strict { machine } else { machine.assuming_core_pmu() };
        let inputs = self.events.read()?;
        Ok(if inputs.is_empty() {
            Recorder::default_events(&machine)?
        } else {
            machine.compile_inputs(inputs)?
        })
    }

    /// If the recording goes to the file that is standard output, a command that `fork` makes writes to standard
    /// error instead, and not into the recording.
    fn away_from_output<T>(&self, fork: impl FnOnce() -> T) -> io::Result<T> {
        let stdout = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        let (own, output) = (stdout.metadata()?, fs::metadata(&self.output));
        if !own.is_file()
            || !output.is_ok_and(|output| (output.dev(), output.ino()) == (own.dev(), own.ino()))
        {
            return Ok(fork());
        }
        dup2_stdout(io::stderr())?;
        let forked = fork();
        dup2_stdout(stdout)?;
        Ok(forked)
    }

    fn start(&self, plan: &Plan) -> Outcome<Recorder> {
        let sampler = match self.mmap_pages {
            Some(bytes) => Sampler::with_size(plan.open()?, bytes)?,
            None => Sampler::new(plan.open()?)?,
        };
        let words: Vec<String> =
            std::env::args_os().map(|word| word.to_string_lossy().into_owned()).collect();
        let recorder = Recorder::start(sampler, &self.output, &words)?;
        output::report(recorder.notes());
        Ok(recorder)
    }
}

/// Carries out a control request, and returns whether it is one that `record` knows.
fn obey(recorder: &mut Recorder, request: &ControlRequest) -> Result<bool, evc::Error> {
    match request {
        ControlRequest::Enable => recorder.set_paused(false)?,
        ControlRequest::Disable => recorder.set_paused(true)?,
        ControlRequest::Stop => {}
        _ => return Ok(false),
    }
    Ok(true)
}

/// Writes records until the run is over.
fn follow(life: &mut Life<'_>, recorder: &mut Recorder) -> Outcome<()> {
    recorder.flush()?;
    while !life.is_over() {
        life.wait(recorder.poll_descriptors(), FLUSH);
        life.serve(&mut |request| obey(recorder, request))?;
        recorder.flush()?;
    }
    Ok(())
}
