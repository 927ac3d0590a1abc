"""What source separation gives back."""

from __future__ import annotations

from typing import Any

import numpy as np

from conjugant import _factors, frames
from conjugant._arguments import as_positions
from conjugant._storage import Stored
from conjugant._typing import Array, ArrayLike, Selection
from conjugant.results.diagnostics import warn
from conjugant.results.draws import Draws
from conjugant.results.result import Estimate
from conjugant.results.schedule import Schedule
from conjugant.results.summary import Axes, Summary
from conjugant.separation import tiled
from conjugant.separation.beliefs import KNOWN, LoadingPrior, NoisePrior
from conjugant.separation.gaussian import reference_signals
from conjugant.separation.recording import checked, is_audible
from conjugant.separation.selection import Problem
from conjugant.separation.sources import GaussianSources

BLOCK_ROWS = 1024


class Separator(Stored):
    """A fitted model that finds the sources in any recording from the same sensors.

    It works in standardised units: z = ((X - centre) / scale)[:, kept], and sources = s · units.
    """

    __slots__ = (
        "centre",
        "details",
        "expansion",
        "kept",
        "loadings",
        "names",
        "noise",
        "prior",
        "scale",
        "units",
    )
    centre: Array
    scale: Array
    kept: Array
    names: frames.Names  # of the sensors
    expansion: Array
    units: Array
    loadings: Array  # (μ, Λ)
    noise: Array  # zeros if there is none
    prior: Any
    # For Gaussian sources: the mean and a root of the covariance of the map from (1, s₀, z) to each
    # source, and its conditional variance. For the others: their hyperparameters.
    details: tuple[Array, ...]

    def __init__(self, **state: Any) -> None:
        for name in self.__slots__:
            setattr(self, name, state[name])

    def _state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}

    def axes(self) -> Axes:
        sensor, source = ("sensor", self.names), ("source", None)
        square = sensor, ("other_sensor", self.names)
        return {
            "mixing": (sensor, source),
            "mean": (sensor,),
            "noise_cov": square,
            "total_cov": square,
            "source_cov": (source, ("other_source", None)),
        }

    def read(self, X: ArrayLike) -> Array:
        return checked(frames.matched(X, self.names, "X"), len(self.scale))

    def standardise(self, X: ArrayLike) -> Array:
        return np.asarray(((self.read(X) - self.centre) / self.scale)[:, self.kept])

    def in_users_units(self, loadings: Array, noise: Array) -> dict[str, Array]:
        if len(self.kept) < len(self.scale):
            loadings, noise = self.expansion @ loadings, self.expansion @ noise @ self.expansion.T
        scale = self.scale[:, None]
        with np.errstate(over="ignore"):
            noise = noise * scale
            noise *= scale.T
            return {
                "mixing": loadings[..., 1:] * (scale / self.units),
                "mean": self.centre + loadings[..., 0] * self.scale,
                "noise_cov": noise,
            }

    def linear_filter(self) -> Array:
        """From z less μ to s."""
        mixing = self.loadings[:, 1:]
        if mixing.shape[0] < mixing.shape[1]:
            return np.asarray(np.linalg.solve(mixing @ mixing.T + self.noise, mixing).T)
        whitener = (
            np.linalg.inv(np.linalg.cholesky(self.noise))
            if self.noise.any()
            else np.eye(len(mixing))
        )
        return np.asarray(np.linalg.pinv(whitener @ mixing) @ whitener)

    def gaussian_sources(self, z: Array, expected: Array) -> tuple[Array, Array]:
        """Their posterior means and standard deviations."""
        maps, roots, variances = self.details
        means, spreads = np.empty((2, len(z), len(self.units)))
        for first in range(0, len(z), BLOCK_ROWS):  # that stay in the cache
            rows = slice(first, first + BLOCK_ROWS)
            given = np.vstack([np.ones(len(z[rows])), (expected[rows] / self.units).T, z[rows].T])
            means[rows] = (maps @ given).T
            spreads[rows] = _factors.squared_norm((roots.mT @ given).mT, 1).T
        return means * self.units, np.sqrt(spreads + variances) * self.units

    def sources_of(self, X: ArrayLike, reference: ArrayLike | None) -> Array:
        z, m = self.standardise(X), len(self.units)
        if isinstance(self.prior, GaussianSources):
            return self.gaussian_sources(
                z,
                reference_signals(
                    self.prior if reference is None else GaussianSources(reference), len(z), m
                ),
            )[0]
        if reference is not None:
            raise TypeError("reference is only for GaussianSources")
        sources, audible = np.zeros((len(z), m)), is_audible(z)
        z = z[audible]
        if not self.noise.any() or len(z) == 0:
            sources[audible] = (z - self.loadings[:, 0]) @ self.linear_filter().T
        else:  # a short chain over the sources alone, with a fixed seed
            loadings = LoadingPrior(
                self.loadings, np.eye(m + 1), mean_is_known=True, mixing_is_known=True
            )
            problem = Problem.of(
                z, self.prior, loadings, NoisePrior(KNOWN, np.zeros(len(z[0])), self.noise)
            )
            problem = problem._replace(learns_sources=False, finds_spread=False, aligns=False)
            start = tiled.Start(self.loadings, self.noise, self.details[0])
            sources[audible] = tiled.run(problem, [start], Schedule(100, 1, 30, 1, None, 0))[
                0
            ].sources
        return np.asarray(sources * self.units)


class Separated:
    """What the draws and the point estimate both offer."""

    __slots__ = ()
    _separator: Separator
    _sources: Array
    _scores: dict[int, float] | None
    _noise: str

    @property
    def sources(self) -> Array:
        """The posterior mean of the sources, (n, n_sources)."""
        return np.broadcast_to(self._sources, self._sources.shape)

    @property
    def n_sources(self) -> int:
        return int(self._sources.shape[1])

    @property
    def n_sources_scores(self) -> dict[int, float] | None:
        """The score of each number of sources, if that was left out. The highest was taken."""
        return self._scores

    @property
    def source_prior(self) -> Any:
        """The prior of the sources, which may have been chosen from the data."""
        return self._separator.prior

    @property
    def noise(self) -> str:
        """The form of the sensor noise: "diagonal", "isotropic", "full", "known" or "none"."""
        return self._noise

    @property
    def unmixing(self) -> Array:
        """The linear filter (n_sources, sensors): sources ≈ (X - mean) @ unmixing.T, not denoised.

        It undoes the mixing matrix. With too few sensors for that, it is the Wiener filter.
        """
        separator = self._separator
        matrix = np.zeros((self.n_sources, len(separator.scale)))
        matrix[:, separator.kept] = separator.linear_filter()
        return np.asarray(separator.units[:, None] * matrix / separator.scale)

    def transform(self, X_new: ArrayLike, *, reference: ArrayLike | None = None) -> Array:
        """The posterior mean of the sources in a new recording, given the fitted parameters.

        `reference` holds its own prior means, for `GaussianSources` whose means vary in time.
        """
        return self._separator.sources_of(X_new, reference)

    def remove_sources(
        self, X: ArrayLike, indices: Selection, *, reference: ArrayLike | None = None
    ) -> Any:
        """X less the contribution of these sources, as for artefacts. A frame gives a frame."""
        separator, chosen = self._separator, as_positions(indices, self.n_sources, "indices")
        mixing = separator.in_users_units(separator.loadings, separator.noise)["mixing"]
        x = separator.read(X)
        x = x - self.transform(x, reference=reference)[:, chosen] @ mixing[:, chosen].T
        names = frames.is_frame(X) and (separator.names or frames.names_of(X))
        return frames.with_columns(X, names, x) if names else x


class SeparationDraws(Separated, Draws):
    """Draws of "mixing", "mean" and "noise_cov", with the posterior mean and sd of the sources.

    `modes` groups the chains' numbers by the mode that they found. The sources are from the first
    group alone. Gaussian sources add "source_cov" and "total_cov", which is that of a row of X.
    """

    __slots__ = ("_modes", "_noise", "_scores", "_separator", "_sources", "_sources_sd")
    _sources_sd: Array
    _modes: list[list[int]]

    @property
    def sources_sd(self) -> Array:
        return np.broadcast_to(self._sources_sd, self._sources.shape)

    @property
    def modes(self) -> list[list[int]]:
        return [list(mode) for mode in self._modes]

    def summary(self, prob: float = 0.95) -> Summary:
        """As `Draws.summary`, of the chains in the first mode."""
        values = {name: draws[self._modes[0]] for name, draws in self.items()}
        return Draws.summary(self._from_state(self._state() | {"values": values}), prob)

    def _warn(self) -> None:
        if len(self.problems) == 1 and self.problems[0].startswith("noise_cov"):
            warn(
                f"The chains agree on the mixing matrix, but not yet on {self.problems[0]}. With"
                " few sensors to spare, the noise is hard to tell from the sources' quietest parts."
                " Run longer (draws=, thin=) if you need its intervals."
            )
        else:
            super()._warn()

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            slot[1:]: getattr(self, slot) for slot in SeparationDraws.__slots__
        }


class SeparationEstimate(Separated, Estimate):
    """A point estimate of "mixing", "mean", "noise_cov" and the sources.

    `method` says which it is.
    """

    __slots__ = ("_noise", "_notes", "_scores", "_separator", "_sources")
    _notes: tuple[str, ...]

    def __init__(
        self, values: dict[str, Array], axes: Axes, method: str, trace: None = None, **further: Any
    ) -> None:
        super().__init__(values, axes, method)
        for name, value in further.items():
            setattr(self, f"_{name}", value)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was chosen from the data."""
        return self._notes

    def _state(self) -> dict[str, Any]:
        return super()._state() | {
            slot[1:]: getattr(self, slot) for slot in SeparationEstimate.__slots__
        }
