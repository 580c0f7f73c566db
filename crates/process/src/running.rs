//! Lets `control` hook this process, or another one, while its threads run.

use std::io;

use slowcall_control::{Agent, Image, RunningProcess};

use crate::own::LocalAgent;
#[cfg(feature = "remote")]
use crate::remote::Remote;

#[cfg(feature = "remote")]
impl RunningProcess for Remote {
    fn agent(&mut self) -> &mut dyn Agent {
        self
    }

    fn write_patches(&mut self) -> io::Result<()> {
        self.patch()
    }

    fn other_mapped_files(&mut self, image: &Image) -> io::Result<Option<Vec<u64>>> {
        let mut files = Vec::new();
        for mapping in self.process.mappings().map_err(io::Error::other)? {
            if mapping.inode != 0 && image.index_at(mapping.addresses.start).is_none() {
                files.extend([mapping.addresses.start, mapping.addresses.end]);
            }
        }
        // A module that was loaded meanwhile has not been looked at.
        let is_current = self.process.image().map_err(io::Error::other)? == *image;
        Ok(is_current.then_some(files))
    }
}

impl RunningProcess for LocalAgent {
    fn agent(&mut self) -> &mut dyn Agent {
        self
    }

    fn write_patches(&mut self) -> io::Result<()> {
        self.patch()
    }

    /// No controller hears of the modules that this process loads later, so its agent must not remember pages.
    fn other_mapped_files(&mut self, _: &Image) -> io::Result<Option<Vec<u64>>> {
        Ok(None)
    }
}
