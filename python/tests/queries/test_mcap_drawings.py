"""The shapes, clouds and models of an MCAP export."""

import json
import math
import random
import struct

import numpy as np
import pytest
from support import commit, insert, message, put, remove
from support.mcap_file import Y_UP, Tree, exported, matrix_of

from scenelog import ScenelogWarning, create_graph

URDF = b"""<!DOCTYPE robot><robot name="arm">
  <material name="blue"><color rgba="0 0 1 1"/></material>
  <link name="base"><visual><geometry><box size="1 2 3"/></geometry></visual></link>
  <link name="upper"><visual>
    <origin xyz="0 0 0.5"/><material name="blue"/>
    <geometry><mesh filename="package://arm/meshes/upper arm.STL" scale="1 2 3"/></geometry>
  </visual></link>
  <link name="finger"><visual>
    <geometry><mesh filename="../meshes/tip.dae"/></geometry>
  </visual></link>
  <joint name="grip" type="prismatic">
    <parent link="upper"/><child link="finger"/><origin xyz="1 0 0" rpy="0.1 0.2 0.3"/>
    <axis xyz="0 1 0"/><mimic joint="shoulder" multiplier="2"/><limit lower="0" upper="3"/>
  </joint>
  <joint name="shoulder" type="revolute">
    <parent link="base"/><child link="upper"/><origin xyz="0 0 1"/><axis xyz="0 0 1"/>
  </joint>
</robot>"""
DAE = b"<COLLADA><asset><up_axis>Z_UP</up_axis></asset></COLLADA>"
MESH = random.Random(0).randbytes(600_000)


def stored(name, data):
    return insert(f"$file/{name}", "$nowhere", "$file", data=data)


def turn(axis, angle):
    matrix, (j, k) = np.eye(4), [(axis + 1) % 3, (axis + 2) % 3]
    matrix[[j, k], [j, k]], matrix[j, k], matrix[k, j] = (
        np.cos(angle),
        -np.sin(angle),
        np.sin(angle),
    )
    return matrix


def shift(*by):
    matrix = np.eye(4)
    matrix[:3, 3] = by
    return matrix


def in_world(file, entity, primitive):
    """What takes a unit shape, or a model as Foxglove has loaded it, to the world."""
    size = primitive.scale if hasattr(primitive, "scale") else primitive.size
    pose = matrix_of(primitive.pose.position, primitive.pose.orientation)
    frame = Tree(*file.on("/tf")).matrix(entity.frame_id)
    return frame @ pose @ np.diag([size.x, size.y, size.z, 1])


def test_shapes_have_the_size_place_and_colour_that_the_viewer_gives_them(store, tmp_path):
    commit(
        store,
        insert("table", tag="Group", scale=2, position=[1, 0, 0]),
        insert("box", "table", args=[1, 2, 3], rotation=[0.1, 0.2, 0.3], color="red"),
        insert("ball", tag="Mesh", geometry="sphere", args=[3], material={"color": 0x0000FF}),
        insert("cone", tag="Cone", args=[1, 5], scale=[1, 2, 3], **{"material.opacity": 0.5}),
    )
    file = exported(store, tmp_path)
    [update] = file.on("/shapes/0")
    found = {entity.frame_id: entity for entity in update.entities}
    [box], [ball], [cone] = found["box"].cubes, found["ball"].spheres, found["cone"].cylinders
    upright = turn(0, -math.pi / 2) @ np.diag([2, 2, 5, 1])
    for key, shape, unit in [
        ("box", box, np.diag([1, 2, 3, 1])),
        ("ball", ball, np.diag([6, 6, 6, 1])),
        ("cone", cone, upright),
    ]:
        expected = Y_UP @ store.graph.world_matrix(key) @ unit
        assert (
            in_world(file, found[key], shape) == pytest.approx(expected) and found[key].frame_locked
        )
    assert (box.color.r, box.color.g, ball.color.b, ball.color.r, cone.color.a) == (1, 0, 1, 0, 0.5)
    assert (cone.bottom_scale, cone.top_scale) == (1, 0)


def test_the_last_message_of_each_topic_has_all_its_shapes(store, tmp_path):
    commit(store, insert("shelf", tag="Group"), *(insert(f"n{n}", "shelf") for n in range(40)))
    commit(store, insert("floor"))
    commit(store, put("n0", "position", [1, 0, 0]), put("n1", "note", "unseen"))
    commit(store, put("shelf", "visible", False))
    store.undo()
    commit(store, put("n20", "hide", True))
    shapes = exported(store, tmp_path).under("shapes")
    counts = [[len(update.entities) for update in updates] for updates in shapes.values()]
    assert counts == [[32, 0, 32, 31], [8, 9, 1, 9]]
    assert all(u.deletions[0].type == u.deletions[0].ALL for us in shapes.values() for u in us)


def test_the_shapes_of_merged_recordings_appear_at_their_own_times(store, tmp_path):
    for robot, start in [("left", 500), ("right", 100)]:
        store.append(message(1, insert(robot), session=robot, timestamp=start))
    updates = sum(exported(store, tmp_path).under("shapes").values(), [])
    shown = [[(it.id, it.timestamp.ToMilliseconds()) for it in u.entities] for u in updates]
    assert shown == [[("left", 500)], [("right", 100)]]


def test_a_cloud_is_vuers_buffers_or_arrays(tmp_path):
    rng = np.random.default_rng(0)
    points, colors = rng.random((9, 3)).astype("f2"), rng.integers(256, size=(9, 3), dtype="u1")
    with create_graph(arrays="numpy") as store:
        flat = {"vertices": points.tobytes(), "colors": colors.tobytes()}
        commit(store, insert("a", tag="PointCloud", **flat))
        commit(store, insert("b", tag="PointCloud", vertices=points, colors=colors / 255, scale=2))
        commit(store, put("a", "position", [1, 0, 0]), put("b", "visible", False))
        clouds = exported(store, tmp_path).under("points")
    [a], [b, hidden] = clouds["a/vertices"], clouds["b/vertices"]
    for cloud, scale in [(a, 1), (b, 2)]:
        types = {cloud.fields[0].FLOAT32: "<f4", cloud.fields[0].UINT8: "u1"}
        layout = {field.name: (types[field.type], field.offset) for field in cloud.fields}
        rows = np.frombuffer(cloud.data, np.dtype(layout))
        assert rows.itemsize == cloud.point_stride
        assert rows[["x", "y", "z"]].tolist() == [*map(tuple, (points * scale).tolist())]
        assert rows[["red", "green", "blue", "alpha"]].tolist() == [
            (*c, 255) for c in colors.tolist()
        ]
    assert (a.frame_id, hidden.data) == ("a", b"")


def test_a_mesh_is_a_gltf_model(store, tmp_path):
    vertices, faces = np.eye(4, 3, dtype="f2"), np.array([0, 1, 2, 1, 2, 3], "u4")
    commit(store, insert("m", tag="TriMesh", vertices=vertices.tobytes(), faces=faces.tobytes()))
    file = exported(store, tmp_path)
    [[entity]] = [update.entities for update in file.on("/models/m")]
    glb = entity.models[0].data
    magic, _, length, split = struct.unpack_from("<4sIII", glb)
    gltf, binary = json.loads(glb[20 : 20 + split]), glb[28 + split :]
    assert (magic, length, gltf["buffers"]) == (b"glTF", len(glb), [{"byteLength": len(binary)}])
    assert binary == vertices.astype("f4").tobytes() + faces.tobytes()
    assert [accessor["count"] for accessor in gltf["accessors"]] == [4, 6]
    # Foxglove turns a model from Y up to Z up.
    assert in_world(file, entity, entity.models[0]) @ Y_UP == pytest.approx(Y_UP)


@pytest.mark.parametrize("files_first", [True, False])
def test_a_urdf_is_sent_once_and_then_moved_by_its_joints(store, tmp_path, files_first):
    files = {"arm/meshes/upper arm.STL": MESH, "arm/meshes/tip.dae": DAE, "arm/urdf/a.urdf": URDF}
    robot = insert("arm", tag="Urdf", src="http://host:8012/static/arm/urdf/a.urdf?v=1", scale=2)
    ops = [robot, *(stored(name, data) for name, data in reversed(files.items()))]
    for op in ops[::-1] if files_first else ops:
        commit(store, op)
    for values in ({"shoulder": 0.5}, {"shoulder": 2}, {"other": 1}):
        commit(store, put("arm", "jointValues", values))
    commit(store, remove("arm"))
    store.undo()
    file = exported(store, tmp_path)
    [[base, upper, finger]] = [update.entities for update in file.on("/models/arm")]
    [box], [mesh], [tip] = base.cubes, upper.models, finger.models
    assert (mesh.data, mesh.media_type, mesh.color.b, tip.data) == (MESH, "model/stl", 1, DAE)
    assert file.copies(MESH) == 1

    root, size = Y_UP @ store.graph.world_matrix("arm"), np.diag([1, 2, 3, 1])
    arm = root @ shift(0, 0, 1) @ turn(2, 2)
    hand = arm @ shift(1, 0, 0) @ turn(2, 0.3) @ turn(1, 0.2) @ turn(0, 0.1) @ shift(0, 3, 0)
    assert in_world(file, base, box) == pytest.approx(root @ size)
    assert in_world(file, upper, mesh) @ Y_UP == pytest.approx(arm @ shift(0, 0, 0.5) @ size)
    assert in_world(file, finger, tip) == pytest.approx(hand)
    assert [sample.value for sample in file.on("/numbers/arm/jointValues_shoulder")] == [0.5, 2]


def test_a_model_takes_its_space_once_however_it_is_shown(store, tmp_path):
    commit(store, stored("cup.stl", MESH))
    commit(store, *(insert(f"cup{n}", tag="Stl", src="/workspace/cup.stl") for n in range(4)))
    for n in range(5):
        commit(store, put("cup0", "visible", n % 2 == 1))
    file = exported(store, tmp_path)
    assert [len(updates) for updates in file.under("models").values()] == [1] * 4
    assert (tmp_path / "out.mcap").stat().st_size < 1.1 * len(MESH)
    shown = Tree(*file.on("/tf")).shown()
    assert "$link/cup1/model" in shown and "$link/cup0/model" not in shown


def test_a_model_that_keeps_changing_its_size_is_not_sent_each_time(store, tmp_path):
    commit(store, insert("cup", tag="Obj", text="v 0 0 0"))
    for n in range(2, 20):
        commit(store, put("cup", "scale", n))
    with pytest.warns(ScenelogWarning, match="too often"):
        assert len(exported(store, tmp_path).on("/models/cup")) == 4


@pytest.mark.parametrize(
    ("node", "says"),
    [
        ({"tag": "Glb", "src": "/static/gone.glb"}, 'not in the store.*"/static/gone.glb"'),
        ({"tag": "Urdf", "text": URDF.decode()}, "not in the store.*upper arm.STL"),
        ({"tag": "Urdf", "text": "<robot><link"}, "damaged"),
        ({"tag": "Urdf", "text": "<robot>" * 200_000}, "damaged"),
        ({"tag": "Glb", "buff": b'{"buffers": [{"uri": "a.bin"}]}'}, "several files"),
        ({"tag": "TriMesh", "vertices": [[0, 0, 0]], "faces": [0, 0, 1]}, "damaged"),
        ({"tag": "PointCloud", "vertices": [[0, 0]]}, "rows of 3 or 4"),
        ({"tag": "Torus"}, "no type in Foxglove"),
    ],
    ids=range(8),
)
def test_what_cannot_be_drawn_is_reported(store, tmp_path, node, says):
    commit(store, insert("a", **node))
    with pytest.warns(ScenelogWarning, match=says):
        store.export_mcap(tmp_path / "out.mcap")


def test_a_logged_cloud_keeps_one_topic_in_the_world_whatever_its_size(tmp_path):
    sizes = [900, 3000, 20, 0, 3000]
    with create_graph(arrays="numpy") as store:
        for size in sizes:
            store.log("lidar", {"points": np.ones((size, 3), "f4")})
        file = exported(store, tmp_path)
    clouds = file.on("/points/lidar/points")
    assert [(c.frame_id, len(c.data) // 12) for c in clouds] == [("$world", n) for n in sizes]
    assert not file.under("numbers")


def test_a_clips_base_comes_before_its_first_entry(store, tmp_path):
    store.append_batch(message(n, insert("cup", position=[n, 0, 0])) for n in range(1, 5))
    store.clip(tmp_path / "clip", 2, 4)
    with create_graph(path=tmp_path / "clip") as clip:
        times = [record.log_time for record in exported(clip, tmp_path).records("/tf")]
    assert times == [3 * 10**9 - 1, 3 * 10**9, 4 * 10**9]
