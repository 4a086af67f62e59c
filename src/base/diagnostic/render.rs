//! Draws a diagnostic with an excerpt of the expression. The excerpt stays short however long the expression is.

use std::borrow::Cow;
use std::ops::Range;

use codespan_reporting::diagnostic::{Diagnostic, Label, Severity as Level};
use codespan_reporting::files::{self, Files, SimpleFile};
use codespan_reporting::term::termcolor::Buffer;
use codespan_reporting::term::{self, Chars, Config};

use super::written::Written;
use super::{Parts, Severity, Span};
use crate::base::text::{is_unprintable, printable};

/// Bytes shown before the first span and after the last.
const CONTEXT: usize = 60;
/// Bytes shown from the start of the first span, at most.
const WIDTH: usize = 400;

pub(super) fn render(parts: &Parts, colour: bool) -> String {
    let level = match parts.severity {
        Severity::Note => Level::Note,
        Severity::Warning => Level::Warning,
        Severity::Error => Level::Error,
    };
    let (excerpt, ranges) = match &parts.expression {
        Some(text) => Excerpt::of(text, &parts.spans),
        None => Excerpt::new("", "", &[]),
    };
    let report = Diagnostic::new(level)
        .with_message(&parts.message)
        .with_labels(ranges.into_iter().map(|range| Label::primary((), range)).collect())
        .with_notes(parts.help.iter().map(|help| format!("help: {help}")).collect());
    let mut out = if colour { Buffer::ansi() } else { Buffer::no_color() };
    let config = Config { chars: Chars::ascii(), ..Config::default() };
    match term::emit_to_write_style(&mut out, &config, &excerpt, &report) {
        Ok(()) => String::from_utf8_lossy(out.as_slice()).trim_end().to_owned(),
        Err(_) => format!("{}: {}", parts.severity.as_str(), parts.message),
    }
}

/// The part of an expression around some spans. Its line and column numbers are those of the whole expression.
struct Excerpt<'n> {
    file: SimpleFile<Cow<'n, str>, String>,
    lines_before: usize,
    /// Characters cut from the first line, less the dots that stand for them.
    columns_before: usize,
}

impl<'n> Excerpt<'n> {
    const DOTS: &'static str = "...";

    /// Where files are among the inputs, each input is shown alone, so that lines are numbered as in its file.
    fn of(text: &'n Written, spans: &[Span]) -> (Self, Vec<Range<usize>>) {
        const NO_FILE: &str = "events";
        let has_files = text.pieces().iter().any(|piece| piece.file.is_some());
        if !has_files || spans.is_empty() {
            return Self::new(NO_FILE, text, spans);
        }
        let piece = &text.pieces()[text.piece_at(spans[0])];
        let Span { start, end } = piece.span;
        let inside = spans.iter().filter(|span| (start..=end).contains(&span.start));
        let spans: Vec<Span> =
            inside.map(|span| Span { start: span.start - start, end: span.end.min(end) - start }).collect();
        Self::new(piece.file.as_deref().unwrap_or(NO_FILE), piece.span.of(text), &spans)
    }

    /// Returns the excerpt, and the byte ranges in it of the spans that it shows.
    fn new(name: &'n str, text: &str, spans: &[Span]) -> (Self, Vec<Range<usize>>) {
        let first = spans.iter().map(|span| span.range().start).min().unwrap_or(0);
        let last = spans.iter().map(|span| span.range().end).max().unwrap_or(0);
        let first = text.floor_char_boundary(first);
        let line_start = text[..first].rfind('\n').map_or(0, |at| at + 1);
        let is_cut = first - line_start > 2 * CONTEXT;
        let start = if is_cut { text.floor_char_boundary(first - CONTEXT) } else { line_start };
        let end = text.floor_char_boundary((last + CONTEXT).min(first + WIDTH));

        let mut shown = String::from(if is_cut { Self::DOTS } else { "" });
        let shift = shown.len();
        for c in text[start..end].chars() {
            match c {
                '\n' => shown.push(c),
                '\t' | '\r' => shown.push(' '),
                // One `?` for each byte keeps the spans' offsets right.
                _ if is_unprintable(c) => shown.extend(std::iter::repeat_n('?', c.len_utf8())),
                _ => shown.push(c),
            }
        }
        if end < text.len() {
            shown.push_str(Self::DOTS);
        }
        let inside = |at: usize| text.floor_char_boundary(at.min(end)) - start + shift;
        let ranges = spans.iter().map(|span| span.range()).filter(|range| range.start <= end);
        let excerpt = Excerpt {
            file: SimpleFile::new(printable(name), shown),
            lines_before: text[..start].bytes().filter(|&byte| byte == b'\n').count(),
            columns_before: text[line_start..start].chars().count().saturating_sub(shift),
        };
        (excerpt, ranges.map(|range| inside(range.start)..inside(range.end)).collect())
    }
}

impl<'a> Files<'a> for Excerpt<'a> {
    type FileId = ();
    type Name = Cow<'a, str>;
    type Source = &'a str;

    fn name(&self, (): ()) -> Result<Cow<'a, str>, files::Error> {
        Files::name(&self.file, ())
    }

    fn source(&'a self, (): ()) -> Result<&'a str, files::Error> {
        Files::source(&self.file, ())
    }

    fn line_index(&self, (): (), byte: usize) -> Result<usize, files::Error> {
        self.file.line_index((), byte)
    }

    fn line_range(&self, (): (), line: usize) -> Result<Range<usize>, files::Error> {
        self.file.line_range((), line)
    }

    fn line_number(&self, (): (), line: usize) -> Result<usize, files::Error> {
        Ok(self.lines_before + line + 1)
    }

    fn column_number(&self, (): (), line: usize, byte: usize) -> Result<usize, files::Error> {
        Ok(self.file.column_number((), line, byte)? + if line == 0 { self.columns_before } else { 0 })
    }
}
