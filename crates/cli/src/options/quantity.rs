//! Times and sizes as people write them.

use std::time::Duration;

/// A positive time, such as `2ms`, `1.5 s` or `1m`.
pub fn duration(text: &str) -> Result<Duration, String> {
    const LONGEST: Duration = Duration::from_secs(3650 * 86_400);
    let units = [
        ("ns", 1e-9),
        ("us", 1e-6),
        ("µs", 1e-6),
        ("μs", 1e-6),
        ("ms", 1e-3),
        ("s", 1.0),
        ("m", 60.0),
        ("min", 60.0),
        ("h", 3600.0),
        ("d", 86_400.0),
    ];
    let time = scaled(text, &units).and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero() && *time <= LONGEST).ok_or_else(|| {
        format!("{text:?} is not a time; write a positive number and a unit, such as 500us, 2ms, 10s, 1m or 2h")
    })
}

/// A number of bytes, such as `64M` or `1 GiB`. The units are powers of 1,024.
pub fn size(text: &str) -> Result<u64, String> {
    let lower = text.to_ascii_lowercase();
    let bare = lower.trim().trim_end_matches('b').trim_end_matches('i');
    let bytes = scaled(bare, &[("", 1.0), ("k", 1024.0), ("m", 1024f64.powi(2)), ("g", 1024f64.powi(3))]);
    bytes.map(|bytes| bytes as u64).ok_or_else(|| format!("{text:?} is not a size; write one such as 64M or 1G"))
}

fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some(number.parse::<f64>().ok()? * units.iter().find(|(name, _)| *name == unit.trim())?.1)
}
