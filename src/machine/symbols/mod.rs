//! Functions in a program's ELF file, or among the kernel's symbols: by name for probes, and by address for profiles.
//!
//! `program` finds a file, `table` reads its symbols, `lookup` chooses one by a name, and `probe_point` says where a
//! probe on it goes. Without the feature `symbols` there is no demangling, no debug file and no DWARF. With
//! `profiles`, `code_map` gives the function at an address, from `table` or `kernel`, and `lines` its source line.

#[cfg(feature = "profiles")]
pub(crate) mod code_map;
#[cfg(feature = "symbols")]
mod debug_file;
#[cfg(feature = "symbols")]
mod demangle;
mod go;
#[cfg(feature = "symbols")]
mod inlining;
pub(crate) mod kernel;
#[cfg(feature = "profiles")]
mod lines;
pub(crate) mod lookup;
pub(crate) mod probe_point;
pub(crate) mod program;
mod table;

use std::fs::{self, File};
use std::path::Path;

use kernel::KernelSymbol;
use lookup::{Function, similar};
use program::Program;
use table::SymbolTable;

use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};

pub(crate) fn open_program(path: &Path) -> Result<File> {
    let shown = quote(&path.to_string_lossy());
    let unreadable =
        |cause| Error::error(Kind::File, format!("cannot read {shown}: {cause}")).caused_by(&cause);
    // Opening a device can have side effects, and opening a FIFO can block for ever.
    if !fs::metadata(path).map_err(unreadable)?.is_file() {
        return Err(Error::error(Kind::File, format!("{shown} is not a regular file")));
    }
    File::open(path).map_err(unreadable)
}

/// The function `name` of the program or library at `path`.
pub(crate) fn function_in(path: &Path, name: &str) -> Result<Function> {
    SymbolTable::read(&Program::open(path)?)?.function(name)
}

/// Fails unless the running kernel has exactly one function `name`, which may be `module:function`.
pub(crate) fn require_kernel_function(name: &str) -> Result<()> {
    // Without the list, the kernel will check the name when the kprobe is opened.
    let Ok(list) = fs::read_to_string("/proc/kallsyms") else { return Ok(()) };
    let (module, name) = name.split_once(':').map_or((None, name), |(module, name)| (Some(module), name));
    let functions = KernelSymbol::all(&list)
        .filter(|symbol| symbol.is_function() && (module.is_none() || module == symbol.module))
        .map(|symbol| symbol.name);
    match functions.clone().filter(|&function| function == name).count() {
        1 => Ok(()),
        0 => Err(Error::error(Kind::UnknownEvent, format!("the kernel has no function {}", quote(name)))
            .suggesting(similar(name, functions.collect()))
            .with_help(
                "it may be inlined, or in a module that is not loaded; /proc/kallsyms lists the names",
            )),
        count => {
            Err(Error::error(Kind::Term, format!("the kernel has {count} functions called {}", quote(name)))
                .with_help("in place of `symbol`, give one's address from /proc/kallsyms as the `offset`"))
        }
    }
}
