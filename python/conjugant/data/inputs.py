"""The data arguments of one call, before any of them is read as numbers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from conjugant._typing import Foreign
from conjugant.data import frames
from conjugant.data.index import index_of, require_same_order
from conjugant.data.names import listed
from conjugant.data.parameters import PLAIN

PER_ROW = ("weights", "counts", "groups", "by")


class Inputs(NamedTuple):
    X: Foreign
    Y: Foreign = None
    weights: Foreign = None
    counts: Foreign = None
    groups: Foreign = None
    by: Foreign = None
    axis: int | None = None
    # What `resolved` finds:
    index: Foreign = None  # of the rows
    used: tuple[str, ...] = ()  # the columns that the options have named

    @property
    def are_plain(self) -> bool:
        """Whether they are all arrays and numbers, so that there are no labels to match."""
        return type(self.X) is np.ndarray and PLAIN.issuperset(map(type, self[1:6]))

    def resolved(self, x_name: str = "X") -> Inputs:
        """With standard containers, and columns in place of their names. Indexes must agree."""
        X, Y = frames.standard(self.X, x_name), frames.standard(self.Y, "Y")
        options: dict[str, Foreign] = {}
        used: list[str] = []
        for option in PER_ROW:
            value = getattr(self, option)
            if names := _named_columns(value, option, X, Y):
                used += names
                columns = [_column(name, option, X, Y) for name in names]
                value = columns[0] if len(names) == 1 else _as_tuples(columns)
            elif frames.is_frame(value) and option in ("groups", "by"):
                value = _as_tuples([frames.column(value, n) for n in frames.names_of(value) or ()])
            options[option] = value
        indexes = {x_name: frames.row_index(X), "Y": frames.row_index(Y)}
        require_same_order(**indexes, **{name: index_of(v) for name, v in options.items()})
        index = indexes[x_name] if indexes["Y"] is None else indexes["Y"]
        return Inputs(X, Y, axis=self.axis, index=index, used=tuple(used), **options)


def _named_columns(value: Foreign, option: str, *tables: Foreign) -> list[str]:
    """A string names a column. Groups may also be a list of columns."""
    if isinstance(value, str):
        return [value]
    if option in ("weights", "counts") or not isinstance(value, list):
        return []
    have = {name for table in tables for name in frames.names_of(table) or ()}
    are_names = all(isinstance(entry, str) and entry in have for entry in value)
    return value if are_names and len(set(value)) == len(value) else []


def _column(name: str, option: str, *tables: Foreign) -> Foreign:
    have: list[str] = []
    for table in tables:
        names = () if frames.is_series(table) else frames.names_of(table) or ()
        have += names
        if name in names:
            return frames.column(table, name)
    found = f"has only {listed(have)}" if have else "has no named columns"
    raise ValueError(f"{option} names the column {name!r}, but the data {found}")


def _as_tuples(columns: list[Foreign]) -> Foreign:
    values = [np.asarray(each).tolist() for each in columns]
    return np.fromiter(zip(*values, strict=True), object, len(values[0]))
