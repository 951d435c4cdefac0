"""Time lerobot's own writer: lerobot_writer.py EPISODES ROWS CAMERAS FOLDER.

It prints the seconds for all of it, and those within `save_episode`. The imports are not counted.
"""

import sys
import time

import numpy as np
from demonstrations import CAMERAS, JOINTS, RATE, joints, pictures
from lerobot.datasets.lerobot_dataset import LeRobotDataset


def main(episodes: int, rows: int, cameras: int, folder: str) -> None:
    names = [f"observation.images.{camera}" for camera in CAMERAS[:cameras]]
    vector = {"dtype": "float32", "shape": (JOINTS,), "names": None}
    video = {"dtype": "video", "shape": (480, 640, 3), "names": ["height", "width", "channels"]}
    features = {"observation.state": vector, "action": vector, **dict.fromkeys(names, video)}
    frames = [pictures(number) for number in range(cameras)]
    vectors = [joints(number, rows) for number in range(episodes)]
    start, saving = time.perf_counter(), 0.0
    dataset = LeRobotDataset.create("local/peer", RATE, features, root=folder)
    for own in vectors:
        for row, values in enumerate(own):
            images = {name: frames[at][row % len(frames[at])] for at, name in enumerate(names)}
            row_of = {"observation.state": values, "action": np.negative(values), "task": "wave"}
            dataset.add_frame({**row_of, **images})
        before = time.perf_counter()
        dataset.save_episode()
        saving += time.perf_counter() - before
    dataset.finalize()
    assert dataset.meta.total_frames == episodes * rows
    print(time.perf_counter() - start, saving)


if __name__ == "__main__":
    main(int(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4])
