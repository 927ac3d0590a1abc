"""What a study consists of, and the running of a chunk of it, wherever that happens."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from conjugant._typing import Array
from conjugant.studies.threads import ThreadLimit

Function = Callable[..., Mapping[str, Any]]


class Design(NamedTuple):
    """Row r of the table is replicate r % replicates of cell r // replicates."""

    grid: dict[str, list[Any]]
    replicates: int
    entropy: Array  # four 32-bit words

    @property
    def cells(self) -> int:
        return math.prod(map(len, self.grid.values()))

    def cell(self, number: int) -> dict[str, Any]:
        """The last factor varies fastest."""
        place = np.unravel_index(number, [len(levels) for levels in self.grid.values()] or 1)
        return {
            name: levels[i] for (name, levels), i in zip(self.grid.items(), place, strict=False)
        }

    def seed(self, row: int) -> np.random.SeedSequence:
        """The stream of `SeedSequence(entropy, spawn_key=(cell, replicate))`, made more quickly."""
        words = np.empty(6, dtype=np.uint32)
        words[:4], (words[4], words[5]) = self.entropy, divmod(row, self.replicates)
        return np.random.SeedSequence(words)


class Chunk(NamedTuple):
    rows: range  # those that were run
    outputs: dict[str, Array]
    errors: dict[int, str]  # by row
    seconds: float


def _columns(results: list[Any], design: Design) -> dict[str, Array]:
    """NaN where a result lacks a name."""
    for result in results:
        if type(result) is not dict and not isinstance(result, Mapping):
            raise TypeError(f"the function must return a dict of numbers, but returned {result!r}")
    columns = {}
    for name in dict.fromkeys(name for result in results for name in result):
        if not isinstance(name, str) or name in design.grid or name == "replicate":
            raise ValueError(
                f"the function returned the name {name!r}; names must be text, and differ from"
                ' "replicate" and from those of the grid'
            )
        values = [result.get(name, np.nan) for result in results]
        for value in values:
            if not isinstance(value, float) and not _is_exact_number(value):
                raise TypeError(
                    f"{name!r} must be one real number that float64 can hold, but is {value!r}"
                )
        columns[name] = np.array(values, dtype=float)
    return columns


def _is_exact_number(value: Any) -> bool:
    if isinstance(value, int | np.integer | np.bool_):
        return float(value) == int(value)
    return np.ndim(value) == 0 and np.asarray(value).dtype.kind in "biuf"


def run_chunk(
    function: Function, design: Design, rows: range, budget: float, is_worker: bool
) -> Chunk:
    """Runs these rows, or as many of the first as begin within `budget` seconds."""
    results: list[Any] = []
    errors, generator, bits = {}, np.random.Generator, np.random.PCG64
    with ThreadLimit.held(is_worker):
        start = time.monotonic()
        for row in rows:
            if row == rows.start or row % design.replicates == 0:
                cell = design.cell(row // design.replicates)
            try:
                result = function(generator(bits(design.seed(row))), **cell)
                # A copy, since the function may fill the same dict again.
                results.append(result.copy() if type(result) is dict else result)
            except Exception as error:
                errors[row] = f"{type(error).__name__}: {error}"
                results.append({})
            if (seconds := time.monotonic() - start) > budget:
                break
    return Chunk(rows[: len(results)], _columns(results, design), errors, seconds)
