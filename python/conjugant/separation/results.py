"""What source separation gives back."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from conjugant._arguments import as_positions
from conjugant._typing import Array, ArrayLike, Selection, State
from conjugant.data import frames
from conjugant.results.draws import Draws
from conjugant.results.result import Estimate
from conjugant.results.summary import Axes, Summary
from conjugant.separation.outcome import Outcome, Separator
from conjugant.separation.recording import Samples
from conjugant.separation.sources import GaussianSources


def _shared_state(outcome: Outcome) -> State:
    names = ("values", "noise", "scores", "separator", "sources")
    return {name: getattr(outcome, name) for name in names} | {
        "axes": outcome.separator.axes(),
        "notes": tuple(outcome.notes),
    }


class Separated:
    """What the draws and the point estimate both offer."""

    __slots__ = ()
    _separator: Separator
    _sources: Array
    _scores: dict[int, float] | None
    _noise: str

    @property
    def separator(self) -> Separator:
        """The fitted model, as the library holds it."""
        return self._separator

    @property
    def echoes(self) -> bool:
        """Whether the room model was used, and not the instantaneous one."""
        return self._separator.echoes

    @property
    def sources(self) -> Array:
        """The posterior mean of the sources, (n, n_sources).

        With echoes, each is as sensor 0 hears it, in the units of X.
        """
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
        """The prior of the sources, which may have been chosen from the data. None with echoes."""
        return self._separator.source_prior()

    @property
    def noise(self) -> str:
        """The form of the sensor noise: "diagonal", "isotropic", "full", "known" or "none".

        "none" is also what is said of a square mixture whose data show no noise.
        """
        return self._noise

    @property
    def unmixing(self) -> Array:
        """The linear filter (n_sources, sensors): sources ≈ (X - mean) @ unmixing.T, not denoised.

        It undoes the mixing matrix. With too few sensors for that, it is the Wiener filter. The
        room model has none.
        """
        return self._separator.unmixing()

    def _read(self, X: ArrayLike, reference: ArrayLike | None) -> Samples:
        if reference is not None and not isinstance(self.source_prior, GaussianSources):
            raise TypeError("reference is only for GaussianSources")
        return Samples.of(X, self._separator.sensors)

    def transform(self, X_new: ArrayLike, *, reference: ArrayLike | None = None) -> Array:
        """The posterior mean of the sources in a new recording, given the fitted parameters.

        `reference` holds its own prior means, for `GaussianSources` whose means vary in time.
        """
        return self._separator.sources_of(self._read(X_new, reference), reference)

    def remove_sources(
        self, X: ArrayLike, indices: Selection, *, reference: ArrayLike | None = None
    ) -> Any:
        """X less the contribution of these sources, as for artefacts. A frame gives a frame."""
        chosen = as_positions(indices, self.n_sources, "indices")
        x = self._separator.without(samples := self._read(X, reference), chosen, reference)
        names = frames.is_frame(X) and (samples.names or frames.names_of(X))
        return frames.with_columns(X, names, x) if names else x


class SeparationDraws(Separated, Draws):
    """Draws of the parameters, with the posterior mean and sd of the sources.

    The parameters are "mixing", "mean" and "noise_cov", or with echoes "level" and "noise_level".

    `modes` groups the chains' numbers by the mode that they found. The sources are from the first
    group alone. Gaussian sources add "source_cov" and "total_cov", which is that of a row of X.
    """

    __slots__ = (
        "_modes",
        "_noise",
        "_scores",
        "_separator",
        "_sources",
        "_sources_sd",
        "_widening",
    )
    _sources_sd: Array
    _modes: list[list[int]]
    _widening: float

    @classmethod
    def of_outcome(cls, outcome: Outcome) -> Self:
        own = {
            name: getattr(outcome, name) for name in ("modes", "problems", "sources_sd", "widening")
        }
        return cls.of_run(**_shared_state(outcome), **own)

    @property
    def sources_sd(self) -> Array:
        """The posterior standard deviation of each entry of `sources`."""
        return np.broadcast_to(self._sources_sd, self._sources.shape)

    @property
    def widening(self) -> float:
        """The factor by which the intervals of "mixing" were widened, to reach its measured error.

        It is a geometric mean over the entries, and 1 where the draws are the chains' own.
        """
        return self._widening

    @property
    def modes(self) -> list[list[int]]:
        return [list(mode) for mode in self._modes]

    def summary(self, prob: float = 0.95) -> Summary:
        """As `Draws.summary`, of the chains in the first mode."""
        values = {name: draws[self._modes[0]] for name, draws in self.items()}
        return Draws.summary(self._from_state(self._state() | {"values": values}), prob)

    def _state(self) -> State:
        return super()._state() | {
            slot[1:]: getattr(self, slot) for slot in SeparationDraws.__slots__
        }


class SeparationEstimate(Separated, Estimate):
    """A point estimate of the parameters and the sources. `method` says which it is.

    The parameters are "mixing", "mean" and "noise_cov", or with echoes "level", "noise_level" and
    "delay".
    """

    __slots__ = ("_noise", "_notes", "_scores", "_separator", "_sources")
    _notes: tuple[str, ...]

    def __init__(
        self, values: dict[str, Array], axes: Axes, method: str, trace: None = None, **further: Any
    ) -> None:
        super().__init__(values, axes, method)
        for name, value in further.items():
            setattr(self, f"_{name}", value)

    @classmethod
    def of_outcome(cls, outcome: Outcome) -> Self:
        return cls(method=outcome.method, **_shared_state(outcome))

    @property
    def notes(self) -> tuple[str, ...]:
        """What was chosen from the data."""
        return self._notes

    def _state(self) -> State:
        return super()._state() | {
            slot[1:]: getattr(self, slot) for slot in SeparationEstimate.__slots__
        }
