//! Sums that stop at the largest value, since a corrupt figure may be anything.

use slowcall_record::Ticks;

pub(crate) fn add(sum: &mut u64, amount: u64) {
    *sum = sum.saturating_add(amount);
}

pub(crate) fn add_ticks(sum: &mut Ticks, amount: Ticks) {
    *sum = sum.saturating_add(amount);
}

pub(crate) fn sum(amounts: impl IntoIterator<Item = u64>) -> u64 {
    amounts.into_iter().fold(0, u64::saturating_add)
}
