//! Properties that every expression must have, tested on seeded random expressions.

use std::collections::{BTreeSet, HashSet};

use evc::{CpuSet, Event, EventList, Plan, Sampling, Target, Verdict};

use crate::common::{fields, opened_groups, outline};
use crate::random::{Expressions, machines, mixture};

/// Generates random expressions for every machine, and calls `test` with each one that compiles.
fn for_random_lists(seed: u64, mut test: impl FnMut(&EventList, &mut fastrand::Rng)) {
    for (model, machine) in machines() {
        let mut expressions = Expressions::new(machine, seed);
        let (mut compiled, tries) = (0, if model.contains("booted") { 30 } else { 120 });
        for _ in 0..tries {
            let expression = expressions.expression();
            if let Ok(list) = expressions.machine.compile(&expression) {
                println!("{model} {expression}");
                test(&list, &mut expressions.dice);
                compiled += 1;
            }
        }
        assert!(compiled > tries / 4, "only {compiled} expressions compile on {model}");
    }
}

#[test]
fn no_text_panics() {
    let scraps = [
        "{", "}", ",", "/", ":", "=", "'", "\"", "*", "[", "mem:", "\n", "#", "@", "\u{e9}", "\0", " ", "0x",
        "r", "-", "\u{201c}",
    ];
    for model in ["alderlake", "neoverse-n1"] {
        let mut expressions = Expressions::new(crate::common::model(model), 1);
        let mut refused = 0;
        for _ in 0..250 {
            let mut text = expressions.expression();
            for _ in 0..expressions.dice.usize(1..4) {
                let start = text.floor_char_boundary(expressions.dice.usize(..=text.len()));
                let end = text.floor_char_boundary(start + expressions.dice.usize(..3));
                text.replace_range(start..end, expressions.dice.choice(scraps).unwrap());
            }
            for error in
                [expressions.machine.compile(&text), expressions.machine.compile_file(text.as_bytes())]
                    .into_iter()
                    .filter_map(Result::err)
            {
                assert!(error.spans().all(|span| text.get(span).is_some()), "{text:?}");
                assert!(!error.to_string().contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
                refused += 1;
            }
        }
        assert!(refused > 250);
    }
}

#[test]
fn no_mixture_of_heads_and_terms_panics() {
    let (mut dice, mut compiled) = (fastrand::Rng::with_seed(7), 0);
    for (model, machine) in machines() {
        for _ in 0..150 {
            let expression = mixture(&mut dice);
            println!("{model} {expression}");
            let Ok(list) = machine.compile(&expression) else { continue };
            assert_eq!(opened_groups(&machine.compile(&list.to_perf()).unwrap()), opened_groups(&list));
            drop((
                list.check(),
                list.split(),
                Plan::sampling(&list, &Target::threads([1]), &Sampling::new()),
            ));
            compiled += 1;
        }
    }
    assert!(compiled > 500, "{compiled}");
}

#[test]
fn printing_and_compiling_again_gives_the_same_attrs_and_groups() {
    for_random_lists(2, |list, _| {
        let again = list.machine().compile(&list.to_perf()).unwrap();
        assert_eq!(opened_groups(&again), opened_groups(list), "{}", list.to_perf());
    });
}

#[test]
fn regrouping_changes_nothing_the_second_time() {
    for_random_lists(3, |list, _| {
        let again = list.machine().compile(&list.to_perf()).unwrap();
        let shape = |list: &EventList| {
            list.events()
                .filter(|event| event.attr().is_some())
                .map(|event| fields(event.attr().unwrap()))
                .collect::<Vec<_>>()
        };
        assert_eq!(shape(&again), shape(list), "{}", outline(list));
        assert!(!again.events().any(Event::is_added));
    });
}

#[test]
fn regrouping_loses_no_event() {
    for_random_lists(4, |list, _| {
        let identity = |event: Event<'_>| {
            (event.pmu().to_owned(), event.attr().map(|attr| (attr.type_(), attr.config_words())))
        };
        let spans: BTreeSet<(usize, usize)> =
            list.events().map(|event| (event.span().start, event.span().end)).collect();
        let mut alone = Vec::new();
        for (start, end) in spans {
            let own = list.machine().compile(&list.expression()[start..end]).unwrap();
            alone.extend(own.events().filter(|event| !event.is_added()).map(identity));
        }
        let mut together: Vec<_> = list.events().filter(|event| !event.is_added()).map(identity).collect();
        alone.sort();
        together.sort();
        assert_eq!(together, alone);
    });
}

/// The rules of `perf_event_open` and of Intel's driver that need no knowledge of counters.
#[test]
fn a_kernel_accepts_every_group() {
    for_random_lists(5, |list, _| {
        let has_slots = list.machine().compile("slots").is_ok_and(|slots| slots.event(0).attr().is_some());
        for group in list.groups() {
            let members: Vec<Event<'_>> =
                group.map(|index| list.event(index)).filter(|event| event.attr().is_some()).collect();
            let is_software =
                |pmu: &&str| ["software", "tracepoint", "breakpoint", "msr", "intel_pt"].contains(pmu);
            let hardware: HashSet<&str> =
                members.iter().map(|event| event.pmu()).filter(|pmu| !is_software(pmu)).collect();
            assert!(hardware.len() <= 1 || list.expression().contains("intel_pt"), "{hardware:?}");
            assert!(members.iter().all(|event| event.cpus() == members[0].cpus()));
            assert!(members.iter().skip(1).all(|event| {
                ["pinned", "exclusive"].iter().all(|field| event.attr().unwrap().get(field) == Some(0))
            }));

            let raw = |event: &Event<'_>| {
                event
                    .attr()
                    .filter(|attr| {
                        has_slots
                            && attr.type_() == 4
                            && (attr.config() == 0x400 || attr.config_words()[1] == 0)
                    })
                    .map(evc::Attr::config)
            };
            let topdown: Vec<u64> = members
                .iter()
                .filter_map(raw)
                .filter(|config| *config == 0x400 || config & !0x700 == 0x8000)
                .collect();
            assert!(topdown.is_empty() || raw(&members[0]) == Some(0x400), "{}", outline(list));
            assert_eq!(topdown.iter().collect::<HashSet<_>>().len(), topdown.len(), "{}", outline(list));
        }
    });
}

#[test]
fn every_leader_is_on_the_same_cpu_and_thread_and_comes_earlier() {
    let mut members = 0;
    for_random_lists(6, |list, dice| {
        let cpus: CpuSet =
            list.machine().online_cpus().unwrap().iter().filter(|_| dice.bool()).chain([0]).collect();
        for target in [Target::system(), Target::threads([7, 9])]
            .into_iter()
            .flat_map(|target| [target.clone().on_cpus(cpus.clone()), target])
        {
            for plan in [Plan::counting(list, &target), Plan::sampling(list, &target, &Sampling::new())]
                .into_iter()
                .flatten()
            {
                for (position, call) in plan.calls().iter().enumerate() {
                    assert!(call.cpu().is_none_or(|cpu| list.event(call.event()).cpus().contains(cpu)));
                    let Some(leader) = call.leader() else { continue };
                    let own = &plan.calls()[leader];
                    assert!(leader < position && own.leader().is_none());
                    assert_eq!((own.cpu(), own.thread()), (call.cpu(), call.thread()));
                    members += 1;
                }
            }
        }
    });
    assert!(members > 1000);
}

#[test]
fn a_split_keeps_the_events_and_fits() {
    for_random_lists(7, |list, _| {
        let Ok(split) = list.split() else { return assert_eq!(list.check().verdict(), Verdict::DoesNotFit) };
        let again = list.machine().compile(&split).unwrap();
        assert_ne!(again.check().verdict(), Verdict::DoesNotFit);
        let events = |list: &EventList| {
            let mut all: Vec<String> = opened_groups(list)
                .concat()
                .iter()
                .map(|event| event.replace(" pinned=0x1", "").replace(" exclusive=0x1", ""))
                .collect();
            all.sort();
            all
        };
        assert_eq!(events(&again), events(list), "{split}");
    });
}
