"""Draws in the form that ArviZ takes."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from conjugant._extras import optional
from conjugant._typing import Array
from conjugant.results.summary import Axes


def _dataset(values: Mapping[str, Array], axes: Axes) -> Any:
    variables, coordinates = {}, {}
    for name, draws in values.items():
        own = axes.get(name, ())
        prefix = "batch" if name in axes else f"{name}_dim"
        others = [(f"{prefix}_{i}", None) for i in range(draws.ndim - 2 - len(own))]
        named = [("chain", None), ("draw", None), *others, *own]
        variables[name] = [dimension for dimension, _ in named], np.array(draws)
        for (dimension, labels), length in zip(named, draws.shape, strict=True):
            coordinates[dimension] = np.arange(length) if labels is None else list(labels)
    dataset = optional("xarray", "arviz").Dataset(variables, coordinates)
    return dataset.assign_attrs(inference_library="conjugant")


def to_arviz(groups: Mapping[str, Mapping[str, Array]], axes: Axes) -> Any:
    """An `InferenceData` under ArviZ 0.x, and an `xarray.DataTree` under 1.x."""
    arviz = optional("arviz", "arviz")
    datasets = {group: _dataset(values, axes) for group, values in groups.items()}
    if arviz.__version__.startswith("0."):
        return arviz.InferenceData(**datasets)
    return optional("xarray", "arviz").DataTree.from_dict(datasets)
