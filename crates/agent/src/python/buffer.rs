//! Builds a text in fixed memory.

use super::api::{Api, Object};
use super::objects::Characters;

/// Bytes that are appended until there is no room, and dropped from then on.
pub struct Buffer<'a> {
    room: &'a mut [u8],
    len: usize,
}

impl<'a> Buffer<'a> {
    pub fn new(room: &'a mut [u8]) -> Self {
        Self { room, len: 0 }
    }

    pub fn free(&self) -> usize {
        self.room.len().saturating_sub(self.len)
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.extend(bytes.iter().copied());
    }

    /// Appends a `str` of the program's, with a space for each control character, since those separate fields.
    #[inline(never)]
    pub fn push_string(&mut self, api: &Api, string: Object) {
        let printable = |byte: u8| byte.max(b' ');
        match api.characters(string) {
            Some(Characters::Ascii(bytes)) => self.extend(bytes.iter().copied().map(printable)),
            Some(characters) => self.extend(characters.bytes().map(printable)),
            None => self.push(b"?"),
        }
    }

    pub fn push_number(&mut self, number: u32) {
        if number >= 10 {
            self.push_number(number / 10);
        }
        self.push(&[b'0' + (number % 10) as u8]);
    }

    fn extend(&mut self, bytes: impl Iterator<Item = u8>) {
        for (place, byte) in self.room.iter_mut().skip(self.len).zip(bytes) {
            *place = byte;
            self.len += 1;
        }
    }

    /// The text, without a character that was cut.
    pub fn finish(self) -> &'a str {
        self.into_bytes().utf8_chunks().next().map_or("", |chunk| chunk.valid())
    }

    pub fn into_bytes(self) -> &'a [u8] {
        self.room.get(..self.len).unwrap_or_default()
    }
}

/// The last part of a path.
pub fn file_name(path: &str) -> &str {
    let start = path.bytes().rposition(|byte| byte == b'/').map_or(0, |slash| slash + 1);
    path.get(start..).unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::Buffer;

    #[test]
    fn a_character_that_does_not_fit_is_left_out() {
        let mut room = [0; 4];
        let mut buffer = Buffer::new(&mut room);
        buffer.push("café".as_bytes());
        assert_eq!(buffer.finish(), "caf");
    }

    #[test]
    fn a_number_is_written_in_decimal() {
        let mut room = [0; 8];
        let mut buffer = Buffer::new(&mut room);
        buffer.push_number(1005);
        assert_eq!(buffer.finish(), "1005");
    }
}
