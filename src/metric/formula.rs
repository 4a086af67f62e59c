//! Resolved formulas, stored as one graph so that a metric which others refer to is stored once.
//!
//! A node comes after its operands. Constants are folded as nodes are added.

use std::fmt::Write;

use super::operator::Operator;
use super::scope::Extent;
use super::syntax::lexer::escape;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct NodeId(usize);

/// An event that a formula reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct InputId(pub usize);

/// Which property of an input a formula reads.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Aspect {
    Count,
    /// The count per second of enabled time.
    Rate,
    /// How many PMUs were summed.
    Units,
    /// How many counters were summed.
    Counters,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Node {
    Number(f64),
    /// A vendor's mean retire latency, used in place of a measurement.
    Typical(f64),
    Input(InputId, Aspect),
    Extent(Extent),
    Binary(Operator, NodeId, NodeId),
    Choice {
        then: NodeId,
        condition: NodeId,
        otherwise: NodeId,
    },
}

impl Node {
    fn operands(self) -> impl Iterator<Item = NodeId> {
        let operands = match self {
            Node::Binary(_, left, right) => [Some(left), Some(right), None],
            Node::Choice { then, condition, otherwise } => [Some(then), Some(condition), Some(otherwise)],
            _ => [None; 3],
        };
        operands.into_iter().flatten()
    }
}

/// The size of a formula with its references to other metrics expanded.
#[derive(Clone, Copy)]
pub(super) struct ExpandedSize {
    pub nodes: usize,
    pub depth: usize,
}

#[derive(Default)]
pub(super) struct Formulas {
    nodes: Vec<(Node, ExpandedSize)>,
    /// The name of each input, in event syntax.
    pub input_names: Vec<String>,
}

impl Formulas {
    pub(super) fn add(&mut self, node: Node) -> NodeId {
        if let Node::Binary(operator, left, right) = node
            && let Some((left, right)) = self.constant(left).zip(self.constant(right))
            && let Ok(result) = operator.apply(left, right)
        {
            return self.add(Node::Number(result));
        }
        let mut size = ExpandedSize { nodes: 1, depth: 1 };
        for operand in node.operands().map(|operand| self.size(operand)) {
            size.nodes = size.nodes.saturating_add(operand.nodes);
            size.depth = size.depth.max(operand.depth + 1);
        }
        self.nodes.push((node, size));
        NodeId(self.nodes.len() - 1)
    }

    pub(super) fn node(&self, id: NodeId) -> Node {
        self.nodes[id.0].0
    }

    pub(super) fn size(&self, id: NodeId) -> ExpandedSize {
        self.nodes[id.0].1
    }

    pub(super) fn constant(&self, id: NodeId) -> Option<f64> {
        match self.node(id) {
            Node::Number(number) => Some(number),
            _ => None,
        }
    }

    /// The nodes that `root` needs, each once and after its operands. The last is `root`.
    pub(super) fn steps(&self, root: NodeId) -> Vec<NodeId> {
        let (mut steps, mut waiting) = (Vec::new(), std::collections::BinaryHeap::from([root]));
        while let Some(id) = waiting.pop() {
            if steps.last() != Some(&id) {
                steps.push(id);
                waiting.extend(self.node(id).operands());
            }
        }
        steps.reverse();
        steps
    }

    /// The inputs of `steps`, each once and in their order.
    pub(super) fn inputs(&self, steps: &[NodeId]) -> Vec<InputId> {
        let (mut inputs, mut is_known) = (Vec::new(), vec![false; self.input_names.len()]);
        for &step in steps {
            if let Node::Input(input, _) = self.node(step)
                && !std::mem::replace(&mut is_known[input.0], true)
            {
                inputs.push(input);
            }
        }
        inputs
    }

    /// Prints the formula at `root` in perf's metric syntax.
    pub(super) fn text(&self, root: NodeId) -> String {
        let mut text = String::new();
        self.write(&mut text, root, 0);
        text
    }

    /// Writes the node `id`, in parentheses if its operator binds less tightly than `binding`.
    fn write(&self, text: &mut String, id: NodeId, binding: u8) {
        let own_binding = match self.node(id) {
            Node::Choice { .. } => 0,
            Node::Binary(operator, ..) => operator.notation().1.unwrap_or(u8::MAX),
            _ => u8::MAX,
        };
        if own_binding < binding {
            text.push('(');
            self.write(text, id, 0);
            return text.push(')');
        }
        match self.node(id) {
            Node::Number(number) | Node::Typical(number) => write_number(text, number),
            Node::Extent(extent) => text.extend(["#", extent.tool().name()]),
            Node::Input(input, aspect) => {
                let name = escape(&self.input_names[input.0]);
                match aspect {
                    Aspect::Count => text.push_str(&name),
                    Aspect::Rate => text.push_str("#system_tsc_freq"),
                    Aspect::Units => text.extend(["source_count(", &name, ")"]),
                    Aspect::Counters => text.extend(["aggr_nr(", &name, ")"]),
                }
            }
            Node::Binary(operator, left, right) => match operator.notation() {
                (sign, Some(binding)) => {
                    self.write(text, left, binding);
                    text.extend([" ", sign, " "]);
                    self.write(text, right, binding + 1);
                }
                (function, None) => {
                    text.extend([function, "("]);
                    self.write(text, left, 1);
                    text.push_str(", ");
                    self.write(text, right, 1);
                    text.push(')');
                }
            },
            Node::Choice { then, condition, otherwise } => {
                self.write(text, then, 1);
                text.push_str(" if ");
                self.write(text, condition, 1);
                text.push_str(" else ");
                self.write(text, otherwise, 0);
            }
        }
    }
}

fn write_number(text: &mut String, number: f64) {
    let is_plain = number == 0.0 || (1e-5..1e16).contains(&number.abs());
    // Writing to a string cannot fail.
    let _ = if is_plain { write!(text, "{number}") } else { write!(text, "{number:e}") };
}
