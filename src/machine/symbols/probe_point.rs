//! Decides where in a file a uprobe goes, and reads from the file what such a probe would miss or break.

use std::os::unix::fs::FileExt;

use elf::abi;

use super::go;
use super::lookup::{Function, Namesake};
use super::program::Program;
use super::table::{SymbolTable, has_section};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};

/// A program that has or imports one of these has code that unwinds the stack.
const UNWINDERS: [&str; 4] =
    ["__cxa_throw", "__gxx_personality_v0", "_Unwind_RaiseException", "rust_eh_personality"];

/// A place in a program, as the user named it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct NamedPoint {
    pub symbol: Option<String>,
    /// Bytes into the function, or without a symbol into the file.
    pub offset: u64,
}

/// A uprobe's place in one file.
pub(crate) struct ProbePoint {
    pub offset: u64,
    /// Whether the instruction there may run several times for one call, as the first of a Go function does.
    pub may_run_again: bool,
    /// `None` only for a bare offset in a file that is not ELF.
    table: Option<SymbolTable>,
    function: Option<Function>,
}

impl NamedPoint {
    pub(crate) fn find(&self, program: &Program, is_return: bool) -> Result<ProbePoint> {
        let (mut table, function) = match &self.symbol {
            Some(name) => {
                let table = SymbolTable::read(program)?;
                let function = table.function(name)?;
                self.require_inside(&function, name)?;
                (Some(table), Some(function))
            }
            None => (SymbolTable::read(program).ok(), None),
        };
        // A Go function's name has its package in it. The C functions of a Go program run on stacks that never move.
        let is_go =
            function.as_ref().is_none_or(|function| super::lookup::stem(&function.symbol).contains('.'))
                && table.as_mut().is_some_and(is_go_program);
        if is_go && is_return {
            return Err(Error::error(
                Kind::Term,
                format!("a return probe would kill the Go program {}", program.shown()),
            )
            .with_help("Go moves its stacks, and aborts at the return address that the probe leaves there")
            .with_help("drop `retprobe`, and count the calls"));
        }
        let body = match (&table, &function) {
            (Some(table), Some(function)) if is_go && self.offset == 0 => go_body(program, table, function),
            _ => Some(self.offset),
        };
        let start = function.as_ref().map_or(0, |function| function.offset);
        Ok(ProbePoint {
            offset: start.saturating_add(body.unwrap_or(0)),
            may_run_again: body.is_none(),
            table,
            function,
        })
    }

    fn require_inside(&self, function: &Function, name: &str) -> Result<()> {
        if function.size == 0 || self.offset < function.size {
            return Ok(());
        }
        let message = format!(
            "offset {} is past the end of {}, which has {} bytes",
            self.offset,
            quote(name),
            function.size
        );
        Err(Error::error(Kind::Term, message))
    }
}

fn is_go_program(table: &mut SymbolTable) -> bool {
    [".go.buildinfo", ".note.go.buildid", ".gopclntab"].iter().any(|name| has_section(&mut table.elf, name))
}

fn go_body(program: &Program, table: &SymbolTable, function: &Function) -> Option<u64> {
    const LARGEST_FUNCTION: u64 = 1 << 24;
    if table.elf.ehdr.e_machine != abi::EM_X86_64 || function.size > LARGEST_FUNCTION {
        return None;
    }
    let mut code = vec![0; function.size as usize];
    program.file.read_exact_at(&mut code, function.offset).ok()?;
    go::body_on_x86_64(&code)
}

impl ProbePoint {
    pub(crate) fn namesakes(&self) -> &[Namesake] {
        self.function.as_ref().map_or(&[], |function| &function.namesakes)
    }

    /// Whether some calls of the function were inlined. `None` if no debug information tells. This reads all of it.
    pub(crate) fn is_inlined(&mut self) -> Option<bool> {
        match (&mut self.table, &self.function) {
            #[cfg(feature = "symbols")]
            (Some(table), Some(function)) => super::inlining::is_inlined(table, function),
            // An offset names an instruction, and not a function.
            (_, None) => Some(false),
            _ => None,
        }
    }

    /// Whether a C++ exception or a Rust panic may pass through the function.
    pub(crate) fn may_be_unwound(&self) -> bool {
        let mut symbols = self.table.iter().flat_map(|table| &table.symbols);
        self.function.as_ref().is_some_and(|function| function.symbol.starts_with("_Z"))
            || symbols.any(|named| UNWINDERS.contains(&named.name.as_str()))
    }
}
