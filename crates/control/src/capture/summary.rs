//! Describes a call that has no template, by its signature: `parse(path="a.csv", options={rows=3, ...})`.

use slowcall_symbols::{Field, Type};
use slowcall_template::{Format, MAX_HOLES, Shape, Shown, Template};

use super::Signature;
use super::shown::{DEEPEST, Reach, Typed};

const UNKNOWN: &str = "?";
/// Each is read at every entry.
const MOST_FIELDS: usize = 6;
/// A reference's own fields, and theirs.
const LEVELS: usize = 2;
/// Bounds the work on a record that has little to show, or that corrupt information makes circular.
const MOST_FIELDS_TRIED: usize = 256;
/// Parts of the names of types by which threads share the record that holds one.
const LOCKS: [&str; 4] = ["mutex", "rwlock", "spinlock", "atomic"];

/// What is left to spend on one parameter's fields.
struct Allowance {
    reads: usize,
    tries: usize,
    /// Whether to read what a field points at. Another thread may be freeing that, under a lock that the call has yet to take.
    follows_pointers: bool,
}

impl Signature {
    pub(super) fn call_template(&self, function: &str) -> Template {
        self.call_pieces(function).into_iter().collect()
    }

    /// The same with ` = -1` after it, if the result can be read.
    pub(super) fn template_with_result(&self, function: &str) -> Option<Template> {
        let (kind, place) = self.result.clone()?;
        let mut pieces = self.call_pieces(function);
        pieces.push(Shown::Text(" = ".into()));
        pieces.push(self.show(&Typed::new(kind, place), DEEPEST)?);
        let template: Template = pieces.into_iter().collect();
        // A template drops the reads that are past its limit.
        template.reads().last()?.at_return().then_some(template)
    }

    fn call_pieces(&self, function: &str) -> Vec<Shown> {
        let values: Vec<_> =
            self.parameters.iter().map(|parameter| Typed::new(parameter.kind, parameter.place.clone())).collect();
        // Every parameter has a read and so has the result. References to records share the rest.
        let spare = MAX_HOLES.saturating_sub(values.len() + 1);
        let records = values.iter().filter_map(|value| self.referenced_record(value)).count();
        let most_fields = (1 + spare / records.max(1)).min(MOST_FIELDS);

        let name = function.rsplit("::").next().unwrap_or(function);
        let mut pieces = vec![Shown::Text(format!("{name}("))];
        for (index, (parameter, value)) in self.parameters.iter().zip(&values).enumerate() {
            let comma = if index == 0 { "" } else { ", " };
            let equals = if parameter.name.is_empty() { "" } else { "=" };
            pieces.push(Shown::Text(format!("{comma}{}{equals}", parameter.name)));
            pieces.extend(self.parameter_pieces(value, most_fields));
        }
        pieces.push(Shown::Text(")".into()));
        pieces
    }

    fn parameter_pieces(&self, value: &Typed, most_fields: usize) -> Vec<Shown> {
        let record = self.referenced_record(value);
        if let Some(length) = self.show_length(record.as_ref().unwrap_or(value)) {
            return vec![length];
        }
        let fields = record.and_then(|record| {
            let follows_pointers = !self.holds_lock(&record);
            let mut allowance = Allowance { reads: most_fields, tries: MOST_FIELDS_TRIED, follows_pointers };
            self.record_pieces(&record, LEVELS, &mut allowance)
        });
        fields.unwrap_or_else(|| vec![self.show(value, DEEPEST).unwrap_or_else(|| Shown::Text(UNKNOWN.into()))])
    }

    /// What a reference leads to, if that is a record which does not show as one value.
    fn referenced_record(&self, value: &Typed) -> Option<Typed> {
        let mut value = value.clone();
        for followed in 0..DEEPEST {
            match self.types[value.kind] {
                Type::Pointer { to, is_reference: true } => value = Typed::new(to, value.place.pointee()),
                Type::Record { .. } if followed > 0 => {
                    return matches!(self.show(&value, 0), Some(Shown::Text(_))).then_some(value);
                }
                _ => break,
            }
        }
        None
    }

    fn holds_lock(&self, record: &Typed) -> bool {
        let is_lock = |field: &Field| match &self.types[field.kind] {
            Type::Record { name, .. } => {
                let name = name.split('<').next().unwrap_or_default().to_lowercase();
                LOCKS.iter().any(|lock| name.contains(lock))
            }
            _ => false,
        };
        self.search(record, Reach::Nested, &is_lock).is_some()
    }

    /// Its first fields that say something, in braces, with `...` for all others. `None` if no field does.
    fn record_pieces(&self, record: &Typed, levels: usize, allowance: &mut Allowance) -> Option<Vec<Shown>> {
        let mut pieces = Vec::new();
        let mut is_whole = true;
        // The next field is the last. A base class's fields take its place.
        let mut waiting = self.listed_fields(record)?;
        while let Some((name, field)) = waiting.pop() {
            if allowance.reads == 0 || allowance.tries == 0 {
                is_whole = false;
                break;
            }
            allowance.tries -= 1;
            if name.is_empty()
                && let Some(inherited) = self.listed_fields(&field)
            {
                waiting.extend(inherited);
            } else if let Some(label) = label(name)
                && let Some(shown) = self.field_pieces(&field, levels - 1, allowance)
            {
                let before = if pieces.is_empty() { "{" } else { ", " };
                pieces.push(Shown::Text(format!("{before}{label}")));
                pieces.extend(shown);
            } else {
                is_whole &= name.starts_with("_vptr");
            }
        }
        if pieces.is_empty() {
            return None;
        }
        pieces.push(Shown::Text(if is_whole { "}" } else { ", ...}" }.into()));
        Some(pieces)
    }

    /// A record's fields, the last first. Nothing tells which field of a union is in use, or who is writing to a cell.
    fn listed_fields(&self, record: &Typed) -> Option<Vec<(&str, Typed)>> {
        let Type::Record { name, fields: Some(fields), is_union: false, .. } = &self.types[record.kind] else {
            return None;
        };
        let parts = fields.iter().rev().map(|field| (field.name.as_str(), record.part(field, field.bit_offset)));
        (!name.starts_with("UnsafeCell<")).then(|| parts.collect())
    }

    fn field_pieces(&self, field: &Typed, levels: usize, allowance: &mut Allowance) -> Option<Vec<Shown>> {
        let shown = self.show_length(field).or_else(|| self.show(field, DEEPEST))?;
        let Shown::Read(read, format) = &shown else {
            return if levels == 0 { None } else { self.record_pieces(field, levels, allowance) };
        };
        let is_behind_pointer = match self.types[field.kind] {
            Type::Pointer { .. } => true,
            Type::Record { .. } => read.shape != Shape::Scalar,
            _ => false,
        };
        // An address says nothing about a call.
        if *format == Format::Hex || (is_behind_pointer && !allowance.follows_pointers) {
            return None;
        }
        allowance.reads -= 1;
        Some(vec![shown])
    }
}

/// What comes before a field's value, unless the field is one of the C++ library's own.
fn label(name: &str) -> Option<String> {
    // rustc numbers a tuple's fields.
    let is_numbered = name.strip_prefix("__").is_some_and(|number| number.parse::<u32>().is_ok());
    if is_numbered {
        return Some(String::new());
    }
    let is_reserved = name.is_empty() || name.starts_with("__") || name.starts_with("_M_");
    (!is_reserved).then(|| format!("{name}="))
}
