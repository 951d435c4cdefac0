"""A recording by each version of vuer, drawn by each, once the app's workspace is gone.

SCENELOG_TEST_PYTHONS lists interpreters that have other versions, as PATH does folders.
SCENELOG_SHOTS names a folder to keep the screenshots in.
"""

import asyncio
import os
import re
import shutil
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from support import ROOT, script_environment
from support.apps import connected, in_loop, served
from support.browser import chromium, until
from support.drawing import pixels_of, write_models
from vuer import Vuer
from vuer import schemas as v

import scenelog

PYTHONS = [sys.executable, *filter(None, os.getenv("SCENELOG_TEST_PYTHONS", "").split(os.pathsep))]
RED, YELLOW, PINK = (1, 0, 0), (1, 1, 0), (1, 0, 1)


def test_installing_the_viewer_would_replace_nothing():
    extra = re.search(r"^view = \[(.*)\]", (ROOT / "pyproject.toml").read_text(), re.MULTILINE)
    needs = {
        need.name: need.specifier for need in map(Requirement, re.findall('"(.*?)"', extra[1]))
    }
    assert not needs["vuer"]
    assert all(bounds.contains(version(name), prereleases=True) for name, bounds in needs.items())


async def record(path, workspace):
    """A red URDF stays, a yellow box in a group goes, and a pink one comes."""
    prefix = "workspace" if hasattr(Vuer(), "workspace") else "static"
    app = Vuer(**{prefix if prefix == "workspace" else "static_root": workspace})

    def box(color):
        paint = {"materialType": "basic", "material": {"color": color}}
        return v.Box(key=color, args=[0.6] * 3, position=[0.8, 0.4, 0.1], **paint)

    @app.spawn
    async def main(session):
        # The client of 0.1.6 begins with lights and a camera in its scene, and older ones do not.
        source = f"{address}{prefix}/arm/arm.urdf"
        arm = v.Urdf(key="arm", src=source, position=[-0.6, 0.6, -0.8], scale=2)
        holder = v.group(v.group(key="stays"), box("#ffff00"), key="holder")
        session.upsert @ [holder, arm, v.AmbientLight(key="light", intensity=2)]
        session.update @ v.group(v.group(key="stays"), box("#ff00ff"), key="holder")
        await asyncio.Event().wait()

    with scenelog.record(app, path):
        async with served(app) as address, connected(address) as client:
            await client.take(2)


@pytest.fixture(scope="module")
def recordings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("recordings")
    write_models(workspace := folder / "workspace")
    for python in PYTHONS:
        command = [python, "-W", "error::UserWarning", __file__, folder, workspace]
        subprocess.run(command, env=script_environment(), check=True, timeout=120)
    shutil.rmtree(workspace)
    paths = sorted(folder.iterdir())
    assert len(paths) == len(PYTHONS)
    return paths


@pytest.mark.needs("chromium")
@pytest.mark.parametrize("index", range(len(PYTHONS)))
@in_loop
async def test_chromium_draws_each_recording_with_its_models(recordings, index, tmp_path):
    shots = Path(os.environ.get("SCENELOG_SHOTS", tmp_path))

    async def shows(present, absent):
        async def shoot():
            (image := await page.screenshot()).save(shots / f"{path.name}-in-{index}.png")
            red, there, gone = (pixels_of(image, colour) for colour in (RED, present, absent))
            # The client's axes have some 500 red pixels.
            return red > 1500 and there > 300 and gone < 100

        await until(shoot)

    async with chromium(tmp_path / "profile") as page:
        for path in recordings:
            with scenelog.create_graph(path=path, read_only=True) as store:
                frames = store.playback()
                first = next(f.entry.position for f in frames if f.graph.has_node("#ffff00"))
            command = [PYTHONS[index], "-m", "scenelog.view", path, "--port=0", f"--at={first}"]
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            with subprocess.Popen(command, text=True, **pipes) as viewer:
                try:
                    assert (address := viewer.stdout.readline().strip()), viewer.stderr.read()
                    await page.open(address + "?noBrand=true", 480, 440)
                    await shows(YELLOW, PINK)
                    await page.press("End")
                    await shows(PINK, YELLOW)
                    await page.open("about:blank")
                finally:
                    viewer.kill()
                assert len(viewer.stderr.read().splitlines()) == 1


if __name__ == "__main__":
    asyncio.run(record(Path(sys.argv[1], version("vuer")), sys.argv[2]))
