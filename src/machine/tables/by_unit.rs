//! A table's events in one list for each PMU family, with their names and terms unpacked. `list` and `decode` read
//! these.

use std::sync::{Arc, OnceLock};

use super::VendorEvent;
use super::overlay::Overlay;
use super::packed::{Packed, PackedEvent};

/// The events of one table or events directory that have the same `pmu` and `compat`, sorted by name.
pub(crate) struct UnitEvents {
    /// The events directory that has the events, or `None` if they are embedded.
    overlay: Option<Arc<Overlay>>,
    /// Each event's position in the overlay, or among the embedded records.
    positions: Vec<u32>,
    unpacked: OnceLock<UnpackedText>,
}

/// The events' names and terms in one string: name, terms, name, terms.
struct UnpackedText {
    text: String,
    /// The offset at which each piece starts, and then the end of the text.
    bounds: Vec<usize>,
}

impl UnitEvents {
    pub(super) fn of_overlay(overlay: &Arc<Overlay>) -> Vec<Self> {
        let mut lists: Vec<Self> = Vec::new();
        for (position, row) in (0..).zip(&overlay.events) {
            match lists.iter_mut().rfind(|list| list.unit() == (&*row.pmu, &*row.compat)) {
                Some(list) => list.positions.push(position),
                None => lists.push(Self::new(Some(Arc::clone(overlay)), vec![position])),
            }
        }
        lists
    }

    pub(super) fn of_embedded(table: Packed) -> Vec<Self> {
        table.positions_by_unit().into_iter().map(|positions| Self::new(None, positions)).collect()
    }

    fn new(overlay: Option<Arc<Overlay>>, positions: Vec<u32>) -> Self {
        UnitEvents { overlay, positions, unpacked: OnceLock::new() }
    }

    fn entry(&self, index: usize) -> VendorEvent<'_> {
        let position = self.positions[index] as usize;
        match &self.overlay {
            Some(overlay) => VendorEvent::Loaded(&overlay.events[position]),
            None => VendorEvent::Packed(PackedEvent::at(position)),
        }
    }

    /// The `pmu` and `compat` that the events share.
    pub(crate) fn unit(&self) -> (&str, &str) {
        self.entry(0).unit()
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = Spelled<'_>> {
        let UnpackedText { text, bounds } = self.unpacked.get_or_init(|| self.unpack());
        let piece = |number: usize| &text[bounds[number]..bounds[number + 1]];
        let event =
            move |at| Spelled { name: piece(2 * at), terms: piece(2 * at + 1), entry: self.entry(at) };
        (0..self.positions.len()).map(event)
    }

    fn unpack(&self) -> UnpackedText {
        let (mut text, mut bounds) = (String::new(), vec![0]);
        for index in 0..self.positions.len() {
            let wording = self.entry(index).wording();
            wording.push_name(&mut text);
            bounds.push(text.len());
            wording.stored_terms().push_to(&mut text);
            bounds.push(text.len());
        }
        UnpackedText { text, bounds }
    }
}

/// One event of a [`UnitEvents`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Spelled<'a> {
    name: &'a str,
    pub terms: &'a str,
    pub entry: VendorEvent<'a>,
}

impl<'a> Spelled<'a> {
    pub(crate) fn name(self) -> &'a str {
        self.name
    }
}
