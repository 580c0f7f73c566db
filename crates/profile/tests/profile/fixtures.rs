//! Profiles for the tests.

use proptest::test_runner::{Config, RngSeed};
use slowcall_profile::{CallOverhead, CallPath, Function, Profile, WorstCall, text};

pub const SAMPLE: &str = include_str!("../data/format-1.json");
pub const LATE_SAMPLE: &str = include_str!("../data/late-calls.json");
pub const SLICED_SAMPLE: &str = include_str!("../data/slices-and-sources.json");
pub const START: u64 = 1_767_225_600_000_000_000;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn sample() -> Profile {
    Profile::from_json(SAMPLE).unwrap()
}

pub fn late_sample() -> Profile {
    Profile::from_json(LATE_SAMPLE).unwrap()
}

/// Stands in for a struct literal, which the model does not allow outside its crate.
pub fn build<T: Default>(fill: impl FnOnce(&mut T)) -> T {
    let mut value = T::default();
    fill(&mut value);
    value
}

pub fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.to_owned()).collect()
}

pub fn at_width(width: usize) -> text::Options {
    build(|options: &mut text::Options| options.width = Some(width))
}

pub fn run_of(command: &[&str]) -> Profile {
    build(|profile: &mut Profile| {
        profile.command = strings(command);
        profile.started = START;
        profile.duration = 1_240_000_000;
        profile.exit_status = Some(0);
        profile.overhead.hook =
            Some(build(|cost: &mut CallOverhead| (cost.total_ps, cost.inside_ps) = (31_000, 12_000)));
    })
}

/// Adds a function whose calls all cost `usual` but for the listed ones.
pub fn add_function<'a>(
    profile: &'a mut Profile,
    name: &str,
    calls: u64,
    usual: u64,
    worst: &[(u64, &str)],
) -> &'a mut Function {
    let id = profile.functions.len() as u32;
    profile.functions.push(build(|function: &mut Function| {
        function.id = id;
        function.name = name.into();
        function.module = "app".into();
        function.calls = calls;
        let buckets = worst.iter().map(|&(cost, _)| [cost, cost, 1]);
        function.histogram = buckets.chain([[usual, usual, calls - worst.len() as u64]]).collect();
        let buckets = function.histogram.buckets();
        function.total = buckets.iter().map(|bucket| bucket.low * bucket.count).sum();
        function.self_time = function.total;
        function.min = buckets.first().map_or(0, |bucket| bucket.low);
        function.max = buckets.last().map_or(0, |bucket| bucket.high);
        function.fill_percentiles();
        for (&(cost, description), index) in worst.iter().zip(0..) {
            function.worst.push(build(|call: &mut WorstCall| {
                call.cost = cost;
                call.description = description.into();
                call.path = strings(&[name]);
                call.pid = 70;
                call.tid = 70;
                call.started = START + 1_100_000_000 / (1 + 7 * index);
            }));
        }
    }));
    profile.functions.last_mut().unwrap()
}

pub fn add_path<'a>(profile: &'a mut Profile, ids: &[u32], calls: u64, total: u64, own: u64) -> &'a mut CallPath {
    let names = ids.iter().map(|&id| profile.functions[id as usize].name.clone()).collect();
    profile.paths.push(build(|path: &mut CallPath| {
        path.path = names;
        path.ids = ids.iter().copied().map(Some).collect();
        path.calls = calls;
        path.total = total;
        path.self_time = own;
    }));
    profile.paths.last_mut().unwrap()
}

/// Every other function is never called. The tree has three children to a node.
pub fn large(functions: u32, paths: u32) -> Profile {
    let mut profile = run_of(&["sqlite3", "shop.db"]);
    for index in 0..u64::from(functions) {
        let name = format!("sqlite3_function_{index}");
        let worst = [(90_000_000 / (index + 1), "first"), (20_000_000 / (index + 1), "second")];
        let (calls, worst) = if index % 2 == 0 { (1000 + index, &worst[..]) } else { (0, &[][..]) };
        add_function(&mut profile, &name, calls, 400, worst);
    }
    for node in 0..paths {
        let ancestors = std::iter::successors(Some(node), |&node| node.checked_sub(1).map(|node| node / 3));
        let mut ids: Vec<_> = ancestors.map(|node| 2 * node % functions).collect();
        ids.reverse();
        let total = 900_000_000_000 / 8u64.pow(ids.len() as u32) / 7 * u64::from(7 - node % 3);
        add_path(&mut profile, &ids, 10, total, total / 2);
    }
    profile
}
