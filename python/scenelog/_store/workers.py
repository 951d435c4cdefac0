"""Closing the stores of a `multiprocessing` worker, which ends without running `atexit`."""

import os
import sys
import threading
import traceback
import weakref
from typing import Protocol

# A priority below that of multiprocessing's own finalizers, and of any that may use a store.
_LAST = -1000


class _Store(Protocol):
    def _end_with_worker(self, is_last_use: bool) -> None: ...


def _ends_without_atexit() -> bool:
    """The main process, and a spawned worker, do run `atexit`, whose handlers may use a store."""
    import multiprocessing

    is_worker = multiprocessing.parent_process() is not None
    return is_worker and multiprocessing.get_start_method() != "spawn"


class _Worker:
    """The stores that this process has opened."""

    def __init__(self) -> None:
        self._pid: int | None = None
        self._stores: weakref.WeakSet[_Store] = weakref.WeakSet()

    def watch(self, store: _Store) -> None:
        """Tells `store` if this process ends as a worker."""
        # Every worker has imported this.
        if (util := sys.modules.get("multiprocessing.util")) is None:
            return
        if self._pid != os.getpid():
            self._pid = os.getpid()
            self._stores.clear()
            self._register()
            # A worker drops the finalizers from before its start, as from importing `__main__`.
            util.register_after_fork(self, _Worker._register)
        self._stores.add(store)
        # The finalizers have run, and this is a thread that outlives the worker's target.
        if util.is_exiting() and _ends_without_atexit():
            store._end_with_worker(is_last_use=False)

    def _register(self) -> None:
        sys.modules["multiprocessing.util"].Finalize(None, self._finish, exitpriority=_LAST)

    def _finish(self) -> None:
        if self._pid != os.getpid() or not _ends_without_atexit():
            return
        main = threading.current_thread()
        is_last_use = all(thread.daemon or thread is main for thread in threading.enumerate())
        for store in list(self._stores):
            try:
                store._end_with_worker(is_last_use)
            except Exception:
                traceback.print_exc()


WORKER = _Worker()
