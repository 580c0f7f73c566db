"""One small program for each hazard, built in several ways. It must behave as it does bare.

A case's leading comments say what to do with it:
  // flags:    more compiler flags
  // library:  also build it with these flags as libcase.so
  // link:     flags for the program alone
  // hook:     the functions to profile
  // options:  more options for `slowcall run`
  // calls:    NAME=COUNT ..., exact, and every one timed
  // untimed:  names under `calls` that may have untimed calls
  // expect:   a Python expression over the profile
  // not-with: builds, Debian suites or CPUs with which the program itself does not work, or loses its point
  // builds:   the only builds to try, for a case that does not depend on how its code is generated

Those in cases/aarch64 are for that CPU alone. `.ci/aarch64` runs them, and the others too.
"""

import shlex
import time
from pathlib import Path

import pytest
from harness import COMPILERS, require_cpu

CASES = sorted((Path(__file__).parent / "cases").glob("*.*"))
CLANG = ["-O2", "-Dnoipa=noinline,weak", "-Dnoclone=used", "-w"]
BUILDS = {
    "default": COMPILERS,
    "O0": {".c": ["gcc", "-O0"], ".cpp": ["g++", "-O0"], ".rs": ["rustc", "--edition=2021"]},
    "clang": {".c": ["clang", *CLANG], ".cpp": ["clang++", *CLANG]},
    "asan": {".c": ["gcc", "-O2", "-fsanitize=address"], ".cpp": ["g++", "-O2", "-fsanitize=address"]},
    "fixed": {".c": ["gcc", "-O2", "-no-pie", "-fcf-protection"], ".cpp": ["g++", "-O2", "-no-pie", "-fcf-protection"]},
    "static-unwinder": {".cpp": ["g++", "-O2", "-static-libgcc", "-static-libstdc++"]},
    "llvm-unwinder": {".cpp": ["clang++", *CLANG, "-stdlib=libc++", "-rtlib=compiler-rt", "-unwindlib=libunwind"]},
}


def directives(case, key):
    prefix = f"// {key}:"
    return [line.removeprefix(prefix).strip() for line in case.read_text().splitlines() if line.startswith(prefix)]


def words(case, key):
    return [word for line in directives(case, key) for word in shlex.split(line)]


def applies(case, build):
    chosen = words(case, "builds") or BUILDS
    return case.suffix in BUILDS[build] and build in chosen and build not in words(case, "not-with")


@pytest.mark.parametrize(
    ("case", "build"),
    [
        pytest.param(case, build, id=f"{case.stem}-{build}")
        for case in CASES
        for build in BUILDS
        if applies(case, build)
    ],
)
def test_case(shop, case, build):
    # A sanitizer's dlopen does not search its caller's RUNPATH.
    environment = {"ASAN_OPTIONS": "detect_leaks=0", "LD_LIBRARY_PATH": str(shop.folder)} if build == "asan" else {}
    check_case(shop, case, BUILDS[build], environment)


def build_case(shop, case, compilers):
    compiler = compilers[case.suffix]
    flags = words(case, "flags")
    if "-mavx2" in flags:
        require_cpu("avx2")
    if library := words(case, "library"):
        shop.build(case, *flags, *library, "-shared", "-fPIC", compiler=compiler, output="libcase.so")
        flags.append("-Wl,-rpath,$ORIGIN")
    return shop.build(case, *flags, *words(case, "link"), compiler=compiler)


def check_case(shop, case, compilers, environment=None):
    program = build_case(shop, case, compilers)
    hooks = [word for name in words(case, "hook") for word in ("-f", name)]
    start = time.monotonic_ns()
    outcome = shop.run_unchanged([*hooks, *words(case, "options")], program, env=environment)

    profile = outcome.profile
    for name, count in (word.rsplit("=", 1) for word in words(case, "calls")):
        assert profile.function(name)["calls"] == int(count), name
        assert name in words(case, "untimed") or profile.function(name)["untimed"] == 0, name
    names = {name: getattr(profile, name) for name in ["function", "worst", "skipped", "descriptions", "paths"]}
    names |= {"profile": profile, "stderr": outcome.stderr, "elapsed_ns": time.monotonic_ns() - start}
    for expression in directives(case, "expect"):
        assert eval(expression, names), f"{expression}\n{outcome.stderr}"
