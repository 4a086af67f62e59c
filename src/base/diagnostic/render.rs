//! Draws a diagnostic with an excerpt of the expression. The excerpt stays short however long the expression is.

use std::borrow::Cow;
use std::ops::Range;

use codespan_reporting::diagnostic::{Diagnostic, Label, Severity as Level};
use codespan_reporting::files::{self, Files, SimpleFile};
use codespan_reporting::term::termcolor::Buffer;
use codespan_reporting::term::{self, Chars, Config};

use super::words::{all, quote};
use super::written::{Piece, Written};
use super::{Parts, Severity, Span};
use crate::base::text::{is_unprintable, printable};

/// Bytes shown before the first span and after the last.
const CONTEXT: usize = 60;
/// Bytes shown from the start of the first span, at most.
const WIDTH: usize = 400;

/// The most events of evc's own choice that a message names.
const MOST_NAMES: usize = 4;

fn is_typed(parts: &Parts, span: Span) -> bool {
    parts.expression.as_ref().is_none_or(|text| text.is_typed(span))
}

/// Whether the diagnostic is no error, and points only into text that the user did not write.
pub(super) fn is_brief(parts: &Parts) -> bool {
    parts.severity < Severity::Error
        && !parts.spans.is_empty()
        && !parts.spans.iter().any(|&span| is_typed(parts, span))
}

/// The text under `spans` in brackets, to follow a message that does not quote it. A vendor's formula goes by its
/// metric's name.
pub(super) fn name_places(parts: &Parts, spans: &[Span]) -> String {
    let Some(text) = &parts.expression else { return String::new() };
    let mut names: Vec<String> = Vec::new();
    for &span in spans {
        let metric = text.file_at(span).filter(|_| !text.is_typed(span));
        let name = quote(metric.or(text.get(span.range())).unwrap_or_default());
        let is_said = parts.message.contains(&name)
            || metric.is_some() && parts.help.iter().any(|help| help.contains(&name));
        if name != "``" && !is_said && !names.contains(&name) {
            names.push(name);
        }
    }
    if names.is_empty() {
        return String::new();
    }
    if names.len() > MOST_NAMES && !spans.iter().any(|&span| text.is_typed(span)) {
        let others = names.split_off(MOST_NAMES - 1).len();
        names.push(format!("{others} more"));
    }
    format!(" (at {})", printable(&all(names)))
}

pub(super) fn render(parts: &Parts, colour: bool) -> String {
    let level = match parts.severity {
        Severity::Note => Level::Note,
        Severity::Warning => Level::Warning,
        Severity::Error => Level::Error,
    };
    let (typed, untyped): (Vec<Span>, Vec<Span>) =
        parts.spans.iter().partition(|&&span| is_typed(parts, span));
    let (excerpt, ranges) = match &parts.expression {
        Some(text) => Excerpt::of(text, &typed),
        None => Excerpt::new("", "", &[]),
    };
    let mut message = parts.message.clone();
    let mut notes = Vec::from_iter(parts.help.iter().map(|help| format!("help: {help}")));
    match name_places(parts, &untyped) {
        places if typed.is_empty() || places.is_empty() => message += &places,
        places => notes.insert(0, format!("note: the same holds for events that evc added{places}")),
    }
    if is_brief(parts) {
        notes.drain(..).for_each(|note| message += &format!(". {note}"));
    }
    let report = Diagnostic::new(level)
        .with_message(message)
        .with_labels(ranges.into_iter().map(|range| Label::primary((), range)).collect())
        .with_notes(notes);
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

    /// Where files are among the inputs, each input is shown alone, so that lines are numbered as in its file. Otherwise
    /// the excerpt has the typed inputs on both sides of the first span.
    fn of(text: &'n Written, spans: &[Span]) -> (Self, Vec<Range<usize>>) {
        const NO_FILE: &str = "events";
        let pieces = text.pieces();
        if pieces.is_empty() || spans.is_empty() {
            return Self::new(NO_FILE, text, spans);
        }
        let (has_files, first) = (pieces.iter().any(|piece| piece.file.is_some()), text.piece_at(spans[0]));
        let is_shown = |other: &&Piece| other.is_typed && !has_files;
        let piece = &pieces[first];
        let start = pieces[..first].iter().rev().take_while(is_shown).last().unwrap_or(piece).span.start;
        let end = pieces[first..].iter().take_while(is_shown).last().unwrap_or(piece).span.end;
        let inside = spans.iter().filter(|span| (start..=end).contains(&span.start));
        let spans: Vec<Span> =
            inside.map(|span| Span { start: span.start - start, end: span.end.min(end) - start }).collect();
        Self::new(piece.file.as_deref().unwrap_or(NO_FILE), Span { start, end }.of(text), &spans)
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
