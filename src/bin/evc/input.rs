//! The arguments that choose a machine, which several commands share.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use clap::{Args, ValueHint};
use evc::Machine;

use crate::output::{Outcome, file_failure};

pub fn open(path: &Path) -> Outcome<Box<dyn Read>> {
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
