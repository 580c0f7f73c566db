//! Hand-written functions: awkward first instructions, and registers that must survive a callback.

use std::arch::{asm, global_asm};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

use slowcall::hooks::samplers::{Cycles, WallClock};
use slowcall::hooks::{Describe, Error, Interceptor, Profiler};

use crate::alone;
use crate::interceptor::{listener, logged, logging, target};

global_asm!(
    ".macro function name",
    ".p2align 4",
    ".globl \\name",
    ".type \\name, @function",
    "\\name: .cfi_startproc",
    ".endm",
    ".macro finish name",
    ".cfi_endproc",
    ".size \\name, . - \\name",
    ".endm",
    "function before_ret; .fill 100, 2, 0x0b0f; finish before_ret",
    ".globl only_ret; .type only_ret, @function; only_ret: ret; .size only_ret, 1",
    ".globl after_ret; .type after_ret, @function; after_ret: .fill 100, 2, 0x0b0f; .size after_ret, 200",
    "function with_endbr; endbr64; mov eax, 1337; ret; finish with_endbr",
    "function by_jump; jmp {target}; finish by_jump",
    "function by_pointer; jmp [rip + target_pointer]; finish by_pointer",
    "function by_two_jumps; jmp 2f; ud2; ud2; 2: jmp {target}; finish by_two_jumps",
    "function call_at_four; sub rsp, 8; .cfi_adjust_cfa_offset 8; call {target}; add rsp, 8; .cfi_adjust_cfa_offset -8; ret; finish call_at_four",
    "function pointer_at_four; sub rsp, 8; .cfi_adjust_cfa_offset 8; call [rip + target_pointer]; add rsp, 8; .cfi_adjust_cfa_offset -8; ret; finish pointer_at_four",
    "function doubled; addsd xmm0, xmm0; nop; ret; finish doubled",
    "function untouched; .nops 5; ret; finish untouched",
    "function callee; .nops 5; ret; finish callee",
    "function jump_to_callee; .nops 5; jmp callee; finish jump_to_callee",
    "function other_callee; .nops 5; ret; finish other_callee",
    "function jump_to_other_callee; .nops 5; jmp other_callee; finish jump_to_other_callee",
    ".pushsection .data; target_pointer: .quad {target}; .popsection",
    target = sym target,
);

unsafe extern "C" {
    safe fn only_ret();
    safe fn with_endbr() -> u32;
    safe fn by_jump();
    safe fn by_pointer();
    safe fn by_two_jumps();
    safe fn call_at_four();
    safe fn pointer_at_four();
    safe fn doubled(number: f64) -> f64;
    safe fn untouched();
    safe fn callee();
    safe fn jump_to_callee();
    safe fn other_callee();
    safe fn jump_to_other_callee();
}

pub fn lone_ret() -> *const () {
    only_ret as _
}

/// Has `soil` run before and after each call of `untouched`, and counts how often it does.
fn soil_around_untouched(interceptor: &Interceptor, soil: fn()) -> &'static AtomicUsize {
    let count: &AtomicUsize = Box::leak(Box::default());
    let callback = move || {
        count.fetch_add(1, Relaxed);
        soil();
    };
    interceptor.attach(untouched as *const (), &listener(move |_, _| callback(), move |_, _| callback())).unwrap();
    count
}

#[test]
fn stubs_and_relocated_calls_are_seen_once() {
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    for function in [by_jump, by_pointer, by_two_jumps, call_at_four, pointer_at_four] {
        interceptor.attach(function as *const (), &logging('>', '<')).unwrap();
        assert_eq!(logged(|| function()), ">|<");
    }
    interceptor.attach(with_endbr as *const (), &logging('>', '<')).unwrap();
    assert_eq!(logged(|| assert_eq!(with_endbr(), 1337)), "><");
    assert_eq!(unsafe { (with_endbr as *const [u8; 4]).read() }, [0xf3, 0x0f, 0x1e, 0xfa]);
    assert!(matches!(interceptor.attach(lone_ret(), &logging('>', '<')), Err(Error::CannotHook { .. })));
    assert!(matches!(unsafe { interceptor.replace(lone_ret(), target as _) }, Err(Error::CannotHook { .. })));
}

#[test]
fn registers_survive_callbacks_that_change_them() {
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    static SEEN: Mutex<Vec<f64>> = Mutex::new(Vec::new());
    let see = |number| SEEN.lock().unwrap().push(number);
    let floats = listener(move |call, _| see(call.float_argument(0)), move |call, _| see(call.float_value()));
    interceptor.attach(doubled as *const (), &floats).unwrap();
    assert_eq!((doubled(4.5), interceptor.faults()), (9.0, 0));
    assert_eq!(*SEEN.lock().unwrap(), [4.5, 9.0]);

    let clobber = || unsafe {
        asm!("xor r10d, r10d", "xor r11d, r11d", ".rept 8", "fld1", ".endr", "emms", clobber_abi("C"));
    };
    let callbacks = soil_around_untouched(&interceptor, clobber);
    let (mut r10, mut r11, mut carry, mut x87) = (10usize, 11usize, 0u8, 0f64);
    unsafe {
        asm!("stc", "call {}", "setc al", sym untouched, inout("r10") r10, inout("r11") r11, inout("al") carry);
        asm!("fldpi", "call {}", "fstp qword ptr [rdi]", sym untouched, in("rdi") &raw mut x87);
    }
    assert_eq!(callbacks.load(Relaxed), 4);
    assert_eq!((r10, r11, carry, x87), (10, 11, 1, std::f64::consts::PI));
}

#[test]
#[cfg_attr(host_lacks = "avx2", ignore = "this CPU lacks AVX2")]
fn each_upper_half_survives_whether_or_not_it_is_zero() {
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    let soil = || unsafe {
        asm!(
            ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15",
            r"vpcmpeqd ymm\n, ymm\n, ymm\n",
            ".endr",
            clobber_abi("C")
        );
    };
    let callbacks = soil_around_untouched(&interceptor, soil);
    // In the last round no register has an upper half.
    for wide in 0..=16 {
        let expected: [[u64; 4]; 16] = std::array::from_fn(|n| [n as u64, 1, 0, u64::from(n == wide)]);
        let mut registers = expected;
        unsafe {
            asm!(
                ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", r"vmovdqu ymm\n, [rdi + 32 * \n]", ".endr",
                "call {}",
                ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15", r"vmovdqu [rdi + 32 * \n], ymm\n", ".endr",
                "vzeroupper",
                sym untouched, in("rdi") &raw mut registers, clobber_abi("C"),
            );
        }
        assert_eq!(registers, expected);
    }
    assert_eq!(callbacks.load(Relaxed), 2 * 17);
}

#[test]
#[cfg_attr(host_lacks = "avx512bw", ignore = "this CPU lacks AVX-512")]
fn avx512_registers_that_were_never_used_stay_zero() {
    #[repr(align(64))]
    struct EmptyState([u8; 4096]);
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    let soil = || unsafe {
        asm!("vpternlogd zmm3, zmm3, zmm3, 255", "vmovdqa64 zmm20, zmm3", "kxnorq k2, k2, k2", clobber_abi("C"));
    };
    let callbacks = soil_around_untouched(&interceptor, soil);
    let (empty, mut registers) = (EmptyState([0; 4096]), [7u64; 17]);
    unsafe {
        asm!(
            "vzeroall", "xrstor64 [rsi]",
            "call {}",
            "vmovdqu64 [rdi], zmm3", "vmovdqu64 [rdi + 64], zmm20", "kmovq [rdi + 128], k2",
            sym untouched, in("rdi") &raw mut registers, in("rsi") empty.0.as_ptr(), in("eax") 0xe0, in("edx") 0,
            clobber_abi("C"),
        );
    }
    assert_eq!(registers, [0; 17]);
    assert_eq!(callbacks.load(Relaxed), 2);
}

#[test]
#[cfg_attr(host_lacks = "avx512bw", ignore = "this CPU lacks AVX-512")]
fn the_top_word_of_each_avx512_register_survives() {
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    let soil = || unsafe {
        asm!(
            "vzeroall",
            "vpxord zmm16, zmm16, zmm16",
            "vpxord zmm20, zmm20, zmm20",
            "kxorq k0, k0, k0",
            clobber_abi("C")
        );
    };
    let callbacks = soil_around_untouched(&interceptor, soil);
    // The stub itself works in zmm16 and k0.
    for wide in 0..=16 {
        let expected: [[u64; 8]; 17] = std::array::from_fn(|n| [n as u64, 1, 0, 0, 0, 0, 0, u64::from(n == wide)]);
        let (mut registers, mut mask) = (expected, 0x1234_5678_9abc_u64);
        unsafe {
            asm!(
                ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16", r"vmovdqu64 zmm\n, [rdi + 64 * \n]", ".endr",
                "kmovq k0, rsi",
                "call {}",
                "kmovq rsi, k0",
                ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16", r"vmovdqu64 [rdi + 64 * \n], zmm\n", ".endr",
                "vzeroupper",
                sym untouched, in("rdi") &raw mut registers, inout("rsi") mask, clobber_abi("C"),
            );
        }
        assert_eq!((registers, mask), (expected, 0x1234_5678_9abc));
    }
    let mut higher = [7u64; 8];
    unsafe {
        asm!("vmovdqu64 zmm20, [rdi]", "call {}", "vmovdqu64 [rdi], zmm20", sym untouched, in("rdi") &raw mut higher);
    }
    assert_eq!(higher, [7; 8]);
    assert_eq!(callbacks.load(Relaxed), 2 * 18);
}

/// Calls `function` often, with a listener on `listened`, and checks that each tool saw every return.
///
/// The calls are on a new thread, since one that has just patched code takes no short way through the agent.
fn check_returns(function: extern "C" fn(), listened: *const (), profiler: &Profiler) {
    const CALLS: usize = 1000;
    let interceptor = Interceptor::new().unwrap();
    let returns = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&returns);
    interceptor.attach(listened, &listener(|_, _| {}, move |_, _| _ = counted.fetch_add(1, Relaxed))).unwrap();
    std::thread::spawn(move || (0..CALLS).for_each(|_| function())).join().unwrap();
    assert_eq!(returns.load(Relaxed), CALLS);
    assert_eq!(profiler.generate_report().functions[0].histogram.count(), CALLS as u64);
}

#[test]
fn a_listened_function_can_jump_to_a_profiled_one() {
    let (_alone, profiler) = (alone(), Profiler::new().unwrap());
    profiler.instrument(callee as *const (), WallClock, Describe::default()).unwrap();
    check_returns(jump_to_callee, jump_to_callee as _, &profiler);
}

#[test]
fn a_sampled_function_can_jump_to_a_listened_one() {
    let (_alone, profiler) = (alone(), Profiler::new().unwrap());
    profiler.instrument(jump_to_other_callee as *const (), Cycles, Describe::default()).unwrap();
    check_returns(jump_to_other_callee, other_callee as _, &profiler);
}
