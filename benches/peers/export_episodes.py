"""Time episodes and datasets: export_episodes.py WORK SIZES... ROUNDS FOLDER.

Each function below is a WORK. lerobot runs in the first interpreter of $SCENELOG_LEROBOT; without
that, its figures are NaN.
"""

import functools
import io
import json
import math
import os
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from demonstrations import CAMERAS, RATE, joints, pictures
from PIL import Image
from shared import EPOCH_MS, command, race

from scenelog import GraphStore, OpenEpisode, create_graph, export_dataset

COLUMNS = {"observation.state": ("robot", "q"), "action": ("robot", "target")}
# Those of scenelog, and of lerobot.
ENCODER = "-c:v libsvtav1 -crf 30 -preset 12 -svtav1-params lp=2 -g 2 -pix_fmt yuv420p"


@functools.cache
def jpegs(camera: int) -> list[bytes]:
    files = [io.BytesIO() for _ in range(5 * RATE)]
    for file, picture in zip(files, pictures(camera), strict=True):
        Image.fromarray(picture).save(file, "JPEG", quality=75)
    return [file.getvalue() for file in files]


def jpeg(camera: int, number: int) -> bytes:
    """A comment makes each frame different, since the store keeps a repeat only once."""
    file = jpegs(camera)[number % len(jpegs(camera))]
    return file[:2] + b"\xff\xfe\x00\x0a%08d" % number + file[2:]


def record(store: GraphStore, number: int, rows: int, cameras: int = 0) -> OpenEpisode:
    """Joints at 120 Hz, and actions and cameras at 30. The last tick is still queued."""
    episode, start = store.episode(task="wave"), EPOCH_MS + number * (rows + 300) * 1000 / RATE
    for tick, q in enumerate(joints(number, 4 * rows - 3)):
        stamp = start + tick * 250 / RATE
        if tick == 4 * rows - 4:
            store.flush()
        store.log("robot", {"q": q}, timestamp=stamp, wait=False)
        if tick % 4 == 0:
            store.log("robot", {"target": -q}, timestamp=stamp, wait=False)
            for camera in range(cameras):
                frame = jpeg(camera, number * rows + tick // 4)
                store.log(CAMERAS[camera], {"frame": frame}, timestamp=stamp, wait=False)
    return episode


def write_store(path: Path, episodes: int, rows: int, cameras: int = 0) -> Path:
    with create_graph("robot", path=path) as store:
        for number in range(episodes):
            record(store, number, rows, cameras).end()
    return path


def lerobot(episodes: int, rows: int, cameras: int, folder: Path) -> list[float]:
    python = os.environ.get("SCENELOG_LEROBOT", "").split(os.pathsep)[0]
    if not python:
        return [math.nan] * 2
    script = [python, Path(__file__).with_name("lerobot_writer.py"), episodes, rows, cameras]
    variables = {
        **os.environ,
        "HF_HUB_OFFLINE": "1",
        "HF_DATASETS_DISABLE_PROGRESS_BARS": "1",
        "SVT_LOG": "1",
    }
    printed = subprocess.check_output([*map(str, script), folder / "peer"], env=variables)
    shutil.rmtree(folder / "peer")
    return [float(word) for word in printed.split()[-2:]]


def end(rows: int, has_peer: int, rounds: int, folder: Path) -> list[float]:
    """The seconds for `end`, for a durable `log` with as much queued, and for `save_episode`."""
    samples = []
    with create_graph("robot", path=folder / "store") as store:
        for number in range(2 * rounds):
            episode, start = record(store, number, rows, 2), time.perf_counter()
            store.log("robot", {"done": True}) if number % 2 else episode.end()
            samples.append(time.perf_counter() - start)
    peer = lerobot(1, rows, 2, folder)[1] if has_peer else math.nan
    return [statistics.median(samples[::2]), statistics.median(samples[1::2]), peer]


def listing(stores: int, rows: int, rounds: int, folder: Path) -> list[float]:
    """The seconds to list stores of 20 episodes each: by the command, and from Python."""
    first = write_store(folder / "0", 20, rows)
    paths = [first, *(shutil.copytree(first, folder / str(n)) for n in range(1, stores))]

    def from_python() -> int:
        return sum(len(create_graph(path=path, read_only=True).episodes()) for path in paths)

    def by_command() -> int:
        return command("episodes", *paths, "--json").count(b"\n")

    return race(rounds, [(own, (20 * stores).__eq__) for own in (by_command, from_python)])


def rows_only(episodes: int, rows: int, rounds: int, folder: Path) -> list[float]:
    """The seconds for scenelog to LeRobot, for lerobot's writer, and for scenelog to Parquet."""
    path, numbers = write_store(folder / "store", episodes, rows), iter(range(1000))

    def export(format: str) -> int:
        return export_dataset(
            path, folder / str(next(numbers)), COLUMNS, rate=RATE, format=format
        ).rows

    formats = [functools.partial(export, format) for format in ("lerobot", "parquet")]
    ours, parquet = race(rounds, [(own, (episodes * rows).__eq__) for own in formats])
    return [ours, lerobot(episodes, rows, 0, folder)[0], parquet]


def resident_bytes(process: int) -> int:
    """Of a process and all that it has started."""
    try:
        pages = int(Path(f"/proc/{process}/statm").read_text().split()[1])
        lists = Path(f"/proc/{process}/task").glob("*/children")
        children = [int(word) for own in lists for word in own.read_text().split()]
    except OSError:
        return 0
    return pages * os.sysconf("SC_PAGE_SIZE") + sum(map(resident_bytes, children))


def run_together(commands: list[list[str]]) -> tuple[float, int]:
    """The seconds until all have ended, and their peak memory."""
    start, peak, variables = time.perf_counter(), 0, {**os.environ, "SVT_LOG": "1"}
    children = [subprocess.Popen(own, env=variables) for own in commands]
    while None in [child.poll() for child in children]:
        peak = max(peak, sum(resident_bytes(child.pid) for child in children))
        time.sleep(0.05)
    assert all(child.returncode == 0 for child in children)
    return time.perf_counter() - start, peak


def cameras(episodes: int, rows: int, rounds: int, folder: Path) -> list[float]:
    """The seconds and the peak memory of the command, and then of ffmpeg alone.

    ffmpeg gets each camera's JPEGs in one file, and encodes both at once, into a video each.
    """
    path, alone = write_store(folder / "store", episodes, rows, 2), []
    columns = {**COLUMNS, **{camera: (camera, "frame") for camera in CAMERAS}}
    ours = [sys.executable, "-m", "scenelog", "-q", "dataset", str(path), "-o", str(folder / "out")]
    ours += f"--rate {RATE} --format lerobot".split()
    ours += [word for name, source in columns.items() for word in ("-c", name, *source)]
    for number, camera in enumerate(CAMERAS):
        with open(folder / camera, "wb") as file:
            file.writelines(jpeg(number, frame) for frame in range(episodes * rows))
        reading = f"ffmpeg -v error -y -f image2pipe -c:v mjpeg -framerate {RATE} -i".split()
        alone.append([*reading, file.name, *ENCODER.split(), f"{file.name}.mp4"])
    samples = []
    for _ in range(rounds):
        samples.append([*run_together([ours]), *run_together(alone)])
        info = json.loads((folder / "out/meta/info.json").read_text())
        assert info["total_frames"] == episodes * rows
        shutil.rmtree(folder / "out")
    return [statistics.median(own) for own in zip(*samples, strict=True)]


if __name__ == "__main__":
    work = {own.__name__: own for own in (end, listing, rows_only, cameras)}[sys.argv[1]]
    print(*work(*map(int, sys.argv[2:-1]), Path(sys.argv[-1])))
