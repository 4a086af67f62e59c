//! Expands the argument of perf's `--for-each-cgroup` to cgroups.

use std::path::{Path, PathBuf};

use regex_lite::Regex;

use super::target::Target;
use crate::backend::cgroup::Finder;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::sorting;

impl Target {
    /// [`each_cgroup`](Self::each_cgroup) for a comma-separated list, as perf takes it. If the list has any of
    /// `{}[]()|*+?^$`, each item is a POSIX basic regular expression, searched for in the path of every existing
    /// cgroup. A [`Measurement`](crate::Measurement) does that at the start of each run.
    #[doc(hidden)]
    pub fn each_cgroup_in(list: &str) -> Target {
        let mut target = Target::each_cgroup(Vec::<PathBuf>::new());
        target.cgroup_patterns = Some(list.into());
        target
    }
}

/// The cgroups that `list` names now, each once.
pub(super) fn expand(list: &str) -> Result<Vec<PathBuf>> {
    let names = match list.contains(['{', '}', '[', ']', '(', ')', '|', '*', '+', '?', '^', '$']) {
        true => matching(list)?,
        false => list.split(',').map(|name| name.trim_start_matches('/').to_owned()).collect(),
    };
    let mut seen = std::collections::HashSet::new();
    let distinct = names.iter().filter(|name| seen.insert(name.as_str()));
    Ok(distinct.map(|name| PathBuf::from(if name.is_empty() { "/" } else { name })).collect())
}

fn matching(list: &str) -> Result<Vec<String>> {
    let mut all = Vec::new();
    walk(Finder::default().root()?, String::new(), &mut all);
    let mut names = Vec::new();
    for item in list.split(',') {
        let pattern =
            Regex::new(&if item.is_empty() { "^$".into() } else { from_basic(item) }).map_err(|error| {
                Error::error(Kind::Syntax, format!("{} is not a regular expression: {error}", quote(item)))
            })?;
        names.extend(all.iter().filter(|name| pattern.is_match(name)).cloned());
    }
    if names.is_empty() {
        return Err(Error::error(Kind::Target, format!("no cgroup matches {}", quote(list))).with_help(
            r"paths have no leading slash, and `|`, `+`, `?` and brackets need a backslash: `^a\|^b`",
        ));
    }
    Ok(names)
}

/// Adds `name` and all cgroups below it, parents first. One that has just been removed has none.
fn walk(root: &Path, name: String, all: &mut Vec<String>) {
    let entries = std::fs::read_dir(root.join(&name)).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    let mut children: Vec<String> =
        folders.filter_map(|entry| entry.file_name().into_string().ok()).collect();
    sorting::sort(&mut children);
    let prefix = if name.is_empty() { String::new() } else { format!("{name}/") };
    all.push(name);
    children.into_iter().for_each(|child| walk(root, prefix.clone() + &child, all));
}

/// Converts a basic regular expression to an extended one. In a basic one, `OPERATORS` need a backslash.
fn from_basic(basic: &str) -> String {
    const OPERATORS: &str = "|+?(){}";
    let (mut extended, mut characters) = (String::new(), basic.chars().peekable());
    while let Some(c) = characters.next() {
        match c {
            '\\' => match characters.next_if(|&next| OPERATORS.contains(next)) {
                Some(operator) => extended.push(operator),
                None => extended.extend([c].into_iter().chain(characters.next())),
            },
            _ if OPERATORS.contains(c) || c == '*' && extended.is_empty() => extended.extend(['\\', c]),
            _ => extended.push(c),
        }
    }
    extended
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The answers are those of `grep`.
    #[test]
    fn operators_need_a_backslash() {
        let finds = |basic, name| Regex::new(&from_basic(basic)).unwrap().is_match(name);
        assert!(finds(r"^a\|^c", "c") && !finds("a|c", "c") && finds("a|c", "a|c"));
        assert!(finds(r"^a\+$", "aa") && !finds("a+", "aa") && finds("b$", "a/b"));
        assert!(finds(r"docker-.*\.scope", "docker-1.scope") && !finds(r"r\.s", "r-s"));
    }
}
