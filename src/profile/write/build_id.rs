//! The build ids of mapped files. They let a reader omit a rebuilt program's symbols, which would be wrong.
//!
//! Since Linux 5.12 the kernel puts the build id into each `MMAP2` record, if that part of the file is in memory. This
//! module covers the rest: older kernels, processes that were already running, and the kernel's own code.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File, OpenOptions};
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
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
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
        let file =
            open_regular(path).filter(|file| file.metadata().is_ok_and(|found| found.ino() == inode))?;
        BuildId::in_file(&file)
    }

    pub(super) fn to_hex(self) -> String {
        self.0[4..].iter().take(self.0[0].into()).map(|byte| format!("{byte:02x}")).collect()
    }

    pub(super) fn in_file(file: &File) -> Option<BuildId> {
        let mut program = ElfStream::<AnyEndian, _>::open_stream(file).ok()?;
        let segments = program.segments().clone();
        let mut with_notes = segments.iter().filter(|segment| segment.p_type == elf::abi::PT_NOTE);
        with_notes.find_map(|segment| BuildId::among(program.segment_data_as_notes(segment).ok()?))
    }
}

/// A process can also map a device, and opening a device may have side effects.
pub(super) fn open_regular(path: &Path) -> Option<File> {
    fs::metadata(path).ok().filter(fs::Metadata::is_file)?;
    OpenOptions::new().read(true).custom_flags(libc::O_NONBLOCK).open(path).ok()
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
    /// Whether mappings are to stay as they are.
    is_off: bool,
    /// Keyed by device, inode and generation. The generation distinguishes files that reuse an inode number.
    known: HashMap<[u8; 24], Option<BuildId>>,
}

impl BuildIds {
    pub(super) fn off() -> Self {
        BuildIds { is_off: true, ..BuildIds::default() }
    }

    /// Gives `record`, an `MMAP2`, the build id of its file if it maps code and lacks one.
    pub(super) fn complete(&mut self, record: &mut [u8]) -> Option<()> {
        let flags = u16::from_ne_bytes(field(record, MISC)?);
        if self.is_off || flags & (misc::HAS_BUILD_ID | misc::IS_DATA) != 0 {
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
    let inode = field(record, INODE).map(u64::from_ne_bytes).filter(|&inode| inode != 0)?;
    MappedFile::of(record)?.places().iter().find_map(|place| BuildId::in_program(place, inode))
}

/// The file that an `MMAP2` record names.
pub(super) struct MappedFile {
    /// An absolute path, as the process sees it.
    pub path: PathBuf,
    pub addresses: Range<u64>,
    process: u32,
}

impl MappedFile {
    fn of(record: &[u8]) -> Option<MappedFile> {
        let word = |place| field(record, place).map(u64::from_ne_bytes);
        let path = Path::new(OsStr::from_bytes(record.get(PATH..)?.split(|&byte| byte == 0).next()?));
        Some(MappedFile {
            path: Some(path).filter(|path| path.is_absolute())?.to_owned(),
            addresses: word(ADDRESS)?..word(ADDRESS)?.checked_add(word(LENGTH)?)?,
            process: u32::from_ne_bytes(field(record, PROCESS)?),
        })
    }

    /// The file and its build id, if `record` maps code and has one.
    pub(super) fn with_build_id(record: &[u8]) -> Option<(MappedFile, BuildId)> {
        let flags = u16::from_ne_bytes(field(record, MISC)?);
        if flags & (misc::HAS_BUILD_ID | misc::IS_DATA) != misc::HAS_BUILD_ID {
            return None;
        }
        let id = BuildId(field(record, IDENTITY)?);
        Some((MappedFile::of(record).filter(|_| id.0[0] > 0)?, id))
    }

    /// Where the file may be. `map_files` finds even a deleted file, but needs privilege. `root` finds a file in a
    /// container.
    pub(super) fn places(&self) -> [PathBuf; 3] {
        let MappedFile { path, addresses: Range { start, end }, process } = self;
        let mut in_root = PathBuf::from(format!("/proc/{process}/root")).into_os_string();
        in_root.push(path);
        [format!("/proc/{process}/map_files/{start:x}-{end:x}").into(), in_root.into(), path.clone()]
    }
}
