//! The feature section with the formats of the tracepoints, in version 0.6 of trace-cmd's layout.

use std::collections::{BTreeMap, BTreeSet};

use super::bytes::Bytes;
use super::events::FileEvent;
use crate::backend::plan::Plan;
use crate::base::diagnostic::{Diagnostic, Kind, Notes, Result};
use crate::machine::Machine;
use crate::sys;

/// `None` if there is no tracepoint among `events`.
pub(super) fn formats(plan: &Plan, events: &[FileEvent], notes: &mut Notes) -> Result<Option<Bytes>> {
    let mut systems: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for event in events {
        if let Some((system, name)) = plan.events.view(event.id).tracepoint()? {
            systems.entry(system).or_default().insert(name);
        }
    }
    if systems.is_empty() {
        return Ok(None);
    }

    let mut section = TracingData { bytes: Bytes::new(), machine: &plan.events.machine, notes };
    let (is_big_endian, word_size) = (cfg!(target_endian = "big"), size_of::<usize>());
    section.bytes.raw(b"\x17\x08\x44tracing0.6\0").raw([is_big_endian.into(), word_size as u8]);
    section.bytes.count(sys::page_size());
    for header in ["header_page", "header_event"] {
        section.bytes.padded(header, 1);
        section.add_file(&format!("events/{header}"));
    }
    section.add_system("ftrace", &systems.remove("ftrace").unwrap_or_default());
    section.bytes.count(systems.len());
    for (system, names) in &systems {
        section.bytes.padded(system, 1);
        section.add_system(system, names);
    }
    // No kernel symbols, no printk formats, and no saved process names.
    Ok(Some(section.bytes.u32(0).u32(0).u64(0).done()))
}

struct TracingData<'a> {
    bytes: Bytes,
    machine: &'a Machine,
    notes: &'a mut Notes,
}

impl TracingData<'_> {
    fn add_system(&mut self, system: &str, names: &BTreeSet<String>) {
        self.bytes.count(names.len());
        for name in names {
            self.add_file(&format!("events/{system}/{name}/format"));
        }
    }

    /// Appends a tracefs file. An unreadable one is written as empty with a warning, since perf can do without it.
    fn add_file(&mut self, path: &str) {
        let text = self.machine.tracing_file(path).unwrap_or_else(|error| {
            let message = format!("{}; perf cannot show this tracepoint's fields", error.message());
            self.notes.add(|| Diagnostic::warning(Kind::File, message));
            String::new()
        });
        self.bytes.u64(text.len() as u64).raw(text);
    }
}
