"""Pickling and `repr` for every public object.

A pickle holds a format version, a class name and a dict of plain arrays, numbers, strings and
other such objects. It names only `restore`, so classes can move between modules.
"""

from __future__ import annotations

import dataclasses
from typing import Any, Self

import numpy as np

from conjugant._migrations import migrated

FORMAT_VERSION = 3

_classes: dict[str, type[Stored]] = {}


def restore(version: int, kind: str | type[Stored], state: dict[str, Any]) -> Stored:
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this object was stored in format {version}, and this release of conjugant reads"
            f" formats up to {FORMAT_VERSION}; upgrade conjugant"
        )
    if not isinstance(kind, str):  # the user's own subclass
        return kind._from_state(state)
    kind, state = migrated(
        version, kind, state, lambda name, part: _classes[name]._from_state(part)
    )
    return _classes[kind]._from_state(state)


def show(value: object) -> str:
    """A value as it would be typed, with long arrays cut short."""
    if not isinstance(value, np.ndarray | np.generic):
        return repr(value)
    if value.size <= 36:
        return repr(value.tolist())
    text = np.array2string(np.asarray(value), threshold=36, edgeitems=2, separator=", ")
    return " ".join(text.split())


class Stored:
    """An immutable object that is rebuilt from its state, by default its keyword arguments."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("conjugant."):
            _classes[cls.__name__] = cls

    def _state(self) -> dict[str, Any]:
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: dict[str, Any]) -> Self:
        return cls(**state)

    def _is_like(self, other: object) -> bool:
        """Whether the other has the same class and state. Group labels belong to the data."""

        def same(a: Any, b: Any) -> bool:
            if isinstance(a, dict) and isinstance(b, dict):
                return a.keys() == b.keys() and all(same(a[key], b[key]) for key in a)
            if isinstance(a, tuple | list) and isinstance(b, tuple | list):
                return len(a) == len(b) and all(map(same, a, b))
            return a._is_like(b) if isinstance(a, Stored) else bool(np.array_equal(a, b))

        if other is self or type(other) is not type(self):
            return other is self
        ours, theirs = self._state(), other._state()
        names = set(ours) - ({"groups", "size"} if "groups" in ours else set())
        return set(ours) == set(theirs) and all(same(ours[name], theirs[name]) for name in names)

    def __reduce__(self) -> tuple[Any, ...]:
        cls = type(self)
        kind = cls.__name__ if _classes.get(cls.__name__) is cls else cls
        return restore, (FORMAT_VERSION, kind, self._state())

    def __repr__(self) -> str:
        given = [f"{name}={show(v)}" for name, v in self._state().items() if v is not None]
        return f"{type(self).__name__}({', '.join(given)})"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class StoredRecord(Stored):
    """A frozen dataclass that is stored as its fields."""

    def _state(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(self)}
