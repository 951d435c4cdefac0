"""What msgpack hands over for an extension means what its bytes mean to the command."""

import collections
import json

import msgpack
import pytest
from msgpack import ExtType, Timestamp
from support import commit, insert, message, put, run_python

import scenelog

UNDEFINED = ExtType(0, b"\0")


def sent(item=1, **fields):
    op = {"key": "scene", "otype": "array.push", "path": "x", "value": [item]}
    return {**message(1).to_dict(), "ops": [op], **fields}


@pytest.fixture
def append(path, tmp_path):
    def append(dict_form):
        (tmp_path / "input").write_bytes(msgpack.packb(dict_form))
        return run_python("-m", "scenelog", "append", path, tmp_path / "input")

    return append


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (sent(UNDEFINED), sent(None)),
        (sent({"at": Timestamp(2)}), sent({"at": 2000.0})),
        (sent(Timestamp(-1, 999_750_000)), sent(-0.25)),
        (sent(timestamp=Timestamp(1_760_000_000, 123_000_000)), sent(timestamp=1760000000123.0)),
        (sent(client=UNDEFINED, unknown=[ExtType(5, b"ab")]), sent()),
    ],
)
def test_both_read_the_same_value(store, path, append, given, expected):
    store.append(given)
    assert repr(next(store.history()).msg.to_dict()) == repr(expected)
    assert append(given).returncode == 0
    assert json.loads(run_python("-m", "scenelog", "export", path).stdout) == expected


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        (sent(ExtType(5, b"ab")), "extension 5 cannot be stored"),
        (sent(ExtType(0, b"\1")), "extension 0 cannot be stored"),
        (sent(id=ExtType(5, b"")), "extension 5 cannot be stored"),
        (sent(ExtType(ord("r"), b"@")), "useRecords"),
        (sent(timestamp=UNDEFINED), "timestamp: missing"),
        (sent({Timestamp(1): 1}), "a string"),
    ],
)
def test_both_refuse_the_same(store, append, given, cause):
    with pytest.raises(scenelog.MalformedError, match=cause):
        store.append(given)
    assert cause in append(given).stderr


def test_they_may_stand_in_the_fields_of_vuers_dataclasses(store):
    op = {**insert("arm").to_dict(), "parentKey": UNDEFINED, "value": UNDEFINED}
    msg = pytest.importorskip("vuer.rtc").CRDTMessage.from_dict(
        sent(ops=[op], timestamp=Timestamp(2))
    )
    store.receive(msg)
    for graph in store.graph, scenelog.apply_message(scenelog.create_empty_graph(), msg):
        assert graph.get_node("scene").children == ["arm"]
        assert graph.get_node("arm").created_at == 2000


def test_a_tuple_that_only_looks_like_one_is_a_list(store):
    alike = collections.namedtuple("ExtType", "code data")(0, b"\0")
    assert commit(store, put("scene", "x", alike)).ops[0].value == [0, b"\0"]


def test_msgpack_is_not_imported_to_tell():
    code = """import scenelog, sys
scenelog.Operation("scene", "array.set", "x", sys.version_info).to_dict()
print("msgpack" in sys.modules)"""
    assert run_python("-c", code).stdout == "False\n"
