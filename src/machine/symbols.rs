//! Finds the function that a uprobe or a kprobe names: in a program's ELF file, or among the running kernel's symbols.

use std::fs::{self, File};
use std::path::Path;

use elf::endian::AnyEndian;
use elf::symbol::Symbol;
use elf::{ElfStream, ParseError, abi};

use crate::base::diagnostic::words::{either, nearest, quote};
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::sorting;

/// A function's place in its file.
pub(crate) struct Function {
    pub offset: u64,
    /// The size in bytes, or 0 if the symbol has none.
    pub size: u64,
}

struct NamedSymbol {
    name: String,
    symbol: Symbol,
    /// Whether the linker would choose this symbol among those of its name: it is neither local nor an old version.
    is_current: bool,
}

type ElfFile = ElfStream<AnyEndian, File>;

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
    let shown = quote(&path.to_string_lossy());
    let not_elf = |cause: ParseError| {
        Error::error(Kind::File, format!("{shown} is not an ELF program or library: {cause}"))
            .with_help("for a script, name its interpreter")
    };
    let mut program = ElfFile::open_stream(open_program(path)?).map_err(not_elf)?;
    let all = symbols(&mut program).map_err(not_elf)?;
    let mut found: Vec<&NamedSymbol> =
        all.iter().filter(|named| named.name == name && !named.symbol.is_undefined()).collect();
    if found.iter().any(|named| named.is_current) {
        found.retain(|named| named.is_current);
    }
    let symbol = &found.first().ok_or_else(|| missing(&all, name, &shown))?.symbol;
    refuse_unless_function(symbol, name)?;

    match sorting::distinct(found.iter().filter_map(|named| entry(&program, &named.symbol)))[..] {
        [offset] => Ok(Function { offset, size: symbol.st_size }),
        [] => Err(Error::error(Kind::Term, format!("{shown} has no code for {}", quote(name)))
            .with_help("name the program that is run, not an object file or a file of debug information")),
        ref several => {
            let message = format!("{shown} has {} functions called {}", several.len(), quote(name));
            let choices = either(several.iter().map(|offset| format!("`offset={offset:#x}`")));
            Err(Error::error(Kind::Term, message).with_help(format!("in place of `symbol`, write {choices}")))
        }
    }
}

/// The dynamic symbols, and then the others.
fn symbols(program: &mut ElfFile) -> std::result::Result<Vec<NamedSymbol>, ParseError> {
    let mut all = Vec::new();
    if let Some((table, strings)) = program.dynamic_symbol_table()? {
        for symbol in table {
            all.push(NamedSymbol {
                name: strings.get(symbol.st_name as usize)?.into(),
                symbol,
                is_current: true,
            });
        }
    }
    if let Some(versions) = program.symbol_version_table()? {
        for (index, named) in all.iter_mut().enumerate() {
            named.is_current = !versions.get_definition(index)?.is_some_and(|version| version.hidden);
        }
    }
    if let Some((table, strings)) = program.symbol_table()? {
        for symbol in table {
            let is_current = symbol.st_bind() != abi::STB_LOCAL;
            all.push(NamedSymbol { name: strings.get(symbol.st_name as usize)?.into(), symbol, is_current });
        }
    }
    Ok(all)
}

fn missing(all: &[NamedSymbol], name: &str, file: &str) -> Error {
    if all.iter().any(|named| named.name == name) {
        return Error::error(Kind::UnknownEvent, format!("{file} only imports {}", quote(name)))
            .with_help("name the library that has it as the `path`; `ldd` lists a program's libraries");
    }
    let functions = all.iter().filter(|named| {
        !named.symbol.is_undefined()
            && [abi::STT_FUNC, abi::STT_GNU_IFUNC].contains(&named.symbol.st_symtype())
    });
    Error::error(Kind::UnknownEvent, format!("{file} has no function {}", quote(name)))
        .suggesting(similar(name, functions.map(|named| named.name.as_str()).collect()))
        .with_help(
            "it may be inlined or stripped; `nm` lists the names, and those of C++ and Rust are mangled",
        )
}

/// Suggestions for `name`: near misses, or else names that a compiler may have derived from it by a suffix or by
/// mangling.
fn similar(name: &str, known: Vec<&str>) -> Vec<String> {
    let known = sorting::distinct(known);
    let near = nearest(name, &known);
    if !near.is_empty() {
        return near;
    }
    let (suffixed, mangled) = (format!("{name}."), format!("{}{name}", name.len()));
    let derived = known.into_iter().filter(|other| other.starts_with(&suffixed) || other.contains(&mangled));
    derived.take(3).map(str::to_owned).collect()
}

fn refuse_unless_function(symbol: &Symbol, name: &str) -> Result<()> {
    let (problem, help) = match symbol.st_symtype() {
        abi::STT_FUNC | abi::STT_NOTYPE => return Ok(()),
        abi::STT_GNU_IFUNC => (
            "only chooses a function for this CPU, once, so a probe on it would not see the calls",
            "give the chosen function's `offset`, which the library's debug information has",
        ),
        _ => ("is data, not a function", "watch data with a breakpoint, such as `mem:0x404028:w`"),
    };
    Err(Error::error(Kind::Term, format!("{} {problem}", quote(name))).with_help(help))
}

/// The offset in the file of the first instruction that every call of `symbol` runs.
fn entry(program: &ElfFile, symbol: &Symbol) -> Option<u64> {
    let address = match program.ehdr.e_machine {
        // The lowest bit stands for the Thumb instruction set.
        abi::EM_ARM => symbol.st_value & !1,
        // Calls from within the file skip the instructions that set up the table of contents.
        abi::EM_PPC64 => symbol.st_value.checked_add((1 << (symbol.st_other >> 5)) & !3)?,
        _ => symbol.st_value,
    };
    let mut code =
        program.segments().iter().filter(|part| part.p_type == abi::PT_LOAD && part.p_flags & abi::PF_X != 0);
    code.find_map(|part| {
        address.checked_sub(part.p_vaddr).filter(|&at| at < part.p_filesz)?.checked_add(part.p_offset)
    })
}

/// Fails unless the running kernel has exactly one function `name`, which may be `module:function`.
pub(crate) fn require_kernel_function(name: &str) -> Result<()> {
    // Without the list, the kernel will check the name when the kprobe is opened.
    let Ok(list) = fs::read_to_string("/proc/kallsyms") else { return Ok(()) };
    let (module, name) = name.split_once(':').map_or((None, name), |(module, name)| (Some(module), name));
    let functions = list.lines().filter_map(|line| {
        let mut words = line.split_whitespace().skip(1);
        let (kind, function) = (words.next()?, words.next()?);
        let owner = words.next().map(|owner| owner.trim_matches(['[', ']']));
        (["t", "T", "w", "W"].contains(&kind) && (module.is_none() || module == owner)).then_some(function)
    });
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
