//! At which nested frames an async call is said to have waited.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use slowcall::model::WorstCall;
use slowcall::{Frame, FrameProfiler, ManualClock};

use crate::MS;

static HANDLE: Frame = Frame::new("handle");
static LOAD: Frame = Frame::new("load");
static QUERY: Frame = Frame::new("query");
static CACHE: Frame = Frame::new("cache");

type Task = Pin<Box<dyn Future<Output = ()> + Send>>;

/// An executor that polls its task once a millisecond.
#[derive(Clone)]
struct Runtime {
    frames: FrameProfiler,
    clock: ManualClock,
    milliseconds: Arc<AtomicU64>,
}

impl Runtime {
    fn new() -> Self {
        let clock = ManualClock::new();
        Self { frames: FrameProfiler::builder().clock(clock.clone()).build(), clock, milliseconds: Arc::default() }
    }

    fn advance(&self, milliseconds: u64) {
        self.clock.advance(Duration::from_millis(milliseconds));
        self.milliseconds.fetch_add(milliseconds, Relaxed);
    }

    fn sleep(&self, milliseconds: u64) -> Task {
        let now = Arc::clone(&self.milliseconds);
        let mut until = None;
        Box::pin(std::future::poll_fn(move |_| {
            let now = now.load(Relaxed);
            ready_if(now >= *until.get_or_insert(now + milliseconds))
        }))
    }

    fn work(&self, milliseconds: u64) -> Task {
        let this = self.clone();
        Box::pin(async move { this.advance(milliseconds) })
    }

    fn frame(&self, frame: &'static Frame, task: Task) -> Task {
        Box::pin(self.frames.future(frame, task))
    }

    fn wait(&self, frame: &'static Frame, milliseconds: u64) -> Task {
        self.frame(frame, self.sleep(milliseconds))
    }

    fn run(&self, mut task: Task) {
        while poll(&mut task).is_pending() {
            self.advance(1);
        }
    }

    fn handle(&self, task: Task) -> WorstCall {
        self.run(self.frame(&HANDLE, in_turn([task])));
        self.worst()
    }

    fn worst(&self) -> WorstCall {
        let mut functions = self.frames.snapshot().functions.into_iter();
        functions.find(|function| function.name == "handle").unwrap().worst.remove(0)
    }
}

fn ready_if(is_ready: bool) -> Poll<()> {
    if is_ready { Poll::Ready(()) } else { Poll::Pending }
}

fn poll(task: &mut Task) -> Poll<()> {
    task.as_mut().poll(&mut Context::from_waker(Waker::noop()))
}

fn in_turn(tasks: impl IntoIterator<Item = Task>) -> Task {
    let tasks = Vec::from_iter(tasks);
    Box::pin(async move {
        for task in tasks {
            task.await;
        }
    })
}

fn join(tasks: [Task; 2]) -> Task {
    let mut tasks = Vec::from(tasks);
    Box::pin(std::future::poll_fn(move |_| {
        tasks.retain_mut(|task| poll(task).is_pending());
        ready_if(tasks.is_empty())
    }))
}

fn select(mut tasks: [Task; 2]) -> Task {
    Box::pin(std::future::poll_fn(move |_| ready_if(tasks.iter_mut().any(|task| poll(task).is_ready()))))
}

fn cause(call: &WorstCall) -> &str {
    call.why.split_once("; ").map_or("", |(_, cause)| cause)
}

fn awaits(call: &WorstCall) -> Vec<String> {
    call.awaits.iter().map(|wait| format!("{} {}", wait.path.join(">"), wait.time / MS)).collect()
}

#[test]
fn the_innermost_frame_of_the_longest_wait_is_named() {
    let rt = Runtime::new();
    let call = rt.handle(in_turn([rt.wait(&CACHE, 5), rt.frame(&LOAD, in_turn([rt.work(2), rt.wait(&QUERY, 100)]))]));
    assert_eq!(cause(&call).split("; ").next(), Some("100 ms waiting at load > query"));
    let spans: Vec<_> = call.timeline.iter().map(|span| (&*span.name, span.start / MS, span.duration / MS)).collect();
    assert_eq!(spans, [("cache", 0, 5), ("load", 5, 102), ("query", 7, 100)]);
}

#[test]
fn a_join_waits_at_the_frame_that_ends_last() {
    let rt = Runtime::new();
    assert_eq!(awaits(&rt.handle(join([rt.wait(&CACHE, 60), rt.wait(&QUERY, 100)]))), ["query 100"]);
}

#[test]
fn a_frame_is_not_blamed_for_the_rest_of_a_join() {
    let rt = Runtime::new();
    let call = rt.handle(join([rt.wait(&CACHE, 10), rt.sleep(100)]));
    assert!(cause(&call).starts_with("100 ms of it waiting between polls"), "{}", call.why);
}

#[test]
fn a_frame_is_not_blamed_for_the_work_of_its_sibling() {
    let rt = Runtime::new();
    assert_eq!(awaits(&rt.handle(join([rt.wait(&CACHE, 103), rt.work(100)]))), ["cache 3"]);
}

#[test]
fn a_select_waits_at_its_winner() {
    let rt = Runtime::new();
    assert_eq!(awaits(&rt.handle(select([rt.wait(&CACHE, 999), rt.wait(&QUERY, 100)]))), ["query 100"]);
}

#[test]
fn a_frame_that_times_out_is_named_as_cancelled() {
    let rt = Runtime::new();
    let call = rt.handle(select([rt.sleep(100), rt.wait(&QUERY, 999)]));
    assert!(cause(&call).starts_with("100 ms waiting at query, which was cancelled"), "{}", call.why);
}

#[test]
fn of_two_frames_that_time_out_together_neither_is_named() {
    let rt = Runtime::new();
    assert_eq!(rt.handle(select([rt.sleep(100), join([rt.wait(&CACHE, 999), rt.wait(&QUERY, 999)])])).awaits, []);
}

#[test]
fn a_call_that_is_cancelled_says_where_it_was() {
    let rt = Runtime::new();
    rt.run(select([rt.sleep(100), rt.frame(&HANDLE, rt.frame(&LOAD, rt.wait(&QUERY, 999)))]));
    assert!(cause(&rt.worst()).starts_with("100 ms waiting at load > query, which was cancelled"));
}

#[test]
fn a_frame_that_is_set_aside_is_not_blamed_for_that_time() {
    let rt = Runtime::new();
    let (mut query, sleep) = (rt.wait(&QUERY, 5), rt.sleep(100));
    let call = rt.handle(Box::pin(async move {
        assert!(poll(&mut query).is_pending());
        sleep.await;
        query.await;
    }));
    assert_eq!(call.awaits, []);
}

#[test]
fn many_short_waits_are_added_up() {
    let rt = Runtime::new();
    let call = rt.handle(in_turn((0..500).map(|_| rt.wait(&QUERY, 1))));
    assert!(cause(&call).starts_with("500 ms waiting at query (500 times)"), "{}", call.why);
}

#[test]
fn ticks_beside_a_long_wait_are_not_blamed() {
    let rt = Runtime::new();
    let ticks = in_turn((0..500).map(|_| rt.wait(&CACHE, 3)));
    assert_eq!(awaits(&rt.handle(select([ticks, rt.wait(&QUERY, 100)]))), ["query 100"]);
}

#[test]
fn tasks_that_take_turns_and_change_threads_keep_their_own_waits() {
    let rt = Runtime::new();
    let mut tasks = vec![rt.frame(&HANDLE, rt.wait(&QUERY, 20)), rt.frame(&LOAD, rt.wait(&CACHE, 20))];
    while !tasks.is_empty() {
        std::thread::scope(|scope| _ = scope.spawn(|| tasks.retain_mut(|task| poll(task).is_pending())));
        rt.advance(1);
    }
    assert_eq!(awaits(&rt.worst()), ["query 20"]);
}

#[cfg(feature = "tracing")]
mod spans {
    use tracing::{Instrument, info_span};
    use tracing_subscriber::layer::SubscriberExt;

    use super::*;

    fn handle(body: impl FnOnce(&Runtime, Task, Task) -> Task) -> Vec<String> {
        let rt = Runtime::new();
        let subscriber = tracing_subscriber::registry().with(slowcall::FrameLayer::new(rt.frames.clone()));
        tracing::subscriber::with_default(subscriber, || {
            let cache = Box::pin(rt.sleep(10).instrument(info_span!("cache")));
            let query = Box::pin(rt.sleep(100).instrument(info_span!("query")));
            rt.run(Box::pin(in_turn([body(&rt, cache, query)]).instrument(info_span!("handle"))));
        });
        awaits(&rt.worst())
    }

    #[test]
    fn a_span_waits_at_the_spans_inside_it() {
        assert_eq!(handle(|_, cache, query| in_turn([cache, query])), ["query 100", "cache 10"]);
    }

    #[test]
    fn a_join_of_spans_names_the_time_that_only_one_took() {
        assert_eq!(handle(|_, cache, query| join([cache, query])), ["query 90"]);
    }

    #[test]
    fn the_winner_of_a_select_of_spans_is_unknown() {
        assert_eq!(handle(|_, cache, query| select([cache, query])), [""; 0]);
    }
}
