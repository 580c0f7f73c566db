use std::os::fd::BorrowedFd;
use std::sync::{Arc, Mutex};

use slowcall_protocol::{Command, Failure, Hook};
use slowcall_record::Settings;

use super::*;
use crate::agent::Recording;
use crate::modules::fixtures::{function, libc};
use crate::select::{Selector, diff, select};
use crate::spec::{Describe, Rule, Spec, Use};

/// A process that only lists what is done to it.
#[derive(Default)]
struct FakeProcess {
    steps: Vec<&'static str>,
    /// What its agent says of every hook.
    failure: Option<Failure>,
}

impl Agent for FakeProcess {
    fn execute(&mut self, command: &Command, _: Option<BorrowedFd>) -> io::Result<Vec<u64>> {
        let mut reply = Vec::new();
        self.steps.push(match command {
            Command::Resolve { .. } => "resolve",
            Command::Recipe { .. } => "recipe",
            Command::RememberPages { .. } => "remember pages",
            Command::Install { hooks, patch, .. } => {
                reply.resize(Hook::list(hooks).count(), self.failure.unwrap_or(Failure::None) as u64);
                if *patch { "install and patch" } else { "install" }
            }
            _ => "other",
        });
        Ok(reply)
    }
}

impl RunningProcess for FakeProcess {
    fn agent(&mut self) -> &mut dyn Agent {
        self
    }

    fn write_patches(&mut self) -> io::Result<()> {
        self.steps.push("patch");
        Ok(())
    }

    fn other_mapped_files(&mut self, _: &Image) -> io::Result<Option<Vec<u64>>> {
        Ok(Some(Vec::new()))
    }
}

/// Hooks a process that has only the C library.
fn install(mut occasion: Occasion, spec: Spec, requests: &[Request]) -> (Ledger, Vec<Placed>) {
    let image = &Image(vec![libc()]);
    let recording = Recording::new(Settings { capacity: Settings::MIN_CAPACITY, ..Settings::default() }).unwrap();
    let recorder = Some(recording.recorder());
    let installation = Installation { image, installed: &[], requests, recording_slot: 0, recorder };
    let selector = Selector::new(spec);
    let desired = select(&selector, image, requests);
    let ledger = Mutex::default();
    let placed = apply(&selector.spec, &ledger, &mut occasion, installation, &desired, &diff(&[], &desired)).unwrap();
    (ledger.into_inner().unwrap(), placed)
}

/// Describes a function by the text of its first argument.
fn describing(name: &str) -> Spec {
    let value = Describe { template: "{arg0:str}".parse().unwrap(), after: false };
    let describe = vec![Rule { pattern: name.parse().unwrap(), value }];
    Spec { functions: vec![name.parse().unwrap()], describe, ..Spec::default() }
}

fn request(name: &str) -> Request {
    Request { module: 0, function: function(libc(), name), usage: Use::Time(Arc::default()) }
}

#[test]
fn a_running_process_is_patched_before_it_may_remember_pages() {
    let mut process = FakeProcess::default();
    install(Occasion::Running(&mut process), describing("::strlen"), &[]);
    assert_eq!(process.steps, ["resolve", "recipe", "install", "patch", "remember pages"]);
}

#[test]
fn no_resolver_is_run_in_a_module_that_is_being_loaded() {
    let mut process = FakeProcess::default();
    install(Occasion::Load(&mut process), describing("::strlen"), &[]);
    assert_eq!(process.steps, ["recipe", "install and patch", "remember pages"]);
}

#[test]
fn pages_are_not_remembered_once_a_probe_has_failed() {
    let mut process = FakeProcess { failure: Some(Failure::CodeDiffers), ..FakeProcess::default() };
    install(Occasion::Start(&mut process), describing("::getenv"), &[]);
    assert_eq!(process.steps, ["recipe", "install and patch"]);
}

#[test]
fn a_function_that_the_agent_turns_down_is_skipped() {
    let mut process = FakeProcess { failure: Some(Failure::NotWritable), ..FakeProcess::default() };
    let (ledger, _) = install(Occasion::Start(&mut process), describing("::getenv"), &[]);
    assert!(ledger.functions.hooked().is_empty());
    assert!(ledger.skipped.first().unwrap().reason.contains("may not write"));
}

#[test]
fn both_requests_for_one_function_get_its_address() {
    let requests = [request("getenv"), request("getenv")];
    let (_, placed) = install(Occasion::Running(&mut FakeProcess::default()), Spec::default(), &requests);
    let address = libc().locate(requests[0].function.entries[0].address).0;
    assert_eq!([&placed[0].addresses[..], &placed[1].addresses[..]], [[address]; 2]);
}

#[test]
fn a_request_that_can_not_be_met_gets_the_reason() {
    let requests = [request("dl_iterate_phdr")];
    let (_, placed) = install(Occasion::Running(&mut FakeProcess::default()), Spec::default(), &requests);
    assert!(placed[0].refusal.as_ref().unwrap().contains("identifies its caller"));
}
