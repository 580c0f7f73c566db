//! The one profiler that the macros use.

use std::sync::LazyLock;

use super::shared::global_mode;
use super::{Builder, FrameProfiler};

static GLOBAL: LazyLock<FrameProfiler> =
    LazyLock::new(|| FrameProfiler::from_builder(Builder::default().max_depth(128), true));

/// The profiler of [`frame!`](crate::frame) and [`#[profile]`](crate::profile). It holds 4,096 paths, 128 deep.
///
/// Under `slowcall run` or `slowcall attach`, its frames also go into that profile, where they nest with hooked calls.
#[inline(always)]
pub fn global() -> &'static FrameProfiler {
    &GLOBAL
}

/// Whether the [`global`] profiler records.
#[inline(always)]
pub fn is_enabled() -> bool {
    global_mode() != 0
}
