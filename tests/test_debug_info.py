"""Debug information in each of its forms gives arguments, inlined calls and lines, and never a false value."""

import re
import shutil
import subprocess

import pytest
from harness import PROGRAMS

SOURCE = PROGRAMS / "described.cpp"
CALL_LINE = next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if "the call of price" in line)
SPLIT = "-gsplit-dwarf"
TYPES = "-fdebug-types-section"
PRICE = """
volatile int sink;
__attribute__((noinline)) int price(int item) { return sink += item; }
"""
MAIN = "int price(int); int main(int argc, char **argv) { return price(6 + argc) != 7; }"


def tool(shop, *command):
    subprocess.run(command, check=True, cwd=shop.folder)


def build(shop, compiler, *flags):
    tool(shop, compiler, "-O2", *flags, "-c", SOURCE, "-o", "described.o")
    tool(shop, compiler, "described.o", "-o", "described")
    return shop.folder / "described"


def check_all_is_read(shop, program):
    options = ["-f", "shop::price", "-f", "Order::note_visit"]
    outcome = shop.run([*options, "--describe", "shop::price: {order->id} {order->kind} {kind} {count}"], program)
    worst = outcome.profile.worst("shop::price")
    assert worst["description"] == "7 rush rush 3"
    assert outcome.profile.skipped("shop::Order::note_visit")
    assert [frame["function"] for frame in worst["stack"]] == ["shop::checkout", "main"]
    assert (worst["stack"][0]["file"], worst["stack"][0]["line"]) == (str(SOURCE), CALL_LINE)
    assert outcome.profile.get("notes", []) == []


@pytest.mark.parametrize("flags", [[SPLIT], [TYPES], [SPLIT, TYPES]], ids=["split", "types", "both"])
@pytest.mark.parametrize("version", ["-gdwarf-4", "-gdwarf-5"])
@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_split_units_and_type_units(shop, compiler, version, flags):
    check_all_is_read(shop, build(shop, compiler, version, *flags))


@pytest.mark.parametrize(
    ("compiler", "version", "packer", "flags"),
    [
        ("g++", "-gdwarf-4", "dwp", [TYPES]),
        ("g++", "-gdwarf-5", "llvm-dwp", []),
        ("clang++", "-gdwarf-4", "llvm-dwp", [TYPES]),
        ("clang++", "-gdwarf-5", "llvm-dwp", [TYPES]),
    ],
)
def test_a_package_of_split_units(shop, compiler, version, packer, flags):
    program = build(shop, compiler, version, SPLIT, *flags)
    tool(shop, packer, "described.dwo", "-o", "described.dwp")
    (shop.folder / "described.dwo").unlink()
    check_all_is_read(shop, program)


def test_a_dwo_file_that_moved_with_its_program(shop):
    build(shop, "g++", "-g", SPLIT)
    moved = shop.folder / "moved"
    moved.mkdir()
    for name in ["described", "described.dwo"]:
        shutil.move(shop.folder / name, moved)
    check_all_is_read(shop, moved / "described")


def build_with_supplement(shop, *options):
    program = build(shop, "g++", "-g")
    shutil.copy(program, shop.folder / "twin")
    tool(shop, "dwz", *options, "-m", "shared.debug", "described", "twin")
    return program


@pytest.mark.parametrize("options", [[], ["--dwarf-5"]], ids=["gnu", "standard"])
def test_a_dwz_supplement(shop, options):
    check_all_is_read(shop, build_with_supplement(shop, *options))


def test_a_missing_supplement_is_named(shop):
    program = build_with_supplement(shop, "--dwarf-5")
    (shop.folder / "shared.debug").unlink()
    assert "shared.debug" in " ".join(shop.run(["-f", "shop::price"], program).profile["notes"])


@pytest.mark.parametrize("kind", ["packed", "unpacked"])
def test_rust_s_split_debug_information(shop, kind):
    source = """
        #[inline(never)]
        fn price(item: u32, name: &str) -> usize { item as usize + name.len() }
        fn main() { std::hint::black_box(price(std::hint::black_box(7), std::hint::black_box("tea"))); }
    """
    program = shop.build(shop.write("split.rs", source), "-g", f"-Csplit-debuginfo={kind}")
    profile = shop.run(["-f", "split::price"], program).profile
    assert profile.worst("split::price")["description"].startswith("price(item=7, name=")


def test_a_missing_dwo_file_is_named(shop):
    program = build(shop, "g++", "-g", SPLIT)
    (shop.folder / "described.dwo").unlink()
    profile = shop.run(["-f", "shop::price"], program).profile
    assert str(shop.folder / "described.dwo") in " ".join(profile["notes"])
    assert profile.worst("shop::price")["stack"][0]["line"] == CALL_LINE


def test_a_dwo_file_from_another_build_is_not_believed(shop):
    program = build(shop, "g++", "-g", SPLIT)
    tool(shop, "g++", "-O2", "-g", SPLIT, "-Dcount=other", "-c", SOURCE, "-o", "described.o")
    profile = shop.run(["-f", "shop::price"], program).profile
    assert "other" not in profile.worst("shop::price")["description"]
    assert "described.dwo" in " ".join(profile["notes"])


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_line_tables_alone_give_registers_and_lines(shop, compiler):
    worst = shop.run(["-f", "shop::price"], build(shop, compiler, "-g1")).profile.worst("shop::price")
    assert worst["description"] == ""
    assert worst["arguments"]
    assert worst["stack"][0]["line"] == CALL_LINE


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
def test_line_tables_alone_tell_where_a_method_was_inlined(shop, compiler):
    outcome = shop.run(["-f", "Order::note_visit"], build(shop, compiler, "-g1"))
    assert re.search(r"was inlined into (shop::)?price", " ".join(outcome.stderr.split()))


def test_a_function_without_parameters_is_described_as_such(shop):
    source = "volatile int sink; __attribute__((noinline)) void tick() { sink = 1; } int main() { tick(); }"
    program = shop.build(shop.write("tick.cpp", source), "-g")
    assert shop.run(["-f", "tick"], program).profile.worst("tick")["description"] == "tick()"


@pytest.mark.parametrize("other", [["-g0"], ["-g1"], ["-g", SPLIT]], ids=["none", "lines", "missing"])
def test_partial_debug_information_describes_what_it_covers(shop, other):
    tool(shop, "gcc", "-O2", *other, "-c", shop.write("price.c", PRICE), "-o", "price.o")
    (shop.folder / "price.dwo").unlink(missing_ok=True)
    program = shop.build(shop.write("main.c", MAIN), "-g", "price.o")
    profile = shop.run(["-f", "main", "-f", "price"], program).profile
    assert profile.worst("main")["description"].startswith("main(argc=1, ")
    assert profile.worst("price")["description"] == ""
    assert profile.worst("price")["arguments"][0] in (7, "0x7")


TRUE_VALUES = {
    "unused_result": r"\(key=41\)( = 5)?",
    "constant_result": r"\(key=41\)( = 7)?",
    "unused_real": r"\(key=41(\.0)?\)( = 82(\.0)?)?",
    "used_result": r"\(key=41\) = 41",
    "unused_argument": r"\(ignored=(9|\?), key=41\)( = 42)?",
    "constant_argument": r"\(factor=(3|\?), key=41\)( = 123)?",
    "promoted_argument": r"\(pointer=(0x7f\w{10}|\?), key=41\)( = 43)?",
}


@pytest.mark.parametrize("compiler", ["gcc -O2", "gcc -O2 -flto", "clang -O2", "clang -Os -gsplit-dwarf"])
def test_an_optimised_function_shows_true_values_or_none(shop, compiler):
    program = shop.build("dropped_values.c", "-g", compiler=compiler.split())
    profile = shop.run([word for name in TRUE_VALUES for word in ("-f", name)], program).profile
    for name, expected in TRUE_VALUES.items():
        assert re.fullmatch(name + expected, profile.worst(name)["description"])


TRUE_RESULTS = {
    "unused_result": "5",
    "constant_result": "7",
    "unused_real": "82",
    "used_result": "41",
    "unused_argument": "42",
    "constant_argument": "123",
    "promoted_argument": "43",
}


@pytest.mark.parametrize("compiler", ["gcc -O2", "gcc -O2 -g", "gcc -O2 -flto", "clang -O2", "clang -Os -g"])
def test_a_hole_shows_the_true_result_or_none(shop, compiler):
    options = []
    for name in TRUE_RESULTS:
        options += ["-f", name, "--describe", name + (": {ret:f64}" if name == "unused_real" else ": {ret:i32}")]
    profile = shop.run(options, shop.build("dropped_values.c", compiler=compiler.split())).profile
    shown = {name: profile.worst(name)["description"].removesuffix(".0") for name in TRUE_RESULTS}
    known = {name: result for name, result in shown.items() if result != "?"}
    assert known.items() <= TRUE_RESULTS.items()
    assert known.keys() >= {"used_result", "unused_argument", "constant_argument", "promoted_argument"}


def test_an_unoptimised_function_shows_a_result_that_nobody_uses(shop):
    program = shop.build("dropped_values.c", "-g", compiler=["clang", "-O0"])
    profile = shop.run(["-f", "unused_result"], program).profile
    assert profile.worst("unused_result")["description"] == "unused_result(key=41) = 5"
