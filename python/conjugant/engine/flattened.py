"""The posterior where Σ is known, and the normal prior of B is of any form."""

from __future__ import annotations

import numpy as np

from conjugant import _core, _factors
from conjugant._typing import Array
from conjugant.covariance import wrap
from conjugant.data.rows import Wording, with_constant
from conjugant.distributions.elliptical import Elliptical
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.engine.beliefs import KnownCov, NormalCoef
from conjugant.engine.conjugate import Conjugate
from conjugant.engine.moments import Moments
from conjugant.engine.posterior import Lines, LocationOnly, per_row
from conjugant.engine.prior import Prior


class Flattened(Conjugate):
    """Whitening the p responses of each row makes one regression on the kp entries of B.

    That has one response and unit noise, so any normal prior is conjugate to it.
    """

    def __init__(self, prior: Prior, moments: Moments, wording: Wording) -> None:
        super().__init__(prior, moments, wording)
        assert isinstance(prior.coef, NormalCoef)
        p, count, z = prior.p, moments.count, self._whitened(moments.pseudo_rows().mT)
        log_det = p * moments.log_det + count * self._noise.log_det
        unit = KnownCov(_factors.one_by_one(1.0))
        self._inner = Conjugate(
            Prior(prior.coef.flattened(), unit, False, self.k * p, 1),
            Moments.of_pseudo_rows(z.mT, 0.0, p * count, log_det),
            Wording(),
        )

    def _whitened(self, z: Array) -> Array:
        """The inner regression's r · p rows [0, x ⊗ L⁻¹, L⁻¹ y]."""
        prior, noise = self.prior, self._noise
        design = _factors.kronecker(prior.design(z), noise.whiten(np.eye(prior.p)))
        y = noise.whiten(z[..., 1 + prior.q :].mT).mT
        return with_constant(_factors.side_by_side(design, y.reshape(*y.shape[:-2], -1, 1)), 0.0)

    def _projected(self, z: Lines) -> tuple[Array, Array]:
        """As `project`, in whitened responses: (..., r, p, kp) and (..., r, p, 1)."""
        rows, p = z.joined(), self.prior.p
        inner = Lines.split(self._whitened(rows), self.k * p)
        white, _, excess = self._inner.project(inner, keeps_white=True)
        shape = (*white.shape[:-2], rows.shape[-2], p)
        return white.reshape(*shape, white.shape[-1]), excess.reshape(*shape, 1)

    def coef(self) -> Elliptical | LocationOnly:
        self.require_proper()
        return self._inner.coef()

    def log_evidence(self) -> Array:
        return self._inner.log_evidence()

    def predictive(self, z: Lines, noise: Array | float, has_axis: bool) -> MultivariateNormal:
        (white, excess), color = self._projected(z), per_row(self._noise).color
        own = np.sqrt(noise)[..., None, None] * np.eye(self.prior.p)
        rows = slice(None) if has_axis else 0
        root = color(_factors.side_by_side(own, white))[..., rows, :, :]
        return MultivariateNormal(color(excess)[..., rows, :, 0], wrap(_factors.from_root(root)))

    def joint_predictive(self, z: Lines, noise_root: Array) -> MultivariateNormal:
        white, excess = (per_row(self._noise).color(a) for a in self._projected(z))
        own, batch = _factors.kronecker(noise_root, _factors.lower(self._noise)), white.shape[:-3]
        root = _factors.side_by_side(own, white.reshape(*batch, -1, white.shape[-1]))
        return MultivariateNormal(excess.reshape(*batch, -1), wrap(_factors.from_root(root)))

    def leave_one_out(self, z: Lines, weights: Array) -> tuple[Array, Array]:
        """Along the axes of a row's leverage, its p whitened responses leave independently."""
        white, excess = self._projected(z)
        leverages, axes = np.linalg.eigh(white @ white.mT)
        distances = np.square(axes.mT @ excess)[..., 0]
        each, kept = _core.leave_out(
            leverages, distances, weights[..., None], np.zeros(()), None, 1
        )
        return each.sum(-1) - self._noise.log_det[..., None] / 2, kept.min(-1)
