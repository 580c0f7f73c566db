#!/usr/bin/env python3
"""Checks that the `slowcall` crate, with all its features, still has the API that was released.

usage: .ci/api.py               check against .ci/released-api.txt
       .ci/api.py --release REF rewrite that file from a commit

The file has a line for each thing that a user's code can rely on, so an addition passes and a break loses a line.
A struct, an enum or a trait that users can spell out in full has a line with all its members, which a new one changes.
Unlike cargo-semver-checks, this compares types and follows re-exports into internal crates. It also refuses a few
changes that break nobody, such as a looser bound: edit the line for those.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
# The kind of an item, then its path where it is defined. It is the same in every crate's documentation.
Key = tuple[str, ...]

HERE = Path(__file__).resolve().parent
RELEASED = HERE / "released-api.txt"
UNSTABLE_TRAITS = {"Freeze", "StructuralPartialEq", "TrivialClone", "UnsafeUnpin"}
AMBIGUOUS_NAMES = {"Error", "Result", "Write"}


def variant(value: Json | str) -> tuple[str, Any]:
    """The tag and the content of an enum as serde writes it."""
    return (value, None) if isinstance(value, str) else next(iter(value.items()))


def angled(parts: list[str]) -> str:
    return f"<{', '.join(parts)}>" if parts else ""


@dataclass(frozen=True)
class Item:
    crate: Json
    id: int

    @property
    def json(self) -> Json:
        item: Json = self.crate["index"][str(self.id)]
        return item

    @property
    def name(self) -> str:
        return str(self.json["name"])

    @property
    def kind(self) -> str:
        return variant(self.json["inner"])[0]

    @property
    def inner(self) -> Any:
        return variant(self.json["inner"])[1]

    def members(self, ids: list[int | None]) -> list["Item"]:
        return [Item(self.crate, id) for id in ids if id is not None]


def key_of(crate: Json, id: int) -> Key:
    summary = crate["paths"][str(id)]
    return (summary["kind"], *summary["path"])


class Api:
    """What can be reached from a crate's root, in the documentation of the workspace's crates."""

    def __init__(self, crates: dict[str, Json], root: str) -> None:
        self.crates = crates
        self.items = {
            key_of(crate, int(id)): Item(crate, int(id))
            for crate in crates.values()
            for id, summary in crate["paths"].items()
            if summary["crate_id"] == 0 and id in crate["index"]
        }
        self.exports = sorted(self.walk(Item(crates[root], crates[root]["root"]), ""))
        self.names: dict[Key, str] = {}
        for path, key in self.exports:
            self.names.setdefault(key, path)
        # Types that a signature hands to users, although no public path names them.
        self.unnamed: list[Key] = []

    def walk(self, module: Item, prefix: str) -> Iterator[tuple[str, Key]]:
        for member in module.members(module.inner["items"]):
            is_use = member.kind == "use"
            key = key_of(member.crate, member.inner["id"] if is_use else member.id)
            path = prefix + (member.inner["name"] if is_use else member.name)
            if is_use and member.inner["is_glob"]:
                yield from self.walk(self.items[key], prefix)
                continue
            yield path, key
            if key[0] == "module":
                yield from self.walk(self.items[key], f"{path}::")

    def name_of(self, key: Key) -> str:
        if key in self.names:
            return self.names[key]
        if key[1] in self.crates:
            if key in self.items and key not in self.unnamed:
                self.unnamed.append(key)
            return f"_::{key[-1]}"
        # The standard library moves items between its crates and its private modules.
        return f"{key[2]}::{key[-1]}" if key[-1] in AMBIGUOUS_NAMES else key[-1]

    def lines(self) -> Iterator[str]:
        for path, key in self.exports:
            if key not in self.items or key[0] in ("module", "macro", "proc_attribute", "proc_derive"):
                yield f"{path}: {key[0]}"
            else:
                yield from describe(self, self.items[key], path)
        # The list grows while it is walked.
        for key in self.unnamed:
            yield from describe(self, self.items[key], f"_::{key[-1]}")


class Printer:
    """Writes the types in one crate's documentation as Rust, under their public names."""

    def __init__(self, api: Api, crate: Json) -> None:
        self.api = api
        self.crate = crate

    def path(self, path: Json) -> str:
        is_known = str(path["id"]) in self.crate["paths"]
        name = self.api.name_of(key_of(self.crate, path["id"])) if is_known else f"_::{path['path'].split('::')[-1]}"
        return name + self.arguments(path["args"])

    def arguments(self, arguments: Json | None) -> str:
        if not arguments:
            return ""
        kind, inner = variant(arguments)
        if kind == "parenthesized":
            return self.call(inner["inputs"], inner["output"])
        parts = [self.term(argument) for argument in inner["args"]]
        for constraint in inner["constraints"]:
            kind, binding = variant(constraint["binding"])
            value = f" = {self.term(binding)}" if kind == "equality" else f": {self.bounds(binding)}"
            parts.append(constraint["name"] + value)
        return angled(parts)

    def term(self, term: Json) -> str:
        kind, inner = variant(term)
        if kind == "type":
            return self.type(inner)
        return str(inner if kind == "lifetime" else inner["expr"])

    def call(self, inputs: list[Json], output: Json | None) -> str:
        return f"({', '.join(map(self.type, inputs))})" + (f" -> {self.type(output)}" if output else "")

    def bounds(self, bounds: list[Json]) -> str:
        parts = []
        for kind, inner in map(variant, bounds):
            if kind == "trait_bound":
                parts.append("?" * (inner["modifier"] == "maybe") + self.path(inner["trait"]))
            elif kind == "outlives":
                parts.append(inner)
            else:
                parts.append(f"use<{', '.join(variant(captured)[1] for captured in inner)}>")
        return " + ".join(sorted(parts))

    def type(self, value: Json) -> str:
        kind, inner = variant(value)
        match kind:
            case "resolved_path":
                return self.path(inner)
            case "generic" | "primitive":
                return str(inner)
            case "borrowed_ref":
                lifetime = f"{inner['lifetime']} " if inner["lifetime"] else ""
                return f"&{lifetime}{'mut ' * inner['is_mutable']}{self.type(inner['type'])}"
            case "raw_pointer":
                return f"*{'mut' if inner['is_mutable'] else 'const'} {self.type(inner['type'])}"
            case "tuple":
                return f"({', '.join(map(self.type, inner))})"
            case "slice":
                return f"[{self.type(inner)}]"
            case "array":
                return f"[{self.type(inner['type'])}; {inner['len']}]"
            case "impl_trait":
                return f"impl {self.bounds(inner)}"
            case "dyn_trait":
                traits = sorted(self.path(bound["trait"]) for bound in inner["traits"])
                return "dyn " + " + ".join(traits + ([inner["lifetime"]] if inner["lifetime"] else []))
            case "function_pointer":
                return self.function(inner)
            case "qualified_path":
                return f"{self.type(inner['self_type'])}::{inner['name']}"
        raise ValueError(f"rustdoc's JSON has a kind of type that is new to this script: {kind}")

    def generics(self, generics: Json) -> str:
        """Parameters and `where` clauses, in one pair of brackets."""
        parts = []
        for parameter in generics["params"]:
            kind, inner = variant(parameter["kind"])
            if kind == "lifetime":
                bounds = " + ".join(inner["outlives"])
            elif kind == "const":
                bounds = self.type(inner["type"])
            elif inner["is_synthetic"]:
                continue
            else:
                bounds = self.bounds(inner["bounds"])
            default = f" = {self.type(inner['default'])}" if kind == "type" and inner["default"] else ""
            parts.append(parameter["name"] + (f": {bounds}" if bounds else "") + default)
        for kind, inner in map(variant, generics["where_predicates"]):
            if kind == "bound_predicate":
                parts.append(f"{self.type(inner['type'])}: {self.bounds(inner['bounds'])}")
            else:
                parts.append(f"{inner['lifetime']}: {' + '.join(inner['outlives'])}")
        return angled(parts)

    def function(self, function: Json) -> str:
        header = function["header"]
        abi = variant(header["abi"])[0]
        words = "async " * header["is_async"] + "unsafe " * header["is_unsafe"] + f"extern {abi} " * (abi != "Rust")
        generics = self.generics(function["generics"]) if "generics" in function else ""
        inputs = [type for _, type in function["sig"]["inputs"]]
        return f"{words}fn{generics}{self.call(inputs, function['sig']['output'])}"


def describe_fields(api: Api, item: Item, path: str) -> Iterator[str]:
    """The fields of a struct or of an enum's variant."""
    shape, inner = variant(item.inner["kind"])
    if shape == "tuple":
        fields = item.members(inner)
        has_private = None in inner
    else:
        fields = item.members(inner["fields"]) if inner else []
        has_private = bool(inner and inner["has_stripped_fields"])
    for field in fields:
        yield f"{path}.{field.name}: {Printer(api, item.crate).type(field.inner)}"
    if not has_private and "non_exhaustive" not in item.json["attrs"]:
        names = ", ".join(sorted(field.name for field in fields))
        yield f"{path}: exhaustive" + (f" ({names})" if shape == "tuple" else f" {{{names}}}" if inner else "")


def describe_variants(api: Api, item: Item, path: str) -> Iterator[str]:
    variants = item.members(item.inner["variants"])
    for member in variants:
        yield f"{path}::{member.name}: variant"
        yield from describe_fields(api, member, f"{path}::{member.name}")
    if not item.inner["has_stripped_variants"] and "non_exhaustive" not in item.json["attrs"]:
        # In their order, which casts and derived comparisons show.
        yield f"{path}: exhaustive {{{', '.join(member.name for member in variants)}}}"


def describe_trait(api: Api, item: Item, path: str) -> Iterator[str]:
    required = []
    for member in item.members(item.inner["items"]):
        yield from describe(api, member, f"{path}::{member.name}")
        default = {"function": "has_body", "assoc_const": "value", "assoc_type": "type"}[member.kind]
        if not member.inner[default]:
            required.append(member.name)
    bounds = Printer(api, item.crate).bounds(item.inner["bounds"])
    yield f"{path}: {'unsafe ' * item.inner['is_unsafe']}requires [{bounds}] {{{', '.join(sorted(required))}}}"
    if item.inner["is_dyn_compatible"]:
        yield f"{path}: dyn compatible"


def describe_impl(api: Api, block: Item, path: str) -> Iterator[str]:
    printer = Printer(api, block.crate)
    members = block.members(block.inner["items"])
    trait = block.inner["trait"]
    if not trait:
        for member in members:
            yield from describe(api, member, f"{path}{printer.generics(block.inner['generics'])}::{member.name}")
        return
    if block.inner["is_negative"] or trait["path"].split("::")[-1] in UNSTABLE_TRAITS:
        return
    known = len(api.unnamed)
    head = (
        f"impl{printer.generics(block.inner['generics'])} {printer.path(trait)} for {printer.type(block.inner['for'])}"
    )
    if "_::" in printer.path(trait):
        # Such as a conversion from an internal crate's error, which no user can call for.
        del api.unnamed[known:]
        return
    yield f"{path}: {head}"
    for member in members:
        if member.kind == "assoc_type":
            yield f"{path}: {head}, {member.name} = {printer.type(member.inner['type'])}"


def describe(api: Api, item: Item, path: str) -> Iterator[str]:
    printer = Printer(api, item.crate)
    inner = item.inner
    match item.kind:
        case "function":
            yield f"{path}: {printer.function(inner)}"
            if inner["header"]["is_const"]:
                yield f"{path}: const"
        case "constant" | "assoc_const" | "static" | "type_alias":
            yield f"{path}: {item.kind} {printer.type(inner['type'])}"
        case "assoc_type":
            yield f"{path}: type [{printer.bounds(inner['bounds'])}]"
        case "struct" | "enum" | "trait":
            yield f"{path}: {item.kind}{printer.generics(inner['generics'])}"
            members = {"struct": describe_fields, "enum": describe_variants, "trait": describe_trait}[item.kind]
            yield from members(api, item, path)
            for block in item.members(inner["implementations" if item.kind == "trait" else "impls"]):
                if not block.inner["blanket_impl"]:
                    yield from describe_impl(api, block, path)
        case _:
            raise ValueError(f"{path} is a kind of item that is new to this script: {item.kind}")


def listing(workspace: Path, name: str, environment: dict[str, str] | None = None) -> set[str]:
    """Documents a package with all its features, and the packages of the workspace that it depends on."""
    # Documentation needs no agent, and building one takes time.
    settings = {"RUSTDOC": str(HERE / "rustdoc-json"), "SLOWCALL_AGENT_LIBRARY": os.devnull}
    variables = {**os.environ, **settings, **(environment or {})}

    def cargo(*arguments: str) -> bytes:
        return subprocess.check_output(["cargo", *arguments], cwd=workspace, env=variables)

    metadata = json.loads(cargo("metadata", "--format-version=1", "--no-deps"))
    package = next(package for package in metadata["packages"] if package["name"] == name)
    names = {name} | {dependency["name"] for dependency in package["dependencies"] if "path" in dependency}
    features = ",".join(f"{name}/{feature}" for feature in package["features"])
    cargo("doc", "--quiet", "--no-deps", f"--features={features}", *(f"--package={name}" for name in names))

    folder = Path(metadata["target_directory"]) / "doc"
    libraries = [name.replace("-", "_") for name in names]
    crates = {library: json.loads((folder / f"{library}.json").read_bytes()) for library in libraries}
    lines = set(Api(crates, name.replace("-", "_")).lines())
    lines.update(f"feature {feature}" for feature in package["features"])
    lines.update(f"feature {feature}: default" for feature in package["features"].get("default", []))
    return lines


def release(commit: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        archive = subprocess.check_output(["git", "archive", commit], cwd=HERE.parent)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        # In a shared target folder, cargo would take the checkout's crates for these.
        lines = listing(Path(folder), "slowcall", {"CARGO_TARGET_DIR": f"{folder}/target"})
    header = f"# The slowcall crate at {commit}, from `.ci/api.py --release`. `_::` marks a type with no public path."
    RELEASED.write_text("\n".join([header, *sorted(lines), ""]))


def check() -> None:
    released = {line for line in RELEASED.read_text().splitlines() if not line.startswith("#")}
    current = listing(HERE.parent, "slowcall")
    lost = released - current
    subjects = {line.split(": ")[0] for line in lost}
    replacements = {line for line in current - released if line.split(": ")[0] in subjects}
    for line in sorted(lost | replacements):
        print("-" if line in lost else "+", line)
    if lost:
        sys.exit("The lines with a minus were released, and no longer hold.")
    print(f"All {len(released)} lines of the released API hold.")


if __name__ == "__main__":
    match sys.argv[1:]:
        case []:
            check()
        case ["--release", commit]:
            release(commit)
        case _:
            sys.exit(__doc__)
