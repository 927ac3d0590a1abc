"""What a recording says of its sensors' noise variances ψ, apart from any chain.

Given the sources' variances, ψ is known far better than it is without them. So a chain would creep
through its range, and most of all where the data leave that range wide. Here the log-likelihood of
ψ is taken to be quadratic. It has three parts:

- the spare directions hold noise alone;
- the noise N = W diag(ψ) W' is correlated between the unmixed sources, which their scores show;
- Nⱼⱼ is at most source j's floor, the variance of its quietest parts.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from conjugant import _core
from conjugant._core import PairErrors
from conjugant._typing import Array
from conjugant.separation.instantaneous.factors import Factors

FALSE_ALARMS = 0.01  # how often noise is found in a square mixture that has none
FLOOR_SHARE, FLOOR_SD = 0.85, 0.15  # of Nⱼⱼ / floorⱼ, where the floor is the sensors' noise
# The sd of that ratio about an estimate: this much of what the estimate leaves, and at least that.
DOUBT, LEAST_DOUBT = 0.5, 0.05


@dataclass(frozen=True)
class Quadratic:
    """χ²(ψ) = |design · ψ - target|²."""

    design: Array
    target: Array

    def __add__(self, other: Quadratic) -> Quadratic:
        return Quadratic(np.r_[self.design, other.design], np.r_[self.target, other.target])

    def at(self, noise: Array) -> float:
        return float(np.sum((self.design @ noise - self.target) ** 2))

    def least(self) -> Array:
        """The best ψ ≥ 0."""
        from scipy.optimize import nnls

        sizes = np.linalg.norm(self.design, axis=0) + 1e-100
        return np.asarray(
            nnls(self.design / sizes, self.target, maxiter=30 * len(sizes))[0] / sizes
        )


class NoiseEvidence:
    """From a fit without noise, whose sources are `unmixing` times n rows of the channels."""

    def __init__(self, unmixing: Array, errors: PairErrors, factors: Factors, n: int) -> None:
        unmixing = factors.on_sensors(unmixing)
        j, k = np.tril_indices(len(unmixing), -1)
        sd = np.sqrt(errors.noise_variance[j, k])
        self._pairs = Quadratic(unmixing[j] * unmixing[k] / sd[:, None], errors.noise[j, k] / sd)
        self._shares = unmixing**2 / errors.floors[:, None]  # ψ ↦ Nⱼⱼ / floorⱼ
        self._has_spare = len(factors.spare) > 0
        self._shared = self._pairs
        if self._has_spare:  # the information of log ψ is n/2 times a projection, squared entrywise
            directions = factors.on_sensors(factors.spare) * np.sqrt(factors.noise)
            sizes, axes = np.linalg.eigh((directions.T @ directions) ** 2)
            root = axes.T * np.sqrt(np.maximum(sizes, 0) * n / factors.dependence / 2)[:, None]
            self._shared += Quadratic(root / factors.noise, root.sum(1))
        self._factors = factors

    def _floors_at(self, shares: Array | float, sd: Array | float) -> Quadratic:
        ones = np.ones(len(self._shares))
        return Quadratic(self._shares / (sd * ones)[:, None], shares * ones / sd)

    def shares(self, noise: Array) -> Array:
        """How much of each source's floor this noise is."""
        return np.asarray(self._shares @ noise)

    def estimate(self, sees_floor: bool) -> tuple[Array, bool]:
        """ψ, and whether the data show it.

        With `sees_floor`, the prior finds the sources' quiet parts. A floor that sensor noise can
        explain is then taken for noise, even where it happens to be uncorrelated between sources.
        Otherwise such noise does not show, and ψ lies half way to it.
        """
        if self._has_spare:
            return self._factors.noise, True
        p, pairs = self._shares.shape[1], len(self._pairs.target)
        free = (self._pairs + self._floors_at(0, 1)).least()
        # Sources that depend on each other leave a misfit, by which all the evidence is discounted.
        discount = max(self._pairs.at(free) / max(pairs - p, 3), 1)

        def is_beyond_chance(statistic: float, df: int) -> bool:
            return bool(
                _core.gamma_survival(max(statistic, 0) / 2 / discount, df / 2) < FALSE_ALARMS
            )

        filling = self._pairs + self._floors_at(FLOOR_SHARE, FLOOR_SD)
        full = filling.least()
        may_fill = not is_beyond_chance(filling.at(full) - self._pairs.at(free), p)
        if may_fill and sees_floor:
            return self._possible(full), True
        gain = self._pairs.at(np.zeros(p)) - self._pairs.at(free)
        if pairs and is_beyond_chance(gain, min(pairs, p)):
            return self._possible(free), True
        return self._possible((free + full) / 2 if may_fill else free), False

    def _possible(self, noise: Array) -> Array:
        """Scaled down, if it would exceed a floor."""
        return np.asarray(noise / np.maximum(self.shares(noise).max(), 1))

    def draws(self, centre: Array, shape: tuple[int, ...], rng: np.random.Generator) -> Array:
        """From the normal about this ψ, each moved to the likeliest ψ ≥ 0 under the same."""
        # What the noise leaves of a floor is the source's own, by the word of its prior alone.
        doubt = np.maximum(DOUBT * (1 - self.shares(centre)), LEAST_DOUBT)
        design = (self._shared + self._floors_at(0, doubt)).design
        sizes = np.linalg.norm(design, axis=0) + 1e-100
        root = np.linalg.qr(np.r_[design / sizes, 1e-4 * np.eye(len(sizes))], "r") * sizes
        targets = root @ centre + rng.normal(size=(math.prod(shape), len(sizes)))
        variances: Array = np.linalg.solve(root, targets.T).T
        for i in np.flatnonzero((variances < 0).any(1)):
            least = 1e-6 * abs(variances[i])  # so that no draw is singular
            variances[i] = np.maximum(Quadratic(root, targets[i]).least(), least)
        return variances.reshape(*shape, -1)
