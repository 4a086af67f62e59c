//! Writes the layout that `src/machine/tables/packed.rs` reads.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;

use crate::dictionary::{Dictionary, index};
use crate::layout::{
    self, DetailsRecord, EventRecord, Index, KindRecord, LAST_TERM, NONE, NameRecord, TERMS_AS_TEXT,
};
use crate::row::{self, EventRow};
use crate::{Result, event_corrections, files};

pub fn pack(out: &Path) -> Result<()> {
    let mut texts = BTreeMap::new();
    for path in files(Path::new("pmu-events"), "tsv")? {
        let name = path.strip_prefix("pmu-events")?.with_extension("").display().to_string();
        let text = event_corrections::apply(&name, fs::read_to_string(&path)?)?;
        texts.insert(name, (text, path));
    }
    let events = distinct_events(texts.values().map(|(text, path)| (path.as_path(), text.as_str())))?;
    let mut packer =
        Packer { shared_prefixes: shared_prefixes(&events), table_count: texts.len(), ..Packer::default() };
    let (mut records, mut tables) = (Vec::new(), Vec::new());
    for event in &events {
        records.extend(packer.record(event)?.to_bytes());
    }
    for name in texts.keys() {
        tables.extend(packer.words.add(name)?.to_le_bytes());
    }
    for (name, bytes) in [
        ("tables.bin", tables),
        ("sets.bin", packer.sets.content),
        ("slots.bin", slots(&events)?.into_iter().flat_map(Index::to_le_bytes).collect()),
        ("records.bin", records),
        ("prefixes.bin", packer.prefixes.content),
        ("kinds.bin", packer.kinds.content),
        ("details.bin", packer.details.content),
        ("terms.bin", packer.terms),
        ("words.txt", packer.words.content),
        ("word-ends.bin", packer.words.ends),
        ("fields.txt", packer.fields.content),
        ("field-ends.bin", packer.fields.ends),
    ] {
        fs::write(out.join(format!("event-{name}")), bytes)?;
    }
    Ok(())
}

struct DistinctEvent<'a> {
    row: EventRow<&'a str>,
    /// The positions of the tables that have this event.
    tables: Vec<usize>,
}

/// Parses all `tables`, checks that each is sorted, and returns their events in that order, each once.
fn distinct_events<'a>(tables: impl Iterator<Item = (&'a Path, &'a str)>) -> Result<Vec<DistinctEvent<'a>>> {
    let (mut events, mut positions) = (Vec::<DistinctEvent<'_>>::new(), HashMap::new());
    for (table, (path, text)) in tables.enumerate() {
        let mut last = None;
        for (number, line) in text.lines().enumerate().filter(|(_, line)| !line.starts_with('#')) {
            let place = || format!("{}:{}", path.display(), number + 1);
            let position = *positions.entry(line).or_insert(events.len());
            if position == events.len() {
                let row = EventRow::parse(line).map_err(|reason| format!("{}: {reason}", place()))?;
                events.push(DistinctEvent { row, tables: Vec::new() });
            }
            let event = &mut events[position];
            if last.replace(event.row.order()) >= Some(event.row.order()) {
                return Err(format!("{}: repeated, or out of order", place()).into());
            }
            event.tables.push(table);
        }
    }
    events.sort_by_key(|event| event.row.order());
    Ok(events)
}

const SEPARATORS: [char; 2] = ['.', '_'];

/// For each two neighbouring names, the longest common prefix that ends in a separator.
fn shared_prefixes<'a>(events: &[DistinctEvent<'a>]) -> HashSet<&'a str> {
    let shared = |pair: &[DistinctEvent<'a>]| {
        let (name, next) = (pair[0].row.name, pair[1].row.name);
        let length = name.bytes().zip(next.bytes()).take_while(|(a, b)| a == b).count();
        if name == next { None } else { Some(&name[..=name[..length].rfind(SEPARATORS)?]) }
    };
    events.windows(2).filter_map(shared).collect()
}

/// A hash table of the first event of each name.
fn slots(events: &[DistinctEvent<'_>]) -> Result<Vec<Index>> {
    let is_first = |&number: &usize| number == 0 || events[number - 1].row.name != events[number].row.name;
    let firsts: Vec<usize> = (0..events.len()).filter(is_first).collect();
    let mut slots = vec![NONE; firsts.len() * 3 / 2];
    for number in firsts {
        let free = layout::slots(events[number].row.name, slots.len()).find(|&slot| slots[slot] == NONE);
        slots[free.ok_or("the hash table is full")?] = index(number)?;
    }
    Ok(slots)
}

#[derive(Default)]
struct Packer<'a> {
    shared_prefixes: HashSet<&'a str>,
    table_count: usize,
    words: Dictionary,
    fields: Dictionary,
    prefixes: Dictionary,
    kinds: Dictionary,
    details: Dictionary,
    sets: Dictionary,
    terms: Vec<u8>,
    term_lists: HashMap<&'a str, Index>,
}

impl<'a> Packer<'a> {
    fn record(&mut self, event: &DistinctEvent<'a>) -> Result<EventRecord> {
        let NameRecord { prefix, suffix } = self.name(event.row.name)?;
        Ok(EventRecord { prefix, suffix, terms: self.terms(event.row.terms)?, kind: self.kind(event)? })
    }

    /// Splits `name` after the longest prefix that it shares with another name.
    fn name(&mut self, name: &str) -> Result<NameRecord> {
        let mut cuts = name.rmatch_indices(SEPARATORS).map(|(at, _)| at + 1);
        match cuts.find(|&cut| cut < name.len() && self.shared_prefixes.contains(&name[..cut])) {
            None => Ok(NameRecord { prefix: NONE, suffix: self.words.add(name)? }),
            Some(cut) => {
                let prefix = self.name(&name[..cut])?;
                Ok(NameRecord {
                    prefix: self.prefixes.add(prefix.to_bytes())?,
                    suffix: self.words.add(&name[cut..])?,
                })
            }
        }
    }

    fn terms(&mut self, text: &'a str) -> Result<Index> {
        if let Some(&place) = self.term_lists.get(text) {
            return Ok(place);
        }
        let place = index(self.terms.len() / 2)?;
        self.term_lists.insert(text, place);
        match text.split(',').map(hexadecimal_term).collect::<Option<Vec<_>>>() {
            Some(terms) => {
                for (index, &(field, value)) in terms.iter().enumerate() {
                    self.term(field, value, index + 1 == terms.len())?;
                }
            }
            None => {
                self.terms.push(TERMS_AS_TEXT);
                self.terms.extend(self.words.add(text)?.to_le_bytes());
            }
        }
        self.terms.resize(self.terms.len().next_multiple_of(2), 0);
        Ok(place)
    }

    fn term(&mut self, field: &str, mut value: u64, is_last: bool) -> Result<()> {
        let Ok(field @ ..TERMS_AS_TEXT) = u8::try_from(self.fields.add(field)?) else {
            return Err("the tables have too many fields".into());
        };
        self.terms.push(if is_last { field | LAST_TERM } else { field });
        while value >= 0x80 {
            self.terms.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.terms.push(value as u8);
        Ok(())
    }

    fn kind(&mut self, DistinctEvent { row, tables }: &DistinctEvent<'_>) -> Result<Index> {
        let details = DetailsRecord {
            period: row.period,
            per_package: row.per_package.into(),
            deprecated: row.deprecated.into(),
            pmu: self.words.add(row.pmu)?,
            compat: self.words.add(row.compat)?,
            counters: self.words.add(row.counters)?,
            scale: self.words.add(row.scale)?,
            unit: self.words.add(row.unit)?,
            topic: self.words.add(row.topic)?,
        };
        let mut set = vec![0u8; self.table_count.div_ceil(8)];
        for &table in tables {
            set[table / 8] |= 1 << (table % 8);
        }
        let kind = KindRecord { details: self.details.add(details.to_bytes())?, tables: self.sets.add(set)? };
        self.kinds.add(kind.to_bytes())
    }
}

/// The field and value of `term`, if it is written exactly as `field=0x1f`.
fn hexadecimal_term(term: &str) -> Option<(&str, u64)> {
    let (field, text) = term.split_once('=')?;
    let value = row::number(text)?;
    (format!("{value:#x}") == text).then_some((field, value))
}
