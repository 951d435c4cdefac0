"""What the dataclasses that have a dict form share."""

import sys
import time
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, ClassVar, TypeVar

from .. import _native

R = TypeVar("R", bound="Record")


def now() -> float:
    """Milliseconds since the Unix epoch."""
    return time.time() * 1000


class Record:
    """A dataclass whose dict form the core reads and writes."""

    _kind: ClassVar[str]

    def to_dict(self) -> dict[str, Any]:
        """vuer's dict form. It shares nothing with this object."""
        return _native.to_dict(self._kind, self)

    @classmethod
    def from_dict(cls: type[R], data: Mapping[str, Any]) -> R:
        """Reads vuer's dict form. Raises `MalformedError` unless it is valid."""
        return cls._from_core(_native.from_dict(cls._kind, data))

    @classmethod
    def _from_core(cls: type[R], fields: Any) -> R:
        return cls(*fields)


def same_fields(kind: Any, first: Any, second: Any) -> Any:
    """The `__eq__` of the dataclass `kind`. It compares tensors whole, unlike numpy's `==`."""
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
