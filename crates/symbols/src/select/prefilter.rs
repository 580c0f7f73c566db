//! Rules symbols out by their raw bytes, because demangling one costs as much as searching some 50 kB of names.
//!
//! The invariant: a symbol whose readable name matches a pattern is never ruled out.

use memchr::memmem::{self, Finder};

use crate::elf::{Symbol, Table};
use crate::pattern::Pattern;
use crate::pattern::Token;

/// Words that a demangler writes although the raw name does not spell them.
const CPP_WORDS: &str = "std allocator basic_string string char_traits basic_istream basic_ostream basic_iostream \
    istream ostream iostream operator new delete co_await lambda unnamed type default arg literal const volatile \
    restrict void bool char wchar_t char8_t char16_t char32_t signed unsigned short int long __int128 float double \
    __float128 auto decltype nullptr nullptr_t";
const RUST_WORDS: &str = "closure shim vtable reify bool char str i8 i16 i32 i64 i128 isize u8 u16 u32 u64 u128 usize \
    f16 f32 f64 f128 fn mut const dyn for unsafe extern";

/// A run of identifier characters in a pattern.
struct Word {
    text: String,
    /// How C++ spells it, if it is known to start and end an identifier: with its length first.
    length_prefixed: Option<String>,
    implied_in_cpp: bool,
    implied_in_rust: bool,
}

pub(crate) struct Prefilter {
    words: Vec<Word>,
}

impl Prefilter {
    pub fn new(pattern: &Pattern) -> Self {
        let spell = |token: &Token| match *token {
            Token::Literal(next) if next.is_ascii_alphanumeric() || next == '_' => next,
            // Manglings escape these in ways of their own, so they count as unknown.
            Token::Literal(next) if next == '$' || !next.is_ascii() => '*',
            Token::Literal(_) => ' ',
            _ => '*',
        };
        let outline: String = pattern.glob.tokens.iter().map(spell).collect();
        let is_raw = pattern.name.starts_with("_Z") || pattern.name.contains('.');
        let mut words = Vec::new();
        for identifier in outline.split(' ') {
            for text in identifier.split('*').filter(|text| text.chars().any(|next| !next.is_ascii_digit())) {
                let starts = identifier.starts_with(text);
                let ends = identifier.ends_with(text);
                let fits = |word: &str| match (starts, ends) {
                    _ if text == identifier => word == text,
                    (true, false) if identifier.matches(text).count() == 1 => word.starts_with(text),
                    _ => word.contains(text),
                };
                words.push(Word {
                    text: text.to_owned(),
                    length_prefixed: (text == identifier && !is_raw).then(|| format!("{}{text}", text.len())),
                    implied_in_cpp: CPP_WORDS.split(' ').any(fits),
                    implied_in_rust: RUST_WORDS.split(' ').any(fits),
                });
            }
        }
        Self { words }
    }

    /// The words that every matching name spells out, however it is mangled.
    pub fn certain_words(&self) -> impl Iterator<Item = &str> {
        self.words.iter().filter(|word| !word.implied_in_cpp && !word.implied_in_rust).map(|word| word.text.as_str())
    }

    pub fn admits(&self, raw: &str) -> bool {
        self.words.iter().all(|word| match raw.as_bytes() {
            // Rust's legacy mangling also starts so, but has no lengths within the name of an `impl`.
            [b'_', b'Z', ..] if !raw.contains('$') => {
                word.implied_in_cpp || raw.contains(word.length_prefixed.as_ref().unwrap_or(&word.text))
            }
            [b'_', b'Z', ..] => word.implied_in_cpp || raw.contains(&word.text),
            [b'_', b'R', ..] => word.implied_in_rust || raw.contains(&word.text),
            _ => raw.contains(&word.text),
        })
    }
}

/// The symbols that one of the filters might admit, and some others.
pub(crate) fn candidates<'a>(table: Table<'a>, filters: &[&Prefilter]) -> impl Iterator<Item = Symbol<'a>> + use<'a> {
    let needles: Option<Vec<_>> =
        filters.iter().map(|filter| filter.certain_words().max_by_key(|word| word.len())).collect();
    containing(table, needles.as_deref().unwrap_or(&[""]))
}

/// The symbols whose name holds one of the needles, and some others. Each needle costs one sweep of the string table.
pub(crate) fn containing<'a>(table: Table<'a>, needles: &[&str]) -> impl Iterator<Item = Symbol<'a>> + use<'a> {
    const BLOCK: usize = 16;
    let everything = needles.contains(&"");
    // Linkers let a name share the tail of a longer one, so a name may start anywhere before a hit.
    let mut marked_blocks = Vec::new();
    for finder in needles.iter().filter(|_| !everything).map(Finder::new) {
        let mut from = 0;
        while let Some(hit) = finder.find(&table.strings[from..]).map(|hit| from + hit) {
            let start = memchr::memrchr(0, &table.strings[from..hit]).map_or(from, |nul| from + nul + 1);
            marked_blocks.resize(table.strings.len() / BLOCK + 1, false);
            marked_blocks[start / BLOCK..=hit / BLOCK].fill(true);
            from = hit + 1;
        }
    }
    let symbols = (everything || !marked_blocks.is_empty()).then(|| table.symbols()).into_iter().flatten();
    symbols.filter(move |symbol| everything || marked_blocks.get(symbol.name_offset / BLOCK) == Some(&true))
}

pub(crate) fn occurs(word: &str, strings: &[u8]) -> bool {
    memmem::find(strings, word.as_bytes()).is_some()
}
