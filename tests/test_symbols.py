"""A name leads to the function that the user means, or the report says why not."""

import subprocess
from pathlib import Path

import pytest

NAP = """
#include <unistd.h>
__attribute__((noinline)) int nap(int time) { return usleep(time) + 1; }
int main(void) { return !nap(100); }
"""
STEP = """
volatile int sink;
static void NAME(int amount) { sink += amount; }
int ENTRY(void) { NAME(1); return 0; }
"""
POLL = """
use std::future::Future;
#[allow(unused_imports)]
use std::pin::Pin;
fn main() {
    let mut context = std::task::Context::from_waker(std::task::Waker::noop());
    let _ = std::pin::pin!(login(std::hint::black_box(1))).poll(&mut context);
}
fn nap(delay: u64) { std::thread::sleep(std::time::Duration::from_millis(delay)) }
#[inline(never)]
"""


def notes(profile):
    return " ".join(profile.get("notes", []))


def linker_flags(name):
    """Rust's toolchain comes with lld."""
    if name != "lld":
        return [f"-fuse-ld={name}"]
    libraries = subprocess.run(["rustc", "--print=target-libdir"], check=True, capture_output=True, text=True).stdout
    return ["-fuse-ld=lld", f"-B{Path(libraries.strip()).parent}/bin/gcc-ld"]


@pytest.mark.parametrize(
    ("linker", "flags"),
    [
        ("mold", ""),
        ("mold", "-Wl,-z,now -no-pie"),
        ("mold", "-fno-plt"),
        ("gold", ""),
        ("lld", ""),
        ("lld", "-Wl,-z,retpolineplt"),
        ("bfd", "-fcf-protection -Wl,-z,ibtplt"),
        ("bfd", "-fno-plt"),
    ],
)
def test_depth_sees_through_the_plt(shop, linker, flags):
    program = shop.build(shop.write("nap.c", NAP), *linker_flags(linker), *flags.split())
    profile = shop.run_unchanged(["-f", "nap", "--depth", "1"], program).profile
    assert {(entry["name"], entry["calls"]) for entry in profile["functions"]} == {("nap", 1), ("usleep", 1)}


def test_a_glob_matches_no_plt_stub(shop):
    program = shop.build(shop.write("nap.c", NAP), "-fuse-ld=mold")
    assert "usleep" not in shop.slowcall("list", "-f", "*@nap", program).stdout


def test_depth_follows_a_call_that_the_program_interposes(shop):
    library = "int helper(void) { return 1; } int work(void) { return helper() + 1; }"
    shop.build(shop.write("work.c", library), "-shared", "-fPIC", output="libwork.so")
    source = "int work(void); int helper(void) { return 2; } int main(void) { return work() != 3; }"
    program = shop.build(shop.write("own.c", source), "-L.", "-lwork", "-Wl,-rpath,$ORIGIN")
    helper = shop.run_unchanged(["-f", "work", "--depth", "1"], program).profile.function("helper")
    assert (helper["module"], helper["calls"]) == ("own", 1)


def test_an_inlined_function_is_reported_beside_its_idle_namesake(shop):
    program = shop.build(shop.write("own.c", STEP), "-g", "-DNAME=step", "-DENTRY=main")
    assert shop.run(["-f", "step"], program).profile.skipped("step")


def test_an_inlined_function_is_reported_beside_its_busy_namesake(shop):
    other = shop.write("other.c", "int usleep(int); int own(void); int main(void) { return usleep(1) + own(); }")
    program = shop.build(shop.write("own.c", STEP), other, "-g", "-DNAME=usleep", "-DENTRY=own")
    assert shop.run(["-f", "usleep"], program).profile.skipped("usleep")


def test_a_library_s_inlined_function_is_reported_beside_its_namesake(shop):
    shop.build(shop.write("own.c", STEP), "-g", "-DNAME=step", "-DENTRY=own", "-shared", "-fPIC", output="libown.so")
    source = shop.write("user.c", "int own(void); int main(void) { return own(); }")
    program = shop.build(source, "-L.", "-lown", "-Wl,-rpath,$ORIGIN")
    assert shop.run(["-f", "step"], program).profile.skipped("step")


def test_an_idle_namesake_is_doubted_without_debug_information(shop):
    program = shop.build(shop.write("own.c", STEP), "-DNAME=step", "-DENTRY=main")
    assert "matches only in libraries" in notes(shop.run(["-f", "step"], program).profile)


def test_a_fortified_wrapper_is_no_inlined_namesake(shop):
    source = "#include <unistd.h>\nint main(void) { char byte; return read(0, &byte, 1); }"
    program = shop.build(shop.write("own.c", source), "-g", "-D_FORTIFY_SOURCE=2")
    assert shop.run(["-f", "read"], program, input="").profile.get("skipped", []) == []


@pytest.mark.parametrize(
    ("definition", "flags"),
    [
        ("async fn login(delay: u64) { nap(delay) }", "-g"),
        ("async fn login(delay: u64) { nap(delay) }", "-Cdebuginfo=1"),
        ("fn login(delay: u64) -> impl Future<Output = ()> { async move { nap(delay) } }", "-g"),
        (
            "fn login(t: u64) -> Pin<Box<dyn Future<Output = ()> + Send>> { Box::pin(async move { nap(t) }) }",
            "-g",
        ),
        (
            "fn login(t: u64) -> Pin<Box<dyn Future<Output = ()>>> { Box::pin(async move { nap(t) }) }",
            "-Copt-level=0",
        ),
    ],
    ids=["inlined", "limited", "block", "boxed", "no-debug-information"],
)
def test_building_a_future_does_not_pass_for_running_it(shop, definition, flags):
    optimise = [] if "opt-level" in flags else ["-O"]
    program = shop.build(
        shop.write("own.rs", POLL + definition), flags, compiler=["rustc", "--edition=2021", *optimise]
    )
    assert "only those of building" in notes(shop.run(["-f", "own::login"], program).profile)


VERSIONS = """
#define KEEP __attribute__((noipa, visibility("protected")))
KEEP int inner(int key) { return key + 1; }
KEEP int outer(int key) { return key < 0 ? 0 : inner(key) * 2; }
"""
VERSIONS_USER = """
int through(int), direct(int);
int main(void) { return through(-1) + through(1) + direct(1) != 6; }
"""


@pytest.mark.parametrize(("outer", "inner"), [("@V1", "@@V2"), ("@@V2", "@V1")], ids=["old-calls-new", "new-calls-old"])
def test_each_call_of_any_version_counts_once(shop, outer, inner):
    aliases = f'__asm__(".symver outer,find{outer}; .symver inner,find{inner}");'
    script = shop.write("versions", "V1 { global: find; local: *; }; V2 { global: find; } V1;")
    source = shop.write("find.c", VERSIONS + aliases)
    shop.build(source, "-shared", "-fPIC", f"-Wl,--version-script={script}", output="libfind.so")
    imports = f'__asm__(".symver through,find@{outer[-2:]}; .symver direct,find@{inner[-2:]}");'
    program = shop.build(shop.write("user.c", VERSIONS_USER + imports), "-L.", "-lfind", "-Wl,-rpath,$ORIGIN")
    assert shop.run_unchanged(["-f", "find"], program).profile.function("find")["calls"] == 3
