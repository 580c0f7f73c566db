//! `work` has an inlined copy of a generic method.

use std::hint::black_box;

struct Store<T>(T);

impl<T: Copy + std::ops::Mul<Output = T>> Store<T> {
    fn compact(&self) -> T {
        black_box(self.0 * self.0)
    }
}

#[unsafe(no_mangle)]
#[inline(never)]
fn work(amount: u64) -> u64 {
    Store(amount).compact() + 1
}

fn main() {
    black_box(work(black_box(3)));
}
