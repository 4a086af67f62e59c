#![no_main]

use std::sync::LazyLock;

use evc::{Machine, MetricRequest, Target, Verdict};

static MACHINES: LazyLock<Vec<Machine>> = LazyLock::new(|| {
    ["biglittle", "neoverse-n1", "amdzen4", "alderlake"].map(|name| Machine::model(name).unwrap()).into()
});

// The first byte chooses the machine and the options. Each line is a formula, for the metrics `a`, `b` and so on.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let Some((&choice, text)) = input.split_first() else { return };
    let machine = &MACHINES[usize::from(choice & 3)];
    let target = if choice & 4 == 0 { Target::system() } else { Target::command(1) };
    let mut request = MetricRequest::new().grouped(choice & 8 == 0).multiplexed(choice & 16 == 0);
    for (name, formula) in ('a'..='h').zip(String::from_utf8_lossy(text).lines()) {
        request = request.define(&format!("{name}={formula}"));
    }
    let list = match machine.compile_metrics(&request, &target) {
        Ok(list) => list,
        Err(error) => return drop(error.to_string()),
    };
    list.notes().iter().for_each(|note| drop(note.to_string()));
    for metric in list.metrics() {
        assert_eq!(metric.formula().is_some(), metric.problem().is_none());
    }
    for group in list.events().check().groups().iter().filter(|group| group.verdict() == Verdict::DoesNotFit)
    {
        // A single event may not fit the PMU, but every group that evc forms must fit.
        let events = group.events().map(|index| list.events().event(index));
        let is_plain = |event: evc::Event<'_>| !event.modifiers().contains(['D', 'e', 'X', 'p', 'P']);
        assert!(group.events().len() <= 2 || !events.into_iter().all(is_plain), "{}", group.reason());
    }
});
