import contextlib

import pytest
from guest import Guest, GuestWorkshop


@pytest.fixture(scope="session")
def guest(tmp_path_factory):
    with contextlib.closing(Guest(tmp_path_factory.mktemp("guest"))) as machine:
        yield machine


@pytest.fixture
def shop(tmp_path, guest):
    return GuestWorkshop(tmp_path, guest)
