//! Follows a thread's chain of interpreter frames, which may change meanwhile.

use std::sync::Arc;

use slowcall_cpython::Layout;

use super::code::{Code, Codes};
use crate::kernel::Pages;

/// Twice Python's usual limit on recursion.
const MOST_STEPS: usize = 2048;
/// From 3.14 a reference to the code has a tag in its lowest bits.
const TAG: u64 = 3;

/// One frame of the interpreter's.
#[derive(Clone, Debug)]
pub struct Link {
    address: u64,
    pub code: Arc<Code>,
    pub instruction: u64,
    /// An address on the machine's stack, in the frame of the evaluator that runs it. Zero if that is unknown.
    pub evaluator: u64,
}

#[derive(Clone, Debug, Default)]
pub struct Chain {
    /// Innermost first.
    pub links: Vec<Link>,
    /// It reaches the outermost frame.
    pub is_complete: bool,
}

impl Link {
    fn is_same_frame(&self, other: &Self) -> bool {
        self.address == other.address && Arc::ptr_eq(&self.code, &other.code)
    }

    fn has_returned(&self, layout: &Layout, pages: &mut Pages) -> bool {
        let opcodes = &layout.opcodes;
        let others = [opcodes.return_constant, opcodes.monitored_return_value, opcodes.monitored_return_constant];
        let opcode = pages.byte(self.instruction).map(u64::from);
        opcode.is_none_or(|opcode| opcode == opcodes.return_value || others.contains(&Some(opcode)))
    }
}

impl Chain {
    /// The frames of a thread state. `None` if they make no sense, as when one was freed while they were read.
    ///
    /// The pointer to the innermost frame is read before the frame is, which may have returned by then. It is left out.
    pub fn read(state: u64, layout: &Layout, codes: &mut Codes, pages: &mut Pages) -> Option<Self> {
        let fields = &layout.frame;
        let mut c_frame = 0;
        let mut frame = pages.word(state + layout.thread.frame)?;
        if let Some(current) = layout.thread.c_frame_current {
            c_frame = frame;
            frame = pages.word(c_frame.checked_add(current)?)?;
        }
        let mut links = Vec::<Link>::new();
        // How many of them have their evaluator.
        let mut placed = 0;
        let mut is_in_generator = false;
        for _ in 0..MOST_STEPS {
            if frame == 0 {
                // A generator that has yielded has no caller. Any true chain begins with a call from C.
                return (placed == links.len() && !is_in_generator).then_some(Self { links, is_complete: true });
            }
            let owner = u64::from(pages.byte(frame.checked_add(fields.owner)?)?);
            let mut evaluator = fields.first_entry_owner.filter(|&first| owner >= first).map(|_| frame);
            if evaluator.is_none() {
                let instruction = pages.word(frame + fields.instruction)?;
                let code = codes.at(pages.word(frame + fields.code)? & !TAG, layout, pages);
                let link = code.filter(|code| code.has(instruction));
                let link = link.map(|code| Link { address: frame, code, instruction, evaluator: 0 });
                if links.is_empty() {
                    links.extend(link.filter(|link| !link.has_returned(layout, pages)));
                } else {
                    links.push(link?);
                }
            }
            if let Some((is_entry, previous)) = fields.is_entry.zip(layout.thread.c_frame_previous)
                && pages.byte(frame + is_entry)? != 0
            {
                evaluator = Some(c_frame);
                c_frame = pages.word(c_frame.checked_add(previous)?)?;
            }
            if let Some(evaluator) = evaluator {
                links[placed..].iter_mut().for_each(|link| link.evaluator = evaluator);
                placed = links.len();
            }
            is_in_generator = owner == fields.generator_owner;
            frame = pages.word(frame + fields.previous)?;
        }
        Some(Self { links, is_complete: false })
    }

    /// The outer frames that a later reading has too, down to the first that has moved on. What that one had called
    /// may be of another moment. To try again until two readings agree would favour the code that stays put.
    pub fn confirmed_by(mut self, later: &Self) -> Self {
        let mut kept = 0;
        for (link, again) in self.links.iter().rev().zip(later.links.iter().rev()) {
            if !link.is_same_frame(again) {
                break;
            }
            kept += 1;
            if link.instruction != again.instruction {
                break;
            }
        }
        self.links.drain(..self.links.len() - kept);
        self
    }

    /// Whether the two have the same frames at the same instructions.
    pub fn is_same(&self, other: &Self) -> bool {
        let is_same = |(one, other): (&Link, &Link)| one.is_same_frame(other) && one.instruction == other.instruction;
        self.links.len() == other.links.len() && self.links.iter().zip(&other.links).all(is_same)
    }
}
