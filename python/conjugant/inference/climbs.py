"""The highest of several climbs, since a prior at odds with the data makes two peaks."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from conjugant._typing import Array
from conjugant._warnings import warn

MOST_SWEEPS = 5000
TRACE_LENGTH = 41


class Mode(NamedTuple):
    values: dict[str, Array]  # of the unknown parameters
    trace: Array | None = None  # None where it has a closed form


def heights_of(trace: Array) -> Array:
    """A climb that has not settled ends in NaN, but may already be the highest."""
    return np.asarray(np.nan_to_num(np.fmax(trace[..., -1], trace[..., -2]), nan=-np.inf))


def best_of(values: Mapping[str, Array], trace: Array) -> tuple[dict[str, Array], Array]:
    """From the core's values (starts, 1, *batch, ...) and trace (starts, *batch, steps)."""
    heights = heights_of(trace)
    best = (heights.argmax(0), *np.indices(heights.shape[1:], sparse=True))
    return {name: each[:, 0][best] for name, each in values.items()}, trace[best]


def highest(values: Mapping[str, Array], trace: Array) -> Mode:
    values, trace = best_of(values, trace)
    if np.isnan(trace[..., -1]).any():
        warn(
            f"find_map has not converged in {MOST_SWEEPS} sweeps; the posterior may have no"
            " mode. Use `sample`."
        )
    return Mode(values, trace)
