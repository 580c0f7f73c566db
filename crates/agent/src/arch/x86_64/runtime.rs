//! The functions that compiled code calls unasked. The C library's may be hooked, and use wide vector registers.

/// Defines them. They would clash with the C library's in any program but the agent.
macro_rules! define_runtime_functions {
    () => {
        core::arch::global_asm!(
            ".macro slowcall_function name",
            ".pushsection .text.\\name, \"ax\", @progbits",
            ".globl \\name",
            ".hidden \\name",
            ".type \\name, @function",
            "\\name:",
            ".cfi_startproc",
            ".endm",
            ".macro slowcall_end",
            "ret",
            ".cfi_endproc",
            ".popsection",
            ".endm",
            //
            "slowcall_function memcpy",
            "mov rax, rdi",
            "mov rcx, rdx",
            "rep movsb",
            "slowcall_end",
            //
            "slowcall_function memset",
            "mov r8, rdi",
            "mov eax, esi",
            "mov rcx, rdx",
            "rep stosb",
            "mov rax, r8",
            "slowcall_end",
            //
            "slowcall_function memcmp",
            ".globl bcmp",
            ".hidden bcmp",
            "bcmp:",
            "xor eax, eax",
            ".Lnext_pair: sub rdx, 1",
            "jb .Lcompared",
            "movzx eax, byte ptr [rdi]",
            "movzx ecx, byte ptr [rsi]",
            "inc rdi",
            "inc rsi",
            "sub eax, ecx",
            "jz .Lnext_pair",
            ".Lcompared:",
            "slowcall_end",
            //
            "slowcall_function strlen",
            "mov rax, -1",
            ".Lnext_byte: inc rax",
            "cmp byte ptr [rdi + rax], 0",
            "jne .Lnext_byte",
            "slowcall_end",
            //
            // The prebuilt `core` names it, but nothing here unwinds.
            "slowcall_function rust_eh_personality",
            "ud2",
            "slowcall_end",
        );
    };
}
pub(crate) use define_runtime_functions;
