//! The arguments that choose a machine, which several commands share.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Once;

use clap::{Args, ValueHint};
use evc::Machine;

use crate::output::{self, Outcome, file_failure};

pub fn open(path: &Path) -> Outcome<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    Ok(Box::new(File::open(path).map_err(file_failure("open", path))?))
}

#[derive(Args)]
pub struct Tables {
    /// Add vendor events from JSON in perf's pmu-events format; may be repeated [env: EVC_EVENTS_DIR]
    #[arg(long, value_name = "DIR", value_hint = ValueHint::DirPath)]
    events_dir: Vec<PathBuf>,
}

/// A model or a derived machine by its name, or a snapshot by its path.
fn stored_machine(name: &Path) -> Outcome<Machine> {
    let text = name.to_string_lossy();
    // A snapshot that is named after its CPU wins over the derived machine, and not over a model.
    let is_model = Machine::models().any(|model| model.eq_ignore_ascii_case(&text));
    let is_file = name.is_file() || name == Path::new("-") || text.contains(['/', '.']);
    Ok(if is_file && !is_model { Machine::from_snapshot(open(name)?)? } else { Machine::model(&text)? })
}

fn warn_of_ignored_cpuid(machine: &Machine) {
    static WARNED: Once = Once::new();
    let given = std::env::var("PERF_CPUID").unwrap_or_default();
    if !given.is_empty() && machine.cpuid() != Some(&given) {
        let warning =
            format!("warning: --machine ignores PERF_CPUID; for that CPU, write `--machine {given}`");
        WARNED.call_once(|| output::remark(warning));
    }
}

impl Tables {
    /// The options that name these directories again.
    pub fn words(&self) -> impl Iterator<Item = OsString> {
        self.events_dir.iter().flat_map(|folder| ["--events-dir".into(), folder.into()])
    }

    /// The machine that `--machine` names, or else this one.
    pub fn machine(&self, name: Option<&Path>) -> Outcome<Machine> {
        let machine = match name {
            None => Machine::live()?,
            Some(name) => stored_machine(name).inspect(warn_of_ignored_cpuid)?,
        };
        // The live machine has read the variable itself.
        let variable =
            std::env::var_os("EVC_EVENTS_DIR").filter(|folder| !folder.is_empty() && name.is_some());
        let mut folders: Vec<&Path> = self.events_dir.iter().map(PathBuf::as_path).collect();
        if folders.is_empty() {
            folders.extend(variable.as_deref().map(Path::new));
        }
        Ok(if folders.is_empty() { machine } else { machine.with_events_dirs(&folders)? })
    }
}

#[derive(Args)]
pub struct MachineChoice {
    /// A snapshot file, or a CPU's name or id, such as sapphirerapids, amdzen5 or graviton4; see `evc list machines`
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
