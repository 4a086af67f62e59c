//! Error messages for unknown or ambiguous names in a formula.

use super::{FormulaText, Resolver};
use crate::base::arch::Arch;
use crate::base::diagnostic::words::{all, nearest, quote};
use crate::base::diagnostic::written::Span;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::generic::Tool;
use crate::metric::syntax::lexer::{escape, unescape};

pub(super) fn unknown_literal(written: &str) -> Error {
    let literals =
        || Tool::all(Arch::Arm64).filter(|tool| !tool.is_time()).map(|tool| format!("#{}", tool.name()));
    Error::error(Kind::Syntax, format!("there is no literal {}", quote(written)))
        .suggesting(nearest(written, literals()))
        .with_help(format!("the literals are {}", all(literals())))
}

/// Maps `inner`, a range of the unescaped event, back to a span within `name` in the formula.
fn place_in(name: Span, text: &str, inner: std::ops::Range<usize>) -> Span {
    let offset = |wanted: usize| {
        let mut kept = name.of(text).bytes().enumerate().filter(|&(_, byte)| byte != b'\\');
        name.range().start + kept.nth(wanted).map_or(name.range().len(), |(offset, _)| offset)
    };
    let end = inner.end.checked_sub(1).map_or(0, |last| offset(last) + 1);
    Span::new(offset(inner.start), end.clamp(offset(inner.start), name.range().end))
}

impl Resolver<'_> {
    /// Turns an error about an event's text into one that points at the name at `span` in the formula.
    pub(super) fn bad_event(&self, source: &FormulaText<'_>, span: Span, error: &Error) -> Error {
        let name = unescape(span.of(source.text));
        if !self.catalog.named(&name).is_empty() && error.kind() == Kind::UnknownEvent {
            let message = format!("the metric {} is only for another core type", quote(&name));
            return source.point(Error::error(Kind::UnknownEvent, message), span);
        }
        let mut suggestions: Vec<String> = error.suggestions().map(escape).collect();
        if !source.entry.is_user_defined() {
            suggestions.clear();
        } else if error.kind() == Kind::UnknownEvent {
            suggestions.splice(0..0, nearest(&name, self.catalog.metrics().map(|(_, row)| &row.name)));
        }
        let mut own = Error::error(error.kind(), error.message()).suggesting(suggestions);
        for help in error.help().filter(|help| !help.starts_with("did you mean")) {
            own = own.with_help(help);
        }
        source.point(own, error.span().map_or(span, |inner| place_in(span, source.text, inner)))
    }

    /// `branch-instructions` is an event, and also a subtraction of two. Only the writer knows which was meant.
    pub(super) fn refuse_bare_hyphens(&mut self, source: &FormulaText<'_>, span: Span) -> Result<()> {
        let rest = &source.text[span.range().end..];
        if !rest.starts_with('-') {
            return Ok(());
        }
        let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_.-".contains(c);
        let run = &rest[..rest.find(|c| !is_in_name(c)).unwrap_or(rest.len())];
        // No event has more hyphens than this.
        let ends: Vec<usize> =
            run.match_indices('-').skip(1).map(|(at, _)| at).chain([run.len()]).take(5).collect();
        for end in ends.into_iter().rev() {
            let whole = Span::new(span.range().start, span.range().end + end);
            let name = unescape(whole.of(source.text));
            if self.scope.machine.compile(&name).is_ok() {
                let message = format!("{} is an event, but in a formula `-` subtracts", quote(&name));
                let error = Error::error(Kind::Syntax, message).suggesting([escape(&name)]);
                return Err(source.point(error.with_help("to subtract, put spaces around the `-`"), whole));
            }
        }
        Ok(())
    }
}
