//! The numbers and labels of rows, as text.

use crate::backend::count::reading::State;
use crate::measure::rows::count_row::CountRow;
use crate::measure::rows::rates::Rate;
use crate::measure::rows::value_row::ValueRow;

/// What follows the name of a row that is the whole system's among rows of tasks.
pub(super) const SYSTEM_WIDE: &str = "  (whole system)";

impl CountRow {
    /// Its value with this many decimals, or perf's words for the lack of one.
    pub(super) fn value_text(&self, decimals: usize) -> String {
        let Some(mean) = self.mean() else {
            return if self.state() == State::Unsupported { "<not supported>" } else { "<not counted>" }
                .into();
        };
        match self.readings[0].count() {
            // A count past 2^53 has more digits than a float.
            Some(count) if decimals == 0 && count as f64 == mean.value => count.to_string(),
            _ => format!("{:.decimals$}", mean.value),
        }
    }

    pub(super) fn short_value_text(&self) -> String {
        self.value_text(if self.has_decimals { 2 } else { 0 })
    }

    /// Its rate as it is shown. A mean that is only a lower bound shows none.
    pub(super) fn shown_rate(&self) -> Option<ShownRate> {
        let mut rate = ShownRate::of(self.rate.as_ref()?);
        if self.state() == State::Partial {
            rate.value = None;
        }
        Some(rate)
    }
}

pub(super) struct ShownRate {
    pub value: Option<f64>,
    pub decimals: usize,
    pub label: &'static str,
    pub is_bad: Option<bool>,
    pub is_estimated: bool,
}

impl ShownRate {
    fn of(rate: &Rate) -> Self {
        let (divisor, label) = match rate.value() {
            _ if !rate.is_per_second() => (1.0, rate.formula.label),
            Some(1e9..) => (1e9, "G/sec"),
            Some(1e6..) => (1e6, "M/sec"),
            Some(1e3..) => (1e3, "K/sec"),
            _ => (1.0, rate.formula.label),
        };
        let value = rate.value().map(|value| value / divisor);
        ShownRate {
            value,
            decimals: rate.formula.decimals,
            label,
            is_bad: rate.is_bad(),
            is_estimated: rate.is_estimated,
        }
    }

    pub(super) fn text(&self) -> Option<String> {
        self.value.map(|value| format!("{value:.*}", self.decimals))
    }
}

/// A unit and a metric's name, as perf joins them.
pub(super) fn with_unit(unit: &str, name: &str) -> String {
    if unit.is_empty() { name.to_owned() } else { format!("{unit}  {name}") }
}

impl ValueRow {
    pub(super) fn label(&self) -> String {
        with_unit(self.metric().unit(), &self.name)
    }

    /// The value with perf's decimals; or with at least `least`, and enough for three digits.
    pub(super) fn number(&self, least: usize, has_perf_decimals: bool) -> Option<String> {
        let value = self.value()?;
        // The fewest decimals that show three digits.
        let mut shifted = std::iter::successors(Some(value.abs()), |size| Some(size * 10.0)).take(12);
        let enough = if value == 0.0 { 2 } else { shifted.position(|size| size >= 100.0).unwrap_or(12) };
        let decimals = match has_perf_decimals {
            true if self.metric().unit().is_empty() => 2,
            true => 1,
            false => enough.max(least),
        };
        Some(format!("{value:.decimals$}"))
    }
}
