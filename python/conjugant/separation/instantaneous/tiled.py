"""Runs the chains for sparse and mixture sources, and makes one posterior of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from conjugant import _core
from conjugant._core import LoadingPrior, NoiseForm, NoisePrior, SeparationStart, TiledModel
from conjugant._memory import require_memory
from conjugant._typing import Array, Positions
from conjugant.inference.schedule import Schedule
from conjugant.separation.instantaneous import beliefs
from conjugant.separation.sources import TiledSources


class Chain(NamedTuple):
    """The core's `SeparationResult` as arrays, in standardised units."""

    loadings: Array  # (draws, p, 1 + m)
    noise: Array  # (draws, p, p)
    log_likelihood: float
    sources: Array  # (n, m)
    source_variances: Array
    hyper: Array
    variances: Array

    def reordered(self, order: Positions, signs: Array, sources: TiledSources) -> Chain:
        return self._replace(
            loadings=self.loadings[..., np.r_[0, order + 1]] * np.r_[1, signs],
            sources=self.sources[:, order] * signs,
            source_variances=self.source_variances[:, order],
            hyper=sources.rescaled(self.hyper[order], signs),
        )


def model_of(
    n: int, sources: TiledSources, loadings: LoadingPrior, noise: NoisePrior
) -> TiledModel:
    """For a recording of n rows."""
    tiling = _core.Tiling(*sources.layout(n))
    return TiledModel(tiling=tiling, family=sources.core_family(), loadings=loadings, noise=noise)


def noise_free_model(n: int, sources: TiledSources, m: int) -> TiledModel:
    """For a square mixture, under weak priors."""
    return model_of(n, sources, beliefs.weak_loadings(m, m), beliefs.weak_noise(NoiseForm.none, m))


def require_room(z: Array, m: int, schedule: Schedule) -> None:
    n, p = z.shape
    running = min(schedule.chains, _core.get_num_threads())
    each = 5.0 * n * m + 8.0 * schedule.draws * p * (p + m)
    require_memory(n * (3.0 * p + running * (2 * p + 10 * m)) + schedule.chains * each)


def run(
    z: Array, model: TiledModel, starts: list[SeparationStart], schedule: Schedule
) -> list[Chain]:
    with schedule:
        results = _core.run_separation(z, model, starts, schedule)
    shape = schedule.draws, z.shape[1], -1
    return [
        Chain(
            result.loadings.reshape(shape),
            result.noise.reshape(shape),
            result.log_likelihood,
            result.sources,
            result.source_variances,
            result.hyper,
            result.variances,
        )
        for result in results
    ]


def matched(reference: Array, columns: Array) -> tuple[Positions, Array]:
    """The order and signs that make the columns most like the reference's."""
    from scipy.optimize import linear_sum_assignment

    sizes = np.outer(*(np.maximum(np.linalg.norm(a, axis=0), 1e-150) for a in (reference, columns)))
    cosines = np.nan_to_num(reference.T @ columns / sizes)
    rows, order = linear_sum_assignment(-abs(cosines))
    return order, np.where(cosines[rows, order] < 0, -1.0, 1.0)


def canonical(mixing: Array) -> tuple[Positions, Array]:
    """The order by falling energy, and signs that make each column's largest entry positive."""
    order = np.argsort(-np.square(mixing).sum(0), kind="stable")
    return order, np.where(
        mixing[abs(mixing).argmax(0), np.arange(mixing.shape[1])] < 0, -1.0, 1.0
    )[order]


def wiener_filter(mixing: Array, noise: Array) -> tuple[Array, Array]:
    """The best linear estimate of sources of variance 1, and the variances of its errors."""
    wiener = np.linalg.lstsq(mixing @ mixing.T + noise, mixing, 1e-14)[0].T
    return wiener, np.maximum(1 - np.sum(wiener * mixing.T, 1), 0)


def linear_filter(mixing: Array, noise: Array) -> Array:
    """From z less μ to s: it undoes the mixing with the least noise, or is the Wiener filter."""
    p, m = mixing.shape
    if p < m:
        return wiener_filter(mixing, noise)[0]
    whitener = np.linalg.inv(np.linalg.cholesky(noise)) if p > m else np.eye(p)
    return np.asarray(np.linalg.pinv(whitener @ mixing) @ whitener)


def _share_a_mode(first: Chain, second: Chain) -> bool:
    """Unless both their sources and their mixing matrices are far apart."""
    cosines = np.sum(first.sources * second.sources, 0) / np.sqrt(
        np.sum(first.sources**2, 0) * np.sum(second.sources**2, 0)
    )
    one, two = first.loadings[..., 1:], second.loadings[..., 1:]
    return bool(
        cosines.min() > 0.99
        or np.all(abs(one.mean(0) - two.mean(0)) <= 3 * np.sqrt(one.var(0) + two.var(0)))
    )


def by_mode(
    chains: list[Chain], sources: TiledSources, aligns: bool
) -> tuple[list[Chain], list[list[int]]]:
    """The chains in one order and sign, and their numbers grouped by mode, best first."""

    def like(reference: Chain, chain: Chain) -> Chain:
        if not aligns or len(chains) == 1:
            return chain
        return chain.reordered(*matched(reference.sources, chain.sources), sources)

    modes: list[list[int]] = []
    for number, chain in enumerate(chains):
        for mode in modes:
            leader = chains[mode[0]]
            if _share_a_mode(leader, like(leader, chain)):
                mode.append(number)
                break
        else:
            modes.append([number])
    modes.sort(key=lambda mode: (-len(mode), -np.mean([chains[i].log_likelihood for i in mode])))
    return [like(chains[modes[0][0]], chain) for chain in chains], modes
