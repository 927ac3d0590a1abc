"""The instantaneous model from end to end."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from conjugant import _core
from conjugant._core import GaussianMethod, NoisePrior
from conjugant._typing import Seed
from conjugant._warnings import warn
from conjugant.inference.schedule import Schedule
from conjugant.results.diagnostics import fewest_effective, find_problems
from conjugant.separation.instantaneous import beliefs, gaussian
from conjugant.separation.instantaneous.answers import answer
from conjugant.separation.instantaneous.choice import Setting, settle
from conjugant.separation.instantaneous.plan import Plan
from conjugant.separation.instantaneous.separator import InstantaneousSeparator
from conjugant.separation.instantaneous.spec import Spec
from conjugant.separation.outcome import Outcome
from conjugant.separation.recording import Samples
from conjugant.separation.sources import GaussianSources

DRAWS, CHAINS, WARMUP = 1000, 4, 200
QUICK_SWEEPS = 25  # of warm-up, and again of draws, in `find_map`
# A default run goes on towards so many effective draws a chain, at which R-hat seldom passes 1.01,
# while the sweeps a draw, and those times rows × sources × (sensors + sources), are within these.
AMPLE_EFFECTIVE, MOST_THINNING, MOST_WORK = 300, 32, 5_000_000
UNIDENTIFIED = (
    "Gaussian sources under vague priors are identified only up to a rotation, and are shown along"
    " the principal axes. What the data determine is total_cov = mixing @ source_cov @ mixing.T +"
    " noise_cov."
)


def _judged(outcome: Outcome) -> Outcome:
    names = ("total_cov", "noise_cov", "mean") if UNIDENTIFIED in outcome.notes else outcome.values
    values = {name: outcome.values[name] for name in names}
    problems = find_problems(values, outcome.separator.axes())
    if len(modes := outcome.modes) > 1:
        problems.insert(
            0,
            f"the chains found {len(modes)} different modes, {modes},"
            " and the sources are from the first",
        )
    return replace(outcome, problems=problems)


def sample(spec: Spec, samples: Samples, schedule: Schedule, may_go_on: bool) -> Outcome:
    """With `may_go_on`, chains that have not converged are run again with more sweeps a draw."""
    setting = settle(spec, samples)
    if isinstance(spec.sources, GaussianSources):
        return _judged(_gaussian(spec, spec.sources, setting, GaussianMethod.gibbs, schedule))
    plan = Plan.of(spec, setting, schedule)
    run, (n, p), m = plan.runner(schedule), plan.view.z.shape, len(setting.units)
    most = min(MOST_THINNING, MOST_WORK // (n * m * (p + m))) if may_go_on else 1
    while True:
        outcome = _judged(answer(plan, run(schedule), samples, schedule.rng))
        if not outcome.problems or 2 * schedule.thin > most:
            break
        shortfall = AMPLE_EFFECTIVE * schedule.chains / fewest_effective(outcome.values)
        if shortfall * schedule.thin > 3 * most:
            break  # out of reach
        schedule = schedule.thinned(min(schedule.thin * max(math.ceil(shortfall), 2), most))
    note = f"The chains needed {schedule.thin} sweeps a draw."
    return replace(outcome, notes=[*outcome.notes, *[note] * (may_go_on and schedule.thin > 1)])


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
        schedule = Schedule(QUICK_SWEEPS, 1, QUICK_SWEEPS, 1, progress, rng)
        plan = Plan.of(spec, setting, schedule)
        outcome = answer(plan, [plan.estimate(schedule)], samples, None)
        words = (
            "by maximum likelihood, with a linear allowance for the noise"
            if plan.is_faint
            else f"approximated by the mean of {QUICK_SWEEPS} sweeps"
        )
    values = {name: draws[0].mean(0) for name, draws in outcome.values.items()}
    return replace(outcome, values=values, method=words)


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
    means = draws.loadings.mean((0, 1)), draws.noise.mean((0, 1))
    sensors = setting.recording.sensors
    separator = InstantaneousSeparator(sensors, setting.units, *means, sources, details, None)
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
