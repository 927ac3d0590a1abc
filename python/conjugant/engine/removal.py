"""Whether a removal has left a posterior enough digits."""

from __future__ import annotations

import numpy as np

from conjugant import _factors
from conjugant._arguments import at_batch_index
from conjugant.engine.moments import Moments
from conjugant.engine.prior import Prior

LARGEST_ERROR = 1e-8
SCALE = np.finfo(float).eps / LARGEST_ERROR


def require_digits(prior: Prior, moments: Moments) -> None:
    """What has cancelled in each variable is judged against its spread, prior included."""
    lost = moments.cancelled
    if not (SCALE * lost > moments.lower.diagonal(0, -2, -1) ** 2).any():
        return
    if prior.known_coef is None:
        lost = lost[..., 1 - prior.intercept :]
    else:
        slopes = prior.known_coef[..., prior.intercept :, :]
        lost = lost[..., -prior.p :] + (lost[..., 1 : 1 + prior.q, None] * slopes**2).sum(-2)
    kept = prior.core.factor(prior.reduced(moments).packed).diagonal(0, -2, -1) ** 2
    if prior.known_cov:
        kept[..., -prior.p :] += 1 / _factors.precisions(prior.known_cov)
    if (spoilt := (SCALE * lost > kept).any(-1)).any():
        raise ValueError(
            f"cannot remove the rows{at_batch_index(np.argwhere(spoilt)[0])}: it would cancel more"
            " than 8 digits of a variable's spread; fit the remaining rows anew, or use"
            " filter(window=)"
        )
