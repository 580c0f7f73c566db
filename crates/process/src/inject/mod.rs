//! Has a stopped thread run code of ours.

pub mod injection;
pub mod return_trap;
mod spare_code;
