"""The labels of parameters and points. Where two things have labels, they are matched by them."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from conjugant._arguments import as_real
from conjugant._typing import DataLike, Foreign, Names
from conjugant.data import frames
from conjugant.data.index import Index, require_same_batch
from conjugant.data.labelled import Labelled
from conjugant.data.names import are_telling, as_names, order_of, taken

PLAIN = frozenset({np.ndarray, np.float64, float, int, type(None)})


class Labels(NamedTuple):
    """Of a distribution."""

    axes: tuple[Names, ...]  # of each event axis
    batch: Index | None = None  # of the last batch axis


def may_have_labels(first: object, second: object = None, third: object = None) -> bool:
    """A quick look, which spares plain arrays and unlabelled matrices all further work."""
    return (
        (type(first) not in PLAIN and getattr(first, "labels", True) is not None)
        or (type(second) not in PLAIN and getattr(second, "labels", True) is not None)
        or (type(third) not in PLAIN and getattr(third, "labels", True) is not None)
    )


def labelled(value: object, ndim: int, argument: str) -> Labelled | None:
    """An array with labels, of which the last `ndim` axes are the event. None if it has none."""
    if isinstance(value, Labelled):
        return value
    if isinstance(value, Mapping) and ndim == 1:
        columns = frames.standard(value, argument)
        values = frames.matched(columns, None, argument)
        return Labelled(values, (frames.names_of(columns),), frames.row_index(columns))
    if isinstance(value, list | tuple):
        return frames.stacked(value, argument, has_named_rows=ndim == 2) if ndim else None
    if not (axes := frames.axis_labels(value)):
        return None
    ndim = min(ndim, len(axes))  # a series may stand for a matrix's one row
    index, *event = [None, *axes][-ndim - 1 :]
    labels = tuple(None if each is None else as_names(each) for each in event)
    return Labelled(
        as_real(value, argument), labels, np.array(index) if isinstance(index, list) else index
    )


def _labels_of(value: Foreign, axes: str, argument: str) -> tuple[Foreign, tuple[Names, ...]]:
    """The value, as `Labelled` if it has labels, and the names along these axes."""
    if hasattr(type(value), "reordered"):  # a matrix in another form
        return value, (value.labels,) * len(axes)
    if (found := labelled(value, len(axes), argument)) is None:
        return value, (None,) * len(axes)
    labels = ((None,) * len(axes) + found.labels)[len(found.labels) :]
    if len(set(axes)) < len(axes):  # a square matrix may have its labels on one side alone
        telling = [names for names in labels if are_telling(names)]
        labels = (telling[0],) * 2 if len(telling) == 1 else (labels[0] or labels[1], labels[1])
    return found, labels


def matched_parameters(
    known: Mapping[str, Names] | None = None, /, **given: tuple[Foreign, str]
) -> tuple[list[Foreign], dict[str, Names], Foreign]:
    """Parameters in one order of their labels, those labels, and the index of their batch.

    Each comes with a letter for each of its event axes, as in `einsum`. The order is that which is
    `known` for a letter, or else that of its first labels.
    """
    names = dict(known or {})
    owners = dict.fromkeys(names, "the distribution")
    values, indexes = [], {}
    for argument, (value, axes) in given.items():
        value, labels = _labels_of(value, axes, argument)
        orders = []
        for axis, own in zip(axes, labels, strict=True):
            orders.append(order_of(own, names.get(axis), argument, owners.get(axis, "")))
            is_better = are_telling(own) and orders[-1] is None and not are_telling(names.get(axis))
            if not names.get(axis) or is_better:
                names[axis], owners[axis] = own, argument
        if isinstance(value, Labelled):
            indexes[argument], value = (
                value.index,
                taken(value.values, orders[len(axes) - len(value.labels) :]),
            )
        elif orders and orders[0] is not None:
            value = value.reordered(orders[0])
        values.append(value)
    require_same_batch(**indexes)
    return values, names, next((index for index in indexes.values() if index is not None), None)


def read_labels(event: str, /, **given: tuple[Foreign, str]) -> tuple[list[Foreign], Labels | None]:
    """For a constructor: its parameters matched, and the labels of a distribution of this event."""
    values, names, index = matched_parameters(**given)
    axes = tuple(names.get(axis) for axis in event)
    return values, Labels(axes, Index.of(index)) if any(axes) or index is not None else None


def batch_labels(*parameters: object) -> Labels | None:
    """Of a family of single numbers, all of whose parameters' axes are batch axes."""
    for value in parameters:
        if type(value) not in PLAIN:
            break
    else:
        return None
    each = [frames.axis_labels(value)[::-1] for value in parameters]
    for along in zip_longest(*each):
        require_same_batch(**{f"parameter {i + 1}": index for i, index in enumerate(along)})
    last = [axes[0] for axes in each if axes and hasattr(axes[0], "equals")]
    return Labels((), Index(max(last, key=len))) if last else None


def aligned(value: object, labels: tuple[Names, ...], argument: str, axes: str = "") -> Foreign:
    """One value in the order of these labels. `axes` are letters as above, by default distinct."""
    if not any(labels) or not may_have_labels(value):
        return value
    axes = axes or "rc"[: len(labels)]
    known = dict(zip(axes, labels, strict=True))
    return matched_parameters(known, **{argument: (value, axes)})[0][0]


def aligned_points(x: DataLike, labels: Labels, argument: str, axes: str = "") -> Foreign:
    """Points of a labelled distribution. Those of a vector may be a table with further columns."""
    if type(x) in PLAIN:
        return x

    def require_order(index: object) -> None:
        if labels.batch and index is not None:
            labels.batch.require_order(index, "the distribution", argument)

    if len(labels.axes) != 1:
        found = labelled(x, len(labels.axes), argument)
        require_order(found and found.index)
        return aligned(found or x, labels.axes, argument, axes)
    x, names = frames.standard(x, argument), labels.axes[0]
    if frames.is_series(x) and (names is None or len(names) > 1):
        return frames.matched(x, names, argument) if frames.is_row(x, names) else x
    require_order(frames.row_index(x))
    have = frames.names_of(x)
    if not (are_telling(have) and are_telling(names)) and set(have or ()) != set(names or ()):
        names = None
    return frames.matched(x, names, argument)
