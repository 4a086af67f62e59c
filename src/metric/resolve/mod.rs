//! Resolves formulas into a graph, for one machine, target and core type.
//!
//! The resolver follows references to other metrics and folds constants. It skips dead branches, so their events need
//! not exist and are not opened.

use std::collections::HashMap;

use super::catalog::{Catalog, CatalogEntry};
use super::formula::{Aspect, Formulas, Node, NodeId};
use super::inputs::Inputs;
use super::operator::Operator;
use super::scope::{Extent, MetricScope};
use super::syntax::ast::{Ast, Expr, ExprId, Question};
use super::syntax::{self, lexer};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::written::{Piece, Span, Written};
use crate::base::diagnostic::{Error, Kind, Result};
use crate::base::generic::Tool;
use crate::machine::tables::metric_row::MetricRow;

mod hints;

/// The limit on nesting, with references expanded. A sum of N terms is N deep.
const DEPTH: usize = 300;
/// The limit on a formula's operations and values, with references expanded.
const NODES: usize = 200_000;

/// One instance of a metric, for a core type and a parameter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    /// The core type that events without a PMU resolve to. With `None`, they are summed over all core types.
    pub core: Option<usize>,
    /// What `?` stands for.
    pub parameter: u32,
}

#[derive(Clone)]
pub(super) struct Resolution {
    pub root: Result<NodeId>,
    /// Whether the result differs between core types.
    pub depends_on_core: bool,
}

/// The formula that is being resolved.
struct FormulaText<'a> {
    entry: &'a CatalogEntry,
    text: &'a str,
    ast: Ast,
    variant: Variant,
}

pub(super) struct Resolver<'a> {
    scope: &'a MetricScope,
    catalog: &'a Catalog,
    pub inputs: Inputs<'a>,
    pub formulas: Formulas,
    known: HashMap<(usize, Variant), Resolution>,
    /// The stack of metrics that are being resolved, for finding cycles.
    path: Vec<usize>,
    depth: usize,
    /// Whether the innermost metric, as far as it is resolved, differs between core types.
    depends_on_core: bool,
}

/// Whether `error` is a fault of the formula, and not something that the machine lacks.
pub(super) fn is_fatal(error: &Error) -> bool {
    matches!(error.kind(), Kind::Syntax | Kind::Limit)
}

impl FormulaText<'_> {
    fn point(&self, error: Error, span: Span) -> Error {
        error.at(span).in_expression(&written(self.entry, self.text))
    }
}

/// A formula's text, labelled with its metric's name for messages.
fn written(entry: &CatalogEntry, text: &str) -> Written {
    Written::in_pieces(
        text,
        vec![Piece {
            span: Span::new(0, text.len()),
            file: Some(entry.row.name.as_str().into()),
            is_typed: entry.is_user_defined(),
        }],
    )
}

impl<'a> Resolver<'a> {
    pub(super) fn new(scope: &'a MetricScope, catalog: &'a Catalog) -> Self {
        let (formulas, known, path) = Default::default();
        let inputs = Inputs::new(scope);
        Resolver { scope, catalog, inputs, formulas, known, path, depth: 0, depends_on_core: false }
    }

    /// The formula of the catalog's entry `index`, without its scale.
    pub(super) fn metric(&mut self, index: usize, variant: Variant) -> Resolution {
        if let Some(outcome) = self.known.get(&(index, variant)) {
            return outcome.clone();
        }
        let entry = &self.catalog.entries[index];
        let outer = std::mem::take(&mut self.depends_on_core);
        self.path.push(index);
        let root = self.formula(entry, &entry.row.formula, entry.start, variant);
        self.path.pop();
        let outcome =
            Resolution { root, depends_on_core: std::mem::replace(&mut self.depends_on_core, outer) };
        // Fatal errors are not cached: a cycle or too much depth depends on the path to the metric.
        if !outcome.root.as_ref().is_err_and(is_fatal) {
            self.known.insert((index, variant), outcome.clone());
        }
        outcome
    }

    pub(super) fn threshold(&mut self, index: usize, variant: Variant) -> Option<NodeId> {
        let entry = &self.catalog.entries[index];
        if entry.row.threshold.is_empty() {
            return None;
        }
        self.formula(entry, &entry.row.threshold, 0, variant).ok()
    }

    fn formula(
        &mut self,
        entry: &CatalogEntry,
        text: &str,
        start: usize,
        variant: Variant,
    ) -> Result<NodeId> {
        let (ast, root) =
            syntax::parse(text, start).map_err(|error| error.in_expression(&written(entry, text)))?;
        self.expression(&FormulaText { entry, text, ast, variant }, root)
    }

    fn expression(&mut self, source: &FormulaText<'_>, id: ExprId) -> Result<NodeId> {
        let (expr, span) = source.ast.get(id);
        if self.depth >= DEPTH {
            return Err(source.point(too_deep(), span));
        }
        self.depth += 1;
        let node = match expr {
            Expr::Number(number) if number.is_finite() => Ok(self.formulas.add(Node::Number(number))),
            Expr::Number(_) | Expr::NotANumber => Err(source.point(no_number(expr, source.entry), span)),
            Expr::Name => self.name(source, span),
            Expr::Literal => self.literal(source, span),
            Expr::Question(question, name) => self.question(source, question, name),
            Expr::Negative(operand) => self.expression(source, operand).map(|operand| {
                let zero = self.formulas.add(Node::Number(0.0));
                self.formulas.add(Node::Binary(Operator::Subtract, zero, operand))
            }),
            Expr::Binary(operator, left, right) => self.binary(source, operator, [left, right]),
            Expr::Choice { then, condition, otherwise } => self.choice(source, condition, [then, otherwise]),
        };
        self.depth -= 1;
        let size = self.formulas.size(node.clone()?);
        match (size.depth > DEPTH, size.nodes > NODES) {
            (false, false) => node,
            (true, _) => Err(source.point(too_deep(), span)),
            (_, true) => Err(source.point(too_large(), span)),
        }
    }

    fn binary(
        &mut self,
        source: &FormulaText<'_>,
        operator: Operator,
        operands: [ExprId; 2],
    ) -> Result<NodeId> {
        let is_logical = matches!(operator, Operator::And | Operator::Or);
        let mut nodes = Vec::with_capacity(2);
        for operand in operands {
            let node = match self.expression(source, operand) {
                Err(error) if !is_logical || is_fatal(&error) => return Err(error),
                node => node,
            };
            let constant = node.as_ref().ok().and_then(|&node| self.formulas.constant(node));
            if let Some(result) = constant.and_then(|constant| operator.decided_by(constant)) {
                return Ok(self.formulas.add(Node::Number(result)));
            }
            nodes.push(node);
        }
        Ok(self.formulas.add(Node::Binary(operator, nodes[0].clone()?, nodes[1].clone()?)))
    }

    fn choice(
        &mut self,
        source: &FormulaText<'_>,
        condition: ExprId,
        [then, otherwise]: [ExprId; 2],
    ) -> Result<NodeId> {
        let condition = self.expression(source, condition)?;
        if let Some(constant) = self.formulas.constant(condition) {
            return self.expression(source, if constant != 0.0 { then } else { otherwise });
        }
        let (then, otherwise) = (self.expression(source, then)?, self.expression(source, otherwise)?);
        Ok(self.formulas.add(Node::Choice { then, condition, otherwise }))
    }

    /// Resolves a name as a metric, or else as an event.
    fn name(&mut self, source: &FormulaText<'_>, span: Span) -> Result<NodeId> {
        if source.entry.is_user_defined() {
            self.refuse_bare_hyphens(source, span)?;
        }
        let name = lexer::unescape(span.of(source.text));
        if let Some(event) = name.strip_suffix(":R").or(name.strip_suffix("/R")) {
            return self.latency(source, span, event);
        }
        let namesakes = self.catalog.named(&name);
        self.depends_on_core |= namesakes.iter().any(|&index| self.catalog.entries[index].core.is_some());
        let Some(index) = self.catalog.find(&name, source.variant.core) else {
            return self.event(source, span, Aspect::Count);
        };
        if self.path.contains(&index) {
            // `cycles=cycles:u` is no cycle, and neither is `cycles=cycles / 2`.
            let is_event =
                self.path.last() == Some(&index) && self.inputs.find(&name, source.variant.core).is_ok();
            return if is_event {
                self.event(source, span, Aspect::Count)
            } else {
                Err(source.point(self.cycle(index), span))
            };
        }
        let outcome = self.metric(index, source.variant);
        self.depends_on_core |= outcome.depends_on_core;
        outcome.root
    }

    fn event_text(source: &FormulaText<'_>, span: Span) -> String {
        lexer::unescape(span.of(source.text)).replace('?', &source.variant.parameter.to_string())
    }

    fn event(&mut self, source: &FormulaText<'_>, span: Span, aspect: Aspect) -> Result<NodeId> {
        let text = Self::event_text(source, span);
        self.read(&text, source.variant.core, aspect).map_err(|error| self.bad_event(source, span, &error))
    }

    fn read(&mut self, text: &str, core: Option<usize>, aspect: Aspect) -> Result<NodeId> {
        let found = self.inputs.find(text, core)?;
        self.depends_on_core |= found.depends_on_core;
        let mut sum = None;
        for input in found.inputs {
            if let Some(obstacle) = self.inputs.obstacle(input) {
                return Err(obstacle);
            }
            let node = self.formulas.add(Node::Input(input, aspect));
            sum = Some(sum.map_or(node, |sum| self.formulas.add(Node::Binary(Operator::Add, sum, node))));
        }
        sum.ok_or_else(|| Error::error(Kind::UnknownEvent, format!("there is no event {}", quote(text))))
    }

    /// An event with `:R` is a retire latency, which only sampling measures. The vendor's mean is used instead.
    fn latency(&mut self, source: &FormulaText<'_>, span: Span, event: &str) -> Result<NodeId> {
        let event = event.split_once('/').map_or(event, |(_, inner)| inner);
        let index = self.catalog.find(&MetricRow::latency_name(event), source.variant.core);
        let mean = index.and_then(|index| self.catalog.entries[index].row.formula.parse::<f64>().ok());
        match mean.filter(|mean| mean.is_finite()) {
            Some(mean) => Ok(self.formulas.add(Node::Typical(mean))),
            None => {
                let message = format!("the vendor's table has no mean retire latency for {}", quote(event));
                let help = "an events directory can give one, as the event's `RetirementLatencyMean`";
                Err(source.point(Error::error(Kind::Unsupported, message).with_help(help), span))
            }
        }
    }

    fn literal(&mut self, source: &FormulaText<'_>, span: Span) -> Result<NodeId> {
        let name = span.of(source.text)[1..].to_ascii_lowercase();
        let Some(tool) = Tool::named(&name).filter(|tool| !tool.is_time()) else {
            return Err(source.point(hints::unknown_literal(span.of(source.text)), span));
        };
        self.depends_on_core |= tool == Tool::Slots && self.scope.machine.is_hybrid();
        if let Some(extent) = Extent::of(tool) {
            return Ok(self.formulas.add(Node::Extent(extent)));
        }
        if let Some(constant) = self.scope.constant(tool, source.variant.core) {
            return Ok(self.formulas.add(Node::Number(constant)));
        }
        // Where the CPU does not state the frequency, it is measured.
        if tool == Tool::TscFrequency
            && let Ok(rate) = self.read("msr/tsc/", None, Aspect::Rate)
        {
            return Ok(rate);
        }
        let message = format!("this machine does not say what {} is", quote(span.of(source.text)));
        Err(source.point(Error::error(Kind::Unsupported, message), span))
    }

    fn question(&mut self, source: &FormulaText<'_>, question: Question, span: Span) -> Result<NodeId> {
        let (text, core) = (Self::event_text(source, span), source.variant.core);
        let answer = match question {
            Question::Units => return self.event(source, span, Aspect::Units),
            Question::Counters => return self.event(source, span, Aspect::Counters),
            Question::HasEvent => {
                let found = self.inputs.find(&text, core);
                self.depends_on_core |= found.as_ref().is_ok_and(|found| found.depends_on_core);
                found.is_ok()
            }
            Question::IsCpu => {
                let pmu = self.scope.cores.get(core.unwrap_or(0));
                pmu.map_or(self.scope.machine.platform().table(), |pmu| pmu.table()).is_for(&text)
            }
        };
        Ok(self.formulas.add(Node::Number(f64::from(answer))))
    }

    fn cycle(&self, index: usize) -> Error {
        let circle = self.path.iter().skip_while(|&&step| step != index).chain([&index]);
        let names: Vec<String> =
            circle.take(12).map(|&step| quote(&self.catalog.entries[step].row.name)).collect();
        Error::error(Kind::Syntax, format!("{} is defined by itself, in a cycle", names[0]))
            .with_help(names.join(" needs "))
    }
}

fn too_deep() -> Error {
    Error::error(Kind::Limit, format!("this formula nests deeper than the limit of {DEPTH} operations"))
}

fn too_large() -> Error {
    let message =
        format!("with its metrics written out, this formula is larger than the limit of {NODES} parts");
    Error::error(Kind::Limit, message)
}

fn no_number(expr: Expr, entry: &CatalogEntry) -> Error {
    match expr {
        Expr::NotANumber => {
            let message =
                format!("this machine has none of the events that {} could use", quote(&entry.row.name));
            Error::error(Kind::Unsupported, message)
        }
        _ => Error::error(Kind::Limit, "this number is too large"),
    }
}
