//! Limits as people write them: `2ms`, `2 ms`, `2000us`, `2µs`, `1.5 MiB`, `10,000`.

use std::str::FromStr;

use super::quote;

/// A quantity is kept in billionths of its base unit, so that `0.1ms` and `100us` are exactly equal.
const DECIMALS: usize = 9;
const SCALE: u128 = 10u128.pow(DECIMALS as u32);

/// The spellings of a unit in lower case, its base unit in a profile, and how many of those it is.
const UNITS: [(&[&str], &str, u64); 13] = [
    (&["ns", "nsec"], "ns", 1),
    (&["us", "\u{b5}s", "\u{3bc}s", "usec"], "ns", 1_000),
    (&["ms", "msec"], "ns", 1_000_000),
    (&["s", "sec"], "ns", 1_000_000_000),
    (&["min"], "ns", 60_000_000_000),
    (&["b", "byte", "bytes"], "bytes", 1),
    (&["kb"], "bytes", 1_000),
    (&["mb"], "bytes", 1_000_000),
    (&["gb"], "bytes", 1_000_000_000),
    (&["kib"], "bytes", 1 << 10),
    (&["mib"], "bytes", 1 << 20),
    (&["gib"], "bytes", 1 << 30),
    (&["cycle", "cycles"], "cycles", 1),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Quantity {
    billionths: u128,
    unit: Option<&'static str>,
}

impl Quantity {
    /// Whether it can stand beside a figure in this unit. A bare number is a count, or a zero of anything.
    pub(super) fn suits(self, unit: &str) -> bool {
        self.unit.map_or(self.billionths == 0 || !matches!(unit, "ns" | "bytes"), |own| own == unit)
    }

    pub(super) fn has_unit(self) -> bool {
        self.unit.is_some()
    }

    /// How a figure compares with it.
    pub(super) fn order_of(self, figure: u64) -> std::cmp::Ordering {
        (u128::from(figure) * SCALE).cmp(&self.billionths)
    }
}

impl FromStr for Quantity {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_numeric = |character: char| character.is_ascii_digit() || ".,_".contains(character);
        let (number, suffix) = text.split_at(text.find(|character| !is_numeric(character)).unwrap_or(text.len()));
        let not_a_number = || format!("`{}` is not a limit; write one such as 2ms, 1.5s, 64KiB or 1000", quote(text));
        if !number.contains(|character: char| character.is_ascii_digit()) {
            return Err(not_a_number());
        }
        let spelling = suffix.trim().to_lowercase();
        let (unit, factor) = match UNITS.iter().find(|(spellings, ..)| spellings.contains(&spelling.as_str())) {
            Some(&(_, unit, factor)) => (Some(unit), factor),
            None if spelling.is_empty() => (None, 1),
            None => {
                let units = "ns, us, ms, s or min for a time, B, KiB, MiB or GiB for a size, and none for a count";
                return Err(format!("`{}` is not a unit; use {units}", quote(suffix)));
            }
        };
        // `1,500ms` is one and a half milliseconds in half of the world.
        if number.contains(',') && (unit.is_some() || number.split(',').skip(1).any(|group| group.len() != 3)) {
            return Err(format!(
                "the comma in `{}` is ambiguous; leave it out, or use a point for a fraction",
                quote(text)
            ));
        }
        let digits = number.replace([',', '_'], "");
        let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
        let billionths = (fraction.len() <= DECIMALS).then(|| format!("{whole}{fraction:0<DECIMALS$}"));
        let billionths = billionths.and_then(|digits| digits.parse::<u128>().ok()?.checked_mul(factor.into()));
        Ok(Self { billionths: billionths.ok_or_else(not_a_number)?, unit })
    }
}
