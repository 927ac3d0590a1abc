"""Multivariate linear regression."""

from __future__ import annotations

from dataclasses import replace

from conjugant._arguments import whole_number
from conjugant._typing import Array, ArrayLike, DataLike, Seed, Size
from conjugant.covariance import MatrixLike
from conjugant.data.formula import Formula
from conjugant.data.readers import Reader, RegressionReader
from conjugant.distributions.base import Distribution, Parameter
from conjugant.distributions.conjugate_priors import ConjugatePrior
from conjugant.inference.arguments import read_coef, read_cov, read_rows, require_joint
from conjugant.inference.spec import Spec
from conjugant.models.base import Model
from conjugant.results.fit import Fit
from conjugant.results.setting import Setting

READER = RegressionReader()


class Regression(Model):
    """Y = X coef + E, where the rows of E are normal with covariance `cov`.

    Each parameter is a value (it is known), a distribution (its prior), or left out (vague).
    X has the shape (..., n, q) and Y (..., n, p). A one-dimensional X or Y is one column.
    In place of (X, Y), every verb takes a formula and a data frame: `update("y ~ x * g", frame)`.

    Parameters
    ----------
    coef : array_like, MatrixNormal or MultivariateNormal, optional
        Of shape (k, p), with the intercept as its first row. A prior with only q rows leaves the
        intercept flat. A MultivariateNormal is over `coef.ravel()`.
    cov : matrix, InverseWishart or "vague", optional
    row_cov : matrix, Markov or Intraclass, optional
        By default the rows are independent.
    prior : MatrixNormalInverseWishart, optional
        The joint conjugate prior, in place of `coef` and `cov`.
    intercept : bool

    Examples
    --------
    >>> fit = Regression().update([0, 1, 2, 3], [1.0, 2.9, 5.1, 7.0])
    >>> fit["coef"].mean().round(2)
    array([[0.97],
           [2.02]])
    """

    __slots__ = ()
    coef = Parameter()
    cov = Parameter()
    row_cov = Parameter()
    prior = Parameter()
    intercept = Parameter()

    def __init__(
        self,
        coef: ArrayLike | Distribution | None = None,
        cov: MatrixLike | Distribution | None = None,
        row_cov: MatrixLike | None = None,
        prior: ConjugatePrior | None = None,
        intercept: bool = True,
    ) -> None:
        first, second, rows = read_coef(coef, "coef"), read_cov(cov, "cov"), read_rows(row_cov)
        spec = Spec.of(
            first, second, require_joint(prior, coef=coef, cov=cov), rows.belief, bool(intercept)
        )
        self._set(
            spec,
            READER,
            coef=first.kept,
            cov=second.kept,
            prior=prior,
            intercept=bool(intercept),
            row_cov=rows.kept,
        )

    def _new_setting(self, reader: Reader, q: int, p: int) -> Setting:
        spec, columns = self._spec, reader.columns
        if isinstance(columns, Formula) and columns.has_intercept != spec.intercept:
            if columns.has_intercept:
                raise ValueError(
                    f'intercept is False, so the formula must say so too: "{columns.text} - 1"'
                )
            spec = replace(spec, intercept=False)
        return Setting.of(spec, reader, self._view, q, p)

    def update_from_summary(
        self, *, n: ArrayLike, mean: ArrayLike, scatter: ArrayLike, responses: int | None = None
    ) -> Fit:
        """The posterior from the count, the mean and the centred scatter of the columns [X Y].

        `responses` is the number of columns of Y, which is needed unless a prior gives it.
        """
        if (p := responses or self._spec.responses) is None:
            raise ValueError("responses must say how many of the columns belong to Y")
        return self._from_summary(n, mean, scatter, whole_number(p, "responses", 1))

    def simulate(
        self, X: DataLike, size: Size = (), *, groups: ArrayLike | None = None, rng: Seed = None
    ) -> dict[str, Array]:
        """Parameters from the prior, and under "data" the responses at X, as (*size, n, p)."""
        return self._simulate(X, None, size, groups, rng)
