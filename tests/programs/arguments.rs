// Arguments of many types, in the Rust ABI.
use std::hint::black_box;

#[derive(Clone, Copy)]
enum Mode {
    Lax,
    Strict,
}

#[inline(never)]
fn scalars(rows: u32, mode: Mode, dry: bool, ratio: f64, delta: i16) -> i32 {
    black_box(f64::from(rows) + f64::from(mode as u8) + f64::from(u8::from(dry)) + ratio + f64::from(delta)) as i32
}

#[inline(never)]
fn texts(path: &str, name: &String, items: &[u64], owned: String) -> bool {
    black_box((path, name, items, &owned)).0.is_empty()
}

fn main() {
    black_box(Mode::Lax);
    black_box(black_box(scalars as fn(u32, Mode, bool, f64, i16) -> i32)(90000, Mode::Strict, true, 0.25, -7));
    let name = "name".to_owned();
    black_box(black_box(texts as fn(&str, &String, &[u64], String) -> bool)(&"a.csv!"[..5], &name, &[1, 2, 3], "owned".to_owned()));
}
