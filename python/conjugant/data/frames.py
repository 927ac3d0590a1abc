"""Tables in and out: frames through narwhals, series, dicts, xarray and Dask."""

from __future__ import annotations

from collections.abc import Iterable, Mapping

import numpy as np

from conjugant._arguments import as_real
from conjugant._extras import optional
from conjugant._typing import Array, Foreign, Names
from conjugant.data.index import index_of, require_same_order
from conjugant.data.labelled import Labelled
from conjugant.data.names import are_telling, as_names, listed, order_of, taken

_UNLABELLED = frozenset({list, tuple, float, int, np.ndarray})


def is_frame(value: object) -> bool:
    return hasattr(type(value), "columns") and not is_series(value)


def is_series(value: object) -> bool:
    return hasattr(type(value), "to_frame")


def is_lazy(value: Foreign) -> bool:
    """Whether it is a Dask collection."""
    return hasattr(type(value), "__dask_graph__") and value.__dask_graph__() is not None


def _is_data_array(value: object) -> bool:
    return hasattr(type(value), "dims") and not isinstance(value, Mapping)


def _narwhals() -> Foreign:
    return optional("narwhals.stable.v2", "frames")


def _keys(table: Foreign) -> list[Foreign]:
    """The labels of the columns, as the table has them."""
    if isinstance(table, Mapping):
        return list(table)
    if hasattr(table, "iloc"):
        return list(table.columns.tolist())
    return list(_narwhals().from_native(table).columns)


def _fields(value: Foreign) -> Names:
    """Of a row from `itertuples`. It renames to _1, _2, ... those that are no identifiers."""
    fields = getattr(value, "_fields", ()) if isinstance(value, tuple) else ()
    is_row = fields and not any(map(np.ndim, value))
    return fields if is_row and not any(name.startswith("_") for name in fields) else None


def axis_labels(value: Foreign) -> list[Foreign]:
    """The labels, or None, along each axis of a series, a frame or a DataArray; else nothing."""
    if _is_data_array(value):
        return [value.indexes.get(dimension) for dimension in value.dims]
    if is_frame(value):
        return [index_of(value), value.columns if hasattr(value, "iloc") else _keys(value)]
    if fields := _fields(value):
        return [fields]
    return [value.index] if is_series(value) and index_of(value) is not None else []


def stacked(items: object, argument: str, has_named_rows: bool) -> Labelled | None:
    """A list of series or of frames, in the order of the first one's labels. Else None.

    The rows of frames are matched too if they are named, and otherwise go by position.
    """
    if not isinstance(items, list | tuple) or _UNLABELLED.issuperset(map(type, items)):
        return None
    axes = [axis_labels(item)[-2 if has_named_rows else -1 :] for item in items]
    each = [[labels if labels is None else as_names(labels) for labels in own] for own in axes]
    if not all(each):
        if any(are_telling(names) for own in each for names in own):
            raise ValueError(f"{argument} mixes items that have labels with some that have none")
        return None
    arrays = []
    for i, (item, labels) in enumerate(zip(items, each, strict=True)):
        pairs = zip(labels, each[0], strict=False)
        orders = [order_of(*pair, f"{argument}[{i}]", f"{argument}[0]") for pair in pairs]
        arrays.append(taken(as_real(item, argument), orders))
    return Labelled(as_real(arrays, argument), tuple(each[0]))


def standard(value: Foreign, argument: str) -> Foreign:
    """Rows as one of the kinds that this module reads: plain, a series, a table or `Labelled`."""
    if fields := _fields(value):
        return dict(zip(fields, value, strict=True))
    if isinstance(value, list | tuple):
        return stacked(value, argument, has_named_rows=False) or value
    if _is_data_array(value):
        if value.ndim < 2:
            return value.data if is_lazy(value) or value.ndim == 0 else value.to_series()
        *_, index, names = axis_labels(value)
        return Labelled(value.data, (None if names is None else as_names(names),), index)
    if hasattr(type(value), "collect"):  # a lazy frame of Polars
        return value.collect()
    if hasattr(value, "get_indexer"):  # an index of pandas
        return value.to_series()
    if isinstance(value, Mapping):
        columns = {key: standard(column, str(key)) for key, column in value.items()}
        require_same_order(**{f"{argument}[{k!r}]": index_of(c) for k, c in columns.items()})
        return columns
    return value


def row_index(value: object) -> Foreign:
    """The pandas index of a standard value's rows, or None."""
    indexes = map(index_of, value.values() if isinstance(value, Mapping) else [value])
    return next((index for index in indexes if index is not None), None)


def names_of(value: Foreign) -> Names:
    """The columns of a table, or the name of a series. None for plain data."""
    if isinstance(value, Labelled):
        return value.labels[-1]
    if is_frame(value) or isinstance(value, Mapping):
        return as_names(_keys(value))
    is_named = is_series(value) and isinstance(value.name, str) and value.name
    return (value.name,) if is_named else None


def column(table: Foreign, name: str) -> Foreign:
    """One column of a table, as it is."""
    place = (names_of(table) or ()).index(name)
    return table.values[..., place] if isinstance(table, Labelled) else table[_keys(table)[place]]


def is_row(series: Foreign, names: Names) -> bool:
    """Whether a series is one row with these names in its index, and not a column."""
    index = index_of(series)
    if not names or index is None or len(index) > 2**16:
        return False
    has_numbers = index.dtype.kind in "iu"
    if len(names) > 1:  # which one column cannot supply
        return set(names) <= set(as_names(index)) or (not has_numbers and are_telling(names))
    if names[0] not in as_names(index):
        return False
    if not has_numbers or len(index) == 1:
        return True
    if series.name is not None and str(series.name) != names[0]:
        raise ValueError(
            f"the series {series.name!r} may be a row or a column, and the fit has the one column"
            f" {names[0]!r}; give a frame"
        )
    return False


def _numbers(series: Foreign, name: object, argument: str) -> Array:
    """A null becomes NaN."""
    if is_lazy(series):
        _numbers(series.head(0, npartitions=1), name, argument)
        return series.astype(float).to_dask_array(lengths=True)  # type: ignore[no-any-return]
    nw = _narwhals()
    values = nw.from_native(series, series_only=True)
    if not values.dtype.is_numeric() and values.dtype != nw.Boolean:
        raise TypeError(
            f"column {name!r} of {argument} has dtype {values.dtype}, but must hold numbers;"
            " a regression takes categories through a formula"
        )
    return np.asarray(values.cast(nw.Float64).to_numpy(), dtype=float)


def _has_only_numbers(frame: Foreign) -> bool:
    """Categories and dates can also come out as numbers."""
    if hasattr(frame, "iloc"):
        return all(isinstance(kind, np.dtype) and kind.kind in "fiu" for kind in frame.dtypes)
    return all(kind.is_numeric() for kind in _narwhals().from_native(frame).schema.values())


def _places(have: tuple[str, ...], names: Names, argument: str) -> list[int] | None:
    """Of the wanted columns. None if those are all of them, in their order."""
    if len(places := {name: place for place, name in enumerate(have)}) < len(have):
        for name in names or have:
            if have.count(name) > 1:
                raise ValueError(f"{argument} has several columns named {name!r}")
    if names is None or names == have:
        return None
    if absent := [name for name in names if name not in places]:
        if len(have) == len(names) and not are_telling(have):
            return None
        raise ValueError(f"{argument} has no column {absent[0]!r}; the fit needs {listed(names)}")
    return [places[name] for name in names]


def _frame_values(frame: Foreign, places: list[int] | None, argument: str) -> Array:
    if places is not None and hasattr(frame, "iloc"):
        frame = frame.iloc[:, places]
    elif places is not None:
        frame = _narwhals().from_native(frame)[:, places].to_native()
    if not len(frame.columns):
        return np.empty((len(frame), 0))
    if is_lazy(frame):
        _frame_values(frame.head(0, npartitions=1), None, argument)
        return frame.astype(float).to_dask_array(lengths=True)  # type: ignore[no-any-return]
    if _has_only_numbers(frame) and (whole := np.asarray(frame)).dtype.kind in "fiu":
        return whole
    return np.array([_numbers(frame[key], str(key), argument) for key in _keys(frame)]).T


def matched(value: Foreign, names: Names, argument: str) -> Foreign:
    """A standard value as an array of the columns with these names. Plain data stays as it is."""
    if is_series(value):
        if is_row(value, names):
            value = dict(value.items())
        elif names is None or names_of(value) in (None, names):
            return _numbers(value, value.name, argument)
        else:
            value = value.to_frame()
    if (have := names_of(value)) is None:
        return value.values if isinstance(value, Labelled) else value
    places = _places(have, names, argument)
    if isinstance(value, Labelled):
        return value.values if places is None else value.values[..., places]
    if is_frame(value):
        return _frame_values(value, places, argument)
    keys = _keys(value)
    chosen = keys if places is None else [keys[place] for place in places]
    columns = [as_real(value[key], str(key)) for key in chosen]
    if len({each.shape for each in columns if each.ndim}) > 1:
        raise ValueError(f"the columns of {argument} differ in length")
    return (
        np.moveaxis(np.array(np.broadcast_arrays(*columns)), 0, -1) if columns else np.empty((0, 0))
    )


def with_columns(frame: object, names: tuple[str, ...], values: Array) -> Foreign:
    """The frame, with new values in these columns."""
    nw = _narwhals()
    table = nw.from_native(frame, eager_only=True)
    keys = dict(zip(as_names(table.columns), table.columns, strict=True))
    return table.with_columns(
        nw.new_series(keys[name], each, backend=table.implementation)
        for name, each in zip(names, values.T, strict=True)
    ).to_native()


def pandas_columns(table: Foreign, names: Iterable[str]) -> tuple[dict[str, Foreign], int]:
    """Those of these columns that a table has, as series indexed by position, and their length.

    A dict may hold single values. It needs no PyArrow.
    """
    pd, have = optional("pandas", "formulas"), names_of(table) or ()
    wanted = tuple(name for name in names if name in have)
    _places(have, wanted, "the data")
    if is_lazy(table):
        table = table[list(wanted)].compute()
    columns = {name: column(table, name) for name in wanted}
    if is_frame(table):
        length = len(table)
    else:
        others = (column(table, name) for name in wanted or have)
        length = max((len(each) for each in others if np.ndim(each)), default=1)
    for name, each in columns.items():
        if hasattr(each, "iloc"):
            each = each.array
        elif hasattr(getattr(each, "dtype", None), "categories") and is_series(each):
            is_ordered = str(each.dtype).startswith("Enum")
            each = pd.Categorical(each.to_list(), each.dtype.categories if is_ordered else None)
        elif hasattr(each, "to_numpy"):
            each = each.to_numpy()
        if np.ndim(each) and len(each) != length:
            raise ValueError("the columns of the data differ in length")
        columns[name] = pd.Series(each, index=pd.RangeIndex(length), name=name)
    return columns, length


def make_frame(columns: Mapping[str, object], backend: str) -> Foreign:
    if backend not in ("pandas", "polars"):
        raise ValueError(f'backend must be "pandas" or "polars", but is {backend!r}')
    return optional(backend, "frames").DataFrame(dict(columns))
