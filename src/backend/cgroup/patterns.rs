//! The argument of perf's `--for-each-cgroup`: names, or POSIX basic regular expressions.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use regex_lite::Regex;

use super::{Finder, tree};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};

/// Where people look for cgroups, even if the hierarchy that perf events use is mounted below it.
const USUAL_MOUNT: &str = "/sys/fs/cgroup";
const HELP: &str = r"paths have no leading slash, and `|`, `+`, `?` and brackets need a backslash: `^a\|^b`";

/// One item of the list.
pub(crate) struct CgroupPattern {
    written: String,
    matcher: Matcher,
}

enum Matcher {
    /// A path below the mount point, which is empty for the root.
    Name(PathBuf),
    Expression(Regex),
}

/// `item` without the mount point, if it starts with that.
fn below_mount<'a>(item: &'a [u8], mount: &Path) -> Option<&'a [u8]> {
    let strip = |prefix: &[u8]| match item.strip_prefix(prefix)? {
        [] => Some(&item[..0]),
        rest => rest.strip_prefix(b"/"),
    };
    strip(mount.as_os_str().as_bytes()).or_else(|| strip(USUAL_MOUNT.as_bytes()))
}

impl CgroupPattern {
    /// The items of the comma-separated `list`. As in perf, all are expressions if the list has any of `{}[]()|*+?^$`.
    pub(crate) fn parse_list(list: &OsStr, mount: &Path) -> Result<Vec<CgroupPattern>> {
        let has_expressions = list.as_bytes().iter().any(|byte| b"{}[]()|*+?^$".contains(byte));
        let parse = |item: &[u8]| {
            let written = String::from_utf8_lossy(item).into_owned();
            let matcher = match has_expressions {
                true => Matcher::expression(item, mount)?,
                false => Matcher::name(item, mount),
            };
            Ok(CgroupPattern { written, matcher })
        };
        list.as_bytes().split(|&byte| byte == b',').map(parse).collect()
    }

    /// Whether it chooses the cgroup at `path` below the mount point.
    pub(crate) fn matches(&self, path: &Path) -> bool {
        match &self.matcher {
            Matcher::Name(name) => name == path,
            Matcher::Expression(expression) => expression.is_match(&path.to_string_lossy()),
        }
    }

    pub(crate) fn never_matched(&self) -> Diagnostic {
        Diagnostic::warning(Kind::Target, format!("no cgroup matched {}", quote(&self.written)))
            .with_help(HELP)
    }
}

impl Matcher {
    fn name(item: &[u8], mount: &Path) -> Matcher {
        let path = Path::new(OsStr::from_bytes(below_mount(item, mount).unwrap_or(item)));
        Matcher::Name(path.strip_prefix("/").unwrap_or(path).components().collect())
    }

    fn expression(item: &[u8], mount: &Path) -> Result<Matcher> {
        let extended = |basic: &[u8]| from_basic(&String::from_utf8_lossy(basic));
        let text = match below_mount(item.strip_prefix(b"^").unwrap_or(item), mount) {
            _ if item.is_empty() => "^$".into(),
            Some([]) => "^$".into(),
            Some(rest) => format!("^{}", extended(rest)),
            None => extended(item),
        };
        Regex::new(&text).map(Matcher::Expression).map_err(|error| {
            let item = quote(&String::from_utf8_lossy(item));
            Error::error(Kind::Syntax, format!("{item} is not a regular expression: {error}"))
        })
    }
}

/// What the cgroup at `path` below the mount point is called in a target and in its rows.
pub(crate) fn name_of(path: &Path) -> &Path {
    if path.as_os_str().is_empty() { Path::new("/") } else { path }
}

/// The cgroups that a list chooses at one moment.
pub(crate) struct Expansion {
    /// Each once, in the order of the list. A plain name is among them even if it does not exist.
    pub names: Vec<PathBuf>,
    /// A warning for each expression that matches nothing.
    pub notes: Vec<Diagnostic>,
}

pub(crate) fn expand(list: &OsStr) -> Result<Expansion> {
    let mount = Finder::default().root()?.to_owned();
    let (mut all, mut names, mut notes) = (None, Vec::new(), Vec::new());
    for pattern in CgroupPattern::parse_list(list, &mount)? {
        let known = names.len();
        match &pattern.matcher {
            Matcher::Name(name) => names.push(name.clone()),
            Matcher::Expression(_) => {
                let all: &mut Vec<PathBuf> = all.get_or_insert_with(|| tree::all_cgroups(&mount));
                names.extend(all.iter().filter(|path| pattern.matches(path)).cloned());
            }
        }
        if names.len() == known {
            notes.push(pattern.never_matched());
        }
    }
    if names.is_empty() {
        let message = format!("no cgroup matches {}", quote(&list.to_string_lossy()));
        return Err(Error::error(Kind::Target, message).with_help(HELP));
    }
    let mut seen = HashSet::new();
    let distinct = names.iter().filter(|name| seen.insert(*name));
    Ok(Expansion { names: distinct.map(|name| name_of(name).to_owned()).collect(), notes })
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

    #[test]
    fn a_pattern_may_start_with_the_mount_point_and_a_name_need_not_be_utf_8() {
        let chooses = |list: &[u8], path: &[u8]| {
            let patterns =
                CgroupPattern::parse_list(OsStr::from_bytes(list), Path::new("/sys/fs/cgroup/unified"))
                    .unwrap();
            patterns[0].matches(Path::new(OsStr::from_bytes(path)))
        };
        assert!(chooses(b"/sys/fs/cgroup/unified/a/b/", b"a/b") && chooses(b"/sys/fs/cgroup/a", b"a"));
        assert!(chooses(b"/sys/fs/cgroup", b"") && chooses(b"/", b"") && !chooses(b"/sys/fs/cgroups", b"s"));
        assert!(chooses(b"^/sys/fs/cgroup/a.*", b"ab") && !chooses(b"/sys/fs/cgroup/a.*", b"ba"));
        assert!(chooses(b"a\xff", b"a\xff") && !chooses(b"a\xff", b"a\xfe") && chooses(b"^a.$", b"a\xfe"));
    }

    /// The answers are those of `grep`.
    #[test]
    fn operators_need_a_backslash() {
        let finds = |basic, name| Regex::new(&from_basic(basic)).unwrap().is_match(name);
        assert!(finds(r"^a\|^c", "c") && !finds("a|c", "c") && finds("a|c", "a|c"));
        assert!(finds(r"^a\+$", "aa") && !finds("a+", "aa") && finds("b$", "a/b"));
        assert!(finds(r"docker-.*\.scope", "docker-1.scope") && !finds(r"r\.s", "r-s"));
    }
}
