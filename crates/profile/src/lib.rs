//! Internal to slowcall: the profile model and its reports.
//!
//! Modules import in one direction, and by their own paths rather than through this file's exports:
//!
//! 1. `model` is the data. `escape`, `shorten`, `wrap`, `units` and `quantity` deal in text and know no profile.
//! 2. `tree`, `timeline`, `names`, `own_code` and `comparable` are views of one profile. So are `period`,
//!    `late_calls` and `flame`.
//! 3. `explain` finds causes, and `causes` counts them with `cause_stacks` and `moments`. `sources` keeps the lines
//!    that they name. `select` and `validate` filter and check all that, and `json`, `load` and `save` read and
//!    write files.
//! 4. `since`, `merge`, `diff`, `budget`, `call_names` and `text` build on those, and `export` on `text` too.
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
mod call_names;
mod cause_stacks;
pub mod causes;
mod comparable;
mod diff;
mod escape;
#[cfg(test)]
mod example_runs;
#[cfg(test)]
mod examples;
mod explain;
mod export;
mod flame;
mod json;
mod late_calls;
mod load;
mod merge;
mod model;
mod moments;
mod names;
mod own_code;
mod period;
pub mod quantity;
mod save;
mod select;
mod shorten;
mod since;
pub mod sources;
pub mod text;
mod timeline;
mod tree;
pub mod units;
mod validate;
mod wrap;

pub use budget::{Breach, Budget, BudgetError, Verdict};
pub use call_names::{NoSuchCall, find_call};
pub use comparable::Incomparable;
pub use diff::{CauseChange, Change, Diff, Shift};
pub use escape::{escape, shell_word};
pub use export::{Format, MissingWeight, RenderOptions, UnknownFormat, UnknownWeight, Weight, render_call};
pub use json::{MAX_SIZE, ParseError};
pub use load::LoadError;
pub use model::{
    Await, Bucket, CallOverhead, CallPath, Cause, Child, FORMAT, Function, Gap, Group, Histogram, InFlight, Inlined,
    Inside, InsideStack, Kind, Late, Lock, Moment, OVERFLOW, Os, Outcome, Overhead, Profile, Relation, Role, Sampling,
    Skipped, Slice, Source, Span, StackFrame, Thread, ThreadFunction, ThreadState, WaitedFor, WorstCall,
};
pub use own_code::is_own_source;
pub use save::{SaveError, check_writable, write_whole};
pub use select::{Sort, UnknownSort};
pub use shorten::shorten;
pub use wrap::wrap;
