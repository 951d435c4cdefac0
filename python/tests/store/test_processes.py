"""Stores in programs that fork, and in multiprocessing's workers."""

import multiprocessing
import os
import signal
import sys

import pytest
from support import commit, run_python, start_python

from scenelog import create_graph

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs fork")

ORPHANING = """
import os, scenelog, sys, time
store = scenelog.create_graph("me", path=sys.argv[1])
def commit():
    store.edit(scenelog.Operation("scene", "number.add", "count", 1))
    store.commit()
if sys.argv[2] == "before the fork":
    commit(), store.checkpoint()
if (child := os.fork()) == 0:
    time.sleep(120)
    os._exit(0)
if sys.argv[2] == "after the fork":
    commit(), store.checkpoint()
commit()
print(child, flush=True)
time.sleep(120)
"""


@pytest.mark.parametrize("history_is_locked", ["before the fork", "after the fork"])
def test_a_killed_writers_child_keeps_no_lock(path, history_is_locked):
    with start_python("-c", ORPHANING, path, history_is_locked) as writer:
        child = int(writer.stdout.readline())
        try:
            with create_graph(path=path, read_only=True) as reader:
                assert reader.info().beside_writer, "the child unlocked the store for its parent"
            writer.kill()
            writer.wait()
            with create_graph(path=path, read_only=True) as reader:
                assert (reader.position, reader.info().beside_writer) == (2, False)
            with create_graph("me", path=path) as store:
                commit(store)
                store.checkpoint()
                assert len(list(store.history())) == 3
        finally:
            writer.kill()
            os.kill(child, signal.SIGKILL)


WORKERS = """
import multiprocessing, os, scenelog, sys, threading, time
folder, method, case = sys.argv[1:]

def record(store, first, last):
    for n in range(first, last + 1):
        store.append_deferred(scenelog.CRDTMessage(f"p:{n}", "p", {"p": n}, n, 0.0, []))

def finish_later(store):
    time.sleep(0.3)
    record(store, 101, 200)

def start_later():
    global store
    time.sleep(0.3)
    store = scenelog.create_graph("me", path=folder + "/worker")
    record(store, 1, 200)

def work():
    global store
    if case == "a thread opens it":
        return threading.Thread(target=start_later).start()
    if case != "opened on import":
        store = scenelog.create_graph("me", path=folder + "/worker")
    if case == "a thread goes on":
        record(store, 1, 100)
        threading.Thread(target=finish_later, args=(store,)).start()
    else:
        record(store, 1, 200)
    if case == "sys.exit":
        sys.exit()

if __name__ == "__main__":
    with scenelog.create_graph("me", path=folder + "/parent") as own:
        worker = multiprocessing.get_context(method).Process(target=work)
        worker.start()
        worker.join()
        record(own, 1, 5)
    sys.exit(worker.exitcode)
elif case == "opened on import" and multiprocessing.current_process().name != "MainProcess":
    store = scenelog.create_graph("me", path=folder + "/worker")
"""
CASES = ["returns", "sys.exit", "a thread goes on", "a thread opens it", "opened on import"]


@pytest.mark.parametrize(
    ("method", "case"),
    [
        (method, case)
        for method in multiprocessing.get_all_start_methods()
        for case in CASES
        if (method, case) != ("fork", "opened on import")
    ],
)
def test_a_worker_that_ends_normally_keeps_its_deferred_appends(tmp_path, method, case):
    (script := tmp_path / "workers.py").write_text(WORKERS)
    result = run_python(script, tmp_path, method, case)
    assert (result.returncode, result.stderr) == (0, "")
    with create_graph(path=tmp_path / "worker") as store:
        assert store.position == 200
        assert case.startswith("a thread") or not store.info().recovered
    with create_graph(path=tmp_path / "parent") as store:
        assert store.position == 5


FORKER = """
import os, scenelog, signal, sys, threading, time
folder, idle_count, is_busy = sys.argv[1], int(sys.argv[2]), sys.argv[3] == "busy"
stores, done = [scenelog.create_graph(path=f"{folder}/{n}") for n in range(idle_count)], False

def write():
    with scenelog.create_graph("me", path=f"{folder}/busy", checkpoint_seconds=0) as store:
        while not done:
            store.edit(scenelog.Operation("scene", "number.add", "count", 1))
            store.commit()
            started.set()

def run_child(name):
    signal.alarm(30)
    own = [scenelog.create_graph(path=f"{name}-{n}", checkpoint_seconds=0) for n in range(3)]
    for store in own:
        for n in range(1, 10):
            store.append_deferred(scenelog.CRDTMessage(f"p:{n}", "p", {"p": n}, n, 0.0, []))
            if n % 3 == 0:
                store.flush()
    for store in own:
        store.close()
    os._exit(any(store.position != 9 for store in own))

if is_busy:
    # A fork amid the imports of another thread's first call would hang any program.
    started = threading.Event()
    threading.Thread(target=write).start()
    started.wait()
time.sleep(0.05)
try:
    for n in range(5):
        if (child := os.fork()) == 0:
            run_child(f"{folder}/child{n}")
        assert (status := os.waitpid(child, 0)[1]) == 0, f"child {n}: {status}"
finally:
    done = True
"""


@pytest.mark.parametrize(("idle", "others"), [(2, "idle"), (3, "idle"), (4, "idle"), (1, "busy")])
def test_a_child_runs_stores_of_its_own_whatever_its_parents_are_doing(tmp_path, idle, others):
    result = run_python("-c", FORKER, tmp_path, idle, others)
    assert result.returncode == 0, result.stderr


HOOKS = """
import logging, os, sys, threading, time
# Registered first, so that it runs last before a fork. It lets other threads run, and writes.
os.register_at_fork(before=lambda: (time.sleep(0.001), store.append(next(messages))))
import scenelog
messages = iter([scenelog.CRDTMessage(f"p:{n}", "p", {}, n, 0.0, []) for n in range(1, 42)])
store = scenelog.create_graph(path=sys.argv[1])

def fork_often():
    for _ in range(10):
        if (child := os.fork()) == 0:
            os._exit(0)
        os.waitpid(child, 0)

threads = [threading.Thread(target=fork_often) for _ in range(4)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
print(store.position)
"""


def test_several_threads_may_fork_and_other_hooks_may_use_a_store(path):
    assert run_python("-c", HOOKS, path).stdout == "40\n"
