//! The part of `evc list` that shows the machines which `--machine` takes by name.

use std::io::{self, Write};

use serde::Serialize;

use crate::base::diagnostic::Result;
use crate::machine::pmu::Role;
use crate::machine::{Machine, derived};
use crate::metric::survey::topdown_depths;
use crate::report::table;

#[derive(Serialize)]
pub(super) struct ListedMachine {
    aliases: Vec<&'static str>,
    arch: String,
    cpuid: Option<String>,
    derived_from: Option<&'static str>,
    pub name: &'static str,
    /// Its core PMUs, and the families of its other hardware PMUs.
    pmus: Vec<String>,
    topdown_level: u32,
}

impl ListedMachine {
    fn new(name: &'static str, aliases: Vec<&'static str>, machine: &Machine) -> Result<Self> {
        let hardware = machine.pmus().filter(|pmu| pmu.role != Role::Software);
        let mut pmus: Vec<String> = hardware
            .map(|pmu| if pmu.role == Role::Core { &pmu.name } else { pmu.family() }.into())
            .collect();
        pmus.dedup();
        Ok(ListedMachine {
            aliases,
            arch: machine.arch().into(),
            cpuid: machine.cpuid().map(Into::into),
            derived_from: machine.derived_from(),
            name,
            pmus,
            topdown_level: topdown_depths(machine)?.iter().map(|depth| depth.level).max().unwrap_or(0),
        })
    }

    fn row(&self) -> [String; 6] {
        // A server has a dozen kinds of uncore unit, and JSON has them all.
        let mut pmus: Vec<&str> = self.pmus.iter().map(|pmu| shortened(pmu)).collect();
        pmus.dedup();
        [
            self.name.into(),
            self.derived_from.unwrap_or("-").into(),
            self.cpuid.clone().unwrap_or_default(),
            if self.topdown_level > 0 { format!("level {}", self.topdown_level) } else { "-".into() },
            pmus.join(" "),
            self.aliases.join(" "),
        ]
    }
}

fn shortened(pmu: &str) -> &str {
    let globs = ["uncore_*", "cstate_*", "ibs_*", "amd_*"];
    globs.into_iter().find(|glob| fast_glob::glob_match(glob, pmu)).unwrap_or(pmu)
}

/// The models, and then the machines that are derived from them.
pub(super) fn all() -> Result<Vec<ListedMachine>> {
    let models = Machine::models().map(|name| ListedMachine::new(name, Vec::new(), &Machine::model(name)?));
    let derived = derived::all().map(|cpu| {
        let mut names = cpu.names();
        ListedMachine::new(names.next().unwrap_or_default(), names.collect(), &cpu.machine()?)
    });
    models.chain(derived).collect()
}

pub(super) fn write_text(out: &mut dyn Write, machines: &[ListedMachine]) -> io::Result<()> {
    let titles = ["MACHINE", "DERIVED FROM", "CPU ID", "TOP-DOWN", "PMUS", "OTHER NAMES"];
    table::write_titled(out, titles, machines.iter().map(ListedMachine::row))?;
    writeln!(out, "\n`evc check --machine NAME` shows what can be measured on one.")
}
