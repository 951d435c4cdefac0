"""A dataclass is stored as `dataclasses.asdict` gives it."""

import gc
import weakref
from dataclasses import KW_ONLY, InitVar, asdict, dataclass, field, make_dataclass
from typing import ClassVar

import pytest
from support import commit, put

import scenelog


def stored(store, value):
    return commit(store, put("scene", "x", value)).ops[0].value


@dataclass
class Joint:
    angle: float
    LIMIT: ClassVar[int] = 3
    UNSET: ClassVar[int]
    QUOTED: "ClassVar[object]" = object()


@dataclass
class Scaled(Joint):
    factor: InitVar[float]
    offset: InitVar[float] = 0.0
    _: KW_ONLY
    scaled: float = field(init=False, repr=False)

    def __post_init__(self, factor, offset):
        self.scaled, self.no_field = self.angle * factor + offset, 1


@dataclass(frozen=True, slots=True)
class Arm:
    joints: list[Joint]


@dataclass
class Output(dict):
    loss: float


@pytest.mark.parametrize(
    "value", [Joint(0.5), Scaled(0.5, 4), Arm([Joint(1), Scaled(1, 2, 3)]), Output(0.25)]
)
def test_only_the_fields_are_stored(store, value):
    for _ in range(2):
        assert repr(stored(store, value)) == repr(asdict(value))


@pytest.mark.parametrize("value", [Joint, make_dataclass("Defaults", [("a", int, 1)])])
def test_the_class_itself_is_refused(store, value):
    with pytest.raises(scenelog.MalformedError, match="value: a value of type type cannot"):
        stored(store, value)


def test_a_dict_that_answers_to_any_attribute_is_a_dict(store):
    class Attributes(dict):
        __getattr__ = dict.get

    assert stored(store, Attributes(a=1)) == {"a": 1}


def test_a_proxy_stands_for_its_dataclass(store):
    joint = Joint(0.5)
    assert stored(store, weakref.proxy(joint)) == {"angle": 0.5}


def test_classes_that_come_and_go_keep_their_own_fields(store):
    for n in range(600):
        assert stored(store, make_dataclass("Passing", [f"f{n}"])(n)) == {f"f{n}": n}
        gc.collect(0)
