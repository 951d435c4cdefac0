"""What the recorder adds to a page or leaves out: files, skipped elements and logged nodes."""

import os
import random

import pytest
from support import commit, insert, put
from support.apps import StandIn, add, added, box, in_loop, page_of, scene, update, upsert
from support.browser import until
from support.plain_page import LISTS, VERSION, Events, tidy_page

from scenelog import ScenelogWarning, create_graph, record

pytestmark = pytest.mark.filterwarnings("error::scenelog.ScenelogWarning")
OWN = VERSION.file_prefix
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
    arm, text = box("arm", src=f"http://localhost:1{OWN}/arm.urdf"), f"{OWN}/other.png"
    (app.static_root / "other.png").touch()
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


@pytest.mark.parametrize("name", ["key.pem", ".env", "token.json", "settings.xml", "weights.bin"])
@in_loop
async def test_a_scene_that_names_a_file_which_is_no_model_does_not_store_it(path, app, name):
    (app.static_root / name).write_text("secret")
    with pytest.warns(ScenelogWarning, match="is no model"), record(app, path) as recorder:
        await (await app.connect()).send(add(box("echo", src=f"{OWN}/{name}")))
    assert files(recorder.store.graph) == {}


@pytest.mark.parametrize(
    "start",
    ["", "./", "../", "//localhost:1/", "http://127.0.0.1:1/", "https://Tunnel.invalid/"],
)
@in_loop
async def test_any_address_that_leads_to_the_app_names_its_file(path, app, start):
    with record(app, path) as recorder:
        wire = await app.connect(host="tunnel.invalid:443")
        await wire.send(add(box("a", src=f"{start}{OWN[1:]}/hand.stl", label=f"{OWN[1:]}/left")))
    assert files(recorder.store.graph) == {"hand.stl": b"mesh"}


@pytest.mark.filterwarnings("ignore:the recording lacks a file.*another host")
@pytest.mark.parametrize("start", ["https://cdn.invalid", "//cdn.invalid", "file://", "s3://a"])
@in_loop
async def test_an_address_elsewhere_is_not_the_workspaces_file(path, app, start):
    model = URDF.replace("hand.stl", f"https://cdn.invalid{OWN}/hand.stl")
    (app.static_root / "arm.urdf").write_text(model)
    with record(app, path) as recorder:
        sources = [f"{start}{OWN}/hand.stl", f"{OWN}/arm.urdf"]
        await (await app.connect()).send(add(box("a", assets=sources)))
    assert list(files(recorder.store.graph)) == ["arm.urdf"]


@pytest.mark.filterwarnings("ignore:the disk is behind")
@in_loop
async def test_no_file_is_dropped_when_events_are_merged(path, app):
    data = {f"{n}.png": os.urandom(100_000) for n in range(20)}
    with record(app, path, queue_bytes=1) as recorder:
        wire = await app.connect()
        for name in data:
            (app.static_root / name).write_bytes(data[name])
            await wire.send(add(box(name, material={"maps": [f"{OWN}/{name}"]})))
    assert files(recorder.store.graph) == data


@in_loop
async def test_a_missing_file_costs_only_itself(path, app):
    with pytest.warns(ScenelogWarning, match="absent.glb"), record(app, path) as recorder:
        wire = await app.connect()
        await wire.send(add(box("a", src=f"{OWN}/absent.glb")))
        await wire.send(update(box("a", src=f"{OWN}/hand.stl")))
    assert files(recorder.store.graph) == {"hand.stl": b"mesh"}


@pytest.mark.parametrize("options", [{"assets": False}, {"skip": "arm"}])
@in_loop
async def test_files_can_be_left_out(path, app, options):
    with record(app, path, **options) as recorder:
        await (await app.connect()).send(add(box("arm", src=f"{OWN}/arm.urdf")))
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


@pytest.mark.parametrize("key", ["robot", "7", "20240101"])
@pytest.mark.parametrize("first", ["log", "log after connecting", "page", "an earlier run's page"])
@in_loop
async def test_a_logged_node_and_an_element_with_its_key_are_both_kept(path, app, first, key):
    robot = box(key, q=-1, children=[box("tool")])
    draw = scene(box("before"), robot, box("after"))
    if first == "an earlier run's page":
        with record(app, path):
            await (await app.connect()).send(draw)
    with record(app, path) as recorder:
        store = recorder.store
        if first in ("log", "an earlier run's page"):
            store.log(key, {"q": 0})
        wire = await app.connect()
        if first == "page":
            await wire.send(draw)
        recorder.flush()
        if first in ("page", "log after connecting"):
            store.log(key, {"q": 0})
        for n, event in enumerate([draw, update(box(key, q=-2)), scene(), draw], 1):
            await wire.send(event)
            store.log(key, {"q": n})
            recorder.flush()
            assert page_of(store.graph) == wire.page.shown()
    with record(app, path) as recorder:
        await (wire := await app.connect()).send(draw)
        recorder.flush()
        assert page_of(recorder.store.graph) == wire.page.shown()
        assert recorder.store.graph.get_node(key).properties["q"] == 4
        earlier = [-1] if first.endswith("page") else []
        assert list(recorder.store.series(key, "q").values) == [*earlier, 0, 1, 2, 3, 4]


@in_loop
async def test_a_node_that_is_inserted_apart_after_the_page_connects_is_left_alone(path, app):
    with record(app, path) as recorder:
        wire = await app.connect()
        commit(recorder.store, insert("notes", "$nowhere"), put("notes", "text", "mine"))
        await wire.send(scene(box("notes")), scene(box("other")))
    assert recorder.store.graph.get_node("notes").properties == {"text": "mine"}


@pytest.mark.parametrize("logged", [1, 2])
@in_loop
async def test_a_logged_node_separates_though_the_page_wrote_last_or_the_same(path, app, logged):
    with record(app, path) as recorder:
        await (wire := await app.connect()).send(scene(box("robot", q=0)))
        recorder.flush()
        await wire.send(update(box("robot", q=1)))
        await until_stored(recorder.store, "robot", "q", 1)
        recorder.store.log("robot", {"q": logged})
        await wire.send(update(box("robot", q=3)))
        await until_stored(recorder.store, "robot", "q", 3)
        recorder.flush()
        recorder.store.log("robot", {"q": 3})
        recorder.flush()
        await wire.send(update(box("robot", q=4)))
    graph = recorder.store.graph
    assert graph.get_node("robot").properties == {"q": 3}
    assert added(page_of(graph)) == [box("robot", q=4)]


async def until_stored(store, key, name, value):
    """Unlike a flush, this does not make the recorder look for logged nodes."""

    async def is_stored():
        nodes = map(store.graph.get_node, (key, f"$page/{key}"))
        return any(node and node.properties.get(name) == value for node in nodes)

    await until(is_stored)


@pytest.mark.parametrize("restore", [False, True])
@pytest.mark.parametrize("when", ["before the crash", "after it"])
@in_loop
async def test_a_logged_value_outlives_a_crash_with_an_open_page(
    path, tmp_path, app, when, restore
):
    with record(app, tmp_path / "first") as recorder:
        await (wire := await app.connect()).send(scene(box("robot", x=0), box("other")))
        recorder.flush()
        if when == "before the crash":
            recorder.store.log("robot", {"q": 7})
            await wire.send(update(box("robot", x=1)))
            await until_stored(recorder.store, "robot", "x", 1)
        recorder.store.backup(path)
    with record(app, path, restore=restore) as recorder:
        if when == "after it":
            recorder.store.log("robot", {"q": 7})
        await (await app.connect()).send(scene(box("robot", x=2)))
    graph = recorder.store.graph
    assert graph.get_node("robot").properties.get("q") == 7
    assert added(page_of(graph)) == [box("robot", x=2)] and not graph.has_node("$page/other")


@in_loop
async def test_a_long_connection_leaves_the_next_run_little_history_to_search(path, app):
    with record(app, path) as recorder:
        await app.connect()
        recorder.flush()
        for n in range(20_001):
            recorder.store.log("robot", {"q": n}, wait=False)
        recorder.store.flush()
        recorder.flush()
        recorder.flush()
        assert list(recorder.store.series("$recorder", "connection").values) == [1, 1]


@in_loop
async def test_a_logged_number_is_not_reused_for_an_element_without_a_key(path, app):
    mesh = {"tag": "Box", "mesh": bytes(5000)}
    with record(app, path) as recorder:
        await (wire := await app.connect()).send(scene({**mesh, "key": "1234"}))
        recorder.flush()
        recorder.store.log("1234", {"q": 1})
        recorder.flush()
        await wire.send(scene(mesh))
    graph = recorder.store.graph
    assert added(page_of(graph)) == [mesh] and "$keyless" not in graph.get_node("1234").properties
