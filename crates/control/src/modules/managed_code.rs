//! Code of language runtimes whose collectors look up each return address in a table. A gate is in no such table.

use std::ops::Range;

use slowcall_symbols::Module;

const OCAML: &str = "it is OCaml code, whose garbage collector reads return addresses; \
    hook the C functions that it calls, or use frames";
const STACK_MAPS: &str = "its module has stack maps, so a garbage collector reads its return addresses; use frames";
const NATIVE_IMAGE: &str =
    "it is in a GraalVM native image, whose garbage collector reads return addresses; use JDK Flight Recorder";
const NATIVE_AOT: &str = "it is .NET code, whose garbage collector reads return addresses; use dotnet-trace";
const GO: &str = "it is in a Go module, whose stacks move; use Go's pprof or execution tracer";

/// The code in a module that belongs to such a runtime.
#[derive(Debug, Default)]
pub(super) struct ManagedCode {
    ranges: Vec<Range<u64>>,
    reason: &'static str,
}

impl ManagedCode {
    pub fn of(module: &Module) -> Self {
        let whole = |reason| Self { ranges: module.code_ranges(), reason };
        if module.is_go() {
            whole(GO)
        } else if module.section(".llvm_stackmaps").is_some() {
            whole(STACK_MAPS)
        } else if module.section(".svm_heap").is_some() {
            whole(NATIVE_IMAGE)
        } else if let Some((start, bytes)) = module.section("__managedcode") {
            Self { ranges: std::iter::once(start..start + bytes.len() as u64).collect(), reason: NATIVE_AOT }
        } else {
            let labels = ["code_begin", "code_end"].map(|text| module.labels_containing(text)).concat();
            Self { ranges: ocaml_ranges(labels), reason: OCAML }
        }
    }

    /// Why the code at `address` must be left alone, if it must.
    pub fn refusal_at(&self, address: u64) -> Option<&'static str> {
        self.ranges.iter().any(|range| range.contains(&address)).then_some(self.reason)
    }
}

/// OCaml brackets each compilation unit, and its own assembly, with labels such as `camlList__code_begin` and
/// `camlList.code_end`. They are exported, so they survive stripping.
fn ocaml_ranges(labels: Vec<(&str, u64)>) -> Vec<Range<u64>> {
    let with_suffix = |suffix: &'static str| {
        let of_ocaml = labels.iter().filter(|(name, _)| name.starts_with("caml"));
        of_ocaml.filter_map(move |&(name, address)| Some((name.strip_suffix(suffix)?, address)))
    };
    let ends: std::collections::HashMap<_, _> = with_suffix("code_end").collect();
    with_suffix("code_begin").filter_map(|(unit, start)| Some(start..*ends.get(unit)?)).collect()
}

#[cfg(test)]
mod tests {
    use super::ocaml_ranges;

    #[test]
    fn each_spelling_of_a_unit_s_labels_gives_its_range() {
        let labels = [("camlA__code_begin", 1), ("camlB.code_end", 9), ("camlB.code_begin", 5), ("camlA__code_end", 3)];
        assert_eq!(ocaml_ranges(labels.into()), [1..3, 5..9]);
    }

    #[test]
    fn labels_of_other_programs_are_ignored() {
        assert_eq!(ocaml_ranges([("jit_code_begin", 1), ("jit_code_end", 9)].into()), []);
    }
}
