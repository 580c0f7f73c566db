//! One call in full.

use slowcall_profile::text::{self, OneCall, Options};
use slowcall_profile::{Function, InFlight, Profile, WorstCall};

/// A copy of a call and of its profile, so that it stays as it is while the others come and go.
pub struct Opened {
    profile: Profile,
    call: Call,
    /// The first line that is shown.
    pub scroll: usize,
    /// How many lines the screen last had room for.
    pub page: usize,
}

enum Call {
    Ended(Box<(Function, WorstCall)>),
    InFlight(Box<InFlight>),
}

impl Opened {
    pub fn new(profile: &Profile, call: OneCall) -> Self {
        let call = match call {
            OneCall::Ended(function, call) => Call::Ended(Box::new((function.clone(), call.clone()))),
            OneCall::InFlight(call) => Call::InFlight(Box::new(call.clone())),
        };
        Self { profile: profile.clone(), call, scroll: 0, page: 1 }
    }

    pub fn text(&self, width: usize) -> String {
        let call = match &self.call {
            Call::Ended(ended) => OneCall::Ended(&ended.0, &ended.1),
            Call::InFlight(call) => OneCall::InFlight(call),
        };
        let mut options = Options::default();
        options.width = Some(width);
        text::call_in_full(&self.profile, call, &options)
    }

    /// How long the profile had run when the call was opened.
    pub fn moment(&self) -> u64 {
        self.profile.duration
    }
}
