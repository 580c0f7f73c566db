//! Opens files with the rights of a process's user.

use nix::unistd::{Gid, Uid, setfsgid, setfsuid};
use slowcall_process::Process;

/// What the kernel goes by when a process opens a file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct User {
    uid: u32,
    gid: u32,
    groups: Vec<u32>,
    /// It has `CAP_DAC_OVERRIDE`, which root in a container may lack.
    overrides_modes: bool,
}

impl User {
    pub fn of(process: Process) -> Option<Self> {
        let status = std::fs::read(process.path("status")).ok()?;
        Self::parse(&String::from_utf8_lossy(&status))
    }

    fn parse(status: &str) -> Option<Self> {
        /// After the real, the effective and the saved one.
        const FILE_SYSTEM_ID: usize = 3;
        const CAP_DAC_OVERRIDE: u64 = 1 << 1;
        let field = |name| Some(status.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace());
        Some(Self {
            uid: field("Uid:")?.nth(FILE_SYSTEM_ID)?.parse().ok()?,
            gid: field("Gid:")?.nth(FILE_SYSTEM_ID)?.parse().ok()?,
            groups: field("Groups:")?.map(|group| group.parse().ok()).collect::<Option<_>>()?,
            overrides_modes: u64::from_str_radix(field("CapEff:")?.next()?, 16).ok()? & CAP_DAC_OVERRIDE != 0,
        })
    }

    /// Leaves the calling thread, and no other, with no more rights to files than this user has. There is no way back.
    /// It says whether that has worked.
    pub fn become_in_this_thread(&self) -> bool {
        let Some(own) = Self::of(Process { pid: std::process::id() }) else { return false };
        if own == *self {
            return true;
        }
        if own.groups != self.groups && !set_groups_of_thread(&self.groups) {
            return false;
        }
        // Each gives the id that the thread had before, so the second call tells whether the first has worked.
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        setfsgid(gid);
        setfsuid(uid);
        setfsgid(gid) == gid && setfsuid(uid) == uid && drop_capabilities_of_thread()
    }
}

/// The C library's `setgroups` would change every thread.
fn set_groups_of_thread(groups: &[u32]) -> bool {
    // SAFETY: the kernel reads so many ids of 32 bits, which the slice has, and writes nothing.
    unsafe { libc::syscall(libc::SYS_setgroups, groups.len(), groups.as_ptr()) == 0 }
}

fn drop_capabilities_of_thread() -> bool {
    const LINUX_CAPABILITY_VERSION_3: u32 = 0x2008_0522;
    const CALLING_THREAD: u32 = 0;
    let mut header = [LINUX_CAPABILITY_VERSION_3, CALLING_THREAD];
    // The effective, permitted and inheritable sets, for the low and the high 32 capabilities.
    let sets = [[0u32; 3]; 2];
    // SAFETY: both arrays have the layouts of `linux/capability.h`, and the kernel writes at most the header's version.
    unsafe { libc::syscall(libc::SYS_capset, header.as_mut_ptr(), sets.as_ptr()) == 0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ids_are_those_for_the_file_system() {
        let status = "Name:\tUid: 0\nUid:\t0\t1\t2\t3\nGid:\t4\t5\t6\t7\nGroups:\t8 9 \nCapEff:\t0000000000000400\n";
        assert_eq!(User::parse(status), Some(User { uid: 3, gid: 7, groups: vec![8, 9], overrides_modes: false }));
    }
}
