//! One thread sleeps while it holds a mutex, and the main one waits for that.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

static COUNT: Mutex<u64> = Mutex::new(0);
static IS_HELD: AtomicBool = AtomicBool::new(false);

#[inline(never)]
fn hold() {
    let mut count = COUNT.lock().unwrap();
    IS_HELD.store(true, Ordering::Release);
    std::thread::sleep(Duration::from_secs(60));
    *count += 1;
}

#[inline(never)]
fn wait() -> u64 {
    *COUNT.lock().unwrap()
}

fn main() {
    std::thread::spawn(hold);
    while !IS_HELD.load(Ordering::Acquire) {
        std::thread::yield_now();
    }
    println!("{}", wait());
}
