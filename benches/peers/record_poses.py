"""Time one recorder in a control loop: record_poses.py RECORDER TICKS POSES FOLDER.

Each tick has a time, and for each pose a position and a quaternion as numpy arrays. It prints the
seconds for each tick, from opening the recording until that is closed and durable. Making the
arrays, importing, and reading the recording back are not counted.
"""

import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from record_frames import sync

# The time in milliseconds, and each pose's key, position and quaternion.
Tick = tuple[float, list[tuple[str, Any, Any]]]
Recorder = Callable[[list[Tick], Path], float]


def numbers(ticks: list[Tick]) -> list[list[float]]:
    return [[*position, *quaternion] for _, poses in ticks for _, position, quaternion in poses]


def scenelog_recorder(wait: bool) -> Recorder:
    def record(ticks: list[Tick], path: Path) -> float:
        from scenelog import Operation, create_graph

        start = time.perf_counter()
        with create_graph("robot", path=path) as store:
            store.edit_batch(Operation(key, "node.insert", "") for key, _, _ in ticks[0][1])
            store.commit()
            for stamp, poses in ticks:
                ops = []
                for key, position, quaternion in poses:
                    ops.append(Operation(key, "vector3.set", "position", position))
                    ops.append(Operation(key, "quaternion.set", "quaternion", quaternion))
                store.edit_batch(ops)
                store.commit(timestamp=stamp, wait=wait)
        seconds = time.perf_counter() - start
        with create_graph(path=path, read_only=True) as store:
            messages = [entry.msg for entry in store.history(1)]
        values = [op.value for message in messages for op in message.ops]
        assert [message.timestamp for message in messages] == [stamp for stamp, _ in ticks]
        assert [a + b for a, b in zip(values[::2], values[1::2], strict=True)] == numbers(ticks)
        return seconds

    return record


def log_recorder(is_client: bool, each: bool) -> Recorder:
    """It logs a sample for `each` pose, or else one for the tick, with a pose as 7 floats."""

    def record(ticks: list[Tick], path: Path) -> float:
        from write_together import start_owner

        from scenelog import create_graph

        owner, pipe = start_owner(path) if is_client else (None, None)
        whole = [(at, {key: np.concatenate(pose) for key, *pose in poses}) for at, poses in ticks]
        start = time.perf_counter()
        with create_graph("robot", path=path) as store:
            for stamp, poses in ticks if each else ():
                for key, position, quaternion in poses:
                    sample = {"position": position, "quaternion": quaternion}
                    store.log(key, sample, timestamp=stamp, wait=False)
            for stamp, sample in () if each else whole:
                store.log("robot", sample, timestamp=stamp, wait=False)
        seconds = time.perf_counter() - start
        if owner:
            pipe.send(0), owner.join()
        with create_graph(path=path, read_only=True) as store:
            ops = [op for entry in store.history() for op in entry.msg.ops if op.path]
        assert np.concatenate([op.value for op in ops]).reshape(-1, 7).tolist() == numbers(ticks)
        return seconds

    return record


def record_rerun(ticks: list[Tick], path: Path) -> float:
    os.environ["RERUN_ANALYTICS_ENABLED"] = "false"
    import rerun

    start = time.perf_counter()
    recording = rerun.RecordingStream("benchmark")
    recording.save(path)
    for stamp, poses in ticks:
        recording.set_time("sensor", timestamp=stamp / 1000)
        for key, position, quaternion in poses:
            recording.log(key, rerun.Transform3D(translation=position, quaternion=quaternion))
    recording.flush()
    recording.disconnect()
    sync(path)
    seconds = time.perf_counter() - start
    # It keeps 32 bits of each number.
    assert path.stat().st_size >= 3 * 7 * len(numbers(ticks))
    return seconds


def as_json(position: Any, quaternion: Any) -> bytes:
    return json.dumps({"position": position.tolist(), "quaternion": quaternion.tolist()}).encode()


def as_bytes(position: Any, quaternion: Any) -> bytes:
    return bytes(position.tobytes() + quaternion.tobytes())


def mcap_recorder(encoding: str, encode: Callable[[Any, Any], bytes]) -> Recorder:
    def record(ticks: list[Tick], path: Path) -> float:
        from mcap.reader import make_reader
        from mcap.writer import Writer

        start = time.perf_counter()
        with path.open("wb") as file:
            writer = Writer(file)
            writer.start()
            channels = {key: writer.register_channel(key, encoding, 0) for key, _, _ in ticks[0][1]}
            for stamp, poses in ticks:
                nanoseconds = int(stamp * 1e6)
                for key, position, quaternion in poses:
                    data = encode(position, quaternion)
                    writer.add_message(channels[key], nanoseconds, data, nanoseconds)
            writer.finish()
        sync(path)
        seconds = time.perf_counter() - start
        with path.open("rb") as file:
            found = [message.data for _, _, message in make_reader(file).iter_messages()]
        assert found == [encode(*pose) for _, poses in ticks for _, *pose in poses]
        return seconds

    return record


RECORDERS: dict[str, Recorder] = {
    "deferred": scenelog_recorder(wait=False),
    "durable": scenelog_recorder(wait=True),
    "log": log_recorder(is_client=False, each=False),
    "log-client": log_recorder(is_client=True, each=False),
    "log-each": log_recorder(is_client=False, each=True),
    "log-each-client": log_recorder(is_client=True, each=True),
    "rerun": record_rerun,
    "mcap-json": mcap_recorder("json", as_json),
    "mcap-bytes": mcap_recorder("float64", as_bytes),
}


def main(recorder: str, count: int, poses: int, folder: Path) -> None:
    random = np.random.default_rng(1)
    ticks = [
        (1.76e12 + n, [(f"link{k}", random.random(3), random.random(4)) for k in range(poses)])
        for n in range(count)
    ]
    print(RECORDERS[recorder](ticks, folder / "recording") / count)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), Path(sys.argv[4]))
