//! Generates the parsers, and packs the vendors' tables and the model machines so that they are searched in place.

use std::collections::{BTreeMap, HashMap};
use std::error::Error;
use std::fmt::Write as _;
use std::fs;
use std::path::{Path, PathBuf};

#[allow(dead_code)]
#[path = "src/machine/tables/row.rs"]
mod row;

use row::Row;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let out = PathBuf::from(std::env::var("OUT_DIR")?);
    for input in ["grammar", "pmu-events", "machines", "src/machine/tables/row.rs"] {
        println!("cargo::rerun-if-changed={input}");
    }
    lalrpop::Configuration::new().set_in_dir("grammar").set_out_dir(&out).process()?;
    pack_tables(&out)?;
    pack_metrics(&out)?;
    pack_machines(&out)
}

/// The files below `folder` that end in `.extension`, sorted.
fn files(folder: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            found.extend(files(&path, extension)?);
        } else if path.extension().is_some_and(|e| e == extension) {
            found.push(path);
        }
    }
    found.sort();
    Ok(found)
}

/// Strings stored once each. A reference is an offset above an 8-bit length.
#[derive(Default)]
struct Pool {
    text: String,
    known: HashMap<String, u32>,
}

impl Pool {
    fn add(&mut self, text: &str) -> Result<u32> {
        if let Some(&reference) = self.known.get(text) {
            return Ok(reference);
        }
        if text.len() > 0xff || self.text.len() > 0xff_ffff {
            return Err(format!("no room in the string pool for `{text}`").into());
        }
        let reference = (self.text.len() << 8 | text.len()) as u32;
        self.text.push_str(text);
        self.known.insert(text.to_owned(), reference);
        Ok(reference)
    }
}

/// Writes the layout that `src/machine/tables/packed.rs` reads.
fn pack_tables(out: &Path) -> Result<()> {
    let mut pool = Pool::default();
    let (mut slots, mut records, mut details) = (Vec::new(), Vec::<u32>::new(), Vec::new());
    let mut detail_numbers = HashMap::new();
    let mut models = BTreeMap::new();
    for path in files(Path::new("pmu-events"), "tsv")? {
        let text = fs::read_to_string(&path)?;
        let mut rows: Vec<Row<&str>> = Vec::new();
        for (number, line) in text.lines().enumerate().filter(|(_, line)| !line.starts_with('#')) {
            let place = || format!("{}:{}", path.display(), number + 1);
            let row = Row::parse(line).map_err(|reason| format!("{}: {reason}", place()))?;
            if rows.last().is_some_and(|last| last.order() >= row.order()) {
                return Err(format!("{}: repeated, or out of order", place()).into());
            }
            rows.push(row);
        }
        let model = path.strip_prefix("pmu-events")?.with_extension("").display().to_string();
        models.insert(model, (records.len() / 3, records.len() / 3 + rows.len()));
        let mut table = vec![0u16; 2 * rows.len()];
        for (place, row) in (1usize..).zip(&rows) {
            let free = row::slots(row::hash(row.name), table.len()).find(|&slot| table[slot] == 0);
            table[free.ok_or("a hash table is full")?] = place.try_into()?;
        }
        slots.extend(table.iter().flat_map(|place| place.to_le_bytes()));
        for row in rows {
            let mut detail = vec![row.period, u32::from(row.per_package) | u32::from(row.deprecated) << 1];
            for text in [row.pmu, row.counters, row.scale, row.unit, row.topic, row.compat] {
                detail.push(pool.add(text)?);
            }
            let next = detail_numbers.len() as u32;
            let number = *detail_numbers.entry(detail).or_insert_with_key(|detail| {
                details.extend(detail);
                next
            });
            records.extend([pool.add(row.name)?, pool.add(row.terms)?, number]);
        }
    }

    let map = fs::read_to_string("pmu-events/cpus.txt")?;
    for line in map.lines().filter(|line| !line.starts_with('#')) {
        let (model, pattern) = line.split_once('\t').ok_or(format!("cpus.txt: no tab in `{line}`"))?;
        regex_lite::Regex::new(pattern).map_err(|error| format!("cpus.txt: `{pattern}`: {error}"))?;
        if !models.contains_key(model) {
            return Err(format!("cpus.txt: there is no table `{model}`").into());
        }
    }

    let mut index = Vec::new();
    for (name, (first, end)) in models {
        index.extend([pool.add(&name)?, first as u32, end as u32]);
    }
    for (name, words) in [("records", records), ("details", details), ("models", index)] {
        let bytes: Vec<u8> = words.iter().flat_map(|word| word.to_le_bytes()).collect();
        fs::write(out.join(format!("{name}.bin")), bytes)?;
    }
    fs::write(out.join("slots.bin"), slots)?;
    Ok(fs::write(out.join("strings.txt"), pool.text)?)
}

/// Distinct items, numbered in the order in which they first came and stored one after another.
#[derive(Default)]
struct Dictionary {
    numbers: HashMap<Vec<u8>, u16>,
    content: Vec<u8>,
    ends: Vec<u8>,
}

impl Dictionary {
    /// The number of `item`. Its end is recorded in units of `width` bytes.
    fn add(&mut self, item: &[u8], width: usize) -> Result<[u8; 2]> {
        if !self.numbers.contains_key(item) {
            self.numbers.insert(item.to_owned(), self.numbers.len().try_into()?);
            self.content.extend(item);
            self.ends.extend(u32::try_from(self.content.len() / width)?.to_le_bytes());
        }
        Ok(self.numbers[item].to_le_bytes())
    }
}

/// Writes the layout that `src/machine/tables/packed_metrics.rs` reads.
fn pack_metrics(out: &Path) -> Result<()> {
    let (mut words, mut pieces) = (Dictionary::default(), Dictionary::default());
    let (mut lines, mut tables) = (Vec::<[u8; 2]>::new(), String::new());
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.@\\".contains(byte) || !byte.is_ascii();
    for path in files(Path::new("pmu-events"), "metrics")? {
        let first = lines.len() / 3;
        for line in fs::read_to_string(&path)?.lines().filter(|line| !line.starts_with('#')) {
            let mut parts = line.splitn(3, '\t');
            for _ in 0..3 {
                let mut piece = Vec::new();
                let part = parts.next().unwrap_or_default().as_bytes();
                for word in part.chunk_by(|a, b| is_in_word(a) == is_in_word(b)) {
                    piece.extend(words.add(word, 1)?);
                }
                lines.push(pieces.add(&piece, 2)?);
            }
        }
        let name = path.strip_prefix("pmu-events")?.with_extension("");
        writeln!(tables, "{}\t{first}\t{}", name.display(), lines.len() / 3)?;
    }
    for (name, bytes) in [
        ("words.txt", words.content),
        ("word-ends.bin", words.ends),
        ("pieces.bin", pieces.content),
        ("piece-ends.bin", pieces.ends),
        ("lines.bin", lines.concat()),
        ("tables.txt", tables.into_bytes()),
    ] {
        fs::write(out.join(format!("metric-{name}")), bytes)?;
    }
    Ok(())
}

/// Writes each model's sorted paths and contents as one string, with the offsets between them.
fn pack_machines(out: &Path) -> Result<()> {
    let mut code = String::from("&[\n");
    for path in files(Path::new("machines"), "json")? {
        let model: serde_json::Value = serde_json::from_str(&fs::read_to_string(&path)?)?;
        let tree: BTreeMap<String, String> = serde_json::from_value(model["files"].clone())?;
        let (mut text, mut bounds) = (String::new(), vec![0]);
        for piece in tree.iter().flat_map(|(path, content)| [path, content]) {
            text.push_str(piece);
            bounds.push(text.len());
        }
        writeln!(
            code,
            "Model {{ name: {:?}, description: {}, arch: {}, cpuid: {:?}, text: {text:?}, bounds: &{bounds:?} }},",
            path.file_stem().unwrap_or_default(),
            model["description"],
            model["arch"],
            model["cpuid"].as_str(),
        )?;
    }
    Ok(fs::write(out.join("machines.rs"), code + "]")?)
}
