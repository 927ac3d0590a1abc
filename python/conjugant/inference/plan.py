"""The one place that picks a method, or refuses."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from enum import Enum, auto

import numpy as np

from conjugant._typing import Array
from conjugant.data.rows import Wording
from conjugant.dependence.base import Statistics
from conjugant.dependence.matrices import MatrixRows
from conjugant.distributions.generalized_beta import GeneralizedBeta
from conjugant.engine.beliefs import (
    VAGUE,
    CovBelief,
    KnownCoef,
    KnownCov,
    NormalCoef,
    Truncated,
    Vague,
)
from conjugant.engine.conjugate import Conjugate
from conjugant.engine.flattened import Flattened
from conjugant.engine.moments import Moments
from conjugant.engine.posterior import Posterior
from conjugant.engine.prior import Prior
from conjugant.engine.shrinkage import Shrinkage, is_wide, with_shrinkage
from conjugant.inference.spec import Spec
from conjugant.inference.truncated import TruncatedPosterior


class Method(Enum):
    exact = auto()  # each parameter's marginal is a distribution
    quadrature = auto()  # exact given one scalar, which is integrated out
    gibbs = auto()


def _method(spec: Spec) -> tuple[Method, str]:
    """For complete data, with the reason why it is not exact."""
    coef, cov, dependence = spec.coef, spec.cov, spec.dependence
    learns_rho = isinstance(dependence.rho, GeneralizedBeta)
    if isinstance(coef, Truncated) or isinstance(cov, Truncated):
        if learns_rho:
            raise ValueError("a Uniform prior on the mean or the spread needs a known rho")
        if isinstance(coef, KnownCoef) or isinstance(cov, KnownCov):
            return Method.exact, ""
        return Method.quadrature, "with a Uniform prior and two unknown parameters"
    if isinstance(dependence, MatrixRows) and not isinstance(dependence.rows, KnownCov):
        return Method.gibbs, "with both covariances unknown"
    if isinstance(coef, NormalCoef) and not isinstance(cov, KnownCov):
        names = f"{spec.coef_name} and {spec.cov_name}"
        return Method.gibbs, f"with {names} both unknown and independent in the prior"
    return (Method.quadrature, "with a prior on rho") if learns_rho else (Method.exact, "")


def plan(spec: Spec, has_missing: bool = False) -> Method:
    if has_missing and (isinstance(spec.coef, Truncated) or isinstance(spec.cov, Truncated)):
        raise ValueError("missing values cannot be imputed under a Uniform prior; drop them")
    return Method.gibbs if has_missing else _method(spec)[0]


class Problem:
    """A spec that has met data with q predictors and p responses."""

    __slots__ = ("dependence", "is_exact", "may_shrink", "prior", "spec", "wording")

    def __init__(self, spec: Spec, q: int, p: int, wording: Wording) -> None:
        self.spec, self.dependence, self.wording = spec, spec.dependence, wording
        self.prior = Prior(spec.coef, spec.cov, spec.intercept, q, p)
        self.is_exact = plan(spec) is Method.exact
        self.may_shrink = spec.may_shrink and p > 2 and isinstance(spec.cov, Vague)

    @property
    def is_batch(self) -> bool:
        """Whether the priors or known values have batch axes."""
        return bool(self.prior.batch_shape or self.dependence.batch_shape)

    @property
    def rho_prior(self) -> GeneralizedBeta | None:
        return rho if isinstance(rho := self.dependence.rho, GeneralizedBeta) else None

    @property
    def typical_rho(self) -> Array | None:
        return self.dependence.known_rho if self.rho_prior is None else self.rho_prior.mean()

    def rho_in(self, values: Mapping[str, Array]) -> Array | None:
        """Its draws among these, or else the known value."""
        return values["rho"] if self.rho_prior else self.dependence.known_rho

    def require_exact(self, instead: str = "`sample` or `find_map`") -> None:
        if not self.is_exact:
            takes_joint = isinstance(self.spec.coef, NormalCoef) and not isinstance(
                self.dependence, MatrixRows
            )
            remedy = f"{instead}, or a joint conjugate prior=" if takes_joint else instead
            raise ValueError(f"{_method(self.spec)[1]} there is no closed form; use {remedy}")

    def with_cov(self, cov: CovBelief) -> Problem:
        spec = replace(self.spec, cov=cov, may_shrink=False)
        return Problem(spec, self.prior.q, self.prior.p, self.wording)

    def settled(self, statistics: Statistics, gaps: Array | None = None) -> Problem:
        """With the prior that the default stands for on these data, for a sampler or a climb.

        `gaps` counts, for each response, the missing values that were given their fitted ones.
        Where the vague prior stays, it returns this problem itself.
        """
        prior = self.prior
        if not self.may_shrink or not is_wide(prior.p, statistics.count - prior.free_rows).any():
            return self
        flat = Prior(
            prior.coef if prior.is_conjugate else VAGUE, VAGUE, prior.intercept, prior.q, prior.p
        )
        shrinkage = Shrinkage.of(
            Posterior(flat, statistics.moments_at(self.typical_rho), self.wording)
        )
        if not shrinkage.applies.any():
            return self
        if gaps is not None:
            m = statistics.count - flat.flat_rows
            shrinkage = shrinkage._replace(root=shrinkage.root * np.sqrt(m / (m - gaps).clip(1)))
        return self.with_cov(shrinkage.belief())

    def posterior(self, moments: Moments) -> Posterior:
        """Given ρ, unless the method is Gibbs sampling."""
        prior = self.prior
        if prior.is_truncated:
            return TruncatedPosterior(prior, moments, self.wording, self.spec.of_precision)
        if self.may_shrink and prior.is_conjugate:
            return with_shrinkage(Conjugate(prior, moments, self.wording))
        return (Conjugate if prior.is_conjugate else Flattened)(prior, moments, self.wording)
