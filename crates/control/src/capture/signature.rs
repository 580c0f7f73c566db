//! A function's parameters and result, each with the place that it really has.

use std::collections::HashMap;

use slowcall_symbols::{Signature as Declaration, Type, TypeId};
use slowcall_template::Base;

use super::locate::Locator;
use super::place::Place;
use crate::modules::Object;

/// A function's parameters at one entry, and its result.
#[derive(Debug)]
pub(crate) struct Signature {
    pub(super) parameters: Vec<Parameter>,
    pub(super) result: Option<(TypeId, Place)>,
    /// Whether its compiler may stop computing a result without making a clone.
    pub(super) may_drop_result: bool,
    pub(super) types: Vec<Type>,
    /// Whether a `std::string` that is only declared, as clang leaves it, is libstdc++'s.
    pub(super) uses_libstdcxx_strings: bool,
}

#[derive(Debug)]
pub(super) struct Parameter {
    /// Empty if it has no name.
    pub name: String,
    pub kind: TypeId,
    pub place: Place,
}

impl Signature {
    /// The signatures of those of these entries that have debug information.
    pub(super) fn of(object: &'static Object, entries: &[u64]) -> HashMap<u64, Self> {
        let mut signatures = HashMap::new();
        if entries.is_empty() {
            return signatures;
        }
        let Some(mut info) = object.debug_info() else { return signatures };
        for (entry, declaration) in info.signatures(entries) {
            let frame_base = declaration.frame_base;
            let signature = object.study(|planner| {
                Self::locate(declaration, Locator { module: &object.module, planner, entry, frame_base })
            });
            signatures.insert(entry, signature);
        }
        signatures
    }

    /// If it has a result that can be read, whether that is a float.
    pub(super) fn returns_float(&self) -> Option<bool> {
        self.result.as_ref().map(|&(kind, _)| matches!(self.types[kind], Type::Float(_)))
    }

    fn locate(declaration: Declaration, locator: Locator) -> Self {
        let mut parameters = Vec::new();
        for declared in declaration.parameters {
            let place = declared.location.and_then(|(validity, pieces)| locator.place(validity, &pieces));
            parameters.push(Parameter {
                name: declared.name,
                kind: declared.kind,
                place: place.unwrap_or(Place::UNKNOWN),
            });
        }
        forget_shared_places(&mut parameters);
        let types = declaration.types;
        Self {
            parameters,
            result: declaration.result.and_then(|kind| Some((kind, result_place(&types[kind])?))),
            may_drop_result: declaration.may_drop_result,
            types,
            uses_libstdcxx_strings: locator.module.mentions("NSt7__cxx1112basic_string"),
        }
    }
}

/// Two parameters can't arrive in one place: the code has assigned one to the other.
fn forget_shared_places(parameters: &mut [Parameter]) {
    let first_bytes: Vec<_> = parameters.iter().map(|parameter| parameter.place.scalar(1)).collect();
    for (parameter, first) in parameters.iter_mut().zip(&first_bytes) {
        let is_passed = first.as_ref().is_some_and(|(value, _)| !matches!(value.base, Base::Constant(_)));
        if is_passed && first_bytes.iter().filter(|other| *other == first).count() > 1 {
            parameter.place = Place::UNKNOWN;
        }
    }
}

/// Where a result of this type is, if it comes in one register.
fn result_place(kind: &Type) -> Option<Place> {
    match kind {
        Type::Float(4 | 8) => Some(Place::word(Base::FloatReturn)),
        Type::Integer { size: ..=8, .. } | Type::Bool | Type::Char(_) | Type::Enum { .. } | Type::Pointer { .. } => {
            Some(Place::word(Base::Return))
        }
        _ => None,
    }
}
