//! The records of a ring buffer. Their layouts are in `perf_event_open(2)`.

use super::index::{ANY_CPU, IdEntry};
use crate::base::attr::abi::{read, sample};
use crate::base::attr::{Attr, Field};

pub(super) const HEADER: usize = 8;

/// The `PERF_RECORD_*` types that a sampler parses.
pub(crate) mod kind {
    pub(crate) const LOST: u32 = 2;
    pub(crate) const THROTTLE: u32 = 5;
    pub(crate) const SAMPLE: u32 = 9;
    pub(crate) const AUX: u32 = 11;
    pub(crate) const LOST_SAMPLES: u32 = 13;
}

/// Splits the first whole record off `bytes`.
pub(super) fn split_first(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let size = usize::from(u16::from_ne_bytes(*bytes.get(6..)?.first_chunk()?));
    if size < HEADER { None } else { bytes.split_at_checked(size) }
}

pub(super) fn kind_of(record: &[u8]) -> u32 {
    record.first_chunk().map_or(0, |&bytes| u32::from_ne_bytes(bytes))
}

/// The `index`th 64-bit word after the header.
pub(super) fn word(record: &[u8], index: usize) -> Option<u64> {
    Some(u64::from_ne_bytes(*record.get(HEADER + 8 * index..)?.first_chunk()?))
}

/// Every event has `PERF_SAMPLE_IDENTIFIER`, which puts its id first in a sample and last in any other record.
pub(super) fn id_of(record: &[u8]) -> Option<u64> {
    if kind_of(record) == kind::SAMPLE {
        word(record, 0)
    } else {
        Some(u64::from_ne_bytes(*record[HEADER..].last_chunk()?))
    }
}

/// One record from the kernel. It is contiguous even if it wrapped around the ring.
#[derive(Clone, Copy, Debug)]
pub struct Record<'a> {
    pub(super) bytes: &'a [u8],
    pub(super) source: Option<(&'a IdEntry, &'a Attr)>,
    pub(super) cpu: u32,
}

impl<'a> Record<'a> {
    /// Its `PERF_RECORD_*` number.
    pub fn type_(&self) -> u32 {
        kind_of(self.bytes)
    }

    /// The whole record, with its header. With [`attr`](Self::attr), any parser of perf's records can read it.
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }

    /// The position of its event in [`Plan::events`](crate::Plan::events). `None` if its id is not in the index,
    /// which [`Tally::unattributed`](crate::Tally::unattributed) counts.
    pub fn event(&self) -> Option<usize> {
        self.source.map(|(entry, _)| entry.event())
    }

    /// The attr that its event was opened with.
    pub fn attr(&self) -> Option<&'a Attr> {
        self.source.map(|(_, attr)| attr)
    }

    /// The CPU that it happened on.
    pub fn cpu(&self) -> u32 {
        match self.source.map_or(self.cpu, |(entry, _)| entry.cpu()) {
            ANY_CPU => self.own_cpu().unwrap_or(ANY_CPU),
            cpu => cpu,
        }
    }

    /// The record's `PERF_SAMPLE_CPU` field.
    fn own_cpu(&self) -> Option<u32> {
        let words = self.bytes.as_chunks::<8>().0;
        let word = if self.type_() == kind::SAMPLE {
            let optional = sample::TIME | sample::ADDR | sample::ID | sample::STREAM_ID;
            // The header, the id, the instruction pointer and the task come first.
            words.get(4 + (self.attr()?.value(Field::SAMPLE_TYPE) & optional).count_ones() as usize)?
        } else {
            words.iter().nth_back(1)?
        };
        Some(u32::from_ne_bytes(*word.first_chunk()?))
    }

    /// The record's timestamp, unless its event has `time=0`.
    pub(crate) fn time(&self) -> Option<u64> {
        let fields = self.attr()?.value(Field::SAMPLE_TYPE);
        if fields & sample::TIME == 0 {
            return None;
        }
        if self.type_() == kind::SAMPLE {
            // The time follows the id, the instruction pointer and the pid and tid.
            return word(self.bytes, 3);
        }
        let after_time = fields & (sample::ID | sample::STREAM_ID | sample::CPU | sample::IDENTIFIER);
        let words = self.bytes.as_chunks().0;
        words.iter().nth_back(after_time.count_ones() as usize).map(|&word| u64::from_ne_bytes(word))
    }

    /// Its common fields, if it is a sample.
    pub fn sample(&self) -> Option<Sample<'a>> {
        if self.type_() == kind::SAMPLE { Sample::parse(self.bytes, self.attr()?) } else { None }
    }
}

/// The fields of a sample up to its raw data. Branches, registers, stack and trace data are in [`Record::bytes`].
#[derive(Clone, Copy, Debug)]
pub struct Sample<'a> {
    ip: u64,
    task: [u32; 2],
    time: Option<u64>,
    address: Option<u64>,
    period: u64,
    /// The `PERF_SAMPLE_READ` values: `stride` words for each event, with the count first and the id at `id_at`.
    counts: &'a [[u8; 8]],
    stride: usize,
    id_at: usize,
    call_chain: &'a [[u8; 8]],
    raw: &'a [u8],
}

struct Words<'a>(&'a [[u8; 8]]);

impl<'a> Words<'a> {
    fn take(&mut self, count: u64) -> Option<&'a [[u8; 8]]> {
        self.0.split_off(..usize::try_from(count).ok()?)
    }

    fn next(&mut self) -> Option<u64> {
        Some(u64::from_ne_bytes(self.take(1)?[0]))
    }
}

impl<'a> Sample<'a> {
    fn parse(record: &'a [u8], attr: &Attr) -> Option<Self> {
        let has = |bit| attr.value(Field::SAMPLE_TYPE) & bit != 0;
        let mut words = Words(record.get(HEADER..)?.as_chunks().0);
        let (_id, ip, task) = (words.next()?, words.next()?, words.take(1)?[0]);
        let task = [0, 4].map(|at| u32::from_ne_bytes([task[at], task[at + 1], task[at + 2], task[at + 3]]));
        let time = if has(sample::TIME) { Some(words.next()?) } else { None };
        let address = if has(sample::ADDR) { Some(words.next()?) } else { None };
        let _ids_and_cpu = words.take(u64::from(has(sample::ID)) + u64::from(has(sample::STREAM_ID)) + 1)?;
        let period = if has(sample::PERIOD) { words.next()? } else { attr.value(Field::PERIOD) };

        let format = attr.value(Field::READ_FORMAT);
        let lost = usize::from(format & read::LOST != 0);
        let (mut counts, mut stride, mut id_at) = (&[][..], 2 + lost, 1);
        if has(sample::READ) && format & read::GROUP != 0 {
            let (members, _times) = (words.next()?, words.take(2)?);
            counts = words.take(members.checked_mul(stride as u64)?)?;
        } else if has(sample::READ) {
            // The two times lie between the count and its id.
            (stride, id_at) = (4 + lost, 3);
            counts = words.take(stride as u64)?;
        }
        let depth = if has(sample::CALLCHAIN) { words.next()? } else { 0 };
        let call_chain = words.take(depth)?;
        let mut raw = &[][..];
        if has(sample::RAW) {
            let (size, rest) = words.0.as_flattened().split_first_chunk()?;
            raw = rest.get(..u32::from_ne_bytes(*size) as usize)?;
        }
        Some(Sample { ip, task, time, address, period, counts, stride, id_at, call_chain, raw })
    }

    /// The instruction pointer.
    pub fn ip(&self) -> u64 {
        self.ip
    }

    /// The process that was running.
    pub fn process(&self) -> u32 {
        self.task[0]
    }

    /// The thread that was running.
    pub fn thread(&self) -> u32 {
        self.task[1]
    }

    /// The kernel's time in nanoseconds, unless the event has `time=0`.
    pub fn time(&self) -> Option<u64> {
        self.time
    }

    /// The address of the data, if [`Sampling::extra_fields`](crate::Sampling::extra_fields) asked for it.
    pub fn address(&self) -> Option<u64> {
        self.address
    }

    /// The sample's period: how many events it represents.
    pub fn period(&self) -> u64 {
        self.period
    }

    /// With `:S`, the id and the count so far of each event in the group. [`Sampler::find`](crate::Sampler::find) maps
    /// an id to its event.
    pub fn counts(&self) -> impl Iterator<Item = (u64, u64)> + use<'a> {
        let id_at = self.id_at;
        self.counts
            .chunks_exact(self.stride)
            .map(move |words| (u64::from_ne_bytes(words[id_at]), u64::from_ne_bytes(words[0])))
    }

    /// The call graph, innermost first, with the kernel's `PERF_CONTEXT_*` marks.
    pub fn call_chain(&self) -> impl Iterator<Item = u64> + use<'a> {
        self.call_chain.iter().map(|&word| u64::from_ne_bytes(word))
    }

    /// A tracepoint's fields, as its `format` file lays them out.
    pub fn raw(&self) -> &'a [u8] {
        self.raw
    }
}

/// Parses `input` as a ring's contents. Its first two bytes choose the attr.
#[cfg(fuzzing)]
#[doc(hidden)]
pub fn fuzz_records(input: &[u8]) {
    let Some((&[fields, format], mut rest)) = input.split_first_chunk() else { return };
    let mut attr = Attr::new(0, [0; 5]);
    attr.set(Field::SAMPLE_TYPE, u64::from(fields) << 2 | u64::from(format & 1) << 10);
    attr.set(Field::READ_FORMAT, format);
    while let Some((bytes, later)) = split_first(rest) {
        let sample = Sample::parse(bytes, &attr);
        let lengths = sample
            .map(|sample| 8 * (sample.counts().count() + sample.call_chain().count()) + sample.raw().len());
        assert!(lengths.is_none_or(|length| length <= bytes.len()));
        std::hint::black_box((id_of(bytes), word(bytes, 2)));
        rest = later;
    }
}
