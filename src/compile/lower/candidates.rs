//! Finds the PMUs that a written event may expand to.

use std::sync::Arc;

use smallvec::SmallVec;

use super::Lowering;
use crate::base::diagnostic::{Result, Span};
use crate::base::generic::{Generic, Tool};
use crate::base::sorting;
use crate::machine::named::Named;
use crate::machine::names::{Pattern, is_table_unit};
use crate::machine::pmu::{Pmu, Role};
use crate::machine::tables::Name;
use crate::machine::tables::row::ANY_CORE;
use crate::machine::{BuiltIn, Device, Machine};

impl<'a> Lowering<'a> {
    /// The PMUs that `name` matches in `name/terms/`.
    pub(super) fn devices_called(&mut self, name: &str, span: Span) -> Result<SmallVec<[&'a Device; 2]>> {
        let machine = self.machine;
        let devices = machine.devices()?;
        if let Some(exact) = devices.iter().find(|device| device.name == name) {
            return Ok(SmallVec::from_slice(&[exact]));
        }
        if name == "default_core" {
            return Ok(machine.cores().take(1).collect());
        }
        self.spend_on_glob(name, devices.len(), span)?;
        let pattern = Pattern::new(name);
        let matches = |device: &&Device| {
            pattern.matches(&device.name)
                || machine.alias_of(device).is_some_and(|alias| pattern.matches(alias))
        };
        Ok(devices.iter().filter(matches).collect())
    }
}

/// A fast path for a vendor's core event on a machine with one core PMU. Returns the only PMU and event that
/// [`for_candidates`] would find for `name`, or `None` to leave the search to it. `docs/speed.md` says what this saves.
pub(super) fn sole_candidate<'a>(machine: &'a Machine, name: Name<'_>) -> Option<(&'a Arc<Pmu>, Named<'a>)> {
    if !name.is_dotted || machine.pmu_filter().is_some() {
        return None;
    }
    let pmu = machine.usual_core()?;
    let entry = pmu.table().only_of_cores(name)?;
    Some((pmu, pmu.vendor_event(entry, None).ok()?))
}

/// Calls `try_on` with each PMU that may have an event called `name`: core PMUs first.
pub(super) fn for_candidates<'a>(
    machine: &'a Machine,
    name: Name<'_>,
    try_on: &mut dyn FnMut(&'a Arc<Pmu>) -> Result<()>,
) -> Result<()> {
    if Generic::software(name.text).is_some() {
        return try_on(machine.built_in(BuiltIn::Software)?);
    }
    if Tool::named(name.text).is_some_and(|tool| tool.exists_on(|| machine.architecture())) {
        return try_on(machine.built_in(BuiltIn::Tool)?);
    }
    if machine.cores().len() == 0 {
        // The cause may be an unreadable sysfs, and this call returns that error.
        machine.devices()?;
    }
    for device in machine.chosen_cores() {
        match machine.load(device) {
            // A core type whose CPUs are all offline counts nothing, and must not split any group.
            Ok(pmu) if pmu.cpus.is_empty() && machine.is_hybrid() => {}
            Ok(pmu) => try_on(pmu)?,
            Err(error) if machine.may_have_event(device, name) => return Err(error),
            Err(_) => {}
        }
    }
    if Generic::on_core(name.text).is_some() {
        return Ok(());
    }

    let (mut others, mut is_vendors) = (Vec::new(), false);
    machine.platform().table().find(name, |unit, _| {
        is_vendors = true;
        if unit != ANY_CORE && !unit.starts_with("cpu_") {
            let devices = machine.devices().unwrap_or_default();
            others.extend((0..devices.len()).filter(|&at| is_table_unit(unit, &devices[at].name)));
        }
        false
    });
    // Listing every PMU's `events/` costs system calls, so skip it for a dotted name from the vendor's table.
    if !(name.is_dotted && is_vendors) {
        others.extend(machine.alias_owners(name.text));
    }
    for at in sorting::distinct(others) {
        let pmu = machine.load(&machine.devices()?[at])?;
        if pmu.role != Role::Core {
            try_on(pmu)?;
        }
    }
    Ok(())
}
