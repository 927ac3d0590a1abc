"""The view, the draws and the exact posterior of a `MatrixNormalModel`."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NoReturn, Self

import numpy as np

from conjugant import _factors
from conjugant._arguments import as_real
from conjugant._storage import build
from conjugant._typing import (
    Array,
    ArrayLike,
    BatchIndex,
    DataLike,
    Foreign,
    Positions,
    Seed,
    Shape,
    State,
)
from conjugant.covariance import Covariance
from conjugant.data.columns import Columns
from conjugant.data.index import Index
from conjugant.data.inputs import Inputs
from conjugant.data.readers import MatrixReader
from conjugant.data.rows import Data
from conjugant.dependence.base import Statistics
from conjugant.dependence.matrices import Averages, MatrixRows, require_finite_matrices
from conjugant.distributions.elliptical import Elliptical, MatrixElliptical
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.engine.beliefs import KnownCov
from conjugant.engine.posterior import Lines, LocationOnly, Posterior
from conjugant.engine.removal import require_digits
from conjugant.inference import pointwise
from conjugant.inference.matrix_defaults import unit_rows
from conjugant.inference.matrix_posterior import AboutMean, posterior_of, without_mean
from conjugant.inference.spec import Spec
from conjugant.results.draws import Draws, Observed
from conjugant.results.fit import Fit
from conjugant.results.history import History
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
    rows, cols = unit_rows(values["row_cov"], values["col_cov"])
    return {**values, "row_cov": rows, "col_cov": cols}


class MatrixDraws(Draws):
    """The draws of a `MatrixNormalModel`."""

    __slots__ = ("_known", "_matrices")
    _known: dict[str, Covariance]  # the known covariances, in their own forms
    _matrices: Array | None  # a copy of the data, which a pickle leaves out

    def _given(self, values: Mapping[str, Array]) -> MatrixNormal:
        """A matrix's distribution under each of these draws."""
        sides = (self._known.get(name, values[name]) for name in NAMES[1:])
        return MatrixNormal(values["mean"], *sides)

    def _precisions(self) -> tuple[Array, Array]:
        """Of the rows and of the columns."""
        rows, cols = (
            np.linalg.inv(self._known[name].dense() if name in self._known else self._values[name])
            for name in NAMES[1:]
        )
        return rows, cols

    def log_likelihood(self, X: DataLike = None) -> Array:
        """The log-density of each matrix's observed entries under each draw: (chain, draw, N).

        After a pickle, the data must be given again.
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
            raise ValueError("these draws no longer have their matrices: use log_likelihood(X)")
        return pointwise.of_matrices(x, self._given(self._values), self._precisions)

    def predictive(self, *, rng: Seed = None) -> Array:
        """A new matrix for each draw: (chain, draw, *batch, n, p)."""
        return self._given(self._values).sample(rng=rng)

    def unit_determinant(self) -> Draws:
        """The draws rescaled to |row_cov| = 1. The convergence checks are made on these."""
        rescaled = build(Draws, super()._state() | {"values": unit_determinant(self._values)})
        assert isinstance(rescaled, Draws)
        return rescaled

    def _observed(self) -> Observed | None:
        if (x := self._matrices) is None:
            return None

        def replicate(values: Mapping[str, Array], rng: Seed) -> Array:
            return np.moveaxis(self._given(values).sample(x.shape[-3], rng=rng), 0, -3)

        batch = self._values["mean"].shape[2:-2]
        return Observed(
            np.broadcast_to(x, batch + x.shape[-3:]), self._axes["mean"], None, replicate
        )

    def _state(self) -> State:
        values = {name: None if name in self._known else v for name, v in self._values.items()}
        return super()._state() | {"values": values, "known": self._known, "matrices": None}

    @classmethod
    def _from_state(cls, state: State) -> Self:
        """A known covariance is stored once, and not for each draw."""
        values, known = dict(state["values"]), state.get("known", {})
        for name, side in known.items():
            values[name] = np.broadcast_to(
                side.dense(), values["mean"].shape[:-2] + side.shape[-2:]
            )
        return super()._from_state(state | {"values": values, "known": known})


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
        rows = _rows_of(setting)
        if rows.mean is None and not isinstance(
            statistics, Averages
        ):  # as earlier formats store it
            statistics = Averages.of_moments(KnownCov(rows.factor), statistics.moments_at(None))
        super().__init__(setting, statistics, index, history)

    @staticmethod
    def _new(
        setting: Setting, statistics: Statistics, index: Index | None, history: History
    ) -> Fit:
        return MatrixFit(setting, statistics, index)

    @property
    def posterior(self) -> Posterior:
        if self._solved is None:
            self._solved = posterior_of(self._setting, self._statistics)
        return self._solved

    @property
    def n(self) -> Array:
        """The number of matrices."""
        return np.asarray(super().n / _factors.size(_rows_of(self._setting).factor))[()]

    @property
    def location_shape(self) -> Shape:
        return self._setting.reader.q or 0, self._setting.reader.p or 0

    def _require_digits(self, rest: Statistics) -> None:
        if isinstance(rest, Averages):  # whose regression is not needed for this
            require_digits(without_mean(self._setting.prior), rest.within)
        else:
            super()._require_digits(rest)

    def _selected_rows(self, data: Data, index: BatchIndex) -> Foreign:
        return data.rows  # which the new fit lets go

    def _refuse_joint(self, *args: object) -> NoReturn:
        raise TypeError("a model of matrices has no joint conjugate prior")

    joint, with_prior = property(_refuse_joint), _refuse_joint  # type: ignore[assignment]

    def predictive(self) -> Foreign:  # type: ignore[override]
        """The distribution of one new matrix."""
        return self._labelled(_predictive(self._setting, self.posterior), "mean")

    def _left_out(self, data: Data) -> Array:
        """Each matrix given the statistics of all the others."""
        setting, x, rows = self._setting, data.rows.y, _rows_of(self._setting)
        if not _are_of_same_data(rows.summarise(data), self._statistics):
            raise ValueError("these are not the fit's rows; give all its matrices: fit.loo(X)")
        batch, count = self.batch_shape, x.shape[-3]
        x = np.moveaxis(np.broadcast_to(x, batch + x.shape[-3:]), -3, 0)
        places = np.arange(1 << max(count - 1, 0).bit_length())  # those past the end count 0
        counts = (places < count).reshape(-1, *[1] * len(batch))
        padded = np.concatenate([x, np.zeros((len(places) - count, *x.shape[1:]))])
        each = rows.of_summary(counts * 1.0, padded, np.zeros((0, *x.shape[-2:])))
        others = _others(each, len(places), batch, rows.of_no_rows(0, setting.prior.p))
        others = others.map_batch(_factors.selection((places[:count],), (len(places), *batch)))
        d = _predictive(setting, posterior_of(setting, others))
        return np.moveaxis(d.logpdf(x.reshape(*x.shape[:-2], *d.event_shape)), 0, -1)


def _are_of_same_data(a: Statistics, b: Statistics) -> bool:
    if isinstance(a, Averages) and isinstance(b, Averages):
        return a.agrees_with(b)
    return a.moments_at(None).agrees_with(b.moments_at(None))


def _others(each: Statistics, count: int, batch: Shape, nothing: Statistics) -> Statistics:
    """For each item along the first batch axis, whose length is a power of 2: all the others.

    They are its neighbour and the other pairs, so nothing is subtracted and no digits are lost.
    """
    if count == 1:
        return nothing

    def taken(statistics: Statistics, length: int, chosen: Positions) -> Statistics:
        return statistics.map_batch(_factors.selection((chosen,), (length, *batch)))

    places = np.arange(count)
    pairs = taken(each, count, places[::2]).joined(taken(each, count, places[1::2]))
    other_pairs = taken(_others(pairs, count // 2, batch, nothing), count // 2, places // 2)
    return other_pairs.joined(taken(each, count, places ^ 1))


def _rows_of(setting: Setting) -> MatrixRows:
    assert isinstance(setting.dependence, MatrixRows)
    return setting.dependence


def _predictive(setting: Setting, posterior: Posterior) -> Elliptical:
    posterior.require_proper()
    if isinstance(posterior, AboutMean):
        d = posterior.new_matrix()
    else:
        factor = _rows_of(setting).factor
        n = _factors.size(factor)
        lines = Lines(0.0, np.eye(n), np.zeros((n, setting.prior.p)))
        d = posterior.joint_predictive(lines, _factors.lower(factor))
    result: Elliptical = setting.view.dress("rows", d, setting.spec)
    return result
