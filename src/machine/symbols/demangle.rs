//! The names that the symbols of C++ and Rust have in the source.

use cpp_demangle::DemangleOptions;

/// The name of a mangled symbol.
pub(super) struct SourceName {
    /// As in `shop::Cart<int>::add(int) const`.
    pub full: String,
    /// As in `shop::Cart<int>::add`.
    pub without_parameters: String,
}

impl SourceName {
    /// `None` if `symbol` is not mangled.
    pub(super) fn of(symbol: &str) -> Option<SourceName> {
        if !symbol.starts_with("_Z") && !symbol.starts_with("_R") {
            return None;
        }
        // Rust's older mangling is valid C++ too, but ends in a hash that the source does not have.
        if let Ok(name) = rustc_demangle::try_demangle(symbol) {
            let full = format!("{name:#}");
            return Some(SourceName { without_parameters: full.clone(), full });
        }
        let (name, options) =
            (cpp_demangle::Symbol::new(symbol).ok()?, DemangleOptions::new().no_return_type());
        Some(SourceName {
            full: name.demangle_with_options(&options).ok()?,
            without_parameters: name.demangle_with_options(&options.no_params()).ok()?,
        })
    }

    /// As in `shop::Cart::add`.
    pub(super) fn short(&self) -> String {
        shortened(&self.without_parameters)
    }
}

/// `name` without type arguments, ABI tags and anonymous namespaces. Rust's `<Cart as Display>::fmt` becomes `Cart::fmt`.
fn shortened(name: &str) -> String {
    let name = name.replace("(anonymous namespace)::", "").replace("[abi:cxx11]", "");
    // The brackets of `operator<` and `operator->` enclose nothing.
    let is_operator = |&at: &usize| name[at + "operator".len()..].starts_with(['<', '>', '-']);
    let operator = name.rfind("operator").filter(is_operator).unwrap_or(name.len());
    let (path, operator) = name.split_at(operator);

    let path = path.replace("->", "").replace("::<", "<");
    let (mut kept, mut depth, mut is_in_self_type) = (String::new(), 0usize, path.starts_with('<'));
    for (at, letter) in path.char_indices() {
        match letter {
            '<' => depth += 1,
            '>' => depth = depth.saturating_sub(1),
            ' ' if depth == 1 && path[at..].starts_with(" as ") => is_in_self_type = false,
            _ if depth == 0 || depth == 1 && is_in_self_type => kept.push(letter),
            _ => {}
        }
        is_in_self_type &= depth > 0;
    }
    kept + operator
}

/// A name that a user wrote, to be compared with many symbols.
pub(super) struct Typed {
    without_blanks: String,
    /// A word that every symbol of this name contains. Testing for it spares most of the demangling.
    word: String,
}

impl Typed {
    pub(super) fn new(name: &str) -> Typed {
        let short = shortened(name);
        let last = short.split('(').next().and_then(|path| path.rsplit(':').next()).unwrap_or_default();
        let is_spelled_out = !short.contains("operator")
            && last.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
        Typed {
            without_blanks: name.replace(' ', ""),
            word: if is_spelled_out { last.into() } else { String::new() },
        }
    }

    pub(super) fn means(&self, symbol: &str) -> bool {
        let Some(name) = symbol.contains(&self.word).then(|| SourceName::of(symbol)).flatten() else {
            return false;
        };
        [&name.full, &name.without_parameters, &name.short()]
            .iter()
            .any(|spelling| spelling.replace(' ', "") == self.without_blanks)
    }
}

#[cfg(test)]
mod tests {
    use super::shortened;

    #[test]
    fn a_short_name_has_only_the_path() {
        for (long, short) in [
            ("shop::Cart<std::pair<int, int> >::add<long>", "shop::Cart::add"),
            ("(anonymous namespace)::label[abi:cxx11]", "label"),
            ("shop::Cart<int>::operator<<", "shop::Cart::operator<<"),
            ("<shop::Cart>::add", "shop::Cart::add"),
            ("<shop::Cart<T> as core::convert::From<u8>>::from", "shop::Cart::from"),
            ("shop::apply::<fn(u8) -> u8>", "shop::apply"),
        ] {
            assert_eq!(shortened(long), short);
        }
    }
}
