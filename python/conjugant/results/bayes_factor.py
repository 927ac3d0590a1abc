"""The comparison of two fits by their evidence."""

from __future__ import annotations

import numpy as np

from conjugant._typing import Array
from conjugant.data.rows import Data
from conjugant.engine.beliefs import Vague
from conjugant.engine.moments import Moments
from conjugant.results.fit import Fit


def _vague_part(fit: Fit) -> tuple[int, bool, bool]:
    prior = fit.setting.prior
    return (
        prior.flat_rows,
        bool(prior.flat_rows) and prior.free_intercept,
        isinstance(prior.cov, Vague),
    )


def _flat_predictors(fit: Fit) -> int:
    return max(fit.setting.prior.flat_rows - fit.setting.prior.free_intercept, 0)


def _shared_moments(fit: Fit) -> Moments:
    """Of the flat predictors and the responses. At ρ = 0 they are the same for any correlation."""
    moments, q = fit.statistics.moments_at(np.zeros(())), fit.setting.prior.q
    return moments.restricted(np.r_[: 1 + _flat_predictors(fit), 1 + q : moments.width])


def _shared_rows(fit: Fit, data: Data) -> list[Array]:
    rows = data.rows
    counts = np.ones(()) if rows.counts is None else rows.counts
    return [rows.x[..., : _flat_predictors(fit)], rows.y, counts, np.asarray(data.by)]


def _are_equal(one: Array, two: Array) -> bool:
    fits = all(
        a == b or 1 in (a, b) for a, b in zip(one.shape[::-1], two.shape[::-1], strict=False)
    )
    return fits and bool(np.all(one == two))


def _require_same_data(a: Fit, b: Fit) -> None:
    ours, theirs = _shared_moments(a), _shared_moments(b)
    if ours.width == theirs.width and ours.agrees_with(theirs):
        return
    rule = (
        "the fits must be to the same responses, and to the same predictors where those have a"
        " flat prior"
    )
    # Other weights, or another known matrix, give other moments. Then only the rows can tell.
    one, two = a.own_rows(), b.own_rows()
    if one is None or two is None:
        raise ValueError(
            f"{rule}. If these only weight their rows differently, fit both anew: they no longer"
            " refer to their rows"
        )
    if not all(map(_are_equal, _shared_rows(a, one), _shared_rows(b, two))):
        raise ValueError(rule)


def log_bayes_factor(a: Fit, b: Fit) -> Array:
    """log p(data | a) - log p(data | b), for two fits to the same responses.

    Each needs a proper prior, except for a vague part that they share: the covariance, the
    intercept, or all coefficients of the same predictors.
    """
    if not isinstance(a, Fit) or not isinstance(b, Fit):
        raise TypeError("log_bayes_factor takes two results of `update`")
    (n, p), (other_n, other_p) = ((fit.statistics.count, fit.setting.prior.p) for fit in (a, b))
    if not np.allclose(n * p, other_n * other_p, rtol=1e-12):
        raise ValueError(
            "the fits must be to the same responses, but their numbers of rows or columns differ"
        )
    if _vague_part(a) != _vague_part(b):
        raise ValueError(
            "the fits must share their vague part: the same flat coefficients,"
            " and the covariance in both or neither"
        )
    _require_same_data(a, b)
    return np.asarray(a.relative_log_evidence() - b.relative_log_evidence())[()]
