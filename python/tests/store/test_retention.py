"""Retention by size and by age, and beside late messages."""

import os
import time

import pytest

import scenelog
from scenelog import Operation, Retention


def test_a_limit_in_bytes_bounds_the_folder(tmp_path):
    retention = Retention(bytes=12e6)
    with scenelog.create_graph("camera", path=tmp_path, retention=retention) as store:
        for _ in range(300):
            image = os.urandom(100_000)
            store.edit(Operation(key="scene", otype="string.set", path="image", value=image))
            store.commit()
        assert 30 < store.position - store.info().folded < 120
        assert store.graph.get_node("scene").get_property("image") == image
    assert sum(file.stat().st_size for file in tmp_path.iterdir()) <= 12e6


@pytest.mark.parametrize("limits", [{"bytes": -1}, {"bytes": 1, "entries": 1}])
def test_one_limit_must_be_given(limits):
    with pytest.raises(ValueError, match="or else bytes"):
        Retention(**limits)


def with_a_late_message():
    store, laptop = scenelog.create_graph("robot"), scenelog.create_graph("a-laptop")
    for x in range(20):
        store.edit(Operation(key="scene", otype="number.set", path="x", value=x))
        store.ack(store.commit().id)
    laptop.edit(Operation(key="lamp", otype="node.insert", path=""))
    store.append(laptop.commit())
    return store


def test_a_prune_keeps_the_scene_of_every_kept_entry():
    store = with_a_late_message()
    assert store.prune(Retention(entries=5)).folded == 16
    assert store.graph_at(18).get_node("scene").properties == {"x": 17}


@pytest.mark.parametrize("on_send", [None, lambda message: None])
def test_an_outbox_gives_way_to_a_limit_in_bytes_unless_it_has_a_peer(tmp_path, on_send):
    with scenelog.create_graph("camera", path=tmp_path, on_send=on_send) as store:
        for _ in range(30):
            image = os.urandom(100_000)
            store.edit(Operation(key="scene", otype="string.set", path="image", value=image))
            store.commit()
    with scenelog.create_graph("other", path=tmp_path) as store:
        report = store.prune(Retention(bytes=1e6))
        assert (report.folded > 20, bool(report.stopped_by)) == (not on_send, bool(on_send))


@pytest.mark.parametrize("stamp", [5.0, 14 * 86400e3, (time.time() - 86400) * 1000])
def test_age_is_how_long_the_store_has_held_an_entry(store, stamp):
    for x in range(5):
        store.edit(Operation(key="scene", otype="number.set", path="x", value=x))
        store.ack(store.commit(timestamp=stamp + x).id)
    assert store.prune(Retention(seconds=3600)).folded == 0
    time.sleep(0.1)
    assert store.prune(Retention(seconds=0.05)).folded == 5


@pytest.mark.parametrize("otype", ["number.set", "number.multiply"])
def test_a_late_write_behind_the_base_gives_the_laws_scene_or_a_warning(recwarn, otype):
    robot, laptop, whole = (scenelog.create_graph(name) for name in ["robot", "laptop", "whole"])
    for x in range(5):
        robot.edit(Operation(key="scene", otype="number.set", path="x", value=x))
        robot.edit(Operation(key="scene", otype="number.add", path="sum", value=x))
        whole.append(robot.commit())
    robot.prune(Retention(entries=0, fold_unacknowledged=True))
    path = "gain" if otype == "number.set" else "sum"
    laptop.edit(Operation(key="scene", otype=otype, path=path, value=40_000))
    late = laptop.commit()
    whole.append(late)
    assert robot.append(late).behind_base
    warned = ["may differ" in str(warning.message) for warning in recwarn]
    assert (robot.graph == whole.graph, warned) == (
        (True, []) if path == "gain" else (False, [True])
    )
