//! The parser's output: flat lists of events, terms and groups, which hold spans of the text.

use std::ops::Range;

use smallvec::SmallVec;

use crate::base::diagnostic::Span;

#[derive(Debug, Default)]
pub(crate) struct Ast {
    pub events: SmallVec<[Event; 1]>,
    pub terms: SmallVec<[Term; 6]>,
    pub groups: Vec<Group>,
    /// Kernel filters, sorted by span. Each applies to the events in its span.
    pub filters: Vec<(Span, String)>,
    /// The sorted start offsets of the inputs that are in libpfm4's spelling.
    pub pfm_inputs: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(crate) struct Mark {
    events: usize,
    terms: usize,
    groups: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Head {
    /// An event, a PMU or a raw code.
    Name(Span),
    /// A tracepoint, or `type:config`.
    Pair(Span, Span),
    Breakpoint {
        address: Span,
        length: Option<Span>,
        access: Option<Span>,
    },
    /// A name in libpfm4's spelling. The event's terms are its unit masks and modifiers.
    Pfm {
        pmu: Option<Span>,
        name: Span,
    },
}

#[derive(Debug)]
pub(crate) struct Event {
    /// The whole event, including its modifiers.
    pub span: Span,
    pub head: Head,
    /// The term list with its slashes.
    pub slashes: Option<Span>,
    terms: Range<u32>,
    /// Letters, and any colons and spaces among them.
    pub modifiers: Span,
}

/// `name` or `name=value`, without quotes. For a driver term such as `@sink=x`, `name` spans all of it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Term {
    pub name: Span,
    pub value: Option<Span>,
}

#[derive(Clone, Debug)]
pub(crate) struct Group {
    pub span: Span,
    pub name: Option<Span>,
    pub events: Range<usize>,
    pub modifiers: Span,
}

impl Term {
    pub(crate) fn span(self) -> Span {
        self.name.to(self.value.unwrap_or(self.name))
    }
}

impl Ast {
    /// Adds an event, which owns the terms that were pushed since the previous event.
    pub(crate) fn push_event(
        &mut self,
        body: Span,
        head: Head,
        slashes: Option<Span>,
        modifiers: Option<Span>,
    ) {
        let first_term = self.events.last().map_or(0, |event| event.terms.end);
        let modifiers = modifiers.unwrap_or(Span { start: body.end, end: body.end });
        let terms = first_term..self.terms.len() as u32;
        self.events.push(Event { span: body.to(modifiers), head, slashes, terms, modifiers });
    }

    pub(crate) fn push_group(
        &mut self,
        start: u32,
        name: Option<Span>,
        first: usize,
        close: u32,
        modifiers: Option<Span>,
    ) {
        let modifiers = modifiers.unwrap_or(Span { start: close, end: close });
        let span = Span { start, end: modifiers.end };
        self.groups.push(Group { span, name, events: first..self.events.len(), modifiers });
    }

    /// Records the lists' lengths, for [`go_back`](Self::go_back).
    pub(crate) fn mark(&self) -> Mark {
        Mark { events: self.events.len(), terms: self.terms.len(), groups: self.groups.len() }
    }

    /// Forgets all that was added since `mark`.
    pub(crate) fn go_back(&mut self, mark: Mark) {
        self.events.truncate(mark.events);
        self.terms.truncate(mark.terms);
        self.groups.truncate(mark.groups);
    }

    pub(crate) fn filter_at(&self, event: Span) -> Option<&str> {
        let (span, filter) =
            self.filters.get(self.filters.partition_point(|(span, _)| span.end <= event.start))?;
        (span.start <= event.start).then_some(filter)
    }

    pub(crate) fn terms_of(&self, event: &Event) -> &[Term] {
        &self.terms[event.terms.start as usize..event.terms.end as usize]
    }
}
