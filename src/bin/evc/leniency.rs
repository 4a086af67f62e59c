//! What perf's option parser takes besides: `--no-FLAG` for any flag, `--no-pager` before the command, and an optional
//! value that is attached to its letter.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Args, CommandFactory, FromArgMatches};

use crate::Command;
use crate::record::Record;

/// The arguments, with an `=` before each optional value of `record`, as clap needs it: `-z3` becomes `-z=3`, and
/// `--aux-sample 8192` becomes `--aux-sample=8192`. The arguments of the sampled command stay as they are.
pub fn words() -> Vec<OsString> {
    let mut words: Vec<OsString> = std::env::args_os().collect();
    let mut at =
        words.iter().skip(1).position(|word| word != "--no-pager").map_or(0, |position| position + 1);
    if at == 0 || words[at] != "record" {
        return words;
    }
    let record = Record::augment_args(clap::Command::new("record"));
    at += 1;
    while let Some(word) = words.get(at).map(|word| word.to_string_lossy().into_owned()) {
        let next = words.get(at + 1).and_then(|next| next.to_str());
        if let ("--aux-sample", Some(size)) = (&*word, next.and_then(|next| next.parse::<u32>().ok())) {
            words.splice(at..at + 2, [format!("--aux-sample={size}").into()]);
        } else if word == "--" || !word.starts_with('-') {
            break;
        } else if let Some(long) = word.strip_prefix("--") {
            let is_named = |option: &&Arg| names(option).iter().any(|name| name == long);
            at += usize::from(record.get_arguments().find(is_named).is_some_and(needs_value));
        } else if let Some((option, end)) = first_with_value(&record, &word) {
            match word.split_at(end) {
                (_, "") => at += usize::from(needs_value(option)),
                (letters, value) if !needs_value(option) && !value.starts_with('=') => {
                    words[at] = format!("{letters}={value}").into();
                }
                _ => {}
            }
        }
        at += 1;
    }
    words
}

fn takes_value(option: &Arg) -> bool {
    option.get_action().takes_values() && option.get_num_args().is_none_or(|count| count.takes_values())
}

fn needs_value(option: &Arg) -> bool {
    takes_value(option) && !option.is_require_equals_set()
}

/// The first option in a word such as `-gz3` that takes a value, and where its letter ends.
fn first_with_value<'a>(command: &'a clap::Command, word: &str) -> Option<(&'a Arg, usize)> {
    word.char_indices().skip(1).find_map(|(at, letter)| {
        let option = command.get_arguments().find(|option| option.get_short() == Some(letter))?;
        takes_value(option).then_some((option, at + letter.len_utf8()))
    })
}

fn names(option: &Arg) -> Vec<String> {
    option
        .get_long()
        .into_iter()
        .chain(option.get_all_aliases().unwrap_or_default())
        .map(str::to_owned)
        .collect()
}

/// A second try after `error`, so that an ordinary start does not pay for twice the options.
pub fn parse_as_perf_does(words: &[OsString], error: &clap::Error) -> Option<Command> {
    if error.kind() != ErrorKind::UnknownArgument {
        return None;
    }
    let mut evc = Command::command().arg(Arg::new("no-pager").long("no-pager").action(ArgAction::SetTrue));
    // The commands get their options only now.
    let mut built = evc.clone();
    built.build();
    for name in ["stat", "record"] {
        let negations = negations(built.find_subcommand(name)?);
        evc = evc.mut_subcommand(name, |command| command.args(negations));
    }
    Command::from_arg_matches(&evc.try_get_matches_from(words).ok()?).ok()
}

fn negations(command: &clap::Command) -> Vec<Arg> {
    let taken: Vec<String> = command.get_arguments().flat_map(names).collect();
    let negation = |flag: &Arg| {
        let opposite = format!("no-{}", flag.get_long()?);
        let opposite: &'static str = Some(opposite).filter(|opposite| !taken.contains(opposite))?.leak();
        Some(Arg::new(opposite).long(opposite).action(ArgAction::SetTrue).overrides_with(flag.get_id()))
    };
    let flags = command
        .get_arguments()
        .filter(|flag| matches!(flag.get_action(), ArgAction::SetTrue | ArgAction::Count));
    flags
        .filter(|flag| !flag.get_long().is_some_and(|long| long.starts_with("no-")))
        .filter_map(negation)
        .collect()
}
