//! Carries out a controller's commands.

use core::mem::ManuallyDrop;

use slowcall_intercept::code::CodeWriter;
use slowcall_intercept::sys::Descriptor;
use slowcall_protocol::{Builder, Command, Execute, SiteRecord, Timed};

use slowcall_record::host::Slot;

use crate::chunk::{self, Batch};
use crate::process::Control;
use crate::recording::{self, Share};
use crate::thread::Thread;
use crate::{frames, known_pages, start};

const _: Execute = slowcall_agent_execute_v1;

/// See [`Execute`]. Its name changes with the protocol, so that a controller never drives an agent of another version.
///
/// # Safety
/// The two runs of words must be valid, and the command must be true of this process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn slowcall_agent_execute_v1(
    command: *const u64,
    len: usize,
    descriptor: i32,
    reply: *mut u64,
    room: usize,
) -> usize {
    // SAFETY: the caller's promise. The descriptor is never dropped here.
    let (command, mut reply, file) = unsafe {
        (
            core::slice::from_raw_parts(command, len),
            Builder::new(core::slice::from_raw_parts_mut(reply, room)),
            ManuallyDrop::new(Descriptor::own(descriptor)),
        )
    };
    if start::has_started() {
        execute(&Control::lock(), command, (descriptor >= 0).then_some(&file), &mut reply);
    }
    reply.needed()
}

pub fn execute(control: &Control, command: &[u64], file: Option<&Descriptor>, reply: &mut Builder) {
    let Some(command) = Command::read(command) else { return };
    match command {
        Command::OpenLane { size, options } => {
            let lane = file.and_then(|file| recording::open(control, file, size as usize, options));
            reply.extend(lane.map(|lane| lane as u64));
        }
        Command::CloseLane { lane } => {
            chunk::sites(control).for_each(|site| site.set_timed(control, lane as usize, Timed(0)));
            known_pages::switch(false);
            recording::close(control, lane as usize);
        }
        Command::Recipe { lane, number, words } => {
            if let Some(share) = Share::of(lane as usize) {
                share.book.add(control, number as u16, words);
            }
        }
        Command::Install { lane, bias, span, patch, hooks } => {
            let writer = patch.then(CodeWriter::open);
            let batch = Batch { lane: lane as usize, bias, span, hooks };
            batch.install(control, writer.as_ref(), |failure| reply.extend([failure as u64]));
        }
        Command::Resolve { resolvers } => reply.extend(resolvers.iter().map(|&resolver| {
            // SAFETY: the controller names only resolvers of relocated modules, and on x86-64 they take no arguments.
            let resolver = unsafe { core::mem::transmute::<usize, extern "C" fn() -> u64>(resolver as usize) };
            Thread::current().call_out(|| resolver())
        })),
        Command::RememberPages { files } => {
            files.as_chunks().0.iter().for_each(|&[start, end]| known_pages::exclude(start as usize..end as usize));
            known_pages::switch(true);
        }
        Command::Announce { slots } => slots.iter().for_each(|&slot| {
            // SAFETY: the controller found the slot in a loaded module, and checked its version.
            unsafe { &*(slot as *const Slot) }.announce(&frames::HOST);
        }),
        Command::Sites => chunk::sites(control).for_each(|site| {
            let placement = [site.placement.bias, site.placement.code, site.placement.data];
            SiteRecord { placement, is_wanted: site.has_role(), plan: site.plan }.write(reply);
        }),
    }
}
