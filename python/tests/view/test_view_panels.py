"""What the server gives the panels: tracks, pictures, plots, episodes and a headset's input."""

import base64
import io

import numpy as np
import pytest
from PIL import Image
from support.apps import StandIn, box, in_loop, scene
from support.drawing import hand, pose
from support.remote import remote_of

import scenelog
from scenelog import Retention, create_graph
from scenelog.view._playback.options import Options

EPOCH = 1.76e12


def logged(path, samples):
    """The samples are 10 ms apart."""
    with create_graph(path=path) as store:
        for n, sample in enumerate(samples):
            store.log("robot", sample, timestamp=EPOCH + 10 * n, wait=False)
    return path


@in_loop
async def test_tracks_are_listed_once_and_read_out_at_the_present(path):
    def sample(n):
        hands = {"left": [n, 2] if n < 90 else None}
        return {"q": np.array([n / 3, 1], "f4"), "hands": hands, "mode": f"<b>{n}"}

    async with remote_of(Options(logged(path, map(sample, range(100)))), scene=False) as remote:
        assert not (await remote.until())["hasScene"]
        assert remote.tracks["robot/q"]["shape"] == [2]
        # The last scene has no type for a hand that is lost by then.
        await remote.until(lambda _: remote.tracks["robot/hands/left"]["dtype"] == "int64")
        tracks = [["robot", "q"], ["robot", "hands", "left", "0"], ["robot", "mode"], ["x", "y"]]
        status = await remote.ask(time=EPOCH + 105, values=tracks)
        assert [text for _, text in status["values"]] == ["[3.3333, 1]", "10", "<b>10", None]
        assert "tracks" not in status and not remote.events


def jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=100, subsampling=0)
    return file.getvalue()


@pytest.mark.parametrize(
    ("form", "corner", "depths"),
    [
        (jpeg, (255, 0, 0), None),
        (lambda rgb: np.frombuffer(jpeg(rgb), "u1"), (255, 0, 0), None),
        (
            lambda rgb: f"data:image/jpeg;base64,{base64.b64encode(jpeg(rgb)).decode()}",
            (255, 0, 0),
            None,
        ),
        (lambda rgb: rgb, (255, 0, 0), None),
        (lambda rgb: rgb.transpose(2, 0, 1) / 255, (255, 0, 0), None),
        (lambda rgb: rgb[..., 0].astype("u2") * 4 + 500, (255, 255, 255), [500, 1520]),
    ],
)
@in_loop
async def test_a_camera_is_sent_as_a_picture_when_it_changes(path, form, corner, depths):
    pixels = np.zeros((24, 32, 3), "u1")
    pixels[:8, :8, 0] = 255
    samples = [{"n": 0}, {"cam": form(pixels)}, {"n": 2}]
    async with remote_of(Options(logged(path, samples)), cameras=[["robot", "cam"]]) as remote:
        (picture,) = (await remote.until())["pictures"]
        assert remote.tracks["robot/cam"]["dtype"] == "image" and picture["range"] == depths
        image = Image.open(io.BytesIO(base64.b64decode(picture["url"].split(",")[1]))).convert(
            "RGB"
        )
        assert image.size == (32, 24) and image.getpixel((20, 20)) == (0, 0, 0)
        assert image.getpixel((2, 2)) == pytest.approx(corner, abs=2)
        assert "pictures" not in await remote.ask(step=-1)
        assert (await remote.ask(step=-1))["pictures"] == [{"track": ["robot", "cam"]}]


@in_loop
async def test_a_plot_keeps_the_one_sample_that_stands_out(path):
    samples = ({"q": [0.5, {1234: 9.0, 4321: -7.0}.get(n, 0.0)]} for n in range(5000))
    async with remote_of(Options(logged(path, samples))) as remote:
        await remote.until()
        edges = [EPOCH, EPOCH + 25_000, EPOCH + 50_000]
        plot = {"id": 7, "node": "robot", "path": "q", "lines": [["1"]], "edges": edges}
        await remote.socket.send_json({"plot": plot})
        answer = await remote.socket.receive_json(timeout=60)
    numbers = np.frombuffer(base64.b64decode(answer["numbers"]), "<f8").tolist()
    assert numbers == [EPOCH + 24_990, EPOCH + 49_990, 0, 9, 0, -7, 0, 0] and answer["plot"] == 7


@in_loop
async def test_episodes_have_their_times_states_and_properties(path):
    with create_graph(path=path) as store:
        with store.episode(task="reach", timestamp=EPOCH) as first:
            store.log("robot", {"q": 0}, timestamp=EPOCH + 500)
        store.episode(timestamp=EPOCH + 700)
        store.log("robot", {"q": 1}, timestamp=EPOCH + 900)
        async with remote_of(Options(path)) as remote:
            await remote.until()
            episodes = remote.lists["episodes"]
            assert episodes[0][:2] == [0, "complete"] and episodes[0][3] == [["task", "reach"]]
            assert episodes[0][2] == [EPOCH, store.episodes()[0].end]
            assert episodes[1] == [1, "open", [EPOCH + 700, EPOCH + 900], []]
            first.discard()
            await remote.until(lambda _: episodes[0][1] == "discarded")


@in_loop
async def test_a_headsets_input_is_drawn_where_it_was(path):
    old_hand = {
        "leftHand": pose(7, 0, 0),
        "leftLandmarks": np.reshape(hand(7, 0, 0), (25, 16))[:, 12:15].tolist(),
    }
    steps = [
        # A desktop's camera is no head.
        ("CAMERA_MOVE", {"camera": {"matrix": pose(0, 1, 0)}}, {}),
        (
            "HAND_MOVE",
            {"left": hand(1, 0, 0), "right": hand(2, 0, 0)},
            {"left hand": 1, "right hand": 2, "head": 0},
        ),
        ("HAND_MOVE", {"left": None, "right": [0.0] * 400}, {"head": 0}),
        ("HEAD_MOVE", {"matrix": pose(3, 1, 0)}, {"head": 3}),
        (
            "CONTROLLER_MOVE",
            {"left": pose(4, 0, 0), "right": "x"},
            {"head": 3, "left controller": 4},
        ),
        ("CONTROLLER_MOVE", {"left": [float("nan")] * 16}, {"head": 3}),
        ("HAND_MOVE", old_hand, {"head": 3, "left hand": 7}),
    ]
    app, positions = StandIn(), []
    with scenelog.record(app, path) as recorder:
        wire = await app.connect()
        await wire.send(scene(box("a")))
        for etype, value, _ in steps:
            await wire.receive({"etype": etype, "value": value})
            recorder.flush()
            positions.append(recorder.store.position)
    async with remote_of(Options(path)) as remote:
        for position, (*_, expected) in zip(positions, steps, strict=True):
            await remote.ask(seek=position)
            meshes = [
                each for each in remote.page.shown()["rawChildren"] if each["tag"] == "TriMesh"
            ]
            assert {mesh["key"].split("/")[1]: mesh["position"][0] for mesh in meshes} == expected


@in_loop
async def test_an_older_client_gets_a_new_hand_with_the_whole_scene(path, monkeypatch):
    monkeypatch.setattr("scenelog.view._scene.client.is_client_older", lambda: True)
    app = StandIn()
    with scenelog.record(app, path) as recorder:
        wire = await app.connect()
        await wire.send(scene(box("a")))
        recorder.flush()
        before = recorder.store.position
        await wire.receive({"etype": "HAND_MOVE", "value": {"left": hand(1, 0, 0)}})
    async with remote_of(Options(path, at=before)) as remote:
        await remote.until()
        await remote.ask(time=1e300)
    assert [event["etype"] for event in remote.events] == ["SET", "SET"]
    assert remote.page.find("scenelog/left hand")


def resets(store, episodes=4):
    """Each episode lasts 2 s. Its camera begins at 50 ms, and in episode 2 dies after 1 s."""
    for index in range(episodes):
        with store.episode():
            for tick in range(200):
                sample = {"episode": index}
                if tick % 10 == 5 and (index != 2 or tick < 100):
                    sample["cam"] = np.full((8, 8, 3), index, "u1")
                store.log("robot", sample, timestamp=10 * tick, wait=False)
    store.flush()


@in_loop
async def test_an_episode_opens_on_its_own_pictures_and_a_dead_camera_has_an_age(path):
    with create_graph(path=path) as store:
        resets(store)
    async with remote_of(Options(path), cameras=[["robot", "cam"]]) as remote:
        await remote.until()
        start, end = remote.lists["episodes"][2][2]
        status = await remote.ask(begin=start)
        image = Image.open(io.BytesIO(base64.b64decode(status["pictures"][0]["url"].split(",")[1])))
        assert (status["time"] - start, image.getpixel((0, 0)), status["ages"]) == (
            50,
            (2, 2, 2),
            [],
        )
        for since, age in ((900, None), (1300, None), (1500, 550), (1600, 650), (2100, None)):
            ages = (await remote.ask(time=start + since))["ages"]
            assert ages == ([[["robot", "cam"], age]] if age else [])


@in_loop
async def test_a_moment_outlasts_a_prune_that_moves_the_runs(path):
    watched = {"values": [["robot", "episode"]]}
    with create_graph(path=path) as store:
        resets(store)
        async with remote_of(Options(path), **watched) as paused:
            before = await paused.ask(time=2 * 1990 + 1005)
            store.prune(Retention(entries=450, fold_unacknowledged=True))
            store.checkpoint()
            after = await paused.until(lambda status: status["first"] > 0)
        async with remote_of(Options(path), **watched, **before["moment"]) as reloaded:
            again = await reloaded.until()
    assert again["time"] != before["time"]
    for status in (before, after, again):
        assert (status["stamp"], status["values"][0][1]) == (1005, "2")
