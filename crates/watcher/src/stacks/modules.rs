//! The modules of one process, as unwinding needs them.

use std::cell::RefCell;
use std::collections::HashMap;

use slowcall_control::{Loaded, Object};
use slowcall_intercept::gates;
use slowcall_process::Process;
use slowcall_symbols::{AnyFrame, LoadedModule, Registers, RuntimeAddress, StackWalk};

use super::jit::Jit;
use super::{Frame, Place, Stack, Unwound};
use crate::kernel::{ThreadId, read_words};

const MOST_FRAMES: usize = 128;

#[derive(Default)]
pub struct Modules {
    pub all: Vec<Loaded>,
    agent: Option<Loaded>,
    /// The real return address behind each gate that has been met. A gate keeps it for good.
    gates: RefCell<HashMap<u64, u64>>,
}

impl Modules {
    /// `None` if the process has ended.
    pub fn read(pid: u32) -> Option<Self> {
        let process = Process { pid };
        let mut all = process.modules().ok().filter(|all| !all.is_empty())?;
        let vdso = process.mappings().ok()?.into_iter().find(|mapping| mapping.path.as_os_str() == "[vdso]");
        all.extend(vdso.zip(Object::vdso()).map(|(mapping, object)| Loaded { object, bias: mapping.addresses.start }));
        let agent = all.iter().copied().find(|loaded| loaded.object.is_agent());
        Some(Self { all, agent, gates: RefCell::default() })
    }

    /// Whether every address that had a meaning in `earlier` still has it.
    pub fn extends(&self, earlier: &Self) -> bool {
        earlier.all.iter().all(|loaded| self.all.contains(loaded))
    }

    pub fn unwind(
        &self,
        thread: ThreadId,
        registers: Registers,
        jit: Option<&Jit>,
        read: impl Fn(u64) -> Option<u64>,
    ) -> Unwound {
        let modules = self.all.iter().map(|loaded| LoadedModule { module: &loaded.object.module, bias: loaded.bias });
        let through_gate =
            |address: RuntimeAddress| self.behind_gate(thread, address.0).map_or(address, RuntimeAddress);
        let mut walk = StackWalk::new(modules, registers, |address| read(address.0)).translating(through_gate);
        let mut stack = Stack::default();
        let mut return_slots = Vec::new();
        if let Some(jit) = jit {
            walk = walk.through(jit);
        }
        for frame in std::iter::from_fn(|| walk.next_of_any_kind()).take(MOST_FRAMES) {
            let frame = match frame {
                AnyFrame::InModule(frame) => frame,
                AnyFrame::Generated(address) => {
                    let original = jit.and_then(|jit| jit.original_of(address, &self.all));
                    let generated = || Frame::Generated(jit.and_then(|jit| jit.name_at(address)));
                    stack.frames.push(original.map_or_else(generated, Frame::Native));
                    return_slots.push(return_slots.last().copied().unwrap_or(registers.stack_pointer.0));
                    continue;
                }
            };
            return_slots.extend(frame.return_slot.map(|slot| slot.0));
            // Python's functions need no perf map.
            if let Some(jit) = jit.filter(|_| self.all[frame.module].object.python().is_none()) {
                jit.pass(frame.module);
            }
            if frame.is_translated {
                stack.gated.push(stack.frames.len());
            }
            stack.frames.push(Frame::Native(Place { object: self.all[frame.module].object, address: frame.address.0 }));
        }
        stack.is_complete = walk.is_complete();
        Unwound { stack, return_slots }
    }

    fn behind_gate(&self, thread: ThreadId, address: u64) -> Option<u64> {
        let agent = self.agent?;
        let in_file = address.checked_sub(agent.bias)?;
        let place = gates::real_return_place(in_file, |code| agent.object.module.bytes_from(code))?;
        let mut gates = self.gates.borrow_mut();
        if let Some(&real) = gates.get(&address) {
            return Some(real);
        }
        let [real @ (1..)] = read_words(thread, agent.bias.wrapping_add(place))? else { return None };
        gates.insert(address, real);
        Some(real)
    }

    /// Where a variable at this address would be. Zeroed data lies past the end of its module's file.
    pub fn place_of_data(&self, address: u64) -> Option<Place> {
        let below = self.all.iter().map(|loaded| (loaded.span().start, loaded)).filter(|&(start, _)| start <= address);
        let (_, loaded) = below.max_by_key(|&(start, _)| start)?;
        Some(Place { object: loaded.object, address: address.wrapping_sub(loaded.bias) })
    }
}
