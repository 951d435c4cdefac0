"""Things for the viewer to draw, and ways to tell what it drew."""

import json
import struct

import numpy as np

from scenelog.view import to_scene

from .plain_page import tidy

SQUARE = np.mgrid[-0.5:0.5:8j, -0.5:0.5:8j, 0:0:1j].reshape(3, -1).T
URDF = """<robot name="arm"><link name="base"><visual>
  <geometry><mesh filename="meshes/plate.stl"/></geometry>
  <material name="red"><color rgba="1 0 0 1"/></material>
</visual></link></robot>"""
TRIANGLE = np.array([[-0.7, -0.5, 0], [0.7, -0.5, 0], [0, 0.7, 0]], "<f4")


def write_models(folder):
    """A red triangle as a URDF with its mesh, and a green one as a GLB."""
    (folder / "arm/meshes").mkdir(parents=True)
    (folder / "arm/arm.urdf").write_text(URDF)
    facet = struct.pack("<I3f", 1, 0, 0, 1) + TRIANGLE.tobytes()
    (folder / "arm/meshes/plate.stl").write_bytes(bytes(80) + facet + bytes(2))

    data = TRIANGLE.tobytes()
    box = {"min": TRIANGLE.min(axis=0).tolist(), "max": TRIANGLE.max(axis=0).tolist()}
    green = {"baseColorFactor": [0, 1, 0, 1], "metallicFactor": 0}
    model = {
        "asset": {"version": "2.0"},
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0}],
        "meshes": [{"primitives": [{"attributes": {"POSITION": 0}, "material": 0}]}],
        "materials": [{"pbrMetallicRoughness": green}],
        "accessors": [{"bufferView": 0, "componentType": 5126, "count": 3, "type": "VEC3", **box}],
        "bufferViews": [{"buffer": 0, "byteLength": len(data)}],
        "buffers": [{"byteLength": len(data)}],
    }
    text = json.dumps(model).encode()
    text += b" " * (-len(text) % 4)
    chunks = b"".join(
        struct.pack("<I4s", len(body), kind) + body
        for kind, body in ((b"JSON", text), (b"BIN", data))
    )
    (folder / "a part.glb").write_bytes(struct.pack("<4sII", b"glTF", 2, 12 + len(chunks)) + chunks)


def drawn(page):
    return page.shown()["children"]


def serialized(component):
    """vuer's versions name the method differently."""
    return (getattr(component, "_serialize", None) or component.serialize)()


def drawing(graph):
    return [*map(tidy, serialized(to_scene(graph)).get("children", []))]


def pixels_of(image, colour):
    """How many are of this colour. vuer's axes, below the middle, have too few to pass a test."""
    pixels, bright = np.asarray(image, dtype=int), np.array(colour, bool)
    least, most = pixels[..., bright].min(axis=2), pixels[..., ~bright].max(axis=2)
    return int((least > most + 80).sum())


def centres(image):
    """For pink and yellow, where its pixels lie from left (0) to right (1); None if there are few.

    The viewer's own axes are red, green and blue.
    """
    pixels = np.asarray(image, dtype=int)
    found = []
    for lacking in (1, 2):
        others = np.delete(pixels, lacking, axis=2).min(axis=2)
        columns = np.nonzero(others > pixels[..., lacking] + 60)[1]
        found.append(columns.mean() / image.width if len(columns) > 100 else None)
    return found


def pose(*position):
    """A matrix by columns, as WebXR has it."""
    return [*np.eye(4)[:3].ravel().tolist(), *position, 1]


def hand(x, y, z, size=0.03):
    """The 25 joints of a flat hand whose fingers point up."""
    fingers = [(f - 2, joint + 1) for f in range(5) for joint in range(4 if f == 0 else 5)]
    return [n for a, b in [(0, 0), *fingers] for n in pose(x + size * a, y + size * b, z)]
