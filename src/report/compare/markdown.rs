//! A comparison as a Markdown table, for a pull request.

use crate::base::text::printable;
use crate::measure::compare::comparison::Comparison;

/// `text` as a code span, in which Markdown and HTML mean nothing. Only a table's `|` needs an escape there.
fn code(text: &str) -> String {
    let text = printable(text);
    let longest_run = text.split(|character| character != '`').map(str::len).max().unwrap_or(0);
    let (fence, pad) =
        ("`".repeat(longest_run + 1), if longest_run > 0 || text.is_empty() { " " } else { "" });
    format!("{fence}{pad}{}{pad}{fence}", text.replace('|', "\\|"))
}

/// `text` with an escape before each character that could start markup. A unit may be a user's text.
fn plain(text: &str) -> String {
    let escaped = |character: char| {
        if "\\`*_[]<>|~&$!@#".contains(character) { format!("\\{character}") } else { character.into() }
    };
    printable(text).chars().map(escaped).collect()
}

impl Comparison {
    /// The results as a table in GitHub's Markdown, with the notes below it.
    pub fn to_markdown(&self) -> String {
        let mut out = String::from("| Measure | Command | Mean | Range | Change |\n|---|---|--:|--:|---|\n");
        for line in self.lines().into_iter().flatten() {
            let command = code(&line.command) + if line.is_baseline { " (baseline)" } else { "" };
            let cells =
                [code(&line.measure), command, plain(&line.mean), plain(&line.range), plain(&line.change)];
            out += &format!("| {} |\n", cells.join(" | "));
        }
        out += &format!("\n{}\n", self.caption());
        let warnings =
            self.notes().iter().filter(|note| note.severity() > crate::base::diagnostic::Severity::Note);
        out.extend(warnings.map(|warning| format!("\n- {}\n", plain(warning.message()))));
        out
    }
}
