"""Programs that walk their own stacks: exceptions and panics under --depth, and garbage collectors."""

import shutil

import pytest
from harness import PROGRAMS, ROOT
from test_cases import BUILDS, applies, build_case

DEEP = ["-f", "main", "--depth", "3", "--waits"]
UNWINDING = sorted(case for case in (ROOT / "tests" / "cases").iterdir() if case.suffix in {".cpp", ".rs"})


@pytest.mark.parametrize(
    ("case", "build"),
    [
        pytest.param(case, build, id=f"{case.stem}-{build}")
        for case in UNWINDING
        for build in ["default", "static-unwinder", "llvm-unwinder"]
        if applies(case, build)
    ],
)
def test_callees_of_main_can_be_hooked_deeply(shop, case, build):
    profile = shop.run_unchanged(DEEP, build_case(shop, case, BUILDS[build])).profile
    assert any(len(row["path"]) > 1 for row in profile["paths"])


@pytest.mark.parametrize("depth", [2, 3, 8])
@pytest.mark.parametrize("linking", [[], ["-static-libgcc", "-static-libstdc++", "-Wl,--exclude-libs,ALL", "-s"]])
def test_an_unwinder_without_names_is_left_to_work(shop, linking, depth):
    shop.build("throwing_library.cpp", "-DLIBRARY", "-shared", "-fPIC", *linking, output="libthrowing.so")
    program = shop.build("throwing_library.cpp", "-L.", "-lthrowing", "-Wl,-rpath,$ORIGIN")
    outcome = shop.run_unchanged(["-f", "work", "--depth", depth], program)
    assert outcome.stdout == "5\n"
    assert outcome.profile.function("work")["untimed"] == 0


def test_everything_in_the_unwinder_can_be_asked_for(shop):
    program = shop.build(ROOT / "tests" / "cases" / "exceptions.cpp")
    profile = shop.run_unchanged(["-f", "*@libgcc_s.so.1", "-f", "*@libstdc++.so.6", "--depth", 1], program).profile
    assert profile.function("__gxx_personality_v0")["unwound"] == 0
    assert profile.function("_Unwind_RaiseException")["calls"] > 0


def test_a_debugger_recovers_from_its_errors(shop):
    """gdb is C++, and throws an exception for each command that fails."""
    command = ["gdb", "-nx", "-batch", "-ex", "print 1/0", "-ex", "print nothing", "-ex", "print 6*7"]
    outcome = shop.run_unchanged(["-f", "__cxa_throw", "-f", "main", "--depth", 3, "--waits"], *command)
    assert outcome.stdout == "$1 = 42\n"
    assert outcome.profile.function("__cxa_throw")["unwound"] >= 2


def test_a_compiler_recovers_from_its_errors(shop):
    """rustc leaves a compilation that has failed by unwinding."""
    rustc = shop.execute("rustc", "--print", "sysroot").stdout.strip() + "/bin/rustc"
    source = shop.write("broken.rs", 'fn main() { let text = "; }')
    options = ["-f", "main", "-f", "FatalError::raise", "--depth", 3, "--waits"]
    outcome = shop.run_unchanged(options, rustc, source)
    assert outcome.status == 1
    assert any(function["unwound"] for function in outcome.profile["functions"])
    # An optimiser has moved its library's program headers far from the start.
    assert outcome.profile.function("pthread_join")["untimed"] == 0


@pytest.fixture
def ocaml_program(shop):
    shutil.copy(PROGRAMS / "collector.ml", shop.folder)
    assert shop.execute("ocamlopt", "collector.ml", "-o", "collector").status == 0
    return shop.folder / "collector"


def test_ocaml_code_is_skipped_with_the_reason(shop, ocaml_program):
    outcome = shop.run(["-f", "camlCollector*work*"], ocaml_program)
    assert outcome.stdout == "500000\n"
    assert "OCaml" in outcome.stderr


def test_the_c_functions_of_an_ocaml_program_are_timed(shop, ocaml_program):
    profile = shop.run_unchanged(["-f", "*@collector"], ocaml_program).profile
    assert profile.function("caml_format_int")["calls"] == 500001
    assert profile.function("caml_format_int")["untimed"] == 0


def test_any_caller_times_a_function_that_reads_its_return_address(shop):
    program = shop.build(ROOT / "tests" / "cases" / "own_return_address.c")
    assert shop.run(["-f", "who_calls", "--any-caller"], program).profile.function("who_calls")["untimed"] == 0


def test_peek_survives_pages_that_vanish_behind_pointers_it_only_guesses_at(shop):
    program = shop.build("unmapped_neighbour.c", "-pthread")
    for _ in range(5):
        assert shop.slowcall("peek", "-f", "work", "--", program).stdout.startswith("done\n")
