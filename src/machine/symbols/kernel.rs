//! The kernel's symbols, as `/proc/kallsyms` lists them.

#[cfg(feature = "profiles")]
use super::code_map::{CodeMap, Extent};

pub(super) struct KernelSymbol<'a> {
    address: &'a str,
    kind: &'a str,
    pub name: &'a str,
    pub module: Option<&'a str>,
}

impl<'a> KernelSymbol<'a> {
    /// The symbols of `list`, whose lines are `ADDRESS KIND NAME`, with `[MODULE]` behind those of a module.
    pub(super) fn all(list: &'a str) -> impl Iterator<Item = KernelSymbol<'a>> + Clone {
        list.lines().filter_map(|line| {
            let mut words = line.split_ascii_whitespace();
            let (address, kind, name) = (words.next()?, words.next()?, words.next()?);
            Some(KernelSymbol {
                address,
                kind,
                name,
                module: words.next().map(|word| word.trim_matches(['[', ']'])),
            })
        })
    }

    pub(super) fn is_function(&self) -> bool {
        matches!(self.kind, "t" | "T" | "w" | "W")
    }

    /// `None` if the kernel hides addresses from this user.
    fn address(&self) -> Option<u64> {
        u64::from_str_radix(self.address, 16).ok().filter(|&address| address != 0)
    }
}

/// A loaded module.
pub(crate) struct Module {
    pub name: String,
    pub start: u64,
    pub length: u64,
}

impl Module {
    /// One line of `/proc/modules`.
    pub(crate) fn parse(line: &str) -> Option<Module> {
        let [name, length, _, _, _, start, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        let start = u64::from_str_radix(start.trim_start_matches("0x"), 16).ok()?;
        Some(Module { name: name.to_owned(), start, length: length.parse().ok()? })
    }
}

/// The address of the kernel's own symbol `name`.
pub(crate) fn address_in(list: &str, name: &str) -> Option<u64> {
    KernelSymbol::all(list).find(|symbol| symbol.name == name && symbol.module.is_none())?.address()
}

/// The functions of `module`, or else of the kernel itself, by their offsets from `start`. The list has no sizes, so a
/// function ends at the next symbol, or at `length`.
#[cfg(feature = "profiles")]
pub(crate) fn code_map(list: &str, module: Option<&str>, start: u64, length: Option<u64>) -> CodeMap {
    /// These mark the bounds of the code. What lies behind an end, such as a BPF program, is not theirs.
    const MARKS: [&str; 5] = ["_text", "_stext", "_etext", "_sinittext", "_einittext"];
    let (mut functions, mut starts) = (Vec::new(), Vec::new());
    for symbol in KernelSymbol::all(list).filter(|symbol| symbol.module == module) {
        let Some(offset) = symbol.address().and_then(|address| address.checked_sub(start)) else { continue };
        starts.push(offset);
        // Half of a kernel's symbols can be those of the padding before each function.
        if symbol.is_function() && !MARKS.contains(&symbol.name) && !symbol.name.starts_with("__pfx_") {
            let (name, is_global) = (symbol.name.to_owned(), symbol.kind == "T");
            functions.push(Extent { addresses: offset..offset, symbol: name, is_global });
        }
    }
    starts.sort_unstable();
    for Extent { addresses, .. } in &mut functions {
        let next = starts.get(starts.partition_point(|&other| other <= addresses.start));
        addresses.end = next.copied().or(length).unwrap_or(addresses.start);
    }
    CodeMap::new(functions)
}

#[cfg(all(test, feature = "profiles"))]
mod tests {
    #[test]
    fn a_function_ends_at_the_next_symbol_of_its_module() {
        let list = "1000 T _text\n1000 T __start\n1000 t start\n1040 T work\n1080 T _etext\n2000 D data\n\
                    3000 t fill\t[disk]\n3020 t drain\t[disk]\n";
        let name = |module, start, length, offset| {
            let map = super::code_map(list, module, start, length);
            map.function_at(offset).map(|function| map.name(function))
        };
        let in_kernel = [0, 0x3f, 0x40, 0x80, 0x2000].map(|offset| name(None, 0x1000, None, offset));
        assert_eq!(
            in_kernel.each_ref().map(Option::as_deref),
            [Some("start"), Some("start"), Some("work"), None, None]
        );
        let in_module = [0x1f, 0x20, 0x40].map(|offset| name(Some("disk"), 0x3000, Some(0x40), offset));
        assert_eq!(in_module.each_ref().map(Option::as_deref), [Some("fill"), Some("drain"), None]);
    }
}
