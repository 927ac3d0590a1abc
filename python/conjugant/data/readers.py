"""From the arguments of a call to `Data`: one reader for each layout in which models take rows.

A model's reader knows nothing of the data. A fit's has learnt the first data's names and widths,
and holds all later data to them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from conjugant._arguments import as_real, require_finite_table, whole_number
from conjugant._storage import StoredRecord
from conjugant._typing import Array, DataLike, Foreign, Names
from conjugant.data import frames
from conjugant.data.columns import NO_COLUMNS, Columns
from conjugant.data.formula import Formula
from conjugant.data.index import as_labels
from conjugant.data.inputs import Inputs
from conjugant.data.labelled import Labelled
from conjugant.data.parameters import PLAIN, aligned, labelled
from conjugant.data.rows import Data, Rows, Wording, as_data


def _own_names(table: object, used: tuple[str, ...]) -> Names:
    """The table's columns, without those that hold weights, counts or groups."""
    names = frames.names_of(table)
    return tuple(name for name in names if name not in used) if names and used else names


def _runs_down_columns(inputs: Inputs) -> bool:
    """Whether the observations of a scalar model's table lie along another axis than its last."""
    last = inputs.X.values.ndim - 1 if isinstance(inputs.X, Labelled) else 1
    return not frames.is_series(inputs.X) and inputs.axis not in (None, -1, last)


def _row_labels(value: Foreign, name: str, count: int) -> Array | None:
    if value is None:
        return None
    if (labels := as_labels(value, name)).shape != (count,):
        found = f"{len(labels)} labels" if labels.ndim == 1 else f"shape {labels.shape}"
        raise ValueError(f"{name} has {found}, but the data has {count} rows")
    return labels


@dataclass(frozen=True, eq=False, repr=False)
class Reader(StoredRecord):
    """This one reads (..., n, p): rows of responses."""

    columns: Columns = NO_COLUMNS
    q: int | None = None  # None until the first data
    p: int | None = None  # before that, what the priors say
    argument: ClassVar[str] = "X"  # that holds the responses
    data_axes: ClassVar[int] = 2  # of one data set
    matrix_axes: ClassVar[int] = 0  # 1 where each observation is a matrix, and not a row
    names_a_batch: ClassVar[bool] = False  # whether its columns are data sets, and not responses

    def wording(self) -> Wording:
        columns = self.columns
        return Wording(self.argument, columns.predictors, columns.responses, columns.hint)

    def learnt(self, inputs: Inputs) -> tuple[Self, Inputs]:
        """The reader with the names of this first data, and the data as arrays."""
        columns, inputs = self._learn(self._resolved(inputs))
        return (self if columns is NO_COLUMNS else replace(self, columns=columns)), inputs

    def learnt_from_new(self, X_new: DataLike, used: tuple[str, ...]) -> Self:
        """With the names of rows to predict, where there has been no data."""
        names = _own_names(frames.standard(X_new, "X_new"), used)
        return replace(self, columns=Columns(names, None)) if names else self

    def matched(self, inputs: Inputs, are_first: bool = False) -> Inputs:
        """Later data as arrays. `are_first` says that it is the first data again."""
        return self._matched(self._resolved(inputs), self.columns, are_first)

    def read(self, inputs: Inputs) -> Data:
        """From arrays, which are checked but not copied."""
        rows = self._rows(inputs)
        if self.q is not None and self.widths(rows) != (self.q, self.p):
            raise self._widths_error(*self.widths(rows))
        if self.columns is not NO_COLUMNS:
            rows = rows._replace(wording=self.wording())
        if inputs.weights is inputs.counts is inputs.groups is inputs.by is inputs.index is None:
            return Data(rows, None, None, None, inputs.batch_index)
        n = rows.length
        groups, by = _row_labels(inputs.groups, "groups", n), _row_labels(inputs.by, "by", n)
        index = inputs.index if inputs.index is not None and len(inputs.index) == n else None
        return Data(
            rows.weighted(inputs.weights, inputs.counts), groups, by, index, inputs.batch_index
        )

    def read_new(self, X_new: DataLike, size: int | None, groups: object) -> tuple[Data, bool]:
        """Rows to predict, without responses; and whether the user sees an axis for them."""
        if X_new is not None:
            raise TypeError("this model has no predictors; use size= for several new rows")
        x = np.empty((1 if size is None else whole_number(size, "size", 1), 0))
        return Data(Rows(x, x), _row_labels(groups, "groups", len(x))), size is not None

    def is_lazy(self, inputs: Inputs) -> bool:
        """Whether these arrays are to be read block by block."""
        is_plain = type(inputs.X) is np.ndarray and type(inputs.Y) in PLAIN
        return (
            not is_plain
            and self.data_axes > 0
            and (frames.is_lazy(inputs.X) or frames.is_lazy(inputs.Y))
        )

    def widths(self, rows: Rows) -> tuple[int, int]:
        return rows.x.shape[-1], rows.y.shape[-1]

    def _widths_error(self, q: int, p: int) -> ValueError:
        return ValueError(
            f"the data has {q} predictors and {p} responses, but the fit has {self.q} and {self.p}"
        )

    def _resolved(self, inputs: Inputs) -> Inputs:
        return inputs.resolved()

    def _learn(self, inputs: Inputs) -> tuple[Columns, Inputs]:
        names = self._names_in(inputs)
        columns = Columns(*names) if any(names) else NO_COLUMNS
        return columns, self._matched(inputs, columns, True)

    def _names_in(self, inputs: Inputs) -> tuple[Names, Names]:
        return None, _own_names(inputs.X, inputs.used)

    def _matched(self, inputs: Inputs, columns: Columns, are_first: bool) -> Inputs:
        return inputs._replace(X=frames.matched(inputs.X, columns.responses, "X"))

    def _only_array(self, inputs: Inputs) -> Array:
        if inputs.Y is not None:
            raise TypeError("this model takes one array of data; for predictors, use Regression")
        return as_data(inputs.X, self.argument)

    def _refuse_axis(self, inputs: Inputs) -> None:
        if inputs.axis is not None:
            raise TypeError("only NormalModel takes axis; here, rows are observations")

    def _rows(self, inputs: Inputs) -> Rows:
        self._refuse_axis(inputs)
        x = self._only_array(inputs)
        if x.ndim < 2:
            if x.size != self.p:
                raise ValueError(
                    f"X must have shape (n, p), but has {x.shape}; use X[None] for one row,"
                    " or X[:, None] for one variable"
                )
            x = x.reshape(1, -1)
        return Rows.of_responses(x, IN_X)


IN_X, IN_SMALL_X = Wording("X"), Wording("x")


@dataclass(frozen=True, eq=False, repr=False)
class ScalarReader(Reader):
    """(..., n). A frame is a batch, with a data set in each column or in each row."""

    argument = "x"
    data_axes = 1
    names_a_batch = True

    def wording(self) -> Wording:
        return IN_SMALL_X

    def _names_in(self, inputs: Inputs) -> tuple[Names, Names]:
        return super()._names_in(inputs) if _runs_down_columns(inputs) else (None, None)

    def _resolved(self, inputs: Inputs) -> Inputs:
        """A list of series is a batch of data sets, whose indexes have nothing in common."""
        is_list = isinstance(inputs.X, list | tuple) and inputs.axis in (None, -1, 1)
        return (inputs._replace(X=as_real(inputs.X, "x")) if is_list else inputs).resolved("x")

    def _matched(self, inputs: Inputs, columns: Columns, are_first: bool) -> Inputs:
        x, names = inputs.X, columns.responses
        if frames.is_series(x):
            is_row = frames.is_row(x, names)  # one value for each fit
            values = frames.matched(x, names if is_row else None, "x")
            return inputs._replace(X=values[None], axis=0) if is_row else inputs._replace(X=values)
        own = _own_names(x, inputs.used)
        if inputs.axis is None and inputs.used and own and len(own) == 1:
            return inputs._replace(X=frames.matched(frames.column(x, own[0]), None, "x"))
        if inputs.axis is None and frames.is_frame(x):
            raise ValueError("x is a data frame: give one column, or axis=0 for a fit to each")
        values = frames.matched(x, names or own, "x")
        if _runs_down_columns(inputs):
            index = inputs.index if inputs.axis in (-2, np.ndim(values) - 2) else None
            return inputs._replace(X=values, index=index, batch_index=names or own)
        if names and own:
            raise ValueError("the fit has one item for each column of a frame, so give axis=0")
        return inputs._replace(X=values, index=None, batch_index=inputs.index)

    def _rows(self, inputs: Inputs) -> Rows:
        x, axis = np.atleast_1d(self._only_array(inputs)), inputs.axis
        if axis is None and x.ndim > 1 and x.shape[-1] == 1 and x.size > 1:
            raise ValueError(
                f"x of shape {x.shape} is ambiguous: use x[:, 0] for one sample,"
                " or axis=-1 for many of one value each"
            )
        x = x if axis is None else np.moveaxis(x, axis, -1)
        return Rows.of_responses(x[..., None], IN_SMALL_X)


@dataclass(frozen=True, eq=False, repr=False)
class RegressionReader(Reader):
    """X (..., n, q) and Y (..., n, p), or a formula and a table."""

    argument = "Y"

    def _learn(self, inputs: Inputs) -> tuple[Columns, Inputs]:
        if not isinstance(inputs.X, str):
            return super()._learn(inputs)
        formula, x, y = Formula.of(inputs.X, inputs.Y)
        return formula, inputs._replace(X=x, Y=y)

    def _names_in(self, inputs: Inputs) -> tuple[Names, Names]:
        return _own_names(inputs.X, inputs.used), _own_names(inputs.Y, inputs.used)

    def _matched(self, inputs: Inputs, columns: Columns, are_first: bool) -> Inputs:
        if isinstance(inputs.X, str) and not isinstance(columns, Formula):
            raise TypeError("this fit was not made from a formula; give X and Y")
        x, y = columns.split(inputs.X, inputs.Y, are_first)
        return inputs._replace(X=x, Y=y)

    def _rows(self, inputs: Inputs) -> Rows:
        self._refuse_axis(inputs)
        if inputs.Y is None:
            raise TypeError("a regression needs both X and Y")
        x, y = as_data(inputs.X, "X"), as_data(inputs.Y, "Y")
        if x.ndim < 2:
            # Once a fit knows its widths, two vectors that match them are one row.
            if y.ndim < 2 and (x.size, y.size) == (self.q, self.p):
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

    def read_new(self, X_new: DataLike, size: int | None, groups: object) -> tuple[Data, bool]:
        if X_new is None or size is not None:
            raise TypeError("a regression predicts at X_new, which also gives the number of rows")
        inputs = Inputs(X_new, groups=groups)
        inputs = inputs if inputs.are_plain else inputs.resolved("X_new")
        is_plain = type(X_new) is np.ndarray and type(self.columns) is Columns
        x = as_real(X_new if is_plain else self.columns.design(inputs.X, "X_new"), "X_new")
        is_one_row = x.ndim == 0 or (x.ndim == 1 and self.q not in (None, 1))
        x = x if x.ndim > 1 else x.reshape(1, -1) if is_one_row else x[:, None]
        if self.q not in (None, x.shape[-1]):
            raise ValueError(
                f"X_new has {x.shape[-1]} columns, but the fit has {self.q} predictors"
            )
        require_finite_table("X_new", x, self.columns.predictors)
        count, index = x.shape[-2], inputs.index
        is_own = index is not None and len(index) == count and not is_one_row
        groups = inputs.groups if groups is None else np.atleast_1d(inputs.groups)
        rows, labels = Rows(x, x[..., :0]), _row_labels(groups, "groups", count)
        return Data(rows, labels, None, index if is_own else None), not is_one_row


@dataclass(frozen=True, eq=False, repr=False)
class MatrixReader(Reader):
    """(..., N, n, p). The predictors' names and number are those of the matrices' rows."""

    data_axes = 0  # it is never read in blocks
    matrix_axes = 1

    def _resolved(self, inputs: Inputs) -> Inputs:
        return inputs._replace(X=labelled(inputs.X, 2, "X") or inputs.X)

    def _names_in(self, inputs: Inputs) -> tuple[Names, Names]:
        labels = inputs.X.labels if isinstance(inputs.X, Labelled) else ()
        *_, rows, cols = None, None, *labels
        return rows, cols

    def _matched(self, inputs: Inputs, columns: Columns, are_first: bool) -> Inputs:
        return inputs._replace(X=aligned(inputs.X, (columns.predictors, columns.responses), "X"))

    def widths(self, rows: Rows) -> tuple[int, int]:
        return rows.y.shape[-2], rows.y.shape[-1]

    def _widths_error(self, q: int, p: int) -> ValueError:
        return ValueError(f"X has matrices of shape {(q, p)}, but the fit's are {(self.q, self.p)}")

    def _rows(self, inputs: Inputs) -> Rows:
        for option in ("weights", "counts", "groups", "by", "axis"):
            if getattr(inputs, option) is not None:
                raise TypeError(f"a model of matrices does not take {option}")
        x = as_real(self._only_array(inputs), "X")
        if x.ndim < 3 or 0 in x.shape[-2:]:
            raise ValueError(
                f"X must have shape (..., N, n, p), but has {x.shape}; use X[None] for one matrix"
            )
        return Rows.of_responses(x, IN_X)
