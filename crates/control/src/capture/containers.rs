//! The strings and collections of libstdc++, libc++ and Rust, which are known by their names and fields.

use slowcall_symbols::{Field, Type, TypeId};
use slowcall_template::{Format, LibcxxLayout, Read, Shape, Shown, Step, Value};

use super::Signature;
use super::shown::{RECORD, Reach, Typed, text};

/// How the names of the collections start that keep their length in a field.
const COUNTED: [&str; 15] = [
    "map<",
    "multimap<",
    "set<",
    "multiset<",
    "unordered_map<",
    "unordered_multimap<",
    "unordered_set<",
    "unordered_multiset<",
    "list<",
    "HashMap<",
    "HashSet<",
    "BTreeMap<",
    "BTreeSet<",
    "VecDeque<",
    "BinaryHeap<",
];

impl Signature {
    /// A string's text, the length of a Rust slice or `Vec`, or else the mark of a record.
    pub(super) fn show_container(&self, name: &str, value: &Typed) -> Option<Shown> {
        let has = |name| self.nested(value, &[name]).is_some();
        let length = || self.nested(value, &["length", "len", "_M_len", "__size_", "__size"])?.place.as_word();
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_string = ["&str", "&mut str", "&std::path::Path"].contains(&name)
            || starts(&["basic_string_view<char,", "alloc::boxed::Box<str,"])
            || (name == "String" && has("vec"));
        if is_string {
            let pointer = self.search(value, Reach::Nested, &|field| self.is_pointer(field.kind))?;
            Some(text(pointer.place.as_word()?, Some(length()?)))
        } else if starts(&["basic_string<char,"]) {
            self.show_cpp_string(name, value)
        } else if starts(&["&[", "&mut [", "alloc::boxed::Box<["]) || (starts(&["Vec<"]) && has("buf")) {
            Some(count(length()?))
        } else {
            Some(Shown::Text(RECORD.into()))
        }
    }

    /// The length of any other collection. In a template's hole, a reference to one stands for its address.
    pub(super) fn show_length(&self, value: &Typed) -> Option<Shown> {
        let Type::Record { name, .. } = &self.types[value.kind] else { return None };
        if name.starts_with("vector<") {
            return self.vector_length(value).map(count);
        }
        COUNTED.iter().find(|prefix| name.starts_with(*prefix))?;
        let is_word = |field: &Field| self.types[field.kind] == Type::Integer { size: 8, signed: false };
        let word = |record: &Typed, names: &[&str]| {
            self.search(record, Reach::Nested, &|field| names.contains(&field.name.as_str()) && is_word(field))
        };
        // Each of Rust's is reached through its own fields, so that a program's namesake is not taken for it.
        let through = |outer, inner| word(&self.nested(value, &[outer])?, &[inner]);
        let beside = |other, name| self.nested(value, &[other]).and_then(|_| word(value, &[name]));
        let length = word(value, &["_M_node_count", "_M_element_count", "_M_size", "__size_"])
            // Until version 20, libc++ paired a length with an allocator, a comparison or a hash.
            .or_else(|| word(&self.nested(value, &["__pair3_", "__p2_", "__size_alloc_"])?, &["__value_"]))
            .or_else(|| self.nested(value, &["growth_left"]).and_then(|_| through("base", "items")))
            .or_else(|| beside("_marker", "length"))
            .or_else(|| beside("buf", "len"))?;
        length.place.as_word().map(count)
    }

    fn show_cpp_string(&self, name: &str, string: &Typed) -> Option<Shown> {
        let is_declared_only = self.fields(string.kind).is_none();
        if let Some(length) = self.nested(string, &["_M_string_length"]) {
            // clang may only declare the type of the field that holds the pointer.
            let pointer = self.nested(string, &["_M_dataplus"])?;
            Some(text(pointer.place.as_word()?, Some(length.place.as_word()?)))
        } else if let Some(layout) = self.libcxx_layout(name, string) {
            let address = string.place.address()?;
            let length = address.clone().then(Step::LibcxxLength(layout));
            Some(text(address.then(Step::LibcxxCharacters(layout)), Some(length)))
        } else if is_declared_only && self.uses_libstdcxx_strings && name.contains(" std::char_traits<") {
            Some(text(string.place.as_word()?, Some(string.place.offset(8).as_word()?)))
        } else {
            Some(Shown::Text(RECORD.into()))
        }
    }

    fn libcxx_layout(&self, name: &str, string: &Typed) -> Option<LibcxxLayout> {
        if self.fields(string.kind).is_none() {
            // No inline code touches such a string, so its layout is the library's. `__1` names the stable ABI.
            return name.contains(" std::__1::char_traits<").then_some(LibcxxLayout::Standard);
        }
        let long = self.nested(string, &["__l"]).filter(|long| long.place.address() == string.place.address())?;
        let offset = |name| Some(self.fields(long.kind)?.iter().find(|field| field.name == name)?.bit_offset / 8);
        match (offset("__size_")?, offset("__data_")?) {
            (8, 16) => Some(LibcxxLayout::Standard),
            (8, 0) => Some(LibcxxLayout::Alternate),
            _ => None,
        }
    }

    fn vector_length(&self, vector: &Typed) -> Option<Value> {
        let first = self.nested(vector, &["_M_start", "__begin_"])?;
        let end = self.nested(vector, &["_M_finish", "__end_"])?;
        let Type::Pointer { to, .. } = self.types[first.kind] else { return None };
        let item_size = self.size_of(to).filter(|&size| size > 0)?;
        let address = first.place.address().filter(|_| end.place == first.place.offset(8))?;
        Some(address.then(Step::CountBetween { item_size }))
    }

    fn size_of(&self, kind: TypeId) -> Option<u64> {
        match self.types[kind] {
            Type::Bool => Some(1),
            Type::Integer { size, .. } | Type::Char(size) | Type::Float(size) | Type::Enum { size, .. } => Some(size),
            Type::Pointer { .. } => Some(8),
            Type::Record { size, .. } => size,
            Type::Array { .. } | Type::Opaque => None,
        }
    }

    fn is_pointer(&self, kind: TypeId) -> bool {
        matches!(self.types[kind], Type::Pointer { .. })
    }

    /// The nearest field, at any depth, that has one of these names.
    fn nested(&self, record: &Typed, names: &[&str]) -> Option<Typed> {
        self.search(record, Reach::Nested, &|field| names.contains(&field.name.as_str()))
    }
}

fn count(length: Value) -> Shown {
    Shown::Read(Read::new(length, Shape::Scalar), Format::Length)
}
