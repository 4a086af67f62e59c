//! A table's events as lists to go through, one for each kind of PMU, with their names and terms spelled out.

use std::fmt;
use std::sync::{Arc, OnceLock};

use super::Entry;
use super::overlay::Overlay;
use super::packed::{Packed, Record};

/// The events of one source that have one `pmu` and `compat`, by name.
pub(crate) struct UnitEvents {
    /// `None` if they are embedded.
    overlay: Option<Arc<Overlay>>,
    /// Where each is in its source.
    positions: Vec<u32>,
    spelling: OnceLock<Spelling>,
}

/// Name, terms, name, terms.
struct Spelling {
    text: String,
    /// Where each piece starts, and where the last ends.
    bounds: Vec<u32>,
}

fn entry_at(overlay: Option<&Arc<Overlay>>, position: usize) -> Entry<'_> {
    match overlay {
        Some(overlay) => Entry::Loaded(&overlay.events[position]),
        None => Entry::Packed(Record::at(position)),
    }
}

impl UnitEvents {
    pub(super) fn of_overlay(overlay: &Arc<Overlay>) -> Vec<Self> {
        Self::sorted_out(Some(overlay), &mut (0..overlay.events.len()))
    }

    pub(super) fn of_embedded(table: Packed) -> Vec<Self> {
        Self::sorted_out(None, &mut table.positions())
    }

    fn sorted_out(overlay: Option<&Arc<Overlay>>, all: &mut dyn Iterator<Item = usize>) -> Vec<Self> {
        let mut lists: Vec<((&str, &str), Vec<u32>)> = Vec::new();
        for position in all {
            let unit = entry_at(overlay, position).unit();
            // Events come in runs of one PMU.
            match lists.iter_mut().rfind(|(known, _)| *known == unit) {
                Some((_, list)) => list.push(position as u32),
                None => lists.push((unit, vec![position as u32])),
            }
        }
        let list =
            |(_, positions)| UnitEvents { overlay: overlay.cloned(), positions, spelling: OnceLock::new() };
        lists.into_iter().map(list).collect()
    }

    fn entry(&self, index: usize) -> Entry<'_> {
        entry_at(self.overlay.as_ref(), self.positions[index] as usize)
    }

    /// Their `pmu` and `compat`.
    pub(crate) fn unit(&self) -> (&str, &str) {
        self.entry(0).unit()
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = Spelled<'_>> {
        self.spelling.get_or_init(|| self.spell());
        (0..self.positions.len()).map(|index| Spelled { list: self, index })
    }

    fn spell(&self) -> Spelling {
        const USUAL_BYTES: usize = 64;
        let count = self.positions.len();
        let (mut text, mut bounds) =
            (String::with_capacity(USUAL_BYTES * count), Vec::with_capacity(2 * count + 1));
        bounds.push(0);
        for wording in (0..count).map(|index| self.entry(index).wording()) {
            wording.push_name(&mut text);
            bounds.push(text.len() as u32);
            wording.stored_terms().push_to(&mut text);
            bounds.push(text.len() as u32);
        }
        Spelling { text, bounds }
    }

    #[inline]
    fn piece(&self, number: usize) -> &str {
        let Some(Spelling { text, bounds }) = self.spelling.get() else { return "" };
        &text[bounds[number] as usize..bounds[number + 1] as usize]
    }
}

/// One of [`UnitEvents`].
#[derive(Clone, Copy)]
pub(crate) struct Spelled<'a> {
    list: &'a UnitEvents,
    index: usize,
}

impl<'a> Spelled<'a> {
    #[inline]
    pub(crate) fn name(self) -> &'a str {
        self.list.piece(2 * self.index)
    }

    #[inline]
    pub(crate) fn terms(self) -> &'a str {
        self.list.piece(2 * self.index + 1)
    }

    pub(crate) fn entry(self) -> Entry<'a> {
        self.list.entry(self.index)
    }
}

impl fmt::Debug for Spelled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}/", self.name(), self.terms())
    }
}
