//! Reads `co_linetable`, whose format is the same from 3.11 on.

/// The line of the instruction with this index. `None` if it has none, or the table does not reach it.
pub fn line_at(table: &[u8], first_line: u32, index: u64) -> Option<u32> {
    const NO_LOCATION: u8 = 15;
    let mut line = i64::from(first_line);
    let mut end = 0;
    // Only an entry's first byte has its top bit set. Below that are four bits of form, and three of length.
    for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
        let (&head, rest) = entry.split_first()?;
        let form = head >> 3 & 0xf;
        line += match form {
            10..=12 => i64::from(form - 10),
            13 | 14 => signed_number(rest)?,
            _ => 0,
        };
        end += u64::from(head & 7) + 1;
        if index < end {
            return u32::try_from(line).ok().filter(|&line| line != 0 && form != NO_LOCATION);
        }
    }
    None
}

/// Six bits to a byte, the lowest first, with the sign in the lowest of all.
fn signed_number(bytes: &[u8]) -> Option<i64> {
    const MOST_BYTES: usize = 6;
    const GOES_ON: u8 = 0x40;
    let last = bytes.iter().take(MOST_BYTES).position(|byte| byte & GOES_ON == 0)?;
    let number = bytes.iter().take(last + 1).rev().fold(0, |number, byte| number << 6 | i64::from(byte & 0x3f));
    Some(if number & 1 == 0 { number >> 1 } else { -(number >> 1) })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// One instruction on the first line, two on the next, one with no line, one 100 further on, and one a line back.
    const TABLE: [u8; 11] = [0x80, 0, 0xd9, 4, 8, 0xf8, 0xe8, 0x48, 3, 0xe8, 3];

    #[test]
    fn each_form_of_entry_moves_the_line() {
        let lines = [0, 1, 2, 3, 4, 5, 6].map(|index| line_at(&TABLE, 10, index));
        assert_eq!(lines, [Some(10), Some(11), Some(11), None, Some(111), Some(110), None]);
    }

    #[test]
    fn a_number_without_an_end_gives_no_line() {
        assert_eq!(line_at(&[0xe8, 0x7f, 0x7f], 1, 0), None);
    }
}
