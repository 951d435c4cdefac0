"""Warnings that point at the caller's code."""

import sys
import warnings

from . import _native
from .errors import ScenelogWarning


def warn(text: str) -> None:
    """Gives a `ScenelogWarning`, and blames the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(text, ScenelogWarning, stacklevel=level)


def pass_on_warnings(core: _native.Store) -> None:
    for text in core.take_warnings():
        warn(text)
