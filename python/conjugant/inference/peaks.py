"""The search for a regression's highest mode.

A prior at odds with the data is either overruled, or believed at the price of a larger Σ. Each
conflict can be settled in either way, so there may be many peaks. With one response they lie
between that of the least Σ and that of the greatest.
"""

from __future__ import annotations

import numpy as np

from conjugant._typing import Array
from conjugant.engine.posterior import require_mode
from conjugant.inference.climbs import MOST_SWEEPS, TRACE_LENGTH, Mode, best_of, heights_of, highest
from conjugant.inference.gibbs import RegressionChains
from conjugant.inference.schedule import Schedule

Climbs = tuple[dict[str, Array], Array]  # the values (starts, 1, *batch, ...) and their traces
COMPROMISES = 64
STRIDES, MOST_ROUNDS = np.r_[0, 4.0 ** np.arange(7)], 30
RUNG = 1.5  # the most by which a variance grows from one start to the next


def _with_all(first: Climbs, second: Climbs) -> Climbs:
    values = {name: np.concatenate([each, second[0][name]]) for name, each in first[0].items()}
    return values, np.concatenate([first[1], second[1]])


def _with_best(earlier: Climbs, later: Climbs) -> Climbs:
    """The later climbs, and the best of the earlier."""
    best, trace = best_of(*earlier)
    return _with_all(later, ({name: each[None, None] for name, each in best.items()}, trace[None]))


class RegressionClimbs(RegressionChains):
    def _climbed(self, cov: Array) -> Climbs:
        """From each Σ, with a low and a high ρ if that is unknown."""
        count, axes = 2 if self._rho_prior else 1, [1] * len(self.batch)
        rho = self._rho_at(np.repeat((np.arange(count) + 0.5) / count, len(cov)).reshape(-1, *axes))
        cov = np.concatenate([cov] * count)
        return self._run(cov, rho, Schedule.for_modes(len(cov), MOST_SWEEPS), TRACE_LENGTH)

    def _is_at_odds(self) -> bool:
        """Whether the data's fit is farther from the prior's mean than any draw of it would be."""
        distance, df = (self._pull * self._prior_mean).sum((-2, -1)), self._prior.k * self._prior.p
        return bool(np.any(distance > df + 3 * np.sqrt(2 * df)))

    def _compromises(self) -> Array:
        """Σ for B with each column at the data, at the prior's mean or half way, in fixed mixes."""
        shape = (COMPROMISES, *[1] * len(self.batch), 1, self._prior.p)
        return self._cov_at(np.random.default_rng(0).integers(3, size=shape) / 2 * self._far())

    def find_mode(self) -> Mode:
        require_mode(self._df + self._mode_offset)
        ends = self._starts(2)[1]
        climbs = self._climbed(ends)
        if "cov" not in climbs[0]:
            return highest(*climbs)
        if self._prior.p > 1 and self._is_at_odds():
            climbs = _with_all(climbs, self._climbed(self._compromises()))
        variances = climbs[0]["cov"][:, 0].diagonal(0, -2, -1)
        ratio = np.nan_to_num(variances.max(0) / variances.min(0), nan=1.0, posinf=1.0).max(
            initial=1
        )
        if ratio < 1 + 1e-6:  # all climbs have met
            return highest(*climbs)

        rungs = 3 + int(np.log(ratio) / np.log(RUNG))
        shares = np.geomspace(1 / ratio, 1, rungs).reshape(-1, *[1] * (len(self.batch) + 2))
        climbs = _with_best(climbs, self._climbed(ends[0] + shares * (ends[1] - ends[0])))
        return highest(*(self._along_ridge(climbs) if self._prior.p > 1 else climbs))

    def _along_ridge(self, climbs: Climbs) -> Climbs:
        """A Σ that explains a conflict is nearly singular, and lets B turn only in tiny steps.

        So it starts again from ever larger multiples of the way that a further climb goes.
        """
        basis, strides = self._basis, STRIDES.reshape(-1, *[1] * (len(self.batch) + 2))
        for _ in range(MOST_ROUNDS if "coef" in climbs[0] else 0):
            before, start = heights_of(climbs[1]).max(0), best_of(*climbs)[0]
            end = best_of(*self._climbed(start["cov"][None]))[0]["coef"]
            coef = end + strides * (end - start["coef"])
            theta = np.linalg.solve(basis.basis, coef - basis.centre)
            climbs = _with_best(climbs, self._climbed(self._cov_at(theta)))
            if not (heights_of(climbs[1]).max(0) > before + 1e-9).any():
                break
        return climbs
