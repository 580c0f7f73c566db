//! Damaged plans and nonsensical modules get errors, never panics.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use slowcall_planner::{Image, Planner, Refusal};
use slowcall_protocol::plan::{OutOfReach, Plan};

use crate::fixture::Fixture;

/// A plan with a fixup of each kind, a hop and a re-aimed branch.
fn intricate_plan() -> Vec<u8> {
    let fixture = Fixture::assemble("function f; push rax; call [rip + got]; pop rax; jz f; ret; end f; .nops 16");
    fixture.planner().plan(&[fixture.address("f")]).remove(0).unwrap()
}

#[test]
fn a_plan_of_the_wrong_length_is_rejected() {
    let plan = intricate_plan();
    assert!((0..plan.len()).all(|len| Plan::parse(&plan[..len]).is_none()));
    assert!(Plan::parse(&[&plan[..], &[0]].concat()).is_none());
}

#[test]
fn a_damaged_plan_stays_in_bounds() {
    let intact = intricate_plan();
    for (index, value) in (0..intact.len()).flat_map(|index| [0, 1, 3, 16, 0x7f, 0xff].map(|value| (index, value))) {
        let mut damaged = intact.clone();
        damaged[index] = value;
        let Some(plan) = Plan::parse(&damaged) else { continue };
        let mut body = vec![0x55; plan.body_len() + 8];
        let written = plan.write_body(&mut body, 0, 0);
        assert_eq!(body[plan.body_len()..], [0x55; 8], "{written:?}");
        assert!(plan.edits(0, 0, 0).flatten().all(|edit| edit.original.len() == edit.replacement.len()));
        assert!(plan.body_offset_of(plan.entry()).is_none_or(|offset| offset < plan.body_len()));
    }
}

#[test]
fn code_placed_too_far_away_is_an_error() {
    let bytes = intricate_plan();
    let plan = Plan::parse(&bytes).unwrap();
    let mut body = vec![0; plan.body_len()];
    let bias = 0x7f00_0000_0000;
    for (distance, expected) in [(0x7ff0_0000, Ok(())), (0x8010_0000, Err(OutOfReach))] {
        for address in [bias + plan.entry() + distance, bias + plan.entry() - distance] {
            assert_eq!(plan.write_body(&mut body, address, bias), expected);
            assert!(plan.edits(address, address, bias).all(|edit| edit.is_ok()) == expected.is_ok());
        }
    }
    assert_eq!(plan.write_body(&mut body[1..], bias, bias), Err(OutOfReach));
}

#[test]
fn an_address_that_starts_no_instruction_is_refused() {
    let fixture = Fixture::assemble("function f; mov eax, 1; ret; end f");
    let entries = [0, fixture.address("f") + 1, fixture.address("global"), u64::MAX];
    assert_eq!(fixture.planner().plan(&entries), [Refusal::NotCode; 4].map(Err));
}

#[test]
fn an_enormous_function_is_refused() {
    let (bytes, extent) = (vec![0x90; (4 << 20) + 1], 0..(4 << 20) + 1);
    let image = Image { segments: vec![(0, &bytes)], code: vec![extent.clone()], functions: &[extent] };
    assert_eq!(Planner::new(image).plan(&[0]), [Err(Refusal::TooLarge)]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn random_bytes_and_extents_give_plans_or_refusals(
        bytes in prop::collection::vec(prop_oneof![any::<u8>(), Just(0x90), Just(0xc3), Just(0), Just(0xeb)], 0..400),
        base in prop::sample::select(&[0, 0xffff_ff80, u64::MAX - 450][..]),
        code in prop::collection::vec((0..40u64, 0..450u64), 0..3),
        extents in prop::collection::vec((0..450u64, 0..40u64), 0..30),
        sorted in any::<bool>(),
    ) {
        let range = |&(start, len): &(u64, u64)| base + start..(base + start).saturating_add(len);
        let mut functions: Vec<_> = extents.iter().map(range).collect();
        if sorted {
            functions.sort_by_key(|function| function.start);
        }
        let code = code.iter().map(range).collect();
        let mut planner = Planner::new(Image { segments: vec![(base, &bytes)], code, functions: &functions });
        let entries: Vec<u64> = functions.iter().flat_map(|function| [function.start, function.end]).collect();
        for (&entry, plan) in entries.iter().zip(planner.plan(&entries)) {
            prop_assert!(planner.indirect_choices(entry).iter().all(|choice| entries.contains(choice)));
            if let Ok(plan) = plan {
                prop_assert_eq!(Plan::parse(&plan).map(|plan| plan.entry()), Some(entry));
            }
        }
    }
}
