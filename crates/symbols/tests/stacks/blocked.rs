//! Threads that wait in a system call, of which the kernel gives no frame pointer.

use std::fs;
use std::process::Command;
use std::time::Duration;

use slowcall_symbols::{Position, Registers, RuntimeAddress};

use crate::target::{Built, Running, Target, hex};

const C_COMPILERS: [&str; 3] = ["cc -O0", "cc -O2", "cc -O2 -fno-omit-frame-pointer -fstack-clash-protection"];
const MOST_POLLS: usize = 6000;

struct Blocked {
    target: Target,
    registers: Registers,
    _running: Running,
    _built: Built,
}

impl Blocked {
    /// Runs a program until one of its threads waits in the system call with this number.
    fn new(compiler: &str, source: &str, scenario: &str, system_call: i64) -> Self {
        let built = Built::new(compiler, source);
        let running = Running(Command::new(built.path()).arg(scenario).spawn().unwrap());
        let process = running.0.id();
        for _ in 0..MOST_POLLS {
            if let Some(registers) = waiting_in(process, system_call) {
                return Self { target: Target::open(process), registers, _running: running, _built: built };
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        panic!("{source} {scenario} never blocked");
    }

    fn in_c(compiler: &str, scenario: &str) -> Self {
        Self::new(compiler, "blocked.c", scenario, libc::SYS_clock_nanosleep)
    }

    /// The program's own frames, with a last one that says so if the stack is cut.
    fn stack(&self) -> String {
        let walked = self.target.walk(self.registers);
        self.target.own_names(&walked).join(" < ") + if walked.is_complete { "" } else { " < cut" }
    }
}

fn waiting_in(process: u32, system_call: i64) -> Option<Registers> {
    fs::read_dir(format!("/proc/{process}/task")).unwrap().find_map(|thread| {
        let line = fs::read_to_string(thread.ok()?.path().join("syscall")).ok()?;
        let [number, .., stack_pointer, next] = Vec::from_iter(line.split_whitespace())[..] else { return None };
        (number.parse() == Ok(system_call)).then(|| Registers {
            position: Position::Interrupted(RuntimeAddress(hex(next))),
            stack_pointer: RuntimeAddress(hex(stack_pointer)),
            frame_pointer: None,
            link_register: None,
        })
    })
}

#[track_caller]
fn assert_stack(scenario: &str, expected: &str) {
    for compiler in C_COMPILERS {
        assert_eq!(Blocked::in_c(compiler, scenario).stack(), expected, "{compiler}");
    }
}

#[test]
fn a_large_frame_has_the_size_that_its_prologue_gives() {
    assert_stack("large", "large < main < _start");
}

#[test]
fn a_realigned_frame_is_unwound() {
    assert_stack("realigned", "realigned < main < _start");
}

#[test]
fn a_realigned_frame_of_variable_size_is_unwound() {
    assert_stack("realigned_variable", "realigned_variable < main < _start");
}

#[test]
fn a_variable_frame_is_found_by_its_direct_call() {
    assert_stack("direct", "variable < main < _start");
}

#[test]
fn a_variable_frame_is_found_by_its_indirect_call() {
    assert_stack("indirect", "variable < main < _start");
}

#[test]
fn a_variable_frame_is_unwound_to_the_start_of_its_thread() {
    assert_stack("thread", "variable < in_thread");
}

#[test]
fn a_frame_left_by_a_deeper_call_of_the_same_function_is_passed_over() {
    assert_stack("stale_direct", "variable < main < _start");
}

#[test]
fn a_stack_that_stale_frames_make_ambiguous_is_cut() {
    assert_stack("stale_indirect", "variable < cut");
}

#[test]
fn a_variable_frame_whose_caller_cannot_be_checked_is_cut() {
    assert_stack("unknown_caller", "variable < cut");
}

#[test]
fn a_copy_that_ends_too_soon_gives_a_cut_stack() {
    let Blocked { target, registers, .. } = &Blocked::in_c("cc -O2", "large");
    let read = |address: RuntimeAddress| target.read(address).filter(|_| address.0 < registers.stack_pointer.0 + 4096);
    let walked = target.walk_with(*registers, read, |address| address);
    assert_eq!(target.own_names(&walked), ["large"]);
    assert!(!walked.is_complete);
}

#[test]
fn a_gate_is_translated_before_it_is_checked() {
    const GATE: u64 = 0x6a7e_0000;
    let Blocked { target, registers, .. } = &Blocked::in_c("cc -O2", "indirect");
    let plain = target.walk(*registers);
    let hooked = plain.frames.iter().find(|frame| target.module(frame).name() == "program").unwrap();
    let slot = hooked.return_slot.unwrap();
    let real = RuntimeAddress(target.read(slot).unwrap());
    let read = |address| if address == slot { Some(GATE) } else { target.read(address) };
    assert!(!target.walk_with(*registers, read, |address| address).is_complete);
    let mut expected = target.walk(*registers);
    for frame in &mut expected.frames {
        frame.is_translated = frame.return_slot == Some(slot);
    }
    assert_eq!(target.walk_with(*registers, read, |address| if address.0 == GATE { real } else { address }), expected);
}

#[test]
fn a_rust_thread_that_waits_for_a_mutex_is_unwound_to_main() {
    let stack = Blocked::new("rustc -O", "blocked.rs", "", libc::SYS_futex).stack();
    assert!(stack.contains("lock_contended < blocked::wait < blocked::main < "), "{stack}");
    assert!(stack.ends_with("main < _start"), "{stack}");
}

#[test]
fn a_rust_thread_that_sleeps_is_unwound_to_its_start() {
    let stack = Blocked::new("rustc -O", "blocked.rs", "", libc::SYS_clock_nanosleep).stack();
    assert!(stack.contains("sleep < blocked::hold < "), "{stack}");
    assert!(stack.ends_with("thread_start"), "{stack}");
}
