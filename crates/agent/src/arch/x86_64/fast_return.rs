//! The hand-written return of an ordinary call in recording slot zero.
//!
//! It does what `call::leave` would, or else changes nothing and hands the return on with the time that it read.
//!
//! ```text
//! rsp +  8   the return slot                  r11  the offset of the thread's storage from fs
//! rsp        the gate's token                 rsi  the record
//! rsp -  8   rax                              rdi  its node
//! rsp - 16   the flags                        rax  its function's figures
//! rsp - 24   rdx, and below it rcx, rsi,      rdx  the time, and then the cost
//!            rdi and r11
//! ```

use core::arch::naked_asm;
use core::marker::PhantomData;
use core::mem::offset_of;

use slowcall_intercept::gates::ReturnStub;
use slowcall_intercept::stubs;
use slowcall_record::layout::call_flags::{TAIL, UNUSUAL};
use slowcall_record::layout::{Block, Call, Node, Stats};
use slowcall_record::{Writer, histogram};

use crate::arch::FastPath;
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
         mov [rsp - 48], rdi
         mov [rsp - 56], r11"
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

/// Sets rsi to the innermost record, which must be this call's and an ordinary one.
macro_rules! match_record {
    () => {
        ".Lmatch_record:
         mov rcx, fs:[r11 + {block}]
         mov eax, [rcx + {top}]
         cmp eax, fs:[r11 + {top_limit}]
         ja .Lunlock_and_hand_on_return
         lea rsi, [rcx + rax + {block_size}]
         lea rax, [rsp + 8]
         cmp [rsi + {slot}], rax
         jne .Lunlock_and_hand_on_return
         mov rax, [rsp]
         cmp [rsi + {token}], rax
         jne .Lunlock_and_hand_on_return
         test byte ptr [rsi + {flags}], {unusual}
         jnz .Lunlock_and_hand_on_return"
    };
}

/// Sets rdi and rax, and rdx to the cost, which must be neither the cheapest, a long nor a worst call's.
macro_rules! check_cost {
    () => {
        "mov edi, fs:[r11 + {mask}]
         mov eax, edi
         and edi, [rsi + {node}]
         add rdi, fs:[r11 + {base}]
         and eax, [rdi + {stats}]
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

/// Removes the record, and adds its cost to its node and to its parent.
macro_rules! close_record {
    () => {
        "sub dword ptr [rcx + {top}], {call_size}
         add [rdi + {total}], rdx
         add [rsi - {call_size} + {children}], rdx
         mov rcx, rdx
         sub rcx, [rsi + {children}]
         add [rdi + {self_time}], rcx"
    };
}

/// Counts the cost in its bucket, as `histogram::bucket` finds it.
macro_rules! add_to_histogram {
    () => {
        "mov rcx, rdx
         or rcx, 1 << {octave_bits}
         bsr rcx, rcx
         sub ecx, {octave_bits}
         mov rdi, rdx
         shr rdi, cl
         shl ecx, {octave_bits}
         add edi, ecx
         inc qword ptr [rax + 8 * rdi + {histogram}]"
    };
}

/// Restores what the return stub saved.
macro_rules! restore_return {
    () => {
        "mov rdx, [rsp - 24]
         mov rcx, [rsp - 32]
         mov rsi, [rsp - 40]
         mov rdi, [rsp - 48]
         mov r11, [rsp - 56]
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
            check_cost!(),
            close_record!(),
            add_to_histogram!(),
            "test byte ptr [rsi + {flags}], {tail}",
            "jnz .Lclose_tail_caller",
            "mov qword ptr fs:[r11 + {busy}], 0",
            restore_return!(),
            "ret",
            // The caller of a tail call returns with it, at the same time.
            ".Lclose_tail_caller:",
            "add rdx, [rsi + {start}]",
            "jmp .Lmatch_record",
            ".Lrestore_time:",
            "add rdx, [rsi + {start}]",
            ".Lunlock_and_hand_on_return:",
            "mov qword ptr fs:[r11 + {busy}], 0",
            ".Lhand_on_time:",
            "lea rax, [rsp + 8]",
            "mov fs:[r11 + {handed_on} + 8], rdx",
            "mov fs:[r11 + {handed_on}], rax",
            ".Lhand_on_return:",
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
            top_limit = const H::THREAD.first_writer + Writer::TOP_LIMIT_AT,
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
            histogram = const offset_of!(Stats, histogram),
            octave_bits = const histogram::OCTAVE_BITS,
            unusual = const UNUSUAL,
            tail = const TAIL,
        )
    }
}
