"""The recorder on a disk that stalls or fills up, and in programs that end in every way.

Each test runs one of this file's scenarios in a process of its own.
"""

import asyncio
import contextlib
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import warnings
from pathlib import Path

import pytest
from support import build_library, script_environment
from support.apps import StandIn, add, box, page_of, remove, scene, stored, update
from support.browser import until

import scenelog

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs LD_PRELOAD and fork")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library("troubled_disk.c", tmp_path_factory.mktemp("disk"))


@pytest.fixture
def play(library, path):
    def play(scenario, *args):
        env = script_environment(LD_PRELOAD=str(library), TROUBLED_FOLDER=str(path.parent))
        command = [sys.executable, __file__, scenario.__name__, path, *args]
        return subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)

    return play


def counts(path):
    with scenelog.create_graph(path=path, read_only=True) as store:
        ops = [op for entry in store.history() for op in entry.msg.ops]
    return [op.value for op in ops if op.path == "count"]


def told(result):
    """The warnings of a scenario that passed."""
    assert result.returncode == 0, result.stderr
    return [line for line in result.stderr.splitlines() if "ScenelogWarning: " in line]


async def begin(path, **options):
    app = StandIn()
    recorder = scenelog.record(app, path, **options)
    wire = await app.connect()
    await wire.send(scene(box("a"), box("b")))
    recorder.flush()
    return recorder, wire


async def count(wire, numbers):
    await wire.send(*(update(box("a", count=n)) for n in numbers))


async def stalls(path):
    recorder, wire = await begin(path, queue_bytes=10_000)
    (path.parent / "stalled").touch()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        await count(wire, range(1000))
        await wire.send(remove("b"), add(box("c")))
        for n in range(3):
            await wire.receive({"etype": "HAND_MOVE", "value": n})
        recorder.mark("in the gap")
        await count(wire, [1000])
        # Its warning shows that every event before it was read while the disk stalled.
        await wire.send(b"?", applies=False)
        await until(lambda: asyncio.sleep(0, any("cannot read" in str(w.message) for w in caught)))
    (path.parent / "stalled").unlink()

    async def has_caught_up():
        return page_of(recorder.store.graph) == wire.page.shown()

    await until(has_caught_up)
    await count(wire, [1001])
    recorder.close()
    assert recorder.store.graph.get_node("$input/HAND_MOVE").properties["value"] == 2
    assert ["merging events" in str(warning.message) for warning in caught[:-1]] == [True]


def test_a_stalled_disk_holds_up_nothing_and_the_store_catches_up(play, path):
    assert told(play(stalls)) == []
    kept, (_, marks) = counts(path), stored(path)
    assert kept == sorted(set(kept)) and kept[-1] == 1001 and "in the gap" in marks
    merged = [int(mark.split()[1]) for mark in marks if mark.endswith("events merged")]
    # Each catch-up stores one of the events that it stands for.
    assert len(kept) < 100 and 1002 <= len(kept) + sum(merged) <= 1007 + len(merged)


async def connects(path):
    with scenelog.record(app := StandIn(), path) as recorder:
        (path.parent / "stalled").touch()
        recorder.mark("waiting")
        await (await app.connect()).send(scene(box("a")))
        (path.parent / "stalled").unlink()


def test_the_first_page_does_not_wait_for_a_stalled_disk(play, path):
    assert told(play(connects)) == [] and stored(path)[0] == [box("a")]


async def reloads(path, trouble):
    app = StandIn()
    recorder = scenelog.record(app, path, restore=True)
    old = await app.connect()
    await old.send(scene(box("a")))
    recorder.flush()
    (path.parent / trouble).touch()
    await count(old, range(10))
    await old.end()
    new = await app.connect()
    await new.receive({"etype": "INIT"})
    assert new.page.shown() == old.page.shown()
    (path.parent / trouble).unlink()
    recorder.close()


@pytest.mark.parametrize("trouble", ["stalled", "full"])
def test_a_reload_restores_what_the_disk_has_yet_to_take(play, path, trouble):
    assert len(told(play(reloads, trouble))) == (trouble == "full")
    assert counts(path) == list(range(10))


async def fills(path, trouble, retention, queue_bytes):
    retention = scenelog.Retention(entries=10_000) if retention == "retention" else None
    recorder, wire = await begin(path, retention=retention, queue_bytes=int(queue_bytes))
    (path.parent / trouble).touch()
    for first in (0, 100):
        await count(wire, range(first, first + 100))
        with pytest.raises(scenelog.StorageError, match="cannot write"):
            recorder.flush()
    (path.parent / trouble).unlink()

    async def has_resumed():
        return page_of(recorder.store.graph) == wire.page.shown()

    await until(has_resumed)
    await count(wire, [200])
    recorder.flush()
    assert recorder.store.graph_at(recorder.store.position).get_node("a").properties["count"] == 200


@pytest.mark.parametrize(
    ("trouble", "retention"), [("full", ""), ("full", "retention"), ("unsynced", "")]
)
def test_recording_resumes_with_nothing_lost_or_repeated(play, path, trouble, retention):
    (warning,) = told(play(fills, trouble, retention, "1000000"))
    assert ("Input/output" if trouble == "unsynced" else "No space left") in warning
    assert counts(path) == list(range(201))


async def fills_beside_another_writer(path, trouble, retention):
    other = scenelog.create_graph(path=path)
    await fills(path, trouble, retention, "1000000")
    with contextlib.suppress(scenelog.PoisonedError):
        other.close()


@pytest.mark.parametrize(
    ("trouble", "retention"), [("full", ""), ("full", "retention"), ("unsynced", "")]
)
def test_recording_resumes_too_when_another_writer_holds_the_journal(
    play, path, trouble, retention
):
    assert "cannot write" in told(play(fills_beside_another_writer, trouble, retention))[0]
    assert counts(path) == list(range(201))


def test_a_disk_that_stays_full_for_longer_than_the_queue_lasts_gives_a_mark(play, path):
    assert "No space left" in told(play(fills, "full", "", "40000"))[-1]
    assert counts(path)[-1] == 200 and any("events merged" in mark for mark in stored(path)[1])


async def refuses(path):
    recorder, wire = await begin(path, retention=scenelog.Retention(entries=10_000))
    store, image = recorder.store, os.urandom(16 << 20)
    (path.parent / "full").touch()
    await wire.send(update(box("b", image=image)))
    await count(wire, range(10))
    with pytest.raises(scenelog.StorageError, match="writes work again once"):
        recorder.flush()
    (path.parent / "full").unlink()
    recorder.flush()
    assert recorder.store is store and store.graph.get_node("b").properties == {"image": image}


def test_a_store_that_refuses_a_write_and_later_takes_it_is_not_reopened(play, path):
    assert len(told(play(refuses))) == 1 and counts(path) == list(range(10))


async def never_recovers(path, trouble):
    _, wire = await begin(path)
    shutil.rmtree(path) if trouble == "deleted" else (path.parent / trouble).touch()
    await count(wire, range(10))


@pytest.mark.parametrize("trouble", ["full", "deleted"])
def test_what_is_never_written_is_told_of_at_the_end(play, path, trouble):
    first, last = told(play(never_recovers, trouble))
    assert "The app goes on" in first and "the last events are not stored" in last
    assert path.exists() == (trouble == "full")


async def ends(path, way):
    _, wire = await begin(path)
    await count(wire, range(500))
    if way == "exception":
        raise RuntimeError("the app's own")
    if way == "ctrl-c":
        signal.raise_signal(signal.SIGINT)
        await asyncio.sleep(60)


async def ends_as_a_worker(path, _):
    def work():
        asyncio.new_event_loop().run_until_complete(ends(path, "return"))

    worker = multiprocessing.get_context("fork").Process(target=work)
    await asyncio.to_thread(worker.start)
    worker.join()


@pytest.mark.parametrize(
    ("scenario", "way"),
    [(ends, "return"), (ends, "exception"), (ends, "ctrl-c"), (ends_as_a_worker, "")],
)
def test_the_programs_end_loses_nothing(play, path, scenario, way):
    result = play(scenario, way)
    assert "Warning" not in result.stderr and counts(path) == list(range(500))
    with scenelog.create_graph(path=path) as store:
        assert not store.info().recovered


if __name__ == "__main__":
    asyncio.run(globals()[sys.argv[1]](Path(sys.argv[2]), *sys.argv[3:]))
