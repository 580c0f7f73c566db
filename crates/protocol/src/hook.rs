//! What a patched address is for.

use crate::{Cursor, numbered, put_bytes};

numbered! {
    /// An event that the agent must learn of, whichever functions are timed.
    Probe {
        /// There is none.
        None,
        /// The `longjmp` family. The argument is `_setjmp`.
        LongJump,
        /// `_Unwind_SetIP`, by which a personality routine picks a landing pad. The argument is `_Unwind_GetCFA`.
        LandingPad,
        /// `swapcontext`.
        SwapContext,
        /// `setcontext`.
        SetContext,
        /// `pthread_exit`.
        ThreadExit,
        /// `__call_tls_dtors`, which every thread passes on its way out.
        ThreadEnd,
        /// `_exit`.
        ProcessExit,
        /// `vfork` and `posix_spawn`, whose children borrow the caller's memory.
        Spawn,
        /// `clone`, whose child may.
        Clone,
        /// `execve`.
        Exec,
        /// `execveat`.
        ExecAt,
        /// `fexecve`.
        ExecDescriptor,
        /// A function that identifies its caller by its return address, such as `dlsym`.
        LooksAtCaller,
        /// The loader's debugger hook.
        ModulesChanged,
        /// One of [`crate::REMAPPERS`].
        Remap,
        /// A function that only makes one system call that the agent must know of. The argument is the call's number.
        SystemCall,
        /// An allocator. The argument is a [`crate::AllocatorKind`].
        Allocate,
        /// `pthread_cond_signal` and `pthread_cond_broadcast`.
        SignalCondvar,
        /// `sem_post`.
        PostSemaphore,
        /// `pthread_rwlock_unlock`.
        UnlockRwlock,
        /// A function that may wait for work, or that shows whom a thread talks to. The argument is a [`crate::WaitCall`].
        Wait,
        /// A function that a Python interpreter passes as it starts, imports or ends.
        Python,
        /// A function that can block with its return address still in a register. Its body notes that, and the agent
        /// does nothing.
        NoteCaller,
    }
}

impl Probe {
    /// Whether the agent's knowledge of jumps, children and pages depends on it.
    pub fn is_essential(self) -> bool {
        !self.is_wake() && !matches!(self, Self::Wait | Self::Python | Self::NoteCaller)
    }

    /// Whether it only tells who wakes a late call, so that nothing else depends on it.
    pub fn is_wake(self) -> bool {
        matches!(self, Self::SignalCondvar | Self::PostSemaphore | Self::UnlockRwlock)
    }
}

numbered! {
    /// Why a hook was not installed.
    Failure {
        /// It was.
        None,
        /// Memory does not hold what the file does.
        CodeDiffers,
        /// There is no free memory near the module.
        OutOfReach,
        /// The process may not write to its code.
        NotWritable,
        /// It needs a cell, and none is left.
        OutOfCells,
    }
}

/// How one recording times a site: the function's record in the lower half, its calls' flags in the upper. The upper
/// half of those flags is the number of a recipe. Zero means that the recording does not time the site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Timed(pub u64);

impl Timed {
    /// Puts the parts together. `NOTED` in `flags` says that the recipe takes notes at entry.
    pub fn new(function: u32, flags: u32, recipe: u16) -> Self {
        Self(u64::from(function) | u64::from(flags) << 32 | u64::from(recipe) << 48)
    }

    /// The function's record.
    #[inline(always)]
    pub fn function(self) -> u32 {
        self.0 as u32
    }

    /// The flags of its calls.
    #[inline(always)]
    pub fn flags(self) -> u32 {
        (self.0 >> 32) as u32
    }

    /// The recipe that a call with these flags follows, or zero.
    #[inline(always)]
    pub fn recipe_of(flags: u32) -> u16 {
        (flags >> 16) as u16
    }
}

/// Roles to add to an address, and how to patch it if it is not patched yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Hook<'a> {
    /// The function, relative to its module.
    pub entry: u64,
    /// How the recording times it.
    pub timed: Timed,
    /// The event that a call stands for.
    pub probe: Probe,
    /// What that probe needs.
    pub probe_argument: u64,
    /// A mask of the counters that each call adds one to.
    pub counters: u64,
    /// The number of its [`crate::Mark`]s, or zero.
    pub marks: u64,
    /// The bytes of its plan.
    pub plan: &'a [u8],
}

impl<'a> Hook<'a> {
    /// Appends it to a list.
    pub fn write(&self, out: &mut impl Extend<u64>) {
        out.extend([self.entry, self.timed.0, self.probe as u64, self.probe_argument, self.counters, self.marks]);
        put_bytes(out, self.plan);
    }

    /// The hooks in a list.
    pub fn list(words: &'a [u64]) -> impl Iterator<Item = Self> + Clone {
        let mut cursor = Cursor(words);
        core::iter::from_fn(move || {
            let [entry, timed, probe, probe_argument, counters, marks] = cursor.array()?;
            let timed = Timed(timed);
            let probe = Probe::from_word(probe)?;
            Some(Self { entry, timed, probe, probe_argument, counters, marks, plan: cursor.bytes()? })
        })
    }
}

/// All that it takes to patch a site or to restore it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SiteRecord<'a> {
    /// The words of its placement.
    pub placement: [u64; 4],
    /// Whether any recording or listener has a use for it.
    pub is_wanted: bool,
    /// The bytes of its plan.
    pub plan: &'a [u8],
}

impl<'a> SiteRecord<'a> {
    /// Appends it to a list.
    pub fn write(&self, out: &mut impl Extend<u64>) {
        out.extend(self.placement);
        out.extend([self.is_wanted.into()]);
        put_bytes(out, self.plan);
    }

    /// The records in a list.
    pub fn list(words: &'a [u64]) -> impl Iterator<Item = Self> {
        let mut cursor = Cursor(words);
        core::iter::from_fn(move || {
            Some(Self { placement: cursor.array()?, is_wanted: cursor.word()? != 0, plan: cursor.bytes()? })
        })
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::{Hook, Probe, Timed};

    #[test]
    fn a_timing_keeps_its_three_parts_apart() {
        let timed = Timed::new(u32::MAX, 0x8001, 7);
        assert_eq!((timed.function(), timed.flags() as u16, Timed::recipe_of(timed.flags())), (u32::MAX, 0x8001, 7));
    }

    #[test]
    fn a_list_of_hooks_is_read_as_it_was_written() {
        let first = Hook {
            entry: 1,
            timed: Timed(2),
            probe: Probe::Exec,
            probe_argument: 3,
            counters: 4,
            marks: 5,
            plan: b"abc",
        };
        let second = Hook { entry: 5, plan: b"", ..first };
        let mut words = Vec::new();
        first.write(&mut words);
        second.write(&mut words);
        assert_eq!(Hook::list(&words).collect::<Vec<_>>(), [first, second]);
    }
}
