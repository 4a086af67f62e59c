//! Reads folders of JSON files, in the format of perf's `pmu-events/arch` or as Intel and Arm publish them.
//!
//! The importer and `--events-dir` share this code. The importer compiles this file and those that it imports by
//! themselves, so they must use nothing else of the crate.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use super::document::{self, Audience};
use super::encoding;
use super::metric_row::MetricRow;
use super::object::VendorObject;
use super::row::{ANY_CORE, EventRow, split_scale};
use crate::base::sorting;
use crate::base::text::read_text;

/// A file that cannot be used, and why.
#[derive(Debug)]
pub(crate) struct FileError {
    pub path: PathBuf,
    pub line: Option<usize>,
    pub reason: String,
}

impl FileError {
    pub(crate) fn new(path: &Path, line: Option<usize>, reason: impl ToString) -> Self {
        FileError { path: path.to_owned(), line, reason: reason.to_string() }
    }
}

/// The events and metrics that some files define.
#[derive(Clone, Debug, Default)]
pub(crate) struct Definitions {
    pub events: Vec<EventRow<String>>,
    pub metrics: Vec<MetricRow>,
    /// Entries that have no encoding, and so only describe an event of that name.
    pub descriptions: Vec<Description>,
    /// The descriptions of metric groups, by name.
    pub groups: Vec<(String, String)>,
    /// Whether the files define anything, even if only for other CPUs.
    pub has_content: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct Description {
    /// The event's name, in lower case.
    pub name: String,
    pub pmu: String,
    pub text: String,
}

impl Definitions {
    pub(crate) fn extend(&mut self, other: Definitions) {
        self.events.extend(other.events);
        self.metrics.extend(other.metrics);
        self.descriptions.extend(other.descriptions);
        self.groups.extend(other.groups);
        self.has_content |= other.has_content;
    }

    /// Sorts the rows. If several have the same name, PMU and compat, only the first is kept.
    pub(crate) fn sort(&mut self) {
        sorting::sort_by(&mut self.events, |a, b| a.borrowed().order().cmp(&b.borrowed().order()));
        self.events.dedup_by(|a, b| a.borrowed().order() == b.borrowed().order());
        sorting::sort_by(&mut self.metrics, |a, b| a.order().cmp(&b.order()));
        self.metrics.dedup_by(|later, kept| {
            let is_repeat = later.order() == kept.order();
            // `perf list --json` repeats a metric for each of its groups.
            if is_repeat && later.formula == kept.formula {
                let new: Vec<&str> =
                    later.groups().filter(|&new| kept.groups().all(|old| old != new)).collect();
                kept.groups = kept.groups().chain(new).collect::<Vec<_>>().join(";");
            }
            is_repeat
        });
    }
}

/// The events and metrics that a file may refer to, and the CPU that it is read for.
#[derive(Default)]
pub(crate) struct KnownEvents {
    /// The architecture's standard events and metrics, by the name in lower case that `ArchStdEvent` refers to.
    standard_events: HashMap<String, EventRow<String>>,
    standard_metrics: HashMap<String, MetricRow>,
    /// This CPU's embedded events. They supply the encodings for Linux that the vendor's files lack.
    pub embedded: HashMap<String, EventRow<String>>,
    /// The id register of the Arm core that the files are read for.
    pub midr: Option<u64>,
}

impl KnownEvents {
    pub(crate) fn add_standard(&mut self, standard: Definitions) {
        self.standard_events.extend(standard.events.into_iter().map(|row| (row.name.clone(), row)));
        let metrics = standard.metrics.into_iter();
        self.standard_metrics.extend(metrics.map(|row| (row.name.to_ascii_lowercase(), row)));
    }
}

/// A line of a `mapfile.csv`.
pub(crate) struct MapLine {
    /// A regular expression for the CPU's id.
    pub pattern: String,
    /// A folder in perf's map, and a file in Intel's.
    pub path: String,
    /// In Intel's map, the core type that the file is for, such as `Atom`.
    pub role: String,
}

/// Refuses a FIFO or a device, which could block for ever.
fn read_regular_file(path: &Path) -> Result<String, FileError> {
    if path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
        return Err(FileError::new(path, None, "this is not a regular file"));
    }
    read_text(path).map_err(|error| FileError::new(path, None, error))
}

pub(crate) fn read_map(path: &Path) -> Result<Vec<MapLine>, FileError> {
    let text = read_regular_file(path)?;
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .comment(Some(b'#'))
        .trim(csv::Trim::All)
        .from_reader(text.as_bytes());
    let mut map = Vec::new();
    for record in reader.records() {
        let record = record.map_err(|error| FileError::new(path, None, error))?;
        let fault =
            |reason: String| FileError::new(path, record.position().map(|at| at.line() as usize), reason);
        match record.iter().collect::<Vec<_>>()[..] {
            ref cells if cells.iter().all(|cell| cell.is_empty()) => {}
            [title, ..] if title.eq_ignore_ascii_case("family-model") => {}
            [pattern, _, path, ref rest @ ..] => {
                regex_lite::Regex::new(pattern)
                    .map_err(|error| fault(format!("bad CPU id pattern: {error}")))?;
                let role = rest.get(3).copied().unwrap_or_default();
                map.push(MapLine { pattern: pattern.into(), path: path.into(), role: role.into() });
            }
            _ => {
                return Err(fault(
                    "expected a CPU id pattern, a version and a folder, with commas between".into(),
                ));
            }
        }
    }
    Ok(map)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let list =
        || std::fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>();
    let mut paths = list().map_err(|error| FileError::new(folder, None, error))?;
    // Editors and archivers leave hidden files such as `._cache.json` beside the real ones.
    paths.retain(|path| !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b".")));
    sorting::sort(&mut paths);
    Ok(paths)
}

/// The folders named `sys` below an architecture's, which hold the events of system PMUs.
pub(crate) fn system_folders(folder: &Path) -> Result<Vec<PathBuf>, FileError> {
    let mut found = Vec::new();
    for path in entries(folder)?.into_iter().filter(|path| path.is_dir() && !path.is_symlink()) {
        if path.ends_with("sys") { found.push(path) } else { found.extend(system_folders(&path)?) }
    }
    Ok(found)
}

pub(crate) fn is_json(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json"))
}

/// What the JSON files directly inside `folder` define, sorted.
pub(crate) fn read_folder(folder: &Path, known: &KnownEvents) -> Result<Definitions, FileError> {
    let mut files = Vec::new();
    for path in entries(folder)?.into_iter().filter(|path| is_json(path)) {
        files.push(read_file(&path, None, known)?);
    }
    // Arm publishes a file for each core and revision side by side.
    let best = files.iter().filter_map(|(audience, _)| audience.closeness(known.midr)).max();
    let (mut all, mut intel) = (Definitions::default(), Definitions::default());
    for (audience, definitions) in files {
        all.has_content |= definitions.has_content;
        match audience {
            Audience::Any => all.extend(definitions),
            Audience::Intel => intel.extend(definitions),
            _ if best.is_some() && audience.closeness(known.midr) == best => all.extend(definitions),
            _ => {}
        }
    }
    mark_conflicts(&mut intel.events);
    all.extend(intel);
    all.sort();
    Ok(all)
}

/// Makes an event unusable if two of Intel's files disagree on it. The files do not name their CPU, so evc cannot
/// choose.
fn mark_conflicts(events: &mut [EventRow<String>]) {
    sorting::sort_by(events, |a, b| a.borrowed().order().cmp(&b.borrowed().order()));
    for rivals in events.chunk_by_mut(|a, b| a.borrowed().order() == b.borrowed().order()) {
        if rivals.iter().any(|row| row.terms != rivals[0].terms && row.topic != rivals[0].topic) {
            rivals[0].terms = encoding::unusable("files for different CPUs define it; keep only this CPU's");
        }
    }
}

/// Reads one file, and returns the CPUs that it is for with its definitions. `role` is its core type in Intel's map.
pub(crate) fn read_file(
    path: &Path,
    role: Option<&str>,
    known: &KnownEvents,
) -> Result<(Audience, Definitions), FileError> {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy().to_ascii_lowercase();
    let topic = stem.replace('-', " ");
    let mut definitions = Definitions::default();
    let text = read_regular_file(path)?;
    if topic.ends_with("metricgroups") {
        // This file only describes groups, so a malformed one need not keep events from loading.
        definitions
            .groups
            .extend(serde_json::from_str::<BTreeMap<String, String>>(&text).unwrap_or_default());
        return Ok((Audience::Any, definitions));
    }
    let fault =
        |offset: usize, reason| FileError::new(path, Some(text[..offset].matches('\n').count() + 1), reason);
    let document =
        document::parse(&text).map_err(|error| FileError::new(path, Some(error.line), error.reason))?;
    let core = match document.audience {
        Audience::Intel => document::intel_core_pmu(&stem, role),
        _ => ANY_CORE,
    };
    for (offset, object) in &document.entries {
        definitions.has_content |= object.text("eventname").is_some();
        let event = event(object, &topic, core, known).map_err(|reason| fault(*offset, reason))?;
        definitions.metrics.extend(event.as_ref().and_then(|event| latency(object, event)));
        definitions.events.extend(event);
        definitions.metrics.extend(metric(object, known));
        definitions.descriptions.extend(description(object, core));
    }
    definitions.has_content |= !definitions.events.is_empty() || !definitions.metrics.is_empty();
    Ok((document.audience, definitions))
}

/// Converts an event. Returns `None` for any other object, such as a metric or a PMU's number of counters.
fn event(
    object: &VendorObject,
    topic: &str,
    core: &str,
    known: &KnownEvents,
) -> Result<Option<EventRow<String>>, String> {
    encoding::check_spelling(object, ["eventcode", "configcode", "umask"])?;
    // These are generic events, which have no terms. evc knows them all.
    if object.text("legacyconfigcode").or(object.text("legacycachecode")).is_some() {
        return Ok(None);
    }
    let is_metric = topic.contains("metric") || object.keys().any(|key| key.starts_with("metric"));
    let standard = match (object.text("archstdevent"), object.text("eventname")) {
        (Some(name), _) => match known.standard_events.get(&name.to_ascii_lowercase()) {
            Some(row) => Some(row),
            None if is_metric => return Ok(None),
            None => return Err(format!("the architecture has no standard event {name:?}")),
        },
        (None, Some(_)) if encoding::is_present(object) => None,
        (None, Some(_)) => return Ok(None),
        (None, None) if object.text("eventcode").is_some() => return Err("an event has no EventName".into()),
        (None, None) => return Ok(None),
    };
    let mut row = standard.cloned().unwrap_or_else(|| EventRow { pmu: core.into(), ..EventRow::default() });
    row.topic = topic.into();
    if let Some(name) = object.text("eventname") {
        row.name = name.to_ascii_lowercase();
    }
    if let Some(unit) = object.text("unit") {
        row.pmu = pmu_of_unit(unit);
    }
    row.terms = encoding::terms(object, &row.name, standard.map(|row| row.terms.as_str()))?;
    add_details(object, &mut row)?;

    match known.embedded.get(&row.name) {
        Some(embedded) if encoding::is_incomplete(object) => {
            (row.pmu, row.terms) = (embedded.pmu.clone(), embedded.terms.clone());
            (row.scale, row.unit) = (embedded.scale.clone(), embedded.unit.clone());
            (row.counters, row.per_package) = (embedded.counters.clone(), embedded.per_package);
        }
        None if encoding::is_free_running(object) => {
            row.pmu += "_free_running";
            row.counters.clear();
        }
        _ => {}
    }
    row.borrowed().validate()?;
    Ok(Some(row))
}

/// The text of an event that has no encoding.
fn description(object: &VendorObject, core: &str) -> Option<Description> {
    if encoding::is_present(object) {
        return None;
    }
    Some(Description {
        name: object.text("eventname")?.to_ascii_lowercase(),
        pmu: object.text("unit").map_or_else(|| core.into(), pmu_of_unit),
        text: object.description()?.into(),
    })
}

/// Fills in the columns of `row` besides its name and encoding.
fn add_details(object: &VendorObject, row: &mut EventRow<String>) -> Result<(), String> {
    if let Some(period) = object.number("sampleaftervalue")? {
        row.period = period.try_into().map_err(|_| "SampleAfterValue is too large")?;
    }
    if encoding::architectural_code(&row.name, 0, 0).is_some() {
        row.period = 2_000_003;
    }
    if let Some(counters) = object.text("counter") {
        row.counters = counters.to_ascii_lowercase().replace("counter", "").replace(' ', "");
    }
    if let Some(text) = object.text("scaleunit") {
        let (scale, unit) = split_scale(text).ok_or("ScaleUnit must start with a number")?;
        (row.scale, row.unit) = (scale.into(), unit.into());
    }
    if let Some(compat) = object.text("compat") {
        regex_lite::Regex::new(compat).map_err(|error| format!("bad Compat pattern: {error}"))?;
        row.compat = compat.into();
    }
    if let Some(description) = object.description() {
        row.description = description.into();
    }
    row.per_package |= object.field("perpkg")? != 0;
    row.deprecated |= object.field("deprecated")? != 0;
    Ok(())
}

/// Converts a metric. Nothing is checked here, so that a bad metric fails only when it is used, and affects no other.
fn metric(object: &VendorObject, known: &KnownEvents) -> Option<MetricRow> {
    let is_metric = object.keys().any(|key| key.starts_with("metric"));
    let mut row = match object.text("archstdevent").map(str::to_ascii_lowercase) {
        Some(name) if known.standard_metrics.contains_key(&name) => known.standard_metrics[&name].clone(),
        Some(name) if is_metric || !known.standard_events.contains_key(&name) => {
            MetricRow { name: name.clone(), standard: name, ..MetricRow::default() }
        }
        _ => MetricRow::default(),
    };
    for (key, cell) in [
        ("metricname", &mut row.name),
        ("metricexpr", &mut row.formula),
        ("scaleunit", &mut row.scale),
        ("metricgroup", &mut row.groups),
        ("metricthreshold", &mut row.threshold),
        ("metricconstraint", &mut row.constraint),
        ("aggregationmode", &mut row.parameter),
        ("compat", &mut row.compat),
    ] {
        if let Some(text) = object.text(key) {
            *cell = text.replace(['\t', '\n', '\r'], " ");
        }
    }
    if let Some(unit) = object.text("unit") {
        row.pmu = pmu_of_unit(unit);
    }
    if let Some(description) = object.description() {
        row.description = description.into();
    }
    if let Some(events) = sample_with(object) {
        row.sample_with = events.into();
    }
    let is_defined = !row.formula.is_empty() || !row.standard.is_empty();
    if is_defined && !row.name.is_empty() { Some(row) } else { None }
}

/// The list of events with which Intel ends a metric's description, as in `Sample with: A.B;C.D. Related metrics: ...`.
fn sample_with(object: &VendorObject) -> Option<&str> {
    let mut texts = ["publicdescription", "briefdescription"].into_iter().filter_map(|key| object.text(key));
    let (_, rest) = texts.find_map(|text| text.split_once("Sample with:"))?;
    let is_in_list = |c: char| c.is_ascii_alphanumeric() || "_.;".contains(c);
    Some(rest.trim_start().split(|c| !is_in_list(c)).next()?.trim_end_matches('.'))
}

fn latency(object: &VendorObject, event: &EventRow<String>) -> Option<MetricRow> {
    let mean = object.text("retirementlatencymean")?;
    let pmu = if event.pmu == ANY_CORE { "" } else { &event.pmu };
    let name = MetricRow::latency_name(&event.name);
    Some(MetricRow { name, formula: mean.into(), pmu: pmu.into(), ..MetricRow::default() })
}

/// The kernel's name for the PMU that a vendor calls `unit`.
fn pmu_of_unit(unit: &str) -> String {
    let unit = unit.to_ascii_lowercase();
    let pmu = match unit.as_str() {
        "core" | "cpu" | "default_core" => ANY_CORE,
        name if name.starts_with("armv") => ANY_CORE,
        "cbo" => "uncore_cbox",
        "sbo" => "uncore_sbox",
        "qpi ll" => "uncore_qpi",
        "upi ll" => "uncore_upi",
        "imph-u" => "uncore_arb",
        "l3pmc" => "amd_l3",
        "dfpmc" => "amd_df",
        "umcpmc" => "amd_umc",
        "cpu-m-cf" => "cpum_cf",
        "cpu-m-sf" => "cpum_sf",
        "pai-crypto" => "pai_crypto",
        "pai-ext" => "pai_ext",
        name if ["cpu_", "hisi_", "imx", "ali_", "arm_", "amd_", "uncore_"]
            .iter()
            .any(|p| name.starts_with(p)) =>
        {
            name
        }
        name => return format!("uncore_{name}"),
    };
    pmu.into()
}
