//! The text of a comparison's cells: one line for each measure and command.

use crate::backend::count::reading::State;
use crate::measure::compare::change::{Change, Direction};
use crate::measure::compare::comparison::Comparison;
use crate::measure::compare::samples::{CommandSamples, Samples};

/// The bars of a histogram, from the lowest to the highest.
const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
const HISTOGRAM_WIDTH: usize = 12;

/// One command's results for one measure, as text.
#[derive(Clone, Debug)]
pub struct ComparisonLine {
    /// The measure, with `:u` if it fell back to user space.
    pub measure: String,
    /// The command's name.
    pub command: String,
    /// Whether the command is from the baseline.
    pub is_baseline: bool,
    /// The mean and the standard deviation, or why there are none.
    pub mean: String,
    /// The lowest and the highest value.
    pub range: String,
    /// The distribution, on a scale that all commands share.
    pub histogram: String,
    /// The change and its interval.
    pub change: String,
}

/// A divisor and a unit that keep a measure's numbers short.
struct Scale {
    divisor: f64,
    unit: String,
}

impl Scale {
    fn for_size(size: f64, unit: &str) -> Scale {
        let steps: &[(f64, &str)] = match unit {
            "s" => &[(1e-6, "µs"), (1e-3, "ms"), (1.0, "s")],
            "ns" => &[(1.0, "ns"), (1e3, "µs"), (1e6, "ms"), (1e9, "s")],
            "B" => &[(1.0, "B"), (1024.0, "KiB"), (1_048_576.0, "MiB"), (1_073_741_824.0, "GiB")],
            "" if size >= 1e5 => &[(1e3, "K"), (1e6, "M"), (1e9, "G"), (1e12, "T")],
            _ => &[(1.0, unit)],
        };
        let (divisor, unit) = *steps.iter().rfind(|(divisor, _)| size >= *divisor).unwrap_or(&steps[0]);
        Scale { divisor, unit: if unit.is_empty() { String::new() } else { format!(" {unit}") } }
    }

    /// `value` with the decimals that show four digits of `size`, or as the whole number that it is.
    fn number(&self, value: f64, size: f64) -> String {
        let mut shifted = std::iter::successors(Some(size / self.divisor), |size| Some(size * 10.0)).take(9);
        let is_whole = self.divisor == 1.0 && value.fract() == 0.0;
        let decimals = if is_whole { 0 } else { shifted.position(|size| size >= 1000.0).unwrap_or(9) };
        format!("{:.decimals$}", value / self.divisor)
    }
}

/// The mark before a value that is not exact, as in `evc stat`.
fn mark(state: State) -> &'static str {
    match state {
        State::Estimated => "~",
        State::Partial => "?",
        _ => "",
    }
}

fn histogram(samples: &Samples, lowest: f64, highest: f64) -> String {
    let mut bins = [0; HISTOGRAM_WIDTH];
    for value in samples.known() {
        let position = if highest > lowest { (value - lowest) / (highest - lowest) } else { 0.0 };
        bins[((position * HISTOGRAM_WIDTH as f64) as usize).min(HISTOGRAM_WIDTH - 1)] += 1;
    }
    let tallest: usize = bins.into_iter().max().unwrap_or(0);
    let bar = |count: usize| if count == 0 { '·' } else { BARS[(count * BARS.len()).div_ceil(tallest) - 1] };
    bins.into_iter().map(bar).collect()
}

/// A fraction in percent, with the decimals that show two digits of `size`.
fn percent(fraction: f64, size: f64) -> String {
    let mut shifted = std::iter::successors(Some(1000.0 * size), |size| Some(size * 10.0)).take(5);
    let decimals = if size == 0.0 { 1 } else { 1 + shifted.position(|size| size >= 10.0).unwrap_or(5) };
    format!("{:+.decimals$}%", 100.0 * fraction)
}

impl Change {
    fn text(&self) -> String {
        let verdict = match self.direction() {
            Direction::Unclear => "the runs cannot tell",
            direction => direction.as_str(),
        };
        match (self.fraction(), self.interval()) {
            (Some(_), Some((0.0, 0.0))) => "none in any run".into(),
            (Some(fraction), Some((low, high))) => {
                let size = low.abs().max(high.abs());
                let [fraction, low, high] = [fraction, low, high].map(|fraction| percent(fraction, size));
                format!("{}{fraction} ({low} to {high}) {verdict}", mark(self.state()))
            }
            (Some(fraction), None) => format!(
                "{}{}, but too few runs to tell",
                mark(self.state()),
                percent(fraction, fraction.abs())
            ),
            (None, _) if matches!(self.state(), State::Exact | State::Estimated) => {
                format!("from 0: {verdict}")
            }
            (None, _) => "no values to compare".into(),
        }
    }
}

/// The change, its interval and its verdict, as the table of `evc compare` has them.
impl std::fmt::Display for Change {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&self.text())
    }
}

fn line(command: &CommandSamples, samples: &Samples, [lowest, highest]: [f64; 2]) -> ComparisonLine {
    let mut line = ComparisonLine {
        measure: samples.measured_as.clone(),
        command: command.name.clone(),
        is_baseline: false,
        mean: if samples.state() == State::Unsupported { "<not supported>" } else { "<not counted>" }.into(),
        range: String::new(),
        histogram: String::new(),
        change: String::new(),
    };
    if let (Some(mean), Some(min), Some(max)) = (samples.mean(), samples.min(), samples.max()) {
        let size = if mean == 0.0 { max.abs() } else { mean.abs() };
        let scale = Scale::for_size(size, samples.unit());
        let number = |value: f64| if size == 0.0 { "0".into() } else { scale.number(value, size) };
        let spread =
            samples.standard_deviation().map(|spread| format!(" ± {}", number(spread))).unwrap_or_default();
        line.mean = format!("{}{}{spread}{}", mark(samples.state()), number(mean), scale.unit);
        line.range = format!("{} … {}{}", number(min), number(max), scale.unit);
        line.histogram = histogram(samples, lowest, highest);
    }
    line
}

impl Comparison {
    /// The lines of each measure: those of the baseline, and then those of the commands.
    #[doc(hidden)]
    pub fn lines(&self) -> Vec<Vec<ComparisonLine>> {
        let of_measure = |name: &str| {
            let all = || self.baseline.iter().chain(&self.commands).filter_map(|command| command.get(name));
            let lowest = all().filter_map(Samples::min).fold(f64::INFINITY, f64::min);
            let range = [lowest, all().filter_map(Samples::max).fold(lowest, f64::max)];
            let line_of = |command: &CommandSamples| Some(line(command, command.get(name)?, range));
            let saved = self.baseline.iter().filter_map(line_of);
            let mut lines = Vec::from_iter(saved.map(|line| ComparisonLine { is_baseline: true, ..line }));
            for (position, command) in self.commands.iter().enumerate() {
                let change = self
                    .changes()
                    .iter()
                    .find(|change| change.position == position && change.measure() == name);
                let change = change.map(Change::text).unwrap_or_default();
                lines.extend(line_of(command).map(|line| ComparisonLine { change, ..line }));
            }
            lines
        };
        self.commands
            .iter()
            .take(1)
            .flat_map(CommandSamples::measures)
            .map(|samples| of_measure(samples.name()))
            .collect()
    }

    /// What the numbers are, in a sentence or two.
    #[doc(hidden)]
    pub fn caption(&self) -> String {
        let rounds = self.rounds();
        let runs = if rounds == 1 { "1 run".into() } else { format!("{rounds} runs") };
        let means = "Each mean has its standard deviation";
        match (self.baseline.is_empty(), self.commands.len()) {
            (true, 1) => format!("{runs}. {means}."),
            (true, _) => format!(
                "{runs} of each command, in turns. {means}, and each change against the first its 95% interval."
            ),
            (false, _) => format!(
                "{runs}, with no turns against the baseline. {means}, and each change its 95% interval."
            ),
        }
    }
}
