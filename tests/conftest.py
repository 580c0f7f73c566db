import signal

import pytest
import tiers
from harness import Workshop

# A shell's background job starts with SIGINT ignored, which the programs under test would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="run only the quick tier: see tests/tiers.py")


def pytest_ignore_collect(collection_path, config):
    # Such a file may import a package that the quick tier does not install.
    return (config.getoption("quick") and collection_path.name in tiers.NEEDS) or None


# Before `-m` chooses by the marks.
@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    # The tests that take minutes start first, so that no worker is left with one at the end.
    items.sort(key=lambda test: not test.get_closest_marker("slow"))
    for test in items:
        for mark in tiers.marks(f"{test.path.name}::{test.name}"):
            test.add_marker(mark)
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[test for test in items if not tiers.is_quick(test)])
        items[:] = filter(tiers.is_quick, items)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and tiers.is_quick(item):
        hint = "This test has only the quick tier's tools. If it lacked one, declare that: see tests/tiers.py."
        report.sections.append(("PATH", hint))
    return report


@pytest.fixture(scope="session")
def quick_tools(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    tiers.link_quick_tools(folder)
    return folder


@pytest.fixture(autouse=True)
def restricted_path(request, monkeypatch, quick_tools):
    if tiers.is_quick(request.node):
        monkeypatch.setenv("PATH", str(quick_tools))


@pytest.fixture
def shop(tmp_path):
    workshop = Workshop(tmp_path)
    yield workshop
    workshop.close()
