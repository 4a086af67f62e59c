//! Resolves events in libpfm4's spelling, against the same tables as any other name.

mod attributes;
mod masks;
mod names;
mod prefix;

use std::sync::Arc;

use attributes::{Attributes, MODIFIER_LIST};

use super::encode::Encoded;
use super::names::{Base, raw_code};
use super::terms::Terms;
use super::{Lowering, Request, explain, for_candidates};
use crate::base::attr::abi::kind;
use crate::base::diagnostic::words::{either, nearest, quote};
use crate::base::diagnostic::{Error, Kind, Result, Span};
use crate::base::generic::Generic;
use crate::base::limits;
use crate::base::sorting;
use crate::compile::ir::Form;
use crate::compile::syntax::ast::{Ast, Term};
use crate::compile::syntax::modifiers::Modifier;
use crate::machine::Machine;
use crate::machine::names::Pattern;
use crate::machine::pmu::{Pmu, Role};

impl<'a> Lowering<'a> {
    pub(super) fn pfm_event(
        &mut self,
        ast: &Ast,
        mut request: Request<'_>,
        prefix: Option<Span>,
        name: Span,
    ) -> Result<()> {
        let (machine, text, terms) = (self.machine, self.text, ast.terms_of(request.event));
        if terms.len() > limits::TERMS_PER_EVENT {
            let message =
                format!("this event has more attributes than the limit of {}", limits::TERMS_PER_EVENT);
            return Err(Error::error(Kind::Limit, message));
        }
        let event = name.of(text).to_ascii_lowercase();
        // `perf::` and `perf_raw::` mean the kernel's generic events, and so select no PMU.
        let prefix = prefix
            .filter(|span| !["perf", "perf_raw"].iter().any(|own| span.of(text).eq_ignore_ascii_case(own)));
        let pmus = match prefix {
            Some(span) => prefix::pmus(machine, &span.of(text).to_ascii_lowercase())
                .map_err(|error| error.or_at(span))?,
            None => candidates(machine, text, &event, terms)?,
        };
        let is_mask = |word: &str| {
            pmus.iter().any(|pmu| matches!(names::find(machine, pmu, &event, word), Ok(Some(_))))
        };
        let mut attributes = Attributes::read(text, terms, is_mask)?;
        if let Some(filter) = ast.filter_at(request.event.span) {
            attributes.settings.get_or_insert_default().filter = Some(filter.to_owned());
        }
        request.terms.settings = attributes.settings.take().map(Arc::new);
        request.modifiers = attributes.modifiers;

        let (mut attempts, mut is_known) = (self.attempts(), false);
        for &pmu in &pmus {
            let outcome = self.encode_pfm(pmu, &event, &attributes, name).transpose();
            let Some(outcome) = outcome else { continue };
            is_known = true;
            if prefix.is_none()
                && machine.pmu_filter().is_some_and(|filter| !Pattern::new(filter).matches(&pmu.name))
            {
                continue;
            }
            request.modifiers = attributes.modifiers;
            // libpfm4 leaves guests out unless they are asked for.
            if pmu.role == Role::Core && !request.modifiers.has(Modifier::Guest) {
                request.modifiers.set(Modifier::Host, true);
            }
            match outcome {
                Ok(encoded) => self.push(&request, pmu, encoded, &mut attempts)?,
                Err(error) if error.kind() == Kind::File => return Err(error),
                Err(error) => attempts.refusals.push((&pmu.name, error)),
            }
        }
        if is_known {
            return self.conclude(&request, Form::Pfm { names_pmu: prefix.is_some() }, attempts);
        }
        let first_mention = self.ir.mentions.len();
        if prefix.is_some() || !self.pfm_event_of_no_pmu(&mut request, name, terms, &attributes)? {
            return Err(unknown(machine, &pmus, &event, &attributes.masks));
        }
        for mention in &mut self.ir.mentions[first_mention..] {
            if !matches!(mention.form, Form::Tracepoint(_)) {
                mention.form = Form::Pfm { names_pmu: true };
            }
        }
        Ok(())
    }

    /// Encodes the event for `pmu`. Returns `None` if `pmu` does not have it.
    fn encode_pfm(
        &mut self,
        pmu: &Pmu,
        event: &str,
        attributes: &Attributes,
        span: Span,
    ) -> Result<Option<Encoded>> {
        let own_role = |generic: Generic| {
            if generic.kind == kind::SOFTWARE { pmu.kind == kind::SOFTWARE } else { pmu.role == Role::Core }
        };
        let encoded = match names::generic(event, &attributes.masks) {
            Some(generic) if own_role(generic) => {
                Some(self.encode(pmu, Some((Base::Generic(generic), span)), &Terms::default(), span)?)
            }
            _ => masks::encode(self.machine, pmu, event, &attributes.masks)?,
        };
        let Some(mut encoded) = encoded else { return Ok(None) };
        let is_load_latency =
            attributes.masks.iter().any(|mask| mask.contains("latency")) && event.starts_with("mem_");
        for field in &attributes.fields {
            let is_latency = field.names == ["ldlat"];
            if is_latency && !is_load_latency {
                let error = Error::error(
                    Kind::Modifier,
                    "`ldlat` is only for the event that samples loads by latency",
                );
                return Err(error
                    .at(field.term.span())
                    .with_help("that is `MEM_TRANS_RETIRED:LOAD_LATENCY`"));
            }
            masks::set_field(self.text, pmu, field, is_latency, &mut encoded)?;
        }
        Ok(Some(encoded))
    }

    /// Adds a raw code, a tracepoint, or a generic event that the machine has no PMU for. Returns whether it did.
    fn pfm_event_of_no_pmu(
        &mut self,
        request: &mut Request<'_>,
        name: Span,
        terms: &[Term],
        attributes: &Attributes,
    ) -> Result<bool> {
        let (machine, written) = (self.machine, name.of(self.text));
        let event = written.to_ascii_lowercase();
        if !attributes.fields.is_empty() {
            return Ok(false);
        }
        if let Some(generic) = names::generic(&event, &attributes.masks)
            && machine.assumes_core_pmu()
        {
            return self.without_core(request, name, generic).map(|()| true);
        }
        match (raw_code(&event, name), &attributes.masks[..], terms.first()) {
            (Some(code), [], _) => {
                request.modifiers.set(
                    Modifier::Host,
                    attributes.modifiers.has(Modifier::Host) || !attributes.modifiers.has(Modifier::Guest),
                );
                self.raw(request, code?).map(|()| true)
            }
            (None, [_], Some(first))
                if matches!(machine.tracepoint_id(written, first.name.of(self.text)), Ok(Some(_))) =>
            {
                self.tracepoints(request, name, first.name).map(|()| true)
            }
            _ => Ok(false),
        }
    }
}

/// The PMUs that may have `event`, when none is named.
fn candidates<'a>(
    machine: &'a Machine,
    text: &str,
    event: &str,
    terms: &[Term],
) -> Result<Vec<&'a Arc<Pmu>>> {
    let words =
        terms.iter().filter(|term| term.value.is_none()).map(|term| term.name.of(text).to_ascii_lowercase());
    let masks: Vec<String> = words.clone().filter(|word| !attributes::is_modifier(word)).collect();
    let likely_names = match names::generic(event, &masks) {
        Some(generic) => vec![generic.name().to_ascii_lowercase()],
        None => {
            let with_one_mask = words.map(|mask| names::joined(event, &mask));
            with_one_mask
                .chain([names::joined(event, &masks.join("."))])
                .chain(names::energy(event))
                .collect()
        }
    };
    let mut pmus: Vec<&Arc<Pmu>> = Vec::new();
    for name in likely_names {
        for_candidates(machine, name.as_str().into(), &mut |pmu| {
            if !pmus.iter().any(|known| Arc::ptr_eq(known, pmu)) {
                pmus.push(pmu);
            }
            Ok(())
        })?;
    }
    Ok(pmus)
}

/// A name as libpfm4's users write it.
fn in_capitals(name: &str) -> String {
    name.replace('.', ":").to_ascii_uppercase()
}

fn unknown(machine: &Machine, pmus: &[&Arc<Pmu>], event: &str, masks: &[String]) -> Error {
    let name = names::joined(event, &masks.join("."));
    if !masks.is_empty()
        && let Some(generic) = names::generic(event, &[])
    {
        let own_masks = match event.starts_with("perf_count_hw_cache_") && generic.kind == kind::CACHE {
            true => "it takes one of READ, WRITE and PREFETCH, if the cache has that, and ACCESS or MISS",
            false => "it has no unit masks",
        };
        let message = format!("there is no event {}", quote(&in_capitals(&name)));
        return Error::error(Kind::UnknownEvent, message).with_help(own_masks).with_help(MODIFIER_LIST);
    }
    if machine.cores().len() == 0 && pmus.is_empty() {
        let error = Error::error(
            Kind::UnknownPmu,
            format!("no PMU has {}, and {}", quote(&in_capitals(&name)), explain::NO_CORE),
        );
        return error.with_help(explain::WHY_NO_CORE);
    }
    let mut relatives: Vec<String> =
        pmus.iter().flat_map(|pmu| names::relatives(pmu, event)).map(|(own, _)| in_capitals(&own)).collect();
    sorting::sort(&mut relatives);
    relatives.dedup();
    if !relatives.is_empty() {
        let message = match masks {
            [] => format!("{} needs a unit mask", quote(&in_capitals(event))),
            _ => format!("the vendor's table has no {}", quote(&in_capitals(&name))),
        };
        let own_masks = relatives.iter().filter_map(|name| Some(name.split_once(':')?.1));
        return Error::error(Kind::UnknownEvent, message)
            .suggesting(nearest(&in_capitals(&name), &relatives))
            .with_help(format!("its unit masks are {}", either(own_masks)))
            .with_help(MODIFIER_LIST);
    }
    let renamed = pmus.iter().flat_map(|pmu| names::renamed_events(machine, pmu));
    let vendors = pmus.iter().flat_map(|pmu| pmu.event_names()).filter_map(|name| name.split('.').next());
    let near = nearest(event, vendors.chain(renamed.map(|name| name as &str)));
    Error::error(
        Kind::UnknownEvent,
        format!("there is no event {} on this machine", quote(&in_capitals(&name))),
    )
    .suggesting(
        near.iter()
            .filter(|near| *near != event)
            .map(|near| in_capitals(&names::joined(near, &masks.join(":")))),
    )
    .with_help("evc knows the events of the vendor's table, which `evc list` shows; libpfm4 has a few more")
}
