//! The arguments that choose a machine and give the events, which several commands share.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use evc::{EventList, Machine};

use crate::output::{Outcome, file_failure};

fn open(path: &Path) -> Outcome<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(file_failure("open", path))?))
}

#[derive(Args)]
pub struct Tables {
    /// Add vendor events from JSON in perf's pmu-events format [env: EVC_EVENTS_DIR]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    events_dir: Option<PathBuf>,
}

impl Tables {
    /// A model by its name, else a snapshot by its path; with neither, this machine.
    pub fn machine(&self, name: Option<&Path>) -> Outcome<Machine> {
        let is_file = |path: &Path| {
            path.is_file() || path == Path::new("-") || path.to_string_lossy().contains(['/', '.'])
        };
        let machine = match name {
            None => Machine::live()?,
            Some(name) => match Machine::model(&name.to_string_lossy()) {
                Err(_) if is_file(name) => Machine::from_snapshot(open(name)?)?,
                model => model?,
            },
        };
        // The live machine has read the variable itself.
        let variable =
            || std::env::var_os("EVC_EVENTS_DIR").filter(|folder| !folder.is_empty() && name.is_some());
        match self.events_dir.clone().or_else(|| variable().map(PathBuf::from)) {
            Some(folder) => Ok(machine.with_events_dir(folder)?),
            None => Ok(machine),
        }
    }
}

#[derive(Args)]
pub struct MachineChoice {
    /// A snapshot file, or a model: alderlake, amdzen4, biglittle, cascadelakex, lunarlake, neoverse-n1, sapphirerapids
    #[arg(long, value_name = "FILE|NAME", value_hint = ValueHint::FilePath)]
    machine: Option<PathBuf>,
    #[command(flatten)]
    tables: Tables,
}

impl MachineChoice {
    pub fn load(&self) -> Outcome<Machine> {
        self.tables.machine(self.machine.as_deref())
    }
}

/// Events as the user gave them.
pub enum Text<'a> {
    Expressions(Vec<&'a String>),
    File(Vec<u8>),
}

impl<'a> Text<'a> {
    pub fn new(expressions: Vec<&'a String>, file: Option<&Path>) -> Outcome<Self> {
        let Some(path) = file else { return Ok(Text::Expressions(expressions)) };
        let mut bytes = Vec::new();
        // Enough to be past the library's limit in any encoding, which it then reports.
        open(path)?.take(32 << 20).read_to_end(&mut bytes).map_err(file_failure("read", path))?;
        Ok(Text::File(bytes))
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Text::Expressions(expressions) if expressions.is_empty())
    }

    pub fn compile(&self, machine: &Machine) -> Result<EventList, evc::Error> {
        match self {
            Text::Expressions(expressions) => machine.compile_all(expressions),
            Text::File(bytes) => machine.compile_file(&bytes[..]),
        }
    }
}

// For commands whose operands are events. A doc comment here would become their description.
#[derive(Args)]
#[group(required = true, multiple = true)]
pub struct Events {
    /// Events in perf's syntax, such as '{cycles,instructions}:u'
    #[arg(value_name = "EVENTS")]
    expressions: Vec<String>,
    /// The same, as perf takes them
    #[arg(short, long = "event", value_name = "EVENTS")]
    events: Vec<String>,
    /// Read the events from a file, or - for standard input: one or more a line, # for comments
    #[arg(short, long, value_hint = ValueHint::FilePath, conflicts_with_all = ["expressions", "events"])]
    file: Option<PathBuf>,
}

impl Events {
    pub fn read(&self) -> Outcome<Text<'_>> {
        Text::new(self.events.iter().chain(&self.expressions).collect(), self.file.as_deref())
    }
}
