//! Finds and loads the part of a user's events directory that is for one CPU.

use std::path::{Path, PathBuf};

use super::packed::Packed;
use super::row::EventRow;
use super::upstream::{self, Definitions, FileError, KnownEvents};
use super::{cpuid, table_arch};
use crate::base::diagnostic::{Error, Kind};
use crate::base::sorting;

/// The events and metrics that an events directory has for one CPU id. The events are sorted by name.
pub(crate) type Overlay = Definitions;

impl Overlay {
    /// Rows with a `compat` do not count: they belong to system PMUs, and are loaded for any CPU.
    pub(crate) fn has_rows_for_cpu(&self) -> bool {
        self.events.iter().any(|row| row.compat.is_empty())
            || self.metrics.iter().any(|row| row.compat.is_empty())
    }
}

/// Loads the events and metrics for `cpuid`. `root` is perf's `pmu-events/arch`, one architecture's folder in it,
/// Intel's `perfmon` repository, or a plain folder of JSON files.
pub(crate) fn load(root: &Path, arch: &str, cpuid: Option<&str>) -> Result<Overlay, Error> {
    read(root, table_arch(arch), cpuid).map_err(|FileError { path, line, reason }| {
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
    sorting::sort_by(&mut found.events, |a, b| a.name.cmp(&b.name));
    Ok(found)
}
