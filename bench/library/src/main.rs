//! What the Rust library costs: frames beside their peers, listeners, and each sampler.
//!
//! Its argument is the ns that Frida's Interceptor adds to a call.

use std::hint::black_box;
use std::sync::Arc;
use std::time::{Duration, Instant};

use slowcall::hooks::{Describe, Interceptor, Listener, Profiler, samplers};

const CALLS: u32 = 100_000;

fn nanoseconds(work: impl Fn()) -> f64 {
    let round = |_| {
        let start = Instant::now();
        (0..CALLS).for_each(|_| work());
        let elapsed = start.elapsed();
        puffin::GlobalProfiler::lock().new_frame();
        elapsed.as_secs_f64() * 1e9 / f64::from(CALLS)
    };
    (0..3).map(round).fold(f64::INFINITY, f64::min)
}

/// The best of some tries, which are spread out to outlast a noisy spell. A core that slept would start slow.
fn quietest(measure: impl Fn() -> f64) -> f64 {
    let start = Instant::now();
    let at_its_time = |n| {
        while start.elapsed() < Duration::from_millis(200) * n {}
        measure()
    };
    (0..25).map(at_its_time).fold(f64::INFINITY, f64::min)
}

fn floor() -> f64 {
    // SAFETY: the instruction touches no memory.
    let two_reads = || _ = black_box(unsafe { std::arch::x86_64::_rdtsc() ^ std::arch::x86_64::_rdtsc() });
    quietest(|| nanoseconds(two_reads))
}

fn pair(name: &str, work: impl Fn() + Sync) {
    let on_two = || {
        std::thread::scope(|scope| {
            let threads = [(); 2].map(|()| scope.spawn(|| nanoseconds(&work)));
            threads.map(|thread| thread.join().unwrap()).iter().sum::<f64>() / 2.0
        })
    };
    let (one, two, floor) = (quietest(|| nanoseconds(&work)), quietest(on_two), floor());
    println!("| {name} | {one:.1} | {:.2} | {:.2} |", one / floor, two / floor);
}

fn resident_megabytes() -> f64 {
    let pages: f64 = std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse().unwrap();
    pages / 256.0
}

fn frame_memory() {
    // Tracy starts with the program, and its threads take memory for a while.
    std::thread::sleep(Duration::from_secs(2));
    println!("\n| Frames' added RSS, MB | After a hundredth | After all |\n|---|--:|--:|");
    let row = |name: &str, count: u32, work: &dyn Fn(u32)| {
        let before = resident_megabytes();
        let [early, late] =
            [0..count / 100, count / 100..count].map(|part| (part.for_each(work), resident_megabytes() - before).1);
        println!("| {name} | {early:.1} | {late:.1} |");
    };
    let frames = slowcall::FrameProfiler::new(64);
    row("100 million pairs", 100_000_000, &|_| drop(frames.frame("one")));
    row("A million names", 1_000_000, &|n| drop(frames.frame(n.to_string())));
    row("100,000 threads", 100_000, &|_| {
        let frames = frames.clone();
        std::thread::spawn(move || drop(frames.frame("one"))).join().unwrap();
    });
}

#[inline(never)]
extern "C" fn work(n: u64) -> u64 {
    n.wrapping_mul(0x9e37_79b9) + 100_000
}

struct Empty;

impl Listener for Empty {
    type Data = ();
}

fn hooks(frida: f64) -> Result<(), slowcall::hooks::Error> {
    let call = || quietest(|| nanoseconds(|| _ = black_box(black_box(work as extern "C" fn(u64) -> u64)(7))));
    let (bare, floor) = (call(), floor());
    let print =
        |name: &str, added: f64| println!("| {name} | {added:.0} | {:.2} | {:.2} |", added / floor, added / frida);
    let row = |name: &str| print(name, call() - bare);
    println!("\n| A call hooked by the library | Added ns | Floors | Of Frida's |\n|---|--:|--:|--:|");
    for name in
        ["wall", "cycles", "cpu", "user", "busy-cycles", "page-faults", "mallocs", "malloc-bytes", "calls:getpid@libc"]
    {
        let profiler = Profiler::new()?;
        profiler.instrument(work as *const (), samplers::named(name)?, Describe::default())?;
        row(&format!("Profiler, `{}`", name.replace("getpid@libc", "PATTERN")));
    }
    let interceptor = Interceptor::new()?;
    interceptor.attach(work as *const (), &Arc::new(Empty))?;
    row("A listener with empty callbacks");
    drop(interceptor);
    row("A hook that nothing uses any more");
    print("Frida's Interceptor, empty C callbacks", frida);
    Ok(())
}

fn main() -> Result<(), slowcall::hooks::Error> {
    let frida = std::env::args().nth(1).and_then(|text| text.parse().ok()).expect("bench/run gives Frida's cost");
    frame_memory();
    println!("\n| A frame pair in Rust | ns | Floors | On two threads |\n|---|--:|--:|--:|");
    let frame = || {
        slowcall::frame!("pair");
        black_box(());
    };
    pair("slowcall", frame);
    slowcall::global().set_sampling_only(true);
    pair("sampling-only", frame);
    slowcall::global().set_enabled(false);
    pair("switched off", frame);
    pair("coarse-prof", || {
        coarse_prof::profile!("pair");
    });
    puffin::set_scopes_on(true);
    pair("puffin", || {
        puffin::profile_scope!("pair");
    });
    let client = tracy_client::Client::start();
    pair("tracy-client", || drop(tracy_client::span!("pair")));
    drop(client);
    let collector = hotpath::HotpathGuardBuilder::new("bench").output_path("/dev/null").build();
    pair("hotpath", || hotpath::measure_block!("pair", black_box(())));
    drop(collector);
    hooks(frida)
}
