//! Writes the raw traces of other tracers than Intel PT to files beside the recording.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs::File;
use std::io::Write;
use std::path::PathBuf;

use super::destination::{Destination, with_suffix};
use crate::backend::sample::index::{ANY_CPU, IdEntry};
use crate::base::diagnostic::Result;

pub(super) struct TraceFiles {
    /// The recording's path. Without one, as for `/dev/null`, traces are dropped.
    beside: Option<PathBuf>,
    /// By the suffix, which names the tracer and the CPU or thread.
    files: BTreeMap<String, (Destination, File)>,
}

impl TraceFiles {
    pub(super) fn beside(recording: &Destination, is_piped: bool) -> Self {
        TraceFiles { beside: recording.regular_path().filter(|_| !is_piped), files: BTreeMap::new() }
    }

    pub(super) fn count(&self) -> usize {
        self.files.len()
    }

    pub(super) fn write(&mut self, tracer: &IdEntry, bytes: &[u8]) -> Result<()> {
        let Some(recording) = &self.beside else { return Ok(()) };
        let suffix = match (tracer.cpu(), tracer.thread()) {
            (ANY_CPU, Some(thread)) => format!(".trace{}.thread{thread}", tracer.event()),
            (cpu, _) => format!(".trace{}.cpu{cpu}", tracer.event()),
        };
        let (destination, file) = match self.files.entry(suffix) {
            Entry::Occupied(known) => known.into_mut(),
            Entry::Vacant(new) => {
                let opened = Destination::open(&with_suffix(recording, new.key()))?;
                new.insert(opened)
            }
        };
        destination.put_in_place()?;
        file.write_all(bytes).map_err(destination.failure("write to"))
    }
}
