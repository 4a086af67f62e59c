//! A fast path for the two commonest expressions: `name`, and `name/term=value,.../modifiers`.
//!
//! The grammar defines the language and parses everything else. The test below holds this parser to the grammar, and
//! `docs/speed.md` says what it saves.

use std::ops::Range;

use super::ast::{Ast, Head, Term};
use crate::base::diagnostic::Span;
use crate::base::limits;

/// Whether each byte may be part of a name or a value.
static IS_IN_WORD: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0u8);
    while byte < 128 {
        table[byte as usize] = byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'-');
        byte += 1;
    }
    table
};

/// Appends the event at `range` to `ast`, and returns true. For any other form, returns false with `ast` unchanged.
pub(super) fn parse(text: &str, range: Range<usize>, ast: &mut Ast) -> bool {
    let before = ast.mark();
    let mut scanner = Scanner { bytes: &text.as_bytes()[..range.end], at: range.start };
    let is_read = range.len() <= limits::NAME_BYTES && scanner.event(ast).is_some();
    if !is_read {
        ast.go_back(before);
    }
    is_read
}

struct Scanner<'a> {
    bytes: &'a [u8],
    at: usize,
}

impl Scanner<'_> {
    fn event(&mut self, ast: &mut Ast) -> Option<()> {
        let name = self.word()?;
        let slashes = if self.is_at_end() { None } else { Some(self.terms(ast)?) };
        let modifiers = if self.is_at_end() { None } else { Some(self.word()?) };
        if !self.is_at_end() {
            return None;
        }
        ast.push_event(name.to(slashes.unwrap_or(name)), Head::Name(name), slashes, modifiers);
        Some(())
    }

    fn terms(&mut self, ast: &mut Ast) -> Option<Span> {
        let start = self.at;
        self.skip(b'/')?;
        loop {
            let name = self.word()?;
            self.skip(b'=')?;
            ast.terms.push(Term { name, value: Some(self.word()?) });
            if self.skip(b',').is_none() {
                return self.skip(b'/').map(|()| Span::new(start, self.at));
            }
        }
    }

    fn word(&mut self) -> Option<Span> {
        let (start, rest) = (self.at, self.bytes.get(self.at..)?);
        rest.first().filter(|first| first.is_ascii_alphanumeric())?;
        self.at += rest.iter().take_while(|&&byte| IS_IN_WORD[usize::from(byte)]).count();
        Some(Span::new(start, self.at))
    }

    fn skip(&mut self, mark: u8) -> Option<()> {
        if self.bytes.get(self.at) != Some(&mark) {
            return None;
        }
        self.at += 1;
        Some(())
    }

    fn is_at_end(&self) -> bool {
        self.at == self.bytes.len()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_agrees_with_the_grammar() {
        let scraps =
            ["cpu", "mem", "u", "0x1", "/", "/a=1", "/a=1/", ",b.c=d-e", "=", ",", ":", "-", "_", " "];
        let (mut dice, mut with_terms) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..50_000 {
            let text: String = (0..dice.usize(1..6)).map(|_| dice.choice(scraps).unwrap()).collect();
            let (mut ours, mut grammars) = (Ast::default(), Ast::default());
            if parse(&text, 0..text.len(), &mut ours) {
                super::super::run(&text, 0, false, &mut grammars).unwrap();
                with_terms += usize::from(!ours.terms.is_empty());
            }
            assert_eq!(format!("{ours:?}"), format!("{grammars:?}"), "{text}");
        }
        assert!(with_terms > 500, "{with_terms}");
    }
}
