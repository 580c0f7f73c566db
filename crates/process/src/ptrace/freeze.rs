//! Stops all of a process's threads with ptrace, so that its code can be changed under them.
//!
//! It allocates nothing and calls no library, since it may run in the memory of the very threads that it stops. If the
//! tracer dies at any point the kernel lets them go, and every step leaves them able to run.

use crate::arch::traced;
use crate::ptrace::continuation;
use crate::ptrace::stopped::{Stop, Stopped};
use crate::ptrace::tracee::Tracee;
use crate::sys::{self, Descriptor, Errno};
use slowcall_protocol::plan::{Edit, MAX_EDIT_LEN};

/// How far above a thread's stack pointer the frames of running signal handlers are looked for.
const HANDLER_STACK: u64 = 64 << 10;

/// Changes to code that other threads may be running.
#[derive(Clone, Copy, Debug, Default)]
pub struct Changes<'a> {
    /// A thread that is about to run the first address of a pair must run the second instead. They are sorted.
    pub moves: &'a [(u64, u64)],
    /// What to write, in order. An edit whose original is not there is left out: its module may have been unloaded.
    pub edits: &'a [Edit],
}

impl Changes<'_> {
    fn destination_of(&self, address: u64) -> Option<u64> {
        let index = self.moves.binary_search_by_key(&address, |&(from, _)| from).ok()?;
        Some(self.moves[index].1)
    }
}

/// The threads of a process, all stopped. They go on when this is dropped.
#[derive(Debug)]
pub struct Frozen<'a> {
    tracee: &'a Tracee,
    room: &'a mut [Option<Stopped>],
}

impl<'a> Frozen<'a> {
    /// Stops every thread but `except`. `room` must be empty, and have a place for each thread.
    pub fn new(tracee: &'a Tracee, except: u32, room: &'a mut [Option<Stopped>]) -> Result<Self, Errno> {
        let mut frozen = Self { tracee, room };
        let mut used = 0;
        // A thread can make another until it has stopped, so the list is read until it has nothing new.
        loop {
            let first_new = used;
            let seized = frozen.seize_new(except, &mut used);
            // Even after a failure, those that were asked to stop have had their system calls interrupted.
            let mut waited = Ok(());
            for place in &mut frozen.room[first_new..used] {
                waited = waited.and(wait_for(tracee, place));
            }
            seized.and(waited)?;
            if used == first_new {
                return Ok(frozen);
            }
        }
    }

    fn seize_new(&mut self, except: u32, used: &mut usize) -> Result<(), Errno> {
        let tasks = &self.tracee.tasks;
        let known = *used;
        each_task(tasks, |tid| {
            if tid == except || self.room[..known].iter().flatten().any(|thread| thread.tid() == tid) {
                return Ok(());
            }
            let place = self.room.get_mut(*used).ok_or(Errno(libc::EAGAIN))?;
            match Stopped::seize(tid) {
                Ok(thread) => {
                    *place = Some(thread);
                    *used += 1;
                    Ok(())
                }
                Err(_) if has_ended(tasks, tid) => Ok(()),
                Err(error) => Err(error),
            }
        })
    }

    /// The threads.
    pub fn threads(&self) -> impl Iterator<Item = &Stopped> {
        self.room.iter().flatten()
    }

    /// Moves the threads, and then makes the edits.
    pub fn apply(&self, changes: Changes) -> Result<(), Errno> {
        for thread in self.threads() {
            let mut registers = thread.registers()?;
            if let Some(destination) = changes.destination_of(traced::next_instruction(&registers)) {
                traced::go_on_at(&mut registers, destination);
                thread.set_registers(&registers)?;
            }
            move_saved_addresses(thread, traced::stack_pointer(&registers), changes)?;
        }
        for edit in changes.edits {
            let mut found = [0; MAX_EDIT_LEN];
            let found = &mut found[..edit.original.len()];
            if self.tracee.memory.read_at(edit.address, found).is_ok() && *found == *edit.original {
                self.tracee.write_code(self.threads().next(), edit.address, &edit.replacement)?;
            }
        }
        Ok(())
    }
}

impl Drop for Frozen<'_> {
    fn drop(&mut self) {
        self.room.fill_with(|| None);
    }
}

/// Waits until the thread has stopped, or empties its place if it has ended.
fn wait_for(tracee: &Tracee, place: &mut Option<Stopped>) -> Result<(), Errno> {
    const LOOKS: u64 = 200;
    const MILLISECONDS_PER_LOOK: u64 = 10;
    let Some(thread) = place else { return Ok(()) };
    for _ in 0..LOOKS {
        match tracee.wait(thread, MILLISECONDS_PER_LOOK) {
            Ok(Stop::Exec) => return Err(Errno(libc::ENOEXEC)),
            Ok(_) => return Ok(()),
            // A main thread that has ended is not reported until the others have.
            Err(Errno(libc::ETIMEDOUT)) if !has_ended(&tracee.tasks, thread.tid()) => {}
            Err(_) => {
                *place = None;
                return Ok(());
            }
        }
    }
    Err(Errno(libc::ETIMEDOUT))
}

/// Moves the places that a thread will go back to from a signal handler or from a [`continuation`].
fn move_saved_addresses(thread: &Stopped, stack_pointer: u64, changes: Changes) -> Result<(), Errno> {
    const WORD: u64 = size_of::<u64>() as u64;
    let (Some(&(lowest, _)), Some(&(highest, _))) = (changes.moves.first(), changes.moves.last()) else {
        return Ok(());
    };
    let mut words = [0; (HANDLER_STACK / WORD) as usize];
    let start = stack_pointer & !(WORD - 1);
    let count = thread.read_some(start, &mut words);
    let stack = &words[..count];
    for (index, &word) in stack.iter().enumerate() {
        if (lowest..=highest).contains(&word)
            && (traced::is_saved_by_signal(stack, index) || continuation::is_return_address(stack, index))
            && let Some(destination) = changes.destination_of(word)
        {
            thread.write(start + index as u64 * WORD, &[destination])?;
        }
    }
    Ok(())
}

fn each_task(tasks: &Descriptor, mut visit: impl FnMut(u32) -> Result<(), Errno>) -> Result<(), Errno> {
    const LENGTH_AT: usize = 16;
    const NAME_AT: usize = 19;
    let mut buffer = [0u8; 4096];
    // SAFETY: it only rewinds a descriptor of ours.
    unsafe { sys::call(libc::SYS_lseek, [tasks.number(), 0, libc::SEEK_SET as usize]) }?;
    loop {
        // SAFETY: it writes at most the buffer.
        let len =
            unsafe { sys::call(libc::SYS_getdents64, [tasks.number(), buffer.as_mut_ptr() as usize, buffer.len()]) }?;
        let mut rest = &buffer[..len];
        while let Some(entry) = rest.get(LENGTH_AT).copied().and_then(|len| rest.split_off(..usize::from(len))) {
            let digits = entry.iter().skip(NAME_AT).take_while(|byte| byte.is_ascii_digit());
            match digits.fold(0, |number, digit| number * 10 + u32::from(digit - b'0')) {
                0 => {}
                tid => visit(tid)?,
            }
        }
        if len == 0 {
            return Ok(());
        }
    }
}

/// A thread that is on its way out can't be traced, and will run no more code.
fn has_ended(tasks: &Descriptor, tid: u32) -> bool {
    let mut path = *b"0000000000/stat\0";
    path.iter_mut().take(10).rev().zip(0..).for_each(|(digit, place)| *digit += (tid / 10u32.pow(place) % 10) as u8);
    let (name, mut text) = (&path[path.iter().take_while(|&&digit| digit == b'0').count()..], [0u8; 64]);
    // SAFETY: the path ends with a NUL, the new descriptor is ours, and `read` writes at most `text`.
    let read = unsafe {
        sys::call(libc::SYS_openat, [tasks.number(), name.as_ptr() as usize, libc::O_CLOEXEC as usize]).and_then(
            |number| {
                sys::call(
                    libc::SYS_read,
                    [Descriptor::own(number as i32).number(), text.as_mut_ptr() as usize, text.len()],
                )
            },
        )
    };
    let state = text.iter().rposition(|&byte| byte == b')').and_then(|end| text.get(end + 2));
    read.is_err() || matches!(state, Some(b'Z' | b'X'))
}
