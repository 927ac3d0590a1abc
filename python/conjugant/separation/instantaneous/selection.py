"""Chooses the source prior, and the filter that goes before it, by the error that it would leave.

A likelihood rewards describing the sources, which is not telling them apart. So the candidates are
ranked by `QuickFit.error`. They are measured at the best fit so far, and only the promising climb.
"""

from __future__ import annotations

import numpy as np

from conjugant import _core
from conjugant._typing import Array
from conjugant.separation.instantaneous.quick_fit import CHANCE_PEAK, Candidate, Fitter, QuickFit
from conjugant.separation.instantaneous.views import View
from conjugant.separation.sources import MixtureSources, SparseSources, TiledSources

IN_TIME: list[TiledSources] = [*(SparseSources("time", t) for t in (1, 8, 64)), MixtureSources(3)]
CHANGING: list[TiledSources] = [SparseSources("mdct", 2, f) for f in (64, 16, 128, 256, 1024)]
STEADY: list[TiledSources] = [SparseSources("dct", tile) for tile in (4, 32, 128)]

# These three only save time. The runner-up climbs if its error is within the first factor of the
# best, and more spectral priors are tried if the first's is within the second, and it has depth.
CLOSE, WORTH_A_SEARCH, LEAST_DEPTH = 2.0, 4.0, 0.03
DEEPER = 1.1  # a spectrum changes if following it finds so much more depth than a steady one


def is_worth_the_noise(gain: float, m: int) -> bool:
    """Whether chains should model the noise, if that takes this share off the error of m sources.

    It must be 0.2 dB, and more beyond six sources, since their sweeps cost m² times as much.
    """
    return bool(gain > 1 - 0.95 ** max((m / 6) ** 2, 1))


def _ranked(fits: list[QuickFit], noise: Array) -> list[QuickFit]:
    return fits if len(fits) < 2 else sorted(fits, key=lambda fit: fit.error(noise))


def _feasible(fitter: Fitter, views: list[View], priors: list[TiledSources]) -> list[Candidate]:
    every = (Candidate(view, prior) for view in views for prior in priors)
    return [c for c in every if c.sources.fewest_rows <= len(fitter.mixtures(c.view))]


def _best_peak(fitter: Fitter, fits: list[QuickFit], noise: Array) -> QuickFit:
    first, *rest = _ranked(fits, noise)
    rivals = [fit for fit in rest[:1] if fit.error(noise) < CLOSE * first.error(noise)]
    return _ranked(fitter.climb([first, *rivals]), noise)[0]


def _noise_shown(fits: list[QuickFit], takes_floors: bool) -> Array:
    """As the first of these fits that shows any has it."""
    factors = fits[0].factors
    for fit in fits if len(factors.spare) == 0 else []:
        noise, shows = fit.evidence.estimate(takes_floors and fit.candidate.sources.sees_floor)
        if shows:
            return noise
    return factors.noise


def _by_colour(x: Array) -> Array:
    """The matrix that makes sources of x which are uncorrelated at lags 0 and 1."""
    whitener = np.linalg.inv(np.linalg.cholesky(x.T @ x / len(x)))
    lagged = whitener @ (x[1:].T @ x[:-1]) @ whitener.T
    return np.asarray(np.linalg.eigh(lagged + lagged.T)[1].T @ whitener)


def _challenge(fitter: Fitter, best: QuickFit, spectral: list[Candidate]) -> QuickFit:
    """The best of the priors in time, or a spectral one that does better."""
    is_reliable = best.found.prominences.min() > 3 * CHANCE_PEAK
    start = best.found.unmixing if is_reliable else _by_colour(fitter.mixtures(spectral[0].view))
    [seen] = fitter.measure(spectral[:1], start)
    if is_reliable and seen.depth < LEAST_DEPTH:
        return best
    [scout] = fitter.climb([seen])
    witnesses = [seen, scout, best] if seen.depth > best.depth else [best]
    noise = _noise_shown(witnesses, takes_floors=True)

    if is_worth_the_noise(seen.denoising_gain_over(best, noise), fitter.m):
        fits = [seen, *fitter.measure(spectral[1:], start)]
        deepest = max(fits, key=lambda fit: fit.depth)
        # Changes in a spectrum are each source's own, and show even under noise that is too strong
        # for the measure. A steady spectrum may be common to all, and have a floor of its own.
        steady = [fit.depth for fit in fits if fit.candidate.sources in STEADY]
        if deepest.depth > DEEPER * max(steady, default=np.inf):
            return fitter.try_with_noise(deepest, noise)[0]
        if (shown := _noise_shown(witnesses, takes_floors=False)).any():
            tried, noise = fitter.try_with_noise(deepest, shown)
            return _ranked([best, tried], noise)[0]

    if scout.error(noise) > WORTH_A_SEARCH * best.error(noise):
        return best
    others = fitter.measure(spectral[1:], scout.found.unmixing) or [scout]
    return _ranked([best, scout, _best_peak(fitter, others, noise)], noise)[0]


def choose(fitter: Fitter, sources: TiledSources | None) -> QuickFit:
    """The fit with this prior, or with the best one."""
    (first, *others), noise = fitter.views.in_time, fitter.factors.noise
    start = _core.most_non_gaussian(fitter.mixtures(first))
    in_time = [] if sources else _feasible(fitter, [first], IN_TIME)
    if not in_time:
        return fitter.climb_from(Candidate(first, sources or IN_TIME[0]), [start])[0]
    fits = _ranked(fitter.measure(in_time, start), noise)[:2]
    fits += fitter.measure(_feasible(fitter, others, [f.candidate.sources for f in fits]), start)
    best = _best_peak(fitter, fits, noise)
    spectral = _feasible(fitter, [fitter.views.spectral], CHANGING + STEADY)
    return _challenge(fitter, best, spectral) if spectral else best
