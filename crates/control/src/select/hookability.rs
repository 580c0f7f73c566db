//! What hooking a function would come to, found without a process.

use std::fmt;

use slowcall_symbols::Function;

use super::{Treatment, treatment};
use crate::modules::Object;

/// What would become of a function's calls. It is displayed as a remark, which is empty for [`Self::Timed`].
#[derive(Debug, PartialEq)]
pub enum Hookability {
    /// Each call is timed.
    Timed,
    /// It is the body of a future, whose polls are timed.
    TimedPerPoll,
    /// Its code is not known until the loader has run its resolver.
    Indirect,
    /// Its calls are only counted.
    Counted,
    /// Some or all of its copies can't be hooked.
    Refused {
        /// How many can't.
        refused: usize,
        /// How many there are.
        copies: usize,
        /// Why the first of them can't.
        reason: String,
    },
}

/// The hookability of each of a module's functions, if all were hooked together.
pub fn hookability(object: &'static Object, functions: &[Function]) -> Vec<Hookability> {
    // One patch can take the room that another would need, so they are planned at once, and remembered.
    object.plans(&functions.iter().flat_map(direct_entries).collect::<Vec<_>>());
    functions.iter().map(|function| of_function(object, function)).collect()
}

fn direct_entries(function: &Function) -> Vec<u64> {
    function.entries.iter().filter(|entry| !entry.indirect).map(|entry| entry.address).collect()
}

fn of_function(object: &'static Object, function: &Function) -> Hookability {
    let entries = direct_entries(function);
    let copies = function.entries.len();
    let mut reasons = Vec::new();
    let mut is_counted = false;
    for (&address, plan) in entries.iter().zip(object.plans(&entries)) {
        let treatment = treatment(object, &function.symbols, address);
        is_counted |= matches!(treatment, Treatment::Count | Treatment::ReadsReturnAddress);
        match treatment {
            Treatment::Skip(reason) => reasons.push(reason.to_owned()),
            _ => reasons.extend(plan.err().map(|refusal| refusal.to_string())),
        }
    }
    match reasons.first() {
        Some(reason) => Hookability::Refused { refused: reasons.len(), copies, reason: reason.clone() },
        None if is_counted => Hookability::Counted,
        None if entries.len() < copies => Hookability::Indirect,
        None if function.per_poll => Hookability::TimedPerPoll,
        None => Hookability::Timed,
    }
}

impl fmt::Display for Hookability {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Timed => Ok(()),
            Self::TimedPerPoll => out.write_str("timed per poll"),
            Self::Indirect => out.write_str("chosen for the CPU when it is loaded (IFUNC)"),
            Self::Counted => out.write_str("counted but not timed: it must see its real return address"),
            Self::Refused { refused, copies, reason } if refused == copies => write!(out, "can't be hooked: {reason}"),
            Self::Refused { refused, copies, reason } => {
                write!(out, "{refused} of its {copies} copies can't be hooked: {reason}")
            }
        }
    }
}
