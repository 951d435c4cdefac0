"""A store's files, and what a reader beside a writer sees."""

import errno

import pytest
from support import commit, count

import scenelog
from scenelog import create_graph


def test_a_reader_sees_all_that_the_writer_has_committed(path):
    with create_graph(path=path) as writer:
        commit(writer)
        writer.checkpoint()
        commit(writer)
        with create_graph(path=path, read_only=True) as reader:
            assert (count(reader.graph), reader.info().beside_writer) == (2, True)
            with pytest.raises(scenelog.ReadOnlyError):
                commit(reader)
            reader.cancel_edits()


def test_each_fault_of_a_path_has_its_exception(path, tmp_path):
    with pytest.raises(scenelog.StoreNotFoundError):
        create_graph(path=path, read_only=True)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(scenelog.NotAStoreError):
        create_graph(path=tmp_path)
    with pytest.raises(scenelog.StorageError) as raised:
        create_graph(path=tmp_path / ("x" * 1000))
    assert raised.value.errno == errno.ENAMETOOLONG
    create_graph(path=path).close()
    (path / "snapshot.redb").write_bytes(b"junk" * 1000)
    with pytest.raises(scenelog.DamagedError, match="snapshot.redb"):
        create_graph(path=path)
