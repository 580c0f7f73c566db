//! Carries out a controller's commands.

use core::mem::ManuallyDrop;
use core::sync::atomic::Ordering::SeqCst;

use slowcall_intercept::code::CodeWriter;
use slowcall_intercept::sys::Descriptor;
use slowcall_protocol::recipe::Sampler;
use slowcall_protocol::{Attachment, Builder, Command, Contact, Execute, OpenFailure, SiteRecord};
use slowcall_record::host::Slot;

use super::descriptor_channel;
use super::install::Batch;
use crate::arch;
use crate::call::frames;
use crate::capture::{callbacks, sampler};
use crate::os::process::ControlLock;
use crate::os::{known_pages, program};
use crate::python;
use crate::stalls;
use crate::state::recording::{self, RecordingHandle};
use crate::state::site::Site;
use crate::state::thread::Thread;
use crate::state::{chunks, supervisor};

const _: Execute = slowcall_agent_execute_v2;

/// See [`Execute`]. Its name changes with the protocol, so that a controller never drives an agent of another version.
///
/// # Safety
/// The two runs of words must be valid, and the command must be true of this process.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn slowcall_agent_execute_v2(
    command: *const u64,
    len: usize,
    descriptor: i32,
    reply: *mut u64,
    room: usize,
) -> usize {
    // SAFETY: the caller's promise.
    let command = unsafe { core::slice::from_raw_parts(command, len) };
    // SAFETY: the caller's promise.
    let mut reply = Builder::new(unsafe { core::slice::from_raw_parts_mut(reply, room) });
    // SAFETY: it is never dropped, so it stays the caller's.
    let file = ManuallyDrop::new(unsafe { Descriptor::own(descriptor) });
    match Command::read(command).filter(|_| program::has_started()) {
        // These two take no lock: one waits for threads that may want it, and the other must be quick.
        Some(Command::Quiesce { recording_slot, mute }) => {
            reply.extend(RecordingHandle::of(recording_slot as usize).map(|handle| {
                handle.is_muted.fetch_or(mute, SeqCst);
                callbacks::quiesce(&handle).into()
            }))
        }
        Some(Command::Sample { sampler, argument }) => {
            reply.extend(Sampler::from_word(sampler).and_then(|sampler| sampler::read_built_in(sampler, argument)));
        }
        Some(_) => execute(&ControlLock::take(), command, (descriptor >= 0).then_some(&file), &mut reply),
        None => {}
    }
    reply.needed()
}

pub fn execute(control: &ControlLock, command: &[u64], file: Option<&Descriptor>, reply: &mut Builder) {
    let Some(command) = Command::read(command) else { return };
    match command {
        Command::OpenRecording { size, options } => {
            let received = descriptor_channel::receive(control);
            let file = file.or(received.as_ref()).ok_or(OpenFailure::NoDescriptor);
            let opened = file.and_then(|file| recording::open(control, file, size as usize, options));
            stalls::follow_supervised();
            OpenFailure::write_reply(opened, reply);
        }
        Command::OpenListeners => OpenFailure::write_reply(recording::open_for_listeners(control), reply),
        Command::CloseRecording { recording_slot } => {
            withdraw(control, recording_slot as usize);
            recording::close(control, recording_slot as usize);
            stalls::follow_supervised();
        }
        Command::Recipe { recording_slot, number, words } => {
            if let Some(handle) = RecordingHandle::of(recording_slot as usize) {
                handle.recipes.add(control, number as u16, words);
            }
        }
        Command::Install { recording_slot, bias, span, patch, hooks } => {
            let writer = patch.then(CodeWriter::open);
            let batch = Batch { recording_slot: recording_slot as usize, bias, span, hooks };
            batch.install(control, writer.as_ref(), |failure| reply.extend([failure as u64]));
        }
        Command::Resolve { resolvers } => reply.extend(resolvers.iter().map(|&resolver| {
            // SAFETY: the controller names only resolvers of relocated modules.
            Thread::current().call_out(|| unsafe { arch::run_resolver(resolver as usize) })
        })),
        Command::RememberPages { files } => {
            files.as_chunks().0.iter().for_each(|&[start, end]| known_pages::exclude(start as usize..end as usize));
            known_pages::switch(true);
        }
        Command::NeverIdle { span } => stalls::set_never_idle(span.start as usize..span.end as usize),
        Command::Announce { slots } => slots.iter().for_each(|&slot| {
            // SAFETY: the controller found the slot in a loaded module, and checked its version.
            unsafe { &*(slot as *const Slot) }.announce(&frames::HOST);
        }),
        Command::HookPython { is_running, plan } => python::hook(plan, is_running),
        Command::Listen { entry, attachment, is_added } => {
            // SAFETY: the library passes an attachment of its own.
            let listen = |site: &Site| site.listen(control, unsafe { &*(attachment as *const Attachment) }, is_added);
            reply.extend([chunks::find(control, entry).map(listen).is_some().into()]);
        }
        Command::Replace { entry, old, new } => {
            let swap =
                |site: &&Site| site.replacement.compare_exchange(old as usize, new as usize, SeqCst, SeqCst).is_ok();
            reply.extend(chunks::find(control, entry).filter(swap).map(|site| site.body as u64));
        }
        Command::Quiesce { .. } | Command::Sample { .. } => {}
        Command::Withdraw { recording_slot } => withdraw(control, recording_slot as usize),
        Command::Supervisor => {
            let socket = supervisor::contact().map_or(0, |contact| contact.socket);
            if let Some((recording_slot, _)) = RecordingHandle::supervised() {
                reply.extend([recording_slot as u64, socket]);
            }
        }
        Command::Supervise { contact, image } => supervisor::set_contact(Contact::from_words(contact), image),
        Command::OpenDescriptorChannel => reply.extend(descriptor_channel::open(control)),
        Command::Sites => chunks::sites(control).for_each(|site| {
            let placement = site.placement.to_words();
            SiteRecord { placement, is_wanted: site.has_role(), plan: site.plan }.write(reply);
        }),
    }
}

fn withdraw(control: &ControlLock, recording_slot: usize) {
    let is_supervised = recording_slot == recording::supervised_slot();
    if is_supervised {
        known_pages::switch(false);
        python::withdraw();
    }
    let is_last = is_supervised && !recording::HAS_HAD_LIBRARY.load(SeqCst);
    chunks::sites(control).for_each(|site| site.withdraw(control, recording_slot, is_last));
}
