"""Recording episodes, and reading datasets back without scenelog."""

import io
import json
import subprocess

import numpy as np
import pyarrow.parquet as pq
from PIL import Image

from scenelog import create_graph

# A date long past, so that it never passes for the wall clock.
EPOCH = 1_700_000_000_000.0
COLUMNS = {"q": ("arm", "q")}
WITH_CAMERA = {**COLUMNS, "head": ("head", "frame")}


def picture(number, height=64, width=96):
    """A frame whose halves have colours that tell its number, even after a lossy codec."""
    frame = np.empty((height, width, 3), np.uint8)
    frame[:, : width // 2] = (20 + number % 8 * 30, 20 + number // 8 % 8 * 30, 200)
    frame[:, width // 2 :] = (20 + number // 64 % 8 * 30, 60, 20)
    return frame


def number_of(frame):
    height, width, _ = frame.shape
    left, right = frame[height // 2, width // 4], frame[height // 2, 3 * width // 4]
    digits = (round((int(channel) - 20) / 30) for channel in (left[0], left[1], right[0]))
    return sum(digit * 8**place for place, digit in enumerate(digits))


def encoded(frame, format="JPEG"):
    Image.fromarray(frame).save(file := io.BytesIO(), format)
    return file.getvalue()


def decoded(file):
    return np.asarray(Image.open(io.BytesIO(file)))


def record(store, number, ticks=20, *, frame=None, q=None, start=None, **properties):
    """An episode at 20 Hz, whose `q` is its number and the tick. `frame` and `q` give each tick's
    value, or None for no sample.
    """
    start = EPOCH + 60_000 * number if start is None else start
    with store.episode(**properties) as episode:
        for tick in range(ticks):
            when = {"timestamp": start + 50.0 * tick, "wait": False}
            value = q(tick) if q else np.array([number, tick], np.float32)
            if value is not None:
                store.log("arm", {"q": value}, **when)
            if frame and (value := frame(tick)) is not None:
                store.log("head", {"frame": value}, **when)
    return episode


def write_store(path, count=2, **options):
    with create_graph("robot", path=path) as store:
        for number in range(count):
            record(store, number, task=f"task {number % 2}", **options)
    return path


def read_table(folder):
    files = sorted(folder.rglob("*.parquet"))
    assert files
    return pq.read_table(files, partitioning=None)


def read_json(path):
    def refuse(constant):
        raise AssertionError(f"{constant} is not JSON")

    return json.loads(path.read_text(encoding="utf-8"), parse_constant=refuse)


def find_video(folder, camera, episode):
    """An episode's video, as LeRobot finds it, and the slice of its frames."""
    info, row = read_json(folder / "meta/info.json"), read_table(folder / "meta/episodes")
    names = ("chunk_index", "file_index", "from_timestamp", "to_timestamp")
    own = {name: row[f"videos/{camera}/{name}"][episode].as_py() for name in names}
    ends = (round(own[name] * info["fps"]) for name in names[2:])
    return folder / info["video_path"].format(video_key=camera, **own), slice(*ends)


def read_frames(folder, camera, episode):
    video, frames = find_video(folder, camera, episode)
    return read_video(video)[frames]


def probe(video):
    """The stream of a video, and the time and the flags of each frame."""
    shown = ["-show_streams", "-show_entries", "packet=pts_time,flags", "-of", "json"]
    found = json.loads(subprocess.check_output(["ffprobe", "-v", "error", *shown, video]))
    (stream,) = found["streams"]
    return stream, sorted((float(own["pts_time"]), own["flags"]) for own in found["packets"])


def read_video(video):
    stream, _ = probe(video)
    raw = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-"]
    pixels = subprocess.check_output(["ffmpeg", "-v", "error", "-i", video, *raw])
    return np.frombuffer(pixels, np.uint8).reshape(-1, stream["height"], stream["width"], 3)
