//! The terms `path`, `symbol` and `offset`, which put a probe on a function.

use std::ffi::CString;
use std::sync::Arc;

use super::names::PROBE_TERMS;
use super::terms::{Terms, number_at};
use super::{Lowering, Request};
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Error, Kind, Result, Span};
use crate::compile::ir::{Form, Location, Site};
use crate::compile::syntax::ast::Term;
use crate::machine::pmu::{Pmu, Probes};
use crate::machine::symbols;
use crate::machine::symbols::probe_point::NamedPoint;
use crate::machine::symbols::program::ProgramName;

/// The spans of the values of `path`, `symbol` and `offset`.
#[derive(Default)]
struct SiteTerms {
    path: Option<Span>,
    symbol: Option<Span>,
    offset: Option<Span>,
}

impl Lowering<'_> {
    pub(super) fn names_a_site(&self, terms: &Terms) -> bool {
        terms.own.iter().any(|term| PROBE_TERMS.contains(&term.name.of(self.text)))
    }

    pub(super) fn probe(
        &mut self,
        request: &Request<'_>,
        name: Span,
        pmu: &Arc<Pmu>,
        probes: Probes,
    ) -> Result<()> {
        let mut request = request.clone();
        let written = self.take_site_terms(&mut request.terms)?;
        let mut encoded = self.encode(pmu, None, &request.terms, request.event.span)?;
        if encoded.words[1..3] != [0, 0] {
            return Err(Error::error(
                Kind::Term,
                "`config1` and `config2` hold a probe's location, and cannot be set",
            ));
        }
        let offset = written.offset.map_or(Ok(0), |span| number_at(self.text, span))?;
        let is_return = pmu.field("retprobe")?.is_some_and(|bits| bits.extract(&encoded.words) != 0);
        if let (true, Some(_), Some(span)) = (is_return && offset != 0, written.symbol, written.offset) {
            return Err(Error::error(Kind::Term, "a return probe goes on a function's first instruction")
                .at(span)
                .with_help("drop `offset` or `retprobe`"));
        }
        let (location, offset) = match probes {
            Probes::Uprobes => self.in_program(&written, offset, is_return)?,
            Probes::Kprobes => (Location::Kernel(self.in_kernel(&written)?), offset),
        };
        encoded.words[2] = offset;
        Arc::make_mut(request.terms.settings.get_or_insert_default()).site =
            Some(Site { location, is_return });
        self.push_only(&request, Form::Pmu(name), pmu, encoded)
    }

    /// Moves `path`, `symbol` and `offset` from `terms.own`, which the PMU reads, to `Settings::kept`.
    fn take_site_terms(&self, terms: &mut Terms) -> Result<SiteTerms> {
        let mut written = SiteTerms::default();
        for term @ Term { name, value } in std::mem::take(&mut terms.own) {
            let word = name.of(self.text);
            let place = match word {
                "path" => &mut written.path,
                "symbol" => &mut written.symbol,
                "offset" => &mut written.offset,
                _ => {
                    terms.own.push(term);
                    continue;
                }
            };
            let wrong = |problem| Error::error(Kind::Term, format!("`{word}` {problem}")).at(name);
            let value = value.ok_or_else(|| wrong("needs a value"))?;
            if place.replace(value).is_some() {
                return Err(wrong("is given twice").with_help("write each probe as an event of its own"));
            }
            let kept = &mut Arc::make_mut(terms.settings.get_or_insert_default()).kept;
            kept.push((word.to_owned(), Some(value.of(self.text).to_owned())));
        }
        Ok(written)
    }

    /// Locates a uprobe, and returns its offset in the file as that is now. The offset is 0 if the machine defers that.
    fn in_program(&self, written: &SiteTerms, offset: u64, is_return: bool) -> Result<(Location, u64)> {
        let (Some(path_span), Some(point_span)) = (written.path, written.symbol.or(written.offset)) else {
            return Err(Error::error(Kind::Term, "a `uprobe` needs a `path`, and a `symbol` or an `offset`")
                .with_help("write `uprobe/path='/bin/bash',symbol=readline/`"));
        };
        let name = ProgramName::new(path_span.of(self.text))?;
        let point = NamedPoint { symbol: written.symbol.map(|span| span.of(self.text).to_owned()), offset };
        let mut offset_now = 0;
        if !self.machine.defers_uprobes() {
            let program = name.open().map_err(|error| error.at(path_span))?;
            offset_now = point.find(&program, is_return).map_err(|error| error.at(point_span))?.offset;
        }
        Ok((Location::Program { name, point }, offset_now))
    }

    /// Locates a kprobe: returns the kernel function's name, which is empty if the offset is an address.
    fn in_kernel(&self, written: &SiteTerms) -> Result<CString> {
        if let Some(path) = written.path {
            return Err(Error::error(Kind::Term, "a `kprobe` is in the kernel, and takes no `path`")
                .at(path)
                .with_help("a probe in a program is a `uprobe`"));
        }
        let Some(span) = written.symbol else { return Ok(CString::default()) };
        let name = span.of(self.text);
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || "_.:$".contains(c)) {
            return Err(
                Error::error(Kind::Term, format!("{} is not a function's name", quote(name))).at(span)
            );
        }
        if self.machine.is_live() {
            symbols::require_kernel_function(name).map_err(|error| error.at(span))?;
        }
        CString::new(name).map_err(|_| Error::error(Kind::Term, "a name cannot hold a NUL"))
    }
}
