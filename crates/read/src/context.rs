//! Finds the descriptions of a worst call's callers, some of which were described only after it had been kept.

use slowcall_record::layout::{Function, Node, function_flags};

use crate::Description;
use crate::calls::Setting;
use crate::copy::Kept;
use crate::snapshot::Reading;

impl Reading<'_> {
    /// A call's description, then those of its callers, innermost first. `ancestry` starts at the call's own node.
    pub fn with_context(&self, kept: &Kept, ancestry: &[&Node], setting: &Setting) -> Vec<Description> {
        let mut while_open = Description::split(&kept.descriptions).into_iter().peekable();
        let mut at_return = Description::split(&kept.late_context).into_iter().peekable();
        let Some(own) = while_open.next() else { return Vec::new() };
        let mut descriptions = vec![own];
        for node in ancestry {
            let function = self.recorder.region.at::<Node>(node.parent()).function();
            let is_of_caller = |description: &Description| description.head.function == function;
            let early = while_open.next_if(is_of_caller).filter(|early| !self.words_for(early).is_empty());
            let late = at_return.next_if(is_of_caller);
            let flags = self.recorder.region.at::<Function>(function).flags.get();
            if early.is_some() && flags & function_flags::DESCRIBED_AT_RETURN == 0 {
                descriptions.extend(early);
            } else {
                descriptions.extend(late.or_else(|| of_worst_caller(kept, node, function, setting)).or(early));
            }
        }
        // Callers that have no node on the path, because the tree was full.
        descriptions.extend(while_open);
        descriptions
    }
}

/// The description of the call of `function` above `node` that was open during `kept`, if it is a worst call itself.
fn of_worst_caller(kept: &Kept, node: &Node, function: u32, setting: &Setting) -> Option<Description> {
    let encloses = |caller: &&Kept| {
        caller.owner == kept.owner && caller.polls == 0 && caller.start <= kept.start && kept.end() <= caller.end()
    };
    let caller =
        setting.all.get(&function)?.worst.iter().filter(encloses).find(|caller| caller.node == node.parent())?;
    Description::split(&caller.descriptions).into_iter().next()
}
