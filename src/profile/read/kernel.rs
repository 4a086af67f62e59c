//! Names for the code of the kernel and its modules: from the running kernel, if it is the same build, or else from
//! the list that perf keeps in its build-id cache. Each boot puts the code elsewhere, so only offsets are compared.

use std::cell::OnceCell;
use std::fs;
use std::path::Path;

use super::description::Description;
use super::programs::{Finder, Identity, Lack, MappedFile};
use crate::machine::symbols::code_map::CodeMap;
use crate::machine::symbols::kernel::{Module, address_in, code_map};
use crate::profile::build_id::BuildId;

/// The name of the kernel itself in a recording. In a mapping, the name of a symbol follows it.
pub(super) const CORE: &str = "[kernel.kallsyms]";

/// The kernel takes a while to list its symbols, so they are read once, and only if needed.
#[derive(Default)]
pub(super) struct RunningKernel(OnceCell<String>);

impl RunningKernel {
    fn symbols(&self) -> &str {
        self.0.get_or_init(|| fs::read_to_string("/proc/kallsyms").unwrap_or_default())
    }
}

/// The symbol whose address a mapping of the kernel itself gives. `None` for a module.
pub(super) fn reference_symbol(path: &Path) -> Option<&str> {
    path.to_str()?.strip_prefix(CORE)
}

/// A module's name, from `[ext4]` or from the path of its file.
pub(super) fn module_name(path: &Path) -> Option<String> {
    let name = path.file_name()?.to_str().filter(|_| reference_symbol(path).is_none())?;
    Some(name.trim_matches(['[', ']']).split(".ko").next()?.replace('-', "_"))
}

/// The functions of `file`, which started at `base` when it was recorded.
pub(super) fn read(
    finder: &Finder,
    file: &MappedFile,
    base: u64,
    description: &Description,
) -> Result<CodeMap, Lack> {
    // Without a build id, only the same release at the same address will do.
    let is_running = |notes: &str, start: u64| match file.identity {
        Identity::Build(id) => BuildId::in_notes(notes).is_some_and(|own| own.matches(id)),
        _ => {
            let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
            start == base && description.os_release.as_deref() == Some(release.trim())
        }
    };
    let mismatch =
        if matches!(file.identity, Identity::Build(_)) { Lack::OtherKernel } else { Lack::Unidentified };
    let Some(symbol) = reference_symbol(&file.path) else {
        let name = module_name(&file.path).ok_or(mismatch)?;
        let (start, length) = loaded_module(&name).ok_or(mismatch)?;
        return match is_running(&format!("/sys/module/{name}/notes/.note.gnu.build-id"), start) {
            _ if start == 0 => Err(Lack::HiddenKernel),
            true => Ok(code_map(finder.kernel.symbols(), Some(&name), start, Some(length))),
            false => Err(mismatch),
        };
    };
    if base == 0 {
        return Err(Lack::HiddenKernel);
    }
    let lack = match address_in(finder.kernel.symbols(), symbol) {
        Some(start) if is_running("/sys/kernel/notes", start) => {
            return Ok(code_map(finder.kernel.symbols(), None, start, None));
        }
        Some(_) => mismatch,
        None => Lack::HiddenKernel,
    };
    let cached = || {
        let Identity::Build(id) = file.identity else { return None };
        let list = fs::read_to_string(finder.cache_entry(id)?.join("kallsyms")).ok()?;
        Some(code_map(&list, None, address_in(&list, symbol)?, None))
    };
    cached().ok_or(lack)
}

/// The address and the length of a module of the running kernel.
fn loaded_module(name: &str) -> Option<(u64, u64)> {
    let modules = fs::read_to_string("/proc/modules").ok()?;
    let mut modules = modules.lines().filter_map(Module::parse);
    modules.find(|module| module.name == name).map(|module| (module.start, module.length))
}
