"""The data arguments of one call, before any of them is read as numbers."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from conjugant._typing import DataLike, Foreign
from conjugant.data import frames
from conjugant.data.index import require_same_order
from conjugant.data.names import listed
from conjugant.data.parameters import PLAIN

PER_ROW = ("weights", "counts", "groups", "by")


class Inputs(NamedTuple):
    X: DataLike
    Y: DataLike = None
    weights: Foreign = None
    counts: Foreign = None
    groups: Foreign = None
    by: Foreign = None
    axis: int | None = None
    # What `resolved` finds:
    index: Foreign = None  # of the rows
    batch_index: object = None  # of the last batch axis
    used: tuple[str, ...] = ()  # the columns that the options have named

    @property
    def are_plain(self) -> bool:
        """Whether they are all arrays and numbers, so that there are no labels to match."""
        return type(self.X) is np.ndarray and PLAIN.issuperset(map(type, self[1:6]))

    def resolved(self, x_name: str = "X") -> Inputs:
        """With standard containers, and columns in place of their names. Indexes must agree."""
        X, Y = frames.standard(self.X, x_name), frames.standard(self.Y, "Y")
        indexes = {x_name: frames.row_index(X), "Y": frames.row_index(Y)}
        index = indexes[x_name] if indexes["Y"] is None else indexes["Y"]
        options: dict[str, Foreign] = {}
        used: list[str] = []
        for option in PER_ROW:
            if (value := getattr(self, option)) is None:
                continue
            if names := _named_columns(value, option, X, Y):
                used += names
                columns = [_column(name, option, X, Y) for name in names]
                value = columns[0] if len(names) == 1 else _as_tuples(columns)
            else:
                are_labels, axes = option in ("groups", "by"), frames.axis_labels(value)
                indexes[option] = axes[0 if are_labels else -1] if axes else None
                if are_labels and frames.is_frame(value):
                    value = _as_tuples(
                        [frames.column(value, n) for n in frames.names_of(value) or ()]
                    )
            options[option] = value
        require_same_order(**indexes)
        return Inputs(X, Y, axis=self.axis, index=index, used=tuple(used), **options)


def table(X: object, Y: object, data: object) -> object:
    """A call's second argument. Beside a formula, it may be given as `data=`."""
    if data is None:
        return Y
    if Y is not None or not isinstance(X, str):
        raise TypeError('data= is the frame of a formula, as in update("y ~ x", data=frame)')
    return data


def _named_columns(value: object, option: str, *tables: object) -> list[str]:
    """A string names a column. Groups may also be a list of columns."""
    if isinstance(value, str):
        return [value]
    if option in ("weights", "counts") or not isinstance(value, list):
        return []
    have = {name for table in tables for name in frames.names_of(table) or ()}
    are_names = all(isinstance(entry, str) and entry in have for entry in value)
    return value if are_names and len(set(value)) == len(value) else []


def _column(name: str, option: str, *tables: object) -> object:
    have: list[str] = []
    for table in tables:
        names = () if frames.is_series(table) else frames.names_of(table) or ()
        have += names
        if name in names:
            return frames.column(table, name)
    found = f"has only {listed(have)}" if have else "has no named columns"
    raise ValueError(f"{option} names the column {name!r}, but the data {found}")


def _as_tuples(columns: list[Foreign]) -> object:
    arrays = map(np.asarray, columns)
    values = [list(each) if each.dtype.kind == "M" else each.tolist() for each in arrays]
    return np.fromiter(zip(*values, strict=True), object, len(values[0]))
