"""The default prior of a covariance with many responses for its rows.

With m residual degrees of freedom, the vague prior leaves each variance m - p + 1 of them but all
of its scatter, so it is too large by m/(m - p + 1). Below m = 1 + 0.6 (p - 1)², its 95% interval
covers less than 85%. InverseWishart(b + p - 1, b · diag(S)/m) centres each variance on Sⱼⱼ/m for
any strength b, and shrinks the correlations by b/(b + m).
"""

from __future__ import annotations

from typing import NamedTuple, TypeVar

import numpy as np

from conjugant import _factors
from conjugant._core import Factor
from conjugant._typing import Array, Mask
from conjugant.distributions.base import quiet
from conjugant.distributions.special import special
from conjugant.engine.beliefs import InverseWishartCov
from conjugant.engine.conjugate import Conjugate
from conjugant.engine.moments import ROUNDING
from conjugant.engine.posterior import Posterior

NOTE = (
    "There are too few rows for a vague prior on so many responses, so the covariance has"
    ' `priors.shrinkage`, scaled to the data. cov="vague" gives the textbook\'s prior.'
)
STRENGTHS = np.geomspace(1e-4, 1, 33)  # as shares of the greatest


def is_wide(p: int, residual_df: Array) -> Mask:
    return residual_df < 1 + 0.6 * (p - 1) ** 2


def _strength(white: Array, m: Array) -> Array:
    """The posterior mean of log b, from a factor of the scatter in units of the variances.

    Strong correlations make it small. It stays below m/2, where the second use of the data would
    narrow the intervals too much.
    """
    p = white.shape[-1]
    eigenvalues = np.linalg.eigvalsh(white @ white.mT).clip(0)
    distinct, which = np.unique(m, return_inverse=True)  # the gamma functions depend on m alone
    each, log_gamma = np.minimum(p, distinct / 2)[:, None] * STRENGTHS, special("gammaln")
    halves = (each[..., None] + np.arange(p)) / 2
    gammas = (log_gamma(halves + distinct[:, None, None] / 2) - log_gamma(halves)).sum(-1)
    b, m = each[which], m[:, None]
    growth = np.stack([np.log1p(eigenvalues / one[:, None]).sum(-1) for one in b.T], -1)
    evidence = gammas[which] - (m * p * np.log(b) + (b + p - 1 + m) * growth) / 2
    weights = np.exp(evidence - evidence.max(-1, keepdims=True))
    return np.asarray(np.exp((weights * np.log(b)).sum(-1) / weights.sum(-1)))


class Shrinkage(NamedTuple):
    """For each item of a batch. Where it does not apply, the df and the scale are 0."""

    applies: Mask
    df: Array
    root: Array  # (..., p): the diagonal of the scale's factor

    @classmethod
    @quiet
    def of(
        cls, vague: Posterior, at_any_size: bool = False, strength: Array | None = None
    ) -> Shrinkage:
        """From the posterior under the vague prior. Each response must have some scatter."""
        found, p, moments = vague.parameters, vague.prior.p, vague.moments
        m = np.broadcast_to(moments.count - vague.prior.flat_rows, vague.batch_shape)
        lower = found.scale.values
        spread = np.hypot.reduce(lower, axis=-1)
        size = abs(moments.lower[..., -p:, :]).sum(-1)
        size = size + abs(moments.shift[..., -p:] * moments.lower[..., :1, 0])
        applies = (m > 0) & (is_wide(p, m) | at_any_size) & (spread > ROUNDING * size).all(-1)
        applies = np.asarray(applies & ((found.fault < 0) | (found.fault >= vague.k)))
        sd, b = spread / np.sqrt(m)[..., None], np.zeros(m.shape)
        if strength is None:
            b[applies] = _strength(lower[applies] / sd[applies][..., None], m[applies])
        else:
            b[applies] = strength
        root = np.where(applies[..., None], np.sqrt(b)[..., None] * sd, 0.0)
        return cls(applies, np.where(applies, b + p - 1, 0.0), root)

    @quiet
    def belief(self) -> InverseWishartCov:
        log_det = np.asarray(2 * np.log(self.root).sum(-1))
        return InverseWishartCov(self.df, Factor(_factors.DIAGONAL, self.root, log_det))


P = TypeVar("P", bound=Conjugate)


def with_shrinkage(vague: P) -> P:
    """A new posterior, in which the items that need it are given the shrinkage prior."""
    count, p = vague.moments.count, vague.prior.p
    fewest = count.min(initial=np.inf) if count.ndim else count[()]
    if not is_wide(p, fewest - vague.prior.flat_rows):
        return vague
    applies, df, root = Shrinkage.of(vague)
    if applies.any():
        vague.add_scatter(applies, df, root[..., None] * np.eye(p))
    return vague
