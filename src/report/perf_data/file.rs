//! Writes a `perf.data` that is readable after every write, so that a full disk or a SIGKILL loses nothing earlier.
//!
//! ```text
//! header │ records │ table of features │ (a gap) │ description: ids, attrs, features
//! ```
//!
//! The header and the table give offsets, so the description can be anywhere, and it moves out of the records' way
//! before they are written. But the table must come straight after the records, and no single write can both move it
//! and say so in the header. For the two short writes in which records replace it, the header claims no features.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use super::bytes::Bytes;
use super::events::FileEvent;
use super::kind;

const HEADER_BYTES: u64 = 104;

/// All that a file says besides its records.
pub(super) struct Description {
    pub events: Vec<FileEvent>,
    /// By feature number.
    pub features: BTreeMap<u8, Bytes>,
}

/// Where a part of the file is.
#[derive(Clone, Copy, Default)]
struct Section {
    offset: u64,
    size: u64,
}

impl Section {
    fn end(self) -> u64 {
        self.offset + self.size
    }

    fn write(self, bytes: &mut Bytes) {
        bytes.u64(self.offset).u64(self.size);
    }
}

/// Where the parts of a description are.
#[derive(Default)]
struct Placed {
    whole: Section,
    attrs: Section,
    /// The attrs for a header without features.
    bare_attrs: Section,
    /// The table of features.
    table: Bytes,
}

impl Description {
    fn table_bytes(&self) -> usize {
        16 * self.features.len()
    }

    /// Its bytes for the place `offset` in the file.
    fn encode(&self, offset: u64) -> (Bytes, Placed) {
        let mut all = Bytes::new();
        let mut add = |part: &Bytes| {
            let section = Section { offset: offset + all.len(), size: part.len() };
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
        let whole = Section { offset, size: all.len() };
        (all, Placed { whole, attrs, bare_attrs, table })
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Header {
    Full,
    WithoutFeatures,
}

fn round_of(records: &[u8]) -> Bytes {
    let mut round = Bytes::new();
    // This tells a reader that it may sort what it has, since no ring holds anything much older.
    round.raw(records).record(kind::FINISHED_ROUND, 0, &Bytes::new());
    round
}

pub(super) struct DataFile {
    file: File,
    description: Description,
    placed: Placed,
    data: Section,
}

impl DataFile {
    /// Writes a whole file with a first round of `records`, in one go.
    pub(super) fn create(file: File, description: Description, records: &[u8]) -> io::Result<Self> {
        let round = round_of(records);
        let data = Section { offset: HEADER_BYTES, size: round.len() };
        let (encoded, placed) = description.encode(data.end() + description.table_bytes() as u64);
        let created = DataFile { file, description, placed, data };
        let parts = [&created.header(Header::Full), &round, &created.placed.table, &encoded];
        created.file.write_all_at(&parts.map(|part| &part.0[..]).concat(), 0)?;
        Ok(created)
    }

    pub(super) fn data_bytes(&self) -> u64 {
        self.data.size
    }

    /// The file gets it with the next [`append`](Self::append). It must have the same events and features.
    pub(super) fn describe(&mut self, description: Description) {
        self.description = description;
    }

    pub(super) fn description(&self) -> &Description {
        &self.description
    }

    /// Adds one round of `records`. If that fails, the file has the records that it had.
    pub(super) fn append(&mut self, records: &[u8]) -> io::Result<()> {
        let mut round = round_of(records);
        let grown = Section { size: self.data.size + round.len(), ..self.data };
        let table_bytes = self.description.table_bytes();

        self.move_description_past(grown.end() + table_bytes as u64)?;
        let (over_table, rest) = round.raw(&self.placed.table.0).0.split_at(table_bytes);
        self.file.write_all_at(rest, self.data.end() + table_bytes as u64)?;
        self.write_header(Header::WithoutFeatures)?;
        self.file.write_all_at(over_table, self.data.end())?;
        self.data = grown;
        self.write_header(Header::Full)
    }

    /// The old copy stays whole until nothing points to it.
    fn move_description_past(&mut self, limit: u64) -> io::Result<()> {
        let (mut bytes, mut placed) = self.description.encode(limit);
        let old = self.placed.whole;
        if placed.whole.end() > old.offset && limit < old.end() {
            (bytes, placed) = self.description.encode(old.end());
        }
        self.file.write_all_at(&bytes.0, placed.whole.offset)?;
        self.file.write_all_at(&placed.table.0, self.data.end())?;
        self.placed = placed;
        self.write_header(Header::Full)
    }

    fn write_header(&self, form: Header) -> io::Result<()> {
        self.file.write_all_at(&self.header(form).0, 0)
    }

    fn header(&self, form: Header) -> Bytes {
        let (attrs, feature_bits) = match form {
            Header::Full => {
                (self.placed.attrs, self.description.features.keys().map(|number| 1u64 << number).sum())
            }
            Header::WithoutFeatures => (self.placed.bare_attrs, 0),
        };
        let attr_bytes = attrs.size / self.description.events.len().max(1) as u64;
        let mut header = Bytes::new();
        header.u64(u64::from_le_bytes(*b"PERFILE2")).u64(HEADER_BYTES).u64(attr_bytes);
        // The third section is of a kind that is no longer used.
        for section in [attrs, self.data, Section::default()] {
            section.write(&mut header);
        }
        header.u64(feature_bits).raw([0; 24]);
        header
    }
}
