//! The functions that compiled code calls unasked. The C library's may be hooked.

/// Defines them. They would clash with the C library's in any program but the agent.
macro_rules! define_runtime_functions {
    () => {
        core::arch::global_asm!(
            ".macro slowcall_function name",
            ".pushsection .text.\\name, \"ax\", @progbits",
            ".p2align 2",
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
            "mov x3, x0",
            ".Lcopy_pair: subs x2, x2, #16",
            "b.lo .Lcopy_rest",
            "ldp x4, x5, [x1], #16",
            "stp x4, x5, [x3], #16",
            "b .Lcopy_pair",
            ".Lcopy_rest: adds x2, x2, #16",
            ".Lcopy_byte: b.eq .Lcopied",
            "ldrb w4, [x1], #1",
            "strb w4, [x3], #1",
            "subs x2, x2, #1",
            "b .Lcopy_byte",
            ".Lcopied:",
            "slowcall_end",
            //
            "slowcall_function memset",
            "dup v0.16b, w1",
            "mov x3, x0",
            ".Lset_vector: subs x2, x2, #16",
            "b.lo .Lset_rest",
            "str q0, [x3], #16",
            "b .Lset_vector",
            ".Lset_rest: adds x2, x2, #16",
            ".Lset_byte: b.eq .Lset",
            "strb w1, [x3], #1",
            "subs x2, x2, #1",
            "b .Lset_byte",
            ".Lset:",
            "slowcall_end",
            //
            "slowcall_function memcmp",
            ".globl bcmp",
            ".hidden bcmp",
            "bcmp:",
            "mov w3, #0",
            ".Lnext_pair: subs x2, x2, #1",
            "b.lo .Lcompared",
            "ldrb w3, [x0], #1",
            "ldrb w4, [x1], #1",
            "subs w3, w3, w4",
            "b.eq .Lnext_pair",
            ".Lcompared: mov w0, w3",
            "slowcall_end",
            //
            "slowcall_function strlen",
            "mov x1, x0",
            "mov x0, #-1",
            ".Lnext_byte: add x0, x0, #1",
            "ldrb w2, [x1, x0]",
            "cbnz w2, .Lnext_byte",
            "slowcall_end",
            //
            // The prebuilt `core` names it, but nothing here unwinds.
            "slowcall_function rust_eh_personality",
            "udf #0",
            "slowcall_end",
        );
    };
}
pub(crate) use define_runtime_functions;
