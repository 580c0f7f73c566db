//! Calls that are suspended and resumed.

use std::pin::Pin;
use std::task::{Context, Poll, Waker};

use slowcall::{Frame, FrameProfiler};

use crate::{MS, manual, names};

fn poll<F: Future + ?Sized>(future: Pin<&mut F>) -> Poll<F::Output> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

async fn pause() {
    let mut has_paused = false;
    std::future::poll_fn(|_| if std::mem::replace(&mut has_paused, true) { Poll::Ready(()) } else { Poll::Pending })
        .await;
}

#[test]
fn a_future_that_moves_between_threads_is_one_call() {
    static FETCH: Frame = Frame::new("fetch");
    let (frames, work) = manual(FrameProfiler::builder());
    let (inner, busy) = (frames.clone(), work.clone());
    let body = async move {
        for _ in 0..2 {
            busy(1);
            pause().await;
        }
        let _parse = inner.frame("parse");
        busy(3);
    };
    let mut future = Box::pin(frames.future(&FETCH, body).describe(|| "url".into()));
    while std::thread::scope(|scope| scope.spawn(|| poll(future.as_mut())).join().unwrap()).is_pending() {
        drop(frames.frame("other"));
        work(10);
    }
    let profile = frames.snapshot();
    let (fetch, worst) = (&profile.functions[0], &profile.functions[0].worst[0]);
    assert_eq!(
        (fetch.calls, fetch.untimed, fetch.total, fetch.busy, fetch.polls),
        (1, 0, 25 * MS, Some(5 * MS), Some(3))
    );
    assert_eq!(
        (worst.cost, worst.busy, worst.polls, worst.description.as_str()),
        (25 * MS, Some(5 * MS), Some(3), "url")
    );
    assert_eq!(names(&profile.paths), ["fetch;parse", "fetch", "other"]);
}

#[slowcall::profile(name = "load", describe = "{name}")]
async fn load(name: String) -> Result<usize, Box<dyn std::error::Error>> {
    pause().await;
    Ok(name.parse::<usize>()?)
}

#[test]
fn a_cancelled_async_fn_counts_as_unwound() {
    let (mut finished, mut cancelled) = (Box::pin(load("12".into())), Box::pin(load("34".into())));
    assert!(poll(finished.as_mut()).is_pending() && poll(cancelled.as_mut()).is_pending());
    assert!(matches!(poll(finished.as_mut()), Poll::Ready(Ok(12))));
    drop(cancelled);
    let load = slowcall::global().snapshot().functions.into_iter().find(|function| function.name == "load").unwrap();
    assert_eq!((load.calls, load.unwound, load.untimed, load.polls), (2, 1, 0, Some(3)));
}

#[cfg(feature = "tracing")]
#[test]
fn spans_nest_and_are_described_by_their_fields() {
    use tracing_subscriber::layer::SubscriberExt;
    let (frames, work) = manual(FrameProfiler::builder());
    tracing::subscriber::with_default(
        tracing_subscriber::registry().with(slowcall::FrameLayer::new(frames.clone())),
        || {
            let request = tracing::info_span!("request", id = 7, status = tracing::field::Empty);
            request.in_scope(|| tracing::info_span!("query").in_scope(|| work(4)));
            work(10);
            request.in_scope(|| work(1));
            request.record("status", 200);
        },
    );
    let worst = &frames.snapshot().functions[0].worst[0];
    assert_eq!(
        (worst.description.as_str(), worst.cost, worst.busy, worst.polls),
        ("id=7 status=200", 15 * MS, Some(5 * MS), Some(2))
    );
    assert_eq!(names(&frames.paths()), ["request;query", "request"]);
}
