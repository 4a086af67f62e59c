//! perf's `--control` protocol, by which another process switches events on and off.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::sys;

/// perf sends the zero that ends the string too, and readers expect it.
const ACKNOWLEDGEMENT: &[u8; 5] = b"ack\n\0";

const LONGEST_READ: usize = 1 << 16;

/// A channel of commands, one a line, and perhaps another for acknowledgements.
#[derive(Debug)]
pub(crate) struct Control {
    /// `None` once the other side has hung up.
    commands: Option<File>,
    /// The start of a line whose end has not come.
    unfinished: Vec<u8>,
    acknowledgements: Option<File>,
    /// How many acknowledgements wait for room in their channel.
    unsent: u64,
}

/// What the other side of a control channel asks for.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ControlRequest {
    /// Enable all events.
    Enable,
    /// Disable all events.
    Disable,
    /// End the recording.
    Stop,
    /// A line that is none of those, and no `ping`.
    Other(String),
}

/// The line that asks for it.
impl std::fmt::Display for ControlRequest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            ControlRequest::Enable => "enable",
            ControlRequest::Disable => "disable",
            ControlRequest::Stop => "stop",
            ControlRequest::Other(line) => line,
        })
    }
}

impl Control {
    /// `channels` is `fd:COMMANDS[,ACKS]` with the numbers of open descriptors, or `fifo:COMMANDS[,ACKS]` with the
    /// paths of named pipes that exist.
    ///
    /// # Errors
    /// If it has neither form, or a channel cannot be opened.
    pub(crate) fn open(channels: &str) -> Result<Control> {
        let (open, names): (fn(&str) -> io::Result<File>, _) = match channels.split_once(':') {
            Some(("fd", numbers)) => (open_descriptor, numbers),
            Some(("fifo", paths)) => (open_fifo, paths),
            _ => {
                return Err(Error::error(
                    Kind::Syntax,
                    format!("{} names no control channel", quote(channels)),
                )
                .with_help("write `fd:COMMANDS[,ACKS]` or `fifo:COMMANDS[,ACKS]`"));
            }
        };
        let open = |name: &str| {
            let failure =
                |error: &io::Error| format!("cannot open the control channel {}: {error}", quote(name));
            open(name).map_err(|error| Error::error(Kind::File, failure(&error)).caused_by(&error))
        };
        let (commands, acknowledgements) = names.split_once(',').unwrap_or((names, ""));
        Ok(Control {
            commands: Some(open(commands)?),
            unfinished: Vec::new(),
            unsent: 0,
            acknowledgements: Some(acknowledgements).filter(|name| !name.is_empty()).map(open).transpose()?,
        })
    }

    /// What to poll before the next [`serve`](Self::serve): for a request, and for room to acknowledge earlier ones.
    pub(crate) fn watches(&self) -> impl Iterator<Item = PollFd<'_>> {
        let room = self
            .acknowledgements
            .iter()
            .filter(|_| self.unsent > 0)
            .map(|channel| PollFd::new(channel, PollFlags::OUT));
        self.commands.iter().map(|channel| PollFd::new(channel, PollFlags::IN)).chain(room)
    }

    /// Hands each request that has come to `act`, and acknowledges it when that returns. It never blocks.
    pub(crate) fn serve(&mut self, mut act: impl FnMut(ControlRequest) -> Result<()>) -> Result<()> {
        if let Err(error) = self.read_available() {
            self.commands = None;
            return Err(Error::system("read the control channel", &error));
        }
        let mut outcome = Ok(());
        for line in String::from_utf8_lossy(&self.take_whole_lines()).split(['\n', '\0']).map(str::trim) {
            let acted = match line {
                "" => continue,
                "ping" => Ok(()),
                "enable" => act(ControlRequest::Enable),
                "disable" => act(ControlRequest::Disable),
                "stop" => act(ControlRequest::Stop),
                other => act(ControlRequest::Other(other.to_owned())),
            };
            outcome = outcome.and(acted);
            self.unsent += 1;
            self.acknowledge();
        }
        self.acknowledge();
        outcome
    }

    /// Reads what has come, up to a limit that keeps a flood from holding up the caller.
    fn read_available(&mut self) -> io::Result<()> {
        let mut buffer = [0; 4096];
        while self.unfinished.len() < LONGEST_READ
            && let Some(channel) = &mut self.commands
            && is_ready(channel, PollFlags::IN)
        {
            match channel.read(&mut buffer) {
                Ok(0) => self.commands = None,
                Ok(length) => self.unfinished.extend(&buffer[..length]),
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) =>
                {
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Takes the text up to the last line break. As in perf, a last request needs none, if it is plainly whole.
    fn take_whole_lines(&mut self) -> Vec<u8> {
        const PLAIN_REQUESTS: [&[u8]; 6] = [b"enable", b"disable", b"ping", b"stop", b"snapshot", b"evlist"];
        let end = self.unfinished.iter().rposition(|byte| b"\n\0".contains(byte)).map_or(0, |at| at + 1);
        let rest = &self.unfinished[end..];
        let is_whole =
            self.commands.is_none() || PLAIN_REQUESTS.contains(&rest) || rest.len() >= LONGEST_READ;
        let rest = self.unfinished.split_off(if is_whole { self.unfinished.len() } else { end });
        std::mem::replace(&mut self.unfinished, rest)
    }

    /// Sends as many acknowledgements as there is room for.
    fn acknowledge(&mut self) {
        while self.unsent > 0
            && let Some(channel) = &mut self.acknowledgements
            && is_ready(channel, PollFlags::OUT)
        {
            match channel.write_all(ACKNOWLEDGEMENT) {
                Ok(()) => self.unsent -= 1,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => break,
                // One who has stopped listening needs no answer.
                Err(_) => self.acknowledgements = None,
            }
        }
    }
}

/// Whether a read or a write, as `flags` say, would return at once.
fn is_ready(channel: &impl AsFd, flags: PollFlags) -> bool {
    let mut watch = [PollFd::new(channel, flags)];
    sys::poll(&mut watch, Duration::ZERO).is_ok() && !watch[0].revents().is_empty()
}

fn open_descriptor(number: &str) -> io::Result<File> {
    sys::inherited_file(
        number.trim().parse().map_err(|_| io::Error::other("it is not a descriptor's number"))?,
    )
}

/// For reading and writing both, so that nothing waits for the other side, and writers may come and go.
fn open_fifo(path: &str) -> io::Result<File> {
    let file = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    match file.metadata()?.file_type().is_fifo() {
        true => Ok(file),
        false => Err(io::Error::other("it is not a named pipe; make one with `mkfifo`")),
    }
}
