//! `evc report`

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum, ValueHint};
use evc::for_command::{GroupBy, Profile, ProfileForm, ReadOptions};
use indicatif::{ProgressBar, ProgressStyle};

use crate::output::{self, Failure, Outcome};
use crate::record::build_id_cache;

/// A file that is read sooner than this shows no progress.
const PATIENCE: Duration = Duration::from_millis(200);

#[derive(Args)]
pub struct Report {
    /// The recording, from evc or from perf; - is standard input
    #[arg(short, long, value_name = "FILE", default_value = "perf.data", value_hint = ValueHint::FilePath)]
    input: PathBuf,
    /// What a row stands for; several make a row of each combination [default: function]
    #[arg(
        short,
        long,
        visible_alias = "by",
        value_name = "KEYS",
        value_delimiter = ',',
        conflicts_with = "folded"
    )]
    sort: Vec<Key>,
    /// Show only this event of the recording
    #[arg(short, long, value_name = "NAME")]
    event: Option<String>,
    /// The most rows of each table, or 0 for all; JSON and stacks are always whole
    #[arg(long, value_name = "ROWS", default_value_t = 25)]
    limit: usize,
    /// Print each call stack with its count, for a flame graph
    #[arg(long, conflicts_with = "json")]
    folded: bool,
    /// Print JSON
    #[arg(long)]
    pub json: bool,
    /// Accepted for perf's users; it changes nothing
    #[arg(long, hide = true)]
    stdio: bool,
}

// The aliases are perf's words.
#[derive(Clone, Copy, ValueEnum)]
enum Key {
    #[value(aliases = ["sym", "symbol"])]
    Function,
    #[value(alias = "comm")]
    Command,
    #[value(alias = "dso")]
    Library,
    #[value(alias = "srcline")]
    Line,
}

impl Report {
    pub fn run(&self) -> Outcome {
        let (file, name) = self.open()?;
        let (bar, start) = (progress_bar(&file), Instant::now());
        let profile = Profile::read(file, &name, &self.options(), |done, length| {
            if start.elapsed() > PATIENCE {
                length.inspect(|&length| bar.set_length(length));
                bar.set_position(done);
            }
        });
        bar.finish_and_clear();
        let profile = profile?;

        let form = match self.limit {
            _ if self.json => ProfileForm::Json,
            _ if self.folded => ProfileForm::Folded,
            0 => ProfileForm::Text(usize::MAX),
            rows => ProfileForm::Text(rows),
        };
        if !self.json {
            output::report(profile.notes());
        }
        let mut out = output::stdout();
        profile.write(&mut out, form)?;
        out.flush()?;
        Ok(ExitCode::SUCCESS)
    }

    /// The recording, and what to call it.
    fn open(&self) -> Outcome<(File, String)> {
        if self.input != Path::new("-") {
            let file = File::open(&self.input).map_err(output::file_failure("read", &self.input))?;
            return Ok((file, self.input.to_string_lossy().into_owned()));
        } else if io::stdin().is_terminal() {
            return Err(Failure::Usage(
                "standard input is a terminal; pipe `evc record -o -` into it".into(),
            ));
        }
        let stdin =
            io::stdin().as_fd().try_clone_to_owned().map_err(output::file_failure("read", &self.input))?;
        Ok((stdin.into(), "standard input".into()))
    }

    fn options(&self) -> ReadOptions {
        let group_by = |key: &Key| match key {
            Key::Function => GroupBy::Function,
            Key::Command => GroupBy::Command,
            Key::Library => GroupBy::Library,
            Key::Line => GroupBy::Line,
        };
        ReadOptions {
            group_by: self.sort.iter().map(group_by).collect(),
            event: self.event.clone(),
            gathers_stacks: self.folded,
            build_id_cache: build_id_cache(),
        }
    }
}

/// It is drawn only on a terminal. A pipe has no length to draw a bar of.
fn progress_bar(file: &File) -> ProgressBar {
    let has_length = file.metadata().is_ok_and(|own| own.is_file());
    let template = if has_length { "reading {bytes} {wide_bar} {percent}%" } else { "reading {bytes}" };
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    ProgressBar::no_length().with_style(style)
}
