// A request happens to hold the last reference to an old index, and frees all of it.
include!("server.rs");
use std::collections::BTreeMap;
use std::sync::Mutex;

static RETIRED: Mutex<Vec<BTreeMap<u64, String>>> = Mutex::new(Vec::new());

#[inline(never)]
fn handle(path: &str) -> u64 {
    if path.starts_with("/odd") {
        let index = RETIRED.lock().unwrap().pop();
        drop(index); // CAUSE
    }
    usual_work(path)
}

fn main() {
    let index = || (0..1_000_000u64).map(|key| (key.wrapping_mul(0x9e37_79b9_7f4a_7c15), key.to_string())).collect();
    *RETIRED.lock().unwrap() = vec![index(), index()];
    serve();
}
