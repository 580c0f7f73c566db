//! The hand-written return of an ordinary call in recording slot zero.
//!
//! It does what `call::leave` would, or else changes nothing and hands the return on with the time that it read.
//!
//! ```text
//! rsp +  8   the return slot                  r11  the offset of the thread's storage from fs
//! rsp        the gate's token                 rsi  the record
//! rsp -  8   rax                              rcx  its node
//! rsp - 16   the flags                        rax  its function's figures
//! rsp - 24   rdx, and below it rcx, rsi       rdx  the time, and then the cost
//!            and r11
//! rsp - 56   the time, for a call with notes or a tail call
//! rsp - 64   from here down, what `fast_group` saves
//! ```

use core::arch::naked_asm;
use core::marker::PhantomData;
use core::mem::offset_of;

use slowcall_intercept::gates::ReturnStub;
use slowcall_intercept::stubs;
use slowcall_record::layout::call_flags::{NOTED, SAMPLED, TAIL, UNUSUAL};
use slowcall_record::layout::{Block, Call, GROUP_WAYS, Group, Groups, History, Node, Stats};
use slowcall_record::{KEY_MULTIPLIER, Side, Writer, histogram};

use crate::arch::{FastPath, TOP_MASK};
use crate::os::process::WIPED;

/// Saves the registers and flags that the stub uses.
macro_rules! save_registers {
    () => {
        "mov [rsp - 8], rax
         lahf
         seto al
         mov [rsp - 16], eax
         mov [rsp - 24], rdx
         mov [rsp - 32], rcx
         mov [rsp - 40], rsi
         mov [rsp - 48], r11"
    };
}

/// Sets r11, and rdx to the time. The clock comes first, so that the checks are not part of the call.
macro_rules! read_clock_and_lock_writer {
    () => {
        "mov r11, [rip + slowcall_thread@GOTTPOFF]
         cmp byte ptr fs:[r11 + {uses_counter}], 0
         je .Lhand_on_return
         rdtsc
         shl rdx, 32
         or rdx, rax
         mov rax, [rip + {epoch}]
         xor rax, fs:[r11 + {fast_epoch}]
         or rax, fs:[r11 + {busy}]
         jnz .Lhand_on_time
         mov fs:[r11 + {busy}], rsp"
    };
}

/// Sets rsi to the innermost record, which must be this call's.
macro_rules! match_record {
    () => {
        ".Lmatch_record:
         mov rcx, fs:[r11 + {block}]
         mov esi, [rcx + {top}]
         and esi, {top_mask}
         lea rsi, [rcx + rsi + {block_size}]
         lea rax, [rsp + 8]
         cmp [rsi + {slot}], rax
         jne .Lunlock_and_hand_on_return
         mov rax, [rsp]
         cmp [rsi + {token}], rax
         jne .Lunlock_and_hand_on_return"
    };
}

/// Sets rcx and rax, and rdx to the cost, which must be neither the cheapest, a long nor a worst call's.
macro_rules! check_cost {
    () => {
        "mov ecx, [rsi + {node}]
         and ecx, fs:[r11 + {mask}]
         add rcx, fs:[r11 + {base}]
         mov eax, [rcx + {stats}]
         and eax, fs:[r11 + {mask}]
         add rax, fs:[r11 + {base}]
         sub rdx, [rsi + {start}]
         cmp rdx, [rax + {ordinary}]
         ja .Lrestore_time
         cmp rdx, [rax + {min}]
         jb .Lrestore_time
         cmp rdx, [rsi + {children}]
         jb .Lrestore_time"
    };
}

/// Removes the record, and adds its cost to its node, its parent and its histogram. It keeps rsi, rdx and r11.
macro_rules! close_record {
    () => {
        "mov r11, fs:[r11 + {block}]
         sub dword ptr [r11 + {top}], {call_size}
         add [rcx + {total}], rdx
         add [rsi - {call_size} + {children}], rdx
         mov r11, rdx
         sub r11, [rsi + {children}]
         add [rcx + {self_time}], r11
         // As `Stats::count_short`.
         and edx, {short_costs} - 1
         lea rcx, [rip + {short_places}]
         movzx ecx, byte ptr [rcx + rdx]
         movzx r11d, byte ptr [rax + {pending_place}]
         mov [rax + {pending_place}], rcx
         inc qword ptr [rax + 8 * r11 + {counts}]
         mov r11, [rip + slowcall_thread@GOTTPOFF]"
    };
}

/// Gives the writer back, and returns to the gate.
macro_rules! finish_return {
    () => {
        concat!("mov qword ptr fs:[r11 + {busy}], 0\n", restore_return!(), "\nret")
    };
}

/// Leaves the return to Rust, with the time if that has been read.
macro_rules! hand_on_return {
    () => {
        ".Lrestore_time:
         add rdx, [rsi + {start}]
         .Lunlock_and_hand_on_return:
         mov qword ptr fs:[r11 + {busy}], 0
         .Lhand_on_time:
         lea rax, [rsp + 8]
         mov fs:[r11 + {handed_on} + 8], rdx
         mov fs:[r11 + {handed_on}], rax
         .Lhand_on_return:"
    };
}

/// Restores what the return stub saved.
macro_rules! restore_return {
    () => {
        "mov rdx, [rsp - 24]
         mov rcx, [rsp - 32]
         mov rsi, [rsp - 40]
         mov r11, [rsp - 48]
         mov eax, [rsp - 16]
         add al, 127
         sahf
         mov rax, [rsp - 8]"
    };
}

/// What gates call.
pub struct FastReturn<H>(PhantomData<H>);

// SAFETY: the stub restores all that it saves, and never moves the stack pointer.
unsafe impl<H: FastPath> ReturnStub for FastReturn<H> {
    #[unsafe(naked)]
    #[allow(named_asm_labels, reason = "it has one instance")]
    unsafe extern "C" fn stub() {
        naked_asm!(
            ".cfi_startproc",
            save_registers!(),
            read_clock_and_lock_writer!(),
            match_record!(),
            "test dword ptr [rsi + {flags}], {unusual} | {tail} | {noted}",
            "jnz .Lclose_flagged_call",
            check_cost!(),
            close_record!(),
            finish_return!(),
            // The same for a tail call or one with notes, which may hold a key.
            ".Lclose_flagged_call:",
            "test dword ptr [rsi + {flags}], {unusual}",
            "jnz .Lunlock_and_hand_on_return",
            "mov [rsp - 56], rdx",
            check_cost!(),
            "test byte ptr [rsi + {flags}], {noted}",
            "jz .Lclose_without_group",
            "cmp qword ptr [rsi + {key_words}], 0",
            "je .Lclose_without_group",
            locate_key!(),
            hash_key!(),
            find_place!(),
            check_group!(),
            close_record!(),
            add_to_group!(),
            measure_surcharge!(),
            restore_after_group!(),
            ".Lcheck_for_tail_caller:",
            "test byte ptr [rsi + {flags}], {tail}",
            "jnz .Lclose_tail_caller",
            finish_return!(),
            ".Lclose_without_group:",
            close_record!(),
            "jmp .Lcheck_for_tail_caller",
            // The caller of a tail call returns with it, at the same time.
            ".Lclose_tail_caller:",
            "mov rdx, [rsp - 56]",
            "jmp .Lmatch_record",
            try_next_place!(),
            ".Lgive_up_group:",
            restore_after_group!(),
            "jmp .Lrestore_time",
            hand_on_return!(),
            restore_return!(),
            "jmp {slow}",
            ".cfi_endproc",
            epoch = sym WIPED,
            slow = sym stubs::save_and_return::<H>,
            fast_epoch = const H::THREAD.fast_epoch,
            busy = const H::THREAD.busy,
            uses_counter = const H::THREAD.uses_counter,
            handed_on = const H::THREAD.handed_on,
            block = const H::THREAD.first_writer + Writer::BLOCK_AT,
            top_mask = const TOP_MASK,
            base = const H::THREAD.first_writer + Writer::BASE_AT,
            mask = const H::THREAD.first_writer + Writer::MASK_AT,
            block_size = const size_of::<Block>(),
            top = const offset_of!(Block, top),
            call_size = const size_of::<Call>(),
            slot = const offset_of!(Call, return_slot),
            token = const Call::GATE_TOKEN_AT,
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
            unusual = const UNUSUAL | SAMPLED,
            tail = const TAIL,
            noted = const NOTED,
            top_limit = const H::THREAD.first_writer + Writer::TOP_LIMIT_AT,
            note_words = const H::THREAD.first_writer + Writer::NOTE_WORDS_AT,
            history = const H::THREAD.first_writer + Writer::HISTORY_AT,
            ticks_per_microsecond = const H::THREAD.first_writer + Writer::TICKS_PER_MICROSECOND_AT,
            serial = const offset_of!(Call, serial),
            notes_end = const offset_of!(Call, notes_end),
            key_words = const offset_of!(Call, key_words),
            groups = const offset_of!(Stats, groups),
            key_multiplier = const KEY_MULTIPLIER,
            hash_rotation = const Groups::HASH_ROTATION,
            set_shift = const Groups::SET_SHIFT,
            ways = const GROUP_WAYS,
            hashes = const offset_of!(Groups, hashes),
            weights = const offset_of!(Groups, weights),
            first_group = const offset_of!(Groups, groups),
            group_size = const size_of::<Group>(),
            group_calls = const offset_of!(Group, calls),
            group_total = const offset_of!(Group, total),
            group_key = const offset_of!(Group, key.start),
            group_key_words = const offset_of!(Group, key.used),
            group_worst = const offset_of!(Group, worst.cost),
            surcharge = const offset_of!(History, surcharge) + Side::Outside as usize * size_of::<u64>(),
            sample_bits = const Writer::SURCHARGE_SAMPLE_BITS,
            longest_surcharge = const Writer::LONGEST_SURCHARGE,
        )
    }
}
