//! What perf's option parser takes besides: `--no-FLAG` for any flag, and `--no-pager` before the command.

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};

use crate::Command;

/// A second try after `error`, so that an ordinary start does not pay for twice the options.
pub fn parse_as_perf_does(error: &clap::Error) -> Option<Command> {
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
    Command::from_arg_matches(&evc.try_get_matches().ok()?).ok()
}

fn negations(command: &clap::Command) -> Vec<Arg> {
    let names = |option: &Arg| -> Vec<String> {
        option
            .get_long()
            .into_iter()
            .chain(option.get_all_aliases().unwrap_or_default())
            .map(str::to_owned)
            .collect()
    };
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
