"""A page of vuer's client as nested dicts, with no thought for speed; and random events for it."""

import copy

from scenelog._recorder import versions

LISTS = ["children", "rawChildren", "bgChildren", "htmlChildren"]
ABSENT = object()
VERSION = versions.nearest(versions.installed(), print)
# What a new page holds. A test in Chromium compares it with the client's own.
START = VERSION.client.start


def key_of(item):
    return item.get("key", ABSENT) if isinstance(item, dict) else ABSENT


def same(a, b):
    return a == b and isinstance(a, bool) == isinstance(b, bool)


def inside(item):
    children = item.get("children") if isinstance(item, dict) else None
    return children if isinstance(children, list) else []


def search(items, key):
    for item in items:
        if same(key_of(item), key):
            return item
        if (found := search(inside(item), key)) is not None:
            return found
    return None


def cut(items, key):
    for index, item in enumerate(items):
        if same(key_of(item), key):
            del items[index]
            return True
    return any(cut(inside(item), key) for item in items)


def sweep(items):
    if items and isinstance(items[0], str):
        return
    items[:] = [item if isinstance(item, dict) else {} for item in items]
    for item in items:
        sweep(inside(item))
    items[:] = [i for i in items if inside(i) or i.get("tag", "").lower() != "group"]


def tidy(item):
    """Without the empty lists of children, which are as good as none."""
    if not isinstance(item, dict):
        return item
    fields = {name: value for name, value in item.items() if (name, value) != ("children", [])}
    return {**fields, "children": [*map(tidy, inside(item))]} if inside(item) else fields


def tidy_page(root):
    return {**root, **{name: [*map(tidy, root[name])] for name in LISTS}}


class PlainPage:
    def __init__(self, client=VERSION.client):
        self.root, self.quirks = copy.deepcopy(client.start), client.quirks

    def shown(self):
        return copy.deepcopy(tidy_page(self.root))

    def find(self, key):
        everything = [item for name in LISTS for item in self.root[name]]
        return self.root if key is ABSENT else search(everything, key)

    def apply(self, event):
        etype, data = event["etype"], copy.deepcopy(event["data"])
        if etype == "SET":
            if "set_clears" in self.quirks:
                self.root = {"tag": self.root["tag"], **{name: [] for name in LISTS}}
            self.root.update({name: value for name, value in data.items() if name != "key"})
        elif etype == "REMOVE" and "remove_takes_first" in self.quirks:
            for key in data["keys"]:
                items = self.root["children"]
                items[:1] = [item for item in items[:1] if same(key_of(item), key)]
        elif etype == "REMOVE" and "remove_searches_tops" in self.quirks:
            for key in data["keys"]:
                for name in LISTS:
                    kept = [item for item in self.root[name] if not same(key_of(item), key)]
                    if len(kept) < len(self.root[name]):
                        self.root[name] = kept
                        break
        elif etype == "REMOVE":
            for key in data["keys"]:
                any(cut(self.root[name], key) for name in LISTS)
            sweep(self.root["children"])
            sweep(self.root["bgChildren"])
        else:
            for node in data["nodes"]:
                self.place(etype, node, data.get("to"))

    def place(self, etype, node, to):
        key, parent, name = key_of(node), self.root, to if to in LISTS else "children"
        if etype == "UPSERT" and "upsert_searches_children" in self.quirks:
            to = to or "children"
        if etype == "ADD" and to and "add_searches_children" in self.quirks:
            parent, name, found = search(self.root["children"], to), "children", None
            if parent is None:
                return
        elif etype == "UPSERT" and to and to not in LISTS and "upsert_needs_list" in self.quirks:
            return
        elif not to:
            found = self.find(key)
        elif to in LISTS:
            found = self.root if key is ABSENT else search(self.root[to], key)
        elif (parent := self.find(to)) is not None:
            found = search([parent], key)
        else:
            return
        if etype != "ADD" and found is not None:
            if isinstance(found, dict):
                found.update(node)
        elif etype != "UPDATE":
            parent[name] = [*(parent[name] if parent is self.root else inside(parent)), node]


class Events:
    """Few keys, so that they repeat, nest in one another, go and come back."""

    KEYS = [*"abcdef", "0", "1", "scene", "$marks", "$input/HAND_MOVE", "$bgChildren", "$1"]
    KEYS += ["$nowhere", "", 1, 2.5, True, None]
    TAGS = ["Box", "Mesh", "group", "group", "Group", "VuerGroup", "Text", "$text", ""]
    NAMES = ["position", "rotation", "color", "material.color", "name", "clock", "deletedAt"]
    NAMES += ["$key", "$keyless", "$properties", "$", "", "text"]
    VALUES = [None, False, 7, 0.5, "red", b"\0\1", [1, 2, 3], [0.25, 0.5, 1.5], {"a": [None]}, []]

    def __init__(self, random):
        self.random, self.counter = random, 0

    def key(self):
        return self.random.choice(self.KEYS[: self.random.choice([3, 8, 99])])

    def some(self, make, most):
        return [make() for _ in range(self.random.randint(0, most))]

    def fields(self):
        choice = self.random.choice
        return dict(self.some(lambda: (choice(self.NAMES), choice(self.VALUES)), 2))

    def child(self, depth):
        return self.random.choice("xy") if self.random.random() < 0.1 else self.node(depth)

    def node(self, depth=2, is_patch=False):
        node, roll = self.fields(), self.random.random
        if roll() < (0.3 if is_patch else 0.95):
            node["tag"] = self.random.choice(self.TAGS)
        if roll() < 0.03:
            # Without a key it may find the root.
            return {name: value for name, value in node.items() if name != "tag"}
        self.counter += 1
        node["key"] = str(self.counter) if roll() < 0.25 else self.key()
        if depth and roll() < 0.5:
            node["children"] = self.some(lambda: self.child(depth - 1), 3)
        elif roll() < 0.05:
            node["children"] = self.random.choice([None, False])
        return node

    def event(self):
        choice = self.random.choice
        etype = choice(["SET", *["ADD", "UPDATE", "UPSERT", "REMOVE"] * 2])
        to = choice([None, None, choice(LISTS), self.key(), self.key()])
        if etype == "SET":
            names = [name for name in LISTS if self.random.random() < 0.6]
            lists = {name: self.some(lambda: self.child(3), 5) for name in names}
            data = {
                "tag": choice(["Scene"] * 9 + ["article"]),
                "key": "k",
                **self.fields(),
                **lists,
            }
        elif etype == "REMOVE":
            data = {"keys": self.some(self.key, 2)}
        elif etype == "UPDATE":
            data = {"nodes": self.some(lambda: self.node(is_patch=True), 3)}
        elif etype == "UPSERT":
            data = {"nodes": self.some(self.node, 3), "to": to}
        else:
            data = {"nodes": self.some(lambda: self.child(2), 3), "to": to}
        return {"etype": etype, "data": data}
