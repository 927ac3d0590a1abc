from __future__ import annotations

from typing import Any, Self

import numpy as np

from conjugant import frames
from conjugant._arguments import as_real, finite, whole_number
from conjugant._typing import Array, ArrayLike, Seed, Size
from conjugant.distributions.base import Parameter
from conjugant.distributions.conjugate_priors import ConjugatePrior
from conjugant.models.beliefs import Beliefs, covariance_belief, joint_belief, matrix_belief
from conjugant.models.columns import Columns
from conjugant.models.fit import Fit
from conjugant.models.formula import Formula
from conjugant.models.linear import LinearModel
from conjugant.models.rows import Rows, as_data
from conjugant.models.simulation import simulate
from conjugant.models.terms import Terms
from conjugant.results.summary import Axes


class Regression(LinearModel):
    """Y = X coef + E, where the rows of E are normal with covariance `cov`.

    Each parameter is a value (it is known), a distribution (its prior), or left out (vague).
    X has the shape (..., n, q) and Y (..., n, p). A one-dimensional X or Y is one column.
    In place of (X, Y), every verb takes a formula and a data frame: `update("y ~ x * g", frame)`.

    Parameters
    ----------
    coef : array_like, MatrixNormal or MultivariateNormal, optional
        Of shape (k, p), with the intercept as its first row. A prior with only q rows leaves the
        intercept flat. A MultivariateNormal is over `coef.ravel()`.
    cov : matrix or InverseWishart, optional
    row_cov : matrix, Markov or Intraclass, optional
        By default the rows are independent.
    prior : MatrixNormalInverseWishart, optional
        The joint conjugate prior, in place of `coef` and `cov`.
    intercept : bool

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
        coef: Any = None,
        cov: Any = None,
        row_cov: Any = None,
        prior: ConjugatePrior | None = None,
        intercept: bool = True,
    ) -> None:
        coef, (cov, belief) = matrix_belief(coef, "coef"), covariance_belief(cov, "cov")
        beliefs = Beliefs(coef, belief, joint_belief(prior, coef=coef, cov=cov), bool(intercept))
        self._set(beliefs, row_cov, coef=coef, cov=cov, prior=prior, intercept=bool(intercept))

    def _labelled(self, X: Any, Y: Any) -> Self:
        if not isinstance(X, str):
            names = frames.names_of(X), frames.names_of(Y)
            return self._with_columns(Columns(*names) if any(names) else None)
        formula = Formula.of(X, Y)
        if formula.has_intercept == self.intercept:
            return self._with_columns(formula)
        if formula.has_intercept:
            raise ValueError(f'intercept is False, so the formula must say so too: "{X} - 1"')
        return self._from_state(self._parameters | {"intercept": False, "columns": formula})

    def _axes(self) -> Axes:
        columns = self._columns or Columns(None, None)
        rows = columns.predictors
        if rows is not None and self.intercept:
            rows = ("Intercept", *rows)
        return {
            "coef": (("predictor", rows), ("response", columns.responses)),
            "cov": (("response", columns.responses), ("other_response", columns.responses)),
        }

    def _parse(self, X: Any, Y: Any, terms: Terms | None) -> Rows:  # type: ignore[override]
        if self._columns or type(X) is not np.ndarray or type(Y) is not np.ndarray:
            X, Y = (self._columns or Columns(None, None)).split(X, Y)
        if Y is None:
            raise TypeError("a regression needs both X and Y")
        x, y = as_data(X, "X"), as_data(Y, "Y")
        if x.ndim < 2:
            # Once a fit knows its widths, two vectors that match them are one row.
            is_one_row = terms is not None and y.ndim < 2 and (x.size, y.size) == (terms.q, terms.p)
            if is_one_row:
                return Rows(x.reshape(1, -1), y.reshape(1, -1))
            x = x.reshape(-1, 1)
        if y.ndim < 2:
            y = y.reshape(-1, 1)
        elif y.ndim < x.ndim and y.shape == x.shape[:-1]:
            if y.shape[-2] == y.shape[-1]:
                raise ValueError(
                    f"Y of shape {y.shape} is ambiguous: use Y[..., None] for one response per data"
                    " set, or Y[None] to share it"
                )
            y = y[..., None]
        if x.shape[-2] != y.shape[-2]:
            raise ValueError(
                f"X has {x.shape[-2]} rows, but Y has {y.shape[-2]}; rows are observations"
            )
        return Rows(x, y)

    def _new_rows(self, X_new: Any, size: int | None, q: int | None) -> tuple[Array, bool]:
        if X_new is None or size is not None:
            raise TypeError("a regression predicts at X_new, which also gives the number of rows")
        x = as_real((self._columns or Columns(None, None)).design(X_new, "X_new"), "X_new")
        is_one_row = x.ndim == 0 or (x.ndim == 1 and q not in (None, 1))
        x = x if x.ndim > 1 else x.reshape(1, -1) if is_one_row else x[:, None]
        if q not in (None, x.shape[-1]):
            raise ValueError(f"X_new has {x.shape[-1]} columns, but the fit has {q} predictors")
        return (x if np.isfinite(x).all() else finite(x, "X_new", 2)), not is_one_row

    def update_from_summary(
        self, *, n: ArrayLike, mean: ArrayLike, scatter: ArrayLike, responses: int | None = None
    ) -> Fit:
        """The posterior from the count, the mean and the centred scatter of the columns [X Y].

        `responses` is the number of columns of Y, which is needed unless a prior gives it.
        """
        mean, p = finite(mean, "mean", 1), responses or self._beliefs.responses
        if p is None or whole_number(p, "responses", 1) > mean.shape[-1]:
            raise ValueError(
                f"responses must say how many of the {mean.shape[-1]} columns belong to Y"
            )
        return self._from_summary(n, mean, finite(scatter, "scatter", 2), p)

    def simulate(
        self, X: ArrayLike, size: Size = (), *, groups: ArrayLike | None = None, rng: Seed = None
    ) -> dict[str, Array]:
        """Parameters from the prior, and under "data" the responses at X, as (*size, n, p)."""
        return simulate(self, self._new_rows(X, None, None)[0], size, groups, rng)
