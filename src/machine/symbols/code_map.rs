//! Finds the function and the source line at an address of a program or of the kernel.

use std::cmp::Reverse;
use std::ops::Range;

use elf::abi;
use elf::segment::ProgramHeader;

use super::demangle::SourceName;
use super::lines::Lines;
use super::program::Program;
use super::table::{NamedSymbol, SymbolTable};
use crate::base::diagnostic::Result;

/// The code of one function.
pub(super) struct Extent {
    pub addresses: Range<u64>,
    pub symbol: String,
    pub is_global: bool,
}

/// The functions of one file. An offset is from the start of the file, or of the kernel's or a module's code.
pub(crate) struct CodeMap {
    /// Sorted by address, with one for each start.
    functions: Vec<Extent>,
    /// The start of each of `functions`, packed for the search.
    starts: Vec<u64>,
    /// The parts of a program that are loaded. The kernel has none, and its offsets are its addresses.
    segments: Option<Vec<ProgramHeader>>,
    lines: Option<Lines>,
}

/// How much of a program to read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Detail {
    Functions,
    Lines,
}

impl CodeMap {
    /// Of several names for one function, this keeps the one that callers are likeliest to write.
    pub(super) fn new(mut functions: Vec<Extent>) -> CodeMap {
        let underscores = |name: &str| name.len() - name.trim_start_matches('_').len();
        let rank = |own: &Extent| (underscores(&own.symbol), Reverse(own.is_global), own.symbol.len());
        functions
            .sort_by(|a, b| a.addresses.start.cmp(&b.addresses.start).then_with(|| rank(a).cmp(&rank(b))));
        functions.dedup_by_key(|function| function.addresses.start);
        let starts = functions.iter().map(|function| function.addresses.start).collect();
        CodeMap { functions, starts, segments: None, lines: None }
    }

    pub(crate) fn of_program(program: &Program, detail: Detail) -> Result<CodeMap> {
        let mut table = SymbolTable::read(program)?;
        // The lowest bit stands for the Thumb instruction set.
        let mask = if table.elf.ehdr.e_machine == abi::EM_ARM { !1 } else { !0 };
        // A symbol without a size gets no addresses: the code behind it may be of a function that was stripped.
        let has_code = |named: &NamedSymbol| named.is_function() && named.symbol.st_size > 0;
        let extent = |NamedSymbol { name, symbol, is_current, .. }| {
            let start = symbol.st_value & mask;
            Extent {
                addresses: start..start.saturating_add(symbol.st_size),
                symbol: name,
                is_global: is_current,
            }
        };
        let mut functions: Vec<Extent> =
            std::mem::take(&mut table.symbols).into_iter().filter(has_code).map(extent).collect();
        for name in [".plt", ".plt.sec", ".plt.got"] {
            if let Ok(Some(stubs)) = table.elf.section_header_by_name(name) {
                let addresses = stubs.sh_addr..stubs.sh_addr.saturating_add(stubs.sh_size);
                functions.push(Extent { addresses, symbol: format!("[{name}]"), is_global: false });
            }
        }
        let segments =
            table.elf.segments().iter().filter(|part| part.p_type == abi::PT_LOAD).copied().collect();
        let lines = if detail == Detail::Lines { Lines::read(&mut table) } else { None };
        Ok(CodeMap { segments: Some(segments), lines, ..CodeMap::new(functions) })
    }

    /// The address that the file's symbols and debug information give to the byte at `offset`.
    fn address(&self, offset: u64) -> Option<u64> {
        let Some(segments) = &self.segments else { return Some(offset) };
        segments.iter().find_map(|part| {
            offset.checked_sub(part.p_offset).filter(|&at| at < part.p_filesz)?.checked_add(part.p_vaddr)
        })
    }

    /// The number of the function at `offset`, for [`name`](Self::name).
    pub(crate) fn function_at(&self, offset: u64) -> Option<usize> {
        let address = self.address(offset)?;
        let last = self.starts.partition_point(|&start| start <= address).checked_sub(1)?;
        self.functions[last].addresses.contains(&address).then_some(last)
    }

    /// The function's name in the source, without its parameters.
    pub(crate) fn name(&self, function: usize) -> String {
        let symbol = &self.functions[function].symbol;
        SourceName::of(symbol).map_or_else(|| symbol.clone(), |name| name.without_parameters)
    }

    /// The name with the parameters, which tell overloads apart.
    pub(crate) fn full_name(&self, function: usize) -> String {
        let symbol = &self.functions[function].symbol;
        SourceName::of(symbol).map_or_else(|| symbol.clone(), |name| name.full)
    }

    /// The source line at `offset`, as `PATH:NUMBER`.
    pub(crate) fn line_at(&self, offset: u64) -> Option<String> {
        self.lines.as_ref()?.at(self.address(offset)?)
    }
}
