"""Checks and converts what users pass in."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterable, Sequence
from math import inf
from typing import SupportsInt

import numpy as np

from conjugant import _core
from conjugant._typing import Array, ArrayLike, Mask, Positions, Seed, Selection, Shape, Size


def has_masked(value: object, ndim: int) -> bool:
    """Whether an array-like of `ndim` axes, or an array in its nested lists, has masked entries.

    `np.asarray` drops the masks. Single masked numbers need no search: it makes them NaN.
    """
    if ndim > 1 and isinstance(value, list | tuple | deque):
        if ndim == 2 and set(map(type, value)) <= {list, tuple, np.ndarray}:
            return False
        return any(has_masked(part, ndim - 1) for part in value)
    return getattr(value, "_mask", None) is not None and bool(np.ma.is_masked(value))


def as_real(value: object, name: str) -> Array:
    """Any array-like of real numbers as native float64, copied only if it has to be."""
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array is not value and has_masked(value, array.ndim):
        raise ValueError(f"{name} has masked entries; drop them, or fill them in first")
    if array.dtype.kind == "O":
        for entry in array.flat:
            if entry is None or isinstance(entry, str | bytes) or not hasattr(entry, "__float__"):
                raise TypeError(f"{name} must hold real numbers, but holds {entry!r}")
            if isinstance(entry, np.complexfloating):
                raise TypeError(f"{name} must hold real numbers, but holds the complex {entry}")
    elif array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, but has dtype {array.dtype}")
    array = np.asarray(array, dtype=np.float64)
    return array if array.flags.aligned else array.copy()


def axes_of(value: object, name: str) -> int:
    """The number of axes of an array-like, which is converted only if it does not say."""
    return int(value.ndim if hasattr(value, "ndim") else as_real(value, name).ndim)


def finite(value: object, name: str, event_ndim: int = 0) -> Array:
    """A read-only copy of a parameter with finite entries."""
    return _core.parameter(value, name, event_ndim, -inf, False)


def positive(value: object, name: str, event_ndim: int = 0) -> Array:
    """A read-only copy of a parameter with finite, positive entries."""
    return _core.parameter(value, name, event_ndim, 0.0, False)


def at_batch_index(index: Iterable[SupportsInt]) -> str:
    """The words that place an item in an error message; none without batch axes."""
    place = tuple(int(i) for i in index)
    return f" at batch index {place[0] if len(place) == 1 else place}" if place else ""


def everywhere(condition: Mask | np.bool_ | bool) -> bool:
    """`np.all`, without its microseconds for a single value."""
    return bool(condition.all() if type(condition) is np.ndarray and condition.ndim else condition)


def require(condition: Mask | np.bool_ | bool, name: str, need: str, found: ArrayLike) -> None:
    """Raises for the first item of a batch at which the condition fails."""
    if not everywhere(condition):
        index = tuple(np.argwhere(~np.asarray(condition))[0])
        value = np.broadcast_to(found, np.shape(condition))[index]
        raise ValueError(f"{name}{at_batch_index(index)} must be {need}, but is {value}")


def bad_entry_error(
    name: str,
    table: Array,
    bad: Mask,
    labels: Sequence[str] | None = None,
    need: str = "it must be finite",
    first_row: int = 0,
) -> ValueError:
    """Names the first bad entry of data with the shape (..., rows, columns)."""
    *item, row, column = index = np.unravel_index(bad.argmax(), bad.shape)
    label = repr(labels[int(column)]) if labels else column
    return ValueError(
        f"{name}{at_batch_index(item)} holds {table[index]} in row {first_row + row},"
        f" column {label}; {need}"
    )


def require_finite_table(
    name: str, table: Array, labels: Sequence[str] | None = None, first_row: int = 0
) -> Array:
    if not (is_finite := np.isfinite(table)).all():
        raise bad_entry_error(name, table, ~is_finite, labels, first_row=first_row)
    return table


def broadcast_batches(**shapes: Shape) -> Shape:
    if not any(shapes.values()):
        return ()
    if len(distinct := set(shapes.values()) - {()}) == 1:
        return distinct.pop()
    try:
        return np.broadcast_shapes(*shapes.values())
    except ValueError:
        found = ", ".join(f"{name} has {shape}" for name, shape in shapes.items())
        raise ValueError(f"the batch shapes do not broadcast: {found}") from None


def probability(value: ArrayLike, name: str) -> Array:
    """Probabilities in [0, 1]. A NaN passes, and spoils only its own result."""
    array = as_real(value, name)
    if array.ndim or not 0 <= float(array) <= 1:
        require(~((array < 0) | (array > 1)), name, "between 0 and 1", array)
    return array


def exactly_one(**options: ArrayLike | None) -> tuple[str, ArrayLike]:
    given = []
    for name, value in options.items():
        if value is not None:
            given.append((name, value))
    if len(given) != 1:
        found = " and ".join(name for name, _ in given) or "none"
        raise TypeError(f"give exactly one of {', '.join(options)}; got {found}")
    return given[0]


def whole_number(value: object, name: str, least: int = 0) -> int:
    try:
        number = operator.index(value)  # type: ignore[arg-type]
    except TypeError:
        raise TypeError(f"{name} must be an integer, but is {value!r}") from None
    if not least <= number < 2**62:
        need = f"at least {least}" if number < least else "below 2**62"
        raise ValueError(f"{name} must be {need}, but is {number}")
    return number


def as_shape(size: Size) -> Shape:
    if type(size) is tuple and not size:
        return size
    lengths: Iterable[object] = size if np.iterable(size) else (size,)
    return tuple([whole_number(length, "size") for length in lengths])


def as_positions(selection: Selection, length: int, name: str) -> Positions:
    """Distinct positions below `length`, from an integer, a list, a slice or a boolean mask."""
    index = selection if isinstance(selection, slice) else np.atleast_1d(selection)
    if not isinstance(index, slice) and index.size == 0:
        index = slice(0)
    try:
        positions: Positions = np.arange(length)[index]
    except IndexError as error:
        raise ValueError(f"{name} must select among {length} positions: {error}") from None
    if positions.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional, but has shape {positions.shape}")
    if not isinstance(index, slice) and (counts := np.bincount(positions, minlength=1)).max() > 1:
        raise ValueError(f"{name} selects position {counts.argmax()} more than once")
    return positions


def random_key(rng: Seed) -> int:
    """The 64-bit key of the core's streams. It moves a `Generator` on by two draws."""
    generator = rng if type(rng) is np.random.Generator else np.random.default_rng(rng)
    return int(generator.random() * 2**32) << 32 | int(generator.random() * 2**32)
