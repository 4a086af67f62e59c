//! The text that the user wrote, and spans of it.

use std::ops::{Deref, Range};
use std::sync::Arc;

/// A byte range of a [`Written`] text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// Offsets fit in 32 bits, because longer expressions are refused before they are read.
    pub(crate) fn new(start: usize, end: usize) -> Self {
        Span { start: start as u32, end: end as u32 }
    }

    pub(crate) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    pub(crate) fn of(self, text: &str) -> &str {
        &text[self.range()]
    }

    pub(crate) fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    /// This span after `offset` bytes have been inserted before it.
    pub(crate) fn shifted(self, offset: u32) -> Span {
        Span { start: self.start + offset, end: self.end + offset }
    }
}

/// One string or file of a [`Written`] text.
#[derive(Clone, Debug)]
pub(crate) struct Piece {
    pub span: Span,
    /// The file's name, or `None` for a string.
    pub file: Option<Arc<str>>,
    /// Whether the user wrote it. Default events and vendors' formulas are evc's own text, which is never excerpted.
    pub is_typed: bool,
}

/// The text that spans point into: all of the user's strings and files, joined by commas.
#[derive(Clone, Debug)]
pub(crate) struct Written {
    text: Arc<str>,
    /// `None` for a single string, which is the usual case.
    pieces: Option<Arc<[Piece]>>,
}

impl Written {
    pub(crate) fn in_pieces(text: &str, pieces: Vec<Piece>) -> Self {
        Written { text: text.into(), pieces: Some(pieces.into()) }
    }

    pub(crate) fn pieces(&self) -> &[Piece] {
        self.pieces.as_deref().unwrap_or_default()
    }

    /// The index of the piece in which `span` starts.
    pub(crate) fn piece_at(&self, span: Span) -> usize {
        self.pieces().partition_point(|piece| piece.span.start <= span.start).saturating_sub(1)
    }

    /// Whether `span` is in text that the user wrote.
    pub(crate) fn is_typed(&self, span: Span) -> bool {
        self.pieces().get(self.piece_at(span)).is_none_or(|piece| piece.is_typed)
    }

    /// The file that `span` is in, or the metric if the text is a formula.
    pub(crate) fn file_at(&self, span: Span) -> Option<&str> {
        self.pieces().get(self.piece_at(span))?.file.as_deref()
    }

    /// Whether the two share one allocation. Equal texts from separate inputs do not.
    pub(crate) fn is(&self, other: &Written) -> bool {
        Arc::ptr_eq(&self.text, &other.text)
    }
}

impl From<&str> for Written {
    fn from(text: &str) -> Self {
        Written { text: text.into(), pieces: None }
    }
}

impl Deref for Written {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}
