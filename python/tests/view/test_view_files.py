"""The files that a store holds: how the viewer serves them, and which version a page gets."""

from urllib.parse import urljoin

import aiohttp
import pytest
from support import commit, insert, put, run_python
from support.apps import in_loop
from support.browser import chromium, until
from support.remote import remote_at

from scenelog import create_graph
from scenelog.view._playback.options import Options
from scenelog.view._server import serve

OLD_ADDRESS = "http://127.0.0.1:1/static/arm/a.glb"


def file(name, data):
    return insert(f"$file/{name}", "$nowhere", "$file", data=data)


async def fetch(address):
    async with aiohttp.ClientSession() as http, http.get(address) as response:
        return await response.read() if response.ok else response.status


@in_loop
async def test_the_store_comes_before_the_folder_and_its_own_nodes_are_not_drawn(path, tmp_path):
    (folder := tmp_path / "assets").mkdir()
    for name in ("a b", "only"):
        (folder / name).write_text("folder")
    own = [insert(key, "$nowhere", key) for key in ("$recorder", "$input/HAND_MOVE", "$log")]
    with create_graph(path=path) as store:
        commit(store, file("a b", b"store"), file("odd", "no bytes"), *own, insert("box"))
    async with serve(Options(path, workspace=folder), 0) as address, remote_at(address) as remote:
        for prefix in ("static", "workspace", "at/0/static", f"at/{'9' * 18}/workspace"):
            found = [await fetch(f"{address}{prefix}/{name}") for name in ("a%20b", "only", "odd")]
            assert found == [b"store", b"folder", 404]
        await remote.until()
    assert remote.page.root["children"] == [{"tag": "Box", "key": "box"}]
    assert "$" not in str(remote.events)


@pytest.mark.parametrize("start", ["http://127.0.0.1:1/", "//127.0.0.1:1/", "/", "", "./", "../"])
@in_loop
async def test_a_file_is_shown_as_it_was_then(path, capsys, start):
    with create_graph(path=path) as store:
        # As a recorder stores them, a moment after the scene that names them.
        commit(store, insert("arm", tag="Glb", src=f"{start}static/arm/a.glb", note="static/arm"))
        commit(store, file("arm/a.glb", b"first"))
        commit(store, put("arm", "scale", 2))
        commit(store, put("$file/arm/a.glb", "data", b"second"))
    async with serve(Options(path), 0) as address, remote_at(address) as remote:
        sources, found = [], []
        for position in (4, 1, 2, 3, 4):
            await remote.ask(seek=position)
            sources.append(remote.page.root["children"][0]["src"])
            assert (source := urljoin(address, sources[-1])).startswith(address)
            found.append(await fetch(source))
        assert remote.page.root["children"][0]["note"] == "static/arm"
    assert found == [b"second", b"second", b"first", b"first", b"second"]
    # The client loads the model again when its address changes.
    assert sources[0] == sources[1] != sources[2] == sources[3] != sources[4]
    assert not capsys.readouterr().err


@in_loop
async def test_a_live_page_gets_a_file_that_comes_after_its_scene(path, capsys):
    with create_graph(path=path) as store:
        commit(store, insert("$recorder", "$nowhere"), insert("arm", tag="Glb", src=OLD_ADDRESS))
        async with serve(Options(path, live=True), 0) as address, remote_at(address) as remote:
            await remote.until(position=1)
            assert remote.page.find("arm")["src"] == OLD_ADDRESS
            for position, data in ((2, b"first"), (3, b"second")):
                before = remote.page.find("arm")["src"]
                commit(store, file("arm/a.glb", data))
                await remote.until(position=position)
                source = remote.page.find("arm")["src"]
                assert source != before and await fetch(source) == data
    assert not capsys.readouterr().err


@pytest.mark.needs("chromium")
@in_loop
async def test_chromium_runs_no_stored_file(path, tmp_path):
    script = b"localStorage.ran = 1"
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"><script>%s</script></svg>'
    files = {"a.js": script, "a.html": b"<script>%s</script>" % script, "a.svg": svg % script}
    with create_graph(path=path) as store:
        commit(store, *(file(name, data) for name, data in files.items()))
    load = """window.ended = [["script", "a.js"], ["iframe", "a.html"], ["iframe", "a.svg"],
      ["img", "a.svg"]].map(([tag, name], index) => {
        const part = document.body.appendChild(document.createElement(tag));
        part.onload = part.onerror = (event) => (ended[index] = part.naturalWidth ?? event.type);
        part.src = `/static/${name}`;
      })"""

    async def have_ended():
        # A frame tells nothing of a file that the browser takes for a download.
        ended = await page.evaluate("ended")
        return ended if ended[0] and ended[2] and ended[3] is not None else None

    async with serve(Options(path), 0) as address, chromium(tmp_path / "profile") as page:
        await page.call("Browser.setDownloadBehavior", behavior="deny")
        await page.open(address + "viewer/viewer.css")
        await until(lambda: page.evaluate("location.port && document.readyState == 'complete'"))
        await page.evaluate(load)
        assert await until(have_ended) == ["error", None, "load", 7]
        assert await page.evaluate("localStorage.length") == 0


def test_without_vuer_the_command_says_what_to_install(path):
    create_graph(path=path).close()
    hide = "import runpy, sys; sys.modules['vuer'] = None; runpy.run_module('scenelog.view', "
    result = run_python("-c", hide + "run_name='__main__')", path, "--port", 0)
    assert result.returncode == 1 and "Traceback" not in result.stderr
    assert "'vuer'" in result.stderr and "pip install 'scenelog[view]'" in result.stderr
