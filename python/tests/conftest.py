import signal

import pytest

import scenelog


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
