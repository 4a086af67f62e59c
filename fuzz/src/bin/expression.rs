#![no_main]

use std::sync::LazyLock;

use evc::{EventList, Machine};

static MACHINES: LazyLock<Vec<Machine>> =
    LazyLock::new(|| Machine::models().map(|name| Machine::model(name).unwrap()).chain(booted()).collect());

/// Snapshots of booted guests.
fn booted() -> impl Iterator<Item = Machine> {
    let entries = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/lab/machines")).unwrap();
    let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths.into_iter().map(|path| Machine::from_snapshot(std::fs::File::open(path).unwrap()).unwrap())
}

fn attrs(list: &EventList) -> Vec<(Vec<u8>, String)> {
    let mut all: Vec<_> = list
        .events()
        .filter_map(|event| Some((event.attr()?.as_bytes().to_vec(), event.cpus().to_string())))
        .collect();
    all.sort();
    all
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, bytes)) = input.split_first() else { return };
    let machine = &MACHINES[usize::from(choice / 2) % MACHINES.len()];
    let outcome = if choice % 2 == 0 {
        machine.compile(&String::from_utf8_lossy(bytes))
    } else {
        machine.compile_file(bytes)
    };
    if let Some(list) = evc_fuzz::exercise(outcome) {
        assert_eq!(attrs(&machine.compile(&list.to_perf()).unwrap()), attrs(&list), "{}", list.to_perf());
    }
});
