"""The exceptions. Each is a `ScenelogError`, and also the built-in one that fits, if any does."""


class ScenelogError(Exception):
    """The base of scenelog's exceptions."""


class ScenelogWarning(RuntimeWarning):
    """Something needs attention, though the call has not failed.

    Checkpoints or a sync are failing, retention has stalled, the scene may differ, a large
    array is being stored as lists for a peer, or an edit has not put its node where it says.
    """


class MalformedError(ScenelogError, ValueError):
    """The input is not a valid message, operation, state or value. Nothing was changed."""


class CannotApplyError(ScenelogError, ValueError, TypeError):
    """An operation's node is missing, or its property has another type. Nothing was changed."""


class ConflictError(ScenelogError, ValueError):
    """A different message is stored under this id. Nothing was changed."""


class OutOfRangeError(ScenelogError, IndexError):
    """The position is not one of the store's."""


class PrunedError(ScenelogError, LookupError):
    """The call needs entries that a prune or an import folded into the base."""


class StoreNotFoundError(ScenelogError, FileNotFoundError):
    """There is no store at the path, and the call does not create one."""


class StoreExistsError(ScenelogError, FileExistsError):
    """The call makes a new store, and there is one at the path."""


class NotAStoreError(ScenelogError):
    """The path holds something else. It was left as it was."""


class LockedError(ScenelogError):
    """Another open of the store is in the way, and the message says in which process.

    It has the session's id, another retention or another remote, or the call needs the store to
    itself.
    """


class NewerFormatError(ScenelogError):
    """A later release of scenelog wrote the store. It was left as it was."""


class DamagedError(ScenelogError):
    """A file of the store is missing or altered. `salvage` copies what is readable."""


class StorageError(ScenelogError, OSError):
    """The operating system refused a read, write or sync. `errno` says why."""


class UnconfirmedError(StorageError, TimeoutError):
    """The process that holds the journal has not answered. It may be stopped.

    The write stays queued and may yet be stored, so do not repeat it. It is durable once any later
    write returns.
    """


class PoisonedError(ScenelogError):
    """An earlier write failed, or scenelog panicked. Reopen the store; retrying is then safe."""


class ReadOnlyError(ScenelogError):
    """The call writes, and the store is open read-only."""


class ClosedError(ScenelogError):
    """The store has been closed, or belongs to the process that this one was forked from."""


class RemoteError(ScenelogError):
    """A sync has failed. What was exchanged before that stays so, and it is safe to try again."""

    url: str
    """The remote's URL, or its folder."""
    is_transient: bool
    """Whether the trouble may pass by itself, as when the network is down."""

    def __init__(self, message: str, url: str = "", is_transient: bool = False) -> None:
        super().__init__(message)
        self.url, self.is_transient = url, is_transient
