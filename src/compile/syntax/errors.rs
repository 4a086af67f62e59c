//! Error messages for the lexer and the parser.

use std::convert::Infallible;

use lalrpop_util::ParseError;

use super::lexer::{LexError, Lexer, Token};
use super::modifiers;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Span};
use crate::base::limits;

fn syntax(message: impl AsRef<str>, span: Span) -> Error {
    Error::error(Kind::Syntax, message).at(span)
}

pub(super) fn explain_lex_error(error: LexError, text: &str) -> Error {
    match error {
        LexError::LongName(span) => long_name(span),
        LexError::StrayCharacter { at, in_terms } => stray_character(text, at, in_terms),
    }
}

pub(super) fn long_name(span: Span) -> Error {
    let message = format!("this name is longer than the limit of {} bytes", limits::NAME_BYTES);
    Error::error(Kind::Limit, message).at(span)
}

fn stray_character(text: &str, at: usize, in_terms: bool) -> Error {
    let c = text[at..].chars().next().unwrap_or_default();
    let before = text[..at].trim_end();
    let help = match c {
        '{' | '}' if in_terms => "the term list before it needs its closing `/`",
        ';' | '+' | '|' | '&' | '\u{ff0c}' => "separate events, and terms, with a comma",
        '(' | ')' => "a group is written in braces: `{cycles,instructions}`",
        '-' | '^' | '~' | '!' if before.ends_with(':') => {
            "a modifier cannot be negated: name the levels to count, as in `:u` for user space only"
        }
        '-' if in_terms => "values cannot be negative",
        '-' => "an event's name cannot start with `-`; is this a command-line option?",
        '=' => "terms go between slashes: `cycles/period=1000/` or `cpu/event=0x3c/`",
        '\'' | '"' => "a quote must be closed, and must hold a whole expression, a name or a term's value",
        '#' => "comments belong in an event file",
        '\\' => "a backslash means nothing here; remove what was meant for the shell",
        '$' | '%' if !in_terms => "this looks like a variable that was not expanded",
        '\u{2010}'..='\u{2015}' | '\u{2212}' => "this is a typographic dash; write a plain `-`",
        '\u{fffd}' | '\0' => "the text is neither UTF-8 nor UTF-16 with a byte-order mark",
        _ if in_terms => "put a value with other characters in single quotes: `name='a b'`",
        _ => "names are made of ASCII letters, digits, `_`, `.` and `-`",
    };
    let shown =
        if c.is_ascii_graphic() { format!("`{c}`") } else { format!("`{c}` (U+{:04X})", u32::from(c)) };
    syntax(format!("unexpected character {shown}"), Span::new(at, at + c.len_utf8())).with_help(help)
}

/// The open brace, the open slash and the last token at the point where the parser stopped.
#[derive(Default)]
struct ParserState {
    brace: Option<Span>,
    slash: Option<Span>,
    last: Option<(Token, Span)>,
}

impl ParserState {
    fn before(lexer: Lexer<'_>, stop: u32) -> Self {
        let mut context = ParserState::default();
        for (start, token, end) in lexer.take_while(|&(start, _, end)| end <= stop && start < stop) {
            let span = Span { start, end };
            match token {
                Token::OpenBrace => context.brace = Some(span),
                Token::CloseBrace => context.brace = None,
                Token::OpenSlash => context.slash = Some(span),
                Token::CloseSlash => context.slash = None,
                _ => {}
            }
            context.last = Some((token, span));
        }
        context
    }
}

/// Words a parse error. `lexer` must be a fresh lexer over the same text, which is read again for context.
pub(super) fn explain(error: ParseError<u32, Token, Infallible>, text: &str, lexer: Lexer<'_>) -> Error {
    match error {
        ParseError::UnrecognizedEof { .. } | ParseError::InvalidToken { .. } => {
            early_end(ParserState::before(lexer, u32::MAX))
        }
        ParseError::UnrecognizedToken { token: (start, token, end), .. }
        | ParseError::ExtraToken { token: (start, token, end) } => {
            unexpected(token, Span { start, end }, &ParserState::before(lexer, start), text)
        }
    }
}

fn no_address(span: Span) -> Error {
    syntax("`mem:` needs an address", span)
        .with_help("write `mem:ADDRESS[/LENGTH][:rwx]`, as in `mem:0x1000/8:w`")
}

fn early_end(context: ParserState) -> Error {
    match context {
        ParserState { slash: Some(span), .. } => syntax("this term list is never closed", span)
            .with_help("end it with `/`, as in `cpu/event=0x3c/`"),
        ParserState { last: Some((Token::Mem, span)), .. } => no_address(span),
        ParserState { brace: Some(span), .. } => {
            syntax("this group is never closed", span).with_help("end it with `}`")
        }
        _ => Error::error(Kind::Syntax, "there is no event in the expression")
            .with_help("name one, such as `cycles` or `task-clock`"),
    }
}

fn unexpected(token: Token, span: Span, context: &ParserState, text: &str) -> Error {
    let last = context.last.map(|(token, _)| token);
    let in_terms = context.slash.is_some();
    let has_mark = matches!(token, Token::Modifiers | Token::Length | Token::Access)
        && text.is_char_boundary(span.start as usize - 1);
    let span = Span { start: span.start - u32::from(has_mark), ..span };
    let shown = quote(span.of(text));
    match (last, token) {
        (Some(Token::Mem), _) => no_address(span),
        (Some(Token::Equals), _) => {
            syntax("a value is missing after `=`", span).with_help("write `term=value`")
        }
        (_, Token::Equals) => syntax("unexpected `=`", span).with_help(
            "write `term=value`, with a comma between terms and single quotes around a value that holds `=`",
        ),
        (_, Token::Comma) => {
            let what = if in_terms { "a term" } else { "an event" };
            syntax(format!("{what} is missing before this comma"), span)
                .with_help("add it, or remove the comma")
        }
        (_, Token::OpenBrace) if context.brace.is_some() => syntax("groups cannot be nested", span)
            .with_help("close the first group with `}` before this one"),
        (Some(Token::OpenBrace), Token::CloseBrace) => {
            syntax("this group is empty", span).with_help("put events between the braces, or remove them")
        }
        (_, Token::CloseBrace) => {
            syntax("this `}` closes no group", span).with_help("add a `{`, or remove it")
        }
        (None | Some(Token::Comma | Token::OpenBrace), _) => {
            syntax(format!("expected an event's name, found {shown}"), span)
                .with_help("modifiers and terms follow their event, with no comma between: `cycles:u`")
        }
        (_, Token::ColonWord) => modifiers::unknown(text, span),
        (_, Token::OpenSlash) => syntax("unexpected `/`", span)
            .with_help("an event has one term list, and its modifiers come last: `cycles/period=1000/u`")
            .with_help("if an earlier term list lacks its closing `/`, add it"),
        (_, Token::Length | Token::Access) => syntax(format!("unexpected {shown} in a breakpoint"), span)
            .with_help("write `mem:ADDRESS[/LENGTH][:rwx]`, as in `mem:0x1000/8:w`"),
        (Some(Token::CloseBrace), Token::Word) => syntax(format!("unexpected {shown} after a group"), span)
            .with_help("put a colon before a group's modifiers, or a comma before the next event"),
        _ => {
            let what = if in_terms { "terms" } else { "events" };
            syntax(format!("a comma is missing before {shown}"), span)
                .with_help(format!("separate {what} with commas; a name cannot hold a space"))
        }
    }
}
