//! Installing hooks. Each batch gets a chunk of memory near its module, which lasts until that module is unloaded.
//!
//! ```text
//! code   thunk, body, thunk, body, …
//! data   Chunk, Site, Site, …, the plans' bytes
//! ```
//!
//! Its cells are a run of the agent's own, after those of every other chunk.

use core::ops::Range;
use core::ptr;
use core::sync::atomic::Ordering::{Acquire, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr};

use slowcall_intercept::code::{self, CodeWriter, NearMemory};
use slowcall_intercept::placement::Placement;
use slowcall_intercept::sys::Mapping;
use slowcall_protocol::plan::{Cell, Edit, Plan};
use slowcall_protocol::{Failure, Hook};

use crate::process::{self, Control};
use crate::site::Site;
use crate::x86_64::cells;

#[repr(C, align(64))]
struct Chunk {
    older: AtomicPtr<Chunk>,
    module: Range<u64>,
    /// In order of address.
    sites: &'static [Site],
    memory: NearMemory,
    cells_end: usize,
}

static NEWEST: AtomicPtr<Chunk> = AtomicPtr::new(ptr::null_mut());

fn chunks(_: &Control) -> impl Iterator<Item = &Chunk> {
    // SAFETY: a chunk is in the list only while it is mapped, and the lock keeps it there.
    let follow = |link: &AtomicPtr<Chunk>| unsafe { link.load(Acquire).as_ref() };
    core::iter::successors(follow(&NEWEST), move |chunk| follow(&chunk.older))
}

pub fn sites(control: &Control) -> impl Iterator<Item = &Site> {
    chunks(control).flat_map(|chunk| chunk.sites)
}

pub fn find(control: &Control, entry: u64) -> Option<&Site> {
    let mut nearby = chunks(control).filter(|chunk| chunk.module.contains(&entry));
    nearby.find_map(|chunk| chunk.sites.get(chunk.sites.binary_search_by_key(&entry, |site| site.entry).ok()?))
}

/// Frees the chunks of a module that has been unloaded.
pub fn forget(_: &Control, module: &Range<u64>) {
    let mut link = &NEWEST;
    // SAFETY: as in `chunks`.
    while let Some(chunk) = unsafe { link.load(Acquire).as_ref() } {
        if chunk.module.start < module.end && module.start < chunk.module.end {
            link.store(chunk.older.load(Acquire), Release);
            if !process::avoids_syscalls() {
                // SAFETY: the chunk is out of the list, and the only code that led to it is gone.
                drop(unsafe { ptr::read(&chunk.memory) });
            }
        } else {
            link = &chunk.older;
        }
    }
}

/// The cells that no chunk has.
fn free_cells(control: &Control) -> Range<usize> {
    static ARE_EXECUTABLE: AtomicBool = AtomicBool::new(false);
    let pages = cells::pages();
    // SAFETY: no cell has been given out yet.
    if !ARE_EXECUTABLE.load(Acquire) && unsafe { code::map_code_over(pages.clone()) }.is_err() {
        return pages.start..pages.start;
    }
    ARE_EXECUTABLE.store(true, Release);
    // Some unwinders look a byte before an address, so the first cell stays empty.
    chunks(control).map(|chunk| chunk.cells_end).fold(pages.start + Cell::SIZE, usize::max)..pages.end
}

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

/// One module's new hooks.
pub struct Batch<'a> {
    pub recording_slot: usize,
    pub bias: u64,
    pub span: Range<u64>,
    pub hooks: &'a [u64],
}

impl Batch<'_> {
    /// Gives each hook a site and its roles, and reports on each in turn. With a `writer` it patches them too.
    pub fn install(&self, control: &Control, writer: Option<&CodeWriter>, mut report: impl FnMut(Failure)) {
        let failure = self.add_chunk(control, writer).err();
        for hook in Hook::list(self.hooks) {
            let site = find(control, self.bias.wrapping_add(hook.entry)).ok_or(failure.unwrap_or(Failure::OutOfCells));
            let patched =
                site.and_then(|site| patch(site, writer).map(|()| site.add_roles(control, self.recording_slot, &hook)));
            report(patched.err().unwrap_or(Failure::None));
        }
    }

    fn add_chunk(&self, control: &Control, writer: Option<&CodeWriter>) -> Result<(), Failure> {
        // An idle site with another plan could claim bytes that this batch's plans count on, so a new one hides it.
        let is_usable = |site: &Site, hook: &Hook| site.has_role() || site.plan == hook.plan || is_patched(site);
        let is_new =
            |hook: &Hook| find(control, self.bias.wrapping_add(hook.entry)).is_none_or(|site| !is_usable(site, hook));
        let new = Hook::list(self.hooks).filter(is_new).filter_map(|hook| Some((hook, Plan::parse(hook.plan)?)));
        let has_cells = new.clone().any(|(_, plan)| plan.cell().is_some());
        let cells = if has_cells { free_cells(control) } else { 0..0 };
        let new = within_cells(new, &cells);
        let (mut count, mut code_len, mut plans_len) = (0, 0, 0);
        for (hook, plan) in new.clone() {
            (count, code_len) = (count + 1, code_len + Placement::code_len(&plan));
            plans_len += hook.plan.len();
        }
        if count == 0 {
            return Ok(());
        }
        let plans_at = size_of::<Chunk>() + count * size_of::<Site>();
        let span = self.span.start as usize..self.span.end as usize;
        let memory = NearMemory::new(span, code_len, plans_at + plans_len).ok_or(Failure::OutOfReach)?;
        let mut draft = Mapping::zeroed(code_len).map_err(|_| Failure::OutOfReach)?;
        // SAFETY: the pages are private and writable.
        let code = unsafe { draft.bytes() };
        let data = memory.data.address();
        let first_site = (data + size_of::<Chunk>()) as *mut Site;
        let (mut code_at, mut plan_at) = (0, data + plans_at);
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
            (code_at, plan_at) = (code_at + Placement::code_len(&plan), plan_at + hook.plan.len());
        }
        if let Some(writer) = writer {
            // SAFETY: the pages are new, and nothing leads to them yet.
            unsafe { writer.write(memory.code.address(), code) }.or(Err(Failure::NotWritable))?;
        }
        // SAFETY: the sites have just been written, and the data pages start with room for the chunk.
        unsafe {
            let sites = core::slice::from_raw_parts(first_site, count);
            let older = AtomicPtr::new(NEWEST.load(Acquire));
            (data as *mut Chunk).write(Chunk { older, module: self.span.clone(), sites, memory, cells_end });
        }
        NEWEST.store(data as *mut Chunk, Release);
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
