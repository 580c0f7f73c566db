//! A sample can land on any instruction, so these tests step through a program and walk its stack at each.

#![cfg(target_arch = "x86_64")]

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use slowcall_symbols::{Position, Registers, RuntimeAddress};

use crate::target::{Built, Running, Target};

/// Calls `visit` at each instruction between the program's first two signals.
fn step_through(compiler: &str, source: &str, mut visit: impl FnMut(&Target, Registers)) {
    let built = Built::new(compiler, source);
    let mut command = Command::new(built.path());
    // SAFETY: the closure makes one system call, which takes no pointer.
    unsafe { command.pre_exec(|| Ok(_ = libc::ptrace(libc::PTRACE_TRACEME, 0, 0_usize, 0_usize))) };
    let running = Running(command.stdout(Stdio::null()).spawn().unwrap());
    let process = running.0.id().cast_signed();
    assert_eq!(next_signal(process), libc::SIGTRAP);
    assert_eq!(resume(libc::PTRACE_CONT, process), libc::SIGUSR1);
    let target = Target::open(running.0.id());
    while resume(libc::PTRACE_SINGLESTEP, process) == libc::SIGTRAP {
        visit(&target, registers_of(process));
    }
}

fn resume(request: libc::c_uint, process: i32) -> i32 {
    // SAFETY: these requests take no pointer.
    assert_eq!(unsafe { libc::ptrace(request, process, 0_usize, 0_usize) }, 0);
    next_signal(process)
}

fn next_signal(process: i32) -> i32 {
    let mut status = 0;
    // SAFETY: the pointer is to a local.
    assert_eq!(unsafe { libc::waitpid(process, &raw mut status, 0) }, process);
    assert!(libc::WIFSTOPPED(status));
    libc::WSTOPSIG(status)
}

fn registers_of(process: i32) -> Registers {
    let mut all = std::mem::MaybeUninit::<libc::user_regs_struct>::uninit();
    // SAFETY: the request fills in the whole structure, unless it fails.
    let all = unsafe {
        assert_eq!(libc::ptrace(libc::PTRACE_GETREGS, process, 0_usize, all.as_mut_ptr()), 0);
        all.assume_init()
    };
    let position = Position::Interrupted(RuntimeAddress(all.rip));
    Registers { position, stack_pointer: RuntimeAddress(all.rsp), frame_pointer: Some(all.rbp), link_register: None }
}

/// Checks that every stack is complete whose innermost frame is in this module.
fn assert_complete_in(module: &str, compiler: &str) {
    let mut checked = 0;
    step_through(compiler, "clock.c", |target, registers| {
        let walked = target.walk(registers);
        if target.module(&walked.frames[0]).name() == module {
            assert!(walked.is_complete, "{walked:x?}");
            assert!(target.own_names(&walked).ends_with(&["main".into(), "_start".into()]), "{walked:x?}");
            checked += 1;
        }
    });
    assert!(checked > 5);
}

/// Checks that a walk without the frame pointer gives no frame but the true ones, and is seldom cut.
fn assert_same_without_frame_pointer(compiler: &str, source: &str) {
    let mut steps = 0;
    let mut cut = 0;
    step_through(compiler, source, |target, registers| {
        let truth = target.walk(registers);
        let found = target.walk(Registers { frame_pointer: None, ..registers });
        let places = |frames: &[slowcall_symbols::Frame]| Vec::from_iter(frames.iter().map(|frame| frame.address));
        assert!(places(&truth.frames).starts_with(&places(&found.frames)), "{found:x?}\n{truth:x?}");
        steps += 1;
        cut += usize::from(found != truth);
    });
    assert!(cut * 10 < steps, "{cut} of {steps} stacks are cut");
}

#[test]
fn every_instruction_of_the_vdso_is_unwound() {
    assert_complete_in("[vdso]", "cc -O2");
}

#[test]
fn every_instruction_of_a_plt_stub_is_unwound() {
    assert_complete_in("program", "cc -O2 -Wl,-z,lazy");
}

#[test]
fn a_plt_stub_needs_no_unwind_information() {
    assert_complete_in("program", "cc -O2 -Wl,-z,lazy,--no-ld-generated-unwind-info");
    assert_complete_in("program", "cc -O2 -fcf-protection -Wl,-z,lazy,-z,ibtplt,--no-ld-generated-unwind-info");
}

#[test]
fn c_is_unwound_without_its_frame_pointer_at_every_instruction() {
    assert_same_without_frame_pointer("cc -O2 -fno-omit-frame-pointer -fstack-clash-protection -Wl,-z,now", "busy.c");
}

#[test]
fn rust_is_unwound_without_its_frame_pointer_at_every_instruction() {
    assert_same_without_frame_pointer("rustc --edition=2024 -O -Cforce-frame-pointers", "busy.rs");
}
