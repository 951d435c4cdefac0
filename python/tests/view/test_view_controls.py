"""Each control of the viewer's page, driven in Chromium.

SCENELOG_SHOTS names a folder to keep the screenshots in.
"""

import contextlib
import json
import os
from pathlib import Path

import numpy as np
import pytest
from support import insert, put
from support.apps import StandIn, in_loop, scene
from support.browser import chromium, until
from support.drawing import centres, hand, pixels_of, pose

import scenelog
from scenelog import Retention, create_graph
from scenelog.view._playback.options import Options
from scenelog.view._server import serve

pytestmark = pytest.mark.needs("chromium")

HOSTILE = '<img src=x onerror="window.ran=1"><b>grasp</b>'
EPOCH = 1.76e12
# Entries are this many milliseconds apart, so that none comes due unless the test lets it.
GAP = 500_000
LAPTOP, PHONE = (1366, 768), (360, 640)


def write(store, last):
    """Entry N has yellow at the count N, left of pink up to 100. Entries 50 and 150 are marks."""
    for n in range(store.position + 1, last + 1):
        stamp = {"timestamp": EPOCH + GAP * n, "wait": False}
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


class Viewer:
    def __init__(self, page, shots):
        self.page, self.shots = page, Path(os.environ.get("SCENELOG_SHOTS", shots))

    async def read(self, selector, field="textContent"):
        return await self.page.evaluate(f"document.querySelector({json.dumps(selector)})?.{field}")

    async def texts(self, selector):
        all = f"[...document.querySelectorAll({json.dumps(selector)})]"
        return await self.page.evaluate(f"{all}.map(each => each.textContent)")

    async def sees(self, look, expected):
        """Waits until `look` gives what is expected."""
        seen = []

        async def probe():
            seen[:] = [await look()]
            return seen[0] == expected

        with contextlib.suppress(AssertionError):
            await until(probe, 60, every=0.02)
        assert seen == [expected]

    async def has(self, selector, expected, field="textContent"):
        await self.sees(lambda: self.read(selector, field), expected)

    async def says(self, selector, text):
        await self.has(selector, True, f"textContent.includes({json.dumps(text)})")

    async def is_at(self, position, count=None):
        """Waits for the readout and for the scene."""
        await self.has("#position", str(position), r"textContent.split(/\s+/)[1]")
        nodes = "frames[0].VUER.useSceneStore.getState().children"
        await self.sees(lambda: self.page.evaluate(f"{nodes}[1].count"), count or position)

    async def enter(self, selector, text):
        await self.page.type(selector, text)
        await self.page.press("Enter")

    async def shot(self, name, selector="body"):
        (image := await self.page.screenshot()).save(self.shots / f"viewer-{name}.png")
        box = await self.read(selector, "getBoundingClientRect()")
        return image.crop([round(box[side]) for side in ("left", "top", "right", "bottom")])

    async def draws(self, side, name):
        async def look():
            pink, yellow = centres(await self.shot(name, "#scene"))
            return pink and yellow and ("right" if yellow > pink else "left")

        await self.sees(look, side)

    async def shows(self, selector, colour, name, least=100):
        async def look():
            return pixels_of(await self.shot(name, selector), colour) >= least

        await self.sees(look, True)

    async def fits(self, width, height):
        parts = "document.querySelectorAll('#timeline *, figure button.close, #scene')"
        boxes = await self.page.evaluate(f"[...{parts}].map(e => e.getBoundingClientRect())")
        assert all(box["right"] <= width for box in boxes)
        assert await self.read("#timeline", "getBoundingClientRect().bottom") <= height


@contextlib.asynccontextmanager
async def browser(tmp_path):
    """It fails if the viewer's own scripts throw."""
    async with chromium(tmp_path / "profile") as page:
        await page.call("Runtime.enable")
        yield page, Viewer(page, tmp_path)
        await page.evaluate("0")
        thrown = [e for e in page.events if e.get("method") == "Runtime.exceptionThrown"]
        assert [each for each in thrown if "/viewer/" in str(each)] == []


@in_loop
async def test_each_control_and_key(path, tmp_path):
    with create_graph("me", path=path) as store:
        write(store, 201)
        options = Options(path, max_pause=1e9)
        async with serve(options, 0) as address, browser(tmp_path) as (page, viewer):
            await page.call("Network.enable")
            await page.open(address + "#panels=scene,episodes", 760, 400)
            await viewer.is_at(201)
            await viewer.draws("right", "opened")
            await viewer.has("#time", "27:46:40.000", "value")
            for steps in (step_and_drag, go_by_marks, play_and_set_the_speed, press_keys):
                await steps(page, viewer)

            await page.click("#live")
            await viewer.is_at(201)
            write(store, 210)
            await viewer.is_at(210)
            await viewer.draws("right", "live")
            await page.press("l")
            await viewer.has("#live", "false", "ariaPressed")
            await page.press("ArrowLeft")
            await viewer.is_at(209)
            write(store, 220)
            await viewer.has("#position", "entry 209 / 220")
            assert_nothing_left_loopback(page.events)


async def step_and_drag(page, viewer):
    for button, position in (("#back", 200), ("#back", 199), ("#forward", 200)):
        await page.click(button)
        await viewer.is_at(position)
    # The scene follows while the playhead is still held.
    await page.drag("#ruler", 0.9, 0.6, 0.2025, down=0.8, releases=False)
    await viewer.is_at(41)
    await viewer.draws("left", "dragged")
    await page.mouse("Released", *await page.point_in("#ruler", 0.2025))
    await viewer.enter("#time", "1:40:00")
    await viewer.is_at(13)


async def go_by_marks(page, viewer):
    first = "#episodes [role=option]"
    await page.click(first)
    await viewer.is_at(50, 49)
    assert await viewer.read(f"{first} b") == HOSTILE
    # The keys still work, and the mark that is current can be chosen again.
    await page.press("ArrowRight")
    await viewer.is_at(51)
    await page.click(first)
    await viewer.is_at(50, 49)
    await page.mouse("Moved", *await page.point_in("#ruler", 0.245, 0.45), held=False)
    await viewer.has("#tip", f"6:48:20.000 · {HOSTILE}")
    await viewer.draws("left", "mark")
    assert await page.evaluate("[document.querySelector('img'), window.ran]") == [None, None]
    await page.click("#ruler", 0.747, 0.45)
    await viewer.is_at(150, 149)
    await page.press("PageUp")
    await viewer.is_at(50, 49)


async def play_and_set_the_speed(page, viewer):
    await page.click("#play")
    await viewer.has("#play", "Pause", "ariaLabel")
    # A headless browser has no menu to click in.
    await page.evaluate("(speed.focus(), speed.value = 4, speed.onchange())")
    await viewer.has("#time", False, "value.startsWith('6:48:20')")
    await page.press(" ")
    await viewer.has("#play", "Play", "ariaLabel")
    await viewer.is_at(50, 49)
    await page.press("ArrowUp")
    await viewer.has("#speed", "8", "value")


async def press_keys(page, viewer):
    await page.click("#scene", 0.1)
    assert await page.evaluate("document.activeElement.title") == "Scene"
    await page.press("ArrowDown")
    for key, position in (("ArrowRight", 51), ("End", 201), ("ArrowLeft", 200)):
        await page.press(key)
        await viewer.is_at(position)
    await page.press("ArrowLeft", shift=True)
    await viewer.is_at(198)
    for key, position in (("PageUp", 150), ("PageUp", 50), ("PageDown", 150)):
        await page.press(key)
        await viewer.is_at(position, position - 1)
    await page.press("Home")
    await page.press("ArrowRight")
    await viewer.is_at(1)
    assert await viewer.read("#speed", "value") == "4"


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


def control_loop(path):
    """Episodes of 20 s, a minute apart. The second has 2,000 marks and a green camera."""
    with create_graph(path=path) as store:
        for start, colour, task in ((0, (255, 0, 0), "reach"), (80_000, (0, 255, 0), "pour")):
            episode = store.episode(task=task, timestamp=EPOCH + start)
            for n in range(2001):
                stamp = {"timestamp": EPOCH + start + 10 * n, "wait": False}
                sample = {"q": np.array([start + n, 0, 1e6 * (n == 777)]), "mode": task}
                camera = {"camera": np.full((24, 32, 3), colour, "u1")} if n % 100 == 0 else {}
                store.log("a/b & c", {**sample, **camera}, **stamp)
                if start and n:
                    store.mark(f"step {n}.", **stamp)
            episode.end(timestamp=stamp["timestamp"])
    return path


@in_loop
async def test_a_control_loop_is_reviewed_in_its_cameras_and_plots(path, tmp_path):
    options = Options(control_loop(path), max_pause=0.2)
    async with serve(options, 0) as address, browser(tmp_path) as (page, viewer):
        await page.open(address, *LAPTOP)
        await viewer.shows("#cameras", (0, 1, 0), "loop")
        assert await viewer.read("iframe") is None
        # The third line is green, and has one sample in 2,000 that is not 0.
        await viewer.has("#plots figure", "false", "ariaBusy")
        top = (chart := await viewer.shot("loop", ".u-over")).crop(
            (0, 0, chart.width, chart.height // 2)
        )
        assert pixels_of(top, (0, 1, 0)) > 10
        for steps in (go_by_time, choose_tracks, choose_labels, skip_the_pause, share_the_address):
            await steps(page, viewer)


async def go_by_time(page, viewer):
    await page.mouse("Moved", *await page.point_in("#ruler", 0.5, 0.8), held=False)
    await viewer.has("#tip", "0:50.000")
    await page.click("#ruler", 0.5, 0.8)
    await viewer.has("#time", "0:50.000", "value")
    await viewer.enter("#time", "12")
    await viewer.has(".legend output", "1200")
    await viewer.shows("#cameras", (1, 0, 0), "loop-at-12")
    assert (await viewer.texts("#tracks small"))[:2] == ["[1200, 0, 0]", "reach"]
    for text, complaint in (("soon", "Type a time"), ("12000", "after the recording")):
        await viewer.enter("#time", text)
        await viewer.says("#toast", complaint)
    await page.click(".u-over", 0.155)
    await viewer.has("#time", "0:15", "value.slice(0, 4)")
    cursor, plot = [
        await viewer.read(s, "getBoundingClientRect()") for s in (".chart .playhead", ".u-over")
    ]
    assert (cursor["x"] - plot["x"]) / plot["width"] == pytest.approx(0.155, abs=0.005)
    await page.drag(".u-over", 0.05, 0.08, 0.1)
    await viewer.has("#zoom-out", False, "hidden")
    await page.click("#ruler", 0.5, 0.8)
    await viewer.has("#time", "0:07", "value.slice(0, 4)")
    await page.click("#zoom-out")


async def choose_tracks(page, viewer):
    await viewer.enter("#plots input", "1-2")
    await viewer.sees(lambda: viewer.texts(".legend button"), ["1:0", "2:0"])
    await page.click(".legend button")
    await viewer.has("#plots input", "1", "value")
    await page.click("#plots .close")
    await viewer.has("#plots", 0, "children.length")
    await viewer.enter("#tracks input", "Q")
    await viewer.has("#plots b", "a/b & c › q")
    await viewer.enter("#plots input", "0")


async def choose_labels(page, viewer):
    await viewer.has("#episodes output", "2,002")
    await viewer.enter("#episodes input", "step 1999.")
    await viewer.has("#time", "1:39.990", "value")
    for search, found in (
        ("episode 1", "1"),
        ("step 20", "1"),
        ("mark 20", "1"),
        ("step", "2,000"),
    ):
        await page.type("#episodes input", search)
        await viewer.has("#episodes output", f"{found} of 2,002")
    # A drag may begin on a mark.
    await page.drag("#ruler", 0.9, 0.7, 0.5, down=0.45)
    await viewer.has("#time", "0:50.000", "value")
    await viewer.has("#cameras output", "30 s old")
    await page.type("#episodes input", "task=reach complete")
    await viewer.sees(
        lambda: viewer.texts("#episodes [role=option] > *"),
        ["Episode 0", "complete, 20 s", "0:00.0", "task=reach"],
    )
    await page.click("#episodes [role=option]")
    await viewer.has("#time", "0:00.000", "value")
    await page.press("ArrowRight", shift=True)
    await viewer.has("#time", "0:00.210", "value")


async def skip_the_pause(page, viewer):
    await viewer.enter("#time", "0:30")
    await page.click("#skip")
    await page.press(" ")
    await viewer.has("#time", True, "value.slice(0, 4).localeCompare('0:30') > 0")
    assert (await viewer.read("#time", "value")).startswith("0:")
    await page.click("#skip")
    await viewer.says("#toast", "of a pause")
    await page.press(" ")


async def share_the_address(page, viewer):
    async def view():
        fields = [await viewer.read(id, "value") for id in ("#time", "#speed", "#plots input")]
        hidden = [await viewer.read(id, "hidden") for id in ("#tracks", "#episodes", "#zoom-out")]
        return fields, hidden, await viewer.texts("figure b, .legend output")

    await viewer.enter("#time", "1:25.505")
    await page.press("ArrowUp")
    await page.click("#show-tracks")
    names = ["a/b & c › camera", "a/b & c › q", "80550"]
    await viewer.sees(view, expected := (["1:25.505", "2", "0"], [True, False, False], names))
    await viewer.sees(
        lambda: page.evaluate("/85505&.*speed=2.*panels=episodes&/.test(location.hash)"), True
    )
    link = await page.evaluate("location.href")
    for theme, size in (("dark", LAPTOP), ("dark", PHONE), ("light", PHONE)):
        await page.open("about:blank")
        await page.use_theme(theme)
        await page.open(link, *size)
        await viewer.sees(view, expected)
        await viewer.shows("#cameras", (0, 1, 0), f"loop-{theme}-{size[0]}")
        await viewer.fits(*size)
        level = np.median(await viewer.shot(f"loop-{theme}-{size[0]}", "#timeline"))
        assert (level < 100) == (theme == "dark")


@in_loop
async def test_a_recording_shows_the_hands_and_cannot_be_edited(path, tmp_path):
    app, yellow = StandIn(), {"material": {"color": "#ffff00"}, "materialType": "basic"}
    camera = {"tag": "SceneCamera", "key": "eye", "position": [0, 1.1, 0.4], "lookAt": [0, 1.1, 0]}
    controls = {"tag": "SceneCameraControl", "key": "controls", "makeDefault": True}
    cube = {"tag": "Box", "key": "cube", "args": [0.05] * 3, "position": [0, 1.2, 0], **yellow}
    with scenelog.record(app, path):
        wire = await app.connect()
        await wire.send(scene(cube, bgChildren=[camera, controls]))
        await wire.receive({"etype": "HEAD_MOVE", "value": {"matrix": pose(0, 1.1, -0.1)}})
        await wire.receive({"etype": "CONTROLLER_MOVE", "value": {"left": pose(-0.15, 1, 0)}})
        await wire.receive({"etype": "HAND_MOVE", "value": {"right": hand(0.15, 1, 0)}})
    async with serve(Options(path), 0) as address, browser(tmp_path) as (page, viewer):
        await page.open(address + "?hideUI=false#panels=scene", 1000, 500)
        for colour in ((1, 0, 0), (0, 0, 1), (0, 1, 0), (1, 1, 0)):
            await viewer.shows("#scene", colour, "recording", least=1000)

        async def click_in_tree(icon):
            every = "[...frames[0].document.querySelectorAll('{}')]".format
            name = every("span, div") + ".findLast(e => e.textContent == 'cube')"
            box = await until(lambda: page.evaluate(f"{name}?.getBoundingClientRect()"))
            await page.mouse("Moved", box["x"] + 2, box["y"] + 2, held=False)
            icons = every(f".lucide-{icon}") + ".map(e => e.getBoundingClientRect())"
            near = f"{icons}.find(icon => icon.width && Math.abs(icon.y - {box['y']}) < 10)"
            box = await until(lambda: page.evaluate(near))
            await page.click_at(box["x"] + 5, box["y"] + 5)

        found = "frames[0].VUER.useSceneStore.getState().children.map(e => [e.key, e.hide])"
        await click_in_tree("trash2")
        await viewer.says("#toast", "undone")
        assert await page.evaluate(found) == [["cube", None]]
        await click_in_tree("eye")
        await viewer.sees(lambda: page.evaluate(found), [["cube", True]])


@in_loop
async def test_the_page_explains_what_it_cannot_show_and_recovers(path, tmp_path):
    async with browser(tmp_path) as (page, viewer):
        async with serve(Options(path, live=True), 0) as address:
            await page.open(address, *PHONE)
            await viewer.says("#notice", "no store")
            with create_graph("me", path=path) as store:
                await viewer.has("#notice", "The store is empty.")
                write(store, 60)
                await viewer.is_at(60)
                await viewer.has("#notice", True, "hidden")
                await viewer.has("#live", "writing", "className")
                store.prune(Retention(entries=20, fold_unacknowledged=True))
                await viewer.says("#notice", "up to entry 40 has been pruned")
            await viewer.says("#notice", "No writer is running")
            await viewer.has("#live", "", "className")
            await page.press("ArrowLeft")
            await viewer.is_at(59)
            await viewer.draws("left", "narrow")
            await viewer.fits(*PHONE)
        await viewer.has("#timeline", True, "disabled")
        await viewer.says("#notice", "stopped")
        async with serve(Options(path), int(address.rstrip("/").split(":")[2])):
            await viewer.has("#timeline", False, "disabled")
            await page.press("ArrowLeft")
            await viewer.is_at(58)
