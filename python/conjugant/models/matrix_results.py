"""The draws and the exact posterior of a `MatrixNormalModel`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import as_real
from conjugant._core import Factor
from conjugant._typing import Array, ArrayLike, Seed, Shape, Size
from conjugant.covariance import wrap
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.models import moments as mo
from conjugant.models.dependence import Independent
from conjugant.models.exact import LocationOnly
from conjugant.models.fit import Fit, figures_of
from conjugant.models.regression import Regression
from conjugant.models.rows import Lines
from conjugant.results.draws import Draws
from conjugant.results.result import Result
from conjugant.results.summary import Axes, Summary

if TYPE_CHECKING:
    from conjugant.models.matrix_normal import MatrixNormalModel

AXES: Axes = {
    "mean": (("row", None), ("column", None)),
    "row_cov": (("row", None), ("other_row", None)),
    "col_cov": (("column", None), ("other_column", None)),
}
NAMES = tuple(AXES)


def _transposed(d: Any, n: int, p: int) -> Any:
    """A value or a distribution of an n × p matrix, as that of its transpose."""
    if isinstance(d, MultivariateNormal):
        return d.marginal(np.arange(n * p).reshape(n, p).T.ravel())
    if isinstance(d, LocationOnly):
        return LocationOnly(d.loc.mT, d._reason)
    return d if d is None else d.mT if isinstance(d, np.ndarray) else d.transpose()


def observations(X: ArrayLike) -> Array:
    x = as_real(X, "X")
    if x.ndim != 3 or 0 in x.shape[1:]:
        raise ValueError(
            f"X must have shape (N, n, p), but has {x.shape}; use X[None] for one matrix"
        )
    if not np.isfinite(x).all():
        item, row, column = np.argwhere(~np.isfinite(x))[0]
        raise ValueError(
            f"X holds {x[item, row, column]} in matrix {item}, row {row}, column {column};"
            " it must be finite"
        )
    return x


def unit_determinant(values: Mapping[str, Array]) -> dict[str, Array]:
    """The same draws with |row_cov| = 1, which the likelihood can tell apart."""
    scale = np.exp(np.linalg.slogdet(values["row_cov"])[1] / values["row_cov"].shape[-1])[
        ..., None, None
    ]
    return {**values, "row_cov": values["row_cov"] / scale, "col_cov": values["col_cov"] * scale}


class MatrixDraws(Draws):
    __slots__ = ("_matrices",)
    _matrices: Array | None  # the data, if it is small

    def log_likelihood(self, X: ArrayLike | None = None) -> Array:
        """Each matrix's log-density under each draw: (chain, draw, N). Large data must be given."""
        x = self._matrices if X is None else observations(X)
        if x is None:
            raise ValueError("these draws do not keep so many matrices: use log_likelihood(X)")
        return np.moveaxis(MatrixNormal(**self._values).logpdf(x[:, None, None]), 0, -1)

    def _state(self) -> dict[str, Any]:
        return super()._state() | {"matrices": self._matrices}

    def predictive(self, *, rng: Seed = None) -> Array:
        """A new matrix for each draw: (chain, draw, n, p)."""
        return MatrixNormal(**self._values).sample(rng=rng)

    def unit_determinant(self) -> Draws:
        """The draws rescaled to |row_cov| = 1. The convergence checks are made on these."""
        rescaled: Draws = Draws._from_state(
            super()._state() | {"values": unit_determinant(self._values)}
        )
        return rescaled


class MatrixFit(Result):
    """The exact posterior of a `MatrixNormalModel`. Its methods are like those of `Fit`.

    With one side known, the model is a regression of the rows on their place. It whitens that side,
    after transposing if that is the columns.
    """

    _axes = AXES
    __slots__ = ("_flip", "_inner", "_mean", "_model", "_regression", "_rows", "_shape")

    def __init__(
        self, model: MatrixNormalModel, shape: Shape, moments: Array | None = None
    ) -> None:
        (n, p), self._model, self._shape = shape, model, tuple(shape)
        mean, self._rows, cols = model._beliefs(n, p)
        self._flip = not isinstance(self._rows, Factor)
        if self._flip:
            mean, self._rows, cols, n, p = _transposed(mean, n, p), cols, self._rows, p, n
        cov = wrap(cols) if isinstance(cols, Factor) else cols
        self._mean = mean if isinstance(mean, np.ndarray) else None
        is_free = self._mean is None  # a known mean is subtracted, and costs no n × n design
        self._regression = Regression(
            mean if is_free else np.zeros((1, p)), cov, intercept=not is_free
        )
        terms = self._regression._terms(n * is_free, p)
        self._inner = Fit(
            self._regression,
            terms,
            Independent(mo.empty(1 + terms.q + p) if moments is None else moments),
        )

    def _fit(self, count: float, average: Array, deviations: Array) -> Fit:
        """From the average and any matrices with the deviations' scatter.

        A leading axis is a batch.
        """
        if self._flip:
            average, deviations = average.mT, deviations.mT
        terms, (n, p), white = self._inner._terms, average.shape[-2:], self._rows.whiten
        if self._mean is None:
            between = _factors.side_by_side(_factors.whitener(self._rows), white(average))
        else:
            between = white(average - self._mean)
        within = np.zeros((p, terms.q + p))
        if deviations.size:
            within[:, terms.q :] = _core.lower_root(white(deviations).reshape(-1, p).T).T
        z = mo.with_constant(
            _factors.side_by_side(np.sqrt(count) * between.mT, within.T).mT, 0.0
        ).mT
        moments = mo.from_pseudo_rows(z, 0.0, count * n, count * self._rows.log_det)
        return Fit(self._regression, terms, Independent(moments))

    def _fit_to(self, X: ArrayLike) -> Fit:
        x = observations(X)
        if x.shape[1:] != self._shape:
            raise ValueError(
                f"X has matrices of shape {x.shape[1:]}, but the fit's are {self._shape}"
            )
        average = x.sum(0) / max(len(x), 1)
        return self._fit(len(x), average, x - average)

    def _with(self, inner: Fit) -> MatrixFit:
        return MatrixFit(self._model, self._shape, inner._data.moments)

    def update(self, X: ArrayLike) -> MatrixFit:
        return self._with(self._inner.merge(self._fit_to(X)))

    def remove(self, X: ArrayLike) -> MatrixFit:
        return MatrixFit(
            self._model, self._shape, self._inner._data.without(self._fit_to(X)._data).moments
        )

    def merge(self, other: MatrixFit) -> MatrixFit:
        if (
            not isinstance(other, MatrixFit)
            or not self._model._is_like(other._model)
            or self._shape != other._shape
        ):
            raise ValueError("only fits of the same model, to matrices of one shape, merge")
        return self._with(self._inner.merge(other._inner))

    @property
    def proper(self) -> Array:
        return self._inner.proper

    def log_evidence(self) -> Array:
        return self._inner.log_evidence()

    def _oriented(self, d: Any) -> Any:
        return _transposed(d, *self._shape[::-1]) if self._flip else d

    def _present(self, values: dict[str, Array]) -> dict[str, Array]:
        names = {"coef": "mean", "cov": "row_cov" if self._flip else "col_cov"}
        return {
            names[key]: self._oriented(value) if key == "coef" else value
            for key, value in values.items()
        }

    def keys(self) -> tuple[str, ...]:
        return NAMES

    def _get(self, name: str) -> Any:
        if self._model._is_known(name):
            return getattr(self._model, name)
        return self._oriented(self._inner["coef"]) if name == "mean" else self._inner["cov"]

    def sample(self, size: Size = (), *, rng: Seed = None) -> dict[str, Array]:
        return self._present(self._inner.sample(size, rng=rng))

    def _predictive(self, inner: Fit) -> Any:
        inner._posterior.require_proper()
        n, p = _factors.size(self._rows), inner._terms.p
        z = np.eye(n, n + p) if self._mean is None else -self._mean
        return self._oriented(
            inner._posterior.joint_predictive(
                Lines(0.0, z[..., :-p], z[..., -p:]), _factors.lower(self._rows)
            )
        )

    def predictive(self) -> Any:
        """The distribution of one new matrix."""
        return self._predictive(self._inner)

    def loo(self, X: ArrayLike) -> Array:
        """Each matrix's log predictive density given the others. X is all of the fit's data."""
        x = observations(X)
        if not mo.agree(self._fit_to(x)._data.moments, self._inner._data.moments):
            raise ValueError("X must hold all the matrices of this fit")
        each = self._fit(1, x, x[:0])._data.moments
        others = np.zeros_like(each)
        for order in (
            np.arange(len(x)),
            np.arange(len(x))[::-1],
        ):  # those before it, and those after
            running = np.zeros_like(each[0])
            for i in order:
                others[i] = _core.merge(others[i], 1.0, running)
                running = _core.merge(running, 1.0, each[i])
        d = self._predictive(Fit(self._regression, self._inner._terms, Independent(others)))
        return np.asarray(d.logpdf(x.reshape(len(x), *d.event_shape)))

    def summary(self, prob: float = 0.95) -> Summary:
        self._inner._posterior.require_proper()
        figures = {
            name: figures_of(self[name], prob, self._shape)
            for name in NAMES
            if not self._model._is_known(name)
        }
        return Summary.of(
            f"Exact posterior from {self._inner.n / _factors.size(self._rows):g} matrices",
            figures,
            AXES,
        )

    def _state(self) -> dict[str, Any]:
        return {"model": self._model, "shape": self._shape, "moments": self._inner._data.moments}

    def __repr__(self) -> str:
        return f"<MatrixFit of {self._model!r}>"
