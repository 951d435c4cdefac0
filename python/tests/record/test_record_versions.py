"""The model of a page against the client of whichever vuer is installed; and other versions."""

import asyncio
import json
import os
import random
import re
import subprocess
from importlib import metadata
from importlib.resources import files
from pathlib import Path

import msgpack
import pytest
from support.apps import StandIn, add, box, in_loop, page_of, remove, scene, served, upsert
from support.browser import chromium, until
from support.plain_page import LISTS, START, VERSION, Events, PlainPage, tidy_page
from vuer import Vuer
from vuer import schemas as v
from vuer.events import Remove

from scenelog import ScenelogWarning, record
from scenelog._recorder import versions

pytestmark = pytest.mark.filterwarnings("error::scenelog.ScenelogWarning")
SEEDS = range(int(os.environ.get("SCENELOG_RECORD_SEEDS", 12)))

# Runs the client's scene functions, on plain copies in place of immer's. `apply` takes one event.
HARNESS = """
const ChildrenKey = "children", ALL_SCENE_KEYS = %s;
const produce = (old, change) => { const next = structuredClone(old); change(next); return next; };
const print = console.log;
console.log = console.warn = console.error = () => {};
const names = {SET: "set", ADD: "add", UPDATE: "update", UPSERT: "upsert", REMOVE: "removeByKey"};
let state;
const merge = next => { state = {...state, ...(typeof next == "function" ? next(state) : next)}; };
%s
const runs = JSON.parse(require("fs").readFileSync(0, "utf8")).map(events => {
  state = %s;
  return events.map(event => {
    try { apply(event); } catch (error) { if (!(error instanceof TypeError)) throw error; }
    return structuredClone(state);
  });
});
print(JSON.stringify(runs));
"""
# For each version: the start and the end of each piece of its client, and what joins them up.
PIECES = {
    "0.1.6": (
        [
            ("function findByKey(", "function findParentKeysIterative"),
            ("function isGroupNode(", "const useSceneStore"),
            ("set({data:", "timeout({data:"),
        ],
        "%s %s const Z = merge, ops = {%s}, apply = event => ops[names[event.etype]](event);",
    ),
    "0.0.60": (
        [("function findByKey(", "const panel="), ("set({ts:Z,data:", "timeout({ts:")],
        "%s const K = merge, ops = {%s}, apply = event => ops[names[event.etype]](event);",
    ),
    "0.0.32": (
        [("function hg(", "function POe("), ('const A=d.subscribe("SET"', "return()=>")],
        """%s const on = {}, d = {subscribe: (name, call) => on[name] = call}, h = () => {};
        const nw = ALL_SCENE_KEYS, c = {get current() { return state; }}, l = next => state = next;
        %s const apply = event => on[event.etype](event);""",
    ),
}


def client_source():
    root = Path(str(files("vuer") / "client_build"))
    index = (root / "index.html").read_text("utf-8")
    # A package also holds the chunks of earlier builds.
    texts = (js.read_text("utf-8") for js in root.glob("assets/chunks/*.js") if js.name in index)
    (source,) = (text for text in texts if '"UPSERT"' in text)
    return source


def as_components(item):
    """As vuer's classes make them: each element has a key and a list of children."""
    if not isinstance(item, dict):
        return item
    children = [*map(as_components, item.get("children") or [])]
    return {"key": "a", **item, "children": children}


def usual(event):
    """The older clients are modelled only for what vuer's classes send."""
    data = event["data"]
    if VERSION is not versions.NEWEST and "nodes" in data:
        data["nodes"] = [*map(as_components, data["nodes"])]
    elif "set_clears" in VERSION.client.quirks and event["etype"] == "SET":
        data.update({name: [*map(as_components, data.get(name, []))] for name in LISTS})
        del data["key"]
    return event


@pytest.mark.needs("node")
def test_the_plain_model_does_what_vuers_client_does():
    source, (ends, glue) = client_source(), PIECES[VERSION.tested]
    patterns = (f"{re.escape(start)}.*?(?={re.escape(end)})" for start, end in ends)
    code = glue % tuple(re.search(pattern, source, re.DOTALL)[0] for pattern in patterns)
    script = HARNESS % (json.dumps(LISTS), code, json.dumps(START))
    makers = [Events(random.Random(seed)) for seed in SEEDS]
    runs = json.dumps(
        [[usual(maker.event()) for _ in range(100)] for maker in makers], default=repr
    )
    result = subprocess.run(["node", "-e", script], input=runs, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]

    # A string that the client has spread into an object has its character under "0".
    found = json.loads(result.stdout, object_hook=lambda o: {k: o[k] for k in o if k != "0"})
    for events, states in zip(json.loads(runs), found, strict=True):
        page = PlainPage()
        for event, state in zip(events, states, strict=True):
            page.apply(event)
            assert page.shown() == tidy_page(state), event


# The oldest client keeps its scene in a React hook, and shows it nowhere else.
HELD = """window.VUER?.useSceneStore?.getState() ?? (() => {
  const canvas = document.querySelector("canvas");
  let fiber = canvas?.[Object.keys(canvas).find(name => name.startsWith("__reactFiber"))];
  for (; fiber; fiber = fiber.return)
    for (let hook = fiber.memoizedState; hook; hook = hook.next)
      if (hook.memoizedState?.current?.bgChildren) return hook.memoizedState.current;
})()"""


@pytest.mark.needs("chromium")
@in_loop
async def test_the_stored_scene_is_what_the_installed_client_holds_in_chromium(path, tmp_path):
    app, sessions = Vuer(), []

    @app.spawn
    async def main(session):
        sessions.append(session)
        await asyncio.Event().wait()

    async def held_with(key):
        root = await page.evaluate(HELD) or {"children": []}
        return key in [child.get("key") for child in root["children"]] and root

    async def open_page():
        sessions.clear()
        await page.open(f"{address}?hideUI=true&ws={address.replace('http', 'ws')}")
        return (await until(lambda: asyncio.sleep(0, sessions)))[0]

    async def compare(last):
        """Waits until the page has the element `last`, which the app sends after the others."""
        session.upsert @ v.Box(key=last)
        live = await until(lambda: held_with(last))
        recorder.flush()
        stored = page_of(recorder.store.graph)
        live = {"tag": "Scene", **tidy_page(live)}
        assert {name: live.get(name) for name in stored} == stored

    async with chromium(tmp_path / "profile") as page, served(app) as address:
        with record(app, path) as recorder:
            session = await open_page()
            await compare("start")

            inner = v.group(v.Box(key="nested"), key="inner")
            session.set @ v.Scene(
                v.Box(key="a"), inner, v.Box(key="b"), bgChildren=[v.Box(key="c")]
            )
            session.upsert(v.Box(key="d"), to="inner")
            session.upsert(v.Box(key="e"), to="bgChildren")
            session.add(v.Box(key="f"), to="bgChildren")
            session.add @ v.Box(key="b")
            session.upsert @ v.Box(key="c", position=[1, 2, 3])
            await compare("changed")

            session @ Remove("nested", "d", "b", "e")
            await compare("removed")

            noted = recorder.store.graph.get_node("$recorder").properties
            assert noted["vuer"] == metadata.version("vuer")
            assert noted["client"] == VERSION.client.version
            await page.open("about:blank")

        with record(app, path, restore=True) as recorder:
            session = await open_page()
            await until(lambda: held_with("removed"))
            await compare("restored")


@pytest.mark.parametrize("row", versions.VERSIONS, ids=lambda row: row.tested)
@pytest.mark.parametrize("seed", SEEDS[:4])
@in_loop
async def test_each_row_is_modelled_whichever_vuer_is_installed(path, monkeypatch, row, seed):
    monkeypatch.setattr(versions, "installed", lambda: row.tested)
    events = Events(random.Random(seed))
    with record(app := StandIn(), path) as recorder:
        wire = await app.connect(client=row.client)
        for _ in range(15):
            await wire.send(*(events.event() for _ in range(8)))
            recorder.flush()
            assert page_of(recorder.store.graph) == wire.page.shown()


@pytest.mark.parametrize("restore", [False, True])
@in_loop
async def test_a_page_that_is_newer_than_the_apps_vuer_is_modelled_as_itself(
    path, monkeypatch, restore
):
    monkeypatch.setattr(versions, "installed", lambda: "0.0.60")
    newest, app = versions.NEWEST.client, StandIn()
    with record(app, path):
        await (await app.connect()).send(scene(box("old")))
    with record(app, path, restore=restore) as recorder:
        wire = await app.connect(client=newest)
        await wire.send(add(box("a")), upsert(box("b"), box("c"), to="a"))
        await wire.receive({"etype": "INIT", "value": {"pkgVersion": newest.version}})
        await wire.send(remove("b"))
    assert page_of(recorder.store.graph) == wire.page.shown()
    assert wire.page.find("a") == box("a", children=[box("c")])
    assert bool(wire.page.find("old")) == restore != bool(wire.page.find("grid"))


@pytest.mark.parametrize(
    ("version", "nearest"),
    [("0.0.30", "0.0.32"), ("0.0.67", "0.0.60"), ("0.2.0rc1", "0.1.6"), ("unknown", "0.0.32")],
)
@in_loop
async def test_an_untested_vuer_gets_one_warning(path, monkeypatch, version, nearest):
    monkeypatch.setattr(versions, "installed", lambda: version)
    warns = pytest.warns(ScenelogWarning, match=f"takes {version} for {nearest}")
    with warns as caught, record(app := StandIn(), path) as recorder:
        for _ in range(2):
            await (await app.connect()).end()
    assert len(caught) == 1
    assert recorder.store.graph.get_node("$recorder").properties["vuer"] == version


@in_loop
async def test_an_untested_page_gets_one_warning(path):
    init = msgpack.packb({"etype": "INIT", "value": {"pkgVersion": "9.9.9"}})
    warns = pytest.warns(ScenelogWarning, match='version "9.9.9" of vuer\'s client')
    with warns as caught, record(app := StandIn(), path):
        for _ in range(2):
            await (wire := await app.connect()).receive(init)
            await wire.end()
    assert len(caught) == 1
