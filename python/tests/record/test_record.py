"""The recorder: connections, input, marks, the layout of a page, and what it cannot read."""

import asyncio
import re
import time
import warnings

import msgpack
import pytest
from support import ROOT, commit, insert, move, run_python
from support.apps import (
    StandIn,
    add,
    added,
    box,
    connected,
    in_loop,
    labels,
    page_of,
    remove,
    scene,
    serialized,
    served,
    stored,
    update,
)
from support.browser import until
from support.plain_page import START, tidy
from vuer import Vuer
from vuer.events import NOOP, Add
from vuer.schemas import Box, DefaultScene, Sphere, div

import scenelog
from scenelog import Retention, ScenelogWarning, create_graph, record

pytestmark = pytest.mark.filterwarnings("error::scenelog.ScenelogWarning")


@pytest.fixture
def app():
    return StandIn()


def last_ops(recorder):
    recorder.flush()
    (entry,) = recorder.store.history(recorder.store.position - 1)
    return [(op.otype, op.key, op.path) for op in entry.msg.ops]


def boxes_and_marks(store):
    """The last operation of each entry after the connection's own. `INIT` may come at any time."""
    return [entry.msg.ops[-1] for entry in store.history(2) if entry.description != "INIT"]


async def has_mark(recorder, label):
    recorder.flush()
    return label in labels(recorder.store)


@pytest.mark.parametrize("is_early", [True, False])
@in_loop
async def test_a_vuer_app_is_recorded_in_both_directions(path, is_early):
    app, heard, began = Vuer(), [], time.time() * 1000
    recorder = record(app, path) if is_early else None

    @app.add_handler("HAND_MOVE")
    async def on_hand(event, session):
        heard.append(event.value)

    @app.spawn
    async def main(session):
        session.set @ DefaultScene(div("hello", key="label"), Box(key="cup"))
        session.upsert @ Box(key="cup", position=[0.5, 1, 2])
        heard.append((await session.grab_render(ttl=60)).value)
        session.remove @ "cup"
        await asyncio.Event().wait()

    with recorder or record(app, path) as recorder:
        async with served(app) as address:
            async with connected(address) as client:
                # A request goes round vuer's queue.
                (request,) = [e for e in [await client.take() for _ in range(3)] if "rtype" in e]
                await client.send("HAND_MOVE", key="hands", value={"left": b"\1\2"})
                await client.send(request["rtype"], value={"frame": b"png"})
                await client.take()
            await until(lambda: has_mark(recorder, "connection 1 ends"))
        store = recorder.store
        assert heard == [{"left": b"\1\2"}, {"frame": b"png"}]
        assert page_of(store.graph) == client.page.shown()
        hand = store.graph.get_node("$input/HAND_MOVE")
        assert [hand.properties[name] for name in ("key", "value")] == ["hands", heard[0]]
        assert store.graph.get_node("$input/GRAB_RENDER_RESPONSE").properties["value"] == heard[1]
        entries = list(store.history())
        told = [entry.description for entry in entries if entry.description]
        # An older vuer starts the handler without waiting for `INIT`.
        assert told.remove("INIT") or told == [
            *("connection 1", "SET", "UPSERT"),
            *("HAND_MOVE", "GRAB_RENDER_RESPONSE", "REMOVE", "no connection"),
        ]
        own = [entry.msg for entry in entries if not entry.msg.ops[0].key.startswith("$input")]
        stamps = [began, *(message.timestamp for message in own), time.time() * 1000]
        assert stamps == sorted(stamps) and store.info().unacknowledged == 0
    assert app.downlink.__self__ is app


@in_loop
async def test_marks_keep_their_order_among_events_that_vuer_has_yet_to_send(path):
    app = Vuer()

    @app.spawn
    async def main(session):
        for n in range(3):
            recorder.mark(f"before {n}")
            session.add @ Box(key=f"box {n}")
            recorder.mark(f"after {n}")
        await asyncio.Event().wait()

    with record(app, path) as recorder:
        async with served(app) as address, connected(address) as client:
            await client.take(3)
        recorder.flush()
        ops = boxes_and_marks(recorder.store)[:9]
        with pytest.raises(scenelog.MalformedError, match="64 KiB"):
            recorder.mark("x" * 70_000)
    expected = [f"{what} {n}" for n in range(3) for what in ("before", "box", "after")]
    assert [op.value or op.key for op in ops] == expected


@pytest.mark.parametrize("in_a_thread", [False, True])
@pytest.mark.parametrize("finish", ["flush", "close"])
@in_loop
async def test_flush_and_close_store_the_events_that_vuer_has_yet_to_send(
    path, finish, in_a_thread
):
    app, seen = Vuer(), []

    def write(session):
        for n in range(3):
            session.add @ Box(key=f"box {n}")
            recorder.mark(f"after {n}")
        getattr(recorder, finish)()
        seen.extend(added(page_of(recorder.store.graph)))

    @app.spawn
    async def main(session):
        await asyncio.to_thread(write, session) if in_a_thread else write(session)
        session.add @ Box(key="last")
        await asyncio.Event().wait()

    with record(app, path) as recorder:
        async with served(app) as address, connected(address) as client:
            await client.take(4)
    with create_graph(path=path, read_only=True) as store:
        ops = boxes_and_marks(store)[:6]
    assert [op.value or op.key for op in ops] == [
        f"{what} {n}" for n in range(3) for what in ("box", "after")
    ]
    assert [*seen, box("last")] == added(client.page.shown())
    assert stored(path)[0] == [*seen, box("last")][: 4 if finish == "flush" else 3]


@in_loop
async def test_a_restored_scene_comes_before_what_a_bound_app_sends_first(path, app):
    with record(app, path):
        await (await app.connect()).send(scene(box("old")))
    bound = Vuer()

    @bound.bind
    async def main(session):
        yield Add(Box(key="new"))
        while True:
            yield NOOP

    with record(bound, path, restore=True):
        async with served(bound) as address, connected(address) as client:
            await client.take(2)
    assert client.page.shown()["children"] == stored(path)[0] == [box("old"), box("new")]


@in_loop
async def test_a_new_component_takes_no_restored_ones_number(path, app):
    number = int(Box().key)
    old = [box(str(number + n)) for n in range(1, 4)]
    with record(app, path):
        await (await app.connect()).send(scene(*old))
    with record(app, path, restore=True):
        wire = await app.connect()
        await wire.send({"etype": "UPSERT", "data": {"nodes": [new := serialized(Sphere())]}})
    assert stored(path)[0] == [*old, tidy(new)]


@pytest.mark.skipif(not START["bgChildren"], reason="an older page starts empty")
@in_loop
async def test_an_app_that_never_sets_a_scene_changes_the_one_that_a_page_starts_with(path, app):
    with record(app, path) as recorder:
        wire = await app.connect()
        await wire.send({"etype": "UPSERT", "data": {"nodes": [{"key": "hands", "fps": 60}]}})
        await wire.send(remove("grid"), add(box("a")))
    graph = recorder.store.graph
    assert graph.get_node("hands").properties == {"fps": 60, "stream": True}
    assert graph.get_node("$bgChildren").children[0] == "light-stage"
    assert page_of(graph) == wire.page.shown() and stored(path)[0] == [box("a")]


@in_loop
async def test_a_short_number_that_an_app_chose_is_its_nodes_key(path, app):
    with record(app, path) as recorder:
        wire = await app.connect()
        await wire.send(scene(box("1", x=1), box("2", x=2)), scene(box("2", x=2), box("3", x=3)))
        await wire.send(scene(box("3", x=3)), add(box("4", x=4)))
    graph = recorder.store.graph
    assert [graph.get_node(key).properties for key in "34"] == [{"x": 3}, {"x": 4}]


@in_loop
async def test_a_page_is_laid_out_as_the_manual_says(path, app):
    text = {"tag": "Text", "key": "label", "children": ["hello"]}
    odd = [box("cup", color="red"), box("scene", **{"$x": 1}), box(7), {"name": "bare"}]
    with record(app, path) as recorder:
        wire = await app.connect()
        await wire.send(scene(box("cup"), text, *odd, up=[0, 0, 1], bgChildren=[box("sky")]))
    nodes = recorder.store.graph.nodes.values()
    nodes = [node for node in nodes if node.key not in ("$marks", "$recorder")]
    nodes = [node for node in nodes if not node.is_deleted()]
    root = {name: START[name] for name in ("position", "rotation", "scale") if name in START}
    root["up"] = [0, 0, 1]
    lists = ["$rawChildren", "$bgChildren", "$htmlChildren"]
    assert {node.key: (node.tag, node.properties, node.children) for node in nodes} == {
        "scene": ("Scene", root, [*lists, "cup", "label", "$2", "$3", "$4", "$5"]),
        "$rawChildren": ("$list", {}, []),
        "$bgChildren": ("$list", {}, ["sky"]),
        "$htmlChildren": ("$list", {}, []),
        "sky": ("Box", {}, []),
        "cup": ("Box", {}, []),
        "label": ("Text", {}, ["$1"]),
        "$1": ("$text", {"text": "hello"}, []),
        "$2": ("Box", {"$key": "cup", "color": "red"}, []),
        "$3": ("Box", {"$key": "scene", "$$x": 1}, []),
        "$4": ("Box", {"$key": 7}, []),
        "$5": ("$untagged", {"name": "bare", "$keyless": True}, []),
    }


@in_loop
async def test_only_what_changes_is_written(path, app):
    mesh, hand = box("mesh", vertices=bytes(1000)), {"tag": "VuerGroup", "key": "hand"}
    large = bytes(5000)
    with record(app, path) as recorder:
        wire = await app.connect()
        await wire.send(scene(mesh, hand, box("cup", position=[0, 0, 0]), box("5", data=large)))
        await wire.send(update({**mesh, "position": [1, 2, 3]}))
        assert last_ops(recorder) == [("vector3.set", "mesh", "position")]

        mesh, position = {**mesh, "position": [1, 2, 3]}, recorder.store.position
        await wire.send(update(mesh), update(box("absent")), remove())
        recorder.flush()
        assert recorder.store.position == position

        hand["children"] = [box("cup", position=[0, 0, 0])]
        await wire.send(scene(mesh, hand, box("6", data=large)))
        assert last_ops(recorder) == [("string.set", "5", "$key"), ("node.move", "cup", "")]
        await wire.send(update({**hand, "children": []}))
        assert last_ops(recorder) == [("node.replace", "cup", ""), ("node.remove", "cup", "")]


@in_loop
async def test_a_loop_of_sets_levels_off_under_retention(path, app):
    numbers, sizes = iter(range(10**6)), []

    def keyless(depth):
        children = [keyless(depth - 1) for _ in range(2 * depth)]
        return box(str(next(numbers)), children=["text", *children], data=str(numbers) * 20)

    with record(app, path, retention=Retention(entries=20)) as recorder:
        wire = await app.connect()
        for _ in range(6):
            await wire.send(*(scene(keyless(n % 3), keyless(1)) for n in range(100)))
            recorder.flush()
            # The second waits for the prune that the first makes due.
            recorder.store.checkpoint()
            recorder.store.checkpoint()
            info = recorder.store.info()
            sizes.append((info.nodes, info.entries - info.folded))
        assert page_of(recorder.store.graph) == wire.page.shown()
    # The first numbers have nodes of their own.
    assert len({nodes for nodes, _ in sizes[2:]}) == 1, sizes
    assert max(kept for _, kept in sizes) <= 40, sizes


@in_loop
async def test_a_reload_that_overlaps_takes_over_in_one_message(path, app):
    warns = pytest.warns(ScenelogWarning, match="several pages are open")
    with warns as caught, record(app, path) as recorder:
        old = await app.connect()
        await old.send(scene(box("kept"), box("old"), up=[0, 0, 1]))
        new, third = await app.connect(), await app.connect()
        await new.send(scene(box("kept"), box("new")))
        await third.send(scene(box("third")))
        recorder.flush()
        assert page_of(recorder.store.graph) == old.page.shown()

        await old.end()
        expected = [("node.insert", "new", ""), ("node.remove", "old", "")]
        assert last_ops(recorder)[1:] == [*expected, ("number.set", "$recorder", "connection")]
        assert page_of(recorder.store.graph) == new.page.shown()
    assert [warning.filename for warning in caught] == [__file__]
    begins, ends = ([f"connection {n} {what}" for n in (1, 2, 3)] for what in ("begins", "ends"))
    assert stored(path) == ([box("kept"), box("new")], [*begins, ends[0], ends[2], ends[1]])


@pytest.mark.parametrize("restore", [False, True])
@in_loop
async def test_a_second_run_continues_the_store_and_its_session(path, app, restore):
    for key in "ab":
        with record(app, path, restore=restore):
            await (await app.connect()).send(add(box(key)))
    with create_graph(path=path, read_only=True) as store:
        (session,) = store.have()
        sizes = [len(added(page_of(frame.graph))) for frame in store.playback(1)]
    assert stored(path)[0] == [box("a"), box("b")][not restore :]
    # A kill at any entry leaves the restored scene.
    assert session.startswith("recorder-") and (sizes == sorted(sizes)) == restore


@in_loop
async def test_each_connection_can_have_a_store_of_its_own(tmp_path, app):
    pattern = tmp_path / "take [a] {n:02}.scenelog"
    with record(app, pattern) as recorder:
        first, second = await app.connect(), await app.connect()
        await first.send(scene(box("first")))
        await second.send(scene(box("second")))
        recorder.mark("both")
        await first.end()
        await second.end()
        recorder.flush()
        assert labels(recorder.store) == ["connection 2 begins", "both", "connection 2 ends"]
        await (await app.connect()).send(scene(box("third")))
        # Their writers have let go.
        create_graph(path=tmp_path / "take [a] 02.scenelog").close()
    (tmp_path / "take [a] 02.scenelog").rename(tmp_path / "take [a] 09.scenelog")
    with record(app, pattern):
        await (await app.connect()).send(scene(box("again")))
    found = {path.stem[-2:]: stored(path)[0][0]["key"] for path in tmp_path.iterdir()}
    assert found == {"01": "first", "09": "second", "03": "third", "10": "again"}


@in_loop
async def test_the_programs_own_nodes_are_left_alone_unless_they_are_in_the_scene(path, app):
    with create_graph(path=path) as store:
        commit(store, insert("notes", "nowhere", text="mine"), insert("prop"))
    with record(app, path, session_id="me") as recorder:
        wire = await app.connect()
        await wire.send(scene(box("notes"), box("a"), box("b")))
        recorder.flush()
        assert page_of(recorder.store.graph) == wire.page.shown()
        assert recorder.store.graph.get_node("notes").properties == {"text": "mine"}

        assert commit(recorder.store, move("a", "b")).session_id == "me"
        with pytest.warns(ScenelogWarning, match="may differ from the page"):
            await wire.send(scene(box("a", children=[box("b")]), box("c")))
            recorder.flush()
    assert box("c") in stored(path)[0]


def nested(levels, inner=0):
    return [nested(levels - 1, inner)] if levels else inner


@pytest.mark.parametrize(
    ("frame", "complaint", "fields"),
    [
        (b"", "not a MessagePack map", {"x": 1}),
        (b"\xc1", "not a MessagePack map", {"x": 1}),
        (b"\xdf\xff\xff\xff\xff", "not a MessagePack map", {"x": 1}),
        (msgpack.packb(update(box("a", x=2)))[:-1], "not a MessagePack map", {"x": 1}),
        ({"etype": "UPDATE", "data": {"nodes": 3}}, "UPDATE has the wrong form", {"x": 1}),
        ({"etype": "SET"}, "SET has the wrong form", {"x": 1}),
        (update(box("a", x={0.5: "red"}, y=2)), '"x".*key must be a string', {"y": 2}),
        (update(box("a", x=msgpack.ExtType(9, b"abc"), y=2)), '"x".*extension', {"y": 2}),
        (update(box("a", x=nested(128), y=nested(127))), "127 levels", {"y": nested(127)}),
        (update({"key": "a", None: 1, 5: 2}), "name is neither", {"x": 1, "5": 2}),
    ],
    ids=range(10),
)
@in_loop
async def test_what_cannot_be_read_costs_only_itself(path, app, frame, complaint, fields):
    with pytest.warns(ScenelogWarning, match=complaint) as caught, record(app, path):
        wire = await app.connect()
        await wire.send(scene(box("a", x=1)), frame, frame, add(box("b")), applies=False)
    children, marks = stored(path)
    assert children == [box("a", **fields), box("b")] and len(caught) == 1
    assert marks.count("recorder: an event could not be read in full") == 2


@in_loop
async def test_input_that_cannot_be_kept_is_told_of(path, app):
    with pytest.warns(ScenelogWarning, match="cannot read"), record(app, path) as recorder:
        wire = await app.connect()
        await wire.receive('{"etype": "TEXT"}')
        for n in range(257):
            await wire.receive({"etype": f"KIND_{n}", "value": msgpack.ExtType(0, b"\0")})
    inputs = [key for key in recorder.store.graph.nodes if key.startswith("$input/")]
    assert len(inputs) == 256 and len(stored(path)[1]) == 4


@in_loop
async def test_the_deepest_scene_is_restored(path, app):
    chain = [add(box(f"n{n}"), to=f"n{n - 1}" if n else None) for n in range(201)]
    with pytest.warns(ScenelogWarning, match="over 200 deep"), record(app, path):
        await (await app.connect()).send(*chain, applies=False)
    with record(app, path, restore=True) as recorder:
        wire = await app.connect()
        await wire.receive({"etype": "INIT"})
    assert wire.page.find("n199") == box("n199")
    assert not recorder.store.graph.get_node("n199").is_deleted()


@in_loop
async def test_an_event_past_the_limit_of_a_message_takes_several(path, app):
    big = {name: name.encode() * (33 << 20) for name in "xy"}
    # With the default bound, the first event fills the queue, and the second may be merged.
    recorder = record(app, path, queue_bytes=1 << 30)
    with pytest.warns(ScenelogWarning, match='"z".*63 MiB'), recorder:
        wire = await app.connect()
        await wire.send(scene(box("a", **big)), update(box("a", z=bytes(64 << 20))), applies=False)
    assert recorder.store.graph.get_node("a").properties == big


@in_loop
async def test_the_app_goes_on_when_the_recorder_or_its_store_is_closed(path, app):
    recorder = record(app, path)
    wire = await app.connect()
    with pytest.warns(ScenelogWarning, match="recording has stopped") as caught:
        recorder.flush()
        recorder.store.close()
        await wire.send(add(box("a")))
        with pytest.raises(scenelog.StorageError, match="closed"):
            recorder.flush()
    with pytest.warns(ScenelogWarning, match="not stored"):
        recorder.close()
    recorder.close()
    await wire.send(add(box("b")))
    assert len(caught) == 1 and len(added(wire.page.shown())) == 2
    with pytest.raises(scenelog.ClosedError):
        recorder.mark("late")


@in_loop
async def test_a_warning_comes_unasked_and_ends_nothing_even_as_an_error(path, app, capsys):
    async def is_told():
        return "cannot read" in capsys.readouterr().err

    with warnings.catch_warnings(), record(app, path):
        warnings.simplefilter("error")
        wire = await app.connect()
        await wire.send(b"?", applies=False)
        await until(is_told)
        await wire.send(add(box("a")))
    assert stored(path)[0] == [box("a")]


def test_a_wrong_call_fails_at_once(path, app):
    with pytest.raises(TypeError, match="vuer.Vuer"):
        record(path, app)
    with pytest.raises(ValueError, match="nothing to restore"):
        record(app, path / "{n}", restore=True)
    with record(app, path, session_id="me"), pytest.raises(scenelog.LockedError):
        record(StandIn(), path, session_id="me")


@in_loop
async def test_two_recorders_may_share_a_store_but_not_its_scene(path, app):
    with record(app, path) as first, record(other := StandIn(), path):
        await (await app.connect()).end()
        first.flush()
        await (await other.connect()).send(scene(box("a")))
        with pytest.warns(ScenelogWarning, match="another recorder has a page open"):
            await app.connect()


def test_the_manuals_examples_run(tmp_path):
    guide = (ROOT / "docs/recorder.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)
    result = run_python("-c", "\n".join(examples), cwd=tmp_path)
    assert (len(examples), result.returncode, result.stderr) == (3, 0, "")


def test_importing_the_package_does_not_import_vuer():
    check = "import sys, scenelog; print({'vuer', 'msgpack', 'asyncio'} & set(sys.modules))"
    assert run_python("-c", check).stdout == "set()\n"
