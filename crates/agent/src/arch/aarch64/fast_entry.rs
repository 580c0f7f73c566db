//! The hand-written entry of an ordinary call in recording slot zero.
//!
//! It does what `call::enter` would, and changes nothing until it knows that it can finish. Otherwise it restores every
//! register and hands the call on to the stub that calls Rust, as it does with any call that has notes.
//!
//! ```text
//! x16  the site       x9   the thread     x11  the new record     x14  the return slot
//! x17  the route      x10  its block      x12  its node           x13 and x15 are scratch
//! ```
//!
//! Readers in other processes rely on the order of two stores: the call is counted, and then `top` covers its record.

use core::arch::naked_asm;
use core::mem::offset_of;

use slowcall_intercept::gates::{self, CALL_END, TABLE, Table};
use slowcall_intercept::stubs;
use slowcall_record::layout::call_flags::{NOTED, SCOPED, TAIL};
use slowcall_record::layout::{Block, Call, Node};
use slowcall_record::{KEY_MULTIPLIER, Writer};

use super::tls::load_thread;
use crate::arch::FastPath;
use crate::os::process::WIPED;

// One store sets a record's node and flags, and a shift turns a gate's number into its offset.
const _: () = assert!(offset_of!(Call, flags) == offset_of!(Call, node) + 4 && gates::SIZE == 16);
const _: () = assert!(Table::RETURN_ADDRESS_AT == 0 && offset_of!(Block, top) == 0);

/// The bytes of stack that the fast stubs take.
pub(super) const FRAME: usize = 64;

/// Saves the registers and flags that the fast stubs use.
macro_rules! save_registers {
    () => {
        "stp x9, x10, [sp, #-{frame}]!
         .cfi_def_cfa_offset {frame}
         stp x11, x12, [sp, #16]
         stp x13, x14, [sp, #32]
         mrs x9, nzcv
         stp x15, x9, [sp, #48]"
    };
}
pub(super) use save_registers;

macro_rules! restore_registers {
    () => {
        "ldp x15, x9, [sp, #48]
         msr nzcv, x9
         ldp x13, x14, [sp, #32]
         ldp x11, x12, [sp, #16]
         ldp x9, x10, [sp], #{frame}
         .cfi_def_cfa_offset 0"
    };
}
pub(super) use restore_registers;

/// Takes the thread's writer and sets x10 and x14, unless the epoch has changed or the thread is inside the agent.
/// `$pushed` bytes lie below the saved registers.
macro_rules! lock_writer {
    ($otherwise:literal, $pushed:literal) => {
        concat!(
            "add x14, sp, #{frame} - 8 + ",
            $pushed,
            "
             adrp x10, {epoch}
             ldr x10, [x10, :lo12:{epoch}]
             ldr x11, [x9, #{fast_epoch}]
             ldr x12, [x9, #{busy}]
             eor x10, x10, x11
             orr x10, x10, x12
             cbnz x10, ",
            $otherwise,
            "
             str x14, [x9, #{busy}]
             ldr x10, [x9, #{block}]"
        )
    };
}
pub(super) use lock_writer;

/// Sets x11, and copies the arguments there. Nothing reads the record until `top` covers it.
macro_rules! start_record {
    () => {
        "ldr w11, [x10]
         ldr w12, [x9, #{top_limit}]
         cmp w11, w12
         b.hs .Lunlock_and_hand_on_entry
         add x11, x10, x11
         add x11, x11, #{block_size} + {call_size}
         // A reader must see that the last call here has ended before it sees this one's arguments.
         dmb ishst
         stp x0, x1, [x11, #{arguments}]
         stp x2, x3, [x11, #{arguments} + 16]
         stp x4, x5, [x11, #{arguments} + 32]
         str x14, [x11, #{slot}]"
    };
}

/// Looks up the node for the site's function under the innermost call. Sets x12, and x13 to its key.
macro_rules! find_node {
    () => {
        "ldr x13, [x16, #{fast}]
         tbnz x13, #32 + {noted_bit}, .Lunlock_and_hand_on_entry
         str x13, [x11, #{node}]
         ldur w12, [x11, #{node} - {call_size}]
         bfi x13, x12, #32, #32
         ldr x12, .Lkey_multiplier
         mul x12, x12, x13
         ldr w15, [x9, #{bucket_mask}]
         and x12, x15, x12, lsr #48
         ldr x15, [x9, #{buckets}]
         ldr w12, [x15, x12, lsl #2]
         .Lcompare_node:
         str w12, [x11, #{node}]
         ldr w15, [x9, #{mask}]
         and w17, w12, w15
         ldr x15, [x9, #{base}]
         add x12, x15, x17
         ldr x15, [x12, #{key}]
         cmp x15, x13
         b.ne .Lnext_node"
    };
}

/// The innermost record must have no return slot, or one above this call's on the same stack.
macro_rules! check_nesting {
    () => {
        "ldur x13, [x11, #{slot} - {call_size}]
         cbz x13, .Lfind_gate
         sub x15, x13, x14
         sub x15, x15, #1
         cmp x15, #{near}
         b.hs .Lnot_near"
    };
}

/// Goes through the index of gates to the call site's, which becomes the route.
macro_rules! find_gate {
    () => {
        ".Lfind_gate:
         ldr w13, .Lhash_multiplier
         mul w13, w13, w30
         lsr w13, w13, #{hash_shift}
         adrp x15, {gates}
         add x15, x15, :lo12:{gates}
         add x13, x15, x13, lsl #1
         add x13, x13, #{index}
         .Ltry_gate:
         ldrh w17, [x13], #2
         cbz w17, .Lunlock_and_hand_on_entry
         add x14, x15, x17, lsl #4
         ldr x14, [x14]
         cmp x14, x30
         b.ne .Ltry_gate
         add x14, x15, x17, lsl #4
         ldr w14, [x14, #{blocked}]
         cbnz w14, .Lunlock_and_hand_on_entry
         adrp x13, {first_gate}
         ldr x13, [x13, :lo12:{first_gate}]
         add x17, x13, x17, lsl #4
         add x14, x17, #{call_end}"
    };
}

/// Reads the clock, counts the call and opens its record. x14 is its token.
macro_rules! begin_call {
    () => {
        ".Lbegin:
         str x14, [x11, #{token}]
         isb
         mrs x13, cntvct_el0
         ldr x15, [x10, #{upkeep_due}]
         cmp x13, x15
         b.hs .Lunlock_and_hand_on_entry
         mov x30, x14
         stp x13, xzr, [x11, #{start}]
         ldur x13, [x11, #{serial} - {call_size}]
         ldr x15, [x12, #{parent_serial}]
         ldr x14, [x12, #{calls}]
         cmp x13, x15
         b.ne .Lstart_under_parent
         .Lcount_call:
         add x14, x14, #1
         str x14, [x12, #{calls}]
         str x14, [x11, #{serial}]
         sub x13, x11, x10
         sub w13, w13, #{block_size}
         stlr w13, [x10]"
    };
}

/// Remembers the node's figures so far, at its first call under the innermost one.
macro_rules! start_under_parent {
    () => {
        ".Lstart_under_parent:
         str x13, [x12, #{parent_serial}]
         str x14, [x12, #{calls_before}]
         ldr x13, [x12, #{total}]
         str x13, [x12, #{total_before}]
         b .Lcount_call"
    };
}

/// Follows a chain of nodes, whose offsets fall. With no node, a scoped function outside any chosen one just runs.
macro_rules! try_next_node {
    () => {
        ".Lnext_node:
         ldr w12, [x12, #{chain}]
         cmp w12, w17
         b.lo .Lcompare_node
         lsr x13, x13, #32
         cbnz x13, .Lunlock_and_hand_on_entry
         ldr w13, [x11, #{flags}]
         tbz w13, #{scoped_bit}, .Lunlock_and_hand_on_entry
         adrp x17, {undiverted}
         add x17, x17, :lo12:{undiverted}
         b .Lrun_function"
    };
}

/// A call far below the innermost record is nested in it if both are on the thread's own stack.
macro_rules! check_far_nesting {
    () => {
        ".Lnot_near:
         cmp x13, x14
         b.eq .Lsame_slot
         b.lo .Lunlock_and_hand_on_entry
         ldr x15, [x9, #{stack_start}]
         cmp x14, x15
         b.lo .Lunlock_and_hand_on_entry
         ldr x15, [x9, #{stack_end}]
         cmp x13, x15
         b.lo .Lfind_gate
         b .Lunlock_and_hand_on_entry"
    };
}

/// A call at the innermost record's return slot is a tail call, if it returns through that record's gate.
macro_rules! check_tail_call {
    () => {
        ".Lsame_slot:
         ldur x14, [x11, #{token} - {call_size}]
         cmp x14, x30
         b.ne .Lunlock_and_hand_on_entry
         ldr w13, [x12, #{recursive}]
         cbnz w13, .Lunlock_and_hand_on_entry
         ldr w13, [x11, #{flags}]
         orr w13, w13, #{tail}
         str w13, [x11, #{flags}]
         adrp x17, {undiverted}
         add x17, x17, :lo12:{undiverted}
         b .Lbegin"
    };
}

const _: () = assert!(offset_of!(Call, children) == offset_of!(Call, start) + 8);

/// Where every thunk jumps.
///
/// # Safety
/// Only a thunk may jump to it.
#[unsafe(naked)]
#[allow(named_asm_labels, reason = "it has one instance")]
pub unsafe extern "C" fn enter<H: FastPath>() {
    naked_asm!(
        ".cfi_startproc",
        save_registers!(),
        load_thread!("x9", "x10"),
        lock_writer!(".Lhand_on_entry", "0"),
        start_record!(),
        find_node!(),
        check_nesting!(),
        find_gate!(),
        begin_call!(),
        ".Lrun_function:",
        "str xzr, [x9, #{busy}]",
        "ldr x16, [x16, #{body}]",
        ".cfi_remember_state",
        restore_registers!(),
        "br x17",
        ".cfi_restore_state",
        // The rarer cases, each of which goes back above or on below.
        start_under_parent!(),
        try_next_node!(),
        check_far_nesting!(),
        check_tail_call!(),
        ".Lunlock_and_hand_on_entry:",
        "str xzr, [x9, #{busy}]",
        ".Lhand_on_entry:",
        restore_registers!(),
        "b {slow}",
        ".cfi_endproc",
        ".p2align 3",
        ".Lkey_multiplier: .quad {key_multiplier}",
        ".Lhash_multiplier: .long {hash_multiplier}",
        frame = const FRAME,
        epoch = sym WIPED,
        gates = sym TABLE,
        first_gate = sym gates::FIRST_ADDRESS,
        undiverted = sym stubs::undiverted,
        slow = sym stubs::save_and_enter::<H>,
        fast_epoch = const H::THREAD.fast_epoch,
        busy = const H::THREAD.busy,
        stack_start = const H::THREAD.stack_start,
        stack_end = const H::THREAD.stack_end,
        block = const H::THREAD.first_writer + Writer::BLOCK_AT,
        top_limit = const H::THREAD.first_writer + Writer::TOP_LIMIT_AT,
        buckets = const H::THREAD.first_writer + Writer::BUCKETS_AT,
        bucket_mask = const H::THREAD.first_writer + Writer::BUCKET_MASK_AT,
        base = const H::THREAD.first_writer + Writer::BASE_AT,
        mask = const H::THREAD.first_writer + Writer::MASK_AT,
        fast = const H::SITE.fast,
        body = const H::SITE.body,
        block_size = const size_of::<Block>(),
        upkeep_due = const offset_of!(Block, upkeep_due),
        call_size = const size_of::<Call>(),
        slot = const offset_of!(Call, return_slot),
        token = const Call::GATE_TOKEN_AT,
        node = const offset_of!(Call, node),
        flags = const offset_of!(Call, flags),
        start = const offset_of!(Call, start),
        serial = const offset_of!(Call, serial),
        arguments = const offset_of!(Call, arguments),
        key = const offset_of!(Node, key),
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
        blocked = const Table::BLOCKED_AT,
        call_end = const CALL_END,
        near = const H::NEAR,
        noted_bit = const NOTED.ilog2(),
        scoped_bit = const SCOPED.ilog2(),
        tail = const TAIL,
    )
}
