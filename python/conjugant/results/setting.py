"""All that a fit or its draws know besides the data's statistics."""

from __future__ import annotations

from dataclasses import replace
from typing import Self

from conjugant import _factors
from conjugant._storage import Stored, are_alike
from conjugant._typing import Array, BatchChange, DataLike, Foreign, Names, State
from conjugant.data.columns import Columns
from conjugant.data.frames import matched, standard
from conjugant.data.index import Index
from conjugant.data.inputs import Inputs
from conjugant.data.names import flattened
from conjugant.data.readers import Reader, RegressionReader
from conjugant.data.rows import Data
from conjugant.dependence.base import Statistics
from conjugant.dependence.matrices import MatrixRows
from conjugant.distributions.base import Family
from conjugant.distributions.elliptical import VectorElliptical
from conjugant.engine.beliefs import KnownCov
from conjugant.inference.plan import Problem
from conjugant.inference.spec import Spec
from conjugant.results.summary import Axes
from conjugant.results.view import View


class Setting(Problem, Stored):
    """A problem, with the reader of its data and the view of its answers."""

    __slots__ = ("has_labels", "reader", "takes_vectors", "view")

    def __init__(self, spec: Spec, reader: Reader, view: View, q: int, p: int) -> None:
        """The spec has been matched with the reader's names. q and p are the engine's."""
        super().__init__(spec, q, p, reader.wording())
        self.reader, self.view, columns = reader, view, reader.columns
        self.has_labels = bool(columns.predictors or columns.responses)
        # Whether the core can read two vectors as one further row.
        is_plain = type(reader) is RegressionReader and type(columns) is Columns
        self.takes_vectors = is_plain and spec.dependence.is_independent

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
        return type(self)(
            self.spec.map_batch(change), self.reader, self.view, self.prior.q, self.prior.p
        )

    def with_columns(self, names: Names) -> Self:
        """For a batch of samples that has become the one with these columns."""
        reader = replace(self.reader, columns=Columns(None, names))
        return type(self)(self.spec, reader, self.view, self.prior.q, self.prior.p)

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
        self, X_new: DataLike, size: int | None, groups: object, earlier: Statistics | None
    ) -> tuple[Data, bool]:
        """Rows to predict, and whether the user sees an axis for them."""
        if groups is None and X_new is not None:
            groups = self.dependence.group_column
        data, has_axis = self.reader.read_new(X_new, size, groups)
        return self.dependence.checked(data, earlier), has_axis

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
        widths = {"q": self.prior.q, "p": self.prior.p}
        return {"spec": self.spec, "reader": self.reader, "view": self.view} | widths
