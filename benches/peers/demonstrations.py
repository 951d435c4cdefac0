"""Made-up joints and camera frames, for scenelog and for lerobot alike."""

from typing import Any

import numpy as np
from PIL import Image

RATE = 30
JOINTS = 44
CAMERAS = ["head", "wrist"]


def joints(seed: int, count: int) -> Any:
    steps = np.random.default_rng(seed).normal(0, 0.01, (count, JOINTS))
    return steps.cumsum(axis=0).astype(np.float32)


def pictures(seed: int) -> list[Any]:
    """Five seconds of a camera that circles over a texture, with a sensor's noise."""
    random, texture = np.random.default_rng(seed), np.zeros((720, 880, 3))
    for side, weight in (6, 0.6), (40, 0.3), (200, 0.1):
        coarse = Image.fromarray(random.integers(0, 256, (side, side, 3), np.uint8))
        texture += weight * np.asarray(coarse.resize((880, 720), Image.Resampling.BICUBIC))
    angles = np.linspace(0, 2 * np.pi, 5 * RATE, endpoint=False)
    corners = (120 + 110 * np.stack([np.sin(angles), np.cos(angles)], axis=1)).astype(int)
    views = (texture[top : top + 480, left : left + 640] for top, left in corners)
    return [
        (view + random.normal(0, 2, (480, 640, 1))).clip(0, 255).astype(np.uint8) for view in views
    ]
