"""Paths with `{n}` in them."""

import glob
import re

_NUMBER = re.compile(r"\{n(?::0\d+)?\}")


def is_numbered(path: str) -> bool:
    return _NUMBER.search(path) is not None


def next_path(pattern: str) -> str:
    """`pattern` with a number above that of any path which matches it, from 1."""
    parts = _NUMBER.split(pattern)
    numbered = re.compile(r"(\d+)".join(map(re.escape, parts)))
    found = map(numbered.fullmatch, glob.iglob("*".join(map(glob.escape, parts))))
    number = 1 + max((int(match[1]) for match in found if match), default=0)
    return _NUMBER.sub(lambda field: field[0].format(n=number), pattern)
