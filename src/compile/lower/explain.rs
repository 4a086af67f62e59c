//! Says why a name is unknown here, and what was probably meant.

use super::names::{BUILT_IN, PROBE_TERMS, base, raw_code};
use crate::base::arch::Arch;
use crate::base::attr::Attr;
use crate::base::diagnostic::words::{all, nearest, quote};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Span};
use crate::base::generic::{Generic, Tool};
use crate::base::sorting;
use crate::compile::syntax::modifiers;
use crate::machine::Machine;
use crate::machine::format::WORDS;
use crate::machine::names::{family, is_glob};
use crate::machine::pmu::{Pmu, Role};
use crate::machine::tables::by_unit::Spelled;
use crate::machine::tables::packed::Packed;
use crate::machine::tables::row::{ANY_CORE, number};
use crate::machine::tables::{Name, Table, VendorEvent, cpuid};

pub(crate) const NO_CORE: &str = "this machine exposes no core PMU";
pub(crate) const WHY_NO_CORE: &str =
    "most virtual machines hide the hardware counters; software events such as `task-clock` still work";

/// The events in sysfs that Intel's cores have from Ice Lake on.
const INTEL_TOPDOWN: [&str; 9] = [
    "slots",
    "topdown-retiring",
    "topdown-bad-spec",
    "topdown-fe-bound",
    "topdown-be-bound",
    "topdown-heavy-ops",
    "topdown-br-mispredict",
    "topdown-fetch-lat",
    "topdown-mem-bound",
];

fn generic_names() -> Vec<String> {
    let mut names = Vec::new();
    for generic in Generic::all() {
        names.extend(generic.spellings().iter().skip(1).map(|&name| name.to_owned()));
        names.push(generic.name());
    }
    names
}

/// One PMU of each family, since the units of a family have the same events.
fn families(machine: &Machine) -> Vec<&Pmu> {
    let mut pmus: Vec<&Pmu> = machine.pmus().map(|pmu| &**pmu).collect();
    pmus.dedup_by(|next, kept| next.family() == kept.family() && next.role != Role::Core);
    pmus
}

fn pmu_list(machine: &Machine) -> String {
    let mut names: Vec<&str> =
        machine.devices().unwrap_or_default().iter().map(|device| family(&device.name)).collect();
    names.dedup();
    format!("this machine has {}", names.join(", "))
}

fn nearest_events(machine: &Machine, name: &str) -> Vec<String> {
    let generic = generic_names();
    let mut known: Vec<&str> = generic.iter().map(String::as_str).collect();
    Tool::all(machine.architecture()).for_each(|tool| known.push(tool.name()));
    let mut tables: Vec<&Table> = families(machine).into_iter().map(Pmu::table).collect();
    tables.dedup_by_key(|table| table.model.name);
    for list in tables.into_iter().flat_map(Table::by_unit) {
        if machine.pmus().any(|pmu| pmu.suits(list.unit().0, list.unit().1)) {
            known.extend(list.iter().map(Spelled::name));
        }
    }
    families(machine).into_iter().for_each(|pmu| known.extend(pmu.alias_names()));
    let lower = name.to_ascii_lowercase();
    let near = renamed_or_nearest(name, &known);
    if near.is_empty() { relatives(&lower, &known) } else { near }
}

/// Intel adds or drops the word `uops` from one CPU to the next, as in `mem_load_uops_retired.l3_miss`. That is too
/// many letters for a typo.
fn renamed_or_nearest(name: &str, known: &[&str]) -> Vec<String> {
    let lower = name.to_ascii_lowercase();
    let without_uops = |name: &str| name.replacen("_uops_", "_", 1);
    let wanted = without_uops(&lower);
    match known.iter().find(|&&other| other != lower && without_uops(other) == wanted) {
        Some(&renamed) => vec![renamed.to_owned()],
        None => nearest(name, known),
    }
}

/// Suggests the same event with other unit masks. Vendors shorten and lengthen a mask's name from one CPU to the
/// next, so a mask is preferred if it is a prefix or an extension of the written one.
fn relatives<'a>(name: &str, known: &[&'a str]) -> Vec<String> {
    let (event, mask) = name.split_once('.').unwrap_or((name, ""));
    let mask_of = |known: &'a str| known.strip_prefix(event)?.strip_prefix('.');
    let mut masks: Vec<&str> = known.iter().copied().filter_map(mask_of).collect();
    sorting::sort(&mut masks);
    masks.dedup();
    let is_close = |other: &&str| mask.starts_with(other) || other.starts_with(mask);
    if masks.iter().any(is_close) {
        masks.retain(is_close);
    }
    masks.into_iter().take(6).map(|mask| format!("{event}.{mask}")).collect()
}

pub(super) fn filtered_out(machine: &Machine, name: &str) -> Error {
    let filter = quote(machine.pmu_filter().unwrap_or_default());
    Error::error(Kind::UnknownEvent, format!("{} is on no PMU that matches the filter {filter}", quote(name)))
        .with_help("name its PMU exactly, or drop the filter")
}

pub(super) fn cannot_be_filtered() -> Error {
    Error::error(Kind::Term, "only tracepoints, probes and hardware tracers take a filter")
        .with_help("a filter applies to every event of the `-e` before it, so give this event its own `-e`")
}

pub(super) fn control_bits_dropped(config: u64) -> Diagnostic {
    let message = format!("this is a topdown metric, which the kernel reads correctly only as `r{config:x}`");
    Diagnostic::note(Kind::Term, message)
        .with_help("its control bits are dropped; the kernel sets those itself")
}

/// A warning if `attr` has the value for the second filter register of a Skylake-X or Cascade Lake CHA in the low half
/// of `config1`, as perf's tables do. Only events of the request queue use that register.
pub(super) fn dropped_filter(pmu: &Pmu, attr: &Attr) -> Option<Diagnostic> {
    /// The bits that admit both kinds of memory, which each such value has.
    const ANY_MEMORY: u64 = 0x30;
    const FILTERS_BY_THREAD: u64 = 1 << 19;
    let [config, filter, ..] = attr.config_words();
    let is_of_queue = matches!(config & 0xff, 0x35 | 0x36) && config & FILTERS_BY_THREAD == 0;
    let is_misplaced = filter >> 32 == 0 && filter & ANY_MEMORY == ANY_MEMORY;
    if !is_of_queue || !is_misplaced || !matches!(pmu.field("filter_opc0"), Ok(Some(_))) {
        return None;
    }
    let message = "the driver drops this event's filter, which is in the low half of `config1`";
    let help = format!("to filter, add the term `config1={:#x}`", filter << 32);
    Some(Diagnostic::warning(Kind::Term, message).with_help(help))
}

pub(super) fn no_core_pmu(machine: &Machine, name: &str) -> Error {
    Error::error(Kind::UnknownPmu, format!("{} is a hardware event, and {NO_CORE}", quote(name)))
        .with_help(WHY_NO_CORE)
        .with_help(pmu_list(machine))
}

/// An error for a `name` that the tables have only for a PMU that this machine lacks, or for other CPUs.
fn known_elsewhere(machine: &Machine, name: &str) -> Option<Error> {
    let lower = name.to_ascii_lowercase();
    let (lower, own) = (Name::from(&*lower), machine.platform().table());
    if let Some(row) = own.find(lower, |_, compat| compat.is_empty()).map(VendorEvent::details) {
        if (row.pmu == ANY_CORE || row.pmu.starts_with("cpu_")) && machine.cores().len() == 0 {
            return Some(no_core_pmu(machine, name));
        }
        let message = format!(
            "{} is an event of the PMU `{}`, which this machine does not expose",
            quote(name),
            row.pmu
        );
        return Some(
            Error::error(Kind::UnknownPmu, message)
                .with_help(
                    machine.advice_on_missing_pmu(row.pmu).unwrap_or("its driver may not be loaded".into()),
                )
                .with_help(pmu_list(machine)),
        );
    }
    let has_it =
        |table: &Packed| !table.name.ends_with("/standard") && table.among(lower.embedded).next().is_some();
    let mut tables: Vec<&str> = Packed::all().filter(has_it).map(|table| table.name).collect();
    sorting::sort_by_key(&mut tables, |&table| (cpuid::maker(table) != cpuid::maker(own.model.name), table));
    let maker = cpuid::maker(tables.first()?);
    let this = match (own.model.name, machine.cpuid()) {
        ("", Some(id)) => format!("evc has no table for this CPU ({id})"),
        ("", None) => "this CPU is unknown".into(),
        (table, _) => format!("this is {}", cpuid::describe(table)),
    };
    let models = all(tables.iter().filter_map(|table| table.rsplit('/').next()));
    let message = match maker == cpuid::maker(own.model.name) && !own.model.name.is_empty() {
        true => format!("{} is a name of other models, and {this}", quote(name)),
        false => format!("{} is {maker} name, and {this}", quote(name)),
    };
    let error = Error::error(Kind::UnknownEvent, message).with_help(format!("it exists on {models}"));
    Some(match own.model.name {
        "" => error
            .with_help("an events directory (`--events-dir`, EVC_EVENTS_DIR) can supply a newer CPU's names"),
        _ => error,
    })
}

/// The PMU that has the event `name` in sysfs, where its module is loaded.
fn usual_pmu_of(name: &str) -> Option<&'static str> {
    match name.split_once('-')? {
        ("energy", _) => Some("power"),
        (state, "residency") if state.starts_with('c') => Some("cstate_core"),
        _ => None,
    }
}

pub(super) fn unknown_event(machine: &Machine, name: &str) -> Error {
    let lower = name.to_ascii_lowercase();
    if let Some(pmu) =
        machine.pmus().find(|pmu| pmu.role == Role::Core && matches!(pmu.event(&lower), Ok(Some(_))))
    {
        let message =
            format!("{} is an event of `{}`, which is not the chosen core type", quote(name), pmu.name);
        return Error::error(Kind::UnknownEvent, message).suggesting([format!("{}/{name}/", pmu.name)]);
    }
    let is_topdown = INTEL_TOPDOWN.contains(&lower.as_str());
    if Generic::on_core(&lower).is_some() || is_topdown && machine.cores().len() == 0 {
        return no_core_pmu(machine, name);
    }
    let unknown =
        || Error::error(Kind::UnknownEvent, format!("there is no event {} on this machine", quote(name)));
    if machine
        .devices()
        .unwrap_or_default()
        .iter()
        .any(|device| device.name == name || family(&device.name) == name)
    {
        return unknown()
            .with_help(format!("that is a PMU, which takes terms between slashes: `{name}/.../`"));
    }
    if let Some(code) =
        number(name).or(raw_code(&name.to_ascii_lowercase(), Span::default()).and_then(Result::ok))
    {
        return unknown()
            .suggesting([format!("r{code:x}")])
            .with_help("a raw code is `r` and hexadecimal digits");
    }
    if is_glob(name) {
        return unknown()
            .with_help("globs match PMUs and tracepoints, not events; `evc list PATTERN` finds names");
    }
    if is_topdown && machine.pmus().any(|pmu| pmu.has_hidden_slots()) {
        return unknown()
            .with_help("this CPU has it, so a hypervisor hides it or the kernel is too old")
            .with_help("`--topdown` works the shares out from general-purpose events");
    }
    if let Some(pmu) = usual_pmu_of(&lower)
        && let Some(advice) = machine.advice_on_missing_pmu(pmu)
    {
        return unknown().with_help(format!("it is an event of the PMU `{pmu}`")).with_help(advice);
    }
    let error =
        known_elsewhere(machine, name).unwrap_or_else(unknown).suggesting(nearest_events(machine, name));
    error.with_help(
        machine.platform().unserved_cpu().unwrap_or("`evc list` shows what this machine can count".into()),
    )
}

fn written_for_x86(machine: &Machine) -> String {
    format!(
        "this looks written for x86, and the machine is {}: event codes do not carry over, so find the event by name with `evc list`",
        machine.arch()
    )
}

pub(crate) fn unknown_pmu(machine: &Machine, name: &str) -> Error {
    let error = Error::error(Kind::UnknownPmu, format!("there is no PMU {} on this machine", quote(name)));
    let cores: Vec<&str> = machine.core_pmus().collect();
    let error = match (name, cores.len()) {
        ("cpu" | "cpu_core" | "cpu_atom" | "cpu_lowpower", 1..) if machine.architecture() == Arch::Arm64 => {
            error.with_help(written_for_x86(machine)).suggesting(cores)
        }
        ("cpu" | "cpu_core" | "cpu_atom" | "cpu_lowpower", 0) => {
            error.with_help(NO_CORE).with_help(WHY_NO_CORE)
        }
        ("cpu_core" | "cpu_atom" | "cpu_lowpower", 1) => {
            error.with_help("this machine is not hybrid: it has one core PMU").suggesting(cores)
        }
        ("cpu" | "cpu_core" | "cpu_atom" | "cpu_lowpower", _) => error.suggesting(cores),
        _ => {
            let names = machine.devices().unwrap_or_default().iter().map(|device| family(&device.name));
            error.suggesting(nearest(name, names.flat_map(|name| [name, name.trim_start_matches("uncore_")])))
        }
    };
    machine.advice_on_missing_pmu(name).into_iter().fold(error, Error::with_help).with_help(pmu_list(machine))
}

/// The error for an unknown `name` in `name/terms/`, where either a PMU or an event may have been meant.
pub(super) fn unknown_pmu_or_event(machine: &Machine, name: &str) -> Error {
    let (as_pmu, as_event) = (unknown_pmu(machine, name), unknown_event(machine, name));
    let is_like_event =
        as_event.suggestions().next().is_some() || as_event.kind() == Kind::UnknownPmu || name.contains('.');
    let is_known_pmu = machine.advice_on_missing_pmu(name).is_some();
    if is_like_event
        && !is_known_pmu
        && as_pmu.suggestions().next().is_none()
        && !name.starts_with("cpu_")
        && name != "cpu"
    {
        as_event
    } else {
        as_pmu
    }
}

/// The error for an unknown term. Unless it `has_value`, the term may have been meant as an event's name.
pub(super) fn unknown_term(machine: &Machine, pmu: &Pmu, name: &str, has_value: bool) -> Error {
    let lower = name.to_ascii_lowercase();
    let fields: Vec<&str> = pmu
        .fields()
        .into_iter()
        .map(|(name, _)| name)
        .chain(pmu.probes().into_iter().flat_map(|_| PROBE_TERMS))
        .collect();
    let mut known = [&fields[..], &BUILT_IN, &WORDS].concat();
    let field_list = match fields.is_empty() {
        true => format!("`{}` has no format fields; set `config` itself", pmu.name),
        false => format!("the fields of `{}` are {}", pmu.name, fields.join(", ")),
    };
    let is_for_x86 = ["umask", "cmask", "inv", "edge", "any", "offcore_rsp", "ldlat"].contains(&name)
        && pmu.role == Role::Core
        && !machine.architecture().is_x86();
    if has_value || is_for_x86 {
        let error = Error::error(Kind::Term, format!("`{}` has no term {}", pmu.name, quote(name)));
        let error = match is_for_x86 {
            true => error.with_help(written_for_x86(machine)),
            false => error.suggesting(nearest(name, &known)),
        };
        return error.with_help(field_list);
    }
    let error =
        Error::error(Kind::UnknownEvent, format!("`{}` has no event or term {}", pmu.name, quote(name)));
    let has_it = |other: &&Pmu| matches!(base(other, lower.as_str().into()), Ok(Some(_)));
    let owners: Vec<_> =
        families(machine).into_iter().filter(has_it).map(|other| quote(other.family())).collect();
    if !owners.is_empty() {
        return error.with_help(format!("that is an event of {}", all(owners)));
    }
    if name.bytes().all(|byte| byte.is_ascii_digit()) {
        return error.with_help("a number has no commas in it, and a value follows its term: `term=1000`");
    }
    let generic = if pmu.role == Role::Core { generic_names() } else { Vec::new() };
    known.append(&mut pmu.event_names());
    known.extend(generic.iter().map(String::as_str));
    let near = renamed_or_nearest(name, &known);
    let error = if near.is_empty() { known_elsewhere(machine, name).unwrap_or(error) } else { error };
    error.suggesting(near).with_help(field_list)
}

pub(super) fn term_without_pmu(name: &str, what: &str) -> Error {
    Error::error(Kind::Term, format!("{what} takes no term {}", quote(name)))
        .suggesting(nearest(name, [&BUILT_IN[..], &WORDS].concat()))
        .with_help("a PMU's own fields need its name, as in `cpu/r3c,cmask=1/`")
}

/// The error for a `first:second` that matches no tracepoint. `cause` is the error from reading tracefs, if any.
pub(super) fn unknown_tracepoint(
    machine: &Machine,
    text: &str,
    first: Span,
    second: Span,
    cause: Option<Error>,
) -> Error {
    let (system, name, span) = (first.of(text), second.of(text), first.to(second));
    let is_event = |name: &str| {
        let lower = name.to_ascii_lowercase();
        Generic::on_core(&lower).is_some()
            || families(machine)
                .into_iter()
                .any(|pmu| matches!(base(pmu, lower.as_str().into()), Ok(Some(_))))
    };
    let dotted = format!("{system}.{name}").to_ascii_lowercase();
    if is_event(&dotted) {
        let message = format!(
            "{} is libpfm's spelling; perf joins an event and its unit mask with a dot",
            quote(span.of(text))
        );
        return Error::error(Kind::UnknownEvent, message).at(span).suggesting([dotted]);
    }
    let systems = machine.tracing_systems();
    let is_system = systems.as_ref().is_ok_and(|systems| systems.iter().any(|known| known == system));
    if !is_system && (is_event(system) || raw_code(system, first).is_some()) {
        return modifiers::unknown(text, second);
    }
    if !is_system && let Some(error) = known_elsewhere(machine, &dotted) {
        return error
            .at(span)
            .with_help("perf joins an event and its unit mask with a dot, where libpfm has a colon");
    }
    if let Some(error) = cause.or(systems.err()) {
        return error.at(span);
    }
    let message = match is_glob(span.of(text)) {
        true => format!("no tracepoint matches {}", quote(span.of(text))),
        false => format!("there is no tracepoint {}", quote(span.of(text))),
    };
    let known = machine.tracepoint_names().unwrap_or_default();
    let full = |(system, name): &(String, String)| format!("{system}:{name}");
    let mut near = nearest(&format!("{system}:{name}"), known.iter().map(full));
    if near.is_empty() {
        near.extend(known.iter().filter(|(_, known)| known == name).map(full).take(3));
    }
    near.retain(|known| *known != format!("{system}:{name}"));
    let pattern = if is_system { system } else { "*" };
    Error::error(Kind::UnknownEvent, message)
        .at(span)
        .suggesting(near)
        .with_help(format!("`evc list '{pattern}:*'` shows those that exist"))
}
