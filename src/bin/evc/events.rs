//! The arguments that give events. Their order matters, as in perf.

use std::path::{Path, PathBuf};

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, ArgMatches, Args, Command, FromArgMatches, ValueHint, value_parser};
use evc::Input;

use crate::input;
use crate::output::Outcome;

#[derive(Clone)]
enum Source {
    Expression(String),
    Pfm(String),
    File(PathBuf),
}

/// One `-e` or the like, with the filters behind it.
struct Given {
    position: usize,
    source: Source,
    filters: Vec<String>,
}

pub struct EventChoice {
    given: Vec<Given>,
    /// The position of a first `-G` that has only one name.
    lone_cgroup: Option<usize>,
}

/// The values of the option `id`, each with its position on the command line.
fn positioned<T: Clone + Send + Sync + 'static>(matches: &ArgMatches, id: &str) -> Vec<(usize, T)> {
    let positions = matches.indices_of(id).into_iter().flatten();
    positions.zip(matches.get_many::<T>(id).into_iter().flatten().cloned()).collect()
}

impl Args for EventChoice {
    fn augment_args(command: Command) -> Command {
        let option =
            |id, value_name, help| Arg::new(id).value_name(value_name).help(help).action(ArgAction::Append);
        command.args([
            option("events", "EVENTS", "Events in perf's syntax; may be repeated")
                .short('e')
                .long("event")
                // perf takes these for `--event`, having no `--events-dir`.
                .aliases(["ev", "eve", "even"]),
            option("pfm_events", "EVENTS", "Events in libpfm4's spelling, such as INST_RETIRED:ANY_P:u")
                .long("pfm-events"),
            option(
                "file",
                "FILE",
                "Read events from a file, or - for standard input: one or more a line, # for comments",
            )
            .short('f')
            .long("file")
            .value_parser(value_parser!(PathBuf))
            .value_hint(ValueHint::FilePath),
            option(
                "filter",
                "FILTER",
                "Count the tracepoints of the option before this only if it is true, such as 'fd == 1'",
            )
            .long("filter"),
        ])
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl FromArgMatches for EventChoice {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let expressions =
            positioned(matches, "events").into_iter().map(|(at, text)| (at, Source::Expression(text)));
        let pfm = positioned(matches, "pfm_events").into_iter().map(|(at, text)| (at, Source::Pfm(text)));
        let files = positioned(matches, "file").into_iter().map(|(at, path)| (at, Source::File(path)));
        let mut given: Vec<Given> = expressions
            .chain(pfm)
            .chain(files)
            .map(|(position, source)| Given { position, source, filters: Vec::new() })
            .collect();
        given.sort_by_key(|given| given.position);
        for (position, filter) in positioned(matches, "filter") {
            let misplaced = || {
                clap::Error::raw(ErrorKind::ArgumentConflict, "--filter goes behind the -e that it is for\n")
            };
            given
                .iter_mut()
                .rfind(|given| given.position < position)
                .ok_or_else(misplaced)?
                .filters
                .push(filter);
        }
        let has_cgroups = matches.ids().any(|id| id == "cgroup");
        let first_names = || matches.get_occurrences::<String>("cgroup")?.next().map(Iterator::count);
        let lone_cgroup =
            (has_cgroups && first_names() == Some(1)).then(|| matches.index_of("cgroup")).flatten();
        Ok(EventChoice { given, lone_cgroup })
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|choice| *self = choice)
    }
}

impl EventChoice {
    pub fn read(&self) -> Outcome<Vec<Input>> {
        self.given.iter().map(Given::read).collect()
    }

    pub fn is_empty(&self) -> bool {
        self.given.is_empty()
    }

    /// How many inputs come before a first `-G` with one name, if others come behind it.
    pub fn inputs_before_lone_cgroup(&self) -> Option<usize> {
        let before = self.given.iter().filter(|given| Some(given.position) < self.lone_cgroup).count();
        (0 < before && before < self.given.len()).then_some(before)
    }
}

impl Given {
    fn read(&self) -> Outcome<Input> {
        let input = match &self.source {
            Source::Expression(text) => Input::from(text),
            Source::Pfm(text) => Input::pfm(text),
            Source::File(path) if path == Path::new("-") => Input::file("standard input", std::io::stdin())?,
            Source::File(path) => Input::file(&path.to_string_lossy(), input::open(path)?)?,
        };
        Ok(self.filters.iter().fold(input, |input, filter| input.filtered(filter)))
    }
}

// For commands whose operands are events. A doc comment here would become their description.
#[derive(Args)]
#[group(required = true, multiple = true, args = ["expressions", "events", "pfm_events", "file"])]
pub struct Events {
    /// Events in perf's syntax, such as '{cycles,instructions}:u'
    #[arg(value_name = "EVENTS")]
    expressions: Vec<String>,
    #[command(flatten)]
    options: EventChoice,
}

impl Events {
    pub fn is_empty(&self) -> bool {
        self.expressions.is_empty() && self.options.is_empty()
    }

    pub fn read(&self) -> Outcome<Vec<Input>> {
        Ok(self.options.read()?.into_iter().chain(self.expressions.iter().map(Input::from)).collect())
    }
}
