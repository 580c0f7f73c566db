//! What gives a stack its width. Samples and time are never mixed.

use std::str::FromStr;

use crate::escape::escape;
use crate::model::{CallPath, Profile};
use crate::tree::Node;

/// What gives a stack its width in a flame graph. It parses from `samples`, `self` or `inside`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Weight {
    /// How often the sampler found it innermost.
    Samples,
    /// Wall time outside profiled callees.
    SelfTime,
    /// The time of the late calls, by the stacks that were sampled inside them.
    Inside,
}

/// The name is not that of a [`Weight`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no weight `{}`; use samples, self or inside", escape(.0))]
pub struct UnknownWeight(String);

/// The profile does not have the weight that was asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", match .0 {
    Weight::Samples => "the profile has no samples; record it with --sample, or use --weight self",
    Weight::SelfTime => "the profile was only sampled, so it has no times; use --weight samples",
    Weight::Inside => "the profile has no late calls; record one with `slowcall run` or `slowcall attach` and \
                       without `--inside off`, or lower --late if no call was slow enough",
})]
pub struct MissingWeight(pub(super) Weight);

impl FromStr for Weight {
    type Err = UnknownWeight;

    fn from_str(name: &str) -> Result<Self, UnknownWeight> {
        match name {
            "samples" => Ok(Self::Samples),
            "self" => Ok(Self::SelfTime),
            "inside" => Ok(Self::Inside),
            _ => Err(UnknownWeight(name.to_owned())),
        }
    }
}

impl Weight {
    pub(super) fn natural(profile: &Profile) -> Self {
        if Self::Samples.is_in(profile) { Self::Samples } else { Self::SelfTime }
    }

    /// The weight of the call tree. [`Self::Inside`] is of other stacks, so it leaves the tree its natural one.
    pub(super) fn choose(profile: &Profile, wanted: Option<Self>) -> Result<Self, MissingWeight> {
        let natural = Self::natural(profile);
        match wanted {
            Some(Self::Inside) => Ok(natural),
            Some(wanted) if wanted != natural && !wanted.is_in(profile) => Err(MissingWeight(wanted)),
            _ => Ok(wanted.unwrap_or(natural)),
        }
    }

    pub(super) fn is_in(self, profile: &Profile) -> bool {
        profile.paths.iter().any(|path| self.of(path) > 0)
    }

    pub(super) fn of(self, path: &CallPath) -> u64 {
        match self {
            Self::Samples => path.samples,
            Self::SelfTime | Self::Inside => path.self_time,
        }
    }

    /// The weight of a node and everything under it. Unlike its total, that counts the callees of a call still open.
    pub(super) fn under(self, node: &Node) -> u64 {
        match self {
            Self::Samples => node.all_samples(),
            Self::SelfTime | Self::Inside => node.all_self_time,
        }
    }
}
