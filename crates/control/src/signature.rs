//! Where a function's arguments really are when it is entered.

use std::collections::HashMap;

use slowcall_planner::{Origin, Planner, Prologue};
use slowcall_symbols::{self as symbols, FrameBase, Location, Module, Piece, Type, TypeId, Validity};
use slowcall_template::{Base, MAX_ARGS, Step, Value};

use crate::Object;

/// More of a value than this is never passed in registers, and is not looked for on the stack.
const MOST_BYTES: u64 = 256;

/// One byte of a value.
#[derive(Clone, Debug, PartialEq, Eq)]
enum Byte {
    Unknown,
    /// This byte of that word.
    Of(Base, u8),
    At(Value),
}

/// Where a value is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Place {
    Memory(Value),
    Scattered(Bytes),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Bytes(Vec<Byte>);

/// A function's parameters at one entry.
#[derive(Debug)]
pub(crate) struct Signature {
    pub parameters: Vec<(String, TypeId, Place)>,
    pub result: Option<(TypeId, Place)>,
    pub types: Vec<Type>,
    /// Whether a `std::string` that is only declared, as clang leaves it, is libstdc++'s.
    pub uses_libstdcxx_strings: bool,
}

impl Place {
    fn word(base: Base) -> Self {
        Self::Scattered(Bytes((0..8).map(|byte| Byte::Of(base.clone(), byte)).collect()))
    }

    /// The part that starts this many bytes in.
    pub fn offset(&self, bytes: u64) -> Self {
        match self {
            Self::Memory(address) => Self::Memory(address.clone().then(Step::Add(bytes.cast_signed()))),
            Self::Scattered(all) => match all.0.get(bytes as usize..).unwrap_or_default() {
                [Byte::At(address), ..] if all.0.len() as u64 >= MOST_BYTES => Self::Memory(address.clone()),
                rest => Self::Scattered(Bytes(rest.to_vec())),
            },
        }
    }

    /// A value that holds its first `size` bytes, and the mask of those.
    pub fn scalar(&self, size: u64) -> Option<(Value, u64)> {
        let mask = matches!(size, 1 | 2 | 4 | 8).then(|| u64::MAX >> (64 - 8 * size))?;
        let bytes = match self {
            Self::Memory(address) => return Some((address.clone().then(Step::Load { bytes: size as u8 }), mask)),
            Self::Scattered(bytes) => bytes.0.get(..size as usize)?,
        };
        match &bytes[0] {
            Byte::Of(base, first)
                if bytes.iter().zip(*first..).all(|(byte, index)| *byte == Byte::Of(base.clone(), index)) =>
            {
                Some((Value::new(base.clone()), mask << (8 * first)))
            }
            Byte::At(address) => Self::Memory(address.clone()).scalar(size),
            _ => None,
        }
    }

    /// What it points at.
    pub fn target(&self) -> Self {
        self.scalar(8).map_or(Self::Scattered(Bytes::default()), |(address, _)| Self::Memory(address))
    }
}

impl Signature {
    /// The signatures of those of these entries that have debug information.
    pub fn of(object: &'static Object, entries: &[u64]) -> HashMap<u64, Self> {
        let Some(mut info) = (!entries.is_empty()).then(|| object.debug_info()).flatten() else {
            return HashMap::new();
        };
        let mut signatures = info.signatures(entries);
        forget_dropped_results(object, &mut signatures);
        let place = |(entry, signature)| {
            (entry, object.study(|planner| Placer { module: &object.module, planner, entry }.signature(signature)))
        };
        signatures.into_iter().map(place).collect()
    }
}

/// Takes the result from each function whose compiler may have stopped computing it.
fn forget_dropped_results(object: &'static Object, signatures: &mut HashMap<u64, symbols::Signature>) {
    let entries: Vec<u64> =
        signatures.iter().filter(|(_, signature)| signature.result.is_some()).map(|(&entry, _)| entry).collect();
    if entries.is_empty() {
        return;
    }
    let global = object.module.global_functions(&entries);
    let local: Vec<u64> = entries.into_iter().filter(|entry| !global.contains(entry)).collect();
    if local.is_empty() {
        return;
    }
    let functions = object.module.functions_at(&local);
    let clones: Vec<u64> =
        functions.iter().flat_map(|function| &function.entries).filter(|e| e.reshaped).map(|e| e.address).collect();
    let mut doubtful = Vec::new();
    for (&entry, signature) in signatures.iter_mut() {
        let Some(result) = signature.result.map(|kind| &signature.types[kind]) else { continue };
        if clones.contains(&entry) {
            signature.result = None;
        } else if signature.may_drop_result && !global.contains(&entry) && result_place(result).is_some() {
            doubtful.push((entry, matches!(result, Type::Float(_))));
        }
    }
    let delivered = object.study(|planner| planner.delivered_results(&doubtful));
    for (entry, _) in doubtful.iter().filter(|(entry, _)| !delivered.contains(entry)) {
        signatures.entry(*entry).and_modify(|signature| signature.result = None);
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

struct Placer<'a> {
    module: &'a Module,
    planner: &'a Planner<'a>,
    entry: u64,
}

impl Placer<'_> {
    fn signature(&self, signature: symbols::Signature) -> Signature {
        let symbols::Signature { parameters, result, frame_base, types, .. } = signature;
        let place = |parameter: symbols::Parameter| {
            let place = parameter.location.and_then(|(validity, pieces)| self.place(validity, &pieces, frame_base));
            (parameter.name, parameter.kind, Place::Scattered(place.unwrap_or_default()))
        };
        let mut parameters: Vec<_> = parameters.into_iter().map(place).collect();
        // Two parameters can't arrive in one place: the code has assigned one to the other.
        let firsts: Vec<_> = parameters.iter().map(|(.., place)| place.scalar(1)).collect();
        for ((.., place), first) in parameters.iter_mut().zip(&firsts) {
            let is_passed = first.as_ref().is_some_and(|(value, _)| !matches!(value.base, Base::Constant(_)));
            if is_passed && firsts.iter().filter(|other| *other == first).count() > 1 {
                *place = Place::Scattered(Bytes::default());
            }
        }
        let result = result.and_then(|kind| Some((kind, result_place(&types[kind])?)));
        Signature {
            parameters,
            result,
            types,
            uses_libstdcxx_strings: self.module.mentions("NSt7__cxx1112basic_string"),
        }
    }

    fn place(&self, validity: Validity, pieces: &[Piece], frame_base: Option<FrameBase>) -> Option<Bytes> {
        let at_entry = self.planner.prologue(self.entry, Some(self.entry))?;
        let state = self
            .planner
            .prologue(self.entry, if let Validity::From(address) = validity { Some(address) } else { None })?;
        let is_body = validity == Validity::Body;
        let steady = |register| self.module.steady_depth(self.entry, register).map(|depth| -depth);
        let stack_offset = |register: Option<u16>, offset: i64| {
            let base = match (register, frame_base) {
                (Some(register), _) if is_body => steady(register),
                (Some(register), _) => state.pointer(register),
                (None, Some(FrameBase::Register(register))) => steady(register),
                (None, base) => base.map(|_| 0),
            };
            base?.checked_add(offset)
        };
        let on_stack = |offset: i64| if is_body { state.first_on_stack(offset) } else { state.on_stack(offset) };
        // A register that holds a parameter for the whole body is the one that it came in, if it is such a register.
        let holder = |register| if is_body && at_entry.in_register(register, 0).is_some() { &at_entry } else { &state };
        let in_register = |state: &Prologue, register, byte: u64| byte_of(state.in_register(register, byte as usize));
        let pointer = |byte: &dyn Fn(u64) -> Byte| Place::Scattered(Bytes((0..8).map(byte).collect())).scalar(8);
        let behind = |pointer: Option<(Value, u64)>, offset: i64| {
            pointer.map_or(Byte::Unknown, |(value, _)| Byte::At(value.then(Step::Add(offset))))
        };
        let byte = |location: Location, byte: u64| match location {
            Location::Unknown => Byte::Unknown,
            Location::Register(register) => in_register(holder(register), register, byte),
            Location::EntryRegister(register) => in_register(&at_entry, register, byte),
            Location::Constant(number) if byte < 8 => Byte::Of(Base::Constant(number), byte as u8),
            Location::Constant(_) => Byte::Unknown,
            Location::Memory(register, offset) => match (stack_offset(register, offset), register) {
                (Some(offset), _) => byte_of(on_stack(offset.wrapping_add(byte as i64))),
                (None, Some(register)) => behind(
                    pointer(&|byte| in_register(holder(register), register, byte)),
                    offset.wrapping_add(byte as i64),
                ),
                (None, None) => Byte::Unknown,
            },
            Location::Indirect(register, offset) => {
                let slot = stack_offset(register, offset);
                behind(
                    slot.and_then(|slot| pointer(&|byte| byte_of(on_stack(slot.wrapping_add(byte as i64))))),
                    byte as i64,
                )
            }
        };
        let bytes = pieces.iter().flat_map(|piece| {
            (0..piece.size.unwrap_or(MOST_BYTES).min(MOST_BYTES)).map(move |index| (piece.location, index))
        });
        Some(Bytes(bytes.take(MOST_BYTES as usize).map(|(location, index)| byte(location, index)).collect()))
    }
}

fn byte_of(origin: Option<Origin>) -> Byte {
    match origin {
        Some(Origin::Integer(index, byte)) if index < MAX_ARGS => Byte::Of(Base::Arg(index), byte),
        Some(Origin::Float(index, byte)) => Byte::Of(Base::FloatArg(index), byte),
        _ => Byte::Unknown,
    }
}
