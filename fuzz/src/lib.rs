//! Shared by the fuzz targets: exercises each event list or machine that evc accepted.

use evc::{EventList, Machine, Plan, Sampling, Target};

/// Puts a list, or its error, through every stage that opens nothing.
pub fn exercise(outcome: Result<EventList, evc::Error>) -> Option<EventList> {
    let list = outcome.map_err(|error| assert!(!error.to_string().contains('\x1b'))).ok()?;
    if list.events().len() > 100 {
        return None;
    }
    list.notes().iter().take(2).for_each(|note| drop(note.to_string()));
    drop((format!("{list:?}"), list.to_perf(), list.check(), list.split()));
    let target = Target::threads([1]).on_cpus([0, 16].into_iter().collect());
    drop((Plan::counting(&list, &target), Plan::sampling(&list, &target, &Sampling::new().side_band(true))));
    Some(list)
}

/// Exercises the queries of a machine.
pub fn explore(machine: &Machine) {
    for expression in [
        "{cycles,slots,a,b}",
        "*/a/",
        "cpu/a,x=3,b=1/,r8000",
        "s:*",
        "intel_pt//",
        "unit/x=1/",
        "topdown-retiring",
    ] {
        exercise(machine.compile(expression));
    }
    drop((machine.list(""), machine.decode("r1ff"), machine.snapshot(), machine.location(0)));
}
