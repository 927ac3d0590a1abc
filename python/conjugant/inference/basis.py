"""The coordinates in which a regression's chains run: B = centre + basis · Θ.

The centre lies at the fit, and in the basis the data's and the prior's precisions are diagonal
and sum to 1. Cross-products of [X basis, Y - X centre] then lose no digits.
"""

from __future__ import annotations

import math

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import at_batch_index
from conjugant._memory import require_memory
from conjugant._typing import Array, Shape
from conjugant.engine.beliefs import DenseCoef, KroneckerCoef, NormalCoef, Vague
from conjugant.engine.prior import Prior


def _is_diagonal(gram: Array) -> bool:
    """To rounding. Directions without information, whose entries are all rounding, do not count."""
    size = np.sqrt(gram.diagonal(0, -2, -1))[..., None]
    size = np.where(size > 1e-13, size, np.inf)
    return bool((abs(gram) <= (1e-9 + 2 * np.eye(gram.shape[-1])) * size * size.mT).all())


def _padded(rows: Array, flat: int) -> Array:
    """With zeros for the flat rows of B."""
    return _factors.side_by_side(np.zeros((rows.shape[-2], flat)), rows) if flat else rows


def _prior_rows(prior: Prior, variances: Array) -> Array:
    """Rows of k columns with about the prior's information, on the data's scale."""
    coef = prior.coef
    if isinstance(coef, KroneckerCoef):
        ratio = np.sqrt(np.exp(np.log(variances / _factors.variances(coef.cols)).mean(-1)))
        return _padded(_factors.whitener(coef.rows) * ratio[..., None, None], prior.flat_rows)
    if isinstance(coef, DenseCoef):
        whitener = _factors.whitener(coef.cov)
        rows = (
            whitener.reshape(*whitener.shape[:-1], -1, prior.p)
            * np.sqrt(variances)[..., None, None, :]
        )
        return _padded(rows.mT.reshape(*rows.shape[:-3], -1, rows.shape[-2]), prior.flat_rows)
    return np.zeros((0, prior.k))


class Basis:
    def __init__(
        self, prior: Prior, z: Array, origin: Array, scale: Array, df: Array, cov_name: str
    ) -> None:
        """z, (..., k + p, r), are pseudo-rows less `origin`. Σ given B has this scale and df."""
        self._prior, k = prior, prior.free_rows
        x, y = z[..., :k, :], z[..., k:, :]
        # B = unshift · B̃ + the mean response in its first row.
        self._unshift = np.eye(k) + np.zeros((*origin.shape[:-1], 1, 1))
        if prior.free_intercept:
            self._unshift[..., 0, 1:] = -origin[..., 1:k]
        self._rotation = np.zeros((0, 0))
        if k:
            rough = _factors.squared_norm(_core.lower_root(z)[..., k:, k:], 1) + scale.diagonal(
                0, -2, -1
            )
            known = prior.known_cov
            variances = _factors.variances(known) if known else rough / (df[..., None] + 1)
            rows = _factors.product(
                _prior_rows(prior, np.maximum(variances, 1e-300)), self._unshift
            )
            self._root = _factors.from_root(_factors.side_by_side(x, rows.mT))
            share = self._root.whiten(x)
            self._axes = np.linalg.eigh(_factors.product(share, share.mT))[1]
            self._rotation = _factors.product(_factors.whitener(self._root).mT, self._axes)
        x = _factors.product(self._rotation.mT, x)
        information = _factors.squared_norm(x, 1)[..., None]
        self._is_diagonal = _is_diagonal(_factors.product(x, x.mT))
        self._fit = x @ y.mT / np.where(information > 1e-12, information, np.inf)
        residual = y - self._fit.mT @ x
        if isinstance(prior.cov, Vague):
            pivots = np.diagonal(_core.lower_root(residual), 0, -2, -1)
            size = abs(y).sum(-1) + abs(origin[..., -prior.p :] * z[..., :1, 0])
            if (perfect := pivots <= 1e-13 * size).any():
                *item, column = np.argwhere(perfect)[0]
                raise ValueError(
                    f"the posterior{at_batch_index(item)} is improper: response {column} can be"
                    f" fitted perfectly. Give {cov_name} a proper prior"
                )
        self.scatter = scale + residual @ residual.mT  # at the centre
        self.basis = _factors.product(self._unshift, self._rotation)
        self.centre = self.basis @ self._fit
        if prior.free_intercept:
            self.centre[..., 0, :] += origin[..., k:]

    def transformed(self, z: Array) -> Array:
        """[X basis, Y - X centre], with the variables along axis -2."""
        k = self._prior.free_rows
        x = _factors.product(self._rotation.mT, z[..., :k, :])
        return _factors.side_by_side(x.mT, (z[..., k:, :] - self._fit.mT @ x).mT).mT

    def prior_of_theta(self, batch: Shape, has_fixed_design: bool) -> tuple[Array, Array, Array]:
        """Its mean, its precision as the core takes it, and their product."""
        prior, coef, k, p = self._prior, self._prior.coef, self._prior.free_rows, self._prior.p
        covered = self.basis[..., prior.flat_rows :, :]
        in_blocks = has_fixed_design and self._is_diagonal and not isinstance(coef, DenseCoef)
        if isinstance(coef, KroneckerCoef):
            rows = coef.rows.whiten(covered)
            in_blocks = in_blocks and _is_diagonal(_factors.product(rows.mT, rows))
        require_memory(3.0 * math.prod(batch) * k * p * (p if in_blocks else k * p))
        if not isinstance(coef, NormalCoef):
            return np.zeros((k, p)), np.zeros((k * p, p if in_blocks else k * p)), np.zeros((k, p))
        loc = (
            coef.loc.reshape(*coef.loc.shape[:-1], -1, p)
            if isinstance(coef, DenseCoef)
            else coef.loc
        )
        gap = loc - self.centre[..., prior.flat_rows :, :]
        # The pull is not precision · mean, which would cancel where the mean is very far.
        if isinstance(coef, KroneckerCoef):
            cols = coef.cols.whiten(np.eye(p))
            left = _factors.squared_norm(rows.mT, 1)[..., None] if in_blocks else rows.mT @ rows
            precision = _factors.kronecker(left, cols.mT @ cols)
            pull = rows.mT @ coef.rows.whiten(gap) @ cols.mT @ cols
        else:
            rows = coef.cov.whiten(_factors.kronecker(covered, np.eye(p)))
            pull = rows.mT @ coef.cov.whiten(gap.reshape(*gap.shape[:-2], rows.shape[-2], 1))
            precision, pull = rows.mT @ rows, pull.reshape(*pull.shape[:-2], k, p)
        gap = _padded(gap.mT, prior.flat_rows).mT
        if not prior.flat_rows:
            gap = (2 * np.eye(k) - self._unshift) @ gap  # that is the inverse of unshift
        return self._axes.mT @ (self._root.values.mT @ gap), precision, pull
