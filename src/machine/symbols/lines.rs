//! Source lines, from DWARF.

use elf::endian::EndianParse;
use gimli::{EndianRcSlice, RunTimeEndian};

use super::inlining::section;
use super::table::{SymbolTable, has_section};

pub(super) struct Lines(addr2line::Context<EndianRcSlice<RunTimeEndian>>);

impl Lines {
    /// `None` if the program has no debug information, or that cannot be read.
    pub(super) fn read(table: &mut SymbolTable) -> Option<Lines> {
        let elf = table.debug_file.as_mut().unwrap_or(&mut table.elf);
        if !has_section(elf, ".debug_line") {
            return None;
        }
        let order = if elf.ehdr.endianness.is_little() { RunTimeEndian::Little } else { RunTimeEndian::Big };
        let load = |id| section(elf, id).map(|bytes| EndianRcSlice::new(bytes.into(), order)).ok_or(());
        addr2line::Context::from_dwarf(gimli::Dwarf::load(load).ok()?).ok().map(Lines)
    }

    /// The line of the code at `address`. For inlined code, that is the line in the inlined function.
    pub(super) fn at(&self, address: u64) -> Option<String> {
        let place = self.0.find_location(address).ok()??;
        Some(format!("{}:{}", place.file?, place.line?))
    }
}
