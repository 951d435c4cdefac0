"""Input from several pages: the node that each gets, whose scene is stored, and the times."""

import asyncio
import time

import pytest
from support.apps import StandIn, added, box, in_loop, page_of, scene

from scenelog import record

pytestmark = pytest.mark.filterwarnings(
    "error::scenelog.ScenelogWarning", "ignore:a store holds one scene"
)
HANDS = "$input/HAND_MOVE"


@pytest.fixture
def app():
    return StandIn()


async def page(app, name, remote="127.0.0.1"):
    wire = await app.connect(remote)
    await wire.receive({"etype": "INIT"})
    await wire.send(scene(box(name)))
    return wire


async def wave(wire, *values, **fields):
    for value in values:
        await wire.receive({"etype": "HAND_MOVE", "value": value, **fields})


def samples(recorder, node=HANDS, path="value"):
    recorder.flush()
    return list(recorder.store.series(node, path).values)


def shown(recorder):
    recorder.flush()
    (element,) = added(page_of(recorder.store.graph))
    return element["key"]


@in_loop
async def test_a_headset_after_a_desktop_tab_gives_the_hands_and_the_scene(path, app):
    with record(app, path) as recorder:
        desktop, headset = await page(app, "desktop"), await page(app, "headset")
        await desktop.receive({"etype": "CLICK", "value": "go"})
        assert shown(recorder) == "desktop"
        await wave(headset, 1, 2)
        assert (shown(recorder), samples(recorder)) == ("headset", [1, 2])
        await headset.end()
        assert shown(recorder) == "desktop"
        await wave(await page(app, "again"), 3)
        assert (shown(recorder), samples(recorder)) == ("again", [1, 2, 3])
        assert samples(recorder, path="connection") == [2, 3]
        assert samples(recorder, "$input/CLICK") == ["go"]
    assert added(page_of(recorder.store.graph)) == [box("again")]


@in_loop
async def test_two_headsets_never_mix(path, app):
    with record(app, path) as recorder:
        first, second = await page(app, "first"), await page(app, "second")
        for n in range(3):
            await wave(first, n)
            await wave(second, 10 + n)
        assert shown(recorder) == "first"
        await first.end()
        await wave(second, 13)
        assert shown(recorder) == "second"
        await wave(await page(app, "first again"), 3)
        assert (shown(recorder), samples(recorder)) == ("first again", [0, 1, 2, 3])
        assert samples(recorder, f"{HANDS}@2") == [10, 11, 12, 13]


@in_loop
async def test_a_headset_that_returns_before_its_socket_is_found_dead_continues(path, app):
    with record(app, path) as recorder:
        dead = await page(app, "dead", "headset")
        await wave(dead, 0)
        await dead.receive({"etype": "CONTROLLER_MOVE"})
        await asyncio.sleep(1.1)
        await wave(await page(app, "other", "another headset"), 10)
        await wave(back := await page(app, "back", "headset"), 1)
        assert shown(recorder) == "back"
        # If it was only silent, it gets a node of its own.
        await wave(dead, 20)
        await dead.end()
        await wave(back, 2)
        series = [samples(recorder, HANDS + end) for end in ("", "@2", "@3")]
        assert (shown(recorder), series) == ("back", [[0, 1, 2], [10], [20]])


@pytest.mark.parametrize("order", ["ab", "ba"])
@in_loop
async def test_two_headsets_keep_their_nodes_when_both_reconnect(path, app, order):
    with record(app, path) as recorder:
        for names in ("ab", order):
            wires = {name: await page(app, name, name) for name in names}
            for name, wire in wires.items():
                await wave(wire, name)
            for wire in wires.values():
                await wire.end()
        assert [samples(recorder, HANDS + end) for end in ("", "@2")] == [["a", "a"], ["b", "b"]]


@pytest.mark.parametrize("fate", ["ends", "stays silent"])
@in_loop
async def test_a_late_frame_of_its_old_connection_does_not_cost_a_headset_its_node(path, app, fate):
    with record(app, path) as recorder:
        await wave(old := await page(app, "old"), 0, ts=time.time())
        made = time.time()
        await asyncio.sleep(0.2)
        new = await page(app, "new")
        await wave(old, 1, ts=made)
        # So far this may be a second headset.
        await wave(new, 2)
        await (old.end() if fate == "ends" else asyncio.sleep(1.1))
        await wave(new, 3, 4)
        assert (shown(recorder), samples(recorder)) == ("new", [0, 1, 3, 4])


@in_loop
async def test_a_burst_that_opens_a_connection_keeps_the_pages_own_spacing(path, app):
    with record(app, path) as recorder:
        wire = await app.connect()
        await asyncio.sleep(1)
        made = [time.time() - age / 10 for age in range(9, -1, -1)]
        for ts in made:
            await wave(wire, 0, ts=ts - 3600)
        recorder.flush()
        times = recorder.store.series(HANDS, "value").times
    assert list(times) == pytest.approx([ts * 1000 for ts in made], abs=90, rel=0)


@pytest.mark.parametrize("unit", [1, 1000])
@pytest.mark.parametrize("error", [0, -3.6e6, 1e10])
@in_loop
async def test_a_burst_keeps_the_pages_own_spacing(path, app, unit, error):
    with record(app, path) as recorder:
        wire, stamps = await app.connect(), []
        for n in range(6):
            stamps.append((time.time() * 1000 + error) / unit)
            if n == 0:
                await wave(wire, 0, ts=stamps[0])
            await asyncio.sleep(0.02)
        await asyncio.sleep(0.1)
        for stamp in stamps[1:]:
            await wave(wire, 0, ts=stamp)
        assert samples(recorder, path="ts") == stamps
        arrivals, times = (
            samples(recorder, path="arrival"),
            recorder.store.series(HANDS, "value").times,
        )
    delays = [arrival - stamp * unit for arrival, stamp in zip(arrivals, stamps, strict=True)]
    expected = [stamp * unit + min(delays[: n + 1]) for n, stamp in enumerate(stamps)]
    assert list(times) == pytest.approx(expected, abs=0.01, rel=0)


@pytest.mark.parametrize("ts", [None, 1.0, "noon", float("nan"), float("inf"), [1]])
@in_loop
async def test_without_a_clock_the_time_is_the_arrival(path, app, ts):
    with record(app, path) as recorder:
        await wave(await app.connect(), 0, 1, 2, ts=ts)
        arrivals = samples(recorder, path="arrival")
        times = recorder.store.series(HANDS, "value").times
    assert list(times) == pytest.approx(arrivals, abs=0.01, rel=0)


@in_loop
async def test_no_stamps_make_a_track_go_back_or_ahead(path, app):
    start = time.time() * 1000
    with record(app, path) as recorder:
        for _ in range(2):
            wire, now = await app.connect(), time.time()
            for step in (0, 5, 4.99, -5, -5.02, 1e6, -1e300, 1e308, 0, 0.01, -0.01):
                await wave(wire, 0, ts=now + step)
            await wire.end()
        arrivals, times = (
            samples(recorder, path="arrival"),
            recorder.store.series(HANDS, "value").times,
        )
    assert list(times) == sorted(times) and times[0] >= start
    assert all(time <= arrival for time, arrival in zip(times, arrivals, strict=True))
