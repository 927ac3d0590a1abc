"""The prior of Y = X B + E for data of given widths, as the core reads it."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import broadcast_batches
from conjugant._core import CovarianceKind
from conjugant._memory import require_memory
from conjugant._typing import Array, Shape
from conjugant.data.rows import with_constant
from conjugant.engine.beliefs import (
    NO_DF,
    CoefBelief,
    ConjugateCoef,
    CovBelief,
    DenseCoef,
    InverseWishartCov,
    KnownCoef,
    KnownCov,
    KroneckerCoef,
    NormalCoef,
    Truncated,
    Vague,
)
from conjugant.engine.moments import Moments


def _conjugate_form(coef: CoefBelief, cov: CovBelief, p: int) -> ConjugateCoef | None:
    """The normal prior as B | Σ ~ MatrixNormal(B₀, V₀, Σ), if it can be written so."""
    if isinstance(coef, KroneckerCoef) and isinstance(cov, KnownCov):
        ratios, below = _factors.mismatch(coef.cols, cov.factor)
        first = ratios[..., 0]
        if np.all(np.ptp(ratios, axis=-1) + np.sqrt(below * first) < 1e-14 * first):
            return ConjugateCoef(coef.loc, _factors.scaled(coef.rows, first))
    if isinstance(coef, DenseCoef) and isinstance(cov, KnownCov) and p == 1:
        rows = _factors.scaled(coef.cov, np.exp(-cov.factor.log_det))
        return ConjugateCoef(coef.loc[..., None], rows)
    return coef if isinstance(coef, ConjugateCoef) else None


class Prior:
    """For q predictors and p responses. B has k rows, of which the first `flat_rows` are flat.

    Where B is known the core sees no coefficients: it is given the moments of the residuals.
    """

    def __init__(self, coef: CoefBelief, cov: CovBelief, intercept: bool, q: int, p: int) -> None:
        self.coef, self.cov, self.intercept, self.q, self.p = coef, cov, intercept, q, p
        self.k = k = q + intercept
        self.known_coef = coef.loc if isinstance(coef, KnownCoef) else None
        self.known_cov = cov.factor if isinstance(cov, KnownCov) else None
        self.free_rows = k if self.known_coef is None else 0
        self.free_intercept = intercept and self.known_coef is None
        self.flat_rows = k - self._covered_rows()
        self.is_proper = self.flat_rows == 0 and not isinstance(cov, Vague)
        self.is_truncated = isinstance(coef, Truncated) or isinstance(cov, Truncated)
        self.batch_shape = broadcast_batches(coef=coef.batch_shape, cov=cov.batch_shape)

        self._conjugate = _conjugate_form(coef, cov, p)
        self.is_conjugate = self._conjugate is not None or not isinstance(coef, NormalCoef)
        # Whether the core alone gives the densities, from the data's own moments.
        self.is_direct = self.is_conjugate and self.known_coef is None and not self.is_truncated
        self.df = cov.df if isinstance(cov, InverseWishartCov) else NO_DF

    @cached_property
    def upper(self) -> Array:
        """The factor of the prior's rows, with zeros for its vague parts."""
        k, coef, cov = self.free_rows, self._conjugate, self.cov
        require_memory(3.0 * (k + self.p) ** 2)
        upper = np.zeros((*self.batch_shape, k + self.p, k + self.p))
        if coef is not None:
            covered = slice(k - coef.loc.shape[-2], k)
            root = _core.lower_root(_factors.whitener(coef.rows).mT).mT
            upper[..., covered, covered], upper[..., covered, k:] = root, root @ coef.loc
        if isinstance(cov, InverseWishartCov):
            upper[..., k:, k:] = _factors.lower(cov.factor).mT
        return upper

    @cached_property
    def core(self) -> _core.Prior:
        """Without a conjugate form, it serves only to test the flat rows."""
        kind = (
            CovarianceKind.proper
            if isinstance(self.cov, InverseWishartCov)
            else CovarianceKind.vague
        )
        kind = CovarianceKind.known if self.known_cov or not self.is_conjugate else kind
        shape = self.free_rows, self.free_intercept, self.flat_rows
        return _core.Prior(self.upper, self.df, *shape, kind, self.known_cov)

    def _covered_rows(self) -> int:
        coef = self.coef
        if isinstance(coef, Vague | Truncated):
            return 0 if isinstance(coef, Vague) else self.k
        shape: Shape = coef.loc.shape
        return shape[-1] // self.p if isinstance(coef, DenseCoef) else shape[-2]

    def known(self) -> dict[str, Array]:
        """The values of those among "coef" and "cov" that have one."""
        known = {} if self.known_coef is None else {"coef": self.known_coef}
        return known | ({"cov": _factors.matrix(self.known_cov)} if self.known_cov else {})

    def design(self, z: Array) -> Array:
        """The columns of [1 X Y] that multiply B."""
        return z[..., 1 - self.intercept : 1 + self.q]

    def residual(self, z: Array, coef: Array) -> Array:
        return np.asarray(z[..., 1 + self.q :] - self.design(z) @ coef)

    def reduced(self, moments: Moments) -> Moments:
        """The moments that the core is given."""
        if self.known_coef is None:
            return moments
        root, origin = moments.lower.mT, moments.shift[..., None, :].copy()
        origin[..., 0] = 1
        slopes = self.known_coef[..., self.intercept :, :]
        z = root[..., 1 + self.q :] - root[..., 1 : 1 + self.q] @ slopes
        origin = with_constant(self.residual(origin, self.known_coef)[..., 0, :], 0.0)
        z = with_constant(z, root[..., 0])
        return Moments.of_pseudo_rows(z.mT, origin, moments.count, moments.log_det)
