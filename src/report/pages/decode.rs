//! The page of `evc decode`: the terms and event names of an encoding.

use std::collections::BTreeMap;
use std::io::{self, Write};

use serde::Serialize;

use super::parts::label_model;
use crate::base::text::printable;
use crate::machine::Machine;
use crate::machine::format::WORDS;
use crate::query::decode::Decoded;
use crate::report::json::JsonWriter;
use crate::report::schema::events::{MachineShape, hex};

#[derive(Serialize)]
struct MeaningShape<'a> {
    expression: &'a str,
    names: &'a [String],
    pmu: &'a str,
    terms: BTreeMap<&'a str, String>,
    uncovered: BTreeMap<&'a str, String>,
    variants: &'a [String],
}

fn shape(meaning: &Decoded) -> MeaningShape<'_> {
    MeaningShape {
        expression: meaning.expression(),
        names: meaning.names(),
        pmu: meaning.pmu(),
        terms: meaning.terms().map(|(name, value)| (name, hex(value))).collect(),
        uncovered: uncovered(meaning).map(|(word, bits)| (word, hex(bits))).collect(),
        variants: meaning.variants(),
    }
}

fn uncovered(meaning: &Decoded) -> impl Iterator<Item = (&'static str, u64)> {
    WORDS.into_iter().zip(meaning.uncovered()).filter(|&(_, bits)| bits != 0)
}

pub(super) fn write_json(
    json: &mut JsonWriter<'_>,
    machine: &Machine,
    meanings: &[Decoded],
) -> io::Result<()> {
    json.value("machine", &MachineShape::of(machine))?;
    json.list("meanings", meanings.iter().map(shape))
}

pub(super) fn write_text(out: &mut dyn Write, machine: &Machine, meanings: &[Decoded]) -> io::Result<()> {
    label_model(out, machine)?;
    meanings.iter().try_for_each(|meaning| write_meaning(out, meaning))
}

fn write_meaning(out: &mut dyn Write, meaning: &Decoded) -> io::Result<()> {
    writeln!(out, "{}", printable(meaning.expression()))?;
    let pmu = printable(meaning.pmu());
    let place =
        if meaning.expression().starts_with(meaning.pmu()) { String::new() } else { format!(" on {pmu}") };
    for name in meaning.names() {
        writeln!(out, "  is {}{place}", printable(name))?;
    }
    if meaning.names().is_empty() {
        writeln!(out, "  has no name on {pmu}")?;
    }
    for variant in meaning.variants() {
        writeln!(out, "  equals {}", printable(variant))?;
    }
    for (word, bits) in uncovered(meaning) {
        let numbers: Vec<String> =
            (0..64).filter(|bit| bits >> bit & 1 == 1).map(|bit| bit.to_string()).collect();
        writeln!(out, "  no field covers these bits of {word}: {} ({bits:#x})", numbers.join(", "))?;
    }
    Ok(())
}
