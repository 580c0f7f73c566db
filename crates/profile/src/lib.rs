//! Internal to slowcall: the profile model and its reports.
//!
//! ```
//! use slowcall_profile::{Profile, text};
//!
//! let profile = Profile::from_json(r#"{"format": 1, "functions": [{"name": "lookup", "calls": 3, "max": 1500}]}"#)?;
//! assert!(text::render(&profile, &text::Options::default()).contains("1.50 µs"));
//! # Ok::<(), slowcall_profile::ParseError>(())
//! ```

#![forbid(unsafe_code)]

mod budget;
mod comparable;
mod diff;
mod escape;
mod explain;
mod export;
mod histogram;
mod json;
mod load;
mod merge;
mod model;
mod names;
pub mod quantity;
mod registers;
mod save;
mod select;
mod shorten;
mod since;
pub mod text;
mod timeline;
mod tree;
pub mod units;
mod validate;

pub use budget::{Breach, Budget, BudgetError, Verdict};
pub use comparable::Incomparable;
pub use diff::{Change, Diff, Shift};
pub use escape::escape;
pub use export::{Format, MissingWeight, RenderOptions, UnknownFormat, UnknownWeight, Weight};
pub use histogram::{Bucket, Histogram};
pub use json::{MAX_SIZE, ParseError};
pub use load::LoadError;
pub use model::{
    CallOverhead, CallPath, Child, FORMAT, Function, Group, InFlight, Inlined, Kind, OVERFLOW, Os, Outcome, Overhead,
    Profile, Role, Sampling, Skipped, Span, StackFrame, Thread, ThreadFunction, WorstCall,
};
pub use save::{SaveError, check_writable, write_whole};
pub use select::{Sort, UnknownSort};
