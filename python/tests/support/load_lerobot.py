"""Saves every row that the package `lerobot` gives of a dataset: load_lerobot.py FOLDER FILE.npz"""

import sys

import numpy as np
from lerobot.datasets.lerobot_dataset import LeRobotDataset

if __name__ == "__main__":
    dataset = LeRobotDataset("local/dataset", root=sys.argv[1])
    assert dataset.meta.stats["action"]["q99"].shape == dataset.meta.features["action"]["shape"]
    columns = {}
    for index in range(len(dataset)):
        for name, value in dataset[index].items():
            is_video = name in dataset.meta.video_keys
            value = (value * 255).round().byte() if is_video else value
            columns.setdefault(name, []).append(np.asarray(value))
    np.savez(sys.argv[2], **{name: np.stack(values) for name, values in columns.items()})
