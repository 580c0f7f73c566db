//! Random modules are run bare and hooked. Nothing may differ, and each thunk must see exactly the true calls.

use std::cell::Cell;
use std::fmt::Write;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::equivalence;
use crate::fixture::Fixture;
use crate::machine::{Machine, State};

const FUNCTIONS: usize = 12;

/// Short sequences that leave the stack as they found it. None writes r15, which is the fuel that ends loops.
const STRAIGHT: &[&str] = &[
    "nop",
    "stc",
    "cdq",
    "xchg eax, edx",
    "mov eax, edi",
    "adc eax, esi",
    "test edi, edi",
    "cmp rsi, rdx",
    "sbb rbx, rbp",
    "lea r8, [rdi + rsi + 9]",
    "movabs r9, 0x1122334455667788",
    "push rbx; pop r10",
    "push rbp; mov ebp, esi; pop r12",
    "mov [rsp - 8], rdi",
    "add r13, [rsp - 8]",
    "mov rax, [rip + global]",
    "lea rsi, [rip + global + 3]",
    "cmp byte ptr [rip + global], 0x67",
    "add word ptr [rip + global], 0x1234",
    "imul edx, [rip + global + 8], 0x12345",
    "lock xor qword ptr [rip + global + 8], 0x55aa55",
    "push [rip + global]; pop r14",
    "pshufd xmm0, [rip + global], 0x1b",
    "call leaf",
    "push rax; call leaf; pop rdx",
    "call [rip + got]",
    "push [rip + got]; call [rsp]; pop rdx",
    "call 1f; 1: pop rdx",
    "jz leaf",
    "jz 1f; ret; 1:",
    "jnc 1f; ret; .nops 7; 1:",
    "jz 1f; lock; 1: inc dword ptr [rip + global]",
];
const BRANCHES: &[&str] = &["jz", "jnz", "jc", "jl", "jo", "jp", "jmp", "{disp32} js", "{disp32} jmp"];
const SHORT_ONLY_BRANCHES: &[&str] = &["jrcxz", "jecxz", "loop", "loope", "loopne"];

#[derive(Clone, Debug)]
enum Step {
    Straight(&'static str),
    Forward(&'static str, Index),
    SkipShort(&'static str, &'static str),
    Back { to: Index, near: bool },
    BackToEntry { near: bool },
    BackThroughTable(Index),
    BackThroughLabel(Index),
    Recurse,
    Call(Index),
    IntoNeighbour(&'static str, Index, Index),
    Bulk(usize),
}

#[derive(Clone, Debug)]
enum Ending {
    Plain(&'static str),
    TailCall(Index),
    FallThrough,
}

#[derive(Clone, Debug)]
struct Function {
    endbr64: bool,
    steps: Vec<Step>,
    ending: Ending,
    padding: (&'static str, usize),
}

fn function() -> impl Strategy<Value = Function> {
    let index = any::<Index>;
    let step = prop_oneof![
        16 => select(STRAIGHT).prop_map(Step::Straight),
        6 => select(&STRAIGHT[..9]).prop_map(Step::Straight),
        4 => (select(BRANCHES), index()).prop_map(|(branch, to)| Step::Forward(branch, to)),
        2 => (select(SHORT_ONLY_BRANCHES), select(&STRAIGHT[..9])).prop_map(|(a, b)| Step::SkipShort(a, b)),
        3 => (index(), any::<bool>()).prop_map(|(to, near)| Step::Back { to, near }),
        2 => any::<bool>().prop_map(|near| Step::BackToEntry { near }),
        1 => index().prop_map(Step::BackThroughTable),
        1 => index().prop_map(Step::BackThroughLabel),
        1 => Just(Step::Recurse),
        1 => index().prop_map(Step::Call),
        3 => (select(BRANCHES), index(), index()).prop_map(|(branch, a, b)| Step::IntoNeighbour(branch, a, b)),
        1 => (1..300usize).prop_map(Step::Bulk),
    ];
    let ending = prop_oneof![
        5 => select(&["ret", "ret", "rep ret", "jmp leaf", "jmp [rip + got]"][..]).prop_map(Ending::Plain),
        1 => index().prop_map(Ending::TailCall),
        1 => Just(Ending::FallThrough),
    ];
    let padding = (select(&["0x90", "0xcc", "0", "nops"][..]), prop_oneof![Just(0), 0..16usize]);
    (prop::bool::weighted(0.2), prop::collection::vec(step, 0..7), ending, padding)
        .prop_map(|(endbr64, steps, ending, padding)| Function { endbr64, steps, ending, padding })
}

/// Every call of a function is counted by its caller. Control passes only to later functions, or burns fuel.
fn source(functions: &[Function]) -> String {
    let mut out = String::from(
        ".macro count n; xchg rax, [rip + calls\\n]; lea rax, [rax + 1]; xchg rax, [rip + calls\\n]; .endm\n",
    );
    for (n, function) in functions.iter().enumerate() {
        let later = |pick: &Index| n + 1 + pick.index(functions.len() - n);
        let steps = function.steps.len();
        writeln!(out, "data; calls{n}: .quad 0; symbol calls{n}, calls{n}, calls{n}; function f{n}").unwrap();
        out += if function.endbr64 { "endbr64\n" } else { "" };
        for (i, step) in function.steps.iter().enumerate() {
            let back = |near: &bool| if *near { "dec r15; {disp32} jg" } else { "dec r15; jg" };
            let text = match step {
                Step::Straight(text) => (*text).to_owned(),
                Step::Forward(branch, to) => format!("{branch} .L{n}_{}", i + 1 + to.index(steps - i)),
                Step::SkipShort(branch, skipped) => format!("{branch} 1f; {skipped}; 1:"),
                Step::Back { to, near } => format!("{} .L{n}_{}", back(near), to.index(i + 1)),
                Step::BackToEntry { near } => format!("{} f{n}", back(near)),
                Step::BackThroughTable(to) => format!(
                    "data; .balign 8, 0; 2: .long .L{n}_{} - 2b, 1f - 2b, 0x7fffffff, 0; code
                     lea rax, [rip + 2b]; movsxd rdx, dword ptr [rax]; add rdx, rax; dec r15; jle 1f; jmp rdx; 1:",
                    to.index(i + 1)
                ),
                Step::BackThroughLabel(to) => {
                    format!("lea rdx, [rip + .L{n}_{}]; dec r15; jle 1f; jmp rdx; 1:", 1 + to.index(i + 1))
                }
                Step::Recurse => format!("dec r15; jle 1f; call f{n}; count {n}; 1:"),
                Step::Call(callee) => format!("call f{0}; count {0}", later(callee)),
                Step::IntoNeighbour(branch, neighbour, to) => match functions.get(later(neighbour)) {
                    Some(Function { steps, .. }) if !steps.is_empty() => {
                        format!("{branch} .L{}_{}", later(neighbour), 1 + to.index(steps.len()))
                    }
                    _ => format!("{branch} leaf"),
                },
                Step::Bulk(len) => format!(".fill {len}, 1, 0xf5"),
            };
            writeln!(out, ".L{n}_{i}: {text}").unwrap();
        }
        let ending = match &function.ending {
            Ending::Plain(text) => (*text).to_owned(),
            Ending::TailCall(callee) => format!("count {0}; jmp f{0}", later(callee)),
            Ending::FallThrough => format!("count {}", n + 1),
        };
        let padding = match (function.padding, &function.ending) {
            (("nops", len), _) | ((_, len), Ending::FallThrough) => format!(".nops {len}"),
            ((byte, len), _) => format!(".fill {len}, 1, {byte}"),
        };
        writeln!(out, ".L{n}_{steps}: {ending}; end f{n}; {padding}").unwrap();
    }
    let last = functions.len();
    writeln!(out, "data; calls{last}: .quad 0; code; function f{last}; ret; end f{last}").unwrap();
    out
}

fn state() -> impl Strategy<Value = State> {
    // Not `prop_oneof!`: each of its trees holds a whole test runner, and arrays of those overflow the stack.
    let value = any::<(bool, u64)>().prop_map(|(small, value)| if small { value % 3 } else { value });
    (prop::array::uniform15(value), any::<u64>(), 0..3u64, 0..6u64).prop_map(|(mut registers, flags, count, fuel)| {
        (registers[State::RCX], registers[State::R15]) = (count, fuel);
        State { registers, flags, ..State::default() }
    })
}

#[test]
fn hooked_code_does_the_same_and_counts_only_calls() {
    let config =
        Config { max_shrink_iters: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let order = Just((0..FUNCTIONS).collect::<Vec<_>>()).prop_shuffle();
    let inputs = (prop::collection::vec(function(), FUNCTIONS), order, 0..FUNCTIONS, prop::array::uniform6(state()));
    let (hooked, refused) = (Cell::new(0), Cell::new(0));
    let outcome = TestRunner::new(config).run(&inputs, |(functions, order, split, states)| {
        let source = source(&functions);
        let fixture = Fixture::assemble(&source);
        let entries: Vec<u64> = order.iter().map(|n| fixture.address(&format!("f{n}"))).collect();
        let mut planner = fixture.planner();
        let plans = [planner.plan(&entries[..split]), planner.plan(&entries[split..])].concat();
        let plans: Vec<_> = order.iter().zip(plans).filter_map(|(n, plan)| Some((n, plan.ok()?))).collect();
        hooked.set(hooked.get() + plans.len());
        refused.set(refused.get() + FUNCTIONS - plans.len());
        equivalence::check(&fixture.image(), plans.iter().map(|plan| &plan.1[..]));

        let mut machine = Machine::new(&fixture);
        let run = |machine: &mut Machine| {
            let calls = entries.iter().flat_map(|&entry| states.iter().map(move |state| (entry, state)));
            (calls.map(|(entry, state)| machine.call(entry, state)).collect::<Vec<_>>(), machine.data())
        };
        let bare = run(&mut machine);
        // Plans must hold alone as well as together.
        for applied in [&plans[..], &plans[plans.len() / 2..]] {
            machine.reset();
            let hooks: Vec<_> = applied.iter().map(|(n, plan)| (n, machine.hook(plan))).collect();
            prop_assert!(run(&mut machine) == bare, "the hooks changed the outcome of\n{source}");
            for (n, hook) in hooks {
                let calls = states.len() as u64 + machine.variable(&format!("calls{n}"));
                prop_assert_eq!(machine.passes(hook), calls, "f{} was miscounted in\n{}", n, source);
            }
        }
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
    println!("{} hooked, {} refused", hooked.get(), refused.get());
    assert!(hooked.get() > 5 * refused.get(), "too few functions were hooked for the test to mean much");
}
