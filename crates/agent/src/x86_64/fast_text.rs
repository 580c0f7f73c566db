//! The part of the entry stub that notes one string argument, which is what most descriptions come to.

/// Subtracted from a word, the first borrows at its first zero byte; the second picks out that borrow.
pub static BYTE_MASKS: [u64; 2] = [0x0101_0101_0101_0101, 0x8080_8080_8080_8080];

/// Entered at label 80 with the record in r10 and the thread in r11. It keeps rsi, and goes on at label 41. Where the
/// string is long, or its memory is not known to be readable, it goes to label 90 instead.
macro_rules! note_text {
    () => {
        "80:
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
         jae 81f
         cmp rsi, rsp
         jb 81f
         cmp rsp, fs:[r11 + {readable_from}]
         jae 82f
         81:
         mov rdx, rsi
         shr rdx, 12
         mov rax, [rip + {changes}]
         mov rcx, rdx
         shr rcx, {page_bits}
         or ecx, eax
         jnz 89f
         or rax, rdx
         and edx, {page_count} - 1
         lea rcx, [rip + {pages}]
         cmp rax, [rcx + 8 * rdx]
         jne 89f
         lea rdx, [rsi + 4096]
         and rdx, -4096
         82:
         sub rdx, rsi
         cmp rdx, r8
         cmovb r8, rdx

         // rdi: the note, which follows those of the nearest open call that has any.
         mov rcx, fs:[r11 + {block}]
         add rcx, {block_size}
         mov rdx, r10
         xor eax, eax
         83:
         sub rdx, {call_size}
         cmp rdx, rcx
         jbe 84f
         test byte ptr [rdx + {flags}], {noted}
         jz 83b
         mov eax, [rdx + {notes_end}]
         84:
         mov [r10 + {notes_start}], eax
         lea rdx, [r8 + 8 * rax + 8]
         mov edi, fs:[r11 + {note_words}]
         shl rdi, 3
         cmp rdx, rdi
         ja 89f
         mov edi, fs:[r11 + {top_limit}]
         add rdi, rcx
         lea rdi, [rdi + 8 * rax + {call_size}]

         // Copies words until one has a zero byte, and clears that one from there on.
         xor ecx, ecx
         85:
         add rcx, 8
         cmp rcx, r8
         ja 89f
         mov rax, [rsi + rcx - 8]
         mov [rdi + rcx], rax
         mov rdx, rax
         sub rdx, [rip + {byte_masks}]
         not rax
         and rdx, rax
         and rdx, [rip + {byte_masks} + 8]
         jz 85b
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
         jmp 41b
         89:
         mov rdi, [rsp - 80]
         mov r8, [rsp - 88]
         jmp 90f"
    };
}
pub(super) use note_text;
