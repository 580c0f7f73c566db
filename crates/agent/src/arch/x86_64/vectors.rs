//! Saves the registers that the stubs leave alone, around code that is not the agent's.
//!
//! `xsave` costs more than the rest of a hook, so it is kept for the calls that pass wide vectors or return a
//! `long double`. The registers themselves show that, faster than the CPU's `xgetbv` would.

use core::arch::x86_64::__cpuid_count;
use core::arch::{asm, naked_asm};
use core::ptr;
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;

/// The x87, AVX, AVX-512 and APX components.
const COMPONENTS: u32 = 0xe5 | APX;
/// Registers r16 to r31. Only `xsave` saves them here.
const APX: u32 = 1 << 19;
const AVX: u32 = 4;
const AVX512: u32 = 0xe4;
/// Those components end here in the standard layout.
const AREA: usize = 2688;

const HAS_XSAVE: u32 = 1;
/// AVX-512 with 64-bit masks.
const HAS_AVX512: u32 = 2;
const HAS_ONLY_AVX: u32 = 4;
static ABILITIES: AtomicU32 = AtomicU32::new(0);

/// Looks at the CPU, which takes long in a virtual machine. Call it before the first use of [`preserving`].
pub fn prepare() {
    const OS_HAS_XSAVE: u32 = 1 << 27;
    const HAS_AVX512_BW: u32 = 1 << 30;
    static IS_PREPARED: AtomicU32 = AtomicU32::new(0);
    if IS_PREPARED.swap(1, Relaxed) == 0 && __cpuid_count(1, 0).ecx & OS_HAS_XSAVE != 0 {
        let enabled: u32;
        // SAFETY: the instruction exists wherever the OS has xsave, and touches no memory.
        unsafe { asm!("xgetbv", in("ecx") 0, out("eax") enabled, out("edx") _, options(nomem, nostack)) };
        let way = match enabled & (AVX512 | APX) {
            AVX => HAS_ONLY_AVX,
            AVX512 if __cpuid_count(7, 0).ebx & HAS_AVX512_BW != 0 => HAS_AVX512,
            _ => 0,
        };
        ABILITIES.store(HAS_XSAVE | way, Relaxed);
    }
}

/// Calls `work` with `argument`.
#[inline(always)]
pub fn preserving<T, F: FnMut(&mut T)>(work: &mut F, argument: &mut T) {
    extern "C" fn run<T, F: FnMut(&mut T)>(work: &mut F, argument: &mut T) {
        work(argument);
    }
    // SAFETY: it calls `run` once with these two, and otherwise keeps to the calling convention.
    unsafe { call_preserving(ptr::from_mut(work).cast(), ptr::from_mut(argument).cast(), run::<T, F> as *const ()) };
}

/// Calls `function` with `first` and `second`.
///
/// ```text
/// rbp -  8   MXCSR before the call, and after it
/// rsp        aligned to 64: the mask registers and then zmm16 to zmm31, or else an xsave area
/// ```
#[unsafe(naked)]
unsafe extern "C" fn call_preserving(first: *mut (), second: *mut (), function: *const ()) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "sub rsp, 16",
        "mov rcx, rdx",
        "stmxcsr [rbp - 8]",
        // The x87 stack is empty while its top is register zero.
        "fnstsw ax",
        "test ah, 0x38",
        "jnz .Lsave_everything",
        "test byte ptr [rip + {abilities}], {only_avx}",
        "jz .Ltry_avx512",
        // Upper halves that are all zeros need no saving: `vzeroupper` brings them back.
        "vmovdqu [rsp - 32], ymm15",
        ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14",
        "vorps ymm15, ymm15, ymm\\n",
        ".endr",
        "vextractf128 xmm15, ymm15, 1",
        "vptest xmm15, xmm15",
        "jnz .Lundo_avx_test",
        "vzeroupper",
        "call rcx",
        "vzeroupper",
        "jmp .Lrestore_flags",
        ".Lundo_avx_test:",
        "vmovdqu ymm15, [rsp - 32]",
        "jmp .Lsave_everything",
        ".Ltry_avx512:",
        "test byte ptr [rip + {abilities}], {avx512}",
        "jz .Lsave_everything",
        "sub rsp, 17 * 64",
        "and rsp, -64",
        ".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
        "vmovdqa64 [rsp + 64 * (\\n - 15)], zmm\\n",
        ".endr",
        ".irp n,0,1,2,3,4,5,6,7",
        "kmovq [rsp + 8 * \\n], k\\n",
        ".endr",
        // The same test of the first sixteen registers, on all but their two low words.
        "vporq zmm16, zmm0, zmm1",
        "vpternlogq zmm16, zmm2, zmm3, 0xfe",
        "vpternlogq zmm16, zmm4, zmm5, 0xfe",
        "vpternlogq zmm16, zmm6, zmm7, 0xfe",
        "vpternlogq zmm16, zmm8, zmm9, 0xfe",
        "vpternlogq zmm16, zmm10, zmm11, 0xfe",
        "vpternlogq zmm16, zmm12, zmm13, 0xfe",
        "vpternlogq zmm16, zmm14, zmm15, 0xfe",
        "vptestmq k0, zmm16, zmm16",
        "kmovw eax, k0",
        "test al, 0xfc",
        "jnz .Lundo_avx512_test",
        "vzeroupper",
        "call rcx",
        ".irp n,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31",
        "vmovdqa64 zmm\\n, [rsp + 64 * (\\n - 15)]",
        ".endr",
        ".irp n,0,1,2,3,4,5,6,7",
        "kmovq k\\n, [rsp + 8 * \\n]",
        ".endr",
        "vzeroupper",
        "jmp .Lrestore_flags",
        ".Lundo_avx512_test:",
        "vmovdqa64 zmm16, [rsp + 64]",
        "kmovq k0, [rsp]",
        "lea rsp, [rbp - 16]",
        ".Lsave_everything:",
        "sub rsp, {area}",
        "and rsp, -64",
        "test byte ptr [rip + {abilities}], {has_xsave}",
        "jz .Lsave_legacy_state",
        // The header after the legacy area must start as zeros.
        "xor edx, edx",
        ".irp n,0,1,2,3,4,5,6,7",
        "mov [rsp + 512 + 8 * \\n], rdx",
        ".endr",
        "mov eax, {components}",
        "xsave64 [rsp]",
        "emms",
        "call rcx",
        "xor edx, edx",
        "mov eax, {components}",
        "xrstor64 [rsp]",
        "jmp .Lrestore_flags",
        ".Lsave_legacy_state:",
        "fxsave64 [rsp]",
        "emms",
        "call rcx",
        "fxrstor64 [rsp]",
        // Arithmetic sets the exception flags. Loading them is slow, so it is done only if they have changed.
        ".Lrestore_flags:",
        "stmxcsr [rbp - 4]",
        "mov eax, [rbp - 8]",
        "cmp eax, [rbp - 4]",
        "je .Lflags_restored",
        "ldmxcsr [rbp - 8]",
        ".Lflags_restored:",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
        abilities = sym ABILITIES,
        avx512 = const HAS_AVX512,
        only_avx = const HAS_ONLY_AVX,
        has_xsave = const HAS_XSAVE,
        components = const COMPONENTS,
        area = const AREA,
    )
}
