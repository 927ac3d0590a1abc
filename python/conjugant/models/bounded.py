"""The scalar Normal model under a Uniform prior, which truncates the posterior.

One parameter's marginal is found by quadrature; given it, the other has a closed form.
"""

from __future__ import annotations

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from conjugant._arguments import broadcast_batches
from conjugant._typing import Array, Seed, Shape
from conjugant.distributions.base import LOG_TWO_PI, Distribution, quiet
from conjugant.distributions.gamma import InverseGamma
from conjugant.distributions.generalized_beta import Uniform
from conjugant.distributions.normal import Normal
from conjugant.distributions.special import special
from conjugant.distributions.tabulated import Tabulated
from conjugant.models import moments as mo
from conjugant.models.exact import Posterior
from conjugant.models.terms import Terms


class ScalarPriors(NamedTuple):
    mean: Any  # None, a value, Normal or Uniform
    spread: Any  # None, a variance, its InverseGamma, or a Uniform
    of_precision: bool  # the Uniform, and the mode, are for the precision

    @property
    def are_bounded(self) -> bool:
        return isinstance(self.mean, Uniform) or isinstance(self.spread, Uniform)

    def adjust(self, terms: Terms) -> None:
        """Corrects what `Terms` concludes from taking a Uniform for vague."""
        shapes = {
            name: d.batch_shape
            for name, d in zip(("mean", "spread"), self, strict=False)
            if isinstance(d, Uniform)
        }
        terms.batch_shape = broadcast_batches(model=terms.batch_shape, **shapes)
        terms.is_proper = self.mean is not None and self.spread is not None
        terms.flat_rows = int(self.mean is None)
        terms.has_closed_form, terms.is_plain = True, False

    def bounded_draws(self, shape: Shape, rng: np.random.Generator) -> dict[str, Array]:
        draws = {}
        for name, prior in [("coef", self.mean), ("cov", self.spread)]:
            if isinstance(prior, Uniform):
                value = prior.icdf(Uniform(0, 1).sample(shape, rng=rng))
                draws[name] = np.asarray(
                    1 / value if name == "cov" and self.of_precision else value
                )[..., None, None]
        return draws


def _standard_range(low: Array, high: Array) -> tuple[Array, Array, Array]:
    """log Φ at both ends of an interval, mirrored to lie mostly below 0; and the sign."""
    sign = np.where(low + high > 0, -1.0, 1.0)
    ends = np.sort(np.broadcast_arrays(sign * low, sign * high), axis=0)
    return special("log_ndtr")(ends[0]), special("log_ndtr")(ends[1]), sign


class Bounded(Posterior):
    def __init__(self, terms: Terms, moments: Array, priors: ScalarPriors) -> None:
        super().__init__(terms, moments)
        self.priors, root = priors, mo.lower(moments)
        self.mass, self.scatter = root[..., 0, 0] ** 2, root[..., 1, 1] ** 2
        self.average = mo.shift(moments)[..., 1] + root[..., 1, 0] / np.maximum(
            root[..., 0, 0], 1e-300
        )
        self.n, self.log_det = mo.count(moments), mo.log_det(moments)

    @property
    def proper(self) -> Array:
        """A spread that can reach 0 needs some scatter, and a flat mean some data."""
        mean, spread = self.priors[:2]
        reaches_zero = spread is None or (
            isinstance(spread, Uniform) and not self.priors.of_precision and spread.low == 0
        )
        scatter = self._scatter_about(mean) if isinstance(mean, np.ndarray) else self.scatter
        return np.broadcast_to(
            ~(reaches_zero & (scatter == 0) & ((self.n > 0) | (spread is None)))
            & ((self.n > 0) | (mean is not None)),
            self.batch_shape,
        )

    def reason(self, improper: Array) -> str:
        return "the posterior is improper: under these priors it needs values that differ"

    def _scatter_about(self, mean: Array) -> Array:
        return np.asarray(self.scatter + self.mass * (self.average - mean) ** 2)

    def _log_likelihood(self, mean: Array, variance: Array) -> Array:
        return np.asarray(
            -(
                self.n * (LOG_TWO_PI + np.log(variance))
                + self.log_det
                + self._scatter_about(mean) / variance
            )
            / 2
        )

    def _mean_given(self, variance: Array) -> tuple[Array, Array]:
        """The centre and the sd of the mean's conditional, before any truncation."""
        prior = self.priors.mean
        centre, precision = (
            (prior.mean(), prior.precision) if isinstance(prior, Normal) else (0.0, 0.0)
        )
        total = precision + self.mass / variance
        return self.average + precision * (centre - self.average) / total, total**-0.5

    def _variance_given(self, mean: Array) -> InverseGamma:
        prior = self.priors.spread
        shape, scale = (0.0, 0.0) if prior is None else (prior.shape, prior.scale)
        return InverseGamma(shape + self.n / 2, scale=scale + self._scatter_about(mean) / 2)

    def _spread_density(self, spread: Array) -> Array:
        """Prior × likelihood with the mean integrated out: their ratio to its conditional."""
        prior, variance = self.priors.mean, 1 / spread if self.priors.of_precision else spread
        own = self.priors.spread.logpdf(spread)
        if isinstance(prior, np.ndarray):
            return np.asarray(own + self._log_likelihood(prior, variance))
        centre, sd = self._mean_given(variance)
        total = own + self._log_likelihood(centre, variance) + np.log(sd) + LOG_TWO_PI / 2
        if isinstance(prior, Uniform):
            low, high, _ = _standard_range((prior.low - centre) / sd, (prior.high - centre) / sd)
            return np.asarray(total + high + np.log(-np.expm1(low - high)) - prior.entropy())
        return np.asarray(total if prior is None else total + prior.logpdf(centre))

    def _mean_density(self, mean: Array) -> Array:
        prior, own = self.priors.spread, self.priors.mean.logpdf(mean)
        if isinstance(prior, np.ndarray):
            return np.asarray(own + self._log_likelihood(mean, prior))
        conditional = self._variance_given(mean)
        variance = conditional.mode()
        log_prior = -np.log(variance) if prior is None else prior.logpdf(variance)
        return np.asarray(
            own + self._log_likelihood(mean, variance) + log_prior - conditional.logpdf(variance)
        )

    @cached_property
    def _marginal(self) -> tuple[Tabulated, Array]:
        """Of the spread if its prior is Uniform, and otherwise of the mean; and the evidence."""
        self.require_proper()
        of_spread = isinstance(self.priors.spread, Uniform)
        prior = self.priors.spread if of_spread else self.priors.mean
        return Tabulated.of(
            self._spread_density if of_spread else self._mean_density,
            prior.low,
            prior.high,
            self.batch_shape,
        )

    def coef(self) -> Distribution:
        return self._marginal[0]

    def cov(self) -> dict[str, Distribution]:
        """The variance and the precision.

        The one without the prior is tabulated by its logarithm.
        """
        own = self._marginal[0]
        names = ["variance", "precision"][:: -1 if self.priors.of_precision else 1]
        low, high = np.maximum(own.icdf(0), 1e-30 * own.median()), own.icdf(1)
        inverse = Tabulated.of(
            lambda t: self._spread_density(np.exp(-t)) - t,
            -np.log(high),
            -np.log(low),
            self.batch_shape,
            True,
        )[0]
        return {names[0]: own, names[1]: inverse}

    def log_evidence(self) -> Array:
        return self._marginal[1][()]

    def _refuse_rows(self, *args: Any) -> Any:
        raise ValueError(
            "under a Uniform prior, predictions have no closed form; use `sample(...).predictive()`"
        )

    predictive = joint_predictive = leave_one_out = _refuse_rows  # type: ignore[assignment]

    def _unknown(self, mean: Array, variance: Array) -> dict[str, Array]:
        pairs = [("coef", mean, self.priors.mean), ("cov", variance, self.priors.spread)]
        return {
            name: np.asarray(v)[..., None, None]
            for name, v, given in pairs
            if not isinstance(given, np.ndarray)
        }

    @quiet
    def sample(self, size: Shape, rng: Seed) -> dict[str, Array]:
        rng, (prior, spread, of_precision) = np.random.default_rng(rng), self.priors
        first = self._marginal[0].sample(size, rng=rng)
        if not isinstance(spread, Uniform):
            return self._unknown(
                first,
                spread
                if isinstance(spread, np.ndarray)
                else self._variance_given(first).sample(rng=rng),
            )
        variance = 1 / first if of_precision else first
        (centre, sd), u = self._mean_given(variance), Uniform(0, 1).sample(first.shape, rng=rng)
        low, high = (prior.low, prior.high) if isinstance(prior, Uniform) else (-np.inf, np.inf)
        start, end, sign = _standard_range((low - centre) / sd, (high - centre) / sd)
        z = special("ndtri_exp")(end + np.log1p(u * np.expm1(start - end)))
        return self._unknown(np.clip(centre + sd * sign * z, low, high), variance)

    @quiet
    def mode(self) -> dict[str, Array]:
        """Iterated conditional modes, each clipped to its range."""
        self.require_proper()
        prior, spread, of_precision = self.priors
        mean = prior if isinstance(prior, np.ndarray) else self.average
        variance = spread
        for _ in range(500 if isinstance(prior, Normal) else 2):
            if isinstance(spread, Uniform):
                low, high = (
                    (1 / spread.high, 1 / spread.low) if of_precision else (spread.low, spread.high)
                )
                variance = np.clip(self._scatter_about(mean) / self.n, low, high)
            elif not isinstance(spread, np.ndarray):
                conditional = self._variance_given(mean)
                variance = conditional.scale / (conditional.shape + (-1 if of_precision else 1))
            if not isinstance(prior, np.ndarray):
                mean = self._mean_given(variance)[0]
                mean = np.clip(mean, prior.low, prior.high) if isinstance(prior, Uniform) else mean
        return self._unknown(
            *(np.broadcast_to(value, self.batch_shape) for value in (mean, variance))
        )
