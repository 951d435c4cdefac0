"""Turns tensors, and the nested lists that arrays become, into what the viewer's components take.

numpy and Pillow come with vuer, and load only once there is such a value.
"""

import io
import math
import sys
import zlib
from typing import Any

# Until this module has loaded, no tensor has become an array.
_ARRAYS = "scenelog.arrays"
# These components take flat bytes, of these types.
_BUFFERS = {
    "PointCloud": {"vertices": "<f2", "colors": "u1"},
    "TriMesh": {"vertices": "<f2", "colors": "u1", "faces": "<u4", "uv": "<f2"},
}
# The client fails on a component that lacks these, as a node may until its next entry.
_NEEDED = {"PointCloud": {"vertices": b""}, "TriMesh": {"vertices": b"", "faces": b""}}
# The client's own is white, as its background may be.
_POINT_COLOR = "#d9731a"
_IMAGES = {"src", "depthSrc", "alphaSrc"}
# The component `Image` has its own names for them.
_LAYERS = {"rgb", "alpha"}
# Building longer lists would stall the playback.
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


def changed_fields(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Those of `new` that `old` lacks, or has with another value."""
    return {name: v for name, v in new.items() if name not in old or not is_same(old[name], v)}


def is_same(old: Any, new: Any) -> bool:
    """Whether two values are sure to be equal. To the page, `True` is not 1."""
    if type(old) is not type(new):
        return False
    if _is_tensor(old):
        return bool((old.dtype, old.shape, old.tobytes()) == (new.dtype, new.shape, new.tobytes()))
    try:
        return bool(old == new)
    except ValueError:
        # There are tensors inside.
        return False


def completed(tag: str, props: dict[str, Any]) -> dict[str, Any]:
    """A hand-made node's properties, with those that its component needs to show its arrays."""
    if tag == "Image":
        # It takes `src` as `rgb`, and is square unless it is told otherwise.
        props = {"rgb" if name == "src" else name: value for name, value in props.items()}
        pixels = _array(props.get("rgb"))
        if pixels is not None and pixels.ndim > 1 and pixels.size:
            props = {"aspect": pixels.shape[1] / pixels.shape[0], **props}
    elif tag == "PointCloud" and "colors" not in props:
        props = {"color": _POINT_COLOR, **props}
    return {**_NEEDED.get(tag, {}), **props}


def sendable(element: dict[str, Any]) -> dict[str, Any]:
    """`element`, which has no elements inside it yet, as its component takes it."""
    props = {name: converted(element["tag"], name, value) for name, value in element.items()}
    return {name: value for name, value in props.items() if value is not None}


def converted(tag: str, name: str, value: Any) -> Any:
    """The property `name` as the component `tag` takes it. None if it can make nothing of it."""
    is_array = isinstance(value, list) or _is_tensor(value)
    if name in _BUFFERS.get(tag, ()) and not isinstance(value, bytes):
        return _buffer(tag, name, value) or _NEEDED[tag].get(name)
    if is_array and (name in _IMAGES or (tag == "Image" and name in _LAYERS)):
        # Some components take a list of addresses.
        pixels = _array(value)
        return listed(value) if pixels is None else _png(pixels)
    return listed(value)


def mesh_layout(element: Any) -> int | None:
    """A digest of what the client cannot change in a `TriMesh` that it has drawn.

    It keeps the old faces, and stops drawing altogether if an array changes its length.
    """
    if not isinstance(element, dict) or element.get("tag") != "TriMesh":
        return None
    names = ("faces", "vertices", "colors")
    faces, *others = (converted("TriMesh", name, element.get(name)) or b"" for name in names)
    return zlib.crc32(faces, zlib.crc32(str([*map(len, others)]).encode()))


def corners(tag: str, vertices: Any) -> list[list[float]]:
    """The lowest and the highest corner of a box around a cloud or a mesh, if it has any points."""
    flat = converted(tag, "vertices", vertices) if tag in _BUFFERS else None
    if not isinstance(flat, bytes):
        return []
    import numpy as np

    points = np.frombuffer(flat, "<f2", len(flat) // 6 * 3).reshape(-1, 3)
    points = points[:: len(points) // _MAX_LISTED + 1].astype("f4")
    points = np.sort(points[np.isfinite(points).all(axis=1)], axis=0)
    # A sensor's few stray returns would make the rest a speck.
    strays = len(points) // 200
    return [points[strays].tolist(), points[-1 - strays].tolist()] if len(points) else []


def _array(value: Any) -> Any:
    """A tensor, or even lists of numbers, as an array. None for anything else."""
    if not isinstance(value, list):
        return value if _is_tensor(value) else None
    import numpy as np

    try:
        array = np.array(value)
    except ValueError:
        return None
    return array if array.dtype.kind in "biuf" else None


def _buffer(tag: str, name: str, value: Any) -> bytes | None:
    if (array := _array(value)) is None:
        return None
    if name in ("vertices", "colors") and array.ndim > 1:
        # A fourth column is an intensity or an opacity.
        array = array[..., :3]
    if name == "colors":
        # JSON does not tell 1.0 from 1.
        is_fraction = isinstance(value, list) and array.max(initial=0) <= 1
        array = _levels(_cast(array, "f4") if is_fraction else array)
    return bytes(_cast(array, _BUFFERS[tag][name]).tobytes())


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
