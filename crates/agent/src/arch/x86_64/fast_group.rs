//! The part of the return stub that adds a call to a group that it has already, as `Writer::group` would.
//!
//! A new key, or a group's costliest call so far, is handed on. The drawing in `fast_return` goes on:
//!
//! ```text
//! rsp -  64   rdi, and below it r8, r9 and r10   r8   the key, and r9 how many words it has
//! rsp -  96   the node                           r10  the table of groups, and then the group
//! rsp - 104   the function's figures             rdi  a place in that table, and then its weight's address
//! ```

/// Saves more registers, and sets r8, r9 and r10. The key must lie within the block's notes.
macro_rules! locate_key {
    () => {
        "mov [rsp - 64], rdi
         mov [rsp - 72], r8
         mov [rsp - 80], r9
         mov [rsp - 88], r10
         mov [rsp - 96], rcx
         mov [rsp - 104], rax
         mov r10d, [rax + {groups}]
         and r10d, fs:[r11 + {mask}]
         jz .Lgive_up_group
         add r10, fs:[r11 + {base}]
         mov eax, [rsi + {notes_end}]
         cmp eax, fs:[r11 + {note_words}]
         ja .Lgive_up_group
         mov r9, [rsi + {key_words}]
         test r9, r9
         jz .Lgive_up_group
         sub rax, r9
         jb .Lgive_up_group
         mov r8d, fs:[r11 + {top_limit}]
         add r8, fs:[r11 + {block}]
         lea r8, [r8 + 8 * rax + {block_size} + {call_size}]"
    };
}

/// Sets rax as `Groups::hash` does.
macro_rules! hash_key {
    () => {
        "movzx eax, word ptr [rsi + {flags} + 2]
         movabs rdi, {key_multiplier}
         xor ecx, ecx
         .Lhash_word:
         rol rax, {hash_rotation}
         xor rax, [r8 + 8 * rcx]
         imul rax, rdi
         inc ecx
         cmp rcx, r9
         jb .Lhash_word
         or rax, 1"
    };
}

/// Sets rdi and r10 for the first place in the hash's set that has this hash.
macro_rules! find_place {
    () => {
        "mov rdi, rax
         shr rdi, {set_shift}
         imul edi, edi, {ways}
         .Lcompare_hash:
         cmp rax, [r10 + 8 * rdi + {hashes}]
         jne .Lnext_place
         imul eax, edi, {group_size}
         lea rdi, [r10 + 8 * rdi + {weights}]
         lea r10, [r10 + rax + {first_group}]"
    };
}

/// The group must have this very key, and a call that cost no less. Brings rcx and rax back.
macro_rules! check_group {
    () => {
        "cmp rdx, [r10 + {group_worst}]
         ja .Lgive_up_group
         cmp r9d, [r10 + {group_key_words}]
         jne .Lgive_up_group
         mov ecx, [r10 + {group_key}]
         and ecx, fs:[r11 + {mask}]
         add rcx, fs:[r11 + {base}]
         .Lcompare_word:
         mov rax, [r8 + 8 * r9 - 8]
         cmp rax, [rcx + 8 * r9 - 8]
         jne .Lgive_up_group
         dec r9
         jnz .Lcompare_word
         mov rcx, [rsp - 96]
         mov rax, [rsp - 104]"
    };
}

/// Counts the call in its group.
macro_rules! add_to_group {
    () => {
        "inc qword ptr [r10 + {group_calls}]
         add [r10 + {group_total}], rdx
         add [rdi], rdx"
    };
}

/// For a sample of the calls, adds the time since their end to the surcharge, as `Writer::add_surcharge` does.
macro_rules! measure_surcharge {
    () => {
        "movabs rax, {key_multiplier}
         imul rax, [rsi + {serial}]
         shr rax, 64 - {sample_bits}
         jnz .Lsurcharge_done
         rdtsc
         shl rdx, 32
         or rax, rdx
         sub rax, [rsp - 56]
         jb .Lsurcharge_done
         mov edx, fs:[r11 + {ticks_per_microsecond}]
         imul rdx, rdx, {longest_surcharge}
         cmp rax, rdx
         cmova rax, rdx
         shl rax, {sample_bits}
         mov rdx, fs:[r11 + {history}]
         add [rdx + {surcharge}], rax
         .Lsurcharge_done:"
    };
}

/// Tries the set's next place. After its last, it goes on to give up.
macro_rules! try_next_place {
    () => {
        ".Lnext_place:
         inc edi
         test edi, {ways} - 1
         jnz .Lcompare_hash"
    };
}

/// Restores what `locate_key` saved.
macro_rules! restore_after_group {
    () => {
        "mov rdi, [rsp - 64]
         mov r8, [rsp - 72]
         mov r9, [rsp - 80]
         mov r10, [rsp - 88]"
    };
}
