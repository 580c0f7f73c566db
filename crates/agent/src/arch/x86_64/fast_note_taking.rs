//! The part of the entry stub that takes [`fast_notes`], which is what most descriptions and keys come to.
//!
//! Where a text is long, or its memory is not known to be readable, it hands the call on. The drawing in `fast_entry`
//! goes on:
//!
//! ```text
//! rsp -  64   the node                           r9   the bytes of the notes that are still to take
//! rsp -  72   rsi, and below it rdi, r8 and r9   rdi  where the next note goes
//! rsp - 104   the start of the block's notes     rsi  the argument
//! rsp - 112   their end                          r8   how many bytes of a text may be read
//! rsp - 120   where the key starts
//! rsp - 128   the most bytes to keep of a text
//! ```

use crate::arch::fast_notes;

/// Subtracted from a word, the first borrows at its first zero byte; the second picks out that borrow.
pub static BYTE_MASKS: [u64; 2] = [0x0101_0101_0101_0101, 0x8080_8080_8080_8080];
pub static NUMBER_MASKS: [u64; 4] = fast_notes::MASKS;

/// Saves more registers, and sets r9. A site that is changing may have no notes.
macro_rules! load_notes {
    () => {
        ".Ltake_notes:
         mov [rsp - 64], rcx
         mov [rsp - 72], rsi
         mov [rsp - 80], rdi
         mov [rsp - 88], r8
         mov [rsp - 96], r9
         mov rax, [rsp]
         mov r9, [rax + {notes}]
         movzx eax, r9w
         mov [rsp - 128], rax
         shr r9, {limit_bits}
         jz .Lgive_up_notes
        "
    };
}

/// Sets rdi. The notes follow those of the nearest open call that has any.
macro_rules! place_notes {
    () => {
        "mov rcx, fs:[r11 + {block}]
         add rcx, {block_size}
         mov rdx, r10
         xor eax, eax
         .Lfind_noted_call:
         sub rdx, {call_size}
         cmp rdx, rcx
         jbe .Lplace_notes
         test byte ptr [rdx + {flags}], {noted}
         jz .Lfind_noted_call
         mov eax, [rdx + {notes_end}]
         .Lplace_notes:
         mov [r10 + {notes_start}], eax
         mov edx, fs:[r11 + {top_limit}]
         lea rcx, [rcx + rdx + {call_size}]
         mov [rsp - 104], rcx
         lea rdi, [rcx + 8 * rax]
         mov [rsp - 120], rdi
         mov eax, fs:[r11 + {note_words}]
         lea rax, [rcx + 8 * rax]
         mov [rsp - 112], rax
        "
    };
}

/// Sets rsi, and turns aside for a number.
macro_rules! fetch_argument {
    () => {
        ".Lnext_note:
         mov eax, r9d
         and eax, {argument_field}
         mov rsi, [r10 + 8 * rax + {arguments}]
         test r9b, {is_number}
         jnz .Lnote_number
        "
    };
}

/// Sets r8. What is readable ends with the stack, or else with a known page.
macro_rules! bound_text {
    () => {
        "mov r8, fs:[r11 + {stack_end}]
         cmp rsi, r8
         jae .Lcheck_known_page
         cmp rsi, rsp
         jb .Lcheck_known_page
         cmp rsp, fs:[r11 + {readable_from}]
         jae .Llimit_length
         .Lcheck_known_page:
         mov rdx, rsi
         shr rdx, 12
         mov rax, [rip + {changes}]
         mov rcx, rdx
         shr rcx, {page_bits}
         or ecx, eax
         jnz .Lgive_up_notes
         or rax, rdx
         and edx, {page_count} - 1
         lea rcx, [rip + {pages}]
         cmp rax, [rcx + 8 * rdx]
         jne .Lgive_up_notes
         lea r8, [rsi + 4096]
         and r8, -4096
         .Llimit_length:
         sub r8, rsi
         cmp r8, [rsp - 128]
         cmova r8, [rsp - 128]
         lea rax, [rdi + r8 + 8]
         cmp rax, [rsp - 112]
         ja .Lgive_up_notes
        "
    };
}

/// Copies words until one has a zero byte, clears that one from there on, and writes the note's head.
macro_rules! copy_text {
    () => {
        "xor ecx, ecx
         .Lcopy_word:
         add rcx, 8
         cmp rcx, r8
         ja .Lgive_up_notes
         mov rax, [rsi + rcx - 8]
         mov [rdi + rcx], rax
         mov rdx, rax
         sub rdx, [rip + {byte_masks}]
         not rax
         and rdx, rax
         and rdx, [rip + {byte_masks} + 8]
         jz .Lcopy_word
         lea rax, [rdx - 1]
         xor rax, rdx
         shr rax, 8
         and [rdi + rcx], rax
         // A CPU without `tzcnt` runs it as `bsf`, which gives the same for a word that is not zero.
         tzcnt rdx, rdx
         shr edx, 3
         lea ecx, [rcx + rdx - 8]
         mov eax, ecx
         shl eax, 8
         or eax, {text_kind}
         mov [rdi], rax
         add ecx, 15
         and ecx, -8
         add rdi, rcx
        "
    };
}

/// Goes on to the next note. After the last, it says in the record where the notes end and how long the key is.
macro_rules! end_note {
    () => {
        ".Lend_note:
         test r9b, {is_key}
         jnz .Lkeep_key_start
         mov [rsp - 120], rdi
         .Lkeep_key_start:
         shr r9, 8
         jnz .Lnext_note
         mov rax, rdi
         sub rax, [rsp - 120]
         shr eax, 3
         mov [r10 + {key_words}], rax
         sub rdi, [rsp - 104]
         shr edi, 3
         mov [r10 + {notes_end}], edi
        "
    };
}

/// Notes the bits of rsi that its width keeps, or the highest of those.
macro_rules! note_number {
    () => {
        ".Lnote_number:
         add rdi, 16
         cmp rdi, [rsp - 112]
         ja .Lgive_up_notes
         mov eax, r9d
         and eax, {width_field}
         lea rdx, [rip + {number_masks}]
         and rsi, [rdx + rax]
         jz .Lstore_number
         test r9b, {is_text_or_pow2}
         jz .Lstore_number
         bsr rax, rsi
         xor esi, esi
         bts rsi, rax
         .Lstore_number:
         mov qword ptr [rdi - 16], {scalar_kind}
         mov [rdi - 8], rsi
         jmp .Lend_note
        "
    };
}

/// Restores what `load_notes` saved.
macro_rules! restore_after_notes {
    () => {
        "mov rcx, [rsp - 64]
         mov rsi, [rsp - 72]
         mov rdi, [rsp - 80]
         mov r8, [rsp - 88]
         mov r9, [rsp - 96]
        "
    };
}

/// Takes the record's notes, and goes on at `.Lbegin`.
macro_rules! take_notes {
    () => {
        concat!(
            load_notes!(),
            place_notes!(),
            fetch_argument!(),
            bound_text!(),
            copy_text!(),
            end_note!(),
            restore_after_notes!(),
            "jmp .Lbegin\n",
            note_number!(),
            ".Lgive_up_notes:\n",
            restore_after_notes!(),
            "jmp .Lunlock_and_hand_on_entry",
        )
    };
}
