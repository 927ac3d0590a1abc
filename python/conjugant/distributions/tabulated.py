"""A scalar distribution that is known only through its log-density, by adaptive quadrature."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from conjugant._arguments import as_real, as_shape, broadcast_batches
from conjugant._storage import show
from conjugant._typing import Array, ArrayLike, BatchIndex, Seed, Shape, Size
from conjugant.distributions.base import filled, quiet
from conjugant.distributions.generalized_beta import Uniform
from conjugant.distributions.scalar import ScalarDistribution

NODES = 16  # in each panel
LogDensity = Callable[[Array], Array]  # of points whose trailing axes are the batch
EPSILON = 2.0**-52


class Peaks(NamedTuple):
    """Where a density may have its mass. Both arrays are (peaks, *batch)."""

    centres: Array
    widths: Array  # over which the log-density falls by about 1/2


@cache
def _rule() -> tuple[Array, Array, Array]:
    """Gauss-Legendre nodes and weights, and the map from values there to Legendre coefficients."""
    nodes, weights = np.polynomial.legendre.leggauss(NODES)
    return nodes, weights, np.linalg.inv(np.polynomial.legendre.legvander(nodes, NODES - 1))


def _nodes(left: Array, right: Array) -> Array:
    """(NODES, *shape of the panels)."""
    return np.asarray(left + np.multiply.outer((_rule()[0] + 1) / 2, right - left))


def _coefficients(values: Array) -> Array:
    return np.tensordot(_rule()[2], values, 1)


def find_peak(log_density: LogDensity, low: ArrayLike, high: ArrayLike) -> Peaks:
    """The highest that a zooming grid finds, down to about 1e-20 of the range."""
    left, right, steps = np.asarray(low), np.asarray(high), np.linspace(0, 1, 34)
    for _ in range(16):
        grid = left + np.multiply.outer(steps, right - left)
        values = log_density(grid[1:-1])
        top = values.argmax(0)[None] + 1
        before, centre, after = (np.take_along_axis(grid, top + i, 0)[0] for i in (-1, 0, 1))
        resolved = (values > values.max(0) - 4).sum(0) >= 5
        if resolved.all():
            break
        left, right = np.where(resolved, left, before), np.where(resolved, right, after)
    return Peaks(centre[None], (after - before)[None])


def _first_edges(peaks: Peaks, low: Array, high: Array) -> Array:
    """Even panels over each peak, then ones that double in width, as tails of any power need.

    Items that need fewer panels than others end in empty ones.
    """
    centres = np.fmin(np.fmax(peaks.centres, low), high)
    widths = np.fmax(np.fmin(peaks.widths, high - low), 4 * np.spacing(abs(centres)))
    doublings = np.arange(np.max(np.log2(high - low) - np.log2(widths), initial=0), dtype=int)
    near = np.multiply.outer([1.5, 3, 4.5, 6, 8], widths)
    far = np.ldexp(12 * widths, doublings.reshape(-1, *[1] * widths.ndim))
    distances = np.concatenate([near, far])
    edges = np.concatenate([[low, high], centres, *(centres - distances), *(centres + distances)])
    edges = np.sort(np.clip(edges, low, high), axis=0)
    edges[1:] = np.where(edges[1:] > edges[:-1], edges[1:], high)
    return np.sort(edges, axis=0)[: (edges < high).sum(0).max(initial=1) + 1]


class _Panels:
    """A log-density at the nodes of panels that cover its range, in no order."""

    def __init__(self, function: LogDensity, edges: Array, points_at_once: int) -> None:
        self._function = function
        self._step = max(points_at_once // (NODES * math.prod(edges.shape[1:]) or 1), 1)
        self.left, self.right = edges[:-1].copy(), edges[1:].copy()
        self.values = self._evaluate(self.left, self.right)

    def _evaluate(self, left: Array, right: Array) -> Array:
        parts = (slice(first, first + self._step) for first in range(0, len(left), self._step))
        values = np.concatenate([self._function(_nodes(left[at], right[at])) for at in parts], 1)
        return np.where(right > left, values, -1e300)

    def _halve(self, which: Array) -> None:
        start, end = (np.take_along_axis(a, which, 0) for a in (self.left, self.right))
        middle = start + (end - start) / 2
        halves = self._evaluate(np.concatenate([start, middle]), np.concatenate([middle, end]))
        np.put_along_axis(self.right, which, middle, 0)
        np.put_along_axis(self.values, which[None], halves[:, : len(which)], 1)
        self.left = np.concatenate([self.left, middle])
        self.right = np.concatenate([self.right, end])
        self.values = np.concatenate([self.values, halves[:, len(which) :]], 1)

    def normalise(self) -> Array:
        """Halves the worst panels until the integral is known, divides by it, and gives its log.

        The aim is 1e-11. Noise in the function may bar that, so after 100 halvings 1e-6 will do.
        """
        first_count = len(self.left)
        while (halvings := len(self.left) - first_count) < 1200:
            top, widths = self.values.max((0, 1)), self.right - self.left
            log_masses = self.values - top + np.log(widths)
            masses = np.exp(log_masses - (log_unit := log_masses.max((0, 1))))
            series = _coefficients(masses)
            total = series[0].sum(0)
            # No halving mends the rounding of the nodes, or that of a large log-density.
            spacings = np.fmin(EPSILON * np.maximum(-self.left, self.right) / widths, 1)
            rounding = spacings * masses.max(0) / total
            errors = np.maximum(abs(series[-2:]).sum(0) / total - 4 * rounding, 0)
            tolerance = (1e-11 if halvings < 100 else 1e-6) + 1e-14 * abs(top)
            if np.all(errors.sum(0) <= tolerance):
                # The logarithm of the integral must outlast the rounding.
                if np.any((rounding.sum(0) > 0.01 + 1e-9 * abs(top)) | (top <= -1e300)):
                    break
                log_total = log_unit + np.log(total)
                self.values = self.values - top - log_total
                return np.asarray(top + log_total)
            too_rough = (errors > tolerance / len(errors)).sum(0).max(initial=1)
            self._halve(np.argsort(-errors, axis=0)[:too_rough])
        raise ValueError(
            "the posterior is too sharp, or too far out, to integrate in double precision; centre"
            " and scale the data, or choose a prior that does not pile up at an end of its range"
        )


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
        peaks: Peaks | None = None,
    ) -> tuple[Self, Array]:
        """The distribution ∝ exp(function) on [low, high], and the log of that integral.

        The function gets at least a panel's nodes at once, and more up to `points_at_once`.
        `peaks` are needed unless `find_peak` can find all that matter. It raises ValueError if the
        integral does not converge.
        """

        def log_density(x: Array) -> Array:
            values = function(x)
            return np.where(values < np.inf, np.maximum(values, -1e300), -1e300)

        low, high = (np.broadcast_to(end, batch) * 1.0 for end in (low, high))
        edges = _first_edges(peaks or find_peak(log_density, low, high), low, high)
        panels = _Panels(log_density, edges, points_at_once)
        log_total = panels.normalise()
        order = np.lexsort((panels.right, panels.left), axis=0)
        edges = np.concatenate([np.take_along_axis(panels.left, order, 0), edges[-1:]])
        return cls(edges, np.take_along_axis(panels.values, order[None], 1), is_log), log_total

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

    @quiet
    def _expect(self, values: Array) -> Array:
        masses = np.exp(self._log_density + np.log(np.diff(self._edges, axis=0)))
        terms = np.where(masses > 0, values * masses, 0)  # far out, the values may overflow
        return np.tensordot(_rule()[1] / 2, terms.sum(1), 1)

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
