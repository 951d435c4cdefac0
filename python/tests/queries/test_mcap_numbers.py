"""The topics of an MCAP export that a plot reads."""

import math

import numpy as np
import pytest
from support import add, commit, insert, message, put
from support.mcap_file import exported

from scenelog import Operation, ScenelogWarning, create_graph


def plotted(file):
    def numbers(sample):
        return sample.value if hasattr(sample, "value") else list(sample.values)

    return {name: [*map(numbers, samples)] for name, samples in file.under("numbers").items()}


def test_each_number_that_is_logged_has_a_topic_with_its_times(tmp_path):
    with create_graph(arrays="numpy") as store:
        for n in range(3):
            sample = {"q": [0.5, n], "position": np.full((2, 2), n, "f2"), "mode": "idle", "no": []}
            state = {"closed": n == 1, "force": {"x": 0}, "pads": [{"axes": [n]}]}
            store.log("robot", {**sample, "grip": state}, timestamp=10 * n)
        with store.episode(task="reach", seed=3):
            store.mark("go")
        file = exported(store, tmp_path)
    assert plotted(file) == {
        "robot/q": [[0.5, 0], [0.5, 1], [0.5, 2]],
        "robot/position": [[0] * 4, [1] * 4, [2] * 4],
        "robot/grip_closed": [0, 1, 0],
        "robot/grip_force_x": [0, 0, 0],
        "robot/grip_pads_0_axes": [[0], [1], [2]],
    }
    assert all(sample.HasField("value") for sample in file.on("/numbers/robot/grip_force_x"))
    assert [r.publish_time for r in file.records("/numbers/robot/q")] == [0, 10**7, 2 * 10**7]
    assert file.channels["/numbers/robot/grip_force_x"].metadata["property"] == "grip.force.x"


def test_a_lost_sample_is_nan(store, tmp_path):
    store.log("hand", {"tip": [1.5, None]})
    [[first, second]] = plotted(exported(store, tmp_path))["hand/tip"]
    assert first == 1.5 and math.isnan(second)


def test_edits_late_samples_and_undos_give_the_value_that_results(store, tmp_path):
    store.append_batch(message(n, add(2)) for n in (1, 2))
    store.append_batch(message(n, put("scene", "level", n)) for n in (3, 5, 4))
    store.append(message(6, put("scene", "level", 9)))
    store.append(message(7, Operation("_meta", "meta.undo", "", target_msg_id="peer:6")))
    found = plotted(exported(store, tmp_path))
    assert found == {"scene/count": [2, 4], "scene/level": [3, 4, 5, 9, 5]}


def test_a_scene_has_topics_only_for_what_changes_and_is_not_on_tf(store, tmp_path):
    commit(store, *(insert(f"n{n}", args=[1, 2, n], opacity=0.5) for n in range(50)))
    commit(store, put("n1", "position", [1, 0, 0]), put("n2", "opacity", 1), put("n3", "scale", 2))
    file = exported(store, tmp_path)
    assert plotted(file) == {"n2/opacity": [0.5, 1], "n3/scale": [2]}
    assert [record.sequence for record in file.records("/numbers/n2/opacity")] == [1, 2]


def test_a_large_array_is_a_cloud_or_is_reported(store, tmp_path):
    points = np.random.default_rng(0).random((5000, 3), "f4")
    store.log("lidar", {"points": points, "ranges": points.ravel()})
    with pytest.warns(ScenelogWarning, match=r'too large to plot \(1\), first "ranges"'):
        file = exported(store, tmp_path)
    assert [cloud.data for cloud in file.on("/points/lidar/points")] == [points.tobytes()]
    assert not file.under("numbers")
