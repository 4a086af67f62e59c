//! Writes perf's pipe format, which has the attrs and the features as records, so that nothing is ever rewritten.

use std::fs::File;
use std::io::{self, Write};

use super::bytes::{Bytes, LONGEST_BODY};
use super::events::FileEvent;
use super::file::Description;
use super::{features, kind};
use crate::profile::format::{MAGIC, PIPE_HEADER_BYTES};

pub(super) struct Pipe(File);

impl Pipe {
    /// Writes the header, the description and a first round of `records`.
    pub(super) fn create(file: File, description: &Description, records: &[u8]) -> io::Result<Pipe> {
        let mut start = Bytes::new();
        start.u64(MAGIC).u64(PIPE_HEADER_BYTES);
        write_attrs(&mut start, &description.events)?;
        for (&number, section) in &description.features {
            // A reader can do without a section that is too long. The events' names are in the records too.
            if features::suits_pipe(number) && section.len() + 16 <= LONGEST_BODY {
                write_feature(&mut start, number, section);
            }
        }
        // perf's mark for the end of the features is left out. Each version has another number for it, and needs none.
        if let Some(formats) = description.features.get(&features::TRACING_DATA) {
            // The formats follow their record, which does not count them in its size.
            let size = formats.len().next_multiple_of(8) as u32;
            start.record(kind::HEADER_TRACING_DATA, 0, Bytes::new().u32(size).u32(0)).aligned(&formats.0);
        }
        let mut pipe = Pipe(file);
        pipe.append(&start.raw(records).0).map(|()| pipe)
    }

    /// Adds one round of `records`.
    pub(super) fn append(&mut self, records: &[u8]) -> io::Result<()> {
        self.0.write_all(records)?;
        self.0.write_all(&Bytes::new().record(kind::FINISHED_ROUND, 0, &Bytes::new()).0)
    }

    /// A reader cannot add ids to an event that it knows, so it learns of new ids as those of further `events`.
    pub(super) fn add_events(&mut self, events: &[FileEvent]) -> io::Result<()> {
        let mut records = Bytes::new();
        write_attrs(&mut records, events)?;
        super::events::write_names(&mut records, events);
        self.0.write_all(&records.0)
    }
}

fn write_attrs(records: &mut Bytes, events: &[FileEvent]) -> io::Result<()> {
    for event in events {
        let body = Bytes::new().raw(&event.attr).raw(event.id_bytes().0).done();
        if body.len() > LONGEST_BODY {
            return Err(io::Error::other(
                "an event is on too many threads and CPUs for the pipe format; name a file",
            ));
        }
        records.record(kind::HEADER_ATTR, 0, &body);
    }
    Ok(())
}

/// Adds a feature section as a record.
pub(super) fn write_feature(records: &mut Bytes, number: u8, section: &Bytes) {
    records.record(kind::HEADER_FEATURE, 0, Bytes::new().u64(number.into()).aligned(&section.0));
}
