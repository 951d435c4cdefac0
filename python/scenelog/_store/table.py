"""`Table`, and the columns that it is asked for."""

import operator
from collections.abc import Callable, Mapping, Sequence
from importlib import import_module
from typing import Any, SupportsIndex

from .. import _native
from .._data.results import Track

Key = str | SupportsIndex
Column = Sequence[Key] | Track


class Table:
    """Several properties side by side, aligned by time, from `GraphStore.table`.

    It holds no rows. Each read goes to the store, which must still be open, and gives what that
    held at the call. pyarrow, polars, pandas and DuckDB take it as a stream of Arrow batches.
    """

    def __init__(self, core: _native.Table, check_open: Callable[[], None]) -> None:
        self._core, self._check_open = core, check_open

    @property
    def column_names(self) -> list[str]:
        """`time`, and then the names that were asked for."""
        return self._core.names()

    def __getitem__(self, name: str) -> Any:
        """One column as a numpy array, so N x 3 for a position.

        A null is NaN, so integers and booleans become floats if there is one. Values that are not
        numbers of one shape give an array of objects, in which a null is None.
        """
        names = self.column_names
        if name not in names:
            raise KeyError(f"the table has no column {name!r}, only {names}")
        self._check_open()
        column = self._core.column(None if name == names[0] else names.index(name) - 1)
        is_list = isinstance(column, list)
        return import_module("scenelog.arrays")._objects(column) if is_list else column

    # Python would otherwise iterate by asking for the columns 0, 1 and so on.
    __iter__ = None

    def __arrow_c_stream__(self, requested_schema: object = None) -> object:
        """A new stream of its rows, in bounded memory. The types are always its own."""
        self._check_open()
        return self._core.stream()

    def __repr__(self) -> str:
        return f"<scenelog.Table of {self.column_names}>"


def core_source(column: Column) -> tuple[str, str, list[str]]:
    """The core's form of a node, a property, and any keys into that."""
    if isinstance(column, Track):
        return column.node, column.path, list(column.keys)
    match column:
        case (str(node), str(path), *keys):
            return node, path, [k if isinstance(k, str) else str(operator.index(k)) for k in keys]
    raise TypeError(f"expected (node, property, *keys), with the names as strings, not {column!r}")


def core_columns(columns: Mapping[str, Column]) -> list[tuple[str, tuple[str, str, list[str]]]]:
    if not (isinstance(columns, Mapping) and all(isinstance(name, str) for name in columns)):
        raise TypeError('expected a dict of columns, such as {"q": ("robot", "q")}')
    return [(name, core_source(column)) for name, column in columns.items()]
