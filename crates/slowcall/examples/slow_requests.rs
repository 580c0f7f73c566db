//! Frames under the command: `slowcall run -- slow_requests` names the callers and the cause of each slow request.
//!
//! One request computes for long and one sleeps. With an argument, the last one hangs. It starts on Enter.

use std::hint::black_box;
use std::time::Duration;

#[inline(never)]
fn crunch() {
    for step in 0..200_000_000u64 {
        black_box(step);
    }
}

#[inline(never)]
fn doze() {
    std::thread::sleep(Duration::from_millis(100));
    black_box(());
}

#[inline(never)]
fn hang() {
    println!("hanging");
    loop {
        std::thread::park();
    }
}

#[inline(never)]
fn handle(id: u32, hangs: bool) {
    {
        slowcall::frame!("request");
        match id {
            100 => crunch(),
            200 => doze(),
            299 if hangs => hang(),
            _ => {}
        }
    }
    // Otherwise the frame's end is a tail call, and its stack starts at `serve`.
    black_box(());
}

#[slowcall::profile]
#[inline(never)]
fn serve(hangs: bool) {
    for id in 0..300 {
        handle(id, hangs);
    }
}

fn main() -> std::io::Result<()> {
    println!("ready");
    std::io::stdin().read_line(&mut String::new())?;
    serve(std::env::args().len() > 1);
    Ok(())
}
