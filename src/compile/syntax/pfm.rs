//! Parses libpfm4's spelling, `[pmu::]event[:attribute[=value]]...`, with commas and braces as in perf.
//!
//! An attribute is a unit mask or a modifier, and becomes a term. Lowering tells them apart, by the event tables.

use std::ops::Range;

use super::ast::{Ast, Head, Term};
use super::lexer::is_blank;
use crate::base::diagnostic::{Error, Kind, Result, Span};
use crate::base::limits;

const EXAMPLE: &str =
    "libpfm4's spelling is `[PMU::]EVENT[:MASK]...[:MODIFIER[=VALUE]]...`, as in `INST_RETIRED:ANY_P:u`";

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

/// Appends the events at `range` of `text` to `ast`.
pub(crate) fn parse(text: &str, range: Range<usize>, ast: &mut Ast) -> Result<()> {
    let range = super::unquoted(text, range);
    let mut parser = Parser { text: &text[..range.end], at: range.start };
    loop {
        parser.item(ast)?;
        let is_separated = parser.separator();
        if parser.rest().is_empty() {
            return Ok(());
        }
        if !is_separated {
            return Err(parser.unexpected("a comma"));
        }
    }
}

impl Parser<'_> {
    /// The unread text, without leading blanks.
    fn rest(&self) -> &str {
        self.text[self.at..].trim_start_matches(is_blank)
    }

    fn next_position(&self) -> usize {
        self.text.len() - self.rest().len()
    }

    fn take(&mut self, mark: &str) -> bool {
        let is_there = self.rest().starts_with(mark);
        if is_there {
            self.at = self.next_position() + mark.len();
        }
        is_there
    }

    /// Consumes a comma, or finds a line break. Returns whether either was there.
    fn separator(&mut self) -> bool {
        self.take(",") || self.text[self.at..self.next_position()].contains(['\n', '\r'])
    }

    fn item(&mut self, ast: &mut Ast) -> Result<()> {
        let (start, first) = (self.next_position(), ast.events.len());
        if !self.take("{") {
            return self.event(ast);
        }
        loop {
            self.event(ast)?;
            let is_separated = self.separator();
            if self.take("}") {
                ast.push_group(start as u32, None, first, self.at as u32, None);
                return Ok(());
            }
            if !is_separated {
                return Err(self.unexpected("a comma or `}`"));
            }
        }
    }

    fn event(&mut self, ast: &mut Ast) -> Result<()> {
        let first = self.word("an event")?;
        let (pmu, name) = if self.take("::") { (Some(first), self.word("an event")?) } else { (None, first) };
        while self.take(":") || self.take(".") {
            let name = self.word("a unit mask or a modifier")?;
            let value = if self.take("=") { Some(self.word("a value")?) } else { None };
            ast.terms.push(Term { name, value });
        }
        ast.push_event(Span { end: self.at as u32, ..first }, Head::Pfm { pmu, name }, None, None);
        Ok(())
    }

    fn word(&mut self, what: &str) -> Result<Span> {
        let is_in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_-".contains(byte);
        let (start, length) = (self.next_position(), self.rest().bytes().take_while(is_in_word).count());
        let span = Span::new(start, start + length);
        match length {
            0 => Err(self.unexpected(what)),
            1..=limits::NAME_BYTES => {
                self.at = start + length;
                Ok(span)
            }
            _ => Err(super::errors::long_name(span)),
        }
    }

    fn unexpected(&self, wanted: &str) -> Error {
        let (start, found) = (self.next_position(), self.rest().chars().next());
        let message = match found {
            Some(c) => format!("expected {wanted}, found `{c}`"),
            None => format!("expected {wanted} before the end"),
        };
        let help =
            if found == Some('/') { "terms between slashes are perf's syntax, for `-e`" } else { EXAMPLE };
        let span = Span::new(start, start + found.map_or(0, char::len_utf8));
        Error::error(Kind::Syntax, message).at(span).with_help(help)
    }
}
