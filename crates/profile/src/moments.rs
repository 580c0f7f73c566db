//! When the calls of a cause came.

use std::cmp::Reverse;

use crate::model::{Moment, WorstCall};

/// For one cause.
const MOST_MOMENTS: usize = 500;
/// In bytes.
const LONGEST_DESCRIPTION: usize = 120;

impl Moment {
    pub(crate) fn of(call: &WorstCall) -> Self {
        let whole = &call.description;
        let description = if whole.len() > LONGEST_DESCRIPTION {
            format!("{}…", &whole[..whole.floor_char_boundary(LONGEST_DESCRIPTION - '…'.len_utf8())])
        } else {
            whole.clone()
        };
        Self { started: call.started, cost: call.cost, tid: call.tid, description }
    }

    /// In Unix nanoseconds.
    pub(crate) fn ended(&self) -> u64 {
        self.started.saturating_add(self.cost)
    }
}

pub(crate) fn add(moments: &mut Vec<Moment>, more: Vec<Moment>) {
    moments.extend(more);
    moments.sort_by_key(|moment| moment.started);
    keep_costliest(moments, MOST_MOMENTS);
}

/// Of those that cost the same, the later ones stay.
pub(crate) fn keep_costliest(moments: &mut Vec<Moment>, most: usize) {
    if moments.len() <= most {
        return;
    }
    let mut ranks: Vec<_> = moments.iter().enumerate().map(|(index, moment)| Reverse((moment.cost, index))).collect();
    let (_, &mut Reverse(first_dropped), _) = ranks.select_nth_unstable(most);
    let mut indexes = 0..;
    moments.retain(|moment| indexes.next().is_some_and(|index| (moment.cost, index) > first_dropped));
    if moments.capacity() > 4 * most {
        moments.shrink_to_fit();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_costliest_stay_in_order_of_time() {
        let mut moments = Vec::new();
        for started in (0..1000).rev() {
            add(&mut moments, vec![Moment { started, cost: 10 + started % 2, ..Moment::default() }]);
        }
        assert!(moments.iter().map(|moment| moment.started).eq((1..1000).step_by(2)));
    }

    #[test]
    fn a_long_description_is_cut_between_characters() {
        let call = WorstCall { description: "é".repeat(100), ..WorstCall::default() };
        assert_eq!(Moment::of(&call).description, "é".repeat(58) + "…");
    }
}
