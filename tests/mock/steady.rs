//! A mock kernel under which every event rises at a steady rate, so that the true value of any row is known.
//!
//! A task spends 10 ms of each second on each CPU of the machine. A CPU counts for all of the second.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::UnixDatagram;

use evc::{Attr, CpuSet, Machine, Measurement, Meter, OpenRequest, Run, Target};

use crate::kernel::{has, refuse};

const SECOND: u64 = 1_000_000_000;
pub const TASK_TIME_ON_EACH_CPU: u64 = SECOND / 100;

fn is_hybrid(machine: &Machine) -> bool {
    machine.core_pmus().count() > 1
}

/// How often the event happens in a microsecond on `cpu`. Cycles and instructions have the lab's rates.
pub fn rate(machine: &Machine, attr: &Attr, cpu: u32) -> u64 {
    let is_small = is_hybrid(machine) && cpu >= 16;
    let whole = match (attr.type_(), attr.config() & 0xffff_ffff) {
        (1, 0 | 1) => return 1000,
        (0, 0) => {
            if is_small {
                1000
            } else {
                2000
            }
        }
        (0, 1) | (4 | 8, 0xc0) => {
            if is_small {
                752
            } else {
                3000
            }
        }
        (kind, config) => 4 * (1 + (u64::from(kind) + config + u64::from(cpu)) % 13),
    };
    whole / 4 * (3 * u64::from(!attr.exclude_user()) + u64::from(!attr.exclude_kernel()))
}

struct Descriptor {
    sender: UnixDatagram,
    is_group: bool,
    /// In each second.
    enabled: u64,
    running: u64,
    /// The counts in each second of this event and of its members.
    counts: Vec<u64>,
}

#[derive(Default)]
pub struct Kernel {
    /// Whether it refuses to count the kernel, as it does for a plain user.
    pub is_paranoid: bool,
    descriptors: HashMap<RawFd, Descriptor>,
    /// The type, config, thread and CPU of each open.
    pub opens: Vec<(u32, u64, Option<u32>, Option<u32>)>,
}

/// The CPUs on which a request counts.
fn cpus_of(machine: &Machine, request: &OpenRequest<'_>) -> CpuSet {
    let attr = request.attr();
    let pmu = if matches!(attr.type_(), 0 | 3) { attr.config() >> 32 } else { attr.type_().into() };
    match (request.cpu(), is_hybrid(machine), pmu) {
        (Some(cpu), ..) => [cpu].into_iter().collect(),
        (None, true, 4) => "0-15".parse().unwrap(),
        (None, true, 8) => "16-23".parse().unwrap(),
        _ => machine.online_cpus().unwrap().clone(),
    }
}

impl Kernel {
    fn open_event(&mut self, machine: &Machine, request: &OpenRequest<'_>) -> io::Result<OwnedFd> {
        if self.is_paranoid && !has(request, "exclude_kernel") {
            return refuse(libc::EACCES);
        }
        let (attr, cpus) = (request.attr(), cpus_of(machine, request));
        self.opens.push((attr.type_(), attr.config(), request.thread(), request.cpu()));
        let (on_each_cpu, enabled) = match request.thread() {
            Some(_) => {
                (TASK_TIME_ON_EACH_CPU, TASK_TIME_ON_EACH_CPU * machine.online_cpus().unwrap().len() as u64)
            }
            None => (SECOND, SECOND),
        };
        let count = cpus.iter().map(|cpu| rate(machine, attr, cpu) * on_each_cpu / 1000).sum();
        if let Some(leader) = request.leader() {
            self.descriptors.get_mut(&leader.as_raw_fd()).unwrap().counts.push(count);
        }
        let (sender, receiver) = UnixDatagram::pair()?;
        receiver.set_nonblocking(true)?;
        let (is_group, running) =
            (attr.get("read_format").unwrap() & 8 != 0, on_each_cpu * cpus.len() as u64);
        self.descriptors.insert(
            receiver.as_raw_fd(),
            Descriptor { sender, is_group, enabled, running, counts: vec![count] },
        );
        Ok(receiver.into())
    }

    /// Opens `measurement`. Its reads and resets, in their order, come at these `seconds`.
    pub fn open(
        &mut self,
        machine: &Machine,
        measurement: &Measurement,
        target: &Target,
        seconds: &[u64],
    ) -> Meter {
        let meter = measurement.open_with(target, |request| self.open_event(machine, request)).unwrap();
        for (_, descriptor) in self.descriptors.drain() {
            for second in seconds {
                let counts = Vec::from_iter(descriptor.counts.iter().map(|count| count * second));
                let times = [descriptor.enabled * second, descriptor.running * second];
                let words = match descriptor.is_group {
                    true => [&[counts.len() as u64], &times[..], &counts].concat(),
                    false => [&counts[..1], &times].concat(),
                };
                // The descriptor of a trial open is closed already.
                let _ =
                    descriptor.sender.send(&Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes())));
            }
        }
        meter
    }
}

/// The rows of `measurement` after one second.
pub fn measure(machine: &Machine, measurement: &Measurement, target: &Target) -> Run {
    Kernel::default().open(machine, measurement, target, &[1]).read().unwrap()
}
