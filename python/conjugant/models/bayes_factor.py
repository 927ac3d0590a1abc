"""The comparison of two fits by their evidence."""

from __future__ import annotations

from typing import Any

import numpy as np

from conjugant._typing import Array
from conjugant.models import moments as mo
from conjugant.models.fit import Fit


def log_bayes_factor(a: Any, b: Any) -> Array:
    """log p(data | a) - log p(data | b), for two fits to the same responses.

    Each needs a proper prior, except for a vague part that they share: the covariance, the
    intercept, or all coefficients of the same predictors.
    """
    first, second = (getattr(fit, "_inner", fit) for fit in (a, b))
    if not isinstance(first, Fit) or not isinstance(second, Fit):
        raise TypeError("log_bayes_factor takes two results of `update`")
    ours, theirs = first._terms, second._terms
    if ours.p != theirs.p or np.any(first._data.count != second._data.count):
        raise ValueError(
            "the fits must be to the same responses, but their numbers of rows or columns differ"
        )
    vague_parts = [
        (t.flat_rows, t.flat_rows and t.intercept, t.noise is None and t.known_cov is None)
        for t in (ours, theirs)
    ]
    if vague_parts[0] != vague_parts[1]:
        raise ValueError(
            "the fits must share their vague part: the same flat coefficients,"
            " and the covariance in both or neither"
        )
    comparable = all(fit._model._parameters["row_cov"] is None for fit in (first, second))
    if comparable and not _have_equal_moments(first, second):
        raise ValueError(
            "the fits must be to the same responses, and to the same predictors where those have a"
            " flat prior"
        )
    return np.asarray(first._relative_log_evidence() - second._relative_log_evidence())[()]


def _have_equal_moments(first: Fit, second: Fit) -> bool:
    """Of the responses and the flat predictors. Fits that weight their rows differently pass."""
    chosen = []
    for fit in (first, second):
        terms, moments = fit._terms, fit._data.moments
        columns = np.r_[
            : 1 + max(terms.flat_rows - terms.intercept, 0), 1 + terms.q : moments.shape[-1]
        ]
        chosen.append(mo.restricted(moments, columns))
    return bool(np.any(mo.log_det(chosen[0]) != mo.log_det(chosen[1]))) or mo.agree(*chosen)
