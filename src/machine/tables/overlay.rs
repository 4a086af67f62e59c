//! Finds and loads the part of a user's events directory that is for one CPU.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use super::packed::Packed;
use super::row::EventRow;
use super::upstream::{self, Definitions, Description, FileError, KnownEvents};
use super::{cpu_facts, cpuid, event_corrections, table_arch};
use crate::base::diagnostic::{Error, Kind};
use crate::base::sorting;

/// The events and metrics that an events directory has for one CPU id. The events are sorted by name.
pub(crate) type Overlay = Definitions;

impl Overlay {
    /// Rows with a `compat` do not count: they belong to system PMUs, and are loaded for any CPU.
    pub(crate) fn has_rows_for_cpu(&self) -> bool {
        self.events.iter().any(|row| row.compat.is_empty())
            || self.metrics.iter().any(|row| row.compat.is_empty())
            || !self.descriptions.is_empty()
    }
}

/// Loads the events and metrics for `cpuid`. Each of `roots` is perf's `pmu-events/arch`, one architecture's folder in
/// it, Intel's `perfmon` repository, or a plain folder of JSON files. A later one overrides an earlier one.
pub(crate) fn load(roots: &[&Path], arch: &str, cpuid: Option<&str>) -> Result<Overlay, Error> {
    let (arch, mut all) = (table_arch(arch), Overlay::default());
    for root in roots.iter().rev() {
        let mut found = load_one(root, arch, cpuid)?;
        if !found.has_rows_for_cpu()
            && let Some(known_as) = cpuid.and_then(cpu_facts::same_as)
        {
            found = load_one(root, arch, Some(&known_as))?;
        }
        all.extend(found);
    }
    let table = cpuid.and_then(cpuid::table_for);
    for correction in table.into_iter().flat_map(event_corrections::of_table) {
        let wrong = (correction.name, correction.pmu, correction.old);
        for row in all.events.iter_mut().filter(|row| (&*row.name, &*row.pmu, &*row.terms) == wrong) {
            row.terms = correction.new.into();
        }
    }
    if !all.descriptions.is_empty() {
        describe(&mut all, [table, Some(&format!("{arch}/system"))].map(embedded_events).concat());
    }
    sorting::sort_by(&mut all.events, |a, b| a.name.cmp(&b.name));
    Ok(all)
}

/// Gives the overlay's descriptions to those of its events that have none, and to copies of `embedded` events.
fn describe(overlay: &mut Overlay, embedded: Vec<EventRow<String>>) {
    let mut by_name: HashMap<&str, Vec<&Description>> = HashMap::new();
    for description in &overlay.descriptions {
        by_name.entry(&description.name).or_default().push(description);
    }
    // On a hybrid CPU, one name has a text for each core type.
    let text_for = |row: &EventRow<String>| {
        let namesakes = by_name.get(&*row.name)?;
        Some(namesakes.iter().find(|other| other.pmu == row.pmu).unwrap_or(&namesakes[0]).text.clone())
    };
    for row in overlay.events.iter_mut().filter(|row| row.description.is_empty()) {
        row.description = text_for(row).unwrap_or_default();
    }
    let described =
        embedded.into_iter().filter_map(|row| Some(EventRow { description: text_for(&row)?, ..row }));
    overlay.events.extend(described);
}

fn load_one(root: &Path, arch: &str, cpuid: Option<&str>) -> Result<Overlay, Error> {
    read(root, arch, cpuid).map_err(|FileError { path, line, reason }| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        Error::error(Kind::File, format!("{}{line}: {reason}", path.display()))
            .with_help("an events directory holds JSON files as perf, Intel or Arm publishes them")
    })
}

fn embedded_events(table: Option<&str>) -> Vec<EventRow<String>> {
    table.and_then(Packed::named).unwrap_or_default().rows()
}

fn known_events(arch: &str, cpuid: Option<&str>) -> KnownEvents {
    let mut known = KnownEvents::default();
    let standard = format!("{arch}/standard");
    let events = embedded_events(Some(&standard));
    known.add_standard(Definitions { events, ..Definitions::default() });
    let own = embedded_events(cpuid.and_then(cpuid::table_for));
    known.embedded = own.into_iter().map(|row| (row.name.clone(), row)).collect();
    known.midr = cpuid.and_then(cpuid::midr);
    known
}

fn read(root: &Path, arch: &str, cpuid: Option<&str>) -> Result<Definitions, FileError> {
    let mut known = known_events(arch, cpuid);
    let folders: [PathBuf; 3] = [root.into(), root.join(arch), root.join("arch").join(arch)];
    let Some(folder) = folders.iter().find(|folder| folder.join("mapfile.csv").exists()) else {
        let found = upstream::read_folder(root, &known)?;
        if !found.has_content {
            let reason = format!("there are no events here, and no `mapfile.csv` for {arch}");
            return Err(FileError::new(root, None, reason));
        }
        return Ok(found);
    };

    known.add_standard(upstream::read_folder(folder, &KnownEvents::default())?);
    let mut map = upstream::read_map(&folder.join("mapfile.csv"))?;
    map.retain(|line| cpuid.is_some_and(|cpuid| cpuid::matches(&line.pattern, cpuid)));
    let mut found = Definitions::default();
    match map.first() {
        // Intel's map has a line for each of a CPU's files, with paths relative to the map's folder.
        Some(first) if upstream::is_json(Path::new(&first.path)) && !folder.join(&first.path).is_dir() => {
            for line in &map {
                let path = folder.join(line.path.trim_start_matches('/'));
                found.extend(upstream::read_file(&path, Some(&line.role), &known)?.1);
            }
        }
        Some(first) => found.extend(upstream::read_folder(&folder.join(&first.path), &known)?),
        None => {}
    }
    for path in upstream::system_folders(folder)? {
        found.extend(upstream::read_folder(&path, &known)?);
    }
    Ok(found)
}
