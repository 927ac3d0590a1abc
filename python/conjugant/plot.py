"""Pictures of results. Each function draws on the matplotlib axes `ax`, or on new ones."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from conjugant._arguments import as_real, positive
from conjugant._extras import optional
from conjugant._typing import Array, ArrayLike, Foreign, Names, Seed
from conjugant.data.index import index_of, require_same_order
from conjugant.data.names import positions_of
from conjugant.distributions.elliptical import Elliptical
from conjugant.distributions.generalized_beta import GeneralizedBeta
from conjugant.distributions.normal import Normal
from conjugant.distributions.wishart import InverseWishart
from conjugant.engine.beliefs import VAGUE, ConjugateCoef, KnownCoef, KnownCov, Truncated, Vague
from conjugant.inference.simulation import joint_prior
from conjugant.results.draws import Draws
from conjugant.results.fit import Fit
from conjugant.results.model_draws import ModelDraws
from conjugant.results.setting import Setting
from conjugant.results.summary import distinct_entries, entry_name, interval_headings
from conjugant.separation.results import Separated
from conjugant.studies.calibration import Calibration

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["intervals", "predictive_band", "prior_and_posterior", "ranks", "sources"]

MOST_INTERVALS, MOST_CURVES, MOST_POINTS = 200, 400, 4000
Entry = int | str | Sequence[int | str]


def _new_axes(rows: int = 1, size: tuple[float, float] = (6.4, 3.8)) -> Foreign:
    pyplot = optional("matplotlib.pyplot", "plot")
    return pyplot.subplots(rows, figsize=size, sharex=True, layout="constrained")[1]


def _as_text(label: object) -> str:
    """Keeps matplotlib from reading $...$ as mathematics."""
    return str(label).replace("$", r"\$")


def _position(entry: int | str, length: int, labels: Names, argument: str) -> int:
    return int(positions_of(entry, length, labels, argument)[0])


def _scalars(d: object) -> Foreign:
    """The marginals of the entries, or of a covariance those of its diagonal."""
    return (
        d.diagonal()
        if isinstance(d, InverseWishart)
        else d.elementwise()
        if isinstance(d, Elliptical)
        else d
    )


def _marginal_prior(fit: Fit, name: str) -> object:
    """None where it is vague."""
    spec, view = fit.setting.spec, fit.setting.view
    belief = spec.coef if name == view.location else spec.cov
    if isinstance(belief, Truncated) and name not in (view.location, spec.cov_name):
        raise ValueError(f"the Uniform prior was not given for {name}; plot the one that has it")
    if isinstance(belief, ConjugateCoef):
        return view.dress(name, joint_prior(belief, spec.cov).marginals()[0], spec)
    if isinstance(belief, Vague | KnownCoef | KnownCov):
        return None
    return view.dress(name, belief.distribution(), spec)


def _vague_posterior(fit: Fit, name: str) -> object:
    """None where the data alone do not determine the parameters."""
    old, spec = fit.setting, fit.setting.spec
    coef, cov = (
        (spec.coef if old.is_known("coef") else VAGUE),
        (spec.cov if old.is_known("cov") else VAGUE),
    )
    setting = Setting(
        replace(spec, coef=coef, cov=cov, may_shrink=False),
        old.reader,
        old.view,
        old.prior.q,
        old.prior.p,
    )
    vague = Fit(setting, fit.statistics)
    return vague[name] if vague.proper else None


def prior_and_posterior(
    fit: Fit, name: str = "mean", entry: Entry = (), *, ax: Axes | None = None
) -> Axes:
    """The prior, the likelihood and the posterior of one scalar of an exact fit.

    `entry` gives its positions or labels; for a covariance, the one of a variance. The likelihood
    has the other unknowns integrated out under vague priors, and is scaled to unit area.
    """
    if not isinstance(fit, Fit) or fit.batch_shape:
        raise TypeError("fit must be the result of `update` on one data set")
    if not hasattr(fit[name], "logpdf"):
        raise ValueError(f"{name} is known, so it has no posterior")
    posterior, prior = _scalars(fit[name]), _scalars(_marginal_prior(fit, name))
    is_spread, axes = name != fit.setting.view.location, fit.axes[name]
    entries = [entry] if isinstance(entry, int | str) else list(entry)
    shape = () if is_spread else fit.location_shape
    shape = shape or posterior.batch_shape
    entries += [0] * (len(shape) == len(entries) + 1 and shape[-1] == 1)
    if len(entries) != len(shape):
        raise ValueError(f"entry must pick one scalar of {name}, which has the shape {shape}")
    index = tuple(
        _position(e, n, labels, "entry")
        for e, n, (_, labels) in zip(entries, shape, axes, strict=False)
    )
    # Counted from the end, since a prior need not cover the first row of the coefficients.
    back = int(np.arange(np.prod(shape, dtype=int)).reshape(shape)[index]) - np.prod(
        shape, dtype=int
    )
    if prior is not None and -back > np.prod(prior.batch_shape):
        prior = None

    def density(d: Foreign, x: Array) -> Array:
        return np.asarray(
            d.pdf(x.reshape(-1, *[1] * len(d.batch_shape))).reshape(len(x), -1)[:, back]
        )

    def span(d: Foreign, prob: float) -> Array:
        return np.array([np.ravel(end)[back] for end in d.interval(prob)])

    vague, ends = _scalars(_vague_posterior(fit, name)), span(posterior, 0.998)
    reach = ends + 2 * np.ptp(ends) * np.array([-1, 1])  # the most that a wide prior may add
    ends = np.r_[
        ends, np.clip(span(prior, 0.9), *reach) if prior else [], span(vague, 0.99) if vague else []
    ]
    x = np.linspace(ends.min(), ends.max(), 800)
    after = density(posterior, x)

    ax = ax or _new_axes()
    if prior is not None:
        ax.plot(x, density(prior, x), "--", color="C1", label="prior")
    if vague is not None:
        likelihood = density(vague, x) * (
            x if is_spread else 1
        )  # the vague prior of a spread is 1/x
        ax.plot(
            x, likelihood / np.trapezoid(likelihood, x), ":", color="C2", lw=2, label="likelihood"
        )
    default = " (shrinkage prior)" if is_spread and fit.notes else " (vague prior)"
    ax.plot(x, after, color="C0", label="posterior" + default * (prior is None))
    ax.fill_between(x, after, color="C0", alpha=0.15, lw=0)
    ax.set(xlabel=_as_text(entry_name(name, index * (1 + is_spread), fit.axes)), ylabel="density")
    ax.set_ylim(0, min(ax.get_ylim()[1], 2 * after.max()))
    ax.legend()
    return ax


def intervals(
    result: Fit | Draws, name: str = "coef", *, prob: float = 0.95, ax: Axes | None = None
) -> Axes:
    """The mean of each entry of a parameter, with its 50% interval and a wider one."""
    if not isinstance(result, Fit | Draws):
        raise TypeError(f"intervals come from a fit or draws, not from a {type(result).__name__}")
    result[name]
    shown = result.derive(name) if isinstance(result, Draws) and name not in result else result
    wide, narrow = (shown.summary(p) for p in (prob, 0.5))
    rows = [i for i, row in enumerate(wide.names) if row.partition("[")[0] == name]
    if not 0 < len(rows) <= MOST_INTERVALS:
        raise ValueError(
            f"{name} has {len(rows)} unknown entries; a plot takes 1 to {MOST_INTERVALS}"
        )
    ax, heights = ax or _new_axes(1, (6.4, 1.2 + 0.25 * len(rows))), -np.arange(len(rows))
    for summary, p, width in [(wide, prob, 1.2), (narrow, 0.5, 4)]:
        low, high = (summary[end][rows] for end in interval_headings(p))
        ax.hlines(heights, low, high, "C0", lw=width)
    ax.plot(wide["mean"][rows], heights, "o", color="white", markeredgecolor="C0", markersize=5)
    if name in ("coef", "mixing"):
        ax.axvline(0, color="0.6", lw=0.8, zorder=0)
    ax.set_yticks(heights, [_as_text(wide.names[i]) for i in rows])
    ax.set_xlabel(f"mean, with 50% and {100 * prob:g}% intervals")
    return ax


def predictive_band(
    result: Fit | ModelDraws,
    X_new: ArrayLike,
    x: ArrayLike | None = None,
    *,
    response: int | str = 0,
    prob: float = 0.95,
    ax: Axes | None = None,
    rng: Seed = 0,
    **options: Foreign,
) -> Axes:
    """A regression's predictive median, with its 50% band and a wider one.

    `x` holds the horizontal position of each row of X_new; with one predictor it may be left out.
    Further options go to `result.predictive`.
    """
    interval_headings(prob)
    require_same_order(X_new=index_of(X_new), x=index_of(x))
    labels, levels = result.axes["cov"][0][1], 0.5 + np.array([-prob, -0.5, 0, 0.5, prob]) / 2
    if isinstance(result, Fit):
        each = result.predictive(X_new, **options).elementwise()
        quantiles = np.array([each.icdf(level) for level in levels])
    else:
        quantiles = np.quantile(result.predictive(X_new, rng=rng, **options), levels, axis=(0, 1))
    if x is None and isinstance(X_new, Mapping) and len(X_new) == 1:
        [x] = X_new.values()
    if x is None and (isinstance(X_new, Mapping) or np.shape(X_new)[1:] not in ((), (1,))):
        raise TypeError("with several predictors, give the horizontal positions as x")
    places = as_real(X_new if x is None else x, "x")
    if quantiles.ndim != 3 or places.size != quantiles.shape[1]:
        raise ValueError("give one fit, and in x one position for each row of X_new")
    order, column = (
        np.argsort(places.ravel()),
        _position(response, quantiles.shape[-1], labels, "response"),
    )
    places, (low, lower, middle, upper, high) = places.ravel()[order], quantiles[:, order, column]
    ax = ax or _new_axes()
    ax.fill_between(places, low, high, color="C0", alpha=0.15, lw=0, label=f"{100 * prob:g}%")
    ax.fill_between(places, lower, upper, color="C0", alpha=0.3, lw=0, label="50%")
    ax.plot(places, middle, color="C0", label="predictive median")
    ax.set_ylabel(_as_text(labels[column]) if labels else f"response {column}")
    ax.set_xlabel(_as_text(getattr(X_new if x is None else x, "name", None) or ""))
    ax.legend()
    return ax


def sources(
    result: Separated,
    rows: slice = slice(None),
    *,
    rate: float | None = None,
    prob: float = 0.95,
    ax: Foreign = None,
) -> Foreign:
    """Each source over these rows with its credible band, on one axes each.

    With the sample `rate`, time is in seconds. The band is the normal one, from `sources_sd`.
    """
    time = np.arange(len(result.sources))[rows] / (1 if rate is None else positive(rate, "rate"))
    axes = np.ravel(
        _new_axes(result.n_sources, (8, 0.6 + 1.4 * result.n_sources)) if ax is None else ax
    )
    spread = Normal(0, sd=1).interval(prob)[1] * getattr(result, "sources_sd", 0 * result.sources)
    starts = np.arange(0, len(time), max(len(time) // MOST_POINTS, 1))  # of the band's steps
    for k, (own, mean, half) in enumerate(
        zip(axes, result.sources[rows].T, spread[rows].T, strict=True)
    ):
        low = np.minimum.reduceat(mean - half, starts)
        high = np.maximum.reduceat(mean + half, starts)
        own.fill_between(time[starts], low, high, color=f"C{k}", alpha=0.3, lw=0)
        own.plot(time, mean, color=f"C{k}", lw=0.8 if len(time) < MOST_POINTS else 0.3)
        own.set_ylabel(f"source {k}")
    axes[-1].set_xlabel("row" if rate is None else "seconds")
    return axes


def ranks(calibration: Calibration, name: str | None = None, *, ax: Foreign = None) -> Foreign:
    """How far each scalar's ranks are from uniform. The band holds 95% of them at each point.

    A curve below 0 and then above means a posterior that is too wide; the reverse, too narrow.
    """
    ax, grid = ax or _new_axes(), np.linspace(0, 1, 101)
    for colour, each in enumerate([name] if name else calibration):
        u = calibration[each]
        u = np.sort(
            u[:, distinct_entries(each, u.shape[1:], calibration.axes)].reshape(len(u), -1), axis=0
        )
        for j, column in enumerate(u.T[:MOST_CURVES]):
            excess = np.searchsorted(column, grid) / len(u) - grid
            ax.plot(grid, excess, color=f"C{colour}", lw=0.9, label=None if j else each)
    # A uniform sample's share below the point g is about Beta(n g, n (1 - g)).
    share = GeneralizedBeta(len(u) * grid[1:-1], len(u) * (1 - grid[1:-1]), low=0)
    low, high = (np.r_[0, end - grid[1:-1], 0] for end in share.interval(0.95))
    ax.fill_between(grid, low, high, color="0.85", zorder=0, label="uniform")
    ax.set(xlabel="rank of the truth", ylabel="share of ranks below, less the uniform share")
    ax.legend()
    return ax
