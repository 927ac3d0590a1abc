"""Finds a reference that all the channels were measured against, as in EEG.

Then X = x - (w'x) 1 for electrodes x, and the noise of the reference w'x is in every channel. The
sources are still mixed linearly, but the noise has the covariance R diag(ψ) R'. Here ψ holds the
electrodes' variances, and the routes R are the channels' rows of I - 1w'.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from conjugant import _core
from conjugant._typing import Array
from conjugant.separation.instantaneous.factors import (
    PARAMETERS_OF_A_SOURCE,
    FactorAnalysis,
    Factors,
    Solution,
    autocorrelations,
    non_normality,
)
from conjugant.separation.recording import Sensors

VAGUE = 1e3  # the variance that stands for an unknown one, in units of the largest channel's
WIDEST_RATIO = 1e4  # channels whose sizes differ by more are not in one unit
OUTSIDE = (np.inf, 1, 2, 3, 4, 6, 10)  # how many of the reference's electrodes X may lack
DISTINCT = 2  # of those; the rest are so like the second that they only refine it
NOTE = "The channels share the noise of a common reference, which is not counted as a source."


class ReferencedAnalysis(FactorAnalysis):
    """Of p channels from p + 1 electrodes. `is_evident` if their rank shows the reference."""

    def __init__(self, plain: FactorAnalysis, routes: Array, is_evident: bool) -> None:
        self.z, self.is_filtered, self.covariance = plain.z, plain.is_filtered, plain.covariance
        self.routes: Array = routes
        self.is_evident = is_evident

    def freedom(self, m: int) -> int:
        return super().freedom(m) - 1

    def can_test(self, m: int) -> bool:
        """Whether a good fit of m sources would speak for this reference."""
        return m < len(self.covariance) and (self.is_evident or self.freedom(m) > 0)

    @cached_property
    def _electrodes(self) -> Array:
        """Their covariance. What they have in common is unknown, and so is one more factor."""
        back = np.linalg.pinv(self.routes)
        return np.asarray(back @ self.covariance @ back.T + VAGUE)

    def _starts(self, m: int) -> list[Array]:
        unshared = 1 / np.linalg.pinv(self._electrodes, hermitian=True).diagonal()
        equal = np.full(len(unshared), unshared.min())
        return [equal, unshared] if self._is_open(m) else [unshared]

    def _solve(self, m: int, start: Array) -> Solution:
        found = _core.fit_factors(self._electrodes, m + 1, start)
        # The other filters are blind to the common factor, and so are filters of the channels.
        filters = found.filters[1:] @ np.linalg.pinv(self.routes)
        return Solution(filters, found.noise, found.misfit)

    def _doubt_of_reference(self, factors: Factors) -> float:
        """A χ² against the last electrode's part being noise, and not a source that all hear alike.

        It should be normal, and have the colour of the other noise.
        """
        if self.is_evident:
            return 0.0
        turn = np.linalg.svd(factors.spare @ self.routes[:, -1:])[0].T[:4]
        series = turn @ factors.spare @ self.z.T  # the first alone holds that electrode
        rho = autocorrelations(series)
        gap = np.square(rho[0, 1] - rho[1:, 1]).min() / 2 / factors.dependence
        return float(non_normality(series[:1], rho[:1])[0] + len(self.z) * gap)

    def misfit(self, factors: Factors) -> float:
        doubt = self._doubt_of_reference(factors) - PARAMETERS_OF_A_SOURCE * np.log(len(self.z))
        return super().misfit(factors) + max(doubt, 0)


def _evident_weights(sensors: Sensors) -> Array | None:
    """The w ≥ 0 with w'X = 0, if just one channel depends on the others."""
    if len(sensors.scale) != len(sensors.kept) + 1:
        return None
    weights = np.linalg.svd(sensors.expansion)[0][:, -1] * (sensors.scale.min() / sensors.scale)
    weights *= np.sign(weights.sum())
    return weights / weights.sum() if weights.min() > -0.05 * weights.max() else None


def _candidates(plain: FactorAnalysis, sensors: Sensors) -> Iterator[ReferencedAnalysis]:
    """The reference that the rank shows; else one outside X, or an average with some outside X.

    What is outside acts as one electrode.
    """
    p, sizes = len(sensors.kept), sensors.scale[sensors.kept, None] / sensors.scale.max()
    if sizes.min() * WIDEST_RATIO < 1:
        return
    electrodes, evident = np.eye(p + 1), _evident_weights(sensors)
    if evident is not None:
        yield ReferencedAnalysis(plain, (electrodes[sensors.kept] - evident) / sizes, True)
        return
    for outside in OUTSIDE:
        each = 1 / (p + outside)
        weights = np.r_[np.full(p, each), 1 - p * each]
        yield ReferencedAnalysis(plain, (electrodes[:p] - weights) / sizes, False)


def fit(plain: FactorAnalysis, sensors: Sensors, m: int) -> Factors:
    """Of m sources: with a reference if they do not fit without, and it mends most of that."""
    best, chance = plain.fit(m), 2 * np.log(len(plain.z))
    if best.deviance > max(plain.freedom(m), 0) + chance:
        bar = plain.misfit(best) - max(best.deviance / 2, chance)
        for tried, analysis in enumerate(_candidates(plain, sensors)):
            if tried == DISTINCT and best.routes is None:
                break
            if analysis.can_test(m) and (misfit := analysis.misfit(found := analysis.fit(m))) < bar:
                best, bar = found, misfit
    return best


def count(plain: FactorAnalysis, sensors: Sensors) -> tuple[Factors, dict[int, float]]:
    """As `FactorAnalysis.count`: with a reference if that gives a higher score to fewer sources."""
    best, scores = plain.count()
    without = len(best.filters)
    for tried, analysis in enumerate(_candidates(plain, sensors)):
        if tried == DISTINCT and best.routes is None:
            break
        most, bar = max(filter(analysis.can_test, range(without)), default=0), max(scores.values())
        # Fewer sources fit no better than the most, so one fit clears a recording without any.
        if most and analysis.fit(most).deviance + analysis.penalty(1) < -2 * bar:
            found, its_scores = analysis.count(most)
            if max(its_scores.values()) > bar:
                best, scores = found, its_scores
    return best, scores
