"""Tensors as numpy arrays. This is the one module that needs numpy, and it loads on demand.

Without numpy, a tensor reads as an object with `dtype`, `shape` and `tobytes()`, which can be
stored again. `==` on operations, messages, nodes and graphs compares tensors by those three.
"""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from . import _native

__all__ = ["TensorArray"]


if TYPE_CHECKING:
    _Array = np.ndarray[Any, np.dtype[Any]]
else:
    # Before numpy 1.22 the class takes no subscript.
    _Array = np.ndarray


class TensorArray(_Array):
    """A stored tensor: a read-only array over the store's own bytes.

    The class keeps it a tensor, so that a message or a graph is the same when it is given to
    another store, whatever that store's `arrays`. Slices, copies and pickles keep the class.
    """

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """The results of arithmetic are ordinary arrays and scalars."""
        if array is self:
            return array
        return array[()] if array.ndim == 0 else array.view(np.ndarray)


def _from_tensor(tensor: _native.Tensor) -> TensorArray:
    return np.asarray(tensor).view(TensorArray)


def _objects(values: list[Any]) -> NDArray[Any]:
    """One object for each value. numpy would otherwise look into lists for further dimensions."""
    array = np.empty(len(values), object)
    for index, value in enumerate(values):
        array[index] = value
    return array


def _to_tensor(array: NDArray[Any]) -> _native.Tensor | str:
    """The array as a tensor, or why it cannot be one."""
    if (shared := _shared_tensor(array)) is not None:
        return shared
    if (cause := _why_no_tensor(array)) is not None:
        return cause
    if array.dtype.kind == "b":
        # numpy takes any byte but 0 for true.
        data = (array.view(np.uint8) != 0).tobytes()
    else:
        data = array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()
    return _native.Tensor(array.dtype.name, array.shape, data)


def _why_no_tensor(array: NDArray[Any]) -> str | None:
    if hasattr(array, "mask"):
        return "a tensor has no mask; store what filled() or tolist() gives"
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        return f"a tensor cannot have the dtype {array.dtype}; use astype() or tolist()"
    return None


def _from_foreign(array: Any) -> NDArray[Any] | None:
    """Another library's array as numpy's. None if only its own `tolist` can read it."""
    # torch gives numpy nothing that tracks gradients, or is on another device.
    is_torch = hasattr(array, "detach") and hasattr(array, "cpu")
    source: object = array.detach().cpu() if is_torch else array
    try:
        return np.asanyarray(source)
    except (TypeError, RuntimeError):
        if hasattr(array, "tolist"):
            return None
        raise


def _shared_tensor(array: NDArray[Any]) -> _native.Tensor | None:
    """The tensor that `array` shows whole and unchanged, which needs no copy."""
    base: object = array
    while isinstance(base, np.ndarray):
        base = base.base
    if not (isinstance(base, _native.Tensor) and isinstance(array, TensorArray)):
        return None
    return base if array.__array_interface__ == np.asarray(base).__array_interface__ else None


def _same(first: object, second: object) -> bool:
    """Whether both are arrays, with one dtype, one shape and the same bits."""
    if not (isinstance(first, np.ndarray) and isinstance(second, np.ndarray)):
        return False
    tensor = _to_tensor(first)
    return isinstance(tensor, _native.Tensor) and tensor == _to_tensor(second)
