"""A rig in two processes, with jitter and a kill, from its recording to a LeRobot dataset.

SCENELOG_DEMOS names a folder of real demonstrations to replay, instead of made-up ones. It has
`episodes.jsonl`, and `episode_N.parquet` and `episode_N.mp4` at 20 Hz. SCENELOG_LEROBOT names
interpreters, as PATH does, in which the package `lerobot` then loads the result.
"""

import json
import multiprocessing
import os
import signal
import subprocess
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from support import TESTS
from support.episodes import EPOCH, encoded, picture, read_frames, read_table, read_video

import scenelog

pytestmark = pytest.mark.needs("ffmpeg")

CAMERA, DEPTH = "observation.images.ego", "observation.images.depth"
VECTORS = ["observation.state", "action"]
PYTHONS = [own for own in os.environ.get("SCENELOG_LEROBOT", "").split(os.pathsep) if own]


def demonstrations():
    if not (folder := os.environ.get("SCENELOG_DEMOS")):
        for number in range(3):
            random, ticks = np.random.default_rng(number), range(50 + number)
            vectors = {name: random.normal(size=(len(ticks), 44)) for name in VECTORS}
            frames = np.stack([picture(100 * number + tick) for tick in ticks])
            yield {"task": f"task {number}", CAMERA: frames, **vectors}
        return
    for number, line in enumerate(Path(folder, "episodes.jsonl").read_text().splitlines()):
        table = pq.read_table(Path(folder, f"episode_{number}.parquet"))
        vectors = {name: np.array(table[name].to_pylist()) for name in VECTORS}
        frames = read_video(Path(folder, f"episode_{number}.mp4"))
        yield {"task": json.loads(line)["tasks"][0], CAMERA: frames, **vectors}


def stamps(take, demo, lag):
    """When a stream is sampled in the rig's `take`: at 20 Hz, and up to 6 ms off either way."""
    ticks = np.arange(len(demo["action"]))
    jitter = np.random.default_rng([take, lag]).uniform(-6, 6, len(ticks))
    return EPOCH + 60_000 * take + 50 * ticks + lag + jitter


def depth(frame):
    return frame[::2, ::2, 0].astype(np.uint16) * 100


def run_robot(path, takes, dies):
    with scenelog.create_graph("robot", path=path) as store:
        for take, demo in takes:
            states, actions = stamps(take, demo, 0), stamps(take, demo, 3)
            with store.episode(task=demo["task"], timestamp=states[0] - 20) as episode:
                for tick, (state, action) in enumerate(zip(states, actions, strict=True)):
                    store.log("robot", {"q": demo[VECTORS[0]][tick]}, timestamp=state, wait=False)
                    store.log("robot", {"target": demo["action"][tick]}, timestamp=action)
                    if dies and (take, tick) == (takes[-1][0], 30):
                        os.kill(os.getpid(), signal.SIGKILL)
                episode.end(timestamp=actions[-1] + 25)


def run_camera(path, takes):
    with scenelog.create_graph("camera", path=path) as store:
        for take, demo in takes:
            for frame, stamp in zip(demo[CAMERA], stamps(take, demo, 8), strict=True):
                sample = {"frame": encoded(frame), "depth": depth(frame)}
                store.log("ego", sample, timestamp=stamp, wait=False)


@pytest.fixture(scope="module")
def rig(tmp_path_factory):
    """The demonstrations and their dataset. The robot is killed in the second, and repeats it."""
    folder, demos = tmp_path_factory.mktemp("rig"), list(demonstrations())
    path, takes = folder / "rig.scenelog", list(enumerate([*demos[:2], *demos[1:]]))
    fork = multiprocessing.get_context("fork")
    (camera := fork.Process(target=run_camera, args=(path, takes))).start()
    for own, status in (takes[:2], -signal.SIGKILL), (takes[2:], 0):
        (robot := fork.Process(target=run_robot, args=(path, own, status != 0))).start()
        robot.join()
        assert robot.exitcode == status
    camera.join()
    with scenelog.create_graph(path=path, read_only=True) as store:
        states = [episode.state for episode in store.episodes()]
        assert states == ["complete", "interrupted", "complete", "complete"]
    columns = {
        VECTORS[0]: ("robot", "q"),
        "action": ("robot", "target"),
        CAMERA: ("ego", "frame"),
        DEPTH: ("ego", "depth"),
    }
    names = {name: [f"joint {n}" for n in range(44)] for name in VECTORS}
    scenelog.export_dataset(path, folder / "out", columns, rate=20, format="lerobot", names=names)
    return demos, folder / "out"


def assert_right_frames(demo, first_and_last):
    """The codecs lose a little, so each need only be as near to its own frame as to any."""
    frames = demo[CAMERA].astype(np.int16)
    for frame, right in zip(first_and_last, (0, -1), strict=True):
        errors = np.abs(frames - frame).mean(axis=(1, 2, 3))
        assert errors[right] < 6 and errors[right] <= errors.min() + 0.02


def test_every_row_and_frame_is_the_sources(rig):
    demos, out = rig
    data = read_table(out / "data")
    for name in VECTORS:
        source = np.concatenate([demo[name] for demo in demos]).astype(np.float32)
        np.testing.assert_array_equal(data[name].to_pylist(), source)
    for number, demo in enumerate(demos):
        frames = read_frames(out, CAMERA, number)
        assert len(frames) == len(demo[CAMERA])
        assert_right_frames(demo, frames[[0, -1]])


@pytest.mark.parametrize("python", PYTHONS)
def test_lerobot_loads_it(rig, python, tmp_path):
    demos, out = rig
    script = [python, TESTS / "support/load_lerobot.py", out, tmp_path / "loaded.npz"]
    offline = {**os.environ, "HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path)}
    subprocess.run(script, check=True, env=offline)
    loaded = np.load(tmp_path / "loaded.npz")
    assert loaded["task"].tolist() == [demo["task"] for demo in demos for _ in demo["action"]]
    for name in VECTORS:
        source = np.concatenate([demo[name] for demo in demos]).astype(np.float32)
        np.testing.assert_array_equal(loaded[name], source)
    source = np.concatenate([list(map(depth, demo[CAMERA])) for demo in demos])
    np.testing.assert_array_equal(loaded[DEPTH][:, 0], source)
    for number, demo in enumerate(demos):
        frames = loaded[CAMERA][loaded["episode_index"] == number][[0, -1]]
        assert_right_frames(demo, frames.transpose(0, 2, 3, 1))
