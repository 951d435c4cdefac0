"""Beginning, ending, labelling and listing episodes, and which samples are theirs."""

import subprocess
import time

import numpy as np
import pytest
from support import start_python
from support.episodes import COLUMNS, EPOCH, record

import scenelog
from scenelog import create_graph

KILLED = """
import sys, scenelog
store = scenelog.create_graph("robot", path=sys.argv[1])
store.episode(task="doomed")
for tick in range(5):
    store.log("arm", {"q": [0, tick]}, timestamp=1000.0 + 50 * tick)
print(flush=True)
sys.stdin.read()
"""


def states(store):
    return [episode.state for episode in store.episodes()]


def samples(store, episode, node="arm", path="q"):
    return store.series(node, path, episode, episode).values.tolist()


def test_an_episode_is_listed_with_its_ends_and_properties(store):
    before = time.time() * 1000
    with store.episode({"two words": 1}, task="pick") as episode:
        assert (episode.index, episode.state, store.episodes()[0].end) == (0, "open", None)
        episode.set(success=np.bool_(True), goal=np.array([1.0, 2.0]))
    (listed,) = store.episodes()
    assert listed == episode and (listed.index, listed.state) == (0, "complete")
    assert before - 1 <= listed.start <= listed.end <= time.time() * 1000 + 1
    assert listed.properties == {"two words": 1, "task": "pick", "success": True, "goal": [1, 2]}
    assert store.tracks() == []


def test_an_exception_or_the_next_episode_interrupts_one(store):
    with pytest.raises(KeyboardInterrupt), store.episode():
        store.log("arm", {"q": 0})
        raise KeyboardInterrupt
    store.log("arm", {"q": 1})
    store.episode()
    store.log("arm", {"q": 2})
    last = store.episode()
    store.log("arm", {"q": 3})
    last.end()
    last.end()
    assert states(store) == ["interrupted", "interrupted", "complete"]
    assert [samples(store, episode) for episode in store.episodes()] == [[0], [2], [3]]


def test_any_episode_can_be_relabelled_discarded_and_restored(path):
    with create_graph(path=path) as store:
        record(store, 0, success=True)
        store.episode()
    with create_graph("reviewer", path=path) as store:
        first, second = store.episodes()
        first.set(success=False)
        first.discard()
        second.discard()
        assert (first.state, first.properties) == ("discarded", {"success": False})
        first.restore()
        second.restore()
        assert states(store) == ["complete", "interrupted"]
        second.complete()
        assert (second.state, second.end) == ("complete", second.start)
        with pytest.raises(scenelog.MalformedError, match=r"\$end"):
            first.set({"$end": 0})
        with pytest.raises(scenelog.MalformedError, match="timestamp"):
            store.episode(timestamp=float("nan"))
    with create_graph(path=path, read_only=True) as store, pytest.raises(scenelog.ReadOnlyError):
        store.episodes()[0].discard()


@pytest.mark.parametrize("session", ["robot", "another"])
def test_a_kill_ends_an_episode_at_its_last_entry(path, session):
    with start_python("-c", KILLED, path, stdin=subprocess.PIPE) as child:
        child.stdout.readline()
        with create_graph(path=path, read_only=True) as reader:
            assert states(reader) == ["open"]
            child.kill()
            child.wait()
            assert states(reader) == ["interrupted"]
    with create_graph(session, path=path) as store:
        store.log("arm", {"q": [9, 9]}, timestamp=5000.0)
        record(store, 1, 3, start=6000)
        killed, after = store.episodes()
        assert (killed.state, killed.start, killed.end) == ("interrupted", 1000, 1200)
        assert samples(store, killed) == [[0, tick] for tick in range(5)]
        assert (after.state, samples(store, after)) == ("complete", [[1, 0], [1, 1], [1, 2]])


def test_a_reader_does_not_take_an_episode_that_has_ended_since_for_interrupted(path):
    with create_graph(path=path) as store:
        episode = store.episode()
        with create_graph(path=path, read_only=True) as reader:
            episode.end()
            assert states(reader) == ["open"]
            reader.refresh()
            assert states(reader) == ["complete"]


def test_an_operator_that_writes_no_samples_loses_none_in_a_crash(path):
    with create_graph("robot", path=path) as robot:
        with create_graph("operator", path=path) as operator:
            operator.episode()
            for tick in range(3):
                robot.log("arm", {"q": tick})
        record(robot, 1, start=time.time() * 1000 + 10)
        assert states(robot) == ["interrupted", "complete"]
        assert samples(robot, robot.episodes()[0]) == [0, 1, 2]


def test_another_process_can_end_an_episode(path):
    with create_graph("robot", path=path) as robot, create_graph("pedal", path=path) as pedal:
        with pytest.raises(RuntimeError), robot.episode():
            robot.log("arm", {"q": 0})
            pedal.episodes()[0].complete()
            robot.log("arm", {"q": 1})
            raise RuntimeError
        (episode,) = robot.episodes()
        assert (episode.state, samples(robot, episode)) == ("complete", [0])


def test_other_sessions_samples_count_by_their_time_however_late(path):
    with create_graph("robot", path=path) as robot, create_graph("camera", path=path) as camera:
        for number in range(2):
            record(robot, number, start=EPOCH + 2000 * number)
        for tick in range(-2, 62):
            camera.log("head", {"frame": tick}, timestamp=EPOCH + 50 * tick, wait=False)
        camera.flush()
        first, second = robot.episodes()
        assert samples(robot, first, "head", "frame") == list(range(20))
        table = second.table({**COLUMNS, "frame": ("head", "frame")}, rate=20)
        assert table["frame"].tolist() == list(range(40, 60))
        assert table["q"].tolist() == [[1, tick] for tick in range(20)]


@pytest.mark.parametrize("has_checkpoint", [False, True])
def test_episodes_stay_apart_where_time_is_reset(path, has_checkpoint):
    with create_graph("sim", path=path) as sim, create_graph("camera", path=path) as camera:
        for number in range(4):
            with sim.episode():
                # A set-up by the wall clock.
                sim.log("goal", {"at": number})
                for tick in range(30 - number):
                    sim.log("arm", {"q": [number, tick]}, timestamp=50.0 * tick)
                    camera.log("head", {"frame": [number, tick]}, timestamp=50.0 * tick)
        if has_checkpoint:
            sim.checkpoint()
        columns = {**COLUMNS, "frame": ("head", "frame"), "goal": ("goal", "at")}
        for number, episode in enumerate(sim.episodes()):
            rows = [[number, tick] for tick in range(30 - number)]
            assert (episode.start, episode.end) == (0, 50 * (len(rows) - 1))
            table = episode.table(columns, rate=20)
            assert table["q"].tolist() == table["frame"].tolist() == rows
            assert table["goal"].tolist() == [number] * len(rows)
            assert samples(sim, episode, "head", "frame") == rows


def test_one_wild_stamp_does_not_move_an_episode(store):
    before = time.time() * 1000
    with store.episode():
        for tick in range(9):
            store.log("arm", {"q": tick}, timestamp=0.0 if tick in (0, 8) else None)
    (episode,) = store.episodes()
    assert before - 1 <= episode.start <= episode.end <= time.time() * 1000 + 1


@pytest.mark.parametrize("options", [{"rate": 20}, {"on": "q"}, {}])
def test_rows_begin_once_each_stream_has_a_sample_and_other_values_are_held(store, options):
    store.log("goal", {"at": 7}, timestamp=EPOCH - 1)
    record(store, 0, frame=lambda tick: tick)
    episode = record(store, 1, frame=lambda tick: 100 + tick if tick >= 3 else None)
    columns = {**COLUMNS, "frame": ("head", "frame"), "goal": ("goal", "at")}
    table = episode.table(columns, **options)
    assert table["frame"].tolist() == list(range(103, 120))
    assert table["q"].tolist() == [[1, tick] for tick in range(3, 20)]
    assert table["goal"].tolist() == [7] * 17


@pytest.mark.parametrize("seed", range(20))
def test_jitter_neither_repeats_nor_skips_a_sample_at_the_streams_own_rate(store, seed):
    random = np.random.default_rng(seed)
    with store.episode() as episode:
        for tick in range(60):
            for node, lag in ("arm", 0), ("head", 4):
                stamp = EPOCH + tick * 1000 / 30 + lag + random.uniform(-5, 5)
                store.log(node, {"q": tick}, timestamp=stamp)
    table = episode.table({**COLUMNS, "head": ("head", "q")}, rate=30)
    assert table["q"].tolist() == table["head"].tolist() == list(range(60))


def test_an_episode_is_an_end_of_a_range(store, path):
    episodes = [record(store, number, 2) for number in range(4)]
    store.mark("later")
    numbers = lambda *ends: store.series("arm", "q", *ends).values[:, 0].tolist()  # noqa: E731
    assert numbers(episodes[1], episodes[2]) == [1, 1, 2, 2]
    assert numbers(episodes[3], "later") == numbers(episodes[3]) == [3, 3]
    assert numbers(None, episodes[0]) == [0, 0]
    assert store.table(COLUMNS, episodes[1], episodes[2])["q"][:, 0].tolist() == [1, 1, 2, 2]
    with pytest.raises(scenelog.MalformedError, match="before the start"):
        numbers(episodes[2], episodes[0])
    store.clip(path, episodes[1], episodes[2])
    with create_graph(path=path) as clip:
        assert clip.episodes() == episodes[1:3] and states(clip) == ["complete"] * 2
        assert samples(clip, clip.episodes()[1]) == [[2, 0], [2, 1]]


def test_episodes_travel_to_peers_and_through_sync(tmp_path):
    peer = create_graph("peer", arrays="lists")
    with create_graph("robot", on_send=peer.receive, path=tmp_path / "a") as store:
        record(store, 0, task="pick").set(success=True)
        store.sync(tmp_path / "remote")
    with create_graph(path=tmp_path / "b") as replica:
        replica.sync(tmp_path / "remote")
        for own in peer, replica:
            (episode,) = own.episodes()
            assert (episode.state, episode.start, episode.end) == ("complete", EPOCH, EPOCH + 950)
            assert episode.properties == {"task": "pick", "success": True}
            assert len(samples(own, episode)) == 20


def test_a_prune_drops_episodes_without_renumbering_the_rest(path):
    with create_graph(path=path) as store:
        first = record(store, 0)
        record(store, 1)
        store.prune(scenelog.Retention(entries=30, fold_unacknowledged=True))
        (episode,) = store.episodes()
        assert (episode.index, len(samples(store, episode))) == (1, 20)
        with pytest.raises(scenelog.PrunedError, match="episode 0"):
            first.table(COLUMNS)


@pytest.mark.parametrize("is_within", [False, True])
def test_another_sessions_goal_at_a_reset_is_for_the_next_episode(path, is_within):
    with create_graph("sim", path=path) as sim, create_graph("planner", path=path) as planner:
        for number in range(3):
            if not is_within:
                planner.log("goal", {"at": number}, timestamp=0.0)
            with sim.episode():
                if is_within:
                    planner.log("goal", {"at": number}, timestamp=0.0)
                for tick in range(20):
                    sim.log("arm", {"q": tick}, timestamp=50.0 * tick)
        tables = [own.table({**COLUMNS, "at": ("goal", "at")}, rate=20) for own in sim.episodes()]
        assert [table["at"].tolist() for table in tables] == [[number] * 20 for number in range(3)]


def test_an_episode_ends_with_its_latest_stamp_that_is_no_outlier(store):
    with store.episode():
        for stamp in 0, 500, 9e9, 1000, 1500, 200:
            store.log("arm", {"q": 0}, timestamp=float(stamp))
    assert [(own.start, own.end) for own in store.episodes()] == [(0, 1500)]


def test_an_operator_by_the_wall_clock_can_mark_a_simulations_episodes(path):
    with create_graph("sim", path=path) as sim, create_graph("operator", path=path) as operator:
        for number in range(2):
            with operator.episode():
                for tick in range(20):
                    sim.log("arm", {"q": [number, tick]}, timestamp=50.0 * tick)
        for number, episode in enumerate(operator.episodes()):
            rows = episode.table(COLUMNS, rate=20)["q"].tolist()
            assert rows == [[number, tick] for tick in range(20)]
