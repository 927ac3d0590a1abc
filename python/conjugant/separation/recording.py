"""A recording, checked and standardised. Both models start from it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from conjugant import _core
from conjugant._arguments import as_real, require_finite_table
from conjugant._storage import StoredRecord
from conjugant._typing import Array, ArrayLike, Mask, Names, Positions
from conjugant.data import frames
from conjugant.data.rows import Rows
from conjugant.engine.moments import Moments

MOST_SENSORS = 512
SHORTEST_SILENCE = 32
RANK_TOLERANCE = 1e-6  # float32 and 24-bit audio leave less than this of a dependent channel


class Table(Protocol):
    """Rows of real numbers, in memory or in files."""

    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, rows: slice, /) -> Any: ...


@dataclass(frozen=True)
class Samples:
    """The user's rows. They are converted and checked as they are read, so never all at once."""

    table: Table
    names: Names = None  # of the sensors

    @classmethod
    def of(cls, X: ArrayLike, sensors: Sensors | None = None) -> Samples:
        """Of a new recording, or of one that must come from these sensors."""
        X = frames.standard(X, "X")
        names = sensors.names if sensors else frames.names_of(X)
        x = frames.matched(X, sensors.names if sensors else None, "X")
        if type(x) not in (np.ndarray, np.memmap) or x.dtype.kind not in "iuf":
            x = as_real(x, "X")
        if x.ndim != 2:
            raise ValueError(f"X must have shape (n, sensors), but has {x.shape}")
        (n, p), needed = x.shape, len(sensors.scale) if sensors else None
        if (p != needed) if needed else (p > n or p > MOST_SENSORS):
            limit = (
                f"the fit has {needed}"
                if needed
                else f"there can be at most {min(n, MOST_SENSORS)}"
            )
            hint = "; rows are times, so try X.T" if (n == needed if needed else n < p) else ""
            raise ValueError(f"X of shape {x.shape} has {p} sensors, but {limit}{hint}")
        return cls(x, names)

    def __len__(self) -> int:
        return self.table.shape[0]

    @property
    def width(self) -> int:
        """The number of sensors."""
        return self.table.shape[1]

    def read(self, start: int = 0, stop: int | None = None) -> Array:
        """These rows as finite float64."""
        return require_finite_table("X", as_real(self.table[start:stop], "X"), first_row=start)


@dataclass(frozen=True, eq=False, repr=False)
class Sensors(StoredRecord):
    """X = centre + (z @ expansion') · scale, where z has only the channels that are `kept`."""

    names: Names
    centre: Array
    scale: Array
    kept: Positions
    expansion: Array

    def standardise(self, x: Array) -> Array:
        """From rows of X to rows of z, which is column-major."""
        z = np.asfortranarray(x[:, self.kept])
        z -= self.centre[self.kept]
        z /= self.scale[self.kept]
        return z

    def label(self, channel: int) -> str:
        return f"channel {self.names[channel]!r}" if self.names else f"channel {channel}"

    @property
    def unexplained(self) -> Positions:
        """The channels that z says nothing of: the constant ones, and any that were set aside."""
        return np.flatnonzero(~self.expansion.any(1))

    @property
    def deficiency(self) -> str | None:
        """What to say if some channels only repeat others."""
        copies = np.setdiff1d(np.flatnonzero(self.expansion.any(1)), self.kept)
        if not copies.size:
            return None
        rank = len(self.kept)
        return f"X has rank {rank}: channel {copies[0]} is a linear combination of earlier ones"


@dataclass(frozen=True)
class Recording:
    """z holds the standardised `audible` rows of the linearly independent channels."""

    z: Array
    audible: Mask
    sensors: Sensors

    @classmethod
    def of(cls, samples: Samples, skips_silence: bool = True) -> Recording:
        x = samples.read()
        if len(x) < (fewest := x.shape[1] + 4) or x.size == 0:
            raise ValueError(
                f"X of shape {x.shape} is too short: it needs a channel,"
                " and 4 more rows than channels"
            )
        z, centre, scale = _standardised(x)
        if not z.any():
            raise ValueError("every channel of X is constant, so it records nothing")
        audible = is_audible(z) if skips_silence else np.ones(len(x), dtype=bool)
        if audible.sum() < fewest:
            raise ValueError(
                f"X has only {audible.sum()} rows outside digital silence, which is too short"
            )
        if not audible.all():
            z, centre, scale = _standardised(x[audible])
        kept, expansion = _independent_channels(z, _rank_tolerance(x, centre, scale))
        sensors = Sensors(samples.names, centre, scale, kept, expansion)
        return cls(z if len(kept) == z.shape[1] else z[:, kept], audible, sensors)

    def keeping(self, wanted: Mask) -> Recording:
        """With only these of z's channels."""
        if wanted.all():
            return self
        old = self.sensors
        sensors = replace(old, kept=old.kept[wanted], expansion=old.expansion[:, wanted])
        return replace(self, z=self.z[:, wanted], sensors=sensors)

    def on_one_scale(self) -> Recording:
        """With all channels in the units of the largest."""
        scale = self.sensors.scale
        sensors = replace(self.sensors, scale=np.full(len(scale), scale.max()))
        return replace(self, z=self.z * (scale / scale.max()), sensors=sensors)

    def silence_notes(self) -> list[str]:
        silent = int((~self.audible).sum())
        note = f"{silent} rows of digital silence were left out; the sources there are 0."
        return [note] if silent else []


def with_silence(values: Array, audible: Mask) -> Array:
    """Values for the audible rows, with zeros in the others."""
    if audible.all():
        return values
    result = np.zeros((len(audible), *values.shape[1:]))
    result[audible] = values
    return result


def is_audible(z: Array) -> Mask:
    """False in digital silence: long runs of equal rows near 0, in standardised data.

    No microphone was live there, so such rows would wrongly say that there is no noise.
    """
    repeats = np.flatnonzero(z[1:, 0] == z[:-1, 0])
    repeats = repeats[(z[repeats] == z[repeats + 1]).all(1) & (abs(z[repeats]) < 0.25).all(1)]
    return ~in_long_runs(repeats, len(z))


def in_long_runs(repeats: Positions, n: int) -> Mask:
    """Which of n rows lie in a long run of equal ones, given those that equal the next."""
    found = np.zeros(n, dtype=bool)
    edges = np.flatnonzero(np.diff(repeats, prepend=-2, append=n + 1) != 1)
    for run in np.flatnonzero(np.diff(edges) + 1 >= SHORTEST_SILENCE):
        found[repeats[edges[run]] : repeats[edges[run + 1] - 1] + 2] = True
    return found


def _standardised(x: Array) -> tuple[Array, Array, Array]:
    """(x - centre) / scale, column-major, with the centre and the scale. A constant becomes 0."""
    z = np.array(x, order="F")
    low, high = z.min(0), z.max(0)
    varies = low < high
    middle = np.where(varies, low / 2 + high / 2, low)
    half_range = np.where(varies, high / 2 - low / 2, 1)  # so that no square overflows
    z -= middle
    z /= half_range
    z -= (mean := z.mean(0))
    z /= (sd := np.where(varies, np.sqrt(np.einsum("ij,ij->j", z, z) / len(z)), 1))
    return z, middle + half_range * mean, half_range * sd


def _rank_tolerance(x: Array, centre: Array, scale: Array) -> float:
    """What rounding may leave of a dependent channel. In float32 that grows with its offset."""
    some = x[:: len(x) // 64 + 1]
    with np.errstate(over="ignore"):
        if not np.array_equal(some, some.astype(np.float32)) or np.array_equal(some, some.round()):
            return RANK_TOLERANCE
    rounding = np.finfo(np.float32).eps * (abs(centre) / scale)[some.std(0) > 0].max(initial=0)
    return float(np.clip(4 * np.sqrt(x.shape[1]) * rounding, RANK_TOLERANCE, 0.02))


def _independent_channels(z: Array, tolerance: float) -> tuple[Positions, Array]:
    """Those that no earlier ones explain, and the matrix that gives all channels from them."""
    root = Moments.of(Rows.of_responses(z), constant=0.0).lower[1:, 1:] / np.sqrt(len(z))
    kept = np.flatnonzero(root.any(1))
    while (dependent := np.flatnonzero(_core.lower_root(root[kept]).diagonal() < tolerance)).size:
        kept = np.delete(kept, dependent[0])
    if len(kept) == len(root):
        return kept, np.eye(len(root))
    return kept, np.linalg.lstsq(root[kept].T, root.T)[0].T
