"""The example app, served on loopback, killed, and restored."""

import asyncio
import contextlib
import runpy
import signal
import subprocess
import sys

import aiohttp
import pytest
from support import ROOT, script_environment
from support.apps import connected, in_loop, page_of, served

import scenelog

EXAMPLE = ROOT / "python/examples/cup.py"


@contextlib.contextmanager
def running(*args):
    command = [sys.executable, "-u", __file__, *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, env=script_environment(), text=True, **pipes) as process:
        try:
            address = process.stdout.readline().strip()
            assert address.startswith("http://127.0.0.1:"), process.stderr.read()
            yield process, address
        finally:
            process.kill()


def step_of(page):
    return (page.find("shoulder") or {}).get("userData", {}).get("step")


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@in_loop
async def test_the_arm_goes_on_from_where_it_was_killed(path):
    shown = {}
    with running(path, 110) as (process, address):
        async with connected(address) as client:
            with contextlib.suppress(aiohttp.WSMessageTypeError):
                while await client.take():
                    shown[step_of(client.page)] = client.page.shown()
        assert process.wait(60) == -signal.SIGKILL

    with running(path) as (process, address):
        async with connected(address) as client:
            await client.take()
            # The kill may have cost the last few events, but leaves a scene that the page showed.
            resumed = step_of(client.page)
            assert client.page.shown() == shown[resumed]
            await client.take(120 - resumed)
            process.send_signal(signal.SIGINT)
            assert "Warning" not in process.communicate(timeout=60)[1]

    with scenelog.create_graph(path=path, read_only=True) as store:
        assert page_of(store.graph) == client.page.shown() and step_of(client.page) == 120
        assert store.graph.get_node("grip").children == ["cup"]
        ops = [op for entry in store.history() for op in entry.msg.ops]
        assert [op.value["step"] for op in ops if op.path == "userData"] == list(range(121))
        assert [op.key for op in ops if op.otype == "node.move"] == ["cup"]
        assert store.marks()[-1].label == "connection 1 ends"


async def serve(path, kill_at=None):
    app = runpy.run_path(str(EXAMPLE))["build"](path, kill_at and int(kill_at), 0.01)
    async with served(app) as address:
        print(address)
        await asyncio.Event().wait()


if __name__ == "__main__":
    asyncio.run(serve(*sys.argv[1:]))
