//! perf's `--control` protocol, by which another process switches events on and off.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result};
use crate::sys;

/// perf sends the zero that ends the string too, and readers expect it.
const ACKNOWLEDGEMENT: &[u8; 5] = b"ack\n\0";

/// A channel of commands, one a line, and perhaps another for acknowledgements.
#[derive(Debug)]
pub struct Control {
    /// `None` once the other side has hung up.
    commands: Option<File>,
    acknowledgements: Option<File>,
}

/// What the other side of a [`Control`] asks for.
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
    pub fn open(channels: &str) -> Result<Control> {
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
            acknowledgements: Some(acknowledgements).filter(|name| !name.is_empty()).map(open).transpose()?,
        })
    }

    /// What to poll for the next request, unless the other side has hung up.
    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.commands.as_ref().map(File::as_fd)
    }

    /// Hands each request that has come to `act`, and acknowledges it when that returns. It does not wait for any.
    ///
    /// # Errors
    /// Those of `act`, or if the channel cannot be read.
    pub fn serve(&mut self, mut act: impl FnMut(ControlRequest) -> Result<()>) -> Result<()> {
        let text = self.pending().map_err(|error| Error::system("read the control channel", &error))?;
        for line in String::from_utf8_lossy(&text).split(['\n', '\0']).map(str::trim) {
            match line {
                "" => continue,
                "ping" => {}
                "enable" => act(ControlRequest::Enable)?,
                "disable" => act(ControlRequest::Disable)?,
                "stop" => act(ControlRequest::Stop)?,
                other => act(ControlRequest::Other(other.to_owned()))?,
            }
            if let Some(channel) = &mut self.acknowledgements {
                // One who has stopped listening needs no answer.
                let _ = channel.write_all(ACKNOWLEDGEMENT);
            }
        }
        Ok(())
    }

    /// What can be read without waiting, up to a limit that keeps a flood from holding up the caller.
    fn pending(&mut self) -> io::Result<Vec<u8>> {
        let (mut text, mut buffer) = (Vec::new(), [0; 4096]);
        while let Some(channel) = self.commands.as_mut().filter(|_| text.len() < 1 << 16) {
            let mut watch = [PollFd::new(&*channel, PollFlags::IN)];
            sys::poll(&mut watch, Duration::ZERO)?;
            if watch[0].revents().is_empty() {
                break;
            }
            match channel.read(&mut buffer) {
                Ok(0) => self.commands = None,
                Ok(length) => text.extend(&buffer[..length]),
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::Interrupted) =>
                {
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(text)
    }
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
