//! A meter that can also be read into an array, without making rows.

use super::Meter;
use crate::backend::count::this_thread::pages;
use crate::backend::count::this_thread::raw_reads::{RawReader, RawReading};
use crate::backend::plan::target::Target;
use crate::base::diagnostic::Result;
use crate::measure::measurement::Measurement;
use crate::measure::run::Run;

/// A [`Meter`], and a reader of its totals. It is neither `Send` nor `Sync`, since it may hold its thread's pages; but only
/// [`read_plain_pages`](Self::read_plain_pages) and [`read_into`](Self::read_into) touch those.
pub struct ArrayMeter {
    reader: RawReader,
    meter: Meter,
}

impl ArrayMeter {
    /// As [`Measurement::open`].
    pub fn open(measurement: &Measurement, target: &Target) -> Result<ArrayMeter> {
        let meter = measurement.open(target)?;
        Ok(ArrayMeter { reader: RawReader::new(&meter.counters), meter })
    }

    /// Opens the events on the calling thread, which then reads them as [`ThreadCounters`](crate::ThreadCounters) does.
    pub fn open_with_pages(measurement: &Measurement) -> Result<ArrayMeter> {
        let meter = Meter::open(measurement, &Target::this_thread(), pages::open)?;
        Ok(ArrayMeter { reader: RawReader::with_pages(&meter.counters), meter })
    }

    /// As [`Meter::enable`].
    pub fn enable(&mut self) -> Result<()> {
        self.reader.note_switch();
        self.meter.enable()
    }

    /// As [`Meter::disable`].
    pub fn disable(&mut self) -> Result<()> {
        self.reader.note_switch();
        self.meter.disable()
    }

    /// As [`Meter::reset`].
    pub fn reset(&mut self) -> Result<()> {
        self.meter.reset()?;
        self.reader.note_reset(&self.meter.counters);
        Ok(())
    }

    /// As [`Meter::read`].
    pub fn read(&mut self) -> Result<Run> {
        self.meter.read()
    }

    /// How many totals there are. Unless rows are divided by place or PMU, they are the events' rows.
    #[inline]
    pub fn totals(&self) -> usize {
        self.reader.totals()
    }

    /// The quickest case of [`read_into`](Self::read_into), which cannot panic. Returns whether it has served.
    #[inline]
    pub fn read_plain_pages<T>(&mut self, places: &mut [T], convert: impl Fn(RawReading) -> T) -> bool {
        self.reader.read_plain_pages(places, convert).is_some()
    }

    /// Writes each total's reading to its place in `places`, as `convert` makes it.
    pub fn read_into<T>(&mut self, places: &mut [T], convert: impl Fn(RawReading) -> T) -> Result<()> {
        self.reader.read(&mut self.meter.counters, places, convert)
    }

    /// As [`read_into`](Self::read_into), for another thread than the one that opened the events, or a forked child.
    pub fn read_without_pages<T>(
        &mut self,
        places: &mut [T],
        convert: impl Fn(RawReading) -> T,
    ) -> Result<()> {
        self.reader.read_without_pages(&mut self.meter.counters, places, convert)
    }

    /// Whether the last read into an array needed no system call.
    pub fn was_fast(&self) -> bool {
        self.reader.was_fast()
    }
}
