//! How much `evc stat` says of events that the user did not type.

use crate::common::needs::can_count;
use crate::run::{said, shell};

fn warnings(text: &str) -> Vec<&str> {
    text.lines().filter(|line| line.trim_start_matches("# ").starts_with("warning")).collect()
}

#[test]
fn a_metric_that_the_machine_lacks_is_a_warning_only_if_it_is_named() {
    const METRICS: &str = r#"mkdir events; printf %s '[
        {"MetricName": "here", "MetricExpr": "faults:u", "MetricGroup": "Both"},
        {"MetricName": "gone", "MetricExpr": "2 * no.such_event", "MetricGroup": "Both;Lone"},
        {"MetricName": "refused", "MetricExpr": "software@config\\=999@u", "MetricGroup": "Both"}]' >events/metrics.json
        export EVC_EVENTS_DIR=events"#;
    let stat = |options: &str| said(&format!("{METRICS}; evc stat {options} true"));
    for options in ["-M Both", "-M Both -x,", "-M 'her?,gon?,refuse?'"] {
        let Some(text) = stat(options) else { return };
        assert!(warnings(&text).is_empty() && text.contains("gone") && text.contains("refused"), "{text}");
    }
    assert!(stat("-v -M Both").unwrap().contains("note: "));
    for (options, subject) in
        [("-M Both,gone", "`gone`"), ("-e faults:u -M Lone", "`gone`"), ("-M Both,refused", "config=999")]
    {
        let text = stat(options).unwrap();
        assert!(
            matches!(warnings(&text)[..], [only] if only.contains(subject)) && !text.contains('^'),
            "{text}"
        );
    }
}

#[test]
fn a_formula_that_was_typed_keeps_its_carets() {
    if can_count() {
        let text = shell("evc stat --define a=faults:u --define 'b=2 * no.such_event' true").err;
        assert!(text.contains("1 | b=2 * no.such_event\n  |       ^^^^^^^^^^^^^"), "{text}");
    }
}

#[test]
fn an_interval_in_which_nothing_ran_says_so() {
    let Some(text) = said("evc stat -I 100 --define 'a=1 / faults:u' sleep 0.5") else { return };
    assert!(text.contains("(nothing ran)"), "{text}");
}
