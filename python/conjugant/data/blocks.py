"""Dask arrays, summarised block by block and merged in order."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce
from typing import TypeVar

import numpy as np

from conjugant._extras import optional
from conjugant._typing import Foreign
from conjugant.data.frames import is_lazy
from conjugant.data.inputs import PER_ROW, Inputs

FAN_IN = 8
Summary = TypeVar("Summary")


def _as_array(value: Foreign) -> Foreign:
    if hasattr(value, "to_dask_array"):
        return value.astype(object if value.dtype.kind == "O" else value.dtype).to_dask_array(
            lengths=True
        )
    array = (
        value
        if is_lazy(value)
        else optional("dask.array", "dask").asarray(np.asarray(value), chunks=-1)
    )
    return array.copy().compute_chunk_sizes() if np.isnan(array.shape).any() else array


def _of_block(summarise: Callable[[Inputs], Summary], first: int, *arrays: Foreign) -> Summary:
    try:
        return summarise(Inputs(*arrays))
    except ValueError as error:
        raise ValueError(f"in the block that starts at row {first}: {error}") from None


def _joined(join: Callable[[Summary, Summary], Summary], *parts: Summary) -> Summary:
    return reduce(join, parts)


class Blocks:
    """One data set, cut where its Dask array is."""

    def __init__(self, inputs: Inputs, most_axes: int) -> None:
        self._tables = [None if a is None else _as_array(a) for a in (inputs.X, inputs.Y)]
        are_rows = inputs.axis in (None, 0, -1)
        if not are_rows or any(
            a is not None and not 1 <= a.ndim <= most_axes for a in self._tables
        ):
            raise ValueError("Dask arrays must hold one data set, with a row for each observation")
        lead: Foreign = self._tables[0 if is_lazy(inputs.X) else 1]
        self.inputs, self.length = inputs, len(lead)
        self._lengths = tuple(length for length in lead.chunks[0] if length) or (0,)

    def no_rows(self) -> Inputs:
        """Arrays of the same widths."""
        X, Y = (None if a is None else np.empty((0, *a.shape[1:])) for a in self._tables)
        return Inputs(X, Y, axis=self.inputs.axis)

    def _cut(self, value: Foreign, name: str) -> list[Foreign]:
        if value is None or (not is_lazy(value) and np.ndim(value) == 0):
            return [value] * len(self._lengths)
        if len(array := _as_array(value)) != self.length:
            raise ValueError(f"{name} has {len(array)} rows, but the Dask array has {self.length}")
        return list(array.rechunk((self._lengths, *array.shape[1:])).to_delayed().ravel())

    def reduce(
        self,
        summarise: Callable[[Inputs], Summary],
        join: Callable[[Summary, Summary], Summary],
        groups: object,
    ) -> Summary:
        """Summarises each block, and joins each summary with the one that follows it."""
        delayed, inputs = optional("dask", "dask").delayed, self.inputs._replace(groups=groups)
        values = [*self._tables, *(getattr(inputs, name) for name in PER_ROW)]
        blocks = map(self._cut, values, ("X", "Y", *PER_ROW))
        starts = np.cumsum((0, *self._lengths[:-1])).tolist()
        parts = [delayed(_of_block)(summarise, *each) for each in zip(starts, *blocks, strict=True)]
        while len(parts) > 1:
            runs = (parts[i : i + FAN_IN] for i in range(0, len(parts), FAN_IN))
            parts = [delayed(_joined)(join, *run) for run in runs]
        result: Summary = parts[0].compute()
        return result
