//! The file of a saved comparison. Later releases must open every version of it.

use std::io::Read;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::comparison::Comparison;
use super::samples::{CommandSamples, Observation, Samples};
use crate::backend::count::reading::State;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::{text, whole_file};
use crate::machine::Machine;

const FORMAT: &str = "evc comparison";
const VERSION: u32 = 1;

/// The machine that a comparison is from.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Origin {
    arch: String,
    /// The CPU's name in `/proc/cpuinfo`, where that has one.
    cpu: Option<String>,
    cpuid: Option<String>,
    cpus: usize,
    kernel: Option<String>,
}

impl Origin {
    pub(super) fn of(machine: &Machine) -> Result<Origin> {
        let source = &machine.platform().source;
        let cpuinfo = source.text("proc/cpuinfo").unwrap_or_default();
        let name = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(':'));
        Ok(Origin {
            arch: machine.arch().to_owned(),
            cpu: name.map(|(_, name)| name.trim().to_owned()),
            cpuid: machine.cpuid().map(str::to_owned),
            cpus: machine.online_cpus()?.len(),
            kernel: source.text("proc/sys/kernel/osrelease"),
        })
    }

    pub(super) fn has_same_cpu(&self, other: &Origin) -> bool {
        (&self.arch, &self.cpu, &self.cpuid) == (&other.arch, &other.cpu, &other.cpuid)
    }

    pub(super) fn describe_cpu(&self) -> String {
        let id = self.cpuid.as_ref().unwrap_or(&self.arch);
        quote(&self.cpu.as_ref().map_or(id.clone(), |name| format!("{name} ({id})")))
    }
}

#[derive(Serialize, Deserialize)]
struct SavedComparison {
    #[serde(default)]
    format: String,
    version: u32,
    machine: Origin,
    commands: Vec<SavedCommand>,
}

/// A command, as both the file and `--json` have it.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedCommand {
    command: String,
    statuses: Vec<u8>,
    measures: Vec<SavedSamples>,
}

#[derive(Serialize, Deserialize)]
struct SavedSamples {
    measure: String,
    measured_as: String,
    unit: String,
    resolution: f64,
    state: String,
    #[serde(flatten)]
    summary: SamplesSummary,
    values: Vec<Option<f64>>,
}

/// For other readers of the file. evc works these out again from the values.
#[derive(Serialize, Deserialize)]
struct SamplesSummary {
    mean: Option<f64>,
    standard_deviation: Option<f64>,
    min: Option<f64>,
    max: Option<f64>,
}

impl SavedCommand {
    pub(crate) fn of(command: &CommandSamples) -> SavedCommand {
        let saved = |samples: &Samples| SavedSamples {
            measure: samples.name.clone(),
            measured_as: samples.measured_as.clone(),
            unit: samples.unit.clone(),
            resolution: samples.resolution,
            state: samples.state().as_str().to_owned(),
            summary: SamplesSummary {
                mean: samples.mean(),
                standard_deviation: samples.standard_deviation(),
                min: samples.min(),
                max: samples.max(),
            },
            values: samples.values().collect(),
        };
        let measures = command.measures.iter().map(saved).collect();
        SavedCommand { command: command.name.clone(), statuses: command.statuses.clone(), measures }
    }

    fn restored(self) -> std::result::Result<CommandSamples, String> {
        const STATES: [State; 5] =
            [State::Exact, State::Estimated, State::Partial, State::NeverScheduled, State::Unsupported];
        let restored = |saved: SavedSamples| {
            let state = STATES.into_iter().find(|state| state.as_str() == saved.state);
            let state = state.ok_or_else(|| format!("{} is no state", quote(&saved.state)))?;
            if saved.values.len() != self.statuses.len() {
                return Err(format!("{} does not have a value for each run", quote(&saved.measure)));
            }
            let observations = saved.values.iter().map(|&value| Observation { value, state }).collect();
            let SavedSamples { measure: name, measured_as, unit, resolution, .. } = saved;
            Ok(Samples { name, measured_as, unit, resolution, observations })
        };
        let measures = self.measures.into_iter().map(restored).collect::<std::result::Result<_, _>>()?;
        Ok(CommandSamples { name: self.command, measures, statuses: self.statuses })
    }
}

impl Comparison {
    /// Writes its runs and its machine to `path`, whole or not at all, for [`load`](Self::load) to read.
    ///
    /// # Errors
    /// If the file cannot be written. One that was there is then unchanged.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<()> {
        let commands = self.commands.iter().map(SavedCommand::of).collect();
        let saved = SavedComparison {
            format: FORMAT.into(),
            version: VERSION,
            machine: self.origin.clone(),
            commands,
        };
        let written = serde_json::to_string_pretty(&saved).map_err(std::io::Error::other);
        written.and_then(|text| whole_file::replace_durably(path.as_ref(), (text + "\n").as_bytes())).map_err(
            |error| {
                Error::error(Kind::File, format!("cannot save to {}: {error}", path.as_ref().display()))
                    .caused_by(&error)
            },
        )
    }

    /// Reads what [`save`](Self::save) wrote, or what `evc compare --json` printed, to compare others
    /// [`against`](Self::against).
    ///
    /// # Errors
    /// If it is no saved comparison, or is from a later release.
    pub fn load(reader: impl Read) -> Result<Comparison> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }
        let refusal = |problem: &dyn std::fmt::Display| {
            Error::error(Kind::File, format!("this is no saved comparison: {problem}"))
                .with_help("`evc compare --save FILE` writes one")
        };
        let text = text::decode(reader).map_err(|error| refusal(&error))?;
        let Header { version } = serde_json::from_str(&text).map_err(|error| refusal(&error))?;
        if version != VERSION {
            let message =
                format!("this comparison has format version {version}, and this evc reads version {VERSION}");
            return Err(
                Error::error(Kind::File, message).with_help("use the evc that saved it, or a later one")
            );
        }
        let saved: SavedComparison = serde_json::from_str(&text).map_err(|error| refusal(&error))?;
        if saved.commands.is_empty() {
            return Err(refusal(&"it has no command"));
        }
        let commands =
            saved.commands.into_iter().map(SavedCommand::restored).collect::<std::result::Result<_, _>>();
        Ok(Comparison::new(saved.machine, commands.map_err(|problem| refusal(&problem))?, Vec::new()))
    }
}
