//! The values of one measure in each run of one command.

use crate::backend::count::reading::State;
use crate::metric::input_counts::weaker;

/// One number of one run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Observation {
    pub value: Option<f64>,
    pub state: State,
}

/// What one measure read in each round of one command.
#[derive(Clone, Debug)]
pub struct Samples {
    pub(crate) name: String,
    pub(crate) measured_as: String,
    pub(crate) unit: String,
    /// The step between the values that it can take, or 0.
    pub(crate) resolution: f64,
    pub(crate) observations: Vec<Observation>,
}

impl Samples {
    /// The measure's name: an event or metric as it was written, `wall_time`, `user_time`, `system_time` or `peak_memory`.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The unit of the values. Times are in `s` and memory in `B`; a plain count has none.
    pub fn unit(&self) -> &str {
        &self.unit
    }

    /// The value in each round, or `None` where there was no count.
    pub fn values(&self) -> impl ExactSizeIterator<Item = Option<f64>> + Clone {
        self.observations.iter().map(|observation| observation.value)
    }

    pub(crate) fn known(&self) -> impl Iterator<Item = f64> + Clone {
        self.values().flatten()
    }

    /// The weakest state of the runs that have a value. If others have none, the mean is an estimate at best.
    pub fn state(&self) -> State {
        let known = self.observations.iter().filter(|observation| observation.value.is_some());
        match known.map(|observation| observation.state).reduce(weaker) {
            Some(state) if self.values().all(|value| value.is_some()) => state,
            Some(state) => weaker(state, State::Estimated),
            None => self
                .observations
                .iter()
                .map(|observation| observation.state)
                .fold(State::NeverScheduled, weaker),
        }
    }

    /// The mean of the runs that have a value.
    pub fn mean(&self) -> Option<f64> {
        let values = Vec::from_iter(self.known());
        if values.is_empty() { None } else { Some(super::statistics::mean(&values)) }
    }

    /// The standard deviation of those runs, if there are two or more.
    pub fn standard_deviation(&self) -> Option<f64> {
        let values = Vec::from_iter(self.known());
        if values.len() < 2 { None } else { Some(super::statistics::covariance(&values, &values).sqrt()) }
    }

    pub(crate) fn min(&self) -> Option<f64> {
        self.known().reduce(f64::min)
    }

    pub(crate) fn max(&self) -> Option<f64> {
        self.known().reduce(f64::max)
    }
}

/// All that was measured of one command.
#[derive(Clone, Debug)]
pub struct CommandSamples {
    pub(crate) name: String,
    pub(crate) measures: Vec<Samples>,
    /// The exit status of each run, as a shell gives it.
    pub(crate) statuses: Vec<u8>,
}

impl CommandSamples {
    /// The command's name, which by default is its command line.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its samples of each measure.
    pub fn measures(&self) -> &[Samples] {
        &self.measures
    }

    /// Its samples of the measure `name`.
    pub fn get(&self, name: &str) -> Option<&Samples> {
        self.measures.iter().find(|samples| samples.name == name)
    }

    /// Adds one run, which has one observation of each measure. A measure that a run lacks has no value there.
    pub(super) fn add(&mut self, run: Vec<Samples>, status: u8) {
        const MISSING: Observation = Observation { value: None, state: State::NeverScheduled };
        let earlier_runs = self.statuses.len();
        for mut samples in run {
            match self.measures.iter_mut().find(|known| known.name == samples.name) {
                Some(known) if known.measured_as == samples.measured_as => {
                    known.observations.append(&mut samples.observations)
                }
                Some(_) => {}
                None => {
                    samples.observations.splice(..0, vec![MISSING; earlier_runs]);
                    self.measures.push(samples);
                }
            }
        }
        self.statuses.push(status);
        self.measures.iter_mut().for_each(|samples| samples.observations.resize(earlier_runs + 1, MISSING));
    }
}
