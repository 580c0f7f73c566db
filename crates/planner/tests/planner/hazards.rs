//! One case for each thing that can go wrong at a function's start, with the patch it should get.

use slowcall_planner::Refusal;
use slowcall_protocol::plan::Plan;

use crate::fixture::Fixture;
use crate::machine::{Machine, State};
use crate::{disassembly, equivalence};

/// Filler is free only if a known function follows it.
const PADDING: &str = "label pad; .nops 8; function fence; ud2; end fence";

/// Plans `f` and compares the disassembly.
#[track_caller]
fn plans(source: &str, expected: &[&str]) -> (Fixture, Vec<u8>) {
    let fixture = Fixture::assemble(source);
    let plan = fixture.planner().plan(&[fixture.address("f")]).remove(0).unwrap();
    assert_eq!(disassembly::show(&fixture, &plan), expected);
    (fixture, plan)
}

/// Also checks that calls of `f` with 0 to 3 give what they did, and pass the thunk `passes` times in all.
#[track_caller]
fn runs(source: &str, passes: u64, expected: &[&str]) {
    let (fixture, plan) = plans(source, expected);
    equivalence::check(&fixture.image(), [&plan[..]].into_iter());
    let mut machine = Machine::new(&fixture);
    let run = |machine: &mut Machine| {
        [0, 1, 2, 3].map(|argument| {
            let mut state = State::default();
            (state.registers[State::RDI], state.registers[State::RCX]) = (argument, argument);
            machine.call(fixture.address("f"), &state)
        })
    };
    let bare = run(&mut machine);
    machine.reset();
    let hook = machine.hook(&plan);
    assert_eq!(run(&mut machine), bare);
    assert_eq!(machine.passes(hook), passes);
}

#[track_caller]
fn refuses(source: &str, expected: impl Fn(u64) -> Refusal) {
    let fixture = Fixture::assemble(source);
    let f = fixture.address("f");
    assert_eq!(fixture.planner().plan(&[f]), [Err(expected(f))]);
}

#[test]
fn endbr64_stays() {
    let source = "function f; endbr64; push rbx; mov rax, rdi; pop rbx; ret; end f";
    runs(source, 4, &["f+4: jmp thunk", "body: push rbx; mov rax, rdi; pop rbx; jmp f+9"]);
}

#[test]
fn rip_relative_operands_keep_their_targets() {
    let case = |instruction: &str| format!("function f; {instruction}; label next; ret; end f");
    runs(&case("mov rax, [rip + global]"), 4, &["f: jmp thunk", "body: mov rax, [global]; jmp next"]);
    let immediate = "body: cmp dword ptr [global], 0x1234567; jmp next";
    runs(&case("cmp dword ptr [rip + global], 0x1234567"), 4, &["f: jmp thunk", immediate]);
    let vex = "body: vpshufd ymm0, [global], 3; jmp next";
    plans(&case("vpshufd ymm0, [rip + global], 3"), &["f: jmp thunk", vex]);
    let evex = "body: vpternlogd zmm16, zmm1, [global], 7; jmp next";
    plans(&case("vpternlogd zmm16, zmm1, [rip + global], 7"), &["f: jmp thunk", evex]);
    refuses(&case("mov rax, [eip + global]"), |f| Refusal::Immovable { address: f });
}

#[test]
fn branches_are_widened() {
    let source = "function f; test edi, edi; jz zero; inc eax; ret; label zero; dec eax; ret; end f";
    runs(source, 4, &["f: jmp thunk", "body: test edi, edi; je zero; inc eax; jmp f+6"]);
    let source = "function f; jrcxz zero; inc rax; label zero; ret; end f";
    runs(source, 4, &["f: jmp thunk", "body: jrcxz body+4; jmp short body+9; jmp zero; inc rax; jmp zero"]);
    let source = "function f; xbegin abort; xend; label abort; ret; end f";
    plans(source, &["f: jmp thunk", "body: xbegin abort; jmp f+6"]);
}

#[test]
fn tail_jumps_need_no_way_back() {
    runs("function f; jmp [rip + got]; end f", 4, &["f: jmp thunk", "body: jmp qword ptr [got]"]);
    runs("function f; jmp leaf; end f", 4, &["f: jmp thunk", "body: jmp leaf"]);
}

#[test]
fn a_leading_call_keeps_its_return_address() {
    let body = "body: push rax; push qword ptr [body+12]; jmp leaf; .quad f+6";
    runs("function f; push rax; call leaf; pop rcx; ret; end f", 4, &["f: jmp thunk", body]);
    let body = "body: push qword ptr [body+12]; jmp qword ptr [got]; .quad f+6";
    runs("function f; call [rip + got]; ret; end f", 4, &["f: jmp thunk", body]);
    let body = "body: push rdi; push qword ptr [body+14]; jmp qword ptr [rsp+0x18]; .quad f+5";
    plans("function f; push rdi; call [rsp + 16]; pop rdi; ret; end f", &["f: jmp thunk", body]);
    let source = "function f; push rax; call rdi; pop rcx; ret; end f";
    refuses(source, |f| Refusal::ReturnsIntoPatch { address: f + 1 });
    let body = "body: push rax; push qword ptr [body+9]; jmp rdi; .quad f+3";
    plans(&format!("{source}; {PADDING}"), &["pad: jmp thunk", "f: jmp short pad", body]);
}

#[test]
fn calls_and_traps_stay_in_place_where_a_hop_allows() {
    let source = format!("function f; sub rsp, 8; call leaf; add rsp, 8; ret; end f; {PADDING}");
    runs(&source, 4, &["pad: jmp thunk", "f: jmp short pad", "body: sub rsp, 8; jmp f+4"]);
    for trap in ["syscall", "int 0x80", "ud2"] {
        let source = format!("function f; xor eax, eax; {trap}; ret; end f; {PADDING}");
        plans(&source, &["pad: jmp thunk", "f: jmp short pad", "body: xor eax, eax; jmp f+2"]);
    }
    let source = "function f; xor eax, eax; syscall; ret; end f";
    plans(source, &["f: jmp thunk", "body: xor eax, eax; syscall; ret"]);
}

#[test]
fn a_short_function_borrows_its_padding() {
    for filler in [".nops 4", ".fill 4, 1, 0xcc", ".fill 4, 1, 0"] {
        let source = format!("function f; ret; end f; {filler}; function g; ret; end g");
        runs(&source, 4, &["f: jmp thunk", "body: ret"]);
    }
    refuses(&format!("function f; ret; end f; function g; ret; end g; {PADDING}"), |_| Refusal::TooShort { len: 1 });
    let cramped = "function f; mov eax, edi; ret; end f; function g; lea rax, [rdi + 9]; ret; end g";
    refuses(cramped, |_| Refusal::TooShort { len: 3 });
    runs(&format!("{cramped}; {PADDING}"), 4, &["pad: jmp thunk", "f: jmp short pad", "body: mov eax, edi; jmp f+2"]);
}

#[test]
fn padding_that_is_in_use_is_not_free() {
    let cramped = "function f; mov eax, edi; ret; end f";
    for neighbours in [
        "function g; cmp edi, esi; end g; .nops 8; function h; ret; end h",
        "function g; call leaf; end g; .nops 8; function h; ret; end h",
        "function g; ret; end g; 1: .nops 8; function h; ret; end h; far_apart; function i; jmp 1b; end i",
        "function g; ret; end g; 1: .quad 0; function h; cmp dword ptr [rip + 1b], 0x1234; ret; end h",
        "function g; ret; end g; .nops 6; inc eax; ret; function h; ret; end h",
    ] {
        refuses(&format!("{cramped}; {neighbours}"), |_| Refusal::TooShort { len: 3 });
    }
}

#[test]
fn padding_inside_a_function_is_used_only_if_it_has_no_frame() {
    let case = |first: &str, last: &str| {
        let g = format!("function g; {first}; cld; jmp 1f; label pad; .nops 8; 1: {last}; ret; end g");
        format!("function f; mov eax, edi; ret; end f; {g}")
    };
    runs(&case("inc eax", "dec eax"), 4, &["pad: jmp thunk", "f: jmp short pad", "body: mov eax, edi; jmp f+2"]);
    for (first, last) in [("push rax", "pop rax"), ("xchg [rsp - 8], rbx", "nop"), ("inc eax", "jmp rax")] {
        refuses(&case(first, last), |_| Refusal::TooShort { len: 3 });
    }
}

#[test]
fn a_neighbour_may_enter_past_the_start() {
    let f = "function f; mov rax, rdi; label inner; add rax, 7; ret; end f";
    let near = format!("function g; lea rax, [rdi + 1]; jmp inner; end g; {PADDING}; {f}");
    runs(&near, 4, &["pad: jmp thunk", "f: jmp short pad", "body: mov rax, rdi; jmp inner"]);
    let far = format!("function g; jmp inner; end g; far_apart; {f}");
    runs(&far, 4, &["g: jmp body+3", "f: jmp thunk", "body: mov rax, rdi; add rax, 7; jmp inner+4"]);
    refuses(&format!("function g; jmp inner; end g; {f}"), |f| Refusal::BranchesIntoPatch { from: f - 2 });
}

#[test]
fn what_was_expected_changes_no_plan() {
    let f = "function f; mov rax, rdi; label inner; add rax, 7; ret; end f";
    let fixture =
        Fixture::assemble(&format!(".rept 5; far_apart; .endr; function g; jmp inner; end g; far_apart; {f}"));
    let entries = [fixture.address("f")];
    for expected in ["f", "leaf"] {
        let mut planner = fixture.planner();
        planner.expect(&[fixture.address(expected)]);
        assert_eq!(planner.plan(&entries), fixture.planner().plan(&entries), "with {expected} expected");
    }
}

#[test]
fn bytes_that_only_look_like_a_branch_are_ignored() {
    let source = "function g; .byte 0xb8, 0, 0, 0xeb, 3; ret; end g; function f; mov eax, edi; inc rax; ret; end f";
    runs(source, 4, &["f: jmp thunk", "body: mov eax, edi; inc rax; jmp f+5"]);
}

#[test]
fn bytes_that_do_not_decode_are_assumed_to_branch() {
    let source =
        "function g; .byte 0x06, 0x90, 0xb8, 0, 0, 0xeb, 3; ret; end g; function f; mov eax, edi; inc rax; ret; end f";
    refuses(source, |f| Refusal::EnteredIndirectly { address: f + 2 });
}

#[test]
fn a_loop_at_the_start_is_copied_whole() {
    let source = "function f; xor eax, eax; 1: add rax, rdi; dec rdi; jg 1b; label done; ret; end f";
    runs(source, 4, &["f: jmp thunk", "body: xor eax, eax; add rax, rdi; dec rdi; jg body+2; jmp done"]);
    for start in ["f", "1b"] {
        let source = format!("function f; endbr64; 1: add rax, rdi; dec rdi; jg {start}; label done; ret; end f");
        runs(&source, 4, &["f+4: jmp thunk", "body: add rax, rdi; dec rdi; jg body+0; jmp done"]);
    }
}

#[test]
fn a_loop_with_a_call_is_reaimed() {
    let case = |branch: &str| format!("function f; sub rdi, 1; nop; call leaf; label back; {branch} f; ret; end f");
    let body = "body: sub rdi, 1; nop; jmp f+5";
    runs(&case("{disp32} jg"), 4, &["back: jg body+0", "f: jmp thunk", body]);
    runs(&format!("{}; {PADDING}", case("jg")), 4, &["pad: jmp body+0", "back: jg short pad", "f: jmp thunk", body]);
    refuses(&case("jg"), |f| Refusal::BranchesIntoPatch { from: f + 10 });
}

#[test]
fn recursion_and_tail_calls_are_calls() {
    let source = "function f; sub rdi, 1; js 1f; call f; 1: ret; end f";
    runs(source, 1 + 2 + 3 + 4, &["f: jmp thunk", "body: sub rdi, 1; js f+11; jmp f+6"]);
    let source = "function g; jmp f; end g; far_apart; function f; sub rdi, 1; jns g; ret; end f";
    runs(source, 1 + 2 + 3 + 4, &["f: jmp thunk", "body: sub rdi, 1; jns g; jmp f+10"]);
}

#[test]
fn a_cold_part_loops_back_without_calling() {
    let source = "function cold; jz 1f; label back; jmp f; end cold; far_apart
                  function f; sub rdi, 1; jns cold; 1: ret; end f";
    runs(source, 4, &["back: jmp body+0", "f: jmp thunk", "body: sub rdi, 1; jns cold; jmp f+10"]);
}

#[test]
fn cases_and_labels_are_not_overwritten() {
    for (dispatch, table) in [
        ("lea rax, [rip + table]; jmp rax", ".long 1b - table, 2b - table"),
        ("lea rax, [rip + table]; lea rdx, [rip + 2f]; jmp rax", ".long 1b - 2b, 0"),
        ("jmp [table + 8 * rdi]", ".quad 1b, 2b"),
        ("jmp [rsi]", ".quad 1b"),
        ("lea rax, [rip + 1b]; jmp rax", ""),
        ("mov eax, offset 1b; jmp rax", ""),
    ] {
        let source = format!("function f; xor eax, eax; 1: inc rax; {dispatch}; 2: ret; end f; data; table: {table}");
        refuses(&source, |f| Refusal::EnteredIndirectly { address: f + 2 });
        let padded = format!("{source}; code; {PADDING}");
        plans(&padded, &["pad: jmp thunk", "f: jmp short pad", "body: xor eax, eax; jmp f+2"]);
    }
    refuses("function f; jmp rdi; inc eax; ret; end f", |f| Refusal::EnteredIndirectly { address: f + 2 });
}

#[test]
fn a_table_that_leads_to_the_start_is_a_loop_only_if_it_holds_labels() {
    let case = |table: &str| format!("function f; jmp [table + 8 * rdi]; 1: ret; end f; data; table: {table}");
    refuses(&case(".quad f, 1b"), |f| Refusal::EnteredIndirectly { address: f });
    let fixture = Fixture::assemble(&case(".quad f, leaf"));
    assert!(fixture.planner().plan(&[fixture.address("f")])[0].is_ok());
}

#[test]
fn a_function_with_no_extent_is_followed_to_its_end() {
    let source = "label f; add rax, rdi; dec rdi; jg f; ret; label g; jmp f";
    plans(source, &["f: jmp thunk", "body: add rax, rdi; dec rdi; jg body+0; jmp f+8"]);
    plans("label f; ret; .balign 16; label g; ret", &["f: jmp thunk", "body: ret"]);
}

#[test]
fn plans_keep_out_of_each_others_way() {
    let fixture = Fixture::assemble(&format!(
        "function f; mov eax, edi; ret; end f; function g; mov eax, esi; ret; end g
         function h; mov eax, 1; ret; end h; {PADDING}; far_apart
         function outer; add rax, 1; label inner; add rax, 2; ret; end outer"
    ));
    let [f, g, outer, inner] = ["f", "g", "outer", "inner"].map(|name| fixture.address(name));
    let mut planner = fixture.planner();
    assert!(planner.plan(&[g, outer]).iter().all(Result::is_ok));
    let refusals = [Refusal::TooShort { len: 3 }, Refusal::Overlaps { other: g }, Refusal::Overlaps { other: outer }];
    assert_eq!(planner.plan(&[f, g, inner]), refusals.map(Err));

    let together = fixture.planner().plan(&[outer, inner]);
    assert_eq!(together[0], Err(Refusal::EnteredIndirectly { address: inner }));
    assert!(together[1].is_ok());
}

#[test]
fn a_plan_says_how_to_treat_running_threads() {
    let fixture = Fixture::assemble(
        "function one; mov eax, 1; ret; end one
         function many; push rbx; jz 1f; mov rbx, rdi; 1: pop rbx; ret; end many",
    );
    let many = fixture.address("many");
    let plans = fixture.planner().plan(&[fixture.address("one"), many]);
    let plans: Vec<_> = plans.iter().map(|plan| Plan::parse(plan.as_ref().unwrap()).unwrap()).collect();
    assert!(plans[0].replaces_one_instruction() && !plans[1].replaces_one_instruction());
    let offsets = [many - 1, many, many + 1, many + 2, many + 3, many + 6].map(|at| plans[1].body_offset_of(at));
    assert_eq!(offsets, [None, Some(0), Some(1), None, Some(7), None]);
}

#[test]
fn a_resolver_names_its_choices() {
    let fixture = Fixture::assemble(
        "function a; ret; end a; function b; nop; ret; end b; function c; ret; end c
         function resolver; lea rax, [rip + a]; mov edx, offset c; lea rcx, [rip + global]; lea rsi, [rip + b + 1]
         call leaf; ret; end resolver",
    );
    let choices = fixture.planner().indirect_choices(fixture.address("resolver"));
    assert_eq!(choices, [fixture.address("a"), fixture.address("c")]);
}

#[test]
fn constants_among_code_are_no_system_call() {
    let makes = |source| Fixture::assemble(source).planner().makes_system_calls();
    assert!(makes("function f; syscall; ret; end f") && makes("mov eax, 11; syscall; test eax, eax; ret"));
    assert!(!makes("function f; mov eax, 0x050f; ret; end f") && !makes(".byte 0x0f, 0x05, 0x09, 0xe6, 0x92, 0x06"));
}
