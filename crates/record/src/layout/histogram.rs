//! Log-linear buckets: 16 an octave, so that a bucket's middle is within 3.2% of anything in it.

/// The base-two logarithm of the buckets in an octave.
pub const OCTAVE_BITS: u32 = 4;
/// How many buckets cover every `u64`.
pub const BUCKETS: usize = bucket(u64::MAX) + 1;

/// The bucket that holds `cost`. Costs below 32 have one each.
#[inline(always)]
pub const fn bucket(cost: u64) -> usize {
    let shift = (cost | 1 << OCTAVE_BITS).ilog2() - OCTAVE_BITS;
    ((shift << OCTAVE_BITS) as u64 + (cost >> shift)) as usize
}

/// How many costs [`SHORT_PLACES`] covers. It is a power of two, so that a mask keeps any index within it.
pub const SHORT_COSTS: usize = 1 << 14;

/// The place of each low cost in [`super::Stats::counts`], which is its [`bucket`] plus one.
pub static SHORT_PLACES: [u8; SHORT_COSTS] = {
    assert!(bucket(SHORT_COSTS as u64) < u8::MAX as usize);
    let mut places = [0; SHORT_COSTS];
    let mut cost = 0;
    while cost < SHORT_COSTS {
        places[cost] = bucket(cost as u64) as u8 + 1;
        cost += 1;
    }
    places
};

/// The lowest and highest cost in a bucket.
pub const fn bounds(bucket: usize) -> (u64, u64) {
    let shift = (bucket >> OCTAVE_BITS).saturating_sub(1);
    let low = ((bucket - (shift << OCTAVE_BITS)) as u64) << shift;
    (low, low + ((1 << shift) - 1))
}

/// The highest cost in the bucket that holds the lower median, given each bucket and its count in rising order.
pub fn median(buckets: impl Iterator<Item = (usize, u64)> + Clone) -> Option<u64> {
    let all = buckets.clone().fold(0u64, |sum, (_, count)| sum.saturating_add(count));
    let mut seen = 0u64;
    for (bucket, count) in buckets {
        seen = seen.saturating_add(count);
        if count > 0 && seen >= all.div_ceil(2) {
            return Some(bounds(bucket).1);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn buckets_tile_every_cost_and_stay_narrow() {
        let mut next = 0;
        for index in 0..BUCKETS {
            let (low, high) = bounds(index);
            assert_eq!((low, bucket(low), bucket(high)), (next, index, index));
            assert!(high - low <= low / 16);
            next = high.wrapping_add(1);
        }
        assert_eq!(next, 0);
    }

    #[test]
    fn the_median_of_an_even_count_is_the_lower() {
        assert_eq!(median([(3, 2), (9, 2)].into_iter()), Some(3));
    }

    #[test]
    fn empty_buckets_have_no_median() {
        assert_eq!(median([(3, 0)].into_iter()), None);
    }
}
