"""The protocol: a `Dependence` turns data into `Statistics`, which are all that a fit keeps of it.

With Z = [1 X Y] and row correlations Φ(ρ), every kind has

    Z' Φ⁻¹ Z = Σⱼ (aⱼ + bⱼ ρ) / (cⱼ + dⱼ ρ) · Z' Aⱼ Z,    log|Φ| = Σⱼ repeatsⱼ · log(cⱼ + dⱼ ρ),

for a few fixed Aⱼ. So after one pass for the moments of each piece, nothing costs O(n). A row of
weight w is scaled by √w before all of that, so that it has the covariance Σ/w.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, ClassVar, NamedTuple, NoReturn, Self, TypeAlias

import numpy as np

from conjugant import _factors
from conjugant._core import Factor
from conjugant._storage import Stored
from conjugant._typing import Array, BatchChange, Positions, Seed, Shape, State
from conjugant.covariance import wrap
from conjugant.data.rows import Data, Rows
from conjugant.distributions.generalized_beta import GeneralizedBeta
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.engine.moments import Moments

if TYPE_CHECKING:
    from scipy.sparse import csc_array

CONSTANT_WEIGHT = np.array([[1.0, 0.0, 1.0, 0.0, 0.0]])
Rho: TypeAlias = "Array | None"


def weights_at(table: Array, rho: Rho) -> tuple[Array, Array]:
    """From the pieces' rows (a, b, c, d, repeats): their weights along a last axis, and log|Φ|."""
    rho = np.asarray(0.0 if rho is None else rho)[..., None, None]
    linear = table[:, 0:4:2] + table[:, 1:4:2] * rho  # a + b ρ and c + d ρ
    return linear[..., 0] / linear[..., 1], np.log(linear[..., 1]) @ table[:, 4]


class Precision(NamedTuple):
    """Φ⁻¹ of n rows. Aⱼ is the sum of multiplier · D'D over its terms (j, multiplier, D)."""

    terms: list[tuple[int, float, csc_array]]
    table: Array

    def weighted(self, weights: Array | None) -> Precision:
        """For rows that have not been scaled by the roots of these weights."""
        if weights is None:
            return self
        roots = np.sqrt(weights)
        return Precision([(j, c, d.multiply(roots).tocsc()) for j, c, d in self.terms], self.table)

    def diagonal(self, rho: Rho) -> Array:
        weights = weights_at(self.table, rho)[0]
        return np.asarray(
            sum(weights[..., j, None] * c * d.power(2).sum(0) for j, c, d in self.terms)
        )


class Link(NamedTuple):
    """How r new rows depend on the old ones: row i expects pull[i] times its anchor's residual."""

    noise: Factor  # of what is left, with the rows in the order `order`
    order: Positions
    pull: Array | None = None  # (..., r)
    anchor: Positions | None = None  # (r,), into `Statistics.anchors`

    @classmethod
    def of_independent(cls, count: int) -> Link:
        return cls(_factors.make(_factors.DIAGONAL, np.ones(count)), np.arange(count))

    @property
    def back(self) -> Positions:
        """The inverse of `order`."""
        return np.argsort(self.order)

    def draw_noise(self, shape: Shape, cov: Array, rng: Seed) -> Array:
        """MatrixNormal(0, what is left, cov), of a shape that ends in (r, p)."""
        noise = MatrixNormal(np.zeros(shape), wrap(self.noise), cov).sample(rng=rng)
        return noise[..., self.back, :]


class Statistics(Stored):
    """Its slots are `Moments`, or arrays whose last two axes follow the batch, unless `_shared`."""

    __slots__: tuple[str, ...] = ()
    _shared: ClassVar[tuple[str, ...]] = ()
    anchors: Array  # (..., count, 1 + q + p): the scaled rows or means to which new rows are tied
    has_scatter: bool = True  # which a summary may have left out

    @property
    def count(self) -> Array:
        raise NotImplementedError

    def pieces(self) -> tuple[list[Moments], Array]:
        """The moments of each piece, and their table."""
        raise NotImplementedError

    def moments_at(self, rho: Rho) -> Moments:
        raise NotImplementedError

    def joined(self, other: Self, discount: Array | float = 1.0) -> Self:
        """These data, discounted, and then the others."""
        raise NotImplementedError

    def extended(self, dependence: Dependence, data: Data) -> Statistics:
        """After further rows."""
        return self.joined(dependence.summarise(data))

    def merged(self, other: Self) -> Self:
        """With data that has no order with these."""
        return self.joined(other)

    def without(self, other: Self) -> Self:
        raise NotImplementedError

    def link(self, rho: Rho, count: int, groups: Array | None) -> Link:
        return Link.of_independent(count)

    def carried(self, link: Link) -> Array | float:
        """The combination of old rows [1 X Y] whose residual the new rows expect."""
        if link.pull is None or not link.pull.any():
            return 0.0
        return np.asarray(link.pull[..., None] * self.anchors[..., link.anchor, :])

    def anchor_shares(self, data: Data) -> tuple[Positions, Array] | None:
        """For the data that these are of: each row's anchor, and its scaled share in it."""
        return None

    def map_batch(self, change: BatchChange) -> Self:
        def changed(name: str, value: Moments | Array) -> Moments | Array:
            if name in self._shared:
                return value
            return value.map_batch(change) if isinstance(value, Moments) else change(value, 2)

        return self._from_state({name: changed(name, a) for name, a in self._state().items()})

    def _state(self) -> State:
        return {name: getattr(self, name) for name in self.__slots__}


class Steps(NamedTuple):
    """A series as independent rows, each of which is what is new in one row given the earlier."""

    rows: Rows  # with the count 0 where one is missing
    origin: Array | None = None  # if they are whole lines, less this, in `rows.y`
    starts: Rows | None = None  # likewise, each row as the first of a window


class Dependence(Stored):
    """What a model says of its rows."""

    __slots__ = ()
    rho: Array | GeneralizedBeta | None = None  # the known correlation, or its prior
    group_column: str | None = None  # of the data, which holds the groups
    is_independent: ClassVar[bool] = False
    joins_rows: ClassVar[bool] = True  # whether two updates are one of their rows together

    @property
    def batch_shape(self) -> Shape:
        return ()

    @property
    def known_rho(self) -> Rho:
        assert not isinstance(self.rho, GeneralizedBeta)
        return self.rho

    def map_batch(self, change: BatchChange) -> Self:
        return self

    def require_independent(self, what: str) -> None:
        if not self.is_independent:
            raise ValueError(f"{what} need independent rows, but this model has a row_cov")

    def checked(self, data: Data, earlier: Statistics | None) -> Data:
        """The data with its groups. `earlier` is the fit that it follows, if there is one."""
        if data.rows.counts is not None or data.by is not None:
            self.require_independent("counts" if data.by is None else "fits by group")
        groups = self._groups_of(data, earlier)
        return data if groups is data.groups else data._replace(groups=groups)

    def _groups_of(self, data: Data, earlier: Statistics | None) -> Array | None:
        if data.groups is not None:
            raise TypeError(
                "groups needs row_cov=Markov(rho) or Intraclass(rho); by= gives a fit to each"
            )
        return None

    def summarise(self, data: Data) -> Statistics:
        raise NotImplementedError

    def check(self, statistics: Statistics) -> None:
        """Raises if the correlation is impossible for so many rows."""

    def of_no_rows(self, q: int, p: int) -> Statistics:
        return self.summarise(Data(Rows(np.empty((0, q)), np.empty((0, p)))))

    def link_alone(self, rho: Rho, count: int, groups: Array | None) -> Link:
        """Of rows that follow no others."""
        return self.of_no_rows(0, 1).link(rho, count, groups)

    def precision(self, count: int, groups: Array | None) -> Precision:
        raise NotImplementedError

    def precision_diagonal(self, count: int, groups: Array | None) -> Array:
        """At the known ρ, with the batch axes of Φ."""
        return self.precision(count, groups).diagonal(self.known_rho)

    def steps(self, data: Data) -> Steps:
        """For a filter. Rows with the count 0 are missing."""
        self._refuse_filter()

    def after_steps(self, data: Data, moments: Moments, change: BatchChange) -> Statistics:
        """A filter's statistics, from its moments after each row, for the items `change` takes."""
        self._refuse_filter()

    def _refuse_filter(self) -> NoReturn:
        raise ValueError("filters need independent or Markov rows, but this model has others")

    def _state(self) -> State:
        return {}
