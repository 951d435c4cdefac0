"""Time one recorder on camera frames: record_frames.py RECORDER COUNT FOLDER.

It prints the seconds for each frame, from opening the recording until that is closed and durable.
Making the frames, importing, and reading the recording back are not counted.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

SHAPE = (480, 640, 3)

Frames = list[Any]
Recorder = Callable[[Frames, Path], float]


def sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def scenelog_recorder(arrays: str, deferred: bool = False) -> Recorder:
    def record(frames: Frames, path: Path) -> float:
        from scenelog import CRDTMessage, Operation, create_graph

        images = frames if arrays == "numpy" else [frame.tobytes() for frame in frames]
        start = time.perf_counter()
        with create_graph("camera", path=path, arrays=arrays) as store:
            for n, image in enumerate(images, 1):
                op = Operation(key="scene", otype="string.set", path="image", value=image)
                if deferred:
                    stamp = 1000 * time.time()
                    store.append_deferred(CRDTMessage(f"c:{n}", "c", {"c": n}, n, stamp, [op]))
                else:
                    store.edit(op)
                    store.commit()
        seconds = time.perf_counter() - start
        with create_graph(path=path, read_only=True) as store:
            found = (entry.msg.ops[0].value for entry in store.history())
            for image, frame in zip(found, frames, strict=True):
                if arrays != "numpy":
                    image = np.frombuffer(image, np.uint8).reshape(SHAPE)
                assert image.dtype == frame.dtype and np.array_equal(image, frame)
        return seconds

    return record


def record_rerun(frames: Frames, path: Path) -> float:
    os.environ["RERUN_ANALYTICS_ENABLED"] = "false"
    import rerun

    start = time.perf_counter()
    recording = rerun.RecordingStream("benchmark")
    recording.save(path)
    for n, frame in enumerate(frames):
        recording.set_time("frame", sequence=n)
        recording.log("camera", rerun.Image(frame))
    recording.flush()
    recording.disconnect()
    sync(path)
    seconds = time.perf_counter() - start
    assert path.stat().st_size >= sum(frame.nbytes for frame in frames)
    return seconds


def record_mcap(frames: Frames, path: Path) -> float:
    from mcap.reader import make_reader
    from mcap.writer import Writer

    images = [frame.tobytes() for frame in frames]
    start = time.perf_counter()
    with path.open("wb") as file:
        writer = Writer(file)
        writer.start()
        channel = writer.register_channel("camera", "rgb8", schema_id=0)
        for image in images:
            stamp = time.time_ns()
            writer.add_message(channel, log_time=stamp, data=image, publish_time=stamp)
        writer.finish()
    sync(path)
    seconds = time.perf_counter() - start
    with path.open("rb") as file:
        assert [message.data for _, _, message in make_reader(file).iter_messages()] == images
    return seconds


RECORDERS: dict[str, Recorder] = {
    "bytes": scenelog_recorder("lists"),
    "numpy": scenelog_recorder("numpy"),
    "deferred": scenelog_recorder("lists", deferred=True),
    "rerun": record_rerun,
    "mcap": record_mcap,
}


def main(recorder: str, count: int, folder: Path) -> None:
    random = np.random.default_rng(1)
    frames = [random.integers(0, 256, SHAPE, np.uint8) for _ in range(count)]
    print(RECORDERS[recorder](frames, folder / "recording") / count)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]))
