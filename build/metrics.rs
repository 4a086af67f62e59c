//! Writes the layout that `src/machine/tables/packed_metrics.rs` reads.

use std::fmt::Write as _;
use std::fs;
use std::path::Path;

use crate::dictionary::Dictionary;
use crate::layout::MetricRecord;
use crate::{Result, files};

pub fn pack(out: &Path) -> Result<()> {
    let (mut words, mut pieces) = (Dictionary::default(), Dictionary::default());
    let (mut lines, mut tables) = (Vec::new(), String::new());
    let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_.@\\".contains(byte) || !byte.is_ascii();
    for path in files(Path::new("pmu-events"), "metrics")? {
        let first = lines.len();
        for line in fs::read_to_string(&path)?.lines().filter(|line| !line.starts_with('#')) {
            let mut parts = line.splitn(3, '\t');
            let mut next_piece = || {
                let mut piece = Vec::new();
                let part = parts.next().unwrap_or_default().as_bytes();
                for word in part.chunk_by(|a, b| is_in_word(a) == is_in_word(b)) {
                    piece.extend(words.add(word)?.to_le_bytes());
                }
                pieces.add(piece)
            };
            lines.push(MetricRecord {
                name: next_piece()?,
                formula: next_piece()?,
                other_columns: next_piece()?,
            });
        }
        let name = path.strip_prefix("pmu-events")?.with_extension("");
        writeln!(tables, "{}\t{first}\t{}", name.display(), lines.len())?;
    }
    for (name, bytes) in [
        ("words.txt", words.content),
        ("word-ends.bin", words.ends),
        ("pieces.bin", pieces.content),
        ("piece-ends.bin", pieces.ends),
        ("lines.bin", lines.into_iter().flat_map(MetricRecord::to_bytes).collect()),
        ("tables.txt", tables.into_bytes()),
    ] {
        fs::write(out.join(format!("metric-{name}")), bytes)?;
    }
    Ok(())
}
