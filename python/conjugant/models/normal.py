"""The Normal models of vectors and of scalars: regressions on a constant."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from conjugant import _factors, frames
from conjugant._arguments import as_real, finite, positive, whole_number
from conjugant._typing import Array, ArrayLike, Seed, Size
from conjugant.covariance import wrap
from conjugant.distributions.base import Distribution, Parameter, Parametrised
from conjugant.distributions.conjugate_priors import (
    ConjugatePrior,
    NormalInverseGamma,
    NormalInverseWishart,
)
from conjugant.distributions.gamma import Gamma, InverseGamma, ScaledInverseChiSquared
from conjugant.distributions.generalized_beta import Uniform
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.matrix_t import MatrixT
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.multivariate_t import MultivariateT
from conjugant.distributions.normal import Normal
from conjugant.distributions.scalar import ScalarDistribution
from conjugant.distributions.student_t import StudentT
from conjugant.distributions.wishart import InverseWishart
from conjugant.models import moments as mo
from conjugant.models.beliefs import Beliefs, covariance_belief, joint_belief
from conjugant.models.bounded import Bounded, ScalarPriors
from conjugant.models.columns import Columns
from conjugant.models.exact import LocationOnly, Posterior
from conjugant.models.fit import Fit
from conjugant.models.linear import LinearModel
from conjugant.models.rows import Rows, as_data
from conjugant.models.simulation import simulate
from conjugant.models.terms import Terms
from conjugant.results.summary import Axes


def _as_vector(d: Any) -> Any:
    """A distribution of one row, as one of a vector."""
    if isinstance(d, LocationOnly):
        return LocationOnly(d.loc[..., 0, :], d._reason)
    if not isinstance(d, MatrixNormal | MatrixT):
        return d
    loc, row_variance = d._loc[..., 0, :], _factors.variances(d._rows)[..., 0]
    if isinstance(d, MatrixNormal):
        return MultivariateNormal(loc, wrap(_factors.scaled(d._cols, row_variance)))
    return MultivariateT(d._df, loc, wrap(_factors.scaled(d._cols, row_variance / d._df)))


class MeanModel(LinearModel):
    __slots__ = ()
    mean = Parameter()
    prior = Parameter()
    row_cov = Parameter()

    def _new_rows(self, X_new: Any, size: int | None, q: int | None) -> tuple[Array, bool]:
        if X_new is not None:
            raise TypeError("this model has no predictors; use size= for several new rows")
        return np.empty((1 if size is None else whole_number(size, "size", 1), 0)), size is not None

    def _require_one_array(self, Y: Any) -> None:
        if Y is not None:
            raise TypeError(
                f"{type(self).__name__} takes one array of data; for predictors, use Regression"
            )

    def simulate(
        self, n: int, size: Size = (), *, groups: ArrayLike | None = None, rng: Seed = None
    ) -> dict[str, Array]:
        """Parameters drawn from the prior, and under "data" n observations for each draw."""
        return simulate(self, np.empty((whole_number(n, "n", 1), 0)), size, groups, rng)


class MultivariateNormalModel(MeanModel):
    """The rows of X, of shape (..., n, p), are normal with this mean and covariance.

    Each parameter is a value (it is known), a distribution (its prior), or left out (vague).

    Parameters
    ----------
    mean : array_like or MultivariateNormal, optional
    cov : matrix or InverseWishart, optional
    row_cov : matrix, Markov or Intraclass, optional
        By default the rows are independent.
    prior : NormalInverseWishart, optional
        The joint conjugate prior, in place of `mean` and `cov`.

    >>> MultivariateNormalModel(cov=[[1, 0], [0, 1]]).update([[1, 2], [3, 6]])["mean"].mean()
    array([2., 4.])
    """

    __slots__ = ()
    cov = Parameter()

    def __init__(
        self,
        mean: Any = None,
        cov: Any = None,
        row_cov: Any = None,
        prior: ConjugatePrior | None = None,
    ) -> None:
        coef = mean
        if isinstance(mean, Parametrised) and not isinstance(mean, MultivariateNormal):
            raise TypeError(
                f"the prior of mean must be a MultivariateNormal, but is a {type(mean).__name__}"
            )
        if mean is not None and not isinstance(mean, Parametrised):
            mean = finite(mean, "mean", 1)
            coef = mean[..., None, :]
        cov, belief = covariance_belief(cov, "cov")
        beliefs = Beliefs(coef, belief, joint_belief(prior, mean=mean, cov=cov), coef_name="mean")
        self._set(beliefs, row_cov, mean=mean, cov=cov, prior=prior)

    def _parse(self, X: Any, Y: Any, terms: Terms | None) -> Rows:  # type: ignore[override]
        self._require_one_array(Y)
        x = as_data(self._matched_responses(X, "X"), "X")
        if x.ndim < 2:
            if x.size != (terms.p if terms else self._beliefs.responses):
                raise ValueError(
                    f"X must have shape (n, p), but has {x.shape}; use X[None] for one row,"
                    " or X[:, None] for one variable"
                )
            x = x.reshape(1, -1)
        return Rows.of_responses(x, "X")

    def _labelled(self, X: Any, Y: Any) -> Self:
        names = frames.names_of(X)
        return self._with_columns(Columns(None, names) if names else None)

    def _axes(self) -> Axes:
        names = self._columns.responses if self._columns else None
        variable = ("variable", names)
        return {"mean": (variable,), "cov": (variable, ("other_variable", names))}

    def _names(self) -> dict[str, str]:
        return {"mean": "coef", "cov": "cov"}

    def _present(self, values: dict[str, Array]) -> dict[str, Array]:
        rest = super()._present(values)
        return ({"mean": rest.pop("coef")[..., 0, :]} if "coef" in rest else {}) | rest

    def _internal(self, values: Mapping[str, Any]) -> dict[str, Any]:
        rest = dict(values)
        return (
            {"coef": as_real(rest.pop("mean"), "mean")[..., None, :]} if "mean" in rest else {}
        ) | rest

    def _dress(self, name: str, posterior: Any) -> Any:
        if name != "joint":
            return _as_vector(posterior)
        kappa, noise = np.exp(-posterior._rows.log_det), posterior._noise
        return NormalInverseWishart(posterior._loc[..., 0, :], kappa, noise._df, wrap(noise._scale))

    def update_from_summary(
        self, *, n: ArrayLike, mean: ArrayLike, scatter: ArrayLike | None = None
    ) -> Fit:
        """The posterior from the count, the mean and Σ (x - mean)(x - mean)'.

        With a known covariance the scatter matters only for the evidence.
        """
        mean = finite(mean, "mean", 1)
        return self._from_summary(
            n, mean, None if scatter is None else finite(scatter, "scatter", 2), mean.shape[-1]
        )


def _scalar_belief(value: Any, name: str, family: type, check: Any) -> Any:
    if not isinstance(value, Parametrised):
        return None if value is None else check(value, name)
    if not isinstance(value, family | Uniform):
        raise TypeError(
            f"the prior of {name} must be a {family.__name__} or a Uniform,"
            f" but is a {type(value).__name__}"
        )
    if isinstance(value, Uniform) and name != "mean" and np.any(value.low < 0):
        raise ValueError(f"the prior of {name} must not reach below 0, but low is {value.low}")
    return value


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

    >>> model = NormalModel(mean=Normal(5.4, variance=0.01), variance=0.04)
    >>> model.update_from_summary(n=23, mean=5.48)["mean"].precision.round(6)
    np.float64(675.0)
    """

    __slots__ = ("_priors",)
    _most_data_axes = 1

    def __init__(
        self,
        mean: Any = None,
        *,
        variance: Any = None,
        precision: Any = None,
        prior: ConjugatePrior | None = None,
        row_cov: Any = None,
    ) -> None:
        if variance is not None and precision is not None:
            raise TypeError("give variance or precision, not both")
        mean = _scalar_belief(mean, "mean", Normal, finite)
        variance = _scalar_belief(variance, "variance", InverseGamma, positive)
        precision = _scalar_belief(precision, "precision", Gamma, positive)
        joint = joint_belief(prior, mean=mean, variance=variance, precision=precision)

        coef: Any = None  # a Uniform is left vague here, and `Bounded` takes over
        cov = None
        if isinstance(mean, Normal):
            coef = MultivariateNormal(mean._loc[..., None], mean._variance()[..., None, None])
        elif isinstance(mean, np.ndarray):
            coef = mean[..., None, None]
        spread = variance if precision is None else precision
        if isinstance(precision, Gamma):
            spread = InverseGamma(precision.shape, scale=precision.rate)
        elif isinstance(precision, np.ndarray):
            spread = np.asarray(1 / precision)
        if not isinstance(spread, Uniform):
            cov = covariance_belief(
                spread[..., None, None] if isinstance(spread, np.ndarray) else spread, "variance"
            )[1]
        name = "variance" if precision is None else "precision"
        self._priors = ScalarPriors(mean, spread, precision is not None)
        if self._priors.are_bounded and isinstance(getattr(row_cov, "rho", None), Distribution):
            raise ValueError("a Uniform prior on the mean or the spread needs a known rho")
        beliefs = Beliefs(coef, cov, joint, True, "mean", name, precision is not None)
        self._set(beliefs, row_cov, mean=mean, variance=variance, precision=precision, prior=prior)

    variance = Parameter()
    precision = Parameter()

    def _parse(self, X: Any, Y: Any, terms: Terms | None, axis: int | None = None) -> Rows:  # type: ignore[override]
        self._require_one_array(Y)
        if axis is None and frames.is_frame(X):
            raise ValueError("x is a data frame: give one column, or axis=0 for a fit to each")
        x = np.atleast_1d(as_data(self._matched_responses(X, "x"), "x"))
        if axis is None and x.ndim > 1 and x.shape[-1] == 1 and x.size > 1:
            raise ValueError(
                f"x of shape {x.shape} is ambiguous: use x[:, 0] for one sample,"
                " or axis=-1 for many of one value each"
            )
        return Rows.of_responses((x if axis is None else np.moveaxis(x, axis, -1))[..., None], "x")

    def _terms(self, q: int, p: int) -> Terms:
        terms = super()._terms(q, p)
        if self._priors.are_bounded:
            self._priors.adjust(terms)
        return terms

    def _posterior(self, terms: Terms, moments: Array) -> Posterior:
        return (
            Bounded(terms, moments, self._priors)
            if self._priors.are_bounded
            else super()._posterior(terms, moments)
        )

    def _require_closed_form(self, terms: Terms, instead: str = "`sample` or `find_map`") -> None:
        super()._require_closed_form(terms, instead)
        if self._priors.are_bounded and terms.known_coef is None and terms.known_cov is None:
            raise ValueError(
                "with a Uniform prior and two unknown parameters there is no closed form;"
                f" use {instead}"
            )

    def _require_imputable(self) -> None:
        if self._priors.are_bounded:
            raise ValueError("missing values cannot be imputed under a Uniform prior; drop them")

    def _prior_terms(self, q: int) -> Terms:
        return self._terms(0, 1) if self._terms(0, 1).is_proper else super()._prior_terms(q)

    def _prior_draws(self, terms: Terms, size: Any, rng: np.random.Generator) -> dict[str, Array]:
        return super()._prior_draws(terms, size, rng) | self._priors.bounded_draws(
            size + terms.batch_shape, rng
        )

    def _axes(self) -> Axes:
        return dict.fromkeys(self._names(), ())

    def _names(self) -> dict[str, str]:
        return {"mean": "coef", "variance": "cov", "precision": "cov"}

    def _present(self, values: dict[str, Array]) -> dict[str, Array]:
        rest, shown = super()._present(values), {}
        if "coef" in rest:
            shown["mean"] = rest.pop("coef")[..., 0, 0]
        if "cov" in rest:
            shown["variance"] = rest.pop("cov")[..., 0, 0]
            with np.errstate(all="ignore"):
                shown["precision"] = 1 / shown["variance"]
        return shown | rest

    def _internal(self, values: Mapping[str, Any]) -> dict[str, Any]:
        rest = dict(values)
        if (precision := rest.pop("precision", None)) is not None and "variance" not in rest:
            rest["variance"] = 1 / positive(precision, "precision")
        for name, own in [("mean", "coef"), ("variance", "cov")]:
            if name in rest:
                rest[own] = as_real(rest.pop(name), name)[..., None, None]
        return rest

    def _responses(self, y: Array) -> Array:
        return y[..., 0]

    def _dress(self, name: str, posterior: Any) -> Any:
        d = _as_vector(posterior)
        if isinstance(d, dict | ScalarDistribution):  # from `Bounded`
            return d[name] if isinstance(d, dict) else d
        if isinstance(d, LocationOnly):
            return LocationOnly(d.loc[..., 0], d._reason)
        if isinstance(d, MultivariateNormal | MultivariateT):
            loc, variance = d._loc[..., 0], _factors.variances(d._rows)[..., 0]
            return (
                StudentT(d._df, loc, scale=np.sqrt(variance))
                if isinstance(d, MultivariateT)
                else Normal(loc, variance=variance)
            )
        noise = d if isinstance(d, InverseWishart) else d._noise
        shape, scale = noise._df / 2, _factors.variances(noise._scale)[..., 0] / 2
        if name == "joint":
            return NormalInverseGamma(d._loc[..., 0, 0], np.exp(-d._rows.log_det), shape, scale)
        if name == "precision":
            return Gamma(shape, rate=scale)
        given = self._priors.spread
        if isinstance(given, ScaledInverseChiSquared) or (
            given is None and self._beliefs.joint is None
        ):
            return ScaledInverseChiSquared(2 * shape, sigma2=scale / shape)
        return InverseGamma(shape, scale=scale)

    def _explain(self, fit: Fit) -> dict[str, dict[str, ArrayLike]]:
        """With one unknown parameter, the posterior mean weighs the prior mean against the data."""
        given = {
            name: value
            for name in fit
            if isinstance(value := self._parameters[name], Normal | Gamma | InverseGamma)
        }
        if len(given) != 1 or (fit._terms.known_coef is None and fit._terms.known_cov is None):
            return {}
        ((name, prior),), moments = given.items(), fit._posterior.moments
        if name == "mean":
            root = mo.pseudo_rows(moments)
            estimate = root[..., 1, 0] / root[..., 0, 0]
            weight = 1 - fit[name].variance() / prior.variance()
        else:
            scatter = _factors.squared_norm(mo.pseudo_rows(moments)[..., 1, :], 1)
            n = mo.count(moments)
            estimate = scatter / n if name == "variance" else n / scatter
            weight = (
                n / (2 * fit[name].shape - 2)
                if name == "variance"
                else scatter / (2 * fit[name].rate)
            )
        if not np.isfinite(prior.mean()).all():
            return {}
        return {name: {"prior mean": prior.mean(), "ML estimate": estimate, "weight": weight}}

    def update_from_summary(
        self, *, n: ArrayLike, mean: ArrayLike, scatter: ArrayLike | None = None
    ) -> Fit:
        """The posterior from the count, the mean and Σ (x - mean)².

        With a known variance the scatter matters only for the evidence.
        """
        scatter = None if scatter is None else finite(scatter, "scatter")[..., None, None]
        return self._from_summary(n, finite(mean, "mean")[..., None], scatter, 1)
