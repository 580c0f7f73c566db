//! Saves registers as hex strings, because many JSON readers round integers past 2^53.

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serializer};

pub(crate) fn serialize<S: Serializer>(registers: &[u64], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(registers.iter().map(|register| format!("{register:#x}")))
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<u64>, D::Error> {
    let parse = |text: &String| {
        text.strip_prefix("0x")
            .and_then(|digits| u64::from_str_radix(digits, 16).ok())
            .ok_or_else(|| D::Error::custom("an argument is not a 64-bit hex number such as \"0x1f\""))
    };
    Vec::<String>::deserialize(deserializer)?.iter().map(parse).collect()
}
