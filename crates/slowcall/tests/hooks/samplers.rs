//! The scenarios of Frida's samplers.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use slowcall::hooks::samplers::*;
use slowcall::hooks::{Describe, Profiler};

use crate::alone;

fn spin(milliseconds: u64) {
    let until = ThreadCpu.sample() + milliseconds * 1_000_000;
    while ThreadCpu.sample() < until {
        (0..100_000).for_each(|n| _ = black_box(n));
    }
}

fn cost(sampler: &impl Sampler, work: impl FnOnce()) -> u64 {
    let before = sampler.sample();
    work();
    sampler.sample() - before
}

#[test]
fn clocks_tell_sleep_from_work() {
    let sleep = || std::thread::sleep(Duration::from_millis(10));
    assert!(cost(&WallClock, sleep) >= 10_000_000 && cost(&Cycles, sleep) > 0);
    assert!(cost(&BusyCycles::new(), || spin(100)) > 10 * cost(&BusyCycles::new(), sleep));
    assert!(cost(&UserTime::default(), || spin(100)) > 0);
    assert!(cost(&PageFaults, || _ = black_box(black_box(vec![0u8; 64 << 20])[32 << 20])) > 0);
}

#[test]
fn user_time_finds_the_busy_one_of_ten_threads() {
    let (is_done, (sender, ids)) = (AtomicBool::new(false), mpsc::channel());
    std::thread::scope(|scope| {
        for index in 0..10 {
            let (sender, is_done) = (sender.clone(), &is_done);
            scope.spawn(move || {
                spin(if index == 6 { 300 } else { 0 });
                sender.send((index, unsafe { libc::gettid() } as u32)).unwrap();
                while !is_done.load(Ordering::Relaxed) {
                    std::thread::sleep(Duration::from_millis(20));
                }
            });
        }
        let all: Vec<_> = ids.iter().take(10).collect();
        let busiest = all.into_iter().max_by_key(|&(_, tid)| UserTime::of_thread(tid).sample());
        is_done.store(true, Ordering::Relaxed);
        assert_eq!(busiest.unwrap().0, 6);
    });
}

#[inline(never)]
extern "C" fn allocate() {
    unsafe {
        [libc::malloc(1), libc::calloc(2, 10), libc::realloc(std::ptr::null_mut(), 300)]
            .into_iter()
            .for_each(|block| libc::free(black_box(block)))
    };
}

#[inline(never)]
extern "C" fn idle() {
    black_box(77);
}

#[test]
fn allocations_are_counted_for_each_thread() {
    let (_alone, count, bytes) = (alone(), Arc::new(MallocCount::new().unwrap()), MallocBytes::new().unwrap());
    assert_eq!((cost(&count, || allocate()), cost(&bytes, || allocate())), (3, 321));
    let on_other = std::thread::scope(|scope| {
        scope.spawn(|| cost(&count, || unsafe { libc::free(black_box(libc::malloc(1))) })).join()
    });
    assert!(on_other.unwrap() == 1 && count.total() >= 4);
    let profiler = Profiler::new().unwrap();
    profiler
        .instrument(allocate as *const (), count, Describe::at_entry(|_| "its own allocations do not count".into()))
        .unwrap();
    allocate();
    let function = &profiler.generate_report().functions[0];
    assert_eq!((function.max, function.sampler.as_str()), (3, "mallocs"));
    assert_eq!(function.worst[0].description, "its own allocations do not count");
}

#[test]
fn call_counters_are_independent() {
    let _alone = alone();
    let [first, second] = [idle, allocate].map(|function| CallCount::new([function as *const ()]).unwrap());
    idle();
    assert_eq!((first.sample(), second.sample()), (1, 0));
    second.add(idle as *const ()).unwrap();
    idle();
    idle();
    assert_eq!((first.sample(), second.sample()), (3, 2));
}

#[test]
fn busy_cycles_say_where_they_come_from() {
    let (_alone, profiler, sampler) = (alone(), Profiler::new().unwrap(), BusyCycles::new());
    profiler.instrument(idle as *const (), sampler, Describe::default()).unwrap();
    idle();
    let function = &profiler.generate_report().functions[0];
    assert_eq!(
        (function.unit.as_str(), function.sampler_note.contains("CPU time")),
        ("cycles", !sampler.uses_hardware_counter())
    );
}

#[test]
fn an_allocation_that_the_allocator_passes_on_counts_once() {
    let _alone = alone();
    let count = MallocCount::new().unwrap();
    let weakly_aligned = || unsafe {
        let mut block = std::ptr::null_mut();
        libc::posix_memalign(black_box(&raw mut block), 16, 100);
        libc::free(black_box(block));
        libc::free(black_box(libc::memalign(16, 100)));
    };
    assert_eq!(cost(&count, weakly_aligned), 2);
}

#[inline(never)]
extern "C" fn call_idle(times: u32) {
    (0..times).for_each(|_| black_box(idle as extern "C" fn())());
}

/// Runs `work` with [`call_idle`] profiled, and gives its calls, their total cost and the highest.
fn figures_of_call_idle(sampler: impl Sampler, work: impl FnOnce()) -> (u64, u64, u64) {
    let profiler = Profiler::new().unwrap();
    profiler.instrument(call_idle as *const (), sampler, Describe::default()).unwrap();
    work();
    let function = &profiler.generate_report().functions[0];
    (function.calls, function.total, function.max)
}

#[test]
fn a_profiler_reads_each_thread_s_own_count() {
    let _alone = alone();
    let on_three_threads = || {
        std::thread::scope(|scope| {
            for times in 1..=3 {
                scope.spawn(move || (0..1000).for_each(|_| call_idle(black_box(times))));
            }
        })
    };
    assert_eq!(figures_of_call_idle(CallCount::new([idle as *const ()]).unwrap(), on_three_threads), (3000, 6000, 3));
}

#[test]
fn a_profiler_reads_its_own_count_among_several() {
    let _alone = alone();
    let _other = CallCount::new([allocate as *const ()]).unwrap();
    let count = CallCount::new([idle as *const ()]).unwrap();
    assert_eq!(figures_of_call_idle(count, || (0..10).for_each(|_| call_idle(black_box(2)))), (10, 20, 2));
}

#[test]
fn a_count_starts_at_zero_after_an_earlier_one() {
    let _alone = alone();
    for _ in 0..2 {
        let count = CallCount::new([idle as *const ()]).unwrap();
        call_idle(black_box(5));
        assert_eq!(count.sample(), 5);
    }
}

#[test]
fn the_cycles_of_calls_lie_within_those_around_them() {
    let _alone = alone();
    let mut around = 0;
    let work = || around = cost(&Cycles, || (0..100).for_each(|_| call_idle(black_box(1000))));
    let (calls, total, _) = figures_of_call_idle(Cycles, work);
    assert_eq!(calls, 100);
    assert!((100..=around).contains(&total), "{total} of {around}");
}
