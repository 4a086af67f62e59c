//! Sets of CPU numbers.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind};
use crate::base::limits;

/// A set of CPU numbers, written as the kernel writes it: `0-3,8`.
///
/// ```
/// let cpus: evc::CpuSet = "8,0-2".parse()?;
/// assert_eq!(cpus.iter().collect::<Vec<_>>(), [0, 1, 2, 8]);
/// assert_eq!(cpus.to_string(), "0-2,8");
/// # Ok::<(), evc::Error>(())
/// ```
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct CpuSet {
    /// The ranges are inclusive and sorted, and neither touch nor overlap.
    ranges: Arc<[(u32, u32)]>,
}

impl CpuSet {
    fn from_ranges(mut ranges: Vec<(u32, u32)>) -> Self {
        super::sorting::sort(&mut ranges);
        ranges.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        CpuSet { ranges: ranges.into() }
    }

    /// The CPUs, in rising order.
    pub fn iter(&self) -> impl Iterator<Item = u32> {
        self.ranges.iter().flat_map(|&(first, last)| first..=last)
    }

    /// How many CPUs there are.
    pub fn len(&self) -> usize {
        self.ranges.iter().map(|&(first, last)| (last - first) as usize + 1).sum()
    }

    /// Whether there is no CPU.
    pub fn is_empty(&self) -> bool {
        self.ranges.is_empty()
    }

    /// Whether `cpu` is in the set.
    pub fn contains(&self, cpu: u32) -> bool {
        let next = self.ranges.partition_point(|&(_, last)| last < cpu);
        self.ranges.get(next).is_some_and(|&(first, _)| first <= cpu)
    }

    /// The CPUs that are in both sets.
    pub fn intersection(&self, other: &CpuSet) -> CpuSet {
        let mut shared = Vec::new();
        for &(first, last) in self.ranges.iter() {
            let from = other.ranges.partition_point(|range| range.1 < first);
            let overlapping = other.ranges[from..].iter().take_while(|range| range.0 <= last);
            shared.extend(overlapping.map(|range| (first.max(range.0), last.min(range.1))));
        }
        if *shared == *self.ranges { self.clone() } else { CpuSet { ranges: shared.into() } }
    }

    /// The CPUs that are in either set.
    pub fn union(&self, other: &CpuSet) -> CpuSet {
        Self::from_ranges([&*self.ranges, &*other.ranges].concat())
    }

    pub(crate) fn first(&self) -> Option<u32> {
        self.ranges.first().map(|range| range.0)
    }

    pub(crate) fn without(&self, other: &CpuSet) -> CpuSet {
        self.iter().filter(|&cpu| !other.contains(cpu)).collect()
    }
}

impl FromIterator<u32> for CpuSet {
    fn from_iter<I: IntoIterator<Item = u32>>(cpus: I) -> Self {
        Self::from_ranges(cpus.into_iter().map(|cpu| (cpu, cpu)).collect())
    }
}

impl FromStr for CpuSet {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let wrong = |reason: String| {
            Error::error(Kind::Target, format!("{} is not a list of CPUs: {reason}", quote(text.trim())))
                .with_help("write numbers and ranges, such as `0-3,8`")
        };
        let number = |word: &str| match word.trim().parse() {
            Ok(cpu) if cpu < limits::CPUS => Ok(cpu),
            _ => Err(wrong(format!("{} is not a number below {}", quote(word.trim()), limits::CPUS))),
        };
        let mut ranges = Vec::new();
        for part in text.trim().split_terminator(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = (number(first)?, number(last)?);
            if range.0 > range.1 {
                return Err(wrong(format!("{} runs backwards", quote(part))));
            }
            ranges.push(range);
        }
        Ok(Self::from_ranges(ranges))
    }
}

impl fmt::Display for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.ranges.iter().map(|&(first, last)| match first == last {
            true => first.to_string(),
            false => format!("{first}-{last}"),
        });
        f.pad(&parts.collect::<Vec<_>>().join(","))
    }
}

impl fmt::Debug for CpuSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CpuSet({self})")
    }
}
