"""Correlation matrices with one parameter, which cost O(n)."""

from __future__ import annotations

import numpy as np

from conjugant import _factors
from conjugant._arguments import finite, require, whole_number
from conjugant._core import Factor
from conjugant._memory import require_memory
from conjugant._typing import Array, ArrayLike, Foreign, Mask, Positions, State
from conjugant.covariance import PositiveDefinite, read_back
from conjugant.data.index import index_of, number_groups
from conjugant.distributions.base import Distribution


def places_in_groups(members: Positions) -> tuple[Positions, Mask]:
    """For rows whose groups are adjacent: the earlier rows of its group, and if one follows."""
    is_first = np.diff(members, prepend=-1) != 0
    starts = np.flatnonzero(is_first)[np.cumsum(is_first) - 1]
    return np.arange(len(members)) - starts, np.diff(members, append=-1) == 0


def _recurrence(noise: Array, decay: ArrayLike, gain: Array, goes_on: Mask) -> Factor:
    """As in cpp/conjugant/math/recurrence.hpp."""
    columns = np.broadcast_arrays(
        1.0, noise, np.where(goes_on, decay, 0), np.where(goes_on, gain, 0)
    )
    return _factors.make(_factors.RECURRENCE, np.stack(columns, axis=-1))


def markov_factor(rho: Array, gaps: Array, goes_on: Mask) -> Factor:
    """For rows that lie so many steps after the last one seen of their group: inf for none."""
    require_memory(8.0 * max(rho.size * len(goes_on), gaps.size))
    kept = rho[..., None] ** gaps
    noise = np.sqrt((1 - kept) * (1 + kept))
    return _recurrence(noise, rho[..., None], rho[..., None] * noise, goes_on)


def intraclass_factor(rho: Array, earlier: Positions, goes_on: Mask) -> Factor:
    """Given i earlier rows of its group, a row has the variance (1 - ρ)(1 + iρ)/(1 + (i - 1)ρ)."""
    require_memory(8.0 * rho.size * len(goes_on))
    rho = rho[..., None]
    shrink = (1 - rho) / (1 + (earlier - 1) * rho)
    noise = np.sqrt(shrink * (1 + earlier * rho))
    return _recurrence(noise, 1.0, rho * shrink / noise, goes_on)


class Correlation(PositiveDefinite):
    """What `Markov` and `Intraclass` share."""

    __slots__ = ("_groups", "_index", "_members", "_rho", "_size")
    _not_compared = ("groups", "size")  # they belong to the data

    def __init__(
        self,
        rho: ArrayLike | Distribution,
        size: int | None = None,
        *,
        groups: ArrayLike | str | None = None,
    ) -> None:
        self._groups: Array | str | None = groups if isinstance(groups, str) else None
        self._members: Positions | None = None
        self._index = index_of(groups)
        if groups is not None and not isinstance(groups, str):
            labels, self._members = number_groups(groups)
            self._groups = labels[self._members]
            self._groups.flags.writeable = False
            if size not in (None, len(self._members)):
                raise ValueError(f"size is {size}, but groups has {len(self._members)} labels")
            size = len(self._members)
        self._rho = rho if isinstance(rho, Distribution) else finite(rho, "rho")
        self._size = None if size is None else whole_number(size, "size", 1)
        self._check_range(self._size)

    @property
    def rho(self) -> Foreign:
        """The correlation, or its prior."""
        return read_back(self._rho)

    @property
    def groups(self) -> Array | str | None:
        """Each row's label, or the name of the data's column that holds them."""
        return self._groups

    @property
    def index(self) -> Foreign:
        """That of `groups`, if they came as a series."""
        return self._index

    @property
    def size(self) -> int | None:
        return self._size

    def _lowest(self, size: int | None) -> float:
        """The bound that rho must exceed."""
        return -1.0

    @staticmethod
    def _factor_of_rows(rho: Array, earlier: Positions, goes_on: Mask) -> Factor:
        raise NotImplementedError

    def _adjacent_members(self, size: int) -> Positions:
        if isinstance(self._groups, str):
            raise ValueError(
                f"groups names the column {self._groups!r}, which only a model can read"
            )
        if self._members is None:
            return np.zeros(size, dtype=int)
        if np.count_nonzero(np.diff(self._members)) != self._members.max():
            raise ValueError("a distribution needs the rows of each group to be adjacent")
        return self._members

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

    def factor(self, size: int | None = None) -> Factor:
        name, size = type(self).__name__, self._size or size
        if isinstance(self._rho, Distribution):
            raise TypeError(f"{name} with a prior on rho is no single matrix; give rho a value")
        if size is None:
            raise ValueError(f"{name} needs a size here: {name}(rho, size=n)")
        self._check_range(size)
        require_memory(8.0 * size)
        return self._factor_of_rows(self._rho, *places_in_groups(self._adjacent_members(size)))

    def _state(self) -> State:
        return {"rho": self._rho, "size": self._size, "groups": self._groups}


class Markov(Correlation):
    """The correlations rho^|i - j| of a first-order autoregression.

    Parameters
    ----------
    rho : array_like or distribution
        Between -1 and 1. In a model it may be a `GeneralizedBeta` or `Uniform` prior.
    size : int, optional
        The number of rows. It may be left out where the other arguments or the data give it.
    groups : array_like or str, optional
        A label for each row, or in a model the name of a column. Each group is a series of its own,
        in the order of its rows. Distributions need the rows of a group to be adjacent.

    >>> Markov(0.5, size=3).dense().round(12)[0]
    array([1.  , 0.5 , 0.25])
    """

    __slots__ = ()

    @staticmethod
    def _factor_of_rows(rho: Array, earlier: Positions, goes_on: Mask) -> Factor:
        return markov_factor(rho, np.where(earlier == 0, np.inf, 1.0), goes_on)


class Intraclass(Correlation):
    """The same correlation rho between any two rows of a group, and none between groups.

    Parameters
    ----------
    rho : array_like or distribution
        Between -1/(n - 1) and 1, where n is the size of the largest group. In a model it may be
        a `GeneralizedBeta` or `Uniform` prior.
    size : int, optional
        The number of rows. It may be left out where the other arguments or the data give it.
    groups : array_like or str, optional
        A label for each row, or in a model the name of a column; by default all rows form one
        group. Models take the rows in any order; distributions need those of a group adjacent.
    """

    __slots__ = ()
    _factor_of_rows = staticmethod(intraclass_factor)

    def _lowest(self, size: int | None) -> float:
        largest = size or 1 if self._members is None else int(np.bincount(self._members).max())
        return -1 / max(largest - 1, 1)
