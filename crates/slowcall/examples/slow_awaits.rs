//! Async functions, of which one call waits long at a nested one. Run it by itself, or under `slowcall run`.

use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

/// Stands in for a runtime's timer.
async fn sleep(milliseconds: u64) {
    let until = Instant::now() + Duration::from_millis(milliseconds);
    std::future::poll_fn(|_| if Instant::now() < until { Poll::Pending } else { Poll::Ready(()) }).await;
}

#[slowcall::profile(name = "query")]
async fn query(order: u32) {
    sleep(if order == 17 { 300 } else { 1 }).await;
}

#[slowcall::profile(name = "load")]
async fn load(order: u32) {
    query(order).await;
}

#[slowcall::profile(name = "handle", describe = "order={order}")]
async fn handle(order: u32) {
    sleep(1).await;
    load(order).await;
}

fn main() {
    for order in 0..50 {
        let mut task = Box::pin(handle(order));
        while task.as_mut().poll(&mut Context::from_waker(Waker::noop())).is_pending() {
            std::thread::sleep(Duration::from_millis(1));
        }
    }
    println!("{}", slowcall::global().snapshot());
}
