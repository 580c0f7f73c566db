//! The reasons for leaving a function alone.

/// Why a function cannot be hooked safely. Addresses are relative to the module, as a disassembler shows them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    /// The entry lies outside the executable sections, or inside an instruction.
    #[error("its address is not the start of an instruction; check that the symbols belong to this build")]
    NotCode,
    /// The function is past the size that is searched for branches.
    #[error(
        "it has over {} MiB of code, too much to check for branches; hook its caller instead",
        crate::image::MAX_DECODED >> 20
    )]
    TooLarge,
    /// Neither a long jump nor a short one to nearby padding fits.
    #[error(
        "it is too short for a jump ({len} of 5 bytes) and there is not enough free padding beside it; \
         hook its caller, or rebuild with -falign-functions=16"
    )]
    TooShort {
        /// The bytes that could have been overwritten.
        len: u64,
    },
    /// An instruction that has to be displaced is unknown, or would act differently elsewhere.
    #[error("its instruction at {address:#x} cannot be moved; {REBUILD}")]
    Immovable {
        /// The instruction.
        address: u64,
    },
    /// A call would return into the overwritten bytes.
    #[error("its call at {address:#x} would return into the patch, and there is no free padding nearby; {REBUILD}")]
    ReturnsIntoPatch {
        /// The call.
        address: u64,
    },
    /// A branch leads to the overwritten bytes and cannot be re-aimed.
    #[error("the branch at {from:#x} leads into its first bytes and cannot be redirected; {REBUILD}")]
    BranchesIntoPatch {
        /// The branch.
        from: u64,
    },
    /// The overwritten bytes hold a jump table's case, a label whose address is taken, or another entry.
    #[error("its first bytes can be entered at {address:#x}, through a pointer or a jump table; {REBUILD}")]
    EnteredIndirectly {
        /// Where they can be entered.
        address: u64,
    },
    /// The kernel would not restart the displaced instructions.
    #[error("its first bytes belong to the restartable sequence at {address:#x}; hook its caller instead")]
    RestartableSequence {
        /// Where that starts.
        address: u64,
    },
    /// A patch would come between a load-exclusive and its store, which might then never succeed.
    #[error("its atomic sequence at {address:#x} can't be kept whole; hook its caller instead")]
    SplitsExclusive {
        /// The load.
        address: u64,
    },
    /// An earlier plan depends on the same bytes.
    #[error("its first bytes are part of the hook on the function at {other:#x}; hook only one of the two")]
    Overlaps {
        /// The entry of the earlier plan.
        other: u64,
    },
}

const REBUILD: &str = "hook its caller, or rebuild with -fpatchable-function-entry=5";
