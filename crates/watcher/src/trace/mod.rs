//! What a thread was seen to do, as slices of time. Nothing here asks the kernel.
//!
//! A moment is a `Duration` on the monotonic clock.

mod account;
mod activity;
mod slices;
mod timeline;

pub use account::{Account, Event, Look, Sight};
pub use activity::{Activity, Awaited, Blame, Other, State, Wait};
pub use slices::{Share, Trace};
pub use timeline::{Piece, Timeline};
