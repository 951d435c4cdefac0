"""Points a recorded app's addresses of its own files at the viewer."""

import re
from typing import Any

_PREFIX = re.compile(r"(https?://[^/]+)?/workspace/")


def rebased(value: Any, origin: str) -> Any:
    """`value`, with every address under a `/workspace/` moved to `origin`."""
    if isinstance(value, str):
        prefix = _PREFIX.match(value)
        return f"{origin}/workspace/{value[prefix.end() :]}" if prefix else value
    if isinstance(value, dict):
        return {name: rebased(item, origin) for name, item in value.items()}
    # A list that begins with a number may be very long, and holds no address.
    if isinstance(value, list) and value and not isinstance(value[0], int | float):
        return [rebased(item, origin) for item in value]
    return value
