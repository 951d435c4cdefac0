"""Turns tensors into what the viewer's components take.

numpy and Pillow come with vuer, and load only once there is a tensor.
"""

import io
import math
import sys
from typing import Any

# Until this module has loaded, no tensor has become an array.
_ARRAYS = "scenelog.arrays"
# These components take flat bytes, of these types.
_BUFFERS = {
    "PointCloud": {"vertices": "<f2", "colors": "u1"},
    "TriMesh": {"vertices": "<f2", "colors": "u1", "faces": "<u4", "uv": "<f2"},
}
_IMAGES = {"src", "depthSrc", "alphaSrc"}
# Building longer lists would stall the show.
_MAX_LISTED = 1 << 16


def _is_tensor(value: Any) -> bool:
    return _ARRAYS in sys.modules and isinstance(value, sys.modules[_ARRAYS].TensorArray)


def listed(value: Any) -> Any:
    """`value` with lists in place of its tensors, and None in place of those that are too large."""
    if _ARRAYS not in sys.modules:
        return value
    if isinstance(value, dict):
        return {key: listed(item) for key, item in value.items()}
    if isinstance(value, list):
        return [listed(item) for item in value]
    if not _is_tensor(value):
        return value
    # A shape such as (10**9, 0) has no elements, but very many lists.
    is_small = math.prod(length or 1 for length in value.shape) <= _MAX_LISTED
    return value.tolist() if is_small else None


def sendable(element: dict[str, Any]) -> dict[str, Any]:
    """`element`, which has no elements inside it yet, without tensors."""
    buffers = _BUFFERS.get(element["tag"], {})
    props = {}
    for name, value in element.items():
        if _is_tensor(value) and name in buffers:
            props[name] = (
                _colors(value) if name == "colors" else _cast(value, buffers[name])
            ).tobytes()
        elif _is_tensor(value) and name in _IMAGES:
            props[name] = _png(value)
        else:
            props[name] = listed(value)
    return {name: value for name, value in props.items() if value is not None}


def _cast(array: Any, dtype: str) -> Any:
    import numpy as np

    with np.errstate(all="ignore"):
        return array.astype(dtype, copy=False)


def _levels(array: Any) -> Any:
    """Levels from 0 to 255. Floats and booleans run from 0 to 1."""
    if array.dtype == "u1":
        return array
    scale = 255 if array.dtype.kind in "bf" else 1
    return _cast((_cast(array, "f4").clip(0, 255 / scale) * scale).round(), "u1")


def _colors(array: Any) -> Any:
    return _levels(array[..., :3] if array.ndim > 1 else array)


def _png(array: Any) -> bytes | None:
    """An image file of rows of grey, RGB or RGBA pixels. None for any other shape."""
    from PIL import Image

    pixels = array[..., 0] if array.shape[2:] == (1,) else array
    if pixels.ndim < 2 or pixels.shape[2:] not in ((), (3,), (4,)) or not pixels.size:
        return None
    is_depth = pixels.ndim == 2 and pixels.dtype == "<u2"
    file = io.BytesIO()
    Image.fromarray(pixels if is_depth else _levels(pixels)).save(file, "PNG", compress_level=1)
    return file.getvalue()
