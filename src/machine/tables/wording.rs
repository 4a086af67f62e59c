//! An event's name and terms. An embedded event's are unpacked to text only on demand.

use super::packed::{PackedEvent, Terms};

#[derive(Clone, Copy)]
pub(crate) enum Wording<'a> {
    Text { name: &'a str, terms: &'a str },
    Packed(PackedEvent),
}

impl<'a> Wording<'a> {
    /// The terms as they are stored.
    pub(crate) fn stored_terms(self) -> Terms<'a> {
        match self {
            Wording::Text { terms, .. } => Terms::Text(terms),
            Wording::Packed(record) => record.terms(),
        }
    }

    pub(super) fn push_name(self, text: &mut String) {
        match self {
            Wording::Text { name, .. } => text.push_str(name),
            Wording::Packed(record) => record.push_name(text),
        }
    }

    pub(crate) fn name(self) -> String {
        let mut name = String::new();
        self.push_name(&mut name);
        name
    }

    pub(crate) fn terms(self) -> String {
        let mut terms = String::new();
        self.stored_terms().push_to(&mut terms);
        terms
    }
}
