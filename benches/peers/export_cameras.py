"""Measure the MCAP export of a rig with cameras: export_cameras.py SECONDS FOLDER.

The rig logs two JPEG cameras and an action at 30 Hz, and 14 joints at 120 Hz. It prints the file's
size over the store's. Rerun's converter must find each image and each sample of the joints, and an
import must give the same entries.
"""

import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
import shared
from record_jpegs import generate

from scenelog import create_graph

os.environ["RERUN_ANALYTICS_ENABLED"] = "false"
import rerun  # noqa: E402

CAMERAS = ("head", "wrist")
JOINTS_PER_FRAME = 4


def write(frames: int, folder: Path) -> list[list[float]]:
    """Returns the joints' samples."""
    images, ticks = iter(generate(len(CAMERAS) * frames)), JOINTS_PER_FRAME * frames
    joints = np.random.default_rng(0).normal(0, 0.001, (ticks, 14)).cumsum(axis=0).tolist()
    with create_graph("rig", path=folder / "store") as store:
        for tick, q in enumerate(joints):
            samples = {"robot": {"q": q}}
            if tick % JOINTS_PER_FRAME == 0:
                samples["action"] = {"q": [angle + 0.01 for angle in q]}
                samples |= {camera: {"image": next(images)} for camera in CAMERAS}
            for key, sample in samples.items():
                store.log(key, sample, timestamp=shared.EPOCH_MS + tick * 1000 / 120, wait=False)
    return joints


def check_in_rerun(folder: Path, frames: int, joints: list[list[float]]) -> None:
    convert = ["mcap", "convert", folder / "run.mcap", "--output", folder / "run.rrd"]
    subprocess.run([sys.executable, "-m", "rerun", *convert], check=True, capture_output=True)
    images, found = Counter[str](), []
    for chunk in rerun.chunk.RrdReader(folder / "run.rrd").stream():
        batch = chunk.to_record_batch()
        if "EncodedImage:blob" in batch.schema.names:
            images[chunk.entity_path] += chunk.num_rows
        elif chunk.entity_path == "/numbers/robot/q" and not chunk.is_static:
            found += [row[0]["values"] for row in batch["scenelog.Numbers:message"].to_pylist()]
    assert images == {f"/images/{camera}/image": frames for camera in CAMERAS}
    assert sorted(found) == sorted(joints)


def main(seconds: int, folder: Path) -> None:
    joints = write(30 * seconds, folder)
    with shared.open_store(folder) as store:
        ratio = store.export_mcap(folder / "run.mcap").bytes / store.info().disk_bytes
        shared.command("import", folder / "copy", folder / "run.mcap")
        with create_graph(path=folder / "copy", read_only=True) as copy:
            assert all(a == b for a, b in zip(store.history(), copy.history(), strict=True))
    check_in_rerun(folder, 30 * seconds, joints)
    print(ratio)


if __name__ == "__main__":
    main(int(sys.argv[1]), Path(sys.argv[2]))
