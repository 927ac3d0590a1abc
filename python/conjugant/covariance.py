"""Positive-definite matrices in the form in which the user has them."""

from __future__ import annotations

import math
from typing import Self, TypeAlias

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import at_batch_index, finite, positive
from conjugant._core import Factor
from conjugant._storage import Stored, show
from conjugant._typing import Array, ArrayLike, Foreign, Names, Positions, Shape, State
from conjugant.data.labelled import Labelled
from conjugant.data.names import picked
from conjugant.data.parameters import matched_parameters, may_have_labels


class PositiveDefinite(Stored):
    """A positive-definite matrix, or a batch of them, that is not stored entry by entry."""

    __slots__ = ()
    labels: Names = None  # of the rows and the columns

    def factor(self, size: int | None = None) -> Factor:
        """The core's factor. `size` is what the context expects, for structures that have none."""
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        """(*batch, n, n)."""
        factor = self.factor()
        return (*factor.log_det.shape, _factors.size(factor), _factors.size(factor))

    def dense(self) -> Array:
        """The matrix itself. `np.asarray` gives the same."""
        return _factors.matrix(self.factor())

    def cholesky(self) -> Array:
        """The lower-triangular L for which the matrix is L L'."""
        return _factors.lower(self.factor()).copy()

    def diagonal(self) -> Array:
        return _factors.variances(self.factor())

    def log_det(self) -> Array:
        return self.factor().log_det + 0.0

    def __array__(self, dtype: Foreign = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("the matrix is not stored densely, so it cannot be viewed")
        return np.asarray(self.dense(), dtype=dtype)


MatrixLike: TypeAlias = "ArrayLike | PositiveDefinite"


def _with_labels(value: ArrayLike, name: str, axes: str) -> tuple[ArrayLike, Names]:
    if not may_have_labels(value):
        return value, None
    [value], names, _ = matched_parameters(**{name: (value, axes)})
    return value, names.get("r")


class Covariance(PositiveDefinite):
    """A positive-definite matrix given by its Cholesky factor, its inverse or its diagonal.

    It is accepted wherever such a matrix is, and is never expanded or inverted.

    >>> Covariance.from_diagonal([4.0, 9.0]).cholesky()
    array([[2., 0.],
           [0., 3.]])
    """

    __slots__ = ("_factor", "_given", "_kind", "_labels")
    _factor: Factor
    _given: Array
    _kind: str  # the constructor's name; "factor" for a result, which is held as the core's factor
    _labels: Names

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError(
            "use Covariance.from_cholesky, .from_precision or .from_diagonal;"
            " a plain matrix needs no wrapper"
        )

    @classmethod
    def of_factor(cls, factor: Factor, labels: Names = None) -> Self:
        """The matrix of one of the core's factors."""
        self = object.__new__(cls)
        self._factor, self._kind, self._given, self._labels = (
            factor,
            "factor",
            factor.values,
            labels,
        )
        return self

    @classmethod
    def _made_by(cls, kind: str, given: Array, factor: Factor, labels: Names) -> Self:
        self = cls.of_factor(factor, labels)
        self._kind, self._given = kind, given
        return self

    @classmethod
    def from_cholesky(cls, L: ArrayLike) -> Self:
        """The matrix L L', for a lower-triangular L of shape (..., n, n) with positive diagonal."""
        L, labels = _with_labels(L, "L", "rc")
        root = finite(L, "L", 2)
        if root.shape[-1] != root.shape[-2]:
            raise ValueError(f"L must be square, but has shape {root.shape}")
        rows, cols = np.ogrid[: root.shape[-1], : root.shape[-1]]
        for bad, need in [
            ((rows < cols) & (root != 0), "be lower triangular (transpose an upper factor)"),
            ((rows == cols) & (root <= 0), "have a positive diagonal"),
        ]:
            if bad.any():
                *item, i, j = np.argwhere(bad)[0]
                raise ValueError(
                    f"L{at_batch_index(item)} must {need}, but entry [{i}, {j}] is"
                    f" {root[*item, i, j]}"
                )
        return cls._made_by("from_cholesky", root, _factors.make(_factors.CHOLESKY, root), labels)

    @classmethod
    def from_precision(cls, P: ArrayLike) -> Self:
        """The inverse of the positive-definite P, of shape (..., n, n)."""
        P, labels = _with_labels(P, "P", "rr")
        precision = finite(P, "P", 2)
        factor = _core.factor_matrix(precision, "P", True)
        return cls._made_by("from_precision", precision, factor, labels)

    @classmethod
    def from_diagonal(cls, d: ArrayLike) -> Self:
        """The diagonal matrix with the positive entries d, of shape (..., n)."""
        d, labels = _with_labels(d, "d", "r")
        diagonal = positive(d, "d", 1)
        factor = _factors.make(_factors.DIAGONAL, np.sqrt(diagonal))
        return cls._made_by("from_diagonal", diagonal, factor, labels)

    def factor(self, size: int | None = None) -> Factor:
        return self._factor

    @property
    def labels(self) -> Names:  # type: ignore[override]
        """Of the rows and the columns, if it was made from a frame or a series."""
        return self._labels

    def reordered(self, order: Positions) -> Self:
        """With its rows and columns in this order."""
        return self.of_factor(_factors.marginal(self._factor, order), picked(self._labels, order))

    def as_given(self) -> Self | Array:
        """As a parameter appears to the user: a computed dense matrix is an array."""
        return self.dense() if self._kind == "factor" and _factors.is_dense(self._factor) else self

    def _state(self) -> State:
        state = {"kind": self._kind, "form": self._factor.form, "values": self._given}
        return state | {"labels": self._labels} if self._labels else state

    @classmethod
    def _from_state(cls, state: State) -> Self:
        values, labels = state["values"], state.get("labels")
        if state["kind"] == "factor":
            return cls.of_factor(_factors.make(state["form"], values), labels)
        restored: Self = getattr(cls, state["kind"])(values)
        restored._labels = labels
        return restored

    def __repr__(self) -> str:
        if self._kind != "factor":
            return f"Covariance.{self._kind}({show(self._given)})"
        if self._factor.form == _factors.DIAGONAL:
            return f"Covariance.from_diagonal({show(self.diagonal())})"
        if self._factor.form == _factors.RECURRENCE:
            return f"<Covariance of shape {self.shape}, held in O(n)>"
        return show(self.dense())


def wrap(factor: Factor) -> Covariance:
    """A computed factor, in the form that constructors take."""
    log_det = factor.log_det
    if not (np.isfinite(log_det).all() if log_det.ndim else math.isfinite(log_det)):
        raise ValueError(
            "a covariance of the result lies beyond the range of float64; rescale the data"
        )
    return Covariance.of_factor(factor)


def positive_definite(
    value: MatrixLike, name: str, size: int | None = None
) -> tuple[Array | PositiveDefinite, Factor]:
    """Checks a matrix argument. Returns what to keep of it, and its factor."""
    if isinstance(value, PositiveDefinite):
        return value, value.factor(size)
    matrix = _core.parameter(value, name, 2, -math.inf, False)
    return matrix, _core.factor_matrix(matrix, name, False)


def read_back(kept: object) -> Foreign:
    """A kept parameter as the user sees it."""
    if isinstance(kept, Covariance):
        return kept.as_given()
    kept = kept.values if isinstance(kept, Labelled) else kept
    return kept[()] if isinstance(kept, np.ndarray) else kept
