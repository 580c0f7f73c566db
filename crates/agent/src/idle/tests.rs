//! Walks a thread through the usual shapes of servers.

use super::routine::{Class, Evidence, Routine, Verdict, Wait};

const CLIENT: u32 = 5;
const DATABASE: u32 = 6;
const CONDITION: Evidence = Evidence::Condition { has_peers: false };
const UNKNOWN_SET: Evidence = Evidence::OtherSet { is_known: false };

fn wait(class: Class, object: u32, depth: u32) -> Wait {
    Wait { class, object, depth, place: depth + 1, is_interpreted: false }
}

fn epoll() -> Wait {
    wait(Class::Multiplexer, 3, 100)
}

fn read(object: u32) -> Wait {
    wait(Class::Connection, object, 200)
}

fn queue(depth: u32) -> Wait {
    wait(Class::Queue, 0, depth)
}

/// Makes a whole wait, as the agent would.
fn pass(routine: &mut Routine, wait: Wait, evidence: Evidence) -> Verdict {
    let verdict = routine.judge(&wait, evidence);
    match verdict {
        Verdict::Idle | Verdict::Parked => {
            routine.go_idle(&wait, verdict, evidence);
            routine.begin();
        }
        Verdict::Doubtful => {
            routine.work.doubt(&wait);
            routine.work.blocked();
        }
        Verdict::Inside | Verdict::Tentative => {}
    }
    verdict
}

/// A thread that has come round its loop.
fn looping(wait: Wait, evidence: Evidence) -> Routine {
    let mut routine = Routine::default();
    assert_eq!(pass(&mut routine, wait, evidence), Verdict::Idle);
    assert_eq!(pass(&mut routine, wait, evidence), Verdict::Idle);
    routine
}

#[test]
fn an_event_loops_read_is_work_and_its_second_may_be_idle() {
    let mut routine = looping(epoll(), Evidence::ServingSet);
    assert_eq!(pass(&mut routine, read(CLIENT), Evidence::Client), Verdict::Inside);
    routine.work.read_from(CLIENT);
    routine.work.wrote_to(CLIENT);
    assert_eq!(pass(&mut routine, read(CLIENT), Evidence::Client), Verdict::Tentative);
}

#[test]
fn a_reply_is_awaited_inside_the_stretch_even_at_the_loops_own_place() {
    let mut routine = looping(read(CLIENT), Evidence::Client);
    routine.work.asked(DATABASE);
    assert_eq!(pass(&mut routine, read(DATABASE), Evidence::Upstream), Verdict::Inside);
    assert_eq!(pass(&mut routine, read(CLIENT), Evidence::Client), Verdict::Idle);
}

#[test]
fn a_thread_that_only_asks_never_idles() {
    let mut routine = Routine::default();
    routine.work.asked(DATABASE);
    assert_eq!(pass(&mut routine, read(DATABASE), Evidence::Upstream), Verdict::Inside);
}

#[test]
fn a_subscriber_idles_after_its_acknowledgement() {
    let mut routine = looping(read(DATABASE), Evidence::Upstream);
    routine.work.asked(DATABASE);
    assert_eq!(pass(&mut routine, read(DATABASE), Evidence::Upstream), Verdict::Idle);
}

#[test]
fn of_two_sockets_that_nothing_tells_apart_both_are_idle() {
    let mut routine = Routine::default();
    for socket in [DATABASE, CLIENT, DATABASE] {
        routine.work.asked(socket);
        assert_eq!(pass(&mut routine, read(socket), Evidence::Socket), Verdict::Idle);
    }
}

#[test]
fn a_guess_at_the_client_proves_nothing_until_a_request_line_confirms_it() {
    let mut routine = Routine::default();
    routine.work.asked(CLIENT);
    pass(&mut routine, read(CLIENT), Evidence::Socket);
    routine.work.read_from(CLIENT);
    assert_eq!(pass(&mut routine, queue(300), CONDITION), Verdict::Parked);
    pass(&mut routine, read(CLIENT), Evidence::Client);
    routine.work.read_from(CLIENT);
    assert_eq!(pass(&mut routine, queue(300), CONDITION), Verdict::Doubtful);
}

#[test]
fn what_follows_the_first_accept_is_start_up() {
    let mut routine = Routine::default();
    pass(&mut routine, wait(Class::Connection, 4, 90), Evidence::Listener);
    routine.work.accepted(CLIENT);
    assert!(!routine.counts_until(&read(CLIENT), Verdict::Idle));
}

#[test]
fn a_condition_is_work_while_a_request_is_unanswered() {
    let mut routine = looping(read(CLIENT), Evidence::Client);
    routine.work.read_from(CLIENT);
    assert_eq!(pass(&mut routine, queue(50), CONDITION), Verdict::Doubtful);
    routine.work.wrote_to(CLIENT);
    assert_eq!(pass(&mut routine, queue(60), CONDITION), Verdict::Parked);
}

#[test]
fn an_interpreters_lock_is_work_even_where_its_start_up_waited() {
    let lock = Wait { is_interpreted: true, ..queue(100) };
    let mut routine = Routine::default();
    pass(&mut routine, lock, CONDITION);
    pass(&mut routine, read(CLIENT), Evidence::Client);
    routine.work.read_from(CLIENT);
    assert_eq!(routine.judge(&lock, CONDITION), Verdict::Doubtful);
    assert_eq!(routine.judge(&queue(100), CONDITION), Verdict::Parked);
}

#[test]
fn a_jobs_own_wait_is_deeper_than_its_pools() {
    let mut routine = looping(queue(100), CONDITION);
    assert_eq!(pass(&mut routine, queue(300), CONDITION), Verdict::Doubtful);
    assert_eq!(pass(&mut routine, queue(80), Evidence::Lock), Verdict::Inside);
    assert_eq!(pass(&mut routine, queue(100), CONDITION), Verdict::Idle);
}

#[test]
fn a_turn_at_the_queue_does_not_make_the_queue_itself_work() {
    let mut routine = Routine::default();
    assert_eq!(pass(&mut routine, queue(50), Evidence::Turn), Verdict::Parked);
    assert_eq!(pass(&mut routine, queue(100), CONDITION), Verdict::Idle);
}

#[test]
fn a_barrier_at_the_start_gives_way_to_the_real_loop_and_is_not_counted() {
    let mut routine = Routine::default();
    pass(&mut routine, queue(50), CONDITION);
    pass(&mut routine, queue(100), CONDITION);
    pass(&mut routine, queue(100), CONDITION);
    assert_eq!(routine.judge(&queue(100), CONDITION), Verdict::Idle);
    assert!(!routine.counts_until(&queue(100), Verdict::Idle));
}

#[test]
fn what_precedes_the_first_wait_of_a_loop_is_start_up() {
    let routine = looping(queue(100), CONDITION);
    assert!(!routine.counts_until(&epoll(), Verdict::Idle));
    assert!(routine.counts_until(&queue(100), Verdict::Idle));
}

#[test]
fn a_worker_waits_for_its_turn_in_a_shared_set_and_blocks_deeper_down() {
    let with_peers = Evidence::Condition { has_peers: true };
    let mut routine = looping(epoll(), Evidence::ServingSet);
    assert_eq!(pass(&mut routine, queue(150), with_peers), Verdict::Parked);
    assert_eq!(pass(&mut routine, queue(900), with_peers), Verdict::Doubtful);
    routine.work.read_from(CLIENT);
    assert_eq!(pass(&mut routine, queue(150), with_peers), Verdict::Parked);
}

#[test]
fn a_second_set_is_work_until_the_client_has_nothing_more() {
    let latch = wait(Class::Multiplexer, 9, 100);
    let mut routine = looping(epoll(), Evidence::ServingSet);
    routine.work.read_from(CLIENT);
    pass(&mut routine, epoll(), Evidence::ServingSet);
    assert_eq!(pass(&mut routine, latch, UNKNOWN_SET), Verdict::Doubtful);
    routine.work.wrote_to(CLIENT);
    routine.work.found_empty(CLIENT);
    assert_eq!(pass(&mut routine, latch, UNKNOWN_SET), Verdict::Idle);
}

#[test]
fn an_event_loop_that_is_first_seen_at_a_read_idles_in_its_set() {
    let mut routine = Routine::default();
    pass(&mut routine, read(CLIENT), Evidence::Client);
    routine.work.read_from(CLIENT);
    assert_eq!(pass(&mut routine, epoll(), UNKNOWN_SET), Verdict::Idle);
}
