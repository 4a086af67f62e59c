//! Searches the tables that `build.rs` packed, where they lie.
//!
//! Each file is an array of little-endian words, of 16 bits in `slots` and 32 in the others.
//! A string is an offset into the pool above an 8-bit length.
//!
//! | File | One entry for each | Words |
//! |---|---|---|
//! | `models` | table, by name | name, first event, end |
//! | `slots` | slot of a table's hash table, two for each event | the event's position in its table, from 1; or 0 |
//! | `records` | event, by name within a table | name, terms, number of its details |
//! | `details` | distinct set of details | period, flags, PMU, counters, scale, unit, topic, compat |

use super::Name;
use super::row::{self, Row};

macro_rules! words {
    ($file:literal) => {
        include_bytes!(concat!(env!("OUT_DIR"), "/", $file)).as_chunks().0
    };
}

type Word = [u8; 4];

static MODELS: &[[Word; 3]] = words!("models.bin").as_chunks().0;
static SLOTS: &[[u8; 2]] = words!("slots.bin");
static RECORDS: &[[Word; 3]] = words!("records.bin").as_chunks().0;
static DETAILS: &[[Word; 8]] = words!("details.bin").as_chunks().0;
static STRINGS: &str = include_str!(concat!(env!("OUT_DIR"), "/strings.txt"));

fn number(word: Word) -> usize {
    u32::from_le_bytes(word) as usize
}

#[inline]
fn string(reference: Word) -> &'static str {
    let (offset, len) = (number(reference) >> 8, number(reference) & 0xff);
    // Not `""`, whose dangling address sends glibc's AVX-512 `memcmp` down a slow path.
    if len == 0 { &STRINGS[..0] } else { &STRINGS[offset..offset + len] }
}

/// One embedded event, whose facts are unpacked only when they are needed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Record(&'static [Word; 3]);

impl Record {
    #[inline]
    pub(crate) fn name(self) -> &'static str {
        string(self.0[0])
    }

    #[inline]
    pub(crate) fn pmu(self) -> &'static str {
        string(DETAILS[number(self.0[2])][2])
    }

    #[inline]
    pub(crate) fn compat(self) -> &'static str {
        string(DETAILS[number(self.0[2])][7])
    }

    #[inline]
    pub(crate) fn terms(self) -> &'static str {
        string(self.0[1])
    }

    pub(crate) fn has_scale(self) -> bool {
        number(DETAILS[number(self.0[2])][4]) & 0xff != 0
    }

    pub(crate) fn is_deprecated(self) -> bool {
        number(DETAILS[number(self.0[2])][1]) & 2 != 0
    }

    /// Its period, and whether its count needs more than adding up.
    #[inline]
    pub(crate) fn period_and_measure(self) -> (u32, bool) {
        let [period, flags, ..] = DETAILS[number(self.0[2])];
        (u32::from_le_bytes(period), number(flags) & 1 != 0 || self.has_scale())
    }

    pub(crate) fn row(self) -> Row<&'static str> {
        let [period, flags, pmu, counters, scale, unit, topic, compat] = DETAILS[number(self.0[2])];
        Row {
            name: self.name(),
            pmu: string(pmu),
            terms: string(self.0[1]),
            period: u32::from_le_bytes(period),
            counters: string(counters),
            scale: string(scale),
            unit: string(unit),
            per_package: number(flags) & 1 != 0,
            deprecated: self.is_deprecated(),
            topic: string(topic),
            compat: string(compat),
            description: "",
        }
    }
}

/// One embedded table.
#[derive(Clone, Copy, Default)]
pub(crate) struct Packed {
    /// Its path in `pmu-events/`, such as `x86/alderlake`.
    pub name: &'static str,
    slots: &'static [[u8; 2]],
    records: &'static [[Word; 3]],
}

impl Packed {
    fn unpack(&[name, first, end]: &[Word; 3]) -> Packed {
        let events = number(first)..number(end);
        Packed {
            name: string(name),
            slots: &SLOTS[2 * events.start..2 * events.end],
            records: &RECORDS[events],
        }
    }

    pub(crate) fn all() -> impl Iterator<Item = Packed> {
        MODELS.iter().map(Self::unpack)
    }

    pub(crate) fn named(name: &str) -> Option<Packed> {
        MODELS.binary_search_by_key(&name, |model| string(model[0])).ok().map(|at| Self::unpack(&MODELS[at]))
    }

    /// The first event called `name` that suits the caller.
    #[inline]
    pub(crate) fn find(&self, name: Name<'_>, mut suits: impl FnMut(Record) -> bool) -> Option<Record> {
        for slot in row::slots(name.hash, self.slots.len()) {
            let record =
                Record(&self.records[usize::from(u16::from_le_bytes(self.slots[slot])).checked_sub(1)?]);
            if record.name() == name.text && suits(record) {
                return Some(record);
            }
        }
        None
    }

    pub(crate) fn records(self) -> impl Iterator<Item = Record> {
        self.records.iter().map(Record)
    }
}
