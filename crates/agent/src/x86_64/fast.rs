//! The hand-written entry and return of an ordinary call in recording slot zero.
//!
//! Each stub does what `enter` and `leave` would, and changes nothing until it knows that it can finish. Otherwise it
//! restores every register and jumps to the saving stub. Registers are saved in the red zone and the stack pointer
//! stays put, so one unwind rule holds throughout.

use core::arch::naked_asm;
use core::mem::offset_of;
use core::sync::atomic::{AtomicUsize, Ordering};

use slowcall_intercept::gates::{self, CALL_END, ReturnStub, STUB_CALL_END, TABLE, Table};
use slowcall_intercept::stubs::{self, Entry, Handler, Return};
use slowcall_record::layout::call_flags::{NOTED, SCOPED, TAIL, UNUSUAL};
use slowcall_record::layout::{Block, Call, Node, Stats};
use slowcall_record::notes::Kind;
use slowcall_record::{KEY_MULTIPLIER, Writer, histogram};

use super::fast_text::{BYTE_MASKS, note_text};
use crate::known_pages;
use crate::process::WIPED;
use crate::site::Site;
use crate::stacks::NEAR;
use crate::thread::Thread;

static FIRST_GATE: AtomicUsize = AtomicUsize::new(0);

pub fn start() {
    FIRST_GATE.store(gates::first_gate::<Stubs>(), Ordering::Release);
}

pub struct Stubs;

// SAFETY: the agent is built for the baseline instruction set, uses no x87 code, and aborts rather than unwinds.
unsafe impl Handler for Stubs {
    unsafe extern "C" fn on_entry(entry: &mut Entry) {
        // SAFETY: every thunk pushes the address of its site, which lasts as long as the patched code.
        crate::enter::on_entry(unsafe { &*(entry.value_then_code as *const Site) }, entry);
    }

    unsafe extern "C" fn on_return(frame: &mut Return) {
        crate::leave::on_return(frame);
    }
}

const _: () = assert!(offset_of!(Call, flags) == offset_of!(Call, node) + 4 && gates::SIZE == 16);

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

/// Where every thunk jumps, with its site and then the slot on the stack.
///
/// # Safety
/// Only a thunk may jump to it.
#[unsafe(naked)]
pub unsafe extern "C" fn enter() {
    naked_asm!(
        ".cfi_startproc",
        ".cfi_def_cfa_offset 16",
        "mov [rsp - 16], rax",
        "lahf",
        "seto al",
        "mov [rsp - 24], eax",
        "mov [rsp - 32], r10",
        "mov [rsp - 40], r11",
        "mov [rsp - 48], rdx",
        "mov [rsp - 56], rcx",
        "mov [rsp - 64], rsi",
        // r11: the thread.
        "mov r11, [rip + slowcall_thread@GOTTPOFF]",
        "mov rax, [rip + {epoch}]",
        "xor rax, fs:[r11 + {fast_epoch}]",
        "or rax, fs:[r11 + {busy}]",
        "jnz 91f",
        "mov fs:[r11 + {busy}], rsp",
        // r10: the new record, which nothing reads until `top` covers it.
        "mov r10, fs:[r11 + {block}]",
        "mov eax, [r10 + {top}]",
        "cmp eax, fs:[r11 + {top_limit}]",
        "jae 90f",
        "lea r10, [r10 + rax + {block_size} + {call_size}]",
        "mov [r10 + {arguments}], rdi",
        "mov [r10 + {arguments} + 8], rsi",
        "mov [r10 + {arguments} + 16], rdx",
        "mov [r10 + {arguments} + 24], rcx",
        "mov [r10 + {arguments} + 32], r8",
        "mov [r10 + {arguments} + 40], r9",
        // rsi: the node. The site's function is in ecx, and its flags above that.
        "mov rcx, [rsp]",
        "mov rax, [rcx + {body}]",
        "mov [rsp - 72], rax",
        "mov rcx, [rcx + {fast}]",
        "mov [r10 + {node}], rcx",
        "mov eax, [r10 - {call_size} + {node}]",
        "shl rax, 32",
        "mov ecx, ecx",
        "or rax, rcx",
        "movabs rdx, {key_multiplier}",
        "imul rdx, rax",
        "shr rdx, 48",
        "and edx, fs:[r11 + {bucket_mask}]",
        "mov rsi, fs:[r11 + {buckets}]",
        "mov edx, [rsi + 4 * rdx]",
        "20:",
        "mov esi, fs:[r11 + {mask}]",
        "and esi, edx",
        "add rsi, fs:[r11 + {base}]",
        "cmp [rsi + {key}], rax",
        "jne 50f",
        "mov [r10 + {node}], edx",
        // The return needs the function's figures, which with many functions are in a cold page.
        "mov eax, [rsi + {stats}]",
        "add rax, fs:[r11 + {base}]",
        "prefetcht0 [rax + {ordinary}]",
        // The innermost record must be above the slot on the same stack, or have no slot.
        "lea rax, [rsp + 8]",
        "mov [r10 + {slot}], rax",
        "mov rdx, [r10 - {call_size} + {slot}]",
        "test rdx, rdx",
        "jz 30f",
        "sub rdx, rax",
        "dec rdx",
        "cmp rdx, {near}",
        "jae 60f",
        // The call site's gate.
        "30:",
        "mov rax, [rsp + 8]",
        "imul edx, eax, {hash_multiplier}",
        "shr edx, {hash_shift}",
        "31:",
        "lea rcx, [rip + {gates}]",
        "movzx eax, word ptr [rcx + 2 * rdx + {index}]",
        "shl eax, 4",
        "add rcx, rax",
        "add rax, [rip + {first_gate}]",
        "mov [rsp - 8], rax",
        "add rax, {stub_call_end}",
        "mov [r10 + {token}], rax",
        "mov rax, [rcx + {return_address}]",
        "cmp rax, [rsp + 8]",
        "jne 70f",
        "cmp dword ptr [rcx + {blocked}], 0",
        "jne 90f",
        "40:",
        "test byte ptr [r10 + {flags}], {noted}",
        "jnz 80f",
        "41:",
        "mov qword ptr [r10 + {children}], 0",
        "mov rcx, fs:[r11 + {block}]",
        "rdtsc",
        "shl rdx, 32",
        "or rax, rdx",
        "cmp rax, [rcx + {upkeep_due}]",
        "jae 90f",
        "mov [r10 + {start}], rax",
        "mov rax, [rsi + {calls}]",
        "mov rdx, [r10 - {call_size} + {serial}]",
        "cmp [rsi + {parent_serial}], rdx",
        "je 43f",
        "mov [rsi + {parent_serial}], rdx",
        "mov [rsi + {calls_before}], rax",
        "mov rdx, [rsi + {total}]",
        "mov [rsi + {total_before}], rdx",
        "43:",
        "inc rax",
        "mov [rsi + {calls}], rax",
        "mov [r10 + {serial}], rax",
        "add dword ptr [rcx + {top}], {call_size}",
        // Leaves by the route at [rsp - 8], with the code to run in the site's place.
        "42:",
        "mov qword ptr fs:[r11 + {busy}], 0",
        "mov rax, [rsp - 72]",
        "mov [rsp], rax",
        restore_entry!(),
        ".cfi_remember_state",
        "lea rsp, [rsp + 16]",
        ".cfi_def_cfa_offset 0",
        "jmp [rsp - 24]",
        ".cfi_restore_state",
        // Another node in this bucket. Offsets fall along a chain.
        "50:",
        "mov ecx, [rsi + {chain}]",
        "cmp ecx, edx",
        "mov edx, ecx",
        "jb 20b",
        // There is no such node. A scoped function outside any chosen one just runs.
        "shr rax, 32",
        "jnz 90f",
        "test dword ptr [r10 + {flags}], {scoped}",
        "jz 90f",
        "lea rax, [rip + {undiverted}]",
        "mov [rsp - 8], rax",
        "jmp 42b",
        // Far below the innermost record, or not below it.
        "60:",
        "inc rdx",
        "jz 61f",
        "js 90f",
        "cmp rax, fs:[r11 + {stack_start}]",
        "jb 90f",
        "add rdx, rax",
        "cmp rdx, fs:[r11 + {stack_end}]",
        "jb 30b",
        "jmp 90f",
        // The same slot: a tail call, if it returns through that record's gate.
        "61:",
        "mov rax, [rsp + 8]",
        "add rax, {stub_call_end} - {call_end}",
        "cmp rax, [r10 - {call_size} + {token}]",
        "jne 90f",
        "cmp dword ptr [rsi + {recursive}], 0",
        "jne 90f",
        "mov [r10 + {token}], rax",
        "or dword ptr [r10 + {flags}], {tail}",
        "lea rax, [rip + {undiverted}]",
        "mov [rsp - 8], rax",
        "jmp 40b",
        // Another call site has this place in the index, unless it is empty.
        "70:",
        "inc edx",
        "test rax, rax",
        "jnz 31b",
        "jmp 90f",
        note_text!(),
        "90:",
        "mov qword ptr fs:[r11 + {busy}], 0",
        "91:",
        restore_entry!(),
        "jmp {slow}",
        ".cfi_endproc",
        epoch = sym WIPED,
        gates = sym TABLE,
        first_gate = sym FIRST_GATE,
        undiverted = sym stubs::undiverted,
        slow = sym stubs::save_and_enter::<Stubs>,
        fast_epoch = const Thread::FAST_EPOCH_AT,
        busy = const Thread::BUSY_AT,
        stack_start = const Thread::STACK_START_AT,
        stack_end = const Thread::STACK_END_AT,
        readable_from = const Thread::READABLE_FROM_AT,
        block = const Thread::WRITER_AT + Writer::BLOCK_AT,
        top_limit = const Thread::WRITER_AT + Writer::TOP_LIMIT_AT,
        buckets = const Thread::WRITER_AT + Writer::BUCKETS_AT,
        bucket_mask = const Thread::WRITER_AT + Writer::BUCKET_MASK_AT,
        base = const Thread::WRITER_AT + Writer::BASE_AT,
        mask = const Thread::WRITER_AT + Writer::MASK_AT,
        fast = const Site::FAST_AT,
        body = const Site::BODY_AT,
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
        near = const NEAR,
        noted = const NOTED,
        text = const Site::TEXT_AT,
        text_kind = const Kind::Text as u8,
        notes_start = const offset_of!(Call, notes_start),
        notes_end = const offset_of!(Call, notes_end),
        key_words = const offset_of!(Call, key_words),
        note_words = const Thread::WRITER_AT + Writer::NOTE_WORDS_AT,
        byte_masks = sym BYTE_MASKS,
        changes = sym known_pages::CHANGES,
        pages = sym known_pages::PAGES,
        page_bits = const known_pages::PAGE_BITS,
        page_count = const known_pages::PAGE_COUNT,
        scoped = const SCOPED,
        tail = const TAIL,
    )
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

// SAFETY: the stub restores all that it saves, and never moves the stack pointer.
unsafe impl ReturnStub for Stubs {
    #[unsafe(naked)]
    unsafe extern "C" fn stub() {
        naked_asm!(
            ".cfi_startproc",
            "mov [rsp - 8], rax",
            "lahf",
            "seto al",
            "mov [rsp - 16], eax",
            "mov [rsp - 24], rdx",
            "mov [rsp - 32], rcx",
            "mov [rsp - 40], rsi",
            "mov [rsp - 48], rdi",
            "mov [rsp - 56], r11",
            // r11: the thread. rdx: now.
            "mov r11, [rip + slowcall_thread@GOTTPOFF]",
            "cmp byte ptr fs:[r11 + {uses_counter}], 0",
            "je 92f",
            "rdtsc",
            "shl rdx, 32",
            "or rdx, rax",
            "mov rax, [rip + {epoch}]",
            "xor rax, fs:[r11 + {fast_epoch}]",
            "or rax, fs:[r11 + {busy}]",
            "jnz 91f",
            "mov fs:[r11 + {busy}], rsp",
            // rsi: the innermost record, which must be this call's.
            "20:",
            "mov rcx, fs:[r11 + {block}]",
            "mov eax, [rcx + {top}]",
            "cmp eax, fs:[r11 + {top_limit}]",
            "ja 90f",
            "lea rsi, [rcx + rax + {block_size}]",
            "lea rax, [rsp + 8]",
            "cmp [rsi + {slot}], rax",
            "jne 90f",
            "mov rax, [rsp]",
            "cmp [rsi + {token}], rax",
            "jne 90f",
            "test byte ptr [rsi + {flags}], {unusual}",
            "jnz 90f",
            // rdi: its node. rax: its function's figures. rdx: its cost.
            "mov edi, fs:[r11 + {mask}]",
            "mov eax, edi",
            "and edi, [rsi + {node}]",
            "add rdi, fs:[r11 + {base}]",
            "and eax, [rdi + {stats}]",
            "add rax, fs:[r11 + {base}]",
            "sub rdx, [rsi + {start}]",
            "cmp rdx, [rax + {ordinary}]",
            "ja 80f",
            "cmp rdx, [rax + {min}]",
            "jb 80f",
            "cmp rdx, [rsi + {children}]",
            "jb 80f",
            "sub dword ptr [rcx + {top}], {call_size}",
            "add [rdi + {total}], rdx",
            "add [rsi - {call_size} + {children}], rdx",
            "mov rcx, rdx",
            "sub rcx, [rsi + {children}]",
            "add [rdi + {self_time}], rcx",
            "mov rcx, rdx",
            "or rcx, 1 << {octave_bits}",
            "bsr rcx, rcx",
            "sub ecx, {octave_bits}",
            "mov rdi, rdx",
            "shr rdi, cl",
            "shl ecx, {octave_bits}",
            "add edi, ecx",
            "inc qword ptr [rax + 8 * rdi + {histogram}]",
            "test byte ptr [rsi + {flags}], {tail}",
            "jnz 70f",
            "mov qword ptr fs:[r11 + {busy}], 0",
            restore_return!(),
            "ret",
            // Its caller returns with it.
            "70:",
            "add rdx, [rsi + {start}]",
            "jmp 20b",
            "80:",
            "add rdx, [rsi + {start}]",
            "90:",
            "mov qword ptr fs:[r11 + {busy}], 0",
            "91:",
            "lea rax, [rsp + 8]",
            "mov fs:[r11 + {handed_on} + 8], rdx",
            "mov fs:[r11 + {handed_on}], rax",
            "92:",
            restore_return!(),
            "jmp {slow}",
            ".cfi_endproc",
            epoch = sym WIPED,
            slow = sym stubs::save_and_return::<Stubs>,
            fast_epoch = const Thread::FAST_EPOCH_AT,
            busy = const Thread::BUSY_AT,
            uses_counter = const Thread::USES_COUNTER_AT,
            handed_on = const Thread::HANDED_ON_AT,
            block = const Thread::WRITER_AT + Writer::BLOCK_AT,
            top_limit = const Thread::WRITER_AT + Writer::TOP_LIMIT_AT,
            base = const Thread::WRITER_AT + Writer::BASE_AT,
            mask = const Thread::WRITER_AT + Writer::MASK_AT,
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
