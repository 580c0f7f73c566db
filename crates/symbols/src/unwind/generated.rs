//! Unwinds code that a JIT generated, which has no unwind rules.
//!
//! The code itself must show where its return address is, and the word there must be an address in code, just after a
//! call. A frame pointer is followed only where the code is seen to use one, or where it is V8's and in a call: V8 finds
//! its own frames that way.

use std::cell::RefCell;
use std::collections::HashMap;

use super::registers::{Position, Registers, RuntimeAddress};
use super::rules::Step;
use super::stack::{Place, Stack};
use crate::arch::WayOut;
use crate::arch::stack::WORD;
use crate::arch::way_out::{self, Start, Window};

/// The code of a process that is in none of its modules.
pub trait GeneratedCode {
    /// Whether a JIT has put code at this address.
    fn contains(&self, address: RuntimeAddress) -> bool;
    /// Fills `bytes` from there, if it can.
    fn read(&self, address: RuntimeAddress, bytes: &mut [u8]) -> Option<()>;
    /// The index of the module that holds V8, whose builtins were generated when it was built.
    fn v8_module(&self) -> Option<usize>;
    /// Where walks keep what they have learned of this code.
    fn call_sites(&self) -> &CallSites;
}

/// The return addresses in generated code that have been checked. They hold until code is replaced.
#[derive(Default)]
pub struct CallSites(RefCell<HashMap<u64, Option<WayOut>>>);

impl Stack<'_> {
    /// Whether this is one of V8's builtins.
    pub fn is_builtin(&self, place: Place) -> bool {
        let module = self.module(place);
        self.generated.is_some_and(|generated| generated.v8_module() == Some(place.module))
            && module.fde_extent(place.address.0).is_none()
            && module.code_at(place.address.0).is_some()
            && !module.is_stub(place.address.0)
    }

    pub fn is_generated(&self, address: RuntimeAddress) -> bool {
        let Some(generated) = self.generated else { return false };
        self.locate(address).map_or_else(|| generated.contains(address), |place| self.is_builtin(place))
    }

    /// Whether `position` is just after a call in generated code.
    pub fn is_generated_call(&self, position: Position) -> bool {
        matches!(position, Position::InCall(address) if self.call_site(address).is_some())
    }

    /// Unwinds a frame of generated code.
    pub fn step_generated(&self, frame: Registers) -> Option<Step> {
        let way_out = match frame.position {
            Position::InCall(address) => self.call_site(address)??,
            Position::Interrupted(address) => self.way_out(address, false)?,
        };
        let above = |bytes: u64| frame.stack_pointer.0.checked_add(bytes).map(RuntimeAddress);
        let saved_at = |slot: RuntimeAddress| Some((slot.offset(WORD.cast_signed())?, Some((self.read)(slot)?)));
        let (return_slot, frame_pointer) = match way_out {
            WayOut::Bare { depth } => (above(depth)?, frame.frame_pointer),
            WayOut::Saved { depth } => saved_at(above(depth)?)?,
            WayOut::FramePointer => {
                let is_in_stack = |&pointer: &u64| pointer >= frame.stack_pointer.0 && pointer.is_multiple_of(WORD);
                saved_at(RuntimeAddress(frame.frame_pointer.filter(is_in_stack)?))?
            }
        };
        let position = self.position_in(return_slot).filter(|&position| self.can_return_to(position))?;
        let stack_pointer = return_slot.offset(WORD.cast_signed())?;
        Some(Step::new(Registers { position, stack_pointer, frame_pointer, link_register: None }, Some(return_slot)))
    }

    /// `None` if no call in generated code returns to `address`. Otherwise its frame's way out, if that is known.
    fn call_site(&self, address: RuntimeAddress) -> Option<Option<WayOut>> {
        let generated = self.generated?;
        let CallSites(known) = generated.call_sites();
        if let Some(&way_out) = known.borrow().get(&address.0) {
            return Some(way_out);
        }
        if !self.is_generated(Position::InCall(address).instruction()) {
            return None;
        }
        self.code(address.0.checked_sub(size_of::<Window>() as u64)?).filter(way_out::ends_with_call)?;
        let way_out = match self.way_out(address, true) {
            found if generated.v8_module().is_none() => found,
            // This is another JIT's, such as an addon's. Its depth is not trusted, as V8's callees pop their arguments.
            Some(WayOut::Bare { .. }) => None,
            _ => Some(WayOut::FramePointer),
        };
        known.borrow_mut().insert(address.0, way_out);
        Some(way_out)
    }

    fn way_out(&self, address: RuntimeAddress, is_after_call: bool) -> Option<WayOut> {
        let calls_have_frames = self.generated?.v8_module().is_some();
        way_out::find(Start { address: address.0, is_after_call, calls_have_frames }, &|address| self.code(address))
    }

    fn code(&self, address: u64) -> Option<Window> {
        if let Some(place) = self.locate(RuntimeAddress(address)) {
            return self.module(place).bytes_from(place.address.0)?.first_chunk().copied();
        }
        let mut bytes = Window::default();
        self.generated?.read(RuntimeAddress(address), &mut bytes)?;
        Some(bytes)
    }
}
