"""Warnings that point at the caller's code."""

import sys
import warnings

from .errors import ScenelogWarning


def warn(text: str) -> None:
    """Gives a `ScenelogWarning`, and blames the first caller outside this package."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__package__") == __package__:
        frame, level = frame.f_back, level + 1
    warnings.warn(text, ScenelogWarning, stacklevel=level)
