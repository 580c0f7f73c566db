//! The hand-written return of an ordinary call in recording slot zero.
//!
//! It does what `call::leave` would, or else changes nothing and hands the return on with the time that it read.
//!
//! ```text
//! x30  the gate's token     x9   the thread     x11  the record     x13  the time
//! x14  the return slot      x10  its block      x12  its node       x15  its function's figures
//! x16  the cost             x17 is scratch
//! ```
//!
//! Readers in other processes rely on the order of stores: the record is removed before its cost is added, and a
//! pending call is replaced before it is counted.

use core::arch::naked_asm;
use core::marker::PhantomData;
use core::mem::offset_of;

use slowcall_intercept::gates::{CALL_END, DISTANCE_AT, ReturnStub};
use slowcall_intercept::stubs;
use slowcall_record::layout::call_flags::{NOTED, SAMPLED, TAIL, UNUSUAL};
use slowcall_record::layout::{Block, Call, Node, Stats};
use slowcall_record::{Writer, histogram};

use super::fast_entry::{FRAME, lock_writer, restore_registers, save_registers};
use super::tls::load_thread;
use crate::arch::{FastPath, TOP_MASK};
use crate::os::process::WIPED;

/// Sets x13 to the time. The clock comes first, so that the checks are not part of the call.
macro_rules! read_clock {
    () => {
        "ldrb w10, [x9, #{uses_counter}]
         cbz w10, .Lhand_on_return
         isb
         mrs x13, cntvct_el0"
    };
}

/// Sets x11 to the innermost record, which must be this call's and an ordinary one.
macro_rules! match_record {
    () => {
        ".Lmatch_record:
         ldr w11, [x10]
         and w11, w11, #{top_mask}
         add x11, x10, x11
         add x11, x11, #{block_size}
         ldp x12, x15, [x11, #{slot}]
         cmp x12, x14
         ccmp x15, x30, #0, eq
         b.ne .Lunlock_and_hand_on_return
         ldp w12, w15, [x11, #{node}]
         mov w17, #{unusual}
         tst w15, w17
         b.ne .Lunlock_and_hand_on_return"
    };
}

/// Sets x12, x15 and x16, and x17 to the self time. The cost must be neither the cheapest, a long nor a worst call's.
macro_rules! check_cost {
    () => {
        "ldr w16, [x9, #{mask}]
         ldr x17, [x9, #{base}]
         and w12, w12, w16
         add x12, x17, x12
         ldr w15, [x12, #{stats}]
         and w15, w15, w16
         add x15, x17, x15
         ldr x16, [x11, #{start}]
         sub x16, x13, x16
         ldr x17, [x15, #{ordinary}]
         cmp x16, x17
         ldr x17, [x15, #{min}]
         ccmp x17, x16, #2, ls
         b.hi .Lunlock_and_hand_on_return
         ldr x17, [x11, #{children}]
         subs x17, x16, x17
         b.lo .Lunlock_and_hand_on_return"
    };
}

/// Removes the record, and adds its cost to its node, its parent and its histogram. It changes x14.
macro_rules! close_record {
    () => {
        "sub x14, x11, x10
         sub w14, w14, #{block_size} + {call_size}
         stlr w14, [x10]
         dmb ishst
         ldr x14, [x12, #{self_time}]
         add x14, x14, x17
         str x14, [x12, #{self_time}]
         ldr x14, [x12, #{total}]
         add x14, x14, x16
         str x14, [x12, #{total}]
         ldur x14, [x11, #{children} - {call_size}]
         add x14, x14, x16
         stur x14, [x11, #{children} - {call_size}]
         // As `Stats::count_short`.
         and x16, x16, #{short_costs} - 1
         adrp x17, {short_places}
         add x17, x17, :lo12:{short_places}
         ldrb w17, [x17, x16]
         ldrb w14, [x15, #{pending_place}]
         add x16, x15, #{pending_place}
         stlr x17, [x16]
         add x15, x15, x14, lsl #3
         add x15, x15, #{counts}
         ldr x14, [x15]
         add x14, x14, #1
         stlr x14, [x15]"
    };
}

/// Restores x16 and x17, which a return keeps as it does every other register.
macro_rules! restore_return {
    () => {
        concat!("ldp x16, x17, [sp], #16\n.cfi_def_cfa_offset {frame}\n", restore_registers!())
    };
}

const _: () = assert!(Call::GATE_TOKEN_AT == offset_of!(Call, return_slot) + 8);

/// What gates jump to.
pub struct FastReturn<H>(PhantomData<H>);

// SAFETY: the stub restores all that it saves.
unsafe impl<H: FastPath> ReturnStub for FastReturn<H> {
    #[unsafe(naked)]
    #[allow(named_asm_labels, reason = "it has one instance")]
    unsafe extern "C" fn stub() {
        naked_asm!(
            ".cfi_startproc",
            save_registers!(),
            "stp x16, x17, [sp, #-16]!",
            ".cfi_def_cfa_offset {frame} + 16",
            load_thread!("x9", "x10"),
            read_clock!(),
            lock_writer!(".Lhand_on_time", "16"),
            match_record!(),
            check_cost!(),
            close_record!(),
            // The caller of a tail call returns with it, at the same time.
            "add x14, sp, #16 + {frame} - 8",
            "ldr w15, [x11, #{flags}]",
            "tbnz w15, #{tail_bit}, .Lmatch_record",
            "str xzr, [x9, #{busy}]",
            "add x16, x30, #{distance}",
            "ldr w17, [x16]",
            "ldr x30, [x16, x17]",
            ".cfi_remember_state",
            restore_return!(),
            "ret",
            ".cfi_restore_state",
            ".Lunlock_and_hand_on_return:",
            "str xzr, [x9, #{busy}]",
            ".Lhand_on_time:",
            "str x13, [x9, #{handed_on} + 8]",
            "str x14, [x9, #{handed_on}]",
            ".Lhand_on_return:",
            restore_return!(),
            "b {slow}",
            ".cfi_endproc",
            frame = const FRAME,
            epoch = sym WIPED,
            slow = sym stubs::save_and_return::<H>,
            fast_epoch = const H::THREAD.fast_epoch,
            busy = const H::THREAD.busy,
            uses_counter = const H::THREAD.uses_counter,
            handed_on = const H::THREAD.handed_on,
            block = const H::THREAD.first_writer + Writer::BLOCK_AT,
            base = const H::THREAD.first_writer + Writer::BASE_AT,
            mask = const H::THREAD.first_writer + Writer::MASK_AT,
            top_mask = const TOP_MASK,
            block_size = const size_of::<Block>(),
            call_size = const size_of::<Call>(),
            slot = const offset_of!(Call, return_slot),
            node = const offset_of!(Call, node),
            flags = const offset_of!(Call, flags),
            start = const offset_of!(Call, start),
            children = const offset_of!(Call, children),
            stats = const offset_of!(Node, stats),
            total = const offset_of!(Node, total),
            self_time = const offset_of!(Node, self_time),
            ordinary = const offset_of!(Stats, ordinary),
            min = const offset_of!(Stats, min),
            pending_place = const offset_of!(Stats, pending_place),
            counts = const offset_of!(Stats, counts),
            short_places = sym histogram::SHORT_PLACES,
            short_costs = const histogram::SHORT_COSTS,
            unusual = const UNUSUAL | SAMPLED | NOTED,
            tail_bit = const TAIL.ilog2(),
            distance = const DISTANCE_AT - CALL_END,
        )
    }
}
