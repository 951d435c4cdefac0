"""The stored scene against a plain model of the page, for random events.

SCENELOG_RECORD_SEEDS=2000 runs the long form.
"""

import json
import os
import random

import pytest
from support.apps import StandIn, in_loop, page_of, serialized
from support.plain_page import VERSION, Events, PlainPage, tidy_page

import scenelog
from scenelog._recorder.versions import NEWEST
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
            # The viewer gives an older recording the stage that its page had built in.
            if VERSION is NEWEST and dice.random() < 0.7:
                for event in replay.update(frame.graph, changed):
                    viewer.apply(event)
                changed = set()
                # What the root has lost is sent as an extension, for JavaScript's `undefined`.
                drawn = {k: v for k, v in viewer.shown().items() if not isinstance(v, tuple)}
                assert drawn == {"up": [0, 1, 0], **page}
        graph = store.graph
    sent = tidy_page(serialized(to_scene(graph)))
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
