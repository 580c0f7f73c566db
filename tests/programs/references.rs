// References to values, records and collections.
use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::hint::black_box;

struct Id(u32);

struct Request {
    id: Id,
    url: String,
    parent: Option<u8>,
    notes: RefCell<String>,
    rows: Vec<u64>,
}

#[inline(never)]
fn take_records(request: &Request, pair: &mut (i8, bool), count: &&u16) {
    black_box((request, pair, count));
}

#[inline(never)]
fn take_collections(hashed: &HashMap<u8, u8>, ordered: &BTreeMap<u8, u8>, queue: &VecDeque<u8>) {
    black_box((hashed, ordered, queue));
}

fn main() {
    let notes = RefCell::new("changing".to_owned());
    let request = Request { id: Id(7), url: "/orders".to_owned(), parent: Some(1), notes, rows: vec![1, 2] };
    black_box(take_records as fn(&Request, &mut (i8, bool), &&u16))(&request, &mut (-1, true), &&9);
    black_box((request.id.0, request.url, request.parent, request.notes, request.rows));
    let (hashed, ordered) = (HashMap::from([(1, 1)]), BTreeMap::from([(1, 1), (2, 2)]));
    black_box(take_collections as fn(&HashMap<u8, u8>, &BTreeMap<u8, u8>, &VecDeque<u8>))(&hashed, &ordered, &[1, 2, 3].into());
}
