"""The view, the draws and the exact posterior of a `MatrixNormalModel`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from conjugant import _factors
from conjugant._arguments import as_real
from conjugant._storage import build
from conjugant._typing import Array, ArrayLike, DataLike, Foreign, Seed, Shape, State
from conjugant.data.columns import Columns
from conjugant.data.index import Index
from conjugant.data.inputs import Inputs
from conjugant.data.readers import MatrixReader
from conjugant.data.rows import Data
from conjugant.dependence.base import Statistics
from conjugant.dependence.matrices import MatrixRows, require_finite_matrices
from conjugant.distributions.elliptical import Elliptical, MatrixElliptical
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.engine.moments import Moments
from conjugant.engine.posterior import Lines, LocationOnly, Posterior
from conjugant.inference import pointwise
from conjugant.inference.leave_one_out import require_own_data
from conjugant.inference.spec import Spec
from conjugant.results.draws import Draws, Observed
from conjugant.results.fit import Fit
from conjugant.results.history import MOST_VALUES_PICKLED, History
from conjugant.results.setting import Setting
from conjugant.results.summary import Axes
from conjugant.results.view import View

NAMES = ("mean", "row_cov", "col_cov")


@dataclass(frozen=True, eq=False, repr=False)
class MatrixView(View):
    """It undoes the transposing of matrices whose only known covariance is that of the columns."""

    is_transposed: bool = False
    location = "mean"
    observations = "matrices"

    @property
    def names(self) -> Mapping[str, str]:
        own = ("coef", "cov", "rows") if self.is_transposed else ("coef", "rows", "cov")
        return dict(zip(NAMES, own, strict=True))

    def axes(self, columns: Columns, intercept: bool) -> Axes:
        row, column = ("matrix_row", columns.predictors), ("matrix_column", columns.responses)
        return {
            "mean": (row, column),
            "row_cov": (row, ("other_matrix_row", columns.predictors)),
            "col_cov": (column, ("other_matrix_column", columns.responses)),
        }

    def shown(self, name: str, value: Array) -> Array:
        return value.mT if name == "mean" and self.is_transposed else value

    def hidden(self, name: str, value: ArrayLike) -> ArrayLike:
        return self.shown(name, as_real(value, name)) if name == "mean" else value

    def dress(self, name: str, distribution: object, spec: Spec) -> Foreign:
        d = distribution
        if not self.is_transposed or name not in ("mean", "rows"):
            return d
        if isinstance(d, LocationOnly):
            return LocationOnly(d.loc.mT, d.reason)
        if isinstance(d, MultivariateNormal):
            return d.marginal(
                np.arange(d.event_shape[0]).reshape(-1, spec.responses or 1).T.ravel()
            )
        assert isinstance(d, MatrixElliptical)
        return d.transpose()


def unit_determinant(values: Mapping[str, Array]) -> dict[str, Array]:
    """The same draws with |row_cov| = 1, which the likelihood can tell apart."""
    rows = values["row_cov"]
    scale = np.exp(np.linalg.slogdet(rows)[1] / rows.shape[-1])[..., None, None]
    return {**values, "row_cov": rows / scale, "col_cov": values["col_cov"] * scale}


class MatrixDraws(Draws):
    """The draws of a `MatrixNormalModel`."""

    __slots__ = ("_matrices",)
    _matrices: Array | None  # a copy of the data, unless a pickle has left it out

    def _parameters(self) -> list[Array]:
        return [self._values[name] for name in NAMES]

    def log_likelihood(self, X: DataLike = None) -> Array:
        """The log-density of each matrix's observed entries under each draw: (chain, draw, N).

        Large data that a pickle has left out must be given again.
        """
        mean, x = self._values["mean"], self._matrices
        if mean.ndim > 4:
            raise ValueError("the pointwise log-likelihood is for one data set, not for a batch")
        if X is not None:
            reader = MatrixReader(
                Columns(*(names for _, names in self._axes["mean"])), *mean.shape[2:]
            )
            x = reader.read(reader.matched(Inputs(X))).rows.y
            require_finite_matrices(x, may_miss=True)
        if x is None:
            raise ValueError("these draws do not keep so many matrices: use log_likelihood(X)")
        return pointwise.of_matrices(x, *self._parameters())

    def predictive(self, *, rng: Seed = None) -> Array:
        """A new matrix for each draw: (chain, draw, *batch, n, p)."""
        return MatrixNormal(*self._parameters()).sample(rng=rng)

    def unit_determinant(self) -> Draws:
        """The draws rescaled to |row_cov| = 1. The convergence checks are made on these."""
        rescaled = build(Draws, super()._state() | {"values": unit_determinant(self._values)})
        assert isinstance(rescaled, Draws)
        return rescaled

    def _observed(self) -> Observed | None:
        if (x := self._matrices) is None:
            return None

        def replicate(values: Mapping[str, Array], rng: Seed) -> Array:
            d = MatrixNormal(*(values[name] for name in NAMES))
            return np.moveaxis(d.sample(x.shape[-3], rng=rng), 0, -3)

        batch = self._values["mean"].shape[2:-2]
        return Observed(
            np.broadcast_to(x, batch + x.shape[-3:]), self._axes["mean"], None, replicate
        )

    def _state(self) -> State:
        is_small = self._matrices is not None and self._matrices.size <= MOST_VALUES_PICKLED
        return super()._state() | {"matrices": self._matrices if is_small else None}


class MatrixFit(Fit):
    """The exact posterior of a `MatrixNormalModel`, in which an observation is a whole matrix."""

    __slots__ = ()

    def __init__(
        self,
        setting: Setting,
        statistics: Statistics,
        index: Index | None = None,
        history: History = None,
    ) -> None:
        super().__init__(setting, statistics, index)

    @staticmethod
    def _new(
        setting: Setting, statistics: Statistics, index: Index | None, history: History
    ) -> Fit:
        return MatrixFit(setting, statistics, index)

    @property
    def n(self) -> Array:
        """The number of matrices."""
        return np.asarray(super().n / _factors.size(_rows_of(self._setting).factor))[()]

    @property
    def location_shape(self) -> Shape:
        return self._setting.reader.q or 0, self._setting.reader.p or 0

    def _refuse_joint(self, *args: object) -> NoReturn:
        raise TypeError("a model of matrices has no joint conjugate prior")

    joint, with_prior = property(_refuse_joint), _refuse_joint  # type: ignore[assignment]

    def predictive(self) -> Foreign:  # type: ignore[override]
        """The distribution of one new matrix."""
        return self._labelled(_predictive(self._setting, self.posterior), "mean")

    def _left_out(self, data: Data) -> Array:
        """Each matrix given the moments of those before it and of those after it."""
        setting, x, rows = self._setting, data.rows.y, _rows_of(self._setting)
        require_own_data(setting, self.posterior, rows.summarise(data).moments, "fit.loo(X)")
        x = np.moveaxis(np.broadcast_to(x, self.batch_shape + x.shape[-3:]), -3, 0)
        each = rows.of_summary(1, x, x[..., None, :, :][..., :0, :, :]).packed
        others = np.zeros_like(each)
        for order in (range(len(x)), reversed(range(len(x)))):
            running = Moments(np.zeros(each.shape[1:]))
            for i in order:
                others[i] = (Moments(others[i]) + running).packed
                running += Moments(each[i])
        d = _predictive(setting, setting.posterior(Moments(others)))
        return np.moveaxis(d.logpdf(x.reshape(*x.shape[:-2], *d.event_shape)), 0, -1)


def _rows_of(setting: Setting) -> MatrixRows:
    assert isinstance(setting.dependence, MatrixRows)
    return setting.dependence


def _predictive(setting: Setting, posterior: Posterior) -> Elliptical:
    posterior.require_proper()
    rows, p = _rows_of(setting), setting.prior.p
    n = _factors.size(rows.factor)
    z = np.eye(n, n + p) if rows.mean is None else -rows.mean
    d = posterior.joint_predictive(
        Lines(0.0, z[..., :-p], z[..., -p:]), _factors.lower(rows.factor)
    )
    result: Elliptical = setting.view.dress("rows", d, setting.spec)
    return result
