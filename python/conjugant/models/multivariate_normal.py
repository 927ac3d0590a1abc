"""The Normal model of vectors: a regression on a constant."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from conjugant import _factors
from conjugant._arguments import as_real, whole_number
from conjugant._typing import Array, ArrayLike, Foreign, Seed, Size
from conjugant.covariance import MatrixLike, wrap
from conjugant.data.columns import Columns
from conjugant.data.readers import Reader
from conjugant.distributions.base import Distribution, Parameter
from conjugant.distributions.conjugate_priors import ConjugatePrior, NormalInverseWishart
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.matrix_t import MatrixT
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.multivariate_t import MultivariateT
from conjugant.engine.posterior import LocationOnly
from conjugant.inference.arguments import read_coef, read_cov, read_rows, require_joint
from conjugant.inference.spec import Spec
from conjugant.models.base import Model
from conjugant.results.fit import Fit
from conjugant.results.summary import Axes
from conjugant.results.view import View


@dataclass(frozen=True, eq=False, repr=False)
class VectorView(View):
    """The one row of coefficients is the mean."""

    location = "mean"

    @property
    def names(self) -> Mapping[str, str]:
        return {"mean": "coef", "cov": "cov"}

    def axes(self, columns: Columns, intercept: bool) -> Axes:
        cov = super().axes(columns, intercept)["cov"]
        return {"mean": cov[:1], "cov": cov}

    def shown(self, name: str, value: Array) -> Array:
        return value[..., 0, :] if name == "mean" else value

    def hidden(self, name: str, value: ArrayLike) -> ArrayLike:
        return as_real(value, name)[..., None, :] if name == "mean" else value

    def dress(self, name: str, distribution: object, spec: Spec) -> Foreign:
        d = distribution
        if isinstance(d, LocationOnly):
            return LocationOnly(d.loc[..., 0, :], d.reason)
        if not isinstance(d, MatrixNormal | MatrixT | ConjugatePrior):
            return d
        loc, variance = d.location[..., 0, :], _factors.variances(d.row_factor)[..., 0]
        if isinstance(d, ConjugatePrior):
            return NormalInverseWishart(loc, 1 / variance, d.noise.df, wrap(d.noise.scale_factor))
        if isinstance(d, MatrixNormal):
            return MultivariateNormal(loc, wrap(_factors.scaled(d.col_factor, variance)))
        return MultivariateT(d.df, loc, wrap(_factors.scaled(d.col_factor, variance / d.df)))


class MeanModel(Model):
    """A model without predictors."""

    __slots__ = ()
    mean = Parameter()
    prior = Parameter()
    row_cov = Parameter()

    def simulate(
        self, n: int, size: Size = (), *, groups: ArrayLike | None = None, rng: Seed = None
    ) -> dict[str, Array]:
        """Parameters drawn from the prior, and under "data" n observations for each draw."""
        return self._simulate(None, whole_number(n, "n", 1), size, groups, rng)


class MultivariateNormalModel(MeanModel):
    """The rows of X, of shape (..., n, p), are normal with this mean and covariance.

    Each parameter is a value (it is known), a distribution (its prior), or left out (vague).

    Parameters
    ----------
    mean : array_like or MultivariateNormal, optional
    cov : matrix, InverseWishart or "vague", optional
        "vague" asks for the textbook's |Σ|^(-(p + 1)/2) by name.
    row_cov : matrix, Markov or Intraclass, optional
        By default the rows are independent.
    prior : NormalInverseWishart, optional
        The joint conjugate prior, in place of `mean` and `cov`.

    Examples
    --------
    >>> MultivariateNormalModel(cov=[[1, 0], [0, 1]]).update([[1, 2], [3, 6]])["mean"].mean()
    array([2., 4.])
    """

    __slots__ = ()
    _view = VectorView()
    cov = Parameter()

    def __init__(
        self,
        mean: ArrayLike | MultivariateNormal | None = None,
        cov: MatrixLike | Distribution | None = None,
        row_cov: MatrixLike | None = None,
        prior: ConjugatePrior | None = None,
    ) -> None:
        first, second, rows = (
            read_coef(mean, "mean", is_row=True),
            read_cov(cov, "cov"),
            read_rows(row_cov),
        )
        spec = Spec.of(
            first, second, require_joint(prior, mean=mean, cov=cov), rows.belief, coef_name="mean"
        )
        self._set(
            spec,
            Reader(p=spec.responses),
            mean=first.kept,
            cov=second.kept,
            prior=prior,
            row_cov=rows.kept,
        )

    def update_from_summary(
        self, *, n: ArrayLike, mean: ArrayLike, scatter: ArrayLike | None = None
    ) -> Fit:
        """The posterior from the count, the mean and Σ (x - mean)(x - mean)'.

        With a known covariance the scatter matters only for the evidence.
        """
        return self._from_summary(n, mean, scatter, None)
