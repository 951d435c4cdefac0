"""Hand-made nodes are drawn where `world_matrix` has them, and the root says which way is up."""

import functools
import os
import random
from pathlib import Path

import numpy as np
import pytest
from support import commit, graph_of, insert, put, remove, replace
from support.apps import in_loop
from support.browser import chromium, until
from support.drawing import SQUARE, TRIANGLE, drawing, drawn, write_models
from support.plain_page import PlainPage
from support.remote import remote_of

from scenelog import MalformedError, create_graph
from scenelog.view import to_scene
from scenelog.view._playback.options import Options
from scenelog.view._scene.elements import to_elements
from scenelog.view._scene.graph_mirror import GraphMirror
from scenelog.view._server import serve

TURN, ANGLES = [0, 0.6, 0, 0.8], [0.3, 0.2, 0.9]
MATRIX = [0, 2, 0, 0, -1, 0, 0, 0, 0, 0, 1, 0, 1, 2, 0, 1]
SHEAR = [1, 0, 0, 0, 0.5, 1, 0, 0, 0, 0, 1, 0, 0, 1, 0, 1]


def test_only_what_counts_for_world_matrix_is_sent():
    values = [ANGLES, TURN, MATRIX, [*ANGLES, "ZYX"], [*ANGLES, "no"], [True, 1, 1], [1, 2]]
    values += [2, True, None, "x", np.array(TURN), np.eye(4), np.ones(3, bool)]
    values += [np.reshape(MATRIX, (4, 4)).T, np.c_[ANGLES]] * 4
    names = ["position", "rotation", "quaternion", "scale", "matrix"]
    paths = [*names, *(f"transform.{name}" for name in names), "position.x", "transform"]
    dice = random.Random(1)
    for _ in range(400):
        props = {path: dice.choice(values) for path in dice.sample(paths, 4)}
        if "transform" in props:
            props["transform"] = {dice.choice(names): props["transform"]}
        graph = graph_of(insert("a", tag="Group", **props))
        (element,) = to_elements(graph)
        sent = {name: element[name] for name in names if name in element}
        if element.get("visible") is False:
            with pytest.raises(MalformedError, match='node "a" cannot be read'):
                graph.world_matrix("a")
            continue
        assert not {"rotation", "quaternion"} <= sent.keys()
        assert "matrix" not in sent or len(sent) == 1
        assert graph_of(insert("a", **sent)).world_matrix("a") == graph.world_matrix("a"), props


@pytest.mark.parametrize("arrays", ["lists", "numpy"])
def test_a_pose_by_rows_is_sent_by_columns_and_one_that_cannot_be_read_is_hidden(arrays, capsys):
    pose = np.reshape(MATRIX, (4, 4)).T
    with create_graph(arrays=arrays) as store:
        commit(
            store,
            insert("a", tag="Group", matrix=pose),
            insert("b", "a", position=np.c_[[1, 0, 0]]),
        )
        (element,) = to_elements(store.graph)
        assert (element["matrix"], element["children"][0]["position"]) == (MATRIX, [1, 0, 0])
        assert [row[3] for row in store.graph.world_matrix("b")] == [1, 4, 0, 1]

        commit(store, insert(arrays, tag="Group", matrix=pose.T), insert("c", arrays))
        assert [to_elements(store.graph)[1]["visible"] for _ in range(2)] == [False, False]
        assert capsys.readouterr().err.count(f'matrix of node "{arrays}" cannot be read') == 1
        with pytest.raises(MalformedError, match="transposed"):
            store.graph.world_matrix("c")


def test_children_stay_in_a_carrier_that_a_group_places(store):
    commit(store, insert("grip", tag="Movable", scale=2), insert("a", "grip"))
    commit(store, insert("b", "grip"))
    commit(store, remove("a"), put("grip", "scale", 3))
    mirror, page = GraphMirror(), PlainPage()
    page.apply(mirror.replace(store.graph_at(1)))
    for frame in store.playback(1):
        for event in mirror.update(frame.graph, frame.changed_keys):
            page.apply(event)
        assert drawn(page) == drawing(frame.graph)
    grip = {"tag": "Movable", "key": "grip/self", "children": [{"tag": "Box", "key": "b"}]}
    group = {"tag": "VuerGroup", "key": "grip", "scale": [3, 3, 3], "children": [grip]}
    assert to_elements(store.graph) == [group]


# three.js tells its developer tools of each scene that it makes.
SPY = """window.scenes = []; window.__THREE_DEVTOOLS__ = new EventTarget();
__THREE_DEVTOOLS__.addEventListener("observe", ({detail}) => detail.isScene && scenes.push(detail))
"""
# The world matrix, as last drawn, of each thing that has geometry.
PLACES = """(places => (scenes.forEach(scene => scene.traverse(thing => {
  if (thing.geometry) places.push(thing.matrixWorld.elements)
})), places))([])"""
THINGS = {
    "Box": {"color": "red", "args": [1, 0.3, 0.3]},
    "Image": {"rgb": [[[0, 0, 255]]]},
    "PointCloud": {"vertices": SQUARE.tolist(), "size": 0.2},
    "TriMesh": {"vertices": TRIANGLE.tolist(), "faces": [[0, 1, 2]], "color": "yellow"},
    "Urdf": {"src": "/workspace/arm/arm.urdf"},
    "Glb": {"src": "/workspace/a part.glb"},
    "Stl": {"src": "/workspace/arm/meshes/plate.stl"},
    "Group": {},
    "Movable": {},
}
STEPS = [
    {"rotation": ANGLES},
    {"quaternion": TURN, "rotation": ANGLES},
    {"rotation": [1, 0, 0], "quaternion": TURN, "scale": [1, 2, 1]},
    {"rotation": [*ANGLES, "ZYX"], "scale": [1, 2, 1]},
    {"rotation": ANGLES, "scale": [1, 2, 1]},
    {"matrix": MATRIX, "position": [0, 9, 0]},
    {"matrix": SHEAR},
    {"position": [0, 1, 0]},
]


@pytest.mark.needs("chromium")
@in_loop
async def test_chromium_places_nodes_as_world_matrix_does_from_either_side(path, tmp_path):
    write_models(workspace := tmp_path / "workspace")
    with create_graph(path=path) as store:
        for index, tag in enumerate(THINGS):
            place = [1 + index % 3 * 4, 0, 1 + index // 3 * 4]
            store.edit(insert(f"stand {tag}", tag="Group", position=place))
            store.edit(insert(tag, f"stand {tag}", tag))
        store.edit(insert("in group", "Group"))
        store.edit(insert("in movable", "Movable"))
        for step in STEPS:
            commit(store, *(replace(t, f"stand {t}", t, **p, **step) for t, p in THINGS.items()))
        graphs = [store.graph_at(position) for position in range(len(STEPS) + 1)]

    async def is_placed(position):
        found = np.array(await page.evaluate(f"frames[0].eval(`{PLACES}`)") or [], float)
        wanted = (np.transpose(graphs[position].world_matrix(tag)).ravel() for tag in THINGS)
        found = found.reshape(-1, 16)
        return all(np.isclose(found, each, atol=1e-4).all(axis=1).any() for each in wanted)

    last = len(STEPS)
    options = Options(path, at=1, workspace=workspace)
    async with serve(options, 0) as address, chromium(tmp_path / "profile") as page:
        await page.call("Page.enable")
        await page.call("Page.addScriptToEvaluateOnNewDocument", source=SPY)
        await page.open(address + "?noBrand=true", 480, 400)
        for index, position in enumerate([*range(1, last), *range(last, 0, -1)]):
            if index:
                await page.press("ArrowRight" if index < last else "ArrowLeft")
            await until(functools.partial(is_placed, position))
            if shots := os.environ.get("SCENELOG_SHOTS"):
                (await page.screenshot()).save(Path(shots) / f"placed-{index}.png")


@pytest.mark.parametrize(
    ("up", "asked", "expected"),
    [
        ([0, 0, 1], None, [0, 0, 1]),
        (np.array([0, 0, 9.8]), None, [0, 0, 1]),
        ([0, 0, 1], "y", [0, 1, 0]),
        ([0, 1, 0], "z", [0, 0, 1]),
        ([0, 0, -1], None, [0, 1, 0]),
        ("z", None, [0, 1, 0]),
    ],
)
@in_loop
async def test_the_roots_up_is_the_default(path, up, asked, expected):
    with create_graph(path=path, arrays="numpy") as store:
        commit(store, insert("a"))
        commit(store, put("scene", "up", up))
    async with remote_of(Options(path, up=asked)) as remote:
        for position in (2, 1, 2):
            await remote.ask(seek=position)
            assert remote.page.root["up"] == expected


@in_loop
async def test_an_up_that_comes_while_live_is_taken(path):
    with create_graph(path=path) as store:
        commit(store, insert("a"))
        async with remote_of(Options(path, live=True)) as remote:
            await remote.until(position=1)
            assert remote.page.root["up"] == [0, 1, 0]
            keys = {each["key"] for each in remote.page.root["bgChildren"]}
            commit(store, put("scene", "up", [0, 0, 1]))
            await remote.until(position=2)
            assert remote.page.root["up"] == to_scene(store.graph).up == [0, 0, 1]
            assert keys.isdisjoint(each["key"] for each in remote.page.root["bgChildren"])
        assert to_scene(store.graph, up=[0, 1, 0]).up == [0, 1, 0]
