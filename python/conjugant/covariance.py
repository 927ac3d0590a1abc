"""Positive-definite matrices in the form in which the user has them."""

from __future__ import annotations

from typing import Any, Self, TypeAlias

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import at_batch_index, everywhere, finite, positive
from conjugant._core import Factor
from conjugant._storage import Stored, show
from conjugant._typing import Array, ArrayLike, Shape


class PositiveDefinite(Stored):
    """A positive-definite matrix, or a batch of them, that is not stored entry by entry."""

    __slots__ = ()

    def _factor_of_size(self, size: int | None) -> Factor:
        """The factor. `size` is what the context expects, for structures that have none."""
        raise NotImplementedError

    @property
    def shape(self) -> Shape:
        """(*batch, n, n)."""
        factor = self._factor_of_size(None)
        return (*factor.log_det.shape, _factors.size(factor), _factors.size(factor))

    def dense(self) -> Array:
        """The matrix itself. `np.asarray` gives the same."""
        return _factors.matrix(self._factor_of_size(None))

    def cholesky(self) -> Array:
        """The lower-triangular L for which the matrix is L L'."""
        return _factors.lower(self._factor_of_size(None)).copy()

    def diagonal(self) -> Array:
        return _factors.variances(self._factor_of_size(None))

    def log_det(self) -> Array:
        return self._factor_of_size(None).log_det + 0.0

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("the matrix is not stored densely, so it cannot be viewed")
        return np.asarray(self.dense(), dtype=dtype)


MatrixLike: TypeAlias = "ArrayLike | PositiveDefinite"


class Covariance(PositiveDefinite):
    """A positive-definite matrix given by its Cholesky factor, its inverse or its diagonal.

    It is accepted wherever such a matrix is, and is never expanded or inverted.

    >>> Covariance.from_diagonal([4.0, 9.0]).cholesky()
    array([[2., 0.],
           [0., 3.]])
    """

    __slots__ = ("_factor", "_given", "_kind")
    _factor: Factor
    _given: Array
    _kind: str  # the constructor's name; "factor" for a result, which is held as the core's factor

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError(
            "use Covariance.from_cholesky, .from_precision or .from_diagonal;"
            " a plain matrix needs no wrapper"
        )

    @classmethod
    def _wrap(cls, factor: Factor, kind: str = "factor", given: Array | None = None) -> Self:
        self = object.__new__(cls)
        self._factor, self._kind = factor, kind
        self._given = factor.values if given is None else given
        return self

    @classmethod
    def from_cholesky(cls, L: ArrayLike) -> Self:
        """The matrix L L', for a lower-triangular L of shape (..., n, n) with positive diagonal."""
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
        return cls._wrap(_factors.make(_factors.CHOLESKY, root), "from_cholesky")

    @classmethod
    def from_precision(cls, P: ArrayLike) -> Self:
        """The inverse of the positive-definite P, of shape (..., n, n)."""
        precision = finite(P, "P", 2)
        return cls._wrap(_core.factor_matrix(precision, "P", True), "from_precision", precision)

    @classmethod
    def from_diagonal(cls, d: ArrayLike) -> Self:
        """The diagonal matrix with the positive entries d, of shape (..., n)."""
        diagonal = positive(d, "d", 1)
        factor = _factors.make(_factors.DIAGONAL, np.sqrt(diagonal))
        return cls._wrap(factor, "from_diagonal", diagonal)

    def _factor_of_size(self, size: int | None) -> Factor:
        return self._factor

    def _state(self) -> dict[str, Any]:
        return {"kind": self._kind, "form": self._factor.form, "values": self._given}

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        if state["kind"] == "factor":
            return cls._wrap(_factors.make(state["form"], state["values"]))
        restored: Self = getattr(cls, state["kind"])(state["values"])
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
    if not everywhere(np.isfinite(factor.log_det)):
        raise ValueError(
            "a covariance of the result lies beyond the range of float64; rescale the data"
        )
    return Covariance._wrap(factor)


def positive_definite(
    value: MatrixLike, name: str, size: int | None = None
) -> tuple[Array | PositiveDefinite, Factor]:
    """Checks a matrix argument. Returns what to keep of it, and its factor."""
    if isinstance(value, PositiveDefinite):
        return value, value._factor_of_size(size)
    matrix = finite(value, name, 2)
    return matrix, _core.factor_matrix(matrix, name, False)


def read_back(kept: Any) -> Any:
    """A kept parameter as the user sees it. A computed dense matrix appears as an array."""
    if isinstance(kept, Covariance) and kept._kind == "factor" and _factors.is_dense(kept._factor):
        return kept.dense()
    return kept[()] if isinstance(kept, np.ndarray) else kept
