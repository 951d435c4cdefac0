"""Measure a recording of JPEG frames of 30 to 60 kB: record_jpegs.py COUNT ROUNDS FOLDER.

It prints three medians each for scenelog deferred, scenelog with each frame durable, and MCAP with
one sync at the end: the bytes given to system calls (wchar) and those sent to the disk
(write_bytes), both for each byte of frame, and the processor seconds of all threads for each frame.
They run from opening the recording until that is closed. If ROUNDS is 0, they are nan.

Two peaks of memory follow, each of a new process and above what its imports took: that of `series`
over the bytes that it returns, and the bytes to stream a table of the frames into pyarrow. These
read a store that an earlier run left in FOLDER, if there is one.
"""

import io
import math
import multiprocessing
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import shared
from mcap.reader import make_reader
from mcap.writer import Writer
from PIL import Image
from record_frames import sync

from scenelog import Operation, create_graph

# A picture recurs only after 13 MB, which is beyond what a compressor here looks back on.
PICTURES = 300
SMALLEST, LARGEST = 30_000, 60_000

Frames = list[bytes]


def pictures() -> Iterator[bytes]:
    """Blurred noise, of more or less detail."""
    random = np.random.default_rng(1)
    while True:
        detail = random.integers(8, 28)
        noise = Image.fromarray(random.integers(0, 256, (3 * detail, 4 * detail, 3), np.uint8))
        file = io.BytesIO()
        noise.resize((640, 480), Image.Resampling.BICUBIC).save(file, "JPEG")
        if SMALLEST <= file.tell() <= LARGEST:
            yield file.getvalue()


def generate(count: int) -> Frames:
    """A comment segment with its number makes each frame distinct. It stands before the end."""
    pool = [picture for _, picture in zip(range(min(count, PICTURES)), pictures(), strict=False)]
    return [pool[n % PICTURES][:-2] + b"\xff\xfe\0\x0a%08d\xff\xd9" % n for n in range(count)]


def stamp(n: int) -> float:
    return shared.EPOCH_MS + n * 1000 / 30


def record(frames: Frames, folder: Path, wait: bool) -> None:
    with create_graph("camera", path=folder / "store") as store:
        for n, frame in enumerate(frames):
            store.edit(Operation("scene", "string.set", "image", frame))
            store.commit(timestamp=stamp(n), wait=wait)


def read(folder: Path) -> Iterator[bytes]:
    with shared.open_store(folder) as store:
        yield from (entry.msg.ops[0].value for entry in store.history())


def record_mcap(frames: Frames, folder: Path) -> None:
    with (folder / "run.mcap").open("wb") as file:
        writer = Writer(file)
        writer.start()
        channel = writer.register_channel("camera", "jpeg", schema_id=0)
        for n, frame in enumerate(frames):
            nanoseconds = int(stamp(n) * 1e6)
            writer.add_message(channel, nanoseconds, frame, nanoseconds)
        writer.finish()
    sync(folder / "run.mcap")


def read_mcap(folder: Path) -> Iterator[bytes]:
    with (folder / "run.mcap").open("rb") as file:
        yield from (message.data for _, _, message in make_reader(file).iter_messages())


RECORDERS = [
    (partial(record, wait=False), read),
    (partial(record, wait=True), read),
    (record_mcap, read_mcap),
]


def counters() -> Any:
    written = [shared.proc_field("io", name) for name in ("wchar", "write_bytes")]
    return np.array([*written, time.process_time()])


def costs(frames: Frames, rounds: int, folder: Path) -> list[float]:
    size, samples = sum(map(len, frames)), np.empty((rounds, len(RECORDERS), 3))
    for first in range(rounds):
        for turn in range(len(RECORDERS)):
            index = (first + turn) % len(RECORDERS)
            write, read_back = RECORDERS[index]
            with tempfile.TemporaryDirectory(dir=folder) as name:
                before = counters()
                write(frames, Path(name))
                samples[first, index] = (counters() - before) / [size, size, len(frames)]
                assert all(a == b for a, b in zip(read_back(Path(name)), frames, strict=True))
    return np.median(samples, axis=0).ravel().tolist() if rounds else [math.nan] * 9


def by_series(folder: Path) -> Iterable[Any]:
    with shared.open_store(folder) as store:
        return store.series("scene", "image").values


def by_table(folder: Path) -> Iterator[Any]:
    with shared.open_store(folder) as store:
        for batch in pa.RecordBatchReader.from_stream(store.table({"image": ("scene", "image")})):
            yield from (cell.as_py() for cell in batch["image"])


def peak(by: Callable[[Path], Iterable[Any]], folder: Path) -> tuple[int, list[int]]:
    """The most memory that reading adds to this process, and each frame's checksum."""
    before = shared.proc_field("status", "VmRSS")
    checksums = list(map(zlib.crc32, by(folder)))
    return 1024 * (shared.proc_field("status", "VmHWM") - before), checksums


def main(count: int, rounds: int, folder: Path) -> None:
    frames, peaks = generate(count), []
    kept = shared.written(folder / f"jpegs-{count}", partial(record, frames, wait=False))
    recording = costs(frames, rounds, folder)
    for by in (by_series, by_table):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            most, checksums = child.submit(peak, by, kept).result()
        assert checksums == list(map(zlib.crc32, frames))
        peaks.append(most)
    print(*recording, peaks[0] / sum(map(len, frames)), peaks[1])


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), Path(sys.argv[3]))
