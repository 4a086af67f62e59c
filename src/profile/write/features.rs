//! The feature sections of a `perf.data`: what a reader needs to know of the machine and the events.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{BufRead, BufReader};
use std::time::SystemTime;

use super::bytes::Bytes;
use super::events::FileEvent;
use super::{intel_pt, topology, tracing};
use crate::backend::plan::Plan;
use crate::base::attr::Field;
use crate::base::attr::abi::{branch, kind, sample};
use crate::base::diagnostic::{Notes, Result};
use crate::machine::Machine;
use crate::profile::format::feature::{EVENT_NAMES, OS_RELEASE};
use crate::sys;

pub(super) const TRACING_DATA: u8 = 1;
const HOST_NAME: u8 = 3;
const VERSION: u8 = 5;
const ARCH: u8 = 6;
const CPU_COUNTS: u8 = 7;
const CPU_NAME: u8 = 8;
const CPU_ID: u8 = 9;
const TOTAL_MEMORY: u8 = 10;
const COMMAND_LINE: u8 = 11;
const CPU_TOPOLOGY: u8 = 13;
const NUMA_TOPOLOGY: u8 = 14;
/// An empty section, whose presence makes `perf report` show branches.
const BRANCH_STACK: u8 = 15;
const PMU_TYPES: u8 = 16;
const GROUPS: u8 = 17;
/// An index of the pieces of trace. It stays empty, since it would be rewritten in every round; perf then finds them.
const TRACE_INDEX: u8 = 18;
const SAMPLE_TIMES: u8 = 21;
const MEMORY_BLOCKS: u8 = 22;
#[cfg(feature = "compression")]
pub(super) const COMPRESSED: u8 = 27;
const CPU_CAPABILITIES: u8 = 28;
const CLOCK_DATA: u8 = 29;
const CORE_TYPES: u8 = 30;
const PMU_CAPABILITIES: u8 = 31;

/// Whether the pipe format has this feature as a `HEADER_FEATURE` record.
pub(super) fn suits_pipe(number: u8) -> bool {
    ![TRACING_DATA, BRANCH_STACK, TRACE_INDEX, SAMPLE_TIMES, CORE_TYPES].contains(&number)
}

/// All feature sections, by feature number.
pub(super) fn all(
    plan: &Plan,
    events: &[FileEvent],
    command_line: &[String],
    notes: &mut Notes,
) -> Result<BTreeMap<u8, Bytes>> {
    let machine = &plan.events.machine;
    let string = |text: &str| Bytes::new().string(text).done();
    let kernel = |name| machine.platform().source.text(&format!("proc/sys/kernel/{name}"));
    let online = machine.online_cpus()?;
    let has_branches = events.iter().any(shows_branches);
    let has_data_sources =
        events.iter().any(|event| event.opened.value(Field::SAMPLE_TYPE) & sample::DATA_SRC != 0);
    let sections = [
        (TRACING_DATA, tracing::formats(plan, events, notes)?),
        (HOST_NAME, kernel("hostname").map(|name| string(&name))),
        (OS_RELEASE, kernel("osrelease").map(|release| string(&release))),
        (VERSION, Some(string(concat!("evc-", env!("CARGO_PKG_VERSION"))))),
        (ARCH, Some(string(machine.arch()))),
        (CPU_COUNTS, Some(Bytes::new().u32(topology::cpu_limit(machine, online)).count(online.len()).done())),
        (CPU_NAME, cpu_name().map(|name| string(&name))),
        (CPU_ID, machine.cpuid().map(|id| string(&header_cpuid(id)))),
        (TOTAL_MEMORY, topology::total_memory(machine)),
        (COMMAND_LINE, Some(Bytes::new().strings(command_line).done())),
        (EVENT_NAMES, Some(event_names(events))),
        (CPU_TOPOLOGY, Some(topology::cpus(machine, online))),
        (NUMA_TOPOLOGY, Some(topology::nodes(machine, online))),
        (BRANCH_STACK, if has_branches { Some(Bytes::new()) } else { None }),
        (PMU_TYPES, pmu_types(plan, events)),
        (GROUPS, groups(plan, events)),
        (TRACE_INDEX, intel_pt::tracer(plan).map(|_| Bytes::new().u64(0).done())),
        (SAMPLE_TIMES, Some(Bytes::new().u64(0).u64(0).done())),
        (MEMORY_BLOCKS, if has_data_sources { topology::memory_blocks(machine) } else { None }),
        (CPU_CAPABILITIES, capabilities(machine, "cpu")),
        (CLOCK_DATA, clock_data(events)),
        (CORE_TYPES, topology::core_types(machine)),
        (PMU_CAPABILITIES, other_capabilities(machine)),
    ];
    Ok(sections.into_iter().filter_map(|(number, section)| Some((number, section?))).collect())
}

/// Rebuilds the one section that holds sample ids.
pub(super) fn renew(features: &mut BTreeMap<u8, Bytes>, events: &[FileEvent]) {
    features.insert(EVENT_NAMES, event_names(events));
}

/// Sets the times of the first and the last sample, by which a reader finds a share of the recording.
pub(super) fn set_sample_times(features: &mut BTreeMap<u8, Bytes>, [first, last]: [u64; 2]) {
    features.insert(SAMPLE_TIMES, Bytes::new().u64(first).u64(last).done());
}

/// Whether the event records branch stacks for their own sake, and not as an LBR call graph.
fn shows_branches(event: &FileEvent) -> bool {
    let branches = event.opened.value(Field::BRANCH_SAMPLE_TYPE);
    branches != 0 && branches & branch::CALL_STACK == 0
}

/// Reads only the first CPU's lines, since the kernel takes a while to write those of all.
fn cpu_name() -> Option<String> {
    let lines = BufReader::new(File::open("/proc/cpuinfo").ok()?).lines().map_while(std::io::Result::ok);
    let name = |line: String| Some(line.strip_prefix("model name")?.split_once(':')?.1.trim().to_owned());
    lines.take_while(|line| !line.is_empty()).find_map(name)
}

/// The files in a PMU's `caps`, such as the depth of its branch stack. `None` if there are none.
fn capabilities(machine: &Machine, pmu: &str) -> Option<Bytes> {
    let (source, folder) = (&machine.platform().source, format!("sys/bus/event_source/devices/{pmu}/caps"));
    let names = source.list(&folder).ok().filter(|names| !names.is_empty())?;
    let mut section = Bytes::new();
    section.count(names.len());
    for name in &names {
        section.string(name).string(&source.text(&format!("{folder}/{name}")).unwrap_or_default());
    }
    Some(section)
}

/// The capabilities of the core PMUs that are not called `cpu`.
fn other_capabilities(machine: &Machine) -> Option<Bytes> {
    let describe = |pmu| Some(capabilities(machine, pmu)?.string(pmu).done().0);
    let pmus: Vec<Vec<u8>> = machine.core_pmus().filter(|&pmu| pmu != "cpu").filter_map(describe).collect();
    if pmus.is_empty() { None } else { Some(Bytes::new().count(pmus.len()).raw(pmus.concat()).done()) }
}

/// The header has an x86 id in decimal and with commas.
fn header_cpuid(id: &str) -> String {
    let decimal = |hex| u32::from_str_radix(hex, 16).unwrap_or(0);
    match id.split('-').collect::<Vec<_>>()[..] {
        [vendor, family, model, stepping] => {
            format!("{vendor},{family},{},{}", decimal(model), decimal(stepping))
        }
        _ => id.to_owned(),
    }
}

fn event_names(events: &[FileEvent]) -> Bytes {
    let mut section = Bytes::new();
    section.count(events.len()).count(events.first().map_or(0, |event| event.attr.len()));
    for event in events {
        section.raw(&event.attr).count(event.sample_ids.len()).string(&event.name).raw(event.id_bytes().0);
    }
    section
}

/// The PMU name of each type number in use. Generic types belong to no PMU, and a clock that replaced `cycles` does not
/// have the type of the event's PMU, so both are skipped.
fn pmu_types(plan: &Plan, events: &[FileEvent]) -> Option<Bytes> {
    let mut names = BTreeMap::new();
    for event in events {
        let (opened, pmu) = (event.opened.type_(), &plan.events[event.id].pmu);
        if opened == pmu.kind && ![kind::HARDWARE, kind::CACHE].contains(&opened) {
            names.insert(opened, &pmu.name);
        }
    }
    let mut section = Bytes::new();
    section.count(names.len());
    for (&number, name) in &names {
        section.u32(number).string(name);
    }
    if names.is_empty() { None } else { Some(section) }
}

/// Each group's name, the position of its leader, and its size. Its members must follow its leader.
fn groups(plan: &Plan, events: &[FileEvent]) -> Option<Bytes> {
    let leaders: HashMap<_, _> =
        plan.calls.iter().filter_map(|call| Some((call.event, plan.calls[call.leader?].event))).collect();
    let (mut count, mut entries) = (0, Bytes::new());
    for (position, leader) in events.iter().enumerate() {
        let is_member = |event: &&FileEvent| leaders.get(&event.id) == Some(&leader.id);
        let members = events[position + 1..].iter().take_while(is_member).count();
        if members > 0 {
            let name = plan.events.view(leader.id).group_name().unwrap_or("{anon_group}");
            entries.string(name).count(position).count(1 + members);
            count += 1;
        }
    }
    if count == 0 { None } else { Some(Bytes::new().count(count).raw(entries.0).done()) }
}

/// One instant on both the samples' clock and the wall clock, so that a reader can show the time of day.
fn clock_data(events: &[FileEvent]) -> Option<Bytes> {
    const VERSION: u32 = 1;
    let attr = &events.iter().find(|event| event.opened.has(Field::USE_CLOCKID))?.opened;
    let clock = attr.value(Field::CLOCKID) as u32;
    let own_time = sys::clock_time(clock as i32).ok()?;
    let wall_time = SystemTime::UNIX_EPOCH.elapsed().ok()?;
    let (wall_time, own_time) = (wall_time.as_nanos() as u64, own_time.as_nanos() as u64);
    Some(Bytes::new().u32(VERSION).u32(clock).u64(wall_time).u64(own_time).done())
}
