//! Neither the writer nor the reader trusts the memory.

mod scenario;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use scenario::{CALLS, CAPACITY, read_after};
use slowcall_profile::Profile;

#[test]
fn an_intact_recording_is_read_whole() {
    let profile = read_after(&[]);
    assert_eq!(profile.functions.iter().map(|function| function.calls).sum::<u64>(), CALLS);
    assert!(profile.functions.iter().all(|function| function.worst.len() == 2 && function.untimed == 0));
}

fn config() -> ProptestConfig {
    ProptestConfig { rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_scribbled_recording_gives_a_valid_profile_of_bounded_size(
        scribbles in prop::collection::vec(any::<(u16, u64)>(), 1..60),
    ) {
        let json = read_after(&scribbles).to_json();
        prop_assert!(json.len() < 16 * CAPACITY as usize);
        prop_assert_eq!(Profile::from_json(json).err(), None);
    }
}
