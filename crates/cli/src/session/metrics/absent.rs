//! Stands in for the server in a build without one.

use anyhow::Result;

use crate::shell::failure::usage;

pub enum Endpoint {}

impl Endpoint {
    pub fn bind(_address: &str) -> Result<Self> {
        Err(usage(
            "this slowcall was built without its `metrics` feature, so it cannot serve --metrics; install it with the \
             default features, or use --every and `slowcall report --format openmetrics`",
        ))
    }

    pub fn serve(self, _render: impl Fn() -> Option<Vec<u8>>) -> Result<()> {
        match self {}
    }
}
