//! Finds a program's separate debug file where debuggers do: by its build id, or by its debug link.
//!
//! A file that is left from another build would put a probe in the middle of an instruction, so each is checked.

use std::ffi::{CStr, OsStr};
use std::io::{BufRead, BufReader};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use elf::endian::EndianParse;
use elf::note::Note;

use super::open_program;
use super::program::Program;
use super::table::{ElfFile, has_section};

const DEBUG_FOLDER: &str = "/usr/lib/debug";

/// The content of `.gnu_debuglink`.
struct DebugLink {
    name: PathBuf,
    checksum: u32,
}

pub(super) fn find(program: &Program, elf: &mut ElfFile) -> Option<ElfFile> {
    if has_section(elf, ".debug_info") && has_section(elf, ".symtab") {
        return None;
    }
    let (id, link) = (build_id(elf), debug_link(elf));
    let mut paths = Vec::new();
    if let Some((folder, name)) = id.as_ref().and_then(|id| id.split_at_checked(2)) {
        paths.push(PathBuf::from(format!("{DEBUG_FOLDER}/.build-id/{folder}/{name}.debug")));
    }
    let real_path = program.real_path();
    if let Some((link, folder)) = link.as_ref().zip(real_path.parent()) {
        let folders = [folder.to_owned(), folder.join(".debug"), below(Path::new(DEBUG_FOLDER), folder)];
        // A link may have the program's own name, and mean a file in another folder.
        paths.extend(folders.iter().map(|folder| folder.join(&link.name)).filter(|path| *path != real_path));
    }
    let open_if_matching = |path: PathBuf| {
        let mut candidate = ElfFile::open_stream(open_program(&path).ok()?).ok()?;
        let matches = match (&id, build_id(&mut candidate)) {
            (Some(id), Some(other)) => *id == other,
            _ => link.as_ref().is_some_and(|link| checksum(&path) == Some(link.checksum)),
        };
        matches.then_some(candidate)
    };
    paths.into_iter().flat_map(|path| [below(&program.root, &path), path]).find_map(open_if_matching)
}

fn below(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// The build id, in hexadecimal.
fn build_id(elf: &mut ElfFile) -> Option<String> {
    let section = *elf.section_header_by_name(".note.gnu.build-id").ok()??;
    elf.section_data_as_notes(&section).ok()?.find_map(|note| match note {
        Note::GnuBuildId(id) => Some(id.0.iter().map(|byte| format!("{byte:02x}")).collect()),
        _ => None,
    })
}

fn debug_link(elf: &mut ElfFile) -> Option<DebugLink> {
    let (section, byte_order) = (*elf.section_header_by_name(".gnu_debuglink").ok()??, elf.ehdr.endianness);
    let (bytes, _) = elf.section_data(&section).ok()?;
    let name = OsStr::from_bytes(CStr::from_bytes_until_nul(bytes).ok()?.to_bytes());
    let checksum = byte_order.parse_u32_at(&mut bytes.len().checked_sub(4)?, bytes).ok()?;
    Some(DebugLink { name: name.into(), checksum })
}

fn checksum(path: &Path) -> Option<u32> {
    let (mut file, mut sum) = (BufReader::new(open_program(path).ok()?), crc32fast::Hasher::new());
    while let bytes @ [_, ..] = file.fill_buf().ok()? {
        let length = bytes.len();
        sum.update(bytes);
        file.consume(length);
    }
    Some(sum.finalize())
}
