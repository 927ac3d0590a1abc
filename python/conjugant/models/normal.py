"""The Normal model of single numbers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from conjugant import _factors
from conjugant._arguments import as_real, finite, positive
from conjugant._typing import Array, ArrayLike, Foreign
from conjugant.covariance import MatrixLike, read_back
from conjugant.data.columns import Columns
from conjugant.data.labelled import Labelled
from conjugant.data.parameters import batch_labels, labelled, may_have_labels
from conjugant.data.readers import ScalarReader
from conjugant.distributions.base import Distribution, Parameter, Parametrised, quiet
from conjugant.distributions.conjugate_priors import (
    ConjugatePrior,
    NormalInverseGamma,
    NormalInverseWishart,
)
from conjugant.distributions.gamma import Gamma, InverseGamma, ScaledInverseChiSquared
from conjugant.distributions.generalized_beta import Uniform
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.multivariate_t import MultivariateT
from conjugant.distributions.normal import Normal
from conjugant.distributions.scalar import ScalarDistribution
from conjugant.distributions.student_t import StudentT
from conjugant.engine.beliefs import (
    CoefBelief,
    CovBelief,
    DenseCoef,
    InverseWishartCov,
    KnownCoef,
    KnownCov,
    Truncated,
)
from conjugant.engine.posterior import LocationOnly, Posterior
from conjugant.inference.arguments import Argument, read_coef, read_cov, read_rows, require_joint
from conjugant.inference.spec import Spec
from conjugant.models.multivariate_normal import MeanModel, VectorView
from conjugant.results.fit import Fit
from conjugant.results.summary import Axes

READER = ScalarReader()


@dataclass(frozen=True, eq=False, repr=False)
class ScalarView(VectorView):
    """The 1 × 1 covariance is both the variance and the precision."""

    @property
    def names(self) -> Mapping[str, str]:
        return {"mean": "coef", "variance": "cov", "precision": "cov"}

    def axes(self, columns: Columns, intercept: bool) -> Axes:
        return dict.fromkeys(self.names, ())

    def shown(self, name: str, value: Array) -> Array:
        return quiet(np.reciprocal)(value[..., 0, 0]) if name == "precision" else value[..., 0, 0]

    def hidden(self, name: str, value: ArrayLike) -> ArrayLike:
        array = as_real(value, name)
        return np.asarray(quiet(np.reciprocal)(array) if name == "precision" else array)[
            ..., None, None
        ]

    def responses(self, y: Array) -> Array:
        return y[..., 0]

    def dress(self, name: str, distribution: object, spec: Spec) -> Foreign:
        d = super().dress(name, distribution, spec)
        if isinstance(d, ScalarDistribution):
            return d
        if isinstance(d, LocationOnly):
            return LocationOnly(d.loc[..., 0], d.reason)
        if isinstance(d, MultivariateNormal | MultivariateT):
            loc, variance = d.location[..., 0], _factors.variances(d.row_factor)[..., 0]
            if isinstance(d, MultivariateT):
                return StudentT(d.df, loc, scale=np.sqrt(variance))
            return Normal(loc, variance=variance)
        noise = d.noise if isinstance(d, NormalInverseWishart) else d
        shape, scale = noise.df / 2, _factors.variances(noise.scale_factor)[..., 0] / 2
        if isinstance(d, NormalInverseWishart):
            return NormalInverseGamma(d.loc[..., 0], d.kappa, shape, scale)
        if name == "precision":
            return Gamma(shape, rate=scale)
        if spec.is_chi_squared:
            return ScaledInverseChiSquared(2 * shape, sigma2=scale / shape)
        return InverseGamma(shape, scale=scale)

    def explain(self, spec: Spec, posterior: Posterior) -> dict[str, dict[str, ArrayLike]]:
        """With one unknown parameter, the posterior mean weighs the prior mean against the data."""
        coef, cov, root = spec.coef, spec.cov, posterior.moments.pseudo_rows()
        if isinstance(coef, DenseCoef) and isinstance(cov, KnownCov):
            name, prior = "mean", self.dress("mean", coef.distribution(), spec)
            estimate = root[..., 1, 0] / root[..., 0, 0]
            weight = 1 - self.dress(name, posterior.coef(), spec).variance() / prior.variance()
        elif isinstance(coef, KnownCoef) and isinstance(cov, InverseWishartCov):
            name, n = spec.cov_name, posterior.moments.count
            prior, after = (
                self.dress(name, d, spec) for d in (cov.distribution(), posterior.cov())
            )
            scatter = _factors.squared_norm(root[..., 1, :], 1)
            estimate = n / scatter if spec.of_precision else scatter / n
            weight = scatter / (2 * after.rate) if spec.of_precision else n / (2 * after.shape - 2)
        else:
            return {}
        figures = {"prior mean": prior.mean(), "ML estimate": estimate, "weight": weight}
        return {name: figures} if np.isfinite(prior.mean()).all() else {}


def _checked(
    value: object, name: str, family: type, check: Callable[[object, str], Array]
) -> object:
    if not isinstance(value, Parametrised):
        found = labelled(value, 0, name) if may_have_labels(value) else None
        array = None if value is None else check(value, name)
        return array if found is None or array is None else Labelled(array, (), found.index)
    if not isinstance(value, family | Uniform):
        raise TypeError(
            f"the prior of {name} must be a {family.__name__} or a Uniform,"
            f" but is a {type(value).__name__}"
        )
    if isinstance(value, Uniform) and name != "mean" and np.any(value.low < 0):
        raise ValueError(f"the prior of {name} must not reach below 0, but low is {value.low}")
    return value


def _index(given: object) -> object:
    return given.index if isinstance(given, Labelled | Distribution) else None


def _truncated(prior: Uniform) -> Truncated:
    return Truncated(np.asarray(prior.low), np.asarray(prior.high))


def _read_mean(mean: Foreign) -> Argument[CoefBelief]:
    if isinstance(mean, Uniform):
        return Argument(mean, _truncated(mean))
    if isinstance(mean, Normal):
        variance = _factors.one_by_one(mean.variance())
        return Argument(mean, DenseCoef(np.asarray(mean.mean())[..., None], variance))
    return read_coef(mean if mean is None else mean[..., None, None], "mean")


def _read_spread(variance: object, precision: Foreign) -> Argument[CovBelief]:
    if isinstance(spread := variance if precision is None else precision, Uniform):
        return Argument(spread, _truncated(spread))
    if isinstance(precision, Gamma):
        spread = InverseGamma(precision.shape, scale=precision.rate)
    elif isinstance(spread, np.ndarray | float):
        spread = np.asarray(spread if precision is None else 1 / precision)[..., None, None]
    return read_cov(spread, "variance")


class NormalModel(MeanModel):
    """The values of x, of shape (..., n), are normal with this mean and variance or precision.

    Each parameter is a value (it is known), a distribution (its prior), or left out (vague).
    Results answer to "mean", "variance" and "precision". Every verb takes `axis=`, the axis of x
    that holds the observations.

    Parameters
    ----------
    mean : array_like, Normal or Uniform, optional
    variance : array_like, InverseGamma, ScaledInverseChiSquared or Uniform, optional
    precision : array_like, Gamma or Uniform, optional
    prior : NormalInverseGamma, optional
        The joint conjugate prior, in place of the others.
    row_cov : matrix, Markov or Intraclass, optional

    Examples
    --------
    >>> model = NormalModel(mean=Normal(5.4, variance=0.01), variance=0.04)
    >>> model.update_from_summary(n=23, mean=5.48)["mean"].precision.round(6)
    np.float64(675.0)
    """

    __slots__ = ()
    _view = ScalarView()
    variance = Parameter()
    precision = Parameter()

    def __init__(
        self,
        mean: ArrayLike | Distribution | None = None,
        *,
        variance: ArrayLike | Distribution | None = None,
        precision: ArrayLike | Distribution | None = None,
        prior: ConjugatePrior | None = None,
        row_cov: MatrixLike | None = None,
    ) -> None:
        if variance is not None and precision is not None:
            raise TypeError("give variance or precision, not both")
        given = {
            "mean": _checked(mean, "mean", Normal, finite),
            "variance": _checked(variance, "variance", InverseGamma, positive),
            "precision": _checked(precision, "precision", Gamma, positive),
        }
        rows, is_vague = (
            read_rows(row_cov),
            variance is None and precision is None and prior is None,
        )
        spreads = given["variance"], given["precision"]
        spec = Spec.of(
            _read_mean(read_back(given["mean"]))._replace(batch=_index(given["mean"])),
            _read_spread(*map(read_back, spreads))._replace(
                batch=_index(spreads[precision is not None])
            ),
            require_joint(prior, **given),
            rows.belief,
            coef_name="mean",
            cov_name="variance" if precision is None else "precision",
            is_chi_squared=is_vague or isinstance(variance, ScaledInverseChiSquared),
        )
        self._set(spec, READER, **given, prior=prior, row_cov=rows.kept)

    def update_from_summary(
        self, *, n: ArrayLike, mean: ArrayLike, scatter: ArrayLike | None = None
    ) -> Fit:
        """The posterior from the count, the mean and Σ (x - mean)².

        With a known variance the scatter matters only for the evidence.
        """
        labels = batch_labels(n, mean, scatter)
        means = Labelled(
            finite(mean, "mean")[..., None],
            (None,),
            labels and labels.batch and labels.batch.labels,
        )
        scatter = None if scatter is None else finite(scatter, "scatter")[..., None, None]
        return self._from_summary(n, means, scatter, None)
