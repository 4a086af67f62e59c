//! The build ids of mapped files. They let a reader omit a rebuilt program's symbols, which would be wrong.
//!
//! Since Linux 5.12 the kernel puts the build id into each `MMAP2` record, if that part of the file is in memory. This
//! module covers the rest: older kernels, processes that were already running, and the kernel's own code.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, OpenOptions};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use elf::ElfStream;
use elf::endian::{AnyEndian, NativeEndian};
use elf::note::{Note, NoteIterator};

use super::misc;

/// A build id in the form that it has in an `MMAP2` record, in place of the device and the inode: its length, three
/// zeros, and up to 20 bytes.
#[derive(Clone, Copy)]
pub(super) struct BuildId(pub [u8; 24]);

impl BuildId {
    fn among<'a>(mut notes: impl Iterator<Item = Note<'a>>) -> Option<BuildId> {
        let id = notes.find_map(|note| match note {
            Note::GnuBuildId(id) => Some(id.0),
            _ => None,
        })?;
        let (length, mut field) = (id.len().min(20), [0; 24]);
        field[0] = length as u8;
        field[4..4 + length].copy_from_slice(&id[..length]);
        (length > 0).then_some(BuildId(field))
    }

    /// Reads the id from a file of bare ELF notes, as sysfs has for the kernel and for each module.
    pub(super) fn in_notes(path: &str) -> Option<BuildId> {
        BuildId::among(NoteIterator::new(NativeEndian, elf::file::Class::ELF64, 4, &fs::read(path).ok()?))
    }

    /// Reads the id from the ELF file at `path`, if that file still has the number `inode`.
    fn in_program(path: &Path, inode: u64) -> Option<BuildId> {
        // A process can also map a device, and opening a device may have side effects.
        fs::metadata(path).ok().filter(|found| found.is_file() && found.ino() == inode)?;
        let file = OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()?;
        let mut program = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
        let segments = program.segments().clone();
        let mut with_notes = segments.iter().filter(|segment| segment.p_type == elf::abi::PT_NOTE);
        with_notes.find_map(|segment| BuildId::among(program.segment_data_as_notes(segment).ok()?))
    }
}

/// Where the fields of an `MMAP2` record are.
const MISC: Range<usize> = 4..6;
const PROCESS: Range<usize> = 8..12;
const ADDRESS: Range<usize> = 16..24;
const LENGTH: Range<usize> = 24..32;
const IDENTITY: Range<usize> = 40..64;
const INODE: Range<usize> = 48..56;
const PATH: usize = 72;

/// Adds build ids to mappings, and reads each file once.
#[derive(Default)]
pub(super) struct BuildIds {
    /// Keyed by device, inode and generation. The generation distinguishes files that reuse an inode number.
    known: HashMap<[u8; 24], Option<BuildId>>,
}

impl BuildIds {
    /// Gives `record`, an `MMAP2`, the build id of its file if it maps code and lacks one.
    pub(super) fn complete(&mut self, record: &mut [u8]) -> Option<()> {
        let flags = u16::from_ne_bytes(field(record, MISC)?);
        if flags & (misc::HAS_BUILD_ID | misc::IS_DATA) != 0 {
            return None;
        }
        let id = (*self.known.entry(field(record, IDENTITY)?).or_insert_with(|| look_up(record)))?;
        record[IDENTITY].copy_from_slice(&id.0);
        record[MISC].copy_from_slice(&(flags | misc::HAS_BUILD_ID).to_ne_bytes());
        Some(())
    }
}

fn field<const N: usize>(record: &[u8], place: Range<usize>) -> Option<[u8; N]> {
    record.get(place)?.try_into().ok()
}

fn look_up(record: &[u8]) -> Option<BuildId> {
    let word = |place| field(record, place).map(u64::from_ne_bytes);
    let inode = word(INODE).filter(|&inode| inode != 0)?;
    let (process, start) = (u32::from_ne_bytes(field(record, PROCESS)?), word(ADDRESS)?);
    let path = Path::new(OsStr::from_bytes(record.get(PATH..)?.split(|&byte| byte == 0).next()?));
    // `map_files` finds even a deleted file, but needs privilege. `root` finds a file in a container.
    let places: [PathBuf; 3] = [
        format!("/proc/{process}/map_files/{start:x}-{:x}", start.checked_add(word(LENGTH)?)?).into(),
        Path::new(&format!("/proc/{process}/root")).join(path.strip_prefix("/").ok()?),
        path.to_owned(),
    ];
    places.iter().find_map(|place| BuildId::in_program(place, inode))
}
