"""The events that take a viewer from one page to another, and leave alone what is the same."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from ..._native import PAGE_LISTS
from .elements import Element, Event
from .tensors import changed_fields, is_same

# After a `REMOVE`, the viewer sweeps these lists: it drops empty groups, and blanks strings.
_SWEPT = ("children", "bgChildren")


@dataclass
class Item:
    """An element without its children, or a bare string. `name` is unique among siblings."""

    name: str
    element: Any
    children: list["Item"] = field(default_factory=list)

    @property
    def key(self) -> str | None:
        key = self.element.get("key") if isinstance(self.element, dict) else None
        return key if isinstance(key, str) else None

    def nested(self) -> Any:
        if not self.children or not isinstance(self.element, dict):
            return self.element
        return {**self.element, "children": [child.nested() for child in self.children]}


class Tree:
    """A page's four lists, and what a search of them finds."""

    def __init__(self, lists: dict[str, list[Item]]) -> None:
        self.lists = lists
        self.counts: Counter[str] = Counter()
        self._first: dict[str, Item] = {}
        self.index([item for name in PAGE_LISTS for item in lists[name]])

    def index(self, items: list[Item]) -> None:
        """Lets a search find these, and what is in them, after all that it found before."""
        stack = items[::-1]
        while stack:
            item = stack.pop()
            if (key := item.key) is not None:
                self.counts[key] += 1
                self._first.setdefault(key, item)
            stack.extend(reversed(item.children))

    def finds(self, item: Item) -> bool:
        return item.key is not None and self._first[item.key] is item

    def address(self, item: Item) -> str | None:
        """What an `ADD` must name to append to `item`, if anything can."""
        # As a target, an empty key or the name of a list means that list.
        return item.key if self.finds(item) and item.key and item.key not in PAGE_LISTS else None

    def patch(self, item: Item, new: Any) -> Element | None:
        """What an `UPDATE` needs to make `item` into `new`. None if none can."""
        old = item.element
        if old is new:
            return {}
        if not isinstance(old, dict) or not isinstance(new, dict):
            return {} if is_same(old, new) else None
        fields = changed_fields(old, new)
        # An `UPDATE` takes no field away, and finds only the first element with a key.
        if old.keys() - new.keys() or "key" in fields or (fields and not self.finds(item)):
            return None
        return None if "children" in fields else fields and {"key": item.key, **fields}


@dataclass
class _Plan:
    """The changes to send, in this order."""

    patches: list[Element] = field(default_factory=list)
    removals: list[str] = field(default_factory=list)
    placements: list[Event] = field(default_factory=list)
    # Whether the sweep after a `REMOVE` could harm what is to stay.
    sweep_may_harm: bool = False

    def extend(self, other: "_Plan") -> None:
        self.patches += other.patches
        self.removals += other.removals
        self.placements += other.placements
        self.sweep_may_harm |= other.sweep_may_harm


def edits(old: Tree, new: Tree) -> list[Event]:
    plan = _Planner(old, new, may_remove=True).plan()
    if plan.removals and plan.sweep_may_harm:
        plan = _Planner(old, new, may_remove=False).plan()
    events = [update(plan.patches)] if plan.patches else []
    if plan.removals:
        events.append({"etype": "REMOVE", "data": {"keys": plan.removals}})
    return events + plan.placements


@dataclass
class _Planner:
    old: Tree
    new: Tree
    may_remove: bool

    def plan(self) -> _Plan:
        whole = _Plan()
        for name in PAGE_LISTS:
            items = self.new.lists[name]
            plan = self._edit_list(self.old.lists[name], items, name)
            if plan is None:
                plan = _Plan(placements=[{"etype": "SET", "data": {name: _nested(items)}}])
            plan.sweep_may_harm &= name in _SWEPT
            whole.extend(plan)
        return whole

    def _edit_list(self, old: list[Item], new: list[Item], to: str | None) -> _Plan | None:
        """Keeps the start of `new`, and appends the rest. None if it must be sent whole."""
        plan, kept, start = _Plan(), set(), 0
        places = {item.name: index for index, item in enumerate(old)}
        for item in new:
            index = places.get(item.name, -1)
            if index < start or (inner := self._edit_item(old[index], item)) is None:
                break
            plan.extend(inner)
            kept.add(index)
            start = index + 1
        if old and not kept:
            return None
        for index, item in enumerate(old):
            if index not in kept:
                if not self.may_remove or item.key is None or self.old.counts[item.key] > 1:
                    return None
                plan.removals.append(item.key)
        if added := new[len(kept) :]:
            if to is None:
                return None
            plan.placements.append(add(added, to))
        # The sweep blanks strings, but passes over a list that begins with one.
        if kept and isinstance(new[0].element, str):
            plan.sweep_may_harm = False
        elif any(not isinstance(item.element, dict) for item in new[: len(kept)]):
            plan.sweep_may_harm = True
        return plan

    def _edit_item(self, old: Item, new: Item) -> _Plan | None:
        """None if the element must be sent again."""
        patch = self.old.patch(old, new.element)
        if patch is None:
            return None
        plan: _Plan | None = _Plan()
        keeps_a_child = False
        if old.children or new.children:
            key = old.key if self.old.finds(old) and self.new.finds(new) else None
            to = None if key is None else self.old.address(old)
            plan = self._edit_list(old.children, new.children, to)
            keeps_a_child = plan is not None and bool(old.children)
            if plan is None and key is not None:
                plan = _Plan(placements=[update([{"key": key, "children": _nested(new.children)}])])
        if plan is not None:
            plan.patches += [patch] if patch else []
            tag = new.element.get("tag") if isinstance(new.element, dict) else None
            plan.sweep_may_harm |= not keeps_a_child and str(tag).lower() == "group"
        return plan


def add(items: list[Item], to: str) -> Event:
    return {"etype": "ADD", "data": {"nodes": _nested(items), "to": to}}


def update(nodes: list[Element]) -> Event:
    return {"etype": "UPDATE", "data": {"nodes": nodes}}


def _nested(items: list[Item]) -> list[Any]:
    return [item.nested() for item in items]
