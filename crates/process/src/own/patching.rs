//! Patches this process.

use std::ops::Range;
use std::{fs, io};

use slowcall_control::Agent;
use slowcall_intercept::code::CodeWriter;
use slowcall_protocol::Command;

use super::agent::LocalAgent;
use super::{helper, modules};
use crate::patch::{Code, Patches, Unwanted};
use crate::sys::{self, Errno};

struct OwnCode<'a> {
    writer: &'a CodeWriter,
    /// The addresses that stay mapped for as long as this lasts.
    segments: &'a [Range<u64>],
}

impl Code for OwnCode<'_> {
    fn read(&self, address: u64, out: &mut [u8]) -> Result<(), Errno> {
        let end = address + out.len() as u64;
        if !self.segments.iter().any(|segment| segment.start <= address && end <= segment.end) {
            return Err(Errno(libc::EFAULT));
        }
        for (place, at) in out.iter_mut().zip(address..) {
            // SAFETY: the byte is a module's code, and is mapped.
            *place = unsafe { (at as *const u8).read_volatile() };
        }
        Ok(())
    }

    fn write(&self, address: u64, bytes: &[u8]) -> Result<(), Errno> {
        // SAFETY: it is generated code that nothing leads to yet, or a plan's edit while no other thread exists.
        unsafe { self.writer.write(address as usize, bytes) }.map_err(|error| Errno(error.0))
    }
}

impl LocalAgent {
    /// Patches every site that is wanted and is not patched yet.
    pub fn patch(&mut self) -> io::Result<()> {
        let writer = &CodeWriter::open();
        let sites = self.execute(&Command::Sites, None)?;
        let prepare = |segments: &[_]| Patches::prepare(&sites, &OwnCode { writer, segments }, Unwanted::Keep);
        let patches = modules::with_segments(prepare)?;
        if patches.is_empty() {
            return Ok(());
        }
        let threads = fs::read_dir("/proc/self/task")?.count();
        let _blocked = BlockedSignals::new();
        if threads == 1 {
            return Ok(modules::with_segments(|segments| patches.apply(&OwnCode { writer, segments }, []))?);
        }
        helper::apply(&patches, threads).map_err(|error| {
            io::Error::other(format!(
                "the process's other threads could not be stopped with ptrace ({error}); \
                 it may be under a debugger or a sandbox, so set hooks before starting threads"
            ))
        })
    }
}

/// Keeps handlers from running half-patched code on the calling thread, until it is dropped.
struct BlockedSignals {
    old_mask: u64,
}

impl BlockedSignals {
    fn new() -> Self {
        Self { old_mask: replace_signal_mask(u64::MAX) }
    }
}

impl Drop for BlockedSignals {
    fn drop(&mut self) {
        replace_signal_mask(self.old_mask);
    }
}

fn replace_signal_mask(mask: u64) -> u64 {
    let mut old = 0u64;
    let arguments = [libc::SIG_SETMASK as usize, &raw const mask as usize, &raw mut old as usize, size_of_val(&mask)];
    // SAFETY: it reads `mask` and writes `old`.
    let _ = unsafe { sys::call(libc::SYS_rt_sigprocmask, arguments) };
    old
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(address: u64) -> Result<(), Errno> {
        modules::with_segments(|segments| OwnCode { writer: &CodeWriter::open(), segments }.read(address, &mut [0; 5]))
    }

    #[test]
    fn the_code_of_a_module_is_read() {
        assert_eq!(read(libc::getpid as *const () as u64), Ok(()));
    }

    #[test]
    fn a_site_whose_module_is_gone_is_not_touched() {
        assert_eq!(read(0x1000), Err(Errno(libc::EFAULT)));
    }
}
