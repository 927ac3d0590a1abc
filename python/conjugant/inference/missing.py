"""Gibbs sampling for a regression whose responses hold NaN."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from conjugant._arguments import random_key
from conjugant._typing import Array, Mask
from conjugant.data.rows import Data, Rows
from conjugant.dependence.base import Statistics
from conjugant.engine.beliefs import Vague
from conjugant.inference.arguments import INDEPENDENT
from conjugant.inference.gibbs import RegressionChains
from conjugant.inference.plan import Problem
from conjugant.inference.schedule import Schedule


class Imputed(NamedTuple):
    values: dict[str, Array]
    statistics: Statistics  # of the data with its first guesses
    # For each imputed value of correlated rows: its anchor, column, share in the anchor and guess.
    ties: Array | None
    is_shrunk: bool  # by the default prior of the covariance


def _guessed(rows: Rows, is_missing: Mask) -> Rows:
    """Missing responses filled in by least squares. It matters only as a starting point."""
    y = np.where(is_missing, 0.0, rows.y)
    x = rows._replace(y=y).lines()[:, : 1 + rows.x.shape[-1]]
    x[:, 1:] -= x[:, 1:].mean(0)
    x /= np.maximum(abs(x).max(0), 1e-300)
    for column, absent in zip(y.T, is_missing.T, strict=True):
        column[absent] = x[absent] @ np.linalg.lstsq(x[~absent], column[~absent], rcond=1e-8)[0]
    return rows._replace(y=y)


def _require_complete_rows(problem: Problem, rows: Rows, is_missing: Mask) -> None:
    prior = problem.prior
    if not prior.flat_rows and not isinstance(prior.cov, Vague):
        return
    complete = rows._replace(weights=None, counts=np.where(is_missing.any(1), 0.0, 1.0))
    alone = Problem(
        replace(problem.spec, dependence=INDEPENDENT), prior.q, prior.p, problem.wording
    )
    try:
        RegressionChains(alone, INDEPENDENT.summarise(Data(complete)))
    except ValueError as error:
        raise ValueError(f"vague priors need enough complete rows, and on those {error}") from None


def _impute_one(
    problem: Problem, data: Data, schedule: Schedule, init: Mapping[str, Array]
) -> Imputed:
    is_missing, dependence = np.isnan(data.rows.y), problem.dependence
    rows = _guessed(data.rows, is_missing)
    statistics = dependence.summarise(data := data._replace(rows=rows))
    settled = problem.settled(statistics, is_missing.sum(0))
    is_shrunk = settled is not problem
    _require_complete_rows(settled, rows, is_missing)
    chains, guesses = RegressionChains(settled, statistics), rows.y[is_missing]
    precision = dependence.precision(rows.length, data.groups).weighted(rows.weights)
    missing = chains.missing(rows.lines(), is_missing, precision) if guesses.size else None
    values = chains.sample(schedule, init, missing)
    values["missing"] = guesses + values.get(
        "missing", np.empty((schedule.chains, schedule.draws, 0))
    )
    if (anchored := statistics.anchor_shares(data)) is None:
        return Imputed(values, statistics, None, is_shrunk)
    (anchors, shares), (row, column) = anchored, np.nonzero(is_missing)
    shares = shares if rows.weights is None else shares * np.sqrt(rows.weights)
    return Imputed(
        values, statistics, np.array([anchors[row], column, shares[row], guesses]), is_shrunk
    )


def impute(problem: Problem, data: Data, schedule: Schedule, init: Mapping[str, Array]) -> Imputed:
    """Data sets differ in what they miss, so a batch runs one at a time."""
    rows, batch = data.rows, data.rows.batch_shape
    if rows.counts is not None:
        raise ValueError("rows with missing responses cannot have counts; repeat them instead")
    if data.by is not None:
        raise ValueError("missing responses cannot be imputed with by=; sample each group alone")
    if problem.is_batch or (batch and problem.dependence.rho is not None):
        raise ValueError(
            "missing responses need a single prior, and with correlated rows a single data set"
        )
    if not batch:
        return _impute_one(problem, data, schedule, init)
    rows._replace(y=np.where(np.isnan(rows.y), 0.0, rows.y)).lines()  # it locates an inf
    runs, is_shrunk = [], False
    for item in np.ndindex(batch):
        schedule.key = random_key(schedule.rng)
        one = data._replace(rows=rows.select(item, batch))
        values, _, _, shrunk = _impute_one(problem, one, schedule, init)
        runs.append(values)
        is_shrunk |= shrunk
    stacks = {
        name: np.stack([run[name] for run in runs], 2) for name in runs[0] if name != "missing"
    }
    values = {name: v.reshape(*v.shape[:2], *batch, *v.shape[3:]) for name, v in stacks.items()}
    values["missing"] = np.concatenate([run["missing"] for run in runs], 2)
    return Imputed(
        values, problem.dependence.of_no_rows(problem.prior.q, problem.prior.p), None, is_shrunk
    )
