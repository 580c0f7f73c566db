//! Reads the C library and the loader while a program is still being started.
//!
//! Nearly every program has the same two as slowcall. This only fills their caches, so a wrong guess changes no hook.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::module::probes;
use crate::modules::Object;
use crate::spec::Spec;

/// Files that a program is likely to load, each with the entries of its probes.
#[derive(Debug)]
pub struct HeadStart(Vec<(&'static Object, Vec<u64>)>);

impl HeadStart {
    /// Opens the files. It must come before any hooking.
    pub fn open(program: &Path) -> Self {
        // Reports list files in the order in which they were opened, and the program must stay the first.
        if let Ok(path) = program.canonicalize() {
            open(&path);
        }
        // SAFETY: it only reads the auxiliary vector.
        let in_loader = unsafe { libc::getauxval(libc::AT_BASE) } as usize;
        let in_libc = libc::gnu_get_libc_version as *const () as usize;
        Self([in_libc, in_loader].into_iter().filter_map(own_object_at).map(|object| (object, Vec::new())).collect())
    }

    /// Reads their symbols. From here on, another thread may be hooking.
    #[must_use]
    pub fn read(mut self, spec: &Spec) -> Self {
        for (object, entries) in &mut self.0 {
            object.module.function_ranges();
            entries.extend(probes(spec, object).iter().map(|point| point.entry));
        }
        slowcall_planner::load_decoder();
        self
    }

    /// Scans their code for jumps into those entries.
    pub fn scan(self) {
        for (object, entries) in self.0 {
            object.expect_entries(&entries);
        }
    }
}

/// The module of this process around `address`.
fn own_object_at(address: usize) -> Option<&'static Object> {
    // SAFETY: zeros are a valid `Dl_info`.
    let mut found: libc::Dl_info = unsafe { std::mem::zeroed() };
    // SAFETY: it writes only `found`.
    if unsafe { libc::dladdr(address as *const libc::c_void, &raw mut found) } == 0 || found.dli_fname.is_null() {
        return None;
    }
    // SAFETY: the name is a C string of the loader's, which keeps it while the module is loaded.
    let name = unsafe { CStr::from_ptr(found.dli_fname) };
    open(OsStr::from_bytes(name.to_bytes()).as_ref())
}

fn open(path: &Path) -> Option<&'static Object> {
    Object::of(File::open(path).ok()?, path).ok()
}
