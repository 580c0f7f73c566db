//! The entry of a read or a write that is hooked only for stalls.
//!
//! A busy event loop's transfers on a connection that does not speak HTTP need no verdict, so the stub just logs the
//! latest in a word of the thread's, as `idle::shortcut` describes. After a system call every page that is touched
//! costs a miss in the TLB, and this touches few. Any other call goes to the stub that calls Rust.
//!
//! ```text
//! rsp +  8   the return slot                        edi  the descriptor
//! rsp        the site, and later the code to run    rdx  the offset of the thread's storage from fs
//! rsp -  8   rax
//! rsp - 16   the flags
//! rsp - 24   rcx, and below it rdx
//! ```

use core::arch::naked_asm;

use slowcall_intercept::stubs::{self, Handler};

use crate::arch::FastPath;
use crate::idle::shortcut::{DESCRIPTORS, KIND_BITS, OPAQUE_CLIENTS, READ, WRITTEN};

macro_rules! restore {
    () => {
        "mov rcx, [rsp - 24]
        mov rdx, [rsp - 32]
        mov eax, [rsp - 16]
        add al, 127
        sahf
        mov rax, [rsp - 8]"
    };
}

/// # Safety
/// Only a thunk may jump to it.
#[unsafe(naked)]
#[allow(named_asm_labels, reason = "each instance has labels of its own")]
pub unsafe extern "C" fn enter<H: FastPath, W: Handler, const IS_WRITE: bool>() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_def_cfa_offset 16",
        "mov [rsp - 8], rax",
        "lahf",
        "seto al",
        "mov [rsp - 16], eax",
        "mov [rsp - 24], rcx",
        "mov [rsp - 32], rdx",
        // The descriptor must be an opaque client's.
        "cmp edi, {descriptors}",
        "jae .Lhand_on_transfer{kind}",
        "mov eax, edi",
        "shr eax, 6",
        "lea rcx, [rip + {opaque}]",
        "mov rax, [rcx + 8 * rax]",
        "bt rax, rdi",
        "jnc .Lhand_on_transfer{kind}",
        // The log must be open.
        "mov rdx, [rip + slowcall_thread@GOTTPOFF]",
        "mov eax, fs:[rdx + {log}]",
        "test eax, eax",
        "jz .Lhand_on_transfer{kind}",
        "lea ecx, [rdi + 1]",
        // A read that follows a transfer on its own descriptor may block.
        ".if {kind} == {read}",
        "shr eax, {kind_bits}",
        "cmp eax, ecx",
        "je .Lhand_on_transfer{kind}",
        ".endif",
        "shl ecx, {kind_bits}",
        "or ecx, {kind}",
        "mov fs:[rdx + {log}], ecx",
        "mov rcx, [rsp]",
        "mov rcx, [rcx + {body}]",
        "mov [rsp], rcx",
        restore!(),
        ".cfi_remember_state",
        "lea rsp, [rsp + 8]",
        ".cfi_def_cfa_offset 8",
        "jmp [rsp - 8]",
        ".cfi_restore_state",
        ".Lhand_on_transfer{kind}:",
        restore!(),
        "jmp {slow}",
        ".cfi_endproc",
        descriptors = const DESCRIPTORS,
        opaque = sym OPAQUE_CLIENTS,
        log = const H::THREAD.transfer_log,
        kind = const if IS_WRITE { WRITTEN } else { READ },
        read = const READ,
        kind_bits = const KIND_BITS,
        body = const H::SITE.body,
        slow = sym stubs::save_and_enter::<W>,
    )
}
