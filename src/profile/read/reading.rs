//! Runs the stages of reading, and says what the recording lacks.

use std::fs::File;

use byteorder::NativeEndian;
use linux_perf_event_reader::{RawData, RecordType, SampleFormat, get_record_timestamp};

use super::Fields;
use super::container::{Container, Ending, RawRecord};
use super::description::Description;
use super::happening::{Change, Happening, Sample};
use super::options::{GroupBy, ReadOptions};
use super::order::TimeOrder;
use super::profile::Profile;
use super::programs::{Finder, Programs};
use super::tables::is_called;
use super::tally::Tally;
use crate::base::diagnostic::words::{all, counted, quote};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result};
use crate::base::sorting;
use crate::machine::symbols::code_map::Detail;
use crate::profile::format::kind;

struct Reading<'a> {
    description: Description,
    order: TimeOrder<Happening>,
    tally: Tally<'a>,
    /// Losses as the rings reported them, and as the recorder added them up at the end. Each has the other's too.
    lost: [u64; 2],
    /// Samples that are of no known event, or too short.
    unreadable: u64,
}

impl Profile {
    /// Reads the recording in `file`, which may be a pipe and is called `name`. `progress` gets the bytes that are
    /// done, and the bytes in all if that is known.
    ///
    /// # Errors
    /// If it is no recording, none of its events can be read, or it lacks the event of `options`.
    pub fn read(
        file: File,
        name: &str,
        options: &ReadOptions,
        mut progress: impl FnMut(u64, Option<u64>),
    ) -> Result<Profile> {
        let written = file.metadata().ok().filter(|own| own.is_file()).and_then(|own| own.modified().ok());
        let programs = Programs::new(Finder {
            cache: options.build_id_cache.clone(),
            recorded: written,
            detail: if options.finest() == GroupBy::Line { Detail::Lines } else { Detail::Functions },
            kernel: Default::default(),
        });
        let (shown, mut description) = (quote(name), Description::default());
        let mut container = Container::open(file, &shown, &mut description)?;
        let mut reading = Reading {
            description,
            order: TimeOrder::new(),
            tally: Tally::new(options, programs),
            lost: [0; 2],
            unreadable: 0,
        };
        let length = container.length;
        let ending = container.read(|record| reading.add(record), |done| progress(done, length)).err();
        reading.order.finish(|happening| reading.tally.add(happening, &reading.description));

        let fault = match ending {
            Some(Ending::Failed(cause)) => Some(format!("cannot be read to its end: {cause}")),
            Some(Ending::Damaged) => Some("is damaged".into()),
            Some(Ending::Cut) => Some("is cut short".into()),
            None => container
                .lacks_sections
                .then(|| "lacks its last sections, as if it were cut or never finished".into()),
        };
        reading.check_events(&shown, fault.as_deref())?;
        let fault = fault.map(|fault| {
            Diagnostic::warning(Kind::Partial, format!("{shown} {fault}"))
                .with_help("the report is of the samples before that")
        });
        let notes = fault.into_iter().chain(reading.warnings()).collect();
        Ok(Profile::new(name, reading.tally, reading.lost[0].max(reading.lost[1]), notes))
    }
}

impl Reading<'_> {
    fn add(&mut self, record: RawRecord<'_>) {
        let Reading { description, order, tally, .. } = self;
        if record.kind == kind::FINISHED_ROUND {
            order.end_round(|happening| tally.add(happening, description));
        } else if RecordType(record.kind).is_user_type() {
            description.add_record(record);
        } else if self.add_from_kernel(record).is_none() && record.kind == kind::SAMPLE {
            self.unreadable += 1;
        }
    }

    fn add_from_kernel(&mut self, record: RawRecord<'_>) -> Option<()> {
        let Reading { description, order, tally, lost, .. } = self;
        let source = description.source_of(record)?;
        let event = &description.events[source.0];
        let happening = match record.kind {
            kind::SAMPLE => {
                Happening::Sample(Sample::parse(record, source, event, tally.options.gathers_stacks)?)
            }
            kind::UNTHROTTLE => Happening::Gap,
            kind::LOST => {
                lost[0] = lost[0].saturating_add(Fields(record.body).words().nth(1)?);
                Happening::Gap
            }
            kind::LOST_SAMPLES => {
                lost[1] = lost[1].saturating_add(Fields(record.body).u64()?);
                Happening::Gap
            }
            _ => Happening::Change(Box::new(Change::parse(record)?)),
        };
        let time = match &happening {
            Happening::Sample(sample) => sample.time,
            _ => get_record_timestamp::<NativeEndian>(
                RecordType(record.kind),
                RawData::Single(record.body),
                &event.layout,
            ),
        };
        match time {
            Some(time @ 1..) => order.push(time, happening, |happening| tally.add(happening, description)),
            _ => tally.add(happening, description),
        }
        Some(())
    }

    fn check_events(&self, shown: &str, fault: Option<&str>) -> Result<()> {
        let events = &self.description.events;
        if events.is_empty() {
            let fault = fault.map(|fault| format!("{fault}, and ")).unwrap_or_default();
            return Err(Error::error(
                Kind::File,
                format!("{shown} {fault}describes no event that can be read"),
            ));
        }
        match &self.tally.options.event {
            Some(wanted) if !events.iter().any(|event| is_called(&event.name, wanted)) => {
                let sampled = events.iter().filter(|event| !event.name.starts_with("dummy"));
                let names = sorting::distinct(sampled.map(|event| quote(&event.name)));
                Err(Error::error(Kind::UnknownEvent, format!("{shown} has no event {}", quote(wanted)))
                    .with_help(format!("it has {}", all(names))))
            }
            _ => Ok(()),
        }
    }

    fn warnings(&self) -> Vec<Diagnostic> {
        let (events, lost) = (&self.description.events, self.lost[0].max(self.lost[1]));
        let mut warnings = Vec::new();
        let mut warn_if = |holds: bool, message: &str, help: &str| {
            warnings.extend(holds.then(|| Diagnostic::warning(Kind::Partial, message).with_help(help)));
        };
        warn_if(
            lost > 0,
            &format!("the recording lost {}, so the shares may be skewed", counted(lost as usize, "record")),
            "record with larger rings (`-m`) or at a lower rate (`-F`)",
        );
        warn_if(
            self.unreadable > 0,
            &format!("{} cannot be read", counted(self.unreadable as usize, "sample")),
            "they are damaged, or of no event that the file describes, and are left out",
        );
        warn_if(
            self.order.has_overflowed,
            "millions of records come without a mark of their order, so some samples may be taken for other code's",
            "record with smaller rings (`-m`)",
        );
        warn_if(
            self.description.has_trace,
            "the hardware trace is not decoded",
            "`perf report --itrace` does that",
        );
        warn_if(
            self.description.has_unknown_metric,
            "a metric of the recording cannot be read",
            "a newer evc may have written it",
        );
        warn_if(
            events.iter().any(|event| event.is_inherited)
                && events.iter().any(|event| !event.metrics.is_empty() && !event.is_inherited),
            "new threads and children were not sampled, because the kernel could not read a group in their samples",
            "Linux 6.12 can; on an older one, record with `-a`, or with `-p` once the threads run",
        );
        let idle = self.tally.has_counted.iter().filter(|&(_, &has_counted)| !has_counted);
        let (silenced, idle): (Vec<_>, Vec<_>) =
            idle.map(|(&event, _)| &events[event]).partition(|event| event.cannot_fire);
        let [silenced, idle] =
            [silenced, idle].map(|events| sorting::distinct(events.iter().map(|event| quote(&event.name))));
        warn_if(
            !silenced.is_empty(),
            &format!("metrics of {} have no value, since that happens only in the kernel", all(&silenced)),
            "record the kernel too, which needs root or a kernel.perf_event_paranoid of 1",
        );
        warn_if(
            !idle.is_empty(),
            &format!("{} read 0 in every sample", all(&idle)),
            "that may be true, but a hypervisor can also hide an event in this way",
        );
        if self.tally.options.gathers_stacks {
            let has_call_graphs =
                events.iter().any(|event| event.layout.sample_format.contains(SampleFormat::CALLCHAIN));
            warn_if(
                !has_call_graphs,
                "the recording has no call graphs, so each stack is one function",
                "record with `-g`",
            );
            warn_if(
                events.iter().any(|event| event.lacks_user_frames),
                "the stacks lack their callers in user space, because only frame pointers are followed",
                "record with `-g`, or unwind `dwarf` and `lbr` with `perf script`",
            );
        }
        warnings
    }
}
