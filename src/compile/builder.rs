//! Builds an event list from the events of other lists, in new groups, without printing and parsing them again.

use super::events::{Event, EventList};
use super::id::{EventId, GroupId, MentionId};
use super::ir::{Form, Ir, Mention, WrittenGroup};
use super::regroup::regroup;
use super::syntax::modifiers::Modifier;
use crate::base::diagnostic::written::{Piece, Span, Written};
use crate::base::diagnostic::{Notes, Result};
use crate::base::limits;
use crate::machine::Machine;

/// Events keep their names, and their diagnostics still point at what the user wrote.
pub(crate) struct Builder {
    machine: Machine,
    ir: Ir,
    /// The text of each list that an event came from, and the offset of that text in the new list's text.
    texts: Vec<(Written, u32)>,
}

impl Builder {
    pub(crate) fn new(machine: &Machine) -> Self {
        Builder { machine: machine.clone(), ir: Ir::default(), texts: Vec::new() }
    }

    /// Starts a group, for [`add`](Self::add) to fill. Nothing may be added to an earlier group after this.
    pub(crate) fn start_group(&mut self) -> GroupId {
        self.ir.groups.push(WrittenGroup { span: Span::default(), name: None });
        GroupId::at(self.ir.groups.len() - 1)
    }

    /// Adds one mention, which gets a total of its own. `expansions` are that mention's events, one for each PMU.
    /// Returns an index into the ids that [`finish`](Self::finish) returns.
    pub(crate) fn add<'a>(
        &mut self,
        expansions: impl IntoIterator<Item = Event<'a>>,
        group: Option<GroupId>,
    ) -> usize {
        let (first, mention) = (self.ir.events.len(), MentionId::at(self.ir.mentions.len()));
        let mut last = None;
        for event in expansions {
            let mut copy = event.resolved().clone();
            copy.stand_alone(EventId::at(self.ir.events.len()), mention);
            self.ir.events.push(copy);
            last = Some(event);
        }
        if let Some(event) = last {
            let mut copy = self.moved_mention(event);
            // An event that was one of several keeps its PMU in its name.
            (copy.group, copy.parts) = (group, copy.parts.max((self.ir.events.len() - first) as u32));
            if let Some(group) = group {
                let span = &mut self.ir.groups[group.index()].span;
                *span = if *span == Span::default() { copy.span } else { *span };
            }
            self.ir.mentions.push(copy);
        }
        mention.index()
    }

    /// Sets `:W` on the members that `group` has so far, so that it breaks up if the kernel refuses it.
    pub(crate) fn make_weak(&mut self, group: GroupId) {
        self.set_on_members(group, Modifier::Weak);
    }

    /// Sets `modifier` on the members that `group` has so far.
    pub(crate) fn set_on_members(&mut self, group: GroupId, modifier: Modifier) {
        let Ir { events, mentions, .. } = &mut self.ir;
        let members = events.iter_mut().rev();
        for event in members.take_while(|event| mentions[event.mention.index()].group == Some(group)) {
            event.modifiers.set(modifier, true);
        }
    }

    fn moved_mention(&mut self, event: Event<'_>) -> Mention {
        let (offset, mention) = (self.offset_of(&event.list().text), event.mention());
        let form = match &mention.form {
            Form::Event(name) => Form::Event(name.shifted(offset)),
            Form::Pmu(name) => Form::Pmu(name.shifted(offset)),
            other => other.clone(),
        };
        Mention {
            span: mention.span.shifted(offset),
            form,
            slashes: mention.slashes.map(|span| span.shifted(offset)),
            modifiers: mention.modifiers.shifted(offset),
            ..*mention
        }
    }

    fn offset_of(&mut self, text: &Written) -> u32 {
        if let Some((_, offset)) = self.texts.iter().rfind(|(known, _)| known.is(text)) {
            return *offset;
        }
        let offset = self.texts.last().map_or(0, |(last, offset)| offset + last.len() as u32 + 1);
        self.texts.push((text.clone(), offset));
        offset
    }

    fn joined_text(&self) -> Written {
        if let [(only, _)] = &self.texts[..] {
            return only.clone();
        }
        let mut pieces = Vec::new();
        for (text, offset) in &self.texts {
            let whole = [Piece { span: Span::new(0, text.len()), file: None, is_typed: true }];
            let own = if text.pieces().is_empty() { &whole } else { text.pieces() };
            pieces
                .extend(own.iter().map(|piece| Piece { span: piece.span.shifted(*offset), ..piece.clone() }));
        }
        let texts: Vec<&str> = self.texts.iter().map(|(text, _)| &**text).collect();
        Written::in_pieces(&texts.join(","), pieces)
    }

    /// Regroups the events, and returns the list with the mention id of each call of [`add`](Self::add). The ids are
    /// needed because regrouping may add a `slots`, which shifts later mentions.
    pub(crate) fn finish(mut self) -> Result<(EventList, Vec<MentionId>)> {
        if self.ir.events.len() > limits::EVENTS {
            return Err(limits::too_many_events());
        }
        let (text, mut notes) = (self.joined_text(), Notes::default());
        let own_mentions = self.ir.mentions.len();
        let renumbered =
            regroup(&mut self.ir, &text, &mut notes).map_err(|error| error.in_expression(&text))?;
        let mentions =
            (0..own_mentions).map(|old| renumbered.get(old).copied().unwrap_or(MentionId::at(old)));
        Ok((EventList::new(self.machine, text, self.ir, notes), mentions.collect()))
    }
}
