"""The log that SLOWCALL_LOG asks for."""

import pytest

HANDLE = ["-f", "handle@serve", "--describe", "handle: {arg0:str}"]


@pytest.fixture(scope="module")
def log(new_shop):
    shop = new_shop()
    outcome = shop.run(HANDLE, shop.build("serve.c"), "1secret", env={"SLOWCALL_LOG": "log"})
    assert outcome.profile.descriptions("handle") == ['"1secret"']
    return shop.folder / "log"


@pytest.mark.parametrize("step", ["started", "has serve at 0x", "is sent", "replies", "ended with status 0"])
def test_the_steps_of_a_run_are_logged(log, step):
    assert step in log.read_text()


def test_no_argument_is_logged(log):
    assert "1secret" not in log.read_text()


def test_only_its_owner_can_read_the_log(log):
    assert log.stat().st_mode & 0o777 == 0o600


def test_the_steps_of_an_attach_are_logged(shop):
    pid = shop.start(shop.build("serve.c")).stdout.readline().strip()
    outcome = shop.slowcall("attach", *HANDLE, "--for", "10ms", pid, env={"SLOWCALL_LOG": "1"})
    for step in ["loading the agent into", "patching", "restoring"]:
        assert f"{step} process {pid}" in outcome.stderr


def test_a_log_that_cannot_be_opened_is_named(shop):
    outcome = shop.run(HANDLE, "true", env={"SLOWCALL_LOG": "missing/log"})
    assert outcome.status == 125
    assert "missing/log" in outcome.stderr
