//! Runs through some of the standard library between two signals.

use std::collections::BTreeMap;
use std::hint::black_box;

const SIGUSR1: i32 = 10;

unsafe extern "C" {
    safe fn raise(signal: i32) -> i32;
}

#[inline(never)]
fn large() -> u8 {
    black_box(&mut std::mem::MaybeUninit::<[u8; 100_000]>::uninit());
    black_box(1)
}

fn main() {
    raise(SIGUSR1);
    let names = BTreeMap::from_iter((0..3).map(|number| (format!("{:.1}", f64::from(number) / 3.0), large())));
    println!("{names:?} {:?}", std::fs::metadata("/").is_ok());
    raise(SIGUSR1);
}
