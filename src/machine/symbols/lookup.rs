//! Chooses the function that a name means, or says why there is none or more than one.

use elf::abi;

#[cfg(feature = "symbols")]
use super::demangle::{SourceName, Typed};
use super::table::{NamedSymbol, SymbolTable, split_version};
use crate::base::diagnostic::words::{either, nearest, quote};
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::sorting;

/// What compilers append to the name of a function that they have copied, renamed or split.
const SUFFIXES: [&str; 8] =
    [".constprop.", ".isra.", ".lto_priv.", ".llvm.", ".__uniq.", ".specialized.", ".part.", ".cold"];

/// A function's place in its file.
pub(crate) struct Function {
    pub offset: u64,
    /// The size in bytes, or 0 if the symbol has none.
    pub size: u64,
    #[cfg(feature = "symbols")]
    pub(super) address: u64,
    /// The symbol's name, as the linker has it.
    pub(super) symbol: String,
    pub(super) namesakes: Vec<Namesake>,
}

/// Another function that the source calls by the same name: a static one, or a copy that the compiler made.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Namesake {
    pub offset: u64,
    pub symbol: String,
}

/// `symbol` without the suffixes that a compiler has added.
pub(super) fn stem(symbol: &str) -> &str {
    let has_suffix_at = |&at: &usize| SUFFIXES.iter().any(|suffix| symbol[at..].starts_with(suffix));
    symbol.match_indices('.').map(|(at, _)| at).find(has_suffix_at).map_or(symbol, |at| &symbol[..at])
}

fn has_suffix(named: &NamedSymbol, suffix: &str) -> bool {
    named.name[stem(&named.name).len()..].contains(suffix)
}

impl SymbolTable {
    pub(super) fn function(&self, typed: &str) -> Result<Function> {
        let (name, version) = split_version(typed);
        let mut matches = self.called(name);
        if version.is_some() && !matches.is_empty() {
            let all_versions = matches.clone();
            matches.retain(|named| named.version.as_deref() == version);
            if matches.is_empty() {
                return Err(self.no_such_version(typed, &all_versions));
            }
        }
        let meant = most_likely(&matches, name);
        let first = *meant.first().ok_or_else(|| self.missing(name))?;
        refuse_unless_function(first, typed)?;

        let offset = match &self.places(meant.iter().copied())[..] {
            [only] => only.offset,
            [] => {
                let message = format!("{} has no code for {}", self.shown, quote(typed));
                return Err(Error::error(Kind::Term, message).with_help(
                    "name the program that is run, not an object file or a file of debug information",
                ));
            }
            several => return Err(self.ambiguous(typed, several)),
        };
        // An old version is there for old programs, and a cold part is jumped to and never called.
        let others = matches.iter().copied();
        let mut namesakes =
            self.places(others.filter(|named| {
                named.is_function() && named.version.is_none() && !has_suffix(named, ".cold")
            }));
        namesakes.retain(|other| other.offset != offset);
        Ok(Function {
            offset,
            size: first.symbol.st_size,
            #[cfg(feature = "symbols")]
            address: first.symbol.st_value,
            symbol: first.name.clone(),
            namesakes,
        })
    }

    /// The symbols that the linker calls `name`, or else those that the source does; and the compiler's copies of them.
    fn called(&self, name: &str) -> Vec<&NamedSymbol> {
        let defined = self.symbols.iter().filter(|named| !named.symbol.is_undefined());
        let is_linked_so = |named: &&NamedSymbol| {
            named.name.starts_with(name) && (named.name == name || stem(&named.name) == name)
        };
        let found = Vec::from_iter(defined.clone().filter(is_linked_so));
        #[cfg(feature = "symbols")]
        if found.is_empty() {
            let typed = Typed::new(name);
            return defined.filter(|named| typed.means(stem(&named.name))).collect();
        }
        found
    }

    /// One for each place in the file that has one of `symbols`.
    fn places<'a>(&self, symbols: impl Iterator<Item = &'a NamedSymbol>) -> Vec<Namesake> {
        let place = |named: &NamedSymbol| {
            Some(Namesake { offset: self.entry(&named.symbol)?, symbol: named.name.clone() })
        };
        let mut places = sorting::distinct(symbols.filter_map(place));
        places.dedup_by_key(|place| place.offset);
        places
    }

    fn ambiguous(&self, typed: &str, candidates: &[Namesake]) -> Error {
        const SHOWN: usize = 24;
        let message = format!("{} has {} functions called {}", self.shown, candidates.len(), quote(typed));
        let error = Error::error(Kind::Term, message);
        if candidates.iter().all(|candidate| candidate.symbol == typed) {
            let choices =
                either(candidates.iter().map(|candidate| format!("`offset={:#x}`", candidate.offset)));
            return error.with_help(format!("in place of `symbol`, write {choices}"));
        }
        let full_names = Vec::from_iter(candidates.iter().map(|candidate| full_name(&candidate.symbol)));
        let choice = |(candidate, name): (&Namesake, &String)| {
            let is_unique = full_names.iter().filter(|&other| other == name).count() == 1;
            if is_unique && !name.contains('\'') {
                format!("write `symbol='{name}'`")
            } else if candidates.iter().filter(|other| other.symbol == candidate.symbol).count() == 1 {
                format!("write `symbol='{}'` for one {}", candidate.symbol, quote(name))
            } else {
                format!("write `offset={:#x}` in place of `symbol` for one {}", candidate.offset, quote(name))
            }
        };
        let error = candidates.iter().zip(&full_names).take(SHOWN).map(choice).fold(error, Error::with_help);
        if candidates.len() > SHOWN { error.with_help("`nm -C` lists the rest") } else { error }
    }

    fn no_such_version(&self, typed: &str, all_versions: &[&NamedSymbol]) -> Error {
        let spelling = |named: &&NamedSymbol| match &named.version {
            Some(version) => format!("{}{}{version}", named.name, if named.is_current { "@@" } else { "@" }),
            None => named.name.clone(),
        };
        Error::error(Kind::UnknownEvent, format!("{} has no function {}", self.shown, quote(typed)))
            .suggesting(sorting::distinct(all_versions.iter().map(spelling)))
    }

    fn missing(&self, name: &str) -> Error {
        let mut imports = self.symbols.iter().filter(|named| named.symbol.is_undefined());
        if imports.any(|named| named.name == name || short_name(&named.name) == name) {
            return Error::error(Kind::UnknownEvent, format!("{} only imports {}", self.shown, quote(name)))
                .with_help("name the library that has it as the `path`; `ldd` lists a program's libraries");
        }
        let functions = self.symbols.iter().filter(|named| named.is_function());
        let names = Vec::from_iter(functions.map(|named| short_name(&named.name)));
        let help = match cfg!(feature = "symbols") {
            true => "it may be inlined, or stripped and without a debug file; `nm -C` lists the names",
            false => {
                "it may be inlined or stripped; `nm` lists the names, and those of C++ and Rust are mangled"
            }
        };
        Error::error(Kind::UnknownEvent, format!("{} has no function {}", self.shown, quote(name)))
            .suggesting(similar(name, names.iter().map(String::as_str).collect()))
            .with_help(help)
    }
}

/// The symbols among `matches` that a call of `name` is most likely to reach.
fn most_likely<'a>(matches: &[&'a NamedSymbol], name: &str) -> Vec<&'a NamedSymbol> {
    let is_original = |named: &&NamedSymbol| named.name == name || stem(&named.name) == named.name;
    let originals = Vec::from_iter(matches.iter().copied().filter(is_original));
    if originals.is_empty() {
        let is_whole = |named: &&NamedSymbol| !has_suffix(named, ".part.") && !has_suffix(named, ".cold");
        return matches.iter().copied().filter(is_whole).collect();
    }
    let is_hidden = |named: &NamedSymbol| {
        !named.is_current && originals.iter().any(|other| other.is_current && other.name == named.name)
    };
    originals.iter().copied().filter(|named| !is_hidden(named)).collect()
}

/// The name in the source, with all that tells overloads apart. A compiler's copy has none of its own.
fn full_name(symbol: &str) -> String {
    #[cfg(feature = "symbols")]
    if let Some(name) = SourceName::of(symbol).filter(|_| stem(symbol) == symbol) {
        return name.full;
    }
    symbol.to_owned()
}

/// The name in the source, without parameters or type arguments.
fn short_name(symbol: &str) -> String {
    #[cfg(feature = "symbols")]
    if let Some(name) = SourceName::of(stem(symbol)) {
        return name.short();
    }
    symbol.to_owned()
}

/// Suggestions for `name`: the same in a namespace or package, or else near misses, or else names that a compiler may
/// have derived from it by a suffix or by mangling.
pub(super) fn similar(name: &str, known: Vec<&str>) -> Vec<String> {
    let known = sorting::distinct(known);
    let those = |is_similar: &dyn Fn(&str) -> bool| {
        Vec::from_iter(known.iter().filter(|other| is_similar(other)).take(3).map(|&other| other.to_owned()))
    };
    let without_parameters = name.split('(').next().unwrap_or(name);
    let mut found = those(&|other| {
        other == without_parameters
            || other.strip_suffix(name).is_some_and(|scope| scope.ends_with([':', '.']))
    });
    if found.is_empty() {
        found = nearest(name, &known);
    }
    if found.is_empty() {
        let (suffixed, mangled) = (format!("{name}."), format!("{}{name}", name.len()));
        found = those(&|other| other.starts_with(&suffixed) || other.contains(&mangled));
    }
    found
}

fn refuse_unless_function(named: &NamedSymbol, typed: &str) -> Result<()> {
    let (problem, help) = match named.symbol.st_symtype() {
        abi::STT_FUNC | abi::STT_NOTYPE => return Ok(()),
        abi::STT_GNU_IFUNC => (
            "only chooses a function for this CPU, once, so a probe on it would not see the calls",
            "name the chosen function, which is in the library's debug file",
        ),
        _ => ("is data, not a function", "watch data with a breakpoint, such as `mem:0x404028:w`"),
    };
    Err(Error::error(Kind::Term, format!("{} {problem}", quote(typed))).with_help(help))
}
