"""The statistics of a call's data, whole or for each group, in memory or from Dask's blocks."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from conjugant._typing import Array, Positions
from conjugant.data.blocks import Blocks
from conjugant.data.index import number_groups, united
from conjugant.data.inputs import Inputs
from conjugant.data.rows import Data, Rows
from conjugant.dependence.base import Dependence, Statistics
from conjugant.dependence.independent import Independent

NEEDS_BY = "a fit to each group takes by= with all its rows, and no other fit does"


def check_forget(forget: float, dependence: Dependence) -> None:
    if not 0 < forget <= 1:
        raise ValueError(f"forget must be above 0 and at most 1, but is {forget}")
    if forget != 1:
        dependence.require_independent("forgetting factors")


class Tally(NamedTuple):
    statistics: Statistics
    groups: Array | None = None  # with by=, the labels of the last batch axis
    length: int | Positions = 0  # the rows of each, by which it discounts earlier data

    @classmethod
    def of(cls, dependence: Dependence, data: Data, forget: float = 1.0) -> Tally:
        rows = data.rows
        if data.by is None:
            data = data if forget == 1 else data._replace(rows=rows.forgetting(forget))
            return cls(dependence.summarise(data), None, rows.length)
        groups, members = number_groups(data.by, "by")
        statistics = Independent.of_groups(rows, members, len(groups), forget)
        return cls(statistics, groups, np.bincount(members))

    def beside(self, other: Tally) -> tuple[Tally, Tally]:
        """Both, with the same groups in the same places."""
        if self.groups is None and other.groups is None:
            return self, other
        if self.groups is None or other.groups is None:
            raise TypeError(NEEDS_BY)
        groups, ours, theirs = united(self.groups, other.groups, "by")

        def widened(tally: Tally, places: Positions) -> Tally:
            assert isinstance(tally.statistics, Independent)
            length = np.zeros(len(groups), dtype=np.intp)
            length[places] = tally.length
            return Tally(tally.statistics.spread(places, len(groups)), groups, length)

        return widened(self, ours), widened(other, theirs)

    def followed_by(self, other: Tally, forget: float = 1.0) -> Tally:
        first, second = self.beside(other)
        statistics = first.statistics.joined(second.statistics, float(forget) ** second.length)
        return Tally(statistics, first.groups, first.length + second.length)


def _of_block(
    read: Callable[[Inputs], Data], dependence: Dependence, forget: float, block: Inputs
) -> Tally:
    return Tally.of(dependence, read(block), forget)


def tally_of_blocks(
    blocks: Blocks,
    read: Callable[[Inputs], Data],
    dependence: Dependence,
    earlier: Statistics | None,
    forget: float,
) -> Tally:
    if not dependence.joins_rows:
        raise ValueError("a row_cov given as a matrix needs the data in memory; use X.compute()")
    inputs = blocks.inputs
    outline = Rows.of_responses(np.empty((blocks.length, 0)))._replace(counts=inputs.counts)
    groups = dependence.checked(Data(outline, inputs.groups, inputs.by), earlier).groups
    join = partial(Tally.followed_by, forget=forget)
    tally: Tally = blocks.reduce(partial(_of_block, read, dependence, forget), join, groups)
    dependence.check(tally.statistics)
    return tally
