"""Paths with `{n}` in them."""

import glob
import re

_NUMBER = re.compile(r"\{n(?::0\d+)?\}")


def is_numbered(path: str) -> bool:
    return _NUMBER.search(path) is not None


def next_path(pattern: str) -> str:
    """`pattern` with a number above that of any path which matches it, from 1."""
    found = glob.iglob("*".join(map(glob.escape, _NUMBER.split(pattern))))
    return with_number(pattern, 1 + max((number_in(pattern, path) for path in found), default=0))


def number_in(pattern: str, path: str) -> int:
    """What `path` has in place of `{n}`; 0 if it does not match."""
    match = re.fullmatch(r"(\d+)".join(map(re.escape, _NUMBER.split(pattern))), path)
    return int(match[1]) if match else 0


def with_number(pattern: str, number: int, suffix: str = "") -> str:
    return _NUMBER.sub(lambda field: field[0].format(n=number) + suffix, pattern)
