//! A thread's filters, and what they make of a system call.

use std::io;

use slowcall_intercept::seccomp::{self, Action, LONGEST_FILTER, SystemCall};
use slowcall_protocol::syscalls::{Purpose, SYSCALLS};

use crate::ptrace::Stopped;

/// The filters of one thread or several.
#[derive(Default)]
pub struct Filters(Vec<Vec<u64>>);

impl Filters {
    /// Those of a stopped thread, or none if they can't be read.
    pub fn read(thread: &Stopped) -> Self {
        let mut buffer = [0; LONGEST_FILTER];
        let mut filters = Vec::new();
        while let Ok(len) = thread.seccomp_filter(filters.len(), &mut buffer) {
            filters.push(buffer[..len].to_vec());
        }
        Self(filters)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds those of another thread.
    pub fn merge(&mut self, other: Self) {
        for filter in other.0 {
            if !self.0.contains(&filter) {
                self.0.push(filter);
            }
        }
    }

    /// Keeps the kernel from resuming a stopped thread's sleep with a system call that they forbid.
    pub fn protect_sleep(&self, thread: &Stopped) -> io::Result<()> {
        if !self.allow(&SystemCall { number: libc::SYS_restart_syscall, ..SystemCall::default() }) {
            let mut registers = thread.registers()?;
            registers.avoid_restart_syscall();
            thread.set_registers(&registers)?;
        }
        Ok(())
    }

    pub fn allow(&self, call: &SystemCall) -> bool {
        self.actions(call).all(|action| action == Action::Allow)
    }

    fn actions(&self, call: &SystemCall) -> impl Iterator<Item = Action> {
        self.0.iter().map(|filter| seccomp::run(|index| filter.get(index).copied(), call))
    }

    /// The name of the first of the agent's calls for `purpose` that a filter has one of these actions for.
    pub(super) fn first_met_with(&self, purpose: Purpose, actions: &[Action]) -> Option<&'static str> {
        let mut calls = SYSCALLS.iter().filter(|call| call.purpose == purpose);
        let found = calls.find(|call| {
            let call = SystemCall { number: call.number, arguments: call.arguments, address: 0 };
            self.actions(&call).any(|action| actions.contains(&action))
        });
        Some(found?.name)
    }
}
