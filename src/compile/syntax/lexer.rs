//! Splits text into tokens, in three modes: the top level, a term list, and a breakpoint.

use std::ops::Range;

use logos::Logos;

use super::modifiers::LETTERS;
use crate::base::diagnostic::Span;
use crate::base::limits;

/// A token of the grammar. The span of `ColonWord`, `Modifiers`, `Length` and `Access` omits the `:` or `/`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Token {
    Word,
    Quoted,
    ColonWord,
    /// A colon, and the modifier letters after it if there are any.
    Modifiers,
    Driver,
    Mem,
    Length,
    Access,
    OpenSlash,
    CloseSlash,
    OpenBrace,
    CloseBrace,
    Comma,
    Equals,
}

#[derive(Logos, Clone, Copy)]
enum Top {
    #[regex(r"[A-Za-z0-9_*?\[\]][A-Za-z0-9_*?\[\].!\-]*")]
    Word,
    #[regex(r#"'[A-Za-z0-9_*?\[\]][A-Za-z0-9_*?\[\].!\-]*'|"[A-Za-z0-9_*?\[\]][A-Za-z0-9_*?\[\].!\-]*""#)]
    QuotedWord,
    #[token("mem:")]
    Mem,
    #[token(":")]
    Colon,
    #[token("/")]
    Slash,
    #[token("{")]
    OpenBrace,
    #[token("}")]
    CloseBrace,
    #[token(",")]
    Comma,
}

#[derive(Logos, Clone, Copy)]
enum InTerms {
    /// A word may end in a symbol's version, as in `malloc@@GLIBC_2.2.5`.
    #[regex(r"[A-Za-z0-9_*?\[\]][A-Za-z0-9_*?\[\].!:\-]*(@@?[A-Z][A-Za-z0-9_.]*)?")]
    Word,
    #[regex(r#"'[^'\x00-\x1f\x7f]+'|"[^"'\x00-\x1f\x7f]+""#)]
    Quoted,
    #[regex(r"@[A-Za-z0-9_.]+(=[A-Za-z0-9_*?.:]+)?")]
    Driver,
    #[token("=")]
    Equals,
    #[token(",")]
    Comma,
    #[token("/")]
    Slash,
}

#[derive(Logos, Clone, Copy)]
enum InBreakpoint {
    #[regex(r"/[0-9][0-9A-Za-z]*")]
    Length,
    #[regex(r":[rwx]+")]
    Access,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Top,
    Terms,
    /// After `mem:`, until the first token that cannot be part of a breakpoint.
    Breakpoint,
}

pub(crate) struct Lexer<'a> {
    text: &'a str,
    at: usize,
    mode: Mode,
    /// Whether a line break between two events stands for a comma.
    by_lines: bool,
    last: Token,
    pub(super) error: Option<LexError>,
}

/// Why the lexer stopped before the end of the text.
#[derive(Clone, Copy)]
pub(super) enum LexError {
    LongName(Span),
    StrayCharacter { at: usize, in_terms: bool },
}

/// Whether `c` is white space, or a zero-width character that editors and web pages leave in text.
pub(crate) fn is_blank(c: char) -> bool {
    c.is_whitespace() || matches!(c, '\u{feff}' | '\u{200b}')
}

impl<'a> Lexer<'a> {
    /// Reads `text` from byte `at` to its end.
    pub(super) fn new(text: &'a str, at: usize, by_lines: bool) -> Self {
        Lexer { text, at, mode: Mode::Top, by_lines, last: Token::Comma, error: None }
    }

    fn past_blanks(&self, at: usize) -> usize {
        self.text.len() - self.text[at..].trim_start_matches(is_blank).len()
    }

    /// Reads one token of mode `T` at `start`, and returns it with its end offset.
    fn read<T: Logos<'a, Source = str, Extras = ()>>(&self, start: usize) -> Option<(T, usize)> {
        let mut lexer = T::lexer(&self.text[start..]);
        let token = lexer.next()?.ok()?;
        Some((token, start + lexer.span().end))
    }

    fn separates(&self, start: usize) -> bool {
        self.by_lines
            && self.mode != Mode::Terms
            && !matches!(self.last, Token::Comma | Token::OpenBrace)
            && !self.text[start..].starts_with([',', '}'])
            && self.text[self.at..start].contains(['\n', '\r'])
    }

    /// Reads the token that starts with the colon at offset `colon`.
    fn after_colon(&self, colon: usize) -> (usize, Token, usize) {
        let start = self.past_blanks(colon + 1);
        let on_next_line = self.by_lines && self.text[colon..start].contains(['\n', '\r']);
        match self.read(start) {
            Some((Top::Word, end)) if !on_next_line => {
                let is_modifiers = self.text[start..end].bytes().all(|letter| LETTERS.contains(&letter));
                (start, if is_modifiers { Token::Modifiers } else { Token::ColonWord }, end)
            }
            _ => (colon + 1, Token::Modifiers, colon + 1),
        }
    }

    fn token(&mut self, start: usize) -> Option<(usize, Token, usize)> {
        if self.mode == Mode::Terms {
            let (token, end) = self.read(start)?;
            let token = match token {
                InTerms::Word => Token::Word,
                InTerms::Quoted => Token::Quoted,
                InTerms::Driver => Token::Driver,
                InTerms::Equals => Token::Equals,
                InTerms::Comma => Token::Comma,
                InTerms::Slash => self.entering(Mode::Top, Token::CloseSlash),
            };
            return Some((start, token, end));
        }
        if self.mode == Mode::Breakpoint && self.last != Token::Mem {
            match self.read(start) {
                Some((InBreakpoint::Length, end)) => return Some((start + 1, Token::Length, end)),
                Some((InBreakpoint::Access, end)) => return Some((start + 1, Token::Access, end)),
                None => self.mode = Mode::Top,
            }
        }
        let (token, end) = self.read(start)?;
        let token = match token {
            Top::Word => Token::Word,
            Top::QuotedWord => Token::Quoted,
            Top::Colon => return Some(self.after_colon(start)),
            Top::Mem => self.entering(Mode::Breakpoint, Token::Mem),
            Top::Slash => self.entering(Mode::Terms, Token::OpenSlash),
            Top::OpenBrace => Token::OpenBrace,
            Top::CloseBrace => Token::CloseBrace,
            Top::Comma => Token::Comma,
        };
        Some((start, token, end))
    }

    fn entering(&mut self, mode: Mode, token: Token) -> Token {
        self.mode = mode;
        token
    }

    /// The first name or value in a token that is past the limit.
    fn overlong(&self, start: usize, token: Token, end: usize) -> Option<Range<usize>> {
        let is_between = |c| token == Token::Driver && c == '=';
        let quotes = if token == Token::Quoted { 2 } else { 0 };
        let mut next = start;
        self.text[start..end].split(is_between).find_map(|name| {
            let place = next..next + name.len();
            next = place.end + 1;
            (name.len() > limits::NAME_BYTES + quotes).then_some(place)
        })
    }

    /// Records an error and ends the stream of tokens.
    fn fail(&mut self, start: usize, overlong: Option<usize>) -> Option<(u32, Token, u32)> {
        self.at = self.text.len();
        self.error = Some(match overlong {
            Some(end) => LexError::LongName(Span::new(start, end)),
            None => LexError::StrayCharacter { at: start, in_terms: self.mode == Mode::Terms },
        });
        None
    }
}

/// The lexer stops early at invalid text, and records the reason in [`error`](Lexer::error).
impl Iterator for Lexer<'_> {
    type Item = (u32, Token, u32);

    fn next(&mut self) -> Option<Self::Item> {
        let at = self.past_blanks(self.at);
        if at == self.text.len() {
            return None;
        }
        let found =
            if at > self.at && self.separates(at) { Some((at, Token::Comma, at)) } else { self.token(at) };
        let Some((start, token, end)) = found else { return self.fail(at, None) };
        if end - start > limits::NAME_BYTES
            && let Some(name) = self.overlong(start, token, end)
        {
            return self.fail(name.start, Some(name.end));
        }
        (self.at, self.last) = (end, token);
        Some((start as u32, token, end as u32))
    }
}
