"""An MCAP export: the container, its times, and every topic but the frames."""

import base64
import errno
import io
import json
import math
import os
import re
import signal
import sys

import numpy as np
import pytest
from mcap.reader import NonSeekingReader
from support import ROOT, commit, insert, message, put, run_python
from support.apps import StandIn, add, box, in_loop, update
from support.mcap_file import McapFile, Tree, class_of, command, exported, picture

import scenelog
from scenelog import Operation, Retention, ScenelogWarning, create_graph

DATE = 1_760_000_000_000
POSIX = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX")


def fill(store, megabytes):
    for _ in range(megabytes):
        commit(store, put("scene", "noise", os.urandom(1 << 20)))


def test_the_file_is_indexed_and_compressed_and_describes_itself(store, tmp_path):
    commit(store, insert("cam", src=picture("PNG")))
    store.mark("go")
    store.append_batch(
        message(n, put("cam", "note", f"{n}" * 1000), lamport=n + 2, timestamp=9e11 + 9e11 + n)
        for n in range(1, 1001)
    )
    report = store.export_mcap(tmp_path / "out.mcap")
    file = McapFile(tmp_path / "out.mcap")
    assert report == scenelog.McapReport(
        1002, 2, 1, 1, 0, (tmp_path / "out.mcap").stat().st_size, []
    )
    chunks = file.summary.chunk_indexes
    assert len(chunks) > 1 and all(
        c.compression == "zstd" and c.message_index_offsets for c in chunks
    )
    assert report.bytes < sum(chunk.uncompressed_size for chunk in chunks) / 10
    with open(tmp_path / "out.mcap", "rb") as stream:
        in_turn = NonSeekingReader(stream, validate_crcs=True).iter_messages()
        assert sum(1 for *_, record in in_turn) == len(file.messages)
    assert file.summary.statistics.message_count == len(file.messages)

    # A reader that has only the file's own schemas.
    for topic in ("/tf", "/marks", "/images/cam/src"):
        kind = class_of(file.summary.schemas[file.channels[topic].schema_id])
        assert str(kind.FromString(file.records(topic)[0].data)) == str(file.on(topic)[0])
    entry = file.summary.schemas[file.channels["/messages"].schema_id]
    assert json.loads(entry.data)["properties"].keys() <= file.on("/messages")[0].keys()


def test_entries_from_before_the_earliest_scene_are_kept_with_a_warning(store, tmp_path):
    # The first three build on the last, which is late, so only the fourth can be folded.
    store.append_batch(message(n, lamport=10 + n, timestamp=n) for n in range(1, 4))
    store.append(message(1, session="early", timestamp=4))
    store.append(message(1, session="late", lamport=2, timestamp=5))
    assert store.prune(Retention(entries=1)).folded == 1
    with pytest.warns(ScenelogWarning, match=r"before position 4, .* \(3\) have no transforms"):
        file = exported(store, tmp_path)
    assert [entry["position"] for entry in file.on("/messages")] == [1, 2, 3, 5]
    assert Tree(*file.on("/tf")).shown() == {"scene"}


def by_position(file):
    return sorted(file.records("/messages"), key=lambda record: record.sequence)


@pytest.mark.parametrize(
    ("stamps", "times", "displaced"),
    [
        pytest.param(
            [DATE, DATE + 0.25, DATE + 9e7], [DATE, DATE + 0.25, DATE + 9e7], 0, id="sound"
        ),
        pytest.param([5, 5, 5, 6], [5, 5, 5, 6], 0, id="equal"),
        pytest.param([0, 10, 60_000, 20, 30], [0, 10, 60_000, 20, 30], 0, id="a stray stamp"),
        pytest.param([100, 90, 110], [100, 90, 110], 0, id="jitter"),
        pytest.param([-9000, -8000, -500], [0, 1000, 8500], 3, id="negative"),
        pytest.param([0, 9000, 0, 500], [0, 9000, 9000, 9500], 2, id="restarted"),
        pytest.param([DATE, 0, 10], [0, 0, 10], 1, id="a set-up, then a sim's time"),
        pytest.param([0, DATE, 10], [0, 0, 10], 1, id="a date among a sim's times"),
        pytest.param([DATE, 1e308, -1e308, DATE + 1], [DATE] * 3 + [DATE + 1], 2, id="absurd"),
        pytest.param([1e300, 5], [5, 5], 1, id="absurd at first"),
        pytest.param([DATE / 1e3, DATE / 1e3 + 0.5], [DATE, DATE + 500], 0, id="seconds"),
        pytest.param([DATE * 1e3, DATE * 1e6 + 2**20], [DATE, DATE + 1.048576], 0, id="finer"),
    ],
)
@pytest.mark.filterwarnings("ignore::scenelog.ScenelogWarning")
def test_each_entry_is_logged_at_its_place_on_the_axis(store, tmp_path, stamps, times, displaced):
    store.append_batch(message(n, timestamp=stamp) for n, stamp in enumerate(stamps, 1))
    warnings = store.export_mcap(tmp_path / "out.mcap").warnings
    counts = re.findall(r"entries \((\d+)\) belong to", "".join(warnings))
    assert counts == [str(displaced)][:displaced]
    file = McapFile(tmp_path / "out.mcap")
    logged = [record.log_time for record in by_position(file)]
    assert len(set(logged)) == len(logged)
    assert all(0 <= a - round(b * 1e6) + 256 < 512 for a, b in zip(logged, times, strict=True))
    assert sorted(entry["msg"]["timestamp"] for entry in file.on("/messages")) == sorted(stamps)


@pytest.mark.filterwarnings("ignore::scenelog.ScenelogWarning")
def test_late_writers_keep_their_times_and_other_clocks_are_brought_to_them(store, tmp_path):
    arrivals = [("a", 1, DATE), ("a", 9, DATE + 9000), ("a", 2, DATE + 1000), ("a", 3, DATE + 3000)]
    arrivals += [("late", 1, DATE), ("late", 2, DATE + 5000), ("boot", 1, 40), ("boot", 2, 45)]
    arrivals += [("a", 10, DATE + 9010), ("boot", 3, 55)]
    store.append_batch(message(n, session=who, timestamp=stamp) for who, n, stamp in arrivals)
    records = by_position(exported(store, tmp_path))
    times = [0, 9000, 1000, 3000, 0, 5000, 5000, 5005, 9010, 9010]
    assert [r.log_time // 10**6 - DATE for r in records] == times
    assert [r.publish_time for r in records] == [stamp * 10**6 for *_, stamp in arrivals]


@pytest.mark.filterwarnings("ignore::scenelog.ScenelogWarning")
def test_a_writer_whose_clock_is_ahead_does_not_take_the_others_time(store, tmp_path):
    for n in range(1, 200):
        store.append(message(n, timestamp=DATE + 10 * n))
        if n % 50 < 3:
            store.append(message(n, session="ahead", timestamp=DATE + 60_000 + 10 * n))
    records = exported(store, tmp_path).records("/messages")
    own = [record for record in records if record.publish_time < (DATE + 60_000) * 10**6]
    assert len(own) == 199 and all(record.log_time == record.publish_time for record in own)


@pytest.mark.parametrize(
    ("hours", "seconds", "says"),
    [
        ([0, 2, 92 * 24], [0, 7200, 92 * 86_400], None),
        ([0, 2, 95 * 24, 95 * 24 + 1, 300 * 24], [0, 7200, 7201, 10_801, 10_802], r"a day \(2\)"),
        (range(0, 2400, 12), range(200), r"an hour \(199\)"),
    ],
)
@pytest.mark.filterwarnings("ignore::scenelog.ScenelogWarning")
def test_pauses_are_closed_only_if_foxglove_could_not_plot(store, tmp_path, hours, seconds, says):
    stamps = [DATE + 3_600_000 * hour for hour in hours]
    store.append_batch(message(n, timestamp=stamp) for n, stamp in enumerate(stamps, 1))
    warnings = store.export_mcap(tmp_path / "out.mcap").warnings
    assert [bool(re.search(says, text)) for text in warnings] == [True] * bool(says)
    records = by_position(McapFile(tmp_path / "out.mcap"))
    assert [r.log_time for r in records] == [(DATE + 1000 * s) * 10**6 for s in seconds]
    assert [r.publish_time for r in records] == [stamp * 10**6 for stamp in stamps]


def test_robots_that_were_merged_move_side_by_side(store, tmp_path):
    for robot in ("left", "right"):
        for n in range(1, 9):
            op = put(robot, "position", [n, 0, 0]) if n > 1 else insert(robot)
            store.append(message(n, op, session=robot, timestamp=DATE + 1000 * n))
    moves = [tf for batch in exported(store, tmp_path).on("/tf") for tf in batch.transforms]
    for robot in ("left", "right"):
        own = [tf.timestamp.ToMilliseconds() - DATE for tf in moves if tf.child_frame_id == robot]
        assert own == [1000 * n for n in range(1, 9)]


def test_encoded_images_are_written_as_they_change(store, tmp_path):
    first, second, png = picture("JPEG"), picture("JPEG", 200), picture("PNG")
    url = "data:image/png;base64," + base64.b64encode(png).decode()
    commit(store, insert("cam", src=first), insert("wall", material={"map": url, "color": "red"}))
    commit(store, put("cam", "position", [1, 0, 0]), put("wall", "material", {"map": url}))
    commit(store, put("cam", "src", second))
    store.undo()
    commit(store, insert("logo", src=picture("WEBP"), alt=b"\0\0\0\x1cftypavif"))
    commit(store, insert("none", colors=first, blob=b"\xff\xd8", src="cam.png"))
    commit(store, Operation("cam", "node.remove", ""), put("cam", "src", png))
    file = exported(store, tmp_path)
    found = {
        topic: [(image.frame_id, image.format, image.data) for image in file.on(topic)]
        for topic in file.channels
        if topic.startswith("/images")
    }
    assert found == {
        "/images/cam/src": [("cam", "jpeg", data) for data in (first, second, first)],
        "/images/wall/material_map": [("wall", "png", png)],
        "/images/logo/src": [("logo", "webp", picture("WEBP"))],
        "/images/logo/alt": [("logo", "avif", b"\0\0\0\x1cftypavif")],
    }
    times = [image.timestamp.ToNanoseconds() for image in file.on("/images/cam/src")]
    assert times == [file.records("/messages")[index].log_time for index in (0, 2, 3)]


def test_an_image_file_that_foxglove_cannot_show_is_reported(store, tmp_path):
    commit(store, insert("a", src="data:image/svg+xml,<svg/>", alt="data:image/png;base64,?"))
    commit(store, *(put("a", name, picture(name)) for name in ("GIF", "TIFF", "BMP")))
    with pytest.warns(ScenelogWarning, match=r'not JPEG.* \(5\), first "src" of node "a"'):
        assert store.export_mcap(tmp_path / "out.mcap").images == 0


def test_tensors_of_pixels_are_raw_images(tmp_path):
    rng = np.random.default_rng(0)
    kinds = {
        "rgb8": ("u1", 3),
        "rgba8": ("u1", 4),
        "mono8": ("u1", 1),
        "16UC1": ("u2",),
        "32FC1": ("f4",),
    }
    images = {
        name: rng.integers(255, size=(20, 30, *rest)).astype(dtype)
        for name, (dtype, *rest) in kinds.items()
    }
    others = {
        "points": np.ones((99, 3), "f4"),
        "empty": np.ones((0, 5, 3), "u1"),
    }
    with create_graph(arrays="numpy") as store:
        commit(store, insert("cam", **images, **others))
        commit(store, put("cam", "rgb8", np.frombuffer(picture("PNG"), "u1")))
        store.prune(Retention(entries=1, fold_unacknowledged=True))
        file = exported(store, tmp_path)
    for name, array in images.items():
        [raw] = file.on(f"/images/cam/{name}")
        assert (raw.encoding, raw.height, raw.width, raw.step) == (name, 20, 30, array.strides[0])
        assert raw.data == array.tobytes()
    assert [image.data for image in file.on("/images/cam/rgb8_6")] == [picture("PNG")]
    assert sum(topic.startswith("/images") for topic in file.channels) == 6


def test_any_array_that_looks_like_an_image_becomes_one_or_is_reported(tmp_path):
    rng = np.random.default_rng(0)
    rgb, depth = rng.integers(256, size=(20, 30, 3), dtype="u1"), rng.random((20, 30))
    planes = rgb.transpose(2, 0, 1)
    cases = {
        "first": (planes, "rgb8", rgb),
        "fractions": (planes.astype("f4") / 255, "rgb8", rgb),
        "levels": (planes.astype("f4"), "rgb8", rgb),
        "resized": (np.where(planes == 255, 1.01, planes / 255), "rgb8", rgb),
        "wide": (rgb.astype("i8"), "rgb8", rgb),
        "lists": (rgb.tolist(), "rgb8", rgb),
        "double": (depth, "32FC1", depth.astype("f4")),
        "plane": (depth[None].astype("f2"), "32FC1", depth.astype("f2").astype("f4")),
        "mask": (depth > 0.5, "mono8", (depth > 0.5).astype("u1") * 255),
    }
    with create_graph(arrays="numpy") as store:
        store.log("cam", {name: value for name, (value, *_) in cases.items()})
        store.log("rig", {"all": {"views": [{"left": picture("PNG")}]}, "hdr": planes * 2.0})
        with pytest.warns(ScenelogWarning, match=r'look like images.* \(1\), first "hdr"'):
            images = exported(store, tmp_path).under("images")
    assert [image.data for image in images.pop("rig/all_views_0_left")] == [picture("PNG")]
    assert {name: (i.encoding, i.height, i.width, i.data) for name, [i] in images.items()} == {
        f"cam/{name}": (encoding, 20, 30, pixels.tobytes())
        for name, (_, encoding, pixels) in cases.items()
    }


def test_a_late_image_has_its_own_time_even_if_the_scene_never_shows_it(store, tmp_path):
    shots = [picture("PNG", shade) for shade in range(4)]
    store.append(message(1, insert("cam"), timestamp=DATE))
    for n in (1, 3, 2):
        stamp = DATE + 100 * n
        store.append(message(n + 1, put("cam", "src", shots[n]), timestamp=stamp))
    images = exported(store, tmp_path).on("/images/cam/src")
    found = [(image.timestamp.ToMilliseconds() - DATE, image.data) for image in images]
    assert found == [(100 * n, shots[n]) for n in (1, 2, 3)]


def test_any_key_gets_a_plain_topic_of_its_own(store, tmp_path):
    keys = ["a/b", "a b", "a_b", "a_b_5", "a.b", '"\x1b[2J\n', "カメラ", "k" * 500, "k" * 501]
    commit(store, *(insert(key, src=picture("PNG", shade)) for shade, key in enumerate(keys)))
    file = exported(store, tmp_path)
    topics = {c.metadata["node"]: topic for topic, c in file.channels.items() if c.metadata}
    for shade, key in enumerate(keys):
        assert re.fullmatch(r"/images/[\w-]{1,64}/src(_\d+)?", topics[key])
        assert [image.data for image in file.on(topics[key])] == [picture("PNG", shade)]


def test_topics_are_bounded(store, tmp_path):
    png = picture("PNG")
    commit(store, insert("a", **{f"p{n}": png for n in range(10_002)}))
    store.mark("still fits")
    with pytest.warns(ScenelogWarning, match=r"over 10,000 topics.* \(2\)"):
        report = store.export_mcap(tmp_path / "out.mcap")
    assert (report.images, report.marks) == (10_000, 1)


def test_marks_leave_out_those_that_are_undone(store, tmp_path):
    store.mark("episode 1")
    store.mark("a mistake")
    store.undo()
    store.mark("episode 1")
    file = exported(store, tmp_path)
    assert [(log.message, log.name) for log in file.on("/marks")] == [("episode 1", "me")] * 2
    assert [r.sequence for r in file.records("/marks")] == [m.position for m in store.marks()]


@in_loop
async def test_a_recording_has_its_frames_its_input_and_its_renders(path, tmp_path):
    app, hand = (
        StandIn(),
        {"etype": "HAND_MOVE", "key": "hands", "value": {"left": [0.5, math.nan]}},
    )
    with scenelog.record(app, path) as recorder:
        wire = await app.connect()
        await wire.send(add(box("cup", position=[1, 2, 3])), update(box("cup", position=[4, 5, 6])))
        for event in (
            hand,
            hand,
            {"etype": "GRAB_RENDER_RESPONSE@1", "value": {"frame": picture("PNG")}},
        ):
            await wire.receive(event)
        await wire.end()
        recorder.flush()
        file = exported(recorder.store, tmp_path)
    assert file.on("/input/HAND_MOVE") == [{"key": "hands", "value": {"left": [0.5, None]}}] * 2
    [(name, hands)] = [item for item in file.under("numbers").items() if "HAND" in item[0]]
    assert (name, [str(it.values) for it in hands]) == ("HAND_MOVE/value_left", ["[0.5, nan]"] * 2)
    assert [i.data for i in file.on("/images/GRAB_RENDER_RESPONSE/value_frame")] == [picture("PNG")]
    assert [log.message for log in file.on("/marks")] == [
        "connection 1 begins",
        "connection 1 ends",
    ]
    tree = Tree(*file.on("/tf"))
    assert tree.matrix("cup")[:3, 3] == pytest.approx([4, -6, 5])
    assert not [name for name in tree.latest if name.startswith(("$input", "$marks"))]


def test_the_command_writes_the_same_file_beside_a_writer(path, tmp_path):
    with create_graph(path=path) as store:
        commit(store, insert("cam", src=picture("PNG"), alt="data:image/gif,"))
        with pytest.warns(ScenelogWarning):
            store.export_mcap(tmp_path / "out.mcap")
        ran = command("export", path, "--format", "mcap", check=True)
    assert ran.stdout == (tmp_path / "out.mcap").read_bytes()
    warning, summary = ran.stderr.decode().splitlines()
    assert warning.startswith("warning: some images are not")
    assert summary.startswith("wrote 1 entry, 2 transforms, 1 image, 0 marks and 0 inputs in ")


@POSIX
def test_the_command_refuses_a_terminal_and_ends_quietly_at_a_closed_pipe(path):
    create_graph(path=path).close()
    for (ours, theirs), status, says in [(os.openpty(), 2, b"terminal"), (os.pipe(), 0, b"")]:
        with open(ours, "rb") as reader, open(theirs, "wb") as writer:
            if not status:
                reader.close()
            ran = command("export", path, "--format", "mcap", stdout=writer)
        assert (ran.returncode, says in ran.stderr, bool(ran.stderr)) == (status, True, bool(says))


@POSIX
def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "out.mcap").write_text("old")
    script = """if True:
        import os, resource, scenelog
        store = scenelog.create_graph()
        store.edit(scenelog.Operation("scene", "string.set", "noise", os.urandom(1 << 20)))
        store.commit()
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 16, 1 << 16))
        store.export_mcap("out.mcap")
    """
    says = run_python("-c", script, cwd=tmp_path).stderr
    assert f"StorageError: [Errno {errno.EFBIG}] cannot write 'out.mcap'" in says
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"out.mcap": "old"}


def test_ctrl_c_stops_an_export_and_leaves_nothing(store, tmp_path, monkeypatch):
    writes = []

    class Interrupted(io.FileIO):
        def write(self, data):
            writes.append(len(data))
            signal.raise_signal(signal.SIGINT)

    fill(store, 3)
    monkeypatch.setattr("scenelog._store.files.open", Interrupted, raising=False)
    with pytest.raises(KeyboardInterrupt):
        store.export_mcap(tmp_path / "out.mcap")
    assert len(writes) == 1 and not list(tmp_path.iterdir())


def test_a_path_that_takes_no_file_and_a_closed_store_are_errors(store, tmp_path):
    for bad, says in [(tmp_path, "other than a file"), (tmp_path / "no" / "out", "No such file")]:
        with pytest.raises(scenelog.StorageError, match=f"cannot write .*{says}"):
            store.export_mcap(bad)
    store.close()
    with pytest.raises(scenelog.ClosedError):
        store.export_mcap(tmp_path / "out.mcap")
    assert not list(tmp_path.iterdir())


def test_the_manuals_examples_run(tmp_path):
    guide = (ROOT / "docs/mcap.md").read_text(encoding="utf-8")
    examples = re.findall(r"^```python\n(.*?)^```", guide, re.DOTALL | re.MULTILINE)
    result = run_python("-W", "error", "-c", "\n".join(examples), cwd=tmp_path)
    assert result.stdout == "calibrated\n", result.stderr
