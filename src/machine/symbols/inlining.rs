//! Reads from DWARF whether any call of a function was inlined.
//!
//! Each inlined call refers to an entry that describes the function: its origin. The function's own code refers to the
//! same origin within one unit. Other units have origins of their own, which are known by the function's name.

use std::collections::HashSet;

use elf::abi;
use elf::endian::EndianParse;
use gimli::{AttributeValue, DebugInfoOffset, EndianSlice, RunTimeEndian, SectionId};

use super::lookup::{Function, stem};
use super::table::{ElfFile, SymbolTable};

type Bytes<'a> = EndianSlice<'a, RunTimeEndian>;
type Unit<'a> = gimli::Unit<Bytes<'a>>;
type Entry<'a> = gimli::DebuggingInformationEntry<Bytes<'a>>;

/// The position of an entry.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reference {
    Here(usize),
    /// In the file that `dwz` makes of what several programs share, which is not read.
    Shared(usize),
}

/// `None` if no debug information covers `function`, or that information cannot be read.
pub(super) fn is_inlined(table: &mut SymbolTable, function: &Function) -> Option<bool> {
    let elf = table.debug_file.as_mut().unwrap_or(&mut table.elf);
    let byte_order = if elf.ehdr.endianness.is_little() { RunTimeEndian::Little } else { RunTimeEndian::Big };
    let sections = gimli::DwarfSections::load(|id| section(elf, id).ok_or(())).ok()?;
    let dwarf = sections.borrow(|bytes| EndianSlice::new(bytes, byte_order));
    let (mut headers, mut units) = (dwarf.units(), Vec::new());
    while let Some(header) = headers.next().ok()? {
        units.push(dwarf.unit(header).ok()?);
    }
    DebugInfo { dwarf, units }.is_inlined(function).ok()?
}

/// A section without its compression. It is empty if the file lacks it, or if it is not needed.
pub(super) fn section(elf: &mut ElfFile, id: SectionId) -> Option<Vec<u8>> {
    use SectionId::{DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro};
    let header = elf.section_header_by_name(id.name()).ok()?.copied();
    let Some(header) = header.filter(|_| ![DebugLoc, DebugLocLists, DebugMacinfo, DebugMacro].contains(&id))
    else {
        return Some(Vec::new());
    };
    let (bytes, Some(compression)) = elf.section_data(&header).ok()? else {
        return Some(elf.section_data(&header).ok()?.0.to_vec());
    };
    let size = usize::try_from(compression.ch_size).ok()?;
    match compression.ch_type {
        abi::ELFCOMPRESS_ZLIB => miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(bytes, size).ok(),
        #[cfg(feature = "compression")]
        abi::ELFCOMPRESS_ZSTD => zstd::decode_all(bytes).ok(),
        _ => None,
    }
}

struct DebugInfo<'a> {
    dwarf: gimli::Dwarf<Bytes<'a>>,
    /// In the order of their offsets.
    units: Vec<Unit<'a>>,
}

/// An entry, and all those that it refers to for the rest of its description.
#[derive(Default)]
struct Description<'a> {
    entries: Vec<Reference>,
    linkage_name: Option<Bytes<'a>>,
    name: Option<Bytes<'a>>,
}

impl<'a> DebugInfo<'a> {
    fn is_inlined(&self, function: &Function) -> gimli::Result<Option<bool>> {
        let (mut is_covered, mut own_entries, mut origins) = (false, Vec::new(), HashSet::new());
        // The entries of a split unit are in a `.dwo` file, which is not read.
        for unit in self.units.iter().filter(|unit| unit.dwo_id.is_none()) {
            let has_function = covers(self.dwarf.unit_ranges(unit)?, function.address)?;
            is_covered |= has_function;
            let mut entries = unit.entries_raw(None)?;
            while !entries.is_empty() {
                let offset = entries.next_offset();
                let Some(form) = entries.read_abbreviation()? else { continue };
                entries.skip_attributes(form.attributes())?;
                if form.tag() == gimli::DW_TAG_inlined_subroutine {
                    origins.extend(refers_to(unit, &unit.entry(offset)?));
                } else if form.tag() == gimli::DW_TAG_subprogram
                    && has_function
                    && covers(self.dwarf.die_ranges(unit, &unit.entry(offset)?)?, function.address)?
                {
                    own_entries.extend(self.describe(position(unit, offset))?.entries);
                }
            }
        }
        for origin in origins {
            let Description { entries, linkage_name, name } = self.describe(origin)?;
            if linkage_name.or(name).is_some_and(|name| name.slice() == stem(&function.symbol).as_bytes())
                || entries.iter().any(|entry| own_entries.contains(entry))
            {
                return Ok(Some(true));
            }
        }
        Ok(is_covered.then_some(false))
    }

    fn describe(&self, first: Reference) -> gimli::Result<Description<'a>> {
        /// A damaged file may have a cycle.
        const LONGEST_CHAIN: usize = 8;
        let (mut description, mut next) = (Description::default(), Some(first));
        while let Some(reference) = next.take().filter(|_| description.entries.len() < LONGEST_CHAIN) {
            description.entries.push(reference);
            let Some((unit, offset)) = self.locate(reference) else { break };
            let entry = unit.entry(offset)?;
            let text = |attribute| self.dwarf.attr_string(unit, entry.attr_value(attribute)?).ok();
            let linkage_name = text(gimli::DW_AT_linkage_name).or(text(gimli::DW_AT_MIPS_linkage_name));
            description.linkage_name = description.linkage_name.or(linkage_name);
            description.name = description.name.or(text(gimli::DW_AT_name));
            next = refers_to(unit, &entry);
        }
        Ok(description)
    }

    fn locate(&self, reference: Reference) -> Option<(&Unit<'a>, gimli::UnitOffset)> {
        let Reference::Here(at) = reference else { return None };
        let unit =
            &self.units[self.units.partition_point(|unit| unit.header.offset().0 <= at).checked_sub(1)?];
        Some((unit, DebugInfoOffset(at).to_unit_offset(&unit.header)?))
    }
}

fn position(unit: &Unit<'_>, offset: gimli::UnitOffset) -> Reference {
    Reference::Here(unit.header.offset().0.saturating_add(offset.0))
}

/// The origin of `entry`, or else its declaration.
fn refers_to<'a>(unit: &Unit<'a>, entry: &Entry<'a>) -> Option<Reference> {
    match entry.attr_value(gimli::DW_AT_abstract_origin).or(entry.attr_value(gimli::DW_AT_specification))? {
        AttributeValue::UnitRef(offset) => Some(position(unit, offset)),
        AttributeValue::DebugInfoRef(offset) => Some(Reference::Here(offset.0)),
        AttributeValue::DebugInfoRefSup(offset) => Some(Reference::Shared(offset.0)),
        _ => None,
    }
}

fn covers(mut ranges: gimli::RangeIter<Bytes<'_>>, address: u64) -> gimli::Result<bool> {
    while let Some(range) = ranges.next()? {
        // The linker leaves the entries of code that it has discarded at address 0.
        if range.begin != 0 && (range.begin..range.end).contains(&address) {
            return Ok(true);
        }
    }
    Ok(false)
}
