//! The agent of this very process. There is one at most, whoever loaded it.

use std::ffi::{CStr, CString, c_int, c_void};
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::OnceLock;

use slowcall_protocol::{Builder, Command, Execute};

use slowcall_control::{Agent, agent_file};

const EXPORT: &CStr = c"slowcall_agent_execute_v2";

/// The agent in this process.
#[derive(Clone, Copy, Debug)]
pub struct LocalAgent(Execute);

impl LocalAgent {
    /// The one that is loaded already, or a new one.
    pub fn get() -> io::Result<Self> {
        static AGENT: OnceLock<Result<LocalAgent, String>> = OnceLock::new();
        AGENT.get_or_init(|| find(libc::RTLD_DEFAULT).map_or_else(load, Ok)).clone().map_err(io::Error::other)
    }

    /// The first word of the reply to a short command. It allocates nothing, so a sampler can use it.
    pub fn ask(&self, command: &Command) -> Option<u64> {
        let mut words = [0; 8];
        let mut reply = 0;
        let mut message = Builder::new(&mut words);
        command.write(&mut message);
        let len = Some(message.needed()).filter(|&len| len <= words.len())?;
        // SAFETY: as in `execute`.
        let reply_len = unsafe { self.0(words.as_ptr(), len, -1, &raw mut reply, 1) };
        (reply_len > 0).then_some(reply)
    }
}

fn find(handle: *mut c_void) -> Option<LocalAgent> {
    // SAFETY: the name is a C string, and a function of that name has this signature.
    unsafe { std::mem::transmute::<*mut c_void, Option<Execute>>(libc::dlsym(handle, EXPORT.as_ptr())) }.map(LocalAgent)
}

fn load() -> Result<LocalAgent, String> {
    const FLAGS: c_int = libc::RTLD_NOW | libc::RTLD_GLOBAL;
    let file = agent_file().map_err(|error| format!("cannot make a file for the agent: {error}"))?;
    // The loader knows a library by its path, so this one is spelt as no other will be.
    let path = CString::new(format!("/proc/self/fd/./{}", file.as_raw_fd())).unwrap_or_default();
    // SAFETY: the library is ours, and its constructor only looks around. After a failure `dlerror` gives a C string.
    unsafe {
        let handle = libc::dlopen(path.as_ptr(), FLAGS);
        if handle.is_null() {
            return Err(format!("cannot load the agent: {}", CStr::from_ptr(libc::dlerror()).to_string_lossy()));
        }
        find(handle).ok_or_else(|| "the agent is of another version; rebuild it".to_owned())
    }
}

impl Agent for LocalAgent {
    fn execute(&mut self, command: &Command, file: Option<BorrowedFd>) -> io::Result<Vec<u64>> {
        let mut words = Vec::new();
        command.write(&mut words);
        let mut reply = vec![0; words.len()];
        loop {
            let file = file.map_or(-1, |file| file.as_raw_fd());
            // SAFETY: both runs of words are valid, and this crate makes commands from this process's own modules.
            let len = unsafe { self.0(words.as_ptr(), words.len(), file, reply.as_mut_ptr(), reply.len()) };
            let did_fit = len <= reply.len();
            reply.resize(len, 0);
            // Only a command that changes nothing has a reply that can be too long.
            if did_fit {
                return Ok(reply);
            }
        }
    }
}
