"""All that a fit or its draws know besides the data's statistics."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

import numpy as np

from conjugant import _factors
from conjugant._storage import Stored, are_alike, rebuilt
from conjugant._typing import Array, ArrayLike, BatchChange, DataLike, Foreign, Names, State
from conjugant.data.columns import Columns
from conjugant.data.frames import matched, standard
from conjugant.data.index import Index
from conjugant.data.inputs import Inputs
from conjugant.data.names import flattened
from conjugant.data.readers import Reader, RegressionReader
from conjugant.data.rows import Data, Rows
from conjugant.dependence.base import Statistics
from conjugant.dependence.known import KnownRows
from conjugant.dependence.matrices import MatrixRows
from conjugant.distributions.base import Family
from conjugant.distributions.conjugate_priors import ConjugatePrior
from conjugant.distributions.elliptical import VectorElliptical
from conjugant.engine.beliefs import KnownCov
from conjugant.inference.forecast import are_lagged, require_lagged
from conjugant.inference.plan import Problem
from conjugant.inference.spec import Spec
from conjugant.results.summary import Axes
from conjugant.results.view import View


class Setting(Problem, Stored):
    """A problem, with the reader of its data and the view of its answers."""

    __slots__ = (
        "forget",
        "has_labels",
        "has_origins",
        "is_lagged",
        "reader",
        "takes_vectors",
        "view",
    )

    def __init__(
        self,
        spec: Spec,
        reader: Reader,
        view: View,
        q: int,
        p: int,
        forget: float | None = None,
        is_lagged: bool = False,
        has_origins: bool = False,
    ) -> None:
        """The spec has been matched with the reader's names. q and p are the engine's.

        `forget` is that of the last update, or None if no row was ever discounted. `is_lagged` says
        that the predictors have been seen to be the responses' lags, and `has_origins` that the
        batch holds a filter's posteriors after different rows.
        """
        self.forget, self.is_lagged, self.has_origins = forget, is_lagged, has_origins
        super().__init__(spec, q, p, reader.wording())
        self.reader, self.view, columns = reader, view, reader.columns
        self.has_labels = bool(columns.predictors or columns.responses)
        # Whether the core can read two vectors as one further row.
        is_plain = type(reader) is RegressionReader and type(columns) is Columns
        self.takes_vectors = is_plain and spec.dependence.is_independent and forget in (None, 1)

    @classmethod
    def of(cls, spec: Spec, reader: Reader, view: View, q: int, p: int) -> Self:
        """For first data of these widths, whose names the reader has learnt."""
        columns = reader.columns
        if reader.names_a_batch:
            return cls(spec.matched(q, p, None, None)[0], replace(reader, q=q, p=p), view, q, p)
        spec, predictors, responses = spec.matched(q, p, columns.predictors, columns.responses)
        if (predictors, responses) != (columns.predictors, columns.responses):
            columns = replace(columns, predictors=predictors, responses=responses)
        return cls(spec, replace(reader, columns=columns, q=q, p=p), view, q, p)

    def map_batch(self, change: BatchChange) -> Self:
        if not self.is_batch:
            return self
        return rebuilt(self, spec=self.spec.map_batch(change))

    def forgetting(self, forget: float) -> Self:
        return self if forget == (self.forget or 1) else rebuilt(self, forget=float(forget))

    def having_seen(self, rows: Rows) -> Self:
        """With what is to be remembered of rows that are let go."""
        return rebuilt(self, is_lagged=True) if not self.is_lagged and are_lagged(rows) else self

    def with_prior(self, prior: ConjugatePrior | None) -> Self:
        new = self.of(
            self.spec.with_prior(prior), self.reader, self.view, self.prior.q, self.prior.p
        )
        new.is_lagged, new.has_origins = self.is_lagged, self.has_origins
        return new if self.forget is None else rebuilt(new, forget=self.forget)

    def with_columns(self, names: Names) -> Self:
        """For a batch of samples that has become the one with these columns."""
        return rebuilt(self, reader=replace(self.reader, columns=Columns(None, names)))

    @property
    def axes(self) -> Axes:
        return self.view.axes(self.reader.columns, self.spec.intercept)

    @property
    def response_names(self) -> Names:
        return None if self.reader.names_a_batch else self.reader.columns.responses

    def is_known(self, own: str) -> bool:
        """Of a parameter, by the engine's name."""
        if own == "rows":
            return isinstance(self.dependence, MatrixRows) and isinstance(
                self.dependence.rows, KnownCov
            )
        return (self.prior.known_coef if own == "coef" else self.prior.known_cov) is not None

    def known(self, only: str | None = None) -> dict[str, Array]:
        """The known values, by the engine's names. With `only`, others may be left out."""
        values, dependence = self.prior.known(), self.dependence
        if isinstance(dependence, MatrixRows):
            values |= {} if dependence.mean is None else {"coef": dependence.mean}
            if self.is_known("rows") and only in (None, "rows"):
                values["rows"] = _factors.matrix(dependence.factor)
        return values

    def inputs(self, inputs: Inputs, are_first: bool = False) -> Inputs:
        """Later data as arrays, in the order of the first data's names."""
        if inputs.groups is None and self.dependence.group_column:
            inputs = inputs._replace(groups=self.dependence.group_column)
        if inputs.are_plain and type(self.reader.columns) is Columns:
            return inputs
        return self.reader.matched(inputs, are_first)

    def read(self, inputs: Inputs, earlier: Statistics | None) -> Data:
        """Data that follows the `earlier`, or else all the first data again."""
        return self.dependence.checked(
            self.reader.read(self.inputs(inputs, earlier is None)), earlier
        )

    def read_new(
        self,
        X_new: DataLike,
        size: int | None,
        groups: object,
        row_variance: ArrayLike | None,
        earlier: Statistics,
    ) -> tuple[Data, bool]:
        """Rows to predict, and whether the user sees an axis for them."""
        if groups is None and X_new is not None:
            groups = self.dependence.group_column
        data, has_axis = self.reader.read_new(X_new, size, groups)
        is_known = isinstance(self.dependence, KnownRows)
        if isinstance(self.dependence, KnownRows) and row_variance is None:
            row_variance = self.dependence.common_variance()
        if row_variance is not None:
            if not is_known:
                self.dependence.require_independent("variances of new rows")
            data = data._replace(rows=data.rows.with_variances(row_variance))
        return self.dependence.checked(data, earlier), has_axis

    def read_history(self, history: object, statistics: Statistics) -> Foreign:
        """The series that a forecast continues."""
        self.dependence.require_independent("forecasts")
        series = self.read_responses(history, "history")
        if not self.is_lagged:
            require_lagged(self.prior, statistics.moments_at(None), series, self.forget or 1)
        if self.has_origins and np.ndim(series) < 3:
            raise ValueError(
                "these posteriors follow different rows, so each needs its own history; or forecast"
                " from the whole filter, and select the paths"
            )
        return series

    def read_responses(self, Y: DataLike, argument: str) -> Foreign:
        return matched(standard(Y, argument), self.response_names, argument)

    def labelled(self, d: object, labels: tuple[Names, ...], index: Index | None) -> object:
        """A distribution with the labels of its parameter, which it may hold as a vector."""
        if not isinstance(d, Family):
            return d
        if isinstance(d, VectorElliptical) and len(labels) == 2:
            [size], (rows, cols) = d.event_shape, labels
            width = len(cols) if cols else size // len(rows) if rows else 1
            labels = (flattened(rows, cols, (size // width, width)),)
        return d.with_labels(*labels, index=index)

    def require_alike(self, other: Setting) -> None:
        """Raises unless fits in the two settings can be merged."""
        one, two = self.reader.columns, other.reader.columns
        if type(self.view) is not type(other.view):
            raise ValueError("only fits of the same model merge, but these are of different kinds")
        if (names := (one.predictors, one.responses)) != (
            others := (two.predictors, two.responses)
        ):
            raise ValueError(f"only fits to the same columns merge, not {names} and {others}")
        if not are_alike(one, two):
            raise ValueError(
                "these fits differ in their formulas' text, or have learnt different categories or"
                " transforms from their data; fit once, and `update` that fit with the other data"
            )
        if not are_alike(self.spec, other.spec):
            raise ValueError("only fits of the same model merge, but their priors or values differ")
        if (self.reader.q, self.reader.p) != (other.reader.q, other.reader.p):
            raise ValueError("only fits with the same numbers of predictors and responses merge")

    def _state(self) -> State:
        stream = {
            "forget": self.forget,
            "is_lagged": self.is_lagged,
            "has_origins": self.has_origins,
        }
        widths = {"q": self.prior.q, "p": self.prior.p}
        return {"spec": self.spec, "reader": self.reader, "view": self.view} | widths | stream
