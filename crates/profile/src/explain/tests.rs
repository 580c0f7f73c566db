//! From the facts of a call to its cause. Unless a test says otherwise, the call took 100 ms and the median is 10 µs.

use crate::model::{CallPath, Child, Function, Kind, Os, Profile, Role, Span, WorstCall};

const US: u64 = 1_000;
const MS: u64 = 1_000_000;

/// A profile whose first function, `handle`, has one worst call.
struct Scene(Profile);

impl Scene {
    fn new() -> Self {
        let call = WorstCall { cost: 100 * MS, path: names(&["handle"]), ..WorstCall::default() };
        let mut profile = Profile::default();
        profile.functions.push(Function { p50: 10 * US, worst: vec![call], ..function("handle", 0) });
        Self(profile)
    }

    fn with(mut self, change: impl FnOnce(&mut Function)) -> Self {
        change(&mut self.0.functions[0]);
        self
    }

    fn with_call(self, change: impl FnOnce(&mut WorstCall)) -> Self {
        self.with(|function| change(&mut function.worst[0]))
    }

    fn os(self, os: Os) -> Self {
        self.with_call(|call| call.os = Some(os))
    }

    /// A direct callee that a usual call calls once.
    fn child(self, name: &str, calls: u64, total: u64) -> Self {
        self.with_call(|call| call.children.push(child(name, calls, total)))
    }

    fn span(self, name: &str, depth: u32, start: u64, duration: u64) -> Self {
        self.with_call(|call| call.timeline.push(Span { name: name.to_owned(), depth, start, duration }))
    }

    fn function(mut self, name: &str, kind: Kind, role: Role) -> Self {
        let id = self.0.functions.len() as u32;
        self.0.functions.push(Function { kind, role, ..function(name, id) });
        self
    }

    /// A node of the call tree under `handle`, entered 1,000 times.
    fn node(mut self, below: &[&str], total: u64, self_time: u64) -> Self {
        let path = names(&[&["handle"], below].concat());
        self.0.paths.push(CallPath { path, calls: 1000, total, self_time, ..CallPath::default() });
        self
    }

    /// A worst call of `middle` that spent 99 ms in 200 calls of `leaf`.
    fn kept_middle(mut self, change: impl FnOnce(&mut WorstCall)) -> Self {
        let children = vec![child("leaf", 200, 99 * MS)];
        let path = names(&["handle", "middle"]);
        let mut call = WorstCall { cost: 100 * MS, started: 5, path, children, ..WorstCall::default() };
        change(&mut call);
        self.0.functions.push(Function { worst: vec![call], ..function("middle", 99) });
        self
    }

    fn explained(mut self) -> WorstCall {
        self.0.explain();
        self.0.functions[0].worst[0].clone()
    }

    fn cause(self) -> String {
        self.explained().cause().unwrap_or_default().to_owned()
    }
}

fn names(names: &[&str]) -> Vec<String> {
    names.iter().map(|&name| name.to_owned()).collect()
}

fn function(name: &str, id: u32) -> Function {
    Function { id, name: name.to_owned(), calls: 1000, ..Function::default() }
}

fn child(name: &str, calls: u64, total: u64) -> Child {
    Child { name: name.to_owned(), id: None, calls, total, usual_calls: 1.0, usual_total: US }
}

fn on_cpu(cpu: u64) -> Os {
    Os { cpu, ..Os::default() }
}

fn off_cpu(waits: u64, preemptions: u64, major_faults: u64) -> Os {
    Os { voluntary_switches: waits, involuntary_switches: preemptions, major_faults, ..Os::default() }
}

mod sentence {
    use super::*;

    #[test]
    fn has_the_cost_then_the_cause() {
        let why = Scene::new().os(off_cpu(1, 0, 0)).explained().why;
        assert_eq!(why, "100 ms, 10,000x the median; 100 ms of it waiting off CPU");
    }

    #[test]
    fn has_no_cause_without_facts() {
        assert_eq!(Scene::new().explained().why, "100 ms, 10,000x the median");
    }

    #[test]
    fn has_no_cause_for_a_call_near_the_median() {
        assert_eq!(Scene::new().with(|function| function.p50 = 90 * MS).os(off_cpu(1, 0, 0)).cause(), "");
    }

    #[test]
    fn mentions_a_first_call() {
        assert_eq!(Scene::new().with_call(|call| call.first_call = true).cause(), "the first call in its process");
    }

    #[test]
    fn claims_nothing_usual_for_an_only_call() {
        let scene = Scene::new().with(|function| function.calls = 1).child("parse", 4, 100 * MS);
        assert_eq!(scene.explained().why, "100 ms, the only call; 100 ms of it in parse (4 calls)");
    }

    #[test]
    fn is_not_searched_for_the_cause() {
        let scene = Scene::new().with(|function| function.unit = "rows; x".to_owned());
        assert_eq!(scene.cause(), "");
    }

    #[test]
    fn from_an_earlier_release_gets_its_cause_from_the_facts() {
        let scene = Scene::new().os(off_cpu(1, 0, 0)).with_call(|call| call.why = "as saved".to_owned());
        let loaded = Profile::from_json(scene.0.to_json()).unwrap();
        assert_eq!(loaded.functions[0].worst[0].cause(), Some("100 ms of it waiting off CPU"));
    }
}

mod activity {
    use super::*;

    fn cause_of(os: Os) -> String {
        Scene::new().os(os).cause()
    }

    #[test]
    fn one_fault_is_not_blamed_for_a_long_wait() {
        assert_eq!(cause_of(off_cpu(1, 0, 1)), "100 ms of it waiting off CPU");
    }

    #[test]
    fn faults_are_not_blamed_when_one_more_wait_could_be_the_long_one() {
        assert_eq!(cause_of(off_cpu(21, 0, 20)), "100 ms of it waiting off CPU");
    }

    #[test]
    fn faults_are_blamed_when_they_are_all_the_waits() {
        assert_eq!(cause_of(off_cpu(20, 0, 20)), "100 ms of it waiting off CPU for 20 major page faults");
    }

    #[test]
    fn a_storm_of_faults_is_named_beside_the_other_waits() {
        assert_eq!(
            cause_of(off_cpu(510, 0, 500)),
            "100 ms of it off CPU (waited 510 times, had 500 major page faults)"
        );
    }

    #[test]
    fn one_preemption_is_not_blamed_for_a_long_sleep() {
        assert_eq!(cause_of(off_cpu(1, 1, 0)), "100 ms of it off CPU, probably waiting");
    }

    #[test]
    fn one_wait_is_not_blamed_for_many_preemptions() {
        assert_eq!(cause_of(off_cpu(1, 20, 0)), "100 ms of it off CPU (waited once, preempted 20 times)");
    }

    #[test]
    fn preemption_is_certain_without_a_wait() {
        assert_eq!(cause_of(off_cpu(0, 1, 0)), "100 ms of it off CPU, preempted once");
    }

    #[test]
    fn a_few_minor_faults_are_not_blamed_for_long_work() {
        assert_eq!(cause_of(Os { minor_faults: 1000, ..on_cpu(100 * MS) }), "100 ms of it running on CPU");
    }

    #[test]
    fn minor_faults_with_a_small_share_are_called_a_part() {
        let cause = cause_of(Os { minor_faults: 6000, ..on_cpu(100 * MS) });
        assert_eq!(cause, "100 ms of it running on CPU, partly in 6,000 page faults");
    }

    #[test]
    fn minor_faults_with_a_large_share_are_the_cause() {
        let cause = cause_of(Os { minor_faults: 40_000, ..on_cpu(100 * MS) });
        assert_eq!(cause, "100 ms of it on CPU with 40,000 page faults");
    }

    #[test]
    fn a_wait_that_every_call_may_have_is_not_the_whole_cause() {
        let scene = Scene::new().with(|function| function.p50 = 60 * MS).os(Os { cpu: 40 * MS, ..off_cpu(1, 0, 0) });
        assert_eq!(scene.cause(), "60.0 ms of it waiting off CPU and 40.0 ms running on CPU");
    }

    #[test]
    fn long_work_is_named_beside_the_preemptions_that_it_invites() {
        let cause = cause_of(Os { cpu: 10 * MS, ..off_cpu(0, 3, 0) });
        assert_eq!(cause, "90.0 ms of it off CPU, preempted 3 times, and 10.0 ms running on CPU");
    }

    #[test]
    fn an_async_call_is_not_given_the_figures_of_its_thread() {
        let scene = Scene::new().os(on_cpu(100 * MS)).with_call(|call| {
            call.busy = Some(MS);
            call.polls = Some(2);
        });
        assert_eq!(scene.cause(), "99.0 ms of it waiting between polls (busy 1.00 ms in 2 polls)");
    }

    #[test]
    fn a_wait_is_not_blamed_for_cpu_time() {
        let scene = Scene::new().os(Os { cpu: 80 * MS, ..off_cpu(1, 0, 0) }).child("nap", 1, 20 * MS);
        let scene = scene.with(|function| {
            function.sampler = "cpu".to_owned();
            function.p50 = 50 * MS;
            function.worst[0].cost = 80 * MS;
            function.worst[0].elapsed = Some(100 * MS);
        });
        assert_eq!(scene.cause(), "");
    }
}

mod place {
    use super::*;

    fn counting_mallocs(scene: Scene) -> Scene {
        scene.with(|function| {
            function.sampler = "mallocs".to_owned();
            function.p50 = 10;
            function.worst[0].cost = 5000;
        })
    }

    #[test]
    fn a_preemption_does_not_blame_the_code_that_it_struck() {
        let scene = Scene::new().os(off_cpu(0, 1, 0)).child("parse", 1, 100 * MS);
        assert_eq!(scene.cause(), "100 ms of it off CPU, preempted once");
    }

    #[test]
    fn a_wait_in_a_lock_is_for_the_lock() {
        let scene = Scene::new().os(off_cpu(1, 9, 0)).child("pthread_mutex_lock", 1, 100 * MS);
        let cause = scene.function("pthread_mutex_lock", Kind::Hook, Role::Wait).cause();
        assert_eq!(cause, "100 ms of it in pthread_mutex_lock (1 call, usually 1), waiting off CPU for a lock");
    }

    #[test]
    fn a_frame_that_is_named_like_a_lock_is_none() {
        let scene = Scene::new().os(off_cpu(1, 0, 0)).child("flock", 1, 100 * MS);
        let cause = scene.function("flock", Kind::Frame, Role::Chosen).cause();
        assert_eq!(cause, "100 ms of it in flock (1 call, usually 1), waiting off CPU");
    }

    #[test]
    fn the_collector_frame_is_garbage_collection() {
        let scene = Scene::new().child("<gc>", 1, 100 * MS).function("<gc>", Kind::Frame, Role::Chosen);
        assert_eq!(scene.cause(), "100 ms of it in garbage collection (<gc>)");
    }

    #[test]
    fn a_function_named_gc_is_plain_code() {
        let scene = Scene::new().child("gc", 1, 100 * MS).function("gc", Kind::Hook, Role::Callee);
        assert_eq!(scene.cause(), "100 ms of it in gc (1 call, usually 1)");
    }

    #[test]
    fn a_large_second_share_is_named_too() {
        let cause = Scene::new().child("parse", 1, 55 * MS).child("store", 1, 45 * MS).cause();
        assert_eq!(cause, "100 ms of it in parse (1 call, usually 1) and store (1 call, usually 1)");
    }

    #[test]
    fn time_that_is_spread_wide_has_no_place() {
        let scene = ["a", "b", "c", "d", "e"].iter().fold(Scene::new(), |scene, name| scene.child(name, 1, 20 * MS));
        assert_eq!(scene.cause(), "");
    }

    #[test]
    fn a_wait_that_may_have_been_elsewhere_is_not_put_in_the_place() {
        let scene = Scene::new().os(Os { cpu: 60 * MS, ..off_cpu(1, 0, 0) }).child("parse", 1, 85 * MS);
        let expected = "85.0 ms of it in parse (1 call, usually 1); \
                        in the whole call, 60.0 ms running on CPU and 40.0 ms waiting off CPU";
        assert_eq!(scene.cause(), expected);
    }

    #[test]
    fn idle_time_inside_a_callee_is_not_blamed() {
        let scene = Scene::new().with_call(|call| call.idle = 900 * MS).function("poll", Kind::Hook, Role::Idle);
        let scene = scene.child("next_event", 1, 900 * MS).child("parse", 1, 100 * MS);
        let scene = scene.node(&["next_event", "poll"], 900 * MS, 900 * MS).node(&["parse"], 100 * MS, 100 * MS);
        assert_eq!(scene.cause(), "100 ms of it in parse (1 call, usually 1)");
    }

    #[test]
    fn a_count_is_explained_by_calls_that_rose_with_it() {
        let cause = counting_mallocs(Scene::new().child("add_row", 500, MS)).cause();
        assert_eq!(cause, "it called add_row (500 calls, usually 1)");
    }

    #[test]
    fn a_count_is_not_explained_by_calls_that_hardly_rose() {
        assert_eq!(counting_mallocs(Scene::new().child("log", 3, MS)).cause(), "");
    }
}

mod descent {
    use super::*;

    const IN_MIDDLE: &str = "100 ms of it in middle (1 call, usually 1)";

    fn in_middle() -> Scene {
        Scene::new().child("middle", 1, 100 * MS)
    }

    #[test]
    fn follows_the_timeline() {
        let scene = in_middle().span("middle", 1, 0, 100 * MS).span("leaf", 2, 0, 99 * MS);
        assert_eq!(scene.cause(), "99.0 ms of it in middle > leaf");
    }

    #[test]
    fn follows_a_kept_call_of_the_callee() {
        let cause = in_middle().kept_middle(|_| {}).cause();
        assert_eq!(cause, "99.0 ms of it in middle > leaf (200 calls, usually 1)");
    }

    #[test]
    fn ignores_a_kept_call_from_another_time() {
        assert_eq!(in_middle().kept_middle(|call| call.started = 200 * MS).cause(), IN_MIDDLE);
    }

    #[test]
    fn ignores_a_kept_call_from_another_thread() {
        assert_eq!(in_middle().kept_middle(|call| call.tid = 7).cause(), IN_MIDDLE);
    }

    #[test]
    fn follows_the_tree_where_all_calls_leave_no_room_for_doubt() {
        let scene = in_middle().node(&["middle"], 500 * MS, 5 * MS).node(&["middle", "inner"], 495 * MS, 5 * MS);
        let scene = scene.node(&["middle", "inner", "leaf"], 490 * MS, 490 * MS);
        assert_eq!(scene.cause(), "at least 90.0 ms of it in middle > inner > leaf");
    }

    #[test]
    fn does_not_blame_a_leaf_for_what_other_calls_spent_there() {
        let scene = in_middle().node(&["middle"], 9100 * MS, 100 * MS).node(&["middle", "leaf"], 9000 * MS, 9000 * MS);
        assert_eq!(scene.cause(), IN_MIDDLE);
    }

    #[test]
    fn does_not_blame_a_leaf_for_its_time_under_an_open_call() {
        let scene = in_middle().node(&["middle"], 100 * MS, 100 * MS).node(&["middle", "leaf"], 99 * MS, 99 * MS);
        assert_eq!(scene.cause(), IN_MIDDLE);
    }

    #[test]
    fn labels_a_leaf_that_only_the_whole_run_shows() {
        let scene = Scene::new().child("middle", 200, 100 * MS);
        let scene = scene.node(&["middle"], 500 * MS, 50 * MS).node(&["middle", "leaf"], 450 * MS, 450 * MS);
        let expected = "100 ms of it in middle (200 calls, usually 1), which over the whole run spends 90% in leaf";
        assert_eq!(scene.cause(), expected);
    }

    #[test]
    fn labels_a_leaf_that_only_the_longest_of_many_calls_shows() {
        let scene = Scene::new().child("middle", 100, 100 * MS).kept_middle(|call| {
            call.cost = 2 * MS;
            call.children[0].total = 1900 * US;
        });
        let expected = "100 ms of it in middle (100 calls, usually 1), whose longest call spent 95% in leaf";
        assert_eq!(scene.cause(), expected);
    }

    #[test]
    fn names_two_leaves_that_share_the_time() {
        let scene = in_middle().span("middle", 1, 0, 100 * MS).span("a", 2, 0, 55 * MS).span("b", 2, 55 * MS, 44 * MS);
        assert_eq!(scene.cause(), "99.0 ms of it in middle > (a and b)");
    }

    #[test]
    fn stops_at_the_collector() {
        let scene = in_middle().span("middle", 1, 0, 100 * MS).span("<gc>", 2, 0, 99 * MS).span("close", 3, 0, 98 * MS);
        let cause = scene.function("<gc>", Kind::Frame, Role::Chosen).cause();
        assert_eq!(cause, "99.0 ms of it in garbage collection (middle > <gc>)");
    }

    #[test]
    fn cuts_the_middle_out_of_a_long_chain() {
        let levels = ["middle", "b", "c", "d", "leaf"].into_iter().zip(1..);
        let scene = levels.fold(in_middle(), |scene, (name, depth)| scene.span(name, depth, 0, 100 * MS));
        assert_eq!(scene.cause(), "100 ms of it in middle > ... > d > leaf");
    }
}
