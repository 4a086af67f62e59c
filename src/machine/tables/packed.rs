//! Searches the event tables that the build script packed, without unpacking them.
//!
//! Every program that uses evc carries the tables, so whatever repeats is stored once: events from table to table, and
//! the prefixes of names. `mem_load_retired.l3_miss` is `miss` after the prefix `mem_load_retired.l3_`, which is in
//! turn `l3_` after `mem_load_retired.`.
//!
//! | File | Holds |
//! |---|---|
//! | `records` | An [`EventRecord`] for each distinct event, sorted by name, PMU and compat |
//! | `slots` | A hash table from a name to the index of its first record |
//! | `prefixes`, `kinds`, `details` | Each distinct [`NameRecord`] of a prefix, [`KindRecord`] and [`DetailsRecord`] |
//! | `terms` | Each distinct list of [`Terms`] |
//! | `sets` | Each distinct set of tables, with a bit for each table |
//! | `tables` | For each table, the index of the word that is its name |
//! | `words`, `fields` | Pieces of text; `word-ends` and `field-ends` say where each ends |

use std::fmt::Write;

use super::built::{built, extent};
use super::layout::{
    self, DetailsRecord, EventRecord, Index, KindRecord, LAST_TERM, NONE, NameRecord, TERMS_AS_TEXT,
};
use super::row::{ANY_CORE, EventRow};
use crate::base::sorting;

static RECORDS: &[u8] = built!(bytes "event-records.bin");
static SLOTS: &[[u8; 2]] = built!(bytes "event-slots.bin").as_chunks().0;
static PREFIXES: &[u8] = built!(bytes "event-prefixes.bin");
static TERMS: &[u8] = built!(bytes "event-terms.bin");
static KINDS: &[u8] = built!(bytes "event-kinds.bin");
static DETAILS: &[u8] = built!(bytes "event-details.bin");
static TABLES: &[[u8; 2]] = built!(bytes "event-tables.bin").as_chunks().0;
static SETS: &[u8] = built!(bytes "event-sets.bin");
static WORDS: &str = built!(text "event-words.txt");
static WORD_ENDS: &[[u8; 4]] = built!(bytes "event-word-ends.bin").as_chunks().0;
static FIELDS: &str = built!(text "event-fields.txt");
static FIELD_ENDS: &[[u8; 4]] = built!(bytes "event-field-ends.bin").as_chunks().0;

fn word(index: Index) -> &'static str {
    &WORDS[extent(WORD_ENDS, index)]
}

fn prefix_of(name: NameRecord) -> Option<NameRecord> {
    if name.prefix == NONE { None } else { Some(NameRecord::read(PREFIXES, name.prefix.into())) }
}

fn push_name(name: NameRecord, text: &mut String) {
    if let Some(prefix) = prefix_of(name) {
        push_name(prefix, text);
    }
    text.push_str(word(name.suffix));
}

fn is_name(name: NameRecord, text: &[u8]) -> bool {
    let Some(before) = text.strip_suffix(&WORDS.as_bytes()[extent(WORD_ENDS, name.suffix)]) else {
        return false;
    };
    prefix_of(name).map_or(before.is_empty(), |prefix| is_name(prefix, before))
}

/// The embedded events of all tables, from `position` on.
fn events_from(position: usize) -> impl Iterator<Item = PackedEvent> {
    (position..RECORDS.len() / EventRecord::SIZE).map(PackedEvent::at)
}

/// One embedded event, whose columns are unpacked only when they are needed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PackedEvent(EventRecord);

impl PackedEvent {
    pub(super) fn at(position: usize) -> Self {
        PackedEvent(EventRecord::read(RECORDS, position))
    }

    fn kind(self) -> KindRecord {
        KindRecord::read(KINDS, self.0.kind.into())
    }

    fn stored_details(self) -> DetailsRecord {
        DetailsRecord::read(DETAILS, self.kind().details.into())
    }

    pub(crate) fn push_name(self, text: &mut String) {
        push_name(self.0.name(), text);
    }

    pub(crate) fn terms(self) -> Terms<'static> {
        match &TERMS[2 * usize::from(self.0.terms)..] {
            &[TERMS_AS_TEXT, low, high, ..] => Terms::Text(word(Index::from_le_bytes([low, high]))),
            bytes => Terms::Numbers(PackedTerms(bytes)),
        }
    }

    /// The event's `pmu` and `compat`.
    pub(crate) fn unit(self) -> (&'static str, &'static str) {
        let details = self.stored_details();
        (word(details.pmu), word(details.compat))
    }

    pub(super) fn is_for_any_core(self) -> bool {
        word(self.stored_details().pmu) == ANY_CORE
    }

    /// The event's row with only its numbers, flags, scale and unit, which are all that compiling needs.
    pub(crate) fn essentials(self) -> EventRow<&'static str> {
        let details = self.stored_details();
        let scale = word(details.scale);
        EventRow {
            period: details.period,
            scale,
            unit: if scale.is_empty() { "" } else { word(details.unit) },
            per_package: details.per_package != 0,
            deprecated: details.deprecated != 0,
            ..EventRow::default()
        }
    }

    /// The event's row, without its name and terms.
    pub(crate) fn details(self) -> EventRow<&'static str> {
        let details = self.stored_details();
        EventRow {
            pmu: word(details.pmu),
            counters: word(details.counters),
            unit: word(details.unit),
            topic: word(details.topic),
            compat: word(details.compat),
            ..self.essentials()
        }
    }

    fn row(self) -> EventRow<String> {
        let mut row = self.details().owned();
        self.push_name(&mut row.name);
        self.terms().push_to(&mut row.terms);
        row
    }
}

/// An event's terms, as they are stored.
#[derive(Clone, Copy)]
pub(crate) enum Terms<'a> {
    /// Embedded terms that all have the form `field=0x1f`.
    Numbers(PackedTerms),
    /// Any other terms. In the tables, they are [`TERMS_AS_TEXT`] and the index of a word.
    Text(&'a str),
}

impl Terms<'_> {
    /// Appends the terms to `text`, as a `.tsv` file has them.
    pub(crate) fn push_to(self, text: &mut String) {
        let numbers = match self {
            Terms::Numbers(numbers) => numbers,
            Terms::Text(terms) => return text.push_str(terms),
        };
        for (field, value) in numbers {
            text.push_str(field);
            text.push_str("=0x");
            // Writing to a string cannot fail.
            let _ = write!(text, "{value:x},");
        }
        text.pop();
    }
}

/// Yields fields and their values. Each term is stored as a byte for its field's index, with [`LAST_TERM`] set in the
/// last, and then its value in LEB128.
#[derive(Clone, Copy)]
pub(crate) struct PackedTerms(&'static [u8]);

impl Iterator for PackedTerms {
    type Item = (&'static str, u64);

    fn next(&mut self) -> Option<Self::Item> {
        let (&field, mut rest) = self.0.split_first()?;
        let (mut value, mut shift) = (0, 0);
        while let Some(&byte) = rest.split_off_first() {
            value |= u64::from(byte & 0x7f) << shift;
            shift += 7;
            if byte < 0x80 {
                break;
            }
        }
        self.0 = if field & LAST_TERM == 0 { rest } else { &[] };
        Some((&FIELDS[extent(FIELD_ENDS, (field & !LAST_TERM).into())], value))
    }
}

/// The positions of the embedded events that have one name, in whatever table.
#[derive(Clone, Copy, Default)]
pub(crate) struct Namesakes {
    first: usize,
    count: usize,
}

impl Namesakes {
    pub(super) fn of(text: &str) -> Namesakes {
        let slots = layout::slots(text, SLOTS.len()).map(|slot| Index::from_le_bytes(SLOTS[slot]));
        for first in slots.take_while(|&first| first != NONE).map(usize::from) {
            let name = EventRecord::read(RECORDS, first).name();
            if is_name(name, text.as_bytes()) {
                let count = events_from(first).take_while(|event| event.0.name() == name).count();
                return Namesakes { first, count };
            }
        }
        Namesakes::default()
    }
}

/// One embedded table.
#[derive(Clone, Copy, Default)]
pub(crate) struct Packed {
    /// The table's path in `pmu-events/`, such as `x86/alderlake`.
    pub name: &'static str,
    /// The table's bit in a set of tables, or `None` for the empty table.
    number: Option<usize>,
}

impl Packed {
    pub(crate) fn all() -> impl Iterator<Item = Packed> {
        TABLES
            .iter()
            .enumerate()
            .map(|(number, &name)| Packed { name: word(Index::from_le_bytes(name)), number: Some(number) })
    }

    pub(crate) fn named(name: &str) -> Option<Packed> {
        Self::all().find(|table| table.name == name)
    }

    /// Whether this table has the events of `kind`.
    fn has(self, kind: KindRecord) -> bool {
        let start = usize::from(kind.tables) * TABLES.len().div_ceil(8);
        self.number.is_some_and(|number| SETS[start + number / 8] >> (number % 8) & 1 != 0)
    }

    /// Those of `namesakes` that are in this table.
    pub(crate) fn among(self, namesakes: Namesakes) -> impl Iterator<Item = PackedEvent> {
        events_from(namesakes.first).take(namesakes.count).filter(move |event| self.has(event.kind()))
    }

    /// The positions of this table's events, sorted by name, in one list for each `pmu` and `compat`.
    pub(super) fn positions_by_unit(self) -> Vec<Vec<u32>> {
        // There are far fewer kinds than events, so the list is chosen once for each kind.
        let (mut units, mut list_of_kind) = (Vec::new(), vec![None; KINDS.len() / KindRecord::SIZE]);
        for (index, list) in list_of_kind.iter_mut().enumerate() {
            let kind = KindRecord::read(KINDS, index);
            if self.has(kind) {
                let DetailsRecord { pmu, compat, .. } = DetailsRecord::read(DETAILS, kind.details.into());
                if !units.contains(&(pmu, compat)) {
                    units.push((pmu, compat));
                }
                *list = units.iter().position(|&unit| unit == (pmu, compat));
            }
        }
        let mut lists = vec![Vec::new(); units.len()];
        if !lists.is_empty() {
            for (position, event) in (0..).zip(events_from(0)) {
                if let Some(list) = list_of_kind[usize::from(event.0.kind)] {
                    lists[list].push(position);
                }
            }
        }
        lists
    }

    /// Unpacks all of this table's events, sorted by name.
    pub(crate) fn rows(self) -> Vec<EventRow<String>> {
        sorting::distinct(self.positions_by_unit().concat())
            .into_iter()
            .map(|position| PackedEvent::at(position as usize).row())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::tables::event_corrections;

    #[test]
    fn each_table_unpacks_to_its_file_and_finds_its_names() {
        for table in Packed::all() {
            let path = format!("{}/pmu-events/{}.tsv", env!("CARGO_MANIFEST_DIR"), table.name);
            let file = event_corrections::apply(table.name, std::fs::read_to_string(path).unwrap()).unwrap();
            let lines = file.lines().filter(|line| !line.starts_with('#'));
            let rows: Vec<_> = lines.map(|line| EventRow::parse(line).unwrap().owned()).collect();
            assert!(table.rows() == rows, "{}", table.name);
            for namesakes in rows.chunk_by(|a, b| a.name == b.name) {
                let found = table.among(Namesakes::of(&namesakes[0].name)).map(PackedEvent::row);
                assert_eq!(found.collect::<Vec<_>>(), namesakes);
            }
        }
        assert!(Packed::all().count() > 90);
    }

    #[test]
    fn a_part_of_a_name_is_not_that_name() {
        let record = EventRecord::read(RECORDS, Namesakes::of("mem_load_retired.l3_miss").first);
        assert!(is_name(record.name(), b"mem_load_retired.l3_miss"));
        for other in
            ["", "miss", "em_load_retired.l3_miss", "xmem_load_retired.l3_miss", "mem_load_retired.l2_miss"]
        {
            assert!(!is_name(record.name(), other.as_bytes()), "{other}");
        }
    }
}
