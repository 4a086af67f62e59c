//! Events that are not looked up by name on a PMU: raw codes, `type:config`, tracepoints and breakpoints.

use std::sync::Arc;

use super::encode::{Encoded, config_of_tracepoint};
use super::terms::number_at;
use super::{Lowering, Request, explain};
use crate::base::arch::Arch;
use crate::base::attr::Field;
use crate::base::attr::abi::{access, kind};
use crate::base::diagnostic::words::{all, quote};
use crate::base::diagnostic::{Diagnostic, Error, Kind, Result, Span};
use crate::base::generic::Generic;
use crate::compile::ir::Form;
use crate::machine::BuiltIn;
use crate::machine::names::is_glob;
use crate::machine::pmu::{Pmu, Role};

impl<'a> Lowering<'a> {
    /// Encodes a fixed type and config words. `config` terms override `words`; format fields need a PMU, and fail.
    fn fixed(&self, request: &Request<'_>, kind: u32, mut words: [u64; 5], what: &str) -> Result<Encoded> {
        if let Some(term) = request.terms.own.first() {
            return Err(explain::term_without_pmu(term.name.of(self.text), what).at(term.name));
        }
        for (word, written) in words.iter_mut().zip(request.terms.words) {
            *word = written.unwrap_or(*word);
        }
        Ok(Encoded { kind, words, ..Encoded::default() })
    }

    /// The core PMU that gets a code with no PMU: the one of type 4, or else the one with the lowest CPU.
    fn default_core(&mut self, span: Span) -> Result<&'a Arc<Pmu>> {
        let machine = self.machine;
        let key = |pmu: &Pmu| (pmu.kind != kind::RAW, pmu.cpus.first().unwrap_or(u32::MAX));
        let mut best: Option<&Arc<Pmu>> = None;
        for device in machine.chosen_cores() {
            let pmu = machine.load(device)?;
            best = best.filter(|best| key(best) <= key(pmu)).or(Some(pmu));
        }
        let best = best.ok_or_else(|| explain::no_core_pmu(machine, span.of(self.text)))?;
        if machine.chosen_cores().count() > 1 {
            let others = all(machine.core_pmus().filter(|name| *name != best.name).map(quote));
            let message =
                format!("a code names no PMU, so it counts on `{}` alone, not on {others}", best.name);
            let help = format!("codes differ between core types; name the PMU, as in `{}/r3c/`", best.name);
            self.notes.merge(Diagnostic::warning(Kind::Partial, message).at(span).with_help(help));
        }
        Ok(best)
    }

    pub(super) fn raw(&mut self, request: &Request<'_>, code: u64) -> Result<()> {
        let mut encoded = self.fixed(request, kind::RAW, [code, 0, 0, 0, 0], "a raw code")?;
        if self.machine.assumes_core_pmu() && self.machine.cores().len() == 0 {
            return self.push_only(request, Form::Code, self.machine.built_in(BuiltIn::Software)?, encoded);
        }
        let pmu = self.default_core(request.event.span)?;
        if self.machine.is_hybrid() && self.machine.chosen_cores().count() == 1 {
            encoded.kind = pmu.kind;
        }
        self.push_only(request, Form::Code, pmu, encoded)
    }

    /// Adds a generic event on a machine without a core PMU. The kernel will refuse it when it is opened.
    pub(super) fn without_core(&mut self, request: &Request<'_>, name: Span, generic: Generic) -> Result<()> {
        let encoded =
            self.fixed(request, generic.kind, [generic.config, 0, 0, 0, 0], "an event without a PMU")?;
        self.push_only(request, Form::Event(name), self.machine.built_in(BuiltIn::Software)?, encoded)
    }

    pub(super) fn numeric(
        &mut self,
        request: &Request<'_>,
        type_span: Span,
        config_span: Span,
    ) -> Result<()> {
        let Ok(kind) = u32::try_from(number_at(self.text, type_span)?) else {
            return Err(super::terms::too_large("type", u32::MAX.into(), type_span));
        };
        let encoded =
            self.fixed(request, kind, [number_at(self.text, config_span)?, 0, 0, 0, 0], "`type:config`")?;
        let is_generic = [kind::HARDWARE, kind::CACHE].contains(&kind);
        let wanted = if is_generic { (encoded.words[0] >> 32) as u32 } else { kind };
        let machine = self.machine;
        let pmu = match machine.pmus().find(|pmu| pmu.kind == wanted && pmu.kind != u32::MAX) {
            _ if wanted == 0 || kind == kind::RAW => Arc::clone(self.default_core(request.event.span)?),
            Some(pmu) => Arc::clone(pmu),
            None => {
                let message =
                    format!("this machine has no PMU of type {wanted}, so the kernel will refuse the event");
                let help = "type numbers change between boots; write the PMU's name";
                self.notes.add(|| {
                    Diagnostic::warning(Kind::UnknownPmu, message).at(request.event.span).with_help(help)
                });
                Arc::new(Pmu::new(
                    machine.platform(),
                    &wanted.to_string(),
                    wanted,
                    Role::Other,
                    machine.online_cpus()?.clone(),
                ))
            }
        };
        self.push_only(request, Form::Code, &pmu, encoded)
    }

    pub(super) fn breakpoint(
        &mut self,
        request: &Request<'_>,
        address: Span,
        length: Option<Span>,
        kinds: Option<Span>,
    ) -> Result<()> {
        let mut wanted = 0;
        for letter in kinds.map_or("rw", |span| span.of(self.text)).bytes() {
            let bit = match letter {
                b'r' => access::READ,
                b'w' => access::WRITE,
                _ => access::EXECUTE,
            };
            if wanted & bit != 0 {
                let message = format!("the access `{}` is given twice", char::from(letter));
                return Err(Error::error(Kind::Syntax, message)
                    .at(kinds.unwrap_or(address))
                    .with_help("remove one"));
            }
            wanted |= bit;
        }
        let length = match length.map(|span| number_at(self.text, span)).transpose()? {
            // The kernel wants an instruction's length on arm64, and a word's elsewhere.
            None | Some(0) if wanted == access::EXECUTE && self.machine.architecture() != Arch::Arm64 => {
                self.machine.word_size()
            }
            None | Some(0) => 4,
            Some(length) => length,
        };
        let words = [0, number_at(self.text, address)?, length, 0, 0];
        let encoded = self.fixed(request, kind::BREAKPOINT, words, "a breakpoint")?;
        self.push_only(request, Form::Code, self.machine.built_in(BuiltIn::Breakpoint)?, encoded)?;
        if let Some(event) = self.ir.events.last_mut() {
            event.attr.set(Field::BP_TYPE, wanted);
        }
        Ok(())
    }

    /// The tracepoints of `system` that match the pattern at `span`, or the matching systems if `system` is `None`.
    fn tracing_matches(&mut self, system: Option<&str>, span: Span) -> Result<Vec<String>> {
        let pattern = span.of(self.text);
        if !is_glob(pattern) {
            return Ok(vec![pattern.to_owned()]);
        }
        let names = self.machine.tracing_names(&mut self.listings, system)?;
        self.spend_on_glob(pattern, names.len(), span)?;
        Ok(names.iter().filter(|name| fast_glob::glob_match(pattern, name)).cloned().collect())
    }

    pub(super) fn tracepoints(
        &mut self,
        request: &Request<'_>,
        system_span: Span,
        name_span: Span,
    ) -> Result<()> {
        let before = self.ir.events.len();
        let outcome = self.push_tracepoints(request, system_span, name_span);
        match outcome {
            Ok(()) if self.ir.events.len() > before => Ok(()),
            Err(error) if ![Kind::File, Kind::Permission, Kind::UnknownEvent].contains(&error.kind()) => {
                Err(error)
            }
            _ => Err(explain::unknown_tracepoint(
                self.machine,
                self.text,
                system_span,
                name_span,
                outcome.err(),
            )),
        }
    }

    fn push_tracepoints(&mut self, request: &Request<'_>, system_span: Span, name_span: Span) -> Result<()> {
        for system in self.tracing_matches(None, system_span)? {
            for name in self.tracing_matches(Some(&system), name_span)? {
                self.spend(2_000, name_span)?;
                let Some(id) = self.machine.tracepoint_id(&system, &name)? else { continue };
                if request.terms.words[0].is_some() {
                    return Err(config_of_tracepoint());
                }
                let encoded = self.fixed(request, kind::TRACEPOINT, [id, 0, 0, 0, 0], "a tracepoint")?;
                let form = Form::Tracepoint(format!("{system}:{name}").into());
                self.push_only(request, form, self.machine.built_in(BuiltIn::Tracepoint)?, encoded)?;
            }
        }
        Ok(())
    }
}
