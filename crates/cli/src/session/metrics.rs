//! The OpenMetrics endpoint. It only reads the recording, so no scraper can delay the target.

use std::convert::Infallible;
use std::net::TcpListener;
use std::sync::{Arc, Weak};
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::Bytes;
use hyper::{Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use slowcall_profile::{Format, RenderOptions};

use crate::session::Session;
use crate::shell::failure::usage;

/// Each connection gets one answer, and this long to ask for it and take it.
const LONGEST_CONNECTION: Duration = Duration::from_secs(30);
/// Past this many the oldest is dropped, so that silent ones can use up neither descriptors nor a scraper's turn.
const MOST_CONNECTIONS: usize = 128;
/// Those of the session, and beside them a listener, the event loop and one scraper.
const LEAST_DESCRIPTORS: usize = 16;

pub fn bind(address: &str) -> Result<TcpListener> {
    crate::shell::limits::require_descriptors(LEAST_DESCRIPTORS)?;
    let full = if address.parse::<u16>().is_ok() { format!("127.0.0.1:{address}") } else { address.to_owned() };
    match TcpListener::bind(&full) {
        Err(error) if error.kind() == std::io::ErrorKind::InvalidInput => {
            Err(usage(format!("--metrics is {address:?}; give a port, or HOST:PORT")))
        }
        bound => bound.with_context(|| format!("cannot serve metrics at {full}, so choose another address")),
    }
}

pub fn serve(listener: TcpListener, session: &Arc<Session>) -> Result<()> {
    listener.set_nonblocking(true)?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(2).build()?;
    let (listener, session) =
        (runtime.block_on(async { tokio::net::TcpListener::from_std(listener) })?, Arc::downgrade(session));
    // The rest are for hooking and saving.
    let most_connections = (crate::shell::limits::free_descriptors(4 * MOST_CONNECTIONS) / 4).max(1);
    let accept = async move {
        let mut connections = std::collections::VecDeque::<tokio::task::JoinHandle<_>>::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let session = Weak::clone(&session);
            let service = hyper::service::service_fn(move |request| {
                answer(request.uri().path() == "/metrics", Weak::clone(&session))
            });
            let connection = hyper::server::conn::http1::Builder::new()
                .keep_alive(false)
                .serve_connection(TokioIo::new(stream), service);
            connections.retain(|task| !task.is_finished());
            connections.push_back(tokio::spawn(tokio::time::timeout(LONGEST_CONNECTION, connection)));
            connections.drain(..connections.len().saturating_sub(most_connections)).for_each(|oldest| oldest.abort());
        }
    };
    std::thread::Builder::new().spawn(move || runtime.block_on(accept))?;
    Ok(())
}

async fn answer(is_metrics: bool, session: Weak<Session>) -> Result<Response<Full<Bytes>>, Infallible> {
    let render = move || {
        let (session, mut options) = (session.upgrade().filter(|_| is_metrics)?, RenderOptions::default());
        options.exemplar_descriptions = session.configuration.metrics_args;
        session.profile().render(Format::OpenMetrics, &options).ok()
    };
    let (status, format, body) = match tokio::task::spawn_blocking(render).await {
        Ok(Some(metrics)) => (StatusCode::OK, Format::OpenMetrics, metrics),
        _ => (StatusCode::NOT_FOUND, Format::Text, b"The metrics are at /metrics while slowcall runs.\n".to_vec()),
    };
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(format.media_type()));
    Ok(response)
}
