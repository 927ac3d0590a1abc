"""The labels of rows: a frame's index, and groups."""

from __future__ import annotations

from itertools import pairwise
from typing import Self

import numpy as np

from conjugant._arguments import has_masked
from conjugant._extras import optional
from conjugant._storage import Stored
from conjugant._typing import Array, ArrayLike, Foreign, Names, Positions, State
from conjugant.data.names import as_names, order_of, places_of


def index_of(value: object) -> Foreign:
    """The pandas index of the rows, or None."""
    index = getattr(value, "index", None)
    return index if hasattr(index, "get_indexer") else None


def _shuffled(first: str, second: str) -> ValueError:
    return ValueError(
        f"{first} and {second} have the same index in different orders; align them with .loc"
    )


def require_same_order(**indexes: Foreign) -> None:
    """Rows are paired by position, which is surely wrong if one pandas object has been shuffled."""
    given = [(name, index) for name, index in indexes.items() if hasattr(index, "get_indexer")]
    for (first, one), (second, two) in pairwise(given):
        if len(one) == len(two) and not one.equals(two) and set(one) == set(two):
            raise _shuffled(first, second)


def require_same_batch(**batches: Foreign) -> None:
    """Of the labels along a batch axis. Those that are text or groups must be the same.

    Numbers and dates in a pandas index are those of rows, and go by position as rows do.
    """
    given = [(name, labels) for name, labels in batches.items() if labels is not None]
    for (first, one), (second, two) in pairwise(given):
        if all(hasattr(each, "get_indexer") and each.dtype.kind != "O" for each in (one, two)):
            require_same_order(**{first: one, second: two})
        elif (
            len(one) == len(two)
            and order_of(as_names(two), as_names(one), second, first) is not None
        ):
            raise _shuffled(first, second)


def _may_be_rounded(labels: Array) -> bool:
    """NumPy holds uint64 together with int64 as floats, which lack most integers above 2⁵³."""
    return labels.dtype.kind == "f" and float(abs(labels).max(initial=0)) >= 2**53


def _exactly(labels: list[Foreign]) -> Array:
    """As an array: of Python's own numbers where floats might not tell them apart."""
    if not _may_be_rounded(array := np.array(labels)) or array.ndim > 1:
        return array
    return np.array([np.asarray(label).item() for label in labels], dtype=object)


def as_labels(value: ArrayLike, name: str) -> Array:
    """As `np.asarray`, which would drop a mask, and round large integers of mixed signs."""
    if has_masked(value, 1):
        raise ValueError(f"{name} has no label for row {np.argmax(np.ma.getmask(value))}")
    return _exactly(value) if isinstance(value, list) else np.asarray(value)


def number_groups(groups: ArrayLike, name: str = "groups") -> tuple[Array, Positions]:
    """The distinct labels in sorted order, and each row's position among them."""
    labels = as_labels(groups, name)
    if labels.ndim != 1:
        raise ValueError(f"{name} must hold one label for each row, but has shape {labels.shape}")
    try:
        if (missing := np.flatnonzero(labels != labels)).size:
            raise ValueError(f"{name} has no label for row {missing[0]}")
        if labels.dtype.kind != "O":
            return np.unique(labels, return_inverse=True)
        # Text columns of frames hold objects, and an index of several levels holds tuples.
        distinct = sorted(set(labels))
    except TypeError as error:
        raise TypeError(f"{name} must hold labels of one kind, none missing: {error}") from None
    places = {label: place for place, label in enumerate(distinct)}
    members = np.fromiter(map(places.__getitem__, labels), np.intp, len(labels))
    are_tuples = bool(distinct) and isinstance(distinct[0], tuple)
    for label in distinct if are_tuples else ():
        if any(part is None or part != part for part in label):
            raise ValueError(f"{name} has no label for row {(members == places[label]).argmax()}")
    return np.fromiter(distinct, object) if are_tuples else _exactly(distinct), members


def united(ours: Array, theirs: Array, name: str) -> tuple[Array, Positions, Positions]:
    """The sorted union of two sets of labels, and the places of each set in it."""
    if not len(ours) or not len(theirs):
        union = np.sort(ours if len(ours) else theirs)
    elif (ours.dtype.kind in "US") != (theirs.dtype.kind in "US"):
        first, second = (labels[:1].tolist()[0] for labels in (theirs, ours))
        raise TypeError(f"{name} has labels like {first!r}, but the fit's are like {second!r}")
    else:
        union = np.union1d(ours, theirs)
        if ours.dtype != theirs.dtype and _may_be_rounded(union):
            union, places = number_groups(ours.tolist() + theirs.tolist(), name)
            return union, places[: len(ours)], places[len(ours) :]
    return union, np.searchsorted(union, ours), np.searchsorted(union, theirs)


def _plain_level(level: Foreign) -> State:
    """One level of a pandas index, without any object of pandas."""
    if zone := getattr(level, "tz", None):
        return {"name": level.name, "values": np.asarray(level.tz_convert(None)), "zone": zone}
    if str(level.dtype).startswith("period"):
        return {"name": level.name, "values": level.asi8, "period": level.freqstr}
    return {"name": level.name, "values": np.asarray(level)}


def _pandas_level(state: State) -> object:
    pd, values, name = optional("pandas", "formulas"), state["values"], state["name"]
    if "period" in state:
        return pd.PeriodIndex.from_ordinals(values, freq=state["period"], name=name)
    level = pd.Index(values, name=name)
    return level.tz_localize("UTC").tz_convert(state["zone"]) if "zone" in state else level


def _is_label(entry: object) -> bool:
    if isinstance(entry, tuple):
        return any(map(_is_label, entry))
    return isinstance(entry, str | np.datetime64) or hasattr(entry, "strftime")


class Index(Stored):
    """The labels along the last axis of a batch: a pandas index, or an array such as the groups."""

    __slots__ = ("_labels", "_levels", "are_groups")

    def __init__(
        self, labels: Foreign, levels: list[State] | None = None, are_groups: bool = True
    ) -> None:
        """A stored pandas index comes as its `levels`, so that it opens without pandas."""
        self._labels, self._levels = labels, levels
        self.are_groups = are_groups and self._is_array
        if self._is_array:
            labels.flags.writeable = False

    @classmethod
    def of(cls, labels: object) -> Self | None:
        return None if labels is None else cls(labels)

    @classmethod
    def of_names(cls, names: tuple[str, ...]) -> Self:
        """For a frame's columns. Unlike groups, they are the same in every update."""
        return cls(np.array(names), are_groups=False)

    @property
    def labels(self) -> Foreign:
        if self._labels is None:
            levels = [_pandas_level(level) for level in self._levels or ()]
            several = optional("pandas", "formulas").MultiIndex
            self._labels = levels[0] if len(levels) == 1 else several.from_arrays(levels)
        return self._labels

    @property
    def _is_array(self) -> bool:
        return isinstance(self._labels, np.ndarray)

    def require_order(self, other: object, owner: str, argument: str) -> None:
        """For the labels of another batch that meets this one."""
        require_same_batch(**{owner: self.labels, argument: other})

    def as_positions(self, selection: Foreign) -> Foreign:
        """A NumPy index for a batch, from one that may have labels or be labels: text or dates."""
        if (own := index_of(selection)) is not None and selection.dtype.kind == "b":
            order = order_of(as_names(own), as_names(self.labels), "the mask", "the fit")
            return ..., np.asarray(selection) if order is None else np.asarray(selection)[order]
        if getattr(getattr(selection, "dtype", None), "kind", "i") in "OUM" and np.ndim(selection):
            selection = list(selection)
        if not isinstance(selection, list):
            return (..., self._located(selection)) if _is_label(selection) else selection
        if not any(map(_is_label, selection)):
            return selection
        return ..., np.hstack([self._located(label) for label in selection])

    def _located(self, label: object) -> Positions:
        """Of dates in a pandas index, a year or a month gives all that lie in it."""
        if self._is_array:
            return np.asarray(places_of(as_names(self.labels), "select")(as_names([label])[0]))
        return np.asarray(np.arange(len(self.labels))[self.labels.get_loc(label)])

    def selected(self, positions: Positions) -> Self | None:
        """For the batch whose items came from these positions, if its last axis is still this."""
        if positions.ndim == 0 or positions.size == 0:
            return None
        first = positions.reshape(-1, positions.shape[-1])[0]
        is_kept = (positions == first).all() and len(np.unique(first)) == len(first)
        return type(self)(self.labels[first], None, self.are_groups) if is_kept else None

    def rows_of_each(self, by: Array) -> list[Positions]:
        """For each of these groups, the rows that have its label."""
        labels, members = number_groups(by, "by")
        union, ours, theirs = united(self.labels, labels, "by")
        order, sizes = (
            np.argsort(theirs[members], kind="stable"),
            np.bincount(theirs[members], minlength=len(union)),
        )
        parts = np.split(order, np.cumsum(sizes)[:-1])
        return [parts[place] for place in ours]

    def _state(self) -> State:
        if self._is_array:
            return {"labels": self._labels, "are_groups": self.are_groups}
        if self._levels is not None:
            return {"labels": None, "levels": self._levels}
        levels = map(self._labels.get_level_values, range(self._labels.nlevels))
        return {"labels": None, "levels": list(map(_plain_level, levels))}


def names_in(index: Index | None) -> Names:
    return None if index is None else as_names(index.labels)
