"""The function that applies each type of operation to one node."""

from collections.abc import Callable

from .. import _native
from .._data.graph import SceneNode
from .._data.messages import Operation, OType
from .._data.records import now
from ..errors import MalformedError
from ._scratch import write_back

__all__ = ["ApplyFn", "Registry", "get_apply_fn", "register_apply_fn", "registry"]

ApplyFn = Callable[[SceneNode, Operation, int], None]
"""Takes a node, an operation and its Lamport time, and changes the node."""


def _built_in(otype: str) -> ApplyFn:
    def apply(node: SceneNode, op: Operation, lamport_time: int) -> None:
        before = _native.Graph.of(node.key, [node])
        aimed = Operation(node.key, otype, op.path, op.value)
        write_back(
            {node.key: node}, before, before.apply(aimed, lamport_time, "", now(), {}, False)
        )

    return apply


# The `node.*` and `meta.*` types need more than one node, so they are not here.
_functions = {
    otype: _built_in(otype)
    for otype in _native.OPERATION_TYPES
    if not otype.startswith(("node.", "meta."))
}


def __getattr__(name: str) -> ApplyFn:
    """vuer also names each built-in function: `apply_vector3_apply_euler`, and so on."""
    member = OType.__members__.get(name.removeprefix("apply_").upper())
    if member and name == f"apply_{member.name.lower()}" and member.value in _functions:
        return _functions[member.value]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def get_apply_fn(otype: str) -> ApplyFn | None:
    """The function for `otype`, if it has one."""
    return _functions.get(otype)


def register_apply_fn(otype: str) -> Callable[[ApplyFn], ApplyFn]:
    """A decorator that adds a type of your own, for `registry` and the `apply_*` functions.

    A store refuses such a type, and a built-in type cannot be replaced: stored history has to
    give the same graph in programs that lack your code. `node.move` and `node.replace`, which vuer
    lacks, may be registered all the same; stores keep their own meaning of them.
    """
    if otype in _native.OPERATION_TYPES:
        raise ValueError(f"{otype!r} is built in, and cannot be replaced")

    def register(function: ApplyFn) -> ApplyFn:
        _functions[otype] = function
        return function

    return register


class Registry:
    """The built-in functions, and those that `register_apply_fn` added."""

    def get(self, otype: str) -> ApplyFn | None:
        """The function for `otype`, if it has one."""
        return get_apply_fn(otype)

    def has(self, otype: str) -> bool:
        """Whether `otype` has a function."""
        return otype in _functions

    def apply(self, node: SceneNode, op: Operation, lamport_time: int) -> None:
        """Applies `op` to `node` in place, whatever `op.key` says."""
        if op.otype not in _functions:
            raise MalformedError(f"otype: no function applies {op.otype!r} to a node")
        _functions[op.otype](node, op, lamport_time)

    @property
    def registered_types(self) -> list[str]:
        """The types that have a function."""
        return list(_functions)


registry = Registry()
