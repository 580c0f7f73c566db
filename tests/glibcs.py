"""Older and newer glibcs than the machine's, which `.ci/install-glibcs` unpacks."""

import os
from pathlib import Path

import pytest
from harness import RELEASE

ROOTS = Path(os.environ.get("SLOWCALL_GLIBCS", RELEASE.parent / "glibcs"))
VERSIONS = {"el8": "2.28", "bullseye": "2.31", "trixie": "2.41"}
LOADER = "ld-linux-x86-64.so.2"


def libraries(suite):
    """The folder that has its C library and its loader."""
    if suite == "el8" and not (ROOTS / suite).exists():
        pytest.skip("glibc 2.28 is unpacked only where micromamba is on PATH")
    return next((ROOTS / suite).rglob("libc.so.6")).parent


def gcc(suite):
    """A program for an older glibc must be built against it. A newer one runs what is built here."""
    if suite == "trixie":
        return ["gcc", "-O2"]
    root = ROOTS / suite
    development = next(root.rglob("libc_nonshared.a")).parent
    paths = [f"--sysroot={root}", f"-B{development}", f"-L{development}"]
    return ["gcc", "-O2", *paths, "-pthread", "-Wl,--no-as-needed", "-ldl"]


def compilers(suite):
    """Their programs run with that glibc on this machine."""
    folder = libraries(suite)
    return {".c": [*gcc(suite), f"-Wl,--dynamic-linker={folder / LOADER},--disable-new-dtags,-rpath,{folder}"]}
