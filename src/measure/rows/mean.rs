//! The mean of several runs.

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mean {
    pub value: f64,
    pub standard_error: f64,
}

impl Mean {
    /// `None` if there are no values.
    pub(crate) fn of(values: impl Iterator<Item = f64> + Clone) -> Option<Mean> {
        let count = values.clone().count() as f64;
        if count == 0.0 {
            return None;
        }
        let value = values.clone().sum::<f64>() / count;
        let variance = values.map(|own| (own - value).powi(2)).sum::<f64>() / (count - 1.0).max(1.0);
        Some(Mean { value, standard_error: (variance / count).sqrt() })
    }

    /// The standard error as a percentage of the mean.
    pub(crate) fn spread(self) -> f64 {
        if self.value == 0.0 { 0.0 } else { 100.0 * self.standard_error / self.value.abs() }
    }
}
