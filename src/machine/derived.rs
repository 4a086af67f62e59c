//! Machines for the CPUs that have a table and no model: the nearest model under another id. `machines/derived.txt`
//! lists them, and describes its own lines.

use std::collections::BTreeMap;

use super::platform::Platform;
use super::pmu::is_common_arm_event;
use super::source::{DEVICES, FileSource, StoredFiles, pmu_path};
use super::tables::row::{ANY_CORE, number};
use super::tables::{Table, cpuid};
use super::{Machine, MachineOptions};
use crate::base::arch::Arch;
use crate::base::diagnostic::Result;

const TABLE: &str = include_str!("../../machines/derived.txt");

/// The PMUs that no CPU lacks, besides its core PMUs.
const ALWAYS_KEPT: [&str; 6] = ["software", "tracepoint", "breakpoint", "kprobe", "uprobe", "msr"];

type Files = BTreeMap<String, String>;

/// A `cpu` line of the table.
pub(crate) struct DerivedCpu<'a> {
    names: &'a str,
    model: &'static str,
    id: &'a str,
    traits: Vec<&'static str>,
}

/// The words of each line that starts with `keyword`, without it.
fn lines(keyword: &str) -> impl Iterator<Item = Vec<&'static str>> {
    TABLE.lines().filter_map(move |line| Some(line.strip_prefix(keyword)?.split_whitespace().collect()))
}

pub(crate) fn all() -> impl Iterator<Item = DerivedCpu<'static>> {
    lines("cpu ").filter_map(|words| match words[..] {
        [names, model, id, ref traits @ ..] => Some(DerivedCpu { names, model, id, traits: traits.to_vec() }),
        _ => None,
    })
}

/// The machine for a CPU's name or id. People write `Raptor Lake` and `neoverse_v2` too.
pub(super) fn named(name: &str) -> Option<Result<Machine>> {
    let bare = |name: &str| name.replace([' ', '-', '_'], "").to_ascii_lowercase();
    if let Some(model) = Machine::models().find(|model| bare(model) == bare(name)) {
        return Some(Machine::model(model));
    }
    let by_name = all().find_map(|cpu| {
        Some(DerivedCpu { names: cpu.names().find(|known| bare(known) == bare(name))?, ..cpu })
    });
    Some(by_name.or_else(|| with_id(name))?.machine())
}

/// A CPU that has the table of `id`, under that id.
fn with_id(id: &str) -> Option<DerivedCpu<'_>> {
    let table = cpuid::table_for(id)?;
    let has_table =
        |model: &&str| Machine::model(model).is_ok_and(|own| own.platform().table().model.name == table);
    let whole_model = || {
        let model = Machine::models().find(has_table)?;
        Some(DerivedCpu { names: id, model, id, traits: vec!["whole"] })
    };
    let sibling = all().find(|cpu| cpuid::table_for(cpu.id) == Some(table));
    sibling.map(|cpu| DerivedCpu { names: id, id, ..cpu }).or_else(whole_model)
}

impl<'a> DerivedCpu<'a> {
    /// Its main name first.
    pub(crate) fn names(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.names.split(',')
    }

    pub(crate) fn machine(&self) -> Result<Machine> {
        let model = Machine::model(self.model)?;
        let mut files = Files::new();
        if let FileSource::Stored(stored) = &*model.platform().source {
            files.extend(stored.iter().map(|(path, content)| (path.to_owned(), content.to_owned())));
        }
        // This would name the model's core.
        files.retain(|path, _| !path.ends_with("/caps/pmu_name"));
        let is_arm = model.architecture() == Arch::Arm64;
        if is_arm {
            model.core_pmus().for_each(|pmu| self.replace_arm_core(pmu, &mut files));
        }
        let mut kept: Vec<&str> = model.core_pmus().chain(ALWAYS_KEPT).collect();
        self.traits.iter().for_each(|name| apply_trait(name, &mut files, &mut kept));
        files.retain(|path, _| {
            let pmu = below_devices(path).and_then(|rest| rest.split('/').next());
            pmu.is_none_or(|pmu| kept.iter().any(|glob| fast_glob::glob_match(glob, pmu)))
        });

        let source = FileSource::Stored(StoredFiles::new(&files));
        let platform = Platform::new(source, Some(model.arch().into()), (!is_arm).then(|| self.id.into()));
        let description = format!(
            "{}, derived from {} under the CPU id {}. Its topology and numbers of units are that model's.",
            self.names().next().unwrap_or_default(),
            self.model,
            self.id
        );
        let options = MachineOptions {
            is_model: true,
            derived_from: Some(self.model),
            description,
            ..Default::default()
        };
        Ok(Machine::new(platform, options))
    }

    /// Writes what Arm's driver reads from the core: its id, its slots and which common events it has.
    fn replace_arm_core(&self, pmu: &str, files: &mut Files) {
        for (_, id) in files.iter_mut().filter(|(path, _)| path.ends_with("/midr_el1")) {
            *id = self.id.into();
        }
        let table = Table::new("aarch64", Some(self.id), None);
        files.insert(pmu_path(pmu, "caps/slots"), format!("{:#010x}", table.documented_slots().unwrap_or(0)));

        let (events, folder) = (table.model.rows(), pmu_path(pmu, "events/"));
        // A few tables have only the maker's own events, and say nothing of the common ones.
        if events.iter().any(|event| event.name == "cpu_cycles") {
            files.retain(|path, _| !path.starts_with(&folder));
        }
        for event in events.into_iter().filter(|event| event.pmu == ANY_CORE) {
            if event.terms.strip_prefix("event=").and_then(number).is_some_and(is_common_arm_event) {
                files.insert(format!("{folder}{}", event.name), event.terms);
            }
        }
    }
}

fn below_devices(path: &str) -> Option<&str> {
    path.strip_prefix(DEVICES)?.strip_prefix('/')
}

/// Changes `files`, and adds globs of PMUs to `kept`.
fn apply_trait(name: &str, files: &mut Files, kept: &mut Vec<&str>) {
    for words in lines("trait ").filter(|words| words.first() == Some(&name)) {
        match words[1..] {
            ["like", ref others @ ..] => others.iter().for_each(|other| apply_trait(other, files, kept)),
            ["keep", ref globs @ ..] => kept.extend(globs),
            ["drop", ref globs @ ..] => files.retain(|path, _| {
                below_devices(path)
                    .is_none_or(|path| !globs.iter().any(|glob| fast_glob::glob_match(glob, path)))
            }),
            ["set", path, text] => drop(files.insert(format!("{DEVICES}/{path}"), text.into())),
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::tables::packed::Packed;

    #[test]
    fn every_trait_is_defined_and_well_formed() {
        let mut used: Vec<&str> = all().flat_map(|cpu| cpu.traits).collect();
        for words in lines("trait ") {
            match words[1..] {
                ["like", ref others @ ..] => used.extend(others),
                ["keep" | "drop", _, ..] | ["set", _, _] => {}
                _ => panic!("{words:?}"),
            }
        }
        for name in used {
            assert!(lines("trait ").any(|words| words[0] == name), "{name}");
        }
    }

    #[test]
    fn every_x86_and_arm64_table_is_a_machine_with_all_its_core_events() {
        for table in Packed::all() {
            let (folder, name) = table.name.rsplit_once('/').unwrap();
            if folder != "x86" && !folder.starts_with("arm64/") {
                continue;
            }
            let machine = Machine::model(name).unwrap();
            assert_eq!(machine.platform().table().model.name, table.name);
            for event in table.rows() {
                for pmu in machine.core_pmus().filter(|&pmu| event.pmu == ANY_CORE || event.pmu == pmu) {
                    let outcome = machine.compile(&format!("{pmu}/{}/", event.name));
                    assert!(outcome.is_ok(), "{name}: {outcome:?}");
                }
            }
        }
    }
}
