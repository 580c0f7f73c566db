//! Finds the descriptions of a worst call's callers, some of which were described only after it had ended.

use slowcall_record::Offset;
use slowcall_record::layout::{FunctionRecord, Node, function_flags};

use super::reader::{Reader, Totals};
use crate::copy::WorstCopy;
use crate::description::Description;

impl Reader<'_> {
    /// A call's description, then those of its callers, innermost first. `ancestry` starts at the call's own node.
    pub fn with_context(&self, worst: &WorstCopy, ancestry: &[&Node], totals: &Totals) -> Vec<Description> {
        let mut while_open = Description::split(&worst.descriptions).peekable();
        let mut at_return = Description::split(&worst.late_context).peekable();
        let Some(own) = while_open.next() else { return Vec::new() };
        let mut descriptions = vec![own];
        for node in ancestry {
            let function = self.recorder.region.at::<Node>(node.parent()).function();
            let is_of_caller = |description: &Description| description.head.function == function;
            let early = while_open.next_if(is_of_caller).filter(|early| !self.format(early).is_empty());
            let late = at_return.next_if(is_of_caller);
            let flags = self.recorder.region.at::<FunctionRecord>(function).flags.get();
            if early.is_some() && flags & function_flags::DESCRIBED_AT_RETURN == 0 {
                descriptions.extend(early);
            } else {
                descriptions.extend(late.or_else(|| of_worst_caller(worst, node, function, totals)).or(early));
            }
        }
        // Callers that have no node on the path, because the tree was full.
        descriptions.extend(while_open);
        descriptions
    }
}

/// The description of the call of `function` above `node` that was open during `worst`, if it is a worst call itself.
fn of_worst_caller(worst: &WorstCopy, node: &Node, function: Offset, totals: &Totals) -> Option<Description> {
    let encloses = |caller: &&WorstCopy| {
        caller.owner == worst.owner && caller.polls == 0 && caller.start <= worst.start && worst.end() <= caller.end()
    };
    let candidates = &totals.functions.get(&function)?.worst;
    let caller = candidates.iter().filter(encloses).find(|caller| caller.node == node.parent())?;
    Description::split(&caller.descriptions).next()
}
