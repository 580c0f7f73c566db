//! Serves metrics over HTTP. A scrape only reads the recording, so no scraper can delay the target.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::TcpListener;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::{Request, Response, StatusCode, header};
use hyper_util::rt::TokioIo;
use slowcall_profile::Format;
use tokio::task::JoinHandle;

use crate::shell::failure::usage;
use crate::shell::limits;

/// Each connection gets one answer, and this long to ask for it and take it.
const LONGEST_CONNECTION: Duration = Duration::from_secs(30);
/// Past this many the oldest is dropped, so that silent ones can use up neither descriptors nor a scraper's turn.
const MOST_CONNECTIONS: usize = 128;
/// The session's descriptors, and beside them a listener, the event loop and one scraper.
const LEAST_DESCRIPTORS: usize = 16;
const PAUSE_AFTER_FAILED_ACCEPT: Duration = Duration::from_millis(100);

/// Gives the metrics, unless the session has ended.
type Render = Arc<dyn Fn() -> Option<Vec<u8>> + Send + Sync>;

/// An address that is bound, and not yet served.
pub struct Endpoint(TcpListener);

impl Endpoint {
    pub fn bind(address: &str) -> Result<Self> {
        limits::require_descriptors(LEAST_DESCRIPTORS)?;
        let full = with_host(address);
        match TcpListener::bind(&full) {
            Ok(listener) => Ok(Self(listener)),
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {
                Err(usage(format!("--metrics is {address:?}; give a port, or HOST:PORT")))
            }
            Err(error) => Err(error).context(format!("cannot serve metrics at {full}, so choose another address")),
        }
    }

    /// Answers scrapers from now on, on a thread of its own.
    pub fn serve(self, render: impl Fn() -> Option<Vec<u8>> + Send + Sync + 'static) -> Result<()> {
        self.0.set_nonblocking(true)?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().max_blocking_threads(2).build()?;
        let listener = runtime.block_on(async { tokio::net::TcpListener::from_std(self.0) })?;
        // Three quarters of the free descriptors are left for hooking and saving.
        let most_connections = (limits::free_descriptors(4 * MOST_CONNECTIONS) / 4).max(1);
        let accepting = accept_forever(listener, most_connections, Arc::new(render));
        std::thread::Builder::new().spawn(move || runtime.block_on(accepting))?;
        Ok(())
    }
}

fn with_host(address: &str) -> String {
    let is_bare_port = address.parse::<u16>().is_ok();
    if is_bare_port { format!("127.0.0.1:{address}") } else { address.to_owned() }
}

async fn accept_forever(listener: tokio::net::TcpListener, most_connections: usize, render: Render) {
    let mut connections = VecDeque::<JoinHandle<_>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(PAUSE_AFTER_FAILED_ACCEPT).await;
            continue;
        };
        let render = Arc::clone(&render);
        let service = hyper::service::service_fn(move |request| answer(request, Arc::clone(&render)));
        let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
        connections.retain(|task| !task.is_finished());
        connections.push_back(tokio::spawn(tokio::time::timeout(LONGEST_CONNECTION, connection)));
        if connections.len() > most_connections
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
    }
}

async fn answer(request: Request<Incoming>, render: Render) -> Result<Response<Full<Bytes>>, Infallible> {
    if request.uri().path() == "/metrics"
        && let Ok(Some(metrics)) = tokio::task::spawn_blocking(move || render()).await
    {
        return Ok(response(StatusCode::OK, Format::OpenMetrics, metrics));
    }
    Ok(response(StatusCode::NOT_FOUND, Format::Text, b"The metrics are at /metrics while slowcall runs.\n".to_vec()))
}

fn response(status: StatusCode, format: Format, body: Vec<u8>) -> Response<Full<Bytes>> {
    let mut response = Response::new(Full::from(body));
    *response.status_mut() = status;
    response.headers_mut().insert(header::CONTENT_TYPE, header::HeaderValue::from_static(format.media_type()));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_port_is_on_loopback() {
        assert_eq!(with_host("9464"), "127.0.0.1:9464");
    }

    #[test]
    fn a_host_is_kept() {
        assert_eq!(with_host("[::1]:9464"), "[::1]:9464");
    }
}
