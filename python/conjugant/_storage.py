"""Pickling and `repr` for every public object.

A pickle holds a format version, a class name and a dict of plain arrays, numbers, strings and
other such objects. It names only `restore`, so classes can move between modules.
"""

from __future__ import annotations

import dataclasses
from contextlib import suppress
from types import MemberDescriptorType
from typing import ClassVar, Self, TypeVar

import numpy as np

from conjugant._typing import State

FORMAT_VERSION = 4

_classes: dict[str, type[Stored]] = {}


def restore(version: int, kind: str | type[Stored], state: State) -> object:
    """`kind` is the name of one of our classes, or the user's own subclass."""
    if version > FORMAT_VERSION:
        raise ValueError(
            f"this object was stored in format {version}, and this release of conjugant reads"
            f" formats up to {FORMAT_VERSION}; upgrade conjugant"
        )
    if version == FORMAT_VERSION:
        return build(kind, state)
    from conjugant._migrations import migrated

    return migrated(version, kind, state)


def build(kind: str | type[Stored], state: State) -> Stored:
    """An object of today, from its class and its state."""
    return (_classes[kind] if isinstance(kind, str) else kind)._from_state(state)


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
    _not_compared: ClassVar[tuple[str, ...]] = ()  # the entries that `are_alike` passes over

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if cls.__module__.startswith("conjugant."):
            _classes[cls.__name__] = cls

    def _state(self) -> State:
        raise NotImplementedError

    @classmethod
    def _from_state(cls, state: State) -> Self:
        return cls(**state)

    def __reduce__(self) -> tuple[object, ...]:
        cls = type(self)
        kind = cls.__name__ if _classes.get(cls.__name__) is cls else cls
        return restore, (FORMAT_VERSION, kind, self._state())

    def __repr__(self) -> str:
        given = [f"{name}={show(v)}" for name, v in self._state().items() if v is not None]
        return f"{type(self).__name__}({', '.join(given)})"


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class StoredRecord(Stored):
    """A frozen dataclass that is stored as its fields."""

    def _state(self) -> State:
        return dict(vars(self))


S = TypeVar("S", bound=Stored)


def state_of(stored: Stored) -> State:
    return stored._state()


def rebuilt(stored: S, **changes: object) -> S:
    """The object, with other values for some entries of its state."""
    return stored._from_state(stored._state() | changes)


def shallow_copy(stored: S, **slots: object) -> S:
    """The same object with other values in some slots. Nothing is checked or computed anew."""
    copy = object.__new__(type(stored))
    for cls in type(stored).__mro__:
        for name in vars(cls).get("__slots__", ()):
            if isinstance(slot := vars(cls).get(name), MemberDescriptorType):
                with suppress(AttributeError):  # it is filled on demand
                    slot.__set__(copy, slots[name] if name in slots else slot.__get__(stored))
    if hasattr(stored, "__dict__"):
        vars(copy).update(vars(stored))
    return copy


def are_alike(a: object, b: object) -> bool:
    """Whether two values are equal, and two stored objects of one class with equal states."""
    if a is b:
        return True
    if isinstance(a, dict) and isinstance(b, dict):
        return a.keys() == b.keys() and all(are_alike(a[key], b[key]) for key in a)
    if isinstance(a, tuple | list) and isinstance(b, tuple | list):
        return len(a) == len(b) and all(map(are_alike, a, b))
    if isinstance(a, Stored) and isinstance(b, Stored):
        ignored = dict.fromkeys(a._not_compared)
        return type(a) is type(b) and are_alike(a._state() | ignored, b._state() | ignored)
    return bool(np.array_equal(a, b))  # type: ignore[arg-type]
