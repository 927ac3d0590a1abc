"""Where the chains start."""

from __future__ import annotations

import numpy as np

from conjugant import _core
from conjugant._core import LoadingPrior
from conjugant._typing import Array
from conjugant.separation.instantaneous import beliefs
from conjugant.separation.instantaneous.quick_fit import Fitter, QuickFit
from conjugant.separation.instantaneous.tiled import matched
from conjugant.separation.sources import TiledSources

TIE = 3.0  # a peak whose log-likelihood is less far below the highest may hold posterior mass
LARGEST_JITTER = 0.1


def tied_peaks(
    fitter: Fitter, first: QuickFit, count: int, rng: np.random.Generator
) -> list[QuickFit]:
    """So many fits, highest first. All others climb from random rotations.

    One that ends clearly lower gives its place to the highest, since a chain there would only
    stand for a mode that has no mass.
    """
    rotations = np.linalg.qr(rng.normal(size=(count - 1, fitter.m, fitter.m)))[0]
    fits = [first, *fitter.climb_from(first.candidate, list(rotations @ first.found.unmixing))]
    fits.sort(key=lambda fit: -np.nan_to_num(fit.found.log_likelihood, nan=-np.inf))
    errors = fits[0].errors
    dependence = max(errors.measured.sum() / (errors.expected.sum() + 1e-300), 1)
    lowest = fits[0].found.log_likelihood - TIE * dependence
    return [fit if fit.found.log_likelihood >= lowest else fits[0] for fit in fits]


def spread_about(loadings: Array, peaks: list[QuickFit], rng: np.random.Generator) -> list[Array]:
    """(μ, Λ) moved from the first peak to each, and then by about twice its measured error."""
    best, identity = peaks[0].found, np.eye(loadings.shape[1] - 1)
    jitter = np.minimum(2 * np.sqrt(best.errors.measured), LARGEST_JITTER / len(identity) ** 0.5)
    starts = []
    for peak in peaks:
        move = best.unmixing @ np.linalg.inv(peak.found.unmixing)
        order, signs = matched(identity, move)
        move = move[:, order] * signs + jitter * rng.normal(size=move.shape)
        starts.append(np.c_[loadings[:, 0], loadings[:, 1:] @ move])
    return starts


def towards_prior(loadings: Array, prior: LoadingPrior) -> Array:
    """In the order, signs and sizes that an informative prior expects."""
    loadings, expected = loadings.copy(), prior.mean[:, 1:]
    if beliefs.is_informative(prior):
        order, signs = matched(expected, loadings[:, 1:])
        columns = loadings[:, 1 + order] * signs
        loadings[:, 1:] = (
            columns * np.linalg.norm(expected, axis=0) / np.linalg.norm(columns, axis=0)
        )
    return beliefs.with_known(prior, loadings)


def clustered_directions(
    z: Array, sources: TiledSources, m: int, count: int, rng: np.random.Generator
) -> list[Array]:
    """Mixing matrices with more columns than rows: the lines along which the loud tiles lie."""
    frame, slots = sources.layout(len(z))
    tiles = np.r_[_core.cosine_transform(z, frame, False), np.zeros((1, z.shape[1]))][slots]
    energy = np.square(tiles).sum((1, 2))
    loud = np.argsort(-energy)[: max(min(len(tiles) // 5, 3000), min(len(tiles), 10 * m))]
    scatters = tiles[loud].mT @ tiles[loud] / np.maximum(energy[loud], 1e-300)[:, None, None]
    own = np.linalg.eigh(scatters)[1][..., -1]

    def misfits(lines: Array) -> Array:
        return np.asarray(
            np.maximum(1 - np.einsum("tij,ik,jk->tk", scatters, lines, lines, optimize=True), 0)
            + 1e-4
        )

    def clustering() -> tuple[float, Array]:
        lines = own[rng.integers(len(own), size=1)].T
        while lines.shape[1] < m:  # far from the lines so far, as in k-means++
            distance = misfits(lines).min(1)
            lines = np.c_[lines, own[rng.choice(len(own), p=distance / distance.sum())]]
        for _ in range(15):  # tiles in which one source is alone count the most
            misfit = misfits(lines)
            weights = (misfit == misfit.min(1, keepdims=True)) / misfit**0.75
            lines = np.linalg.eigh(np.tensordot(weights.T, scatters, 1))[1][..., -1].T
        return float(np.sum(misfits(lines).min(1) ** 0.25)), lines

    best = (min((clustering() for _ in range(8)), key=lambda found: found[0]) for _ in range(count))
    return [lines * np.sqrt(z.shape[1] / m) for _, lines in best]
