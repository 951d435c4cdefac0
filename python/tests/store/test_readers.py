"""A read-only store goes to other processes, as a data loader sends it."""

import copy
import multiprocessing
import os
import pickle
import shutil

import pytest
from support import commit, count, run_python

from scenelog import ClosedError, StoreNotFoundError, create_graph


@pytest.fixture
def reader(path):
    with create_graph(path=path) as writer:
        for _ in range(3):
            commit(writer)
    with create_graph(path=path, read_only=True) as reader:
        yield reader


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda s: pickle.loads(pickle.dumps(s))]
)
def test_a_copy_is_the_same_store_opened_again(reader, path, monkeypatch, clone):
    monkeypatch.chdir(path.parent)
    with create_graph("me", path=path.name, read_only=True) as relative:
        monkeypatch.chdir(path)
        with clone(relative) as other:
            assert (other.session_id, other.graph) == ("me", reader.graph)
        assert count(relative.graph_at(2)) == 2
    with pytest.raises(ClosedError):
        clone(relative)


def test_a_pickle_opens_no_other_store(reader, path):
    pickled = pickle.dumps(reader)
    shutil.rmtree(path)
    create_graph(path=path).close()
    with pytest.raises(StoreNotFoundError, match="another store"):
        pickle.loads(pickled)


def test_any_other_store_says_what_to_do(store, path):
    with pytest.raises(TypeError, match="in memory.*backup"):
        copy.deepcopy(store)
    with create_graph(path=path) as writer, pytest.raises(TypeError, match="pass its path"):
        pickle.dumps(writer)


LOADER = """
import multiprocessing, os, scenelog, sys
path, method = sys.argv[1:]

def load(reader, position):
    return reader.graph_at(position).get_node("scene").get_property("count")

def inherit(position):
    if position == 1 and (child := os.fork()) == 0:
        os._exit(load(reader, 3))
    assert position != 1 or os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 3
    try:
        writer.position
    except scenelog.ClosedError as error:
        assert "open it again here" in str(error)
        return load(reader, position)

if __name__ == "__main__":
    writer = scenelog.create_graph(path=path)
    with scenelog.create_graph(path=path, read_only=True) as reader:
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(pool.starmap(load, [(reader, n) for n in (1, 2, 3)]))
            print(pool.map(inherit, (1, 2, 3)) if method == "fork" else [1, 2, 3])
        print(load(reader, 2))
"""


@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_workers_read_through_their_parents_reader(reader, path, tmp_path, method):
    (script := tmp_path / "loader.py").write_text(LOADER)
    result = run_python(script, path, method)
    assert result.stdout == "[1, 2, 3]\n[1, 2, 3]\n2\n", result.stderr


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_reader_that_a_child_has_closed_stays_closed_there(reader, path):
    script = """import os, scenelog, sys
reader = scenelog.create_graph(path=sys.argv[1], read_only=True)
if os.fork() == 0:
    reader.close()
    reader.position
os.wait(), print(reader.position)"""
    result = run_python("-c", script, path)
    assert result.stdout == "3\n" and "ClosedError" in result.stderr
