//! Every function of Debian's libraries is relocated to equivalent code, or refused with a reason.

use slowcall_planner::{Image, Planner};
use slowcall_symbols::{EntryKind, Module};

use crate::equivalence;

#[test]
fn libc_and_libstdcxx_are_relocated_or_refused() {
    for path in ["/lib/aarch64-linux-gnu/libc.so.6", "/usr/lib/aarch64-linux-gnu/libstdc++.so.6"] {
        let module = Module::open(path).unwrap();
        let starts = module.function_ranges().iter().map(|function| function.start);
        let entries: Vec<_> = starts.filter(|&start| module.entry_kind(start) != EntryKind::NotCalled).collect();
        let segments = module.segments().iter().map(|segment| (segment.address, segment.bytes)).collect();
        let image = Image { segments, code: module.code_ranges(), functions: module.function_ranges() };
        let plans = Planner::new(image.clone()).plan(&entries);
        plans.iter().flatten().for_each(|plan| equivalence::check(&image, plan));

        let refusals: Vec<_> = plans.iter().filter_map(|plan| plan.as_ref().err()).collect();
        println!("{path}: {} entries, and these refused: {refusals:x?}", entries.len());
        assert!(entries.len() > 2000);
        assert!(refusals.len() * 50 <= entries.len());
    }
}
