"""With debug information a reference shows what it refers to, and both C++ libraries' strings are read."""

import re
from pathlib import Path
from typing import NamedTuple

import pytest
from harness import PROGRAMS, Profile

LIBCXX = ["clang++", "-stdlib=libc++"]
# The installed library has the standard layout, so these builds must call none of its string functions.
ALTERNATE = [*LIBCXX, "-D_LIBCPP_ABI_ALTERNATE_STRING_LAYOUT"]
BUILDS = {
    "gcc": ["g++", "-O2"],
    "clang-libstdcxx": ["clang++", "-O2"],
    "clang-libcxx": [*LIBCXX, "-O2"],
    "clang-libcxx-unoptimised": [*LIBCXX, "-O0"],
    "clang-libcxx-standalone": [*LIBCXX, "-O2", "-fstandalone-debug"],
    "clang-libcxx-alternate": [*ALTERNATE, "-D_LIBCPP_DISABLE_EXTERN_TEMPLATE", "-O2"],
    "clang-libcxx-alternate-declared": [*ALTERNATE, "-O2"],
}
TEXTS = ["", " 7", "twenty-two letters: 22", "twenty-three letters:23"]


class Run(NamedTuple):
    program: Path
    profile: Profile

    def described(self, function):
        return self.profile.worst(function)["description"].removeprefix(function.split("::")[-1])


@pytest.fixture(scope="module", params=BUILDS)
def cpp(request, new_shop):
    shop = new_shop()
    other = PROGRAMS / "references_other.cpp"
    program = shop.build("references.cpp", other, "-g", "-std=c++17", compiler=BUILDS[request.param])
    return Run(program, shop.run_unchanged(["-f", "take_*"], program).profile)


def test_a_reference_to_a_number_shows_the_number(cpp):
    assert cpp.described("take_scalars") == "(count=7, ratio=0.5, moved=-9)"


def test_a_reference_to_a_record_shows_its_fields_but_for_addresses_and_unions(cpp):
    request = '{version=5, flags=300, url="/orders", origin={x=1, y=2.5}, ...}'
    assert cpp.described("take_records") == f"(request={request}, changed={{x=3, y=4.5}}, moved={{x=6, y=7.5}})"


def test_a_class_is_found_in_the_unit_that_defines_it(cpp):
    assert cpp.described("take_job") == "(job={id=12})"


def test_only_the_first_fields_are_shown(cpp):
    assert cpp.described("take_wide") == "(wide={a=1, b=2, c=3, d=4, e=5, f=6, ...})"


def test_fields_leave_room_for_later_parameters_and_the_result(cpp):
    assert cpp.described("take_many").endswith("s={a=1, b=2, c=3, ...}, last=41) = 42")


def test_no_pointer_is_followed_from_a_record_that_holds_a_lock(cpp):
    assert cpp.described("take_cache") == "(cache={hits=4, ...})"


def test_a_record_with_nothing_to_show_keeps_its_address(cpp):
    assert re.fullmatch(r"\(handle=0x7f\w{10}\)", cpp.described("take_handle"))


def test_a_container_shows_its_length(cpp):
    assert cpp.described("take_containers") == "(points=[len 5], ordered=[len 2], hashed=[len 3])"


def test_a_wild_reference_is_shown_as_one(cpp):
    described = [re.sub(r"<unreadable 0x70\w\w>", "bad", text) for text in cpp.profile.descriptions("take_wild")]
    assert described == [f"take_wild(point={{x={it}, y={it}}}, text={it}, points={it})" for it in ["bad", "null"]]


def test_strings_are_read_short_and_long_by_reference_and_by_value(cpp):
    expected = [f'take_strings(borrowed="{text}", owned="{text}")' for text in TEXTS]
    assert cpp.profile.descriptions("take_strings") == sorted(expected)


def test_a_string_takes_a_transform_in_a_key(shop, cpp):
    profile = shop.run(["-f", "take_strings", "--by", "take_strings: {borrowed:text|digits}"], cpp.program).profile
    keys = {group["key"] for group in profile.function("take_strings")["groups"]}
    assert keys == {re.sub(r"\d+", "?", text) for text in TEXTS}


def test_a_string_takes_a_length_of_the_users(shop, cpp):
    options = ["-f", "take_records", "--describe-after", "take_records: {request.url:str(4)}"]
    assert shop.run(options, cpp.program).profile.descriptions("take_records") == ['"/ord"']


def test_in_a_hole_a_reference_to_a_record_is_its_address(shop, cpp):
    options = ["-f", "take_wide", "--describe", "take_wide: {wide} {[wide+4]:i32}"]
    assert re.fullmatch(r"0x7f\w{10} 2", shop.run(options, cpp.program).profile.worst("take_wide")["description"])


def test_no_args_reads_no_reference(shop, cpp):
    profile = shop.run(["-f", "take_*", "--no-args", "--no-source"], cpp.program).profile
    assert profile.descriptions("take_records") == [""]
    assert b"/orders" not in (shop.folder / "slowcall.json").read_bytes()


def test_a_clang_string_that_no_inline_code_touches_has_the_stable_layout(shop):
    maker = """#include <string>
        void take(const std::string &);
        int main() { take("short"); take(std::string(30, 'n')); }"""
    taker = "#include <string>\nconst void *volatile sink; void take(const std::string &text) { sink = &text; }"
    shop.build(shop.write("maker.cpp", maker), "-c", compiler=LIBCXX, output="maker.o")
    program = shop.build(shop.write("taker.cpp", taker), "-g", "maker.o", compiler=LIBCXX)
    described = shop.run(["-f", "take"], program).profile.descriptions("take")
    assert described == [f'take(text="{"n" * 30}")', 'take(text="short")']


def test_a_class_by_clang_is_not_taken_for_another_instance_of_its_template(shop):
    box = "template <class T> struct Box { Box(T value); T value; };\n"
    maker = """template <class T> Box<T>::Box(T value) : value(value) {}
        template struct Box<char>;
        template struct Box<double>;"""
    taker = """const void *volatile sink;
        __attribute__((noinline, weak)) void take(const Box<double> &box) { sink = &box; }
        int main() { take(Box<double>(0.5)); }"""
    flags = ["-g", "-gsimple-template-names", "-Xclang", "-fuse-ctor-homing", shop.write("maker.cpp", box + maker)]
    program = shop.build(shop.write("taker.cpp", box + taker), *flags, compiler=["clang++", "-O2"])
    described = shop.run(["-f", "take"], program).profile.worst("take")["description"]
    assert re.fullmatch(r"take\(box=(0x7f\w{10}|\{value=0.5\})\)", described)


@pytest.fixture(scope="module", params=["0", "3"])
def rust(request, new_shop):
    shop = new_shop()
    program = shop.build("references.rs", compiler=["rustc", "--edition=2021", "-g", f"-Copt-level={request.param}"])
    return Run(program, shop.run(["-f", "references::take_*"], program).profile)


def test_a_rust_reference_shows_fields_but_for_enums_with_data_and_cells(rust):
    request = '{id={7}, url="/orders", rows=[len 2], ...}'
    assert rust.described("references::take_records") == f"(request={request}, pair={{-1, true}}, count=9)"


def test_a_rust_collection_shows_its_length(rust):
    assert rust.described("references::take_collections") == "(hashed=[len 1], ordered=[len 2], queue=[len 3])"
