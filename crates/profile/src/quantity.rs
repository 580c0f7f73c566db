//! Times, sizes and counts as people write them: `2ms`, `1.5 s`, `1h`, `64M`, `1.5 MiB`, `10,000`.
//!
//! Budgets and the command's options share this grammar. A unit's case does not matter, except that `m` is a minute and
//! `M` a mebibyte. Only [`size`] departs from it.

use std::cmp::Ordering;
use std::str::FromStr;
use std::time::Duration;

use crate::shorten::quote;

/// A quantity is a whole number of very small parts of its base unit, so that `0.1ms` and `100us` are exactly equal.
const DECIMALS: usize = 18;
const PARTS: u128 = 10u128.pow(DECIMALS as u32);

const SECOND: u64 = 1_000_000_000;
const DAY: u64 = 86_400 * SECOND;
const LONGEST_DURATION: u64 = 3650 * DAY;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Dimension {
    /// In nanoseconds.
    Time,
    /// In bytes.
    Size,
    Cycles,
    /// A bare number.
    Count,
}

/// A number with its unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Quantity {
    parts: u128,
    dimension: Dimension,
}

/// A positive time, such as `2ms`, `1.5 s` or `1m`. The error is a whole message.
pub fn duration(text: &str) -> Result<Duration, String> {
    let time = text.parse().ok().filter(|quantity: &Quantity| quantity.dimension == Dimension::Time);
    match time.and_then(|time| u64::try_from(time.parts.saturating_add(PARTS / 2) / PARTS).ok()) {
        Some(nanoseconds @ 1..=LONGEST_DURATION) => Ok(Duration::from_nanos(nanoseconds)),
        _ => Err(format!(
            "{text:?} is not a time; write a positive number and a unit, such as 500us, 2ms, 10s, 1m or 2h"
        )),
    }
}

/// An amount of memory in bytes, such as `64M` or `1 GiB`. The error is a whole message.
///
/// As is usual for memory, every unit is a power of 1,024 however it is spelt: `64m` and `64MB` are both 64 MiB.
pub fn size(text: &str) -> Result<u64, String> {
    let (number, unit) = split_unit(text);
    let unit = unit.to_uppercase();
    let prefix = unit.trim_end_matches('B').trim_end_matches('I');
    match format!("{number}{prefix}").parse() {
        Ok(Quantity { parts, dimension: Dimension::Size | Dimension::Count }) => {
            Ok(u64::try_from(parts / PARTS).unwrap_or(u64::MAX))
        }
        _ => Err(format!("{text:?} is not a size; write one such as 64M or 1G")),
    }
}

impl Quantity {
    /// Whether it can stand beside a figure in this unit of a profile. A bare number is a count, or a zero of anything.
    pub(crate) fn suits(self, unit: &str) -> bool {
        match self.dimension {
            Dimension::Time => unit == "ns",
            Dimension::Size => unit == "bytes",
            Dimension::Cycles => unit == "cycles",
            Dimension::Count => self.parts == 0 || !matches!(unit, "ns" | "bytes"),
        }
    }

    pub(crate) fn has_unit(self) -> bool {
        self.dimension != Dimension::Count
    }

    /// How a figure compares with this quantity.
    pub(crate) fn order_of(self, figure: u64) -> Ordering {
        (u128::from(figure) * PARTS).cmp(&self.parts)
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = split_unit(text);
        let Some(parts) = parse_number(number) else {
            return Err(format!("`{}` is not a limit; write one such as 2ms, 1.5s, 64KiB or 1000", quote(text)));
        };
        let Some((dimension, factor)) = parse_unit(unit) else {
            let units = "ns, us, ms, s, m or h for a time, B, KiB, MiB or GiB for a size, and none for a count";
            return Err(format!("`{}` is not a unit; use {units}", quote(unit)));
        };
        // `1,500ms` is one and a half milliseconds in half of the world.
        let has_groups_of_three = number.split(',').skip(1).all(|group| group.len() == 3);
        if number.contains(',') && !(dimension == Dimension::Count && has_groups_of_three) {
            let advice = "leave it out, or use a point for a fraction";
            return Err(format!("the comma in `{}` is ambiguous; {advice}", quote(text)));
        }
        // A quantity that saturates is still above every figure.
        Ok(Self { parts: parts.saturating_mul(factor.into()), dimension })
    }
}

fn split_unit(text: &str) -> (&str, &str) {
    let text = text.trim();
    let unit = text.trim_start_matches(|character: char| character.is_ascii_digit() || ".,_".contains(character));
    (&text[..text.len() - unit.len()], unit.trim_start())
}

/// Digits, separators and at most one point, as a number of [`PARTS`].
fn parse_number(number: &str) -> Option<u128> {
    let digits = number.replace([',', '_'], "");
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    if (whole.is_empty() && fraction.is_empty()) || fraction.contains('.') {
        return None;
    }
    Some(format!("{whole}{fraction:0<DECIMALS$.DECIMALS$}").parse().unwrap_or(u128::MAX))
}

/// What a unit measures, and how many of the base unit it is.
fn parse_unit(unit: &str) -> Option<(Dimension, u64)> {
    Some(match unit.to_lowercase().as_str() {
        "" => (Dimension::Count, 1),
        "cycle" | "cycles" => (Dimension::Cycles, 1),

        "b" | "byte" | "bytes" => (Dimension::Size, 1),
        "kb" => (Dimension::Size, 1_000),
        "mb" => (Dimension::Size, 1_000_000),
        "gb" => (Dimension::Size, 1_000_000_000),
        "k" | "ki" | "kib" => (Dimension::Size, 1 << 10),
        "m" if unit == "M" => (Dimension::Size, 1 << 20),
        "mi" | "mib" => (Dimension::Size, 1 << 20),
        "g" | "gi" | "gib" => (Dimension::Size, 1 << 30),

        "ns" | "nsec" => (Dimension::Time, 1),
        // The micro sign, and the Greek letter that looks the same.
        "us" | "\u{b5}s" | "\u{3bc}s" | "usec" => (Dimension::Time, 1_000),
        "ms" | "msec" => (Dimension::Time, 1_000_000),
        "s" | "sec" => (Dimension::Time, SECOND),
        "m" | "min" => (Dimension::Time, 60 * SECOND),
        "h" => (Dimension::Time, 3600 * SECOND),
        "d" => (Dimension::Time, DAY),
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[track_caller]
    fn assert_limit(text: &str, figure: u64, unit: &str) {
        let quantity: Quantity = text.parse().unwrap();
        assert!(quantity.suits(unit), "{text}");
        assert_eq!(quantity.order_of(figure), Ordering::Equal, "{text}");
    }

    #[test]
    fn a_time_is_the_same_in_a_budget_and_in_an_option() {
        let times = [
            ("7ns", 7),
            ("2000us", 2_000_000),
            ("2\u{b5}s", 2_000),
            ("2\u{3bc}s", 2_000),
            ("0.1ms", 100_000),
            ("2 MS", 2_000_000),
            (" .5 s ", SECOND / 2),
            ("1.sec", SECOND),
            ("1m", 60 * SECOND),
            ("1min", 60 * SECOND),
            ("1h", 3600 * SECOND),
            ("1_000d", 1000 * DAY),
        ];
        for (text, nanoseconds) in times {
            assert_limit(text, nanoseconds, "ns");
            assert_eq!(duration(text), Ok(Duration::from_nanos(nanoseconds)));
        }
    }

    #[test]
    fn a_binary_size_is_the_same_in_a_budget_and_in_an_option() {
        let sizes =
            [("9B", 9), ("9 bytes", 9), ("4k", 4 << 10), ("64M", 64 << 20), ("1.5 MiB", 3 << 19), ("2Gi", 2 << 30)];
        for (text, bytes) in sizes {
            assert_limit(text, bytes, "bytes");
            assert_eq!(size(text), Ok(bytes));
        }
    }

    #[test]
    fn a_megabyte_is_decimal_in_a_budget() {
        assert_limit("64MB", 64_000_000, "bytes");
    }

    #[test]
    fn every_unit_of_memory_is_binary() {
        for text in ["64m", "64MB", "64mb", "65536kB", "67108864"] {
            assert_eq!(size(text), Ok(64 << 20), "{text}");
        }
    }

    #[test]
    fn a_minute_is_not_a_size_in_a_budget() {
        assert!(!"64m".parse::<Quantity>().unwrap().suits("bytes"));
    }

    #[test]
    fn a_count_may_have_commas_between_thousands() {
        assert_limit("10,000", 10_000, "count");
    }

    #[test]
    fn any_other_comma_is_ambiguous() {
        for text in ["1,500ms", "1,5"] {
            assert!(text.parse::<Quantity>().unwrap_err().contains("ambiguous"), "{text}");
        }
    }

    #[test]
    fn a_huge_limit_is_above_every_figure() {
        let huge: Quantity = format!("{}s", "9".repeat(50)).parse().unwrap();
        assert_eq!(huge.order_of(u64::MAX), Ordering::Less);
    }

    #[test]
    fn a_duration_is_rounded_to_the_nanosecond() {
        assert_eq!(duration("0.6666666666666666666666s"), Ok(Duration::from_nanos(666_666_667)));
    }

    #[test]
    fn a_duration_must_be_a_positive_time_of_at_most_ten_years() {
        for text in ["", "s", "5", "0s", "0.1ns", "-1s", "1.2.3s", "1e3s", "1M", "3651d"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_size_must_be_a_size() {
        for text in ["", "M", "-1M", "1s", "1min", "1T"] {
            assert!(size(text).is_err(), "{text}");
        }
    }
}
