"""Makes the draws as wide as their measured error.

The priors take tiles to be independent, and the chains may hold the noise fixed. So each draw's
step from the mean is stretched (the open-faced sandwich of Shaby 2014), and moved with a draw of
the noise. A step in Λ is Λ E, with E of shape (m, m), plus a part outside Λ's columns.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from conjugant._typing import Array
from conjugant.separation.instantaneous.plan import Plan
from conjugant.separation.instantaneous.quick_fit import CHANCE_PEAK, QuickFit
from conjugant.separation.instantaneous.tiled import linear_filter

RUNS = 32
LARGEST_STEP = 0.4  # the sd of an entry of E for a guess
# A margin on variances for the error of the measure itself, set by the coverage of simulated
# mixtures. It widens a 90% interval as a t with 6 degrees of freedom would.
STUDENT = 1.4


class Widened(NamedTuple):
    loadings: Array  # (chain, draw, p, 1 + m)
    noise: Array
    factor: float  # by which the mixing matrix's intervals have grown, as a geometric mean
    before: Array  # the variances of E
    after: Array


def _variance_of_mean(series: Array) -> Array:
    """Of each column, from the means of long runs, which may follow an autoregression."""
    runs = min(RUNS, len(series) // 2)
    means = series[: len(series) // runs * runs].reshape(runs, -1, series.shape[1]).mean(1)
    means -= means.mean(0)
    squares = np.square(means).sum(0) + 1e-300
    rho = np.maximum((means[1:] * means[:-1]).sum(0) / squares - 0.1, 0)
    return np.asarray(squares / runs / (runs - 1) * (1 + rho) / (1 - rho))


def _noise_dependence(plan: Plan, unmixing: Array) -> float:
    """How many times the variance of Σ noise · source exceeds that for independent rows."""
    spare = plan.view.z @ plan.fitter.factors.spare[:4].T
    if spare.size == 0:
        return 1.0
    ratios = [
        _variance_of_mean(spare * source[:, None]) * len(spare) / spare.var(0) / source.var()
        for source in unmixing @ plan.view.z.T
    ]
    return max(float(np.nan_to_num(np.mean(ratios))), 1.0)


def _widened_means(plan: Plan, means: Array) -> Array:
    """An equaliser hides the level of the recording, so its chains give only the draws' pattern."""
    steps = means - (centre := means.mean((0, 1)))
    ratios = np.sqrt(_variance_of_mean(plan.view.recorded)) / (steps.std((0, 1)) + 1e-150)
    return np.asarray(centre + steps * (ratios if plan.view.equaliser else np.maximum(ratios, 1)))


def _targets(plan: Plan, fit: QuickFit, variances: Array) -> Array:
    """The variances that E should have off its diagonal, given those that the chains gave it."""
    # A spectral prior can trade the mixing for noise, far beyond where that trade is linear.
    is_open = plan.averages_noise and not plan.shows_noise and plan.sources.is_spectral
    targets = (fit.errors.measured + fit.errors.robust) / 2 if is_open else fit.errors.measured
    if plan.is_faint:
        # The best of many peaks is sharper than it should be, the more so if it is low.
        luck = 1 / (1 - CHANCE_PEAK / np.maximum(fit.found.prominences, 1.75 * CHANCE_PEAK))
        targets = targets * np.outer(luck, luck)
    return np.maximum(
        np.minimum(STUDENT * np.maximum(targets, variances), LARGEST_STEP**2), variances
    )


def widen(
    plan: Plan, loadings: Array, noise: Array, sizes: Array, rng: np.random.Generator
) -> Widened:
    """The (chain, draw, ...) values of one mode.

    The sources are larger in the recording than in the plan's view by the factors `sizes`.
    """
    equaliser, n = plan.view.equaliser, len(plan.view.z)
    mixing, held = loadings[..., 1:].mean((0, 1)), noise.mean((0, 1))
    m, unmixing, factors = mixing.shape[1], linear_filter(mixing, held), plan.fitter.factors
    fit = plan.fitter.measure_at(plan.peaks[0].candidate, mixing, whole=True)

    steps = loadings[..., 1:] - mixing
    own = held.diagonal() if factors.routes is None else plan.noise  # each sensor's variance
    if plan.is_faint:  # what the chains leave out: noise · source, summed over the rows
        pushes = rng.normal(size=(*steps.shape[:2], len(plan.noise), m))
        pushes *= np.sqrt(own / n)[:, None]
        pushes = pushes if factors.routes is None else factors.routes @ pushes
        pushes -= pushes.mean((0, 1))
        steps += pushes - mixing @ (unmixing @ pushes * ~np.eye(m, dtype=bool))
    inside, own_sds = unmixing @ steps, steps.std((0, 1))
    outside, before = steps - mixing @ inside, inside.var((0, 1))
    dependence = STUDENT * _noise_dependence(plan, unmixing)
    ratios = _targets(plan, fit, before) / (before + 1e-300)
    np.fill_diagonal(ratios, max(dependence, equaliser.dependence if equaliser else 1) / sizes**2)
    inside *= np.sqrt(ratios)

    if plan.averages_noise:
        centre = own if held.any() else plan.noise
        variances = fit.evidence.draws(centre, loadings.shape[:2], rng)
        excess = variances - variances.mean((0, 1)) * held.any()
        gains = factors.on_sensors(unmixing)
        in_sources = gains * excess[..., None, :] @ gains.T
        drift = fit.errors.drift - np.diag(0.5 / sizes**2)  # more noise leaves less to a source
        inside += np.clip(drift * in_sources, -LARGEST_STEP, LARGEST_STEP)
        if equaliser:  # the recording holds fewer independent values of the noise than the view
            variances *= rng.lognormal(0, np.sqrt(2 * equaliser.dependence / n), variances.shape)
        noise = factors.noise_cov(variances)

    steps = mixing @ inside + outside * np.sqrt(dependence)
    factor = np.exp(np.log((steps.std((0, 1)) + 1e-150) / (own_sds + 1e-150)).mean())
    means = _widened_means(plan, loadings[..., 0])
    loadings = np.concatenate([means[..., None], mixing + steps], -1)
    return Widened(loadings, noise, float(factor), before, inside.var((0, 1)))
