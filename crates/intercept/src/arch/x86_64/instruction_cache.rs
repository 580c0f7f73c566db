//! This CPU keeps its instruction cache in step with stores by itself.

/// # Safety
/// The range must be readable.
pub unsafe fn synchronize(_code: core::ops::Range<usize>) {}
