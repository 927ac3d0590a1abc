"""The recording as the source priors see it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from conjugant._typing import Array
from conjugant.separation.instantaneous.equaliser import Equaliser, Equalisers

EXCERPT, PIECES = 16384, 8  # a long recording is represented by so many rows, in so many pieces


@dataclass(frozen=True, eq=False)
class View:
    """Through an equaliser, or as it is. Either way the mixing matrix is the same."""

    recorded: Array
    equaliser: Equaliser | None = None

    @cached_property
    def z(self) -> Array:
        return self.equaliser.apply(self.recorded) if self.equaliser else self.recorded

    @cached_property
    def covariance(self) -> Array:
        """Of the recording as it is."""
        return np.asarray(self.recorded.T @ self.recorded / len(self.recorded))


class Views(NamedTuple):
    """Those that the priors in time may try, and the one for spectral priors."""

    in_time: list[View]  # the first is the one that is likeliest to be white
    spectral: View

    @classmethod
    def of(cls, z: Array, equalisers: Equalisers | None) -> Views:
        plain = View(z)
        if equalisers is None:
            return cls([plain], plain)
        symmetric, causal, compact = (View(z, each) for each in equalisers)
        return cls([symmetric, causal, plain], compact)


def excerpt_of(z: Array) -> Array:
    """Some pieces of a long recording, unless a source is mostly outside them."""
    if len(z) <= EXCERPT:
        return z
    starts = np.linspace(0, len(z) - EXCERPT // PIECES, PIECES).astype(int)
    pieces = z[(starts[:, None] + np.arange(EXCERPT // PIECES)).ravel()]
    shares = np.linalg.eigvals(np.linalg.solve(z.T @ z / len(z), np.atleast_2d(np.cov(pieces.T))))
    return pieces if shares.real.min() > 0.25 else z
