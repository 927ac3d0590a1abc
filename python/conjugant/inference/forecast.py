"""Vector autoregressions: the design of lagged responses, and simulated paths."""

from __future__ import annotations

import numpy as np

from conjugant._arguments import as_real, broadcast_batches, finite, whole_number
from conjugant._memory import require_memory
from conjugant._typing import Array, ArrayLike, Shape
from conjugant.data.rows import Rows
from conjugant.distributions.multivariate_normal import MultivariateNormal
from conjugant.engine.moments import Moments
from conjugant.engine.prior import Prior

ROWS_EXAMINED = 1024


def _series(values: ArrayLike, name: str) -> Array:
    array = as_real(values, name)
    if array.ndim == 0:
        raise ValueError(f"{name} must have a row for each time, but is a scalar")
    return array[:, None] if array.ndim == 1 else array


def lagged(Y: ArrayLike, lags: int) -> Array:
    """The design for predicting `Y[lags:]`: the row for time t is Y[t - 1], ..., Y[t - lags].

    Y has the shape (..., n, p), and the result (..., n - lags, lags · p).

    >>> lagged([1, 2, 3, 4], 2)
    array([[2., 1.],
           [3., 2.]])
    """
    series, lags = _series(Y, "Y"), whole_number(lags, "lags", 1)
    if (n := series.shape[-2]) < lags:
        raise ValueError(f"Y has {n} rows, fewer than the {lags} lags")
    require_memory(float(series.size) * lags)
    return np.concatenate(
        [series[..., lags - lag : n - lag, :] for lag in range(1, lags + 1)], axis=-1
    )


def are_lagged(rows: Rows) -> bool:
    """Whether each row's predictors are the previous row's responses and earlier lags.

    Most must be, of those that differ from the row before: several series may be stacked.
    """
    x, y = rows.x[..., :ROWS_EXAMINED, :], rows.y[..., :ROWS_EXAMINED, :]
    q, p = x.shape[-1], y.shape[-1]
    if not q or q % p or not np.count_nonzero(x[..., 1:, 0] == y[..., :-1, 0]):
        return False
    follows = (x[..., 1:, :p] == y[..., :-1, :]).all(-1) & (x[..., 1:, p:] == x[..., :-1, :-p]).all(
        -1
    )
    changes = np.broadcast_to((x[..., 1:, :] != x[..., :-1, :]).any(-1), follows.shape)
    return bool(3 * (follows & changes).sum() > 2 * changes.sum())


def require_lagged(prior: Prior, moments: Moments, history: ArrayLike, forget: float) -> None:
    """For a fit whose rows have not been found lagged: the history must then give its moments."""
    past, (lags, extra) = _series(history, "history"), divmod(prior.q, prior.p)
    if (
        lags
        and not extra
        and past.shape[-1] == prior.p
        and past.shape[-2] > lags
        and np.isfinite(past).all()
    ):
        rows = Rows(lagged(past, lags), past[..., lags:, :]).forgetting(forget)
        if Moments.of(rows).agrees_with(moments):
            return
    raise ValueError(
        f"a forecast needs a design from `lagged`, but the {prior.q} predictors are no lags of the"
        f" {prior.p} responses. If the rows were not seen in their order, give the whole series"
        " that was fitted as the history"
    )


def pasts_of(rows: Rows) -> Array:
    """(..., n, lags, p): for each row of a lagged design, the latest responses up to its own."""
    p = rows.y.shape[-1]
    latest = np.concatenate([rows.y, rows.x[..., :-p]], -1)
    return latest.reshape(*latest.shape[:-1], -1, p)[..., ::-1, :]


def simulate_paths(
    prior: Prior,
    values: dict[str, Array],
    shape: Shape,
    history: ArrayLike,
    steps: int,
    rng: np.random.Generator,
) -> Array:
    """(*shape, steps, p), from draws of "coef" and "cov" that broadcast to `shape`."""
    lags, p, steps = prior.q // prior.p, prior.p, whole_number(steps, "steps")
    past = _series(history, "history")
    if past.shape[-1] != p or past.shape[-2] < lags:
        raise ValueError(
            f"history has shape {past.shape}, but needs {lags} or more rows of {p} responses"
        )
    if broadcast_batches(history=past.shape[:-2], fit=shape[1:]) != shape[1:]:
        raise ValueError(f"history has shape {past.shape}, which is a larger batch than the fit's")
    past, coef = finite(past[..., -lags:, :], "the end of history", 2), values["coef"]
    means = np.broadcast_to(coef[..., 0, :] * prior.intercept, (*shape, p))
    shocks = MultivariateNormal(means, values["cov"]).sample(steps, rng=rng)
    paths = np.concatenate(
        [np.broadcast_to(past, (*shape, lags, p)), np.moveaxis(shocks, 0, -2)], axis=-2
    )
    for t in range(lags, lags + steps):
        recent = paths[..., t - lags : t, :][..., ::-1, :].reshape(*shape, 1, -1)
        paths[..., t, :] += (recent @ coef[..., -prior.q :, :])[..., 0, :]
    return paths[..., lags:, :]
