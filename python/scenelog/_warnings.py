"""Warnings that point at the caller's code."""

import re
import sys
import traceback
import warnings
from collections.abc import Callable
from types import FrameType

from . import _native
from .errors import ScenelogWarning

_OWN = re.compile(r"scenelog(\._\w+)?")


def _caller() -> tuple[FrameType, int]:
    """The first frame outside this package, and its `stacklevel` for the function that asks."""
    frame, level = sys._getframe(1), 1
    while frame.f_back and _OWN.fullmatch(frame.f_globals.get("__package__") or ""):
        frame, level = frame.f_back, level + 1
    return frame, level


def warn(text: str) -> None:
    """Gives a `ScenelogWarning`, and blames the first caller outside this package."""
    warnings.warn(text, ScenelogWarning, stacklevel=_caller()[1])


def warner() -> Callable[[str], None]:
    """A `warn` for later, which blames the present caller. A warning that the program's filters
    make an error is printed instead, as it would only end a thread, a connection or a close.
    """
    frame = _caller()[0]
    filename, line = frame.f_code.co_filename, frame.f_lineno

    def warn(text: str) -> None:
        try:
            warnings.warn_explicit(text, ScenelogWarning, filename, line)
        except ScenelogWarning:
            traceback.print_exc(limit=0)

    return warn


def pass_on_warnings(core: _native.Store) -> None:
    for text in core.take_warnings():
        warn(text)
