"""What Markov and intraclass rows share: one ρ, and groups that are independent of each other."""

from __future__ import annotations

from functools import reduce
from typing import TYPE_CHECKING, Self

import numpy as np

from conjugant._storage import rebuilt
from conjugant._typing import Array, BatchChange, Mask, Positions, Shape, State
from conjugant.correlation import Correlation
from conjugant.data.index import number_groups, require_same_order, united
from conjugant.data.rows import Data
from conjugant.dependence.base import Dependence, Rho, Statistics, weights_at
from conjugant.distributions.generalized_beta import GeneralizedBeta
from conjugant.engine.moments import Moments


def numbered(groups: Array | None, count: int) -> tuple[Array, Positions]:
    """As `number_groups`. Rows without groups form one, labelled 0."""
    if groups is None:
        return np.zeros(min(count, 1), dtype=int), np.zeros(count, dtype=np.intp)
    return number_groups(groups)


def spread(values: Array, places: Positions, count: int) -> Array:
    """With its rows at these places among so many, and zeros elsewhere."""
    result = np.zeros((*values.shape[:-2], count, values.shape[-1]))
    result[..., places, :] = values
    return result


class GroupStatistics(Statistics):
    """Each group has one anchor, in the order of the sorted labels.

    Joining costs as much as there are groups, so a stream puts it off. Its statistics hold only
    parts, each with under half the groups of the one before, and fill their slots on first use.
    """

    __slots__ = ("_parts", "_pieces")
    _parts: tuple[Self, ...]
    _pieces: tuple[list[Moments], Array]
    labels: Array
    sizes: Positions
    log_weight: Array  # (..., 1, 1): Σ log weights

    @property
    def count(self) -> Array:
        return np.asarray(np.add.reduce(self.sizes, dtype=float))

    @property
    def parts(self) -> tuple[Self, ...]:
        """Whose rows, in this order, are its own."""
        return getattr(self, "_parts", ()) or (self,)

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in self.__slots__ and (parts := getattr(self, "_parts", ())):
                whole = reduce(lambda later, earlier: earlier.joined(later), reversed(parts))
                for slot in self.__slots__:
                    setattr(self, slot, getattr(whole, slot))
                self._parts = ()
            return object.__getattribute__(self, name)

    def followed_by(self, other: Self) -> Self:
        """As `joined`, at a cost that over a stream grows with the logarithm of the groups."""
        *parts, last = self.parts
        if last.anchors.shape[:-2] != other.anchors.shape[:-2]:
            return self.joined(other)
        united(last.labels[:1], other.labels[:1], "groups")  # which refuses another kind of label
        parts.append(last)
        while parts and len(parts[-1].labels) <= 2 * len(other.labels):
            other = parts.pop().joined(other)
        if not parts:
            return other
        result = object.__new__(type(self))
        result._parts = (*parts, other)
        return result

    def extended(self, dependence: Dependence, data: Data) -> Self:
        recent = dependence.summarise(data)
        assert isinstance(recent, type(self))
        return self.followed_by(recent)

    def merged(self, other: Self) -> Self:
        return self.followed_by(other)

    def moments_at(self, rho: Rho) -> Moments:
        if not hasattr(self, "_pieces"):  # quadrature asks many times
            self._pieces = self.pieces()
        pieces, table = self._pieces
        weights, log_det = weights_at(table, rho)
        total = Moments.empty(pieces[0].width)
        for j, piece in enumerate(pieces):
            total = piece.followed_by(total, weights[..., j])
        return total.with_totals(self.count, log_det - self.log_weight[..., 0, 0])

    def locate(self, groups: Array | None, count: int) -> tuple[Positions, Positions, Mask]:
        """For each new row: its group's number among theirs, its anchor, and whether it has one."""
        labels, members = numbered(groups, count)
        united(self.labels[:1], labels[:1], "groups")  # which refuses another kind of label
        places = np.searchsorted(self.labels, labels)
        is_seen = np.searchsorted(self.labels, labels, "right") > places
        return members, (places * is_seen)[members], is_seen[members]


class GroupedRows(Dependence):
    __slots__ = ("correlation", "group_column", "rho")

    def __init__(self, correlation: Correlation) -> None:
        rho, groups = correlation.rho, correlation.groups
        self.correlation = correlation
        self.rho = rho if isinstance(rho, GeneralizedBeta) else np.asarray(rho)
        self.group_column = groups if isinstance(groups, str) else None

    @property
    def batch_shape(self) -> Shape:
        return self.rho.shape if isinstance(self.rho, np.ndarray) else ()

    def map_batch(self, change: BatchChange) -> Self:
        if not isinstance(self.rho, np.ndarray) or not self.rho.ndim:
            return self
        return type(self)(rebuilt(self.correlation, rho=change(self.rho, 0)))

    def _groups_of(self, data: Data, earlier: Statistics | None) -> Array | None:
        if data.groups is not None:
            return data.groups
        own, size, count = self.correlation.groups, self.correlation.size, data.rows.length
        if isinstance(earlier, GroupStatistics):
            if own is not None or earlier.labels.tolist() not in ([], [0]):
                raise TypeError(
                    "give groups=, a label for each new row; an unseen label is a new group"
                )
            return None
        if isinstance(own, str):
            raise TypeError(f"give groups=, since there is no frame with the column {own!r}")
        if size not in (None, count):
            raise ValueError(f"row_cov is for {size} rows, but the data has {count}")
        if data.index is not None:
            require_same_order(**{"the data": data.index, "groups": self.correlation.index})
        return own

    def _state(self) -> State:
        return {"correlation": self.correlation}
