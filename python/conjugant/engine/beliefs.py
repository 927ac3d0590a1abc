"""What can be said of the coefficients B and of the covariance Σ before any data."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Self, TypeAlias

import numpy as np

from conjugant import _factors
from conjugant._arguments import broadcast_batches
from conjugant._core import Factor
from conjugant._storage import Stored
from conjugant._typing import Array, BatchChange, Positions, Shape, State
from conjugant.covariance import wrap
from conjugant.data.names import taken
from conjugant.distributions.generalized_beta import Uniform
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.wishart import InverseWishart

Order: TypeAlias = "Positions | None"


def _reordered(factor: Factor, order: Order) -> Factor:
    return factor if order is None else _factors.marginal(factor, order)


def _plain(array: Array) -> Array | float:
    return array if array.ndim else float(array)


class Belief(Stored):
    """A dataclass whose fields are factors and arrays, which may have batch axes."""

    _event_ndim: ClassVar[int] = 0  # of the arrays

    @property
    def batch_shape(self) -> Shape:
        shapes = {}
        for name, a in vars(self).items():
            if (
                shape := a.log_det.shape
                if type(a) is Factor
                else a.shape[: a.ndim - self._event_ndim]
            ):
                shapes[name] = shape
        return broadcast_batches(**shapes) if shapes else ()

    def map_batch(self, change: BatchChange) -> Self:
        return type(self)(
            **{
                name: _factors.map_batch(a, change)
                if isinstance(a, Factor)
                else change(a, self._event_ndim)
                for name, a in vars(self).items()
            }
        )

    def reordered(self, rows: Order, cols: Order) -> Self:
        """With the parameter's rows and columns in these orders."""
        return self

    def _state(self) -> State:
        """A factor is stored as its form, its values and its log-determinant."""
        return {
            name: (a.form, a.values, _plain(a.log_det)) if type(a) is Factor else _plain(a)
            for name, a in vars(self).items()
        }

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(
            **{
                name: Factor(a[0], a[1], np.asarray(a[2])) if type(a) is tuple else np.asarray(a)
                for name, a in state.items()
            }
        )


@dataclass(eq=False, repr=False)
class Vague(Belief):
    """Flat for B, and |Σ|^(-(p + 1)/2) for Σ."""


@dataclass(eq=False, repr=False)
class Truncated(Belief):
    """Flat between two bounds, for a single mean, variance or precision."""

    low: Array
    high: Array

    def distribution(self) -> Uniform:
        return Uniform(self.low, self.high)


@dataclass(eq=False, repr=False)
class KnownCoef(Belief):
    loc: Array  # (..., k, p)
    _event_ndim = 2

    def reordered(self, rows: Order, cols: Order) -> Self:
        return type(self)(taken(self.loc, (rows, cols)))


@dataclass(eq=False, repr=False)
class ConjugateCoef(Belief):
    """B | Σ ~ MatrixNormal(loc, rows, Σ). Like the next two, it covers the last rows of B."""

    loc: Array
    rows: Factor
    _event_ndim = 2

    def reordered(self, rows: Order, cols: Order) -> Self:
        return type(self)(taken(self.loc, (rows, cols)), _reordered(self.rows, rows))


@dataclass(eq=False, repr=False)
class KroneckerCoef(Belief):
    """B ~ MatrixNormal(loc, rows, cols), independently of Σ."""

    loc: Array
    rows: Factor
    cols: Factor
    _event_ndim = 2

    def distribution(self) -> MatrixNormal:
        return MatrixNormal(self.loc, wrap(self.rows), wrap(self.cols))

    def flattened(self) -> DenseCoef:
        root = _factors.kronecker(_factors.lower(self.rows), _factors.lower(self.cols))
        loc = self.loc.reshape(*self.loc.shape[:-2], -1)
        return DenseCoef(loc, _factors.make(_factors.CHOLESKY, root))

    def reordered(self, rows: Order, cols: Order) -> Self:
        loc = taken(self.loc, (rows, cols))
        return type(self)(loc, _reordered(self.rows, rows), _reordered(self.cols, cols))


@dataclass(eq=False, repr=False)
class DenseCoef(Belief):
    """The row-major entries of B are normal with any covariance, independently of Σ."""

    loc: Array  # (..., entries)
    cov: Factor
    _event_ndim = 1

    def distribution(self) -> MultivariateNormal:
        return MultivariateNormal(self.loc, wrap(self.cov))

    def flattened(self) -> DenseCoef:
        return self

    def reordered(self, rows: Order, cols: Order) -> Self:
        """`rows` is the order of the entries."""
        return type(self)(taken(self.loc, (rows,)), _reordered(self.cov, rows))


@dataclass(eq=False, repr=False)
class KnownCov(Belief):
    factor: Factor

    def reordered(self, rows: Order, cols: Order) -> Self:
        return type(self)(_reordered(self.factor, cols))


@dataclass(eq=False, repr=False)
class InverseWishartCov(Belief):
    df: Array
    factor: Factor  # of the scale

    def distribution(self) -> InverseWishart:
        return InverseWishart(self.df, wrap(self.factor))

    def reordered(self, rows: Order, cols: Order) -> Self:
        return type(self)(self.df, _reordered(self.factor, cols))


VAGUE = Vague()
NO_DF = np.zeros(())
NormalCoef: TypeAlias = KroneckerCoef | DenseCoef
CoefBelief: TypeAlias = Vague | Truncated | KnownCoef | ConjugateCoef | KroneckerCoef | DenseCoef
CovBelief: TypeAlias = Vague | Truncated | KnownCov | InverseWishartCov
