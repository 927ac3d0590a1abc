"""Parameters and data drawn from a linear model's prior."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from conjugant._arguments import as_shape
from conjugant._memory import require_memory
from conjugant._typing import Array, ArrayLike, Seed, Size
from conjugant.covariance import wrap
from conjugant.distributions.base import Distribution
from conjugant.distributions.matrix_normal import MatrixNormal
from conjugant.models import moments as mo

if TYPE_CHECKING:
    from conjugant.models.linear import LinearModel


def simulate(
    model: LinearModel, x: Array, size: Size, groups: ArrayLike | None, rng: Seed
) -> dict[str, Array]:
    terms = model._prior_terms(x.shape[-1])
    size = as_shape(size)
    rng = np.random.default_rng(rng)
    batch = size + terms.batch_shape
    require_memory(4.0 * np.prod(batch, dtype=float) * (x.shape[-2] + terms.k + terms.p) * terms.p)
    values = {
        name: np.broadcast_to(v, batch + v.shape[-2:]).copy()
        for name, v in model._prior_draws(terms, size, rng).items()
    }
    rho, n = model._rho, x.shape[-2]
    if isinstance(rho, Distribution):
        values["rho"] = rho = np.asarray(rho.sample(batch, rng=rng))
    mean = terms.design(mo.with_constant(x, 1.0)) @ values["coef"]
    link = model._no_data(terms).link(rho, n, model._labels(groups, n, True))
    noise = MatrixNormal(
        np.zeros(mean.shape), wrap(model._known_rows or link.noise), values["cov"]
    ).sample(rng=rng)
    return model._present(values) | {
        "data": model._responses(mean + noise[..., np.argsort(link.order), :])
    }
