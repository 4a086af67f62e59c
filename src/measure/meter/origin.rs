//! Leads from a run's rows back to their written events and CPUs.

use std::collections::HashMap;

use crate::measure::rows::place::Place;
use crate::measure::rows::row::Row;
use crate::measure::run::Run;

/// Where a row comes from.
#[derive(Debug, Default)]
pub struct Origin {
    /// As [`Event::written_index`](crate::Event::written_index). It is 0 for a metric.
    pub written_index: usize,
    /// As [`Event::written_name`](crate::Event::written_name). It is empty for a metric.
    pub written_name: String,
    /// Its CPU, if it is for one.
    pub cpu: Option<u32>,
}

/// Each of [`Run::rows`], with its origin.
pub fn rows_with_origins(run: &Run) -> impl Iterator<Item = (Row<'_>, Origin)> {
    let list = match &run.rows.metrics {
        Some(metrics) => Some(metrics.events()),
        None => run.counts.first().map(|counts| counts.plan().events()),
    };
    let events = list.into_iter().flat_map(|list| list.events());
    let written: HashMap<usize, _> = events.map(|event| (event.written_index(), event)).collect();
    let of_counts = run.rows.counts.iter().map(move |row| Origin {
        written_index: row.mention,
        written_name: written[&row.mention].written_name(),
        cpu: cpu_of(row.place),
    });
    let of_metrics = run.rows.values.iter().map(|row| Origin { cpu: cpu_of(row.place), ..Origin::default() });
    run.rows().zip(of_counts.chain(of_metrics))
}

fn cpu_of(place: Place) -> Option<u32> {
    match place {
        Place::Cpu(cpu) => Some(cpu),
        _ => None,
    }
}
