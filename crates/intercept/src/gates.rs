//! Gates: how a return is caught without hiding the real return address from unwinders.
//!
//! A gate stands for one return address, for good. It calls the function from the caller's own return slot, so stack
//! arguments stay where they are, and its unwind rule reads the real return address from [`TABLE`]. Returning through a
//! gate therefore needs no record of the call.
//!
//! A call is known by its return slot and its gate. Coroutines that copy their stacks can have two calls with the same
//! of both, so a gate that has an *orphan*, a call whose record is gone but which may yet return, is not used for new
//! calls: its call site gets another gate until the orphan returns.

use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

pub use crate::arch::gate_code::*;
pub use crate::gate_table::{COUNT, HASH_MULTIPLIER, HASH_SHIFT, TABLE, Table};
use crate::gate_table::{Entry, INDEX_LEN};

const _: () = assert!(size_of::<Entry>() == SIZE);

const GATES_PER_SITE: usize = 64;
const REFUSED: u32 = 1 << 31;

/// The address of gate zero's code.
pub static FIRST_ADDRESS: AtomicUsize = AtomicUsize::new(0);

/// Says what the gates call. Call it once, before any other thread can use a gate.
pub fn set_up<R: ReturnStub>() {
    FIRST_ADDRESS.store(first_gate::<R>(), Release);
}

/// Frees every gate of its orphans, for when records have been dropped wholesale and the counts mean nothing.
pub fn forget_orphans() {
    for entry in TABLE.entries.iter().take(TABLE.used.load(Acquire) as usize + 1) {
        if ![0, REFUSED].contains(&entry.blocked.load(Acquire)) {
            entry.blocked.store(0, Release);
        }
    }
}

/// Why a call site has no gate to offer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoGate {
    /// Its returns must not be diverted.
    Refused,
    /// All gates are taken.
    Exhausted,
    /// Every gate that it may have has an orphan.
    Orphaned,
}

/// Whether a call site's returns may be diverted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// They may.
    Divert,
    /// They may not, now or later.
    Refuse,
    /// They may not, but the address could come to hold other code, so the verdict is not kept.
    RefuseForNow,
}

/// A gate's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Gate(u16);

impl Gate {
    /// The gate for a new call that returns to `return_address`. `judge` is asked about a site not seen before.
    #[inline(always)]
    pub fn for_call(return_address: usize, judge: impl Fn() -> Verdict) -> Result<Self, NoGate> {
        let start = ((return_address as u32).wrapping_mul(HASH_MULTIPLIER) >> HASH_SHIFT) as usize;
        let gate = Self(TABLE.index[start].load(Acquire));
        let is_ready =
            gate.0 != 0 && gate.return_address() == return_address && gate.entry().blocked.load(Acquire) == 0;
        if is_ready { Ok(gate) } else { Self::search(start, return_address, judge) }
    }

    #[inline(never)]
    fn search(start: usize, return_address: usize, judge: impl Fn() -> Verdict) -> Result<Self, NoGate> {
        for place in TABLE.index.get(start..INDEX_LEN - 1).unwrap_or_default() {
            if place.load(Acquire) == 0 {
                let blocked = match judge() {
                    Verdict::Divert => 0,
                    Verdict::Refuse => REFUSED,
                    Verdict::RefuseForNow => return Err(NoGate::Refused),
                };
                let gate = Self::take(COUNT, return_address).ok_or(NoGate::Exhausted)?;
                gate.entry().blocked.store(blocked, Release);
                // A lost race wastes the gate.
                let _ = place.compare_exchange(0, gate.0, AcqRel, Acquire);
            }
            let gate = Self(place.load(Acquire));
            if gate.return_address() == return_address {
                return match gate.entry().blocked.load(Acquire) {
                    0 => Ok(gate),
                    REFUSED => Err(NoGate::Refused),
                    _ => gate.free_sibling().inspect(|sibling| place.store(sibling.0, Release)).ok_or(NoGate::Orphaned),
                };
            }
        }
        Err(NoGate::Exhausted)
    }

    fn take(limit: usize, return_address: usize) -> Option<Self> {
        let next = |used: u32| (used as usize + 1 < limit).then_some(used + 1);
        let gate = Self(TABLE.used.fetch_update(AcqRel, Acquire, next).ok()? as u16 + 1);
        gate.entry().return_address.store(return_address, Release);
        Some(gate)
    }

    /// Another gate of the same call site that has no orphan. Spare gates leave half of all to first ones.
    fn free_sibling(self) -> Option<Self> {
        let first = Some(self.entry().first.load(Acquire)).filter(|&first| first != 0).unwrap_or(self.0);
        let mut gate = Self(first);
        for _ in 1..GATES_PER_SITE {
            let entry = gate.entry();
            if entry.blocked.load(Acquire) == 0 {
                return Some(gate);
            }
            if entry.next.load(Acquire) == 0 {
                let spare = Self::take(COUNT / 2, self.return_address())?;
                spare.entry().first.store(first, Release);
                let _ = entry.next.compare_exchange(0, spare.0, AcqRel, Acquire);
            }
            gate = Self(entry.next.load(Acquire));
        }
        None
    }

    fn entry(self) -> &'static Entry {
        &TABLE.entries[usize::from(self.0)]
    }

    /// Where calls through this gate really return.
    pub fn return_address(self) -> usize {
        self.entry().return_address.load(Acquire)
    }

    /// The address of its code.
    #[inline(always)]
    pub fn address(self) -> usize {
        FIRST_ADDRESS.load(Relaxed) + usize::from(self.0) * SIZE
    }

    /// The gate whose code holds `address`.
    #[inline(always)]
    pub fn containing(address: usize) -> Option<Self> {
        u16::try_from(address.wrapping_sub(FIRST_ADDRESS.load(Relaxed)) / SIZE).ok().map(Self)
    }

    /// Notes that a call through this gate lost its record.
    pub fn add_orphan(self) {
        self.entry().blocked.fetch_add(1, AcqRel);
    }

    /// Notes that a call returned through this gate and had no record. A wait never has one, and is no orphan.
    pub fn remove_orphan(self) {
        let _ = self.entry().blocked.fetch_update(AcqRel, Acquire, |orphans| orphans.checked_sub(1));
    }
}

#[cfg(test)]
mod tests {
    use super::{Gate, NoGate, Verdict};

    // The table is the process's, so each test has return addresses of its own.

    fn divert(return_address: usize) -> Gate {
        Gate::for_call(return_address, || Verdict::Divert).unwrap()
    }

    #[test]
    fn a_call_site_keeps_its_gate() {
        assert_eq!(divert(0x1001), divert(0x1001));
        assert_eq!(divert(0x1001).return_address(), 0x1001);
    }

    #[test]
    fn call_sites_with_one_hash_get_different_gates() {
        assert_ne!(divert(0x2001), divert(0x2001 + (1 << 32)));
    }

    #[test]
    fn a_gate_with_an_orphan_is_passed_over() {
        let first = divert(0x3001);
        first.add_orphan();
        assert_ne!(divert(0x3001), first);
        assert_eq!(divert(0x3001).return_address(), 0x3001);
    }

    #[test]
    fn a_refusal_is_kept() {
        assert_eq!(Gate::for_call(0x4001, || Verdict::Refuse), Err(NoGate::Refused));
        assert_eq!(Gate::for_call(0x4001, || Verdict::Divert), Err(NoGate::Refused));
    }

    #[test]
    fn a_refusal_for_now_is_not_kept() {
        assert_eq!(Gate::for_call(0x5001, || Verdict::RefuseForNow), Err(NoGate::Refused));
        assert_eq!(divert(0x5001).return_address(), 0x5001);
    }
}
