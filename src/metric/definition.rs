//! A user's own metric: `NAME=FORMULA`, or `NAME[UNIT]=FORMULA`.

use super::catalog::CatalogEntry;
use super::syntax::{self, lexer};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::written::{Span, Written};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result};
use crate::base::sorting;
use crate::machine::tables::metric_row::MetricRow;

pub(super) fn parse(text: &str) -> Result<CatalogEntry> {
    read(text).map_err(|error| error.in_expression(&Written::from(text.get(..1 << 20).unwrap_or(text))))
}

pub(super) fn report_repeats(definitions: &[CatalogEntry], notes: &mut Notes) {
    let mut names: Vec<String> =
        definitions.iter().map(|entry| entry.row.name.to_ascii_lowercase()).collect();
    sorting::sort(&mut names);
    for repeats in names.chunk_by(|a, b| a == b).filter(|names| names.len() > 1) {
        let message =
            format!("{} is defined more than once, and the last definition holds", quote(&repeats[0]));
        notes.add(|| {
            Diagnostic::warning(Kind::Syntax, message).with_help("letter case does not tell metrics apart")
        });
    }
}

fn read(text: &str) -> Result<CatalogEntry> {
    let error = |message: String, end: usize| {
        Error::error(Kind::Syntax, message)
            .at(Span::new(0, end))
            .with_help("write `NAME=FORMULA`, such as `ipc=instructions / cycles`")
    };
    let head = text.split('=').next().unwrap_or_default();
    if head.len() == text.len() || head.ends_with('\\') {
        return Err(error("a definition needs a name and `=` before its formula".into(), text.len()));
    }
    let (name, unit) = match head.trim_end().strip_suffix(']').and_then(|rest| rest.split_once('[')) {
        Some((name, unit)) => (name.trim(), unit.trim()),
        None => (head.trim(), ""),
    };
    if !lexer::is_metric_name(name) {
        let error = error(format!("{} cannot be a metric's name", quote(name)), head.len());
        return Err(
            error.with_help("a name has letters, digits, `_` and `.`, and is not a number or a keyword")
        );
    }
    syntax::parse(text, head.len() + 1)?;
    // The space keeps a unit such as `e3` out of the factor.
    let row = MetricRow {
        name: name.into(),
        formula: text.into(),
        scale: format!("1 {unit}"),
        ..MetricRow::default()
    };
    Ok(CatalogEntry { row, start: head.len() + 1, core: None })
}
