//! Finds what attaching uses of a process's C library and loader.

use std::ffi::CStr;
use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result};
use slowcall_control::{GlibcLibrary, Image, Loaded};

use crate::arch::Locks;
use crate::arch::code::errno_slot;

/// `SIGSETXID`. `setuid` and its kin wait until every thread has handled it, and hold a lock that `dlopen` needs.
pub const ID_CHANGE_SIGNAL: i32 = 33;

/// A `pthread_mutex_t`, in words of 32 bits.
type Mutex = [u32; size_of::<libc::pthread_mutex_t>() / size_of::<u32>()];
const MUTEX_LEN: u64 = size_of::<Mutex>() as u64;

/// What the work on a thread is going to enter.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// The agent alone.
    Agent,
    /// The agent, which will read the loader's list of modules.
    ModuleList,
    /// The loader, and through that the allocator.
    Loader,
}

/// Addresses in the process.
pub struct Libc {
    /// The offset of `errno` from the thread pointer.
    pub errno_offset: u64,
    /// That of the pointer to what `dlerror` will report. Before glibc 2.34, `open_library` leaves that alone.
    pub dlerror_offset: Option<u64>,
    pub make_file: u64,
    pub make_socket: u64,
    pub close: u64,
    pub open_library: u64,
    /// The `malloc` and `free` that the loader uses, if it is certain which those are.
    pub allocator: Option<[u64; 2]>,
    /// The locks for loading, for the list of modules and, from glibc 2.35, for TLS. Without libpthread, older
    /// releases have no functions to take them, and no second thread.
    loader_locks: Locks,
}

impl Libc {
    pub fn find(modules: &Image, memory: &File) -> Result<Self> {
        let missing = "its C library can't be read, or is not glibc 2.27 or later; if that was upgraded since it started, run as root";
        Self::look(modules, memory).context(missing)
    }

    fn look(modules: &Image, memory: &File) -> Option<Self> {
        let named = |library: GlibcLibrary| modules.0.iter().find(|loaded| library.is(&loaded.object.module));
        let libc = named(GlibcLibrary::C)?;
        let threads = named(GlibcLibrary::Threads).filter(|_| function(libc, &["pthread_mutex_trylock"]).is_none());
        let threads = threads.unwrap_or(libc);
        let loader = modules.0.iter().find(|loaded| loaded.object.module.is_loader())?;
        let (first, count) = find_loader_locks(loader, memory)?;
        let errno_offset = errno_offset(libc, memory)?;
        Some(Self {
            errno_offset,
            dlerror_offset: dlerror_offset(libc, errno_offset),
            make_file: function(libc, &["memfd_create"])?,
            make_socket: function(libc, &["socket"])?,
            // Unlike `close`, it is no cancellation point.
            close: function(libc, &["__close_nocancel", "close"])?,
            open_library: function(libc, &["dlopen", "__libc_dlopen_mode"])?,
            allocator: allocator(modules),
            loader_locks: Locks {
                first,
                count,
                try_lock: function(threads, &["pthread_mutex_trylock"]).unwrap_or(0),
                unlock: function(threads, &["pthread_mutex_unlock"]).unwrap_or(0),
            },
        })
    }

    fn needed_locks(&self, need: Need) -> Locks {
        match need {
            Need::Loader => self.loader_locks,
            Need::ModuleList => Locks { first: self.loader_locks.first + MUTEX_LEN, count: 1, ..self.loader_locks },
            Need::Agent => Locks::default(),
        }
    }

    /// The locks that a borrowed thread must take.
    pub fn locks_for(&self, need: Need) -> Locks {
        if self.loader_locks.try_lock == 0 { Locks::default() } else { self.needed_locks(need) }
    }

    /// The threads that hold the needed locks, by their ids in the process's own namespace. Zero is an unknown one.
    pub fn lock_holders(&self, need: Need, memory: &File) -> Vec<u32> {
        let Locks { first, count, .. } = self.needed_locks(need);
        let words = read_halves(memory, first, count * MUTEX_LEN).unwrap_or_default();
        let holder = |&[state, depth, owner, ..]: &Mutex| (state != 0 || depth != 0).then_some(owner);
        words.as_chunks().0.iter().filter_map(holder).collect()
    }
}

/// The address of the first of these functions that the module exports.
fn function(loaded: &Loaded, names: &[&str]) -> Option<u64> {
    Some(loaded.bias + loaded.object.module.exported(names).into_iter().min()?.1)
}

/// The program's own come first. Among libraries the order is not known here.
fn allocator(modules: &Image) -> Option<[u64; 2]> {
    let both = |loaded: &Loaded| Some([function(loaded, &["malloc"])?, function(loaded, &["free"])?]);
    if let Some(own) = modules.0.first().and_then(both) {
        return Some(own);
    }
    let mut libraries = modules.0.iter().filter(|loaded| loaded.object.has_allocator()).filter_map(both);
    libraries.next().filter(|_| libraries.next().is_none())
}

fn errno_offset(libc: &Loaded, memory: &File) -> Option<u64> {
    let module = &libc.object.module;
    let entry = function(libc, &["__errno_location"])? - libc.bias;
    // From the file, since the function may be hooked.
    let slot = errno_slot(libc.bias + entry, module.bytes_from(entry)?)?;
    let mut offset = [0; 8];
    memory.read_exact_at(&mut offset, slot).ok()?;
    Some(u64::from_le_bytes(offset))
}

/// Both variables are in the C library's block of TLS, so they are as far apart as their symbols.
fn dlerror_offset(libc: &Loaded, errno_offset: u64) -> Option<u64> {
    let block = errno_offset.wrapping_sub(offset_in_tls(libc, c"errno")?);
    Some(block.wrapping_add(offset_in_tls(libc, c"__libc_dlerror_result")?))
}

/// The offset of an exported thread-local variable in its module's block.
fn offset_in_tls(loaded: &Loaded, name: &CStr) -> Option<u64> {
    let (_, symbols) = loaded.object.module.section(".dynsym")?;
    let (_, names) = loaded.object.module.section(".dynstr")?;
    symbols.chunks_exact(size_of::<libc::Elf64_Sym>()).find_map(|bytes| {
        // SAFETY: there are just enough bytes, and the structure has only integers.
        let symbol = unsafe { bytes.as_ptr().cast::<libc::Elf64_Sym>().read_unaligned() };
        names.get(symbol.st_name as usize..)?.starts_with(name.to_bytes_with_nul()).then_some(symbol.st_value)
    })
}

fn read_halves(memory: &File, address: u64, len: u64) -> Option<Vec<u32>> {
    let mut bytes = vec![0; len as usize];
    memory.read_exact_at(&mut bytes, address).ok()?;
    Some(bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect())
}

/// The address and number of the loader's locks.
fn find_loader_locks(loader: &Loaded, memory: &File) -> Option<(u64, u64)> {
    let state = loader.object.module.variable("_rtld_global").ok()??;
    let start = loader.bias + state.address;
    let (index, count) = row_of_mutexes(&read_halves(memory, start, state.size)?)?;
    Some((start + (index * size_of::<u32>()) as u64, count as u64))
}

/// The layout of the loader's state is private, but its locks are the only recursive mutexes that lie side by side.
fn row_of_mutexes(words: &[u32]) -> Option<(usize, usize)> {
    const RECURSIVE: u32 = libc::PTHREAD_MUTEX_RECURSIVE as u32;
    let is_recursive = |mutex: &&Mutex| matches!(mutex, [0..=2, _, _, _, RECURSIVE, 0, 0, 0, 0, 0, ..]);
    let row_at = |index: usize| words[index..].as_chunks().0.iter().take(3).take_while(is_recursive).count();
    (0..words.len()).step_by(2).map(|index| (index, row_at(index))).find(|&(_, count)| count >= 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mutex(start: [u32; 5]) -> Mutex {
        std::array::from_fn(|index| start.get(index).copied().unwrap_or(0))
    }

    #[test]
    fn a_lone_mutex_and_a_count_of_one_are_not_taken_for_the_locks() {
        let [free, held] = [[0, 0, 0, 0, 1], [2, 1, 4242, 1, 1]].map(mutex);
        let words = [&free[..], &[0; 8], &[1, 0], &free, &held, &free, &[7, 0]].concat();
        assert_eq!(row_of_mutexes(&words), Some((free.len() + 10, 3)));
    }
}
