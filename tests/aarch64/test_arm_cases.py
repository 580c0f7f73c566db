"""The cases on Arm, as compilers build them by default, with signed return addresses, and with LLVM's unwinder."""

import os
from pathlib import Path

import pytest
from guest import COMPILERS, FILES, GCC, GXX
from harness import ROOT
from test_cases import CASES, applies, check_case, words

SIGNED = "-mbranch-protection=standard"
BUILDS = {
    "default": COMPILERS,
    "O0": {suffix: [*compiler, "-O0"] for suffix, compiler in [(".c", GCC), (".cpp", GXX)]},
    "signed": {".c": [*GCC, SIGNED], ".cpp": [*GXX, SIGNED]},
    "llvm-unwinder": {".cpp": [*GXX, SIGNED, "-Wl,--no-as-needed", FILES / "usr/lib/llvm-14/lib/libunwind.so.1"]},
}
GIVEN = [Path(name) for name in os.environ.get("SLOWCALL_CASES", "").split(":") if name]
OURS = [case for case in CASES if "aarch64" not in words(case, "not-with")]
OURS += sorted((ROOT / "tests/cases/aarch64").glob("*.c*"))

# These are slow there, and signing makes no difference to what they test.
ONE_BUILD = ["memory_cap", "needle", "libc_functions", "signals", "threads"]


def builds_of(case):
    if not applies(case, "default") and applies(case, "O0"):
        return ["O0"]
    is_left_out = "signed" in words(case, "not-with") or case.stem in ONE_BUILD
    depends_on_code = not words(case, "builds") and not is_left_out
    has_signed = depends_on_code and case.suffix in BUILDS["signed"]
    return ["default", *["signed"] * has_signed, *["llvm-unwinder"] * applies(case, "llvm-unwinder")]


@pytest.mark.parametrize(
    ("case", "build"),
    [pytest.param(case, build, id=f"{case.stem}-{build}") for case in GIVEN or OURS for build in builds_of(case)],
)
def test_case(shop, case, build):
    check_case(shop, case, BUILDS[build])
