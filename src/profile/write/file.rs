//! Writes a `perf.data` that is readable after every write, so that a full disk or a SIGKILL loses nothing earlier.
//!
//! ```text
//! header │ records │ table of features │ (a gap) │ description: ids, attrs, features
//! ```
//!
//! The header and the feature table hold offsets, so the description can be anywhere, and is moved before records
//! overwrite it. But the table must directly follow the records, and no single write can both move it and update the
//! header. So the header claims no features during the two short writes that put records in the table's place.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::bytes::Bytes;
use super::events::FileEvent;
use super::kind;
use crate::profile::format::{FILE_HEADER_BYTES, MAGIC};

/// Everything in the file besides its header and records.
pub(super) struct Description {
    pub events: Vec<FileEvent>,
    /// By feature number.
    pub features: BTreeMap<u8, Bytes>,
}

/// Where a part of the file is.
#[derive(Clone, Copy, Default)]
struct FileSection {
    offset: u64,
    size: u64,
}

impl FileSection {
    fn end(self) -> u64 {
        self.offset + self.size
    }

    fn write(self, bytes: &mut Bytes) {
        bytes.u64(self.offset).u64(self.size);
    }
}

/// Where the parts of a description are.
#[derive(Default)]
struct DescriptionLayout {
    whole: FileSection,
    attrs: FileSection,
    /// The attrs for a header without features.
    bare_attrs: FileSection,
    /// The table of features.
    table: Bytes,
}

impl Description {
    fn table_bytes(&self) -> usize {
        16 * self.features.len()
    }

    /// Encodes the description for writing at `offset`.
    fn encode(&self, offset: u64) -> (Bytes, DescriptionLayout) {
        let mut all = Bytes::new();
        let mut add = |part: &Bytes| {
            let section = FileSection { offset: offset + all.len(), size: part.len() };
            all.raw(&part.0);
            section
        };
        let (mut attrs, mut bare_attrs, mut table) = (Bytes::new(), Bytes::new(), Bytes::new());
        for event in &self.events {
            let ids = add(&event.id_bytes());
            ids.write(attrs.raw(&event.attr));
            ids.write(bare_attrs.raw(&event.bare_attr));
        }
        let (attrs, bare_attrs) = (add(&attrs), add(&bare_attrs));
        for feature in self.features.values() {
            add(feature).write(&mut table);
        }
        let whole = FileSection { offset, size: all.len() };
        (all, DescriptionLayout { whole, attrs, bare_attrs, table })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Header {
    Full,
    WithoutFeatures,
}

fn round_of(records: &[u8]) -> Bytes {
    let mut round = Bytes::new();
    // `FINISHED_ROUND` lets a reader sort what it has, since no ring holds anything much older.
    round.raw(records).record(kind::FINISHED_ROUND, 0, &Bytes::new());
    round
}

pub(super) struct DataFile {
    file: File,
    description: Description,
    layout: DescriptionLayout,
    data: FileSection,
}

impl DataFile {
    /// Writes a whole file with a first round of `records`, in one go.
    pub(super) fn create(file: File, description: Description, records: &[u8]) -> io::Result<Self> {
        let round = round_of(records);
        let data = FileSection { offset: FILE_HEADER_BYTES, size: round.len() };
        let (encoded, layout) = description.encode(data.end() + description.table_bytes() as u64);
        let created = DataFile { file, description, layout, data };
        let parts = [&created.header(Header::Full), &round, &created.layout.table, &encoded];
        created.file.write_all_at(&parts.map(|part| &part.0[..]).concat(), 0)?;
        Ok(created)
    }

    /// A change takes effect at the next [`append`](Self::append). It may not add or remove an event or a feature.
    pub(super) fn description(&mut self) -> &mut Description {
        &mut self.description
    }

    /// Adds one round of `records`. If that fails, the file has the records that it had.
    pub(super) fn append(&mut self, records: &[u8]) -> io::Result<()> {
        let table_bytes = self.description.table_bytes();
        // Records that reach past the old table are written from where they are, and not copied.
        let (body, mut ending) =
            if records.len() > table_bytes { (records, round_of(&[])) } else { (&[][..], round_of(records)) };
        let grown = FileSection { size: self.data.size + body.len() as u64 + ending.len(), ..self.data };

        self.move_description_past(grown.end() + table_bytes as u64)?;
        let ending = &ending.raw(&self.layout.table.0).0[..];
        let (first, second) = if body.is_empty() { (ending, body) } else { (body, ending) };
        let (over_table, rest) = first.split_at(table_bytes);
        self.file.write_all_at(rest, self.data.end() + table_bytes as u64)?;
        self.file.write_all_at(second, self.data.end() + first.len() as u64)?;
        self.write_header(Header::WithoutFeatures)?;
        self.file.write_all_at(over_table, self.data.end())?;
        self.data = grown;
        self.write_header(Header::Full)
    }

    /// Writes the description at or after `limit`. The old copy stays intact until nothing points to it.
    fn move_description_past(&mut self, limit: u64) -> io::Result<()> {
        let (mut bytes, mut layout) = self.description.encode(limit);
        let old = self.layout.whole;
        if layout.whole.end() > old.offset && limit < old.end() {
            (bytes, layout) = self.description.encode(old.end());
        }
        self.file.write_all_at(&bytes.0, layout.whole.offset)?;
        self.file.write_all_at(&layout.table.0, self.data.end())?;
        self.layout = layout;
        self.write_header(Header::Full)
    }

    fn write_header(&self, form: Header) -> io::Result<()> {
        self.file.write_all_at(&self.header(form).0, 0)
    }

    fn header(&self, form: Header) -> Bytes {
        let (attrs, feature_bits) = match form {
            Header::Full => {
                (self.layout.attrs, self.description.features.keys().map(|number| 1u64 << number).sum())
            }
            Header::WithoutFeatures => (self.layout.bare_attrs, 0),
        };
        let attr_bytes = attrs.size / self.description.events.len().max(1) as u64;
        let mut header = Bytes::new();
        header.u64(MAGIC).u64(FILE_HEADER_BYTES).u64(attr_bytes);
        // The third section, `event_types`, is obsolete.
        for section in [attrs, self.data, FileSection::default()] {
            section.write(&mut header);
        }
        header.u64(feature_bits).raw([0; 24]);
        header
    }
}
