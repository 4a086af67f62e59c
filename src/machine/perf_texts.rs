//! The descriptions of events and metrics that an installed perf prints. evc embeds none of them.

use std::collections::HashMap;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::thread;
use std::time::Duration;

use serde::Deserialize;

use super::Machine;
use crate::base::text;

/// perf takes about a second on a large server.
const PATIENCE: Duration = Duration::from_secs(10);

/// An object of `perf list --json`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Entry {
    event_name: String,
    metric_name: String,
    /// The PMU.
    unit: String,
    brief_description: String,
    public_description: String,
}

/// By name in lower case. On a hybrid CPU, one name has an entry for each core type.
type Entries = HashMap<String, Vec<Entry>>;

#[derive(Default)]
pub(crate) struct PerfTexts {
    events: Entries,
    metrics: Entries,
}

impl PerfTexts {
    /// Asks the program `perf` about the CPU of `machine`. `None` if it gives no list in time, as perf 6.1 does
    /// not.
    pub(crate) fn ask(perf: &Path, machine: &Machine) -> Option<PerfTexts> {
        let mut command = Command::new(perf);
        command.args(["list", "--json"]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        if !machine.is_live() {
            // Without an id, perf would describe the events of the CPU that it runs on.
            command.env("PERF_CPUID", machine.cpuid()?);
        }
        let mut child = command.spawn().ok()?;
        let (output, (sender, receiver)) = (child.stdout.take()?, mpsc::channel());
        let reader = thread::Builder::new().spawn(move || sender.send(text::decode(output)));
        let json = reader.ok().and_then(|_| receiver.recv_timeout(PATIENCE).ok()?.ok());
        // Its output has ended or is no longer wanted, so there is nothing to do if either call fails.
        let _ = child.kill();
        let _ = child.wait();
        Self::parse(&json?)
    }

    fn parse(json: &str) -> Option<PerfTexts> {
        let mut texts = PerfTexts::default();
        for entry in serde_json::from_str::<Vec<Entry>>(json).ok()? {
            // perf writes an event of sysfs as `pmu/name/`.
            let event = entry.event_name.split('/').nth(1).unwrap_or(&entry.event_name);
            let (entries, name) = if event.is_empty() {
                (&mut texts.metrics, &*entry.metric_name)
            } else {
                (&mut texts.events, event)
            };
            if !entry.text().is_empty() {
                entries.entry(name.to_ascii_lowercase()).or_default().push(entry);
            }
        }
        Some(texts)
    }

    pub(crate) fn of_event(&self, name: &str, pmu: &str) -> Option<&str> {
        find(&self.events, name, pmu)
    }

    /// `core_type` is empty unless the machine is hybrid.
    pub(crate) fn of_metric(&self, name: &str, core_type: &str) -> Option<&str> {
        find(&self.metrics, name, core_type)
    }
}

impl Entry {
    fn text(&self) -> &str {
        if self.brief_description.is_empty() { &self.public_description } else { &self.brief_description }
    }
}

/// Another PMU's event of the same name may count something else, so its text is not taken.
fn find<'a>(entries: &'a Entries, name: &str, pmu: &str) -> Option<&'a str> {
    let namesakes = entries.get(&name.to_ascii_lowercase())?;
    let is_for_any_core = |entry: &&Entry| ["", "cpu", "default_core"].contains(&entry.unit.as_str());
    let own = namesakes.iter().find(|entry| entry.unit == pmu || super::names::family(&entry.unit) == pmu);
    own.or_else(|| namesakes.iter().find(is_for_any_core)).map(Entry::text)
}
