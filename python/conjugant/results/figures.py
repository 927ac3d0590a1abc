"""The columns that a summary shows of an exact marginal."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

from conjugant._typing import Array, Foreign, Shape
from conjugant.distributions.wishart import InverseWishart
from conjugant.results.summary import Figure, interval_headings


def figures_of(d: Foreign, prob: float, matrix: Shape) -> dict[str, Figure]:
    """By heading. A normal over the entries of a matrix is shown as that matrix."""
    shape = d.batch_shape + (matrix if matrix and len(d.event_shape) == 1 else d.event_shape)
    figures: dict[str, Figure] = {"mean": d.mean().reshape(shape), "sd": d.std().reshape(shape)}
    low, high = interval_headings(prob)
    if isinstance(d, InverseWishart):  # whose intervals take a quadrature, so they wait
        bounds: Callable[[], tuple[Array, Array]] = cache(lambda: d.interval(prob))
        return figures | {low: lambda: bounds()[0], high: lambda: bounds()[1]}
    return figures | {
        key: end.reshape(shape) for key, end in zip((low, high), d.interval(prob), strict=True)
    }
