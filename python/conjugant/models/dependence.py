"""What a fit keeps of its data, for each kind of dependence between the rows.

With Z = [1 X Y] and row correlations Φ(ρ), every structure here has

    Z' Φ⁻¹ Z = Σⱼ (aⱼ + bⱼ ρ) / (cⱼ + dⱼ ρ) · Z' Aⱼ Z,    log|Φ| = Σⱼ repeatsⱼ · log(cⱼ + dⱼ ρ),

for a few fixed Aⱼ. So after one pass for the moments of each piece, nothing costs O(n).
"""

from __future__ import annotations

from typing import Any, NamedTuple, Self

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import require
from conjugant._core import Factor
from conjugant._storage import Stored
from conjugant._typing import Array, ArrayLike, Positions, Shape
from conjugant.correlation import Intraclass, Markov, number_groups
from conjugant.models import moments as mo
from conjugant.models.rows import Rows

CONSTANT_WEIGHT = (1.0, 0.0, 1.0, 0.0, 0.0)

# (j, multiplier, D): Aⱼ is the sum of multiplier · D'D over its terms. D is a sparse matrix.
Term = tuple[int, float, Any]


def weights_at(table: Array, rho: ArrayLike) -> tuple[Array, Array]:
    """The pieces' weights along a last axis, and log|Φ|."""
    (a, b, c, d, repeats), rho = table.T, np.asarray(rho)[..., None]
    return (a + b * rho) / (c + d * rho), np.log(c + d * rho) @ repeats


def precision_diagonal(terms: list[Term], weights: Array) -> Array:
    """The diagonal of Φ⁻¹, along a last axis, given the pieces' weights."""
    return np.asarray(sum(weights[..., j, None] * c * d.power(2).sum(0) for j, c, d in terms))


def _stacked(top: Array, bottom: Array) -> Array:
    if top.shape[:-2] == bottom.shape[:-2]:
        return np.concatenate([top, bottom], axis=-2)
    return _factors.side_by_side(top.mT, bottom.mT).mT


class Link(NamedTuple):
    """How r new rows depend on the old ones: row i expects pull[i] times its anchor's residual."""

    pull: Array  # (..., r)
    anchor: Positions  # (r,), into `anchors`
    noise: Factor  # of what is left, with the rows in the order `order`
    order: Positions


class Data(Stored):
    """The fields are arrays whose last two axes follow the batch, unless they are `_shared`."""

    __slots__: tuple[str, ...] = ()
    _shared: tuple[str, ...] = ()
    anchors: Array  # (..., count, q + p): the rows or means to which new rows are tied

    def pieces(self) -> tuple[list[Array], Array]:
        """The moments of each piece, and their table of (a, b, c, d, repeats)."""
        raise NotImplementedError

    @property
    def count(self) -> Array:
        raise NotImplementedError

    def moments_at(self, rho: Any) -> Array:
        pieces, table = self.pieces()
        weights, log_det = weights_at(table, rho)
        total = mo.empty(pieces[0].shape[-1])
        for j, piece in enumerate(pieces):
            total = _core.merge(piece, weights[..., j], total)
        return mo.with_counts(total, self.count, log_det)

    def carried(self, link: Link) -> Array | float:
        """The combination of old rows [1 X Y] whose residual the new rows expect."""
        if not link.pull.any():
            return 0.0
        anchors = mo.with_constant(self.anchors[..., link.anchor, :], 1.0)
        return np.asarray(link.pull[..., None] * anchors)

    def select(self, index: Any, batch: Shape) -> Self:
        return self._from_state({
            name: a if name in self._shared else np.broadcast_to(a, batch + a.shape[-2:])[index]
            for name, a in self._state().items()
        })  # fmt: skip

    def _state(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__slots__}


class Independent(Data):
    """Independent rows, or independent blocks of rows that a known matrix has whitened."""

    __slots__ = ("has_scatter", "moments")
    _shared = ("has_scatter",)

    def __init__(self, moments: Array, has_scatter: bool = True) -> None:
        self.moments, self.has_scatter = moments, has_scatter

    @classmethod
    def whitened(cls, rows: Rows, row_cov: Factor) -> Self:
        z = rows.joined()
        if z.shape[-2] != _factors.size(row_cov):
            size = _factors.size(row_cov)
            raise ValueError(f"row_cov is {size} × {size}, but the data has {z.shape[-2]} rows")
        origin = z.mean(-2)
        white = row_cov.whiten(mo.with_constant(z - origin[..., None, :], 1.0))
        return cls(
            mo.from_pseudo_rows(
                white.mT, mo.with_constant(origin, 0.0), z.shape[-2], row_cov.log_det
            )
        )

    @property
    def count(self) -> Array:
        return mo.count(self.moments)

    def pieces(self) -> tuple[list[Array], Array]:
        return [self.moments], np.array([CONSTANT_WEIGHT])

    def moments_at(self, rho: Any) -> Array:
        return self.moments

    def joined(self, other: Self, discount: float = 1.0) -> Self:
        return type(self)(
            _core.merge(self.moments, discount, other.moments),
            self.has_scatter and other.has_scatter,
        )

    def without(self, other: Self) -> Self:
        return type(self)(_core.remove(self.moments, other.moments), self.has_scatter)

    def link(self, rho: None, count: int, labels: None) -> Link:
        order = np.arange(count)
        return Link(
            np.zeros(count), order * 0, _factors.make(_factors.DIAGONAL, np.ones(count)), order
        )


class Series(Data):
    """Markov rows.

    The pieces are the half-differences of neighbours, their means, and both ends.
    """

    __slots__ = ("anchors", "differences", "first", "length", "middles")
    _shared = ("length",)

    def __init__(
        self, differences: Array, middles: Array, first: Array, anchors: Array, length: int
    ) -> None:
        """The one anchor is the last row."""
        self.differences, self.middles, self.length = differences, middles, length
        self.first, self.anchors = first, anchors

    @classmethod
    def of(cls, rows: Rows) -> Self:
        differences = mo.absorb(rows, constant=0.0, pairing=-1.0)
        n, width = rows.y.shape[-2], differences.shape[-1] - 1
        if n == 0:
            ends = np.zeros((*rows.batch_shape, 2, width))
        else:  # one that is not finite has been refused above, unless it is the only row
            ends = rows.each(lambda a: a[..., [0, -1], :]).joined()
        return cls(differences, mo.absorb(rows, pairing=1.0), ends[..., :1, :], ends[..., 1:, :], n)

    @property
    def count(self) -> Array:
        return np.asarray(float(self.length))

    def pieces(self) -> tuple[list[Array], Array]:
        steps = max(self.length - 1, 0)
        ends = mo.absorb(Rows.of_responses(_stacked(self.first, self.anchors)))
        table = [(1, 1, 1, -1, steps), (1, -1, 1, 1, steps), (0.5 * (self.length > 0), 0, 1, 0, 0)]
        return [self.differences, self.middles, ends], np.array(table, dtype=float)

    def terms(self, labels: None) -> list[Term]:
        from scipy import sparse

        n = self.length
        before, after = (sparse.eye_array(n - 1, n, k=k, format="csc") for k in (0, 1))
        ends = sparse.csc_array(([1.0, 1.0], ([0, 1], [0, n - 1])), shape=(2, n))
        return [(0, 0.25, after - before), (1, 0.25, after + before), (2, 1.0, ends)]

    def anchor_shares(self, labels: None) -> tuple[Positions, Array]:
        """Each row's anchor, and its share in that anchor."""
        return np.zeros(self.length, dtype=int), 1.0 * (np.arange(self.length) == self.length - 1)

    def joined(self, other: Self) -> Self:
        """This series, continued by the other."""
        if self.length == 0 or other.length == 0:
            return other if self.length == 0 else self
        seam = self.of(Rows.of_responses(_stacked(self.anchors, other.first)))
        differences, middles = (
            _core.merge(
                _core.merge(getattr(self, name), 1.0, getattr(seam, name)),
                1.0,
                getattr(other, name),
            )
            for name in ("differences", "middles")
        )
        return type(self)(
            differences, middles, self.first, other.anchors, self.length + other.length
        )

    def link(self, rho: Array, count: int, labels: None) -> Link:
        order = np.arange(count)
        noise = Markov._factor_of_rows(rho, self.length + order, order < count - 1)
        return Link(
            rho[..., None] ** (order + 1) * (self.length > 0), np.zeros_like(order), noise, order
        )


class Groups(Data):
    """Intraclass rows.

    The pieces are the scatter within groups, and the means of each group size.
    """

    __slots__ = ("anchors", "labels", "sizes", "within")
    _shared = ("labels", "sizes")

    def __init__(self, within: Array, labels: Array, sizes: Array, anchors: Array) -> None:
        """The labels are sorted, and the anchors are the groups' means."""
        self.within, self.labels, self.sizes, self.anchors = within, labels, sizes, anchors

    @classmethod
    def of(cls, z: Array, groups: ArrayLike) -> Self:
        labels, members = number_groups(groups)
        if len(members) != z.shape[-2]:
            raise ValueError(
                f"groups has {len(members)} labels, but the data has {z.shape[-2]} rows"
            )
        sizes = np.bincount(members)
        starts, ordered = np.cumsum(sizes) - sizes, z[..., np.argsort(members, kind="stable"), :]
        firsts = ordered[..., starts, :]
        ordered -= np.repeat(
            firsts, sizes, axis=-2
        )  # so that a constant's deviations are exactly 0
        offsets = np.add.reduceat(ordered, starts, axis=-2) / sizes[:, None]
        ordered -= np.repeat(offsets, sizes, axis=-2)
        return cls(
            mo.absorb(Rows.of_responses(ordered), constant=0.0), labels, sizes, firsts + offsets
        )

    @property
    def count(self) -> Array:
        return np.asarray(float(self.sizes.sum()))

    def pieces(self) -> tuple[list[Array], Array]:
        pieces, table = [self.within], [(1, 0, 1, -1, self.sizes.sum() - len(self.sizes))]
        for size, repeats in zip(*np.unique(self.sizes, return_counts=True), strict=True):
            pieces.append(mo.absorb(Rows.of_responses(self.anchors[..., self.sizes == size, :])))
            table.append((size, 0, 1, size - 1, repeats))
        return pieces, np.array(table, dtype=float)

    def terms(self, labels: ArrayLike) -> list[Term]:
        from scipy import sparse

        members, shares = self.anchor_shares(labels)
        means = sparse.csr_array((shares, (members, np.arange(len(members)))))
        terms = [(0, 1.0, sparse.eye_array(len(members), format="csc"))]
        for j, size in enumerate(np.unique(self.sizes), 1):
            chosen = means[np.flatnonzero(self.sizes == size)].tocsc()
            terms += [(0, -float(size), chosen), (j, 1.0, chosen)]
        return terms

    def anchor_shares(self, labels: ArrayLike) -> tuple[Positions, Array]:
        members = np.searchsorted(self.labels, labels)
        return members, 1 / self.sizes[members]

    def _with(self, labels: Array) -> Self:
        """The same data, with an empty group for each further label."""
        if (
            len(self.labels)
            and len(labels)
            and (self.labels.dtype.kind in "US") != (labels.dtype.kind in "US")
        ):
            raise TypeError(
                f"groups has labels like {labels[0]!r}, but the fit's are like {self.labels[0]!r}"
            )
        union = (
            np.union1d(self.labels, labels)
            if len(self.labels) and len(labels)
            else max(self.labels, labels, key=len)
        )
        sizes = np.zeros(len(union), dtype=int)
        anchors = np.zeros((*self.anchors.shape[:-2], len(union), self.anchors.shape[-1]))
        places = np.searchsorted(union, self.labels)
        sizes[places], anchors[..., places, :] = self.sizes, self.anchors
        return type(self)(self.within, union, sizes, anchors)

    def _between(self, other: Self) -> Array:
        """What pooling adds to the scatter within groups: n₁n₂/(n₁ + n₂) times the squared gap."""
        scale = np.sqrt(self.sizes * other.sizes / np.maximum(self.sizes + other.sizes, 1))
        return mo.absorb(
            Rows.of_responses(scale[:, None] * (self.anchors - other.anchors)), other.within, 0.0
        )

    def _pooled_means(self, other: Self, sign: int) -> tuple[Array, Array]:
        sizes = self.sizes + sign * other.sizes
        share = (sign * other.sizes / np.maximum(sizes, 1))[:, None]
        return sizes, self.anchors + share * (other.anchors - self.anchors)

    def joined(self, other: Self) -> Self:
        first, second = self._with(other.labels), other._with(self.labels)
        within = _core.merge(first.within, 1.0, first._between(second))
        return type(self)(within, first.labels, *first._pooled_means(second, 1))

    def without(self, other: Self) -> Self:
        whole, part = self._with(other.labels), other._with(self.labels)
        sizes, anchors = whole._pooled_means(part, -1)
        if (sizes < 0).any():
            raise ValueError(
                f"group {whole.labels[sizes < 0][0]!r} has fewer rows than are to be removed"
            )
        rest, kept = type(self)(self.within, whole.labels, sizes, anchors), sizes > 0
        # `remove` reads the difference of the counts as the largest rank that can remain.
        rank = float(sizes.sum() - kept.sum())
        within = _core.remove(
            mo.with_counts(self.within, rank, 0.0), mo.with_counts(rest._between(part), 0.0, 0.0)
        )
        return type(self)(within, whole.labels[kept], sizes[kept], anchors[..., kept, :])

    def link(self, rho: Array, count: int, groups: ArrayLike) -> Link:
        labels, members = number_groups(groups)
        if len(members) != count:
            raise ValueError(f"groups has {len(members)} labels, but there are {count} new rows")
        known = self._with(labels)
        seen = known.sizes[np.searchsorted(known.labels, labels)][members]
        order = np.argsort(members, kind="stable")
        earlier, goes_on = Intraclass._places(members[order])
        earlier = earlier + seen[order]
        require(
            1 + earlier.max() * rho > 0,
            "rho",
            f"above -1/{earlier.max()} for so large a group",
            rho,
        )
        anchor = np.where(seen > 0, np.searchsorted(self.labels, labels)[members], 0)
        pull = seen * rho[..., None] / (1 + (seen - 1) * rho[..., None])
        return Link(pull, anchor, Intraclass._factor_of_rows(rho, earlier, goes_on), order)
