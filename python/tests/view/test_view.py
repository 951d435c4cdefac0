"""The viewer: the scene that it builds, the events that it sends, and what Chromium draws."""

import asyncio
import contextlib
import functools
import math
import random
import signal
import sys

import aiohttp
import msgpack
import pytest
import vuer.schemas
from support import commit, insert, message, move, put, remove, replace, run_python, start_python
from support.browser import chromium, until
from support.drawing import centres, drawing, drawn, serialized
from support.plain_page import PlainPage

from scenelog import Operation, create_graph
from scenelog.view import to_scene
from scenelog.view._playback.options import Options
from scenelog.view._playback.pace import Pace
from scenelog.view._scene.camera import bounds, extent
from scenelog.view._scene.elements import to_elements
from scenelog.view._scene.graph_mirror import GraphMirror
from scenelog.view._server import serve


def test_children_nest_and_the_rest_is_left_out(store):
    commit(
        store,
        insert("arm", tag="Group", position=[0, 1, 0]),
        insert("joint", "arm", "Sphere", args=[0.1], scale=2),
        insert("hand", "joint"),
        insert("gone", "arm"),
        insert("under-gone", "gone"),
        remove("gone"),
        insert("stray", "nowhere"),
    )
    scene = to_scene(store.graph, up=[0, 0, 1])
    assert isinstance(scene, vuer.schemas.Scene) and scene.up == [0, 0, 1]
    inside = [{"tag": "Sphere", "key": "joint/self", "args": [0.1]}, {"tag": "Box", "key": "hand"}]
    joint = {"tag": "VuerGroup", "key": "joint", "scale": [2, 2, 2], "children": inside}
    arm = {"tag": "VuerGroup", "key": "arm", "position": [0, 1, 0], "children": [joint]}
    assert serialized(scene)["children"] == [arm]


def test_paths_become_the_viewers_properties(store):
    properties = {
        "material.opacity": 0.5,
        "material": {"opacity": 1, "transparent": True},
        "transform.position": [1, 2, 3],
        "transform": {"rotation": [0, 0, 1]},
        "color": "red",
        "children": "not these",
    }
    commit(store, Operation("a", "node.insert", "", properties, "Box"))
    graph = store.graph
    material = {"color": "red", "opacity": 0.5, "transparent": True}
    placement = {"position": [1, 2, 3], "rotation": [0, 0, 1]}
    assert to_elements(graph) == [{"tag": "Box", "key": "a", "material": material, **placement}]
    assert graph.get_node("a").properties == properties


def test_a_mesh_gets_a_shape_and_what_would_break_the_viewer_is_left_out(store):
    odd = {"id": 7, "parent": "table", "position": "up", "args": 3, "material": "wood"}
    commit(
        store,
        insert("bare", tag="Mesh", position=[1, 2, 3], label="x"),
        insert("named", tag="Mesh", geometry="box", color="red"),
        Operation("odd", "node.insert", "", {**odd, "rotation": [0, math.nan, 0]}, "Box"),
    )
    assert to_elements(store.graph) == [
        {"tag": "Sphere", "key": "bare", "position": [1, 2, 3], "args": [0.05, 8, 6]},
        {"tag": "Box", "key": "named", "material": {"color": "red"}},
        {"tag": "Box", "key": "odd", "visible": False},
    ]


def test_keys_that_the_viewer_has_taken_are_renamed(store):
    commit(store, insert("root"), insert("root/node"), insert("bgChildren"))
    keys = [element["key"] for element in to_elements(store.graph)]
    assert keys == ["root/node'", "root/node", "bgChildren/node"]


def test_a_cycle_is_walked_once(store):
    commit(store, insert("a", tag="Group"))
    graph = store.graph
    graph.get_node("a").children += ["scene", "a"]
    assert to_elements(graph) == [{"tag": "VuerGroup", "key": "a", "children": []}]


def test_the_camera_finds_nested_nodes(store):
    quarter = math.pi / 2
    commit(
        store,
        insert("a", None, "Group", position=[1, 0, 0], rotation=[quarter, 0, quarter], scale=2),
        insert("b", "a", "Group", quaternion=[0, 0, math.sqrt(0.5), math.sqrt(0.5)]),
        insert("c", "b", "Group", position=[0, -1, 0]),
        insert("odd", None, "Box", position=[math.nan, "x"], rotation=[math.inf] * 3),
    )
    assert bounds(extent(store.graph, "c"))[0] == pytest.approx([1, 0, 2])
    assert math.isfinite(bounds(extent(store.graph))[1])


def updates(mirror, store):
    """The one event for each entry after the first."""
    return [
        event for (event,) in (mirror.update(f.graph, f.changed_keys) for f in store.playback(1))
    ]


def test_only_new_values_go_as_an_upsert(store):
    commit(store, insert("a", position=[0, 0, 0], label="x"), insert("stray", "nowhere"))
    mirror = GraphMirror()
    mirror.replace(store.graph)
    commit(store, put("a", "position", [1, 0, 0]), put("stray", "x", 1))
    commit(store, put("a", "scale", [2, 2, 2]))
    store.undo()
    commit(store, remove("a"))
    moved, scaled, undone, removed = updates(mirror, store)
    node = {"tag": "Box", "key": "a"}
    assert moved == {"etype": "UPSERT", "data": {"nodes": [{**node, "position": [1, 0, 0]}]}}
    assert scaled == {"etype": "UPSERT", "data": {"nodes": [{**node, "scale": [2, 2, 2]}]}}
    assert undone["etype"] == "SET"
    assert undone["data"]["children"] == [{**node, "position": [1, 0, 0], "label": "x"}]
    assert removed == {"etype": "REMOVE", "data": {"keys": ["a"]}}


@pytest.mark.parametrize(
    ("ops", "expected", "etypes"),
    [
        ([move("cup", "hand")], "hand(cup(cup/self lid)) jug", "REMOVE ADD SET"),
        ([move("jug", index=0)], "jug hand cup(cup/self lid)", "SET SET"),
        ([move("stray", "hand")], "hand(stray) cup(cup/self lid) jug", "ADD REMOVE"),
        ([move("jug", "stray")], "hand cup(cup/self lid)", "REMOVE ADD"),
        ([replace("jug", tag="Cone", scale=2)], "hand cup(cup/self lid) jug", "SET SET"),
        ([replace("jug", tag="Box")], "hand cup(cup/self lid) jug", "SET UPSERT"),
        ([replace("cup", tag="Group")], "hand cup(lid) jug", "SET SET"),
        (
            [remove("cup"), replace("cup", "hand", "Box")],
            "hand(cup(cup/self lid)) jug",
            "REMOVE ADD REMOVE SET",
        ),
        (
            [remove("scene"), replace("scene", tag="Scene")],
            "hand cup(cup/self lid) jug",
            "SET SET SET SET",
        ),
    ],
)
def test_moves_and_replaces_reach_the_page_and_so_does_their_undo(store, ops, expected, etypes):
    def outline(elements):
        inner = ((each["key"], outline(each.get("children", []))) for each in elements)
        return " ".join(f"{key}({inside})" if inside else key for key, inside in inner)

    hand, jug = insert("hand", tag="Group"), insert("jug", scale=2)
    commit(store, hand, insert("cup"), insert("lid", "cup"), jug, insert("stray", "nowhere"))
    mirror, page, sent = GraphMirror(), PlainPage(), []
    page.apply(mirror.replace(store.graph))
    first = drawn(page)
    for op in ops:
        commit(store, op)
    assert outline(drawing(store.graph)) == expected
    for _ in ops:
        store.undo()
    for frame in store.playback(1):
        for event in mirror.update(frame.graph, frame.changed_keys):
            page.apply(event)
            sent.append(event["etype"])
        assert drawn(page) == drawing(frame.graph)
    assert " ".join(sent) == etypes and drawn(page) == first


@pytest.mark.parametrize("seed", range(8))
def test_the_page_keeps_up_with_any_edits_and_seeks(store, seed):
    dice, keys = random.Random(seed), [*"abcdefgh", "a/self", "root"]

    def any_op():
        key, parent = dice.choice(keys), dice.choice([*keys, *["scene"] * 5])
        tag = dice.choice(["Group", "Group", "Box"])
        value = put(dice.choice([key, key, "scene"]), "position", [dice.randrange(3), 0, 0])
        ops = [insert(key, parent, tag), move(key, parent), replace(key, parent, tag), value]
        return dice.choice([*ops, ops[0], remove(key)])

    store.append_batch(message(n, any_op(), any_op()) for n in range(1, 150))
    mirror, page, position = GraphMirror(), PlainPage(), 0
    page.apply(mirror.replace(store.graph_at(0)))
    for _ in range(200):
        before, position = position, (position + dice.choice([1, 1, 1, 3, -1, 40])) % 150
        graph = store.graph_at(position)
        for event in mirror.update(graph, [c.key for c in store.diff(before, position)]):
            page.apply(event)
        assert drawn(page) == drawing(graph)


def test_a_new_node_costs_no_other(store):
    commit(store, *(insert(str(n)) for n in range(100)))
    mirror = GraphMirror()
    mirror.replace(store.graph)
    commit(store, insert("new"), remove("7"))
    (frame,) = store.playback(1)
    assert mirror.update(frame.graph, frame.changed_keys) == [
        {"etype": "REMOVE", "data": {"keys": ["7"]}},
        {"etype": "ADD", "data": {"nodes": [{"tag": "Box", "key": "new"}], "to": "children"}},
    ]
    assert set(frame.graph.nodes._objects) == {"scene", "7", "new"}


def test_an_element_with_state_gets_a_new_key_when_it_loses_a_property(store):
    commit(store, insert("hand", tag="Group"), insert("grip", "hand", "Movable", scale=2, size=1))
    mirror = GraphMirror()
    mirror.replace(store.graph)
    commit(store, replace("grip", "hand", "Movable", size=1), insert("grip/1", "nowhere"))
    commit(store, put("grip", "size", 2))
    dropped, resized = (event["data"] for event in updates(mirror, store))
    grip = {"tag": "Movable", "key": "grip/1'"}
    assert dropped["children"][0]["children"] == [{**grip, "size": 1}]
    assert resized["nodes"] == [{**grip, "size": 2}]


@contextlib.contextmanager
def viewer(path, *options):
    with start_python("-m", "scenelog.view", path, "--port", 0, *options) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:"), process.stderr.read()
            yield address
            if sys.platform != "win32":
                process.send_signal(signal.SIGINT)
                assert "Traceback" not in process.communicate(timeout=60)[1]
                assert process.returncode == 0
        finally:
            process.kill()


async def counts(address, until_count):
    """The values of the box's `count` that a viewer is sent."""
    async with aiohttp.ClientSession() as http, http.ws_connect(address) as socket:
        await socket.send_bytes(msgpack.packb({"etype": "INIT"}))
        seen = []
        while until_count not in seen:
            data = msgpack.unpackb(await socket.receive_bytes(timeout=60))["data"]
            nodes = data.get("children", data.get("nodes", []))
            seen += [node["count"] for node in nodes if node["key"] == "box"]
        return seen


@pytest.mark.parametrize(
    ("options", "first", "last"),
    [
        ([], 500, 500),
        (["--at", 7], 7, 7),
        (["--at-time", "1970-01-01T00:00:09.500Z"], 9, 9),
        (["--at-time", "0:11.5"], 12, 12),
        (["--at-time", 1e9], 500, 500),
        (["--play", "--at", 2, "--speed", 2000, "--follow", "box"], 2, 500),
    ],
)
def test_the_server_sends_the_chosen_part_of_history(path, options, first, last):
    with create_graph(path=path) as store:
        store.append_batch(message(n, insert("box", count=n)) for n in range(1, 501))
    with viewer(path, *options) as address:
        seen = asyncio.run(counts(address, last))
    assert seen[0] == first and seen == sorted(seen)


def test_the_server_answers_only_its_own_page(path):
    async def statuses(address):
        own = {"Origin": address.rstrip("/")}
        headers = [{}, own, {"Origin": "http://other.invalid"}, {"Host": "other.invalid"}]
        ports = ("x", "", "99999", "-1", "80:80", "8" * 5000, "80@other.invalid")
        headers += [{"Host": f"127.0.0.1:{port}"} for port in ports]
        async with aiohttp.ClientSession() as http:
            return [(await http.head(address, headers=each)).status for each in headers]

    create_graph(path=path).close()
    with viewer(path) as address:
        assert asyncio.run(statuses(address)) == [200, 200, *[403] * 9]
        taken = run_python("-m", "scenelog.view", path, "--port", address.rstrip("/").split(":")[2])
        assert taken.returncode == 1 and "--port" in taken.stderr


@pytest.mark.parametrize(
    ("options", "status", "complaint"),
    [
        (["--at", 2], 1, "past the end"),
        (["--at-time", 12000], 1, "before the recording, which runs from 2025-10-"),
        (["--follow", "ghost"], 1, "no node 'ghost'"),
        (["--play", "--speed", "nan"], 2, "above 0"),
    ],
)
def test_a_wrong_call_is_explained(path, options, status, complaint):
    with create_graph(path=path) as store:
        store.append(message(1, timestamp=1.76e12))
    result = run_python("-m", "scenelog.view", path, *options)
    assert result.returncode == status and complaint in result.stderr


def test_only_live_waits_for_a_store_that_is_missing(path):
    async def start_writer(address):
        watching = asyncio.create_task(counts(address, 1))
        await asyncio.sleep(0.1)
        with create_graph(path=path) as store:
            store.append(message(1, insert("box", count=1)))
        return await watching

    assert "no store" in run_python("-m", "scenelog.view", path).stderr
    with viewer(path, "--live", "--follow", "box") as address:
        assert asyncio.run(start_writer(address)) == [1]


@pytest.mark.needs("chromium")
def test_chromium_draws_the_history(path, tmp_path, monkeypatch):
    with create_graph("me", path=path) as store:
        commit(
            store,
            insert("root", color="#ff00ff", materialType="basic", position=[0, 1, 0]),
            insert("yellow", "root", color="#ffff00", materialType="basic"),
            put("yellow", "transform.position", [2, 0, 0]),
        )
        commit(store, put("yellow", "transform.position", [-2, 0, 0]))
        commit(store, put("yellow", "visible", False))
        store.undo()
        commit(store, remove("yellow"))

    # Nested in a shape, moved, hidden, back once the undo deletes that property, removed.
    watch_yellow(path, tmp_path, monkeypatch, ["right", "left", None, "left", None])


@pytest.mark.needs("chromium")
def test_chromium_draws_moves_and_replaces(path, tmp_path, monkeypatch):
    yellow = {"color": "#ffff00", "materialType": "basic"}
    clear = {"material": {"visible": False}}
    steps = [
        (move("yellow", "left"), "left"),
        (replace("yellow", "left", "Box", position=[4, 0, 0], **yellow), "right"),
        (replace("yellow", "left", "Box", **yellow), "left"),
        (replace("yellow", "left", "Box", **yellow, **clear), None),
        (replace("yellow", "left", "Box", **yellow), "left"),
        (replace("yellow", "left", "Group", **yellow), None),
        (replace("yellow", "left", "Sphere", args=[0.5], **yellow), "left"),
        (remove("yellow"), None),
        (replace("yellow", "right", "Box", **yellow), "right"),
        (replace("right", tag="Group", position=[-2, 0, 0]), "left"),
        (replace("right", tag="Movable", position=[4, 0, 0]), "right"),
        (put("yellow", "position", [-6, 0, 0]), "left"),
        (put("yellow", "position", [-2, 0, 0]), "right"),
        (replace("right", tag="Movable"), "left"),
    ]
    with create_graph("me", path=path) as store:
        commit(
            store,
            insert("pink", color="#ff00ff", materialType="basic", position=[0, 1, 0]),
            insert("left", tag="Group", position=[-2, 1, 0]),
            insert("right", tag="Group", position=[2, 1, 0]),
            insert("yellow", "right", **yellow),
        )
        for op, _ in steps:
            commit(store, op)
    watch_yellow(path, tmp_path, monkeypatch, ["right", *(side for _, side in steps)])


def watch_yellow(path, tmp_path, monkeypatch, sides):
    """Plays from entry 1. Before each step, waits until yellow is on that side of pink."""
    allowed = []

    def step_by_step(pace, time, next_time):
        return allowed.pop() and next_time if allowed else time

    async def watch():
        async def yellow_is(side):
            pink, yellow = centres(await page.screenshot())
            return pink and side == (yellow and ("right" if yellow > pink else "left"))

        options = Options(path, at=1, play=True)
        async with serve(options, 0) as address, chromium(tmp_path / "profile") as page:
            await page.open(address + "?hideUI=true&noBrand=true")
            for side in sides:
                await until(functools.partial(yellow_is, side))
                allowed.append(True)

    monkeypatch.setattr(Pace, "advance", step_by_step)
    asyncio.run(watch())
