"""Models, clouds and images in Chromium; the lights, the camera, and the folder of assets.

SCENELOG_SHOTS names a folder to keep the screenshots in.
"""

import asyncio
import os
from pathlib import Path

import aiohttp
import numpy as np
import pytest
from support import commit, graph_of, insert, put
from support.apps import in_loop, recorded, scene
from support.browser import chromium, until
from support.drawing import SQUARE, TRIANGLE, pixels_of, write_models
from support.remote import remote_at, remote_of

from scenelog import create_graph
from scenelog.view._playback.options import Options
from scenelog.view._scene.camera import overview
from scenelog.view._server import content_policy, serve

# Which of red, green and blue are bright.
RED, GREEN, BLUE = (1, 0, 0), (0, 1, 0), (0, 0, 1)
YELLOW, PINK = (1, 1, 0), (1, 0, 1)


async def look(page, tmp_path, name, options, colours, least=800):
    shots = Path(os.environ.get("SCENELOG_SHOTS", tmp_path))

    async def shoot():
        await page.hide_controls()
        (image := await page.screenshot()).save(shots / f"{name}.png")
        return all(pixels_of(image, colour) > least for colour in colours) and image

    async with serve(options, 0) as address:
        await page.open(address + "?hideUI=true&noBrand=true", 640, 420)
        image = await until(shoot)
        await page.open("about:blank")
    return image


def exhibits(files, array):
    """Five things with a colour each. `array` makes the pixels, and the first cloud's points."""
    blue = np.tile(np.uint8([0, 0, 255]), (4, 6, 1))
    cloud = {"tag": "PointCloud", "size": 0.5}
    return [
        {"tag": "Urdf", "key": "urdf", "src": f"{files}/arm/arm.urdf", "position": [-1.5, 2, 0]},
        {"tag": "Glb", "key": "glb", "src": f"{files}/a part.glb", "position": [0, 2, 0]},
        {"tag": "Image", "key": "image", "rgb": array(blue), "position": [1.6, 2, 0]},
        {**cloud, "key": "array", "vertices": array(SQUARE + [-1.5, 0.6, 0]), "color": "yellow"},
        {**cloud, "key": "lists", "vertices": (SQUARE + [1.5, 0.6, 0]).tolist()}
        | {"colors": [[1, 0, 1]] * len(SQUARE)},
    ]


@pytest.mark.needs("chromium")
@in_loop
async def test_chromium_draws_models_clouds_and_images(tmp_path):
    write_models(workspace := tmp_path / "workspace")
    with create_graph(path=tmp_path / "made", arrays="numpy") as store:
        commit(store, *(insert(**each) for each in exhibits("/workspace", np.array)))
    stage = [{"tag": "SceneCamera", "key": "eye", "position": [0, 1, 5], "lookAt": [0, 1, 0]}]
    stage.append({"tag": "AmbientLight", "key": "light", "intensity": 2})
    # As the app that was recorded gave them, on a port that is no more.
    sent = exhibits("http://127.0.0.1:1/workspace", np.ndarray.tolist)
    await recorded(tmp_path / "app", scene(bgChildren=stage), scene(*sent))

    async with chromium(tmp_path / "profile") as page:
        for name in ("made", "app"):
            options = Options(tmp_path / name, workspace=workspace)
            await look(
                page, tmp_path, f"exhibits-{name}", options, [RED, GREEN, BLUE, YELLOW, PINK]
            )


@pytest.mark.needs("chromium")
@in_loop
async def test_chromium_lights_what_faces_the_camera_and_reaches_what_is_far(tmp_path):
    far = [insert(str(x), color="#ff00ff", args=[4e3] * 3, position=[x, 0, 0]) for x in (0, 9e3)]
    # Its one face is towards -Y.
    wall = insert("wall", tag="Plane", color="#ffff00", rotation=[np.pi / 2, 0, 0])
    async with chromium(tmp_path / "profile") as page:
        for name, ops, colour in (("far", far, PINK), ("wall", [wall], YELLOW)):
            with create_graph(path=tmp_path / name) as store:
                commit(store, *ops, put(ops[0].key, "materialType", "standard"))
            image = await look(page, tmp_path, name, Options(tmp_path / name, up="z"), [colour])
            # A camera that was held back would be inside the box, or see nothing else.
            assert pixels_of(image, colour) < image.width * image.height / 2


@pytest.mark.parametrize("is_recorded", [False, True])
@in_loop
async def test_a_mesh_that_grows_is_built_afresh_and_one_that_bends_is_not(path, is_recorded):
    small = {"vertices": TRIANGLE.tolist(), "faces": [[0, 1, 2]]}
    steps = [small, {**small, "vertices": (2 * TRIANGLE).tolist()}]
    steps.append({**small, "vertices": SQUARE.tolist()})
    if is_recorded:
        await recorded(path, *(scene({"tag": "TriMesh", "key": "m", **step}) for step in steps))
    else:
        with create_graph(path=path) as store:
            for step in steps:
                commit(store, insert("m", tag="TriMesh", **step))
    with create_graph(path=path, read_only=True) as store:
        positions = [
            frame.entry.position for frame in store.playback() if "m" in frame.changed_keys
        ]
    async with remote_of(Options(path)) as remote:
        keys = []
        for position, step in zip(positions, steps, strict=True):
            await remote.ask(seek=position)
            (mesh,) = remote.page.root["children"]
            assert mesh["vertices"] == np.array(step["vertices"], "<f2").tobytes()
            keys.append(mesh["key"])
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize("form", [np.array, np.ndarray.tolist, lambda a: a.astype("<f2").tobytes()])
def test_the_camera_counts_vertices_but_no_strays(form):
    points = np.array([*(np.tile(SQUARE, (9, 1)) * 8 + [20, 0, 0]), [6e4, 0, 0], [np.nan] * 3])
    cloud = insert("cloud", tag="PointCloud", vertices=form(points), position=[0, 5, 0], scale=2)
    assert overview([graph_of(cloud)]) == ([40, 5, 0], pytest.approx(8 * 2**0.5))


def test_the_camera_leaves_out_what_would_make_the_rest_too_small_to_see():
    def view(*places):
        return overview([graph_of(*(insert(str(x), position=[x, 0, 0]) for x in places))])

    assert view(0, 10, 80)[0] == [40, 0, 0]
    assert view(-1e5, 0, 10, 20, 1e7)[0] == [10, 0, 0]
    assert view(*range(0, 9000, 1000)) == ([4000, 0, 0], pytest.approx(3**0.5 / 2))
    assert view() is None


@pytest.mark.parametrize(("tag", "may_fetch"), [("Box", False), ("MuJoCo", True)])
def test_scripts_come_from_outside_only_for_a_scene_that_needs_a_plugin(path, tag, may_fetch):
    with create_graph(path=path) as store:
        commit(store, insert("a", tag=tag))
    assert ("script-src" not in content_policy(Options(path))) == may_fetch


@in_loop
async def test_no_path_leaves_the_folder_of_assets(path, tmp_path):
    create_graph(path=path).close()
    (inside := tmp_path / "assets" / "sub").mkdir(parents=True)
    (inside / "model.txt").write_text("a model")
    (secret := tmp_path / "assets-secret.txt").write_text("private")
    (inside / "same").symlink_to("model.txt")
    (inside / "file").symlink_to(secret)
    (inside / "folder").symlink_to(tmp_path)
    # A server may send `name.gz` in place of `name`.
    (inside / "model.txt.gz").symlink_to(secret)
    ups = ["../", "sub/../../", "%2e%2e/", "..%2f", "%2e%2e%2f", "%252e%252e/", "..%5c", "..\\"]
    ups += [f"{tmp_path}/", f"{tmp_path}/".replace("/", "%2f"), "sub/folder/", "%00/../../"]
    outside = [*(up + secret.name for up in ups), "sub/file", "sub/model.txt.gz", "", "sub/"]

    async def get(target):
        """On a bare socket, since a client would tidy the path."""
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        headers = f"Host: 127.0.0.1:{port}\r\nAccept-Encoding: gzip\r\nConnection: close"
        writer.write(f"GET /workspace/{target} HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        answer = await reader.read()
        writer.close()
        return int(answer.split()[1]), answer.partition(b"\r\n\r\n")[2]

    async with serve(Options(path, workspace=inside.parent), 0) as address:
        port = int(address.rstrip("/").split(":")[2])
        assert await get("sub/model.txt") == await get("sub/same") == (200, b"a model")
        for target in outside:
            status, body = await get(target)
            assert status in (400, 403, 404) and b"private" not in body, target
    async with serve(Options(path), 0) as address, aiohttp.ClientSession() as http:
        assert (await http.get(f"{address}workspace/sub/model.txt")).status == 404


@pytest.mark.parametrize("has_folder", [False, True])
@in_loop
async def test_each_missing_file_is_named_once(path, tmp_path, capsys, has_folder):
    write_models(folder := tmp_path / "workspace")
    sources = ["/workspace/a%20part.glb?v=1", "http://127.0.0.1:1/workspace/gone.glb"]
    sources += ["/workspace/gone.glb", "/workspace/\x1b[2J\n%00\u202e" + "x" * 5000, "/other.glb"]
    with create_graph(path=path) as store:
        commit(store, *(insert(str(n), tag="Glb", src=src) for n, src in enumerate(sources)))
    options = Options(path, workspace=folder if has_folder else None)
    async with serve(options, 0) as address, aiohttp.ClientSession() as http:
        for _ in range(2):
            async with remote_at(address) as remote:
                await remote.until()
            # As the client asks for a model, and for a mesh that the model names.
            for name in ("a part.glb", "gone.glb", "arm/meshes/gone.stl"):
                await http.get(f"{address}workspace/{name}")
    lines = capsys.readouterr().err.splitlines()
    names = ["a part.glb'", "gone.glb'", r"\x1b[2J\n\x00\u202exx", "arm/meshes/gone.stl'"]
    for line, name in zip(lines, names[has_folder:], strict=True):
        assert f"'{name}" in line and line.isprintable() and len(line) < 1000
        assert ("or in" if has_folder else "--assets") in line


@in_loop
async def test_the_list_of_missing_files_ends(path, capsys):
    with create_graph(path=path) as store:
        commit(store, *(insert(str(n), tag="Glb", src=f"/workspace/{n}") for n in range(50)))
    async with remote_of(Options(path)) as remote:
        await remote.until()
    *named, last = capsys.readouterr().err.splitlines()
    assert len(named) == 20 and "more files" in last
