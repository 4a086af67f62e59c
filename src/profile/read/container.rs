//! Finds the parts of a `perf.data`: its header, its feature sections and its records, compressed or not.
//!
//! Invariant: no size that the file states is trusted, so a cut or damaged file gives all that lies before the fault.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use byteorder::NativeEndian;
use linux_perf_event_reader::PerfEventHeader;
use zstd::stream::raw::{Decoder, Operation};

use super::Fields;
use super::description::Description;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::profile::format::{FILE_HEADER_BYTES, MAGIC, PIPE_HEADER_BYTES, kind};

const BUFFER_BYTES: usize = 128 << 10;

#[derive(Clone, Copy)]
pub(super) struct RawRecord<'a> {
    pub kind: u32,
    pub misc: u16,
    /// What follows the record's header.
    pub body: &'a [u8],
}

impl<'a> RawRecord<'a> {
    /// Takes the first record off `bytes`. `Ok(None)` if they hold only its start.
    pub(super) fn split_off(bytes: &mut &'a [u8]) -> std::result::Result<Option<Self>, Ending> {
        let Ok(header) = PerfEventHeader::parse::<_, NativeEndian>(*bytes) else { return Ok(None) };
        let Some(whole) = bytes.split_off(..header.size.into()) else { return Ok(None) };
        let body = whole.get(PerfEventHeader::STRUCT_SIZE..).ok_or(Ending::Damaged)?;
        Ok(Some(RawRecord { kind: header.type_, misc: header.misc, body }))
    }
}

/// Why the records ended early.
pub(super) enum Ending {
    Cut,
    Damaged,
    Failed(io::Error),
}

pub(super) struct Container {
    records: io::Take<BufReader<File>>,
    /// The bytes of records that the header promises. A pipe promises nothing, and neither does a perf that was killed.
    promised: Option<u64>,
    /// The bytes of records that there are, if that is known.
    pub length: Option<u64>,
    /// Whether a part of the description, which follows the records, is missing.
    pub lacks_sections: bool,
}

/// A file whose parts are found by their offsets.
struct Sections<'a> {
    file: &'a File,
    length: u64,
}

impl Sections<'_> {
    fn at(&self, offset: u64, size: u64) -> Option<Vec<u8>> {
        let mut bytes =
            vec![0; usize::try_from(size).ok().filter(|_| size <= self.length.saturating_sub(offset))?];
        self.file.read_exact_at(&mut bytes, offset).ok().map(|()| bytes)
    }

    /// The section whose offset and size come next in `table`.
    fn next(&self, table: &mut Fields<'_>) -> Option<Vec<u8>> {
        self.at(table.u64()?, table.u64()?)
    }

    /// Each entry of `attrs` is an attr, and then the section of its ids.
    fn add_events(&self, attrs: &[u8], entry_bytes: u64, description: &mut Description) -> Option<()> {
        let attr_bytes = usize::try_from(entry_bytes).ok()?.checked_sub(16)?;
        for entry in attrs.chunks_exact(attr_bytes + 16) {
            let (attr, ids) = entry.split_at(attr_bytes);
            description.add_event(attr, Fields(&self.next(&mut Fields(ids))?).words())?;
        }
        Some(())
    }

    /// Adds the features of the mask `bits`, whose table is at `offset`.
    fn add_features(&self, bits: u64, offset: u64, description: &mut Description) -> Option<()> {
        let table = self.at(offset, 16 * u64::from(bits.count_ones()))?;
        let mut table = Fields(&table);
        for number in (0..u64::BITS.into()).filter(|number| bits >> number & 1 == 1) {
            description.add_feature(number, Fields(&self.next(&mut table)?));
        }
        Some(())
    }
}

impl Container {
    /// Reads the header of `file`, which messages call `shown`, and adds what it points to to `description`.
    pub(super) fn open(mut file: File, shown: &str, description: &mut Description) -> Result<Container> {
        let refusal = |problem: &str| Error::error(Kind::File, format!("{shown} {problem}"));
        let unreadable = |cause: io::Error| refusal(&format!("cannot be read: {cause}")).caused_by(&cause);
        let metadata = file.metadata().map_err(unreadable)?;
        if metadata.is_dir() {
            return Err(refusal("is a folder")
                .with_help("`perf inject` makes one file of a folder from `perf record --threads`"));
        }
        let mut header = Vec::new();
        (&mut file).take(PIPE_HEADER_BYTES).read_to_end(&mut header).map_err(unreadable)?;
        let length = metadata.is_file().then_some(metadata.len());
        let mut fields = Fields(&header);
        match (fields.u64(), fields.u64()) {
            (Some(MAGIC), Some(PIPE_HEADER_BYTES)) => Ok(Container::new(file, None, length)),
            (Some(MAGIC), Some(FILE_HEADER_BYTES)) if length.is_none() => {
                Err(refusal("is a pipe, but the recording is in the format for files")
                    .with_help("name the file itself, or record with `-o -`"))
            }
            (Some(MAGIC), Some(FILE_HEADER_BYTES)) => Container::open_file(file, metadata.len(), description)
                .ok_or_else(|| refusal("is cut short, or damaged, within its header")),
            (Some(MAGIC), _) => Err(refusal("is cut short, or damaged, within its header")),
            (Some(magic), _) if magic == MAGIC.swap_bytes() => {
                Err(refusal("is from a machine of the other byte order").with_help("`perf report` reads it"))
            }
            _ if header.is_empty() => Err(refusal("is empty")),
            _ => Err(refusal("is not a perf.data").with_help("`evc record` and `perf record` write one")),
        }
    }

    fn new(file: File, promised: Option<u64>, length: Option<u64>) -> Container {
        let records = BufReader::with_capacity(BUFFER_BYTES, file).take(promised.unwrap_or(u64::MAX));
        Container { records, promised, length, lacks_sections: false }
    }

    fn open_file(mut file: File, length: u64, description: &mut Description) -> Option<Container> {
        let sections = Sections { file: &file, length };
        let header = sections.at(PIPE_HEADER_BYTES, FILE_HEADER_BYTES - PIPE_HEADER_BYTES)?;
        let mut header = Fields(&header);
        let (entry_bytes, attrs) = (header.u64()?, sections.next(&mut header));
        let (start, size, _event_types, features) =
            (header.u64()?, header.u64()?, header.bytes(16)?, header.u64()?);

        let has_events =
            attrs.and_then(|attrs| sections.add_events(&attrs, entry_bytes, description)).is_some();
        let has_features =
            size > 0 && sections.add_features(features, start.checked_add(size)?, description).is_some();
        file.seek(SeekFrom::Start(start)).ok()?;
        let (promised, present) = ((size > 0).then_some(size), length.saturating_sub(start));
        let length = promised.map_or(present, |promised| promised.min(present));
        Some(Container {
            lacks_sections: !has_events || !has_features,
            ..Container::new(file, promised, Some(length))
        })
    }

    /// The bytes of records that have been read.
    pub(super) fn position(&self) -> u64 {
        self.promised.unwrap_or(u64::MAX) - self.records.limit()
    }

    /// Calls `each` with every record, in the order of the file, and `progress` with the position now and then.
    pub(super) fn read(
        &mut self,
        mut each: impl FnMut(RawRecord<'_>),
        mut progress: impl FnMut(u64),
    ) -> std::result::Result<(), Ending> {
        // What has been read and not yet used: after each turn, the start of one record.
        let (mut waiting, mut decompressor) = (Vec::new(), None);
        let mut to_skip = 0;
        loop {
            progress(self.position());
            let piece = self.records.fill_buf().map_err(Ending::Failed)?;
            let size = piece.len();
            if size == 0 {
                let is_whole = waiting.is_empty()
                    && to_skip == 0
                    && self.promised.is_none_or(|_| self.records.limit() == 0);
                return if is_whole { Ok(()) } else { Err(Ending::Cut) };
            }
            waiting.extend_from_slice(piece);
            self.records.consume(size);
            let mut rest = &waiting[..];
            loop {
                let skipped = to_skip.min(rest.len() as u64);
                (rest, to_skip) = (&rest[skipped as usize..], to_skip - skipped);
                let Some(record) = RawRecord::split_off(&mut rest)? else { break };
                to_skip = bytes_behind(record).ok_or(Ending::Damaged)?;
                if [kind::COMPRESSED, kind::COMPRESSED2].contains(&record.kind) {
                    let decompressor = match &mut decompressor {
                        Some(started) => started,
                        None => decompressor.insert(Decompressor::new().map_err(Ending::Failed)?),
                    };
                    decompressor.read(record, &mut each)?;
                } else {
                    each(record);
                }
            }
            waiting.drain(..waiting.len() - rest.len());
        }
    }
}

/// A piece of trace, and the formats of tracepoints, follow a record that does not count them in its size.
fn bytes_behind(record: RawRecord<'_>) -> Option<u64> {
    match record.kind {
        kind::AUXTRACE => Fields(record.body).u64(),
        kind::HEADER_TRACING_DATA => Some(u64::from(Fields(record.body).u32()?).next_multiple_of(8)),
        _ => Some(0),
    }
}

/// The compressed records of a file are one zstd stream, and a record in that stream may span two of them.
struct Decompressor {
    decoder: Decoder<'static>,
    output: Vec<u8>,
    /// How much of `output` is the start of a record.
    filled: usize,
}

impl Decompressor {
    fn new() -> io::Result<Self> {
        Ok(Decompressor { decoder: Decoder::new()?, output: vec![0; BUFFER_BYTES], filled: 0 })
    }

    fn read(
        &mut self,
        record: RawRecord<'_>,
        each: &mut impl FnMut(RawRecord<'_>),
    ) -> std::result::Result<(), Ending> {
        let mut body = Fields(record.body);
        let mut input = match record.kind {
            kind::COMPRESSED2 => {
                body.u64().and_then(|size| body.bytes(size.try_into().ok()?)).ok_or(Ending::Damaged)?
            }
            _ => record.body,
        };
        loop {
            let step = self
                .decoder
                .run_on_buffers(input, &mut self.output[self.filled..])
                .map_err(|_| Ending::Damaged)?;
            input = &input[step.bytes_read..];
            let end = self.filled + step.bytes_written;
            let mut rest = &self.output[..end];
            while let Some(inner) = RawRecord::split_off(&mut rest)? {
                each(inner);
            }
            self.filled = rest.len();
            self.output.copy_within(end - self.filled..end, 0);
            if input.is_empty() && end < self.output.len() {
                return Ok(());
            }
        }
    }
}
