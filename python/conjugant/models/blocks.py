"""Dask arrays, summarised block by block and merged in order."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant._extras import optional
from conjugant.models import moments as mo
from conjugant.models.dependence import Independent
from conjugant.models.rows import Rows

if TYPE_CHECKING:
    from conjugant.models.linear import LinearModel

FAN_IN = 8


def is_lazy(value: Any) -> bool:
    return type(value) is not np.ndarray and hasattr(value, "__dask_graph__")


def _summarise(model: LinearModel, forget: float, first: int, *arrays: Any) -> tuple[Any, int]:
    X, Y, weights, counts, labels = arrays
    try:
        rows = model._rows(X, Y, weights, counts, None, {})
        if forget != 1:
            return Independent(mo.absorb(rows.forgetting(forget))), len(X)
        return model._summarise(rows, labels), len(X)
    except ValueError as error:
        raise ValueError(f"in the block that starts at row {first}: {error}") from None


def _merge(forget: float, *parts: tuple[Any, int]) -> tuple[Any, int]:
    def join(earlier: tuple[Any, int], later: tuple[Any, int]) -> tuple[Any, int]:
        discount = (forget ** later[1],) * (forget != 1)
        return earlier[0].joined(later[0], *discount), earlier[1] + later[1]

    return reduce(join, parts)


def summarise_blocks(
    model: LinearModel, X: Any, Y: Any, weights: Any, counts: Any, forget: float, groups: Any
) -> tuple[Any, Rows, int]:
    """What a fit keeps of the data, no rows of the same widths, and the number of rows."""
    dask, da = optional("dask", "dask"), optional("dask.array", "dask")
    if model._known_rows is not None:
        raise ValueError("a row_cov given as a matrix needs the data in memory; use X.compute()")

    def as_array(value: Any) -> Any:
        if hasattr(value, "to_dask_array"):
            return value.to_dask_array(lengths=True)
        array = da.asarray(value, chunks=-1) if not is_lazy(value) else value
        return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array

    data: list[Any] = [None if value is None else as_array(value) for value in (X, Y)]
    if any(a is not None and not 1 <= a.ndim <= model._most_data_axes for a in data):
        raise ValueError("Dask arrays must hold one data set, with a row for each observation")
    lead = data[0 if is_lazy(X) else 1]
    n, lengths = len(lead), tuple(length for length in lead.chunks[0] if length) or (0,)
    labels = model._labels(groups, n, True)
    blocks = []
    for name, value in zip(
        ("X", "Y", "weights", "counts", "groups"), (*data, weights, counts, labels), strict=True
    ):
        if value is None or np.ndim(value) == 0:
            blocks.append([value] * len(lengths))
            continue
        if len(array := as_array(value)) != n:
            raise ValueError(f"{name} has {len(array)} rows, but the Dask array has {n}")
        blocks.append(array.rechunk((lengths, *array.shape[1:])).to_delayed().ravel())

    starts = np.cumsum((0, *lengths[:-1])).tolist()
    parts = [
        dask.delayed(_summarise)(model, forget, *each) for each in zip(starts, *blocks, strict=True)
    ]
    while len(parts) > 1:
        groups_of_parts = (parts[i : i + FAN_IN] for i in range(0, len(parts), FAN_IN))
        parts = [dask.delayed(_merge)(forget, *group) for group in groups_of_parts]
    none = [None if a is None else np.empty((0, *a.shape[1:])) for a in data]
    return model._checked(parts[0].compute()[0]), model._parse(none[0], none[1], None), n
