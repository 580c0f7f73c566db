//! The entries of functions that nearly always run at once. Each has the site in x16, and x17 is free.

use core::arch::naked_asm;

use super::fast_entry;
use crate::arch::FastPath;
use crate::os::awaited;

/// For a function that is hooked only to learn who wakes a late call. While one is waiting, it takes the full entry.
///
/// # Safety
/// Only a thunk may jump to it.
#[unsafe(naked)]
pub unsafe extern "C" fn wake<H: FastPath>() {
    naked_asm!(
        ".cfi_startproc",
        "adrp x17, {count}",
        "ldr x17, [x17, :lo12:{count}]",
        "ldr w17, [x17]",
        "cbnz w17, 2f",
        "b {body}",
        "2:",
        "b {full_entry}",
        ".cfi_endproc",
        count = sym awaited::COUNT,
        body = sym body::<H>,
        full_entry = sym fast_entry::enter::<H>,
    )
}

/// Runs the function, and does nothing else.
///
/// # Safety
/// Only a thunk may jump to it.
#[unsafe(naked)]
pub unsafe extern "C" fn body<H: FastPath>() {
    naked_asm!(".cfi_startproc", "ldr x16, [x16, #{body}]", "br x16", ".cfi_endproc", body = const H::SITE.body)
}
