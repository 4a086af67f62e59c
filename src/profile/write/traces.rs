//! Writes raw hardware traces to files beside the recording.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use super::destination::{Destination, with_suffix};
use crate::backend::sample::index::IdEntry;
use crate::base::diagnostic::Result;

pub(super) struct TraceFiles {
    /// The recording's path. Without one, as for `/dev/null`, traces are dropped.
    beside: Option<PathBuf>,
    /// By tracer and CPU.
    files: BTreeMap<(usize, u32), (Destination, File)>,
}

impl TraceFiles {
    pub(super) fn beside(recording: &Destination) -> Self {
        TraceFiles { beside: recording.regular_path(), files: BTreeMap::new() }
    }

    pub(super) fn count(&self) -> usize {
        self.files.len()
    }

    pub(super) fn write(&mut self, tracer: &IdEntry, bytes: &[u8]) -> Result<()> {
        let Some(recording) = &self.beside else { return Ok(()) };
        let (destination, file) = match self.files.entry((tracer.event(), tracer.cpu())) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let suffix = format!(".trace{}.cpu{}", tracer.event(), tracer.cpu());
                new.insert(Destination::open(&with_suffix(recording, &suffix))?)
            }
        };
        destination.put_in_place()?;
        file.write_all(bytes).map_err(destination.failure("write to"))
    }
}
