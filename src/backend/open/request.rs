//! The arguments of one `perf_event_open` call, for callers that make the syscall themselves.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use crate::backend::plan::batch::Call;
use crate::base::attr::Attr;
use crate::sys;

/// The arguments of one call of `perf_event_open`, for [`Plan::open_with`](crate::Plan::open_with).
#[derive(Clone, Copy, Debug)]
pub struct OpenRequest<'a> {
    attr: &'a Attr,
    thread: Option<u32>,
    cpu: Option<u32>,
    cgroup: Option<BorrowedFd<'a>>,
    leader: Option<BorrowedFd<'a>>,
}

impl<'a> OpenRequest<'a> {
    /// `attr` on the thread and CPU of `call`.
    pub(crate) fn new(
        attr: &'a Attr,
        call: &Call,
        cgroup: Option<&'a File>,
        leader: Option<&'a File>,
    ) -> Self {
        let (cgroup, leader) = (cgroup.map(File::as_fd), leader.map(File::as_fd));
        OpenRequest { attr, thread: call.thread, cpu: call.cpu, cgroup, leader }
    }

    pub(crate) fn alone(attr: &'a Attr, thread: Option<u32>, cpu: Option<u32>) -> Self {
        OpenRequest { attr, thread, cpu, cgroup: None, leader: None }
    }

    pub(crate) fn in_cgroup(self, folder: &'a File) -> Self {
        OpenRequest { cgroup: Some(folder.as_fd()), ..self }
    }

    pub(crate) fn led_by(self, leader: &'a File) -> Self {
        OpenRequest { leader: Some(leader.as_fd()), ..self }
    }

    /// The attr.
    pub fn attr(&self) -> &'a Attr {
        self.attr
    }

    /// The thread to follow, or `None` for all on the CPU.
    pub fn thread(&self) -> Option<u32> {
        self.thread
    }

    /// The CPU, or `None` for any.
    pub fn cpu(&self) -> Option<u32> {
        self.cpu
    }

    /// The cgroup's folder, which goes in place of the `pid` argument.
    pub fn cgroup(&self) -> Option<BorrowedFd<'a>> {
        self.cgroup
    }

    /// The `group_fd` argument.
    pub fn leader(&self) -> Option<BorrowedFd<'a>> {
        self.leader
    }

    /// The `flags` argument: close on exec, and whether `pid` is a cgroup.
    pub fn flags(&self) -> u64 {
        const PID_CGROUP: u64 = 1 << 2;
        const FD_CLOEXEC: u64 = 1 << 3;
        FD_CLOEXEC | if self.cgroup.is_some() { PID_CGROUP } else { 0 }
    }

    /// Makes the call, as [`Plan::open`](crate::Plan::open) does.
    ///
    /// # Errors
    /// The error of the syscall.
    pub fn open(&self) -> io::Result<OwnedFd> {
        // Saturate, so that no id wraps around to 0 or -1, which mean "this thread" and "any".
        let number = |value: Option<u32>| value.map_or(-1, |value| value.try_into().unwrap_or(i32::MAX));
        let pid = self.cgroup.map_or(number(self.thread), |folder| folder.as_raw_fd());
        let group_fd = self.leader.map_or(-1, |leader| leader.as_raw_fd());
        sys::open(self.attr, pid, number(self.cpu), group_fd, self.flags())
    }
}

pub(crate) type OpenFunction<'a> = dyn FnMut(&OpenRequest<'_>) -> io::Result<OwnedFd> + 'a;
