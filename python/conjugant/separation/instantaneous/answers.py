"""From the chains of sparse or mixture sources to the answer, in the user's rows and units."""

from __future__ import annotations

import numpy as np

from conjugant._typing import Array
from conjugant.separation.instantaneous import beliefs, tiled
from conjugant.separation.instantaneous.plan import Plan
from conjugant.separation.instantaneous.separator import InstantaneousSeparator
from conjugant.separation.instantaneous.tiled import Chain
from conjugant.separation.instantaneous.widening import Widened, widen
from conjugant.separation.outcome import Outcome
from conjugant.separation.recording import Samples, with_silence


def _noise_gain(plan: Plan) -> float:
    """The noise's variance in the recording over that in the view. An equaliser aims at 1."""
    spare = plan.fitter.factors.spare[:4]
    if plan.view.equaliser is None or len(spare) == 0:
        return 1.0
    return float(
        np.sum(spare @ plan.view.covariance * spare) / (plan.view.z @ spare.T).var(0).sum()
    )


def _sizes(plan: Plan, mixing: Array, noise: Array) -> Array:
    """The sources' root mean squares in the recording. In the plan's view they are 1."""
    if plan.view.equaliser is None:
        return np.ones(mixing.shape[1])
    unmixing = tiled.linear_filter(mixing, noise)
    total, noisy = (np.sum(unmixing @ cov * unmixing, 1) for cov in (plan.view.covariance, noise))
    return np.asarray(np.sqrt(np.maximum(total - noisy, 0.05 * total)))


def _sources(
    plan: Plan,
    chains: list[Chain],
    loadings: Array,
    noise: Array,
    sizes: Array,
    wide: Widened | None,
) -> tuple[Array, Array]:
    """Their means and variances in the recording's rows, given the mean parameters in the view."""
    z, equaliser, level, mixing = plan.view.recorded, plan.view.equaliser, *np.hsplit(loadings, [1])
    counted = wide.before if wide and not plan.is_faint else 0  # by the chains' own variances
    if plan.is_faint:
        wiener, left = tiled.wiener_filter(mixing * sizes, noise)
        mean = (z if equaliser else z - level.T) @ (wiener.T * sizes)
        variance = np.broadcast_to(left * sizes**2, mean.shape)
    else:
        mean = np.mean([chain.sources for chain in chains], axis=0)
        variance = np.mean([c.source_variances + (c.sources - mean) ** 2 for c in chains], axis=0)
        if equaliser:
            unmixing, counted = tiled.linear_filter(mixing, noise), 0
            mean = equaliser.sources_of(z, unmixing, plan.view.z - level.T, mean)
            variance = equaliser.at_nearest_rows(variance, len(z))
    if wide:
        variance = variance + mean**2 @ np.maximum(wide.after - counted, 0).T
    return mean, variance


def answer(
    plan: Plan, chains: list[Chain], samples: Samples, rng: np.random.Generator | None
) -> Outcome:
    """With a generator the chains are draws, and are widened. Without, they are an estimate."""
    setting, equaliser = plan.setting, plan.view.equaliser
    aligns, notes = not beliefs.labels_sources(setting.loadings), [*setting.notes, *plan.notes]
    chains, modes = tiled.by_mode(chains, plan.sources, aligns)
    best, first = [chains[number] for number in modes[0]], modes[0]
    loadings, noise = np.stack([c.loadings for c in chains]), np.stack([c.noise for c in chains])
    gain = _noise_gain(plan)
    centre, held = loadings[first].mean((0, 1)), gain * noise[first].mean((0, 1))
    (p, m), sizes = centre[:, 1:].shape, _sizes(plan, centre[:, 1:], held)

    wide = None
    if equaliser:  # which hides the level of the recording; that is 0
        loadings[..., 0] -= centre[:, 0]
    if rng is not None and aligns and p >= m and loadings.shape[1] > 1:
        wide = widen(plan, loadings[first], noise[first], sizes, rng)
        loadings[first], noise[first] = wide.loadings, wide.noise
        notes.append(f"The intervals were widened {wide.factor:.2f} times, to the measured error.")
    mean, variance = _sources(plan, best, centre, held, sizes, wide)

    order, signs = tiled.canonical(centre[:, 1:] * sizes) if aligns else (np.arange(m), np.ones(m))
    columns, factors = np.r_[0, order + 1], np.r_[1, signs * sizes[order]]
    hyper = plan.sources.rescaled(best[0].hyper[order], 1 / factors[1:])
    details = (hyper, centre[:, 0]) if equaliser else (hyper,)
    separator = InstantaneousSeparator(
        setting.recording.sensors,
        setting.units,
        centre[:, columns] * np.r_[equaliser is None, factors[1:]],
        held,
        plan.sources,
        () if plan.is_faint else details,
        equaliser,
    )
    mean, sd = (
        with_silence(values[:, order] * (setting.units / scale), setting.recording.audible)
        for values, scale in [(mean, factors[1:]), (np.sqrt(variance), abs(factors[1:]))]
    )
    if setting.glitches is not None:
        whole = ~setting.glitches[setting.fitted].any(1)
        mean, sd = separator.with_glitches(samples.read(), setting.glitches, mean[whole], sd[whole])
    return Outcome(
        separator,
        separator.in_users_units(loadings[..., columns] * factors, gain * noise),
        mean,
        setting.noise_name(plan.spec) if held.any() else "none",
        notes,
        setting.scores,
        sources_sd=sd,
        modes=modes,
        widening=wide.factor if wide else 1.0,
    )
