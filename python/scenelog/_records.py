"""What the dataclasses that have a dict form share."""

import time
from collections.abc import Mapping
from typing import Any, ClassVar, TypeVar

from . import _native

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
