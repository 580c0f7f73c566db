//! Where in a module a frame or a variable is.

use std::hash::{Hash, Hasher};

use slowcall_control::Object;

/// An address in a module's file.
#[derive(Clone, Copy, Debug)]
pub struct Place {
    pub object: &'static Object,
    pub address: u64,
}

impl Place {
    /// The start of the function around it, or itself if that is not known.
    pub fn function_start(self) -> Self {
        Self { address: self.object.module.function_start(self.address).unwrap_or(self.address), ..self }
    }

    fn identity(self) -> (*const Object, u64) {
        (self.object, self.address)
    }
}

impl PartialEq for Place {
    fn eq(&self, other: &Self) -> bool {
        self.identity() == other.identity()
    }
}

impl Eq for Place {}

impl Hash for Place {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.identity().hash(state);
    }
}
