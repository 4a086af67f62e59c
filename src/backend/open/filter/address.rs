//! Turns perf's address filters, which may name functions, into the kernel's, which have only numbers.
//!
//! ```text
//! filter main @ ./prog, tracestop first / last @ ./prog   →   filter 0x1139/0x2b@/home/me/prog,tracestop …
//! ```

use std::fs;
use std::path::{Path, PathBuf};

use crate::base::diagnostic::words::{either, quote};
use crate::base::diagnostic::{Error, Kind, Result};
use crate::machine::symbols;

const ACTIONS: [&str; 4] = ["filter", "tracestop", "start", "stop"];

/// One filter as it was written. Without a file, its addresses are the kernel's.
struct WrittenFilter<'a> {
    action: &'a str,
    start: &'a str,
    /// A size, or the last function of the range.
    end: Option<&'a str>,
    file: Option<&'a str>,
}

/// A function, a whole file, or an address with a size of 0.
struct Code {
    start: u64,
    size: u64,
}

/// The kernel's form of the filters in `text`.
pub(super) fn resolve(text: &str) -> Result<String> {
    // Several filters of one event arrive as `(a) && (b)`, which is how a tracepoint's are combined.
    let parts = if text.starts_with('(') {
        text.split(" && ").map(|part| part.trim_matches(['(', ')'])).collect()
    } else {
        vec![text]
    };
    let mut filters = Vec::new();
    for part in parts {
        let mut rest = Words(part);
        while !rest.is_at_end() {
            filters.push(rest.filter()?.resolve()?);
        }
    }
    Ok(filters.join(","))
}

fn malformed(message: String) -> Error {
    Error::error(Kind::Term, message).with_help("write an address filter as `filter FUNCTION @ FILE`")
}

/// The text that is yet to be read.
struct Words<'a>(&'a str);

impl<'a> Words<'a> {
    fn is_at_end(&mut self) -> bool {
        self.0 = self.0.trim_start_matches(|c: char| c.is_whitespace() || c == ',');
        self.0.is_empty()
    }

    /// The next word, which ends at a blank or at one of `ends`.
    fn word(&mut self, ends: &str, what: &str) -> Result<&'a str> {
        let text = self.0.trim_start();
        let length = text.find(|c: char| c.is_whitespace() || ends.contains(c)).unwrap_or(text.len());
        self.0 = &text[length..];
        if length == 0 {
            Err(malformed(format!("the address filter lacks {what}")))
        } else {
            Ok(&text[..length])
        }
    }

    /// The word behind `mark`, if that comes next.
    fn after(&mut self, mark: char, ends: &str, what: &str) -> Result<Option<&'a str>> {
        let Some(rest) = self.0.trim_start().strip_prefix(mark) else { return Ok(None) };
        self.0 = rest;
        self.word(ends, what).map(Some)
    }

    /// Reads a `#g` behind a function. It asks for the global symbol of that name, which is preferred anyway.
    fn skip_choice(&mut self) -> Result<()> {
        match self.after('#', ",/@", "a choice behind `#`")? {
            None | Some("0" | "g" | "G") => Ok(()),
            Some(_) => Err(Error::error(
                Kind::Unsupported,
                "evc cannot choose among functions of one name by number",
            )
            .with_help("write the function's offset and size, as in `filter 0x1139/0x2b @ FILE`")),
        }
    }

    fn filter(&mut self) -> Result<WrittenFilter<'a>> {
        let action = self.word(",", "an action")?;
        if !ACTIONS.contains(&action) {
            return Err(malformed(format!("{} is not {}", quote(action), either(ACTIONS.map(quote)))));
        }
        let start = self.word(",/@#", "a function or an address")?;
        self.skip_choice()?;
        let end = self.after('/', ",@#", "a size behind `/`")?;
        self.skip_choice()?;
        Ok(WrittenFilter { action, start, end, file: self.after('@', ",", "a file behind `@`")? })
    }
}

impl WrittenFilter<'_> {
    fn resolve(&self) -> Result<String> {
        let file = self.file.map(absolute).transpose()?;
        let place = file.as_ref().map(|file| format!("@{}", file.display())).unwrap_or_default();
        let (action, first) = (self.action, find(self.start, file.as_deref())?);
        let size = match self.end.map(|end| (end, number(end))) {
            None if ["start", "stop"].contains(&action) => {
                return Ok(format!("{action} {:#x}{place}", first.start));
            }
            None => first.size,
            Some((_, Some(size))) => size,
            Some((end, None)) => {
                let last = find(end, file.as_deref())?;
                let distance = last.start.checked_sub(first.start);
                let misplaced = || malformed(format!("{} lies before {}", quote(end), quote(self.start)));
                distance.ok_or_else(misplaced)?.saturating_add(last.size)
            }
        };
        if size == 0 {
            return Err(Error::error(Kind::Term, format!("the range at {} has no size", quote(self.start)))
                .with_help(format!("give one, as in `{action} {} / 0x100`", self.start)));
        }
        Ok(format!("{action} {:#x}/{size:#x}{place}", first.start))
    }
}

fn absolute(file: &str) -> Result<PathBuf> {
    fs::canonicalize(file).map_err(|cause| {
        Error::error(Kind::File, format!("cannot find {}: {cause}", quote(file))).caused_by(&cause)
    })
}

/// A number as C writes it.
fn number(word: &str) -> Option<u64> {
    match word.strip_prefix("0x").or(word.strip_prefix("0X")) {
        Some(digits) => u64::from_str_radix(digits, 16).ok(),
        None => u64::from_str_radix(word, if word.starts_with('0') { 8 } else { 10 }).ok(),
    }
}

fn find(word: &str, file: Option<&Path>) -> Result<Code> {
    match (number(word), file) {
        (Some(start), _) => Ok(Code { start, size: 0 }),
        (None, Some(file)) if word == "*" => {
            Ok(Code { start: 0, size: fs::metadata(file).map_or(0, |found| found.len()) })
        }
        (None, Some(file)) => symbols::function_in(file, word)
            .map(|function| Code { start: function.offset, size: function.size }),
        (None, None) => kernel_function(word),
    }
}

/// kallsyms has no sizes, so a function ends where the next symbol starts.
fn kernel_function(name: &str) -> Result<Code> {
    symbols::require_kernel_function(name)
        .map_err(|error| error.with_help("for a program's function, add `@ FILE`"))?;
    let list = fs::read_to_string("/proc/kallsyms").unwrap_or_default();
    let symbols = list.lines().filter_map(|line| {
        let mut words = line.split_whitespace();
        Some((u64::from_str_radix(words.next()?, 16).ok()?, words.nth(1)?))
    });
    let Some((start @ 1.., _)) = symbols.clone().find(|&(_, symbol)| symbol == name) else {
        let message = "the kernel's addresses are hidden from this user (kernel.kptr_restrict)";
        return Err(Error::error(Kind::Permission, message));
    };
    let next = symbols.map(|(address, _)| address).filter(|&address| address > start).min();
    Ok(Code { start, size: next.map_or(0, |next| next - start) })
}

#[cfg(test)]
mod tests {
    use super::resolve;

    #[test]
    fn numbers_and_separators_are_as_in_perf() {
        assert_eq!(
            resolve("filter 0x10 / 32, start 010 stop 9").unwrap(),
            "filter 0x10/0x20,start 0x8,stop 0x9"
        );
        assert_eq!(resolve("((start 1) && (stop 2)) && (start 3)").unwrap(), "start 0x1,stop 0x2,start 0x3");
        assert_eq!(resolve("tracestop 1/2@/dev/../dev/null").unwrap(), "tracestop 0x1/0x2@/dev/null");
    }

    #[test]
    fn a_mistake_is_named() {
        for (text, cause) in [
            ("main", "`main` is not `filter`"),
            ("filter", "lacks a function"),
            ("filter 0x10", "has no size"),
            ("filter 1/2 @", "lacks a file"),
            ("filter main @ /no/such", "cannot find"),
            ("filter main #2 @ /", "by number"),
        ] {
            let error = resolve(text).unwrap_err();
            assert!(error.message().contains(cause), "{text}: {error}");
        }
    }
}
