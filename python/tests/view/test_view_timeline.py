"""The timeline's commands over a real socket, beside writers that come, go and prune."""

import asyncio
import itertools
import math
import os
import random
import shutil
import subprocess
import threading

import pytest
from support import commit, insert, message, put, run_python, start_python
from support.apps import StandIn, box, in_loop, page_of, scene
from support.plain_page import Events
from support.remote import remote_at, remote_of

import scenelog
from scenelog import DamagedError, Retention, create_graph
from scenelog.view._playback.options import Options
from scenelog.view._playback.pace import Pace
from scenelog.view._playback.reader import Reader
from scenelog.view._server import serve

EPOCH = 1.76e12


def count_to(store, last, stamp=lambda n: EPOCH + 10 * n):
    """Entry N sets the box's `count` to N."""
    numbers = range(store.position + 1, last + 1)
    store.append_batch(message(n, insert("box", count=n), timestamp=stamp(n)) for n in numbers)


def counted(path, last, **options):
    with create_graph(path=path) as store:
        count_to(store, last, **options)
    return path


def shown(remote):
    return (remote.page.find("box") or {}).get("count", 0)


@in_loop
async def test_seeks_and_steps_stay_within_history(path):
    async with remote_of(Options(counted(path, 100))) as remote:
        status = await remote.until(first=0, position=100, last=100, mode="pause")
        assert (status["start"], status["end"]) == (EPOCH + 10, EPOCH + 1000)
        for time, position in ((0, 0), (EPOCH + 255, 25), (1e300, 100)):
            assert (await remote.ask(time=time))["position"] == shown(remote) == position
        assert (await remote.ask(seek=50))["time"] == EPOCH + 500
        moves = [("step", 1, 51), ("step", -2, 49), ("seek", -5, 0), ("step", -1, 0)]
        for name, amount, position in [*moves, ("step", 1, 1), ("seek", 10**30, 100)]:
            assert (await remote.ask(**{name: amount}))["position"] == shown(remote) == position


@in_loop
async def test_a_clip_begins_with_the_scene_in_its_base(path, tmp_path):
    with create_graph(path=counted(path, 30)) as store:
        store.clip(tmp_path / "clip", 10, 20)
    async with remote_of(Options(tmp_path / "clip")) as remote:
        status = await remote.ask(seek=0)
        assert status["position"] == status["first"] == status["last"] - 10 and shown(remote) == 10
        assert status["time"] == status["start"] == EPOCH + 110
        await remote.send(mode="play")
        await remote.until(mode="pause")
        assert shown(remote) == 20


@in_loop
async def test_only_the_newest_seek_follows_a_frame_that_is_being_drawn(path):
    async with remote_of(Options(counted(path, 100))) as remote:
        await remote.next_status()
        for position in range(1, 60):
            await remote.send(seek=position)
            await asyncio.sleep(0.001)
        await remote.send(step=2)
        await remote.drawn()
        await remote.until()
    assert [status["position"] for status in remote.statuses] == [100, 61]
    assert remote.events[1:] == [{"etype": "UPSERT", "data": {"nodes": [box("box", count=61)]}}]


@in_loop
async def test_a_slow_seek_holds_up_no_other_tab(path, monkeypatch):
    scene_at, began, may_end = Reader.scene, threading.Event(), threading.Event()

    def slow(reader, position):
        if position == 13:
            began.set()
            assert may_end.wait(60)
        return scene_at(reader, position)

    monkeypatch.setattr(Reader, "scene", slow)
    async with serve(Options(counted(path, 100)), 0) as address, remote_at(address) as first:
        await first.until()
        await first.send(seek=13)
        assert await asyncio.to_thread(began.wait, 60)
        async with remote_at(address) as second:
            await second.ask(seek=7)
        may_end.set()
        await first.until()
    assert (shown(first), shown(second)) == (13, 7)


@pytest.mark.parametrize(
    "stamp",
    [lambda n: 0, lambda n: EPOCH - n, lambda n: 1e300 * (n % 2), lambda n: EPOCH + 1e9 * n],
    ids=["zero", "backwards", "wild", "far apart"],
)
@in_loop
async def test_playing_ends_paused_and_then_starts_over_whatever_the_stamps(path, stamp):
    async with remote_of(Options(counted(path, 20, stamp=stamp), max_pause=0.001)) as remote:
        assert (await remote.ask(mode="play"))["position"] == shown(remote) == 0
        await remote.until(mode="pause")
        assert shown(remote) == 20
        assert (await remote.ask(seek=9))["position"] == shown(remote) == 9


@in_loop
async def test_neither_play_nor_a_new_speed_jumps_the_wait(path):
    counted(path, 50, stamp=lambda n: EPOCH + 1e7 * n)
    async with remote_of(Options(path, play=True, max_pause=1e9)) as remote:
        await remote.until(position=1, mode="play")
        for command in ({"speed": 2}, {"mode": "pause"}, {"mode": "play"}, {"speed": 1}):
            assert (status := await remote.ask(**command))["position"] == 1
        later = await remote.until(lambda now: now["time"] > status["time"] + 50)
        assert later["position"] == 1
        assert (await remote.ask(seek=30))["mode"] == "play"
        await remote.send(speed=1e6)
        await remote.until(position=50, mode="pause", speed=1e6)


@pytest.mark.parametrize(
    ("max_pause", "times", "skipped"),
    [(1.5, [1000, 2000, 9000, 10_000], 6000), (math.inf, [1000, 2000, 3000, 4000], None)],
)
def test_the_pace_is_the_recorded_one_but_for_long_pauses(monkeypatch, max_pause, times, skipped):
    clock = itertools.count(step=0.5)
    monkeypatch.setattr("scenelog.view._playback.pace.monotonic", lambda: next(clock))
    pace, found = Pace(Options(None, speed=2, max_pause=max_pause)), [0]
    for _ in times:
        found.append(pace.advance(found[-1], 9000 if found[-1] < 9000 else 9500))
    assert (found[1:], pace.skipped) == (times, skipped)


@in_loop
async def test_a_skipped_pause_is_told_of_unless_skipping_is_off(path):
    counted(path, 4, stamp=lambda n: EPOCH + 10 * n + 1e7 * (n > 2))
    async with remote_of(Options(path, at=2, play=True, max_pause=0.05), skip=False) as remote:
        status = await remote.until(lambda status: status["time"] > EPOCH + 300)
        assert (status["position"], status["skipped"]) == (2, None)
        assert remote.lists["pauses"] == [[EPOCH + 20, EPOCH + 30 + 1e7]]
        await remote.send(skip=True)
        assert 9.9e6 < (await remote.until(position=4))["skipped"] < 1e7


@in_loop
async def test_merged_robots_play_side_by_side_and_steps_reach_every_entry(path):
    with create_graph(path=path) as store:
        for robot, lag in (("a", 0), ("b", 5)):
            stamps = ((n, EPOCH + 10 * n + lag) for n in range(1, 31))
            ops = (
                message(n, insert(robot, count=n), session=robot, timestamp=t) for n, t in stamps
            )
            store.append_batch(ops)

    def counts(remote):
        return [(remote.page.find(robot) or {}).get("count", 0) for robot in "ab"]

    async with remote_of(Options(path, play=True, speed=0.5)) as remote:
        while (status := await remote.until())["mode"] == "play":
            assert counts(remote)[0] - counts(remote)[1] in (0, 1)
        assert counts(remote) == [30, 30] and status["end"] - status["start"] == 295
        positions = [(await remote.ask(step=-1))["position"] for _ in range(60)]
        assert sorted(positions) == list(range(60))
        await remote.ask(seek=35)
        assert counts(remote) == [30, 5]


@in_loop
async def test_a_loop_goes_back_to_where_it_began(path):
    async with remote_of(Options(counted(path, 9), at=4, play=True, loop=True)) as remote:
        for position in (4, 9, 4, 9):
            await remote.until(position=position, mode="play")
            assert shown(remote) == position


@in_loop
async def test_live_follows_a_writer_that_restarts_prunes_and_starts_afresh(path):
    create_graph(path=path).close()
    async with remote_of(Options(path, live=True)) as remote:
        await remote.until(position=0, last=0, stamp=None, hasWriter=False)
        with create_graph(path=path) as store:
            count_to(store, 10)
            await remote.until(position=10, hasWriter=True)
        await remote.until(hasWriter=False)
        with create_graph(path=path) as store:
            count_to(store, 30)
            store.prune(Retention(entries=5))
            await remote.until(first=25, position=30, mode="live")
            assert shown(remote) == 30

            assert (await remote.ask(seek=27))["mode"] == "pause"
            count_to(store, 40)
            store.prune(Retention(entries=5))
            await remote.until(first=35, position=27, last=40)
            assert (await remote.ask(step=1))["position"] == shown(remote) == 35
            assert (await remote.ask(mode="live"))["position"] == shown(remote) == 40

        shutil.rmtree(path)
        await remote.until(lambda status: "no store" in (status["error"] or ""))
        counted(path, 3)
        await remote.until(first=0, position=3, mode="live", error=None)
        assert shown(remote) == 3


@in_loop
async def test_a_page_waits_for_its_store_and_goes_where_it_asked(path):
    async with remote_of(Options(path), time=EPOCH + 55) as remote:
        assert "no store" in (await remote.until())["error"]
        os.rename(counted(path.with_name("made"), 9), path)
        await remote.until(position=5, error=None)
        assert shown(remote) == 5


@in_loop
async def test_a_killed_writer_is_not_taken_for_a_running_one(path):
    script = (
        "import scenelog, sys; s = scenelog.create_graph(path=sys.argv[1]); s.episode(); input()"
    )
    async with remote_of(Options(path, live=True)) as remote:
        with start_python("-c", script, path, stdin=subprocess.PIPE) as writer:
            await remote.until(position=1, hasWriter=True)
            writer.kill()
        await remote.until(position=1, hasWriter=False)
        while remote.lists["episodes"][0][1] != "interrupted":
            await remote.until()


@in_loop
async def test_playing_goes_on_from_what_a_prune_has_left(path):
    with create_graph(path=path) as store:
        count_to(store, 30)
        async with remote_of(Options(path, at=2)) as remote:
            await remote.until(position=2)
            store.prune(Retention(entries=5))
            await remote.until(first=25)
            await remote.send(mode="play")
            await remote.until(position=25, mode="play")
            await remote.until(position=30, mode="pause", error=None)


@in_loop
async def test_the_camera_waits_for_something_to_see(path):
    with create_graph(path=path) as store:
        async with remote_of(Options(path, live=True)) as remote:
            await remote.until()
            commit(store, insert("box", position=[70, 0, 0]))
            await remote.until(position=1)
            commit(store, put("box", "position", [71, 0, 0]))
            await remote.until(position=2)
    assert remote.page.find("scenelog/camera")["lookAt"] == [70, 0, 0]


@in_loop
async def test_live_takes_up_a_recording_that_begins_later(path):
    app = StandIn()
    with scenelog.record(app, path) as recorder:
        async with remote_of(Options(path, live=True)) as remote:
            await remote.until()
            wire = await app.connect()
            await wire.send(scene(box("a"), up=[0, 0, 1]))
            recorder.flush()
            await remote.until(position=recorder.store.position)
    assert remote.page.shown() == wire.page.shown()


@pytest.mark.parametrize("seed", range(3))
@in_loop
async def test_any_seek_in_a_recording_gives_the_page_as_it_was(path, seed):
    app, dice = StandIn(), random.Random(seed)
    with scenelog.record(app, path):
        wire, events = await app.connect(), Events(dice)
        await wire.send(*(events.event() for _ in range(120)))
    with create_graph(path=path, read_only=True) as store:
        async with remote_of(Options(path)) as remote:
            for position in dice.choices(range(2, store.position), k=40):
                await remote.ask(seek=0 if dice.random() < 0.1 else position // 2)
                await remote.ask(seek=position)
                page = page_of(store.graph_at(position))
                # What the root has lost is sent as an extension, for JavaScript's `undefined`.
                drawn = {k: v for k, v in remote.page.shown().items() if not isinstance(v, tuple)}
                # The viewer gives an older page's recording the stage that was outside its scene.
                stage = [e for e in drawn["bgChildren"] if "'key': 'scenelog/" not in str(e)]
                assert {**drawn, "bgChildren": stage} == {"up": [0, 1, 0], **page}


@in_loop
async def test_marks_are_sent_once_and_kept_up_to_date(path):
    with create_graph("me", path=path) as store:
        for n in range(3000):
            store.mark(f"mark {n}", wait=False)
        store.flush()
        async with remote_of(Options(path)) as remote:
            await remote.until()
            marks = remote.lists["marks"]
            assert [mark[1:] for mark in marks] == [[n + 1, f"mark {n}"] for n in range(3000)]
            assert "marks" not in await remote.ask(seek=5)
            time = store.mark("x" * 60_000).timestamp
            await remote.until(marks={"keep": 3000, "add": [[time, 3001, "x" * 200]]})
            store.undo()
            await remote.until(lambda _: len(marks) == 3000)


@in_loop
async def test_a_scene_that_cannot_be_read_is_told_of_and_leaves_the_rest(path, monkeypatch):
    def damaged(store, position):
        raise DamagedError("a bad block")

    async with remote_of(Options(counted(path, 9))) as remote:
        with monkeypatch.context() as patch:
            await remote.until()
            patch.setattr(scenelog.GraphStore, "graph_at", damaged)
            status = await remote.ask(seek=3)
        assert status["position"] == 9 and "a bad block" in status["error"]
        assert (await remote.ask(seek=4))["error"] is None and shown(remote) == 4


@in_loop
async def test_what_is_no_command_is_passed_over(path):
    texts = ["", "[1]", "[" * 10**5, '{"seek":"3"}', '{"seek":1.5}', '{"speed":NaN}', '{"speed":0}']
    async with remote_of(Options(counted(path, 9))) as remote:
        texts += ['{"time":NaN}', '{"time":1e999}', f'{{"time":{10**400}}}', '{"plot":{"id":[]}}']
        texts += ['{"values":[["\\ud800", "x"]]}', '{"values":[[], ["box"]]}', '{"cameras":[1]}']
        for text in [*texts, '{"mode":[]}', '{"step":null}']:
            await remote.socket.send_str(text)
        await remote.send(step=-1)
        await remote.until(position=8, speed=1, mode="pause", error=None)


def test_the_command_goes_by_the_name_that_started_it(path):
    named = {"env": {**os.environ, "SCENELOG_VIEW_COMMAND": "scenelog view"}}
    assert "python -m" not in run_python("-m", "scenelog.view", "--help", **named).stdout
    wrong = run_python("-m", "scenelog.view", path, "--live", "--play", **named)
    assert wrong.returncode == 2 and "scenelog view: error: --live and --play" in wrong.stderr
