"""The viewer on a recording: what it sends, and that Chromium draws it as it drew the app.

SCENELOG_SHOTS names a folder to keep the screenshots in.
"""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import ImageFont
from support import run_python
from support.apps import (
    add,
    box,
    connected,
    in_loop,
    page_of,
    recorded,
    remove,
    scene,
    served,
    update,
)
from support.browser import chromium, until
from support.plain_page import START
from support.remote import events_of
from vuer import Vuer
from vuer import schemas as v

import scenelog
from scenelog.view import to_scene
from scenelog.view._playback.options import Options
from scenelog.view._playback.pace import Pace
from scenelog.view._scene.recording_mirror import RecordingMirror
from scenelog.view._server import serve

CAMERA = {"tag": "SceneCamera", "key": "eye", "position": [0, 0, 9]}
LIGHT = {"tag": "AmbientLight", "key": "light"}


@in_loop
async def test_a_recording_is_shown_without_guesses(path):
    odd = {"tag": "Mesh", "key": "root", "color": "red", "a.b": None, "scale": 2, "id": 1}
    odd["children"] = [box("inner")]
    graph = await recorded(path, scene(odd, up=[0, 0, 1], bgChildren=[CAMERA]))
    page = {**START, "up": [0, 0, 1], "children": [odd], "bgChildren": [CAMERA]}
    assert await events_of(Options(path)) == [{"etype": "SET", "data": page}]
    sent = to_scene(graph, rawChildren=[v.Box(key="extra")])._serialize()
    assert sent == {**page, "key": sent["key"], "rawChildren": [box("extra")]}


@pytest.mark.parametrize("client", [None, "0.0.102"])
@in_loop
async def test_only_an_older_page_is_given_its_built_in_stage(path, client):
    await recorded(path, scene(box("a"), bgChildren=[LIGHT]))
    with scenelog.create_graph(path=path) as store:
        store.log("$recorder", {"vuer": "0.0.60", "client": client})
    (event,) = await events_of(Options(path))
    assert (event["data"]["bgChildren"] == [LIGHT]) == (client is not None)


@pytest.fixture
def _entry_by_entry(monkeypatch):
    monkeypatch.setattr(Pace, "advance", lambda pace, time, next_time: next_time)


@pytest.mark.usefixtures("_entry_by_entry")
@in_loop
async def test_playback_sends_only_what_changes(path):
    first = scene(box("a", mesh=b"large", x=0), box("b"), bgChildren=[CAMERA])
    await recorded(path, first, update(box("a", x=1)), add(box("c")), remove("b"))
    assert (await events_of(Options(path, play=True)))[-3:] == [
        {"etype": "UPDATE", "data": {"nodes": [{"key": "a", "x": 1}]}},
        {"etype": "ADD", "data": {"nodes": [box("c")], "to": "children"}},
        {"etype": "REMOVE", "data": {"keys": ["b"]}},
    ]


@in_loop
async def test_an_added_element_costs_no_other(path, monkeypatch):
    many = [box(f"box{n}") for n in range(100)]
    await recorded(path, scene(*many), add(box("new", children=[box("inner")])))
    with scenelog.create_graph(path=path, read_only=True) as store:
        (frame,) = (frame for frame in store.playback() if frame.entry.description == "ADD")
        (replay := RecordingMirror()).replace(store.graph_at(frame.entry.position - 1))
    read, element = set(), replay._element
    monkeypatch.setattr(replay, "_element", lambda core, key: read.add(key) or element(core, key))
    (event,) = replay.update(frame.graph, frame.changed_keys)
    assert event["data"] == {"nodes": [box("new", children=[box("inner")])], "to": "children"}
    assert read == {"scene", "new", "inner"} and not frame.graph.nodes._objects


@in_loop
async def test_following_a_node_takes_only_the_apps_camera_away(path):
    await recorded(path, scene(box("a", position=[5, 0, 0]), bgChildren=[CAMERA, LIGHT]))
    (event,) = await events_of(Options(path, follow="a"))
    light, camera, _ = event["data"]["bgChildren"]
    assert light == LIGHT and camera["lookAt"] == [5, 0, 0]


def last_position(path):
    with scenelog.create_graph(path=path, read_only=True) as store:
        return store.position


@pytest.mark.filterwarnings("ignore:the recording lacks a file")
@in_loop
async def test_a_workspace_takes_the_place_of_the_apps(path, tmp_path):
    (tmp_path / "arm").mkdir()
    for name in ("arm/a.urdf", "b"):
        (tmp_path / name).touch()
    others = ["https://models.invalid/static/arm.glb", "/workspace", 1]
    sent = {"src": "http://localhost:1/workspace/arm/a.urdf", "packages": "/workspace/arm"}
    await recorded(path, scene(box("a", **sent, more=["/static/b?hot", *others])))
    options = Options(path, at=(position := last_position(path)), workspace=tmp_path)
    async with serve(options, 0) as address, connected(address) as client:
        await client.take()
    assert client.page.find("a") == box(
        "a",
        src=f"{address}at/{position}/workspace/arm/a.urdf",
        packages=f"/at/{position}/workspace/arm",
        more=[f"/at/{position}/static/b?hot", *others],
    )
    wrong = run_python("-m", "scenelog.view", path, "--assets", tmp_path / "absent")
    assert wrong.returncode == 2 and "not a folder" in wrong.stderr


URDF = """<robot name="arm">
  <link name="base"><visual><geometry><box size="0.4 0.4 0.4"/></geometry></visual></link>
  <link name="bar">
    <visual><origin xyz="0.6 0 0"/><geometry><box size="1.2 0.25 0.25"/></geometry></visual>
  </link>
  <joint name="hinge" type="revolute">
    <parent link="base"/><child link="bar"/><axis xyz="0 0 1"/><limit lower="-3" upper="3"/>
  </joint>
</robot>"""

# Each thing has a colour of its own. The client's tone mapping dulls some.
COLOURS = {
    "nested box": (255, 0, 255),
    "returning sphere": (255, 255, 0),
    "point cloud": (150, 226, 226),
    "mesh": (0, 255, 0),
    "text": (245, 15, 20),
    "urdf": (226, 226, 226),
    "background": (0, 0, 230),
}


def flat(color):
    return {"materialType": "basic", "material": {"color": color, "toneMapped": False}}


def draw(session, files):
    eye = v.SceneCamera(key="eye", position=[0, 0, 8], fov=50)
    stage = [eye, v.AmbientLight(intensity=3)]
    session.set @ v.Scene(v.Box(key="gone", args=[6, 1, 1], **flat("#00ff00")), bgChildren=stage)

    inner = v.Group(v.Box(key="box", **flat("#ff00ff")), key="inner", position=[1, 0, 0])
    points = np.mgrid[0:1:6j, 0:1:6j, 0:0:1j].reshape(3, -1).T + [2, 1.5, 0]
    corners = np.array([[-3.5, -2.5, 0], [-1.5, -2.5, 0], [-2.5, -1, 0]])
    session.set @ v.Scene(
        v.Group(inner, key="outer", position=[-3, 1, 0], rotation=[0, 0, 0.8]),
        v.Sphere(key="ball", args=[2], position=[0, -1, 0], **flat("#ff00ff")),
        v.PointCloud(vertices=points, colors=np.tile(np.uint8([0, 255, 255]), (36, 1)), size=0.3),
        v.TriMesh(vertices=corners, faces=np.array([[0, 1, 2]]), **flat("#00ff00")),
        v.Text("Replay", font=f"{files}/font.ttf", fontSize=1, color="red", position=[3, 0, 0]),
    )
    image = np.zeros((32, 48, 3), np.uint8)
    image[:, :24, 2], image[:, 24:, 2] = 255, 200
    # Without `interpolate`, the client's choice of filter depends on when it first draws.
    background = v.ImageBackground(image, format="png", distanceToCamera=20, interpolate=True)
    session.upsert(background, to="bgChildren")
    session.remove @ "ball"
    session.add @ v.Sphere(key="ball", args=[0.6], **flat("#ffff00"))
    session.update @ [
        {"key": "ball", "position": [0, 2, 0]},
        {"key": "inner", "scale": [1, 1.5, 1]},
    ]
    urdf = {"src": f"{files}/arm.urdf", "position": [1.5, -2.2, 0], "materialType": "basic"}
    session.upsert @ v.Urdf(key="arm", jointValues={"hinge": 0}, **urdf)
    session.update @ {"key": "arm", "jointValues": {"hinge": 0.6}}


def missing(image):
    pixels = np.asarray(image, dtype=int)
    near = {name: (abs(pixels - colour) < 20).all(axis=2) for name, colour in COLOURS.items()}
    return [name for name in COLOURS if near[name].sum() < 300]


@pytest.mark.needs("chromium")
@in_loop
async def test_chromium_draws_the_replay_as_it_drew_the_app(path, tmp_path):
    workspace, shots = tmp_path / "workspace", Path(os.environ.get("SCENELOG_SHOTS", tmp_path))
    workspace.mkdir()
    (workspace / "arm.urdf").write_text(URDF)
    # The client's own font is on the internet.
    (workspace / "font.ttf").write_bytes(ImageFont.load_default(10).font_bytes)
    app = Vuer(workspace=workspace)

    @app.spawn
    async def main(session):
        # When this returns vuer closes the connection, and the page would open another.
        draw(session, f"{address}workspace")
        await session.forever()

    async def settled(name, like=None):
        """A screenshot with everything in it, which equals `like`, or else the one before."""
        last = [like]

        async def shoot():
            await page.hide_controls()
            image, before = await page.screenshot(), last[0]
            image.save(shots / f"{name}.png")
            last[0] = like or image
            return image if not missing(image) and image == before else None

        return await until(shoot)

    async with chromium(tmp_path / "profile") as page:
        with scenelog.record(app, path):
            async with served(app, workspace) as address:
                await page.open(address + "?hideUI=true&noBrand=true")
                live = await settled("app")
                await page.open("about:blank")

        shutil.rmtree(workspace)
        for name, play in (("playback", True), ("replay", False)):
            async with serve(Options(path, play=play), 0) as viewer:
                await page.open(viewer + "?hideUI=true&noBrand=true")
                await settled(name, live)
                await page.open("about:blank")


@pytest.mark.needs("chromium")
@in_loop
async def test_chromium_keeps_its_own_lights_for_an_app_that_only_upserts(path, tmp_path):
    shots = Path(os.environ.get("SCENELOG_SHOTS", tmp_path))

    def app_that(draws):
        app = Vuer()

        @app.spawn
        async def main(session):
            if draws:
                red = {"materialType": "standard", "material": {"color": "red"}}
                session.upsert @ v.Box(key="box", args=[1, 1, 1], **red)
            await session.forever()

        return app

    async def look(name, address):
        """What the page holds, once its box is drawn and lit."""

        async def shoot():
            await page.hide_controls()
            (image := await page.screenshot()).save(shots / f"upsert-{name}.png")
            pixels = np.asarray(image, dtype=int)
            return (pixels[..., 0] > pixels[..., 1] + 80).sum() > 2000

        await page.open(address + "?hideUI=true&noBrand=true")
        await until(shoot)
        held = await until(lambda: page.evaluate("VUER.useSceneStore.getState()"))
        await page.open("about:blank")
        return {name: held[name] for name in START}

    async with chromium(tmp_path / "profile") as page:
        with scenelog.record(app := app_that(draws=True), path) as recorder:
            async with served(app) as address:
                live = await look("app", address)
        assert page_of(recorder.store.graph) == live
        with scenelog.record(app := app_that(draws=False), path, restore=True):
            async with served(app) as address:
                assert await look("restored", address) == live
        async with serve(Options(path), 0) as viewer:
            assert await look("replay", viewer) == live


@pytest.mark.needs("chromium")
@in_loop
async def test_a_drag_in_chromium_is_stored_as_the_app_heard_it(path, tmp_path):
    app, heard = Vuer(), []

    @app.add_handler("CAMERA_MOVE")
    async def on_camera(event, session):
        heard.append(event.value)

    @app.spawn
    async def main(session):
        session.upsert @ v.OrbitControls(key="orb-control", stream=True)
        await session.forever()

    async def drag():
        for kind, x in (("Pressed", 60), ("Moved", 100), ("Released", 100)):
            mouse = {"type": f"mouse{kind}", "x": x, "y": 60, "button": "left", "buttons": 1}
            await page.call("Input.dispatchMouseEvent", **mouse)
        return len(heard) > 1 and heard[0] != heard[-1]

    with scenelog.record(app, path):
        async with served(app) as address, chromium(tmp_path / "profile") as page:
            await page.open(address + "?hideUI=true&noBrand=true")
            await until(drag)
            told = heard[:]
    with scenelog.create_graph(path=path, read_only=True) as store:
        frames = [frame for frame in store.playback() if frame.entry.description == "CAMERA_MOVE"]
        kept = [frame.graph.get_node("$input/CAMERA_MOVE").properties["value"] for frame in frames]
    assert kept[: len(told)] == told
