"""A teleoperation rig, in which an arm picks up a cup. It is killed, and carries on.

As in a real rig, vuer runs in a forked child and the control loop in the parent. Both write one
store. A script stands in for the person in the headset.

    python python/examples/cup.py --kill    # every process dies in mid-lift
    python python/examples/cup.py           # the arm goes on from there
    scenelog view cup.scenelog --play       # both runs

Delete cup.scenelog to start again.
"""

import argparse
import asyncio
import math
import multiprocessing
import os
import signal
import socket
import time
from typing import Any

import aiohttp
import msgpack
import numpy as np
from aiohttp import web
from vuer import Vuer
from vuer.schemas import Box, Cylinder, DefaultScene, Sphere, group

import scenelog

LINK = 2.0
SHOULDER = (-2.0, 1.0)
# Where the wrist is at rest, above the cup, at the cup, and lifted.
REST, ABOVE, CUP, LIFTED = (-0.5, 3.0), (1.0, 2.0), (1.0, 1.0), (0.0, 3.5)
NEAR = 0.01


def angles(x: float, y: float) -> list[float]:
    """The three joints that put the wrist there, with the hand pointing down."""
    x, y = x - SHOULDER[0], y - SHOULDER[1]
    bend = math.acos(min(1.0, math.hypot(x, y) / (2 * LINK)))
    raised = math.atan2(y, x) + bend
    return [raised, -2 * bend, 2 * bend - raised]


def paint(color: str) -> dict[str, Any]:
    return {"materialType": "standard", "material": {"color": color}}


def limb(key: str, position: list[float], beyond: Any) -> Any:
    bar = Box(args=[LINK, 0.25, 0.25], position=[LINK / 2, 0, 0], **paint("orange"))
    return group(Sphere(args=[0.25], **paint("gray")), bar, beyond, key=key, position=position)


def workcell() -> Any:
    palm = Box(args=[0.9, 0.2, 0.3], position=[0, -0.2, 0], **paint("gray"))
    fingers = [
        Box(args=[0.1, 0.6, 0.3], position=[x, -0.5, 0], **paint("gray")) for x in (-0.36, 0.36)
    ]
    wrist = group(palm, *fingers, group(key="grip"), key="wrist", position=[LINK, 0, 0])
    arm = limb("shoulder", [*SHOULDER, 0], limb("elbow", [LINK, 0, 0], wrist))
    base = Cylinder(args=[0.3, 0.5, 1], position=[SHOULDER[0], 0.5, 0], **paint("gray"))
    # Older versions of vuer differ in which way is up, and in where the camera starts.
    return DefaultScene(base, arm, group(key="table"), up=[0, 1, 0], camPosition=[0, 5, 10])


def pose(x: float, y: float, is_holding: float) -> list[dict[str, Any]]:
    """One event is one message, so no kill finds the cup in neither place."""
    place = [0, -0.7, 0] if is_holding else [CUP[0], 0.3, 0]
    cup = {"tag": "Cylinder", "key": "cup", "args": [0.3, 0.22, 0.6], "position": place}
    cup.update(paint("crimson"))
    joints = zip(("shoulder", "elbow", "wrist"), angles(x, y), strict=True)
    return [
        *({"key": key, "rotation": [0, 0, angle]} for key, angle in joints),
        {"key": "table", "children": [] if is_holding else [cup]},
        {"key": "grip", "children": [cup] if is_holding else [], "userData": [x, y, is_holding]},
    ]


def serve(app: Any, recorder: Any, listener: socket.socket, hand: Any, arm: Any) -> None:
    """The child passes the hand to the control loop, and shows each page the arm."""

    @app.add_handler("HAND_MOVE")
    async def on_hand(event: Any, session: Any) -> None:
        hand[:] = [*event.value["right"][12:14], event.value["rightState"]["pinch"]]

    @app.spawn
    async def show(session: Any) -> None:
        # The page has been sent the stored scene, if there is one.
        if not recorder.store.graph.has_node("shoulder"):
            session.set @ workcell()
        while session.CURRENT_WS_ID in app.ws:
            session.update @ pose(*arm[:])
            await asyncio.sleep(1 / 30)

    # This keeps to loopback. For a real headset, start the app as vuer's manual says.
    site = web.Application()
    site.router.add_get("/", app.socket_index)
    site.router.add_static("/assets", app.client_root / "assets")
    web.run_app(site, sock=listener, handle_signals=False, print=None)


async def headset(address: str) -> None:
    """Watches the arm, and moves the right hand as a person would."""
    async with aiohttp.ClientSession() as http, http.ws_connect(address) as page:

        async def send(etype: str, **fields: Any) -> None:
            event = {"etype": etype, "ts": time.time() * 1000, **fields}
            await page.send_bytes(msgpack.packb(event))

        await send("INIT", value={})
        async for message in page:
            event = msgpack.unpackb(message.data)
            if event["etype"] != "UPDATE":
                continue
            *wrist, is_holding = event["data"]["nodes"][-1]["userData"]
            goal = LIFTED if is_holding else CUP if abs(wrist[0] - CUP[0]) < NEAR else ABOVE
            distance = math.dist(wrist, goal)
            if is_holding and distance < NEAR:
                return
            # A hand is 25 matrices by columns, the wrist's first.
            joints = np.tile(np.eye(4).ravel(), (25, 1))
            joints[:, 12:14] = wrist + np.subtract(goal, wrist) * 0.08 / max(distance, 0.08)
            state = {"pinch": bool(is_holding) or math.dist(wrist, CUP) < NEAR}
            value = {"right": joints.ravel().tolist(), "rightState": state}
            await send("HAND_MOVE", key="hands", value=value)


def main(path: str, port: int, must_die: bool) -> None:
    app = Vuer()
    recorder = scenelog.record(app, path, restore=True)
    robot = recorder.store.graph.get_node("robot")
    x, y = robot.get_property("wrist") if robot else REST
    is_holding = robot.get_property("holding") if robot else False

    fork = multiprocessing.get_context("fork")
    hand, arm = (fork.Array("d", [x, y, is_holding]) for _ in range(2))
    listener = socket.create_server(("127.0.0.1", port))
    address = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    print(f"Watch at {address}", flush=True)
    server = fork.Process(target=serve, args=(app, recorder, listener, hand, arm), daemon=True)
    person = fork.Process(target=lambda: asyncio.run(headset(address)), daemon=True)
    server.start()
    person.start()

    while person.is_alive() and server.is_alive():
        x, y, pinch = hand[:]
        if pinch and not is_holding and math.dist((x, y), CUP) < NEAR:
            is_holding = True
            recorder.mark("grasp")
        arm[:] = [x, y, is_holding]
        sample = {"q": np.array(angles(x, y)), "wrist": [x, y], "holding": is_holding}
        recorder.store.log("robot", sample, wait=False)
        if must_die and is_holding and y > 2.5:
            for pid in (person.pid, server.pid, os.getpid()):
                os.kill(pid, signal.SIGKILL)
        time.sleep(1 / 120)

    server.terminate()
    server.join()
    recorder.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="An arm picks up a cup, and is recorded.")
    parser.add_argument("store", nargs="?", default="cup.scenelog")
    parser.add_argument("--port", type=int, default=8012, help="0 takes any free one")
    parser.add_argument("--kill", action="store_true", help="die in mid-lift")
    options = parser.parse_args()
    main(options.store, options.port, options.kill)
