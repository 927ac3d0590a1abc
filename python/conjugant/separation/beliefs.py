"""The user's values and priors, in the units of the standardised recording.

The classes match the core's structs (cpp/conjugant/separation/parameters.hpp).
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from conjugant import _factors
from conjugant._core import Factor
from conjugant._typing import Array
from conjugant.distributions.gamma import InverseGamma
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.wishart import InverseWishart

NOISE_FORMS = ("diagonal", "isotropic", "full", "known", "none")
DIAGONAL, ISOTROPIC, FULL, KNOWN, NONE = range(5)
NOISE_SHAPE, NOISE_SCALE = 0.1, 1e-6  # each noise variance is InverseGamma of these
NOTHING = np.empty((0, 0))


class LoadingPrior(NamedTuple):
    mean: Array
    columns: Array
    dense: Array = NOTHING
    is_conjugate: bool = False
    mean_is_known: bool = False
    mixing_is_known: bool = False

    @classmethod
    def weak(cls, p: int, m: int) -> LoadingPrior:
        return cls(np.zeros((p, m + 1)), np.eye(m + 1))

    @property
    def is_informative(self) -> bool:
        """Whether it tells the sources apart, in order and in sign."""
        return bool(self.mean[:, 1:].any(0).all())

    @property
    def labels_sources(self) -> bool:
        """Whether order and signs are settled, by a prior or by a known mixing matrix."""
        return self.is_informative or self.mixing_is_known

    def with_known(self, loadings: Array) -> Array:
        """These loadings (..., p, 1 + m), with the known columns at their values."""
        known = np.r_[self.mean_is_known, np.full(self.mean.shape[1] - 1, self.mixing_is_known)]
        return np.where(known, self.mean, loadings)


class NoisePrior(NamedTuple):
    form: int
    df: Array
    scale: Array  # the value, if it is known

    @classmethod
    def weak(cls, form: int, p: int) -> NoisePrior:
        return cls(
            form,
            np.full(p, 2 * NOISE_SHAPE + (p - 1) * (form == FULL)),
            2 * NOISE_SCALE * np.eye(p),
        )

    @classmethod
    def of(cls, belief: Any, units: Array, name: str) -> NoisePrior:
        """From a form's name, a known factor or a prior, for variables measured in these units."""
        p = len(units)
        if isinstance(belief, str):
            return cls.weak(NOISE_FORMS.index(belief), p)
        if isinstance(belief, InverseGamma):
            if belief.batch_shape not in ((), (p,)):
                raise ValueError(
                    f"{name} has batch shape {belief.batch_shape}, but there are {p} sensors"
                )
            return cls(
                DIAGONAL,
                np.broadcast_to(2 * belief.shape, p),
                np.diag(2 * belief.scale / units / units),
            )
        matrix = _factors.matrix(belief if isinstance(belief, Factor) else belief._scale)
        if matrix.shape != (p, p) or np.ndim(getattr(belief, "df", 0)):
            raise ValueError(
                f"{name} must be one {p} × {p} matrix or a prior of one,"
                f" but has shape {matrix.shape}"
            )
        is_prior = isinstance(belief, InverseWishart)
        return cls(
            FULL if is_prior else KNOWN,
            np.full(p, belief.df if is_prior else 0.0),
            matrix / units / units[:, None],
        )

    def typical(self, variances: Array) -> Array:
        """A starting value: what is known or expected, or these variances if the prior is weak."""
        if self.form == KNOWN:
            return self.scale
        is_weak = self.df[0] < 2 + len(self.scale) * (self.form == FULL)
        if self.form == ISOTROPIC:
            variances = np.full(len(variances), variances.mean())
        return np.diag(variances) if is_weak else self.scale / np.sqrt(self.df * self.df[:, None])


def _normal(belief: Any, shape: tuple[int, ...], name: str) -> tuple[Array, Array | None]:
    """The mean, and the covariance of the entries column by column, which is None for a value."""
    is_prior = isinstance(belief, MatrixNormal | MultivariateNormal)
    found = belief.batch_shape + belief.event_shape if is_prior else belief.shape
    if found != ((int(np.prod(shape)),) if isinstance(belief, MultivariateNormal) else shape):
        raise ValueError(f"{name} has shape {found}, but this recording needs {shape}")
    if not is_prior:
        return belief, None
    order = np.arange(int(np.prod(shape))).reshape(shape).T.ravel()
    return belief.mean().reshape(shape), belief.covariance()[np.ix_(order, order)]


def loading_prior(
    given: dict[str, Any], centre: Array, scale: Array, m: int, units: Array | None
) -> tuple[LoadingPrior, Array]:
    """The prior of (μ, Λ), and the sources' units, by default such that Λ is about 1."""
    p, joint = len(scale), given["prior"]
    mean = np.c_[centre, np.zeros((p, m))]
    covariances: list[Array | None] = [None, None]
    if joint is not None:
        if joint._loc.shape != (m + 1, p) or joint.batch_shape:
            raise ValueError(
                f"prior has a loc of shape {joint._loc.shape}, but (mean, mixing)' has {(m + 1, p)}"
            )
        mean = joint._loc.T.copy()
    for part, (name, columns, shape) in enumerate(
        [("mean", 0, (p,)), ("mixing", slice(1, None), (p, m))]
    ):
        if given[name] is not None:
            mean[:, columns], covariances[part] = _normal(given[name], shape, name)
    if units is None:
        variances = 0.0 if covariances[1] is None else np.diagonal(covariances[1]).reshape(m, p).T
        sizes = np.sqrt(((mean[:, 1:] ** 2 + variances) / scale[:, None] ** 2).mean(0) * m)
        units = 1 / np.where(sizes > 0, sizes, 1)
    factors = np.r_[1.0, units] / scale[:, None]  # from the user's entries to ours
    mean[:, 0] -= centre
    known = [isinstance(given[name], np.ndarray) for name in ("mean", "mixing")]
    prior = LoadingPrior(mean * factors, np.eye(m + 1), NOTHING, joint is not None, *known)
    if joint is not None:
        whitener = _factors.whitener(joint._rows) / np.r_[1.0, units]
        return prior._replace(columns=whitener.T @ whitener), units
    if covariances[0] is None and covariances[1] is None:
        return prior, units
    precision, flat = np.eye(p * (m + 1)), factors.T.ravel()
    for block, covariance in zip((slice(p), slice(p, None)), covariances, strict=True):
        if covariance is not None:
            precision[block, block] = np.linalg.inv(covariance * flat[block] * flat[block, None])
    return prior._replace(dense=precision), units
