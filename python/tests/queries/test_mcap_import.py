"""Large values in an MCAP export, and getting the store back from it."""

import base64
import json
import math
import random

import numpy as np
import pytest
from mcap.reader import make_reader
from mcap.writer import Writer
from support import commit, insert, message, move, put
from support.mcap_file import command, exported
from test_mcap_frames import story

from scenelog import Operation, Retention, create_graph, import_state

pytestmark = pytest.mark.filterwarnings("ignore::scenelog.ScenelogWarning")


def jpeg(seed, size=40_000):
    return b"\xff\xd8\xff\xe0" + random.Random(seed).randbytes(size)


def contents(store):
    def fields(entry):
        return repr(entry.msg), entry.ack, entry.deleted_at, entry.description

    # Unlike ==, repr tells 1 from 1.0 and takes NaN for itself.
    with np.printoptions(threshold=10**9, floatmode="unique"):
        return [*map(fields, store.history())], store.graph.content_hash()


def assert_comes_back(store, folder):
    file = exported(store, folder)
    ran = command("import", folder / "copy", folder / "out.mcap")
    assert ran.stderr.startswith(b"imported"), ran.stderr
    with create_graph(path=folder / "copy", read_only=True) as copy:
        assert contents(copy) == contents(store)
    return file


def values():
    rng = np.random.default_rng(0)
    rgb, depth = rng.integers(256, size=(90, 70, 3), dtype="u1"), rng.random((60, 50))
    depth[0, :3] = math.nan, -math.inf, -0.0
    url = "data:image/jpeg;base64," + base64.b64encode(jpeg(1)).decode()
    return {
        "small": [3, 3.0, -0.0, math.nan, -math.inf, 2**64 - 1, b"\0\xff", "é\n🙂"],
        "lookalikes": [{"$bytes": "blake3:" + "0" * 64}, {"$bytes": "blake3:", "a": jpeg(4)}],
        "files": [jpeg(2), jpeg(3, 900), np.frombuffer(jpeg(5), "u1"), url, url.rstrip("=")],
        "rgb": rgb,
        "planes": rgb.transpose(2, 0, 1),
        "floats": {"exact": rgb.astype("f4") / 255, "any": rng.random((3, 40, 50), "f4")},
        "depth": depth,
        "labels": rng.integers(2**62, size=(50, 50)),
        "lists": {"ints": rgb.tolist(), "floats": rng.random((90, 90)).tolist()},
        "mixed": [[1, 2.5] * 50] * 200,
        "cloud": rng.random((3000, 3)),
        "others": [rng.bytes(20_000), "text" * 9000, rng.random(9000).tolist()],
    }


@pytest.mark.parametrize("keep", [None, 3, 0])
def test_a_store_comes_back_exactly(path, tmp_path, keep):
    with create_graph("me", path=path, arrays="numpy") as store:
        commit(store, insert("a", name="A", **values()))
        flat = {"vertices": jpeg(6, 59_996), "colors": jpeg(7, 29_996)}
        commit(store, insert("b", "a", "PointCloud", **flat))
        commit(store, insert("c", tag="TriMesh", **flat, faces=np.arange(9000, dtype="i8")))
        commit(store, insert("d", tag="Obj", text="v 0 0 0\n" * 3000))
        commit(store, insert("$file/unused.glb", "$nowhere", data=jpeg(8)[4:]))
        store.append(message(1, put("a", "depth", jpeg(9)), lamport=9, timestamp=1.8e12))
        store.edit_batch(put("b", name, value) for name, value in values().items())
        store.commit("With a description")
        commit(store, move("b"))
        store.undo()
        if keep is not None:
            assert store.prune(Retention(entries=keep, fold_unacknowledged=True)).folded
        file = assert_comes_back(store, tmp_path)
    assert ("base.json" in file.attachments) == (keep is not None)
    assert file.copies(jpeg(8)[4:]) == 1 and jpeg(2) not in b"".join(file.attachments.values())


@pytest.mark.parametrize("seed", range(4))
def test_late_entries_behind_a_pruned_base_give_the_same_scene(store, tmp_path, seed):
    messages = list(story(random.Random(seed), 150))
    store.append_batch(messages[:100])
    assert store.prune(Retention(entries=20)).folded
    store.append_batch(messages[100:])
    assert_comes_back(store, tmp_path)


def test_an_imported_state_keeps_its_flags_and_the_entries_that_its_clock_covers(path, tmp_path):
    with create_graph("me") as store:
        store.append_batch(message(n) for n in (1, 2, 3))
        state = store.get_state().to_dict()
    state["journal"][1]["deletedAt"] = 5.0
    state["journal"][2]["msg"]["id"] = "free"
    state["snapshot"]["vectorClock"] = {"peer": 3}
    import_state(path, state)
    with create_graph(path=path) as store:
        assert [entry.deleted_at for entry in store.history()] == [None, 5.0, None]
        assert_comes_back(store, tmp_path)


def test_entries_without_large_values_are_as_the_command_prints_them(path, tmp_path):
    with create_graph(path=path, arrays="numpy") as store:
        commit(store, insert("a", small=values()["small"], grid=np.eye(2, dtype="f2")))
        commit(store, Operation("a", "number.add", "count", 0.1))
        lines = [record.data + b"\n" for record in exported(store, tmp_path).records("/messages")]
    assert b"".join(lines) == command("log", path, "--json").stdout


def test_a_large_value_stands_in_the_file_once(store, tmp_path):
    blob, shots = (
        jpeg(0)[4:],
        [jpeg(n, size) for n, size in enumerate([2000, 2000, 40_000, 40_000])],
    )
    commit(store, insert("cam", first=shots[3], blob=blob))
    store.prune(Retention(entries=0, fold_unacknowledged=True))
    for shot in shots[:3]:
        for _ in range(2):
            store.log("cam", {"image": shot, "again": {"blob": blob}})
    file = assert_comes_back(store, tmp_path)
    assert [file.copies(data) for data in (blob, *shots)] == [1] * 5
    assert all(len(record.data) < 1500 for record in file.records("/messages"))
    assert json.loads(file.attachments["base.json"])["graph"]["nodes"]["cam"]["blob"]["$bytes"]

    # The names cannot be taken for the values.
    ran = command("append", tmp_path / "other", input=file.records("/messages")[0].data)
    assert ran.returncode == 1 and b"$bytes" in ran.stderr


@pytest.mark.parametrize(("kind", "share"), [("planes", 1.05), ("depth", 1.05), ("levels", 0.4)])
def test_a_converted_image_does_not_take_its_space_twice(store, tmp_path, kind, share):
    rng = np.random.default_rng(0)
    image = {
        "planes": rng.integers(256, size=(3, 200, 300), dtype="u1"),
        "depth": rng.random((200, 300)),
        "levels": rng.integers(500, 1000, size=(200, 300)) / 1000,
    }[kind]
    store.log("cam", {"image": image})
    assert_comes_back(store, tmp_path)
    assert (tmp_path / "out.mcap").stat().st_size < share * image.nbytes


def rewritten(folder, keeps):
    """As another tool would write the file, with other chunks and only some of its records."""
    with open(folder / "out.mcap", "rb") as source, open(folder / "new.mcap", "wb") as out:
        reader, writer, channels = make_reader(source), Writer(out, chunk_size=1000), {}
        writer.start()
        for _, channel, record in reader.iter_messages():
            if channel.id not in channels:
                channels[channel.id] = writer.register_channel(channel.topic, "", 0)
            if keeps(f"{channel.topic} {record.sequence}"):
                writer.add_message(channels[channel.id], record.log_time, record.data, 0)
        for item in filter(lambda item: keeps(item.name), reader.iter_attachments()):
            writer.add_attachment(0, 0, item.name, item.media_type, item.data)
        writer.finish()
    return command("import", folder / "copy", folder / "new.mcap")


@pytest.mark.parametrize(
    ("dropped", "says"),
    [
        ("/tf", b"imported 2 nodes and 3 entries"),
        ("/images", b"has a topic been taken out"),
        ("/messages 2", b"2 of its 3 entries"),
        ("store.json", b"holds no store"),
    ],
)
def test_a_file_that_a_tool_has_rewritten_is_whole_or_refused(store, tmp_path, dropped, says):
    for n in range(3):
        store.log("cam", {"image": jpeg(n)}, timestamp=n)
    store.export_mcap(tmp_path / "out.mcap")
    ran = rewritten(tmp_path, lambda name: not name.startswith(dropped))
    assert says in ran.stderr
    assert (ran.returncode == 0) == (tmp_path / "copy").exists() == (dropped == "/tf")
    assert not list(tmp_path.glob(".*"))
