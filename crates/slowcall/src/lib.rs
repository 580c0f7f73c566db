//! Finds out which calls were slow, and why.
//!
//! Bracket the phases of your program with *frames*. They give a call tree with honest self time, percentiles, and the
//! worst calls of each frame with a description that is worded only for those.
//!
//! ```
//! #[slowcall::profile(describe = "id={id}")]
//! fn lookup(id: u64) -> u64 {
//!     slowcall::frame!("hash");
//!     id.wrapping_mul(0x9e37_79b9)
//! }
//!
//! (0..1000).for_each(|id| _ = lookup(id));
//! let profile = slowcall::global().snapshot();
//! println!("{profile}");
//! profile.assert_budget("lookup: calls <= 1000");
//! ```
//!
//! | Feature | |
//! |---|---|
//! | `macros` (default) | The [`profile`] attribute |
//! | `hooks` | The `hooks` module: profile or intercept any native function of this process |
//! | `tracing` | `FrameLayer`, which turns spans into frames |
//! | `pprof`, `budget-files` | That export, and budgets from TOML |
//! | `off` | Compiles every frame away |
//! | `portable` | Times frames by std's clock and reads no thread's usage. On Unix, libc still reports forks |

mod frames;
#[cfg(feature = "hooks")]
pub mod hooks;
mod system;

#[cfg(feature = "tracing")]
pub use frames::FrameLayer;
pub use frames::{Builder, Described, Frame, FrameProfiler, Guard, ManualClock, Profiled, global, is_enabled};
/// Makes every call of a function a frame of the [`global`] profiler.
///
/// The frame is named after the function's path, or by `name = "..."`. With `describe = "..."`, each `{expression}`
/// or `{expression:?}` in the text is cloned at entry and formatted only for a worst call. So the function may move
/// its arguments, and a cheap hole such as `{order.id}` is better than `{order:?}`.
///
/// An `async fn` is ranked by the time from its first poll to its last, with its busy time and polls beside that.
///
/// ```
/// struct Order { id: u64, lines: Vec<String> }
///
/// #[slowcall::profile(name = "submit", describe = "order={order.id} lines={order.lines.len()}")]
/// fn submit(order: Order) {
///     drop(order);
/// }
///
/// submit(Order { id: 7, lines: Vec::new() });
/// assert_eq!(slowcall::global().snapshot().functions[0].worst[0].description, "order=7 lines=0");
/// ```
#[cfg(feature = "macros")]
pub use slowcall_macros::profile;
pub use slowcall_profile::{Budget, CallPath, Format, Profile, RenderOptions};

/// The parts of a [`Profile`], and the errors of its methods.
pub mod model {
    pub use slowcall_profile::{
        Await, Breach, Bucket, BudgetError, CallOverhead, Cause, CauseChange, Change, Child, Diff, Function, Gap,
        Group, Histogram, InFlight, Incomparable, Inlined, Inside, InsideStack, Kind, Late, LoadError, Lock,
        MissingWeight, Moment, Os, Outcome, Overhead, ParseError, Relation, Role, Sampling, SaveError, Shift, Skipped,
        Slice, Sort, Source, Span, StackFrame, Thread, ThreadFunction, ThreadState, Verdict, WaitedFor, Weight,
        WorstCall,
    };
}

/// For slowcall's own macros and bindings. It may change in any release.
#[doc(hidden)]
pub mod __private {
    pub use slowcall_record::layout::Misuse;

    pub use crate::frames::{BackdatedCall, CallText, Polls};

    pub fn no_description() -> String {
        String::new()
    }
}

/// Makes the rest of the enclosing block a frame of the [`global`] profiler.
///
/// A description is given as for `format!`, and is formatted only if the call turns out to be among the worst. Its
/// arguments are borrowed until the block ends.
///
/// ```
/// let path = "orders.csv";
/// slowcall::frame!("import", "path={path}");
/// {
///     slowcall::frame!("parse");
/// }
/// assert_eq!(slowcall::global().depth(), 1);
/// ```
#[macro_export]
macro_rules! frame {
    ($name:expr $(, $($description:tt)+)?) => {
        let _guard = {
            static FRAME: $crate::Frame = $crate::Frame::new($name);
            FRAME.enter()$(.describe(|| ::std::format!($($description)+)))?
        };
    };
}
