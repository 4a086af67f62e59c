//! Finds an instruction of a Go function that runs once for each call.
//!
//! Most Go functions begin by checking for room on the stack. If there is none, or the scheduler wants the goroutine to
//! yield, they call the runtime and then jump back to their first instruction. The instruction after the check runs once.

/// How far into the x86-64 function `code` the first instruction is that runs once. `None` if that is unknown.
pub(super) fn body_on_x86_64(code: &[u8]) -> Option<u64> {
    match after_stack_check(code) {
        Some(body) => Some((code.len() - body.len()) as u64),
        None => (!code.is_empty() && !may_jump_to_start(code)).then_some(0),
    }
}

/// The check has three forms since Go 1.17, by the size of the frame. r14 points to the goroutine, and so to its limit.
fn after_stack_check(code: &[u8]) -> Option<&[u8]> {
    let comparison = match code {
        // lea r12, [rsp - frame]
        [0x4c, 0x8d, 0x64, 0x24, _, rest @ ..] | [0x4c, 0x8d, 0xa4, 0x24, _, _, _, _, rest @ ..] => rest,
        // mov r12, rsp; sub r12, frame; jb
        [0x49, 0x89, 0xe4, 0x49, 0x81, 0xec, _, _, _, _, rest @ ..] => match rest {
            [0x72, _, rest @ ..] | [0x0f, 0x82, _, _, _, _, rest @ ..] => rest,
            _ => return None,
        },
        _ => code,
    };
    // cmp rsp or r12, [r14 + limit]; jbe
    let [0x49 | 0x4d, 0x3b, 0x66, 0x10 | 0x18, jump @ ..] = comparison else { return None };
    match jump {
        [0x76, _, body @ ..] | [0x0f, 0x86, _, _, _, _, body @ ..] => Some(body),
        _ => None,
    }
}

/// Whether any bytes of `code` read as a `jmp` to its start.
fn may_jump_to_start(code: &[u8]) -> bool {
    (0..code.len()).any(|at| match code[at..] {
        [0xeb, distance, ..] => at as i64 + 2 + i64::from(distance.cast_signed()) == 0,
        [0xe9, a, b, c, d, ..] => at as i64 + 5 + i64::from(i32::from_le_bytes([a, b, c, d])) == 0,
        _ => false,
    })
}
