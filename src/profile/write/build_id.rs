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

use super::misc;
use crate::profile::build_id::BuildId;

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
    MappedFile::of(record)?.places().iter().find_map(|place| id_of_program(place, inode))
}

/// Reads the id from the ELF file at `path`, if that file still has the number `inode`.
fn id_of_program(path: &Path, inode: u64) -> Option<BuildId> {
    let file = open_regular(path).filter(|file| file.metadata().is_ok_and(|found| found.ino() == inode))?;
    BuildId::in_file(&file)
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
