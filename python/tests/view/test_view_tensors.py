"""What the viewer sends for tensors."""

import io

import msgpack
import numpy as np
import pytest
import vuer.schemas
from PIL import Image
from support import graph_of, insert, put

from scenelog.view._scene.camera import bounds, extent
from scenelog.view._scene.elements import to_elements
from scenelog.view._scene.graph_mirror import GraphMirror


def sent(tag, **properties):
    (element,) = to_elements(graph_of(insert("a", tag=tag, **properties)))
    return msgpack.unpackb(msgpack.packb(element))


def test_small_tensors_go_as_lists():
    arrays = {"position": np.array([1, 2, 3], "f4"), "args": np.ones(3), "scale": np.array(2)}
    arrays["material"] = {"color": np.zeros(3, "u1")}
    lists = {"position": [1, 2, 3], "args": [1, 1, 1], "scale": 2, "material": {"color": [0, 0, 0]}}
    assert sent("Box", **arrays) == sent("Box", **lists)
    assert bounds(extent(graph_of(insert("a", **arrays))))[0] == [1, 2, 3]


@pytest.mark.parametrize("colors", [np.full((3, 4), 7, "u1"), np.eye(3)])
def test_meshes_go_as_vuer_sends_them(colors):
    cloud = {"vertices": np.arange(9.0).reshape(3, 3), "colors": colors}
    mesh = {**cloud, "faces": np.array([[0, 1, 2]]), "uv": np.ones((3, 2))}
    for tag, arrays in (("PointCloud", cloud), ("TriMesh", mesh)):
        theirs = getattr(vuer.schemas, tag)(**{k: array.copy() for k, array in arrays.items()})
        ours = sent(tag, **arrays)
        assert all(ours[name] == getattr(theirs, name) for name in arrays)


@pytest.mark.parametrize("shape", [(2, 5), (2, 5, 1), (2, 5, 3), (2, 5, 4)])
def test_an_image_goes_as_a_file(shape):
    pixels = np.arange(np.prod(shape), dtype="u1").reshape(shape)
    for given in (pixels, pixels / 255):
        image = Image.open(io.BytesIO(sent("ImageBackground", src=given)["src"]))
        assert np.array_equal(image, pixels.squeeze())


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "f2", "f8"])
def test_no_tensor_stops_the_show(dtype):
    odd = [
        np.zeros(shape, dtype) for shape in [(), (0,), (10**8, 0), (2, 2), (2, 2, 2), (300, 300)]
    ]
    for array in [*odd, np.full((2, 3), np.nan), np.full((2, 3), 1e300)]:
        names = ["vertices", "colors", "faces", "src", "position", "args", "material", "other"]
        ops = [put(key, name, array) for key in "ab" for name in names]
        graph, mirror = graph_of(insert("a", tag="TriMesh"), insert("b", "a"), *ops), GraphMirror()
        events = [mirror.replace(graph), *mirror.update(graph, ["a", "b"])]
        assert [event["etype"] for event in msgpack.unpackb(msgpack.packb(events))] == [
            "SET",
            "UPSERT",
        ]


def test_nested_lists_go_as_tensors_do():
    points, pixels = np.arange(12.0).reshape(3, 4), np.arange(30, dtype="u1").reshape(2, 5, 3)
    mesh = {"vertices": points, "faces": np.array([[0, 1, 2]]), "colors": np.eye(3)}
    for tag, arrays in (("TriMesh", mesh), ("Image", {"src": pixels})):
        assert sent(tag, **{name: a.tolist() for name, a in arrays.items()}) == sent(tag, **arrays)
    assert sent("TriMesh", **mesh)["vertices"] == points[:, :3].astype("<f2").tobytes()
    image = sent("Image", src=pixels)
    assert image["aspect"] == 2.5 and np.array_equal(Image.open(io.BytesIO(image["rgb"])), pixels)


@pytest.mark.parametrize("vertices", [None, [], [[1, 2, 3], [4]], ["a"], [{}], 7])
def test_a_cloud_without_usable_vertices_is_an_empty_one(vertices):
    assert sent("PointCloud", vertices=vertices)["vertices"] == b""
