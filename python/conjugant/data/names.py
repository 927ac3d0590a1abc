"""The names along an axis, and the rule by which two sets of them meet."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from conjugant._arguments import as_positions
from conjugant._storage import Stored, show
from conjugant._typing import Array, Foreign, Names, Positions, Selection, State


def as_names(labels: Foreign) -> tuple[str, ...]:
    """Labels as text. Those with several levels are joined by commas."""
    if getattr(getattr(labels, "dtype", None), "kind", "") == "M":
        labels = labels.astype(str)  # which leaves out times of midnight
    entries = labels.tolist() if hasattr(labels, "tolist") else labels
    return tuple([", ".join(map(str, e)) if type(e) is tuple else str(e) for e in entries])


def are_telling(names: Names) -> bool:
    """Whether they say more than positions, which pandas and Polars give to unnamed columns."""
    return bool(names) and any(
        name not in (str(i), f"column_{i}") for i, name in enumerate(names or ())
    )


def listed(names: Sequence[str]) -> str:
    return ", ".join([*map(repr, names[:12]), *(["..."] if len(names) > 12 else [])])


def order_of(given: Names, wanted: Names, argument: str, other: str) -> Positions | None:
    """Where each wanted name stands among the given ones. None if they go by position.

    Two sets of names must be the same set. `other` says whose the wanted ones are.
    """
    if given is None or wanted is None or given == wanted:
        return None
    places = {name: place for place, name in enumerate(given)}
    if len(places) == len(given) == len(wanted) and places.keys() == set(wanted):
        return np.array([places[name] for name in wanted])
    if are_telling(given) and are_telling(wanted):
        raise ValueError(
            f"{argument} is labelled {listed(given)}, but {other} has {listed(wanted)};"
            " labels must match, in any order"
        )
    return None


def taken(array: Array, orders: Sequence[Positions | None]) -> Array:
    """The array with its last axes in these orders."""
    for axis, order in enumerate(orders, -len(orders)):
        array = array if order is None else np.take(array, order, axis)
    return array


def picked(names: Names, positions: Positions) -> Names:
    return names and tuple([names[i] for i in positions])


def flattened(rows: Names, cols: Names, shape: Sequence[int]) -> Names:
    """The names of a matrix's entries in row-major order. One column has those of its rows."""
    if shape[1] == 1 or shape[0] == 1:
        return rows if shape[1] == 1 and (rows or shape[0] > 1) else cols
    if rows is None and cols is None:
        return None
    return tuple(
        f"{row}, {col}" for row in rows or range(shape[0]) for col in cols or range(shape[1])
    )


def _holds_text(entries: Foreign) -> bool:
    may = (
        isinstance(entries, list | tuple)
        or getattr(getattr(entries, "dtype", 0), "kind", "i") in "OU"
    )
    return may and any(isinstance(entry, str) for entry in entries)


def positions_of(selection: Selection, length: int, names: Names, argument: str) -> Positions:
    """As `as_positions`, where text is looked up among the names."""
    entries: Foreign = [selection] if isinstance(selection, str) else selection
    is_text = _holds_text(entries)
    if is_text:
        places = {name: place for place, name in enumerate(names or ())}
        for entry in entries:
            if isinstance(entry, str) and entry not in places:
                known = f"the labels are {listed(names)}" if names else "there are no labels"
                raise ValueError(f"{argument} has the label {entry!r}, but {known}")
        entries = [places[entry] if isinstance(entry, str) else entry for entry in entries]
    return as_positions(entries, length, argument)


class Labelled(Stored):
    """An array with the names of its last axes, and the pandas index of the axis before them."""

    __slots__ = ("index", "labels", "values")

    def __init__(self, values: Array, labels: tuple[Names, ...], index: Foreign = None) -> None:
        self.values, self.labels, self.index = values, labels, index

    def __array__(self, dtype: Foreign = None, copy: bool | None = None) -> Array:
        return np.array(self.values, dtype=dtype, copy=copy)

    def _state(self) -> State:
        return {"values": self.values, "labels": self.labels}

    def __repr__(self) -> str:
        return show(self.values)
