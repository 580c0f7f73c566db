//! Runs a fixture's functions in this process, with and without their patches.

use std::arch::naked_asm;
use std::mem::offset_of;

use slowcall_protocol::plan::{Cell, Plan};

use crate::fixture::{BASE, Fixture};

/// How far below and above the module the hooks' code goes.
const DISTANCE: usize = 128 << 20;
const MAPPING_LEN: usize = 2 * DISTANCE + (1 << 20);
/// The room for each hook: its thunk, its body, and on a page of their own the thunk's two variables.
const HOOK_LEN: usize = 8192;
/// Where the thunk leads: to the cell if there is one, which the body then follows.
const START_OFFSET: usize = 64;
const COUNT_OFFSET: usize = 4096;
const STACK_WORDS: usize = 512;
const RED_ZONE_WORDS: usize = 15;
/// CF, PF, AF, ZF, SF and OF.
const STATUS_FLAGS: u64 = 0x8d5;

/// What a function is given, and what it leaves.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct State {
    /// rax, rcx, rdx, rbx, rbp, rsi, rdi, and r8 to r15.
    pub registers: [u64; 15],
    pub flags: u64,
    pub xmm0: [u64; 2],
    pub red_zone: [u64; RED_ZONE_WORDS],
}

impl State {
    pub const RCX: usize = 1;
    pub const RDI: usize = 6;
    pub const R15: usize = 14;
}

pub struct Machine<'a> {
    fixture: &'a Fixture,
    mapping: *mut u8,
    hooks: Vec<u64>,
}

impl<'a> Machine<'a> {
    pub fn new(fixture: &'a Fixture) -> Self {
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE;
        // SAFETY: a new anonymous mapping disturbs nothing.
        let mapping = unsafe { libc::mmap(std::ptr::null_mut(), MAPPING_LEN, protection, flags, -1, 0) };
        assert_ne!(mapping, libc::MAP_FAILED);
        let mut machine = Self { fixture, mapping: mapping.cast(), hooks: Vec::new() };
        machine.reset();
        machine
    }

    /// Loads the fixture afresh, at the same address and with no patches.
    pub fn reset(&mut self) {
        let (fixture, bias) = (self.fixture, self.bias());
        self.memory(BASE + bias, fixture.bytes.len()).copy_from_slice(&fixture.bytes);
        let leaf = fixture.address("leaf") + bias;
        self.memory(fixture.address("got") + bias, 8).copy_from_slice(&leaf.to_le_bytes());
        self.hooks.clear();
    }

    /// Applies a plan with a thunk that only counts. Returns the hook's number.
    pub fn hook(&mut self, plan: &[u8]) -> usize {
        let (plan, number, bias) = (Plan::parse(plan).unwrap(), self.hooks.len(), self.bias());
        let thunk = self.mapping as u64 + (number % 2 * 2 * DISTANCE + number * HOOK_LEN) as u64;
        let body_offset = START_OFFSET + plan.cell().map_or(0, |_| Cell::SIZE);
        let body = thunk + body_offset as u64;
        let room = self.memory(thunk, HOOK_LEN);
        room.fill(0);
        let code = counting_thunk();
        room[..code.len()].copy_from_slice(&code);
        if let Some(cell) = plan.cell() {
            room[START_OFFSET..body_offset].copy_from_slice(&cell.bytes(thunk + START_OFFSET as u64, body, bias));
        }
        plan.write_body(&mut room[body_offset..][..plan.body_len()], body, bias).unwrap();
        for edit in plan.edits(thunk, body, bias).map(Result::unwrap) {
            let place = self.memory(edit.address, edit.original.len());
            assert_eq!(*place, *edit.original, "two plans change the same bytes");
            place.copy_from_slice(&edit.replacement);
        }
        self.hooks.push(thunk);
        number
    }

    pub fn passes(&mut self, hook: usize) -> u64 {
        self.word(self.hooks[hook] + COUNT_OFFSET as u64)
    }

    pub fn variable(&mut self, name: &str) -> u64 {
        self.word(self.fixture.address(name) + self.bias())
    }

    pub fn data(&mut self) -> Vec<u8> {
        let start = self.fixture.code.end;
        self.memory(start + self.bias(), self.fixture.bytes.len() - (start - BASE) as usize).to_vec()
    }

    pub fn call(&mut self, entry: u64, given: &State) -> State {
        let mut state = State { flags: given.flags & STATUS_FLAGS, ..given.clone() };
        // SAFETY: fixtures touch only their own data and the stack, and return. If a wrong patch breaks that, the
        // crash is the test's failure.
        unsafe { call_with(&mut state, entry + self.bias()) };
        state
    }

    fn bias(&self) -> u64 {
        self.mapping as u64 + DISTANCE as u64 - BASE
    }

    fn word(&mut self, address: u64) -> u64 {
        u64::from_le_bytes(*self.memory(address, 8).first_chunk().unwrap())
    }

    fn memory(&mut self, address: u64, len: usize) -> &mut [u8] {
        // SAFETY: the mapping is ours alone until it is dropped.
        let whole = unsafe { std::slice::from_raw_parts_mut(self.mapping, MAPPING_LEN) };
        &mut whole[address as usize - self.mapping as usize..][..len]
    }
}

impl Drop for Machine<'_> {
    fn drop(&mut self) {
        // SAFETY: nothing borrows the mapping or runs in it any more.
        unsafe { libc::munmap(self.mapping.cast(), MAPPING_LEN) };
    }
}

/// Counts a pass and jumps to the body, leaving registers, flags and stack alone.
fn counting_thunk() -> Vec<u8> {
    const STORE_RAX: &[u8] = &[0x48, 0x89, 0x05];
    const LOAD_RAX: &[u8] = &[0x48, 0x8b, 0x05];
    const INCREMENT_AND_STORE_RAX: &[u8] = &[0x48, 0x8d, 0x40, 0x01, 0x48, 0x89, 0x05];
    const JUMP: &[u8] = &[0xe9];
    let (count, saved) = (COUNT_OFFSET, COUNT_OFFSET + 8);
    let mut code = Vec::new();
    for (opcode, target) in [
        (STORE_RAX, saved),
        (LOAD_RAX, count),
        (INCREMENT_AND_STORE_RAX, count),
        (LOAD_RAX, saved),
        (JUMP, START_OFFSET),
    ] {
        code.extend(opcode);
        code.extend(((target - code.len() - 4) as u32).to_le_bytes());
    }
    code
}

/// Calls `function` with every register taken from `state` and a known stack, and stores what it leaves.
#[unsafe(naked)]
unsafe extern "C" fn call_with(state: &mut State, function: u64) {
    naked_asm!(
        ".irp register, rbx, rbp, r12, r13, r14, r15, rdi, rsi; push \\register; .endr",
        "mov ecx, {stack_words}",
        "2: push rcx",
        "loop 2b",
        "add rsp, 8 * {stack_words}",
        "mov r15, rdi",
        "movups xmm0, [r15 + {xmm0}]",
        "push qword ptr [r15 + {flags}]",
        "popfq",
        ".set .Lword, 0",
        ".irp register, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15",
        "mov \\register, [r15 + .Lword]; .set .Lword, .Lword + 8",
        ".endr",
        "call [rsp]",
        "xchg r15, [rsp + 8]",
        "pushfq",
        "pop qword ptr [r15 + {flags}]",
        ".set .Lword, 0",
        ".irp register, rax, rcx, rdx, rbx, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14",
        "mov [r15 + .Lword], \\register; .set .Lword, .Lword + 8",
        ".endr",
        "mov rax, [rsp + 8]",
        "mov [r15 + .Lword], rax",
        "movups [r15 + {xmm0}], xmm0",
        "lea rsi, [rsp - 8 - 8 * {red_zone_words}]",
        "lea rdi, [r15 + {red_zone}]",
        "mov ecx, {red_zone_words}",
        "rep movsq",
        ".irp register, rsi, rdi, r15, r14, r13, r12, rbp, rbx; pop \\register; .endr",
        "ret",
        stack_words = const STACK_WORDS,
        red_zone_words = const RED_ZONE_WORDS,
        flags = const offset_of!(State, flags),
        xmm0 = const offset_of!(State, xmm0),
        red_zone = const offset_of!(State, red_zone),
    )
}
