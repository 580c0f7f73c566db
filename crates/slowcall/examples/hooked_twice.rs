//! A program that profiles and intercepts itself, with frames around it all. It prints the same under
//! `slowcall run -f check`, where its frames and the hooked calls form one tree.

use std::hint::black_box;
use std::sync::Arc;

use slowcall::hooks::{Describe, Entry, Error, Interceptor, Listener, Profiler, samplers::WallClock};

#[inline(never)]
extern "C-unwind" fn check(amount: u64) -> u64 {
    assert!(!amount.is_multiple_of(10), "round amount");
    amount * 3
}

struct AddOne;

impl Listener for AddOne {
    type Data = ();

    fn on_enter(&self, call: &mut Entry, (): &mut ()) {
        // SAFETY: `check` takes any number.
        unsafe { call.set_argument(0, call.argument(0) + 1) };
    }
}

fn main() -> Result<(), Error> {
    std::panic::set_hook(Box::new(|_| {}));
    let (profiler, interceptor) = (Profiler::new()?, Interceptor::new()?);
    profiler.instrument("hooked_twice::check", WallClock, Describe::template("{arg0:u64}")?)?;
    interceptor.attach(check as *const (), &Arc::new(AddOne))?;
    let sum: u64 = (0..1000)
        .map(|amount| {
            slowcall::frame!("order", "amount={amount}");
            std::panic::catch_unwind(|| black_box(check as extern "C-unwind" fn(u64) -> u64)(amount)).unwrap_or(0)
        })
        .sum();
    let (hooked, orders) = (&profiler.generate_report().functions[0], slowcall::global().paths()[0].calls);
    println!(
        "sum {sum}, calls {}, unwound {}, untimed {}, orders {orders}",
        hooked.calls, hooked.unwound, hooked.untimed
    );
    Ok(())
}
