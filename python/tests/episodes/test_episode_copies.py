"""Copying some episodes to a new store, which is how the others are really deleted."""

import json
import os

import numpy as np
import pytest
from support import commit, insert, put, remove, run_python
from support.episodes import COLUMNS, EPOCH, WITH_CAMERA, record

import scenelog
from scenelog import Operation, create_graph


@pytest.fixture
def copy(tmp_path):
    return tmp_path / "copy.scenelog"


def everything(path):
    """All that a store holds, as text."""
    with create_graph(path=path, read_only=True) as store:
        messages = [entry.msg.to_dict() for entry in store.history()]
        return repr([store.graph_at(0).to_dict(), messages])


def rows(episode, columns=COLUMNS):
    table = episode.table(columns, rate=20)
    return {name: table[name].tolist() for name in table.column_names}


def test_the_copy_has_the_chosen_episodes_and_no_byte_of_the_others(path, copy):
    frames = [[os.urandom(20_000) for _ in range(20)] for _ in range(4)]
    with create_graph("robot", path=path) as robot, create_graph("camera", path=path) as camera:
        commit(robot, insert("table", color="red"), insert("cube", "table", size=2))
        for number in range(4):
            record(robot, number, task=f"task {number}")
            for tick, frame in enumerate(frames[number]):
                stamp = EPOCH + 60_000 * number + 50 * tick
                camera.log("head", {"frame": frame}, timestamp=stamp)
        chosen = robot.episodes()[1::2]
        chosen[0].set(success=True)
        robot.copy_episodes(copy, chosen)
        with create_graph(path=copy) as store:
            assert store.episodes() == chosen
            for ours, theirs in zip(store.episodes(), chosen, strict=True):
                fields = ("state", "start", "end", "properties")
                assert all(getattr(ours, name) == getattr(theirs, name) for name in fields)
                assert rows(ours, WITH_CAMERA) == rows(theirs, WITH_CAMERA)
            assert store.graph.get_node("table").children == ["cube"]
            assert store.graph.get_node("cube").get_property("size") == 2
    files = b"".join(file.read_bytes() for file in copy.iterdir())
    assert [any(own[:64] in files for own in frames[n]) for n in range(4)] == [False, True] * 2
    assert "task 0" not in everything(copy) and "task 1" in everything(copy)
    assert run_python("-m", "scenelog", "verify", copy).returncode == 0
    assert sorted(own.name for own in copy.parent.iterdir()) == [copy.name, path.name]


def test_a_value_that_a_left_out_episode_set_is_gone_and_no_older_one_stands_in(store, copy):
    commit(store, insert("goal", at="first"), insert("old"))
    record(store, 0)
    with store.episode():
        commit(store, put("goal", "at", "secret"), insert("new", hidden="secret"), remove("old"))
        commit(store, Operation("goal", "array.push", "notes", "secret"))
        store.mark("secret")
    commit(store, put("new", "between", 1))
    record(store, 2)
    with pytest.warns(scenelog.ScenelogWarning, match=r'lack a value.*\("goal", "at"\)'):
        store.copy_episodes(copy, store.episodes()[::2])
    assert "secret" not in everything(copy)
    with create_graph(path=copy) as new:
        goals = [rows(own, {**COLUMNS, "at": ("goal", "at")})["at"][0] for own in new.episodes()]
        assert goals == ["first", None]
        assert new.graph.get_node("new").properties == {"between": 1}
        assert new.graph.get_node("old").deleted_at is not None


def test_relative_edits_keep_their_results(store, copy):
    commit(store, insert("arm", q=0))
    for number in range(2):
        with store.episode():
            for tick in range(12):
                store.edit(Operation("arm", "number.add", "q", 1))
                store.commit(timestamp=EPOCH + 60_000 * number + 50 * tick)
    store.copy_episodes(copy, store.episodes()[1:])
    with create_graph(path=copy) as new:
        assert rows(new.episodes()[0])["q"] == list(range(13, 25))


def test_values_that_a_prune_folded_are_left_out_too(path, copy):
    with create_graph(path=path) as store:
        store.edit(insert("table", color="red"))
        store.commit(timestamp=EPOCH - 5000)
        record(store, 0, frame=lambda tick: "secret", task="secret")
        record(store, 1)
        store.prune(scenelog.Retention(entries=30, fold_unacknowledged=True))
        with pytest.warns(scenelog.ScenelogWarning, match="head"):
            store.copy_episodes(copy, store.episodes())
    assert "secret" not in everything(copy) and "red" in everything(copy)


def test_a_folded_value_goes_by_its_episode_whatever_its_clock(path, copy):
    with create_graph(path=path) as store:
        store.log("arm", {"serial": "kept"})
        with store.episode():
            store.log("goal", {"at": "secret"})
            store.log("arm", {"q": np.zeros(2, np.float32)}, timestamp=0.0)
        record(store, 1, start=0)
        store.prune(scenelog.Retention(entries=23, fold_unacknowledged=True))
        with pytest.warns(scenelog.ScenelogWarning, match=r'set: \("goal", "at"\)$'):
            store.copy_episodes(copy, store.episodes())
    assert "secret" not in everything(copy) and "kept" in everything(copy)


@pytest.mark.parametrize("camera_start", [0, EPOCH - 3_600_000])
def test_a_session_whose_clock_is_off_is_copied_by_when_it_wrote(path, copy, camera_start):
    with create_graph("robot", path=path) as robot, create_graph("camera", path=path) as camera:
        for number in range(3):
            with robot.episode():
                for tick in range(5):
                    stamp = 1000.0 * number + 50 * tick
                    robot.log("arm", {"q": tick}, timestamp=EPOCH + stamp)
                    camera.log("head", {"frame": number}, timestamp=camera_start + stamp)
        robot.copy_episodes(copy, robot.episodes()[1:2])
    with create_graph(path=copy) as new:
        assert new.series("head", "frame").values.tolist() == [1] * 5


def test_a_simulations_episodes_and_an_interrupted_one_are_copied(store, copy):
    for number in range(3):
        record(store, number, start=0)
    store.episode()
    store.log("arm", {"q": np.array([3, 0], np.float32)}, timestamp=0.0)
    store.copy_episodes(copy, store.episodes()[1:])
    with create_graph(path=copy) as new:
        assert [own.state for own in new.episodes()] == ["complete", "complete", "interrupted"]
        assert list(map(rows, new.episodes())) == list(map(rows, store.episodes()[1:]))


def test_a_copy_needs_episodes_and_an_unused_path(store, copy):
    episode = record(store, 0)
    with pytest.raises(scenelog.MalformedError, match="none is chosen"):
        store.copy_episodes(copy, [])
    with pytest.raises(TypeError, match="expected episodes"):
        store.copy_episodes(copy, [0])
    with pytest.raises(scenelog.MalformedError, match="none has the id"):
        store.copy_episodes(copy, [record(create_graph(), 0)])
    assert list(copy.parent.iterdir()) == []
    copy.write_text(json.dumps("mine"))
    with pytest.raises(FileExistsError):
        store.copy_episodes(copy, [episode])
    assert copy.read_text() == '"mine"'
