"""Which of a workspace's files the recorder reads. It runs with each supported vuer."""

import json
import os
import random
import struct

import pytest
from vuer import Vuer

from scenelog._recorder import assets

HAS_WORKSPACE = hasattr(Vuer(), "workspace")
OWN, OTHER = ("/workspace", "/static") if HAS_WORKSPACE else ("/static", "/workspace")


def urdf(*meshes):
    links = (
        f'<link><visual><geometry><mesh filename="{m}"/></geometry></visual></link>' for m in meshes
    )
    return f"<robot>{''.join(links)}</robot>"


def glb(model):
    text = json.dumps(model).encode()
    return struct.pack("<4sIII4s", b"glTF", 2, 20 + len(text), len(text), b"JSON") + text


MODELS = {
    "arm/urdf/arm.urdf": urdf("../a.obj", "../b.DAE", "../c.glb", "../d.gltf", "../a.obj").replace(
        "</robot>", '<material><texture filename="skin.png"/></material></robot>'
    ),
    "arm/a.obj": "# mtllib unused.mtl\nmtllib paint/a b.mtl\r\nv 0 0 0\n",
    "arm/paint/a b.mtl": "newmtl a\nmap_Kd -s 1 1 1 -clamp on wood 1.jpg\r\n bump -bm .5 ../n.png",
    "arm/b.DAE": '<COLLADA xmlns="http://www.collada.org/2005/11/COLLADASchema">'
    "<image><init_from> t%201.png </init_from></image>"
    "<surface><init_from>an-id</init_from></surface></COLLADA>",
    "arm/c.glb": glb({"buffers": [{}], "images": [{"uri": "c.ktx2"}, {"uri": "data:,"}]}),
    "arm/d.gltf": '{"buffers": [{"uri": "d.bin"}], "images": [{"uri": "https://x.invalid/d.png"}]}',
}
LEAVES = ["urdf/skin.png", "paint/wood 1.jpg", "n.png", "t 1.png", "c.ktx2", "d.bin"]


class Workspace:
    def __init__(self, folder):
        self.folder, self.warnings = folder, []
        self.write({"key.pem": "private"})
        self.app = Vuer(**{"workspace" if HAS_WORKSPACE else "static_root": str(folder)})
        self.files = assets.Files(self.app, OWN, {"[2001:db8::1]:8012"}, self.warnings.append)

    def write(self, files):
        for name, data in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(data.encode() if isinstance(data, str) else data)

    def names(self, name, prefix=OWN):
        return [name for name, _ in self.files.new_files(f"{prefix}/{name}")]


@pytest.fixture
def space(tmp_path):
    return Workspace(tmp_path / "workspace")


def test_a_model_comes_after_all_its_parts_and_only_changes_come_again(space):
    wanted = {**MODELS, **{f"arm/{name}": name for name in LEAVES}}
    space.write({**wanted, "arm/unused.mtl": ""})
    found = list(space.files.new_files(f"https://[2001:db8::1]:8012{OWN}/arm/urdf/arm.urdf?hot#x"))
    assert sorted(found) == sorted((name, (space.folder / name).read_bytes()) for name in wanted)
    assert found[-1][0] == "arm/urdf/arm.urdf"
    assert space.names("arm/urdf/arm.urdf") == space.names("arm/./t%201.png") == []
    space.write({"arm/n.png": "another"})
    assert space.names("arm/urdf/arm.urdf") == ["arm/n.png"] and not space.warnings


def test_packages_are_found_around_the_urdf_and_in_folders_that_the_scene_names(space):
    near = ["package://arm/a.stl", "package://hand/b.stl", f"package:/{OWN}/c.stl"]
    space.write({"ros/arm/urdf/r.urdf": urdf(*near), "far.urdf": urdf("package://leg/d.stl")})
    space.write(dict.fromkeys(["ros/arm/a.stl", "ros/hand/b.stl", "c.stl", "lib/leg/d.stl"], ""))
    assert space.names("ros/arm/urdf/r.urdf")[:-1] == ["ros/arm/a.stl", "ros/hand/b.stl", "c.stl"]
    assert not space.warnings
    assert space.names("far.urdf") == ["far.urdf"]
    assert space.names("lib") == ["lib/leg/d.stl"]


def test_nothing_else_is_read(space, tmp_path):
    (tmp_path / "outside.stl").write_text("private")
    (space.folder / "link.stl").symlink_to(tmp_path / "outside.stl")
    (space.folder / "loop.stl").symlink_to("loop.stl")
    os.mkfifo(space.folder / "pipe.stl")
    outside = ["../outside.stl", "%2e%2e/outside.stl", "..\\outside.stl", f"{tmp_path}/outside.stl"]
    odd = [*outside, "link.stl", "loop.stl", "pipe.stl", "", ".", "%00", "x" * 5000]
    for name in [*odd, "\ud800"]:
        assert space.names(name) == [], name
    assert space.names("key.pem", OTHER) == space.names("key.pem", f"http://[{OWN}") == []
    parts = [*odd, "key.pem", "key.pem?.stl", "r.urdf", "package://../outside.stl", "http://["]
    space.write({"r.urdf": urdf(*parts), "m.xml": '<mujoco><mesh filename="a.stl"/></mujoco>'})
    space.write({"a.stl": ""})
    assert space.names("r.urdf") + space.names("m.xml") == ["r.urdf", "m.xml"]
    assert len(space.warnings) == 3 and all(len(text) < 1200 for text in space.warnings)


def test_xml_and_json_are_stored_only_as_a_model_or_a_font(space):
    wanted = {"a.xml": '<?xml version="1.0"?><mujoco model="a"/>', "b.JSON": '{"glyphs": {}}'}
    others = {"c.xml": "<robots><password/></robots>", "d.json": '{"private_key": "glyphs"}'}
    space.write(wanted | others)
    assert [found for name in wanted | others for found in space.names(name)] == [*wanted]


def test_a_damaged_model_is_stored_as_it_is(space):
    dice = random.Random(0)
    cases = [("a.gltf", text) for text in ("[]", '{"images": [{"uri": 1}]}', "[" * 100_000)]
    cases += [("a.dae", '<?xml version="1.0" encoding="odd"?><a/>'), ("a.glb", "glTF")]
    for name, model in MODELS.items():
        whole = model.encode() if isinstance(model, str) else model
        for cut in dice.sample(range(len(whole)), 20):
            cases += [(name, whole[:cut]), (name, whole[:cut] + dice.randbytes(1) + whole[cut:])]
    for number, (name, data) in enumerate(cases):
        space.write({f"{number}/{name}": data})
        assert space.names(f"{number}/{name}") == [f"{number}/{name}"]
    assert sum("is damaged" in text for text in space.warnings) == 1


def test_each_limit_gives_one_warning(space, monkeypatch):
    for name, limit in {"MAX_FILE_BYTES": 10, "MAX_TOTAL_BYTES": 25, "MAX_FILES": 4}.items():
        monkeypatch.setattr(assets, name, limit)
    sizes = {"a": 11, "b": 11, "c": 10, "d": 10, "e": 10, "f": 1, "g": 1, "h": 1}
    space.write({f"{name}.png": bytes(size) for name, size in sizes.items()})
    assert [found[0] for name in sizes for found in space.names(f"{name}.png")] == [*"cdfg"]
    assert ["'a." in space.warnings[0], "'e." in space.warnings[1]] == [True] * len(space.warnings)


@pytest.mark.skipif(not HAS_WORKSPACE, reason="older vuer serves one folder")
def test_a_workspace_has_several_folders_and_links(space, tmp_path):
    texts = {
        "one/a": "first",
        "two/a": "second",
        "two/b": "b",
        "two/c": "",
        "two/live": "",
        "e": "d",
    }
    space.write({f"{name}.png": text for name, text in texts.items()})
    app = Vuer(workspace=[space.folder / "one", space.folder / "two"])
    app.workspace.link(b"bytes", "/c.png")
    app.workspace.link(space.folder / "e.png", "/d.png")
    app.workspace.link(pytest.fail, "/live.png")
    space.files = assets.Files(app, OWN, set(), space.warnings.append)
    addresses = [f"/workspace/{name}.png" for name in [*"abcdc", "live"]]
    found = [(name[0], data) for each in addresses for name, data in space.files.new_files(each)]
    assert found == [("a", b"first"), ("b", b"b"), ("c", b"bytes"), ("d", b"d")]
