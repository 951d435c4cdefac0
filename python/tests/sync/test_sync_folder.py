"""A remote in a folder, on file systems that behave as shared ones do."""

import os
import subprocess
import sys
import time
from pathlib import Path

import pytest
from support import build_library

from scenelog import Operation, ScenelogError, create_graph

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it preloads a library")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return build_library("shared_folder.c", tmp_path_factory.mktemp("folder"))


@pytest.fixture
def run(library, tmp_path):
    """Runs a child that stores `value`, and syncs. It prints how many it sent and took."""

    def run(kind, value=1, path=None, **variables):
        script = f"""
from scenelog import Operation, create_graph
with create_graph(path={path!r}) as store:
    store.edit(Operation("scene", "string.set", "x", {value}))
    store.commit()
    synced = store.sync({str(tmp_path / "nas")!r})
print(synced.sent, synced.taken)"""
        env = {**os.environ, "LD_PRELOAD": str(library), "SHARED_FOLDER": kind, **variables}
        command = [sys.executable, "-c", script]
        return subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    return run


def put(store, value):
    store.edit(Operation("scene", "string.set", "x", value))
    store.commit()


@pytest.mark.parametrize("kind", ["no-folder-sync", "no-full-sync", "no-links"])
def test_a_store_and_its_remote_do_without_what_a_file_system_lacks(run, kind):
    for taken in range(2):
        done = run(kind, path=f"store{taken}")
        assert done.stdout == f"1 {taken}\n", done.stderr


def test_nothing_is_uploaded_where_no_file_can_be_synced(run, tmp_path):
    assert "writing failed" in run("no-sync").stderr
    assert not [path for path in (tmp_path / "nas").rglob("*") if path.is_file()]


def test_an_object_is_durable_before_it_has_its_name_and_its_name_before_the_next(run, tmp_path):
    done = run("trace", value="bytes(100_000)")
    calls = [line.split(" ", 1) for line in done.stderr.splitlines()]
    places = [index for index, (call, _) in enumerate(calls) if call == "publish"]
    del places[1]  # The probe's second write, which is refused.
    names = [Path(calls[index][1]) for index in places]
    folders = [name.relative_to(tmp_path).parts[1] for name in names]
    assert folders == ["probes", "log", "values", "log"]
    for index, name in zip(places, names, strict=True):
        assert calls[index - 1][0] == "sync" and calls[index - 1][1].startswith(f"{name}#")
        assert calls[index + 1] == ["sync", str(name.parent)]
        assert all(["sync", str(above)] in calls[: index + 2] for above in name.parents[:3])


@pytest.mark.parametrize("name", ["", "log", "log/000000000000/0001", "values"])
def test_a_name_that_nfs_has_cached_as_missing_is_found(run, tmp_path, name):
    with create_graph() as first:
        put(first, bytes(100_000))
        first.sync(tmp_path / "nas")
    done = run("nfs", MISSING=str(tmp_path / "nas" / name))
    assert done.stdout == "1 1\n", done.stderr


def wait_for(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.filterwarnings("ignore::scenelog.ScenelogWarning")
@pytest.mark.parametrize("name", ["", "runs/monday"])
def test_nothing_is_written_under_an_empty_mount_point(tmp_path, name):
    mount, away = tmp_path / "mount", tmp_path / "away"
    with create_graph(remote=mount / name, sync_seconds=0.3) as store:
        put(store, 1)
        wait_for(lambda: store.info().remote.to_send == 0)
        mount.rename(away)
        mount.mkdir()
        put(store, bytes(100_000))
        wait_for(lambda: store.info().remote.error)
        assert "not mounted" in store.info().remote.error and not list(mount.iterdir())
        away.replace(mount)
        wait_for(lambda: store.info().remote.to_send == 0)


def test_a_folder_that_vanishes_before_the_first_upload_is_not_made_again(tmp_path):
    remote = tmp_path / "nas"
    remote.mkdir()
    with create_graph() as store:
        store.sync(remote)
        remote.rmdir()
        put(store, 1)
        with pytest.raises(ScenelogError, match="not mounted"):
            store.sync(remote)
        assert not remote.exists()
        remote.mkdir()
        assert store.sync(remote).sent == 1


@pytest.mark.parametrize("url", [r"\\nas\share\monday", "//no-such-nas/share/monday"])
def test_a_unc_path_is_never_taken_for_a_local_folder(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with create_graph() as store, pytest.raises(ScenelogError, match="mount that share"):
        store.sync(url)
