//! Recognises the files of glibc.

use slowcall_symbols::Module;

/// One of the files that glibc consists of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GlibcLibrary {
    /// The C library itself.
    C,
    /// libpthread, whose functions moved into the C library in glibc 2.34.
    Threads,
    /// libdl, whose functions moved there too.
    Dl,
    /// The dynamic loader.
    Loader,
}

impl GlibcLibrary {
    /// The one that a module is, if it is any.
    pub fn of(module: &Module) -> Option<Self> {
        match module.soname().and_then(Self::with_soname) {
            None if module.is_loader() => Some(Self::Loader),
            library => library,
        }
    }

    fn with_soname(soname: &str) -> Option<Self> {
        match soname {
            "libc.so.6" => Some(Self::C),
            "libpthread.so.0" => Some(Self::Threads),
            "libdl.so.2" => Some(Self::Dl),
            _ => None,
        }
    }

    /// Whether `module` is this one.
    pub fn is(self, module: &Module) -> bool {
        Self::of(module) == Some(self)
    }

    /// Whether it has glibc's locks and its wrappers of blocking system calls.
    pub fn has_waits(self) -> bool {
        matches!(self, Self::C | Self::Threads)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_locks_are_in_libpthread_too() {
        assert!(GlibcLibrary::with_soname("libpthread.so.0").unwrap().has_waits());
    }

    #[test]
    fn a_library_whose_name_only_starts_like_libc_is_none_of_them() {
        assert_eq!(GlibcLibrary::with_soname("libcrypt.so.1"), None);
    }
}
