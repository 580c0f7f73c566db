//! This process's modules, as its loader lists them.

use std::ffi::{CStr, OsStr, c_int, c_void};
use std::fs::{self, File};
use std::ops::{ControlFlow, Range};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use slowcall_control::{Image, Loaded, Object};

/// The modules of this process, but for the agent and those that have no file.
pub fn own_image() -> Image {
    let mut listed = Vec::new();
    each_module(&mut |module| {
        // SAFETY: the loader's name for a module is a C string.
        let name = unsafe { CStr::from_ptr(module.dlpi_name) };
        listed.push((PathBuf::from(OsStr::from_bytes(name.to_bytes())), module.dlpi_addr));
        ControlFlow::Continue(())
    });
    Image(listed.into_iter().filter_map(|(name, bias)| Some(Loaded { object: object_named(name)?, bias })).collect())
}

fn object_named(name: PathBuf) -> Option<&'static Object> {
    const PROGRAM: &str = "/proc/self/exe";
    let object = match name.as_os_str().as_bytes() {
        b"" => Object::of(File::open(PROGRAM).ok()?, &fs::read_link(PROGRAM).ok()?),
        bytes if bytes.contains(&b'/') => Object::of(File::open(&name).ok()?, &name),
        _ => return None,
    };
    object.ok().filter(|object| !object.is_agent())
}

/// Runs `work` with the addresses of every module's segments, none of which is unmapped meanwhile.
///
/// The work must be brief, since a child that another thread forks meanwhile inherits the loader's lock as taken.
pub fn with_segments<T>(mut work: impl FnMut(&[Range<u64>]) -> T) -> T {
    let mut result = None;
    // The loader holds its lock, which is recursive, while it calls back.
    each_module(&mut |_| {
        result = Some(work(&segments()));
        ControlFlow::Break(())
    });
    result.expect("the loader lists at least the program")
}

fn segments() -> Vec<Range<u64>> {
    let mut segments = Vec::new();
    each_module(&mut |module| {
        // SAFETY: the loader gives the address and number of a module's program headers.
        let headers = unsafe { std::slice::from_raw_parts(module.dlpi_phdr, module.dlpi_phnum.into()) };
        for header in headers.iter().filter(|header| header.p_type == libc::PT_LOAD) {
            let start = module.dlpi_addr.wrapping_add(header.p_vaddr);
            segments.push(start..start + header.p_memsz);
        }
        ControlFlow::Continue(())
    });
    segments
}

type Visitor<'a> = &'a mut dyn FnMut(&libc::dl_phdr_info) -> ControlFlow<()>;

fn each_module(mut visitor: Visitor) {
    unsafe extern "C" fn visit(module: *mut libc::dl_phdr_info, _: usize, visitor: *mut c_void) -> c_int {
        // SAFETY: the loader passes a module's description, and the visitor from below.
        unsafe { (*visitor.cast::<Visitor>())(&*module) }.is_break().into()
    }
    // SAFETY: `visit` matches what it is given.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut visitor).cast()) };
}
