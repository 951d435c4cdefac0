"""The stored scene against a plain model of the page, for random events.

SCENELOG_RECORD_SEEDS=2000 runs the long form.
"""

import json
import os
import random
import re
import subprocess
from importlib.resources import files
from pathlib import Path

import pytest
from support.apps import StandIn, in_loop, page_of
from support.plain_page import LISTS, START, Events, PlainPage, tidy_page

import scenelog
from scenelog.view import to_scene
from scenelog.view._scene.recording_mirror import RecordingMirror

SEEDS = range(int(os.environ.get("SCENELOG_RECORD_SEEDS", 12)))


def exactly(page):
    """`==` alone takes `True` for 1."""
    return json.dumps(page, sort_keys=True, default=repr)


async def run(path, dice, **options):
    """One run of an app whose pages come and go. Returns what was shown at each numbered mark."""
    app, events, wires, shown = StandIn(), Events(dice), [], {}
    with scenelog.record(app, path, restore=dice.random() < 0.5, **options) as recorder:
        for _ in range(80):
            if not wires or dice.random() < 0.03:
                wires.append(await app.connect())
                await wires[-1].receive({"etype": "INIT"})
            elif len(wires) > 1 and dice.random() < 0.1:
                await wires.pop(dice.randrange(len(wires))).end()
            else:
                await dice.choice([wires[0], dice.choice(wires)]).send(events.event())
            if not options:
                recorder.mark(label := f"step {dice.random()}")
                shown[label] = wires[0].page.shown()
    assert exactly(page_of(recorder.store.graph)) == exactly(wires[0].page.shown())
    return shown


@pytest.mark.filterwarnings("ignore:a store holds one scene")
@pytest.mark.parametrize("seed", SEEDS)
@in_loop
async def test_every_stored_scene_is_the_pages_and_so_is_its_replay(path, seed, recwarn):
    dice = random.Random(seed)
    shown = {**await run(path, dice), **await run(path, dice)}
    assert all("one scene" in str(warning.message) for warning in recwarn)

    with scenelog.create_graph(path=path, read_only=True) as store:
        at = {mark.position: shown[mark.label] for mark in store.marks() if mark.label in shown}
        assert len(at) == len(shown) == 160
        replay, viewer, changed = RecordingMirror(), PlainPage(), set()
        for frame in store.playback():
            changed.update(frame.changed_keys)
            if (page := at.get(frame.entry.position)) is None:
                continue
            assert exactly(page_of(frame.graph)) == exactly(page)
            if dice.random() < 0.7:
                for event in replay.update(frame.graph, changed):
                    viewer.apply(event)
                changed = set()
                # What the root has lost is sent as an extension, for JavaScript's `undefined`.
                drawn = {k: v for k, v in viewer.shown().items() if not isinstance(v, tuple)}
                assert drawn == {"up": [0, 1, 0], **page}
        graph = store.graph
    sent = tidy_page(to_scene(graph)._serialize())
    assert sent == {"up": [0, 1, 0], "key": sent["key"], **page_of(graph)}
    assert not any(node.properties for node in graph.nodes.values() if node.is_deleted())


@pytest.mark.filterwarnings("ignore::scenelog.ScenelogWarning")
@pytest.mark.parametrize("seed", SEEDS[::3])
@in_loop
async def test_merged_events_end_in_the_pages_scene(path, seed):
    for _ in range(2):
        await run(path, random.Random(seed), queue_bytes=1)
    with scenelog.create_graph(path=path, read_only=True) as store:
        assert any(mark.label.endswith("events merged") for mark in store.marks())


# Runs the scene functions of the client that is installed, on plain copies in place of immer's.
HARNESS = """
const ChildrenKey = "children", ALL_SCENE_KEYS = %s;
const produce = (old, change) => { const next = structuredClone(old); change(next); return next; };
const print = console.log;
console.log = console.warn = console.error = () => {};
%s
const names = {SET: "set", ADD: "add", UPDATE: "update", UPSERT: "upsert", REMOVE: "removeByKey"};
const runs = JSON.parse(require("fs").readFileSync(0, "utf8")).map(events => {
  let state = %s;
  const Z = next => { state = {...state, ...(typeof next == "function" ? next(state) : next)}; };
  const ops = {%s};
  return events.map(event => { ops[names[event.etype]](event); return state; });
});
print(JSON.stringify(runs));
"""


@pytest.mark.needs("node")
def test_the_plain_model_does_what_vuers_client_does():
    chunks = Path(str(files("vuer") / "client_build/assets/chunks")).glob("*.js")
    (source,) = (
        text for chunk in chunks if "function upsertNode" in (text := chunk.read_text("utf-8"))
    )

    def between(start, end):
        return re.search(f"{re.escape(start)}.*?(?={re.escape(end)})", source, re.DOTALL)[0]

    functions = between("function findByKey(", "function findParentKeysIterative")
    functions += between("function isGroupNode(", "const useSceneStore")
    methods = between("set({data:", "timeout({data:")
    script = HARNESS % (json.dumps(LISTS), functions, json.dumps(START), methods)
    makers = [Events(random.Random(seed)) for seed in SEEDS]
    runs = json.dumps([[maker.event() for _ in range(100)] for maker in makers], default=repr)
    result = subprocess.run(["node", "-e", script], input=runs, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]

    # A string that the client has spread into an object has its character under "0".
    found = json.loads(result.stdout, object_hook=lambda o: {k: o[k] for k in o if k != "0"})
    for events, states in zip(json.loads(runs), found, strict=True):
        page = PlainPage()
        for event, state in zip(events, states, strict=True):
            page.apply(event)
            assert page.shown() == tidy_page(state), event
