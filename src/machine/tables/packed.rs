//! Searches the tables that `build.rs` packed, where they lie.
//!
//! Each file is an array of little-endian words, of 32 bits but for the numbers of entries, which have 16.
//! A string is an offset into the pool above an 8-bit length. What several tables have is stored once.
//!
//! | File | One entry for each | Words |
//! |---|---|---|
//! | `models` | table, by name | name, first slot, end |
//! | `slots` | slot of a table's hash table | the number of a record, unless it is free |
//! | `records` | distinct event, by name, PMU and compat | name, the numbers of its terms and of its details |
//! | `terms` | distinct list of terms | the list |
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
static RECORDS: &[[Word; 2]] = words!("records.bin").as_chunks().0;
static TERMS: &[Word] = words!("terms.bin");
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
pub(crate) struct Record(&'static [Word; 2]);

impl Record {
    #[inline]
    fn in_slot(slot: [u8; 2]) -> Option<Record> {
        (slot != row::FREE_SLOT).then(|| Record(&RECORDS[usize::from(u16::from_le_bytes(slot))]))
    }

    #[inline]
    fn details(self) -> &'static [Word; 8] {
        &DETAILS[number(self.0[1]) >> 16]
    }

    #[inline]
    pub(crate) fn name(self) -> &'static str {
        string(self.0[0])
    }

    #[inline]
    pub(crate) fn pmu(self) -> &'static str {
        string(self.details()[2])
    }

    #[inline]
    pub(crate) fn compat(self) -> &'static str {
        string(self.details()[7])
    }

    #[inline]
    pub(crate) fn terms(self) -> &'static str {
        string(TERMS[number(self.0[1]) & 0xffff])
    }

    pub(crate) fn has_scale(self) -> bool {
        number(self.details()[4]) & 0xff != 0
    }

    pub(crate) fn is_deprecated(self) -> bool {
        number(self.details()[1]) & 2 != 0
    }

    /// Its period, and whether its count needs more than adding up.
    #[inline]
    pub(crate) fn period_and_measure(self) -> (u32, bool) {
        let [period, flags, ..] = *self.details();
        (u32::from_le_bytes(period), number(flags) & 1 != 0 || self.has_scale())
    }

    pub(crate) fn row(self) -> Row<&'static str> {
        let [period, flags, pmu, counters, scale, unit, topic, compat] = *self.details();
        Row {
            name: self.name(),
            pmu: string(pmu),
            terms: self.terms(),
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
}

impl Packed {
    fn unpack(&[name, first, end]: &[Word; 3]) -> Packed {
        Packed { name: string(name), slots: &SLOTS[number(first)..number(end)] }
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
            let record = Record::in_slot(self.slots[slot])?;
            if record.name() == name.text && suits(record) {
                return Some(record);
            }
        }
        None
    }

    /// By name.
    pub(crate) fn records(self) -> impl Iterator<Item = Record> {
        let mut slots = self.slots.to_vec();
        slots.sort_unstable_by_key(|&slot| u16::from_le_bytes(slot));
        slots.into_iter().map_while(Record::in_slot)
    }
}
