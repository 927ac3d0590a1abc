"""Correlation matrices with one parameter, which cost O(n)."""

from __future__ import annotations

from typing import Any

import numpy as np

from conjugant import _factors
from conjugant._arguments import finite, require, whole_number
from conjugant._core import Factor
from conjugant._memory import require_memory
from conjugant._typing import Array, ArrayLike, Mask, Positions
from conjugant.covariance import PositiveDefinite, read_back
from conjugant.distributions.base import Distribution


class Correlation(PositiveDefinite):
    """What `Markov` and `Intraclass` share."""

    __slots__ = ("_rho", "_size")

    def __init__(self, rho: ArrayLike | Distribution, size: int | None = None) -> None:
        self._rho = rho if isinstance(rho, Distribution) else finite(rho, "rho")
        self._size = None if size is None else whole_number(size, "size", 1)
        self._check_range(self._size)

    @property
    def rho(self) -> Any:
        """The correlation, or its prior."""
        return read_back(self._rho)

    @property
    def size(self) -> int | None:
        return self._size

    def _lowest(self, size: int | None) -> float:
        """The bound that rho must exceed."""
        return -1.0

    @staticmethod
    def _steps(rho: Array, earlier: Positions) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        """The recurrence's noise, decay and gain (cpp/conjugant/math/recurrence.hpp)."""
        raise NotImplementedError

    @classmethod
    def _factor_of_rows(cls, rho: Array, earlier: Positions, goes_on: Mask) -> Factor:
        """For rows with so many earlier ones in their group, of which the next row may be too."""
        require_memory(8.0 * len(earlier) * rho.size)
        noise, decay, gain = cls._steps(rho[..., None], earlier)
        columns = np.broadcast_arrays(
            1.0, noise, np.where(goes_on, decay, 0.0), np.where(goes_on, gain, 0.0)
        )
        return _factors.make(_factors.RECURRENCE, np.stack(columns, axis=-1))

    @staticmethod
    def _places(members: Positions) -> tuple[Positions, Mask]:
        """Those two facts, for rows whose groups are adjacent."""
        is_first = np.r_[True, members[1:] != members[:-1]]
        starts = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
        return np.arange(len(members)) - starts, np.r_[~is_first[1:], False]

    def _adjacent_members(self, size: int) -> Positions:
        return np.zeros(size, dtype=int)

    def _check_range(self, size: int | None) -> None:
        low, rho = self._lowest(size), self._rho
        need = f"between {low:.6g} and 1"
        if not isinstance(rho, Distribution):
            require((rho > low) & (rho < 1), "rho", f"strictly {need}", rho)
        elif not hasattr(rho, "low") or not hasattr(rho, "high") or rho.batch_shape:
            raise TypeError(f"the prior of rho must be one GeneralizedBeta or Uniform, not {rho!r}")
        elif rho.low < low - 1e-15 or rho.high > 1:
            raise ValueError(
                f"rho lies {need} here, but its prior reaches from {rho.low:.6g} to"
                f" {rho.high:.6g}; give it low={low!r} or more, and high=1 or less"
            )

    def _factor_of_size(self, size: int | None) -> Factor:
        name, size = type(self).__name__, self._size or size
        if isinstance(self._rho, Distribution):
            raise TypeError(f"{name} with a prior on rho is no single matrix; give rho a value")
        if size is None:
            raise ValueError(f"{name} needs a size here: {name}(rho, size=n)")
        self._check_range(size)
        require_memory(8.0 * size)
        return self._factor_of_rows(self._rho, *self._places(self._adjacent_members(size)))

    def _state(self) -> dict[str, Any]:
        return {"rho": self._rho, "size": self._size}


class Markov(Correlation):
    """The correlations rho^|i - j| of a first-order autoregression.

    Parameters
    ----------
    rho : array_like or distribution
        Between -1 and 1. In a model it may be a `GeneralizedBeta` or `Uniform` prior.
    size : int, optional
        The number of rows. It may be left out where the other arguments or the data give it.

    >>> Markov(0.5, size=3).dense().round(12)[0]
    array([1.  , 0.5 , 0.25])
    """

    __slots__ = ()

    @staticmethod
    def _steps(rho: Array, earlier: Positions) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        noise = np.where(earlier == 0, 1.0, np.sqrt((1 - rho) * (1 + rho)))
        return noise, rho, rho * noise


def number_groups(groups: ArrayLike) -> tuple[Array, Positions]:
    """The distinct labels in sorted order, and each row's position among them."""
    labels = np.asarray(groups)
    if labels.ndim != 1:
        raise ValueError(f"groups must hold one label for each row, but has shape {labels.shape}")
    try:
        if (missing := np.flatnonzero(labels != labels)).size:
            raise ValueError(f"groups has no label for row {missing[0]}")
        if labels.dtype.kind == "O":  # as text columns of data frames are
            labels = np.array(sorted(set(labels)))[np.unique(labels, return_inverse=True)[1]]
        return np.unique(labels, return_inverse=True)
    except TypeError as error:
        raise TypeError(f"groups must hold labels of one kind, none missing: {error}") from None


class Intraclass(Correlation):
    """The same correlation rho between any two rows of a group, and none between groups.

    Parameters
    ----------
    rho : array_like or distribution
        Between -1/(n - 1) and 1, where n is the size of the largest group. In a model it may be
        a `GeneralizedBeta` or `Uniform` prior.
    size : int, optional
        The number of rows. It may be left out where the other arguments or the data give it.
    groups : array_like, optional
        A label for each row; by default all rows form one group. Models take the rows in any
        order; distributions need the rows of a group to be adjacent.
    """

    __slots__ = ("_groups", "_labelled", "_members")

    def __init__(
        self,
        rho: ArrayLike | Distribution,
        size: int | None = None,
        *,
        groups: ArrayLike | None = None,
    ) -> None:
        self._groups: Array | None = None
        self._members: Positions | None = None
        self._labelled = groups if hasattr(groups, "iloc") else None  # for the order of its index
        if groups is not None:
            labels, self._members = number_groups(groups)
            self._groups = labels[self._members]
            self._groups.flags.writeable = False
            if size not in (None, len(self._groups)):
                raise ValueError(f"size is {size}, but groups has {len(self._groups)} labels")
            size = len(self._groups)
        super().__init__(rho, size)

    @property
    def groups(self) -> Array | None:
        return self._groups

    def _lowest(self, size: int | None) -> float:
        largest = size or 1 if self._members is None else int(np.bincount(self._members).max())
        return -1 / max(largest - 1, 1)

    def _adjacent_members(self, size: int) -> Positions:
        if self._members is None:
            return super()._adjacent_members(size)
        if np.count_nonzero(np.diff(self._members)) != self._members.max():
            raise ValueError("a distribution needs the rows of each group to be adjacent")
        return self._members

    @staticmethod
    def _steps(rho: Array, earlier: Positions) -> tuple[ArrayLike, ArrayLike, ArrayLike]:
        # Given i earlier rows of its group, a row has variance (1 - ρ)(1 + iρ) / (1 + (i - 1)ρ).
        shrink = (1 - rho) / (1 + (earlier - 1) * rho)
        noise = np.sqrt(shrink * (1 + earlier * rho))
        return noise, 1.0, rho * shrink / noise

    def _state(self) -> dict[str, Any]:
        return {**super()._state(), "groups": self._groups}
