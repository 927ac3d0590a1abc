"""The predictive distribution of new rows, in the user's shapes and labels."""

from __future__ import annotations

import numpy as np

from conjugant import _factors
from conjugant._arguments import broadcast_batches
from conjugant._typing import Array, Foreign
from conjugant.data.index import Index
from conjugant.data.names import as_names
from conjugant.data.rows import Data
from conjugant.dependence.base import Link, Statistics
from conjugant.engine.posterior import Lines, Posterior
from conjugant.results.setting import Setting


def predictive_of(
    setting: Setting,
    posterior: Posterior,
    statistics: Statistics,
    new: Data,
    link: Link | None,
    has_axis: bool,
    joint: bool,
    index: Index | None,
) -> Foreign:
    """Of new rows that are tied to the old by this link, if at all."""
    posterior.require_proper()
    x, prior = new.rows.x, setting.prior
    broadcast_batches(X_new=x.shape[:-2], fit=posterior.batch_shape)
    z = Lines(1.0, x, np.zeros((1, prior.p)))
    variances: Array | float = 1.0
    if new.rows.weights is not None:
        variances = np.ones(new.rows.length) / new.rows.weights
        link = link and link._replace(noise=_factors.make(_factors.DIAGONAL, np.sqrt(variances)))
    if link is not None:
        z = Lines.split(z.joined() - statistics.carried(link), prior.q)
        variances = _factors.variances(link.noise)[..., link.back]
    if joint and link is not None:
        whole = posterior.joint_predictive(z, _factors.lower(link.noise)[..., link.back, :])
        rows = None if new.index is None else as_names(new.index)
        return setting.labelled(whole, (rows, setting.response_names), index)
    each = setting.view.dress("rows", posterior.predictive(z, variances, has_axis), setting.spec)
    index = Index.of(new.index) if has_axis else index
    if index is None and not setting.has_labels:
        return each
    return setting.labelled(each, (setting.response_names,)[: len(each.labels)], index)
