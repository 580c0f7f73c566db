//! Hooks come and go while other threads run the function.

use std::hint::black_box;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use slowcall::hooks::{Describe, Interceptor, Profiler};

use crate::alone;
use crate::interceptor::listener;

#[inline(never)]
extern "C" fn mix<const SALT: u64>(n: u64) -> u64 {
    n.wrapping_mul(0x9e37_79b9) ^ SALT
}

/// Runs `work` while four threads call the functions and check their results.
fn under_load(functions: &[(extern "C" fn(u64) -> u64, u64)], work: impl FnOnce()) {
    let is_done = AtomicBool::new(false);
    let call = || {
        for n in (0u64..).take_while(|_| !is_done.load(Ordering::Relaxed)) {
            functions
                .iter()
                .for_each(|&(function, salt)| assert_eq!(black_box(function)(n), n.wrapping_mul(0x9e37_79b9) ^ salt));
            // On few cores, a detach would otherwise wait a whole time slice for each thread.
            if n % 16 == 0 {
                std::thread::yield_now();
            }
        }
    };
    std::thread::scope(|scope| {
        (0..4).for_each(|_| drop(scope.spawn(call)));
        let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(work));
        is_done.store(true, Ordering::Relaxed);
        outcome.unwrap();
    });
}

fn mappings() -> usize {
    std::fs::read_to_string("/proc/self/maps")
        .unwrap()
        .lines()
        .filter(|line| line.contains("xp ") || line.contains("memfd"))
        .count()
}

#[test]
fn ten_thousand_rounds_of_attach_and_detach() {
    static SEEN: AtomicU64 = AtomicU64::new(0);
    let (_alone, interceptor) = (alone(), Interceptor::new().unwrap());
    let checker = listener(
        |call, data| *data = call.argument(0),
        |call, data| {
            assert_eq!(call.value(), data.wrapping_mul(0x9e37_79b9) ^ 1);
            SEEN.fetch_add(1, Ordering::Relaxed);
        },
    );
    under_load(&[(mix::<1>, 1)], || {
        let mut after_first = None;
        for _ in 0..10_000 {
            interceptor.attach(mix::<1> as *const (), &checker).unwrap();
            interceptor.detach(&checker);
            after_first.get_or_insert_with(mappings);
        }
        assert_eq!(Some(mappings()), after_first);
    });
    assert_eq!((interceptor.faults(), Arc::strong_count(&checker)), (0, 1), "every attachment was freed");
    assert!(SEEN.load(Ordering::Relaxed) > 0);
}

#[test]
fn running_functions_are_patched_and_profilers_dropped_with_calls_in_flight() {
    macro_rules! salted {
        ($($salt:literal)*) => { [$((mix::<$salt> as extern "C" fn(u64) -> u64, $salt)),*] };
    }
    let (_alone, functions) = (alone(), salted!(2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21));
    under_load(&functions, || {
        for &(function, _) in functions.iter().cycle().take(300) {
            let (profiler, captured) = (Profiler::new().unwrap(), Arc::new(()));
            let held = Arc::clone(&captured);
            profiler
                .instrument(function as *const (), move || Arc::strong_count(&held) as u64, Describe::default())
                .unwrap();
            while profiler.generate_report().functions[0].calls < 10 {}
            assert_eq!(profiler.generate_report().functions[0].untimed, 0);
            drop(profiler);
            assert_eq!(Arc::strong_count(&captured), 1);
        }
    });
}
