"""Convergence diagnostics, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021)."""

from __future__ import annotations

import math
from collections.abc import Mapping

import numpy as np

from conjugant import _core
from conjugant._typing import Array, Names
from conjugant.distributions.special import special
from conjugant.results.summary import Axes, distinct_entries, entry_name

LARGEST_RHAT = 1.01
FEWEST_EFFECTIVE = 100  # for each chain
WORTH_A_LOOK = 0.7  # of the screen's concern, which is about 1 at those limits
MOST_EXAMINED = 8  # scalars of each parameter that get the full diagnostics after a run
BLOCK_VALUES = 2**16  # that are diagnosed at once


def _normal_scores(values: Array) -> Array:
    """Of the ranks within each scalar's (chain, draw) values. Ties share their mean rank.

    ArviZ would rank one scalar at a time, and take each normal quantile anew.
    """
    flat = values.reshape(len(values), -1)
    order, size = flat.argsort(), flat.shape[1]
    ordered, places = np.take_along_axis(flat, order, 1), np.arange(size)
    twice: Array = 2 * places  # the mean place of equal values, doubled
    if (is_tied := ordered[:, 1:] == ordered[:, :-1]).any():
        first, last = np.tile(places, (2, len(flat), 1))
        first[:, 1:][is_tied], last[:, :-1][is_tied] = 0, size
        twice = np.maximum.accumulate(first, 1) + np.minimum.accumulate(last[:, ::-1], 1)[:, ::-1]
    table = special("ndtri")((np.arange(2 * size) / 2 + 0.625) / (size + 0.25))
    scores = np.empty_like(flat)
    np.put_along_axis(scores, order, table[twice], 1)
    return scores.reshape(values.shape)


def _of_scalars(kind: str, values: Array) -> Array:
    """For (scalar, chain, draw) values that vary."""
    from arviz_stats.base import array_stats

    if kind in ("mcse", "ess_tail"):
        # At unit scale: ArviZ takes values whose range is below 1e-15 for constant.
        scale = np.ptp(values, axis=(1, 2))
        unit = values / scale[:, None, None]
        if kind == "mcse":
            return np.asarray(scale * array_stats.mcse(unit, method="mean"))
        return np.asarray(array_stats.ess(unit, method="tail", prob=(0.05, 0.95)))
    half = values.shape[-1] // 2
    values = np.concatenate([values[..., :half], values[..., -half:]], axis=-1)
    if kind == "ess_bulk":
        return np.asarray(array_stats.ess(_normal_scores(values), method="mean"))
    # ArviZ wants two chains before it splits them.
    values = values.reshape(len(values), max(values.shape[1], 2), -1)
    folded = abs(values - np.median(values, axis=(1, 2), keepdims=True))
    bulk, tail = (array_stats.rhat(_normal_scores(v), method="split") for v in (values, folded))
    return np.asarray(np.fmax(bulk, tail))


def diagnostic(kind: str, draws: Array) -> Array:
    """One of r_hat, ess_bulk, ess_tail and mcse (of the mean), for (chain, draw, ...) values.

    It is NaN for a scalar that is constant or not finite, or has fewer than four draws a chain.
    """
    scalars = np.moveaxis(draws.reshape(*draws.shape[:2], -1), -1, 0)
    result, step = np.full(len(scalars), np.nan), 1 + BLOCK_VALUES // math.prod(draws.shape[:2])
    for first in range(0, len(scalars) if draws.shape[1] >= 4 else 0, step):
        block = np.ascontiguousarray(scalars[first : first + step])
        usable = np.isfinite(block).all((1, 2)) & (block != block[:, :1, :1]).any((1, 2))
        if usable.any():
            with np.errstate(all="ignore"):
                result[first : first + step][usable] = _of_scalars(kind, block[usable])
    return result.reshape(draws.shape[2:])


def _problem(draws: Array) -> str | None:
    """What is wrong with the (chain, draw) values of one scalar."""
    if not np.isfinite(draws).all():
        chain, draw = np.argwhere(~np.isfinite(draws))[0]
        return f"draw {draw} of chain {chain} is {draws[chain, draw]}"
    if draws.shape[1] < 8:
        return "there are too few draws to judge"
    if (stuck := np.flatnonzero(np.ptp(draws, axis=1) == 0)).size:
        return f"chain {stuck[0]} is stuck at one value"
    if not (r_hat := diagnostic("r_hat", draws)) <= LARGEST_RHAT:
        return f"R-hat is {r_hat:.3f}, above {LARGEST_RHAT}"
    for kind in ("bulk", "tail"):
        if not (size := diagnostic(f"ess_{kind}", draws)) >= FEWEST_EFFECTIVE * len(draws):
            return (
                f"the {kind} effective sample size is {np.floor(size):.0f},"
                f" below {FEWEST_EFFECTIVE * len(draws)} ({FEWEST_EFFECTIVE} for each chain)"
            )
    return None


def fewest_effective(values: Mapping[str, Array]) -> float:
    """About the least bulk effective sample size: that of the scalars which the screen picks."""
    sizes = []
    for draws in values.values():
        flat = draws.reshape(*draws.shape[:2], -1)
        concern = _core.screen_chains(flat) * (flat != flat[:1, :1]).any((0, 1))
        sizes += list(diagnostic("ess_bulk", flat[:, :, np.argsort(-concern)[:MOST_EXAMINED]]))
    return float(np.nan_to_num(sizes, nan=np.inf).min())


def find_problems(values: Mapping[str, Array], axes: Axes, batch: Names = None) -> list[str]:
    """At most one problem for each parameter. The core's screen picks the scalars to examine."""
    problems = []
    for name, draws in values.items():
        flat = draws.reshape(*draws.shape[:2], -1)
        concern = _core.screen_chains(flat)
        if not (is_suspect := concern > WORTH_A_LOOK).any():
            continue
        suspects = np.flatnonzero(
            is_suspect & distinct_entries(name, draws.shape[2:], axes).ravel()
        )
        if draws.shape[0] * draws.shape[1] > 1:  # one that never varies is fixed by the model
            suspects = suspects[(flat[:, :, suspects] != flat[:1, :1, suspects]).any((0, 1))]
        for entry in suspects[np.argsort(-concern[suspects], kind="stable")][:MOST_EXAMINED]:
            if problem := _problem(flat[:, :, entry]):
                index = np.unravel_index(entry, draws.shape[2:])
                problems.append(f"{entry_name(name, map(int, index), axes, batch)}: {problem}")
                break
    return problems
