"""What a hooked call executes, which no noise can change, and what llvm-mca makes of that for Skylake."""

import re
from pathlib import Path
from typing import NamedTuple

from common import ROOT, output, slowcall, table

# Each instruction is disassembled in a slot of its own, whose padding absorbs the bytes that followed it.
SLOT = 32
NOP = b"\x90"
ITERATIONS = 200
ONLY_WRITE = ("mov", "set", "pop")
ONLY_READ = ("cmp", "test", "bt", "push", "call", "jmp", "prefetch", "mul", "div")
FLOOR = ["rdtsc", "rdtsc"]
# llvm-mca follows no branch, charges 100 cycles for a call, and lacks the CPU's stack engine, so that each push and pop
# would wait for the one before. These spell such instructions as their loads, stores and jumps.
REWRITES = [
    (r"^(j\w+|call) 0x\w+$", r"\1 start"),
    (r"^call", "push 0\njmp"),
    (r"^ret$", "jmp QWORD PTR [rsp]"),
    (r"^push (QWORD.*)", r"mov r15,\1\npush r15"),
    (r"^push (.*)", r"mov QWORD PTR [rsp],\1"),
    (r"^pop (.*)", r"mov \1,QWORD PTR [rsp]"),
]


class Counts(NamedTuple):
    instructions: int
    loads: int
    stores: int


def executed(mode: str, *prefix: object) -> list[str]:
    """The instructions of one warm call, in Intel's syntax."""
    steps = [bytes.fromhex(line.split()[1]) for line in output(*prefix, "./stepped", mode).splitlines()]
    Path("steps.bin").write_bytes(b"".join(code.ljust(SLOT, NOP) for code in steps))
    listing = output("objdump", "-Dz", "-bbinary", "-mi386:x86-64", "-Mintel", "--no-show-raw-insn", "steps.bin")
    lines = re.findall(r"^ *([0-9a-f]+):\t([^#\n]*)", listing, re.MULTILINE)
    return [" ".join(text.split()) for address, text in lines if int(address, 16) % SLOT == 0]


def accesses(instruction: str) -> tuple[int, int]:
    """Its loads and its stores."""
    name, _, operands = instruction.partition(" ")
    first, _, others = operands.partition(",")
    loads = int(name in ("pop", "ret", "leave"))
    stores = int(name in ("push", "call"))
    if "PTR" in first and name != "nop":
        loads += not name.startswith(ONLY_WRITE)
        stores += not name.startswith(ONLY_READ)
    return loads + ("PTR" in others), stores


def count(trace: list[str]) -> Counts:
    each = [accesses(instruction) for instruction in trace]
    return Counts(len(trace), sum(loads for loads, _ in each), sum(stores for _, stores in each))


def for_model(instruction: str) -> str:
    for pattern, replacement in REWRITES:
        instruction = re.sub(pattern, replacement, instruction, flags=re.MULTILINE)
    return instruction


def skylake_cycles(trace: list[str]) -> float:
    source = "\n".join([".intel_syntax noprefix", "start:", *map(for_model, trace), ""])
    report = output(
        "llvm-mca", "-mcpu=skylake", f"-iterations={ITERATIONS}", "-all-views=0", "-summary-view", stdin=source
    )
    [cycles] = re.findall(r"Total Cycles: +(\d+)", report)
    return int(cycles) / ITERATIONS


def counts() -> None:
    output("gcc", "-O2", "-mno-red-zone", ROOT / "bench/stepped.c", "-o", "stepped")
    work = ["-f", "work@stepped"]
    calls = {
        "A plain hooked call": ("plain", work),
        "nested": ("nested", [*work, "-f", "parent@stepped"]),
        "a string described": ("plain", [*work, "--describe", "work: {arg1:str}"]),
        "`--by` a string that is known": ("plain", [*work, "--by", "work: {arg1:str}"]),
        "`--by` an integer that is known": ("plain", [*work, "--by", "work: {arg0:i64}"]),
        "`--by` an integer that is new": ("new", [*work, "--by", "work: {arg0:i64}"]),
    }
    bare = executed("plain")

    def row(name: str, mode: str, options: list[str]) -> list[object]:
        trace = executed(mode, *slowcall(*options))
        added = (hooked - own for hooked, own in zip(count(trace), count(bare), strict=True))
        return [name, *added, f"{skylake_cycles(trace) - skylake_cycles(bare):.0f}"]

    rows = [row(name, *call) for name, call in calls.items()]
    floor = ["A floor", *count(FLOOR), f"{skylake_cycles(FLOOR):.0f}"]
    table(["Added to a call", "Instructions", "Loads", "Stores", "Cycles in a model of Skylake"], [*rows, floor])
