"""What can be assumed of the sources."""

from __future__ import annotations

from typing import Any

import numpy as np

from conjugant._arguments import finite, whole_number
from conjugant._core import Factor, MixtureFamily, SourceFamily, SparseFamily
from conjugant._typing import Array, ArrayLike, Positions
from conjugant.covariance import MatrixLike
from conjugant.distributions.base import Parameter, Parametrised
from conjugant.distributions.wishart import InverseWishart
from conjugant.engine.beliefs import InverseWishartCov, KnownCov
from conjugant.inference.arguments import read_cov

LARGEST_TILE = 4096


def _runs(positions: Positions, size: int) -> Positions:
    """Consecutive positions in rows of `size`, of which the last is filled up with -1."""
    return np.append(positions, np.full(-len(positions) % size, -1)).reshape(-1, size)


class TiledSources(Parametrised):
    """A prior under which tiles of transform coefficients have their own normal distributions."""

    __slots__ = ()

    def core_family(self) -> SourceFamily:
        """The core's side of this prior, with its hyperpriors."""
        raise NotImplementedError

    def rescaled(self, hyper: Array, factors: Array) -> Array:
        """The hyperparameters, a row for each source, of the sources times these factors."""
        raise NotImplementedError

    @property
    def is_spectral(self) -> bool:
        return False

    @property
    def sees_floor(self) -> bool:
        """Whether it tells a quiet stretch or band from a single value that is near 0."""
        return False

    @property
    def fewest_rows(self) -> int:
        """For it to be a candidate: 16 tiles, and 4 frames."""
        return 16

    def layout(self, n: int) -> tuple[int, Positions]:
        """The core's frame length, and the positions of each tile's coefficients."""
        return 0, np.arange(n)[:, None]


class SparseSources(TiledSources):
    """Each source has its own variance in each tile of an orthonormal basis.

    The variances are InverseGamma(α, β), with α and β learnt for each source. The defaults suit
    audio.

    Parameters
    ----------
    basis : {"mdct", "dct", "time"}
        "mdct" for spectra that change (speech), "dct" for steady ones, and "time" (or None) for
        spikes and bursts.
    tile : int or (int, int), optional
        The number of neighbouring coefficients that share a variance. For "mdct" it is (frames,
        frequencies), by default (2, 2); otherwise it is 4 by default.
    frame : int
        The length of an "mdct" frame, which must be even.
    """

    __slots__ = ()
    basis = Parameter()
    tile = Parameter()
    frame = Parameter()

    def __init__(
        self,
        basis: str | None = "mdct",
        tile: int | tuple[int, int] | None = None,
        frame: int | None = None,
    ) -> None:
        basis = "time" if basis in (None, "none") else basis
        if basis not in ("mdct", "dct", "time"):
            raise ValueError(f'basis must be "mdct", "dct" or "time", but is {basis!r}')
        is_mdct = basis == "mdct"
        given: Any = (2 if is_mdct else 4) if tile is None else tile
        sides = tuple(
            whole_number(side, "tile", 1)
            for side in (given if np.iterable(given) else [given] * (1 + is_mdct))
        )
        if len(sides) != 1 + is_mdct or np.prod(sides) > LARGEST_TILE:
            need = "(frames, frequencies)" if is_mdct else "one number"
            raise ValueError(
                f"tile must be {need}, with at most {LARGEST_TILE} coefficients, but is {tile}"
            )
        if frame is not None and (not is_mdct or whole_number(frame, "frame", 2) % 2):
            raise ValueError(f'frame must be even, and is only for "mdct"; it is {frame}')
        self._parameters = {
            "basis": basis,
            "tile": sides if is_mdct else sides[0],
            "frame": (frame or 256) if is_mdct else None,
        }

    def core_family(self) -> SparseFamily:
        """β is Gamma(0.1, rate 0.1), and log α is N(0, 1.5²). Below α = 0.15 variances overflow."""
        return SparseFamily(rate_shape=0.1, rate_rate=0.1, log_shape_sd=1.5, least_shape=0.15)

    def rescaled(self, hyper: Array, factors: Array) -> Array:
        return np.asarray(hyper * factors[:, None] ** np.array([0, 2]))

    @property
    def is_spectral(self) -> bool:
        return bool(self.basis != "time")

    @property
    def sees_floor(self) -> bool:
        return self.is_spectral or self.tile > 1

    @property
    def fewest_rows(self) -> int:
        return max(16 * int(np.prod(self.tile)), 4 * int(self.frame or 0))

    def layout(self, n: int) -> tuple[int, Positions]:
        if self.basis != "mdct":
            return 2 * n * (self.basis == "dct"), _runs(np.arange(n), self.tile)
        frame, (frames, bins) = self.frame, self.tile
        # Whole tiles cover the full frames. What is left at the edges goes into runs.
        count = max(n - frame // 2, 0) // frame // frames * frames
        covered = (np.arange(count) * frame)[:, None] + np.arange(min(frame, n) // bins * bins)
        whole = (
            covered.reshape(count // frames, frames, covered.shape[1] // bins, bins)
            .swapaxes(1, 2)
            .reshape(-1, frames * bins)
        )
        is_left = np.ones(n, dtype=bool)
        is_left[whole] = False
        return frame, np.concatenate([whole, _runs(np.flatnonzero(is_left), frames * bins)])


class MixtureSources(TiledSources):
    """The samples of each source are independent draws from its own mixture of normals.

    It suits flat, bimodal and skewed sources.
    """

    __slots__ = ()
    components = Parameter()

    def __init__(self, components: int = 4) -> None:
        if whole_number(components, "components", 2) > 64:
            raise ValueError(f"components must be at most 64, but is {components}")
        self._parameters = {"components": int(components)}

    def core_family(self) -> MixtureFamily:
        """Weights are Dirichlet(1), means N(0, 4) and variances InverseGamma(1, 0.01)."""
        return MixtureFamily(
            components=self.components, concentration=1.0, mean_variance=4.0, shape=1.0, scale=0.01
        )

    def rescaled(self, hyper: Array, factors: Array) -> Array:
        return np.asarray(hyper * factors[:, None] ** np.repeat([0, 1, 2], self.components))


class GaussianSources(Parametrised):
    """Rowe's model: the sources at time i are N(mean[i], cov), and may be correlated.

    They are identified only by informative priors, on their means or on the mixing matrix.

    Parameters
    ----------
    mean : array_like, (n, n_sources) or (n_sources,), optional
        Reference signals. By default 0.
    cov : matrix or InverseWishart, optional
        By default the identity, or a weak prior where `mean` or the mixing matrix sets a scale.
    """

    __slots__ = ("_belief",)
    mean = Parameter()
    cov = Parameter()

    def __init__(
        self, mean: ArrayLike | None = None, cov: MatrixLike | InverseWishart | None = None
    ) -> None:
        means: Array | None = None if mean is None else finite(mean, "mean", 1)
        if means is not None and means.ndim > 2:
            raise ValueError(
                f"mean must have shape (n, n_sources) or (n_sources,), but has {means.shape}"
            )
        kept, self._belief, _, _ = read_cov(cov, "cov")
        self._parameters = {"mean": means, "cov": kept}

    @property
    def belief(self) -> Factor | InverseWishart | None:
        """`cov` as the sampler reads it."""
        if isinstance(self._belief, InverseWishartCov):
            return self._belief.distribution()
        return self._belief.factor if isinstance(self._belief, KnownCov) else None


SourcePrior = TiledSources | GaussianSources
