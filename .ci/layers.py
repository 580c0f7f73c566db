#!/usr/bin/env python3
"""Checks that imports go in one direction, and that only `arch` modules know a CPU.

usage: .ci/layers.py [WORKSPACE]

The workspace's Cargo.toml says which crates each crate may depend on, by folder:

    [workspace.metadata.layers.uses]
    agent = ["intercept", "record"]

A crate's Cargo.toml orders its top-level modules. Without an order, they only have to be free of cycles.

    [package.metadata.layers]
    order = ["arch", "os", "call"]           # Each imports only those before it.
    exceptions = ["arch -> call::on_entry"]  # Imports against the order.
    cpu-exceptions = ["src/registers.rs"]    # Files outside `arch` that may know a CPU.

The crate's root is above every module. A name that is reached through the root counts as the modules behind it.
Unit tests count as part of their module. An exception that is no longer needed is an error.
"""

import graphlib
import json
import re
import subprocess
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rust_paths import Reference, Segments, Token, defined_name, items, references, tokenize

CPU_WORD = re.compile(
    r"""\w*(x86|aarch64|rdtsc)\w* | (naked_|global_)?asm | target_arch | target_feature
    | user_(fp)?regs_struct | (ptrace_)?[gs]etregs | gregs
    | (reg_|orig_)?r(ax|bx|cx|dx|si|di|sp|bp|ip) | [er]flags | [fg]s_base | [xyz]mm\d* | mxcsr""",
    re.IGNORECASE | re.VERBOSE,
)


@dataclass(frozen=True)
class Import:
    importer: str
    # From the crate's root, so the first segment is a top-level module.
    target: Segments
    place: str

    def matches(self, exception: str) -> bool:
        return f"{self}::".startswith(f"{exception}::")

    def __str__(self) -> str:
        return f"{self.importer} -> {'::'.join(self.target)}"


def from_root(reference: Reference) -> Segments | None:
    """The path from the crate's root. A path that starts with a local name stays in its module, and gives None."""
    path = reference.path
    if path[:1] == ("crate",):
        return path[1:]
    if reference.module and path[:1] not in [("self",), ("super",)]:
        return None
    module = reference.module
    while path[:1] in [("self",), ("super",)]:
        if path[0] == "super":
            module = module[:-1]
        path = path[1:]
    return module + path


class Crate:
    def __init__(self, package: dict[str, Any], workspace: Path) -> None:
        self.workspace = workspace
        self.folder = Path(package["manifest_path"]).parent
        self.manifest = self.place(self.folder / "Cargo.toml")
        self.rules: dict[str, list[str]] = (package["metadata"] or {}).get("layers", {})
        self.sources = {file: tokenize(file.read_text()) for file in sorted(self.folder.glob("src/**/*.rs"))}
        self.modules = {module[0] for file in self.sources if (module := self.module_of(file))}
        # What each name in the root stands for, and the modules whose names a glob brings into the root.
        self.aliases: dict[str, list[Segments]] = defaultdict(list)
        self.definitions: dict[str, list[Segments]] = defaultdict(list)
        self.globs: list[Segments] = []
        for file, tokens in self.sources.items():
            for item in items(tokens):
                self.learn_names(item, self.module_of(file))

    def place(self, file: Path, line: int | None = None) -> str:
        return f"{file.relative_to(self.workspace)}" + (f":{line}" if line else "")

    def module_of(self, file: Path) -> Segments:
        parts = file.relative_to(self.folder / "src").with_suffix("").parts
        if parts in [("lib",), ("main",)]:
            return ()
        return parts[:-1] if parts[-1] == "mod" else parts

    def learn_names(self, item: list[Token], module: Segments) -> None:
        name = defined_name(item)
        if module:
            if name and any(token.text == "macro_export" for token in item):
                self.aliases[name].append((*module, name))
            return
        for reference in references(item, ()):
            path = from_root(reference)
            if not path:
                continue
            if name:
                self.definitions[name].append(path)
            elif reference.binding == "*":
                self.globs.append(path)
            elif reference.binding:
                self.aliases[reference.binding].append(path)

    def names_in(self, module: Segments) -> set[str]:
        """The names that a module and those inside it define or import."""
        names: set[str | None] = set()
        for file, tokens in self.sources.items():
            if self.module_of(file)[: len(module)] == module:
                names.update(defined_name(item) for item in items(tokens))
                names.update(reference.binding for reference in references(tokens, module))
        return {name for name in names if name}

    def resolve(self, path: Segments, followed: set[str]) -> Iterator[Segments]:
        """Follows a path through the root, into top-level modules. A name from another crate leads nowhere."""
        name = path[0]
        if name in self.modules:
            yield path
        elif name not in followed:
            followed.add(name)
            targets = [alias + path[1:] for alias in self.aliases[name]] + self.definitions[name]
            if not targets:
                targets = [glob + path for glob in self.globs if name in self.names_in(glob)]
            for target in targets:
                yield from self.resolve(target, followed)

    def paths(self) -> Iterator[tuple[Reference, Segments, str]]:
        """Each reference of a module with its path from the root, and its place."""
        for file, tokens in self.sources.items():
            if module := self.module_of(file):
                for reference in references(tokens, module):
                    if (path := from_root(reference)) is not None:
                        yield reference, path, self.place(file, reference.line)

    def imports(self) -> Iterator[Import]:
        for reference, path, place in self.paths():
            importer = reference.module[0]
            for target in self.resolve(path, set()) if path else []:
                if target[0] != importer:
                    yield Import(importer, target, place)


def check_hidden_imports(crate: Crate) -> Iterator[str]:
    """Refuses the forms that would reach another module without naming it."""
    for reference, path, place in crate.paths():
        if reference.binding and not path:
            yield f"{place}: imports the crate's whole root; name the modules that it needs"
    for file, tokens in crate.sources.items():
        is_root = not crate.module_of(file)
        for first, second, third, fourth in zip(tokens, tokens[1:], tokens[2:], tokens[3:], strict=False):
            place = crate.place(file, first.line)
            words = (first.text, second.text, third.text)
            if words == ("extern", "crate", "self") or (is_root and words == ("macro_use", "]", "mod")):
                yield f"{place}: gives every module names without a path; import them with `use crate::`"
            is_path = words[:2] == ("path", "=") and third.text.endswith('.rs"') and (is_root or ".." in third.text)
            is_include = words == ("include", "!", "(") and ".." in fourth.text
            if is_path or is_include:
                yield f"{place}: takes source from another module's folder; declare it with a plain `mod`"


def check_order(crate: Crate, imports: list[Import]) -> Iterator[str]:
    order = crate.rules["order"]
    for module in sorted(crate.modules - set(order)):
        yield f"{crate.manifest}: add `{module}` to the order in [package.metadata.layers]"
    for module in sorted(set(order) - crate.modules):
        yield f"{crate.manifest}: the order names `{module}`, which is no module"
    rank = {module: index for index, module in enumerate(order)}
    for found in imports:
        if rank.get(found.target[0], -1) > rank.get(found.importer, len(order)):
            yield f"{found.place}: {found} goes against the order in {crate.manifest}"


def check_cycles(crate: Crate, imports: list[Import]) -> Iterator[str]:
    graph: dict[str, dict[str, Import]] = defaultdict(dict)
    for found in imports:
        graph[found.importer].setdefault(found.target[0], found)
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        cycle = error.args[1][::-1]
        for importer, imported in zip(cycle, cycle[1:], strict=False):
            found = graph[importer][imported]
            yield f"{found.place}: {found} is part of the cycle {' -> '.join(cycle)}"


def check_imports(crate: Crate) -> Iterator[str]:
    imports = list(dict.fromkeys(crate.imports()))
    exceptions = crate.rules.get("exceptions", [])
    for exception in exceptions:
        if not any(found.matches(exception) for found in imports):
            yield f"{crate.manifest}: nothing needs the exception `{exception}`"
    ruled = [found for found in imports if not any(map(found.matches, exceptions))]
    yield from check_order(crate, ruled) if "order" in crate.rules else check_cycles(crate, ruled)


def first_cpu_word(tokens: list[Token]) -> Token | None:
    for index, token in enumerate(tokens):
        is_intrinsic = token.text == "arch" and index >= 2 and tokens[index - 2].text in ("core", "std")
        if is_intrinsic or CPU_WORD.fullmatch(token.text):
            return token
    return None


def check_cpu_words(crate: Crate) -> Iterator[str]:
    unused = set(crate.rules.get("cpu-exceptions", []))
    for file, tokens in crate.sources.items():
        word = None if "arch" in crate.module_of(file) else first_cpu_word(tokens)
        name = str(file.relative_to(crate.folder))
        if word and name in unused:
            unused.remove(name)
        elif word:
            yield f"{crate.place(file, word.line)}: `{word.text}` belongs to one CPU; move it into `arch`"
    for name in sorted(unused):
        yield f"{crate.manifest}: nothing needs the CPU exception `{name}`"


def check_dependencies(metadata: dict[str, Any]) -> Iterator[str]:
    table = "[workspace.metadata.layers.uses]"
    allowed = (metadata["metadata"] or {}).get("layers", {}).get("uses", {})
    folders = {package["name"]: Path(package["manifest_path"]).parent.name for package in metadata["packages"]}
    for package in metadata["packages"]:
        folder = folders[package["name"]]
        names = {dependency["name"] for dependency in package["dependencies"] if dependency["kind"] != "dev"}
        used = {folders[name] for name in names & folders.keys()}
        listed = set(allowed.get(folder, []))
        for other in sorted(used - listed):
            yield f"Cargo.toml: {folder} depends on {other}, which {table} does not allow"
        for other in sorted(listed - used):
            yield f"Cargo.toml: {folder} no longer depends on {other}; take it out of {table}"


def check(workspace: Path) -> Iterator[str]:
    command = ["cargo", "metadata", "--format-version=1", "--no-deps", "--offline"]
    metadata = json.loads(subprocess.check_output(command, cwd=workspace))
    yield from check_dependencies(metadata)
    for package in metadata["packages"]:
        crate = Crate(package, Path(metadata["workspace_root"]))
        yield from check_hidden_imports(crate)
        yield from check_imports(crate)
        yield from check_cpu_words(crate)


def main() -> None:
    faults = list(check(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent.parent))
    print("\n".join(faults) or "The layers hold.")
    sys.exit(1 if faults else 0)


if __name__ == "__main__":
    main()
