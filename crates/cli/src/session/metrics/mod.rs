//! The OpenMetrics endpoint, or its refusal in a build without the `metrics` feature.

#[cfg(not(feature = "metrics"))]
mod absent;
#[cfg(feature = "metrics")]
mod server;

#[cfg(not(feature = "metrics"))]
pub use self::absent::Endpoint;
#[cfg(feature = "metrics")]
pub use self::server::Endpoint;
