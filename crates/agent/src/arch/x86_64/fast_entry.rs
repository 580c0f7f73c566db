//! The hand-written entry of an ordinary call in recording slot zero.
//!
//! It does what `call::enter` would, and changes nothing until it knows that it can finish. Otherwise it restores every
//! register and hands the call on to the stub that calls Rust. Registers are saved in the red zone and the stack
//! pointer stays put, so one unwind rule holds throughout.
//!
//! ```text
//! rsp +  8   the return slot                        r11  the offset of the thread's storage from fs
//! rsp        the site, and later the code to run    r10  the new record
//! rsp -  8   the route: a gate, or `undiverted`     rsi  its node
//! rsp - 16   rax
//! rsp - 24   the flags
//! rsp - 32   r10, and below it r11, rdx, rcx and rsi
//! rsp - 72   the code to run
//! rsp - 80   rdi, and below it r8 and the node, while a text is noted
//! ```

use core::arch::naked_asm;
use core::mem::offset_of;

use slowcall_intercept::gates::{self, CALL_END, STUB_CALL_END, TABLE, Table};
use slowcall_intercept::stubs;
use slowcall_record::layout::call_flags::{NOTED, SCOPED, TAIL};
use slowcall_record::layout::{Block, Call, Node, Stats};
use slowcall_record::notes::Kind;
use slowcall_record::{KEY_MULTIPLIER, Writer};

use super::fast_text::{BYTE_MASKS, note_text};
use crate::arch::FastPath;
use crate::os::known_pages;
use crate::os::process::WIPED;

// One store sets a record's node and flags, and a shift turns a gate's number into its offset.
const _: () = assert!(offset_of!(Call, flags) == offset_of!(Call, node) + 4 && gates::SIZE == 16);

/// Saves the registers and flags that the stub uses.
macro_rules! save_registers {
    () => {
        "mov [rsp - 16], rax
         lahf
         seto al
         mov [rsp - 24], eax
         mov [rsp - 32], r10
         mov [rsp - 40], r11
         mov [rsp - 48], rdx
         mov [rsp - 56], rcx
         mov [rsp - 64], rsi"
    };
}

/// Takes the thread's writer, unless the epoch has changed or the thread is inside the agent. Sets r11.
macro_rules! lock_writer {
    () => {
        "mov r11, [rip + slowcall_thread@GOTTPOFF]
         mov rax, [rip + {epoch}]
         xor rax, fs:[r11 + {fast_epoch}]
         or rax, fs:[r11 + {busy}]
         jnz .Lhand_on_entry
         mov fs:[r11 + {busy}], rsp"
    };
}

/// Sets r10, and copies the arguments there. Nothing reads the record until `top` covers it.
macro_rules! start_record {
    () => {
        "mov r10, fs:[r11 + {block}]
         mov eax, [r10 + {top}]
         cmp eax, fs:[r11 + {top_limit}]
         jae .Lunlock_and_hand_on_entry
         lea r10, [r10 + rax + {block_size} + {call_size}]
         mov [r10 + {arguments}], rdi
         mov [r10 + {arguments} + 8], rsi
         mov [r10 + {arguments} + 16], rdx
         mov [r10 + {arguments} + 24], rcx
         mov [r10 + {arguments} + 32], r8
         mov [r10 + {arguments} + 40], r9"
    };
}

/// Looks up the node for the site's function under the innermost call. Sets rsi.
macro_rules! find_node {
    () => {
        "mov rcx, [rsp]
         mov rax, [rcx + {body}]
         mov [rsp - 72], rax
         mov rcx, [rcx + {fast}]
         mov [r10 + {node}], rcx
         mov eax, [r10 - {call_size} + {node}]
         shl rax, 32
         mov ecx, ecx
         or rax, rcx
         movabs rdx, {key_multiplier}
         imul rdx, rax
         shr rdx, 48
         and edx, fs:[r11 + {bucket_mask}]
         mov rsi, fs:[r11 + {buckets}]
         mov edx, [rsi + 4 * rdx]
         .Lcompare_node:
         mov esi, fs:[r11 + {mask}]
         and esi, edx
         add rsi, fs:[r11 + {base}]
         cmp [rsi + {key}], rax
         jne .Lnext_node
         mov [r10 + {node}], edx
         // The return needs the function's figures, which with many functions are in a cold page.
         mov eax, [rsi + {stats}]
         add rax, fs:[r11 + {base}]
         prefetcht0 [rax + {ordinary}]"
    };
}

/// The innermost record must have no return slot, or one above this call's on the same stack.
macro_rules! check_nesting {
    () => {
        "lea rax, [rsp + 8]
         mov [r10 + {slot}], rax
         mov rdx, [r10 - {call_size} + {slot}]
         test rdx, rdx
         jz .Lfind_gate
         sub rdx, rax
         dec rdx
         cmp rdx, {near}
         jae .Lnot_near"
    };
}

/// Looks up the call site's gate, which becomes the route.
macro_rules! find_gate {
    () => {
        ".Lfind_gate:
         mov rax, [rsp + 8]
         imul edx, eax, {hash_multiplier}
         shr edx, {hash_shift}
         .Ltry_gate:
         lea rcx, [rip + {gates}]
         movzx eax, word ptr [rcx + 2 * rdx + {index}]
         shl eax, 4
         add rcx, rax
         add rax, [rip + {first_gate}]
         mov [rsp - 8], rax
         add rax, {stub_call_end}
         mov [r10 + {token}], rax
         mov rax, [rcx + {return_address}]
         cmp rax, [rsp + 8]
         jne .Lnext_gate
         cmp dword ptr [rcx + {blocked}], 0
         jne .Lunlock_and_hand_on_entry"
    };
}

/// Takes any notes, reads the clock, counts the call and opens its record.
macro_rules! begin_call {
    () => {
        ".Ltake_notes:
         test byte ptr [r10 + {flags}], {noted}
         jnz .Lnote_text
         .Lbegin:
         mov qword ptr [r10 + {children}], 0
         mov rcx, fs:[r11 + {block}]
         rdtsc
         shl rdx, 32
         or rax, rdx
         cmp rax, [rcx + {upkeep_due}]
         jae .Lunlock_and_hand_on_entry
         mov [r10 + {start}], rax
         mov rax, [rsi + {calls}]
         mov rdx, [r10 - {call_size} + {serial}]
         cmp [rsi + {parent_serial}], rdx
         je .Lcount_call
         mov [rsi + {parent_serial}], rdx
         mov [rsi + {calls_before}], rax
         mov rdx, [rsi + {total}]
         mov [rsi + {total_before}], rdx
         .Lcount_call:
         inc rax
         mov [rsi + {calls}], rax
         mov [r10 + {serial}], rax
         add dword ptr [rcx + {top}], {call_size}"
    };
}

/// Gives the writer back, and puts the code to run where the site's address was.
macro_rules! unlock_writer {
    () => {
        ".Lrun_function:
         mov qword ptr fs:[r11 + {busy}], 0
         mov rax, [rsp - 72]
         mov [rsp], rax"
    };
}

/// Follows a chain of nodes, whose offsets fall. With no node, a scoped function outside any chosen one just runs.
macro_rules! try_next_node {
    () => {
        ".Lnext_node:
         mov ecx, [rsi + {chain}]
         cmp ecx, edx
         mov edx, ecx
         jb .Lcompare_node
         // There is no such node. A scoped function outside any chosen one just runs.
         shr rax, 32
         jnz .Lunlock_and_hand_on_entry
         test dword ptr [r10 + {flags}], {scoped}
         jz .Lunlock_and_hand_on_entry
         lea rax, [rip + {undiverted}]
         mov [rsp - 8], rax
         jmp .Lrun_function"
    };
}

/// A call far below the innermost record is nested in it if both are on the thread's own stack.
macro_rules! check_far_nesting {
    () => {
        ".Lnot_near:
         inc rdx
         jz .Lsame_slot
         js .Lunlock_and_hand_on_entry
         cmp rax, fs:[r11 + {stack_start}]
         jb .Lunlock_and_hand_on_entry
         add rdx, rax
         cmp rdx, fs:[r11 + {stack_end}]
         jb .Lfind_gate
         jmp .Lunlock_and_hand_on_entry"
    };
}

/// A call at the innermost record's return slot is a tail call, if it returns through that record's gate.
macro_rules! check_tail_call {
    () => {
        ".Lsame_slot:
         mov rax, [rsp + 8]
         add rax, {stub_call_end} - {call_end}
         cmp rax, [r10 - {call_size} + {token}]
         jne .Lunlock_and_hand_on_entry
         cmp dword ptr [rsi + {recursive}], 0
         jne .Lunlock_and_hand_on_entry
         mov [r10 + {token}], rax
         or dword ptr [r10 + {flags}], {tail}
         lea rax, [rip + {undiverted}]
         mov [rsp - 8], rax
         jmp .Ltake_notes"
    };
}

/// Another call site has this place in the index of gates, unless it is empty.
macro_rules! try_next_gate {
    () => {
        ".Lnext_gate:
         inc edx
         test rax, rax
         jnz .Ltry_gate
         jmp .Lunlock_and_hand_on_entry"
    };
}

/// Restores what the entry stub saved.
macro_rules! restore_entry {
    () => {
        "mov rdx, [rsp - 48]
         mov rcx, [rsp - 56]
         mov rsi, [rsp - 64]
         mov r10, [rsp - 32]
         mov r11, [rsp - 40]
         mov eax, [rsp - 24]
         add al, 127
         sahf
         mov rax, [rsp - 16]"
    };
}

/// Where every thunk jumps.
///
/// # Safety
/// Only a thunk may jump to it.
#[unsafe(naked)]
#[allow(named_asm_labels, reason = "it has one instance")]
pub unsafe extern "C" fn enter<H: FastPath>() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_def_cfa_offset 16",
        save_registers!(),
        lock_writer!(),
        start_record!(),
        find_node!(),
        check_nesting!(),
        find_gate!(),
        begin_call!(),
        unlock_writer!(),
        restore_entry!(),
        ".cfi_remember_state",
        "lea rsp, [rsp + 16]",
        ".cfi_def_cfa_offset 0",
        "jmp [rsp - 24]",
        ".cfi_restore_state",
        // The rarer cases, each of which goes back above or on below.
        try_next_node!(),
        check_far_nesting!(),
        check_tail_call!(),
        try_next_gate!(),
        note_text!(),
        ".Lunlock_and_hand_on_entry:",
        "mov qword ptr fs:[r11 + {busy}], 0",
        ".Lhand_on_entry:",
        restore_entry!(),
        "jmp {slow}",
        ".cfi_endproc",
        epoch = sym WIPED,
        gates = sym TABLE,
        first_gate = sym gates::FIRST_ADDRESS,
        undiverted = sym stubs::undiverted,
        slow = sym stubs::save_and_enter::<H>,
        fast_epoch = const H::THREAD.fast_epoch,
        busy = const H::THREAD.busy,
        stack_start = const H::THREAD.stack_start,
        stack_end = const H::THREAD.stack_end,
        readable_from = const H::THREAD.readable_from,
        block = const H::THREAD.first_writer + Writer::BLOCK_AT,
        top_limit = const H::THREAD.first_writer + Writer::TOP_LIMIT_AT,
        buckets = const H::THREAD.first_writer + Writer::BUCKETS_AT,
        bucket_mask = const H::THREAD.first_writer + Writer::BUCKET_MASK_AT,
        base = const H::THREAD.first_writer + Writer::BASE_AT,
        mask = const H::THREAD.first_writer + Writer::MASK_AT,
        fast = const H::SITE.fast,
        body = const H::SITE.body,
        block_size = const size_of::<Block>(),
        top = const offset_of!(Block, top),
        upkeep_due = const offset_of!(Block, upkeep_due),
        call_size = const size_of::<Call>(),
        slot = const offset_of!(Call, return_slot),
        token = const Call::GATE_TOKEN_AT,
        node = const offset_of!(Call, node),
        flags = const offset_of!(Call, flags),
        start = const offset_of!(Call, start),
        children = const offset_of!(Call, children),
        serial = const offset_of!(Call, serial),
        arguments = const offset_of!(Call, arguments),
        key = const offset_of!(Node, key),
        stats = const offset_of!(Node, stats),
        ordinary = const offset_of!(Stats, ordinary),
        chain = const offset_of!(Node, chain),
        calls = const offset_of!(Node, calls),
        total = const offset_of!(Node, total),
        parent_serial = const offset_of!(Node, parent_serial),
        calls_before = const offset_of!(Node, calls_before),
        total_before = const offset_of!(Node, total_before),
        recursive = const offset_of!(Node, recursive),
        key_multiplier = const KEY_MULTIPLIER,
        hash_multiplier = const gates::HASH_MULTIPLIER,
        hash_shift = const gates::HASH_SHIFT,
        index = const Table::INDEX_AT,
        return_address = const Table::RETURN_ADDRESS_AT,
        blocked = const Table::BLOCKED_AT,
        call_end = const CALL_END,
        stub_call_end = const STUB_CALL_END,
        near = const H::NEAR,
        noted = const NOTED,
        text = const H::SITE.text,
        text_kind = const Kind::Text as u8,
        notes_start = const offset_of!(Call, notes_start),
        notes_end = const offset_of!(Call, notes_end),
        key_words = const offset_of!(Call, key_words),
        note_words = const H::THREAD.first_writer + Writer::NOTE_WORDS_AT,
        byte_masks = sym BYTE_MASKS,
        changes = sym known_pages::CHANGES,
        pages = sym known_pages::PAGES,
        page_bits = const known_pages::PAGE_BITS,
        page_count = const known_pages::PAGE_COUNT,
        scoped = const SCOPED,
        tail = const TAIL,
    )
}
