//! Internal to slowcall: the profile model and its reports.

#![forbid(unsafe_code)]

mod histogram;
mod model;
mod registers;

pub use histogram::{Bucket, Histogram};
pub use model::{
    CallOverhead, CallPath, FORMAT, Function, InFlight, Inlined, Kind, OVERFLOW, Outcome, Overhead, Profile, Sampling,
    Skipped, Thread, ThreadFunction, WorstCall,
};
