//! Finds proof in the code that a function still computes its result.
//!
//! LLVM stops computing the result of a local function when no caller uses it, or when every caller knows it already.
//! The debug information often says nothing of that, and the register then holds whatever was last put there.

use std::collections::{BTreeMap, BTreeSet};

use crate::arch::Scan;
use crate::image::Image;

/// A caller may only pass the result on to its own callers. Each level of those costs a scan of the module.
const MOST_LEVELS: usize = 3;

impl Image<'_> {
    pub(crate) fn delivered_results(&self, functions: &[(u64, bool)]) -> BTreeSet<u64> {
        let mut delivered = BTreeSet::new();
        // Each function whose callers are to be looked at, with the entries whose results it may pass on.
        let mut open = BTreeMap::<(u64, bool), BTreeSet<u64>>::new();
        for &(entry, is_float) in functions {
            if self.sets_before_returning(entry, is_float) {
                delivered.insert(entry);
            } else {
                open.insert((entry, is_float), BTreeSet::from([entry]));
            }
        }
        for level in 0..MOST_LEVELS {
            if open.is_empty() {
                break;
            }
            let entries: Vec<u64> = open.keys().map(|&(entry, _)| entry).collect();
            let scan = Scan::new(self, &entries);
            for ((entry, is_float), sources) in std::mem::take(&mut open) {
                let callers = self.callers(&scan, entry, is_float);
                if callers.use_result || level == 0 && callers.are_all_indirect {
                    delivered.extend(sources);
                    continue;
                }
                for caller in callers.pass_result_on {
                    open.entry((caller, is_float)).or_default().extend(&sources);
                }
            }
            open.retain(|_, sources| !sources.is_subset(&delivered));
        }
        delivered
    }
}
