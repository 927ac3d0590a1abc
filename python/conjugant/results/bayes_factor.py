"""The comparison of two fits by their evidence."""

from __future__ import annotations

import numpy as np

from conjugant._typing import Array
from conjugant.dependence.matrices import MatrixRows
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


def _shared_moments(fit: Fit) -> Moments:
    """Of the responses and the flat predictors."""
    prior, moments = fit.setting.prior, fit.statistics.moments_at(None)
    flat = max(prior.flat_rows - prior.free_intercept, 0)
    return moments.restricted(np.r_[: 1 + flat, 1 + prior.q : moments.width])


def log_bayes_factor(a: Fit, b: Fit) -> Array:
    """log p(data | a) - log p(data | b), for two fits to the same responses.

    Each needs a proper prior, except for a vague part that they share: the covariance, the
    intercept, or all coefficients of the same predictors.
    """
    if not isinstance(a, Fit) or not isinstance(b, Fit):
        raise TypeError("log_bayes_factor takes two results of `update`")
    if a.setting.prior.p != b.setting.prior.p or np.any(a.statistics.count != b.statistics.count):
        raise ValueError(
            "the fits must be to the same responses, but their numbers of rows or columns differ"
        )
    if _vague_part(a) != _vague_part(b):
        raise ValueError(
            "the fits must share their vague part: the same flat coefficients,"
            " and the covariance in both or neither"
        )
    kinds = [fit.setting.dependence for fit in (a, b)]
    if all(kind.is_independent or isinstance(kind, MatrixRows) for kind in kinds):
        ours, theirs = _shared_moments(a), _shared_moments(b)
        # Fits that weight their rows differently pass.
        if np.all(ours.log_det == theirs.log_det) and not ours.agrees_with(theirs):
            raise ValueError(
                "the fits must be to the same responses, and to the same predictors where those"
                " have a flat prior"
            )
    return np.asarray(a.relative_log_evidence() - b.relative_log_evidence())[()]
