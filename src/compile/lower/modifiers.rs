//! Applies an event's modifiers, and its group's, to its attr.

use crate::base::attr::{Attr, Field};
use crate::base::diagnostic::{Error, Kind, Result};
use crate::compile::syntax::ast;
use crate::compile::syntax::modifiers::{Modifier, Modifiers};

/// Combines an event's modifiers with its group's.
pub(super) fn with_groups(text: &str, event: &ast::Event, group: Option<&ast::Group>) -> Result<Modifiers> {
    use Modifier::{Guest, Host, Hypervisor, Kernel, User, Weak};
    let mut own = Modifiers::parse(text, event.modifiers)?;
    if own.has(Weak) {
        return Err(Error::error(Kind::Modifier, "the modifier `W` is for a group, not for one event")
            .at(event.modifiers)
            .with_help("write `{a,b}:W` for a group that may break up"));
    }
    let Some(group) = group else { return Ok(own) };
    let shared = Modifiers::parse(text, group.modifiers)?;
    // `:ukh` excludes nothing, like no modifier at all. So `{cycles:ukh}:u` counts only user space.
    for levels in [&[User, Kernel, Hypervisor][..], &[Guest, Host]] {
        if levels.iter().all(|&level| own.has(level)) && levels.iter().any(|&level| shared.has(level)) {
            levels.iter().for_each(|&level| own.set(level, false));
        }
    }
    own.with(shared, group.modifiers)
}

/// Naming any privilege level excludes the others, and so does naming the guest or the host.
pub(super) fn apply(attr: &mut Attr, modifiers: Modifiers) {
    let [user, kernel, hypervisor] =
        [Modifier::User, Modifier::Kernel, Modifier::Hypervisor].map(|level| modifiers.has(level));
    let (guest, host) = (modifiers.has(Modifier::Guest), modifiers.has(Modifier::Host));
    attr.set(Field::EXCLUDE_USER, !user && (kernel || hypervisor));
    attr.set(Field::EXCLUDE_KERNEL, !kernel && (user || hypervisor));
    attr.set(Field::EXCLUDE_HV, !hypervisor && (user || kernel));
    attr.set(Field::EXCLUDE_GUEST, host && !guest);
    attr.set(Field::EXCLUDE_HOST, guest && !host);
    attr.set(Field::EXCLUDE_IDLE, modifiers.has(Modifier::NonIdle));
    attr.set(Field::PRECISE_IP, modifiers.precise);
    attr.set(Field::PINNED, modifiers.has(Modifier::Pinned));
    attr.set(Field::EXCLUSIVE, modifiers.has(Modifier::Exclusive));
}
