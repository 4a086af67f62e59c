//! Unpacks the metric tables that the build script packed.
//!
//! Formulas repeat from CPU to CPU, and their words within them, so each is stored once. Only [`table`] refers to
//! the files, so a program that never calls it lacks them.
//!
//! | File | Holds |
//! |---|---|
//! | `metric-words` | Every distinct word, and every distinct run of signs, one after another |
//! | `metric-word-ends` | Where each ends, in 32 bits |
//! | `metric-pieces` | Every distinct piece of a line, as the 16-bit numbers of its words |
//! | `metric-piece-ends` | Where each ends, in 32 bits |
//! | `metric-lines` | For each line, the 16-bit numbers of its three pieces: the name, the formula and the rest |
//! | `metric-tables` | For each table, a line of text: its name, its first line and its end |

use std::ops::Range;

use super::built::{built, extent};
use super::metric_row::MetricRow;

static WORDS: &str = built!(text "metric-words.txt");
static WORD_ENDS: &[[u8; 4]] = built!(bytes "metric-word-ends.bin").as_chunks().0;
static PIECES: &[[u8; 2]] = built!(bytes "metric-pieces.bin").as_chunks().0;
static PIECE_ENDS: &[[u8; 4]] = built!(bytes "metric-piece-ends.bin").as_chunks().0;
static LINES: &[[[u8; 2]; 3]] = built!(bytes "metric-lines.bin").as_chunks().0.as_chunks().0;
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
    let unpack = |pieces: &[[u8; 2]; 3]| {
        text.clear();
        for &piece in pieces {
            for &word in &PIECES[extent(PIECE_ENDS, piece)] {
                text.push_str(&WORDS[extent(WORD_ENDS, word)]);
            }
            text.push('\t');
        }
        MetricRow::parse(&text)
    };
    LINES[lines].iter().map(unpack).collect()
}
