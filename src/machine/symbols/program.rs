//! Finds and opens a program or a library by its path, or by a bare name such as `bash` or `libc.so.6`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Mode, OFlags, ResolveFlags};

use super::open_program;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};

/// Where the dynamic linker looks if its cache does not know a library.
const LIBRARY_FOLDERS: [&str; 5] = ["/lib64", "/usr/lib64", "/lib", "/usr/lib", "/usr/local/lib"];

/// A file as the user named it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ProgramName {
    /// The name from the working folder of the time when it was given.
    pub absolute: PathBuf,
    /// Whether the name has no slash, so that it is searched for if the working folder lacks it.
    is_bare: bool,
}

/// An open program or library.
pub(crate) struct Program {
    pub file: File,
    /// The path at which it was found, below `root`.
    pub path: PathBuf,
    /// `/`, or the root of the process in whose view it was found.
    #[cfg_attr(
        not(feature = "symbols"),
        expect(dead_code, reason = "only debug files are looked for there")
    )]
    pub root: PathBuf,
}

impl ProgramName {
    pub(crate) fn new(written: &str) -> Result<ProgramName> {
        let absolute =
            std::path::absolute(written).map_err(|error| Error::system("find the working folder", &error))?;
        Ok(ProgramName { absolute, is_bare: !written.contains('/') })
    }

    pub(crate) fn bare(&self) -> Option<&OsStr> {
        self.absolute.file_name().filter(|_| self.is_bare)
    }

    /// Opens the file that this process has by this name.
    pub(crate) fn open(&self) -> Result<Program> {
        let Some(name) = self.bare().filter(|_| !self.absolute.is_file()) else {
            return Program::open(&self.absolute);
        };
        search(name, |path| Program::open(path).ok()).ok_or_else(|| {
            let name = quote(&name.to_string_lossy());
            Error::error(Kind::File, format!("there is no {name} here, on PATH or among the libraries"))
                .caused_by(&std::io::Error::from_raw_os_error(libc::ENOENT))
                .with_help("give its path; `ldd` lists those of a program's libraries")
        })
    }

    /// Opens the file that a process with this `root` has by this name.
    pub(crate) fn open_below(&self, root: &Path) -> Option<Program> {
        let folder = File::open(root).ok()?;
        let open = |path: &Path| {
            // An absolute symbolic link must start again at `root`, and not at the root of this process.
            let flags = OFlags::PATH | OFlags::CLOEXEC;
            let found: OwnedFd =
                rustix::fs::openat2(&folder, path, flags, Mode::empty(), ResolveFlags::IN_ROOT).ok()?;
            let file = open_program(&path_of(&found)).ok()?;
            Some(Program { file, path: path.to_owned(), root: root.to_owned() })
        };
        open(&self.absolute).or_else(|| search(self.bare()?, open))
    }
}

/// The first program on PATH that is called `name`, or else the first such library for this architecture.
fn search(name: &OsStr, open: impl Fn(&Path) -> Option<Program>) -> Option<Program> {
    let in_folders_of = |variable: &str| {
        let folders = std::env::var_os(variable).unwrap_or_default();
        Vec::from_iter(
            std::env::split_paths(&folders).filter_map(|at| std::path::absolute(at.join(name)).ok()),
        )
    };
    if let Some(program) = in_folders_of("PATH").iter().find_map(|path| open(path)) {
        return Some(program);
    }
    let mut cache = Vec::new();
    if let Some(mut found) = open(Path::new("/etc/ld.so.cache")) {
        found.file.read_to_end(&mut cache).ok()?;
    }
    // The cache ends in the libraries' whole paths, as C strings.
    let cached = cache.split(|&byte| byte == 0).map(|text| Path::new(OsStr::from_bytes(text)));
    let mut paths = in_folders_of("LD_LIBRARY_PATH");
    paths.extend(cached.filter(|path| path.is_absolute() && path.ends_with(name)).map(Path::to_owned));
    paths.extend(LIBRARY_FOLDERS.map(|folder| Path::new(folder).join(name)));
    paths.iter().filter_map(|path| open(path)).find(Program::is_native)
}

/// A path that leads to the file of `descriptor`, whatever becomes of that file's name.
pub(crate) fn path_of(descriptor: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()
}

impl Program {
    pub(crate) fn open(path: &Path) -> Result<Program> {
        Ok(Program { file: open_program(path)?, path: path.to_owned(), root: "/".into() })
    }

    /// Its path in quotes, for a message.
    pub(crate) fn shown(&self) -> String {
        quote(&self.path.to_string_lossy())
    }

    /// Its path below `root`, without symbolic links.
    #[cfg(feature = "symbols")]
    pub(super) fn real_path(&self) -> PathBuf {
        fs::read_link(path_of(&self.file)).unwrap_or_else(|_| self.path.clone())
    }

    /// Whether it has the word size and the architecture of the running program.
    pub(crate) fn is_native(&self) -> bool {
        let class_and_machine = |file: &File| {
            let mut header = [0; 20];
            file.read_exact_at(&mut header, 0).ok().map(|()| [header[4], header[18], header[19]])
        };
        let own = fs::File::open("/proc/self/exe").ok().and_then(|own| class_and_machine(&own));
        own.is_none() || own == class_and_machine(&self.file)
    }
}
