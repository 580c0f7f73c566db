//! What DWARF says: where a function went when it was inlined, its parameters, and the source lines of its code.

mod definitions;
mod frames;
mod index;
mod info;
mod inlined;
mod language;
mod location;
mod nesting;
mod presence;
mod signature;
mod types;

pub use frames::SourceFrame;
pub use info::DebugInfo;
pub use inlined::Inlined;
pub use language::Language;
pub use location::{FrameBase, Location, Piece, Validity};
pub use signature::{Parameter, Signature};
pub use types::{Field, Type, TypeId};
