"""Retention by size and by arrival."""

import os

import pytest

import scenelog
from scenelog import Operation, Retention


def test_a_limit_in_bytes_bounds_the_folder(tmp_path):
    retention = Retention(bytes=12e6, fold_unacknowledged=True)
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


def test_a_prune_by_arrival_keeps_the_scenes_that_the_default_warns_of():
    store = with_a_late_message()
    assert store.prune(Retention(entries=5, by_arrival=True)).folded == 16
    assert store.graph_at(18).get_node("scene").properties == {"x": 17}

    store = with_a_late_message()
    with pytest.warns(scenelog.ScenelogWarning, match="by_arrival"):
        store.prune(Retention(entries=5))
    with pytest.raises(scenelog.PrunedError):
        store.graph_at(18)
