"""The posterior after every row of a series."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant import _core
from conjugant._typing import Array
from conjugant.models import moments as mo
from conjugant.models.dependence import Independent
from conjugant.models.fit import Fit
from conjugant.models.rows import Rows
from conjugant.models.terms import Terms

if TYPE_CHECKING:
    from conjugant.models.linear import LinearModel

SEGMENTS = 64  # into which a long series is cut, to fill the lanes and the threads


def _in_blocks(rows: Rows, length: int) -> Rows:
    """A batch of consecutive blocks. The last is filled up with rows whose count is 0."""
    n = rows.y.shape[-2]
    padding = -n % length

    def cut(a: Array) -> Array:
        if padding:
            a = np.concatenate([a, np.repeat(a[..., -1:, :], padding, axis=-2)], axis=-2)
        return a.reshape(*a.shape[:-2], (n + padding) // length, length, a.shape[-1])

    return rows.each(cut)._replace(counts=1.0 * (np.arange(n + padding) < n).reshape(-1, length))


def _delayed(moments: Array, axis: int) -> Array:
    """Moved one place along an axis, with empty moments in the first."""
    result = np.roll(moments, 1, axis)
    np.moveaxis(result, axis, 0)[:1] = 0
    return result


def _in_windows(rows: Rows, window: int, forget: float) -> Array:
    """Each window is the end of one block and the start of the next, so nothing is ever removed."""
    blocks, empty = _in_blocks(rows, window), mo.empty(1 + rows.x.shape[-1] + rows.y.shape[-1])
    starts, age = _core.scan(empty, blocks, forget), np.arange(window)
    backward = blocks.each(lambda a: a[..., ::-1, :])._replace(counts=forget ** (1.0 * age))
    ends = _delayed(_core.scan(empty, backward, 1.0), -3)[..., ::-1, :, :]
    merged = _core.merge(_delayed(ends, -4), forget ** (age + 1.0), starts)
    return merged.reshape(*merged.shape[:-4], merged.shape[-4] * window, *empty.shape)[
        ..., : rows.y.shape[-2], :, :
    ]


class Filtered(Fit):
    """A `Fit` whose last batch axis is the row. It computes each part when that is first used."""

    __slots__ = ("_forget", "_log_predictive", "_rows", "_window")

    def __init__(
        self, model: LinearModel, terms: Terms, rows: Rows, window: int | None, forget: float
    ) -> None:
        self._model, self._terms, self._history, self._solved = model, terms, None, None
        self._rows, self._window, self._forget = rows, window, float(forget)
        self._log_predictive: Array | None = None

    def __getattr__(self, name: str) -> Any:
        if name != "_data":
            raise AttributeError(f"'Filtered' object has no attribute {name!r}")
        rows, window = self._rows, self._window
        if window is None or window >= rows.y.shape[-2]:
            moments = _core.scan(mo.empty(1 + self._terms.q + self._terms.p), rows, self._forget)
        else:
            moments = _in_windows(rows, window, self._forget)
        self._data = Independent(moments)
        return self._data

    @property
    def log_predictive(self) -> Array:
        """Each row's log-density under the posterior before it, after that has been discounted.

        It is NaN while that posterior is improper.
        """
        if self._log_predictive is None:
            is_running = self._window is None and self._forget == 1 and self._terms.is_plain
            self._log_predictive = (
                self._running() if is_running and self._rows.y.size else self._row_by_row()
            )
            self._log_predictive.flags.writeable = False
        return self._log_predictive

    def _running(self) -> Array:
        """Each segment starts from the merged ones before it, and takes its rows in turn."""
        rows, n = self._rows, self._rows.y.shape[-2]
        length = max(n // SEGMENTS, min(n, 256))
        blocks = _in_blocks(rows.each(lambda a: a[..., : n - n % length, :]), length)
        blocks = blocks._replace(counts=None)
        rest = rows.each(lambda a: a[..., n - n % length :, :])
        totals = mo.absorb(blocks)
        for i in range(1, totals.shape[-3]):
            totals[..., i, :, :] = _core.merge(totals[..., i - 1, :, :], 1.0, totals[..., i, :, :])
        densities = self._terms.rows.one_step(_delayed(totals, -3), blocks)
        last = self._terms.rows.one_step(totals[..., -1, :, :], rest)
        return np.concatenate(
            [densities.reshape(*densities.shape[:-2], n - n % length), last], axis=-1
        )

    def _row_by_row(self) -> Array:
        terms, single = self._terms, self._rows.each(lambda a: a[..., None, :])
        before = mo.discounted(_delayed(self._data.moments, -3), self._forget)
        if terms.is_plain:
            return terms.rows.one_step(before, single)[..., 0]
        earlier, later = (
            self._model._posterior(terms, m) for m in (before, mo.absorb(single, before))
        )
        return np.asarray(later.log_evidence() - earlier.log_evidence())

    def _state(self) -> dict[str, Any]:
        return {
            "model": self._model,
            "rows": tuple(self._rows),
            "window": self._window,
            "forget": self._forget,
        }

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Any:
        model, rows = state["model"], Rows(*state["rows"])
        return cls(
            model,
            model._terms(rows.x.shape[-1], rows.y.shape[-1]),
            rows,
            state["window"],
            state["forget"],
        )
