//! Unpacks the metric tables that the build script packed.
//!
//! Formulas repeat from CPU to CPU, and words repeat within formulas, so each is stored once. Only [`table`] refers to
//! the large files, so the linker drops them from a program that never calls it.
//!
//! | File | Holds |
//! |---|---|
//! | `metric-words` | Every distinct word, and every distinct run of punctuation, one after another |
//! | `metric-word-ends` | Where each ends, in 32 bits |
//! | `metric-pieces` | Every distinct piece of a line, as the 16-bit indexes of its words |
//! | `metric-piece-ends` | Where each ends, in 32 bits |
//! | `metric-lines` | A [`MetricRecord`] for each line |
//! | `metric-tables` | For each table, a line of text: its name, its first line and its end |

use std::ops::Range;

use super::built::{built, extent};
use super::layout::{Index, MetricRecord};
use super::metric_row::MetricRow;

static WORDS: &str = built!(text "metric-words.txt");
static WORD_ENDS: &[[u8; 4]] = built!(bytes "metric-word-ends.bin").as_chunks().0;
static PIECES: &[u8] = built!(bytes "metric-pieces.bin");
static PIECE_ENDS: &[[u8; 4]] = built!(bytes "metric-piece-ends.bin").as_chunks().0;
static LINES: &[u8] = built!(bytes "metric-lines.bin");
static TABLES: &str = built!(text "metric-tables.txt");

/// Each table's name, such as `x86/alderlake`, and its lines.
pub(crate) fn tables() -> impl Iterator<Item = (&'static str, Range<usize>)> {
    TABLES.lines().filter_map(|line| {
        let mut cells = line.split('\t');
        Some((cells.next()?, cells.next()?.parse().ok()?..cells.next()?.parse().ok()?))
    })
}

/// The rows of the table `name`: none if there is no such table.
pub(crate) fn table(name: &str) -> Vec<MetricRow> {
    let lines = tables().find(|(known, _)| *known == name).map_or(0..0, |(_, lines)| lines);
    let mut text = String::new();
    let unpack = |line| {
        let MetricRecord { name, formula, other_columns } = MetricRecord::read(LINES, line);
        text.clear();
        for piece in [name, formula, other_columns] {
            for &word in PIECES[extent(PIECE_ENDS, piece)].as_chunks().0 {
                text.push_str(&WORDS[extent(WORD_ENDS, Index::from_le_bytes(word))]);
            }
            text.push('\t');
        }
        MetricRow::parse(&text)
    };
    lines.map(unpack).collect()
}
