//! Results are written with serde, and read back.

use evc::{
    Aggregation, Diagnostic, Measurement, MetricRequest, Reading, State, StoredRow, StoredRun, Summary,
    Target,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::common::model;
use crate::kernel::{plan, reading, task};
use crate::steady::measure;

fn read_back<T: DeserializeOwned>(value: &impl Serialize) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

#[test]
fn a_run_keeps_each_row_with_its_place_and_its_mark() {
    let machine = model("alderlake");
    let request = MetricRequest::new().define("ipc=instructions / cycles").define("none=faults / 0");
    for aggregation in [Aggregation::Whole, Aggregation::Cpu, Aggregation::Core, Aggregation::Socket] {
        let measurement = Measurement::new(&machine).metrics(request.clone()).aggregation(aggregation);
        let run = measure(&machine, &measurement, &Target::system());
        let stored: StoredRun = read_back(&run);
        assert_eq!(stored.rows().len(), run.rows().count());
        assert!(stored.rows().iter().any(|row| row.problem().is_some()));
        for (back, row) in stored.rows().iter().zip(run.rows()) {
            assert_eq!((back.name(), back.place(), back.state()), (row.name(), row.place(), row.state()));
            assert_eq!((back.core_type(), back.problem()), (row.core_type(), row.problem()));
            assert_eq!(back.value().map(|value| value as f32), row.value().map(|value| value as f32));
            assert_eq!(back.standard_error(), None);
        }
        let twice: StoredRun = read_back(&Summary::of([&run, &run]));
        assert_eq!(twice.rows()[0].standard_error(), Some(0.0));
    }
}

#[test]
fn counts_keep_an_estimate_and_a_count_past_53_bits() {
    let raw = (1 << 60) + 1;
    let mut counters = plan("amdzen4", "cycles", &task()).open_with(|_| reading(&[raw, 200, 100])).unwrap();
    let counts = counters.read().unwrap();
    let total = counts.totals().next().unwrap();
    assert_eq!(read_back::<Reading>(&total).raw(), raw);
    assert_eq!(read_back::<Reading>(&total.reading()).coverage(), 0.5);
    let row: StoredRow = read_back::<StoredRun>(&counts).rows()[0].clone();
    assert_eq!((row.name(), row.count(), row.state()), ("cycles", Some(2 * raw), State::Estimated));
}

#[test]
fn a_reading_of_an_earlier_release_is_read_and_one_without_its_count_is_refused() {
    let mut old =
        json!({"count": 5, "raw": 5, "state": "exact", "time_enabled": 1, "time_running": 1, "value": 5.0});
    assert_eq!(read_back::<Reading>(&old).count(), Some(5));
    old["count"].take();
    assert!(serde_json::from_value::<Reading>(old).unwrap_err().to_string().contains("needs a count"));
}

#[test]
fn a_diagnostic_keeps_all_but_its_expression() {
    let error = model("amdzen4").compile("faults,cylces").unwrap_err();
    let back: Diagnostic = read_back(&error);
    assert_eq!(serde_json::to_value(&back).unwrap(), serde_json::to_value(&error).unwrap());
    assert_eq!((back.span(), back.suggestions().next()), (Some(7..13), Some("cycles")));
    assert!(back.to_string().contains("did you mean `cycles`"), "{back}");
}
