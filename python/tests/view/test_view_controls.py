"""Each control of the timeline, driven in Chromium.

SCENELOG_SHOTS names a folder to keep the screenshots in.
"""

import os
from pathlib import Path

import pytest
from support import insert, message, put
from support.apps import in_loop
from support.browser import chromium, until
from support.drawing import centres

from scenelog import create_graph
from scenelog.view._playback.options import Options
from scenelog.view._server import serve

pytestmark = pytest.mark.needs("chromium")

HOSTILE = '<img src=x onerror="window.ran=1"><b>grasp</b>'
# Entries are this many milliseconds apart, so that none comes due unless the test lets it.
GAP = 3_600_000


def write(store, last):
    """Entry N has yellow at the count N, left of pink up to 100. Entries 50 and 150 are marks."""
    for n in range(store.position + 1, last + 1):
        stamp = {"timestamp": 1.76e12 + GAP * n, "wait": False}
        if label := {50: HOSTILE, 150: "release"}.get(n):
            store.mark(label, **stamp)
            continue
        if n == 1:
            store.edit(insert("pink", color="#ff00ff", materialType="basic", position=[0, 1, 0]))
            store.edit(insert("yellow", color="#ffff00", materialType="basic"))
        store.edit(put("yellow", "position", [-2 if n <= 100 else 2, 1, 0]))
        store.edit(put("yellow", "count", n))
        store.commit(**stamp)
    store.flush()


class Timeline:
    def __init__(self, page, shots):
        self.page, self.shots = page, Path(os.environ.get("SCENELOG_SHOTS", shots))

    async def read(self, id, field="textContent"):
        return await self.page.evaluate(f"document.getElementById('{id}')?.{field}")

    async def has(self, id, expected, field="textContent"):
        async def probe():
            return await self.read(id, field) == expected

        await until(probe, 60, every=0.02)

    async def is_at(self, position, count=None):
        """Waits for the readout, and checks that the scene has not come later than that."""
        await self.has("position", str(position), r"textContent.split(/\s+/)[1]")
        nodes = "frames[0].VUER.useSceneStore.getState().children"
        assert await self.page.evaluate(f"{nodes}[1].count") == (count or position)

    async def draws(self, side, name):
        async def probe():
            (image := await self.page.screenshot()).save(self.shots / f"timeline-{name}.png")
            pink, yellow = centres(image.crop((0, 0, image.width, top)))
            return pink and yellow and side == ("right" if yellow > pink else "left")

        top = await self.read("scene", "clientHeight")
        await until(probe)


@in_loop
async def test_each_control_and_key(path, tmp_path):
    options = Options(path, max_pause=1e9)
    with create_graph("me", path=path) as store:
        write(store, 200)
        async with serve(options, 0) as address, chromium(tmp_path / "profile") as page:
            bar = Timeline(page, tmp_path)
            await page.call("Network.enable")
            await page.open(address + "?noBrand=true", 480, 400)
            await bar.is_at(200)
            await bar.draws("right", "opened")
            assert await bar.read("elapsed") == "199:00:00.000 / 199:00:00.000"
            for steps in (step_and_drag, go_by_marks, play_and_set_the_speed, press_keys):
                await steps(page, bar)

            await page.click("#live")
            await bar.is_at(200)
            write(store, 210)
            await bar.is_at(210)
            await bar.draws("right", "live")
            await page.press("l")
            await bar.has("live", "false", "ariaPressed")
            await page.press("ArrowLeft")
            await bar.is_at(209)
            write(store, 220)
            await bar.has("slider", "220", "max")
            await bar.is_at(209)
            assert_nothing_left_loopback(page.events)


async def step_and_drag(page, bar):
    for button, position in (("#back", 199), ("#back", 198), ("#forward", 199)):
        await page.click(button)
        await bar.is_at(position)
    x, y = await page.point_in("#slider", 0.9)
    await page.mouse("Pressed", x, y)
    for across in range(int(x), 100, -20):
        await page.mouse("Moved", across, y)
    # The scene follows while the thumb is still held.
    held = int(await bar.read("slider", "value"))
    assert 30 < held < 50
    await bar.is_at(held)
    await bar.draws("left", "dragged")
    await page.mouse("Released", across, y)


async def go_by_marks(page, bar):
    for button, position in (("#next-mark", 50), ("#next-mark", 150), ("#previous-mark", 50)):
        await page.click(button)
        await bar.is_at(position, position - 1)
    assert await bar.read("mark", "selectedOptions[0].text") == HOSTILE
    await page.mouse("Moved", *await page.point_in("#ticks", 0.25), held=False)
    await bar.has("tip", HOSTILE)
    await bar.draws("left", "mark")
    assert await page.evaluate("[document.querySelector('img, b'), window.ran]") == [None, None]
    await page.click("#ticks", 0.75)
    await bar.is_at(150, 149)
    await choose(page, "mark", 0)
    await bar.is_at(50, 49)


async def choose(page, id, value):
    """A headless browser has no menu to click in."""
    change = f"(s => (s.value = {value}, s.dispatchEvent(new Event('change'))))"
    await page.evaluate(f"{change}(document.getElementById('{id}'))")


async def play_and_set_the_speed(page, bar):
    # Playback shows its first entry at once, and so does each change of pace.
    await page.click("#play")
    await bar.is_at(51)
    assert await bar.read("play", "ariaLabel") == "Pause"
    await choose(page, "speed", 4)
    await bar.is_at(52)
    await page.click("#play")
    await bar.has("play", "Play", "ariaLabel")
    await page.press("ArrowUp")
    await page.click("#back")
    await bar.is_at(51)
    assert await bar.read("speed", "value") == "8"


async def press_keys(page, bar):
    await page.click("#scene", 0.1)
    assert await page.evaluate("document.activeElement.id") == "scene"
    await page.press(" ")
    await bar.is_at(52)
    await page.press(" ")
    await bar.has("play", "Play", "ariaLabel")
    await page.press("ArrowDown")
    for key, position in (("ArrowRight", 53), ("End", 200), ("ArrowLeft", 199)):
        await page.press(key)
        await bar.is_at(position)
    await page.press("ArrowLeft", shift=True)
    await bar.is_at(197)
    for key, position in (("PageUp", 150), ("PageUp", 50), ("PageDown", 150)):
        await page.press(key)
        await bar.is_at(position, position - 1)
    await page.press("Home")
    await page.press("ArrowRight")
    await bar.is_at(1)
    assert await bar.read("speed", "value") == "4"


def assert_nothing_left_loopback(events):
    """Every other request was stopped by the page's own policy, not by the test's browser."""
    told = {name: {} for name in ("Network.requestWillBeSent", "Network.loadingFailed")}
    for event in events:
        if event.get("method") in told:
            told[event["method"]][event["params"]["requestId"]] = event["params"]
    requests, failures = told.values()
    urls = {id: sent["request"]["url"] for id, sent in requests.items()}
    assert any("/assets/" in url for url in urls.values())
    for id, url in urls.items():
        if not url.startswith(("http://127.0.0.1:", "data:", "blob:")):
            assert failures[id].get("blockedReason") == "csp", url


@in_loop
async def test_a_narrow_page_outlives_its_server(path, tmp_path):
    with create_graph("me", path=path) as store:
        write(store, 60)
    async with chromium(tmp_path / "profile") as page:
        bar = Timeline(page, tmp_path)
        async with serve(Options(path, at=7), 0) as address:
            await page.open(address, 300, 400)
            await bar.is_at(7)
            await bar.draws("left", "narrow")
            edges = (
                "[...document.querySelectorAll('#timeline *')].map(e => e.getBoundingClientRect())"
            )
            assert all(e["right"] <= 300 and e["bottom"] <= 400 for e in await page.evaluate(edges))
        await bar.has("timeline", True, "disabled")
        assert "stopped" in await bar.read("notice")
        async with serve(Options(path, at=9), int(address.rstrip("/").split(":")[2])):
            await bar.is_at(9)
            await bar.has("notice", True, "hidden")
            await page.press("ArrowRight")
            await bar.is_at(10)


OLD, NEW = 1.6e9, 1.76e9


@in_loop
async def test_the_elapsed_time_is_that_of_the_entrys_own_clock(tmp_path):
    old, new = ([start + n for n in range(100)] for start in (OLD, NEW))
    cases = [
        ([*old[:3], NEW], {2: "0:01.000 / 0:02.000", 4: ""}),
        ([NEW, *old, NEW + 5], {3: "0:01.000 / 1:39.000", 102: ""}),
        ([OLD, NEW, OLD + 1, NEW + 2], {3: "0:01.000 / 0:01.000", 2: "0:00.000 / 0:02.000"}),
        ([*old, *new], {100: "1:39.000 / 1:39.000", 150: "0:49.000 / 1:39.000"}),
        ([OLD, OLD + 7, OLD - 60], {2: "0:07.000 / 0:07.000"}),
    ]
    async with chromium(tmp_path / "profile") as page:
        bar = Timeline(page, tmp_path)
        for index, (stamps, readouts) in enumerate(cases):
            with create_graph(path=(path := tmp_path / str(index))) as store:
                store.append_batch(message(n, timestamp=1000 * s) for n, s in enumerate(stamps, 1))
            async with serve(Options(path), 0) as address:
                await page.open(address + "?noBrand=true", 480, 400)
                await bar.has("position", f"entry {len(stamps)} / {len(stamps)}")
                for position, readout in readouts.items():
                    await page.evaluate(f"(slider.value = {position}, slider.oninput())")
                    await bar.has("position", str(position), r"textContent.split(/\s+/)[1]")
                    assert await bar.read("elapsed") == readout
                await page.open("about:blank")
