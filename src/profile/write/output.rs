//! Writes rounds to a file or a pipe: compressed if that was asked for, and as far as there is room.

use std::io;

use super::bytes::Bytes;
#[cfg(feature = "compression")]
use super::compression::Compressor;
use super::destination::Destination;
use super::events::{self, FileEvent};
use super::features;
use super::file::{DataFile, Description};
use super::options::RecordOptions;
use super::pipe::Pipe;
use super::round::{Round, Slice};
use crate::backend::sample::index::IdEntry;
use crate::base::diagnostic::Result;

enum Format {
    File(DataFile),
    Pipe(Pipe, Description),
}

/// What has been written, and what has not.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Written {
    /// The bytes of all records and traces, as they are in the file.
    pub bytes: u64,
    pub samples: u64,
    pub pieces_of_trace: u64,
    pub unwritten_pieces_of_trace: u64,
    /// Whether the size limit has been reached, after which no round is written.
    pub is_full: bool,
}

pub(super) struct Output {
    pub destination: Destination,
    pub written: Written,
    format: Format,
    max_size: u64,
    #[cfg(feature = "compression")]
    compressor: Option<Compressor>,
}

impl Output {
    /// Writes the description and a first round of `records`, which is never compressed.
    pub(super) fn create(
        (destination, file): (Destination, std::fs::File),
        description: Description,
        records: Bytes,
        options: &RecordOptions,
    ) -> Result<Output> {
        #[cfg(feature = "compression")]
        let compressor = (options.compression > 0).then(|| Compressor::new(options.compression));
        #[cfg(feature = "compression")]
        let (description, records) = announce(compressor.as_ref(), description, records, options);
        let format = match options.extras.is_piped {
            true => Pipe::create(file, &description, &records.0).map(|pipe| Format::Pipe(pipe, description)),
            false => DataFile::create(file, description, &records.0).map(Format::File),
        };
        Ok(Output {
            format: format.map_err(destination.failure("write to"))?,
            destination,
            written: Written { bytes: records.len(), ..Written::default() },
            max_size: options.extras.max_size.unwrap_or(u64::MAX),
            #[cfg(feature = "compression")]
            compressor,
        })
    }

    /// A change takes effect in a file at its next round.
    pub(super) fn description(&mut self) -> &mut Description {
        match &mut self.format {
            Format::File(file) => file.description(),
            Format::Pipe(_, description) => description,
        }
    }

    /// Makes the ids of reopened events known to a reader.
    pub(super) fn add_ids(&mut self, new_ids: &[IdEntry]) -> Result<()> {
        let description = self.description();
        let without_ids = |event: &FileEvent| FileEvent { sample_ids: Vec::new(), ..event.clone() };
        let mut reopened: Vec<FileEvent> = description.events.iter().map(without_ids).collect();
        events::add_ids(&mut description.events, new_ids);
        features::renew(&mut description.features, &description.events);
        if let Format::Pipe(pipe, _) = &mut self.format {
            events::add_ids(&mut reopened, new_ids);
            reopened.retain(|event| !event.sample_ids.is_empty());
            pipe.add_events(&reopened).map_err(self.destination.failure("write to"))?;
        }
        Ok(())
    }

    /// Appends `round`. If the disk or the size limit has no room for it, appends as much of its start as fits.
    pub(super) fn write_round(&mut self, round: &Round) -> Result<()> {
        let (mut done, mut outcome) = (0, Ok(()));
        let mut step = if self.written.is_full { 0 } else { round.len() };
        // Steps only shrink, so the same end of the round is not tried again and again.
        while step > 0 && done + step <= round.len() {
            match self.write_slice(&round.slice(done..done + step)) {
                Ok(true) => done += step,
                Ok(false) => self.written.is_full = true,
                Err(error) => outcome = Err(error),
            }
            // A failed write may have left a part of itself in a pipe.
            step = if outcome.is_err() && matches!(self.format, Format::Pipe(..)) { 0 } else { step / 2 };
        }
        self.written.unwritten_pieces_of_trace += round.slice(done..round.len()).traces;
        outcome.map_err(self.destination.failure("write to"))
    }

    /// Appends closing records, whatever the size limit.
    pub(super) fn write_last(&mut self, records: &Bytes) -> Result<()> {
        self.append(&records.0).map_err(self.destination.failure("write to"))
    }

    /// Returns whether the slice is within the size limit, and so was written.
    fn write_slice(&mut self, slice: &Slice<'_>) -> io::Result<bool> {
        let compressed = self.compressed(slice)?;
        let bytes = compressed.as_ref().map_or(slice.bytes, |compressed| &compressed.0);
        if self.written.bytes + bytes.len() as u64 > self.max_size {
            return Ok(false);
        }
        self.append(bytes)?;
        self.written.samples += slice.samples;
        self.written.pieces_of_trace += slice.traces;
        Ok(true)
    }

    fn append(&mut self, records: &[u8]) -> io::Result<()> {
        match &mut self.format {
            Format::File(file) => file.append(records)?,
            Format::Pipe(pipe, _) => pipe.append(records)?,
        }
        // A round ends with a record of eight bytes.
        self.written.bytes += records.len() as u64 + 8;
        Ok(())
    }

    #[cfg(feature = "compression")]
    fn compressed(&mut self, slice: &Slice<'_>) -> io::Result<Option<Bytes>> {
        let Some(compressor) = &mut self.compressor else { return Ok(None) };
        let ((records, traces), mut bytes) = (slice.bytes.split_at(slice.traces_at), Bytes::new());
        compressor.compress(records, &mut bytes)?;
        let feature = compressor.feature();
        self.description().features.insert(features::COMPRESSED, feature);
        Ok(Some(bytes.raw(traces).done()))
    }

    #[cfg(not(feature = "compression"))]
    fn compressed(&mut self, _: &Slice<'_>) -> io::Result<Option<Bytes>> {
        Ok(None)
    }
}

/// Adds the feature that a reader needs in order to decompress. A file also gets it as a record, since a kill can leave
/// the header without features.
#[cfg(feature = "compression")]
fn announce(
    compressor: Option<&Compressor>,
    mut description: Description,
    mut records: Bytes,
    options: &RecordOptions,
) -> (Description, Bytes) {
    if let Some(feature) = compressor.map(Compressor::feature) {
        if !options.extras.is_piped {
            super::pipe::write_feature(&mut records, features::COMPRESSED, &feature);
        }
        description.features.insert(features::COMPRESSED, feature);
    }
    (description, records)
}
