//! Generates random expressions from a machine's events.

use evc::Machine;
use fastrand::Rng;

const SETTINGS: [&str; 9] = [
    "period=1000",
    "freq=99",
    "name=mine",
    "name='a b'",
    "call-graph='dwarf,512'",
    "no-inherit",
    "cpu=1",
    "cpu=0-5",
    "config1=3",
];
const OTHERS: [&str; 9] = [
    "r1a8",
    "0:1",
    "1:2",
    "mem:0x1000/8:w",
    "duration_time",
    "sched:sched_w*",
    "msr/tsc/",
    "intel_pt//",
    "r8000",
];

/// PMU and event names that can precede a term list, and terms of every kind. Most combinations are invalid.
const HEADS: &str = "tracepoint software breakpoint tool uprobe kprobe msr cpu cpu_core cpu_* * intel_pt power default_core \
    sched:sched_switch mem:0x10 r8000 0:1 2:1 cycles slots duration_time task-clock LLC-loads";
const TERMS: &str = "sched:sched_switch config=1 config1=1 config2=0 event=0 event=cycles umask=0x80 cycles slots r400 cs \
    duration_time topdown-retiring legacy-hardware-config=1 legacy-cache-config=0 retprobe offset=4 symbol=main \
    path='/bin/sh' cpu=1 name=x percore period=0 aux-output ratio-to-prev=2";

/// The built-in models, and the snapshots of booted guests.
pub fn machines() -> Vec<(String, Machine)> {
    let mut all: Vec<_> =
        Machine::models().map(|name| (name.to_owned(), Machine::model(name).unwrap())).collect();
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/lab/machines")).unwrap() {
        let path = entry.unwrap().path();
        let machine = Machine::from_snapshot(std::fs::File::open(&path).unwrap()).unwrap();
        all.push((path.display().to_string(), machine));
    }
    all
}

pub fn mixture(dice: &mut Rng) -> String {
    let count = dice.usize(..4);
    let terms = dice.choose_multiple(TERMS.split(' '), count);
    format!("{}/{}/", dice.choose_multiple(HEADS.split(' '), 1)[0], terms.join(","))
}

pub struct Expressions {
    pub machine: Machine,
    /// Names and `pmu/name/` forms, grouped by their source.
    names: Vec<Vec<String>>,
    pub dice: Rng,
}

impl Expressions {
    pub fn new(machine: Machine, seed: u64) -> Self {
        let listing = machine.list("").unwrap();
        let both = |event: &evc::Listed<'_>| [event.name().to_owned(), event.expression()];
        let mut names: Vec<Vec<String>> = listing
            .events()
            .chunk_by(|a, b| a.source() == b.source())
            .map(|same| same.iter().flat_map(both).collect())
            .collect();
        let topdown = listing
            .events()
            .iter()
            .filter(|event| event.name() == "slots" || event.name().starts_with("topdown-"));
        names.extend([topdown.flat_map(both).collect(), OTHERS.map(String::from).into()]);
        names.retain(|names| !names.is_empty());
        drop(listing);
        Expressions { machine, names, dice: Rng::with_seed(seed) }
    }

    fn modifiers(&mut self, letters: &str) -> String {
        let count = if self.dice.u8(..3) == 0 { self.dice.usize(1..3) } else { 0 };
        self.dice.choose_multiple(letters.chars(), count).into_iter().collect()
    }

    fn event(&mut self) -> String {
        let source = self.dice.usize(..self.names.len());
        let mut event = self.dice.choice(&self.names[source]).unwrap().clone();
        if self.dice.u8(..6) == 0 {
            let setting = self.dice.choice(SETTINGS).unwrap();
            event = match event.strip_suffix('/') {
                Some(open) if !open.ends_with('/') => format!("{open},{setting}/"),
                _ => format!("{}/{setting}/", event.trim_end_matches('/')),
            };
        }
        format!("{event}:{}", self.modifiers("ukhIGHpPSDeR"))
    }

    fn item(&mut self) -> String {
        if self.dice.bool() {
            return self.event();
        }
        let members: Vec<String> = (0..self.dice.usize(1..6)).map(|_| self.event()).collect();
        format!("{{{}}}:{}", members.join(","), self.modifiers("ukSDWe"))
    }

    pub fn expression(&mut self) -> String {
        (0..self.dice.usize(1..5)).map(|_| self.item()).collect::<Vec<_>>().join(",")
    }
}
