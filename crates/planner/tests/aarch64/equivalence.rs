//! Checks that a plan's body does what the instructions that it displaced did.

use slowcall_planner::Image;
use slowcall_protocol::plan::{Edit, Plan, THUNK_ROOM};
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Instruction, Opcode, Operand, SizeCode};

const BIAS: u64 = 0x7f00_1234_0000;
const LINK: u16 = 30;
const ZERO: u16 = 31;

/// Checks the near plan with its body 64 MiB away, and the far one with it 3 GiB away.
pub fn check(image: &Image, bytes: &[u8]) {
    let near = Plan::parse(bytes).expect("a plan is well-formed");
    Hooked::new(image, near, BIAS - (64 << 20) + 0xff0).check();
    if let Some(far) = Plan::parse(near.far()) {
        Hooked::new(image, far, BIAS + (3 << 30) + 0xff0).check();
    }
}

/// Reads instructions in turn.
#[derive(Clone, Copy)]
struct Cursor<'a> {
    address: u64,
    bytes: &'a [u8],
}

/// One instruction, with the address that it names taken out of its operands.
#[derive(Debug)]
struct Decoded {
    word: u32,
    opcode: Opcode,
    operands: [Operand; 4],
    target: Option<u64>,
}

impl Decoded {
    fn register(&self) -> u16 {
        match self.operands[0] {
            Operand::Register(_, number) | Operand::RegisterOrSP(_, number) => number,
            other => panic!("{other:?} is no general register"),
        }
    }

    fn is_branch(&self) -> bool {
        use Opcode::{B, BCcc, Bcc, CBNZ, CBZ, TBNZ, TBZ};
        matches!(self.opcode, B | Bcc(_) | BCcc(_) | CBZ | CBNZ | TBZ | TBNZ)
    }

    fn comes_back(&self) -> bool {
        use Opcode::{B, BL, BLR, BR, BRK, HLT, RET, RETAA, RETAB, UDF};
        !matches!(self.opcode, B | BL | BLR | BR | BRK | HLT | RET | RETAA | RETAB | UDF)
    }
}

impl Cursor<'_> {
    fn next(&mut self) -> Decoded {
        let bytes = self.bytes.split_off(..4).expect("the code goes on");
        let word = u32::from_le_bytes(bytes.try_into().unwrap());
        // The decoder lacks SVE, which has no PC-relative form.
        let unknown = Instruction { opcode: Opcode::Invalid, operands: [Operand::Nothing; 4] };
        let Instruction { opcode, mut operands } =
            InstDecoder::default().decode(&mut U8Reader::new(bytes)).unwrap_or(unknown);
        let base = if opcode == Opcode::ADRP { self.address & !0xfff } else { self.address };
        let mut target = None;
        for operand in &mut operands {
            if let Operand::PCOffset(distance) = *operand {
                target = Some(base.wrapping_add_signed(distance));
                *operand = Operand::Nothing;
            }
        }
        self.address += 4;
        Decoded { word, opcode, operands, target }
    }

    /// Reads `adrp` and `add`, and gives their register and its value.
    fn address_load(&mut self) -> (u16, u64) {
        let (page, add) = (self.next(), self.next());
        assert_eq!((page.opcode, add.opcode), (Opcode::ADRP, Opcode::ADD));
        assert_eq!(add.operands[..2], [Operand::RegisterOrSP(SizeCode::X, page.register()); 2]);
        let offset = match add.operands[2] {
            Operand::Immediate(offset) => u64::from(offset),
            Operand::ImmShift(offset, 0) => u64::from(offset),
            other => panic!("{other:?} is no offset"),
        };
        (page.register(), page.target.unwrap() + offset)
    }

    /// Reads a near or a far jump, and gives where it leads.
    fn jump(&mut self) -> u64 {
        if { *self }.next().opcode == Opcode::B {
            return self.next().target.unwrap();
        }
        let (register, target) = self.address_load();
        let last = self.next();
        assert!([16, 17].contains(&register), "a jump may change only the veneers' registers");
        assert!(matches!(last.opcode, Opcode::BR | Opcode::RET) && last.register() == register, "{last:?}");
        target
    }

    /// Reads what stands in for a load of a literal.
    fn expect_load(&mut self, original: &Decoded) {
        let is_vector = matches!(original.operands[0], Operand::SIMDRegister(..));
        let scratch = Operand::Register(SizeCode::X, 16);
        if is_vector {
            let push = self.next();
            assert_eq!(push.opcode, Opcode::STR);
            assert_eq!(push.operands[..2], [scratch, Operand::RegPreIndex(31, -16, true)]);
        }
        let base = if is_vector { 16 } else { original.register() };
        assert_eq!(self.address_load(), (base, original.target.unwrap()));
        let load = self.next();
        assert_eq!(load.opcode, original.opcode);
        assert_eq!(load.operands[..2], [original.operands[0], Operand::RegPreIndex(base, 0, false)]);
        if is_vector {
            let pop = self.next();
            assert_eq!(pop.opcode, Opcode::LDR);
            assert_eq!(pop.operands[..2], [scratch, Operand::RegPostIndex(31, 16)]);
        }
    }
}

struct Hooked<'a> {
    image: &'a Image<'a>,
    entry: u64,
    body: Vec<u8>,
    body_address: u64,
    edits: Vec<Edit>,
    /// Each displaced instruction's address, and its copy's.
    moves: Vec<(u64, u64)>,
}

impl<'a> Hooked<'a> {
    fn new(image: &'a Image<'a>, plan: Plan, body_address: u64) -> Self {
        let mut body = vec![0; plan.body_len()];
        plan.write_body(&mut body, body_address, BIAS).unwrap();
        let edits = plan.edits(body_address - THUNK_ROOM as u64, body_address, BIAS);
        let edits: Vec<_> = edits.map(Result::unwrap).collect();
        let copy_of = |address| Some((address, body_address + plan.body_offset_of(address - BIAS)? as u64));
        let moves = (edits.last().unwrap().address..).step_by(4).map_while(copy_of).collect();
        Self { image, entry: plan.entry() + BIAS, body, body_address, edits, moves }
    }

    fn original(&self, address: u64) -> Decoded {
        let in_segment =
            |&(start, bytes): &(u64, &'a [u8])| bytes.get((address - BIAS).checked_sub(start)? as usize..)?.get(..4);
        Cursor { address, bytes: self.image.segments.iter().find_map(in_segment).unwrap() }.next()
    }

    fn in_body(&self, address: u64) -> Cursor<'_> {
        Cursor { address, bytes: &self.body[(address - self.body_address) as usize..] }
    }

    /// The place in the original code that going to this place in the body amounts to.
    fn original_place(&self, address: u64) -> u64 {
        match self.moves.iter().find(|&&(_, copy)| copy == address) {
            Some(&(original, _)) => original,
            None => self.in_body(address).jump(),
        }
    }

    /// A jump to a landing pad may as well go to the instruction after it.
    fn expect_same_place(&self, copy: u64, original: u64) {
        let place = self.original_place(copy);
        let site = self.moves[0].0;
        assert!(place == original || (original, place) == (self.entry, site), "{place:#x} is not {original:#x}");
    }

    fn check(&self) {
        let (patch, loops) = self.edits.split_last().unwrap();
        assert!(self.moves.len() * 4 >= patch.replacement.len(), "all that is overwritten has a copy");
        self.check_patch(patch);
        loops.iter().for_each(|edit| self.check_loop(edit));
        for (index, &(address, copy)) in self.moves.iter().enumerate() {
            let original = self.original(address);
            let mut cursor = self.in_body(copy);
            self.check_copy(address, &original, &mut cursor);
            match self.moves.get(index + 1) {
                Some(&(_, next)) => assert_eq!(cursor.address, next),
                None if original.comes_back() => assert_eq!(cursor.jump(), address + 4),
                None => {}
            }
        }
    }

    /// It leads to the thunk, by way of taking the signature off if the entry has signed.
    fn check_patch(&self, patch: &Edit) {
        let mut target = Cursor { address: patch.address, bytes: &patch.replacement }.jump();
        let undoing = match self.original(self.entry).word {
            0xd503_233f => Some(0xd503_23bf),
            0xd503_237f => Some(0xd503_23ff),
            _ => None,
        };
        if let Some(word) = undoing {
            let mut cursor = self.in_body(target);
            assert_eq!(cursor.next().word, word);
            target = cursor.jump();
        }
        assert_eq!(target, self.body_address - THUNK_ROOM as u64);
    }

    fn check_loop(&self, edit: &Edit) {
        let original = self.original(edit.address);
        let target = Cursor { address: edit.address, bytes: &edit.replacement }.jump();
        if !original.comes_back() {
            return self.expect_same_place(target, original.target.unwrap());
        }
        let mut cursor = self.in_body(target);
        self.check_copy(edit.address, &original, &mut cursor);
        assert_eq!(cursor.jump(), edit.address + 4);
    }

    fn check_copy(&self, address: u64, original: &Decoded, cursor: &mut Cursor) {
        let is_discarded = matches!(original.operands[0], Operand::Register(_, ZERO) | Operand::PrefetchOp(_));
        match (original.opcode, original.target) {
            (_, Some(target)) if original.is_branch() => {
                let copy = cursor.next();
                assert_eq!((copy.opcode, copy.operands), (original.opcode, original.operands));
                self.expect_same_place(copy.target.unwrap(), target);
            }
            (Opcode::BL, Some(target)) => {
                assert_eq!(cursor.address_load(), (LINK, address + 4));
                assert_eq!(cursor.jump(), target);
            }
            (Opcode::BLR, _) => {
                assert_eq!(cursor.address_load(), (LINK, address + 4));
                let jump = cursor.next();
                assert_eq!((jump.opcode, jump.register()), (Opcode::BR, original.register()));
            }
            (_, Some(_)) if is_discarded => assert_eq!(cursor.next().word, 0xd503_201f),
            (Opcode::ADR | Opcode::ADRP, Some(target)) => {
                assert_eq!(cursor.address_load(), (original.register(), target));
            }
            (_, Some(_)) => cursor.expect_load(original),
            (_, None) => assert_eq!(cursor.next().word, original.word),
        }
    }
}
