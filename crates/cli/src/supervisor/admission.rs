//! Keeps the connections that are served at once within the descriptors that slowcall may open.

use std::sync::{Arc, Condvar, Mutex, PoisonError};

use crate::shell::limits;

/// A connection's socket, a module's file, and the files of debug information that it leads to.
const DESCRIPTORS_PER_CONNECTION: usize = 4;
const MOST_CONNECTIONS: usize = 1024;

pub struct Admission {
    free_places: Mutex<usize>,
    on_release: Condvar,
}

/// The right to serve one connection.
pub struct Permit(Arc<Admission>);

impl Admission {
    /// Half of the descriptors that are free now are left for saving, metrics and `/proc`.
    pub fn new() -> Self {
        let places = limits::all_free_descriptors() as usize / (2 * DESCRIPTORS_PER_CONNECTION);
        Self { free_places: Mutex::new(places.clamp(1, MOST_CONNECTIONS)), on_release: Condvar::new() }
    }

    /// Waits for a free place. Also says whether there was none at first.
    pub fn admit(self: &Arc<Self>) -> (Permit, bool) {
        let free = self.free_places.lock().unwrap_or_else(PoisonError::into_inner);
        let was_full = *free == 0;
        let mut free = self.on_release.wait_while(free, |free| *free == 0).unwrap_or_else(PoisonError::into_inner);
        *free -= 1;
        (Permit(Arc::clone(self)), was_full)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        *self.0.free_places.lock().unwrap_or_else(PoisonError::into_inner) += 1;
        self.0.on_release.notify_one();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_permit_holds_its_place_until_it_is_dropped() {
        let admission = Arc::new(Admission { free_places: Mutex::new(1), on_release: Condvar::new() });
        let (permit, _) = admission.admit();
        assert_eq!(*admission.free_places.lock().unwrap(), 0);
        drop(permit);
        assert_eq!(*admission.free_places.lock().unwrap(), 1);
    }
}
