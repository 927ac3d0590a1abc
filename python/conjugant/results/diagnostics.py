"""Convergence diagnostics, after Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021)."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from conjugant import _core
from conjugant._typing import Array
from conjugant.results.summary import Axes, distinct_entries, entry_name

LARGEST_RHAT = 1.01
FEWEST_EFFECTIVE = 100  # for each chain
MOST_EXAMINED = 8  # scalars of each parameter that get the full diagnostics after a run


class ConvergenceWarning(UserWarning):
    """A sampler or an optimiser may not have reached its answer."""


def warn(message: str, category: type[Warning] = ConvergenceWarning) -> None:
    """Warns at the first line outside this package."""
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("conjugant."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def diagnostic(kind: str, draws: Array) -> Array:
    """One of r_hat, ess_bulk, ess_tail and mcse (of the mean), for (chain, draw, ...) values.

    It is NaN for a scalar that is constant or not finite, or has fewer than four draws a chain.
    """
    from arviz_stats.base import array_stats

    if kind == "r_hat" and len(draws) == 1:  # ArviZ wants two chains before it splits them
        half = draws.shape[1] // 2
        draws = np.concatenate([draws[:, :half], draws[:, half : 2 * half]])
    table: dict[str, tuple[Any, dict[str, Any]]] = {
        "r_hat": (array_stats.rhat, {"method": "rank"}),
        "ess_bulk": (array_stats.ess, {"method": "bulk"}),
        "ess_tail": (array_stats.ess, {"method": "tail", "prob": (0.05, 0.95)}),
        "mcse": (array_stats.mcse, {"method": "mean"}),
    }
    function, options = table[kind]
    result = np.full(draws.shape[2:], np.nan)
    usable = np.isfinite(draws).all((0, 1)) & (draws != draws[:1, :1]).any((0, 1))
    if draws.shape[1] >= 4 and usable.any():
        values = draws[:, :, usable]
        # At unit scale: ArviZ takes values whose range is below 1e-15 for constant.
        scale = np.ptp(values, axis=(0, 1))
        with np.errstate(all="ignore"):
            found = function(values / scale, chain_axis=0, draw_axis=1, **options)
        result[usable] = found * scale if kind == "mcse" else found
    return result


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
                f"the {kind} effective sample size is {size:.0f}, below {FEWEST_EFFECTIVE} a chain"
            )
    return None


def find_problems(values: Mapping[str, Array], axes: Axes) -> list[str]:
    """At most one problem for each parameter. The core's screen picks the scalars to examine."""
    problems = []
    for name, draws in values.items():
        flat = draws.reshape(*draws.shape[:2], -1)
        concern = _core.screen_chains(flat)
        suspects = np.flatnonzero((concern > 0.7) & distinct_entries(name, draws.shape[2:]).ravel())
        if draws.shape[0] * draws.shape[1] > 1:  # one that never varies is fixed by the model
            suspects = suspects[(flat[:, :, suspects] != flat[:1, :1, suspects]).any((0, 1))]
        for entry in suspects[np.argsort(-concern[suspects], kind="stable")][:MOST_EXAMINED]:
            if problem := _problem(flat[:, :, entry]):
                index = np.unravel_index(entry, draws.shape[2:])
                problems.append(f"{entry_name(name, index, axes)}: {problem}")
                break
    return problems
