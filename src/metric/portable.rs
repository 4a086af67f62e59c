//! A metric as a recording holds it: a formula over the counts of one group, which any machine can evaluate.
//!
//! Invariant: the JSON form of these types is in users' files, so a name in it never changes.

use serde::{Deserialize, Serialize};

use super::operator::Operator;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct PortableMetric {
    pub name: String,
    pub unit: String,
    /// Whether its values are percentages.
    pub is_share: bool,
    /// On a hybrid machine, the core PMU that its group counts on.
    pub core_type: Option<String>,
    /// Its position among the metrics that were asked for.
    pub rank: usize,
    /// How many counts each sample of its group has.
    pub group_size: usize,
    pub(super) scale: f64,
    /// The formula. A step's operands are the positions of earlier steps, and the last step gives the result.
    pub(super) steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Number(f64),
    /// The count of the group's member at this position.
    Count(usize),
    Binary(Operator, usize, usize),
    Choice {
        then: usize,
        condition: usize,
        otherwise: usize,
    },
}

impl PortableMetric {
    /// The positions in its group of the events that it reads.
    pub(crate) fn members(&self) -> impl Iterator<Item = usize> {
        self.steps.iter().filter_map(|step| match step {
            Step::Count(member) => Some(*member),
            _ => None,
        })
    }

    /// The value in the metric's unit. `None` if a count is NaN, a divisor is zero, or the formula is damaged.
    pub(crate) fn evaluate(&self, counts: &[f64]) -> Option<f64> {
        let mut results: Vec<Option<f64>> = Vec::with_capacity(self.steps.len());
        for &step in &self.steps {
            let of = |operand: usize| results.get(operand).copied().flatten();
            results.push(match step {
                Step::Number(number) => Some(number),
                Step::Count(member) => counts.get(member).copied().filter(|count| !count.is_nan()),
                Step::Binary(operator, left, right) => {
                    let decided = |operand| operator.decided_by(of(operand)?);
                    decided(left).or(decided(right)).or_else(|| operator.apply(of(left)?, of(right)?).ok())
                }
                Step::Choice { then, condition, otherwise } => {
                    of(condition).and_then(|truth| of(if truth != 0.0 { then } else { otherwise }))
                }
            });
        }
        Operator::Multiply.apply(results.pop()??, self.scale).ok()
    }
}
