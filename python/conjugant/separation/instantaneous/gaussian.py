"""Rowe's model of Gaussian sources (cpp/conjugant/separation/gaussian.hpp)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from conjugant import _core
from conjugant._core import GaussianMethod, GaussianProblem, LoadingPrior, NoisePrior
from conjugant._typing import Array
from conjugant._warnings import warn
from conjugant.data.rows import Rows
from conjugant.engine.moments import Moments
from conjugant.inference.schedule import Schedule
from conjugant.separation.instantaneous import beliefs
from conjugant.separation.instantaneous.tiled import canonical
from conjugant.separation.sources import GaussianSources

MOST_SWEEPS = 200_000


def reference_signals(sources: GaussianSources, n: int, m: int) -> Array:
    mean = np.zeros(m) if sources.mean is None else sources.mean
    if mean.shape not in ((m,), (n, m)):
        raise ValueError(f"the sources' mean has shape {mean.shape}, but needs {(n, m)} or {(m,)}")
    return np.broadcast_to(mean, (n, m))


def variation(expected: Array) -> Array:
    """The range of each reference signal."""
    return np.asarray(
        np.ptp(np.asfortranarray(expected if expected.strides[0] else expected[:1]), axis=0)
    )


class GaussianDraws(NamedTuple):
    """Arrays of shape (chains, draws, ...), in standardised units."""

    loadings: Array
    noise: Array
    source_cov: Array

    def source_maps(self) -> tuple[Array, Array]:
        """For each draw, the K with E[s | x] = K · (1, s₀, x), and Var(s | x)."""
        mixing, variances = self.loadings[..., 1:], self.noise.diagonal(0, -2, -1)
        is_diagonal = np.count_nonzero(self.noise) == variances.size
        precision = np.linalg.inv(self.source_cov)
        weighted = (
            mixing / variances[..., None] if is_diagonal else np.linalg.solve(self.noise, mixing)
        ).mT
        cov = np.linalg.inv(precision + weighted @ mixing)
        maps = cov @ np.concatenate(
            [-weighted @ self.loadings[..., :1], precision, weighted], axis=-1
        )
        return maps.reshape(-1, *maps.shape[2:]), cov.diagonal(0, -2, -1).reshape(-1, cov.shape[-1])

    def turned(self) -> GaussianDraws:
        """Each draw with white sources, rotated towards the principal axes of the mean of ΛRΛ'."""
        mixing = self.loadings[..., 1:] @ np.linalg.cholesky(self.source_cov)
        m = mixing.shape[-1]
        columns = mixing.mT.reshape(-1, mixing.shape[-2])
        variances, axes = np.linalg.eigh(columns.T @ columns * (m / len(columns)))
        reference = (axes * np.sqrt(np.maximum(variances, 0)))[:, ::-1][:, :m]
        order, signs = canonical(reference)
        overlap = (columns @ (reference[:, order] * signs)).reshape(self.source_cov.shape)
        sizes, right = np.linalg.eigh(
            overlap.mT @ overlap
        )  # Procrustes: its orthogonal polar factor
        rotation = overlap @ (right / np.sqrt(np.maximum(sizes, 1e-300))[..., None, :]) @ right.mT
        loadings = np.concatenate([self.loadings[..., :1], mixing @ rotation], axis=-1)
        return GaussianDraws(
            loadings, self.noise, np.broadcast_to(np.eye(m), self.source_cov.shape)
        )


def pseudo_rows(z: Array, expected: Array) -> Array:
    """A few columns with the cross-products of all the rows [1, s₀, z]."""
    if variation(expected).any():
        return Moments.of(Rows(expected, z)).pseudo_rows()
    root = Moments.of(Rows.of_responses(z)).pseudo_rows()
    return np.vstack([root[:1], expected[0][:, None] * root[:1], root[1:]])


def run(
    z: Array,
    expected: Array,
    loadings: LoadingPrior,
    noise: NoisePrior,
    source_cov: NoisePrior,
    method: GaussianMethod,
    schedule: Schedule,
) -> GaussianDraws:
    (n, p), m = z.shape, expected.shape[1]
    varies = bool(variation(expected).any())
    rows = pseudo_rows(z, expected)
    if n < rows.shape[1] + m:
        raise ValueError(f"X has {n} rows, but this model needs at least {rows.shape[1] + m}")

    # Chains start around the principal components, or the regression on the reference signals.
    cov = rows[-p:, 1:] @ rows[-p:, 1:].T / n
    variances, axes = np.linalg.eigh(cov)
    floor = np.maximum(0.7 / np.linalg.inv(cov).diagonal(), 1e-9)
    typical = np.zeros((p, m + 1))
    typical[:, 1 : 1 + min(m, p)] = (
        axes * np.sqrt(np.maximum(variances - floor.mean(), 0.1 * variances))
    )[:, ::-1][:, :m]
    if varies:
        typical = np.linalg.lstsq(rows[: m + 1].T, rows[m + 1 :].T)[0].T
    if beliefs.is_informative(loadings):
        typical[:, 1:] = loadings.mean[:, 1:]
    starts = typical + (0.1 if method == GaussianMethod.gibbs else 1e-3) * schedule.rng.normal(
        size=(schedule.chains, p, m + 1)
    )
    problem = GaussianProblem(
        count=n,
        rows=rows,
        loadings=loadings,
        noise=noise,
        source_cov=source_cov,
        start_loadings=list(beliefs.with_known(loadings, starts)),
        start_noise=beliefs.typical(noise, floor),
        start_source_cov=beliefs.typical(source_cov, np.ones(m)),
    )
    with schedule:
        *draws, change = _core.run_gaussian(problem, method, schedule)
    if method != GaussianMethod.gibbs and not change.max() < 1e-6:
        warn(f"find_map has not converged in {schedule.warmup} sweeps; use `sample`.")
    return GaussianDraws(*draws)
