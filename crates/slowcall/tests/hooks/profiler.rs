//! The 21 scenarios of Frida's Profiler, by their numbers, and the weaknesses of its design.

use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use slowcall::hooks::samplers::WallClock;
use slowcall::hooks::{Describe, Error, Profiler};

use crate::alone;
use crate::machine::lone_ret;

static NOW: AtomicU64 = AtomicU64::new(0);

fn fake() -> u64 {
    NOW.load(Ordering::Relaxed)
}

macro_rules! functions {
    ($($name:ident($($parameter:ident: $kind:ty),*) $cost:expr => $rest:expr;)*) => {$(
        #[unsafe(no_mangle)]
        #[inline(never)]
        extern "C-unwind" fn $name($($parameter: $kind),*) {
            NOW.fetch_add($cost, Ordering::Relaxed);
            $rest;
        }
    )*};
}

functions! {
    sleepy() 1000 => {};
    simple_1() 1 => {};
    simple_2() 2 => {};
    simple_3() 3 => {};
    simple_cdecl_42() 42 => {};
    simple_stdcall_48() 48 => {};
    simple_stdcall_50() 50 => {};
    b_dynamic(n: u64) n => {};
    a_dynamic() 0 => for n in [1, 3, 2] { b_dynamic(n) };
    example_a() 2 => (example_c(), example_b());
    example_b() 3 => {};
    example_c() 4 => {};
    example_d() 7 => example_c();
    example_e() 3 => example_f();
    example_f() 4 => example_g();
    example_g() 5 => {};
    example_cyclic_a(flag: bool) 1 => if flag { example_cyclic_b(false) };
    example_cyclic_b(flag: bool) 2 => example_cyclic_a(flag);
    worst_case_info(_text: *const c_char, n: u64) n => {};
    recursive(n: u64) 1 => if n > 0 { recursive(n - 1) };
    deep_f(n: u64) 0 => if n > 1 { deep_f(n - 1); deep_g(n - 1) };
    deep_g(n: u64) 0 => if n == 1 { deep_f(1) };
    sleeper(n: u64) 0 => std::thread::sleep(Duration::from_micros(n));
    thrower(n: u64) n => if n % 2 == 1 { std::panic::resume_unwind(Box::new(())) };
}

fn profiling(glob: &str) -> Profiler {
    let profiler = Profiler::new().unwrap();
    assert!(profiler.instrument_matching(glob, fake, |_| true).unwrap().iter().all(Result::is_ok));
    profiler
}

/// Each thread's chains, as `name(calls,total,worst)>child...`.
fn chains(profiler: &Profiler) -> Vec<String> {
    let chain = |line: &str| {
        let fields: Vec<_> = line.split('"').collect();
        match line.trim_start().split([' ', '>']).next().unwrap() {
            "<thread" => "|".into(),
            "<node" => format!(
                "{}{}({},{},",
                if line.starts_with("    <") { " " } else { ">" },
                fields[1].replace("example_", ""),
                fields[3],
                fields[5]
            ),
            "<worst-case" => format!("{})", fields[1]),
            _ => String::new(),
        }
    };
    profiler
        .generate_report()
        .to_xml()
        .lines()
        .map(chain)
        .collect::<String>()
        .split('|')
        .skip(1)
        .map(|thread| thread.trim().to_owned())
        .collect()
}

fn node(name: &str, [calls, total, worst]: [u64; 3], child: &str) -> String {
    let child: String = child.lines().map(|line| format!("  {line}\n")).collect();
    format!(
        "    <node name=\"{name}\" total-calls=\"{calls}\" total-duration=\"{total}\">\n      <worst-case duration=\"{worst}\" />\n{child}    </node>\n"
    )
}

fn xml(threads: &[String]) -> String {
    format!(
        "<profile-report>\n{}</profile-report>",
        threads.iter().map(|roots| format!("  <thread>\n{roots}  </thread>\n")).collect::<String>()
    )
}

fn on_thread(function: extern "C-unwind" fn()) {
    std::thread::spawn(move || function()).join().unwrap();
}

#[test]
fn errors_1_and_2() {
    let (_alone, profiler) = (alone(), Profiler::new().unwrap());
    let instrument = |address: *const ()| profiler.instrument(address, fake, Describe::default());
    let (data, unmapped) = (&raw const NOW, 0x1000 as *const ());
    for address in [lone_ret(), std::ptr::null(), unmapped, data.cast(), (sleepy as *const ()).wrapping_byte_add(1)] {
        assert!(matches!(instrument(address), Err(Error::CannotHook { .. })), "{address:?}");
    }
    instrument(sleepy as _).unwrap();
    assert!(matches!(instrument(sleepy as _), Err(Error::AlreadyInstrumented(name)) if name == "sleepy"));
    assert!(matches!(profiler.instrument("sleepy", fake, Describe::default()), Err(Error::AlreadyInstrumented(_))));
    assert!(
        matches!(profiler.instrument("sleepyy", fake, Describe::default()), Err(Error::NotFound(text)) if text.contains("mean sleepy"))
    );
}

#[test]
fn totals_3_to_5() {
    let (_alone, profiler) = (alone(), profiling("sleepy"));
    for (threads, total) in [(0, 0), (1, 1000), (1, 2000)] {
        assert_eq!(
            (profiler.number_of_threads(), profiler.total_duration_of(0, sleepy as *const ())),
            (threads, total)
        );
        sleepy();
    }
    profiler.instrument_matching("simple_*", fake, |name| name != "simple_stdcall_50").unwrap();
    simple_cdecl_42();
    simple_stdcall_48();
    simple_stdcall_50();
    assert_eq!(
        ["simple_cdecl_42", "simple_stdcall_48", "simple_stdcall_50"].map(|name| profiler.total_duration_of(0, name)),
        [42, 48, 0]
    );
}

#[test]
fn recursion_6_7_and_10() {
    let (_alone, profiler) = (alone(), profiling("deep_?"));
    profiler.instrument("::recursive", fake, Describe::at_entry(|call| call.argument(0).to_string())).unwrap();
    deep_f(3);
    recursive(2);
    let figures: Vec<_> =
        profiler.generate_report().functions.iter().map(|function| (function.calls, function.total)).collect();
    assert_eq!(figures, [(4, 0), (2, 0), (3, 3)]);
    assert_eq!(profiler.worst_case_info_of(0, "::recursive"), "2");
}

#[test]
fn worst_cases_8_9_and_19() {
    let (_alone, profiler) = (alone(), profiling("?_dynamic"));
    assert_eq!(profiler.worst_case_duration_of(0, "b_dynamic"), 0);
    a_dynamic();
    assert_eq!(profiler.worst_case_duration_of(0, "b_dynamic"), 3);

    let profiler = Profiler::new().unwrap();
    let text =
        Describe::at_entry(|call| unsafe { CStr::from_ptr(call.argument(0) as _) }.to_string_lossy().into_owned());
    profiler.instrument("worst_case_info", fake, text).unwrap();
    assert_eq!(profiler.worst_case_info_of(0, "worst_case_info"), "");
    for (text, n) in [(c"early", 1), (c"mid", 3), (c"late", 2)] {
        worst_case_info(text.as_ptr(), n);
    }
    assert_eq!(profiler.worst_case_info_of(0, "worst_case_info"), "mid");
    assert_eq!(
        profiler.generate_report().to_xml(),
        "<profile-report>\n  <thread>\n    <node name=\"worst_case_info\" total-calls=\"3\" total-duration=\"6\">\n      \
         <worst-case duration=\"3\">mid</worst-case>\n    </node>\n  </thread>\n</profile-report>"
    );
}

#[test]
fn chains_11_to_14() {
    let _alone = alone();
    let after = |run: fn()| {
        let profiler = profiling("example_*");
        run();
        chains(&profiler)
    };
    assert_eq!(after(|| example_a()), ["a(1,9,9)>c(1,4,4)"]);
    assert_eq!(after(|| (example_a(), example_d()).1), ["d(1,11,11)>c(2,8,4) a(1,9,9)>c(2,8,4)"]);
    assert_eq!(after(|| example_e()), ["e(1,12,12)>f(1,9,9)>g(1,5,5)"]);
    assert_eq!(after(|| example_cyclic_a(true)), ["cyclic_a(2,4,4)>cyclic_b(1,3,3)"]);
}

#[test]
fn xml_15_to_18_and_20() {
    let _alone = alone();
    let after = |glob: &str, run: fn()| {
        let profiler = profiling(glob);
        run();
        profiler.generate_report().to_xml()
    };
    let (c, [a, b]) = (node("example_c", [1, 4, 4], ""), ["example_cyclic_a", "example_cyclic_b"]);
    assert_eq!(after("example_*", || example_a()), xml(&[node("example_a", [1, 9, 9], &c)]));
    assert_eq!(after("example_*", || example_cyclic_a(true)), xml(&[node(a, [2, 4, 4], &node(b, [1, 3, 3], ""))]));
    assert_eq!(
        after("example_*", || (example_cyclic_a(true), example_cyclic_b(false)).1),
        xml(&[node(b, [2, 6, 3], &node(a, [3, 5, 4], "")) + &node(a, [3, 5, 4], &node(b, [2, 6, 3], ""))])
    );
    assert_eq!(
        after("example_*", || (example_a(), on_thread(example_d)).1),
        xml(&[node("example_d", [1, 11, 11], &c), node("example_a", [1, 9, 9], &c)])
    );
    assert_eq!(
        after("simple_?", || (simple_1(), on_thread(simple_2), on_thread(simple_3)).2),
        xml(&[3, 2, 1].map(|n| node(&format!("simple_{n}"), [1, n, n], "")))
    );
}

#[test]
fn wall_clock_21_with_a_description_in_two_steps() {
    let (_alone, profiler) = (alone(), Profiler::new().unwrap());
    let describe = Describe::two_step(
        |call| call.argument(0),
        |n, call| format!("n={n} {}", call.cost > n as u64 * 900 && call.returned.is_some()),
    );
    profiler.instrument("sleeper", WallClock, describe).unwrap();
    profiler.instrument_matching("example_[efg]", WallClock, |_| true).unwrap();
    [7, 533_700, 42].into_iter().for_each(|n| sleeper(n));
    example_e();
    assert_eq!(profiler.worst_case_info_of(0, "sleeper"), "n=533700 true");
    assert!(
        chains(&profiler)[0]
            .split(' ')
            .next()
            .is_some_and(|root| root.starts_with("sleeper(3,") && !root.contains('>'))
    );
}

#[test]
fn a_thousand_threads_at_once() {
    let (_alone, profiler, all_alive) = (alone(), profiling("simple_1"), std::sync::Barrier::new(1000));
    std::thread::scope(|scope| (0..1000).for_each(|_| drop(scope.spawn(|| (simple_1(), all_alive.wait())))));
    let function = &profiler.generate_report().functions[0];
    assert_eq!((profiler.number_of_threads(), function.calls, function.untimed), (1000, 1000, 0));
}

#[test]
fn timing_goes_on_after_an_exception_in_each_of_two_profilers() {
    let (_alone, profilers) = (alone(), [profiling("thrower"), profiling("thrower")]);
    (1..=4).for_each(|n| assert_eq!(std::panic::catch_unwind(|| thrower(n)).is_err(), n % 2 == 1));
    for profile in profilers.iter().map(Profiler::generate_report) {
        let function = &profile.functions[0];
        assert_eq!((function.total, function.unwound, function.untimed, profile.paths.len()), (10, 2, 0, 1));
    }
}

#[test]
fn a_live_report_never_tears_a_cost_from_its_description() {
    let (_alone, profiler) = (alone(), Profiler::new().unwrap());
    profiler.instrument("b_dynamic", fake, Describe::at_entry(|call| call.argument(0).to_string().repeat(20))).unwrap();
    // The calls go on until enough reports have been taken beside them.
    let live_reports = AtomicU64::new(0);
    let mut torn = Vec::new();
    std::thread::scope(|scope| {
        let goes_on = |&n: &u64| n < 300_000 || live_reports.load(Ordering::Relaxed) < 20;
        let caller = scope.spawn(move || (1..).take_while(goes_on).for_each(|n| b_dynamic(n)));
        while !caller.is_finished() {
            let worst = profiler.generate_report().functions.remove(0).worst;
            live_reports.fetch_add((!worst.is_empty()).into(), Ordering::Relaxed);
            torn.extend(worst.into_iter().filter(|call| call.description != call.cost.to_string().repeat(20)));
        }
    });
    assert!(torn.is_empty(), "{:?}", torn[0]);
}

#[test]
fn failing_callbacks_are_counted_and_the_call_completes() {
    let (_alone, profiler) = (alone(), Profiler::new().unwrap());
    profiler.instrument("simple_1", || u64::MAX - fake(), Describe::default()).unwrap();
    profiler.instrument("simple_2", || -> u64 { panic!("sampler") }, Describe::default()).unwrap();
    profiler.instrument("simple_3", fake, Describe::at_entry(|_| panic!("description"))).unwrap();
    let before = fake();
    simple_1();
    simple_2();
    simple_3();
    let profile = profiler.generate_report();
    let reasons: Vec<Vec<_>> =
        profile.functions.iter().map(|function| function.untimed_reasons.keys().collect()).collect();
    assert_eq!(reasons, [vec!["sampler_went_backwards"], vec!["callback_failed"], vec![]]);
    assert_eq!((fake() - before, profile.functions[2].max), (6, 3));
    assert!(profile.notes[0].contains("panicked 2 times"));
}
