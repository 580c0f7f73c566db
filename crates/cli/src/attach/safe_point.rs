//! Finds a thread that can call `dlopen` now: one that is not inside the allocator, the loader or a signal handler.
//!
//! The other threads keep running meanwhile, so whatever locks they hold are released as usual.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::time::{Duration, Instant};

use slowcall_control::{Image, Loaded};
use slowcall_intercept::freeze::{Stop, Stopped};
use slowcall_intercept::injection::{Runtime, whereabouts};
use slowcall_symbols::UnwindRegisters;

use crate::process::{Mapping, Process};

const PATIENCE: Duration = Duration::from_secs(10);
/// The loader is not sparing with the stack.
const STACK_NEEDED: u64 = 48 << 10;
const STACK_READ: u64 = 64 << 10;
/// The C library's frames below `main` or a thread's function.
const STARTING_FRAMES: usize = 3;
/// Parts of the names of an allocator's functions.
const ALLOCATOR_WORDS: [&str; 9] =
    ["malloc", "calloc", "realloc", "free", "arena", "tcache", "je_", "mi_", "__sanitizer"];

pub struct Search<'a> {
    pub process: Process,
    pub memory: &'a File,
    pub modules: &'a Image,
    pub runtime: Runtime,
}

impl Search<'_> {
    pub fn stop_a_thread(&self) -> io::Result<Stopped> {
        let (start, mappings) = (Instant::now(), self.process.mappings().map_err(io::Error::other)?);
        for round in 0u64.. {
            let mut threads = self.process.threads();
            // A sleeping thread is nearly always at a safe point, and is not missed.
            let is_running = |tid: &u32| {
                fs::read(self.process.path(&format!("task/{tid}/syscall")))
                    .is_ok_and(|state| state.starts_with(b"running"))
            };
            threads.sort_by_cached_key(is_running);
            for tid in threads {
                let stopped = Stopped::seize(tid).and_then(|mut thread| Ok((thread.wait(200)?, thread)));
                match stopped.map_err(io::Error::from) {
                    Ok((Stop::Exec, _)) => return Err(io::Error::from_raw_os_error(libc::ENOEXEC)),
                    Ok((Stop::Interrupted, thread)) if self.is_safe(&thread, &mappings) == Some(true) => {
                        return Ok(thread);
                    }
                    Err(error) if error.raw_os_error() == Some(libc::EPERM) && tid == self.process.pid && round > 3 => {
                        return Err(error);
                    }
                    _ => {}
                }
            }
            if self.process.has_ended() || start.elapsed() > PATIENCE {
                break;
            }
            std::thread::sleep(Duration::from_micros(50 * round.min(100)));
        }
        Err(io::Error::other(
            "for ten seconds none of its threads was outside the C library with 48 KiB of stack to spare; try again, or use `slowcall run`",
        ))
    }

    fn is_safe(&self, thread: &Stopped, mappings: &[Mapping]) -> Option<bool> {
        let ([next, stack_pointer, frame_pointer], blocked_in) = whereabouts(thread).ok()?;
        let mapping = mappings.iter().find(|mapping| mapping.addresses.contains(&stack_pointer))?;
        let needed = if mapping.path.as_os_str() == "[stack]" { 8 << 10 } else { STACK_NEEDED };
        let mut stack = vec![0; STACK_READ.min(mapping.addresses.end - stack_pointer) as usize];
        self.memory
            .read_exact_at(&mut stack, stack_pointer)
            .ok()
            .filter(|()| stack_pointer - mapping.addresses.start >= needed)?;
        let read = |address: u64| {
            Some(u64::from_ne_bytes(*stack.get(address.checked_sub(stack_pointer)? as usize..)?.first_chunk()?))
        };

        let mut frame =
            Some(UnwindRegisters { return_address: next + 1, stack_pointer, frame_pointer: Some(frame_pointer) });
        let mut in_libc = Vec::new();
        while let Some(registers) = frame {
            let address = registers.return_address.wrapping_sub(1);
            let Some(Loaded { object, bias }) = self.modules.index_at(address).map(|index| self.modules.0[index])
            else {
                break;
            };
            let (module, address) = (&object.module, address.wrapping_sub(bias));
            let is_libc = module.soname().is_some_and(|name| ["libc.so.6", "libpthread.so.0"].contains(&name));
            let is_in_allocator = || {
                let is_named_so = |name: String| ALLOCATOR_WORDS.iter().any(|word| name.contains(word));
                object.has_allocator()
                    && (module.soname().is_some() || module.symbol_at(address).is_some_and(is_named_so))
            };
            // The agent's gates are on the stack of every hooked call, but only its own work matters.
            let is_in_agent = object.is_agent() && (in_libc.is_empty() || registers.return_address % 16 != 4);
            if registers.return_address == self.runtime.trampoline
                || module.is_loader()
                || is_in_agent
                || (!is_libc && is_in_allocator())
            {
                return Some(false);
            }
            in_libc.push(is_libc);
            frame = module.unwind(address, registers, read);
        }
        // The library takes its own locks with the plain operation, and waits for conditions with another.
        let is_idle = blocked_in.is_some_and(|(number, operation)| {
            number != libc::SYS_futex || operation as i32 & 0x7f != libc::FUTEX_WAIT || in_libc.get(1) == Some(&false)
        });
        let skipped = if is_idle { in_libc.iter().take_while(|&&is_libc| is_libc).count() } else { 0 };
        let middle =
            in_libc.get(skipped..in_libc.len().saturating_sub(STARTING_FRAMES).max(skipped + 1).min(in_libc.len()))?;
        Some(!in_libc.is_empty() && !middle.contains(&true))
    }
}
