"""The C cases, with an older and a newer glibc than the machine's. `.ci/install-glibcs` unpacks them."""

import os
from pathlib import Path

import pytest
from harness import RELEASE
from test_cases import CASES, applies, check_case, words

ROOTS = Path(os.environ.get("SLOWCALL_GLIBCS", RELEASE.parent / "glibcs"))
VERSIONS = {"bullseye": "2.31", "trixie": "2.41"}


def compilers(suite):
    root = ROOTS / suite
    libraries = next(root.rglob("libc.so.6")).parent
    loader = f"-Wl,--dynamic-linker={libraries}/ld-linux-x86-64.so.2,--disable-new-dtags,-rpath,{libraries}"
    # A program for an older glibc must be built against it. A newer one runs what is built here.
    development = root / "usr/lib/x86_64-linux-gnu"
    older = [f"--sysroot={root}", f"-B{development}", f"-L{development}", "-pthread", "-Wl,--no-as-needed", "-ldl"]
    return {".c": ["gcc", "-O2", loader, *(older if suite == "bullseye" else [])]}


@pytest.mark.parametrize("suite", VERSIONS)
def test_programs_run_with_the_glibc_that_is_meant(shop, suite):
    source = "#include <gnu/libc-version.h>\n#include <stdio.h>\nint main(void) { puts(gnu_get_libc_version()); }"
    program = shop.build(shop.write("version.c", source), compiler=compilers(suite)[".c"])
    assert shop.run_unchanged(["-f", "puts"], program).stdout.strip() == VERSIONS[suite]


def is_for(case, suite):
    is_built_with_gcc = applies(case, "default") or applies(case, "O0")
    return case.suffix == ".c" and is_built_with_gcc and suite not in words(case, "not-with")


@pytest.mark.parametrize(
    ("case", "suite"),
    [
        pytest.param(case, suite, id=f"{case.stem}-{suite}")
        for case in CASES
        for suite in VERSIONS
        if is_for(case, suite)
    ],
)
def test_case(shop, case, suite):
    check_case(shop, case, compilers(suite))
