//! Any file is a module or an error, and a module answers every question without a panic, a hang or a huge allocation.
//!
//! An input is a module, and optionally `SEPARATOR` and a companion: its debug file, split DWARF or `dwz` supplement.
#![no_main]

use std::alloc::{GlobalAlloc, Layout, System};
use std::fs;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use slowcall_symbols::{Module, Pattern, Program, UnwindRegisters};

/// `seeds/elf` writes the same.
const SEPARATOR: &[u8] = b"--companion--";
const COMPANIONS: [&str; 4] = ["seed.debug", "seed.dwo", "seed.dwp", "seed.sup"];
const LARGEST_ALLOCATION: usize = 256 << 20;
const MOST_ADDRESSES: usize = 24;

/// libFuzzer's own limit on allocations works only under a sanitizer.
struct Limited;

// SAFETY: every request that is served at all is passed to the system's allocator unchanged.
unsafe impl GlobalAlloc for Limited {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        require_modest(layout);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        require_modest(layout);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the block came from the system's allocator.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn require_modest(layout: Layout) {
    if layout.size() > LARGEST_ALLOCATION {
        eprintln!("an allocation of {} bytes", layout.size());
        std::process::abort();
    }
}

#[global_allocator]
static ALLOCATOR: Limited = Limited;

/// Where inputs are written. The companion's names are links to one file.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let folder = std::env::current_exe().unwrap().with_file_name(format!("elf-scratch/{}", std::process::id()));
    fs::remove_dir_all(&folder).ok();
    fs::create_dir_all(&folder).unwrap();
    for name in COMPANIONS {
        std::os::unix::fs::symlink("companion", folder.join(name)).unwrap();
    }
    folder
});

libfuzzer_sys::fuzz_target!(init: tolerate_gimli_s_overflow(), |input: &[u8]| {
    let (module, companion) = match memchr::memmem::find(input, SEPARATOR) {
        Some(at) => (&input[..at], &input[at + SEPARATOR.len()..]),
        None => (input, &[][..]),
    };
    let path = FOLDER.join("seed");
    replace(&path, module);
    replace(&FOLDER.join("companion"), companion);
    Program::inspect(&path).ok();
    let Ok(module) = Module::open(&path) else { return };
    let module = Box::into_raw(Box::new(module));
    // SAFETY: the module is freed only below, and `question` keeps nothing that borrows from it.
    let borrowed = unsafe { &*module };
    // Every panic but the tolerated one aborts before it unwinds.
    panic::catch_unwind(AssertUnwindSafe(|| question(borrowed))).ok();
    // SAFETY: the pointer came from a box, and is not used again.
    drop(unsafe { Box::from_raw(module) });
});

// Moving bytes breaks every offset after them, so nearly all mutations stay within a window and keep the length.
libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    const WINDOW: usize = 48;
    if size <= WINDOW || size > max_size || seed.is_multiple_of(16) {
        return libfuzzer_sys::fuzzer_mutate(data, size, max_size);
    }
    let start = (seed / 16) as usize % (size - WINDOW);
    libfuzzer_sys::fuzzer_mutate(&mut data[start..start + WINDOW], WINDOW, WINDOW);
    size
});

/// gimli's `skip_attributes` adds to a length from the file without a check. In the released build the sum wraps, and
/// is then checked against the data's bounds. That code is generic, so its overflow checks can't be turned off without
/// slowcall's own.
fn tolerate_gimli_s_overflow() {
    let abort = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map_or("", |location| location.file());
        let is_in_gimli = file.contains("/gimli-") && file.ends_with("/read/unit.rs");
        if !is_in_gimli || panic.payload_as_str() != Some("attempt to add with overflow") {
            abort(panic);
        }
    }));
}

/// Truncating a file in place makes some file systems write it to disk.
fn replace(path: &Path, bytes: &[u8]) {
    fs::remove_file(path).ok();
    fs::write(path, bytes).unwrap();
}

fn question(module: &'static Module) {
    let patterns: Vec<Pattern> = ["*@seed", "price", "0x1040@seed"].map(|text| text.parse().unwrap()).into();
    let functions = module.select(&patterns, &[]);
    module.inlined(&patterns, &[]);
    module.near_names(&"prise".parse().unwrap(), 4);
    module.variable("sink").ok();
    module.raw_functions(&["main"]);
    module.exported(&["price"]);
    module.find_code(b"\x0f\x05", 0);
    module.address_of_code_at(0x1000);
    module.has_text_relocations();
    module.is_go();
    module.debug_info_size();
    module.debug_file_problem();
    module.debug_info_problem();

    let entries = functions.iter().flat_map(|function| &function.entries).map(|entry| entry.address);
    let starts = module.function_ranges().iter().map(|range| range.start);
    let addresses: Vec<u64> = entries.take(MOST_ADDRESSES).chain(starts.take(MOST_ADDRESSES)).collect();
    module.functions_at(&addresses);
    for &address in &addresses {
        let registers = UnwindRegisters { return_address: address, stack_pointer: 0x7000, frame_pointer: Some(0x7100) };
        module.unwind(address.wrapping_add(8), registers, Some);
        module.entry_kind(address);
        module.steady_depth(address, 7);
        module.symbol_at(address);
        module.call_target(address);
    }
    if let Some(mut info) = module.debug_info() {
        info.signatures(&addresses);
        for &address in &addresses {
            info.frames(address.wrapping_add(8));
        }
    }
}
