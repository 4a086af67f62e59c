//! Shortens the warnings about events that evc chose itself, of which one cause may affect dozens.

use std::collections::HashSet;

use super::Diagnostic;

impl Diagnostic {
    fn shares_cause_with(&self, other: &Diagnostic) -> bool {
        let texts = self.0.expression.as_ref().zip(other.0.expression.as_ref());
        self.0.shared_cause.is_some()
            && self.0.shared_cause == other.0.shared_cause
            && texts.is_some_and(|(own, others)| own.is(others))
    }
}

/// What a user has been told, so that later runs and intervals do not repeat it.
#[derive(Debug, Default)]
pub struct Told {
    messages: HashSet<String>,
    help: HashSet<String>,
}

impl Told {
    /// Those of `notes` that are new. Among the ones that point into no typed text, each cause gets one warning, and
    /// each piece of advice is given once.
    pub fn news<'a>(&mut self, notes: impl IntoIterator<Item = &'a Diagnostic>) -> Vec<Diagnostic> {
        let fresh = Vec::from_iter(notes.into_iter().filter(|note| !self.messages.contains(note.message())));
        self.messages.extend(fresh.iter().map(|note| note.message().to_owned()));
        let mut news = one_for_each_cause(&fresh);
        for note in &mut news {
            let is_brief = note.is_brief();
            let parts = note.parts();
            parts.help.retain(|help| self.help.insert(help.clone()) || !is_brief);
            if is_brief && let Some(cause) = parts.shared_cause.take() {
                parts.message = cause;
            }
        }
        news
    }
}

fn one_for_each_cause(notes: &[&Diagnostic]) -> Vec<Diagnostic> {
    let mut kept: Vec<Diagnostic> = Vec::new();
    for &note in notes {
        match kept
            .iter_mut()
            .find(|known| note.is_brief() && known.is_brief() && known.shares_cause_with(note))
        {
            Some(known) => *known = note.0.spans.iter().fold(known.clone(), |known, &span| known.at(span)),
            None => kept.push(note.clone()),
        }
    }
    kept
}
