//! The end of an ordinary call whose cost is a sampler's.

use super::bare::Top;
use super::close::{count_cost, is_outermost};
use super::writer::{CALL, Writer};
use crate::clock::Ticks;
use crate::layout::call_flags::{DEAD, UNUSUAL};

impl Writer<'_> {
    /// Does what [`Writer::close`] would for a call that returned at this cost, and says so. For a call that is unusual,
    /// long or among the worst, it changes nothing.
    #[inline(always)]
    pub fn close_sampled(&mut self, Top { call, depth }: Top, now: u64, cost: u64) -> bool {
        let Some(below) = depth.checked_sub(1) else { return false };
        let parent = self.call(below);
        let flags = call.flags.get();
        let node = self.node(call.node.get());
        let stats = self.stats_at(node);
        // A clock that went backwards makes the call look long.
        let elapsed = Ticks(now).wrapping_sub(call.start.get());
        let is_ordinary = flags & UNUSUAL == 0
            && parent.flags.get() & DEAD == 0
            && elapsed <= self.long_call()
            && cost <= stats.threshold.get();
        if !is_ordinary {
            return false;
        }
        self.block().top.set(below as u32 * CALL);
        node.self_time.add(elapsed.saturating_sub(call.children.get()));
        node.total.add(elapsed);
        parent.children.add(elapsed);
        if is_outermost(node, flags) {
            stats.sampled_total.add(cost);
        }
        count_cost(stats, cost);
        true
    }
}

#[cfg(test)]
mod tests {
    use crate::layout::Settings;
    use crate::write::testing::writer;
    use crate::write::{Measure, Outcome};

    /// Makes calls of a recursive function, and gives its figures and how many calls took the short way.
    fn figures(may_be_short: bool) -> (Vec<u64>, usize) {
        let (mut writer, function) = writer(Settings::default());
        writer.open_at(function, 1);
        let outer = writer.node(writer.top().node.get());
        let stats = writer.stats_at(outer);
        stats.threshold.set(50);
        let mut short = 0;
        for round in 0..100 {
            writer.open_at(function, 10 * round + 2);
            for (now, cost) in [(10 * round + 4, round / 2), (10 * round + 9, round)] {
                if may_be_short && writer.close_sampled(writer.find_top(), now, cost) {
                    short += 1;
                } else {
                    writer.close(now, Outcome::Returned, Measure::Sampled(cost));
                }
            }
            writer.open_at(function, 10 * round + 11);
        }
        let mut figures = vec![outer.total.get().0, outer.self_time.get().0];
        figures.extend([&stats.sampled_total, &stats.min, &stats.max].map(|word| word.get()));
        figures.extend(stats.histogram().map(|(_, count)| count));
        (figures, short)
    }

    #[test]
    fn the_short_way_gives_the_same_figures() {
        let (short_figures, short_calls) = figures(true);
        assert_eq!(short_figures, figures(false).0);
        assert_eq!(short_calls, 100 + 51);
    }
}
