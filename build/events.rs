//! Writes the layout that `src/machine/tables/packed.rs` reads.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::fs;
use std::path::Path;

use crate::dictionary::{Dictionary, Number};
use crate::row::{self, LAST_TERM, NONE, Row, TERMS_AS_TEXT};
use crate::{Result, files};

pub fn pack(out: &Path) -> Result<()> {
    let mut texts = BTreeMap::new();
    for path in files(Path::new("pmu-events"), "tsv")? {
        let name = path.strip_prefix("pmu-events")?.with_extension("").display().to_string();
        texts.insert(name, (fs::read_to_string(&path)?, path));
    }
    let events = distinct_events(texts.values().map(|(text, path)| (path.as_path(), text.as_str())))?;
    let mut packer = Packer { shared: shared_beginnings(&events), tables: texts.len(), ..Packer::default() };
    let records: Vec<[Number; 4]> = events.iter().map(|event| packer.record(event)).collect::<Result<_>>()?;

    let mut tables = Vec::new();
    for name in texts.keys() {
        tables.extend(packer.words.add(name.as_bytes(), 1)?);
    }
    for (name, bytes) in [
        ("tables.bin", tables),
        ("sets.bin", packer.sets.content),
        ("slots.bin", slots(&events)?.concat()),
        ("records.bin", records.concat().concat()),
        ("beginnings.bin", packer.beginnings.content),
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

struct Event<'a> {
    row: Row<&'a str>,
    /// The numbers of the tables that have it.
    tables: Vec<usize>,
}

/// The events of all `tables`, each once, in the order that every table has.
fn distinct_events<'a>(tables: impl Iterator<Item = (&'a Path, &'a str)>) -> Result<Vec<Event<'a>>> {
    let (mut events, mut positions) = (Vec::<Event<'_>>::new(), HashMap::new());
    for (table, (path, text)) in tables.enumerate() {
        let mut last = None;
        for (number, line) in text.lines().enumerate().filter(|(_, line)| !line.starts_with('#')) {
            let place = || format!("{}:{}", path.display(), number + 1);
            let position = *positions.entry(line).or_insert(events.len());
            if position == events.len() {
                let row = Row::parse(line).map_err(|reason| format!("{}: {reason}", place()))?;
                events.push(Event { row, tables: Vec::new() });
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

/// The beginnings, in whole words, behind which names part.
fn shared_beginnings<'a>(events: &[Event<'a>]) -> HashSet<&'a str> {
    let shared = |pair: &[Event<'a>]| {
        let (name, next) = (pair[0].row.name, pair[1].row.name);
        let length = name.bytes().zip(next.bytes()).take_while(|(a, b)| a == b).count();
        Some(&name[..=name[..length].rfind(SEPARATORS).filter(|_| name != next)?])
    };
    events.windows(2).filter_map(shared).collect()
}

/// A hash table of the first event of each name.
fn slots(events: &[Event<'_>]) -> Result<Vec<Number>> {
    let is_first = |&number: &usize| number == 0 || events[number - 1].row.name != events[number].row.name;
    let firsts: Vec<usize> = (0..events.len()).filter(is_first).collect();
    let mut slots = vec![NONE; firsts.len() * 3 / 2];
    for number in firsts {
        let free = row::slots(events[number].row.name, slots.len()).find(|&slot| slots[slot] == NONE);
        slots[free.ok_or("the hash table is full")?] = Dictionary::number(number)?;
    }
    Ok(slots)
}

#[derive(Default)]
struct Packer<'a> {
    shared: HashSet<&'a str>,
    tables: usize,
    words: Dictionary,
    fields: Dictionary,
    beginnings: Dictionary,
    kinds: Dictionary,
    details: Dictionary,
    sets: Dictionary,
    terms: Vec<u8>,
    places_of_terms: HashMap<&'a str, Number>,
}

impl<'a> Packer<'a> {
    fn record(&mut self, event: &Event<'a>) -> Result<[Number; 4]> {
        let [beginning, end] = self.name(event.row.name)?;
        Ok([beginning, end, self.terms(event.row.terms)?, self.kind(event)?])
    }

    /// The longest beginning that `name` shares, and the rest of it.
    fn name(&mut self, name: &str) -> Result<[Number; 2]> {
        let mut cuts = name.rmatch_indices(SEPARATORS).map(|(at, _)| at + 1);
        match cuts.find(|&cut| cut < name.len() && self.shared.contains(&name[..cut])) {
            None => Ok([NONE, self.words.add(name.as_bytes(), 1)?]),
            Some(cut) => {
                let beginning = self.name(&name[..cut])?;
                let end = self.words.add(&name.as_bytes()[cut..], 1)?;
                Ok([self.beginnings.add(beginning.as_flattened(), 1)?, end])
            }
        }
    }

    fn terms(&mut self, text: &'a str) -> Result<Number> {
        if let Some(&place) = self.places_of_terms.get(text) {
            return Ok(place);
        }
        let place = Dictionary::number(self.terms.len() / 2)?;
        self.places_of_terms.insert(text, place);
        match text.split(',').map(hexadecimal_term).collect::<Option<Vec<_>>>() {
            Some(terms) => {
                for (index, &(field, value)) in terms.iter().enumerate() {
                    self.term(field, value, index + 1 == terms.len())?;
                }
            }
            None => {
                self.terms.push(TERMS_AS_TEXT);
                self.terms.extend(self.words.add(text.as_bytes(), 1)?);
            }
        }
        self.terms.resize(self.terms.len().next_multiple_of(2), 0);
        Ok(place)
    }

    fn term(&mut self, field: &str, mut value: u64, is_last: bool) -> Result<()> {
        let [field @ ..TERMS_AS_TEXT, 0] = self.fields.add(field.as_bytes(), 1)? else {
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

    fn kind(&mut self, Event { row, tables }: &Event<'_>) -> Result<Number> {
        let mut details = row.period.to_le_bytes().to_vec();
        details.extend([row.per_package, row.deprecated].map(u8::from));
        for word in [row.pmu, row.compat, row.counters, row.scale, row.unit, row.topic] {
            details.extend(self.words.add(word.as_bytes(), 1)?);
        }
        let mut set = vec![0u8; self.tables.div_ceil(8)];
        tables.iter().for_each(|&table| set[table / 8] |= 1 << (table % 8));
        let kind = [self.details.add(&details, 1)?, self.sets.add(&set, 1)?];
        self.kinds.add(kind.as_flattened(), 1)
    }
}

/// Its field and value, if writing those gives `term` again.
fn hexadecimal_term(term: &str) -> Option<(&str, u64)> {
    let (field, text) = term.split_once('=')?;
    let value = row::number(text)?;
    (format!("{value:#x}") == text).then_some((field, value))
}
