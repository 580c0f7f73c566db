"""Builds the package with maturin, and adds the `slowcall` command, since maturin builds only one crate to a wheel.

It serves the pyproject.toml beside this folder, and the one in the repository's root.
"""

import base64
import functools
import hashlib
import json
import os
import platform
import stat
import subprocess
import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import maturin

PACKAGE = Path(__file__).resolve().parent.parent
COMMAND_MANIFEST = PACKAGE.parent / "cli" / "Cargo.toml"


def in_package(hook: Callable[..., Any]) -> Callable[..., Any]:
    """maturin reads the pyproject.toml of the current folder. A frontend gives each hook absolute paths."""

    @functools.wraps(hook)
    def moved(*arguments: Any, **options: Any) -> Any:
        os.chdir(PACKAGE)
        return hook(*arguments, **options)

    return moved


build_editable = in_package(maturin.build_editable)
build_sdist = in_package(maturin.build_sdist)
get_requires_for_build_editable = in_package(maturin.get_requires_for_build_editable)
get_requires_for_build_sdist = in_package(maturin.get_requires_for_build_sdist)
get_requires_for_build_wheel = in_package(maturin.get_requires_for_build_wheel)
prepare_metadata_for_build_editable = in_package(maturin.prepare_metadata_for_build_editable)
prepare_metadata_for_build_wheel = in_package(maturin.prepare_metadata_for_build_wheel)


@in_package
def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: str | None = None) -> str:
    name: str = maturin.build_wheel(wheel_directory, config_settings, metadata_directory)
    # Frames work on any system, and a source distribution has only the library's crates.
    is_supported = platform.machine() in ("x86_64", "aarch64") and platform.libc_ver()[0] == "glibc"
    if is_supported and COMMAND_MANIFEST.exists():
        add_script(Path(wheel_directory, name), build_command())
    return name


def build_command() -> Path:
    cargo = ["cargo", "rustc", "--release", "--locked", "--bin=slowcall", "--message-format=json-render-diagnostics"]
    command = [*cargo, f"--manifest-path={COMMAND_MANIFEST}", "--", "-Cstrip=debuginfo"]
    messages = map(json.loads, subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout.splitlines())
    return Path(next(message["executable"] for message in messages if message.get("executable")))


def add_script(wheel: Path, script: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        members = [(member, archive.read(member)) for member in archive.infolist()]
    record = next(member for member, _ in members if member.filename.endswith(".dist-info/RECORD"))

    path = record.filename.replace(".dist-info/RECORD", f".data/scripts/{script.name}")
    added = zipfile.ZipInfo(path, record.date_time)
    added.external_attr = (stat.S_IFREG | 0o755) << 16
    content = script.read_bytes()
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    entry = f"{path},sha256={digest},{len(content)}\n".encode()

    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(added, content, zipfile.ZIP_DEFLATED)
        for member, content in members:
            archive.writestr(member, entry + content if member is record else content)
