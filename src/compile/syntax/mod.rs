//! Parses text into an [`Ast`]. This stage knows nothing of the machine.

pub(crate) mod ast;
mod errors;
pub(crate) mod lexer;
pub(crate) mod modifiers;
pub(crate) mod pfm;
mod shortcut;

use std::ops::Range;

use ast::Ast;
use lexer::{Lexer, is_blank};

use crate::base::diagnostic::Result;

lalrpop_util::lalrpop_mod!(
    #[allow(clippy::all, missing_docs, unused, unreachable_pub)]
    grammar,
    "/events.rs"
);

/// Appends the expression at `range` of `text` to `ast`.
pub(crate) fn parse(text: &str, range: Range<usize>, ast: &mut Ast) -> Result<()> {
    if shortcut::parse(text, range.clone(), ast) {
        return Ok(());
    }
    let mut range = unquoted(text, range);
    // perf takes a leading slash, as left by a script that puts an empty PMU name in front.
    range.start += usize::from(text[range.clone()].starts_with('/'));
    run(&text[..range.end], range.start, false, ast)
}

/// Reads an event file: `#` starts a comment, and a line break between events stands for a comma.
pub(crate) fn parse_lines(text: &str, range: Range<usize>, ast: &mut Ast) -> Result<()> {
    // Comments and outer quotes become spaces, so that spans still point into `text`.
    let mut kept = " ".repeat(range.start);
    for line in text[range.clone()].split_inclusive(['\n', '\r']) {
        let content = line.trim_end_matches(['\n', '\r']);
        let code = &content[..comment_start(content)];
        let items = code.trim_end_matches(is_blank).trim_end_matches(',');
        let inner = unquoted(items, 0..items.len());
        kept.extend(std::iter::repeat_n(' ', inner.start));
        kept.push_str(&items[inner.clone()]);
        kept.extend(std::iter::repeat_n(' ', items.len() - inner.end));
        kept.push_str(&code[items.len()..]);
        kept.extend(std::iter::repeat_n(' ', content.len() - code.len()));
        kept.push_str(&line[content.len()..]);
    }
    run(&kept, range.start, true, ast)
}

/// The offset of the first `#` outside a quoted value, or the line's length if there is none.
fn comment_start(line: &str) -> usize {
    let (mut quote, mut last) = (None, ' ');
    for (at, c) in line.char_indices() {
        match c {
            _ if quote == Some(c) => quote = None,
            '\'' | '"' if quote.is_none() && last == '=' => quote = Some(c),
            '#' if quote.is_none() => return at,
            _ => {}
        }
        last = if is_blank(c) { last } else { c };
    }
    line.len()
}

fn run(text: &str, start: usize, by_lines: bool, ast: &mut Ast) -> Result<()> {
    let lexer = || Lexer::new(text, start, by_lines);
    let mut tokens = lexer();
    let outcome = grammar::ListParser::new().parse(ast, &mut tokens);
    match tokens.error {
        Some(error) => Err(errors::explain_lex_error(error, text)),
        None => outcome.map_err(|error| errors::explain(error, text, lexer())),
    }
}

/// `range` without a pair of quotes around the whole of it.
fn unquoted(text: &str, range: Range<usize>) -> Range<usize> {
    let rest = text[range.clone()].trim_start_matches(is_blank);
    for (open, close) in [('\'', '\''), ('"', '"'), ('\u{2018}', '\u{2019}'), ('\u{201c}', '\u{201d}')] {
        let inner =
            rest.trim_end_matches(is_blank).strip_prefix(open).and_then(|rest| rest.strip_suffix(close));
        // In `'a','b'` the first quote closes early. In `'a/name='b'/'` it does not.
        if let Some(inner) =
            inner.filter(|inner| inner.find(close).is_none_or(|at| inner[..at].ends_with('=')))
        {
            let start = range.end - rest.len() + open.len_utf8();
            return start..start + inner.len();
        }
    }
    range
}
