"""Recordings drawn from Rowe's model."""

from __future__ import annotations

from typing import Any

import numpy as np

from conjugant._typing import Array, Shape
from conjugant.distributions.base import Distribution
from conjugant.distributions.gamma import InverseGamma
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.separation.instantaneous.gaussian import reference_signals
from conjugant.separation.instantaneous.spec import within_limit
from conjugant.separation.sources import GaussianSources


def simulate(
    given: dict[str, Any], n: int, size: Shape, rng: np.random.Generator
) -> dict[str, Array]:
    def draw(belief: Any) -> Array:
        if isinstance(belief, Distribution):
            return belief.sample(size, rng=rng)
        return np.broadcast_to(belief, size + np.shape(belief)).copy()

    sources, joint, noise = given["sources"], given["prior"], given["noise"]
    is_open = isinstance(noise, str) or any(given[k] is None for k in ("mean", "mixing", "noise"))
    if not isinstance(sources, GaussianSources) or sources.cov is None or (is_open and not joint):
        raise ValueError(
            "this needs GaussianSources with a cov, and either prior= or a value or a prior for"
            " each of mean, mixing and noise"
        )
    if joint:
        coef, noise_cov = joint.sample(size, rng=rng)
        mean, mixing = coef[..., 0, :], coef[..., 1:, :].mT
    else:
        mean = draw(given["mean"])
        p, mixing = mean.shape[-1], draw(given["mixing"]).reshape(*mean.shape, -1)
        if isinstance(noise, InverseGamma):
            each = InverseGamma(np.broadcast_to(noise.shape, p), scale=noise.scale)
            noise_cov = draw(each)[..., None] * np.eye(p)
        else:
            noise_cov = draw(noise)
    (p, m), source_cov = mixing.shape[-2:], draw(sources.cov)
    within_limit(m, "prior" if joint else "mixing")
    s, errors = (
        np.moveaxis(MultivariateNormal(np.zeros(k), cov).sample(n, rng=rng), 0, -2)
        for k, cov in [(m, source_cov), (p, noise_cov)]
    )
    s += reference_signals(sources, n, m)
    return {
        "mixing": mixing,
        "mean": mean,
        "noise_cov": noise_cov,
        "source_cov": source_cov,
        "total_cov": mixing @ source_cov @ mixing.mT + noise_cov,
        "sources": s,
        "data": mean[..., None, :] + s @ mixing.mT + errors,
    }
