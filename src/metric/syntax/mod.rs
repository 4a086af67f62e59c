//! Parses a formula into an [`Ast`]. This stage knows no machine.

pub(crate) mod ast;
mod errors;
pub(crate) mod lexer;

use ast::{Ast, ExprId};
use lalrpop_util::ParseError;

use crate::base::diagnostic::{Error, Kind, Result};

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, missing_docs, unused, unreachable_pub)]
    grammar,
    "/metrics.rs"
);

/// The limit on a formula's length. The longest vendor formula has about 2,000 bytes.
const FORMULA_BYTES: usize = 64 << 10;

/// Parses `text[start..]`, and gives the tree with its root.
pub(crate) fn parse(text: &str, start: usize) -> Result<(Ast, ExprId)> {
    if text.len() > FORMULA_BYTES {
        let message = format!("a formula is longer than the limit of {} KiB", FORMULA_BYTES >> 10);
        return Err(Error::error(Kind::Limit, message));
    }
    let mut ast = Ast::default();
    match grammar::FormulaParser::new().parse(&mut ast, lexer::tokens(text, start)) {
        Ok(root) => Ok((ast, root)),
        Err(ParseError::UnrecognizedToken { token, .. } | ParseError::ExtraToken { token }) => {
            Err(errors::explain(text, start, Some(token.0)))
        }
        Err(_) => Err(errors::explain(text, start, None)),
    }
}

#[cfg(test)]
mod tests {
    use crate::machine::tables::packed_metrics;

    #[test]
    fn every_imported_formula_and_threshold_parses() {
        let mut count = 0;
        for (table, _) in packed_metrics::tables() {
            for row in packed_metrics::table(table) {
                count += 1;
                for text in [&row.formula, &row.threshold].into_iter().filter(|text| !text.is_empty()) {
                    if let Err(error) = super::parse(text, 0) {
                        panic!("{table} {}: {} in {text}", row.name, error.message());
                    }
                }
            }
        }
        assert!(count > 7_700, "{count}");
    }
}
