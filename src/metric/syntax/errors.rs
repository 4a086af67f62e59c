//! Error messages for formulas that do not parse.

use super::lexer::{FUNCTIONS, Token, tokens};
use crate::base::diagnostic::words::{all, nearest, quote};
use crate::base::diagnostic::written::Span;
use crate::base::diagnostic::{Error, Kind};

const EVENTS: &str =
    r"in a formula, an event has `@` for `/`, and `\` before `-`, `,` and `=`: `cpu@cycles\,cmask\=1@`";

/// An opening bracket that has no closing one yet.
struct Bracket {
    span: Span,
    /// The token before it.
    after: Option<(Token, Span)>,
}

/// What was read before the parser stopped.
#[derive(Default)]
struct Before {
    last: Option<(Token, Span)>,
    brackets: Vec<Bracket>,
    /// Each `if` without its `else`, and how many brackets were open there.
    choices: Vec<(Span, usize)>,
}

impl Before {
    fn read(&mut self, token: Token, span: Span) {
        match token {
            Token::Open => self.brackets.push(Bracket { span, after: self.last }),
            Token::Close => drop(self.brackets.pop()),
            Token::If => self.choices.push((span, self.brackets.len())),
            Token::Else => drop(self.choices.pop()),
            _ => {}
        }
        self.last = Some((token, span));
    }

    fn has_value(&self) -> bool {
        use Token::{Close, Literal, Name, NotANumber, Number};
        matches!(self.last, Some((Number(_) | Name | Literal | NotANumber | Close, _)))
    }

    /// The function whose arguments are being read.
    fn function(&self) -> Option<(Token, Span)> {
        self.brackets
            .last()?
            .after
            .filter(|(token, _)| matches!(token, Token::Function(_) | Token::Question(_)))
    }
}

fn error(message: impl AsRef<str>, span: Span) -> Error {
    Error::error(Kind::Syntax, message).at(span)
}

/// Explains why the formula at `text[start..]` does not parse. `stop` is the offset of the bad token, or `None` if the
/// text ended early.
pub(super) fn explain(text: &str, start: usize, stop: Option<usize>) -> Error {
    let (mut before, mut found) = (Before::default(), None);
    for (from, token, to) in tokens(text, start) {
        if stop.is_some_and(|stop| from >= stop) {
            found = Some((token, Span::new(from, to)));
            break;
        }
        before.read(token, Span::new(from, to));
    }
    let here = found.map_or(Span::new(text.len(), text.len()), |(_, span)| span);
    let token = found.map(|(token, _)| token);
    if token == Some(Token::Stray) {
        return stray(text, here);
    }
    match (before.last, before.function()) {
        (None, _) if token.is_none() => error("the formula is empty", here),
        (Some((Token::Function(_) | Token::Question(_), name)), _) => {
            error(format!("{} needs its arguments in brackets", quote(name.of(text))), name)
        }
        (_, Some((Token::Question(_), name))) if token.is_some() => {
            error(format!("{} takes one name", quote(name.of(text))), here).with_help(EVENTS)
        }
        (last, _) if !before.has_value() => {
            let place =
                last.map_or("at the start".into(), |(_, span)| format!("after {}", quote(span.of(text))));
            let missing = error(format!("a value is missing {place}"), here);
            match (last.map(|(token, _)| token), token) {
                (Some(Token::Slash), _) => missing.with_help(EVENTS),
                (Some(Token::And), Some(Token::And)) | (Some(Token::Or), Some(Token::Or)) => {
                    missing.with_help("the logical operators are `&`, `|` and `^`")
                }
                _ => missing,
            }
        }
        _ => after_value(text, &before, token, here),
    }
}

fn stray(text: &str, span: Span) -> Error {
    let stray = error(format!("{} cannot be in a formula here", quote(span.of(text))), span);
    match span.of(text).chars().next() {
        Some('=' | '!') => stray.with_help("the comparisons are `<` and `>`").with_help(EVENTS),
        Some('@' | '\\') => stray.with_help(EVENTS),
        Some('#') => stray.with_help("`#` starts a literal, such as `#num_cores`"),
        _ => stray,
    }
}

fn after_value(text: &str, before: &Before, token: Option<Token>, here: Span) -> Error {
    let open_choice = before.choices.last().filter(|(_, depth)| *depth == before.brackets.len());
    let ends_part = matches!(token, None | Some(Token::Close | Token::Comma | Token::If));
    if let Some(&(span, _)) = open_choice
        && ends_part
    {
        return error("this `if` has no `else`", span).with_help("write `VALUE if CONDITION else VALUE`");
    }
    match (token, before.last, before.function()) {
        (None, ..) => {
            error("this bracket is not closed", before.brackets.last().map_or(here, |open| open.span))
        }
        (Some(Token::Close | Token::Comma), _, Some((_, name))) => {
            error(format!("{} takes two values", quote(name.of(text))), here)
        }
        (Some(Token::Close), ..) => error("this bracket closes nothing", here),
        (Some(Token::Comma), ..) => {
            error("a comma can only be between a function's arguments", here).with_help(EVENTS)
        }
        (Some(Token::Else), ..) => error("this `else` has no `if`", here),
        (Some(Token::Open), Some((Token::Name, name)), _) => {
            error(format!("there is no function {}", quote(name.of(text))), name)
                .suggesting(nearest(name.of(text), FUNCTIONS))
                .with_help(format!("the functions are {}", all(FUNCTIONS.map(quote))))
        }
        _ => error(format!("an operator is missing before {}", quote(here.of(text))), here),
    }
}
