//! The hand-written entry of an ordinary call in recording slot zero.
//!
//! It does what `call::enter` would, and changes nothing until it knows that it can finish. Otherwise it restores every
//! register and hands the call on to the stub that calls Rust. Registers are saved in the red zone and the stack
//! pointer stays put until the end, so one unwind rule holds for all the work.
//!
//! ```text
//! rsp +  8   the return slot                        r11  the offset of the thread's storage from fs
//! rsp        the site, and later the code to run    r10  the new record
//! rsp -  8   the route: a gate, or `undiverted`     rcx  its node
//! rsp - 16   rax
//! rsp - 24   the flags
//! rsp - 32   r10, and below it r11, rdx and rcx
//! rsp - 64   from here down, what the rarer cases and `fast_note_taking` save
//! ```

use core::arch::naked_asm;
use core::mem::offset_of;

use slowcall_intercept::gates::{self, CALL_END, STUB_CALL_END, TABLE, Table};
use slowcall_intercept::stubs;
use slowcall_record::layout::call_flags::{NOTED, SCOPED, TAIL};
use slowcall_record::layout::{Block, Call, Node, Stats};
use slowcall_record::notes::Kind;
use slowcall_record::{KEY_MULTIPLIER, Writer};

use super::fast_note_taking::{BYTE_MASKS, NUMBER_MASKS};
use crate::arch::{FastPath, fast_notes};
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
         mov [rsp - 56], rcx"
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

/// Looks up the node for the site's function under the innermost call. Sets rcx.
macro_rules! find_node {
    () => {
        "mov rdx, [rsp]
         mov rdx, [rdx + {fast}]
         mov [r10 + {node}], rdx
         mov eax, [r10 - {call_size} + {node}]
         shl rax, 32
         mov ecx, edx
         or rax, rcx
         movabs rcx, {key_multiplier}
         imul rcx, rax
         shr rcx, 48
         and ecx, fs:[r11 + {bucket_mask}]
         mov rdx, fs:[r11 + {buckets}]
         mov ecx, [rdx + 4 * rcx]
         .Lcompare_node:
         mov [r10 + {node}], ecx
         and ecx, fs:[r11 + {mask}]
         add rcx, fs:[r11 + {base}]
         cmp [rcx + {key}], rax
         jne .Lnext_node
         // The return needs the function's figures, which follow its first node.
         prefetcht0 [rcx + {node_size} + {ordinary}]"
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
         imul eax, [rsp + 8], {hash_multiplier}
         shr eax, {hash_shift}
         lea rdx, [rip + {gates}]
         movzx eax, word ptr [rdx + 2 * rax + {index}]
         shl eax, 4
         cmp dword ptr [rdx + rax + {blocked}], 0
         jne .Lsearch_gates
         mov rdx, [rdx + rax + {return_address}]
         cmp rdx, [rsp + 8]
         jne .Lsearch_gates
         .Luse_gate:
         add rax, [rip + {first_gate}]
         mov [rsp - 8], rax
         add rax, {stub_call_end}
         mov [r10 + {token}], rax"
    };
}

/// Takes any notes, reads the clock, counts the call and opens its record.
macro_rules! begin_call {
    () => {
        ".Lcheck_for_notes:
         test byte ptr [r10 + {flags}], {noted}
         jnz .Ltake_notes
         .Lbegin:
         mov qword ptr [r10 + {children}], 0
         rdtsc
         shl rdx, 32
         or rax, rdx
         mov rdx, fs:[r11 + {block}]
         cmp rax, [rdx + {upkeep_due}]
         jae .Lunlock_and_hand_on_entry
         mov [r10 + {start}], rax
         mov rax, [r10 - {call_size} + {serial}]
         cmp [rcx + {parent_serial}], rax
         jne .Lstart_under_parent
         mov rax, [rcx + {calls}]
         .Lcount_call:
         inc rax
         mov [rcx + {calls}], rax
         mov [r10 + {serial}], rax
         add dword ptr [rdx + {top}], {call_size}"
    };
}

/// Gives the writer back, and puts the code to run where the site's address was.
macro_rules! unlock_writer {
    () => {
        ".Lrun_function:
         mov qword ptr fs:[r11 + {busy}], 0
         pop rax
         .cfi_def_cfa_offset 8
         push qword ptr [rax + {body}]
         .cfi_def_cfa_offset 16"
    };
}

/// Remembers the node's figures so far, at its first call under the innermost one.
macro_rules! start_under_parent {
    () => {
        ".Lstart_under_parent:
         mov [rcx + {parent_serial}], rax
         mov rax, [rcx + {total}]
         mov [rcx + {total_before}], rax
         mov rax, [rcx + {calls}]
         mov [rcx + {calls_before}], rax
         jmp .Lcount_call"
    };
}

/// Follows a chain of nodes, whose offsets fall. With no node, a scoped function outside any chosen one just runs.
macro_rules! try_next_node {
    () => {
        ".Lnext_node:
         mov rdx, rcx
         sub rdx, fs:[r11 + {base}]
         mov ecx, [rcx + {chain}]
         cmp ecx, edx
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
         cmp dword ptr [rcx + {recursive}], 0
         jne .Lunlock_and_hand_on_entry
         mov [r10 + {token}], rax
         or dword ptr [r10 + {flags}], {tail}
         lea rax, [rip + {undiverted}]
         mov [rsp - 8], rax
         jmp .Lcheck_for_notes"
    };
}

/// Goes through the index of gates from the call site's first place, which another may have, to an empty one.
macro_rules! search_gates {
    () => {
        ".Lsearch_gates:
         mov [rsp - 64], rcx
         imul ecx, [rsp + 8], {hash_multiplier}
         shr ecx, {hash_shift}
         .Ltry_gate:
         lea rdx, [rip + {gates}]
         movzx eax, word ptr [rdx + 2 * rcx + {index}]
         shl eax, 4
         jz .Lunlock_and_hand_on_entry
         inc ecx
         mov rdx, [rdx + rax + {return_address}]
         cmp rdx, [rsp + 8]
         jne .Ltry_gate
         mov rcx, [rsp - 64]
         lea rdx, [rip + {gates}]
         cmp dword ptr [rdx + rax + {blocked}], 0
         je .Luse_gate
         jmp .Lunlock_and_hand_on_entry"
    };
}

/// Restores what the entry stub saved.
macro_rules! restore_entry {
    () => {
        "mov rdx, [rsp - 48]
         mov rcx, [rsp - 56]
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
        start_under_parent!(),
        try_next_node!(),
        check_far_nesting!(),
        check_tail_call!(),
        search_gates!(),
        take_notes!(),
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
        node_size = const size_of::<Node>(),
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
        notes = const H::SITE.notes,
        limit_bits = const fast_notes::LIMIT_BITS,
        argument_field = const fast_notes::ARGUMENT,
        width_field = const fast_notes::WIDTH,
        is_number = const fast_notes::IS_NUMBER,
        is_text_or_pow2 = const fast_notes::IS_TEXT_OR_POW2,
        is_key = const fast_notes::IS_KEY,
        number_masks = sym NUMBER_MASKS,
        scalar_kind = const Kind::Scalar as u8,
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
