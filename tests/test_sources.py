"""The source lines that a profile saves, whose files they come from, and `report --source-root`."""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

import pytest
from harness import PROGRAMS, SLOWCALL, require_root, wait_until

OPTIONS = ["-f", "handle", "--late", "2ms"]
SOURCE = (PROGRAMS / "napper.c").read_text()
LINES = SOURCE.splitlines()
NAP = next(number for number, line in enumerate(LINES, 1) if line.endswith("// NAP"))
AROUND_NAP = LINES[NAP - 5 : NAP + 4]
EXTRA_GROUP = 4242


def build(shop, named=None, text=SOURCE):
    """The program's debug information has `named` for its file."""
    mark = f'#line 1 "{named}"\n' if named else ""
    return shop.build(
        shop.write("napper.c", mark + text), "-g", f"-fdebug-prefix-map={shop.folder}=." if named else "-g"
    )


def place(path, content=SOURCE):
    """Writes a file that is older than any program."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    os.utime(path, (1, 1))
    return path


def around_nap(profile):
    """`None` if the profile names that line and has no text for it."""
    assert any(f":{NAP})" in cause["why"] for cause in profile["functions"][0]["causes"])
    for piece in profile.get("sources", []):
        if 0 <= (index := NAP - piece["first_line"]) < len(piece["lines"]):
            return piece["lines"][index - 4 : index + 5]
    return None


def saved(shop, program, *arguments, options=()):
    outcome = shop.run([*OPTIONS, *options], program, *arguments)
    assert outcome.status == 0, outcome.stderr
    return around_nap(outcome.profile)


def test_a_run_saves_the_lines_around_a_cause(shop):
    assert saved(shop, build(shop)) == AROUND_NAP


def test_no_args_keeps_them(shop):
    assert saved(shop, build(shop), options=["--no-args"]) == AROUND_NAP


@pytest.mark.parametrize("options", [["--no-source"], ["--config", "options.toml"]], ids=["flag", "file"])
def test_no_source_leaves_them_out(shop, options):
    shop.write("options.toml", "no-source = true")
    assert saved(shop, build(shop), options=options) is None


def test_an_attach_saves_them_at_each_interval(shop):
    target = shop.start(build(shop), "attached")
    target.stdout.readline()
    shop.start(SLOWCALL, "attach", *OPTIONS, "--every", "200ms", target.pid)
    wait_until(lambda: shop.load("slowcall.json") and "causes" in shop.load("slowcall.json").function("handle"))
    wait_until(lambda: f":{NAP})" in shop.load("slowcall.json").function("handle")["causes"][0]["why"])
    assert around_nap(shop.load("slowcall.json")) == AROUND_NAP


def test_a_periodic_save_has_the_moments_too(shop):
    shop.start(SLOWCALL, "run", *OPTIONS, "--every", "200ms", "--", build(shop), "attached")
    causes = wait_until(lambda: (found := shop.load("slowcall.json")) and found.function("handle").get("causes"))
    assert len(causes[0]["moments"]) == causes[0]["calls"]


def test_a_call_in_flight_has_its_line_and_its_holders(shop):
    profile = shop.run(OPTIONS, shop.build("phases.c", "-g", "-pthread"), "hangs").profile
    text = "\n".join(line for piece in profile["sources"] for line in piece["lines"])
    assert "sem_post(&may_go);\n        pthread_mutex_lock(&table);" in text
    assert "// NAP" in text


def test_a_python_line_is_saved(shop):
    script = "import time\ndef handle(pause):\n    time.sleep(pause)\nfor n in range(40):\n    handle(n // 39 / 10)\n"
    profile = shop.run(["-f", "py:handle", "--late", "2ms"], sys.executable, shop.write("app.py", script)).profile
    assert [piece["lines"] for piece in profile["sources"]] == [script.splitlines()]


def test_a_file_from_windows_in_another_encoding_is_read(shop):
    text = SOURCE.replace("// NAP", "// caf\xe9").replace("\n", "\r\n")
    program = build(shop, place(shop.folder / "old.c", b"\xef\xbb\xbf" + text.encode("latin-1")))
    assert saved(shop, program) == [line.replace("// NAP", "// caf\ufffd") for line in AROUND_NAP]


def test_a_file_that_was_edited_after_the_build_is_left_out(shop):
    program = build(shop)
    shop.write("napper.c", "\n" + SOURCE)
    os.utime(program, (1, 1))
    assert saved(shop, program) is None


def test_a_file_that_ends_before_the_line_is_left_out(shop):
    assert saved(shop, build(shop, place(shop.folder / "short.c", "\n".join(LINES[: NAP - 1])))) is None


def test_a_fifo_is_not_opened(shop):
    os.mkfifo(shop.folder / "pipe.c")
    writer = shop.start("sh", "-c", "echo text > pipe.c")
    assert saved(shop, build(shop, "pipe.c")) is None
    assert writer.poll() is None


def test_a_relative_path_starts_at_the_targets_working_folder(shop):
    place(shop.folder / "src/moved.c", "slowcall's own\n" * 40)
    place(shop.folder / "elsewhere/src/moved.c")
    assert saved(shop, build(shop, "src/moved.c"), "moved") == AROUND_NAP


def test_a_link_is_followed_within_the_targets_root(shop):
    require_root("chroot")
    outside = place(shop.folder / "real.c", "the host's\n" * 40)
    place(shop.folder / "jail" / outside.relative_to("/"))
    (shop.folder / "jail/link.c").symlink_to(outside)
    assert saved(shop, build(shop, "/link.c"), "jailed") == AROUND_NAP


def test_a_volume_of_a_container_that_has_ended_is_read(shop):
    require_root("a mount namespace")
    program = build(shop, place(shop.folder / "src/napper.c", "the host's\n" * 40))
    place(shop.folder / "volume/napper.c")
    assert (
        saved(shop, "unshare", "--mount", "--pid", "--fork", "sh", "-c", f"mount --bind volume src && exec {program}")
        == AROUND_NAP
    )


@pytest.fixture
def open_folder():
    """Only its owner may enter pytest's own."""
    require_root("a target of another user")
    folder = Path(tempfile.mkdtemp())
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    ("group", "mode", "expected"),
    [(0, 0o644, AROUND_NAP), (EXTRA_GROUP, 0o640, AROUND_NAP), (0, 0o640, None), (0, 0o600, None)],
    ids=["anyone's", "its group's", "root's group's", "root's"],
)
def test_root_reads_only_what_the_targets_user_may(shop, open_folder, group, mode, expected):
    file = place(open_folder / "secret.c")
    os.chown(file, 0, group)
    file.chmod(mode)
    assert saved(shop, build(shop, file), "nobody") == expected


def test_root_enters_no_folder_that_the_targets_user_may_not(shop, open_folder):
    file = place(open_folder / "private/secret.c")
    file.parent.chmod(0o700)
    assert saved(shop, build(shop, file), "nobody") is None


@pytest.fixture(scope="module")
def bare(new_shop):
    """A workshop with a profile that has no lines, though the file that it names is there."""
    shop = new_shop()
    assert saved(shop, build(shop, place(shop.folder / "net/napper.c")), options=["--no-source"]) is None
    return shop


def reported(bare, *options):
    outcome = bare.slowcall("report", "--format", "json", *options)
    assert outcome.status == 0, outcome.stderr
    return around_nap(json.loads(outcome.stdout))


def test_a_report_opens_no_file_by_itself(bare):
    assert reported(bare) is None


def test_a_report_reads_what_is_lacking_from_the_source_root(bare, tmp_path):
    place(tmp_path / "napper.c", "a shorter match\n" * 40)
    place(tmp_path / "net/napper.c")
    assert reported(bare, "--source-root", tmp_path) == AROUND_NAP


def test_a_link_out_of_the_source_root_is_not_read(bare, tmp_path):
    (tmp_path / "net").symlink_to(bare.folder / "net")
    assert reported(bare, "--source-root", tmp_path) is None


def test_a_missing_source_root_is_an_error(bare):
    outcome = bare.slowcall("report", "--source-root", "nowhere")
    assert (outcome.status, outcome.stdout) == (2, "")
    assert "--source-root nowhere: No such file or directory" in outcome.stderr
