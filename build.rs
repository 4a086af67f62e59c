//! Generates the parsers, and packs the vendors' tables and the model machines so that they are searched in place.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::error::Error;
use std::fmt::Write as _;
use std::fs;
use std::iter::repeat;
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
    pack_machines(&out)?;
    link_unwinder_in();
    Ok(())
}

/// To load `libgcc_s` would be a tenth of a short run of the command. A native GNU toolchain has it as an archive too.
fn link_unwinder_in() {
    let [host, target, profile] =
        ["HOST", "TARGET", "PROFILE"].map(|name| std::env::var(name).unwrap_or_default());
    if host == target && target == "x86_64-unknown-linux-gnu" && profile == "release" {
        println!("cargo::rustc-link-arg-bins=-Wl,--push-state,--whole-archive,-lgcc_eh,--pop-state");
    }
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

/// Strings stored once each, and not at all if another starts with them. A reference is an offset above an 8-bit length.
struct Pool<'a> {
    text: String,
    references: HashMap<&'a str, [u8; 4]>,
}

impl<'a> Pool<'a> {
    /// Each of `kinds` is kept together, so that a reader of one kind touches few pages.
    fn new(kinds: &[BTreeSet<&'a str>]) -> Result<Self> {
        let mut pool = Pool { text: String::new(), references: HashMap::new() };
        let mut offset = 0;
        for &text in kinds.iter().flat_map(|strings| strings.iter().rev()) {
            if !pool.text[offset..].starts_with(text) {
                offset = pool.text.len();
                pool.text.push_str(text);
            }
            let reference = u32::try_from(offset << 8)? | u32::from(u8::try_from(text.len())?);
            pool.references.insert(text, reference.to_le_bytes());
        }
        Ok(pool)
    }
}

fn parse_table<'a>(path: &Path, text: &'a str) -> Result<Vec<Row<&'a str>>> {
    let mut rows: Vec<Row<&str>> = Vec::new();
    for (number, line) in text.lines().enumerate().filter(|(_, line)| !line.starts_with('#')) {
        let place = || format!("{}:{}", path.display(), number + 1);
        let row = Row::parse(line).map_err(|reason| format!("{}: {reason}", place()))?;
        if rows.last().is_some_and(|last| last.order() >= row.order()) {
            return Err(format!("{}: repeated, or out of order", place()).into());
        }
        rows.push(row);
    }
    Ok(rows)
}

fn words_of_details<'a>(row: &Row<&'a str>) -> [&'a str; 6] {
    [row.pmu, row.counters, row.scale, row.unit, row.topic, row.compat]
}

/// Writes the layout that `src/machine/tables/packed.rs` reads.
fn pack_tables(out: &Path) -> Result<()> {
    let mut texts = BTreeMap::new();
    for path in files(Path::new("pmu-events"), "tsv")? {
        let name = path.strip_prefix("pmu-events")?.with_extension("").display().to_string();
        texts.insert(name, (fs::read_to_string(&path)?, path));
    }
    let tables: Vec<_> = texts.values().map(|(text, path)| parse_table(path, text)).collect::<Result<_>>()?;

    // Each row, with the number of its table.
    let mut rows: Vec<_> =
        (0usize..).zip(&tables).flat_map(|(table, rows)| rows.iter().zip(repeat(table))).collect();
    rows.sort_by_key(|(row, _)| row.order());
    let pool = Pool::new(&[
        rows.iter()
            .flat_map(|(row, _)| words_of_details(row))
            .chain(texts.keys().map(String::as_str))
            .collect(),
        rows.iter().map(|(row, _)| row.name).collect(),
        rows.iter().map(|(row, _)| row.terms).collect(),
    ])?;

    let [mut records, mut terms, mut details] = [(); 3].map(|()| Dictionary::default());
    let mut slots: Vec<_> = tables.iter().map(|rows| vec![row::FREE_SLOT; rows.len() * 3 / 2 + 1]).collect();
    for (row, table) in rows {
        let flags = u32::from(row.per_package) | u32::from(row.deprecated) << 1;
        let mut detail = [row.period, flags].map(u32::to_le_bytes).to_vec();
        detail.extend(words_of_details(row).map(|word| pool.references[word]));
        let numbers = [terms.add(&pool.references[row.terms], 1)?, details.add(detail.as_flattened(), 1)?];
        let record = records.add(&[&pool.references[row.name], numbers.as_flattened()].concat(), 1)?;
        let own: &mut Vec<_> = &mut slots[table];
        let free = row::slots(row::hash(row.name), own.len()).find(|&slot| own[slot] == row::FREE_SLOT);
        own[free.ok_or("a hash table is full")?] = record;
    }

    let (mut models, mut first) = (Vec::new(), 0);
    for (name, own) in texts.keys().zip(&slots) {
        let end = first + u32::try_from(own.len())?;
        models.extend([pool.references[name.as_str()], first.to_le_bytes(), end.to_le_bytes()]);
        first = end;
    }
    for (name, bytes) in [
        ("models.bin", models.concat()),
        ("slots.bin", slots.concat().concat()),
        ("records.bin", records.content),
        ("terms.bin", terms.content),
        ("details.bin", details.content),
        ("strings.txt", pool.text.into_bytes()),
    ] {
        fs::write(out.join(name), bytes)?;
    }
    Ok(())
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
            // The highest number is never given out, since it marks a free slot.
            self.numbers.insert(item.to_owned(), u16::try_from(self.numbers.len() + 1)? - 1);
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
