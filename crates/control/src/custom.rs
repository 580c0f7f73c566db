//! Functions that the library's caller picks one by one, each with settings of its own.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use slowcall_profile::Role;
use slowcall_protocol::Timed;
use slowcall_record::Recorder;
use slowcall_symbols::Function;
use slowcall_template::{Captured, Template};

use crate::hooker::{Roles, Wanted};
use crate::object::lock;
use crate::targets::Target;
use crate::{Agent, Describe, Hooker, Image, Installation, SamplerChoice};

/// Puts what a template captured into words, when a report is made.
pub type Wording = Arc<dyn Fn(&Template, &[Captured]) -> String + Send + Sync>;

/// How the calls of one function are measured and described.
#[derive(Clone, Default)]
pub struct Custom {
    /// Its sampler.
    pub sampler: SamplerChoice,
    /// A template.
    pub describe: Option<Describe>,
    /// What words that template's values instead of the template itself.
    pub wording: Option<Wording>,
    /// Instead of a template, the addresses of callbacks that note something at entry and for a worst call, or zero.
    pub callbacks: [u64; 2],
}

impl std::fmt::Debug for Custom {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Custom").field("sampler", &self.sampler).finish_non_exhaustive()
    }
}

/// What is to be done with a function.
#[derive(Clone, Debug)]
pub enum Use {
    /// It is timed.
    Time(Arc<Custom>),
    /// It gets a site in the recording slot of listeners.
    Listen,
}

/// What became of a function.
#[derive(Clone, Debug, Default)]
pub struct Placed {
    /// The addresses that were hooked.
    pub addresses: Vec<u64>,
    /// Why some or all were not.
    pub refusal: Option<String>,
}

impl Hooker {
    /// Hooks functions, each with the index of its module, along with the probes of the modules from `first_new` on.
    pub fn install_custom(
        &self,
        agent: &mut dyn Agent,
        recorder: &Recorder,
        at: Installation,
        functions: &[(usize, Function, Use)],
    ) -> io::Result<Vec<Placed>> {
        lock(&self.registry).remembers_pages = Some(false);
        let target = |(index, function, using): &(usize, Function, Use)| {
            let function = Arc::new(function.clone());
            (*index, Target { function, role: Role::Chosen, unfollowed_calls: 0, custom: Some(using.clone()) })
        };
        let targets: Vec<_> = functions.iter().map(target).collect();
        let wanted: Wanted = self.wanted(agent, at, targets.clone())?;
        let mut placed = vec![Placed::default(); targets.len()];
        // A function can be asked for more than once, and is hooked once.
        let mut askers: HashMap<_, Vec<_>> = HashMap::new();
        for (place, (index, function, _)) in functions.iter().enumerate() {
            let addresses: Vec<_> = function.entries.iter().map(|entry| entry.address).collect();
            askers.entry((*index, addresses)).or_default().push(place);
        }
        let places: HashMap<_, _> = askers
            .values()
            .flat_map(|places| places.iter().map(|&place| (Arc::as_ptr(&targets[place].1.function), &places[..])))
            .collect();
        for (index, roles) in &wanted {
            for (address, refusal) in self.install_module(agent, recorder, at, *index, roles)? {
                let Roles { timed: Some((target, _)), .. } = &roles[&address] else { continue };
                for &place in places[&Arc::as_ptr(&target.function)] {
                    match &refusal {
                        None => placed[place].addresses.push(at.image.0[*index].bias.wrapping_add(address)),
                        refusal => placed[place].refusal.clone_from(refusal),
                    }
                }
            }
        }
        Ok(placed)
    }
}

impl Image {
    /// The function that starts at an address, with the index of its module, or why there is none.
    pub fn function_at(&self, address: u64) -> Result<(usize, Function), &'static str> {
        let index = self.index_at(address).ok_or("it is in no loaded module")?;
        let (module, address) = (&self.0[index].object.module, address.wrapping_sub(self.0[index].bias));
        let ranges = module.function_ranges();
        if ranges.get(ranges.partition_point(|range| range.end <= address)).is_some_and(|range| range.start < address) {
            return Err("it is in the middle of a function");
        }
        let mut function = module.functions_at(&[address]).pop().ok_or("it is not the start of code")?;
        // The caller has the address that calls arrive at, even if an IFUNC's resolver is there.
        function.entries.iter_mut().for_each(|entry| (entry.indirect, entry.part) = (false, false));
        Ok((index, function))
    }
}

/// What the recording slot of listeners has in place of a timing.
pub(crate) fn listening() -> Timed {
    Timed::new(0, slowcall_record::layout::call_flags::BARE, 0)
}
