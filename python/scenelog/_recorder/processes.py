"""What a fork, and the `terminate()` of a child, do to the open recorders."""

import os
import signal
import sys
import threading
import time
from typing import Protocol

from .. import _native

# How long a terminated child waits for the disk, or for its main thread to leave a C call.
_LAST_SECONDS = 2.0


class _Recorder(Protocol):
    def _leave_parent(self) -> None: ...
    def _end_before(self, deadline: float) -> None: ...


OPEN: set[_Recorder] = set()
_FIRST_PID = os.getpid()


def flush_when_terminated() -> None:
    """In a child, makes `SIGTERM` wait for the recorders, unless the program handles it itself."""
    multiprocessing = sys.modules.get("multiprocessing")
    is_child = os.getpid() != _FIRST_PID or (multiprocessing and multiprocessing.parent_process())
    is_main = threading.current_thread() is threading.main_thread()
    is_free = signal.getsignal(signal.SIGTERM) == signal.SIG_DFL
    if is_child and is_main and is_free and os.name == "posix":
        signal.signal(signal.SIGTERM, _terminate)
        try:
            _native.limit_sigterm_handler(int(_LAST_SECONDS * 1000))
        except OSError:
            # Losing the last events is better than a child that cannot be ended.
            signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _terminate(number: int, _: object) -> None:
    signal.signal(number, signal.SIG_DFL)
    try:
        deadline = time.monotonic() + _LAST_SECONDS
        for recorder in list(OPEN):
            recorder._end_before(deadline)
    finally:
        signal.raise_signal(number)


def _after_fork() -> None:
    if signal.getsignal(signal.SIGTERM) is _terminate:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
    for recorder in OPEN:
        recorder._leave_parent()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
