//! Times the Python functions that patterns choose.
//!
//! Nothing here runs, and none of its pages is touched, until a [`Command::HookPython`](slowcall_protocol::Command)
//! arrives. Unlike the rest of the agent it calls the program: the interpreter's C API, on a thread that holds the GIL.
//! It never runs the program's Python code. The GIL guards all that a [`session::Session`] holds.
//!
//! `evaluator` is the way in, and on 3.11 sees every call. Later versions are followed by `monitoring`. Both tell
//! `calls` of each start and end. Each file imports only those before it: `api`, `objects`, `frames`, `buffer`,
//! `codes`, `suspended`, `session`, `values`, `holes`, `choose`, `places`, `calls`, `monitoring`, `switch`,
//! `evaluator` and `orders`.

mod api;
mod buffer;
mod calls;
mod choose;
mod codes;
mod evaluator;
mod frames;
mod holes;
mod monitoring;
mod objects;
mod orders;
mod places;
mod session;
mod suspended;
mod switch;
mod throws;
mod values;

pub use orders::{hook, on_probe, withdraw};
