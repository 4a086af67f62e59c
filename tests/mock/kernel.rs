//! The parts of a mock kernel, which is a closure that answers each `perf_event_open`.

use std::io::{self, Write};
use std::os::fd::OwnedFd;

use evc::{OpenRequest, Plan, Target};

use crate::common::compile;

/// A descriptor that reads as `words`, and then as the end of a file.
pub fn reading(words: &[u64]) -> io::Result<OwnedFd> {
    let (reader, mut writer) = io::pipe()?;
    writer.write_all(&words.iter().flat_map(|word| word.to_ne_bytes()).collect::<Vec<_>>())?;
    Ok(reader.into())
}

pub fn refuse(errno: i32) -> io::Result<OwnedFd> {
    Err(io::Error::from_raw_os_error(errno))
}

pub fn has(request: &OpenRequest<'_>, field: &str) -> bool {
    request.attr().get(field) != Some(0)
}

pub fn plan(machine: &str, expression: &str, target: &Target) -> Plan {
    Plan::counting(&compile(machine, expression), target).unwrap()
}

pub fn task() -> Target {
    Target::threads([1])
}
