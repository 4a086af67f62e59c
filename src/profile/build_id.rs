//! The id that the linker gives each build of a program, a library or the kernel.

use std::fs::{self, File};

use elf::ElfStream;
use elf::endian::{AnyEndian, NativeEndian};
use elf::note::{Note, NoteIterator};

/// A build id in the form that it has in an `MMAP2` record, in place of the device and the inode: its length, three
/// zeros, and up to 20 bytes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct BuildId(pub [u8; 24]);

impl BuildId {
    pub(super) fn new(id: &[u8]) -> Option<BuildId> {
        let (length, mut field) = (id.len().min(20), [0; 24]);
        field[0] = length as u8;
        field[4..4 + length].copy_from_slice(&id[..length]);
        (length > 0).then_some(BuildId(field))
    }

    fn among<'a>(mut notes: impl Iterator<Item = Note<'a>>) -> Option<BuildId> {
        notes.find_map(|note| match note {
            Note::GnuBuildId(id) => BuildId::new(id.0),
            _ => None,
        })
    }

    /// Reads the id from a file of bare ELF notes, as sysfs has for the kernel and for each module.
    pub(super) fn in_notes(path: &str) -> Option<BuildId> {
        BuildId::among(NoteIterator::new(NativeEndian, elf::file::Class::ELF64, 4, &fs::read(path).ok()?))
    }

    pub(super) fn in_file(file: &File) -> Option<BuildId> {
        let mut program = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
        let segments = program.segments().clone();
        let mut with_notes = segments.iter().filter(|segment| segment.p_type == elf::abi::PT_NOTE);
        with_notes.find_map(|segment| BuildId::among(program.segment_data_as_notes(segment).ok()?))
    }

    /// Whether they are the same. An older perf stores no length, and pads a short id with zeros.
    pub(super) fn matches(self, other: BuildId) -> bool {
        self.0[4..] == other.0[4..]
    }

    pub(super) fn to_hex(self) -> String {
        self.0[4..].iter().take(self.0[0].into()).map(|byte| format!("{byte:02x}")).collect()
    }
}
