//! Says why some code has addresses in place of names, or names that may be another build's.

use std::collections::{BTreeMap, BTreeSet};

use super::programs::{Code, Lack, Programs};
use crate::base::diagnostic::words::{all, quote};
use crate::base::diagnostic::{Diagnostic, Kind};

/// Most recordings have a few samples in stripped or generated code. Less than this share is not worth a word.
const WORTH_MENTION: f64 = 0.01;

/// One warning for each cause. `shares` has all code that is shown, with its share of an event.
pub(super) fn warnings(programs: &Programs, shares: impl Iterator<Item = (Code, f64)>) -> Vec<Diagnostic> {
    let (mut unnamed, mut unverified) = (super::Map::default(), BTreeSet::new());
    for (code, share) in shares {
        match code {
            Code::Address(program, _) => *unnamed.entry(program).or_insert(0.0) += share,
            Code::Function(program, _) if programs.is_unverified(program) => {
                unverified.insert(quote(&programs.library(program)));
            }
            _ => {}
        }
    }
    let mut by_cause: BTreeMap<Lack, BTreeSet<String>> = BTreeMap::new();
    for (program, share) in unnamed {
        let lack = programs.lack(program);
        if share >= WORTH_MENTION || ![Lack::Stripped, Lack::NoFile].contains(&lack) {
            by_cause.entry(lack).or_default().insert(quote(&programs.library(program)));
        }
    }
    let mut warnings =
        Vec::from_iter(by_cause.into_iter().map(|(lack, libraries)| warning(lack, &all(libraries))));
    if !unverified.is_empty() {
        let message = format!(
            "the recording has no build id for {}, so the names there are wrong if the file was overwritten in place",
            all(unverified)
        );
        let help = "link with `--build-id`, and record without `-B`; perf's pipe needs `--buildid-mmap`";
        warnings.push(Diagnostic::warning(Kind::Partial, message).with_help(help));
    }
    warnings
}

fn warning(lack: Lack, libraries: &str) -> Diagnostic {
    const CACHE: &str = "`evc record` keeps a copy of each program that has a build id in ~/.debug, unless it gets `-N` or `-B`";
    let (cause, help) = match lack {
        Lack::Missing => ("the file is missing or unreadable, and is not in the build-id cache", CACHE),
        Lack::Changed => {
            ("the file has changed since the recording, and the old one is not in the build-id cache", CACHE)
        }
        Lack::NotElf => (
            "the file cannot be read as an ELF program",
            "it may be damaged, or hold code that a runtime has compiled",
        ),
        Lack::Unidentified => ("the recording does not say which build ran", "record with build ids"),
        Lack::Stripped => (
            "the file has no symbols for that code",
            "install its debug symbols, or build it without stripping",
        ),
        Lack::OtherKernel => {
            ("the running kernel is not the one that was recorded", "report on the machine that recorded")
        }
        Lack::HiddenKernel => (
            "the kernel's addresses are hidden from this user, or were from the one who recorded",
            "record and report as root, or set kernel.kptr_restrict to 0 and kernel.perf_event_paranoid to 1",
        ),
        Lack::NoFile => {
            ("that code is in no file that the recording names", "it may have been compiled at run time")
        }
    };
    Diagnostic::warning(Kind::Partial, format!("code in {libraries} is shown by address, because {cause}"))
        .with_help(help)
}
