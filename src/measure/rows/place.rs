//! Where a row was counted, and what perf calls that place.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use super::options::Aggregation;
use crate::backend::tasks;
use crate::base::diagnostic::Result;
use crate::base::sorting;
use crate::machine::Machine;
use crate::machine::platform::CoreId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Place {
    Everywhere,
    Thread(u32),
    Cpu(u32),
    /// As in perf, its label lacks the cluster, so two cores can have the same one.
    Core(CoreId),
    /// A core among rows for CPUs, for an event with the `percore` term.
    WholeCore(CoreId),
    /// The cache's level and its lowest CPU, which are -1 if sysfs does not say.
    Cache {
        socket: u32,
        die: u32,
        level: i64,
        first_cpu: i64,
    },
    Cluster {
        socket: u32,
        die: u32,
        cluster: u32,
    },
    Die {
        socket: u32,
        die: u32,
    },
    Socket(u32),
    /// -1 if sysfs does not say.
    Node(i64),
}

impl Place {
    /// Its key in JSON, and its title in a table.
    pub(crate) fn key(self) -> Option<&'static str> {
        Some(match self {
            Place::Everywhere => return None,
            Place::Thread(_) => "thread",
            Place::Cpu(_) => "cpu",
            Place::Core(_) | Place::WholeCore(_) => "core",
            Place::Cache { .. } => "cache",
            Place::Cluster { .. } => "cluster",
            Place::Die { .. } => "die",
            Place::Socket(_) => "socket",
            Place::Node(_) => "node",
        })
    }

    /// Whether perf follows it with the number of counters that were summed.
    pub(crate) fn shows_counters(self) -> bool {
        !matches!(self, Place::Everywhere | Place::Thread(_) | Place::Cpu(_) | Place::WholeCore(_))
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&match *self {
            Place::Everywhere => String::new(),
            Place::Thread(thread) => thread.to_string(),
            Place::Cpu(cpu) => format!("CPU{cpu}"),
            Place::Core(at) | Place::WholeCore(at) => format!("S{}-D{}-C{}", at.socket, at.die, at.core),
            Place::Cache { socket, die, level, first_cpu } => {
                format!("S{socket}-D{die}-L{level}-ID{first_cpu}")
            }
            Place::Cluster { socket, die, cluster } => format!("S{socket}-D{die}-CLS{cluster}"),
            Place::Die { socket, die } => format!("S{socket}-D{die}"),
            Place::Socket(socket) => format!("S{socket}"),
            Place::Node(node) => format!("N{node}"),
        })
    }
}

/// The places of CPUs and the names of threads. They are read early and kept, since both can go away.
#[derive(Clone)]
pub(crate) struct Places {
    aggregation: Aggregation,
    of_cpus: HashMap<u32, Place>,
    cores: HashMap<u32, CoreId>,
    pub thread_names: Arc<HashMap<u32, String>>,
}

impl Places {
    pub(crate) fn new(aggregation: Aggregation) -> Self {
        Places { aggregation, of_cpus: HashMap::new(), cores: HashMap::new(), thread_names: Arc::default() }
    }

    pub(crate) fn learn_cpu(&mut self, machine: &Machine, cpu: u32) -> Result<()> {
        if matches!(self.aggregation, Aggregation::Whole | Aggregation::Thread)
            || self.of_cpus.contains_key(&cpu)
        {
            return Ok(());
        }
        let platform = machine.platform();
        let core = platform.core_of(cpu);
        self.cores.extend(core.as_ref().map(|&at| (cpu, at)));
        let place = match (self.aggregation, core) {
            (Aggregation::Cpu, _) => Place::Cpu(cpu),
            (Aggregation::Node, _) => Place::Node(platform.node_of(cpu).map_or(-1, i64::from)),
            (_, Err(error)) => return Err(error),
            (Aggregation::Cache(level), Ok(CoreId { socket, die, .. })) => {
                let cache = platform.cache_of(cpu, level);
                let level = cache.map(|cache| cache.level).or(level).map_or(-1, i64::from);
                Place::Cache {
                    socket,
                    die,
                    level,
                    first_cpu: cache.map_or(-1, |cache| cache.first_cpu.into()),
                }
            }
            (Aggregation::Cluster, Ok(CoreId { socket, die, .. })) => {
                Place::Cluster { socket, die, cluster: platform.cluster_of(cpu) }
            }
            (Aggregation::Die, Ok(CoreId { socket, die, .. })) => Place::Die { socket, die },
            (Aggregation::Socket, Ok(at)) => Place::Socket(at.socket),
            (_, Ok(at)) => Place::Core(at),
        };
        self.of_cpus.insert(cpu, place);
        Ok(())
    }

    pub(crate) fn learn_threads(&mut self, threads: &[u32]) {
        if self.aggregation == Aggregation::Thread {
            Arc::make_mut(&mut self.thread_names)
                .extend(threads.iter().filter_map(|&thread| Some((thread, tasks::name_of(thread)?))));
        }
    }

    pub(crate) fn of(&self, cpu: Option<u32>, thread: Option<u32>) -> Place {
        match self.aggregation {
            Aggregation::Whole => Place::Everywhere,
            Aggregation::Thread => thread.map_or(Place::Everywhere, Place::Thread),
            _ => cpu.and_then(|cpu| self.of_cpus.get(&cpu).copied()).unwrap_or(Place::Everywhere),
        }
    }

    /// Whether each cluster numbers its cores from 0, so that perf's labels for cores repeat.
    pub(crate) fn do_core_labels_repeat(&self) -> bool {
        let mut clusters = HashMap::new();
        self.cores
            .values()
            .any(|at| *clusters.entry((at.socket, at.die, at.core)).or_insert(at.cluster) != at.cluster)
    }

    pub(crate) fn whole_core_of(&self, cpu: u32) -> Option<Place> {
        self.cores.get(&cpu).copied().map(Place::WholeCore)
    }

    /// The CPUs of `core`, in order.
    pub(crate) fn cpus_at(&self, core: CoreId) -> Vec<u32> {
        let mut cpus: Vec<u32> =
            self.cores.iter().filter(|(_, at)| **at == core).map(|(&cpu, _)| cpu).collect();
        sorting::sort(&mut cpus);
        cpus
    }
}
