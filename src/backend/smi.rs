//! Makes the core counters stand still during system management interrupts, whose cost then shows as missing cycles.

use std::path::PathBuf;

use crate::base::diagnostic::{Error, Kind, Result};
use crate::machine::Machine;
use crate::machine::source::DEVICES;

/// Sets each core PMU's `freeze_on_smi` for as long as it lives. The metric `smi_cycles` means nothing without that.
#[derive(Debug)]
pub struct SmiFreeze {
    /// The settings that were off.
    changed: Vec<PathBuf>,
}

impl SmiFreeze {
    /// Changes the settings, which are put back when it is dropped.
    ///
    /// # Errors
    /// If the machine has no such setting, or this user may not change it.
    pub fn new(machine: &Machine) -> Result<Self> {
        let (source, mut freeze, mut is_frozen) =
            (&machine.platform().source, SmiFreeze { changed: Vec::new() }, false);
        for pmu in machine.core_pmus().filter(|_| machine.is_live()) {
            let file = format!("{DEVICES}/{pmu}/freeze_on_smi");
            let Some(setting) = source.text(&file) else { continue };
            if setting == "0" {
                let path = PathBuf::from(source.show(&file));
                let failure = |error| {
                    Error::system(format_args!("set {}", path.display()), &error).with_help("that takes root")
                };
                std::fs::write(&path, "1").map_err(failure)?;
                freeze.changed.push(path);
            }
            is_frozen = true;
        }
        match is_frozen {
            true => Ok(freeze),
            false => {
                Err(Error::error(Kind::Unsupported, "this machine's counters cannot be frozen during SMIs")
                    .with_help("Intel's core PMUs have a setting `freeze_on_smi` for that"))
            }
        }
    }
}

impl Drop for SmiFreeze {
    fn drop(&mut self) {
        // There is nowhere to report a failure to.
        self.changed.iter().for_each(|path| drop(std::fs::write(path, "0")));
    }
}
