"""numpy arrays as tensors, and the large bytes that a commit hands back."""

import copy
import dataclasses
import gc
import pickle
import subprocess
import sys
import warnings

import msgpack
import numpy as np
import pytest
from PIL import Image
from support import commit, insert, message, put, run_python

import scenelog
from scenelog import CRDTMessage, MalformedError, Operation, ScenelogWarning, create_graph
from scenelog.arrays import TensorArray

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8"]
GRID = np.arange(24).reshape(2, 3, 4)
SPELLED = {"$tensor": {"dtype": "uint8", "shape": [2], "data": b"\x01\x02"}}


@pytest.fixture
def tensors():
    with create_graph("numpy", arrays="numpy") as store:
        yield store


def read(store, path="p"):
    return store.graph.get_node("scene").get_property(path)


def stored(store, value):
    commit(store, put("scene", "p", value))
    return read(store)


def assert_same(found, given):
    assert isinstance(found, TensorArray)
    assert (found.dtype, found.shape) == (given.dtype.newbyteorder("<"), given.shape)
    assert found.tolist() == given.tolist()


@pytest.mark.parametrize("dtype", DTYPES)
def test_an_array_comes_back_whatever_its_layout(tensors, dtype):
    array = GRID.astype(dtype)
    for given in (
        array,
        np.asfortranarray(array),
        array[::-1, 1:, ::2],
        array.astype(array.dtype.newbyteorder(">")),
        np.broadcast_to(array, (2, *array.shape)),
        array[1, 1, 1, ...],
        array[:, :0],
    ):
        assert_same(stored(tensors, given), given)


def test_odd_arrays_are_tensors_too(tensors):
    assert stored(tensors, np.array([0, 2], "u1").view(bool)).tobytes() == b"\x00\x01"
    assert_same(stored(tensors, GRID[0].view(np.matrix)), GRID[0])
    assert type(stored(tensors, np.float32(0.5))) is float


@pytest.mark.parametrize(
    ("array", "complaint"),
    [
        (np.array([1j]), "ops.0..value: a tensor cannot have the dtype complex128"),
        (np.array([None]), "dtype object"),
        (np.array(["a"]), "dtype <U1"),
        (np.array([0], "M8[ns]"), "dtype datetime64"),
        (np.zeros(1, [("x", "f4")]), "cannot have the dtype"),
        (np.ma.array([1], mask=[True]), "no mask"),
        (np.broadcast_to(0.0, (10**6, 10**6)), "64 MiB"),
        (np.zeros(0, "u1").reshape(0, 2**40), "2 GiB"),
    ],
)
def test_an_array_that_cannot_be_a_tensor_is_refused(tensors, array, complaint):
    with pytest.raises(MalformedError, match=complaint):
        tensors.append(message(1, put("scene", "p", array)))
    assert tensors.position == 0


def test_a_tensor_is_copied_in_and_read_in_place():
    with create_graph(arrays="numpy") as store:
        given = GRID.copy()
        store.edit(put("scene", "p", given))
        given[...] = 0
        returned, found = store.commit().ops[0].value, read(store)
        assert np.shares_memory(returned, found) and found.flags.aligned
        assert np.shares_memory(stored(store, found), found)
        assert_same(stored(store, found.T), GRID.T)
        assert_same(stored(store, found.view("u8")), GRID.view("u8"))
    del store, returned
    gc.collect()
    assert_same(found, GRID)
    for array in (found, found.base):
        with pytest.raises(ValueError):
            array.flags.writeable = True
    assert type(found + 1) is np.ndarray and type(found.sum()) is type(GRID.sum())


def test_sets_and_properties_take_tensors_and_other_operands_stay_lists(tensors):
    vector = np.array([1, 2, 3], "f4")
    was_tensor = stored(tensors, vector)
    for given in (vector, was_tensor):
        sent = commit(
            tensors,
            insert("a", value=given, material={"map": given}),
            {"key": "a", "otype": scenelog.OType.VECTOR3_SET, "path": "position", "value": given},
            Operation("a", "object.set", "o", {"otype": "vector3.add", "value": given}),
            Operation("a", "vector3.add", "position", given),
            Operation("a", "array.push", "trail", given),
            Operation("a", "array.union", "all", given),
            Operation("a", "object.merge", "merged", {"v": given}),
        )
        inserted, moved, nested, *others = (op.value for op in sent.ops)
        for found in (inserted["value"], inserted["material"]["map"], moved, nested["value"]):
            assert_same(found, vector)
        assert repr(others) == repr([vector.tolist()] * 3 + [{"v": vector.tolist()}])
        assert tensors.graph.get_node("a").get_property("position") == [2, 4, 6]
    tensors.append(message(1, Operation("a", "vector3.add", "position", was_tensor), lamport=9))
    assert tensors.graph.get_node("a").get_property("position") == [3, 6, 9]


@pytest.mark.parametrize(
    "carry",
    [
        lambda msg: msg,
        copy.deepcopy,
        dataclasses.asdict,
        lambda msg: pickle.loads(pickle.dumps(msg)),
        lambda msg: msgpack.unpackb(msgpack.packb(msg.to_dict())),
        lambda msg: CRDTMessage.from_dict(msg.to_dict()),
    ],
)
def test_a_peer_without_the_option_holds_the_same_scene(tensors, store, carry):
    tensor = stored(tensors, GRID)
    tensors.append(message(1, Operation("scene", "array.push", "items", tensor), lamport=9))
    for entry in tensors.history():
        store.receive(carry(entry.msg))
        assert tensors.receive(carry(entry.msg)).is_duplicate()
    assert_same(read(store), GRID)
    assert store.graph.content_hash() == tensors.graph.content_hash()


def test_records_with_tensors_compare_and_copy(tensors):
    sent = commit(tensors, put("scene", "p", {"all": [GRID, np.array([np.nan])]}))
    graph, digest = tensors.graph, tensors.graph.content_hash()
    assert sent == next(tensors.history()).msg and graph == tensors.graph
    for other in (
        graph.copy(),
        pickle.loads(pickle.dumps(graph)),
        graph.from_dict(graph.to_dict()),
    ):
        assert other == graph and other.content_hash() == digest
    replayed = scenelog.apply_message(tensors.graph_at(0), sent)
    assert replayed.content_hash() == digest
    op = put("scene", "p", stored(tensors, GRID))
    assert op == put("scene", "p", GRID)
    for other in (GRID.astype("f8"), GRID.ravel(), GRID + 1, GRID.tolist()):
        assert op != put("scene", "p", other)
    state = tensors.get_state()
    assert scenelog.ClientState.from_dict(msgpack.unpackb(msgpack.packb(state.to_dict()))) == state


def test_a_dict_that_looks_like_a_tensor_stays_a_dict(tensors, store):
    as_dict = {"key": "scene", "otype": "string.set", "path": "p", "value": SPELLED}
    assert commit(store, as_dict).ops[0].value == SPELLED
    assert_same(commit(tensors, as_dict).ops[0].value, np.array([1, 2], "u1"))
    for own in (SPELLED, {"$$tensor": SPELLED["$tensor"]}, {"$tensor": [1]}):
        sent = commit(tensors, put("scene", "p", own))
        assert read(tensors) == own and CRDTMessage.from_dict(sent.to_dict()) == sent
    as_dict["value"] = {"$tensor": {**SPELLED["$tensor"], "shape": [3]}}
    with pytest.raises(MalformedError, match="takes 3 bytes, found 2"):
        Operation.from_dict(as_dict)


@pytest.mark.parametrize("form", ["jsonl", "msgpack"])
def test_an_image_survives_export_and_append(path, tmp_path, form):
    image = np.random.default_rng(0).integers(0, 256, (480, 640, 3), "u1")
    with create_graph(path=path, arrays="numpy") as store:
        stored(store, image)
    command = [sys.executable, "-m", "scenelog"]
    exported = subprocess.check_output([*command, "export", path, "--format", form], timeout=120)
    subprocess.run([*command, "append", tmp_path / "b"], input=exported, check=True, timeout=120)
    with create_graph(path=tmp_path / "b", read_only=True) as other:
        assert_same(read(other), image)


def test_the_option_covers_seeds_and_imports(store, path):
    for graph in (scenelog.create_empty_graph(), store.graph):
        graph.get_node("scene").set_property("value", GRID)
        snapshot = scenelog.create_initial_snapshot(graph)
        assert_same(read(create_graph(initial_snapshot=snapshot, arrays="numpy"), "value"), GRID)
        assert read(create_graph(initial_snapshot=snapshot), "value") == GRID.tolist()
    scenelog.import_state(path, snapshot, arrays="numpy")
    with create_graph(path=path) as imported:
        assert_same(read(imported, "value"), GRID)
    with pytest.raises(ValueError, match='"lists" or "numpy"'):
        create_graph(arrays="torch")


LARGE = np.arange(10_000, dtype="u2").reshape(100, 100)


@pytest.mark.filterwarnings("error")
def test_a_large_array_is_a_tensor_by_default(store, tensors, path):
    assert stored(store, LARGE.ravel()[1:]) == list(range(1, 10_000))
    for one in (store, tensors):
        assert_same(stored(one, LARGE), LARGE)
        sent = commit(
            one,
            insert("a", material={"map": LARGE}),
            Operation("a", "array.push", "frames", LARGE),
            Operation("a", "object.merge", "maps", {"depth": LARGE}),
            Operation("a", "array.union", "rows", LARGE),
        )
        inserted, pushed, merged, united = (op.value for op in sent.ops)
        for found in (inserted["material"]["map"], pushed, merged["depth"]):
            assert_same(found, LARGE)
        assert united == LARGE.tolist()
    store.receive(message(1, put("scene", "p", LARGE.T), lamport=9))
    assert_same(read(store), LARGE.T)
    for no_tensor in (LARGE.astype(str), np.ma.masked_less(LARGE, 5)):
        assert stored(store, no_tensor) == no_tensor.tolist()

    graph = store.graph
    graph.get_node("scene").set_property("p", LARGE)
    scenelog.import_state(path, graph)
    with create_graph(path=path) as imported:
        assert_same(read(imported), LARGE)


def test_a_session_whose_peer_may_be_vuer_keeps_lists():
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert stored(create_graph(arrays="lists"), LARGE) == LARGE.tolist()
        assert_same(stored(create_graph(on_send=id, arrays="numpy"), LARGE), LARGE)
        store = create_graph(on_send=id)
        stored(store, GRID)
        assert caught == []
        store.edit(put("scene", "p", LARGE))
        assert stored(store, LARGE) == LARGE.tolist()
    (warning,) = caught
    assert warning.category is ScenelogWarning and warning.filename == __file__
    assert 'arrays="numpy"' in str(warning.message)


class Foreign:
    """An array of another library."""

    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


class Tracked(Foreign):
    """As a torch tensor that tracks gradients."""

    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("detach it first")

    def detach(self):
        return self

    def cpu(self):
        return Foreign(self.array)


class Opaque(Foreign):
    """As one whose dtype numpy lacks."""

    def __array__(self, dtype=None, copy=None):
        raise TypeError("no such dtype")

    def tolist(self):
        return self.array.tolist()


def test_an_array_of_any_library_is_an_array(store, tensors):
    for wrap in (Foreign, Tracked):
        assert_same(stored(store, wrap(LARGE)), LARGE)
        assert_same(stored(tensors, {"map": wrap(GRID)})["map"], GRID)
        assert stored(store, wrap(GRID)) == GRID.tolist()
        assert repr(stored(tensors, wrap(np.array(0.5)))) == "0.5"
    assert stored(tensors, Foreign(np.array(["a"]))) == ["a"]
    assert stored(tensors, Opaque(GRID)) == GRID.tolist()
    assert_same(stored(store, Image.new("RGB", (160, 120))), np.zeros((120, 160, 3), "u1"))
    added = commit(tensors, Operation("scene", "vector3.add", "v", Foreign(np.ones(3))))
    assert added.ops[0].value == [1, 1, 1]


WITHOUT_NUMPY = """
import pickle, sys
sys.modules["numpy"] = None
import scenelog

graph = scenelog.create_graph(path=sys.argv[1]).graph
digest, tensor = graph.content_hash(), graph.get_node("scene").get_property("p")
print(tensor, tensor.dtype, tensor.shape, tensor.tobytes())
assert graph.copy().content_hash() == digest and pickle.loads(pickle.dumps(graph)) == graph
"""


def test_a_tensor_reads_without_numpy(path):
    with create_graph(path=path, arrays="numpy") as store:
        stored(store, np.array([97], "u1"))
    result = run_python("-c", WITHOUT_NUMPY, path)
    assert result.returncode == 0, result.stderr
    assert result.stdout == "<uint8 tensor of shape (1,)> uint8 (1,) b'a'\n"


def test_a_commit_hands_back_large_bytes_without_a_copy():
    sent, frame = [], bytes(1 << 20)
    store, references = create_graph(on_send=sent.append), sys.getrefcount(frame)
    commit(store, put("scene", "p", frame), insert("a", frames=[frame]))
    assert sent[0].ops[0].value is frame and sent[0].ops[1].value["frames"][0] is frame
    sent.clear()
    assert sys.getrefcount(frame) == references
    for finish in (store.cancel_edits, store.undo):
        store.edit(put("scene", "p", frame))
        finish()
        sent.clear()
        assert sys.getrefcount(frame) == references
    with pytest.raises(scenelog.CannotApplyError):
        store.edit(put("missing", "p", frame))
    gc.collect()
    assert sys.getrefcount(frame) == references
