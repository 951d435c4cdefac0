"""Several processes that write one store, and are killed, stopped or run out of disk."""

import itertools
import multiprocessing
import os
import random
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import add, build_library, commit, count, run_python, script_environment, start_python

import scenelog
from scenelog import Retention, create_graph

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD and fork")

FORK = multiprocessing.get_context("fork")
FULL = bool(os.environ.get("SCENELOG_KILLS"))


def frame(n):
    return bytes([n % 251]) * 40_000


def write(store, n):
    """The session's message n, of a kind that depends on n. Returns whether it is durable."""
    name, wait = store.session_id, n % 3 == 0
    if n % 4 == 1:
        store.log(name, {"frame": frame(n), "n": n}, timestamp=n, wait=wait)
    else:
        store.edit(scenelog.Operation("scene", "number.add", name, 1))
        store.commit(timestamp=n, wait=wait)
    return wait


def stored(path, name):
    """How many messages the session has, after checking that each is there once and in order."""
    with create_graph(path=path, read_only=True) as store:
        last, graph = store.have().get(name, 0), store.graph
        messages = [entry.msg for entry in store.history() if entry.msg.session_id == name]
    assert all(message.id == f"{name}:{message.timestamp:.0f}" for message in messages)
    frames = range(1, last + 1, 4)
    assert graph.get_node("scene").get_property(name, 0) == last - len(frames)
    assert not frames or graph.get_node(name).get_property("frame") == frame(frames[-1])
    return last


def serve(path, name):
    """A writer that does what its standard input says, and answers each line."""
    store, numbers = create_graph(name, path=path), itertools.count(1)
    print("open", flush=True)
    for line in sys.stdin:
        try:
            if line == "write\n":
                while not write(store, n := next(numbers)):
                    pass
                print(n, flush=True)
            else:
                store.checkpoint()
                store.prune(Retention(entries=2, fold_unacknowledged=True))
                print(0, flush=True)
        except scenelog.ScenelogError as error:
            print(type(error).__name__, flush=True)
    store.close()


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library("troubled_disk.c", tmp_path_factory.mktemp("library"))


@pytest.fixture
def start(library, tmp_path):
    started = []

    def start(path, name, **variables):
        troubled = {"LD_PRELOAD": str(library), "TROUBLED_FOLDER": str(tmp_path)}
        environment = script_environment(**troubled, **variables)
        started.append(start_python(__file__, path, name, stdin=-1, env=environment))
        assert started[-1].stdout.readline() == "open\n"
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()


def ask(process, line):
    """Its answer, which is empty if it has died."""
    try:
        os.write(process.stdin.fileno(), f"{line}\n".encode())
    except BrokenPipeError:
        return ""
    return process.stdout.readline().strip()


@pytest.mark.parametrize("victim", ["owner", "client"])
def test_a_kill_at_any_step_loses_and_doubles_nothing(victim, start, tmp_path):
    for step in itertools.count(1, 1 if FULL or victim == "client" else 7):
        path = tmp_path / f"{step}.scenelog"
        first = create_graph("own", path=path) if victim == "client" else None
        other = start(path, "other", KILL_AT=str(step))
        store, acknowledged = first or create_graph("own", path=path), 0
        (tmp_path / "armed").touch()
        with ThreadPoolExecutor(1) as pool:
            for turn, line in enumerate(["write", "write", "upkeep", "write"]):
                # Both write at once, so that they share commits.
                answer = pool.submit(ask, other, line)
                for n in range(3 * turn + 1, 3 * turn + 4):
                    write(store, n)
                acknowledged = max(acknowledged, int(answer.result() or 0))
        (tmp_path / "armed").unlink()
        store.close()
        assert stored(path, "own") == 12
        assert acknowledged <= stored(path, "other") <= 9
        assert run_python("-m", "scenelog", "verify", path).returncode == 0
        if ask(other, "write"):
            break
    assert step > (30 if victim == "owner" else 4)


def write_until_killed(path, name, acknowledged):
    store = create_graph(name, path=path, checkpoint_seconds=0.05)
    for n in itertools.count(store.have().get(name, 0) + 1):
        if write(store, n):
            acknowledged.value = n
        if n % 200 == 0:
            store.prune(Retention(entries=50, fold_unacknowledged=True))


def test_four_writers_go_on_while_any_is_killed_and_comes_back(path):
    rng, acknowledged = random.Random(0), {name: FORK.RawValue("q") for name in "abcd"}

    def begin(name):
        process = FORK.Process(target=write_until_killed, args=(path, name, acknowledged[name]))
        process.start()
        return process

    writers = {name: begin(name) for name in acknowledged}
    try:
        for _ in range(300 if FULL else 12):
            before = {name: value.value for name, value in acknowledged.items()}
            while any(acknowledged[name].value <= before[name] + 3 for name in before):
                assert all(process.is_alive() for process in writers.values())
                time.sleep(rng.random() / 50)
            name = rng.choice("abcd")
            writers[name].kill()
            writers[name].join()
            writers[name] = begin(name)
    finally:
        for process in writers.values():
            process.kill()
            process.join()
    assert all(stored(path, name) >= value.value for name, value in acknowledged.items())
    assert run_python("-m", "scenelog", "verify", path).returncode == 0


@pytest.mark.parametrize("then", [signal.SIGCONT, signal.SIGKILL])
def test_beside_a_stopped_owner_a_write_is_unconfirmed_and_later_stored_once(then, start, path):
    owner = start(path, "owner")
    sent = []
    with create_graph("own", sent.append, path=path) as store, ThreadPoolExecutor(2) as pool:
        owner.send_signal(signal.SIGSTOP)
        os.waitpid(owner.pid, os.WUNTRACED)
        newcomer = pool.submit(create_graph, path=path)
        write(store, 1), write(store, 2)
        with pytest.raises(scenelog.UnconfirmedError, match=f"may yet be stored.*{owner.pid}"):
            write(store, 3)
        assert not store.has_pending_edits()
        assert store.graph.get_node("scene").get_property("own") == 2
        write(store, 4), write(store, 5)
        # A control loop is told, and is not held up.
        with pytest.raises(scenelog.StorageError, match="queue is full"):
            # A retry that is under way holds one queue's worth, so up to two may be taken.
            for _ in range(600):
                store.log("camera", {"frame": frame(0)}, timestamp=0, wait=False)
        with pytest.raises(scenelog.LockedError, match=f"{owner.pid} .* stopped"):
            newcomer.result()
        owner.send_signal(then)
        store.flush()
        times = [entry.msg.timestamp for entry in store.history()]
        assert times[:5] == [1, 2, 3, 4, 5] and set(times[5:]) == {0}
        assert [message.timestamp for message in sent] == times
        assert store.graph.get_node("scene").get_property("own") == 3


def test_beside_a_stopped_owner_a_read_says_what_it_lacks_and_an_undo_is_refused(start, path):
    owner = start(path, "owner")
    with create_graph("own", path=path) as store:
        owner.send_signal(signal.SIGSTOP)
        os.waitpid(owner.pid, os.WUNTRACED)
        store.mark("start", wait=False)
        with pytest.warns(scenelog.ScenelogWarning, match=f"read lacks .* {owner.pid}"):
            assert store.marks() == []
        with pytest.raises(scenelog.LockedError, match="stopped"):
            store.undo()
        owner.send_signal(signal.SIGCONT)
        assert len(store.marks()) == 1


def test_an_owner_whose_disk_is_full_gives_way_to_one_whose_is_not(start, path, tmp_path):
    owner = start(path, "owner")
    with create_graph("own", path=path) as store:
        assert ask(owner, "write") == "3"
        (tmp_path / "full").touch()
        commit(store)
        assert ask(owner, "write") == "PoisonedError"
        assert (count(store.graph), store.position) == (1, 4)
    assert stored(path, "owner") == 3


def test_when_the_disk_is_full_for_all_each_is_told_and_nothing_is_lost(start, path, tmp_path):
    writers = [start(path, name) for name in "abc"]
    assert [ask(writer, "write") for writer in writers] == ["3"] * 3
    (tmp_path / "full").touch()
    assert all(ask(writer, "write").endswith("Error") for writer in reversed(writers))
    (tmp_path / "full").unlink()
    create_graph(path=path).close()
    assert all(3 <= stored(path, name) <= 6 for name in "abc")


def own_and_fork(path, pipe):
    store = create_graph("owner", path=path)
    pipe.send("open")
    pipe.recv()
    if (child := os.fork()) == 0:
        time.sleep(120)
        os._exit(0)
    pipe.send(child)
    time.sleep(120)
    store.close()


def test_a_dead_owners_forked_child_holds_nobody_up(path):
    ours, theirs = FORK.Pipe()
    (owner := FORK.Process(target=own_and_fork, args=(path, theirs))).start()
    ours.recv()
    with create_graph("own", path=path) as store:
        with pytest.raises(scenelog.LockedError, match=f'"owner" is in use by process {owner.pid}'):
            create_graph("owner", path=path)
        ours.send("fork")
        child = ours.recv()
        try:
            owner.kill()
            assert commit(store).id == "own:1"
            with create_graph("owner", path=path) as again:
                assert count(again.graph) == 1
        finally:
            os.kill(child, signal.SIGKILL)
            owner.join()


def test_a_notebooks_cell_can_run_twice(path):
    with create_graph(path=path) as first, create_graph(path=path) as second:
        commit(first, add(1)), commit(second, add(2))
        assert count(first.graph) == count(second.graph) == 3
    with create_graph("robot", path=path):
        create_graph(path=path).close()
        with pytest.raises(scenelog.LockedError, match="this very process"):
            create_graph("robot", path=path)


if __name__ == "__main__":
    serve(*sys.argv[1:])
