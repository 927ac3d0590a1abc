"""A recording, checked and standardised."""

from __future__ import annotations

import numpy as np

from conjugant import _core, frames
from conjugant._arguments import as_real, require_finite_table
from conjugant._typing import Array, ArrayLike, Mask
from conjugant.models import moments as mo
from conjugant.models.rows import Rows

MOST_SENSORS = 512
SHORTEST_SILENCE = 32
RANK_TOLERANCE = 1e-6  # float32 and 24-bit audio leave less than this of a dependent channel


def checked(X: ArrayLike, sensors: int | None = None) -> Array:
    x = as_real(X, "X")
    if x.ndim != 2:
        raise ValueError(f"X must have shape (n, sensors), but has {x.shape}")
    n, p = x.shape
    if (p != sensors) if sensors else (p > n or p > MOST_SENSORS):
        limit = (
            f"the fit has {sensors}" if sensors else f"there can be at most {min(n, MOST_SENSORS)}"
        )
        hint = "; rows are times, so try X.T" if (n == sensors if sensors else n < p) else ""
        raise ValueError(f"X of shape {x.shape} has {p} sensors, but {limit}{hint}")
    return require_finite_table("X", x)


def is_audible(z: Array) -> Mask:
    """False in digital silence: long runs of equal rows near 0, in standardised data.

    No microphone was live there, so such rows would wrongly say that there is no noise.
    """
    repeats = np.flatnonzero(z[1:, 0] == z[:-1, 0])
    repeats = repeats[(z[repeats] == z[repeats + 1]).all(1) & (abs(z[repeats]) < 0.25).all(1)]
    audible = np.ones(len(z), dtype=bool)
    edges = np.flatnonzero(np.diff(repeats, prepend=-2, append=len(z) + 1) != 1)
    for run in np.flatnonzero(np.diff(edges) + 1 >= SHORTEST_SILENCE):
        audible[repeats[edges[run]] : repeats[edges[run + 1] - 1] + 2] = False
    return audible


def _standardised(x: Array) -> tuple[Array, Array, Array]:
    """(x - centre) / scale, column-major, with the centre and the scale."""
    z = np.array(x, order="F")
    low, high = z.min(0), z.max(0)
    if (constant := np.flatnonzero(low == high)).size:
        raise ValueError(f"channel {constant[0]} of X is constant, so it records nothing; drop it")
    middle, half_range = low / 2 + high / 2, high / 2 - low / 2  # so that no square overflows
    z -= middle
    z /= half_range
    z -= (mean := z.mean(0))
    z /= (sd := np.sqrt(np.einsum("ij,ij->j", z, z) / len(z)))
    return z, middle + half_range * mean, half_range * sd


class Recording:
    """X[audible] = centre + (z @ expansion') · scale.

    z keeps only the linearly independent channels, and `expansion` gives back the others.
    """

    def __init__(self, X: ArrayLike, skips_silence: bool, is_isotropic: bool) -> None:
        self.names = frames.names_of(X)
        x = checked(frames.matched(X, None, "X"))
        if len(x) < (fewest := x.shape[1] + 4) or x.size == 0:
            raise ValueError(
                f"X of shape {x.shape} is too short: it needs a channel,"
                " and 4 more rows than channels"
            )
        z, self.centre, self.scale = _standardised(x)
        self.audible = is_audible(z) if skips_silence else np.ones(len(x), dtype=bool)
        if self.audible.sum() < fewest:
            raise ValueError(
                f"X has only {self.audible.sum()} rows outside digital silence, which is too short"
            )
        if not self.audible.all():
            z, self.centre, self.scale = _standardised(x[self.audible])
        root = mo.lower(mo.absorb(Rows.of_responses(z), constant=0.0))[1:, 1:] / np.sqrt(len(z))
        self.kept = np.arange(len(root))
        while (
            dependent := np.flatnonzero(
                _core.lower_root(root[self.kept]).diagonal() < RANK_TOLERANCE
            )
        ).size:
            self.kept = np.delete(self.kept, dependent[0])
        self.expansion = np.eye(len(root))
        if len(self.kept) < len(root):
            self.expansion, z = np.linalg.lstsq(root[self.kept].T, root.T)[0].T, z[:, self.kept]
        elif is_isotropic:  # equal noise in the user's units needs one scale for all
            shares = self.scale / self.scale.max()
            z, self.scale = z * shares, np.full(len(root), self.scale.max())
        self.z = z

    @property
    def deficiency(self) -> str | None:
        p, rank = self.expansion.shape
        if rank == p:
            return None
        first = np.setdiff1d(np.arange(p), self.kept)[0]
        return f"X has rank {rank}: channel {first} is a linear combination of earlier ones"
