//! The part of the entry stub that notes one string argument, which is what most descriptions come to.

/// Subtracted from a word, the first borrows at its first zero byte; the second picks out that borrow.
pub static BYTE_MASKS: [u64; 2] = [0x0101_0101_0101_0101, 0x8080_8080_8080_8080];

/// Copies the string into the record's notes, and goes on at `.Lbegin`. Where the string is long, or its memory is not
/// known to be readable, it hands the call on. `fast_entry` has the drawing of the stack.
macro_rules! note_text {
    () => {
        ".Lnote_text:
         mov [rsp - 80], rdi
         mov [rsp - 88], r8
         mov [rsp - 96], rsi
         mov rcx, [rsp]
         mov eax, [rcx + {text}]
         mov r8d, [rcx + {text} + 4]
         mov rsi, [r10 + 8 * rax + {arguments}]

         // rdx: the end of what is readable. That is the stack's, or else a known page's.
         mov rdx, fs:[r11 + {stack_end}]
         cmp rsi, rdx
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
         jnz .Lgive_up_text
         or rax, rdx
         and edx, {page_count} - 1
         lea rcx, [rip + {pages}]
         cmp rax, [rcx + 8 * rdx]
         jne .Lgive_up_text
         lea rdx, [rsi + 4096]
         and rdx, -4096
         .Llimit_length:
         sub rdx, rsi
         cmp rdx, r8
         cmovb r8, rdx

         // rdi: the note, which follows those of the nearest open call that has any.
         mov rcx, fs:[r11 + {block}]
         add rcx, {block_size}
         mov rdx, r10
         xor eax, eax
         .Lfind_noted_call:
         sub rdx, {call_size}
         cmp rdx, rcx
         jbe .Lplace_note
         test byte ptr [rdx + {flags}], {noted}
         jz .Lfind_noted_call
         mov eax, [rdx + {notes_end}]
         .Lplace_note:
         mov [r10 + {notes_start}], eax
         lea rdx, [r8 + 8 * rax + 8]
         mov edi, fs:[r11 + {note_words}]
         shl rdi, 3
         cmp rdx, rdi
         ja .Lgive_up_text
         mov edi, fs:[r11 + {top_limit}]
         add rdi, rcx
         lea rdi, [rdi + 8 * rax + {call_size}]

         // Copies words until one has a zero byte, and clears that one from there on.
         xor ecx, ecx
         .Lcopy_word:
         add rcx, 8
         cmp rcx, r8
         ja .Lgive_up_text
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
         bsf rdx, rdx
         shr edx, 3
         lea ecx, [rcx + rdx - 8]
         mov eax, ecx
         shl eax, 8
         or eax, {text_kind}
         mov [rdi], rax
         add ecx, 15
         shr ecx, 3
         add ecx, [r10 + {notes_start}]
         mov [r10 + {notes_end}], ecx
         mov qword ptr [r10 + {key_words}], 0
         mov rdi, [rsp - 80]
         mov r8, [rsp - 88]
         mov rsi, [rsp - 96]
         jmp .Lbegin
         .Lgive_up_text:
         mov rdi, [rsp - 80]
         mov r8, [rsp - 88]
         jmp .Lunlock_and_hand_on_entry"
    };
}
pub(super) use note_text;
