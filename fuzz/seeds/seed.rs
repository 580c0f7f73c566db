//! Rust's names and types, without the bulk of its standard library.
#![no_std]

pub struct Order<'a> {
    pub name: &'a str,
    pub is_rush: bool,
}

#[inline(never)]
pub fn price(order: &Order, rates: &[u32]) -> usize {
    order.name.len() + rates.len()
}

pub async fn login(delay: u64) -> u64 {
    delay + 1
}

pub fn poll(delay: u64, context: &mut core::task::Context) -> bool {
    core::pin::pin!(login(delay)).poll(context).is_ready()
}
