//! The operators and functions of two values, and what they compute.

/// Recordings store these names; see `portable`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Operator {
    Or,
    Xor,
    And,
    Less,
    Greater,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Min,
    Max,
}

/// Why an operation has no result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Undefined {
    ZeroDivisor,
    Overflow,
}

impl Operator {
    pub(crate) fn apply(self, left: f64, right: f64) -> Result<f64, Undefined> {
        let (is_left, is_right) = (left != 0.0, right != 0.0);
        let result = match self {
            Operator::Or => f64::from(is_left || is_right),
            Operator::Xor => f64::from(is_left != is_right),
            Operator::And => f64::from(is_left && is_right),
            Operator::Less => f64::from(left < right),
            Operator::Greater => f64::from(left > right),
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Divide if !is_right => return Err(Undefined::ZeroDivisor),
            Operator::Divide => left / right,
            // As in perf, both operands are truncated to integers.
            Operator::Remainder if right.trunc() == 0.0 => return Err(Undefined::ZeroDivisor),
            Operator::Remainder => left.trunc() % right.trunc(),
            Operator::Min => left.min(right),
            Operator::Max => left.max(right),
        };
        // Adding zero turns -0 into 0.
        if result.is_finite() { Ok(result + 0.0) } else { Err(Undefined::Overflow) }
    }

    /// The result, if this one operand decides it: `1 | x` and `0 & x` need no `x`.
    pub(crate) fn decided_by(self, operand: f64) -> Option<f64> {
        match self {
            Operator::Or if operand != 0.0 => Some(1.0),
            Operator::And if operand == 0.0 => Some(0.0),
            _ => None,
        }
    }

    /// The operator's spelling and precedence. A function has no precedence.
    pub(crate) fn notation(self) -> (&'static str, Option<u8>) {
        match self {
            Operator::Or => ("|", Some(1)),
            Operator::Xor => ("^", Some(2)),
            Operator::And => ("&", Some(3)),
            Operator::Less => ("<", Some(4)),
            Operator::Greater => (">", Some(4)),
            Operator::Add => ("+", Some(5)),
            Operator::Subtract => ("-", Some(5)),
            Operator::Multiply => ("*", Some(6)),
            Operator::Divide => ("/", Some(6)),
            Operator::Remainder => ("%", Some(6)),
            Operator::Min => ("min", None),
            Operator::Max => ("max", None),
        }
    }
}
