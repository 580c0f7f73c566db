//! Numbers as people read them.

use std::fmt::Display;

use crate::shorten::shorten;

/// A whole number with commas between thousands.
pub fn count(number: impl Display) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.char_indices() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 call` or `2 calls`.
pub fn counted(number: impl Display, noun: &str) -> String {
    let number = count(number);
    format!("{number} {}", plural(number != "1", noun))
}

pub(crate) fn plural(is_many: bool, noun: &str) -> String {
    let ending = if noun.ends_with("ch") { "es" } else { "s" };
    format!("{noun}{}", if is_many { ending } else { "" })
}

pub(crate) fn time(nanoseconds: u64) -> String {
    let seconds = nanoseconds.saturating_add(500_000_000) / 1_000_000_000;
    match seconds {
        0..120 => scaled(nanoseconds, 1000.0, &["ns", "µs", "ms", "s"]),
        120..3600 => format!("{}m {:02}s", seconds / 60, seconds % 60),
        _ => {
            let minutes = (seconds + 30) / 60;
            format!("{}h {:02}m", minutes / 60, minutes % 60)
        }
    }
}

/// Unix nanoseconds as seconds, to the microsecond.
pub(crate) fn unix_seconds(nanoseconds: u64) -> String {
    format!("{}.{:06}", nanoseconds / 1_000_000_000, nanoseconds % 1_000_000_000 / 1000)
}

/// A figure in a sampler's unit.
pub fn cost(figure: u64, unit: &str) -> String {
    const LONGEST_UNIT: usize = 16;
    match unit {
        "ns" => time(figure),
        "bytes" => scaled(figure, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"]),
        "count" | "" => count(figure),
        _ => format!("{} {}", count(figure), shorten(unit, LONGEST_UNIT)),
    }
}

/// A ratio such as `1.3x` or `9,400x`. Percentiles are estimates, so it has only two significant digits.
pub(crate) fn multiple(ratio: f64) -> String {
    if ratio < 9.95 {
        return format!("{ratio:.1}x");
    }
    let step = 10u128.pow((ratio.round() as u128).ilog10() - 1);
    format!("{}x", count((ratio / step as f64).round() as u128 * step))
}

/// A part of a whole, such as `98%`. Only nothing is `0%`.
pub(crate) fn percent(part: u64, whole: u64) -> String {
    let percent = 100.0 * part as f64 / whole.max(1) as f64;
    if part > 0 && percent <= 0.5 { "<1%".to_owned() } else { format!("{percent:.0}%") }
}

/// A mean number of calls. One that rounds to nothing is `none`.
pub(crate) fn mean(calls: f64) -> String {
    match calls {
        0.05..9.95 => format!("{calls:.1}").trim_end_matches(".0").to_owned(),
        9.95.. => count(calls.round() as u64),
        _ => "none".to_owned(),
    }
}

/// Three significant digits, in the smallest unit that needs no fourth.
fn scaled(figure: u64, factor: f64, units: &[&str]) -> String {
    let mut value = figure as f64;
    let mut index = 0;
    while value >= 999.5 && index + 1 < units.len() {
        value /= factor;
        index += 1;
    }
    let decimals = match value {
        _ if index == 0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    format!("{value:.decimals$} {}", units[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rounding_carries_into_the_next_unit() {
        let cases = [
            (0, "0 ns"),
            (999, "999 ns"),
            (1_000, "1.00 µs"),
            (9_996, "10.0 µs"),
            (99_960, "100 µs"),
            (999_499, "999 µs"),
            (999_500, "1.00 ms"),
            (119_400_000_000, "119 s"),
            (119_500_000_000, "2m 00s"),
            (3_599_600_000_000, "1h 00m"),
            (u64::MAX, "5124095h 35m"),
        ];
        for (nanoseconds, expected) in cases {
            assert_eq!(time(nanoseconds), expected);
        }
    }

    #[test]
    fn other_units_keep_their_names() {
        assert_eq!(cost(1536, "bytes"), "1.50 KiB");
        assert_eq!(cost(u64::MAX, "bytes"), "16.0 EiB");
        assert_eq!(cost(1_234_567, "count"), "1,234,567");
        assert_eq!(cost(123_456, "cycles"), "123,456 cycles");
    }

    #[test]
    fn multiples_have_two_significant_digits() {
        assert_eq!([0.96, 9.94, 9.96, 99.6, 1_667_342.0].map(multiple), ["1.0x", "9.9x", "10x", "100x", "1,700,000x"]);
    }
}
