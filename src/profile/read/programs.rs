//! The programs and libraries of a recording, and the names of their code.
//!
//! Invariant: symbols come only from a file with the recorded build id, or with a warning from one with the recorded
//! inode. Anything else gives addresses.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use super::description::Description;
use super::{Map, kernel};
use crate::machine::symbols::code_map::{CodeMap, Detail};
use crate::machine::symbols::program::Program;
use crate::profile::build_id::BuildId;
use crate::sys;

/// What the recording knows a file by, besides its path.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Identity {
    Build(BuildId),
    Inode { number: u64, generation: u64 },
    Unknown,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct MappedFile {
    pub path: PathBuf,
    pub identity: Identity,
    pub is_kernel: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct ProgramId(pub u32);

impl ProgramId {
    /// These stand for code that no mapping covers. Its offsets are its addresses.
    pub(super) const UNKNOWN: ProgramId = ProgramId(0);
    pub(super) const UNKNOWN_KERNEL: ProgramId = ProgramId(1);
    pub(super) const GUEST: ProgramId = ProgramId(2);
    /// The kernel, in a recording of user space only. An interrupt can come just after a thread has entered the kernel.
    pub(super) const KERNEL_ENTRY: ProgramId = ProgramId(3);
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Location {
    pub program: ProgramId,
    pub offset: u64,
}

/// A function, or an address that has none.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Code {
    Function(ProgramId, u32),
    Address(ProgramId, u64),
    /// All of a program: in a profile by library, and for code whose addresses would tell nothing.
    Whole(ProgramId),
}

impl Code {
    pub(super) fn program(self) -> ProgramId {
        let (Code::Function(program, _) | Code::Address(program, _) | Code::Whole(program)) = self;
        program
    }
}

/// Why a program's code has no names.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Lack {
    Missing,
    Changed,
    NotElf,
    /// The recording has neither its build id nor its inode.
    Unidentified,
    /// Its file has no symbol for that code.
    Stripped,
    OtherKernel,
    HiddenKernel,
    /// The code was made at run time, or no mapping covers it.
    NoFile,
}

struct KnownProgram {
    file: MappedFile,
    /// For the kernel, the address of the symbol that its path ends in. Offsets count from there.
    base: u64,
    /// Read at the first sample.
    code: Option<Result<CodeMap, Lack>>,
}

pub(super) struct Programs {
    all: Vec<KnownProgram>,
    ids: Map<MappedFile, ProgramId>,
    finder: Finder,
    /// The code at recent locations, each in the slot that its offset chooses. Most samples hit few addresses, and
    /// a search of the symbols for each would take a quarter of the time of a report.
    recent: Vec<(Location, Code)>,
}

const RECENT_SLOTS: u64 = 1 << 14;

/// Finds the files that ran.
pub(super) struct Finder {
    pub cache: Option<PathBuf>,
    /// When the recording was last written. A pipe does not say.
    pub recorded: Option<SystemTime>,
    pub detail: Detail,
    pub kernel: kernel::RunningKernel,
}

impl Programs {
    pub(super) fn new(finder: Finder) -> Programs {
        let placeholder = |(name, lack): (&str, Lack)| KnownProgram {
            file: MappedFile { path: name.into(), identity: Identity::Unknown, is_kernel: false },
            base: 0,
            code: Some(Err(lack)),
        };
        let all = [
            ("[unknown]", Lack::NoFile),
            ("[kernel]", Lack::HiddenKernel),
            ("[guest]", Lack::NoFile),
            ("[kernel]", Lack::NoFile),
        ];
        let nowhere = (Location { program: ProgramId::GUEST, offset: 0 }, Code::Whole(ProgramId::GUEST));
        Programs {
            all: all.map(placeholder).into(),
            ids: Map::default(),
            finder,
            recent: vec![nowhere; RECENT_SLOTS as usize],
        }
    }

    /// The program of a mapping at `start`, and the offset of `start` in that program.
    pub(super) fn add(
        &mut self,
        mut file: MappedFile,
        start: u64,
        offset: u64,
        description: &Description,
    ) -> Location {
        let is_core = file.is_kernel && kernel::reference_symbol(&file.path).is_some();
        let listed = description.build_id_of(if is_core { Path::new(kernel::CORE) } else { &file.path });
        if let Some(id) = listed.filter(|_| !matches!(file.identity, Identity::Build(_))) {
            file.identity = Identity::Build(id);
        }
        // A process that ran before the recording has no generation for its file, which is still the same program.
        if let Identity::Inode { number, .. } = file.identity {
            let earlier = MappedFile { identity: Identity::Inode { number, generation: 0 }, ..file.clone() };
            file = if self.ids.contains_key(&earlier) { earlier } else { file };
        }
        // For the kernel itself, the record's offset is the address of a symbol.
        let (base, offset) = match (is_core, file.is_kernel) {
            (true, _) => (offset, start.wrapping_sub(offset)),
            (_, true) => (start, 0),
            _ if is_anonymous(&file.path) => (0, start),
            _ => (0, offset),
        };
        let program = *self.ids.entry(file).or_insert_with_key(|file| {
            self.all.push(KnownProgram { file: file.clone(), base, code: None });
            ProgramId(self.all.len() as u32 - 1)
        });
        Location { program, offset }
    }

    pub(super) fn code_at(&mut self, location: Location, description: &Description) -> Code {
        let slot = (location.offset % RECENT_SLOTS) as usize;
        if self.recent[slot].0 != location {
            self.recent[slot] = (location, self.search(location, description));
        }
        self.recent[slot].1
    }

    fn search(&mut self, Location { program, offset }: Location, description: &Description) -> Code {
        let KnownProgram { file, base, code } = &mut self.all[program.0 as usize];
        let map = code.get_or_insert_with(|| self.finder.read(file, *base, description));
        match map.as_ref().ok().and_then(|map| map.function_at(offset)) {
            Some(function) => Code::Function(program, function as u32),
            None if [ProgramId::GUEST, ProgramId::KERNEL_ENTRY].contains(&program)
                || file.path.as_os_str() == VDSO =>
            {
                Code::Whole(program)
            }
            None => Code::Address(program, base.wrapping_add(offset)),
        }
    }

    /// The source line at a location that [`code_at`](Self::code_at) has seen.
    pub(super) fn line_at(&self, location: Location) -> Option<String> {
        self.code_map(location.program)?.line_at(location.offset)
    }

    fn code_map(&self, program: ProgramId) -> Option<&CodeMap> {
        self.all[program.0 as usize].code.as_ref()?.as_ref().ok()
    }

    /// The name of a function, or else an address: an offset in a file, or an address of the kernel or of no file.
    pub(super) fn name(&self, code: Code) -> String {
        match (code, self.code_map(code.program())) {
            (Code::Function(_, function), Some(map)) => map.name(function as usize),
            (Code::Address(_, address), _) => format!("{address:#x}"),
            _ => self.library(code.program()),
        }
    }

    /// As [`name`](Self::name), with the parameters of a function in C++.
    pub(super) fn full_name(&self, code: Code) -> String {
        match (code, self.code_map(code.program())) {
            (Code::Function(_, function), Some(map)) => map.full_name(function as usize),
            _ => self.name(code),
        }
    }

    /// The program's path, or a name in brackets if it is no file of user space.
    pub(super) fn library(&self, program: ProgramId) -> String {
        let file = &self.all[program.0 as usize].file;
        match file.is_kernel {
            true => format!("[{}]", kernel::module_name(&file.path).as_deref().unwrap_or("kernel")),
            false if file.path.as_os_str() == "//anon" => "[anonymous]".into(),
            false => file.path.to_string_lossy().into_owned(),
        }
    }

    /// Whether only the file's inode and its time say that it is the one that ran.
    pub(super) fn is_unverified(&self, program: ProgramId) -> bool {
        matches!(self.all[program.0 as usize].file.identity, Identity::Inode { .. })
    }

    /// Why an address of `program` has no name.
    pub(super) fn lack(&self, program: ProgramId) -> Lack {
        let known = &self.all[program.0 as usize];
        let has_kernel = || self.all.iter().any(|other| other.file.is_kernel && other.base != 0);
        match known.code {
            _ if program == ProgramId::UNKNOWN_KERNEL && has_kernel() => Lack::NoFile,
            Some(Err(lack)) => lack,
            // What the kernel's list leaves out is code that it makes at run time, such as BPF programs.
            _ if known.file.is_kernel => Lack::NoFile,
            _ => Lack::Stripped,
        }
    }
}

const VDSO: &str = "[vdso]";

/// Whether a mapping with this path has no file behind it that could have symbols.
fn is_anonymous(path: &Path) -> bool {
    let text = path.to_string_lossy();
    text != VDSO
        && ["//anon", "[", "/memfd:", "/anon_hugepage", "/dev/zero", "/SYSV"]
            .iter()
            .any(|start| text.starts_with(start))
}

impl Finder {
    fn read(&self, file: &MappedFile, base: u64, description: &Description) -> Result<CodeMap, Lack> {
        if file.is_kernel {
            return kernel::read(self, file, base, description);
        } else if is_anonymous(&file.path) {
            return Err(Lack::NoFile);
        }
        CodeMap::of_program(&self.find(file)?, self.detail).map_err(|_| Lack::NotElf)
    }

    /// The entry of the build-id cache for `id`: a folder, or the program itself if an old perf made it.
    pub(super) fn cache_entry(&self, id: BuildId) -> Option<PathBuf> {
        let hex = id.to_hex();
        Some(self.cache.as_ref()?.join(".build-id").join(&hex[..2]).join(&hex[2..]))
    }

    fn find(&self, file: &MappedFile) -> Result<Program, Lack> {
        let at_path =
            Some(&file.path).filter(|path| path.is_absolute()).and_then(|path| Program::open(path).ok());
        let lack = if at_path.is_some() { Lack::Changed } else { Lack::Missing };
        match file.identity {
            Identity::Build(id) => {
                let copies = self
                    .cache_entry(id)
                    .into_iter()
                    .flat_map(|entry| [entry.join("elf"), entry.join("vdso"), entry]);
                let mut candidates =
                    at_path.into_iter().chain(copies.filter_map(|path| Program::open(&path).ok()));
                candidates
                    .find(|found| BuildId::in_file(&found.file).is_some_and(|own| own.matches(id)))
                    .ok_or(lack)
            }
            Identity::Inode { number, generation } => {
                at_path.filter(|found| self.is_unchanged(&found.file, number, generation)).ok_or(lack)
            }
            Identity::Unknown => Err(Lack::Unidentified),
        }
    }

    /// A linker's new file often gets the old one's inode number, with a new generation. `cp` keeps both, and so the
    /// time of the last write matters too. The generation is 0 for a process that ran before the recording.
    fn is_unchanged(&self, file: &File, number: u64, generation: u64) -> bool {
        let Ok(now) = file.metadata() else { return false };
        now.ino() == number
            && self.recorded.is_none_or(|recorded| now.modified().is_ok_and(|written| written <= recorded))
            && (generation == 0 || sys::inode_generation(file).is_none_or(|own| u64::from(own) == generation))
    }
}
