//! Gives a batch of hooks their sites and generated code, and patches them.

use core::ops::Range;
use core::ptr;

use slowcall_intercept::code::{CodeWriter, FAR_REACH, NearMemory, REACH};
use slowcall_intercept::placement::Placement;
use slowcall_intercept::sys::Mapping;
use slowcall_protocol::plan::{Cell, Edit, Plan};
use slowcall_protocol::{Failure, Hook};

use crate::os::process::ControlLock;
use crate::state::chunks::{self, Chunk, find, free_cells};
use crate::state::site::Site;

/// The entries of `hooks` that can have the cell they need.
fn within_cells<'a>(
    hooks: impl Iterator<Item = (Hook<'a>, Plan<'a>)> + Clone,
    cells: &Range<usize>,
) -> impl Iterator<Item = (Hook<'a>, Plan<'a>)> + Clone {
    let mut left = cells.len() / Cell::SIZE;
    hooks.filter(move |(_, plan)| {
        let rest = left.checked_sub(plan.cell().is_some().into());
        left = rest.unwrap_or(0);
        rest.is_some()
    })
}

/// Which of a hook's plans is carried out.
#[derive(Clone, Copy)]
enum Form {
    Near,
    Far,
}

impl Form {
    /// The hook with that plan alone, if it has one.
    fn of(self, hook: Hook) -> Option<(Hook, Plan)> {
        let plan = match self {
            Self::Near => hook.plan,
            Self::Far => Plan::parse(hook.plan)?.far(),
        };
        Some((Hook { plan, ..hook }, Plan::parse(plan)?))
    }

    fn reach(self) -> usize {
        match self {
            Self::Near => REACH,
            Self::Far => FAR_REACH,
        }
    }
}

/// One module's new hooks.
pub struct Batch<'a> {
    pub recording_slot: usize,
    pub bias: u64,
    pub span: Range<u64>,
    pub hooks: &'a [u64],
}

impl Batch<'_> {
    /// Gives each hook a site and its roles, and reports on each in turn. With a `writer` it also writes their thunks,
    /// bodies, cells and patches. Without one, the controller writes all of those.
    pub fn install(&self, control: &ControlLock, writer: Option<&CodeWriter>, mut report: impl FnMut(Failure)) {
        let failure = match self.add_chunk(control, writer, Form::Near) {
            Err(Failure::OutOfReach) => self.add_chunk(control, writer, Form::Far).err().or(Some(Failure::OutOfReach)),
            outcome => outcome.err(),
        };
        for hook in Hook::list(self.hooks) {
            let site = find(control, self.bias.wrapping_add(hook.entry)).ok_or(failure.unwrap_or(Failure::OutOfCells));
            let patched =
                site.and_then(|site| patch(site, writer).map(|()| site.add_roles(control, self.recording_slot, &hook)));
            report(patched.err().unwrap_or(Failure::None));
        }
    }

    fn add_chunk(&self, control: &ControlLock, writer: Option<&CodeWriter>, form: Form) -> Result<(), Failure> {
        // An idle site with another plan could claim bytes that this batch's plans count on, so a new one hides it.
        let is_usable = |site: &Site, hook: &Hook| site.has_role() || site.plan == hook.plan || is_patched(site);
        let is_new =
            |hook: &Hook| find(control, self.bias.wrapping_add(hook.entry)).is_none_or(|site| !is_usable(site, hook));
        let new = Hook::list(self.hooks).filter(is_new).filter_map(|hook| form.of(hook));
        let has_cells = new.clone().any(|(_, plan)| plan.cell().is_some());
        let cells = if has_cells { free_cells(control) } else { 0..0 };
        let new = within_cells(new, &cells);
        let mut count = 0;
        let mut code_len = 0;
        let mut plans_len = 0;
        for (hook, plan) in new.clone() {
            count += 1;
            code_len += Placement::code_len(&plan);
            plans_len += hook.plan.len();
        }
        if count == 0 {
            return Ok(());
        }
        let plans_at = size_of::<Chunk>() + count * size_of::<Site>();
        let span = self.span.start as usize..self.span.end as usize;
        let memory = NearMemory::new(span, form.reach(), code_len, plans_at + plans_len).ok_or(Failure::OutOfReach)?;
        let mut draft = Mapping::zeroed(code_len).map_err(|_| Failure::OutOfReach)?;
        // SAFETY: the pages are private and writable.
        let code = unsafe { draft.bytes() };
        let data = memory.data.address();
        let first_site = (data + size_of::<Chunk>()) as *mut Site;
        let mut code_at = 0;
        let mut plan_at = data + plans_at;
        let mut cells_end = cells.start;
        for (index, (hook, plan)) in new.enumerate() {
            let site = first_site.wrapping_add(index);
            let placement = Placement {
                bias: self.bias,
                code: (memory.code.address() + code_at) as u64,
                data: site as u64,
                cell: plan.cell().map_or(0, |_| cells_end as u64),
            };
            if let Some(cell) = placement.cell_bytes(&plan) {
                cells_end += Cell::SIZE;
                // SAFETY: the cell is free, so nothing leads to it.
                let written = writer.map(|writer| unsafe { writer.write(placement.cell as usize, &cell) });
                written.transpose().or(Err(Failure::NotWritable))?;
            }
            placement.write_code(&plan, code.get_mut(code_at..).unwrap_or_default()).or(Err(Failure::OutOfReach))?;
            // SAFETY: the data pages were sized for these very sites and plans, and outlive every use of them.
            unsafe {
                ptr::copy_nonoverlapping(hook.plan.as_ptr(), plan_at as *mut u8, hook.plan.len());
                let bytes = core::slice::from_raw_parts(plan_at as *const u8, hook.plan.len());
                site.write(Site::new(self.bias.wrapping_add(hook.entry), placement, bytes));
            }
            code_at += Placement::code_len(&plan);
            plan_at += hook.plan.len();
        }
        if let Some(writer) = writer {
            // SAFETY: the pages are new, and nothing leads to them yet.
            unsafe { writer.write(memory.code.address(), code) }.or(Err(Failure::NotWritable))?;
        }
        // SAFETY: the sites have just been written, and the data pages start with room for the chunk.
        unsafe {
            let sites = core::slice::from_raw_parts(first_site, count);
            chunks::add(control, self.span.clone(), sites, memory, cells_end);
        }
        Ok(())
    }
}

fn is_patched(site: &Site) -> bool {
    Plan::parse(site.plan)
        .and_then(|plan| site.placement.edits(&plan).next_back()?.ok())
        .is_some_and(|edit| holds(&edit, &edit.replacement))
}

fn holds(edit: &Edit, bytes: &[u8]) -> bool {
    // SAFETY: an edit is within the code of a loaded module.
    let byte_at = |offset: usize| unsafe { ((edit.address as usize + offset) as *const u8).read_volatile() };
    bytes.iter().enumerate().all(|(offset, &byte)| byte_at(offset) == byte)
}

/// Checks that the module's code is as the plan expects, or patched already, and with a `writer` patches it.
fn patch(site: &Site, writer: Option<&CodeWriter>) -> Result<(), Failure> {
    let edits = site.placement.edits(&Plan::parse(site.plan).ok_or(Failure::CodeDiffers)?);
    for edit in edits.clone() {
        let edit = edit.or(Err(Failure::OutOfReach))?;
        if !holds(&edit, &edit.original) && !holds(&edit, &edit.replacement) {
            return Err(Failure::CodeDiffers);
        }
    }
    let Some(writer) = writer else { return Ok(()) };
    edits.flatten().filter(|edit| !holds(edit, &edit.replacement)).try_for_each(|edit| {
        // SAFETY: the bytes are those that the plan was made for, its body is in place, and the controller asks for
        // this only while no thread runs in the module. Every prefix of a plan's edits leaves working code.
        unsafe { writer.write(edit.address as usize, &edit.replacement) }.or(Err(Failure::NotWritable))
    })
}
