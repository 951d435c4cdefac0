"""An app that is served by a forked child, beside a parent that writes the same store.

Each test runs one of this file's scenarios in a process of its own, which is safe to fork.
"""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import sys
import time
import warnings
from pathlib import Path

import pytest
from support import run_python, script_environment
from support.apps import StandIn, add, added, box, labels, page_of, scene, stored, update
from support.browser import until

from scenelog import Retention, create_graph, record

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
HANDS = "$input/HAND_MOVE"
KEYS = [f"robot {n}" for n in range(20)]


@pytest.fixture
def play(path):
    def play(scenario, *args):
        result = run_python(__file__, scenario.__name__, path, *args, env=script_environment())
        assert (result.returncode, result.stderr) == (0, "")

    return play


class Child:
    """Runs an asynchronous generator in a forked process, up to its next `yield` at each `step`."""

    def __init__(self, steps):
        context = multiprocessing.get_context("fork")
        self.pipe, far = context.Pipe()

        async def run():
            async for value in steps():
                far.send(value)
                # The event loop must run meanwhile, as an app's does.
                while not far.poll():
                    await asyncio.sleep(0.005)
                far.recv()
            far.send(None)

        self.process = context.Process(target=lambda: asyncio.run(run()), daemon=True)
        self.process.start()
        far.close()
        self.first = self.pipe.recv()

    def step(self):
        self.pipe.send(None)
        return self.pipe.recv()

    def terminate(self):
        self.process.terminate()
        self.process.join()
        assert self.process.exitcode == -signal.SIGTERM


async def wave(wire, numbers):
    for n in numbers:
        await wire.receive({"etype": "HAND_MOVE", "value": n})


def values(path, key=HANDS, name="value"):
    with create_graph(path=path, read_only=True) as store:
        return list(store.series(key, name).values)


def both_sides(path):
    options = {"session_id": "me", "retention": Retention(entries=10**6)}
    recorder = record(app := StandIn(), path, **options)

    async def serve():
        wire = await app.connect()
        await wire.send(scene(box("robot", src="arm")))
        recorder.mark("child")
        recorder.flush()
        yield recorder.store.session_id
        await wire.send(update(box("robot", src="leg")), scene(), scene(box("robot")))
        recorder.store.log("child", {"n": 1})
        recorder.close()
        yield

    child = Child(serve)
    assert child.first != recorder.store.session_id == "me"
    recorder.mark("parent")
    for n in range(3):
        recorder.store.log("robot", {"q": n})
    child.step()
    recorder.store.log("robot", {"q": 3})
    recorder.close()


def test_both_sides_of_a_fork_use_the_recorder_and_the_key_robot(play, path):
    play(both_sides)
    marks = ["connection 1 begins", "child", "parent", "connection 1 ends"]
    assert stored(path)[0] == [box("robot")] and sorted(stored(path)[1]) == sorted(marks)
    assert (values(path, "robot", "q"), values(path, "child", "n")) == ([0, 1, 2, 3], [1])


def races(path):
    """For each key, the page and the control loop begin at about the same moment."""
    with record(app := StandIn(), path) as recorder:

        async def serve():
            wire = await app.connect()
            for key in KEYS:
                yield
                for n in range(5):
                    await wire.send(scene(box(key, n=n, children=[box("tool")])), scene())
                    await asyncio.sleep(0.002)
            yield
            await wire.send(scene(*map(box, KEYS)))
            recorder.close()

        child = Child(serve)
        for delay, key in enumerate(KEYS):
            child.pipe.send(None)
            time.sleep(delay / 1000)
            for n in range(30):
                recorder.store.log(key, {"q": n}, wait=False)
                time.sleep(0.0005)
            child.pipe.recv()
        recorder.store.flush()
        child.step()
        child.process.join()


def test_a_control_loop_that_races_the_page_for_a_key_loses_no_sample(play, path):
    play(races)
    assert stored(path)[0] == [*map(box, KEYS)]
    assert [values(path, key, "q") for key in KEYS] == [[*range(30)]] * len(KEYS)


def is_terminated(path, who):
    app = StandIn()
    parent = record(app, path) if who == "parent" else create_graph(path=path)

    async def serve():
        if who == "child":
            record(app, path)
        wire = await app.connect()
        yield
        await wave(wire, range(3000))
        os.kill(os.getpid(), signal.SIGTERM)
        await asyncio.sleep(60)

    child = Child(serve)
    child.pipe.send(None)
    child.process.join()
    assert child.process.exitcode == -signal.SIGTERM
    parent.mark("after")
    parent.close()


@pytest.mark.parametrize("who", ["parent", "child"])
def test_a_terminated_child_stores_what_it_has_received(play, path, who):
    play(is_terminated, who)
    assert values(path) == list(range(3000))
    assert stored(path)[1] == ["connection 1 begins", "connection 1 ends", "after"]


def is_terminated_in_c(path, library):
    with record(app := StandIn(), path):

        async def serve():
            await wave(await app.connect(), range(100))
            yield
            # The second call never returns, whatever signals come. `PyDLL` also keeps the GIL.
            lock, mutex = getattr(ctypes, library)(None).pthread_mutex_lock, (ctypes.c_long * 16)()
            lock(mutex)
            lock(mutex)

        child = Child(serve)
        child.pipe.send(None)
        time.sleep(0.5)
        child.process.terminate()
        child.process.join(10)
        code = child.process.exitcode
        child.process.kill()
        assert code == -signal.SIGTERM


@pytest.mark.parametrize("library", ["CDLL", "PyDLL"])
def test_a_child_that_is_stuck_in_a_c_call_is_terminated_too(play, path, library):
    play(is_terminated_in_c, library)
    assert values(path) == list(range(100))


def is_not_the_one_terminated(path, who):
    with record(app := StandIn(), path):

        async def serve():
            await app.connect()
            if who == "own handler":
                signal.signal(signal.SIGTERM, lambda *_: None)
                os.kill(os.getpid(), signal.SIGTERM)
            elif pid := os.fork():
                os.kill(pid, signal.SIGTERM)
                assert os.waitpid(pid, 0)[1] == signal.SIGTERM
            else:
                time.sleep(10)
                os._exit(0)
            await asyncio.sleep(2.5)
            yield "alive"

        child = Child(serve)
        child.step()
        child.process.join()
        assert (child.first, child.process.exitcode) == ("alive", 0)


@pytest.mark.parametrize("who", ["own handler", "grandchild"])
def test_a_child_outlives_a_sigterm_that_it_handles_or_that_is_for_its_own_child(play, who):
    play(is_not_the_one_terminated, who)


def cannot_open_at_first(path, room):
    with record(app := StandIn(), path, queue_bytes=int(room)) as recorder:
        warnings.filterwarnings("ignore", "the disk is behind")

        async def serve():
            path.rename(away := path.with_name("away"))
            path.touch()
            with pytest.warns(match="not recorded") as caught:
                wire = await app.connect()
                await wire.send(scene(box("a")))
                await wave(wire, range(100))
                await asyncio.sleep(1.2)
            assert len(caught) == 1
            path.unlink()
            away.rename(path)
            yield time.time() * 1000
            await wire.send(add(box("b")))
            await wave(wire, [100])
            await wire.end()

        child = Child(serve)
        asyncio.run(until(lambda: asyncio.sleep(0, labels(recorder.store)), 10))
        child.step()
        child.process.join()
        assert recorder.store.series(HANDS, "value").times[0] < child.first - 1000


@pytest.mark.parametrize("room", [1 << 20, 1000])
def test_a_connection_is_recorded_once_its_store_can_be_opened(play, path, room):
    play(cannot_open_at_first, room)
    (elements, marks), hands = stored(path), values(path)
    assert elements == [box("a"), box("b")] and hands[-1] == 100
    if room == 1000:
        assert any(mark.endswith("events lost") for mark in marks)
    else:
        assert (hands, marks) == ([*range(101)], ["connection 1 begins", "connection 1 ends"])


def keeps_its_handler(path):
    with record(app := StandIn(), path):

        async def serve():
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            await app.connect()
            yield signal.getsignal(signal.SIGTERM)

        child = Child(serve)
        child.step()
        child.process.join()
        assert child.first == signal.SIG_IGN
        asyncio.run(app.connect())
        assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_sigterm_is_left_alone_in_the_main_process_and_where_it_is_handled(play):
    play(keeps_its_handler)


def outlives_the_parents_side(path):
    recorder = record(app := StandIn(), path)

    async def serve():
        await wave(wire := await app.connect(), range(100))
        yield
        await wave(wire, range(100, 200))

    child = Child(serve)
    recorder.close()
    child.step()
    child.process.join()


def test_a_child_goes_on_when_the_parent_closes_and_loses_nothing_at_its_own_end(play, path):
    play(outlives_the_parents_side)
    assert values(path) == list(range(200))


def never_uses_it(path):
    with record(StandIn(), path) as recorder:
        recorder.mark("before")
        if (pid := os.fork()) == 0:
            # This leaves the block, and runs the exit handlers and destructors.
            sys.exit()
        assert os.waitpid(pid, 0)[1] == 0
        recorder.mark("after")


def test_a_child_that_never_uses_the_recorder_harms_nothing(play, path):
    play(never_uses_it)
    with create_graph(path=path, read_only=True) as store:
        assert labels(store) == ["before", "after"]


def restarts(path, remote):
    app = StandIn()
    with record(app, path, restore=True, remote=remote) as recorder:
        recorder.mark("before any page")
        for key in "ab":

            async def serve(key=key):
                wire = await app.connect()
                await wire.send(add(box(f"{path.stem} {key}")))
                yield added(wire.page.shown())

            child = Child(serve)
            child.terminate()
            assert added(page_of(recorder.store.graph)) == child.first


def test_each_child_restores_what_the_last_one_or_the_remote_has(play, path, tmp_path):
    play(restarts, remote := tmp_path / "remote")
    elsewhere = run_python(
        __file__, "restarts", tmp_path / "new.scenelog", remote, env=script_environment()
    )
    assert (elsewhere.returncode, elsewhere.stderr) == (0, "")
    with create_graph() as replica:
        replica.sync(remote)
        keys = [element["key"] for element in added(page_of(replica.graph))]
    assert keys == ["run a", "run b", "new a", "new b"]


def numbered(path):
    with record(app := StandIn(), path.parent / "take {n}") as recorder:

        async def serve():
            for n in range(2):
                await wave(wire := await app.connect(), [n])
                yield
                await wire.end()

        for run in "ab":
            child = Child(serve)
            recorder.mark(f"{run} 0")
            child.step()
            recorder.mark(f"{run} 1")
            recorder.flush()
            assert f"{run} 1" in labels(recorder.store)
            child.terminate()


def test_the_parent_follows_the_childs_numbered_stores(play, tmp_path):
    play(numbered)
    takes = sorted(tmp_path.iterdir())
    assert [take.name for take in takes] == [f"take {n}" for n in (1, 2, 3, 4)]
    assert [values(take) for take in takes] == [[0], [1], [0], [1]]
    marks = [[mark for mark in stored(take)[1] if "connection" not in mark] for take in takes]
    assert marks == [["a 0"], ["a 1"], ["b 0"], ["b 1"]]


def has_a_brief_tab(path):
    with record(app := StandIn(), path.parent / "take {n}", session_id="me") as recorder:

        async def serve():
            headset = await app.connect()
            yield
            tab = await app.connect()
            yield
            await tab.end()
            recorder.store.log("child", {"n": 0})
            yield
            await headset.end()
            recorder.store.log("child", {"n": 1})
            yield

        child = Child(serve)
        for n in range(4):
            recorder.store.log("robot", {"q": n})
            child.step()
        child.process.join()


def test_both_sides_return_to_the_open_store_when_a_newer_connection_ends(play, tmp_path):
    play(has_a_brief_tab)
    assert [values(tmp_path / f"take {n}", "robot", "q") for n in (1, 2)] == [[0, 2, 3], [1]]
    assert values(tmp_path / "take 1", "child", "n") == [0, 1]


def loses_the_journals_holder(path, how):
    async def hold():
        with create_graph(path=path):
            yield

    async def serve():
        await wave(wire := await app.connect(), range(100))
        recorder.flush()
        os.kill(holder.pid, signal.Signals[how])
        await wave(wire, range(100, 200))
        if how == "SIGSTOP":
            with pytest.warns(match="cannot write") as caught:
                await until(lambda: asyncio.sleep(0, len(caught)))
            os.kill(holder.pid, signal.SIGCONT)
        await wave(wire, range(200, 300))

    child = Child(hold)
    holder = child.process
    with record(app := StandIn(), path) as recorder:
        asyncio.run(serve())


@pytest.mark.parametrize("how", ["SIGKILL", "SIGSTOP"])
def test_nothing_is_lost_or_doubled_when_the_other_process_is_killed_or_stopped(play, path, how):
    play(loses_the_journals_holder, how)
    assert values(path) == list(range(300))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*multi-threaded", DeprecationWarning)
    globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:])
