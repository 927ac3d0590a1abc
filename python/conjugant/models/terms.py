"""A model's priors and known values, fitted to data with q predictors and p responses."""

from __future__ import annotations

from copy import copy
from typing import Any

import numpy as np

from conjugant import _core, _factors
from conjugant._arguments import broadcast_batches
from conjugant._core import Factor
from conjugant._memory import require_memory
from conjugant._typing import Array, Shape
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.wishart import InverseWishart
from conjugant.frames import Names
from conjugant.models import moments as mo
from conjugant.models.beliefs import Beliefs
from conjugant.models.rows import Rows

PROPER, VAGUE, KNOWN = range(3)  # PriorRows::Noise and MatrixSide::Prior in the core


def prior_factor(
    k: int, p: int, loc: Array | None, rows: Factor | None, scale: Factor | None
) -> Array:
    """`PriorRows::upper`. The normal prior covers the last rows of B."""
    require_memory(3.0 * (k + p) ** 2)
    batch = broadcast_batches(
        loc=() if loc is None else loc.shape[:-2],
        rows=rows.log_det.shape if rows else (),
        scale=scale.log_det.shape if scale else (),
    )
    upper = np.zeros((*batch, k + p, k + p))
    if loc is not None and rows is not None:
        covered = slice(k - loc.shape[-2], k)
        root = _core.lower_root(_factors.whitener(rows).mT).mT
        upper[..., covered, covered], upper[..., covered, k:] = root, root @ loc
    if scale is not None:
        upper[..., k:, k:] = _factors.lower(scale).mT
    return upper


class Terms:
    """The one description of a model that the exact posteriors and the samplers read."""

    def __init__(self, beliefs: Beliefs, q: int, p: int, flat_rows: int | None = None) -> None:
        self.beliefs, self.q, self.p = beliefs, q, p
        self.names: tuple[Names, Names] = None, None  # of the predictors and the responses
        self.k = k = q + beliefs.intercept
        if p == 0 or k == 0:
            raise ValueError(
                "the data has no responses"
                if p == 0
                else "X has no columns, and there is no intercept"
            )
        coef, cov, joint = beliefs[:3]
        if beliefs.responses not in (None, p):
            raise ValueError(
                f"the model is for {beliefs.responses} responses, but the data has {p}"
            )
        self.known_coef = coef if isinstance(coef, np.ndarray) else None
        self.normal = coef if isinstance(coef, MatrixNormal | MultivariateNormal) else None
        self.known_cov = cov if isinstance(cov, Factor) else None
        self.noise = joint._noise if joint else cov if isinstance(cov, InverseWishart) else None
        self.has_closed_form = self.normal is None or self.known_cov is not None

        # The engine sees no coefficients where they are known: it is given the residuals.
        self.free_rows = 0 if self.known_coef is not None else k
        self.intercept = beliefs.intercept and self.known_coef is None
        self.flat_rows = k - self._covered_rows() if flat_rows is None else flat_rows
        self.is_proper = self.flat_rows == 0 and (self.noise or self.known_cov) is not None
        self.batch_shape = self._batch_shape()
        loc, rows = self._conjugate_part()
        self.is_conjugate = self.normal is None or rows is not None
        self.upper = prior_factor(
            self.free_rows, p, loc, rows, self.noise._scale if self.noise else None
        )
        self.df = self.noise._df if self.noise else np.zeros(())
        self.kind = KNOWN if self.known_cov else PROPER if self.noise else VAGUE
        # Without its own conjugate form, this serves only to test the flat rows.
        kind = self.kind if self.is_conjugate else KNOWN
        self.rows = _core.PriorRows(
            self.upper, self.df, self.free_rows, self.intercept, self.flat_rows, kind
        )
        # The engine alone gives the evidence of the data's own moments.
        self.is_plain = self.is_conjugate and self.known_cov is None and self.known_coef is None
        self.mode_offset = -(p + 1.0) if beliefs.of_precision else p + 1.0

    def named(self, predictors: Names, responses: Names) -> Terms:
        terms = copy(self)
        terms.names = predictors, responses
        return terms

    def require_widths(self, rows: Rows) -> None:
        if rows.x.shape[-1] != self.q or rows.y.shape[-1] != self.p:
            raise ValueError(
                f"the data has {rows.x.shape[-1]} predictors and {rows.y.shape[-1]} responses, but"
                f" the fit has {self.q} and {self.p}"
            )

    def _covered_rows(self) -> int:
        beliefs, k, p = self.beliefs, self.k, self.p
        name = "prior" if beliefs.joint else beliefs.coef_name
        given: Any = beliefs.joint or beliefs.coef
        if given is None:
            return 0
        shape = given.shape[-2:] if isinstance(given, np.ndarray) else given._loc.shape[-2:]
        if isinstance(given, MultivariateNormal):
            shape = given.event_shape
        allowed = [k, k - 1] if self.intercept and k > 1 else [k]
        for rows in allowed:
            if shape in ((rows, p), (rows * p,)):
                return rows
        needed = " or ".join(str((rows, p) if len(shape) == 2 else (rows * p,)) for rows in allowed)
        raise ValueError(f"{name} has event shape {shape}, but this data needs {needed}")

    def _batch_shape(self) -> Shape:
        coef, cov, joint = self.beliefs[:3]
        if joint is not None:
            return joint.batch_shape
        first = (
            ()
            if coef is None
            else coef.shape[:-2]
            if isinstance(coef, np.ndarray)
            else coef.batch_shape
        )
        second = (
            () if cov is None else cov.log_det.shape if isinstance(cov, Factor) else cov.batch_shape
        )
        return broadcast_batches(**{self.beliefs.coef_name: first, self.beliefs.cov_name: second})

    def _conjugate_part(self) -> tuple[Array | None, Factor | None]:
        """B₀ and V₀, if the prior can be written B | Σ ~ MatrixNormal(B₀, V₀, Σ)."""
        joint, normal, cov = self.beliefs.joint, self.normal, self.known_cov
        if joint is not None:
            return joint._loc, joint._rows
        if isinstance(normal, MatrixNormal) and cov is not None:
            ratios, below = _factors.mismatch(normal._cols, cov)
            if np.all(
                np.ptp(ratios, axis=-1) + np.sqrt(below * ratios[..., 0]) < 1e-14 * ratios[..., 0]
            ):
                return normal._loc, _factors.scaled(normal._rows, ratios[..., 0])
        if isinstance(normal, MultivariateNormal) and cov is not None and self.p == 1:
            return normal._loc[..., None], _factors.scaled(normal._rows, np.exp(-cov.log_det))
        return None, None

    def flattened_prior(self) -> tuple[Array, Factor]:
        """The mean and the covariance of the row-major entries that the normal prior covers."""
        if isinstance(self.normal, MatrixNormal):
            loc = self.normal._loc
            root = _factors.kronecker(
                _factors.lower(self.normal._rows), _factors.lower(self.normal._cols)
            )
            return loc.reshape(*loc.shape[:-2], -1), _factors.make(_factors.CHOLESKY, root)
        assert self.normal is not None
        return self.normal._loc, self.normal._rows

    def design(self, z: Array) -> Array:
        """The columns of [1 X Y] that multiply B."""
        return z[..., 1 - self.beliefs.intercept : 1 + self.q]

    def residual(self, z: Array, coef: Array) -> Array:
        return np.asarray(z[..., 1 + self.q :] - self.design(z) @ coef)

    def reduced(self, moments: Array) -> Array:
        """The moments that the engine is given: with known coefficients, of the residuals."""
        if self.known_coef is None:
            return moments
        root, origin = mo.lower(moments).mT, mo.shift(moments)[..., None, :].copy()
        origin[..., 0] = 1
        slopes = self.known_coef[..., self.beliefs.intercept :, :]
        z = mo.with_constant(
            root[..., 1 + self.q :] - root[..., 1 : 1 + self.q] @ slopes, root[..., 0]
        )
        origin = mo.with_constant(self.residual(origin, self.known_coef)[..., 0, :], 0.0)
        return mo.from_pseudo_rows(z.mT, origin, mo.count(moments), mo.log_det(moments))
