"""Clocks, operations and messages."""

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum
from typing import Any, ClassVar, Protocol

from .records import Record, same_fields

VectorClock = dict[str, int]
"""A count for each session. One that is absent counts 0."""

Vector3Value = tuple[float, float, float]
EulerValue = tuple[float, float, float]
QuaternionValue = tuple[float, float, float, float]


def create_vector_clock() -> VectorClock:
    """A clock that has seen nothing."""
    return {}


class OType(str, Enum):
    """The operation types. A member and its string are interchangeable.

    `NODE_MOVE` and `NODE_REPLACE` are scenelog's own. They work in operations as the others do.
    But iterating, `in` and `OType[name]` know only vuer's 34, since code that lists the types may
    send them to vuer.
    """

    NODE_MOVE: ClassVar["OType"]
    """Attaches the node to `parent_key`, or to the root: last, or at `value={"index": n}`."""
    NODE_REPLACE: ClassVar["OType"]
    """As `NODE_INSERT`, but a node that exists, or was removed, gets exactly this tag, these
    properties and this parent. Its children stay."""

    NUMBER_SET = "number.set"
    NUMBER_ADD = "number.add"
    NUMBER_MULTIPLY = "number.multiply"
    NUMBER_MIN = "number.min"
    NUMBER_MAX = "number.max"
    STRING_SET = "string.set"
    STRING_CONCAT = "string.concat"
    TEXT_INIT = "text.init"
    TEXT_INSERT = "text.insert"
    TEXT_DELETE = "text.delete"
    BOOLEAN_SET = "boolean.set"
    BOOLEAN_OR = "boolean.or"
    BOOLEAN_AND = "boolean.and"
    VECTOR3_SET = "vector3.set"
    VECTOR3_ADD = "vector3.add"
    VECTOR3_MULTIPLY = "vector3.multiply"
    VECTOR3_APPLY_EULER = "vector3.applyEuler"
    VECTOR3_APPLY_QUATERNION = "vector3.applyQuaternion"
    EULER_SET = "euler.set"
    EULER_ADD = "euler.add"
    QUATERNION_SET = "quaternion.set"
    QUATERNION_MULTIPLY = "quaternion.multiply"
    COLOR_SET = "color.set"
    COLOR_BLEND = "color.blend"
    ARRAY_SET = "array.set"
    ARRAY_PUSH = "array.push"
    ARRAY_UNION = "array.union"
    ARRAY_REMOVE = "array.remove"
    OBJECT_SET = "object.set"
    OBJECT_MERGE = "object.merge"
    NODE_INSERT = "node.insert"
    NODE_REMOVE = "node.remove"
    META_UNDO = "meta.undo"
    META_REDO = "meta.redo"

    @classmethod
    def _missing_(cls, value: object) -> "OType | None":
        return next((own for own in (cls.NODE_MOVE, cls.NODE_REPLACE) if own == value), None)


def _unlisted(name: str, value: str) -> OType:
    otype = str.__new__(OType, value)
    otype._name_, otype._value_ = name, value
    return otype


OType.NODE_MOVE = _unlisted("NODE_MOVE", "node.move")
OType.NODE_REPLACE = _unlisted("NODE_REPLACE", "node.replace")


@dataclass
class Operation(Record):
    """One change to the node `key`: `otype` says what it does to the property `path`.

    `tag` is for `node.insert` and `node.replace`, `parent_key` for those and `node.move`, and
    `target_msg_id` for `meta.undo` and `meta.redo`. The fields are checked, and `value` is copied,
    when the operation is used.
    """

    _kind = "Operation"

    key: str
    otype: str
    path: str
    value: Any = None
    tag: str | None = None
    parent_key: str | None = None
    target_msg_id: str | None = None

    def __eq__(self, other: object) -> Any:
        return same_fields(Operation, self, other)


@dataclass
class CRDTMessage(Record):
    """Operations that are stored, sent and undone together.

    `lamport_time` orders messages. `timestamp` is in milliseconds since the Unix epoch.
    """

    _kind = "Message"

    id: str
    session_id: str
    clock: VectorClock
    lamport_time: int
    timestamp: float
    ops: list[Operation]

    @classmethod
    def _from_core(cls, fields: Any) -> "CRDTMessage":
        id, session_id, clock, lamport_time, timestamp, ops = fields
        return cls(id, session_id, clock, lamport_time, timestamp, [Operation(*op) for op in ops])


class _HasDictForm(Protocol):
    def to_dict(self) -> dict[str, Any]: ...


RecordLike = _HasDictForm | Mapping[str, Any]
"""What arguments take: one of this package's dataclasses, vuer's own, or the dict form."""
