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
