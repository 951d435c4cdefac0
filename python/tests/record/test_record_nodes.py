"""What the recorder adds to a page or leaves out: files, skipped elements and logged nodes."""

import os
import random

import pytest
from support import commit, insert, put
from support.apps import StandIn, add, added, box, in_loop, page_of, scene, update, upsert
from support.plain_page import LISTS, Events, tidy_page

from scenelog import ScenelogWarning, create_graph, record

pytestmark = pytest.mark.filterwarnings("error::scenelog.ScenelogWarning")
URDF = (
    '<robot><link><visual><geometry><mesh filename="hand.stl"/></geometry></visual></link></robot>'
)


@pytest.fixture
def app(tmp_path):
    app = StandIn()
    app.static_root = tmp_path / "workspace"
    app.static_root.mkdir()
    for name, text in {"arm.urdf": URDF, "hand.stl": "mesh", "key.pem": "secret"}.items():
        (app.static_root / name).write_text(text)
    return app


def files(graph):
    nodes = {key: node for key, node in graph.nodes.items() if key.startswith("$file/")}
    return {key.removeprefix("$file/"): node.properties["data"] for key, node in nodes.items()}


@in_loop
async def test_the_files_that_a_scene_names_are_stored_once_and_no_others(path, app):
    arm, text = box("arm", src="http://localhost:1/static/arm.urdf"), "/static/key.pem"
    for mesh in (b"mesh", b"mesh", b"another"):
        (app.static_root / "hand.stl").write_bytes(mesh)
        with record(app, path, restore=True) as recorder:
            wire = await app.connect()
            await wire.receive({"etype": "CLICK", "value": {"src": text}})
            await wire.send(upsert(arm, box("label", children=[text])))
            recorder.flush()
            assert files(recorder.store.graph) == {"arm.urdf": URDF.encode(), "hand.stl": mesh}
            assert page_of(recorder.store.graph) == wire.page.shown()
    with create_graph(path=path, read_only=True) as store:
        assert sum(entry.description == "file" for entry in store.history()) == 3


@pytest.mark.filterwarnings("ignore:the disk is behind")
@in_loop
async def test_no_file_is_dropped_when_events_are_merged(path, app):
    data = {f"{n}.png": os.urandom(100_000) for n in range(20)}
    with record(app, path, queue_bytes=1) as recorder:
        wire = await app.connect()
        for name in data:
            (app.static_root / name).write_bytes(data[name])
            await wire.send(add(box(name, material={"maps": [f"/static/{name}"]})))
    assert files(recorder.store.graph) == data


@in_loop
async def test_a_missing_file_costs_only_itself(path, app):
    with pytest.warns(ScenelogWarning, match="absent.glb"), record(app, path) as recorder:
        wire = await app.connect()
        await wire.send(add(box("a", src="/static/absent.glb")))
        await wire.send(update(box("a", src="/static/hand.stl")))
    assert files(recorder.store.graph) == {"hand.stl": b"mesh"}


@pytest.mark.parametrize("options", [{"assets": False}, {"skip": "arm"}])
@in_loop
async def test_files_can_be_left_out(path, app, options):
    with record(app, path, **options) as recorder:
        await (await app.connect()).send(add(box("arm", src="/static/arm.urdf")))
    assert files(recorder.store.graph) == {}


@in_loop
async def test_skip_leaves_out_elements_by_key_or_tag_and_input_by_node(path, app):
    skip = ["Image*", "*-cam-*-raw", "$input/GAME*"]
    image = {"tag": "ImageBackground", "key": "7", "src": b"0"}
    kept = [box("cam-raw"), box("-cam-raw"), box("an Image")]
    with record(app, path, skip=skip) as recorder:
        wire = await app.connect()
        await wire.send(scene(image, box("left-cam-0-raw", children=[box("inner")]), *kept))
        await wire.receive({"etype": "CLICK"})
        recorder.flush()
        position = recorder.store.position
        await wire.send(upsert({**image, "src": b"1"}), add(box("more"), to="inner"))
        await wire.receive({"etype": "GAMEPADS"})
        recorder.flush()
        assert recorder.store.position == position
    graph = recorder.store.graph
    assert added(page_of(graph)) == kept and graph.has_node("$input/CLICK")
    with pytest.raises(TypeError, match="skip"):
        record(app, path, skip=[1])


def without(items, names):
    kept = [
        i
        for i in items
        if not isinstance(i, dict) or {i.get("key"), i.get("tag")}.isdisjoint(names)
    ]
    return [
        {**item, "children": without(item["children"], names)}
        if isinstance(item, dict) and isinstance(item.get("children"), list)
        else item
        for item in kept
    ]


@pytest.mark.parametrize("seed", range(6))
@in_loop
async def test_random_events_keep_the_page_right_and_the_logged_series_whole(path, app, seed):
    dice, skip = random.Random(seed), ["b", "Text"]
    events, logged = Events(dice), {key: [] for key in "acde"}

    def log(store):
        key, number = dice.choice(list(logged)), sum(map(len, logged.values()))
        store.log(key, {"q": number})
        logged[key].append(number)

    for restore in (False, True, False):
        with record(app, path, skip=skip, restore=restore) as recorder:
            wire = await app.connect()
            await wire.receive({"etype": "INIT"})
            for _ in range(25):
                await wire.send(*(events.event() for _ in range(4)))
                recorder.flush()
                if dice.random() < 0.1:
                    log(recorder.store)
                    recorder.flush()
                page = wire.page.shown()
                page = tidy_page({**page, **{name: without(page[name], skip) for name in LISTS}})
                assert page_of(recorder.store.graph) == page
    with create_graph(path=path, read_only=True) as store:
        for key, numbers in logged.items():
            assert not numbers or list(store.series(key, "q").values) == numbers
            assert not numbers or store.graph.get_node(key).properties["q"] == numbers[-1]


@pytest.mark.parametrize("first", ["log", "log after connecting", "page", "an earlier run's page"])
@in_loop
async def test_a_logged_node_and_an_element_with_its_key_are_both_kept(path, app, first):
    robot = box("robot", q=-1, children=[box("tool")])
    draw = scene(box("before"), robot, box("after"))
    if first == "an earlier run's page":
        with record(app, path):
            await (await app.connect()).send(draw)
    with record(app, path) as recorder:
        store = recorder.store
        if first in ("log", "an earlier run's page"):
            store.log("robot", {"q": 0})
        wire = await app.connect()
        if first == "page":
            await wire.send(draw)
        recorder.flush()
        if first in ("page", "log after connecting"):
            store.log("robot", {"q": 0})
        for n, event in enumerate([draw, update(box("robot", q=-2)), scene(), draw], 1):
            await wire.send(event)
            store.log("robot", {"q": n})
            recorder.flush()
            assert page_of(store.graph) == wire.page.shown()
    with record(app, path) as recorder:
        await (wire := await app.connect()).send(draw)
        recorder.flush()
        assert page_of(recorder.store.graph) == wire.page.shown()
        assert recorder.store.graph.get_node("robot").properties["q"] == 4
        earlier = [-1] if first.endswith("page") else []
        assert list(recorder.store.series("robot", "q").values) == [*earlier, 0, 1, 2, 3, 4]


@in_loop
async def test_a_node_that_is_inserted_apart_after_the_page_connects_is_left_alone(path, app):
    with record(app, path) as recorder:
        wire = await app.connect()
        commit(recorder.store, insert("notes", "$nowhere"), put("notes", "text", "mine"))
        await wire.send(scene(box("notes")), scene(box("other")))
    assert recorder.store.graph.get_node("notes").properties == {"text": "mine"}
