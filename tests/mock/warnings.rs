//! Warnings about events that evc chose itself: a line for each cause, and carets only into typed text.
#![cfg(feature = "cli")]

use evc::for_command::Told;
use evc::{Measurement, OpenRequest};

use crate::common::model;
use crate::kernel::{has, reading, refuse, task};

/// What a plain user of `-ddd` is told, on a CPU that lacks every generic event of the last-level cache, of instructions and of prefetches.
fn told(typed: &[&str]) -> Vec<String> {
    let mut measurement = Measurement::new(&model("amdzen4")).inputs(typed.iter().map(Into::into).collect());
    measurement.options.detail = 3;
    let kernel =
        |request: &OpenRequest<'_>| match (request.attr().type_(), request.attr().config().to_le_bytes()) {
            _ if !has(request, "exclude_kernel") => refuse(libc::EACCES),
            (3, [1 | 2 | 4, ..]) => refuse(libc::ENOENT),
            (3, [_, 2, ..]) => refuse(libc::EINVAL),
            _ if request.attr().get("read_format").unwrap() & 8 != 0 => reading(&[2, 100, 0, 0, 0]),
            _ => reading(&[0, 100, 100]),
        };
    let run = measurement.open_with(&task(), kernel).unwrap().read().unwrap();
    Told::default().news(run.notes()).iter().map(ToString::to_string).collect()
}

#[test]
fn default_events_get_one_line_for_each_cause() {
    let told = told(&[]);
    let causes = ["only user space", "does not have this event", "only in the kernel", "`--no-multiplex`"];
    assert_eq!(told.len(), causes.len(), "{told:#?}");
    for cause in causes {
        assert_eq!(told.iter().filter(|line| line.contains(cause)).count(), 1, "{cause}: {told:#?}");
    }
    assert!(told.iter().all(|line| !line.contains(['\n', '^', '{'])), "{told:#?}");
    assert_eq!(
        told.concat().matches("CAP_").count() + told.concat().matches("allows it").count(),
        1,
        "{told:#?}"
    );
    assert!(told[1].contains("`LLC-loads`") && told[1].contains("5 more"), "{told:#?}");
}

#[test]
fn an_excerpt_has_only_what_was_typed() {
    let told = told(&["faults", "cycles"]);
    assert!(told[0].contains("1 | faults,cycles\n  | ^^^^^^ ^^^^^^\n"), "{}", told[0]);
    assert!(told[0].contains("events that evc added (at `L1-dcache-loads`"), "{}", told[0]);
}
