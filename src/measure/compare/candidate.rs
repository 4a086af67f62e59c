//! One of the commands of a comparison.

use std::ffi::OsString;
use std::process::Command;

use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};

/// A command for a [`Benchmark`](crate::Benchmark) to run.
#[derive(Clone, Debug)]
#[must_use]
pub struct Candidate {
    pub(super) name: String,
    /// The program and its arguments.
    words: Vec<OsString>,
    pub(super) preparation: Option<String>,
}

impl Candidate {
    /// The command `line`, split into words as a shell would, to be run without one.
    ///
    /// # Errors
    /// If it is empty, a quote is not closed, or it has an unquoted operator such as `|` or `>`, which needs a shell.
    pub fn parse(line: &str) -> Result<Candidate> {
        let refusal =
            |problem: String| Error::error(Kind::Syntax, format!("the command {} {problem}", quote(line)));
        let words =
            shlex::split(line).ok_or_else(|| refusal("ends within quotes, or in a backslash".into()))?;
        if let Some(operator) = shell_operator(line) {
            let error = refusal(format!("has an unquoted `{operator}`, but is run without a shell"));
            return Err(
                error.with_help("add `--shell` to run it in one, or quote the character to pass it on")
            );
        } else if words.is_empty() {
            return Err(refusal("is empty".into()));
        }
        Ok(Candidate {
            name: line.to_owned(),
            words: words.into_iter().map(OsString::from).collect(),
            preparation: None,
        })
    }

    /// The command `line`, to be run by `shell -c`. The shell's start is part of what is measured.
    ///
    /// # Errors
    /// If `shell` is no command that [`parse`](Self::parse) takes.
    pub fn in_shell(shell: &str, line: &str) -> Result<Candidate> {
        let mut candidate = Candidate::parse(shell)?.named(line);
        candidate.words.extend(["-c".into(), line.into()]);
        Ok(candidate)
    }

    /// `program` with exactly these arguments.
    pub fn new(
        program: impl Into<OsString>,
        arguments: impl IntoIterator<Item = impl Into<OsString>>,
    ) -> Candidate {
        let words = Vec::from_iter([program.into()].into_iter().chain(arguments.into_iter().map(Into::into)));
        Candidate { name: words.join(" ".as_ref()).to_string_lossy().into_owned(), words, preparation: None }
    }

    /// Gives it the name that results show. By default that is its command line.
    pub fn named(self, name: &str) -> Candidate {
        Candidate { name: name.to_owned(), ..self }
    }

    /// Runs the shell command `line` before each of its runs, unmeasured.
    pub fn prepared_by(self, line: &str) -> Candidate {
        Candidate { preparation: Some(line.to_owned()), ..self }
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }
}

/// The first character of `line` that a shell would act on, and that splitting into words does not.
fn shell_operator(line: &str) -> Option<char> {
    let (mut open_quote, mut characters) = (None, line.chars());
    while let Some(character) = characters.next() {
        match (open_quote, character) {
            (Some(quote), _) if quote == character => open_quote = None,
            (None | Some('"'), '\\') => drop(characters.next()),
            (None, '\'' | '"') => open_quote = Some(character),
            (None, '|' | '>' | '<' | ';' | '&' | '`' | '$') => return Some(character),
            _ => {}
        }
    }
    None
}
