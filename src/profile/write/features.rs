//! The feature sections of a `perf.data`: what a reader needs to know of the machine and the events.

use std::collections::{BTreeMap, HashMap};
use std::time::SystemTime;

use super::bytes::Bytes;
use super::events::FileEvent;
use super::tracing;
use crate::backend::plan::Plan;
use crate::base::attr::Field;
use crate::base::attr::abi::{branch, kind};
use crate::base::diagnostic::{Notes, Result};
use crate::sys;

const TRACING_DATA: u8 = 1;
const OS_RELEASE: u8 = 4;
const ARCH: u8 = 6;
const CPU_COUNTS: u8 = 7;
const CPU_ID: u8 = 9;
const COMMAND_LINE: u8 = 11;
const EVENT_NAMES: u8 = 12;
/// An empty section, whose presence makes `perf report` show branches.
const BRANCH_STACK: u8 = 15;
const PMU_TYPES: u8 = 16;
const GROUPS: u8 = 17;
const CLOCK_DATA: u8 = 29;

/// All feature sections, by feature number.
pub(super) fn all(
    plan: &Plan,
    events: &[FileEvent],
    command_line: &[String],
    notes: &mut Notes,
) -> Result<BTreeMap<u8, Bytes>> {
    let machine = &plan.events.machine;
    let string = |text: &str| Bytes::new().string(text).done();
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").ok();
    let has_branches = events.iter().any(shows_branches);
    let sections = [
        (TRACING_DATA, tracing::formats(plan, events, notes)?),
        (OS_RELEASE, release.map(|release| string(release.trim_end()))),
        (ARCH, Some(string(machine.arch()))),
        (CPU_COUNTS, Some(cpu_counts(plan)?)),
        (CPU_ID, machine.cpuid().map(|id| string(&header_cpuid(id)))),
        (COMMAND_LINE, Some(strings(command_line))),
        (EVENT_NAMES, Some(event_names(events))),
        (BRANCH_STACK, if has_branches { Some(Bytes::new()) } else { None }),
        (PMU_TYPES, pmu_types(plan, events)),
        (GROUPS, groups(plan, events)),
        (CLOCK_DATA, clock_data(events)),
    ];
    Ok(sections.into_iter().filter_map(|(number, section)| Some((number, section?))).collect())
}

/// Rebuilds the one section that holds sample ids.
pub(super) fn renew(features: &mut BTreeMap<u8, Bytes>, events: &[FileEvent]) {
    features.insert(EVENT_NAMES, event_names(events));
}

/// Whether the event records branch stacks for their own sake, and not as an LBR call graph.
fn shows_branches(event: &FileEvent) -> bool {
    let branches = event.opened.value(Field::BRANCH_SAMPLE_TYPE);
    branches != 0 && branches & branch::CALL_STACK == 0
}

fn strings(words: &[String]) -> Bytes {
    let mut section = Bytes::new();
    section.count(words.len());
    for word in words {
        section.string(word);
    }
    section
}

/// The number of CPUs that are present, since any may come online, and the number that are online.
fn cpu_counts(plan: &Plan) -> Result<Bytes> {
    let platform = plan.events.machine.platform();
    let online = platform.online()?;
    let present = platform.present_cpus();
    let last = present.unwrap_or_default().union(online).iter().last();
    Ok(Bytes::new().u32(last.map_or(0, |last| last + 1)).count(online.len()).done())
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
