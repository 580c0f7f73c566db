//! Any bytes get a plan that can be carried out, or a refusal.
#![no_main]

use slowcall_planner::{Image, Planner};
use slowcall_protocol::plan::Plan;

const BASE: u64 = 0x40_0000;

libfuzzer_sys::fuzz_target!(|input: ([u8; 4], &[u8])| {
    let ([first, gap, second, third], bytes) = (input.0.map(u64::from), input.1);
    let edges = [0, first, first + gap % 16, first + gap % 16 + second, first + gap % 16 + second + third];
    let edges = edges.map(|edge| BASE + edge.min(bytes.len() as u64));
    let functions = [edges[0]..edges[1], edges[2]..edges[3], edges[3]..edges[4]];
    let code = std::iter::once(BASE..BASE + bytes.len() as u64).collect();
    let mut planner = Planner::new(Image { segments: vec![(BASE, bytes)], code, functions: &functions });
    let _ = (planner.callees(BASE), planner.prologue(BASE, None), planner.indirect_choices(BASE));
    for plan in planner.plan(&[edges[0], edges[2], edges[3]]).into_iter().flatten() {
        let plan = Plan::parse(&plan).unwrap();
        let _ = plan.write_body(&mut vec![0; plan.body_len()], BASE / 2, 0);
        for edit in plan.edits(BASE / 2, BASE / 2, 0).flatten() {
            assert!(bytes[(edit.address - BASE) as usize..].starts_with(&edit.original));
            assert_eq!(edit.original.len(), edit.replacement.len());
        }
    }
});
