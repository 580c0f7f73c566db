//! An axum service. It prints its port and its id.

use std::sync::mpsc;
use std::time::{Duration, Instant};

use axum::Router;
use axum::routing::get;

const SLOW: Duration = Duration::from_millis(150);

async fn hog() {
    let start = Instant::now();
    while start.elapsed() < SLOW {} // hog
}

async fn block() {
    let (_sender, receiver) = mpsc::channel::<()>();
    let _ = receiver.recv_timeout(SLOW); // block
}

async fn spawn() {
    let _ = tokio::spawn(async { std::thread::sleep(SLOW) }).await; // spawn
}

/// It is slow too, but leaves its worker free.
async fn wait() {
    tokio::time::sleep(4 * SLOW).await;
}

fn main() -> std::io::Result<()> {
    let routes = Router::new()
        .route("/item", get(|| async { "item" }))
        .route("/hog", get(hog))
        .route("/block", get(block))
        .route("/spawn", get(spawn))
        .route("/wait", get(wait));
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(4).enable_all().build()?;
    runtime.block_on(async {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        println!("{} {}", listener.local_addr()?.port(), std::process::id());
        axum::serve(listener, routes).await
    })
}
