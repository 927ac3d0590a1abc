"""The names along an axis, and the rule by which two sets of them meet."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from conjugant._arguments import as_positions
from conjugant._typing import Array, Foreign, Names, Positions, Selection


def _as_name(label: object) -> str:
    if isinstance(label, str):
        return str(label)
    if isinstance(label, tuple):
        return ", ".join(map(_as_name, label))
    label = label.astype("datetime64[us]").item() if isinstance(label, np.datetime64) else label
    return str(label).removesuffix(" 00:00:00")


def as_names(labels: Foreign) -> tuple[str, ...]:
    """Labels as text. Several levels are joined by commas, and a time of midnight is left out."""
    is_pandas = hasattr(labels, "get_indexer")  # whose own iteration is slow
    return tuple(map(_as_name, labels.tolist() if is_pandas else labels))


def places_of(names: Names, argument: str) -> Callable[[str], int]:
    """Looks up a name, which must occur once."""
    places = {name: place for place, name in enumerate(names or ())}

    def place_of(name: str) -> int:
        if name not in places:
            known = f"the labels are {listed(names)}" if names else "there are no labels"
            raise ValueError(f"{argument} has the label {name!r}, but {known}")
        if names and len(places) < len(names) and names.count(name) > 1:
            raise ValueError(f"{argument} has the label {name!r}, which several entries share")
        return places[name]

    return place_of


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
    return rows and cols and tuple(f"{row}, {col}" for row in rows for col in cols)


def _holds_text(entries: Foreign) -> bool:
    may = (
        isinstance(entries, list | tuple)
        or getattr(getattr(entries, "dtype", 0), "kind", "i") in "OU"
    )
    return may and any(isinstance(entry, str) for entry in entries)


def positions_of(selection: Selection, length: int, names: Names, argument: str) -> Positions:
    """As `as_positions`, where text is looked up among the names."""
    entries: Foreign = [selection] if isinstance(selection, str) else selection
    if _holds_text(entries):
        place_of = places_of(names, argument)
        entries = [place_of(entry) if isinstance(entry, str) else entry for entry in entries]
    return as_positions(entries, length, argument)
