"""The interpreters that `.ci/install-pythons` installs. None of them has slowcall's package."""

import os
from pathlib import Path

import pytest
from harness import ROOT

FOLDER = Path(os.environ.get("SLOWCALL_PYTHONS", ROOT / "target" / "pythons"))
VERSIONS = ["3.11", "3.12", "3.13", "3.14"]
FREE_THREADED = "3.14t"
# Debian's own, which is stripped and not position-independent.
DEBIAN = "debian"


def python(version):
    """The path of an interpreter. The test is skipped if it is not installed."""
    path = Path("/usr/bin/python3") if version == DEBIAN else FOLDER / version / "bin" / "python"
    if not path.exists():
        pytest.skip(f"{path} is missing: run .ci/install-pythons")
    return path


def each_python(*more):
    """Runs a test on each supported version, which it takes as `version`."""
    return pytest.mark.parametrize(
        "version", [pytest.param(version, marks=pytest.mark.needs("micromamba")) for version in [*VERSIONS, *more]]
    )


def marked(program, mark):
    """The number of the line in a Python program that ends with this comment."""
    lines = program.read_text().splitlines()
    return next(number for number, line in enumerate(lines, 1) if line.endswith(f"# {mark}"))
