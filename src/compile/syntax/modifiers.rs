//! The modifier letters after an event or a group.

use std::fmt;

use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result, Span};

/// Every modifier, in the order of [`Modifier`], and then `p`, which may be repeated.
pub(crate) const LETTERS: &[u8; 15] = b"ukhIGHPSDWebRXp";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Modifier {
    User,
    Kernel,
    Hypervisor,
    NonIdle,
    Guest,
    Host,
    MostPrecise,
    SampleRead,
    Pinned,
    Weak,
    Exclusive,
    Bpf,
    RetireLatency,
    NoRegroup,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Modifiers {
    bits: u16,
    /// The number of `p` modifiers, from 0 to 3.
    pub precise: u8,
}

impl Modifiers {
    pub(crate) fn parse(text: &str, span: Span) -> Result<Self> {
        let mut found = Modifiers::default();
        for (at, &letter) in text.as_bytes()[span.range()].iter().enumerate() {
            let here = || Span::new(span.start as usize + at, span.start as usize + at + 1);
            match LETTERS.iter().position(|&known| known == letter) {
                _ if letter == b'p' => found = found.with(Modifiers { bits: 0, precise: 1 }, span)?,
                Some(bit) if found.bits >> bit & 1 == 0 => found.bits |= 1 << bit,
                Some(_) => {
                    let message = format!("the modifier `{}` is given twice", char::from(letter));
                    return Err(Error::error(Kind::Modifier, message).at(here()).with_help("remove one"));
                }
                None if letter == b':' || !letter.is_ascii_graphic() => {}
                None => return Err(unknown(text, span)),
            }
        }
        Ok(found)
    }

    /// Combines two sets of modifiers, such as a member's and its group's. Their precisions add up.
    pub(crate) fn with(self, other: Modifiers, span: Span) -> Result<Self> {
        let precise = self.precise + other.precise;
        if precise > 3 {
            return Err(Error::error(
                Kind::Modifier,
                "too many `p` modifiers: the highest precision is `ppp`",
            )
            .at(span)
            .with_help("a group's `p` add to each member's; `:P` asks for the most that the PMU has"));
        }
        Ok(Modifiers { bits: self.bits | other.bits, precise })
    }

    pub(crate) fn has(self, modifier: Modifier) -> bool {
        self.bits >> modifier as u16 & 1 == 1
    }

    pub(crate) fn set(&mut self, modifier: Modifier, on: bool) {
        self.bits = self.bits & !(1 << modifier as u16) | u16::from(on) << modifier as u16;
    }

    pub(crate) fn is_empty(self) -> bool {
        self == Modifiers::default()
    }
}

impl fmt::Display for Modifiers {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let set = LETTERS.iter().enumerate().filter(|(bit, _)| self.bits >> bit & 1 == 1);
        let letters: String = set.map(|(_, &letter)| char::from(letter)).collect();
        write!(f, "{letters}{}", "p".repeat(self.precise.into()))
    }
}

/// The error for the text at `span`, which should be modifiers but holds some other character.
pub(crate) fn unknown(text: &str, span: Span) -> Error {
    let word = span.of(text);
    let is_known = |c: char| c == ':' || u8::try_from(c).is_ok_and(|byte| LETTERS.contains(&byte));
    let message = match word.chars().find(|&c| !is_known(c)) {
        Some(c) if word.len() > 1 => {
            format!("{} is not a list of modifiers: there is no modifier `{c}`", quote(word))
        }
        _ => format!("there is no modifier {}", quote(word)),
    };
    let meant = match word.to_ascii_lowercase().as_str() {
        "user" => Some("u".to_owned()),
        "kernel" => Some("k".to_owned()),
        lower => lower.chars().all(is_known).then(|| lower.to_owned()),
    };
    Error::error(Kind::Modifier, message).at(span).suggesting(meant).with_help(
        "modifiers are u (user), k (kernel), h (hypervisor), G (guest), H (host), I (not idle), p and P (precise), \
         S (read on sample), D (pinned), W (weak group), e (exclusive), X (no regrouping), b and R",
    )
}
