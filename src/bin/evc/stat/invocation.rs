//! The arguments of `evc stat` that the commands at the end of a top-down table repeat.

use std::env;
use std::ffi::OsString;
use std::path::Path;

use evc::for_command::Invocation;

use super::Stat;

/// evc as it was typed. sudo keeps that command line, with the program's full path, in a variable.
fn program() -> Vec<OsString> {
    let own = env::args_os().next().unwrap_or_else(|| "evc".into());
    let sudo_line = env::var("SUDO_COMMAND").unwrap_or_default();
    let started_by_sudo = Path::new(sudo_line.split(' ').next().unwrap_or_default()).file_name();
    let is_under_sudo = started_by_sudo.is_some() && started_by_sudo == Path::new(&own).file_name();
    if is_under_sudo { vec!["sudo".into(), own] } else { vec![own] }
}

impl Stat {
    /// The words between `stat` and the command, without `--topdown` and `--td-level`. An abbreviation of those stays,
    /// and is overridden by the level that comes after it.
    fn repeated_options(&self) -> Vec<OsString> {
        let mut words = Vec::from_iter(env::args_os().skip(1).skip_while(|word| word != "stat").skip(1));
        words.truncate(words.len().saturating_sub(self.command.len()));
        let (mut words, mut kept) = (words.into_iter(), Vec::new());
        while let Some(word) = words.next() {
            if word == "--td-level" {
                words.next();
            } else if word != "--"
                && word != "--topdown"
                && !word.as_encoded_bytes().starts_with(b"--td-level=")
            {
                kept.push(word);
            }
        }
        kept
    }

    fn record_options(&self, is_system: bool) -> Vec<OsString> {
        let mut options = self.target.words(is_system);
        options.extend(self.tables.words());
        let flags = [(self.all_user, "--all-user"), (self.all_kernel, "--all-kernel")];
        options.extend(flags.into_iter().filter(|&(is_given, _)| is_given).map(|(_, flag)| flag.into()));
        // Intervals that are counted end the run, as a timeout does.
        let intervals = self.output.interval_count.saturating_mul(self.output.interval_print.into());
        if let Some(timeout) =
            self.timeout.or((intervals > 0 && self.command.is_empty()).then_some(intervals))
        {
            options.extend(["--timeout".into(), timeout.to_string().into()]);
        }
        options
    }

    pub(super) fn invocation(&self, is_system: bool) -> Invocation {
        Invocation {
            program: program(),
            stat_options: self.repeated_options(),
            record_options: self.record_options(is_system),
            preparation: self.pre.clone(),
            command: self.command.clone(),
            allows_passes: !self.command.is_empty() && self.output.interval_print == 0,
            has_failed: false,
        }
    }
}
