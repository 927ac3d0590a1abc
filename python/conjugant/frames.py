"""Data frames in and out, through narwhals."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np

from conjugant._arguments import as_real
from conjugant._extras import optional
from conjugant._typing import Array

Names: TypeAlias = "tuple[str, ...] | None"


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns")


def is_series(value: Any) -> bool:
    return hasattr(value, "to_frame") and not is_frame(value)


def _wrapped(frame: Any) -> Any:
    return optional("narwhals.stable.v2", "frames").from_native(frame, eager_only=True)


def names_of(value: Any) -> Names:
    """The columns of a frame or a dict, or the name of a series. None for plain data."""
    if is_frame(value) or isinstance(value, Mapping):
        return tuple(map(str, value if isinstance(value, Mapping) else _wrapped(value).columns))
    return (
        (value.name,) if is_series(value) and value.name and isinstance(value.name, str) else None
    )


def _numbers(column: Any, name: str, argument: str) -> Array:
    """A null becomes NaN."""
    nw = optional("narwhals.stable.v2", "frames")
    if not column.dtype.is_numeric() and column.dtype != nw.Boolean:
        raise TypeError(
            f"column {name!r} of {argument} has dtype {column.dtype}, but must hold numbers;"
            " a regression takes categories through a formula"
        )
    return np.asarray(column.cast(nw.Float64).to_numpy(), dtype=float)


def _has_only_numbers(table: Any) -> bool:
    """Categories and dates can also come out as numbers."""
    return all(dtype.is_numeric() for dtype in table.schema.values())


def matched(value: Any, names: Names, argument: str) -> Any:
    """Labelled data as an array of the columns with these names. Plain data stays as it is."""
    if is_series(value):
        labels = getattr(value, "index", ())
        if names and len(labels) < 2**16 and set(names) <= set(map(str, labels)):  # a row of pandas
            value = dict(value.items())
        else:
            column = optional("narwhals.stable.v2", "frames").from_native(value, series_only=True)
            if names is None or names_of(value) in (None, names):
                return _numbers(column, value.name, argument)
            value = value.to_frame()
    if not is_frame(value) and not isinstance(value, Mapping):
        return value
    table: Any = value if isinstance(value, Mapping) else _wrapped(value)
    keys = {str(key): key for key in (table if table is value else table.columns)}
    if absent := [name for name in names or () if name not in keys]:
        raise ValueError(
            f"{argument} has no column {absent[0]!r}; the fit needs {list(names or ())}"
        )
    chosen = [keys[name] for name in names or keys]
    if table is value:
        columns = [as_real(table[key], str(key)) for key in chosen]
    else:
        places = {key: place for place, key in enumerate(table.columns)}
        table = table if chosen == list(places) else table[:, [places[key] for key in chosen]]
        if (
            chosen
            and _has_only_numbers(table)
            and (whole := np.asarray(table.to_native())).dtype.kind in "fiu"
        ):
            return whole
        columns = [_numbers(table.get_column(key), str(key), argument) for key in chosen]
    if not columns:
        return np.empty((len(value), 0))
    if len({column.shape for column in columns if column.ndim}) > 1:
        raise ValueError(f"the columns of {argument} differ in length")
    return np.moveaxis(np.array(np.broadcast_arrays(*columns)), 0, -1)


def require_same_order(**arguments: Any) -> None:
    """Rows are paired by position, which is surely wrong if one pandas object has been shuffled."""
    indexes: dict[str, Any] = {
        name: index
        for name, value in arguments.items()
        if hasattr(index := getattr(value, "index", None), "equals")
    }
    for (first, one), (second, two) in pairwise(indexes.items()):
        if not one.equals(two) and len(one) == len(two) and set(one) == set(two):
            raise ValueError(
                f"{first} and {second} have the same index in different orders;"
                " align them with .loc"
            )


def with_columns(frame: Any, names: tuple[str, ...], values: Array) -> Any:
    """The frame, with new values in these columns."""
    nw, table = optional("narwhals.stable.v2", "frames"), _wrapped(frame)
    keys = {str(key): key for key in table.columns}
    return table.with_columns(
        nw.new_series(keys[name], column, backend=table.implementation)
        for name, column in zip(names, values.T, strict=True)
    ).to_native()


def to_pandas(value: Any) -> Any:
    """Of any frame, or of a dict of columns or scalars. It needs no PyArrow."""
    pd = optional("pandas", "formulas")
    if isinstance(value, pd.DataFrame):
        return value
    if isinstance(value, Mapping):
        return pd.DataFrame(value, index=None if any(map(np.ndim, value.values())) else [0])
    return pd.DataFrame({
        column.name: pd.Categorical(column.to_list(), column.dtype.categories)
        if hasattr(column.dtype, "categories")
        else column.to_numpy()
        for column in _wrapped(value).iter_columns()
    })  # fmt: skip


def make_frame(columns: Mapping[str, Any], backend: str) -> Any:
    if backend not in ("pandas", "polars"):
        raise ValueError(f'backend must be "pandas" or "polars", but is {backend!r}')
    return optional(backend, "frames").DataFrame(dict(columns))
