"""A scalar distribution that is known only through its log-density, by adaptive quadrature."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Self

import numpy as np

from conjugant._arguments import as_real, as_shape, broadcast_batches
from conjugant._storage import show
from conjugant._typing import Array, ArrayLike, BatchIndex, Seed, Shape, Size
from conjugant.distributions.base import filled, quiet
from conjugant.distributions.generalized_beta import Uniform
from conjugant.distributions.scalar import ScalarDistribution

NODES = 16  # in each panel
LogDensity = Callable[[Array], Array]  # of points whose trailing axes are the batch


@cache
def _rule() -> tuple[Array, Array, Array]:
    """Gauss-Legendre nodes and weights, and the map from values there to Legendre coefficients."""
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    return nodes, weights, np.linalg.inv(np.polynomial.legendre.legvander(nodes, NODES - 1))


def _nodes(left: Array, right: Array) -> Array:
    """(NODES, *shape of the panels)."""
    return np.asarray((left + right) / 2 + np.multiply.outer(_rule()[0], (right - left) / 2))


def _coefficients(values: Array) -> Array:
    return np.tensordot(_rule()[2], values, 1)


def _first_edges(log_density: LogDensity, low: Array, high: Array) -> Array:
    """Panel edges that double their distance from the highest peak that a zooming grid finds."""
    left, right, steps = low, high, np.linspace(0, 1, 34)
    for _ in range(16):
        grid = left + np.multiply.outer(steps, right - left)
        values = log_density(grid[1:-1])
        top = values.argmax(0)[None] + 1
        before, centre, after = (np.take_along_axis(grid, top + i, 0)[0] for i in (-1, 0, 1))
        resolved = (values > values.max(0) - 4).sum(0) >= 5
        if resolved.all():
            break
        left, right = np.where(resolved, left, before), np.where(resolved, right, after)
    step = np.maximum(2 * (after - before), 1e-15 * (high - low))
    distances = np.multiply.outer(
        2.0 ** np.arange(np.log2(np.max((high - low) / step, initial=2))), step
    )
    edges = [
        centre - distances,
        centre + distances,
        low + np.multiply.outer([0.25, 0.5, 0.75], high - low),
        [low, centre, high],
    ]
    return np.sort(np.clip(np.concatenate(edges), low, high), axis=0)


class Tabulated(ScalarDistribution):
    """A posterior that has no named family, held as polynomials on panels of its range.

    Probabilities are accurate to about 1e-10, absolutely. Models make these; you need not.
    """

    __slots__ = ("_below", "_density", "_edges", "_is_log", "_log_density")

    def __init__(self, edges: Array, log_density: Array, is_log: bool = False) -> None:
        """The edges are (panels + 1, *batch), and the values at the nodes (NODES, panels, *batch).

        With `is_log`, the table is that of the variable's logarithm.
        """
        self._parameters = {"edges": edges, "log_density": log_density, "is_log": is_log}
        self._labels = None
        self._edges, self._log_density, self._is_log = edges, log_density, is_log
        self._density = _coefficients(np.exp(log_density))
        masses = self._density[0] * np.diff(edges, axis=0)
        self._below = np.cumsum(masses, axis=0) - masses

    @classmethod
    @quiet
    def of(
        cls,
        function: LogDensity,
        low: ArrayLike,
        high: ArrayLike,
        batch: Shape,
        is_log: bool = False,
        points_at_once: int = 4096,
    ) -> tuple[Self, Array]:
        """The distribution ∝ exp(function) on [low, high], and the log of that integral.

        The function gets at least a panel's nodes at once, and more up to `points_at_once`.
        """

        def log_density(x: Array) -> Array:
            values = function(x)
            return np.where(values < np.inf, np.maximum(values, -1e300), -1e300)

        def tabulate(left: Array, right: Array) -> Array:
            step = max(points_at_once // (NODES * math.prod(batch) or 1), 1)
            parts = (slice(first, first + step) for first in range(0, len(left), step))
            return np.concatenate([log_density(_nodes(left[at], right[at])) for at in parts], 1)

        edges = _first_edges(
            log_density, *(np.broadcast_to(end, batch) * 1.0 for end in (low, high))
        )
        left, right = edges[:-1].copy(), edges[1:].copy()
        values = tabulate(left, right)
        for _ in range(100):  # halve each item's worst panel
            top = np.where(right > left, values, -np.inf).max((0, 1))
            series = _coefficients(np.exp(np.minimum(values - top, 0))) * (right - left)
            total, errors = series[0].sum(0), abs(series[-2:]).sum(0)
            errors = np.where(right - left > 1e-13 * abs(left), errors, 0)
            if np.all(errors.sum(0) <= (1e-11 + 1e-14 * abs(top)) * total):
                break
            worst = errors.argmax(0)[None]
            start, end = np.take_along_axis(left, worst, 0), np.take_along_axis(right, worst, 0)
            middle = (start + end) / 2
            np.put_along_axis(right, worst, middle, 0)
            np.put_along_axis(values, worst[None], tabulate(start, middle), 1)
            left, right = np.concatenate([left, middle]), np.concatenate([right, end])
            values = np.concatenate([values, tabulate(middle, end)], 1)
        top = np.where(right > left, values, -np.inf).max((0, 1))
        values = np.where(right > left, values - top, -1e300)
        log_total = np.log((_coefficients(np.exp(values))[0] * (right - left)).sum(0))
        order = np.lexsort((right, left), axis=0)
        edges = np.concatenate([np.take_along_axis(left, order, 0), edges[-1:]])
        return cls(
            edges, np.take_along_axis(values, order[None], 1) - log_total, is_log
        ), top + log_total

    @property
    def batch_shape(self) -> Shape:
        return self._edges.shape[1:]

    @property
    def event_shape(self) -> Shape:
        return ()

    def _panel(self, bounds: Array, x: Array) -> BatchIndex:
        """The index of the last panel whose bound is below x, with its item."""
        shape = broadcast_batches(x=x.shape, distribution=self.batch_shape)
        panel = np.zeros(shape, dtype=int)
        for bound, edge in zip(bounds[1:], self._edges[1:-1], strict=False):
            panel += (bound < x) | (edge == self._edges[0])
        return panel, *np.indices(self.batch_shape, sparse=True)

    def _ends(self, panel: BatchIndex) -> tuple[Array, Array]:
        """A panel's left edge and half its width."""
        left = self._edges[panel]
        return left, (self._edges[1:][panel] - left) / 2

    def _series(self, coefficients: Array, panel: BatchIndex, x: Array) -> Array:
        left, half = self._ends(panel)
        position = np.clip((x - left) / half - 1, -1, 1)
        return np.asarray(np.polynomial.legendre.legval(position, coefficients[:, *panel], False))

    def _mass_below(self, panel: BatchIndex, x: Array) -> Array:
        integral = np.polynomial.legendre.legint(self._density, lbnd=-1)
        return np.asarray(
            self._below[panel] + self._ends(panel)[1] * self._series(integral, panel, x)
        )

    @quiet
    def logpdf(self, x: ArrayLike) -> Array:
        x = as_real(self._points(x), "x")
        t = np.log(np.maximum(x, 0)) if self._is_log else x
        inner = self._series(_coefficients(self._log_density), self._panel(self._edges, t), t)
        outside = (t < self._edges[0]) | (t > self._edges[-1])
        return np.where(outside, -np.inf, inner - t if self._is_log else inner)[()]

    def pdf(self, x: ArrayLike) -> Array:
        return np.exp(self.logpdf(x))

    def sample(self, size: Size = (), *, rng: Seed = None) -> Array:
        return self.icdf(Uniform(0, 1).sample(as_shape(size) + self.batch_shape, rng=rng))

    def _cdf(self, x: Array) -> ArrayLike:
        t = np.log(np.maximum(x, 0)) if self._is_log else x
        return np.where(
            t >= self._edges[-1], 1, np.clip(self._mass_below(self._panel(self._edges, t), t), 0, 1)
        )

    def _sf(self, x: Array) -> ArrayLike:
        return np.subtract(1, self._cdf(x))

    def _quantile(self, lower: Array, upper: Array) -> ArrayLike:
        panel = self._panel(self._below, lower)
        low, half = self._ends(panel)
        high, t = low + 2 * half, low + half
        for _ in range(60):  # Newton's method, kept inside a bracket
            excess = self._mass_below(panel, t) - lower
            if not np.any(abs(excess) > 1e-14):
                break
            low, high = np.where(excess < 0, t, low), np.where(excess < 0, high, t)
            t = t - excess / self._series(self._density, panel, t)
            t = np.where((low <= t) & (t <= high), t, (low + high) / 2)
        t = np.where(lower == 0, self._edges[0], np.where(upper == 0, self._edges[-1], t))
        return np.exp(t) if self._is_log else t

    def _at_nodes(self) -> tuple[Array, Array]:
        """The variable and its log-density."""
        t = _nodes(self._edges[:-1], self._edges[1:])
        return (np.exp(t), self._log_density - t) if self._is_log else (t, self._log_density)

    def _expect(self, values: Array) -> Array:
        means = _coefficients(values * np.exp(self._log_density))[0]
        return np.asarray((means * np.diff(self._edges, axis=0)).sum(0))

    def _moment(self, k: int) -> ArrayLike:
        return self._expect(self._at_nodes()[0] ** k)

    def _mean(self) -> ArrayLike:
        return self._moment(1)

    def _variance(self) -> ArrayLike:
        return self._expect((self._at_nodes()[0] - self._mean()) ** 2)

    def _entropy(self) -> ArrayLike:
        return -self._expect(self._at_nodes()[1])

    def _mode(self) -> ArrayLike:
        x, values = (a.swapaxes(0, 1).reshape(-1, *self.batch_shape) for a in self._at_nodes())
        x = np.concatenate([self.icdf(0)[None], x, self.icdf(1)[None]])
        top = values.argmax(0)[None]
        low, high = (np.take_along_axis(x, top + i, 0)[0] for i in (0, 2))
        for _ in range(50):
            first, second = low + 0.45 * (high - low), low + 0.55 * (high - low)
            rises = self.logpdf(first) < self.logpdf(second)
            low, high = np.where(rises, first, low), np.where(rises, high, second)
        return filled((low + high) / 2, self.batch_shape)

    def __repr__(self) -> str:
        return f"<Tabulated distribution with median {show(self.median())}>"
