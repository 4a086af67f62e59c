//! The compiler's entry points, which take strings and event files.

use std::io::Read;
use std::sync::Arc;

use super::events::EventList;
use super::ir::Ir;
use super::lower::{self, OnError};
use super::syntax::ast::Ast;
use super::{regroup, syntax};
use crate::base::diagnostic::written::{Piece, Span, Written};
use crate::base::diagnostic::{Error, Kind, Notes, Result};
use crate::base::sorting;
use crate::base::{limits, text};
use crate::machine::Machine;

/// An expression or an event file, to be compiled with others. Any string converts into one.
#[derive(Clone, Debug)]
pub struct Input {
    text: String,
    file: Option<Arc<str>>,
    filter: Option<String>,
    is_pfm: bool,
    is_typed: bool,
}

impl Input {
    /// Reads an event file: one or more events a line, and `#` before a comment. Diagnostics call the file `name`.
    ///
    /// # Errors
    /// If the file cannot be read.
    pub fn file(name: &str, content: impl Read) -> Result<Input> {
        let text = text::decode(content).map_err(|error| {
            Error::error(Kind::File, format!("cannot read the event file {name}: {error}")).caused_by(&error)
        })?;
        Ok(Input { text, file: Some(name.into()), filter: None, is_pfm: false, is_typed: true })
    }

    /// Events in libpfm4's spelling, such as `INST_RETIRED:ANY_P:u,{UNHALTED_CORE_CYCLES,LLC_MISSES}`. A line break
    /// may stand for a comma. The encodings are those of evc's own tables.
    ///
    /// ```
    /// let machine = evc::Machine::model("sapphirerapids")?;
    /// let list = machine.compile_inputs([evc::Input::pfm("MEM_LOAD_RETIRED:L3_MISS:u:c=1")])?;
    /// assert_eq!(list.event(0).attr().map(evc::Attr::config), Some(0x010020d1));
    /// # Ok::<(), evc::Error>(())
    /// ```
    pub fn pfm(text: &str) -> Input {
        Input { is_pfm: true, ..Input::from(text) }
    }

    /// Events that evc chose. Diagnostics name them, and show no excerpt of a text that the user never saw.
    pub(crate) fn untyped(text: &str) -> Input {
        Input { is_typed: false, ..Input::from(text) }
    }

    /// Adds a kernel filter, such as `fd == 1`, to every event of this input. Several filters are ANDed. Only
    /// tracepoints, probes and hardware tracers take a filter.
    #[must_use]
    pub fn filtered(mut self, filter: &str) -> Input {
        self.filter = Some(
            self.filter.map_or_else(|| filter.to_owned(), |earlier| format!("({earlier}) && ({filter})")),
        );
        self
    }
}

impl<S: AsRef<str>> From<S> for Input {
    fn from(expression: S) -> Self {
        Input {
            text: expression.as_ref().to_owned(),
            file: None,
            filter: None,
            is_pfm: false,
            is_typed: true,
        }
    }
}

/// Joins the inputs with commas. The returned `Ast` has no events yet: it holds the filters, and marks the inputs in
/// libpfm4's spelling. An empty list of inputs is treated as one empty input.
fn join(inputs: impl IntoIterator<Item = impl Into<Input>>) -> Result<(Written, Ast)> {
    let (mut text, mut pieces, mut ast) = (String::new(), Vec::new(), Ast::default());
    for Input { text: own, file, filter, is_pfm, is_typed } in inputs.into_iter().map(Into::into) {
        text.push_str(if pieces.is_empty() { "" } else { "," });
        refuse_if_long(text.len() + own.len())?;
        let span = Span::new(text.len(), text.len() + own.len());
        pieces.push(Piece { span, file, is_typed });
        ast.filters.extend(filter.map(|filter| (span, filter)));
        ast.pfm_inputs.extend(is_pfm.then_some(span.start));
        text.push_str(&own);
    }
    if pieces.is_empty() {
        pieces.push(Piece { span: Span::default(), file: None, is_typed: true });
    }
    Ok((Written::in_pieces(&text, pieces), ast))
}

fn refuse_if_long(bytes: usize) -> Result<()> {
    if bytes <= limits::EXPRESSION_BYTES {
        return Ok(());
    }
    let message =
        format!("the expression is longer than the limit of {} MiB", limits::EXPRESSION_BYTES >> 20);
    Err(Error::error(Kind::Limit, message))
}

fn parse_piece(text: &str, piece: &Piece, ast: &mut Ast) -> Result<()> {
    let outcome = match piece.file {
        _ if ast.pfm_inputs.binary_search(&piece.span.start).is_ok() => {
            syntax::pfm::parse(text, piece.span.range(), ast)
        }
        Some(_) => syntax::parse_lines(text, piece.span.range(), ast),
        None => syntax::parse(text, piece.span.range(), ast),
    };
    // The error for an empty input has no span. Among several inputs it needs one, to show which input is empty.
    outcome
        .map_err(|error| if text.len() > piece.span.range().len() { error.or_at(piece.span) } else { error })
}

/// The text between the commas, braces or spaces on either side of `position`.
fn event_around(text: &str, position: usize) -> &str {
    let is_inside = |byte: &u8| byte.is_ascii_graphic() && !b",{}'\"".contains(byte);
    let (before, behind) = text.as_bytes().split_at(position.min(text.len()));
    let start = before.len()
        - before.iter().rev().take(limits::NAME_BYTES).take_while(|byte| is_inside(byte)).count();
    let end =
        before.len() + behind.iter().take(limits::NAME_BYTES).take_while(|byte| is_inside(byte)).count();
    text.get(start..end).unwrap_or_default()
}

impl Machine {
    /// Compiles an expression such as `{cycles,instructions}:u,faults`.
    ///
    /// # Errors
    /// If the expression is malformed, or names something that this machine lacks. Only the first error is returned.
    pub fn compile(&self, expression: &str) -> Result<EventList> {
        refuse_if_long(expression.len())?;
        let (text, mut ast) = (Written::from(expression), Ast::default());
        match syntax::parse(expression, 0..expression.len(), &mut ast) {
            Ok(()) => self.finish(text, &ast, OnError::Stop),
            Err(error) => Err(self.explained(error, &text)),
        }
    }

    /// Compiles [`Input::untyped`] events.
    pub(crate) fn compile_untyped(&self, expression: &str) -> Result<EventList> {
        self.compile_inputs([Input::untyped(expression)])
    }

    /// Compiles several expressions into one list, as for a repeated `-e`. Spans count from the start of the
    /// first, with a comma between each and the next. [`Event::input`](crate::Event::input) says which one an event
    /// came from.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile).
    pub fn compile_all(&self, expressions: impl IntoIterator<Item = impl AsRef<str>>) -> Result<EventList> {
        self.compile_inputs(expressions)
    }

    /// Compiles an event file: one or more events a line, and `#` before a comment.
    ///
    /// # Errors
    /// If the file cannot be read, and as for [`compile`](Self::compile).
    pub fn compile_file(&self, file: impl Read) -> Result<EventList> {
        self.compile_inputs([Input::file("events", file)?])
    }

    /// As [`compile_all`](Self::compile_all), for any mixture of expressions and event files.
    ///
    /// # Errors
    /// As for [`compile`](Self::compile).
    pub fn compile_inputs(&self, inputs: impl IntoIterator<Item = impl Into<Input>>) -> Result<EventList> {
        let (text, ast) = self.parse_all(inputs)?;
        self.finish(text, &ast, OnError::Stop)
    }

    /// Compiles all the events of `inputs` as one group, as if there were braces around them.
    ///
    /// # Errors
    /// If an input has a group of its own, and as for [`compile`](Self::compile).
    pub fn compile_group(&self, inputs: impl IntoIterator<Item = impl Into<Input>>) -> Result<EventList> {
        let (text, mut ast) = self.parse_all(inputs)?;
        if let Some(inner) = ast.groups.first() {
            let error = Error::error(Kind::Syntax, "groups cannot be nested").at(inner.span);
            return Err(error.with_help("all these events already form one group").in_expression(&text));
        }
        ast.push_group(0, None, 0, text.len() as u32, None);
        self.finish(text, &ast, OnError::Stop)
    }

    /// Compiles the events that this machine has, and returns an error for each of the others. Use it when one
    /// configuration serves many machines. A group keeps its other members, but a syntax error drops its whole input.
    ///
    /// The list is `None` if no event is left. [`Error::input`] says which input an error is about.
    pub fn compile_leniently(
        &self,
        inputs: impl IntoIterator<Item = impl Into<Input>>,
    ) -> (Option<EventList>, Vec<Error>) {
        let (text, mut ast) = match join(inputs) {
            Ok(joined) => joined,
            Err(error) => return (None, vec![error]),
        };
        let mut errors = Vec::new();
        for piece in text.pieces() {
            let before = ast.mark();
            if let Err(error) = parse_piece(&text, piece, &mut ast) {
                ast.go_back(before);
                errors.push(error);
            }
        }
        let outcome = self.finish(text.clone(), &ast, OnError::Collect(&mut errors));
        let list = outcome.map_err(|error| errors.push(error)).ok().filter(|list| list.events().len() > 0);
        sorting::sort_by_key(&mut errors, |error| error.span().map(|span| span.start));
        (list, errors.into_iter().map(|error| self.explained(error, &text)).collect())
    }

    fn parse_all(&self, inputs: impl IntoIterator<Item = impl Into<Input>>) -> Result<(Written, Ast)> {
        let (text, mut ast) = join(inputs)?;
        for piece in text.pieces() {
            parse_piece(&text, piece, &mut ast).map_err(|error| self.explained(error, &text))?;
        }
        Ok((text, ast))
    }

    /// Attaches the expression to `error`, and adds a hint if the failing event is valid in libpfm4's spelling.
    fn explained(&self, error: Error, text: &Written) -> Error {
        let event = match error.span() {
            Some(span) if error.kind() != Kind::Limit => event_around(text, span.start),
            _ => "",
        };
        // Text without `_` or `::` is more likely a typo, such as `cycles:U`.
        let is_pfm = (event.contains('_') || event.contains("::")) && self.has_pfm_event(event);
        let hint = "`--pfm-events` takes it as it is, in libpfm4's spelling (`Input::pfm` in the library)";
        if is_pfm { error.with_help(hint) } else { error }.in_expression(text)
    }

    fn has_pfm_event(&self, event: &str) -> bool {
        let (mut ast, mut ir, mut notes) = (Ast::default(), Ir::default(), Notes::default());
        syntax::pfm::parse(event, 0..event.len(), &mut ast).is_ok()
            && lower::lower(self, event, &ast, &mut ir, &mut notes, OnError::Stop).is_ok()
    }

    /// Runs the stages after parsing: lowering and regrouping.
    fn finish(&self, text: Written, ast: &Ast, on_error: OnError<'_>) -> Result<EventList> {
        let (mut ir, mut notes) = (Ir::default(), Notes::default());
        let lowered = lower::lower(self, &text, ast, &mut ir, &mut notes, on_error);
        match lowered.and_then(|()| regroup::regroup(&mut ir, &text, &mut notes)) {
            Ok(_) => Ok(EventList::new(self.clone(), text, ir, notes)),
            Err(error) => Err(self.explained(error, &text)),
        }
    }
}

impl std::str::FromStr for EventList {
    type Err = Error;

    fn from_str(expression: &str) -> Result<Self> {
        Machine::live()?.compile(expression)
    }
}
