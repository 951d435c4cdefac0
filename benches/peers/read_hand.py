"""Time the reading of a hand from inside a dict: read_hand.py COUNT ROUNDS FOLDER.

Each message has both hands of a HAND_MOVE event, as 25 matrices each, and their states. It prints
the median seconds, opening included, to get the right hand as a COUNT x 400 array: from `series`,
and from an MCAP file of just that hand's float64 bytes, with the default compression. Data that an
earlier run left in FOLDER is used again.
"""

import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import shared
from mcap.reader import make_reader
from mcap.writer import Writer

KEY = "$input/HAND_MOVE"
RATE, JOINTS = 90, 25
LEFT, RIGHT = 1, 2


def hand(side: int, count: int) -> Any:
    """Rigid transforms in column-major order, with the precision of float32, as WebXR gives."""
    random, seconds = np.random.default_rng(side), np.arange(count) / RATE
    matrices = np.zeros((count, JOINTS, 4, 4), np.float32)
    for joint in range(JOINTS):
        waves = np.sin(np.outer(seconds, random.uniform(0.2, 2, 5)) + random.uniform(0, 6, 5))
        yaw, pitch, *position = (waves + random.normal(0, 0.0005, waves.shape)).T
        roll = yaw * pitch
        (a, c, e), (b, d, f) = np.cos([yaw, pitch, roll]), np.sin([yaw, pitch, roll])
        columns = [
            [a * c, b * c, -d],
            [a * d * f - b * e, b * d * f + a * e, c * f],
            [a * d * e + b * f, b * d * e - a * f, c * e],
            0.3 * np.array(position),
        ]
        matrices[:, joint, :, :3] = np.moveaxis(columns, 2, 0)
    matrices[:, :, 3, 3] = 1
    return matrices.reshape(count, -1).astype(np.float64)


def state(matrices: list[float]) -> shared.Record:
    values = dict(zip(["pinch", "squeeze", "tap"], map(abs, matrices[12:15]), strict=True))
    flags = {name: value < 0.1 for name, value in values.items()}
    return flags | {f"{name}Value": value for name, value in values.items()}


def write(rights: Any, folder: Path) -> None:
    times = (shared.EPOCH_MS + np.arange(len(rights)) * 1000 / RATE).tolist()

    def commits() -> Iterator[tuple[float, list[shared.Record]]]:
        yield shared.EPOCH_MS, shared.inserts([KEY])
        for stamp, *hands in zip(times, hand(LEFT, len(rights)), rights, strict=True):
            left, right = (matrices.tolist() for matrices in hands)
            states = {"leftState": state(left), "rightState": state(right)}
            value = {"left": left, "right": right, **states}
            yield stamp, [shared.op("object.set", KEY, "value", value)]

    shared.write_store(folder / "store", shared.messages(commits()))
    with (folder / "right.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        channel = writer.register_channel("right", "float64", schema_id=0)
        for stamp, right in zip(times, rights, strict=True):
            writer.add_message(channel, int(stamp * 1e6), right.tobytes(), int(stamp * 1e6))
        writer.finish()


def by_series(folder: Path) -> Any:
    with shared.open_store(folder) as store:
        return store.series(KEY, ("value", "right")).values


def by_mcap(folder: Path) -> Any:
    with (folder / "right.mcap").open("rb") as file:
        found = make_reader(file).iter_messages("right")
        data = b"".join([message.data for _, _, message in found])
    return np.frombuffer(data).reshape(-1, 16 * JOINTS)


def main(count: int, rounds: int, folder: Path) -> None:
    rights = hand(RIGHT, count)
    folder = shared.written(folder / f"hand-{count}", partial(write, rights))

    def is_right(found: Any) -> bool:
        return found.dtype == rights.dtype and np.array_equal(found, rights)

    print(*shared.race(rounds, [(partial(by, folder), is_right) for by in (by_series, by_mcap)]))


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
