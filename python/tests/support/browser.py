"""Just enough of the DevTools protocol to look at a page in headless Chromium."""

import asyncio
import base64
import contextlib
import io
import itertools
import json
import os
import signal
import subprocess
import time

import aiohttp
from PIL import Image

from . import PROGRAMS

FLAGS = [
    "--headless",
    "--disable-gpu",
    "--enable-unsafe-swiftshader",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    # Every request that is not for loopback fails before it leaves the browser.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--remote-debugging-port=0",
]


async def until(probe, seconds=180, every=0.2):
    """The first true result of `probe`. The limit only ends a test that has already failed."""
    deadline = time.monotonic() + seconds
    while not (result := await probe()):
        assert time.monotonic() < deadline, "gave up waiting"
        await asyncio.sleep(every)
    return result


class Page:
    def __init__(self, socket):
        self.socket, self.ids = socket, itertools.count()
        # What the browser has told unasked, of the domains that were enabled.
        self.events = []

    async def call(self, method, **params):
        await self.socket.send_json(
            {"id": (id := next(self.ids)), "method": method, "params": params}
        )
        while (reply := await self.socket.receive_json(timeout=180)).get("id") != id:
            self.events.append(reply)
        return reply.get("result")

    async def open(self, url, width=480, height=320):
        size = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": False}
        await self.call("Emulation.setDeviceMetricsOverride", **size)
        await self.call("Page.navigate", url=url)

    async def evaluate(self, expression):
        """Its value, as far as JSON can hold it."""
        reply = await self.call("Runtime.evaluate", expression=f"JSON.stringify({expression})")
        return json.loads(reply["result"].get("value", "null"))

    async def mouse(self, kind, x, y, held=True):
        """`kind` is "Pressed", "Moved" or "Released"."""
        button = {"button": "left", "buttons": 1, "clickCount": 1} if held else {}
        await self.call("Input.dispatchMouseEvent", type=f"mouse{kind}", x=x, y=y, **button)

    async def point_in(self, selector, across=0.5, down=0.5):
        box = await self.evaluate(f"document.querySelector('{selector}').getBoundingClientRect()")
        return box["x"] + across * box["width"], box["y"] + down * box["height"]

    async def click(self, selector, across=0.5, down=0.5):
        await self.click_at(*await self.point_in(selector, across, down))

    async def click_at(self, x, y):
        for kind in ("Pressed", "Released"):
            await self.mouse(kind, x, y)

    async def drag(self, selector, *acrosses, down=0.5, releases=True):
        points = [await self.point_in(selector, across, down) for across in acrosses]
        await self.mouse("Pressed", *points[0])
        for point in points[1:]:
            await self.mouse("Moved", *point)
        if releases:
            await self.mouse("Released", *points[-1])

    async def type(self, selector, text):
        """Replaces the text of a field."""
        await self.click(selector)
        await self.evaluate(f"document.querySelector('{selector}').select()")
        await self.call("Input.insertText", text=text)

    async def use_theme(self, name):
        scheme = {"name": "prefers-color-scheme", "value": name}
        await self.call("Emulation.setEmulatedMedia", features=[scheme])

    async def press(self, key, shift=False):
        stroke = {"key": key, "code": "Space" if key == " " else key, "modifiers": 8 * shift}
        for kind in ("keyDown", "keyUp"):
            await self.call("Input.dispatchKeyEvent", type=kind, **stroke)

    async def hide_controls(self):
        """Leaves only the canvas in view."""
        rules = "body * { visibility: hidden !important } canvas { visibility: visible !important }"
        sheet = f"(sheet => (sheet.replaceSync('{rules}'), sheet))(new CSSStyleSheet())"
        await self.call("Runtime.evaluate", expression=f"document.adoptedStyleSheets = [{sheet}]")

    async def screenshot(self):
        # There is none to take while the tab changes pages.
        data = (await until(lambda: self.call("Page.captureScreenshot")))["data"]
        return Image.open(io.BytesIO(base64.b64decode(data))).convert("RGB")


@contextlib.asynccontextmanager
async def chromium(profile):
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [PROGRAMS["chromium"], *FLAGS, *as_root, f"--user-data-dir={profile}", "about:blank"]
    process = subprocess.Popen(command, stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        async with aiohttp.ClientSession() as http:

            async def tab():
                assert process.poll() is None, "Chromium did not start"
                with contextlib.suppress(FileNotFoundError, IndexError):
                    port = (profile / "DevToolsActivePort").read_text().split()[0]
                    tabs = await (await http.get(f"http://127.0.0.1:{port}/json")).json()
                    return [tab for tab in tabs if tab["type"] == "page"][0]

            address = (await until(tab))["webSocketDebuggerUrl"]
            async with http.ws_connect(address, max_msg_size=0) as socket:
                yield Page(socket)
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
