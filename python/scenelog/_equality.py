"""`==` for records that may hold tensors, for which numpy's own gives no truth value."""

import sys
from dataclasses import fields
from typing import Any


def same_fields(kind: Any, first: Any, second: Any) -> Any:
    """What `dataclass` would give `kind` as its `__eq__`, but that tensors are compared whole."""
    if first.__class__ is not second.__class__:
        return NotImplemented
    names = [field.name for field in fields(kind)]
    ours, theirs = ([getattr(record, name) for name in names] for record in (first, second))
    # Until that module has loaded, no tensor has become an array.
    arrays = sys.modules.get("scenelog.arrays")
    return ours == theirs if arrays is None else _same(arrays, ours, theirs)


def _same(arrays: Any, first: Any, second: Any) -> bool:
    if first is second:
        return True
    if isinstance(first, arrays.TensorArray) or isinstance(second, arrays.TensorArray):
        return bool(arrays._same(first, second))
    if type(first) is type(second) is list:
        pairs = zip(first, second, strict=True)
        return len(first) == len(second) and all(_same(arrays, a, b) for a, b in pairs)
    if type(first) is type(second) is dict:
        return first.keys() == second.keys() and all(
            _same(arrays, item, second[key]) for key, item in first.items()
        )
    return bool(first == second)
