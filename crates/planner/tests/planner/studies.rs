//! What the planner can tell about a function besides how to patch it.

use slowcall_protocol::plan::Plan;

use crate::fixture::Fixture;

fn function(body: &str) -> Fixture {
    Fixture::assemble(&format!("function f; {body}; end f"))
}

fn uses_return_slot(body: &str) -> bool {
    uses_return_slot_with(body, "ret")
}

fn uses_return_slot_with(body: &str, other: &str) -> bool {
    let fixture = Fixture::assemble(&format!("function f; {body}; end f; function other; {other}; end other"));
    !fixture.planner().return_slot_uses(fixture.address("f")).is_empty()
}

fn has_cell(body: &str) -> bool {
    let fixture = function(body);
    let plan = fixture.planner().plan(&[fixture.address("f")]).remove(0).unwrap();
    Plan::parse(&plan).unwrap().cell().is_some()
}

fn installs_filter(body: &str) -> bool {
    function(body).planner().installs_seccomp_filter()
}

#[test]
fn the_return_address_is_found_below_a_frame() {
    assert!(uses_return_slot("push rbx; sub rsp, 16; mov rax, [rsp + 24]; add rsp, 16; pop rbx; ret"));
}

#[test]
fn the_return_address_is_found_through_the_frame_pointer() {
    assert!(uses_return_slot("push rbp; mov rbp, rsp; and rsp, -32; mov rax, [rbp + 8]; leave; ret"));
}

#[test]
fn the_return_address_is_found_behind_a_branch() {
    assert!(uses_return_slot("test edi, edi; jne 1f; ret; 1: pop rax; jmp rax"));
}

#[test]
fn the_return_address_is_found_behind_tail_calls() {
    assert!(uses_return_slot_with("push rbx; pop rbx; jmp other", "test edi, edi; jne leaf; ret"));
}

#[test]
fn a_callee_s_return_address_is_not_its_caller_s() {
    assert!(!uses_return_slot("push rbx; call leaf; pop rbx; ret"));
}

#[test]
fn the_return_address_is_found_in_a_part_that_was_moved_away() {
    assert!(uses_return_slot_with("push rbx; jne other; pop rbx; ret", "mov rax, [rsp + 8]; pop rbx; ret"));
}

#[test]
fn a_circle_of_tail_calls_is_followed_once() {
    assert!(!uses_return_slot_with("jmp other", "jmp f"));
}

#[test]
fn an_argument_on_the_stack_is_not_the_return_address() {
    assert!(!uses_return_slot("push rbx; mov rax, [rsp + 16]; mov rcx, [rsp]; pop rbx; ret"));
}

#[test]
fn a_fence_on_the_top_of_the_stack_is_no_use_of_it() {
    assert!(!uses_return_slot("lock or qword ptr [rsp], 0; ret"));
}

#[test]
fn a_block_after_a_call_that_never_returns_has_the_depth_of_its_branch() {
    let body = "sub rsp, 24; test edi, edi; jne 1f; add rsp, 16; call leaf; 1: mov rax, [rsp + 8]; add rsp, 24; ret";
    assert!(!uses_return_slot(body));
}

#[test]
fn a_displaced_load_gets_a_cell() {
    assert!(has_cell("mov rax, [rdi]; add rax, rsi; ret"));
}

#[test]
fn a_displaced_load_after_a_branch_gets_a_cell() {
    assert!(has_cell("test esi, esi; je 1f; mov rax, [rdi]; 1: ret"));
}

#[test]
fn a_displaced_division_gets_a_cell() {
    assert!(has_cell("mov eax, edi; cdq; idiv esi; ret"));
}

#[test]
fn an_ordinary_prologue_needs_no_cell() {
    assert!(!has_cell("push rbx; lea rbx, [rdi + rsi + 8]; pop rbx; ret"));
}

#[test]
fn a_load_of_a_global_needs_no_cell() {
    assert!(!has_cell("mov rax, [rip + global]; ret"));
}

#[test]
fn a_filter_is_foreseen_by_either_system_call() {
    assert!(installs_filter("mov eax, 317; xor esi, esi; syscall; ret"));
    assert!(installs_filter("mov edi, 22; mov eax, 157; syscall; ret"));
}

#[test]
fn another_prctl_is_no_filter() {
    assert!(!installs_filter("mov edi, 15; mov eax, 157; syscall; ret"));
}

#[test]
fn the_number_alone_is_no_filter() {
    assert!(!installs_filter("mov eax, 317; ret; syscall"));
    assert!(!installs_filter("mov eax, 317; mov eax, 1; syscall; ret"));
}
