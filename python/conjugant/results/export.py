"""Draws in the form that ArviZ takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from conjugant._extras import optional
from conjugant._typing import Array, Foreign
from conjugant.results.summary import Axes


class Group(NamedTuple):
    values: Mapping[str, Array]
    axes: Axes
    draws: Array | None  # their numbers; None for data, which has no (chain, draw) axes


def _dataset(group: Group, coordinates: Mapping[str, Foreign], batch: object) -> object:
    variables, found = {}, {}
    leading = [] if group.draws is None else [("chain", None), ("draw", group.draws)]
    for name, values in group.values.items():
        own = group.axes.get(name, ())
        prefix, count = (
            "batch" if name in group.axes else f"{name}_dim",
            values.ndim - len(leading) - len(own),
        )
        others = [
            (f"{prefix}_{i}", batch if prefix == "batch" and i == count - 1 else None)
            for i in range(count)
        ]
        named = [*leading, *others, *own]
        variables[name] = [dimension for dimension, _ in named], np.array(values)
        for (dimension, labels), length in zip(named, values.shape, strict=True):
            labels = coordinates.get(dimension, labels)
            is_usable = labels is not None and len(set(labels)) == length
            found[dimension] = np.asarray(labels) if is_usable else np.arange(length)
    dataset = optional("xarray", "arviz").Dataset(variables, found)
    return dataset.assign_attrs(inference_library="conjugant")


def to_arviz(
    groups: Mapping[str, Group], coordinates: Mapping[str, Foreign], batch: object
) -> Foreign:
    """An `InferenceData` under ArviZ 0.x, and an `xarray.DataTree` under 1.x.

    `coordinates` are further labels by dimension, and `batch` those of the last batch axis.
    """
    arviz = optional("arviz", "arviz")
    datasets = {name: _dataset(group, coordinates, batch) for name, group in groups.items()}
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return optional("xarray", "arviz").DataTree.from_dict(datasets)
