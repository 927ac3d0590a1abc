"""The scalar Normal model under a Uniform prior, which truncates the posterior.

One parameter's marginal is found by quadrature. Given it, the engine has the other's, and the
evidence that is integrated.
"""

from __future__ import annotations

from functools import cached_property
from typing import NoReturn

import numpy as np

from conjugant import _factors
from conjugant._typing import Array, ArrayLike, Mask, Seed, Shape
from conjugant.data.rows import Wording
from conjugant.distributions.base import quiet
from conjugant.distributions.generalized_beta import Uniform
from conjugant.distributions.special import special
from conjugant.distributions.tabulated import Peaks, Tabulated
from conjugant.engine.beliefs import (
    VAGUE,
    DenseCoef,
    InverseWishartCov,
    KnownCoef,
    KnownCov,
    Truncated,
    Vague,
)
from conjugant.engine.conjugate import Conjugate
from conjugant.engine.moments import Moments
from conjugant.engine.posterior import Posterior, mode_offset
from conjugant.engine.prior import Prior


class _CutNormal:
    """A normal distribution, kept between two bounds."""

    def __init__(self, centre: Array, sd: Array, low: ArrayLike, high: ArrayLike) -> None:
        self._centre, self._sd, self._low, self._high = centre, sd, low, high
        start, end = (low - centre) / sd, (high - centre) / sd
        self._middle, self._span = (start + end) / 2, np.subtract(high, low)
        # Where Φ cannot tell the bounds apart, the density is level between them.
        self._is_level = self._span / sd * (1 + abs(self._middle)) < 1e-5
        self._sign = np.where(self._middle > 0, -1.0, 1.0)  # Φ is accurate below 0
        ends = np.sort(np.broadcast_arrays(self._sign * start, self._sign * end), axis=0)
        self._log_start, self._log_end = special("log_ndtr")(ends)

    def log_mean_density(self) -> Array:
        """Of the whole normal distribution, between the bounds."""
        log_mass = self._log_end + np.log(-np.expm1(self._log_start - self._log_end))
        at_middle = -(self._middle**2) / 2 - np.log(np.sqrt(2 * np.pi) * self._sd)
        return np.asarray(np.where(self._is_level, at_middle, log_mass - np.log(self._span)))

    def from_uniform(self, u: Array) -> Array:
        log_below = self._log_end + np.log1p(u * np.expm1(self._log_start - self._log_end))
        x = self._centre + self._sd * self._sign * special("ndtri_exp")(log_below)
        x = np.where(self._is_level, self._high - u * self._span, x)
        return np.asarray(np.clip(x, self._low, self._high))


def _as_matrix(values: Array) -> Array:
    return np.asarray(values)[..., None, None]


class TruncatedPosterior(Posterior):
    def __init__(
        self, prior: Prior, moments: Moments, wording: Wording, of_precision: bool
    ) -> None:
        """`of_precision` says that a Uniform spread is the precision."""
        super().__init__(prior, moments, wording)
        self._data, self._of_precision, root = moments, of_precision, moments.lower
        self._mass, self._scatter = root[..., 0, 0] ** 2, root[..., 1, 1] ** 2
        self._average = moments.shift[..., 1] + root[..., 1, 0] / np.maximum(
            root[..., 0, 0], 1e-300
        )

    @property
    def proper(self) -> Mask:
        """A spread that can reach 0 needs some scatter, and a flat mean some data."""
        coef, cov, has_rows = self.prior.coef, self.prior.cov, self._data.count > 0
        reaches_zero = isinstance(cov, Vague) or (
            isinstance(cov, Truncated) and not self._of_precision and cov.low == 0
        )
        mean = coef.loc[..., 0, 0] if isinstance(coef, KnownCoef) else self._average
        collapses = (
            reaches_zero & (self._scatter_about(mean) == 0) & (has_rows | isinstance(cov, Vague))
        )
        is_placed = has_rows | (not isinstance(coef, Vague))
        return np.broadcast_to(~collapses & is_placed, self.batch_shape)

    def require_proper(self) -> None:
        if not self.proper.all():
            raise ValueError(
                "the posterior is improper: under these priors it needs values that differ"
            )

    def _scatter_about(self, mean: Array) -> Array:
        return np.asarray(self._scatter + self._mass * (self._average - mean) ** 2)

    def _given_variance(self, variance: Array) -> Conjugate:
        """Before any truncation of the mean."""
        coef = VAGUE if isinstance(self.prior.coef, Truncated) else self.prior.coef
        prior = Prior(coef, KnownCov(_factors.one_by_one(variance)), True, 0, 1)
        return Conjugate(prior, self._data, self.wording)

    def _given_mean(self, mean: Array) -> Conjugate:
        prior = Prior(KnownCoef(_as_matrix(mean)), self.prior.cov, True, 0, 1)
        return Conjugate(prior, self._data, self.wording)

    @staticmethod
    def _centre_and_sd(given: Conjugate, variance: Array) -> tuple[Array, Array]:
        found = given.parameters
        return found.loc[..., 0, 0], found.rows.values[..., 0, 0] * np.sqrt(variance)

    def _spread_density(self, spread: Array) -> Array:
        """Prior × likelihood, with the mean integrated out."""
        coef, cov = self.prior.coef, self.prior.cov
        assert isinstance(cov, Truncated)
        given = self._given_variance(variance := 1 / spread if self._of_precision else spread)
        total = cov.distribution().logpdf(spread) + given.log_evidence()
        if isinstance(coef, Truncated):
            centre, sd = self._centre_and_sd(given, variance)
            total = total + _CutNormal(centre, sd, coef.low, coef.high).log_mean_density()
        return np.asarray(total)

    def _peaks(self, centres: Array, widths: Array) -> Peaks:
        shape = (len(centres), *self.batch_shape)
        return Peaks(np.broadcast_to(centres, shape), np.broadcast_to(widths, shape))

    def _mean_peak(self) -> Peaks:
        """The average and its standard error. A bound that cuts it off has a steeper peak."""
        mean = self._candidates()[0]
        sd = np.sqrt(self._best_variance(mean) / self._mass)
        return self._peaks(mean, sd / (1 + abs(self._average - mean) / sd))

    def _log_variance_peaks(self) -> Peaks:
        """Given the mean, -(n log v + scatter / v) / 2 has this curvature and slope in log v."""
        (means, variances), n = self._candidates(), self._data.count
        slopes = (self._scatter_about(means) / variances - n) / 2
        return self._peaks(np.log(variances), 1 / (np.sqrt(n / 2) + abs(slopes)))

    @cached_property
    @quiet
    def _marginal(self) -> tuple[Tabulated, Array]:
        """Of the spread if its prior is Uniform, and otherwise of the mean; and the evidence."""
        self.require_proper()
        coef, cov = self.prior.coef, self.prior.cov
        if isinstance(cov, Truncated):
            logs, widths = self._log_variance_peaks()
            spreads = np.exp(-logs if self._of_precision else logs)
            peaks = Peaks(spreads, spreads * widths)
            return Tabulated.of(
                self._spread_density, cov.low, cov.high, self.batch_shape, peaks=peaks
            )
        assert isinstance(coef, Truncated)

        def log_density(mean: Array) -> Array:
            return np.asarray(self._given_mean(mean).log_evidence() - np.log(coef.high - coef.low))

        return Tabulated.of(
            log_density, coef.low, coef.high, self.batch_shape, peaks=self._mean_peak()
        )

    def coef(self) -> Tabulated:
        return self._marginal[0]

    @quiet
    def cov(self, as_precision: bool = False) -> Tabulated:
        """The one without the prior is tabulated by its logarithm."""
        own = self._marginal[0]
        if as_precision == self._of_precision:
            return own
        logs, widths = self._log_variance_peaks()
        peaks = Peaks(-logs if as_precision else logs, widths)
        # As a spread nears 0 its density is bounded, so e⁻⁷⁰ of the way there leaves out no mass.
        far = np.fmax(np.fmax.reduce(peaks.centres), -np.log(own.median())) + 70
        low, high = -np.log(own.icdf(1)), np.minimum(-np.log(own.icdf(0)), far)

        def log_density(t: Array) -> Array:
            return np.asarray(self._spread_density(np.exp(-t)) - t)

        return Tabulated.of(log_density, low, high, self.batch_shape, True, peaks=peaks)[0]

    def log_evidence(self) -> Array:
        return self._marginal[1][()]

    def _refuse_rows(self, *args: object) -> NoReturn:
        raise ValueError(
            "under a Uniform prior, predictions have no closed form; use `sample(...).predictive()`"
        )

    predictive = joint_predictive = leave_one_out = _refuse_rows  # type: ignore[assignment]

    def _unknown(self, mean: Array, variance: Array) -> dict[str, Array]:
        values, known = {"coef": mean, "cov": variance}, self.prior.known()
        return {name: _as_matrix(v) for name, v in values.items() if name not in known}

    @quiet
    def sample(self, size: Shape, rng: Seed) -> dict[str, Array]:
        rng, coef = np.random.default_rng(rng), self.prior.coef
        first = np.asarray(self._marginal[0].sample(size, rng=rng))
        if isinstance(self.prior.cov, KnownCov):
            return {"coef": _as_matrix(first)}
        if not isinstance(self.prior.cov, Truncated):
            variances = self._given_mean(first).cov().diagonal().sample(rng=rng)
            return self._unknown(first, variances[..., 0])
        variance = 1 / first if self._of_precision else first
        if isinstance(coef, KnownCoef):
            return {"cov": _as_matrix(variance)}
        centre, sd = self._centre_and_sd(self._given_variance(variance), variance)
        low, high = (coef.low, coef.high) if isinstance(coef, Truncated) else (-np.inf, np.inf)
        u = Uniform(0, 1).sample(first.shape, rng=rng)
        return self._unknown(_CutNormal(centre, sd, low, high).from_uniform(u), variance)

    def _best_variance(self, mean: Array) -> Array:
        cov, scatter, n = self.prior.cov, self._scatter_about(mean), self._data.count
        if isinstance(cov, KnownCov):
            return np.asarray(np.exp(cov.factor.log_det))
        if isinstance(cov, Truncated):
            low, high = (1 / cov.high, 1 / cov.low) if self._of_precision else (cov.low, cov.high)
            return np.asarray(np.clip(scatter / n, low, high))
        scale = np.exp(cov.factor.log_det) if isinstance(cov, InverseWishartCov) else 0.0
        return np.asarray(
            (scale + scatter) / (self.prior.df + n + mode_offset(1, self._of_precision))
        )

    def _candidates_under_normal(self, prior: DenseCoef) -> tuple[Array, Array]:
        """The three stationary points, and the two ends of the spread's range.

        With δ from the prior's mean to the data's, the mean at a stationary point lies uδ from the
        latter, where (1 - u)(a + u²) = bu.
        """
        cov, n, start = self.prior.cov, self._data.count, prior.loc[..., 0]
        assert isinstance(cov, Truncated)
        spread, gap = np.exp(prior.cov.log_det), self._average - start
        squared = np.maximum(gap * gap, 1e-40 * spread)
        a, b = self._scatter / np.maximum(self._mass, 1e-300) / squared, n * spread / squared
        companion = np.zeros((*self.batch_shape, 3, 3)) + np.eye(3, k=-1)
        companion[..., 0, 0], companion[..., 0, 1], companion[..., 0, 2] = 1, -(a + b), a
        roots = np.moveaxis(np.linalg.eigvals(companion).real, -1, 0).clip(0, 1)
        variances = self._best_variance(
            self._average - np.r_[roots, 0 * roots[:1], 1 + 0 * roots[:1]] * gap
        )
        return self._centre_and_sd(self._given_variance(variances), variances)[0], variances

    def _candidates(self) -> tuple[Array, Array]:
        """Means and variances, (candidates, *batch), among which are all the joint peaks."""
        if isinstance(coef := self.prior.coef, DenseCoef):
            return self._candidates_under_normal(coef)
        mean = coef.loc[..., 0, 0] if isinstance(coef, KnownCoef) else self._average
        mean = np.clip(mean, coef.low, coef.high) if isinstance(coef, Truncated) else mean
        shape = (1, *self.batch_shape)
        return np.broadcast_to(mean, shape), np.broadcast_to(self._best_variance(mean), shape)

    @quiet
    def mode(self, of_precision: bool) -> dict[str, Array]:
        self.require_proper()
        means, variances = self._candidates()
        costs = self._data.count * np.log(variances) + self._scatter_about(means) / variances
        if isinstance(coef := self.prior.coef, DenseCoef):
            costs += (means - coef.loc[..., 0]) ** 2 / np.exp(coef.cov.log_det)
            # The last two only stand in for an end of the range, where they were clipped to it.
            costs[3:] += 1e-12 * abs(costs[3:])
        best = np.nan_to_num(costs, nan=np.inf).argmin(0)[None]
        return self._unknown(*(np.take_along_axis(a, best, 0)[0] for a in (means, variances)))
