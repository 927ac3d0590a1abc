"""The user's values and priors, as the core's records, in standardised units."""

from __future__ import annotations

import numpy as np

from conjugant import _factors
from conjugant._core import Factor, LoadingPrior, NoiseForm, NoisePrior
from conjugant._typing import Array
from conjugant.distributions.gamma import InverseGamma
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.distributions.wishart import InverseWishart
from conjugant.separation.instantaneous.spec import NoiseBelief, Spec
from conjugant.separation.sources import GaussianSources

NOISE_SHAPE, NOISE_SCALE = 0.1, 1e-6  # each noise variance is InverseGamma of these


def weak_loadings(p: int, m: int) -> LoadingPrior:
    return LoadingPrior(mean=np.zeros((p, m + 1)), columns=np.eye(m + 1))


def is_informative(prior: LoadingPrior) -> bool:
    """Whether it tells the sources apart, in order and in sign."""
    return bool(prior.mean[:, 1:].any(0).all())


def labels_sources(prior: LoadingPrior) -> bool:
    """Whether order and signs are settled, by a prior or by a known mixing matrix."""
    return is_informative(prior) or prior.mixing_is_known


def with_known(prior: LoadingPrior, loadings: Array) -> Array:
    """These loadings (..., p, 1 + m), with the known columns at their values."""
    known = np.r_[prior.mean_is_known, np.full(loadings.shape[-1] - 1, prior.mixing_is_known)]
    return np.where(known, prior.mean, loadings)


def weak_noise(form: NoiseForm, p: int) -> NoisePrior:
    df = 2 * NOISE_SHAPE + (p - 1 if form == NoiseForm.full else 0)
    return NoisePrior(form=form, df=np.full(p, df), scale=2 * NOISE_SCALE * np.eye(p))


def known_noise(covariance: Array) -> NoisePrior:
    return NoisePrior(form=NoiseForm.known, df=np.zeros(len(covariance)), scale=covariance)


def is_weak(prior: NoisePrior) -> bool:
    """Whether it is the default of its form."""
    return bool(prior.df[0] == weak_noise(prior.form, len(prior.df)).df[0])


def noise_prior(belief: NoiseBelief, units: Array, name: str) -> NoisePrior:
    """From a form's name, a known factor or a prior, for variables measured in these units."""
    p = len(units)
    if isinstance(belief, str):
        return weak_noise(NoiseForm[belief], p)
    if isinstance(belief, InverseGamma):
        if belief.batch_shape not in ((), (p,)):
            raise ValueError(
                f"{name} has batch shape {belief.batch_shape}, but there are {p} sensors"
            )
        return NoisePrior(
            form=NoiseForm.diagonal,
            df=np.broadcast_to(2 * belief.shape, p),
            scale=np.diag(2 * belief.scale / units / units),
        )
    is_prior = isinstance(belief, InverseWishart)
    matrix = _factors.matrix(belief if isinstance(belief, Factor) else belief.scale_factor)
    if matrix.shape != (p, p) or np.ndim(df := getattr(belief, "df", 0.0)):
        raise ValueError(
            f"{name} must be one {p} × {p} matrix or a prior of one, but has shape {matrix.shape}"
        )
    return NoisePrior(
        form=NoiseForm.full if is_prior else NoiseForm.known,
        df=np.full(p, df),
        scale=matrix / units / units[:, None],
    )


def typical(prior: NoisePrior, variances: Array) -> Array:
    """A starting value: what is known or expected, or these variances if the prior says little."""
    if prior.form == NoiseForm.known:
        return prior.scale
    if prior.df[0] >= 2 + (len(variances) if prior.form == NoiseForm.full else 0):
        return np.asarray(prior.scale / np.sqrt(prior.df * prior.df[:, None]))
    if prior.form == NoiseForm.isotropic:
        variances = np.full(len(variances), variances.mean())
    return np.diag(variances)


def source_units(sources: GaussianSources, m: int) -> Array | None:
    """The sources' size, if their prior gives it."""
    cov = sources.belief
    squares = (
        np.zeros(m) if sources.mean is None else np.square(np.atleast_2d(sources.mean)).mean(0)
    )
    variances = (
        np.zeros(m)
        if cov is None
        else _factors.variances(cov)
        if isinstance(cov, Factor)
        else cov.mode().diagonal()
    )
    if squares.shape != (m,) or variances.shape != (m,):
        raise ValueError(f"the prior of the sources is not for {m} of them")
    return np.sqrt(squares + variances) if (squares + variances).all() else None


def source_cov_prior(sources: GaussianSources, units: Array, has_scale: bool) -> NoisePrior:
    m = len(units)
    if sources.belief is not None:
        return noise_prior(sources.belief, units, "the sources' cov")
    if has_scale:
        return NoisePrior(form=NoiseForm.full, df=np.full(m, m + 1.0), scale=0.1 * np.eye(m))
    return NoisePrior(form=NoiseForm.known, df=np.zeros(m), scale=np.eye(m))


def _normal(
    belief: Array | MatrixNormal | MultivariateNormal, shape: tuple[int, ...], name: str
) -> tuple[Array, Array | None]:
    """The mean, and the covariance of the entries column by column, which is None for a value."""
    found = (
        belief.shape if isinstance(belief, np.ndarray) else belief.batch_shape + belief.event_shape
    )
    if found != ((int(np.prod(shape)),) if isinstance(belief, MultivariateNormal) else shape):
        raise ValueError(f"{name} has shape {found}, but this recording needs {shape}")
    if isinstance(belief, np.ndarray):
        return belief, None
    order = np.arange(int(np.prod(shape))).reshape(shape).T.ravel()
    return belief.mean().reshape(shape), belief.covariance()[np.ix_(order, order)]


def loading_prior(
    spec: Spec, centre: Array, scale: Array, m: int, units: Array | None
) -> tuple[LoadingPrior, Array]:
    """The prior of (μ, Λ), and the sources' units, by default such that Λ is about 1."""
    p, joint = len(scale), spec.prior
    mean = np.c_[centre, np.zeros((p, m))]
    covariances: list[Array | None] = [None, None]
    if joint is not None:
        if joint.location.shape != (m + 1, p) or joint.batch_shape:
            raise ValueError(
                f"prior has a loc of shape {joint.location.shape}, but (mean, mixing)' has"
                f" {(m + 1, p)}"
            )
        mean = joint.location.T.copy()
    if spec.mean is not None:
        mean[:, 0], covariances[0] = _normal(spec.mean, (p,), "mean")
    if spec.mixing is not None:
        mean[:, 1:], covariances[1] = _normal(spec.mixing, (p, m), "mixing")
    if units is None:
        variances = 0.0 if covariances[1] is None else np.diagonal(covariances[1]).reshape(m, p).T
        sizes = np.sqrt(((mean[:, 1:] ** 2 + variances) / scale[:, None] ** 2).mean(0) * m)
        units = 1 / np.where(sizes > 0, sizes, 1)
    factors = np.r_[1.0, units] / scale[:, None]  # from the user's entries to ours
    mean[:, 0] -= centre
    prior = LoadingPrior(
        mean=mean * factors,
        columns=np.eye(m + 1),
        is_conjugate=joint is not None,
        mean_is_known=isinstance(spec.mean, np.ndarray),
        mixing_is_known=isinstance(spec.mixing, np.ndarray),
    )
    if joint is not None:
        whitener = _factors.whitener(joint.row_factor) / np.r_[1.0, units]
        return prior.replace(columns=whitener.T @ whitener), units
    if covariances[0] is None and covariances[1] is None:
        return prior, units
    precision, flat = np.eye(p * (m + 1)), factors.T.ravel()
    for block, covariance in zip((slice(p), slice(p, None)), covariances, strict=True):
        if covariance is not None:
            precision[block, block] = np.linalg.inv(covariance * flat[block] * flat[block, None])
    return prior.replace(dense=precision), units
