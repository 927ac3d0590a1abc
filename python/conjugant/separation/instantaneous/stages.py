"""The instantaneous model from end to end."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from conjugant import _core
from conjugant._core import GaussianMethod, NoisePrior
from conjugant._typing import Array, Seed
from conjugant.results.diagnostics import find_problems, warn
from conjugant.results.schedule import Schedule
from conjugant.separation.instantaneous import beliefs, gaussian, tiled
from conjugant.separation.instantaneous.choice import Setting, choose_tiled, settle
from conjugant.separation.instantaneous.selection import tiled_model
from conjugant.separation.instantaneous.separator import InstantaneousSeparator
from conjugant.separation.instantaneous.spec import Spec
from conjugant.separation.outcome import Outcome
from conjugant.separation.recording import Samples, with_silence
from conjugant.separation.sources import GaussianSources, SourcePrior, TiledSources

DRAWS, CHAINS, WARMUP = 1000, 4, 200
QUICK_SWEEPS = 25  # of warm-up, and again of draws, in `find_map`
UNIDENTIFIED = (
    "Gaussian sources under vague priors are identified only up to a rotation, and are shown along"
    " the principal axes. What the data determine is total_cov = mixing @ source_cov @ mixing.T +"
    " noise_cov."
)


def sample(spec: Spec, samples: Samples, schedule: Schedule) -> Outcome:
    setting = settle(spec, samples)
    if isinstance(spec.sources, GaussianSources):
        outcome = _gaussian(spec, spec.sources, setting, GaussianMethod.gibbs, schedule)
    else:
        outcome = _tiled(spec, spec.sources, setting, schedule, finds_spread=True)
    judged = ("total_cov", "noise_cov", "mean") if UNIDENTIFIED in outcome.notes else outcome.values
    values = {name: outcome.values[name] for name in judged}
    problems = find_problems(values, outcome.separator.axes())
    if len(modes := outcome.modes) > 1:
        problems.insert(
            0,
            f"the chains found {len(modes)} different modes, {modes},"
            " and the sources are from the first",
        )
    return replace(outcome, problems=problems)


def find_map(spec: Spec, samples: Samples, progress: bool | None, rng: Seed) -> Outcome:
    setting = settle(spec, samples)
    if isinstance(spec.sources, GaussianSources):
        if beliefs.is_informative(setting.loadings) and not beliefs.is_weak(setting.noise):
            method, words = GaussianMethod.conditional_modes, "by iterated conditional modes"
        else:
            method, words = GaussianMethod.marginal_mode, "with the sources integrated out"
        schedule = Schedule(1, 1, gaussian.MOST_SWEEPS, 1, False, rng)
        outcome = _gaussian(spec, spec.sources, setting, method, schedule)
    else:
        words = f"approximated by the mean of {QUICK_SWEEPS} sweeps"
        schedule = Schedule(QUICK_SWEEPS, 1, QUICK_SWEEPS, 1, progress, rng)
        outcome = _tiled(spec, spec.sources, setting, schedule, finds_spread=False)
    values = {name: draws[0].mean(0) for name, draws in outcome.values.items()}
    return replace(outcome, values=values, method=words)


def _separator(
    setting: Setting, prior: SourcePrior, loadings: Array, noise: Array, *details: Array
) -> InstantaneousSeparator:
    """At the mean of these (chain, draw, ...) values."""
    means = loadings.mean((0, 1)), noise.mean((0, 1))
    return InstantaneousSeparator(setting.recording.sensors, setting.units, *means, prior, details)


def _tiled(
    spec: Spec,
    sources: TiledSources | None,
    setting: Setting,
    schedule: Schedule,
    finds_spread: bool,
) -> Outcome:
    z, audible = setting.recording.z, setting.recording.audible
    choice = choose_tiled(setting, sources, noise_is_open=spec.noise is None)
    model = tiled_model(len(z), choice.sources, setting.loadings, choice.noise).replace(
        aligns=not beliefs.labels_sources(setting.loadings), finds_spread=finds_spread
    )
    tiled.require_room(z, len(setting.units), schedule)
    starts = tiled.find_starts(model, choice, schedule.chains, schedule.rng)
    chains = tiled.run(z, model, starts, schedule)
    chains, modes = tiled.combine(chains, choice.sources, model.aligns)

    best = [chains[number] for number in modes[0]]
    mean = np.mean([chain.sources for chain in best], axis=0)
    variance = np.mean([c.source_variances + (c.sources - mean) ** 2 for c in best], axis=0)
    loadings = np.stack([chain.loadings for chain in chains])
    noise = np.stack([chain.noise for chain in chains])
    separator = _separator(
        setting, choice.sources, loadings[modes[0]], noise[modes[0]], best[0].hyper
    )
    return Outcome(
        separator,
        separator.in_users_units(loadings, noise),
        with_silence(mean * setting.units, audible),
        choice.noise.form.name,
        setting.notes + choice.notes,
        setting.scores,
        sources_sd=with_silence(np.sqrt(variance) * setting.units, audible),
        modes=modes,
    )


def _gaussian(
    spec: Spec,
    sources: GaussianSources,
    setting: Setting,
    method: GaussianMethod,
    schedule: Schedule,
) -> Outcome:
    z, m = setting.recording.z, len(setting.units)
    expected = gaussian.reference_signals(sources, len(z), m)
    has_scale = (
        spec.mixing is not None or spec.prior is not None or gaussian.variation(expected).all()
    )
    source_cov: NoisePrior = beliefs.source_cov_prior(sources, setting.units, bool(has_scale))
    draws = gaussian.run(
        z, expected / setting.units, setting.loadings, setting.noise, source_cov, method, schedule
    )
    if not (beliefs.labels_sources(setting.loadings) or expected.any()):
        if m > z.shape[1]:
            raise ValueError(
                f"{m} Gaussian sources on {z.shape[1]} sensors need informative priors"
            )
        draws = draws.turned()
        setting = replace(setting, units=np.ones(m), notes=(*setting.notes, UNIDENTIFIED))
        if m > 1:
            warn(UNIDENTIFIED, UserWarning)
    maps, variances = draws.source_maps()
    deviations = (maps - maps.mean(0)).transpose(1, 2, 0) / np.sqrt(len(maps))
    details = maps.mean(0), _core.lower_root(deviations), variances.mean(0)
    separator = _separator(setting, sources, draws.loadings, draws.noise, *details)
    values = separator.in_users_units(draws.loadings, draws.noise)
    values["source_cov"] = draws.source_cov * setting.units * setting.units[:, None]
    values["total_cov"] = (
        values["mixing"] @ values["source_cov"] @ values["mixing"].mT + values["noise_cov"]
    )
    mean, sd = separator.gaussian_sources(z, expected)
    return Outcome(
        separator,
        values,
        mean,
        setting.noise.form.name,
        setting.notes,
        setting.scores,
        sources_sd=sd,
        modes=[list(range(schedule.chains))],
    )
