//! The tokens of a formula.
//!
//! `/`, `-` and `,` are operators here, so an event is written with `@` for its slashes and a backslash before the
//! others: `cpu@topdown\-retiring\,cmask\=1@u`. Between two `@` the backslashes may be left out.

use logos::Logos;

use super::ast::Question;
use crate::metric::operator::Operator;

#[derive(Logos, Clone, Copy, Debug, PartialEq)]
#[logos(skip r"[ \t\r\n\u{a0}\u{feff}]+")]
#[logos(subpattern word = r"([0-9A-Za-z_.:?]|\\[-,=])")]
pub(crate) enum Token {
    #[regex(r"([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", |lexer| lexer.slice().parse().ok(), priority = 5)]
    Number(f64),
    #[regex(r"(?&word)+(@[0-9A-Za-z_.:?\\,=-]*@[A-Za-z:]*)?", priority = 1)]
    Name,
    #[regex(r"#[0-9A-Za-z_.]+")]
    Literal,
    #[token("NaN")]
    NotANumber,
    #[token("min", |_| Operator::Min)]
    #[token("max", |_| Operator::Max)]
    // perf's `d_ratio` gives 0 for a zero divisor, which would pass for a measurement.
    #[token("d_ratio", |_| Operator::Divide)]
    Function(Operator),
    #[token("has_event", |_| Question::HasEvent)]
    #[token("strcmp_cpuid_str", |_| Question::IsCpu)]
    #[token("source_count", |_| Question::Units)]
    #[token("aggr_nr", |_| Question::Counters)]
    Question(Question),
    #[token("if")]
    If,
    #[token("else")]
    Else,
    #[token("|")]
    Or,
    #[token("^")]
    Xor,
    #[token("&")]
    And,
    #[token("<")]
    Less,
    #[token(">")]
    Greater,
    #[token("+")]
    Plus,
    #[token("-")]
    Minus,
    #[token("*")]
    Star,
    #[token("/")]
    Slash,
    #[token("%")]
    Percent,
    #[token("(")]
    Open,
    #[token(")")]
    Close,
    #[token(",")]
    Comma,
    /// What no other token matches. The grammar has no place for it.
    Stray,
}

pub(super) const FUNCTIONS: [&str; 7] =
    ["min", "max", "d_ratio", "has_event", "strcmp_cpuid_str", "source_count", "aggr_nr"];

/// The tokens of `text` from `start` on, each between its offsets.
pub(super) fn tokens(text: &str, start: usize) -> impl Iterator<Item = (usize, Token, usize)> {
    Token::lexer(&text[start..]).spanned().map(move |(token, span)| {
        let end = text.ceil_char_boundary(start + span.end);
        (start + span.start, token.unwrap_or(Token::Stray), end)
    })
}

/// Converts a name in a formula to event syntax.
pub(crate) fn unescape(name: &str) -> String {
    name.chars().filter(|&c| c != '\\').map(|c| if c == '@' { '/' } else { c }).collect()
}

/// Converts an event to a name in a formula.
pub(crate) fn escape(event: &str) -> String {
    let mut name = String::with_capacity(event.len());
    for c in event.chars() {
        match c {
            '/' => name.push('@'),
            '-' | ',' | '=' => name.extend(['\\', c]),
            _ => name.push(c),
        }
    }
    name
}

/// Whether a formula could refer to a metric called `name`, and `-M` could name it.
pub(crate) fn is_metric_name(name: &str) -> bool {
    name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.".contains(&byte))
        && tokens(name, 0).map(|(_, token, _)| token).eq([Token::Name])
}
