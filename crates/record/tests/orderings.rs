//! The recorder's own cells, under every order that loom allows their loads and stores to be seen in.
//!
//! x86-64 and an emulator both keep stores in order, so no other test would notice a missing barrier.

use loom::sync::Arc;
use loom::thread;

use crate::cell::{Half, Word, read_between_writes, with_sequence};

#[allow(dead_code, reason = "the models need only some of it")]
#[path = "../src/memory/cell.rs"]
mod cell;

mod clock {
    pub use slowcall_record::Ticks;
}

/// loom's atomics, with the constant constructors that they lack. A cell must be used once before it is shared.
mod atomic {
    use std::ops::Deref;
    use std::sync::OnceLock;

    pub use loom::sync::atomic::{Ordering, fence};

    macro_rules! made_at_first_use {
        ($name:ident, $value:ty) => {
            #[derive(Debug, Default)]
            pub struct $name($value, OnceLock<loom::sync::atomic::$name>);

            impl $name {
                pub const fn new(value: $value) -> Self {
                    Self(value, OnceLock::new())
                }
            }

            impl Deref for $name {
                type Target = loom::sync::atomic::$name;

                fn deref(&self) -> &Self::Target {
                    self.1.get_or_init(|| Self::Target::new(self.0))
                }
            }
        };
    }

    made_at_first_use!(AtomicU32, u32);
    made_at_first_use!(AtomicU64, u64);
}

#[derive(Default)]
struct Record {
    sequence: Word,
    link: Half,
    fields: [Word; 2],
}

impl Record {
    fn shared() -> Arc<Self> {
        let record = Self::default();
        assert_eq!((record.sequence.get(), record.link.get(), record.read()), (0, 0, [0, 0]));
        Arc::new(record)
    }

    fn read(&self) -> [u64; 2] {
        self.fields.each_ref().map(Word::get)
    }

    fn write(&self, value: u64) {
        self.fields.iter().for_each(|field| field.set(value));
    }
}

/// Runs the two at once, in every order, and then `check`. A reader must be the second: loom misses a race between a
/// load of the main thread's and a store that follows a load of another's.
fn race(first: fn(&Record), second: fn(&Record), check: fn(&Record)) {
    loom::model(move || {
        let record = Record::shared();
        let other = Arc::clone(&record);
        let thread = thread::spawn(move || second(&other));
        first(&record);
        thread.join().unwrap();
        check(&record);
    });
}

/// As for worst calls, groups and late calls.
#[test]
fn a_record_under_a_sequence_is_read_whole_or_not_at_all() {
    race(
        |record| with_sequence(&record.sequence, || record.write(7)),
        |record| {
            let copy = read_between_writes(&record.sequence, || record.read());
            assert!(matches!(copy, None | Some([0, 0] | [7, 7])), "{copy:?}");
        },
        |record| assert_eq!(read_between_writes(&record.sequence, || record.read()), Some([7, 7])),
    );
}

/// As for nodes, names and open calls.
#[test]
fn a_record_is_filled_once_its_link_is_seen() {
    race(
        |record| {
            record.write(7);
            record.link.add(1);
        },
        |record| assert!(record.link.get() == 0 || record.read() == [7, 7]),
        |record| assert_eq!(record.link.get(), 1),
    );
}

/// As for thread slots and the places of spans.
#[test]
fn a_place_passes_to_its_next_owner_with_all_that_was_written() {
    let own = |record: &Record| {
        if record.link.replace_if(0, 1) {
            record.fields[0].add(1);
            record.fields[1].add_shared(1);
            record.link.set(0);
        }
    };
    race(own, own, |record| assert!(matches!(record.read(), [1, 1] | [2, 2]), "{:?}", record.read()));
}
