"""CPython's own tests and coverage.py give their bare results with every Python function hooked."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
import pythons
from harness import SLOWCALL
from pythons import each_python, python
from test_python_hooks import ENVIRONMENT, FOLDER

MODULES = """
    asyncgen asyncio.test_taskgroups asyncio.test_timeouts bdb call code contextlib contextlib_async coroutines cprofile
    dataclasses descr exceptions frame functools generators inspect raise scope sys_setprofile sys_settrace traceback
    warnings weakref with yield_from
"""


@pytest.mark.slow
@pytest.mark.parametrize("version", ["3.11", "3.13"])
def test_cpythons_own_tests(shop, version):
    suite = pythons.FOLDER / "suite"
    if version == "3.13" and not suite.exists():
        pytest.skip(f"{suite} is missing: run .ci/install-pythons")
    interpreter, path = (sys.executable, "") if version == "3.11" else (python(version), str(suite))
    modules = [f"test_{name}" for name in MODULES.split()]

    def start(file, *prefix):
        command = [*prefix, interpreter, "-m", "test", "--junit-xml", file, *modules]
        return shop.start(*command, env={"PYTHONPATH": path})

    def results(file, process):
        process.communicate(timeout=3000)
        cases = ElementTree.parse(shop.folder / file).iter("testcase")
        return {case.get("name", ""): {"failure", "error", "skipped"} & {part.tag for part in case} for case in cases}

    bare = results("bare.xml", start("bare.xml"))
    hooked = results("hooked.xml", start("hooked.xml", SLOWCALL, "run", "-f", "py:*", "--memory", "1G", "--"))
    passed = [name for name in bare if not bare[name]]
    print(len(bare), "tests,", len(passed), "passed")
    assert [module for module in modules if not any(f"{module}." in name for name in passed)] == []
    assert {name for name in bare if bare[name] != hooked.get(name)} == set()
    assert len(shop.load("slowcall.json")["functions"]) > 5000


@each_python()
@pytest.mark.parametrize("core", ["pytrace", "sysmon"])
def test_coverage_measures_the_same_lines(shop, version, core):
    if (version, core) == ("3.11", "sysmon"):
        pytest.skip("3.11 has no sys.monitoring")
    (shop.folder / "coverage").symlink_to(Path(pytest.importorskip("coverage").__file__).parent)
    environment = {**ENVIRONMENT, "COVERAGE_CORE": core}
    coverage = [python(version), "-m", "coverage"]

    def lines(*prefix):
        assert shop.execute(*prefix, *coverage, "run", FOLDER / "coroutines.py", env=environment).status == 0
        assert shop.execute(*coverage, "json", env=environment).status == 0
        files = json.loads((shop.folder / "coverage.json").read_text())["files"]
        return {name: file["executed_lines"] for name, file in files.items()}

    bare = lines()
    assert sum(map(len, bare.values())) > 20
    assert lines(SLOWCALL, "run", "-f", "py:*", "--") == bare
    assert shop.load("slowcall.json").function("__main__.waits")["calls"] == 100
