"""Intraclass rows: the same correlation between any two rows of a group."""

from __future__ import annotations

from typing import Self

import numpy as np

from conjugant._arguments import require
from conjugant._typing import Array, Positions
from conjugant.correlation import Intraclass, intraclass_factor, places_in_groups
from conjugant.data.index import united
from conjugant.data.rows import Data, Rows
from conjugant.dependence.base import Link, Precision, Rho, Statistics
from conjugant.dependence.grouped import GroupedRows, GroupStatistics, numbered, spread
from conjugant.distributions.generalized_beta import GeneralizedBeta
from conjugant.engine.moments import Moments


def _table(sizes: Positions) -> tuple[Positions, Array]:
    """The distinct sizes, and the table for the scatter within groups and each size's means."""
    distinct, repeats = np.unique(sizes, return_counts=True)
    table = [(size, 0, 1, size - 1, count) for size, count in zip(distinct, repeats, strict=True)]
    return distinct, np.array([(1, 0, 1, -1, sizes.sum() - len(sizes)), *table], dtype=float)


class Groups(GroupStatistics):
    """The anchors are the groups' means."""

    __slots__ = ("anchors", "labels", "log_weight", "sizes", "within")
    _shared = ("labels", "sizes")

    def __init__(
        self, within: Moments, labels: Array, sizes: Positions, anchors: Array, log_weight: Array
    ) -> None:
        self.within, self.labels, self.sizes = within, labels, sizes
        self.anchors, self.log_weight = anchors, log_weight

    @classmethod
    def of(cls, rows: Rows, groups: Array | None) -> Self:
        labels, members = numbered(groups, rows.length)
        sizes, z = (
            np.bincount(members),
            rows.scaled_lines()[..., np.argsort(members, kind="stable"), :],
        )
        starts = np.cumsum(sizes) - sizes
        firsts = z[..., starts, :]
        z -= np.repeat(firsts, sizes, axis=-2)  # so that a constant's deviations are exactly 0
        offsets = np.add.reduceat(z, starts, axis=-2) / sizes[:, None]
        z -= np.repeat(offsets, sizes, axis=-2)
        log_weight = rows.log_weight()[..., None, None]
        return cls(Moments.of_lines(z), labels, sizes, firsts + offsets, log_weight)

    def pieces(self) -> tuple[list[Moments], Array]:
        distinct, table = _table(self.sizes)
        means = [Moments.of_lines(self.anchors[..., self.sizes == size, :]) for size in distinct]
        return [self.within, *means], table

    def anchor_shares(self, data: Data) -> tuple[Positions, Array]:
        members = numbered(data.groups, data.rows.length)[1]
        return members, 1 / self.sizes[members]

    def _beside(self, other: Self) -> tuple[Self, Self]:
        """Both, each with an empty group for the labels that only the other has."""
        labels, *places = united(self.labels, other.labels, "groups")

        def widened(groups: Self, at: Positions) -> Self:
            sizes = np.zeros(len(labels), dtype=np.intp)
            sizes[at] = groups.sizes
            anchors = spread(groups.anchors, at, len(labels))
            return type(self)(groups.within, labels, sizes, anchors, groups.log_weight)

        return widened(self, places[0]), widened(other, places[1])

    def added_by(self, other: Self) -> Moments:
        """To the scatter within groups: its own, and n₁n₂/(n₁ + n₂) times the squared gap."""
        scale = np.sqrt(self.sizes * other.sizes / np.maximum(self.sizes + other.sizes, 1))
        return other.within + Moments.of_lines(scale[:, None] * (self.anchors - other.anchors))

    def pooled(self, other: Self, sign: int) -> tuple[Positions, Array, Array]:
        sizes = self.sizes + sign * other.sizes
        share = (sign * other.sizes / np.maximum(sizes, 1))[:, None]
        anchors = self.anchors + share * (other.anchors - self.anchors)
        return sizes, anchors, self.log_weight + sign * other.log_weight

    def joined(self, other: Self, discount: Array | float = 1.0) -> Self:
        first, second = self._beside(other)
        within = first.within + first.added_by(second)
        return type(self)(within, first.labels, *first.pooled(second, 1))

    def without(self, other: Self) -> Self:
        whole, part = self._beside(other)
        sizes, anchors, log_weight = whole.pooled(part, -1)
        if (sizes < 0).any():
            label = whole.labels[sizes < 0].tolist()[0]
            raise ValueError(f"group {label!r} has fewer rows than are to be removed")
        rest, kept = type(self)(self.within, whole.labels, sizes, anchors, log_weight), sizes > 0
        # `-` reads the difference of the counts as the largest rank that can remain.
        rank = float(sizes.sum() - kept.sum())
        within = self.within.with_totals(rank, 0.0) - rest.added_by(part).with_totals(0.0, 0.0)
        return type(self)(
            within, whole.labels[kept], sizes[kept], anchors[..., kept, :], log_weight
        )

    def link(self, rho: Rho, count: int, groups: Array | None) -> Link:
        assert rho is not None
        members, anchor, is_seen = self.locate(groups, count)
        seen = np.where(is_seen, self.sizes[anchor], 0) if is_seen.any() else 0 * members
        order = np.argsort(members, kind="stable")
        earlier, goes_on = places_in_groups(members[order])
        earlier = earlier + seen[order]
        most = earlier.max(initial=0)
        require(1 + most * rho > 0, "rho", f"above -1/{most} for so large a group", rho)
        pull = seen * rho[..., None] / (1 + (seen - 1) * rho[..., None])
        return Link(intraclass_factor(rho, earlier, goes_on), order, pull, anchor)


class IntraclassRows(GroupedRows):
    __slots__ = ()

    def summarise(self, data: Data) -> Groups:
        self.check(groups := Groups.of(data.rows, data.groups))
        return groups

    def check(self, statistics: Statistics) -> None:
        assert isinstance(statistics, Groups)
        lowest = self.rho.low if isinstance(self.rho, GeneralizedBeta) else self.rho
        if np.any(np.asarray(lowest) < 0):  # any other suits groups of every size
            Intraclass(self.correlation.rho, size=statistics.sizes.max(initial=1))

    def precision(self, count: int, groups: Array | None) -> Precision:
        from scipy import sparse

        members = numbered(groups, count)[1]
        sizes = np.bincount(members)
        distinct, table = _table(sizes)
        means = sparse.csr_array((1 / sizes[members], (members, np.arange(count))))
        terms = [(0, 1.0, sparse.eye_array(count, format="csc"))]
        for j, size in enumerate(distinct, 1):
            chosen = means[np.flatnonzero(sizes == size)].tocsc()
            terms += [(0, -float(size), chosen), (j, 1.0, chosen)]
        return Precision(terms, table)
