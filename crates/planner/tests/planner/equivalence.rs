//! Checks plans against a full linear decode of their module, sharing no reasoning with the planner.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, Instruction, Mnemonic, OpKind, Register};
use slowcall_planner::Image;
use slowcall_protocol::plan::{Edit, Plan};

const THUNK: u64 = 0x3000_0000;
const BODY: u64 = 0x3000_1000;

/// Panics unless the plans, all applied together, leave the module doing what it did.
pub fn check<'a>(image: &Image, plans: impl Iterator<Item = &'a [u8]>) {
    let module = Module::decode(image);
    let mut owners = BTreeMap::new();
    for plan in plans {
        let hook = Hook::place(&module, Plan::parse(plan).expect("the planner's own plan parses"));
        let entry = hook.plan.entry();
        let touched: BTreeSet<u64> = hook.edits.iter().flat_map(range_of).chain(hook.copied.clone()).collect();
        for address in touched {
            assert_eq!(owners.insert(address, entry), None, "{entry:#x} shares {address:#x} with another plan");
        }
        hook.check_entry();
        hook.check_body();
        hook.check_edits();
    }
}

struct Module<'a> {
    image: &'a Image<'a>,
    instructions: Vec<Instruction>,
    /// The target and the index of every direct branch.
    branches: BTreeSet<(u64, usize)>,
}

impl<'a> Module<'a> {
    fn decode(image: &'a Image<'a>) -> Self {
        let extents = image.functions.iter().chain(&image.code).flat_map(|range| [range.start, range.end]);
        let cuts: Vec<u64> = extents.collect::<BTreeSet<_>>().into_iter().collect();
        let mut module = Self { image, instructions: Vec::new(), branches: BTreeSet::new() };
        for cut in cuts.windows(2).filter(|cut| image.code.iter().any(|section| section.contains(&cut[0]))) {
            let bytes = module.bytes(cut[0]..cut[1]);
            if bytes.iter().any(|&byte| byte != 0) {
                module.instructions.extend(Decoder::with_ip(64, bytes, cut[0], DecoderOptions::NONE));
            }
        }
        let branches = module.instructions.iter().enumerate().filter_map(|(i, branch)| Some((target(branch)?, i)));
        module.branches = branches.collect();
        module
    }

    fn bytes(&self, range: Range<u64>) -> &'a [u8] {
        let (start, bytes) = self.image.segments.iter().rfind(|(start, _)| *start <= range.start).unwrap();
        &bytes[(range.start - start) as usize..(range.end - start) as usize]
    }

    fn index(&self, address: u64) -> usize {
        self.instructions.partition_point(|instruction| instruction.ip() < address)
    }

    fn branches_into(&self, range: Range<u64>) -> impl Iterator<Item = (u64, &Instruction)> {
        self.branches.range((range.start, 0)..(range.end, 0)).map(|&(to, index)| (to, &self.instructions[index]))
    }

    fn assert_never_runs(&self, range: Range<u64>) {
        let is_filler = |filler: &Instruction| matches!(filler.mnemonic(), Mnemonic::Nop | Mnemonic::Int3);
        let last = self.instructions[..self.index(range.end)].iter().rfind(|last| !is_filler(last)).unwrap();
        let stops = matches!(last.mnemonic(), Mnemonic::Ret | Mnemonic::Jmp | Mnemonic::Ud2 | Mnemonic::Hlt);
        assert!(stops && last.next_ip() <= range.start, "{range:x?} is reached from {:#x}", last.ip());
        assert_eq!(self.branches_into(last.next_ip()..range.end).count(), 0, "{range:x?} is branched to");
    }
}

struct Hook<'a> {
    module: &'a Module<'a>,
    plan: Plan<'a>,
    body: Vec<u8>,
    edits: Vec<Edit>,
    displaced: &'a [Instruction],
    copied: Range<u64>,
}

impl<'a> Hook<'a> {
    fn place(module: &'a Module<'a>, plan: Plan<'a>) -> Self {
        let mut body = vec![0; plan.body_len()];
        plan.write_body(&mut body, BODY, 0).unwrap();
        let edits: Vec<Edit> = plan.edits(THUNK, BODY, 0).map(Result::unwrap).collect();
        let site = edits.last().unwrap().address;
        let rest = &module.instructions[module.index(site)..];
        let displaced = &rest[..rest.iter().take_while(|moved| plan.body_offset_of(moved.ip()).is_some()).count()];
        assert_eq!(plan.body_offset_of(site), Some(0));
        Self { module, plan, body, edits, displaced, copied: site..displaced.last().unwrap().next_ip() }
    }

    /// Where the edited branch at `address` ends up, through a hop if there is one.
    fn follow(&self, address: u64) -> Option<u64> {
        let edit = self.edits.iter().find(|edit| edit.address == address)?;
        let branch = decode(&edit.replacement, address);
        assert_eq!(branch.len(), edit.replacement.len());
        let to = target(&branch).unwrap();
        Some(self.follow(to).unwrap_or(to))
    }

    fn in_body(&self, original: u64) -> Option<u64> {
        let original = if original == self.plan.entry() { self.copied.start } else { original };
        self.plan.body_offset_of(original).map(|offset| BODY + offset as u64)
    }

    fn check_entry(&self) {
        let (entry, site) = (self.plan.entry(), self.copied.start);
        let first = &self.module.instructions[self.module.index(entry)];
        assert_eq!(site, if first.mnemonic() == Mnemonic::Endbr64 { first.next_ip() } else { entry });
        assert_eq!(self.follow(site), Some(THUNK), "{entry:#x}");
        let overwritten = range_of(self.edits.last().unwrap());
        if overwritten.end > self.copied.end {
            self.module.assert_never_runs(self.copied.end..overwritten.end);
        }
        assert!(!self.plan.replaces_one_instruction() || self.displaced.len() == 1);

        // If a copied branch is also left in place, the whole original of the copy must be out of use.
        let survives = self.displaced.last().unwrap().ip() >= overwritten.end;
        let function = self.module.image.functions.iter().find(|function| function.contains(&entry)).unwrap();
        for (to, branch) in self.module.branches_into(entry..if survives { self.copied.end } else { overwritten.end }) {
            let is_call = branch.mnemonic() == Mnemonic::Call;
            let is_new_call = to <= site && is_call || to == entry && !function.contains(&branch.ip());
            if !is_new_call && !self.copied.contains(&branch.ip()) {
                let expected = self.in_body(to).expect("the branch's target was copied");
                assert_eq!(self.follow(branch.ip()), Some(expected), "{:#x} enters {entry:#x}", branch.ip());
            }
        }
    }

    fn check_edits(&self) {
        for (index, edit) in self.edits.iter().enumerate() {
            assert_eq!(*edit.original, *self.module.bytes(range_of(edit)));
            let (before, after) = (decode(&edit.original, edit.address), decode(&edit.replacement, edit.address));
            assert!(self.edits[index..].iter().all(|later| Some(later.address) != target(&after)), "hops come first");
            let is_aimed_at = |other: &Edit| target(&decode(&other.replacement, other.address)) == Some(edit.address);
            if self.edits.iter().any(is_aimed_at) {
                assert_eq!(after.mnemonic(), Mnemonic::Jmp);
                self.module.assert_never_runs(range_of(edit));
            } else if index + 1 < self.edits.len() {
                assert_eq!(before, self.module.instructions[self.module.index(edit.address)]);
                assert_eq!(before.code(), after.code());
                assert_eq!(self.follow(edit.address), self.in_body(target(&before).unwrap()));
                assert!(!self.plan.replaces_one_instruction());
            }
        }
    }

    fn check_body(&self) {
        let mut copies = Decoder::with_ip(64, &self.body, BODY, DecoderOptions::NONE);
        let overwritten = range_of(self.edits.last().unwrap());
        for original in self.displaced {
            let at = original.ip();
            assert_eq!(Some(copies.ip()), self.in_body(at), "{at:#x}");
            let mut copy = copies.decode();
            let is_call = original.mnemonic() == Mnemonic::Call;
            if is_call {
                assert_eq!((copy.mnemonic(), copy.memory_base()), (Mnemonic::Push, Register::RIP), "{at:#x}");
                let pushed = &self.body[(copy.ip_rel_memory_address() - BODY) as usize..];
                assert_eq!(pushed, original.next_ip().to_le_bytes(), "{at:#x} keeps its return address");
                assert!(original.next_ip() == self.copied.end && original.next_ip() >= overwritten.end, "{at:#x}");
                copy = copies.decode();
            }
            assert_eq!(copy.mnemonic(), if is_call { Mnemonic::Jmp } else { original.mnemonic() }, "{at:#x}");
            if original.is_jcx_short() || original.is_loop() || original.is_loopcc() {
                assert_eq!(copy.code(), original.code(), "{at:#x}");
                let (not_taken, taken) = (copies.decode(), copies.decode());
                assert_eq!((not_taken.mnemonic(), taken.mnemonic()), (Mnemonic::Jmp, Mnemonic::Jmp), "{at:#x}");
                assert_eq!((target(&copy), target(&not_taken)), (Some(taken.ip()), Some(taken.next_ip())), "{at:#x}");
                copy = taken;
            }
            match target(original) {
                Some(to) => {
                    let is_recursion = is_call && to <= self.copied.start;
                    let expected = self.in_body(to).filter(|_| !is_recursion).unwrap_or(to);
                    assert_eq!(target(&copy), Some(expected), "{at:#x}");
                }
                None if is_call => assert_eq!(operand(&copy, 0), operand(original, 8), "{at:#x}"),
                // This compares the absolute address of a RIP-relative operand.
                None => assert_eq!(copy, *original, "{at:#x}"),
            }
        }
        let last = self.displaced.last().unwrap().mnemonic();
        if !matches!(last, Mnemonic::Call | Mnemonic::Jmp | Mnemonic::Ret) && self.copied.end >= overwritten.end {
            let back = copies.decode();
            assert_eq!((back.mnemonic(), target(&back)), (Mnemonic::Jmp, Some(self.copied.end)), "{:x?}", self.copied);
        }
    }
}

/// The operand of an indirect branch, as it reads after `pushed` bytes have gone on the stack.
fn operand(branch: &Instruction, pushed: u64) -> ([Register; 4], u32, u64) {
    let registers = [branch.op0_register(), branch.segment_prefix(), branch.memory_base(), branch.memory_index()];
    let shift = if branch.memory_base() == Register::RSP { pushed } else { 0 };
    (registers, branch.memory_index_scale(), branch.memory_displacement64().wrapping_add(shift))
}

fn decode(bytes: &[u8], address: u64) -> Instruction {
    Decoder::with_ip(64, bytes, address, DecoderOptions::NONE).decode()
}

fn target(instruction: &Instruction) -> Option<u64> {
    (instruction.op0_kind() == OpKind::NearBranch64).then(|| instruction.near_branch64())
}

fn range_of(edit: &Edit) -> Range<u64> {
    edit.address..edit.address + edit.original.len() as u64
}
