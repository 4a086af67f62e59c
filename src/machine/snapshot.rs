//! Machines as JSON, and the built-in models. `docs/machines.md` describes the format.

use std::collections::BTreeMap;
use std::io::Read;

use serde::{Deserialize, Serialize};

use super::source::{CPUS, DEVICES, FileSource, NODES, StoredFiles, TRACING, pmu_path};
use super::{Machine, MachineOptions, Platform, derived};
use crate::base::diagnostic::words::{all, nearest, quote};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result, Severity};
use crate::base::text;

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Snapshot {
    #[serde(default = "first_version")]
    version: u32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    model: bool,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    description: String,
    arch: String,
    cpuid: Option<String>,
    files: BTreeMap<String, String>,
}

fn first_version() -> u32 {
    1
}

struct ModelMachine {
    name: &'static str,
    description: &'static str,
    arch: &'static str,
    cpuid: Option<&'static str>,
    text: &'static str,
    bounds: &'static [u32],
}

static MODELS: &[ModelMachine] = include!(concat!(env!("OUT_DIR"), "/machines.rs"));

/// The only files that a snapshot copies. None of them tells one machine from another of the same kind.
const PMU_FILES: [&str; 7] =
    ["type", "cpus", "cpumask", "associated_cpus", "alias", "identifier", "nr_addr_filters"];
const PMU_FOLDERS: [&str; 3] = ["format", "events", "caps"];
const SYSTEM_FILES: [&str; 4] = ["online", "present", "possible", "smt/active"];
const CPU_FILES: [&str; 6] = [
    "topology/physical_package_id",
    "topology/die_id",
    "topology/cluster_id",
    "topology/core_id",
    "topology/thread_siblings_list",
    "regs/identification/midr_el1",
];
const SETTINGS: [&str; 4] =
    ["nmi_watchdog", "perf_event_paranoid", "perf_event_max_sample_rate", "perf_event_max_stack"];

fn unknown_model(name: &str) -> Error {
    let names = Machine::models().chain(derived::all().flat_map(|cpu| cpu.names()));
    Error::error(Kind::File, format!("there is no model machine {}", quote(name)))
        .suggesting(nearest(name, names))
        .with_help(format!("the models are {}", all(Machine::models())))
        .with_help("`evc list machines` shows the CPUs that are derived from them")
}

impl Machine {
    /// The names of the built-in models.
    pub fn models() -> impl Iterator<Item = &'static str> {
        MODELS.iter().map(|model| model.name)
    }

    /// A built-in model, such as `alderlake`. Models are derived from the kernel's drivers, not dumped from
    /// hardware: their type numbers and unit counts are plausible rather than observed.
    ///
    /// Any other x86 or arm64 CPU that has a vendor's table is the nearest model under that CPU's id. `name` is then one
    /// of those that `evc list machines` shows, such as `graviton4`, or the id itself.
    ///
    /// # Errors
    /// If there is no model of that name.
    pub fn model(name: &str) -> Result<Machine> {
        let Some(model) = MODELS.iter().find(|model| model.name.eq_ignore_ascii_case(name)) else {
            return derived::named(name).unwrap_or_else(|| Err(unknown_model(name)));
        };
        let tree = StoredFiles { text: model.text.into(), bounds: model.bounds.into() };
        let platform =
            Platform::new(FileSource::Stored(tree), Some(model.arch.into()), model.cpuid.map(Into::into));
        let description = model.description.into();
        Ok(Machine::new(
            platform,
            MachineOptions { is_model: true, description, ..MachineOptions::default() },
        ))
    }

    /// Reads what [`snapshot`](Self::snapshot) wrote, in this release or an earlier one.
    ///
    /// # Errors
    /// If `json` cannot be read, is not a snapshot, or is from a newer release.
    pub fn from_snapshot(json: impl Read) -> Result<Machine> {
        #[derive(Deserialize)]
        struct Version {
            version: u32,
        }
        let json = text::decode(json).map_err(|error| {
            Error::error(Kind::File, format!("cannot read the snapshot: {error}")).caused_by(&error)
        })?;
        let parsed = serde_json::from_str::<Snapshot>(&json);
        let version = match &parsed {
            Ok(snapshot) => snapshot.version,
            Err(_) => serde_json::from_str(&json).map_or(VERSION, |Version { version }| version),
        };
        if version > VERSION {
            let message =
                format!("the snapshot has format version {version}, and this evc reads up to {VERSION}");
            return Err(Error::error(Kind::File, message).with_help("use a newer evc"));
        }
        let snapshot = parsed.map_err(|error| {
            Error::error(Kind::File, format!("this is not a machine snapshot: {error}"))
                .with_help("make one with `evc snapshot > machine.json`")
        })?;
        let files = snapshot
            .files
            .into_iter()
            .map(|(path, content)| (path.trim_start_matches('/').to_owned(), content));
        let tree = StoredFiles::new(&files.collect());
        let cpuid = snapshot.cpuid.map(|id| id.trim().to_owned()).filter(|id| !id.is_empty());
        let arch = Some(snapshot.arch.trim().to_ascii_lowercase());
        let Snapshot { model: is_model, description, .. } = snapshot;
        let options = MachineOptions { is_model, description, ..MachineOptions::default() };
        Ok(Machine::new(Platform::new(FileSource::Stored(tree), arch, cpuid), options))
    }

    /// The machine as versioned JSON: its PMUs, topology, tracepoint ids and perf settings, and nothing that identifies
    /// the individual machine. The warnings say what could not be read and was left out.
    ///
    /// # Errors
    /// If the machine's CPUs or PMUs cannot be listed.
    pub fn snapshot(&self) -> Result<(String, Vec<Diagnostic>)> {
        let platform = self.platform();
        let mut left_out = Vec::new();
        let mut paths: Vec<String> = SYSTEM_FILES.iter().map(|file| format!("{CPUS}/{file}")).collect();
        paths.extend(SETTINGS.map(|name| format!("proc/sys/kernel/{name}")));
        paths.extend(
            platform.online()?.iter().flat_map(|cpu| CPU_FILES.map(|file| format!("{CPUS}/cpu{cpu}/{file}"))),
        );
        paths.extend(platform.nodes().iter().map(|(node, _)| format!("{NODES}/node{node}/cpulist")));
        for pmu in platform.source.list(DEVICES)? {
            paths.extend(PMU_FILES.map(|file| pmu_path(&pmu, file)));
            for folder in PMU_FOLDERS.map(|folder| pmu_path(&pmu, folder)) {
                match platform.source.list(&folder) {
                    Ok(names) => paths.extend(names.iter().map(|name| format!("{folder}/{name}"))),
                    Err(error) => left_out.push(error),
                }
            }
        }
        match self.tracepoint_names() {
            Ok(names) => paths
                .extend(names.iter().map(|(system, name)| format!("{TRACING}/events/{system}/{name}/id"))),
            Err(error) => left_out.push(error),
        }
        let mut files = BTreeMap::new();
        // The rest of the kernel's command line could identify the machine.
        files.extend(
            platform.nmi_parameter().map(|parameter| (super::platform::BOOT_LINE.to_owned(), parameter)),
        );
        for path in paths {
            match platform.source.read(&path) {
                Ok(content) => files.extend(content.map(|content| (path, content.into_owned()))),
                Err(error) => left_out.push(error),
            }
        }
        let snapshot = Snapshot {
            version: VERSION,
            model: self.is_model(),
            description: self.description().to_owned(),
            arch: platform.arch().to_owned(),
            cpuid: platform.stored_cpuid().map(str::to_owned),
            files,
        };
        let json = serde_json::to_string_pretty(&snapshot)
            .map_err(|error| Error::system("write JSON", &error.into()))?;
        let warn =
            |error: Error| error.with_severity(Severity::Warning).with_help("the snapshot leaves this out");
        Ok((json + "\n", left_out.into_iter().map(warn).collect()))
    }
}
