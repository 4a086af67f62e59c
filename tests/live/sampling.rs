//! Sampling and the ring buffer, against known answers.

use std::sync::atomic::AtomicU64;

use evc::{CallGraph, Plan, Sampler, Sampling, Target};

use crate::breakpoint::{store, watching};
use crate::common::needs::{KERNEL, permitted};
use crate::counting::counts;

/// An enabled sampler for this thread, with ring buffers of one page.
fn sampling(expression: &str, options: Sampling) -> Option<Sampler> {
    let plan = Plan::sampling(&expression.parse().unwrap(), &Target::this_thread(), &options).unwrap();
    let mut sampler = Sampler::with_size(permitted(KERNEL, plan.open())?, 1).unwrap();
    sampler.counters().enable().unwrap();
    Some(sampler)
}

#[test]
fn every_sample_arrives_whole_and_with_its_event_as_the_ring_goes_round() {
    let cells = [AtomicU64::new(0), AtomicU64::new(0)];
    let expression = format!("{},{}", watching(&cells[0], ""), watching(&cells[1], "call-graph=no"));
    let Some(mut sampler) = sampling(
        &expression,
        Sampling::new().call_graph(CallGraph::FramePointer).max_stack(2).extra_fields(1 << 3),
    ) else {
        return;
    };
    let (thread, mut events) = (sampler.plan().target().tasks()[0], Vec::new());
    for _ in 0..500 {
        store(&cells[0], 3);
        store(&cells[1], 1);
        let keep = |record: evc::Record<'_>| {
            let sample = record.sample().unwrap();
            assert_eq!((sample.process(), sample.thread(), sample.period()), (std::process::id(), thread, 1));
            assert_eq!(sample.call_chain().any(|address| address == sample.ip()), record.event() == Some(0));
            // The sample's CPU field follows the header, identifier, IP, TID, time and address.
            assert_eq!(record.cpu().to_ne_bytes(), record.bytes()[48..52]);
            assert_eq!(sample.address(), Some(cells[record.event().unwrap()].as_ptr().addr() as u64));
            events.push(record.event().unwrap());
        };
        sampler.drain(keep).unwrap();
    }
    let tally = sampler.tally().unwrap();
    assert_eq!(
        (events.len(), &tally.samples[..], tally.lost, tally.unreadable_bytes),
        (2000, &[1500, 500][..], 0, 0)
    );
}

#[test]
fn samples_that_find_no_room_are_counted_as_lost() {
    let cell = AtomicU64::new(0);
    let Some(mut sampler) = sampling(&watching(&cell, ""), Sampling::new()) else { return };
    store(&cell, 50_000);
    sampler.drain(|_| ()).unwrap();
    // Older kernels report lost samples only with the next record.
    store(&cell, 1);
    sampler.drain(|_| ()).unwrap();
    let tally = sampler.tally().unwrap();
    assert!(tally.lost > 0);
    assert_eq!(tally.samples[0] + tally.lost, 50_001);
}

#[test]
fn an_overwritten_ring_gives_its_latest_samples_in_order() {
    let cell = AtomicU64::new(0);
    let Some(mut sampler) = sampling(&format!("{}S", watching(&cell, "overwrite")), Sampling::new()) else {
        return;
    };
    store(&cell, 50_000);
    let mut latest = std::collections::BTreeMap::new();
    let keep = |record: evc::Record<'_>| {
        let (id, count) = record.sample().unwrap().counts().next().unwrap();
        assert!(latest.insert(id, count).is_none_or(|earlier| earlier + 1 == count));
    };
    sampler.drain_overwritten(keep).unwrap();
    assert_eq!(latest.values().sum::<u64>(), 50_000);
    assert!(latest.keys().all(|&id| sampler.find(id).is_some()) && sampler.tally().unwrap().overwritten > 0);
}

#[test]
fn a_leaders_samples_hold_its_members_counts_and_nr_limits_them() {
    let cells = [AtomicU64::new(0), AtomicU64::new(0)];
    let Some(mut sampler) = sampling(
        &format!("{{{},{}}}:S", watching(&cells[0], "nr=1"), watching(&cells[1], "")),
        Sampling::new(),
    ) else {
        return;
    };
    store(&cells[1], 5);
    store(&cells[0], 3);
    let mut ids = Vec::new();
    sampler.drain(|record| ids.extend(record.sample().unwrap().counts().map(|(id, _)| id))).unwrap();
    assert_eq!(ids.iter().map(|&id| sampler.find(id).unwrap().event()).collect::<Vec<_>>(), [0, 1]);
    let tally = sampler.tally().unwrap();
    assert_eq!((tally.samples, tally.past_limit), (vec![1, 0], 2));
    assert_eq!(counts(sampler.counters()), [3, 5]);
}

#[test]
fn the_id_index_has_each_events_own_cpus() {
    let last = evc::Machine::live().unwrap().online_cpus().unwrap().iter().last().unwrap();
    let Some(sampler) = sampling(&format!("cpu-clock:u,faults/cpu={last}/u"), Sampling::new()) else {
        return;
    };
    let on_last: Vec<_> = sampler
        .index()
        .iter()
        .filter(|entry| entry.cpu() == last)
        .map(|entry| (entry.event(), entry.ring()))
        .collect();
    let ring = sampler.poll_descriptors().count() - 1;
    assert_eq!(on_last, [(0, ring), (1, ring)]);
    assert_eq!(sampler.index().iter().filter(|entry| entry.event() == 1).count(), 1);
}
