//! What the integration tests share.
#![allow(dead_code, reason = "each test program uses a part")]

pub mod needs;

use std::fmt::Write;

use evc::{Counts, EventList, Machine, Part, Reading};
use serde_json::Value;

pub fn model(name: &str) -> Machine {
    Machine::model(name).unwrap()
}

pub fn compile(machine: &str, expression: &str) -> EventList {
    model(machine).compile(expression).unwrap()
}

pub const DEVICES: &str = "sys/bus/event_source/devices";

/// A model with some files changed. `None` removes every file whose path has that prefix.
pub fn altered(name: &str, changes: &[(&str, Option<&str>)]) -> Machine {
    let mut snapshot: Value = serde_json::from_str(&model(name).snapshot().unwrap().0).unwrap();
    let files = snapshot["files"].as_object_mut().unwrap();
    for &(path, content) in changes {
        let path = if path.starts_with("sys/") || path.starts_with("proc/") {
            path.to_owned()
        } else {
            format!("{DEVICES}/{path}")
        };
        match content {
            Some(content) => drop(files.insert(path, content.into())),
            None => files.retain(|known, _| !known.starts_with(&path)),
        }
    }
    Machine::from_snapshot(snapshot.to_string().as_bytes()).unwrap()
}

/// A model with another CPUID string.
pub fn with_cpuid(name: &str, cpuid: &str) -> Machine {
    let mut snapshot: Value = serde_json::from_str(&model(name).snapshot().unwrap().0).unwrap();
    snapshot["cpuid"] = cpuid.into();
    Machine::from_snapshot(snapshot.to_string().as_bytes()).unwrap()
}

pub fn fields(attr: &evc::Attr) -> String {
    let shown = attr.fields().filter(|(name, _)| *name != "size");
    shown.map(|(name, value)| format!("{name}={value:#x}")).collect::<Vec<_>>().join(" ")
}

/// A line for each event, with `+` before a member.
pub fn outline(list: &EventList) -> String {
    let mut text = String::new();
    for event in list.events() {
        let mark = if event.leader() == event.index() { "" } else { "+ " };
        write!(
            text,
            "  {mark}{} [{} {}] {}",
            event.name(),
            event.pmu(),
            event.cpus(),
            event.attr().map_or("-".into(), fields)
        )
        .unwrap();
        if !event.unit().is_empty() {
            write!(text, " x{:e} {}", event.scale(), event.unit()).unwrap();
        }
        for (name, value) in event.terms() {
            write!(text, " <{name}{}>", value.map(|value| format!("={value}")).unwrap_or_default()).unwrap();
        }
        text.push('\n');
    }
    text
}

/// The groups as the kernel would get them, in an order that does not depend on how they were written.
pub fn opened_groups(list: &EventList) -> Vec<Vec<String>> {
    let describe = |index| {
        let event = list.event(index);
        Some(format!("{} on {}", fields(event.attr()?), event.cpus()))
    };
    let mut groups: Vec<Vec<String>> =
        list.groups().map(|group| group.filter_map(describe).collect()).collect();
    groups.retain(|group| !group.is_empty());
    groups.iter_mut().for_each(|group| group[1..].sort());
    groups.sort();
    groups
}

pub fn reading(counts: &Counts, name: &str) -> Reading {
    counts.get(name).unwrap().reading()
}

pub fn assert_in_order(earlier: &Counts, later: &Counts) {
    /// The kernel reads its clock a little before or after the counter.
    const SLACK: u64 = 500;
    fn parts(counts: &Counts) -> impl Iterator<Item = Part<'_>> {
        counts.totals().flat_map(|total| total.parts())
    }
    for (first, second) in parts(earlier).zip(parts(later)) {
        let (a, b) = (first.reading(), second.reading());
        let is_in_order = a.raw() <= b.raw() && a.time_running() <= b.time_running() + SLACK;
        assert!(is_in_order, "{}: {a:?} came before {b:?}", first.name());
    }
    assert!(earlier.elapsed() <= later.elapsed());
}

/// A KVM guest on an Intel CPU from Ice Lake on, which has a core PMU without `slots` and the `topdown-*` events.
pub fn intel_guest(name: &str) -> Machine {
    let hidden = ["cpu/events/slots", "cpu/events/topdown-", "uncore_", "power", "cstate_", "intel_"];
    altered(name, &hidden.map(|prefix| (prefix, None)))
}

/// A guest on an Arm CPU, which reads 0 as the core's slots.
pub fn arm_guest(name: &str) -> Machine {
    altered(name, &[("armv8_pmuv3_0/caps/slots", Some("0x00000000")), ("arm_spe", None)])
}
