//! From the samples inside a call to its cause. Unless a test says otherwise, the call took 100 ms and the median is
//! 10 µs.

use crate::examples::{MS, blocked, call, locked, other, profile, runnable, running};
use crate::model::{Child, InFlight, InsideStack, Lock, Os, Profile, Relation, WorstCall};

fn down_to_other(milliseconds: u64, stack: InsideStack) -> InsideStack {
    InsideStack { waited: milliseconds * MS, ..stack }
}

fn cause_beside(median: u64, call: WorstCall) -> String {
    let mut profile = profile(median, vec![call]);
    profile.explain();
    profile.functions[0].worst[0].cause().unwrap_or_default().to_owned()
}

fn cause(call: WorstCall) -> String {
    cause_beside(10_000, call)
}

#[test]
fn the_innermost_own_line_is_named_with_the_leaf_beside_it() {
    let stacks = vec![running(96, "equals std::find<int*> count:10 handle:30 main:50")];
    assert_eq!(cause(call(stacks)), "96.0 ms running in count (shop.c:10), mostly in std::find > equals");
}

#[test]
fn two_causes_are_given_with_their_times() {
    let stacks = vec![running(72, "a:1 handle:30"), running(24, "b:2 handle:31")];
    assert_eq!(cause(call(stacks)), "72.0 ms running in a (shop.c:1). Also 24.0 ms running in b (shop.c:2)");
}

#[test]
fn time_that_is_spread_over_callees_goes_to_the_line_that_called_them() {
    let stacks = ["a:1", "b:2", "c:3", "d:4"].map(|leaf| running(24, &format!("{leaf} parse:9 handle:30"))).to_vec();
    assert_eq!(cause(call(stacks)), "96.0 ms running in parse (shop.c:9), partly in a, b and c");
}

#[test]
fn a_callee_with_its_share_comes_before_its_caller() {
    let mut stacks = ["a:1", "b:2", "c:3"].map(|leaf| running(17, &format!("{leaf} parse:9"))).to_vec();
    stacks.push(running(45, "scan:5 parse:9"));
    assert!(cause(call(stacks)).contains("45.0 ms running in scan (shop.c:5)"));
}

#[test]
fn time_that_is_spread_over_lines_goes_to_their_function() {
    let stacks = vec![running(34, "f:1 handle:30"), running(32, "f:2 handle:30"), running(30, "f:3 handle:30")];
    assert_eq!(cause(call(stacks)), "96.0 ms running in f (shop.c:1, shop.c:2, shop.c:3)");
}

#[test]
fn a_function_without_lines_comes_with_its_callers() {
    let stacks = vec![blocked(99, "epoll_wait", "", "epoll_wait WaitLatch: 0x40: ProcSleep: handle: main:")];
    assert_eq!(cause(call(stacks)), "99.0 ms waiting in ProcSleep > WaitLatch, blocked in epoll_wait");
}

#[test]
fn a_function_without_a_name_is_its_module_and_offset() {
    let stacks = vec![running(99, "memcpy 0x11a0: 0x1200: main: __libc_start_main")];
    assert_eq!(cause(call(stacks)), "99.0 ms running in shop+0x11a0, mostly in memcpy");
}

#[test]
fn a_cause_with_under_half_of_the_delay_is_not_given_as_the_whole() {
    let expected = "under half of the delay is traced: 30.0 ms running in a (shop.c:1)";
    assert_eq!(cause(call(vec![running(30, "a:1")])), expected);
}

#[test]
fn work_that_a_usual_call_could_do_is_not_blamed() {
    assert_eq!(cause_beside(40 * MS, call(vec![running(45, "usual_work:1")])), "");
}

#[test]
fn a_preemption_does_not_blame_the_code_that_it_struck() {
    let stacks = vec![running(1, "usual_work:1"), runnable(97)];
    assert_eq!(cause(call(stacks)), "97.0 ms preempted, waiting for a CPU");
}

#[test]
fn work_comes_before_the_preemptions_that_it_invites() {
    let stacks = vec![running(30, "a:1"), runnable(68)];
    assert_eq!(cause(call(stacks)), "30.0 ms running in a (shop.c:1). Also 68.0 ms preempted, waiting for a CPU");
}

#[test]
fn a_blocked_call_names_its_peer() {
    let stacks = vec![blocked(99, "read", "10.0.0.1:5432", "read handle:19")];
    assert_eq!(cause(call(stacks)), "99.0 ms waiting in handle (shop.c:19), blocked in read on 10.0.0.1:5432");
}

#[test]
fn a_lock_names_its_holder_and_what_that_did() {
    let waited_for = other(Relation::Owner, 99, vec![running(97, "std::sort compact:88")]);
    let call = WorstCall { waited_for, ..call(vec![down_to_other(99, locked(99, Lock::Mutex, "lock put:41"))]) };
    let holder = "held by \"compactor\" (thread 7), which was running in compact (shop.c:88), mostly in std::sort";
    assert_eq!(cause(call), format!("99.0 ms waiting for a mutex in put (shop.c:41), {holder}"));
}

#[test]
fn a_thread_that_accounts_for_little_of_a_wait_is_not_named() {
    let waited_for = other(Relation::Owner, 10, vec![running(10, "compact:88")]);
    let call = WorstCall { waited_for, ..call(vec![down_to_other(10, locked(99, Lock::Mutex, "put:41"))]) };
    assert_eq!(cause(call), "99.0 ms waiting for a mutex in put (shop.c:41)");
}

#[test]
fn a_waker_that_was_hardly_seen_is_named_without_a_place() {
    let waited_for = other(Relation::Waker, 99, vec![running(2, "produce:88")]);
    let call = WorstCall { waited_for, ..call(vec![down_to_other(99, locked(99, Lock::Condvar, "take:41"))]) };
    assert!(cause(call).ends_with("woken by \"compactor\" (thread 7)"));
}

#[test]
fn a_call_in_flight_says_where_it_is_stuck() {
    let mut profile = Profile::default();
    let stuck = Some(blocked(500, "read", "", "read handle:19"));
    profile.in_flight.push(InFlight { path: vec!["handle".to_owned()], stuck, ..InFlight::default() });
    profile.explain();
    assert_eq!(profile.in_flight[0].why, "waiting in handle (shop.c:19), blocked in read");
}

#[test]
fn callees_that_share_the_time_are_named_past_those_without_names() {
    let stacks = vec![running(50, "sort 0x20 run:7"), running(30, "spill 0x20 run:7"), running(8, "scan 0x20 run:7")];
    let expected = "88.0 ms running in run (shop.c:7), mostly in unnamed code of shop, partly in sort and spill";
    assert_eq!(cause(call(stacks)), expected);
}

#[test]
fn a_hooked_library_is_blamed_before_callers_without_lines() {
    let mut stack = running(99, "memcpy scan handle evaluate: main:");
    stack.frames[1..3].iter_mut().for_each(|frame| frame.module = "libstore.so".to_owned());
    let mut profile = profile(10_000, vec![call(vec![stack])]);
    profile.functions[0].module = "libstore.so".to_owned();
    profile.explain();
    assert_eq!(profile.functions[0].worst[0].cause(), Some("99.0 ms running in scan, mostly in memcpy"));
}

#[test]
fn a_hooked_library_that_was_loaded_through_a_link_is_blamed_too() {
    let mut stack = running(99, "memcpy scan handle evaluate: main:");
    stack.frames[1..3].iter_mut().for_each(|frame| frame.module = "libstore.so.1.4".to_owned());
    let mut profile = profile(10_000, vec![call(vec![stack])]);
    profile.functions[0].module = "libstore.so.1".to_owned();
    profile.explain();
    assert_eq!(profile.functions[0].worst[0].cause(), Some("99.0 ms running in scan, mostly in memcpy"));
}

#[test]
fn a_holder_with_part_of_a_wait_is_given_that_part() {
    let waited_for = other(Relation::Owner, 55, Vec::new());
    let call = WorstCall { waited_for, ..call(vec![down_to_other(55, locked(99, Lock::Mutex, "put:41"))]) };
    assert!(cause(call).ends_with("at least 55.0 ms of that held by \"compactor\" (thread 7)"));
}

#[test]
fn a_waker_that_waited_for_a_mutex_too_is_not_said_to_hold_it() {
    let waited_for = other(Relation::Waker, 99, vec![locked(98, Lock::Mutex, "get:50")]);
    let call = WorstCall { waited_for, ..call(vec![down_to_other(99, locked(99, Lock::Mutex, "put:41"))]) };
    assert!(cause(call).contains("woken by"));
}

#[test]
fn time_in_the_kernel_comes_before_the_preemptions_that_it_invites() {
    let mut call = call(vec![runnable(68)]);
    call.inside.as_mut().unwrap().in_kernel = 30 * MS;
    assert_eq!(cause(call), "30.0 ms running in the kernel. Also 68.0 ms preempted, waiting for a CPU");
}

#[test]
fn the_caller_of_an_own_hooked_function_is_not_blamed() {
    let stacks = vec![blocked(99, "nanosleep", "", "usleep handle: main:8")];
    assert_eq!(cause(call(stacks)), "99.0 ms sleeping in handle, blocked in nanosleep");
}

#[test]
fn a_library_whose_callers_are_cut_off_says_so() {
    let stacks = vec![InsideStack { cut: true, ..running(99, "search search") }];
    assert_eq!(cause(call(stacks)), "99.0 ms running in search, under callers that could not be unwound");
}

#[test]
fn a_second_cause_at_the_same_line_does_not_name_it_again() {
    let stacks = vec![running(70, "a:1"), InsideStack { page_faults: true, ..running(28, "a:1") }];
    assert_eq!(cause(call(stacks)), "70.0 ms running in a (shop.c:1). Also 28.0 ms taking page faults there");
}

#[test]
fn a_second_cause_does_not_repeat_the_callers_of_the_first() {
    let stacks = vec![running(60, "x: c: b: a: handle:"), blocked(38, "read", "", "y: c: b: a: handle:")];
    assert_eq!(cause(call(stacks)), "60.0 ms running in a > b > c > x. Also 38.0 ms waiting in c > y, blocked in read");
}

#[test]
fn a_librarys_functions_are_named_as_source_code_calls_them() {
    let mostly_in = |frames| cause(call(vec![running(99, frames)])).split_once("mostly in ").unwrap().1.to_owned();
    assert_eq!(mostly_in("__memcpy_avx_unaligned_erms std::__cxx11::stol a:1"), "std::stol > memcpy");
    assert_eq!(mostly_in("std::__find_if<int*> std::find<int*> a:1"), "std::find");
}

fn with_callee(calls: u64, stacks: Vec<InsideStack>) -> WorstCall {
    let child = Child { name: "parse".to_owned(), calls, total: 99 * MS, usual_calls: 1.0, ..Child::default() };
    WorstCall { children: vec![child], ..call(stacks) }
}

#[test]
fn a_callee_that_the_samples_name_is_not_named_again() {
    assert_eq!(cause(with_callee(1, vec![running(99, "parse:1")])), "99.0 ms running in parse (shop.c:1)");
}

#[test]
fn a_callee_that_was_called_unusually_often_is_the_second_sentence() {
    let expected = "99.0 ms running in parse (shop.c:1). The call spent 99.0 ms in parse (500 calls, usually 1)";
    assert_eq!(cause(with_callee(500, vec![running(99, "parse:1")])), expected);
}

#[test]
fn a_preemption_is_told_once() {
    let os = Some(Os { involuntary_switches: 1, ..Os::default() });
    assert_eq!(cause(WorstCall { os, ..call(vec![runnable(40)]) }), "100 ms of it off CPU, preempted once");
}
