"""The labels that a verb takes from its data for its result, and by which it reads `init`."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from conjugant._typing import Array, ArrayLike, Foreign, Names
from conjugant.data.index import Index
from conjugant.data.labelled import Labelled
from conjugant.data.names import as_names
from conjugant.data.parameters import aligned
from conjugant.data.rows import Data
from conjugant.results.result import Estimate
from conjugant.results.setting import Setting
from conjugant.results.summary import Axes


def batch_index(setting: Setting, data: Data | None, groups: Array | None) -> Index | None:
    """The groups of `by`, or else the labels of a batch of samples or of the priors."""
    index, of_priors = Index.of(groups), setting.spec.batch_index
    if index is None and data is not None and (labels := data.batch_index) is not None:
        index = Index.of_names(labels) if isinstance(labels, tuple) else Index(labels)
    if of_priors is None:
        return index
    if index is not None:
        index.require_order(of_priors.labels, "the data", "the prior")
        return index
    is_whole = len(of_priors.labels) > 1 or data is None or not data.rows.batch_shape
    return of_priors if is_whole else None


def starts_of(
    setting: Setting, init: Mapping[str, ArrayLike] | Estimate | None
) -> dict[str, Array]:
    """By the engine's names, and in the order of the data's labels."""
    if init is None:
        return {}
    if not hasattr(init, "items"):
        raise TypeError(f"init must be a dict or a result of find_map, but is {init!r}")
    axes: Axes = setting.axes
    starts = {}
    for name, value in init.items():
        if name not in axes and (name != "rho" or setting.dependence.rho is None):
            raise ValueError(f"init has {name!r}, but the parameters are {', '.join(axes)}")
        if isinstance(init, Estimate) and init.axes.get(name):
            value = Labelled(np.asarray(value), tuple(names for _, names in init.axes[name]))
        labels = tuple(names for _, names in axes.get(name, ()))
        starts[name] = aligned(
            value, labels, f"init's {name}", "rr" if name.endswith("cov") else ""
        )
    return setting.view.internal(starts)


def missing_names(setting: Setting, data: Data, batch: tuple[int, ...]) -> Names:
    """Of each missing value: its place in the batch, its row and its column."""
    reader, y = setting.reader, data.rows.y
    places = np.nonzero(np.broadcast_to(np.isnan(y), batch + y.shape[-2 - reader.matrix_axes :]))
    rows = reader.columns.predictors if reader.matrix_axes else data.index
    labels: list[Foreign] = [None] * (len(places) - 2) + [rows, setting.response_names]
    parts = [
        as_names(
            at if names is None else np.array(names)[at] if isinstance(names, tuple) else names[at]
        )
        for at, names in zip(places, labels, strict=True)
    ]
    return tuple(map(", ".join, zip(*parts[: -1 if reader.names_a_batch else None], strict=True)))
