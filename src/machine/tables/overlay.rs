//! Finds and loads the part of a user's events directory that is for one CPU.

use std::path::{Path, PathBuf};

use super::packed::Packed;
use super::row::Row;
use super::upstream::{self, Fault, Standard};
use super::{cpuid, table_arch};
use crate::base::diagnostic::{Error, Kind};

/// The events in `root` for `cpuid`, sorted by name. `root` is perf's `pmu-events/arch`, one architecture's
/// folder in it, or a plain folder of JSON files, which are then for any CPU.
pub(crate) fn load(root: &Path, arch: &str, cpuid: Option<&str>) -> Result<Vec<Row<String>>, Error> {
    read(root, table_arch(arch), cpuid).map_err(|Fault { path, line, reason }| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        Error::error(Kind::File, format!("{}{line}: {reason}", path.display()))
            .with_help("an events directory holds JSON files in the format of perf's `pmu-events/arch`")
    })
}

fn read(root: &Path, arch: &str, cpuid: Option<&str>) -> Result<Vec<Row<String>>, Fault> {
    let mut standard: Standard = Packed::named(&format!("{arch}/standard"))
        .into_iter()
        .flat_map(Packed::records)
        .map(|record| (record.name().to_owned(), record.row().owned()))
        .collect();
    let folders: [PathBuf; 3] = [root.into(), root.join(arch), root.join("arch").join(arch)];
    let Some(folder) = folders.iter().find(|folder| folder.join("mapfile.csv").exists()) else {
        let rows = upstream::read_folder(root, &standard)?;
        return match rows.is_empty() {
            true => Err(Fault::new(
                root,
                None,
                format!("there are no events here, and no `mapfile.csv` for {arch}"),
            )),
            false => Ok(rows),
        };
    };

    let own = upstream::read_folder(folder, &Standard::new())?;
    standard.extend(own.into_iter().map(|row| (row.name.clone(), row)));
    let map = upstream::read_map(&folder.join("mapfile.csv"))?;
    let model = map.iter().find(|(pattern, _)| cpuid.is_some_and(|cpuid| cpuid::matches(pattern, cpuid)));
    let mut rows = Vec::new();
    for path in
        model.map(|(_, model)| folder.join(model)).into_iter().chain(upstream::system_folders(folder)?)
    {
        rows.extend(upstream::read_folder(&path, &standard)?);
    }
    rows.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(rows)
}
