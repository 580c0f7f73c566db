// A bounded channel fills up while its consumer pauses. The sender parks on a futex of its own, as in parking_lot.
include!("server.rs");
use std::sync::OnceLock;
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::Duration;

static AUDIT: OnceLock<SyncSender<bool>> = OnceLock::new();

#[inline(never)]
fn handle(path: &str) -> u64 {
    let answer = usual_work(path);
    AUDIT.get().unwrap().send(path.starts_with("/odd")).unwrap(); // CAUSE
    answer
}

fn audit(events: Receiver<bool>) {
    for must_flush in events {
        if must_flush {
            std::thread::sleep(Duration::from_millis(70)); // HOLDER
        }
    }
}

fn main() {
    let (sender, receiver) = sync_channel(16);
    AUDIT.set(sender).unwrap();
    std::thread::spawn(move || audit(receiver));
    serve();
}
