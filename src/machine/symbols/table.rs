//! The symbols of an ELF file, with those of its separate debug file.

use std::fs::File;

use elf::endian::AnyEndian;
use elf::symbol::Symbol;
use elf::{ElfStream, ParseError, abi};

use super::program::Program;
use crate::base::diagnostic::{Error, Kind, Result};

pub(super) type ElfFile = ElfStream<AnyEndian, File>;

pub(super) struct NamedSymbol {
    /// The name without a version.
    pub name: String,
    pub version: Option<String>,
    pub symbol: Symbol,
    /// Whether the linker would choose this symbol among those of its name: it is neither local nor an old version.
    pub is_current: bool,
}

pub(super) struct SymbolTable {
    pub elf: ElfFile,
    pub debug_file: Option<ElfFile>,
    pub symbols: Vec<NamedSymbol>,
    /// The program's path in quotes.
    pub shown: String,
}

impl NamedSymbol {
    pub(super) fn is_function(&self) -> bool {
        !self.symbol.is_undefined() && [abi::STT_FUNC, abi::STT_GNU_IFUNC].contains(&self.symbol.st_symtype())
    }
}

/// Splits `malloc@@GLIBC_2.2.5` or `malloc@GLIBC_2.2.5` into the name and the version.
pub(super) fn split_version(name: &str) -> (&str, Option<&str>) {
    name.split_once('@').map_or((name, None), |(name, version)| (name, Some(version.trim_start_matches('@'))))
}

impl SymbolTable {
    pub(super) fn read(program: &Program) -> Result<SymbolTable> {
        let shown = program.shown();
        let not_elf = |cause: ParseError| {
            Error::error(Kind::File, format!("{shown} is not an ELF program or library: {cause}"))
                .with_help("for a script, name its interpreter")
        };
        let file =
            program.file.try_clone().map_err(|error| Error::system(format_args!("read {shown}"), &error))?;
        let mut elf = ElfFile::open_stream(file).map_err(not_elf)?;
        let mut symbols = dynamic_symbols(&mut elf).map_err(not_elf)?;
        symbols.extend(static_symbols(&mut elf).map_err(not_elf)?);

        #[cfg(feature = "symbols")]
        let debug_file = super::debug_file::find(program, &mut elf);
        #[cfg(not(feature = "symbols"))]
        let debug_file = None;
        let mut table = SymbolTable { elf, debug_file, symbols, shown };
        // A damaged debug file takes nothing from the program's own symbols.
        table.symbols.extend(table.debug_file.iter_mut().flat_map(static_symbols).flatten());
        Ok(table)
    }

    /// The offset in the file of the first instruction that every call of `symbol` runs.
    pub(super) fn entry(&self, symbol: &Symbol) -> Option<u64> {
        let address = match self.elf.ehdr.e_machine {
            // The lowest bit stands for the Thumb instruction set.
            abi::EM_ARM => symbol.st_value & !1,
            // Calls from within the file skip the instructions that set up the table of contents.
            abi::EM_PPC64 => symbol.st_value.checked_add((1 << (symbol.st_other >> 5)) & !3)?,
            _ => symbol.st_value,
        };
        let segments = self.elf.segments().iter();
        let mut code = segments.filter(|part| part.p_type == abi::PT_LOAD && part.p_flags & abi::PF_X != 0);
        code.find_map(|part| {
            address.checked_sub(part.p_vaddr).filter(|&at| at < part.p_filesz)?.checked_add(part.p_offset)
        })
    }
}

pub(super) fn has_section(elf: &mut ElfFile, name: &str) -> bool {
    matches!(elf.section_header_by_name(name), Ok(Some(_)))
}

fn dynamic_symbols(elf: &mut ElfFile) -> std::result::Result<Vec<NamedSymbol>, ParseError> {
    let mut all = Vec::new();
    if let Some((table, strings)) = elf.dynamic_symbol_table()? {
        for symbol in table {
            let name = strings.get(symbol.st_name as usize)?.into();
            all.push(NamedSymbol { name, version: None, symbol, is_current: true });
        }
    }
    if let Some(versions) = elf.symbol_version_table()? {
        for (index, named) in all.iter_mut().enumerate() {
            let Some(mut definition) = versions.get_definition(index)? else { continue };
            named.is_current = !definition.hidden;
            named.version = definition.names.next().transpose()?.map(str::to_owned);
        }
    }
    Ok(all)
}

fn static_symbols(elf: &mut ElfFile) -> std::result::Result<Vec<NamedSymbol>, ParseError> {
    let mut all = Vec::new();
    if let Some((table, strings)) = elf.symbol_table()? {
        for symbol in table {
            let whole = strings.get(symbol.st_name as usize)?;
            let (name, version) = split_version(whole);
            let is_old_version = version.is_some() && !whole.contains("@@");
            let is_current = symbol.st_bind() != abi::STB_LOCAL && !is_old_version;
            all.push(NamedSymbol { name: name.into(), version: version.map(Into::into), symbol, is_current });
        }
    }
    Ok(all)
}
