//! The entry of a function that is hooked only to learn who wakes a late call. Nearly always no late call is waiting,
//! and the function runs at once. Otherwise the call takes the full entry stub, and about 2 KiB more of its stack.
//!
//! ```text
//! rsp +  8   the return slot
//! rsp        the site, and later the code to run
//! rsp -  8   rcx
//! ```

use core::arch::naked_asm;

use super::fast_entry;
use crate::arch::FastPath;
use crate::os::awaited;

/// # Safety
/// Only a thunk may jump to it.
#[unsafe(naked)]
#[allow(named_asm_labels, reason = "it has one instance")]
pub unsafe extern "C" fn enter<H: FastPath>() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_def_cfa_offset 16",
        "mov [rsp - 8], rcx",
        "mov rcx, [rip + {count}]",
        "mov ecx, [rcx]",
        // Unlike a comparison, it leaves the flags alone.
        "jrcxz .Lnone_awaited",
        "mov rcx, [rsp - 8]",
        "jmp {full_entry}",
        ".Lnone_awaited:",
        "mov rcx, [rsp]",
        "mov rcx, [rcx + {body}]",
        "mov [rsp], rcx",
        "mov rcx, [rsp - 8]",
        "lea rsp, [rsp + 8]",
        ".cfi_def_cfa_offset 8",
        "jmp [rsp - 8]",
        ".cfi_endproc",
        count = sym awaited::COUNT,
        full_entry = sym fast_entry::enter::<H>,
        body = const H::SITE.body,
    )
}
