//! Gives each event a counter of its own, or finds the events that have too few between them.

use super::rules::{CounterSet, GENERAL};
use crate::base::sorting;

/// Checks that each of `wants` can have a counter of its own. The error is a set of counters that is smaller than the
/// number of events confined to it.
pub(super) fn assign(wants: &[CounterSet]) -> Result<(), CounterSet> {
    let mut holders = [None; CounterSet::BITS as usize];
    for event in 0..wants.len() {
        let mut tried = 0;
        if !make_room(event, wants, &mut holders, &mut tried) {
            return Err(tried);
        }
    }
    Ok(())
}

/// Finds a counter for `event`, and moves other events to other counters if that helps.
fn make_room(
    event: usize,
    wants: &[CounterSet],
    holders: &mut [Option<usize>],
    tried: &mut CounterSet,
) -> bool {
    while wants[event] & !*tried != 0 {
        let counter = (wants[event] & !*tried).trailing_zeros() as usize;
        *tried |= 1 << counter;
        if holders[counter].is_none_or(|holder| make_room(holder, wants, holders, tried)) {
            holders[counter] = Some(event);
            return true;
        }
    }
    false
}

/// Whether the x86 drivers find an assignment. They take the events with the fewest choices first, give each a
/// fixed counter or else its lowest free one, and never go back.
pub(super) fn first_fit_succeeds(wants: &[CounterSet]) -> bool {
    let mut wants = wants.to_vec();
    sorting::sort_by_key(&mut wants, |counters| counters.count_ones());
    let take = |used: CounterSet, counters: CounterSet| {
        let free = counters & !used;
        let choice = if free & !GENERAL != 0 { free & !GENERAL } else { free };
        (choice != 0).then(|| used | 1 << choice.trailing_zeros())
    };
    wants.into_iter().try_fold(0, take).is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn by_brute_force(wants: &[CounterSet], used: CounterSet) -> bool {
        let Some((first, rest)) = wants.split_first() else { return true };
        (0..64).any(|bit| (first & !used) >> bit & 1 == 1 && by_brute_force(rest, used | 1 << bit))
    }

    #[test]
    fn the_matcher_agrees_with_brute_force() {
        let mut random = fastrand::Rng::with_seed(6);
        let mut outcomes = [0; 2];
        for _ in 0..20_000 {
            let wants: Vec<CounterSet> =
                (0..random.usize(..8)).map(|_| random.u64(..) & random.u64(..) & 0x3_0000_001f).collect();
            let outcome = assign(&wants);
            assert_eq!(outcome.is_ok(), by_brute_force(&wants, 0), "{wants:x?}");
            assert!(outcome.is_ok() || !first_fit_succeeds(&wants), "{wants:x?}");
            if let Err(scarce) = outcome {
                let confined = wants.iter().filter(|&counters| counters & !scarce == 0).count();
                assert!(confined > scarce.count_ones() as usize, "{wants:x?} are not short of {scarce:x}");
            }
            outcomes[usize::from(outcome.is_ok())] += 1;
        }
        assert!(outcomes.iter().all(|&count| count > 2000), "{outcomes:?}");
    }
}
