//! What selecting gives: functions, and the ways into them.

use crate::module::Module;
use crate::names::{self, Name};
use crate::pattern::Pattern;

/// Everything in one module that goes by one readable name: generic instances, overloads, clones and versions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// The name that was asked for; for a glob, the most public of those that match.
    pub name: String,
    /// The other readable names of its addresses, the most public first.
    pub aliases: Vec<String>,
    /// Every raw name of its addresses, sorted and without versions.
    pub symbols: Vec<String>,
    /// Whether it is the body of a Rust `async fn` or block, which is called once for each poll, or a C++ coroutine,
    /// which is called once to start it and once for each resumption.
    pub per_poll: bool,
    /// Whether it is a Rust function with an `async` block, which it may return rather than run.
    pub has_async_block: bool,
    /// The indices of the wanted patterns that matched, ascending.
    pub patterns: Vec<usize>,
    /// Where calls arrive, in order of address. Never empty.
    pub entries: Vec<Entry>,
    /// The old symbol versions that pass some of their calls on to `entries`, and answer others themselves.
    pub(super) old_versions: Vec<Entry>,
}

/// One way into a [`Function`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// The address of its first instruction.
    pub address: u64,
    /// Whether it is an IFUNC, in which case `address` is the resolver.
    pub indirect: bool,
    /// Whether it is a clone or a thunk whose arguments may not follow the source.
    pub reshaped: bool,
    /// Whether another entry may pass a call on to this one. Reaching it is then a new call only if the caller is not
    /// this same function.
    pub part: bool,
}

impl Function {
    /// The function with every version among its entries, if some are left out of them. Those that the old versions
    /// call become parts, so this is only for a user that can tell a part's callers apart.
    pub fn with_old_versions(&self) -> Option<Self> {
        if self.old_versions.is_empty() {
            return None;
        }
        let current = self.entries.iter().map(|&entry| Entry { part: true, ..entry });
        let mut entries: Vec<_> = current.chain(self.old_versions.iter().copied()).collect();
        entries.sort_by_key(|entry| entry.address);
        Some(Self { entries, old_versions: Vec::new(), ..self.clone() })
    }

    /// Whether it is a Rust function that is not itself the body of a future.
    pub fn may_build_future(&self) -> bool {
        !self.per_poll && self.symbols.iter().any(|raw| Name::new(raw).is_rust)
    }

    /// Whether `pattern` matches any of its names or addresses. `module` is the one it was selected from.
    pub fn matches(&self, pattern: &Pattern, module: &Module) -> bool {
        module.is_admitted_by(pattern)
            && ([&self.name].into_iter().chain(&self.aliases).any(|name| pattern.matches_name(name))
                || self.symbols.iter().any(|raw| names::matches_raw(pattern, raw))
                || self.entries.iter().any(|entry| pattern.address == Some(entry.address)))
    }
}
