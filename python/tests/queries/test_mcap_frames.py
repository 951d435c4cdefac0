"""The frames of an MCAP export, against `world_matrix`."""

import math
import os
import random

import numpy as np
import pytest
from support import commit, insert, message, put
from support.mcap_file import Y_UP, Tree, exported

from scenelog import Operation, Retention, ScenelogWarning, create_graph

SEEDS = int(os.environ.get("SCENELOG_MCAP_SEEDS", "12"))


def move(key, parent):
    return Operation(key, "node.move", "", parent_key=parent)


def remove(key):
    return Operation(key, "node.remove", "")


def parents(graph):
    """Of each node that hangs from the root."""
    found, stack = {}, [(graph.root_key, "$world")]
    while stack:
        key, parent = stack.pop()
        found[key] = parent
        stack.extend((child.key, key) for child in graph.get_children(key))
    return found


def assert_shows(tree, graph, upright=Y_UP):
    assert {name: tree.chain(name)[1] for name in tree.shown()} == parents(graph)
    for key in tree.shown():
        frame, world = tree.matrix(key), upright @ graph.world_matrix(key)
        assert frame[:, 3] == pytest.approx(world[:, 3], rel=1e-5, abs=1e-5), key
        # What the frame leaves out must be a scale and a shear, with any mirror in X.
        rest = frame[:3, :3].T @ world[:3, :3]
        assert np.abs(np.tril(rest, -1)).max() <= 1e-5 * np.abs(rest).max(), key
        assert min(rest[1, 1], rest[2, 2]) >= 0, key


def assert_follows(store, folder):
    file, start = exported(store, folder), store.info().earliest_position
    trees = (trees for trees in file.trees() if trees[0] > start)
    for frame, (position, played, sought) in zip(store.playback(start), trees, strict=True):
        assert position == frame.entry.position
        assert_shows(played, frame.graph)
        assert sought.latest == played.latest
    return file


def placement(rng):
    def numbers(count, low=-2):
        return [rng.uniform(low, 2) for _ in range(count)]

    turn = np.array(numbers(4))
    return rng.choice(
        [
            ("position", numbers(3)),
            ("position", numbers(3)),
            ("rotation", numbers(3)),
            ("quaternion", (turn / np.linalg.norm(turn)).astype("f4").tolist()),
            ("scale", rng.uniform(0.5, 2)),
            ("scale", [rng.choice([-1, 1, 1]) * size for size in numbers(3, low=0.5)]),
        ]
    )


def story(rng, length):
    """Edits of all kinds by one writer after another, of which many are late, or undone."""
    keys = [f"n{number}" for number in range(rng.choice([4, 12, 24]))]

    def operation():
        key, parent = (
            rng.choice(keys),
            rng.choice(["scene", *keys] if rng.random() < 0.7 else [None]),
        )
        props = dict(placement(rng) for _ in range(3))
        return rng.choice(
            [
                *[insert(key, parent, **props), move(key, parent)] * 2,
                *[put(rng.choice([key] * 9 + ["scene"]), *placement(rng))] * 4,
                Operation(key, "node.replace", "", props, "Box", parent),
                remove(key),
            ]
        )

    for number in range(1, length + 1):
        ops = [operation() for _ in range(rng.randint(1, 3))]
        if rng.random() < 0.15:
            otype = rng.choice(["meta.undo", "meta.undo", "meta.redo"])
            ops = [Operation("_meta", otype, "", target_msg_id=f"w{rng.randint(1, number)}:1")]
        lamport = rng.randint(1, number) if rng.random() < 0.2 else number
        yield message(1, *ops, session=f"w{number}", lamport=lamport, timestamp=number // 3)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_frames_follow_the_scene_in_playback_and_after_any_seek(store, tmp_path, seed):
    store.append_batch(story(random.Random(seed), 120))
    assert len(assert_follows(store, tmp_path).on("/tf")) > 20


@pytest.mark.filterwarnings("ignore::scenelog.ScenelogWarning")
def test_a_pruned_store_starts_from_its_earliest_scene(store, tmp_path):
    store.append_batch(story(random.Random(1), 120))
    assert store.prune(Retention(entries=70)).folded
    file = assert_follows(store, tmp_path)
    assert_shows(Tree(file.on("/tf")[0]), store.graph_at(store.info().earliest_position))
    assert [e["position"] for e in file.on("/messages")] == [e.position for e in store.history()]


def test_frames_follow_long_stretches_in_order_between_late_entries(store, tmp_path):
    rng = random.Random(0)
    store.append(message(1, insert("a"), insert("b", "a"), insert("c", "b"), timestamp=1))
    for n in range(2, 500):
        ops = [put(rng.choice("abc"), *placement(rng)) for _ in range(rng.randint(1, 3))]
        if n in (20, 200):
            ops = [Operation("_meta", "meta.undo", "", target_msg_id=f"peer:{n + 3}")]
        if n in (300, 330):
            ops = [put("b", "transform.position", [0.5, 0.5, 0.5] if n == 300 else None)]
        store.append(message(n, *ops, lamport=n - 5 if n == 480 else n, timestamp=n))
    assert_follows(store, tmp_path)


def test_a_clip_starts_from_its_base(store, path, tmp_path):
    commit(store, insert("table", position=[1, 0, 0], scale=2), insert("cup", "table"))
    for height in range(1, 5):
        commit(store, put("cup", "position", [0, height, 0]))
    store.mark("go")
    store.clip(path, start=store.marks()[0])
    with create_graph(path=path) as clip:
        commit(clip, put("cup", "position", [0, 9, 0]))
        file = assert_follows(clip, tmp_path)
    assert_shows(Tree(file.on("/tf")[0]), store.graph)
    assert "base.json" in file.attachments


def test_a_store_with_no_entries_has_its_scene(store, tmp_path):
    assert Tree(*exported(store, tmp_path).on("/tf")).shown() == {"scene"}
    store.append(message(7, insert("cup", position=[1, 2, 3])))
    store.compact()
    with create_graph(initial_snapshot=store.get_snapshot()) as copy:
        file = exported(copy, tmp_path)
    assert_shows(Tree(*file.on("/tf")), store.graph)
    assert [record.log_time for record in file.records("/tf")] == [7 * 10**9]


def test_a_parent_and_its_child_can_change_places(store, tmp_path):
    commit(store, insert("a"), insert("b", "a"), *(insert(f"still{n}") for n in range(30)))
    commit(store, put("still0", "position", [1, 0, 0]))
    commit(store, move("b", "scene"), move("a", "b"))
    for x in range(3):
        commit(store, put("b", "position", [x + 1, 0, 0]))
    assert_follows(store, tmp_path)


@pytest.mark.parametrize("up", [None, [0, 1, 0], [0, 0, 1], [0, 0, -1], [3, 0, 4], [0, 0, 0], "z"])
def test_up_becomes_z(store, tmp_path, up):
    is_vector = isinstance(up, list) and any(up)
    commit(store, insert("top", position=up if is_vector else [0, 1, 0]))
    commit(store, insert("side", position=[1, 0, 0]), put("scene", "up", up))
    tree = Tree(*exported(store, tmp_path).on("/tf"))
    assert tree.matrix("top")[:3, 3] == pytest.approx([0, 0, math.hypot(*up) if is_vector else 1])
    if up != [3, 0, 4]:
        assert tree.matrix("side")[:3, 3] == pytest.approx([1, 0, 0])


@pytest.mark.parametrize("scale", [[0, 1, 1], [1, 0, 1], [1, 1, 0], [-1, 1, 1], 1e-3])
def test_a_flat_or_mirrored_node_keeps_its_turn(store, tmp_path, scale):
    turn = {"rotation": [0.3, -2.9, 1.1]}
    commit(store, insert("plain", **turn), insert("odd", scale=scale, **turn))
    commit(store, insert("child", "odd", position=[1, 2, 3], scale=0))
    tree = Tree(*exported(store, tmp_path).on("/tf"))
    assert tree.matrix("odd") == pytest.approx(tree.matrix("plain"))
    where = (Y_UP @ store.graph.world_matrix("child"))[:, 3]
    assert tree.matrix("child")[:, 3] == pytest.approx(where)


def test_a_placement_that_is_not_finite_takes_the_node_away_for_a_while(store, tmp_path):
    commit(store, insert("hand"), insert("finger", "hand", position=[0, 0, 1]))
    commit(store, put("hand", "position", [math.nan, 0, 0]))
    commit(store, put("hand", "position", [1, 0, 0]))
    with pytest.warns(ScenelogWarning, match='not finite, first that of "hand"'):
        shown = [played.shown() for _, played, _ in exported(store, tmp_path).trees()]
    assert shown == [{"scene", "hand", "finger"}, {"scene"}, {"scene", "hand", "finger"}]


def test_a_pose_may_be_an_array_and_one_that_cannot_be_read_takes_the_node_away(store, tmp_path):
    pose = np.array([[0, -1, 0, 1], [1, 0, 0, 2], [0, 0, 1, 3], [0, 0, 0, 1]])
    commit(store, insert("hand", matrix=pose), insert("foot", position=[1, 2]))
    with pytest.warns(ScenelogWarning, match='position of node "foot" cannot be read'):
        tree = Tree(*exported(store, tmp_path).on("/tf"))
    assert tree.shown() == {"scene", "hand"}
    assert tree.matrix("hand") == pytest.approx(Y_UP @ pose)


def test_a_long_key_names_its_frame_in_full(store, tmp_path):
    commit(store, insert("k" * 300, position=[1, 2, 3]), insert("next"))
    assert_follows(store, tmp_path)


def test_no_key_takes_the_name_of_another_frame(store, tmp_path):
    commit(store, *map(insert, ["world", "$world", "$$world", "$nowhere", "$", "$1"]))
    names = {"scene", "world", "$$world", "$$$world", "$$nowhere", "$$", "$1"}
    assert Tree(*exported(store, tmp_path).on("/tf")).shown() == names


def test_an_entry_writes_what_it_changes_however_large_the_scene(store, tmp_path):
    rng, count = random.Random(0), 2000
    commit(store, insert("arm", scale=2), insert("stand"))
    commit(store, *(insert(f"n{n}", "arm", position=[n, 1, 2]) for n in range(count)))
    for _ in range(200):
        turn = np.array([rng.gauss(0, 1) for _ in range(4)])
        commit(store, put("arm", "quaternion", (turn / np.linalg.norm(turn)).astype("f4").tolist()))
    commit(store, put("arm", "color", "red"))
    commit(store, move("arm", "stand"))
    for n in range(count):
        commit(store, put(f"n{n}", "position", [0, 0, n]))
    file = exported(store, tmp_path)
    assert [len(tf.transforms) for tf in file.on("/tf")] == [1, 2, count] + [1] * (201 + count)

    repeats = [(r.sequence, len(tf.transforms)) for t, r, tf in file.messages if "_rest" in t]
    assert not [position for position, _ in repeats if 3 < position <= 203]
    assert sum(size for _, size in repeats) < 15 * count
