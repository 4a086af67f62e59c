//! A comparison as JSON. `docs/compare.md` has its keys.

use std::io;

use serde::Serialize;

use crate::backend::count::reading::State;
use crate::measure::compare::change::Change;
use crate::measure::compare::comparison::Comparison;
use crate::measure::compare::gate::Gate;
use crate::measure::compare::saved::SavedCommand;
use crate::report::json::JsonWriter;

#[derive(Serialize)]
struct ChangeShape<'a> {
    command: &'a str,
    against: &'a str,
    measure: &'a str,
    change: Option<f64>,
    low: Option<f64>,
    high: Option<f64>,
    verdict: &'static str,
    state: State,
}

impl<'a> ChangeShape<'a> {
    fn of(change: &'a Change) -> Self {
        let (low, high) = change.interval().unzip();
        ChangeShape {
            command: change.command(),
            against: &change.against,
            measure: change.measure(),
            change: change.fraction(),
            low,
            high,
            verdict: change.direction().as_str(),
            state: change.state(),
        }
    }
}

#[derive(Serialize)]
struct GateShape<'a> {
    gate: String,
    /// `None` for a gate that cannot be judged.
    command: Option<&'a str>,
    outcome: &'static str,
}

impl Comparison {
    /// The document of `evc compare --json`: every run's values, the changes, and the outcomes of `gates`.
    pub fn to_json(&self, gates: &[Gate]) -> String {
        let mut text = Vec::new();
        // Writing to memory cannot fail.
        let _ = self.write_json(gates, &mut text);
        String::from_utf8_lossy(&text).into_owned()
    }

    fn write_json(&self, gates: &[Gate], out: &mut Vec<u8>) -> io::Result<()> {
        let mut outcomes = Vec::new();
        for gate in gates {
            let shape = |command, outcome| GateShape { gate: gate.to_string(), command, outcome };
            match gate.judge(self) {
                Ok(judged) => outcomes.extend(
                    judged.iter().map(|&(change, outcome)| shape(Some(change.command()), outcome.as_str())),
                ),
                Err(_) => outcomes.push(shape(None, "error")),
            }
        }
        let mut json = JsonWriter::start(out)?;
        json.value("machine", &self.origin)?;
        json.value("rounds", &self.rounds())?;
        json.list("commands", self.commands.iter().map(SavedCommand::of))?;
        json.list("baseline", self.baseline.iter().map(SavedCommand::of))?;
        json.list("changes", self.changes().iter().map(ChangeShape::of))?;
        json.list("gates", outcomes)?;
        json.list("notes", self.notes())?;
        json.finish()
    }
}
