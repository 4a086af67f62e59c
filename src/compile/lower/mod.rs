//! Lowers names, terms and modifiers to a flat list of resolved events, in the order written.

mod candidates;
mod codes;
mod encode;
pub(crate) mod explain;
mod modifiers;
pub(crate) mod names;
mod pfm;
mod probes;
pub(crate) mod terms;

use std::sync::Arc;

use candidates::{for_candidates, sole_candidate};
use encode::Encoded;
use names::{Base, define, raw_code};
use terms::Terms;

use crate::base::attr::{Attr, Field};
use crate::base::cpus::CpuSet;
use crate::base::diagnostic::words::quote;
use crate::base::diagnostic::{Diagnostic, Error, Kind, Notes, Result, Severity, Span};
use crate::base::generic::Generic;
use crate::base::limits;
use crate::compile::class::Class;
use crate::compile::id::{EventId, GroupId, MentionId};
use crate::compile::ir::{Form, Ir, Mention, Rate, Resolved, WrittenGroup};
use crate::compile::syntax::ast::{self, Ast, Head};
use crate::compile::syntax::modifiers::Modifiers;
use crate::machine::Machine;
use crate::machine::names::{Pattern, is_glob};
use crate::machine::pmu::{Pmu, Role};
use crate::machine::tables::Name;
use crate::machine::tables::row::number;
use crate::machine::tracepoints::Listings;

struct Lowering<'a> {
    machine: &'a Machine,
    text: &'a str,
    ir: &'a mut Ir,
    notes: &'a mut Notes,
    listings: Listings,
    /// The work spent so far, which [`limits::GLOB_WORK`] bounds.
    work: usize,
}

/// One written event, with the group, modifiers and terms that all its expansions share.
#[derive(Clone)]
struct Request<'a> {
    event: &'a ast::Event,
    group: Option<GroupId>,
    modifiers: Modifiers,
    terms: Terms,
}

/// The outcome of trying one written event on several PMUs.
#[derive(Default)]
struct Attempts<'a> {
    first_event: usize,
    /// The PMUs that refused the event's terms, each with its reason.
    refusals: Vec<(&'a str, Error)>,
    /// The CPUs of the PMUs that were skipped because the `cpu` term names none of their CPUs.
    missed: Option<CpuSet>,
}

/// What to do with an event that cannot be lowered.
pub(crate) enum OnError<'a> {
    Stop,
    /// Leave the event out and collect its error. Exceeding a limit still stops the compilation.
    Collect(&'a mut Vec<Error>),
}

pub(crate) fn lower(
    machine: &Machine,
    text: &str,
    ast: &Ast,
    ir: &mut Ir,
    notes: &mut Notes,
    mut on_error: OnError<'_>,
) -> Result<()> {
    ir.events.reserve_exact(ast.events.len());
    ir.groups.extend(ast.groups.iter().map(|group| WrittenGroup { span: group.span, name: group.name }));
    let mut lowering = Lowering { machine, text, ir, notes, listings: Listings::default(), work: 0 };
    let mut groups = ast.groups.iter().enumerate().peekable();
    for (index, event) in ast.events.iter().enumerate() {
        groups.next_if(|(_, group)| group.events.end <= index);
        let group = groups.peek().copied().filter(|(_, group)| group.events.contains(&index));
        let (events_before, mentions_before) = (lowering.ir.events.len(), lowering.ir.mentions.len());
        let Err(error) = lowering.written_event(ast, event, group) else { continue };
        match &mut on_error {
            OnError::Collect(errors) if error.kind() != Kind::Limit => errors.push(error.or_at(event.span)),
            _ => return Err(error.or_at(event.span)),
        }
        lowering.ir.events.truncate(events_before);
        lowering.ir.mentions.truncate(mentions_before);
    }
    Ok(())
}

impl<'a> Lowering<'a> {
    fn written_event(
        &mut self,
        ast: &Ast,
        event: &ast::Event,
        group: Option<(usize, &ast::Group)>,
    ) -> Result<()> {
        let modifiers = modifiers::with_groups(self.text, event, group.map(|(_, group)| group))?;
        let group = group.map(|(number, _)| GroupId::at(number));
        let mut request = Request { event, group, modifiers, terms: Terms::default() };
        if let Head::Pfm { pmu, name } = event.head {
            return self.pfm_event(ast, request, pmu, name);
        }
        self.read_terms(ast.terms_of(event), &mut request.terms)?;
        if let Some(filter) = ast.filter_at(event.span) {
            Arc::make_mut(request.terms.settings.get_or_insert_default()).filter = Some(filter.to_owned());
        }
        self.event(&request)
    }

    fn event(&mut self, request: &Request<'_>) -> Result<()> {
        match request.event.head {
            Head::Name(span) => self.named(request, span),
            Head::Pair(first, second) => {
                let is_number = |span: Span| number(span.of(self.text)).is_some();
                let is_digits = |span: Span| span.of(self.text).bytes().all(|byte| byte.is_ascii_digit());
                match is_number(first) || is_digits(first) {
                    true => self.numeric(request, first, second),
                    false => self.tracepoints(request, first, second),
                }
            }
            Head::Breakpoint { address, length, access } => self.breakpoint(request, address, length, access),
            Head::Pfm { .. } => unreachable!("`written_event` handles libpfm4's spelling"),
        }
    }

    fn named(&mut self, request: &Request<'_>, span: Span) -> Result<()> {
        let (machine, name) = (self.machine, span.of(self.text));
        if request.event.slashes.is_some() {
            let devices = self.devices_called(name, span)?;
            if let [device] = devices[..]
                && let pmu = machine.load(device)?
                && pmu.role == Role::Software
                && let Some(probes) = pmu.probes()
                && self.names_a_site(&request.terms)
            {
                return self.probe(request, span, pmu, probes);
            }
            if !devices.is_empty() {
                let mut attempts = self.attempts();
                for device in devices {
                    self.attempt(request, machine.load(device)?, None, &mut attempts)?;
                }
                return self.conclude(request, Form::Pmu(span), attempts);
            }
        }
        if let Some(code) = raw_code(name, span) {
            return self.raw(request, code?);
        }

        let lower = name.to_ascii_lowercase();
        let lower = Name::from(&*lower);
        if request.event.slashes.is_none()
            && let Some((pmu, event)) = sole_candidate(machine, lower)
            && let Ok(definition) = define(pmu, &event)
            && definition.parameters.is_empty()
        {
            let encoded = Encoded::of_definition(pmu, event, &definition);
            return self.push_only(request, Form::Event(span), pmu, encoded);
        }
        let mut attempts = self.attempts();
        let mut is_known = false;
        let mut try_on = |pmu: &'a Arc<Pmu>| {
            let Some(base) = names::base(pmu, lower).map_err(|error| error.or_at(span))? else {
                return Ok(());
            };
            is_known = true;
            self.attempt(request, pmu, Some((base, span)), &mut attempts)
        };
        for_candidates(machine, lower, &mut try_on)?;
        if is_known {
            return self.conclude(request, Form::Event(span), attempts);
        }
        if let Some(generic) = Generic::on_core(lower.text)
            && machine.assumes_core_pmu()
        {
            return self.without_core(request, span, generic);
        }
        match request.event.slashes {
            Some(_) => Err(explain::unknown_pmu_or_event(machine, name).at(span)),
            None => Err(explain::unknown_event(machine, name).at(span)),
        }
    }

    /// Adds `work` to the total, and returns whether the total exceeds the limit.
    fn overspends(&mut self, work: usize) -> bool {
        self.work = self.work.saturating_add(work);
        self.work > limits::GLOB_WORK
    }

    fn spend(&mut self, work: usize, span: Span) -> Result<()> {
        if self.overspends(work) {
            return Err(Error::error(
                Kind::Limit,
                "the expression has too many globs and tracepoints to match",
            )
            .at(span)
            .with_help("name the events, or use fewer and shorter patterns"));
        }
        Ok(())
    }

    fn spend_on_glob(&mut self, pattern: &str, names: usize, span: Span) -> Result<()> {
        if is_glob(pattern) {
            self.spend((pattern.len() + 16).saturating_mul(4 * names), span)
        } else {
            Ok(())
        }
    }

    fn attempts(&self) -> Attempts<'a> {
        Attempts { first_event: self.ir.events.len(), ..Attempts::default() }
    }

    fn attempt(
        &mut self,
        request: &Request<'_>,
        pmu: &'a Arc<Pmu>,
        base: Option<(Base<'a>, Span)>,
        attempts: &mut Attempts<'a>,
    ) -> Result<()> {
        if let (Some(filter), Head::Name(name)) = (self.machine.pmu_filter(), request.event.head)
            && name.of(self.text) != pmu.name
            && !Pattern::new(filter).matches(&pmu.name)
        {
            return Ok(());
        }
        match self.encode(pmu, base, &request.terms, request.event.span) {
            Ok(encoded) => self.push(request, pmu, encoded, attempts),
            // To leave out a PMU that cannot be read would give a total that is silently too low.
            Err(error) if error.kind() == Kind::File => Err(error),
            // A refusal counts as work, because wording its error searches the tables.
            Err(error) if self.overspends(limits::GLOB_WORK / limits::REFUSALS) => {
                Err(Error::error(Kind::Limit, "too many events have terms that only some of their PMUs take")
                    .at(request.event.span)
                    .with_help(format!("here, {}", error.message()))
                    .with_help("name the PMUs that take them"))
            }
            Err(error) => {
                attempts.refusals.push((&pmu.name, error));
                Ok(())
            }
        }
    }

    fn push_only(
        &mut self,
        request: &Request<'_>,
        form: Form,
        pmu: &Arc<Pmu>,
        encoded: Encoded,
    ) -> Result<()> {
        let mut attempts = self.attempts();
        self.push(request, pmu, encoded, &mut attempts)?;
        self.conclude(request, form, attempts)
    }

    fn push(
        &mut self,
        request: &Request<'_>,
        pmu: &Arc<Pmu>,
        encoded: Encoded,
        attempts: &mut Attempts<'a>,
    ) -> Result<()> {
        if self.ir.events.len() >= limits::EVENTS {
            return Err(limits::too_many_events());
        }
        let settings = request.terms.settings.clone();
        let own_cpus = match settings.as_ref().and_then(|settings| settings.cpus.as_ref()) {
            Some(wanted) => Some(self.restrict(pmu, wanted, request.event.span)?),
            None => None,
        };
        if own_cpus.as_ref().is_some_and(CpuSet::is_empty) {
            attempts.missed = Some(pmu.cpus.union(&attempts.missed.take().unwrap_or_default()));
            return Ok(());
        }
        let class = encoded.tool.map_or_else(|| Class::of(pmu, encoded.kind, &encoded.words), Class::Tool);
        if settings.as_ref().is_some_and(|settings| settings.filter.is_some()) && !class.takes_filter() {
            return Err(explain::cannot_be_filtered());
        }
        let mut attr = Attr::new(encoded.kind, encoded.words);
        if let Some(exact) = class.exact_config().filter(|&exact| exact != attr.config()) {
            attr.set(Field::CONFIG, exact);
            self.notes.add_once(explain::control_bits_dropped(exact).at(request.event.span));
        }
        if pmu.role == Role::Uncore
            && let Some(warning) = explain::dropped_filter(pmu, &attr)
        {
            self.notes.add_once(warning.at(request.event.span));
        }
        modifiers::apply(&mut attr, request.modifiers);
        if let Some(rate @ (Rate::Period(value) | Rate::Frequency(value))) =
            settings.as_ref().and_then(|settings| settings.rate)
        {
            attr.set(Field::PERIOD, value);
            attr.set(Field::FREQ, matches!(rate, Rate::Frequency(_)));
        }
        let position = EventId::at(self.ir.events.len());
        self.ir.events.push(Resolved {
            is_for_own_cpus: false,
            attr,
            pmu: Arc::clone(pmu),
            own_cpus,
            settings,
            measure: encoded.measure,
            class,
            modifiers: request.modifiers,
            default_period: encoded.default_period,
            counters: encoded.counters,
            mention: MentionId::at(self.ir.mentions.len()),
            leader: position,
            whole_group_leader: position,
            rank: 0,
        });
        Ok(())
    }

    /// The CPUs on which an event of `pmu` opens, given the CPUs of its `cpu` term.
    fn restrict(&mut self, pmu: &Pmu, wanted: &CpuSet, span: Span) -> Result<CpuSet> {
        let shared = wanted.intersection(&pmu.cpus);
        if pmu.role != Role::Uncore || shared == *wanted {
            return Ok(shared);
        }
        // The kernel redirects an uncore event on any other CPU to the `cpumask` CPU of the same package.
        let message =
            format!("`{}` counts on CPUs {}; on others it repeats their counts", pmu.family(), pmu.cpus);
        self.notes.add_once(
            Diagnostic::warning(Kind::Partial, message).at(span).with_help("name one CPU for each package"),
        );
        Ok(wanted.intersection(self.machine.online_cpus()?))
    }

    /// Records the mention and warns of PMUs that refused it. Fails if no PMU accepted it.
    fn conclude(&mut self, request: &Request<'_>, form: Form, attempts: Attempts<'a>) -> Result<()> {
        let &ast::Event { span, slashes, modifiers, .. } = request.event;
        let parts = (self.ir.events.len() - attempts.first_event) as u32;
        if parts == 0 || !attempts.refusals.is_empty() {
            self.report(attempts, parts, span)?;
        }
        self.ir.mentions.push(Mention { span, form, slashes, modifiers, group: request.group, parts });
        Ok(())
    }

    fn report(&mut self, attempts: Attempts<'a>, parts: u32, span: Span) -> Result<()> {
        let mut left_out: Vec<_> = attempts.refusals.iter().map(|(name, _)| quote(name)).collect();
        left_out.dedup();
        match (attempts.refusals.into_iter().next(), attempts.missed) {
            (Some((_, error)), _) if parts > 0 => {
                let help =
                    format!("the event is left out on {}", crate::base::diagnostic::words::all(left_out));
                self.notes.add(|| error.with_severity(Severity::Warning).or_at(span).with_help(help));
                Ok(())
            }
            (Some((_, error)), None) => Err(error),
            (None, None) => Err(explain::filtered_out(self.machine, span.of(self.text))),
            (_, Some(cpus)) => {
                let message = format!("the `cpu` term names no CPU of this event, which counts on {cpus}");
                Err(Error::error(Kind::Term, message).with_help("name one of those CPUs, or drop the term"))
            }
        }
    }
}
