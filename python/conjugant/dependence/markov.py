"""Markov rows: within each group, the correlations ρ^|i - j|."""

from __future__ import annotations

from typing import NoReturn, Self

import numpy as np

from conjugant import _factors
from conjugant._memory import require_memory
from conjugant._typing import Array, BatchChange, Positions
from conjugant.correlation import markov_factor, places_in_groups
from conjugant.data.index import united
from conjugant.data.rows import Data, Rows
from conjugant.dependence.base import (
    CONSTANT_WEIGHT,
    Dependence,
    Link,
    Precision,
    Rho,
    Steps,
)
from conjugant.dependence.grouped import GroupedRows, GroupStatistics, numbered, spread
from conjugant.engine.moments import Moments, about_centre

WEIGHTS = np.array([(1, 1, 1, -1, 0), (1, -1, 1, 1, 0), (0.5, 0, 1, 0, 0)])
ONE_GROUP = np.zeros(1, dtype=int)


def _table(steps: Array | int) -> Array:
    """For the half-differences of neighbours, their means, and the ends of each series."""
    table = WEIGHTS.copy()
    table[:2, 4] = steps
    return table


def _layout(members: Positions) -> tuple[Positions, Positions, Positions, Positions]:
    """The rows that another of their group follows, those others, and the firsts and the lasts."""
    order = np.argsort(members, kind="stable")
    earlier, goes_on = places_in_groups(members[order])
    return order[goes_on], order[earlier > 0], order[earlier == 0], order[~goes_on]


def _of_steps(before: Array, after: Array) -> tuple[Moments, Moments]:
    return Moments.of_lines(after / 2 - before / 2), Moments.of_lines(after / 2 + before / 2)


class MarkovStatistics(GroupStatistics):
    """The anchors are the last rows."""

    __slots__ = ()
    ages: Array | None = None  # (..., groups, 1): the steps from each to a new row, if not 1

    def link(self, rho: Rho, count: int, groups: Array | None) -> Link:
        assert rho is not None
        members, anchor, is_seen = self.locate(groups, count)
        ages = np.where(is_seen, 1.0 if self.ages is None else self.ages[..., anchor, 0], np.inf)
        order = np.argsort(members, kind="stable")
        earlier, goes_on = places_in_groups(members[order])
        noise = markov_factor(rho, np.where(earlier == 0, ages[..., order], 1.0), goes_on)
        pull = rho[..., None] ** (ages + earlier[np.argsort(order)]) if is_seen.any() else None
        return Link(noise, order, pull, anchor)

    def _refuse(self, verb: str) -> NoReturn:
        raise ValueError(f"`{verb}` has no meaning for a Markov series; `update` continues it")

    def without(self, other: Self) -> Self:
        self._refuse("remove")


class Series(MarkovStatistics):
    """For any ρ."""

    __slots__ = ("anchors", "differences", "firsts", "labels", "log_weight", "middles", "sizes")
    _shared = ("labels", "sizes")

    def __init__(
        self,
        differences: Moments,
        middles: Moments,
        labels: Array,
        sizes: Positions,
        firsts: Array,
        anchors: Array,
        log_weight: Array,
    ) -> None:
        self.differences, self.middles, self.labels, self.sizes = (
            differences,
            middles,
            labels,
            sizes,
        )
        self.firsts, self.anchors, self.log_weight = firsts, anchors, log_weight

    @classmethod
    def of(cls, rows: Rows, groups: Array | None) -> Self:
        log_weight = rows.log_weight()[..., None, None]
        if groups is None and rows.weights is None and rows.length:  # the core pairs them in place
            steps = Moments.of(rows, constant=0.0, pairing=-1.0), Moments.of(rows, pairing=1.0)
            ends, sizes = (
                rows.taken(slice(None, None, rows.length - 1 or 1)).lines(),
                np.array([rows.length]),
            )
            return cls(*steps, ONE_GROUP, sizes, ends[..., :1, :], ends[..., -1:, :], log_weight)
        z, (labels, members) = rows.scaled_lines(), numbered(groups, rows.length)
        before, after, firsts, lasts = (z[..., places, :] for places in _layout(members))
        return cls(
            *_of_steps(before, after), labels, np.bincount(members), firsts, lasts, log_weight
        )

    def pieces(self) -> tuple[list[Moments], Array]:
        ends = Moments.of_lines(_factors.side_by_side(self.firsts.mT, self.anchors.mT).mT)
        return [self.differences, self.middles, ends], _table(self.count - len(self.sizes))

    def anchor_shares(self, data: Data) -> tuple[Positions, Array]:
        members = numbered(data.groups, data.rows.length)[1]
        shares = np.zeros(len(members))
        shares[_layout(members)[3]] = 1
        return members, shares

    def joined(self, other: Self, discount: Array | float = 1.0) -> Self:
        """These series, continued by the others."""
        labels, ours, theirs = united(self.labels, other.labels, "groups")
        count = len(labels)
        old, new = np.zeros((2, count), dtype=np.intp)
        old[ours], new[theirs] = self.sizes, other.sizes
        old_firsts, old_lasts = (spread(a, ours, count) for a in (self.firsts, self.anchors))
        new_firsts, new_lasts = (spread(a, theirs, count) for a in (other.firsts, other.anchors))
        both = (old > 0) & (new > 0)
        differences, middles = _of_steps(old_lasts[..., both, :], new_firsts[..., both, :])
        return type(self)(
            self.differences + differences + other.differences,
            self.middles + middles + other.middles,
            labels,
            old + new,
            np.where(old[:, None] > 0, old_firsts, new_firsts),
            np.where(new[:, None] > 0, new_lasts, old_lasts),
            self.log_weight + other.log_weight,
        )

    def merged(self, other: Self) -> Self:
        if type(other) is not type(self) or any(
            part.locate(other.labels, len(other.labels))[2].any() for part in self.parts
        ):
            self._refuse("merge")
        return self.followed_by(other)


class Innovations(MarkovStatistics):
    """For one known ρ, and series that may have gaps: what a filter has seen up to a row."""

    __slots__ = ("ages", "anchors", "labels", "moments")
    _shared = ("labels",)
    ages: Array

    def __init__(self, moments: Moments, labels: Array, anchors: Array, ages: Array) -> None:
        self.moments, self.labels, self.anchors, self.ages = moments, labels, anchors, ages

    @property
    def count(self) -> Array:
        return self.moments.count

    def pieces(self) -> tuple[list[Moments], Array]:
        return [self.moments], CONSTANT_WEIGHT

    def moments_at(self, rho: Rho) -> Moments:
        return self.moments

    def extended(self, dependence: Dependence, data: Data) -> Self:
        rows, link = data.rows, self.link(dependence.known_rho, data.rows.length, data.groups)
        if not rows.length:
            return self
        z, (new, members) = rows.scaled_lines(), numbered(data.groups, rows.length)
        centred, origin = about_centre(z - self.carried(link))
        white = link.noise.whiten(centred[..., link.order, :]).mT
        log_det = link.noise.log_det - rows.log_weight()
        moments = self.moments + Moments.of_pseudo_rows(white, origin, rows.length, log_det)
        labels, ours, theirs = united(self.labels, new, "groups")
        is_new = np.isin(np.arange(len(labels)), theirs)[:, None]
        lasts = spread(z[..., _layout(members)[3], :], theirs, len(labels))
        anchors = np.where(is_new, lasts, spread(self.anchors, ours, len(labels)))
        return type(self)(
            moments, labels, anchors, np.where(is_new, 1, spread(self.ages, ours, len(labels)))
        )

    def merged(self, other: Self) -> Self:
        return self.joined(other)

    def joined(self, other: Self, discount: Array | float = 1.0) -> Self:
        raise ValueError("a filter of Markov rows is continued by `update`, with rows in memory")


def _last_seen(rows: Rows, members: Positions) -> tuple[Positions, Positions, Positions]:
    """With the rows sorted by group: that order, each row's place in its group, and the latest row
    of its group up to it that is not missing, or -1.
    """
    order = np.argsort(members, kind="stable")
    earlier, places = places_in_groups(members[order])[0], np.arange(len(order))
    is_seen = True if rows.counts is None else rows.counts[..., order] > 0
    latest = np.maximum.accumulate(np.where(is_seen, places, -1), axis=-1)
    return order, earlier, np.where(latest >= places - earlier, latest, -1)


def _gathered(z: Array, places: Positions) -> Array:
    """The rows of z at these places, whose batch axes broadcast against its own."""
    ndim = max(z.ndim, places.ndim + 1)
    return np.take_along_axis(
        z[(None,) * (ndim - z.ndim)], places[(None,) * (ndim - 1 - places.ndim)][..., None], -2
    )


class MarkovRows(GroupedRows):
    __slots__ = ()

    def summarise(self, data: Data) -> Series:
        return Series.of(data.rows, data.groups)

    def precision(self, count: int, groups: Array | None) -> Precision:
        from scipy import sparse

        identity, layout = (
            sparse.eye_array(count, format="csr"),
            _layout(numbered(groups, count)[1]),
        )
        before, after, firsts, lasts = (identity[places].tocsc() for places in layout)
        terms = [
            (0, 0.25, after - before),
            (1, 0.25, after + before),
            (2, 1.0, firsts),
            (2, 1.0, lasts),
        ]
        return Precision(terms, _table(len(layout[0])))

    def steps(self, data: Data) -> Steps:
        """Row t less ρ^gap times the last one seen of its group has the variance 1 - ρ^(2 gap)."""
        rows, rho = data.rows, np.asarray(self.known_rho)[..., None]
        order, earlier, latest = _last_seen(rows, numbered(data.groups, rows.length)[1])
        before, back = np.where(earlier > 0, np.roll(latest, 1, -1), -1), np.argsort(order)
        kept = rho ** np.where(before < 0, np.inf, np.arange(len(order)) - before)[..., back]
        z = rows.lines()
        origin = about_centre(z if rows.counts is None else z * rows.counts[..., None])[1]
        weights = np.ones(rows.length) if rows.weights is None else rows.weights
        z = (z - origin[..., None, :]) * np.sqrt(weights)[..., None]
        lines = (z - kept[..., None] * _gathered(z, order[before[..., back]])) / np.sqrt(weights)[
            ..., None
        ]
        new = Rows.of_responses(lines)._replace(
            weights=weights / ((1 - kept) * (1 + kept)), counts=rows.counts
        )
        is_unbroken = data.groups is None and rows.counts is None
        starts = Rows.of_responses(z / np.sqrt(weights)[..., None])._replace(weights=rows.weights)
        return Steps(new, origin, starts if is_unbroken else None)

    def after_steps(self, data: Data, moments: Moments, change: BatchChange) -> Innovations:
        rows, n = data.rows, data.rows.length
        labels, members = numbered(data.groups, n)
        order, _, latest = _last_seen(rows, members)
        z, batch = rows.scaled_lines()[..., order, :], rows.batch_shape
        sets = np.arange(np.prod(batch, dtype=int)).reshape(*batch, 1)
        # For each chosen item and each group, its newest row so far, by its place in `order`.
        item, now = (change(a, 0)[..., None] for a in np.broadcast_arrays(sets, np.arange(n)))
        require_memory(3.0 * item.size * len(labels) * z.shape[-1])
        groups = np.arange(len(labels))
        newest = np.searchsorted(members[order] * n + order, groups * n + now, "right") - 1
        seen = np.broadcast_to(latest, (*batch, n)).reshape(sets.size, n)[item, newest]
        is_seen = (newest >= 0) & (members[order][newest] == groups) & (seen >= 0)
        ages = np.where(is_seen, newest - seen + 1, np.inf)[..., None]
        anchors = z.reshape(sets.size, n, z.shape[-1])[item, seen]
        return Innovations(moments.map_batch(change), labels, anchors, ages)
