//! A formula as it was written. It is a flat list, so that no depth of nesting can exhaust the stack.

use crate::base::diagnostic::written::Span;
use crate::metric::operator::Operator;

#[derive(Clone, Copy, Debug)]
pub(crate) struct ExprId(usize);

/// A function of a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Question {
    /// `has_event`
    HasEvent,
    /// `strcmp_cpuid_str`
    IsCpu,
    /// `source_count`: how many PMUs were summed.
    Units,
    /// `aggr_nr`: how many counters were summed.
    Counters,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Expr {
    Number(f64),
    NotANumber,
    /// An event or another metric.
    Name,
    /// Such as `#num_cores`.
    Literal,
    Question(Question, Span),
    Negative(ExprId),
    Binary(Operator, ExprId, ExprId),
    Choice {
        then: ExprId,
        condition: ExprId,
        otherwise: ExprId,
    },
}

#[derive(Default)]
pub(crate) struct Ast(Vec<(Expr, Span)>);

impl Ast {
    pub(crate) fn push(&mut self, expr: Expr, span: Span) -> ExprId {
        self.0.push((expr, span));
        ExprId(self.0.len() - 1)
    }

    pub(crate) fn get(&self, id: ExprId) -> (Expr, Span) {
        self.0[id.0]
    }
}
