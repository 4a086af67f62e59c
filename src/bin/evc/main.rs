//! The `evc` command: arguments, signals and printing. The library does the rest.

mod check;
mod compare;
mod decode;
mod events;
mod explain;
mod input;
mod leniency;
mod list;
mod metrics;
mod output;
mod parse;
mod plan;
mod real_perf;
mod record;
mod report;
mod sampling;
mod signals;
mod stat;
mod switch;
mod target;

use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use clap_mangen::Man;
use evc::for_command::{Form, Page, Persona};
use output::{Failure, Outcome};

/// A compiler for Linux perf's event syntax
#[derive(Parser)]
#[command(name = "evc", version, defer = true, args_override_self = true)]
enum Command {
    /// Show what an expression means: its groups, PMUs, CPUs and attrs
    Parse(parse::Parse),
    /// List what the machine can count
    List(list::List),
    /// Say what a metric, a group or an event means, and what to sample to find the code
    Explain(explain::Explain),
    /// Turn a raw code, or a type and config words, back into terms and names
    Decode(decode::Decode),
    /// Say whether each group can count, before any run
    Check(check::Check),
    /// Show every perf_event_open call for a target, without opening anything
    Plan(Box<plan::Plan>),
    /// Count events, as perf stat does
    Stat(Box<stat::Stat>),
    /// Run commands in turns, and say whether they differ
    Compare(Box<compare::Compare>),
    /// Sample events into a perf.data, as perf record does
    Record(Box<record::Record>),
    /// Show the hottest functions of a perf.data, with their own metrics
    Report(report::Report),
    /// Print the machine as JSON, for --machine to use anywhere
    Snapshot(input::MachineChoice),
    /// Print completions for a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Print the manual page
    Man {
        /// Write it to this folder instead, with a page for each command
        #[arg(long, value_name = "DIR")]
        output: Option<PathBuf>,
    },
}

impl Command {
    fn run(&self, persona: &Persona) -> Outcome {
        let text = match self {
            Command::Parse(parse) => return parse.run(persona),
            Command::List(list) => return list.run(persona),
            Command::Explain(explain) => return explain.run(),
            Command::Decode(decode) => return decode.run(),
            Command::Check(check) => return check.run(persona),
            Command::Plan(plan) => return plan.run(persona),
            Command::Stat(stat) => return stat.run(persona),
            Command::Compare(compare) => return compare.run(persona),
            Command::Record(record) => return record.run(persona),
            Command::Report(report) => return report.run(),
            Command::Snapshot(machine) => {
                let (json, left_out) = machine.load()?.snapshot()?;
                output::report(&left_out);
                json.into_bytes()
            }
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(*shell, &mut Command::command(), "evc", &mut script);
                script
            }
            Command::Man { output: Some(folder) } => {
                let written = std::fs::create_dir_all(folder)
                    .and_then(|()| clap_mangen::generate_to(Command::command(), folder));
                written.map_err(output::file_failure("write to", folder))?;
                Vec::new()
            }
            Command::Man { output: None } => manual_page()?,
        };
        std::io::stdout().write_all(&text)?;
        Ok(ExitCode::SUCCESS)
    }

    /// Whether standard output is a JSON document, even after an error.
    fn prints_json(&self) -> bool {
        match self {
            Command::Parse(parse) => parse.json,
            Command::List(list) => list.json,
            Command::Explain(explain) => explain.json,
            Command::Decode(decode) => decode.json,
            Command::Check(check) => check.json,
            Command::Plan(plan) => plan.json,
            Command::Compare(compare) => compare.json,
            Command::Report(report) => report.json,
            _ => false,
        }
    }
}

/// One page, with a section for each command.
fn manual_page() -> std::io::Result<Vec<u8>> {
    let (mut page, mut evc) = (Vec::new(), Command::command().disable_help_subcommand(true));
    evc.build();
    let whole = Man::new(evc.clone());
    [Man::render_title, Man::render_name_section, Man::render_synopsis_section, Man::render_options_section]
        .into_iter()
        .try_for_each(|render| render(&whole, &mut page))?;
    for command in evc.get_subcommands() {
        let (own, mut text) = (Man::new(command.clone()), Vec::new());
        [Man::render_description_section, Man::render_synopsis_section, Man::render_options_section]
            .into_iter()
            .try_for_each(|render| render(&own, &mut text))?;
        let sections = String::from_utf8_lossy(&text).replace("\n.SH ", "\n.SS ");
        write!(page, ".SH \"EVC {}\"\n{sections}", command.get_name().to_uppercase())?;
    }
    Ok(page)
}

const OWN: &str = "this `perf` is evc, which stands in for `perf stat`, `perf record` and `perf list`";

fn no_such_perf_command(name: &str) -> String {
    format!("error: there is no `perf {name}` here: {OWN}, and no other perf is on PATH")
}

/// What to say if perf was called with no command, or with one that only perf itself has.
fn explain_perf_command(error: &clap::Error) -> Option<String> {
    use clap::error::ErrorKind::{DisplayHelpOnMissingArgumentOrSubcommand, InvalidSubcommand};
    match (error.kind(), std::env::args_os().nth(1)) {
        (DisplayHelpOnMissingArgumentOrSubcommand, None) => {
            Some(format!("usage: perf COMMAND [ARGS]; {OWN}"))
        }
        (InvalidSubcommand, Some(word)) => Some(no_such_perf_command(&word.to_string_lossy())),
        _ => None,
    }
}

/// The error is the exit status, once the help, the version or what is wrong has been printed.
fn arguments(persona: &Persona) -> Result<Command, u8> {
    let first_word = std::env::args_os().nth(1).unwrap_or_default();
    if let Some(version) = persona.version
        && matches!(first_word.to_str(), Some("version" | "--version" | "-v"))
    {
        let _ = writeln!(std::io::stdout(), "{version}");
        return Err(0);
    }
    if persona.knows_perf_commands {
        real_perf::run_if_needed().map_err(|failure| explain(failure, false, persona))?;
    }
    let words = leniency::words();
    let parsed = Command::try_parse_from(&words);
    // Scripts that call `perf report` expect perf's options and layout, which `evc report` does not have.
    if persona.knows_perf_commands && (first_word == "report" || matches!(parsed, Ok(Command::Report(_)))) {
        output::say(no_such_perf_command("report") + "; `evc report` shows a recording's hottest functions");
        return Err(1);
    }
    parsed.or_else(|error| leniency::parse_as_perf_does(&words, &error).ok_or(error)).map_err(|error| {
        if persona.knows_perf_commands
            && let Some(message) = explain_perf_command(&error)
        {
            output::say(message);
            return 1;
        }
        let _ = error.print();
        if error.use_stderr() { persona.statuses.bad_option } else { 0 }
    })
}

/// Keeps standard output a JSON document after an error.
fn write_error(error: &Page<'_>) {
    let _ = output::print(error, Form::Json);
}

/// Says what went wrong, and gives the exit status.
fn explain(failure: Failure, prints_json: bool, persona: &Persona) -> u8 {
    match failure {
        // The reader has what it wanted.
        Failure::Io(_, error) if error.kind() == ErrorKind::BrokenPipe => 0,
        Failure::Io(action, error) => {
            let message = format!("cannot {action}: {error}");
            output::say(format!("error: {message}"));
            if prints_json {
                write_error(&Page::file_error(&message));
            }
            1
        }
        Failure::Usage(message) => {
            output::say(format!("error: {message}"));
            persona.statuses.bad_usage
        }
        Failure::Command(error) => {
            output::report([&error]);
            persona.statuses.of_failed_exec(&error)
        }
        Failure::Evc(error) => {
            output::report([&error]);
            if prints_json {
                write_error(&Page::error(&error));
            }
            persona.statuses.of_error(&error)
        }
    }
}

fn main() -> ExitCode {
    let persona = Persona::of_program(std::env::args_os().next().unwrap_or_default().as_ref());
    match arguments(&persona) {
        Ok(command) => command
            .run(&persona)
            .unwrap_or_else(|failure| explain(failure, command.prints_json(), &persona).into()),
        Err(status) => status.into(),
    }
}
