//! The end of a top-down table: the bottleneck in words, and the commands to run next.

use std::ffi::{OsStr, OsString};

use super::tree::describe_path;
use crate::base::text::{is_unprintable, printable};
use crate::measure::next_steps::{self, CodeFinder, Deeper};
use crate::measure::rows::tree::{Tree, by_place};
use crate::measure::run::Summary;

/// How `evc stat` was called, as far as the next commands must repeat it.
#[derive(Clone, Debug, Default)]
pub struct Invocation {
    /// The words that start evc, such as `sudo` and `./evc`.
    pub program: Vec<OsString>,
    /// The options of `stat`, without those for the top-down level.
    pub stat_options: Vec<OsString>,
    /// The options that make `record` measure the same target.
    pub record_options: Vec<OsString>,
    /// The shell command that must run before the measured one.
    pub preparation: Option<String>,
    /// The measured command, if there is one.
    pub command: Vec<OsString>,
    /// Whether `--no-multiplex` may be added to the options.
    pub allows_passes: bool,
    /// Whether the command failed, as it then will under `record`.
    pub has_failed: bool,
}

/// `word` as a POSIX shell reads it back. Bytes that a terminal must not see are left to `printf`.
pub(crate) fn shell_word(word: &OsStr) -> String {
    let plain = word.to_str().filter(|text| !text.contains(is_unprintable));
    if let Some(quoted) = plain.and_then(|text| shlex::try_quote(text).ok()) {
        return quoted.into_owned();
    }
    let escape = |&byte: &u8| match byte {
        b' '..=b'~' if !b"%\\'-!".contains(&byte) => char::from(byte).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"$(printf '{}')\"", word.as_encoded_bytes().iter().map(escape).collect::<String>())
}

impl Invocation {
    fn line(&self, subcommand: &str, options: &[OsString], command: &[OsString]) -> String {
        let mut words = Vec::from_iter(self.program.iter().map(OsString::as_os_str));
        words.push(subcommand.as_ref());
        words.extend(options.iter().map(OsString::as_os_str));
        if !command.is_empty() {
            words.push("--".as_ref());
        }
        words.extend(command.iter().map(OsString::as_os_str));
        Vec::from_iter(words.into_iter().map(shell_word)).join(" ")
    }

    fn stat(&self, deeper: Deeper) -> String {
        let mut options = self.stat_options.clone();
        options.extend(["--td-level".into(), deeper.level.to_string().into()]);
        options.extend(deeper.group.into_iter().flat_map(|group| ["-M".into(), group.into()]));
        if deeper.needs_passes {
            options.push("--no-multiplex".into());
        }
        self.line("stat", &options, &self.command)
    }

    fn record_and_report(&self, finder: CodeFinder) -> String {
        let mut options: Vec<OsString> = match finder {
            // The vendor's periods suit long runs, and may give a short one no sample at all.
            CodeFinder::Events(expression) => {
                vec!["-e".into(), expression.into(), "-F".into(), "4000".into()]
            }
            CodeFinder::Metric(name) => vec!["-M".into(), name.into()],
            CodeFinder::Topdown => vec!["--topdown".into()],
            CodeFinder::Cycles => Vec::new(),
        };
        options.extend_from_slice(&self.record_options);
        let preparation =
            self.preparation.as_ref().map(|line| format!("sh -c {} && ", shell_word(line.as_ref())));
        let (record, report) = (self.line("record", &options, &self.command), self.line("report", &[], &[]));
        format!(
            "{}{record}{} {report}",
            preparation.unwrap_or_default(),
            if self.has_failed { ";" } else { " &&" }
        )
    }

    /// The lines that follow the table of `summary`. They are empty unless it has top-down values.
    pub fn conclusion(&self, summary: &Summary) -> String {
        let Some((list, topdown)) =
            summary.rows.metrics.as_ref().and_then(|list| Some((list, list.topdown()?)))
        else {
            return String::new();
        };
        let rows = Vec::from_iter(&summary.rows.values);
        let has_values = |tree: &Tree<'_>| tree.rows().any(|row| row.value().is_some());
        let main_tree = |rows| Tree::for_each_core_type(topdown, rows).into_iter().find(has_values);
        let trees = Vec::from_iter(by_place(&rows).filter_map(main_tree));
        let Some((tree, alike)) = commonest(&trees) else { return String::new() };

        let core = tree.core_type.map(|core| format!(" on {core}")).unwrap_or_default();
        let mut lines = match by_place(&rows).count() {
            1 => in_words(tree, &core, describe_path(tree, &tree.path)),
            all => in_words(tree, &format!("{core}, in {alike} of {all} rows"), path_names(tree).join(" > ")),
        };
        match next_steps::deeper(tree, topdown) {
            Some(deeper) if deeper.needs_passes && !self.allows_passes => {
                lines.push(" To go deeper, measure for longer: some events never got a counter.".into())
            }
            Some(deeper) => lines.extend([" To go deeper:".into(), format!("   {}", self.stat(deeper))]),
            None => lines.push(format!(" No deeper level has more to show{core}.")),
        }
        let finder = next_steps::code_finder(tree, list.events().machine());
        lines.extend([" To find the code:".into(), format!("   {}", self.record_and_report(finder))]);
        lines.iter().map(|line| printable(line).into_owned() + "\n").collect::<String>() + "\n"
    }
}

fn path_names<'a>(tree: &Tree<'a>) -> Vec<&'a str> {
    tree.path.iter().map(|&node| tree.nodes[node].name).collect()
}

/// The first of the trees with the commonest bottleneck, and how many have that one.
fn commonest<'t, 'a>(trees: &'t [Tree<'a>]) -> Option<(&'t Tree<'a>, usize)> {
    let verdicts =
        Vec::from_iter(trees.iter().map(|tree| (tree.core_type, path_names(tree), tree.doubted.is_some())));
    let counts = verdicts.iter().map(|own| verdicts.iter().filter(|&other| other == own).count());
    trees.iter().zip(counts).rev().max_by_key(|&(tree, count)| (!tree.path.is_empty(), count))
}

/// `place` says where the tree is from, and `path` how it leads to its bottleneck.
fn in_words(tree: &Tree<'_>, place: &str, path: String) -> Vec<String> {
    let doubt = tree.doubted.map(|node| format!("the share of {} is implausible", tree.nodes[node].name));
    let rows = Vec::from_iter(tree.path.iter().filter_map(|&node| tree.nodes[node].row));
    let Some(last) = rows.last() else {
        let reason = if tree.lacks_values_below(None) {
            "some shares of level 1 have no value"
        } else {
            "no share stands out"
        };
        return vec![format!(" No bottleneck can be named{place}: {}.", doubt.as_deref().unwrap_or(reason))];
    };
    let subject = if tree.has_thresholds() { "Bottleneck" } else { "Largest loss" };
    let mut lines = vec![format!(" {subject}{place}: {path}")];
    // Few nodes below level 3 have a meaning of their own, and take that of their nearest ancestor.
    if let Some((row, meaning)) = rows.iter().rev().find_map(|row| Some((row, row.metric().meaning()?))) {
        let owner = if row.index == last.index {
            String::new()
        } else {
            format!("It is part of {}: ", row.metric().name())
        };
        lines.push(format!("   {owner}{}", meaning.text));
        lines.push(format!("   What usually helps: {}", meaning.advice));
    }
    lines.extend(doubt.map(|doubt| format!("   Below it, {doubt}.")));
    lines
}
