//! Pieces of text that several pages share.

use std::io::{self, Write};

use crate::base::attr::Attr;
use crate::base::text::printable;
use crate::machine::Machine;

/// Writes a heading if `machine` is a model, so that nobody takes its results for a real machine's.
pub(super) fn label_model(out: &mut dyn Write, machine: &Machine) -> io::Result<()> {
    if machine.is_model() {
        writeln!(out, "On a model of: {}\n", printable(machine.description()))?;
    }
    Ok(())
}

/// The fields of `attr` that are set, except `type`, `size` and `config`.
pub(super) fn other_fields(attr: &Attr) -> String {
    let word = |(name, value)| match (name, Attr::width(name)) {
        ("type" | "size" | "config", _) => None,
        (_, 1) => Some(name.to_owned()),
        (_, 64) if name != "sample_period" => Some(format!("{name}={value:#x}")),
        _ => Some(format!("{name}={value}")),
    };
    attr.fields().filter_map(word).collect::<Vec<_>>().join(" ")
}

pub(super) fn write_attr(out: &mut dyn Write, attr: &Attr) -> io::Result<()> {
    attr.to_string().lines().try_for_each(|line| writeln!(out, "    {line}"))
}
