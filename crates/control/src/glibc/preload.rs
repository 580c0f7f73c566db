//! The libraries that the loader must take before the agent.

use slowcall_symbols::Program;

/// The library that a program must have before the agent, or an empty name.
pub fn first_library(program: &Program) -> &str {
    sanitizer(program.needed())
}

/// The list to preload before the agent in a program that inherits this process's environment.
pub fn earlier_preloads(program: &Program) -> String {
    let inherited = std::env::var("LD_PRELOAD").unwrap_or_default();
    format!("{inherited}:{}", first_library(program))
}

/// AddressSanitizer refuses to start unless its own library is the first.
fn sanitizer(needed: &[String]) -> &str {
    let is_sanitizer = |name: &&String| name.starts_with("libasan.so") || name.starts_with("libclang_rt.asan");
    needed.iter().find(is_sanitizer).map_or("", String::as_str)
}
