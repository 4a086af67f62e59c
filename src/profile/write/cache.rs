//! Keeps the sampled programs in perf's build-id cache, where its tools find them after a rebuild.
//!
//! ```text
//! ~/.debug/.build-id/5a/17…  →  ../../usr/bin/prog/5a17…
//! ~/.debug/usr/bin/prog/5a17…/elf
//! ```
//!
//! perf makes a hard link where it can. This always copies, since `cp new prog` would change a linked file too.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, OpenOptions};
use std::io::{self, Seek};
use std::ops::Range;
use std::os::unix::fs::{OpenOptionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use super::build_id::{MappedFile, open_regular};
use crate::backend::sample::record::Sample;
use crate::base::diagnostic::{Diagnostic, Kind};
use crate::profile::build_id::BuildId;

/// Mappings start and end at multiples of at least 4 KiB.
const PAGE_BITS: u32 = 12;

pub(super) struct ProgramCache {
    folder: PathBuf,
    programs: HashMap<BuildId, Program>,
    /// The pages that samples hit, in any process. With `None`, all programs are kept.
    sampled_pages: Option<BTreeSet<u64>>,
}

struct Program {
    /// Its latest mapping, whose process is the likeliest to be alive.
    file: MappedFile,
    /// The pages of all its mappings, if samples are followed.
    pages: Vec<Range<u64>>,
}

impl ProgramCache {
    pub(super) fn new(folder: PathBuf, keeps_all: bool) -> Self {
        ProgramCache { folder, programs: HashMap::new(), sampled_pages: (!keeps_all).then(BTreeSet::new) }
    }

    pub(super) fn observe_mapping(&mut self, record: &[u8]) {
        let Some((file, id)) = MappedFile::with_build_id(record) else { return };
        let mut pages = self.programs.remove(&id).map(|known| known.pages).unwrap_or_default();
        if self.sampled_pages.is_some() {
            pages.push(file.addresses.start >> PAGE_BITS..file.addresses.end >> PAGE_BITS);
        }
        self.programs.insert(id, Program { file, pages });
    }

    /// `parse` is called only if samples matter.
    pub(super) fn observe_sample<'a>(&mut self, parse: impl FnOnce() -> Option<Sample<'a>>) {
        if let Some(pages) = &mut self.sampled_pages
            && let Some(sample) = parse()
        {
            pages.extend(sample.call_chain().chain([sample.ip()]).map(|address| address >> PAGE_BITS));
        }
    }

    /// Copies the programs that the cache lacks. Returns a warning if it cannot be written.
    pub(super) fn fill(&self) -> Option<Diagnostic> {
        let is_sampled = |program: &Program| {
            let Some(sampled) = &self.sampled_pages else { return true };
            program.pages.iter().any(|pages| sampled.range(pages.clone()).next().is_some())
        };
        let wanted = self.programs.iter().filter(|(_, program)| is_sampled(program));
        let errors: Vec<io::Error> =
            wanted.filter_map(|(&id, program)| self.keep(id, &program.file).err()).collect();
        let message = format!("cannot keep the programs in {}: {}", self.folder.display(), errors.first()?);
        let help = "perf will lack the symbols of one that is rebuilt; `-N` leaves the cache alone";
        Some(Diagnostic::warning(Kind::File, message).with_help(help))
    }

    /// Passes over a program that has gone or changed, or that this user may not read.
    fn keep(&self, id: BuildId, file: &MappedFile) -> io::Result<()> {
        let hex = id.to_hex();
        let links = self.folder.join(".build-id").join(&hex[..2]);
        let link = links.join(&hex[2..]);
        // An old perf links to the program itself, and not to a folder.
        if link.join("elf").is_file() || link.is_file() {
            return Ok(());
        }
        let mut candidates = file.places().into_iter().filter_map(|place| open_regular(&place));
        let Some(program) = candidates.find(|found| BuildId::in_file(found) == Some(id)) else {
            return Ok(());
        };

        let names = file.path.components().filter(|part| matches!(part, Component::Normal(_)));
        let entry = names.collect::<PathBuf>().join(&hex);
        copy_into(&self.folder.join(&entry), program)?;
        fs::create_dir_all(&links)?;
        // A link that is there already has lost its program.
        let _ = fs::remove_file(&link);
        match symlink(Path::new("../..").join(entry), link) {
            // Another recording was faster.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            outcome => outcome,
        }
    }
}

/// The copy gets its name only when it is whole. It is private, and never set-user-id, whatever the program was.
fn copy_into(folder: &Path, mut program: File) -> io::Result<()> {
    fs::create_dir_all(folder)?;
    let temporary = folder.join(format!("elf.{}.new", std::process::id()));
    let mut copy = || {
        let mut file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&temporary)?;
        program.rewind()?;
        io::copy(&mut program, &mut file)?;
        fs::rename(&temporary, folder.join("elf"))
    };
    copy().inspect_err(|_| drop(fs::remove_file(&temporary)))
}
