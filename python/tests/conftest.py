import os
import signal

import pytest
from support import PROGRAMS

import scenelog


def pytest_runtest_setup(item):
    """Skips a test that lacks a program, or fails it if SCENELOG_FULL is set."""
    for marker in item.iter_markers("needs"):
        (program,) = marker.args
        if PROGRAMS[program] is None:
            give_up = pytest.fail if os.environ.get("SCENELOG_FULL") else pytest.skip
            give_up(f"no {program} is on PATH")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "run.scenelog"


@pytest.fixture
def store():
    with scenelog.create_graph("me") as store:
        yield store


@pytest.fixture(autouse=True, scope="session")
def _children_hear_ctrl_c():
    """A shell starts background jobs with SIGINT ignored, which child processes would inherit."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
