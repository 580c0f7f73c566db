//! Words why a worst call was slow.

use crate::Profile;

impl Profile {
    /// Sets each worst call's `why` to one sentence, made from the facts that the call carries and no others.
    pub fn explain(&mut self) {
        for function in &mut self.functions {
            let unit = function.unit.clone();
            function.kept_calls_mut().for_each(|call| call.why = crate::text::units::cost(call.cost, &unit));
        }
    }
}
