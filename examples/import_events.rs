//! Rewrites the tables in `pmu-events/` from a Linux source tree:
//!
//! ```text
//! cargo run --example import_events -- LINUX_SOURCE
//! ```
//!
//! Names, numbers and formulas are imported. Of a description, only the names of the events to sample are.

#![allow(dead_code, reason = "the library's files are compiled here whole")]

use std::collections::BTreeMap;
use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

#[path = "../src/machine/tables/document.rs"]
mod document;
#[path = "../src/machine/tables/encoding.rs"]
mod encoding;
#[path = "../src/machine/tables/metric_row.rs"]
mod metric_row;
#[path = "../src/machine/tables/object.rs"]
mod object;
#[path = "../src/machine/tables/row.rs"]
mod row;
#[path = "../src/base/sorting.rs"]
pub(crate) mod sorting;
#[path = "../src/base/text.rs"]
pub(crate) mod text;
#[path = "../src/machine/tables/upstream.rs"]
mod upstream;

/// The files above import these two as `crate::base::...`.
mod base {
    pub(crate) use super::{sorting, text};
}

use metric_row::MetricRow;
use row::EventRow;
use upstream::{Definitions, FileError, KnownEvents};

const ARCHITECTURES: [&str; 5] = ["x86", "arm64", "powerpc", "s390", "riscv"];

/// The table of the metrics that every architecture has.
const COMMON: &str = "common";

type Tables = BTreeMap<String, Definitions>;

fn main() -> Result<(), Box<dyn Error>> {
    let linux =
        PathBuf::from(std::env::args_os().nth(1).ok_or("usage: import_events LINUX_SOURCE [OUTPUT]")?);
    let default_output = Path::new(env!("CARGO_MANIFEST_DIR")).join("pmu-events");
    let output = std::env::args_os().nth(2).map_or(default_output, PathBuf::from);
    let (tables, map) = read(&linux.join("tools/perf/pmu-events/arch"))
        .map_err(|fault| format!("{}:{}: {}", fault.path.display(), fault.line.unwrap_or(1), fault.reason))?;
    let version = version(&fs::read_to_string(linux.join("Makefile"))?);

    for old in ARCHITECTURES.map(|arch| output.join(arch)).iter().filter(|old| old.exists()) {
        fs::remove_dir_all(old)?;
    }
    for (name, Definitions { events, metrics, .. }) in &tables {
        fs::create_dir_all(output.join(name).parent().unwrap_or(&output))?;
        if name != COMMON {
            let header = "# name\tpmu\tterms\tperiod\tcounters\tscale\tunit\tflags\ttopic\tcompat\n";
            let lines: String = events.iter().map(line).collect();
            fs::write(output.join(format!("{name}.tsv")), header.to_owned() + &lines)?;
        }
        if !metrics.is_empty() {
            let header = "# name\tformula\tpmu\tscale\tgroups\tthreshold\tconstraint\tparameter\tcompat\tsample with\n";
            let lines: String = metrics.iter().map(metric_line).collect();
            fs::write(output.join(format!("{name}.metrics")), header.to_owned() + &lines)?;
        }
    }
    fs::write(output.join("cpus.txt"), format!("# table\tCPU id; the first line that matches wins\n{map}"))?;
    fs::write(output.join("VERSION"), format!("Linux {version}\n"))?;
    let events: usize = tables.values().map(|table| table.events.len()).sum();
    let metrics: usize = tables.values().map(|table| table.metrics.len()).sum();
    println!("{events} events and {metrics} metrics in {} tables from Linux {version}", tables.len());
    Ok(())
}

/// Every table by name, and the text of the map from CPU ids to tables.
fn read(root: &Path) -> Result<(Tables, String), FileError> {
    let (mut tables, mut map) = (Tables::new(), String::new());
    for arch in ARCHITECTURES {
        let folder = root.join(arch);
        let mut known = KnownEvents::default();
        let standard = upstream::read_folder(&folder, &known)?;
        known.add_standard(standard.clone());
        let mut system = Definitions::default();
        for path in upstream::system_folders(&folder)? {
            system.extend(upstream::read_folder(&path, &known)?);
        }
        system.sort();
        for (name, table) in [("standard", standard), ("system", system)] {
            if !table.events.is_empty() {
                tables.insert(format!("{arch}/{name}"), table);
            }
        }
        for line in upstream::read_map(&folder.join("mapfile.csv"))? {
            let name = format!("{arch}/{}", line.path);
            map.extend(alternatives(&line.pattern).iter().map(|pattern| format!("{name}\t{pattern}\n")));
            tables.insert(name, upstream::read_folder(&folder.join(line.path), &known)?);
        }
    }
    // The events that are common to all architectures are the generic ones, which evc knows by itself.
    let common = upstream::read_folder(&root.join("common/common"), &KnownEvents::default())?;
    tables.insert(COMMON.into(), Definitions { events: Vec::new(), ..common });
    Ok((tables, map))
}

/// Expands `X-(97|9A)` to `X-97` and `X-9A`, so that most patterns can be ruled out without compiling them.
fn alternatives(pattern: &str) -> Vec<String> {
    let is_plain = |text: &str| text.chars().all(|c| c.is_ascii_alphanumeric() || "-|".contains(c));
    match pattern.strip_suffix(')').and_then(|rest| rest.split_once('(')) {
        Some((stem, choices)) if is_plain(stem) && is_plain(choices) => {
            choices.split('|').map(|choice| format!("{stem}{choice}")).collect()
        }
        _ => vec![pattern.to_owned()],
    }
}

fn line(row: &EventRow<String>) -> String {
    let period = if row.period == 0 { String::new() } else { row.period.to_string() };
    let flags = [(row.per_package, "per-pkg"), (row.deprecated, "deprecated")];
    let flags = flags.iter().filter(|(set, _)| *set).map(|(_, flag)| *flag).collect::<Vec<_>>().join(",");
    let EventRow { name, pmu, terms, counters, scale, unit, topic, compat, .. } = row.borrowed();
    [name, pmu, terms, &period, counters, scale, unit, &flags, topic, compat].join("\t").trim_end().to_owned()
        + "\n"
}

fn metric_line(row: &MetricRow) -> String {
    let MetricRow {
        name,
        formula,
        pmu,
        scale,
        groups,
        threshold,
        constraint,
        parameter,
        compat,
        sample_with,
        ..
    } = row;
    let cells = [name, formula, pmu, scale, groups, threshold, constraint, parameter, compat, sample_with];
    cells.map(String::as_str).join("\t").trim_end().to_owned() + "\n"
}

fn version(makefile: &str) -> String {
    let value = |key: &str| makefile.lines().find_map(|line| line.strip_prefix(key)).unwrap_or("?").trim();
    ["VERSION =", "PATCHLEVEL =", "SUBLEVEL ="].map(value).join(".")
}
