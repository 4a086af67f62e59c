//! Searches the event tables that the build script packed, where they lie.
//!
//! Every dependent carries them, so whatever repeats is stored once: events from table to table, and the beginnings
//! of names. `mem_load_retired.l3_miss` is `miss` behind the beginning `mem_load_retired.l3_`, which is in turn `l3_`
//! behind `mem_load_retired.`.
//!
//! | File | One entry for each | Holds |
//! |---|---|---|
//! | `records` | distinct event, by name, PMU and compat | The beginning and the end of its name, its terms, its kind |
//! | `slots` | slot of a hash table of names | The first record of that name, or none |
//! | `beginnings` | shared beginning | Its own beginning or none, and its end |
//! | `terms` | distinct list of terms | See [`Terms`] |
//! | `kinds` | distinct pair of these two | Details, and a set of tables |
//! | `details` | distinct set of details | Period, two flags, PMU, compat, counters, scale, unit, topic |
//! | `sets` | distinct set of tables | A bit for each table |
//! | `tables` | table, by name | Its name |
//! | `words`, `fields` | piece of text | The text; `word-ends` and `field-ends` say where each ends |

use std::fmt::Write;

use super::built::{Number, built, extent, position};
use super::row::{self, ANY_CORE, LAST_TERM, NONE, Row, TERMS_AS_TEXT};
use crate::base::sorting;

static RECORDS: &[[Number; 4]] = built!(bytes "event-records.bin").as_chunks().0.as_chunks().0;
static SLOTS: &[Number] = built!(bytes "event-slots.bin").as_chunks().0;
static BEGINNINGS: &[[Number; 2]] = built!(bytes "event-beginnings.bin").as_chunks().0.as_chunks().0;
static TERMS: &[u8] = built!(bytes "event-terms.bin");
static KINDS: &[[Number; 2]] = built!(bytes "event-kinds.bin").as_chunks().0.as_chunks().0;
static DETAILS: &[[Number; 9]] = built!(bytes "event-details.bin").as_chunks().0.as_chunks().0;
static TABLES: &[Number] = built!(bytes "event-tables.bin").as_chunks().0;
static SETS: &[u8] = built!(bytes "event-sets.bin");
static WORDS: &str = built!(text "event-words.txt");
static WORD_ENDS: &[[u8; 4]] = built!(bytes "event-word-ends.bin").as_chunks().0;
static FIELDS: &str = built!(text "event-fields.txt");
static FIELD_ENDS: &[[u8; 4]] = built!(bytes "event-field-ends.bin").as_chunks().0;

fn word(number: Number) -> &'static str {
    &WORDS[extent(WORD_ENDS, number)]
}

/// Appends the name that has this beginning and end.
fn push_name([beginning, end]: [Number; 2], text: &mut String) {
    if beginning != NONE {
        push_name(BEGINNINGS[position(beginning)], text);
    }
    text.push_str(word(end));
}

fn is_name([mut beginning, mut end]: [Number; 2], name: &str) -> bool {
    let mut rest = name.as_bytes();
    while let Some(before) = rest.strip_suffix(&WORDS.as_bytes()[extent(WORD_ENDS, end)]) {
        if beginning == NONE {
            return before.is_empty();
        }
        rest = before;
        [beginning, end] = BEGINNINGS[position(beginning)];
    }
    false
}

/// One embedded event, whose facts are unpacked only when they are needed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record(&'static [Number; 4]);

impl Record {
    pub(super) fn at(position: usize) -> Record {
        Record(&RECORDS[position])
    }

    fn name(self) -> [Number; 2] {
        [self.0[0], self.0[1]]
    }

    fn kind(self) -> [Number; 2] {
        KINDS[position(self.0[3])]
    }

    fn stored_details(self) -> &'static [Number; 9] {
        &DETAILS[position(self.kind()[0])]
    }

    pub(crate) fn push_name(self, text: &mut String) {
        push_name(self.name(), text);
    }

    pub(crate) fn terms(self) -> Terms<'static> {
        match &TERMS[2 * position(self.0[2])..] {
            &[TERMS_AS_TEXT, low, high, ..] => Terms::Text(word([low, high])),
            bytes => Terms::Numbers(Numbers(bytes)),
        }
    }

    /// Its `pmu` and `compat`.
    pub(crate) fn unit(self) -> (&'static str, &'static str) {
        let [_, _, _, pmu, compat, ..] = *self.stored_details();
        (word(pmu), word(compat))
    }

    pub(super) fn is_for_any_core(self) -> bool {
        let [_, _, _, pmu, ..] = *self.stored_details();
        word(pmu) == ANY_CORE
    }

    /// All but its name and terms.
    pub(crate) fn details(self) -> Row<&'static str> {
        let [[a, b], [c, d], [per_package, deprecated], pmu, compat, counters, scale, unit, topic] =
            *self.stored_details();
        Row {
            pmu: word(pmu),
            period: u32::from_le_bytes([a, b, c, d]),
            counters: word(counters),
            scale: word(scale),
            unit: word(unit),
            per_package: per_package != 0,
            deprecated: deprecated != 0,
            topic: word(topic),
            compat: word(compat),
            ..Row::default()
        }
    }

    fn row(self) -> Row<String> {
        let mut row = self.details().owned();
        self.push_name(&mut row.name);
        self.terms().push_to(&mut row.terms);
        row
    }
}

/// An event's terms. An embedded list starts at an even offset, half of which is its number.
#[derive(Clone, Copy)]
pub(crate) enum Terms<'a> {
    /// Each is a byte for its field, marked if it is the last, and its value in LEB128.
    Numbers(Numbers),
    /// The few embedded ones that are not all of the form `field=0x1f` are a mark and the number of a word.
    Text(&'a str),
}

impl Terms<'_> {
    /// Appends them as their table has them.
    pub(crate) fn push_to(self, text: &mut String) {
        let numbers = match self {
            Terms::Numbers(numbers) => numbers,
            Terms::Text(terms) => return text.push_str(terms),
        };
        for (field, value) in numbers {
            // Writing to a string cannot fail.
            let _ = write!(text, "{field}={value:#x},");
        }
        text.pop();
    }
}

/// Fields and their values.
#[derive(Clone, Copy)]
pub(crate) struct Numbers(&'static [u8]);

impl Iterator for Numbers {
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
        Some((&FIELDS[extent(FIELD_ENDS, [field & !LAST_TERM, 0])], value))
    }
}

/// The events of one name, in all tables.
#[derive(Clone, Copy)]
pub(crate) struct Namesakes(&'static [[Number; 4]]);

impl Namesakes {
    pub(super) fn of(name: &str) -> Namesakes {
        for slot in row::slots(name, SLOTS.len()) {
            if SLOTS[slot] == NONE {
                break;
            }
            let from_first = &RECORDS[position(SLOTS[slot])..];
            let first = Record(&from_first[0]).name();
            if is_name(first, name) {
                let count = from_first.iter().take_while(|record| Record(record).name() == first).count();
                return Namesakes(&from_first[..count]);
            }
        }
        Namesakes(&[])
    }
}

/// One embedded table.
#[derive(Clone, Copy, Default)]
pub(crate) struct Packed {
    /// Its path in `pmu-events/`, such as `x86/alderlake`.
    pub name: &'static str,
    /// `None` for the empty table.
    number: Option<usize>,
}

impl Packed {
    pub(crate) fn all() -> impl Iterator<Item = Packed> {
        TABLES.iter().enumerate().map(|(number, &name)| Packed { name: word(name), number: Some(number) })
    }

    pub(crate) fn named(name: &str) -> Option<Packed> {
        Self::all().find(|table| table.name == name)
    }

    fn is_in(self, set: Number) -> bool {
        let start = position(set) * TABLES.len().div_ceil(8);
        self.number.is_some_and(|number| SETS[start + number / 8] >> (number % 8) & 1 != 0)
    }

    /// Its events among `namesakes`.
    pub(crate) fn among(self, namesakes: Namesakes) -> impl Iterator<Item = Record> {
        namesakes.0.iter().map(Record).filter(move |&record| self.is_in(record.kind()[1]))
    }

    /// Where its events are, by name: a list for each `pmu` and `compat`.
    pub(super) fn positions_by_unit(self) -> Vec<Vec<u32>> {
        let mut units = Vec::new();
        let list_of = |&[details, set]: &[Number; 2]| {
            let [_, _, _, pmu, compat, ..] = DETAILS[position(details)];
            self.is_in(set).then(|| {
                units.iter().position(|&known| known == [pmu, compat]).unwrap_or_else(|| {
                    units.push([pmu, compat]);
                    units.len() - 1
                }) as u16
            })
        };
        let list_of_kind: Vec<Option<u16>> = KINDS.iter().map(list_of).collect();
        let mut lists = vec![Vec::new(); units.len()];
        for (number, &[.., kind]) in (0..).zip(if lists.is_empty() { &[] } else { RECORDS }) {
            if let Some(list) = list_of_kind[position(kind)] {
                lists[usize::from(list)].push(number);
            }
        }
        lists
    }

    /// By name.
    pub(super) fn rows(self) -> Vec<Row<String>> {
        sorting::distinct(self.positions_by_unit().concat())
            .into_iter()
            .map(|position| Record::at(position as usize).row())
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_table_unpacks_to_its_file_and_finds_its_names() {
        for table in Packed::all() {
            let path = format!("{}/pmu-events/{}.tsv", env!("CARGO_MANIFEST_DIR"), table.name);
            let file = std::fs::read_to_string(path).unwrap();
            let lines = file.lines().filter(|line| !line.starts_with('#'));
            let rows: Vec<_> = lines.map(|line| Row::parse(line).unwrap().owned()).collect();
            assert!(table.rows() == rows, "{}", table.name);
            for namesakes in rows.chunk_by(|a, b| a.name == b.name) {
                let found = table.among(Namesakes::of(&namesakes[0].name)).map(Record::row);
                assert_eq!(found.collect::<Vec<_>>(), namesakes);
            }
        }
        assert!(Packed::all().count() > 90);
    }

    #[test]
    fn a_part_of_a_name_is_not_that_name() {
        let record = Record(&Namesakes::of("mem_load_retired.l3_miss").0[0]);
        for other in
            ["", "miss", "em_load_retired.l3_miss", "xmem_load_retired.l3_miss", "mem_load_retired.l2_miss"]
        {
            assert!(!is_name(record.name(), other), "{other}");
        }
    }
}
