"""The results of a simulation study."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from conjugant._storage import Stored, show
from conjugant._typing import Array
from conjugant.data.frames import make_frame
from conjugant.results.summary import Summary
from conjugant.studies.design import Design, Function


class Failure(NamedTuple):
    """A replicate that raised. `numpy.random.default_rng(seed)` is the generator that it had."""

    row: int
    cell: dict[str, Any]
    replicate: int
    error: str
    seed: np.random.SeedSequence


def _level_array(levels: list[Any]) -> Array:
    """Numbers or text get their own dtype. Anything else stays as it is, in an object array."""
    kinds = (bool | np.bool_, int | float | np.number, str)
    if any(all(isinstance(level, kind) for level in levels) for kind in kinds):
        return np.array(levels)
    return np.fromiter(levels, dtype=object)


class Study(Stored):
    """What `run_study` returns."""

    __slots__ = ("_design", "_errors", "_function", "_outputs", "_table")

    def __init__(
        self,
        design: tuple[Any, ...],
        outputs: dict[str, Array],
        errors: dict[int, str],
        function: Function | None = None,
    ) -> None:
        self._design, self._outputs, self._errors = Design(*design), outputs, errors
        self._function = function
        self._table: dict[str, Array] | None = None

    @property
    def table(self) -> dict[str, Array]:
        """The grid's columns, "replicate", and the outputs by name, with a row for each replicate.

        An output is NaN where its replicate failed or did not return it.
        """
        if self._table is None:
            design, table = self._design, {}
            repeats, rows = (design.cells * design.replicates,) * 2
            for name, levels in design.grid.items():
                repeats //= len(levels)
                table[name] = _level_array(levels)[np.arange(rows) // repeats % len(levels)]
            self._table = table | {"replicate": np.arange(rows) % design.replicates} | self._outputs
            for column in self._table.values():
                column.flags.writeable = False
        return dict(self._table)

    def to_frame(self, backend: str = "pandas") -> Any:
        """The table as a "pandas" or "polars" data frame."""
        return make_frame(self.table, backend)

    @property
    def failures(self) -> list[Failure]:
        design, count = self._design, self._design.replicates
        return [
            Failure(row, design.cell(row // count), row % count, error, design.seed(row))
            for row, error in self._errors.items()
        ]

    def replay(self, row: int | Failure, function: Function | None = None) -> Mapping[str, Any]:
        """Runs one row again, here, so that its error can be debugged.

        `function` replaces the study's own, which a pickle does not keep.
        """
        design, function = self._design, function or self._function
        if function is None:
            raise TypeError("this study was unpickled, so give its function: replay(row, function)")
        row = range(design.cells * design.replicates)[row.row if isinstance(row, Failure) else row]
        return function(
            np.random.default_rng(design.seed(row)), **design.cell(row // design.replicates)
        )

    def failure_note(self) -> str:
        row, error = next(iter(self._errors.items()))
        return (
            f"{len(self._errors)} of {self._design.cells * self._design.replicates} replicates"
            f" failed. The first is row {row}, with {error}. See `failures`, and `replay({row})`."
        )

    def summary(self) -> Summary:
        """Each output's mean in each cell, with its Monte Carlo error. NaN values are left out."""
        design = self._design
        shape = (-1, design.cells, design.replicates)
        values = (
            np.reshape(list(self._outputs.values()), shape).swapaxes(0, 1).reshape(-1, shape[2])
        )
        counted = ~np.isnan(values)
        with np.errstate(all="ignore"):
            count = counted.sum(1)
            mean = values.sum(1, where=counted) / count
            squares = np.square(values - mean[:, None]).sum(1, where=counted)
            sd = np.sqrt(squares / np.maximum(count - 1, 0))
        cells = (design.cell(number).items() for number in range(design.cells))
        labels = [", ".join(f"{name}={show(level)}" for name, level in cell) for cell in cells]
        return Summary(
            f"Study of {design.cells} cells with {design.replicates} replicates",
            [f"{label}: {name}" if label else name for label in labels for name in self._outputs],
            {"mean": mean, "mcse": sd / np.sqrt(np.maximum(count, 1)), "sd": sd, "count": count},
            [self.failure_note()] if self._errors else [],
        )

    def _state(self) -> dict[str, Any]:
        return {"design": tuple(self._design), "outputs": self._outputs, "errors": self._errors}

    def __repr__(self) -> str:
        size = f"{self._design.cells} cells × {self._design.replicates} replicates"
        return f"<Study of {', '.join(self._outputs)}: {size}, {len(self._errors)} failed>"
