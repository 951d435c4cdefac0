"""What the tests share. This module builds operations and messages, and runs programs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

from scenelog import CRDTMessage, Operation, OType, create_graph

TESTS = Path(__file__).parents[1]
ROOT = TESTS.parents[1]
PROGRAMS = {
    "chromium": shutil.which("chromium") or shutil.which("chromium-browser"),
    "ffmpeg": shutil.which("ffmpeg"),
    "node": shutil.which("node"),
}


def insert(key, parent=None, tag="Box", **properties):
    return Operation(key, "node.insert", "", properties or None, tag, parent)


def move(key, parent=None, index=None):
    value = None if index is None else {"index": index}
    return Operation(key, OType.NODE_MOVE, "", value, parent_key=parent)


def replace(key, parent=None, tag="Mesh", **properties):
    return Operation(key, OType.NODE_REPLACE, "", properties or None, tag, parent)


def remove(key):
    return Operation(key, OType.NODE_REMOVE, "")


def put(key, path, value):
    """Sets any value: `string.set` takes them all."""
    return Operation(key, "string.set", path, value)


def add(amount=1):
    return Operation("scene", "number.add", "count", amount)


def message(sequence, *ops, session="peer", lamport=None, timestamp=None):
    return CRDTMessage(
        id=f"{session}:{sequence}",
        session_id=session,
        clock={session: sequence},
        lamport_time=lamport or sequence,
        timestamp=1000.0 * sequence if timestamp is None else timestamp,
        ops=list(ops) or [add()],
    )


def commit(store, *ops):
    store.edit_batch(ops or [add()])
    return store.commit()


def graph_of(*ops):
    with create_graph(arrays="numpy") as store:
        commit(store, *ops)
    return store.graph


def count(graph):
    return graph.get_node("scene").get_property("count", 0)


def run_python(*args, **options):
    command = [sys.executable, *map(str, args)]
    return subprocess.run(command, capture_output=True, text=True, timeout=120, **options)


def start_python(*args, **options):
    command = [sys.executable, *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, text=True, **pipes, **options)


def script_environment(**variables):
    """The environment in which a test's file can run as a script, and import this package."""
    paths = filter(None, [str(TESTS), os.environ.get("PYTHONPATH")])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths), **variables}


def build_library(source, folder):
    """Compiles a C file of this package, for `LD_PRELOAD`."""
    built, source = folder / f"{Path(source).stem}.so", Path(__file__).with_name(source)
    subprocess.run(["cc", "-shared", "-fPIC", "-o", built, source, "-ldl"], check=True)
    return built
